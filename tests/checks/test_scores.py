"""The score tests against the plain path, and at their level."""

from dataclasses import replace

import numpy as np
import pytest
from scipy import special

import pseudor2 as pr
from pseudor2.checks import Battery, Layout, select_tests
from pseudor2.checks.scoring import Extension, project_by_widening, scorer, widen
from pseudor2.checks.significance import score_test
from pseudor2.core import hypotheses
from pseudor2.core.design import Design
from pseudor2.core.fits import Fits
from pseudor2.core.sample import Sample
from pseudor2.core.variance import INDEPENDENT, Clustered, Robust
from pseudor2.families import get_family

MAIN = ["binary", "ordinal", "multinomial"]


def frame(model, tests=None):
    return pr.check(model, tests=tests).to_frame().set_index(["test", "term"])


@pytest.mark.parametrize("family", ["binary", "multinomial", "poisson", "negative_binomial"])
def test_the_quick_projection_is_the_plain_one(data, family):
    fits = pr.fit(f"{family} ~ x + z + f", data, family=family).fits
    columns = np.stack([data.x**2, data.x * data.z])[None]
    quick = scorer(fits).project(Extension(None, columns))
    assert quick.rows == pytest.approx(project_by_widening(fits, columns).rows, abs=1e-5)
    wide, added = widen(fits, columns)
    plain = hypotheses.score(wide, np.eye(wide.params.shape[1])[added])
    ours = score_test(fits, lambda: Extension(None, columns), guarded=False)
    assert (ours.statistic, ours.df) == (pytest.approx(plain.statistic, rel=1e-5), plain.df)


@pytest.mark.parametrize("family", [*MAIN, "poisson"])
def test_frequency_weights_are_repeated_rows(data, family):
    formula, some = f"{family} ~ x + z + f", data.iloc[:300]
    weighted = pr.fit(formula, some, family=family, weights="k", weight_type="frequency")
    repeated = pr.fit(formula, some.loc[some.index.repeat(some.k)], family=family)
    ours, plain = (frame(model, "all")[["statistic", "df", "p"]] for model in (weighted, repeated))
    assert ours.to_numpy() == pytest.approx(plain.to_numpy(), rel=1e-3, abs=1e-5, nan_ok=True)


def test_units_and_the_base_category_do_not_matter(data):
    formula = "multinomial ~ x + z + f"
    plain = frame(pr.fit(formula, data, family="multinomial")).drop("influence", level="test")
    moved = data.assign(x=1e4 * data.x + 2e6)
    other = frame(pr.fit(formula, moved, family="multinomial", base=2)).drop(
        "influence", level="test"
    )
    assert other.p.to_numpy() == pytest.approx(plain.p.to_numpy(), rel=1e-5, nan_ok=True)


@pytest.mark.parametrize("family", ["binary", "ordinal", "poisson"])
def test_absorbed_effects_are_a_factor(data, family):
    absorbed = frame(pr.fit(f"{family} ~ x + z", data, family=family, absorb=["g"]))
    entered = frame(pr.fit(f"{family} ~ x + z + C(g)", data, family=family))
    for key in [("curvature", "x"), ("interaction", "x:z"), ("link", "")]:
        assert absorbed.p[key] == pytest.approx(entered.p[key], rel=1e-4)


def right_models(name, n, batch, design):
    """Rare outcomes and a skewed predictor; a copula ties the rows of a cluster together."""
    rng, family, codes = np.random.default_rng(0), get_family(name, None, 3), np.arange(n) % 25
    shared = rng.normal(size=(2, batch, 25))[..., codes]
    X = np.stack([rng.normal(size=(batch, n)), rng.exponential(size=(batch, n)), shared[0]], 1)
    eta = np.array([[0.7, 0.4, 0.3], [-0.4, 0.3, 0.2]])[: family.n_equations] @ X
    if family.has_intercept:
        eta[:, 0] -= 3
        X = np.concatenate([np.ones((batch, 1, n)), X], axis=1)
    tie = 0.3 * (design == "clusters")
    uniform = special.ndtr(tie**0.5 * shared[1] + (1 - tie) ** 0.5 * rng.normal(size=(batch, n)))
    chances = family.mean(eta, np.array([[2.0, 3.3]])[:, : family.n_ancillary])
    sample = Sample((uniform[:, None] > chances[:, :-1].cumsum(axis=1)).sum(axis=1), Design(X))
    if design == "weights":
        weights = rng.uniform(0.2, 2, (1, n))
        sample = replace(sample, weights=weights / weights.mean(), sampling=True)
    variance = {"rows": INDEPENDENT, "clusters": Clustered.of(codes), "weights": Robust()}[design]
    return Fits.fit(family, sample, variance=variance)


@pytest.mark.parametrize("design", ["rows", "clusters", "weights"])
@pytest.mark.parametrize("family", MAIN)
def test_the_battery_holds_its_level_with_rare_outcomes(family, design):
    fits = right_models(family, 200, 300, design)
    battery = Battery.run(fits, Layout.plain(fits.sample.design))
    assert not battery.skipped
    assert battery.any_flag().mean() <= 0.07
    rejections = np.mean([row.p < 0.05 for row in battery.results["curvature"]])
    assert 0.002 < rejections < 0.075


@pytest.mark.parametrize("family", MAIN)
def test_a_batch_gives_what_each_fit_gives(family):
    fits = right_models(family, 400, 3, "rows")
    tests = select_tests("all", fits.family.kinds)
    whole = Battery.run(fits, Layout.plain(fits.sample.design), tests)
    one = fits.refit(fits.sample.select([2]))
    for name, rows in Battery.run(one, Layout.plain(one.sample.design), tests).results.items():
        for alone, row in zip(rows, whole.results[name], strict=True):
            assert row.statistic[2] == pytest.approx(alone.statistic[0], rel=1e-2, nan_ok=True)
