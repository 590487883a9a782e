"""The subset engine against the plain solver."""

from dataclasses import replace
from itertools import combinations

import numpy as np
import pytest

from pseudor2.core.arrays import group_sums
from pseudor2.core.design import Design
from pseudor2.core.sample import Sample
from pseudor2.core.solver import solve
from pseudor2.families import get_family
from pseudor2.inference.subsets import Subsets

SHAPES = {
    "branched": [(0, 1, 2, j) for j in range(3, 10)],
    "whole": [(0, *rest) for rest in combinations(range(1, 7), 4)],
}


@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize(
    "kind", [("binary",), ("binary", "probit"), ("ordinal", None, 3), ("multinomial", None, 3)]
)
def test_subsets_equal_plain_fits(kind, weighted, shape):
    family, rng, n = get_family(*kind), np.random.default_rng(0), 3000
    X = rng.normal(size=(10, n)) + rng.normal(size=n)
    cuts = np.linspace(-1, 1, family.n_categories - 1)
    y = np.digitize(rng.normal(0, 0.4, 10) @ X + rng.logistic(size=n), cuts)
    X[0] = 1 if family.has_intercept else X[0]
    weights = rng.uniform(0.2, 3, (1, n)) if weighted else None
    sample = Sample(y[None], Design(X[None]), weights, rng.normal(0, 0.3, (1, n)))
    subsets = Subsets(family, sample, solve(family, sample).params[0])
    coefficients, ancillary = family.split(np.arange(subsets.size)[None])
    places = np.array([np.append(coefficients[0][:, own], ancillary) for own in SHAPES[shape]])

    start = subsets.start(places)
    found, (params, value) = (
        subsets.solve(places, start, 1e-10, 20),
        subsets.maxima(places, start, 1e-7),
    )
    plain = solve(family, replace(sample, design=Design(X[np.array(SHAPES[shape])])))
    assert found.ok.all()
    assert found.params == pytest.approx(plain.params, abs=1e-9)
    assert found.covariance == pytest.approx(plain.covariance, rel=1e-4, abs=1e-9)
    assert params == pytest.approx(plain.params, abs=1e-6)
    assert value == pytest.approx(plain.value, abs=1e-8)


def test_sums_of_sorted_groups():
    values, groups = np.random.default_rng(0).normal(size=(2, 3, 6)), np.array([1, 1, 2, 4, 4, 4])
    assert group_sums(values, groups, 6) == pytest.approx(values @ np.eye(6)[groups])
