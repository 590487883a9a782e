"""A family that the tables have never heard of, with a second block of parameters."""

from dataclasses import dataclass, replace

import numpy as np
import pytest
from scipy import stats

import pseudor2 as pr
from pseudor2.core.family import Block, Family, Terms
from pseudor2.models.estimation import estimate
from pseudor2.tables import Section


@dataclass(frozen=True)
class Spread(Family):
    """A normal outcome whose log standard deviation has an equation of its own."""

    name, link_name, concave = "spread", "identity", False
    blocks = (Block("mean"), Block("log SD", ratio_name="SD ratios"))

    def terms(self, sample, eta, ancillary):
        precision = np.exp(-eta[:, 1])
        z = (sample.y - eta[:, 0]) * precision
        curvature = [precision**2, 2 * z * precision, 2 * z**2]
        return Terms(stats.norm.logpdf(z) - eta[:, 1], [z * precision, z**2 - 1], curvature)

    def mean(self, eta, ancillary, sample=None):
        return eta[:, :1]

    def draw(self, eta, ancillary, rng, sample=None):
        return rng.normal(eta[:, 0], np.exp(eta[:, 1]))

    def guess(self, sample):
        return np.array([[sample.y.mean(), np.log(sample.y.std())]])


@pytest.fixture
def fit(voters):
    def fit(mean, spread):
        first, second = (pr.fit(f"selfLR ~ {x}", voters, family="linear") for x in (mean, spread))
        sample = replace(first.sample, parts=(second.sample.design,))
        parts = {"family": Spread(), "sample": sample, "part_sources": (second.source,)}
        return estimate(replace(first.problem, **parts))

    return fit


def test_each_block_has_its_column_or_its_rows(fit):
    model = fit("age", "age + g")
    table = pr.regression_table(model, exponentiate=True)
    assert table.table().columns == ("", "mean", "log SD")
    assert "Reference levels: g = a." in table.notes
    shown = table.to_frame().query("term == 'age'")["estimate"]
    slopes = model.params["mean", "age"], np.exp(model.params["log SD", "age"])
    assert list(shown) == pytest.approx(slopes)
    stacked = pr.regression_table(model, exponentiate=True, layout="stacked").table()
    assert [row.title for row in stacked.rows if isinstance(row, Section)] == ["mean", "log SD", ""]
    assert "Estimates under log SD are SD ratios." in stacked.notes


def test_nesting_goes_block_by_block(fit):
    small, large, swapped = fit("age", "educ"), fit("age", "educ + g"), fit("age + educ", "g")
    tests = pr.compare(large, small, swapped).tests
    assert tests["lr_p"][0] == pytest.approx(stats.chi2.sf(2 * (large.loglik - small.loglik), 2))
    assert tests["note"][1] == "the models are not nested"
