"""Rough steps for a batch change how soon the solver ends, and not where."""

import numpy as np
import pytest

from pseudor2.core.approach import approach_together
from pseudor2.core.arrays import gram, quadratic
from pseudor2.core.design import Design
from pseudor2.core.sample import Sample
from pseudor2.core.solver import solve
from pseudor2.families import get_family

LOGIT = get_family("binary")


def batch(shared=False):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(1 if shared else 40, 3, 500))
    X[:, 0] = 1
    y = (X[:, 1] + rng.logistic(size=(40, 500)) > 0).astype(np.int8)
    return X, y, rng


@pytest.mark.parametrize("shared", [False, True])
@pytest.mark.parametrize("extras", [False, True])
def test_a_batch_ends_where_its_single_fits_do(shared, extras):
    X, y, rng = batch(shared)
    y[0] = X[0, 1] > 0
    weights, offset = rng.poisson(1.0, y.shape) * 1.0, rng.normal(size=(1, 500))
    sample = Sample(y, Design(X), *([weights, offset] if extras else []))
    found, near = solve(LOGIT, sample), approach_together(LOGIT, sample, np.zeros((40, 3)), 1e-11)
    assert not found.ok[0] and found.ok[1:].all()
    np.testing.assert_allclose(near[1:], found.params[1:], atol=1e-4)
    for member in (1, 17, 39):
        alone = solve(LOGIT, sample.select([member]))
        np.testing.assert_allclose(found.params[member], alone.params[0], atol=1e-10)
        np.testing.assert_allclose(found.inverse[member], alone.inverse[0], atol=1e-7)


def test_fits_beyond_single_precision_keep_their_start():
    X, y, _ = batch()
    X[0, 2], X[1, 2], X[2, 2] = X[0, 1], X[1, 2] + 1e4, X[2, 2] * 1e30
    start = np.zeros((40, 3))
    start[3] = 30
    near = approach_together(LOGIT, Sample(y, Design(X)), start, 1e-8)
    np.testing.assert_array_equal(near[:4], start[:4])


@pytest.mark.parametrize(("designs", "fits", "m"), [(1, 1, 1), (3, 3, 1), (3, 3, 2), (1, 2, 1)])
def test_narrow_cross_products(designs, fits, m):
    rng = np.random.default_rng(0)
    X, weights = rng.normal(size=(designs, 5, 5000)), rng.normal(size=(fits, m, 5000))
    plain = (X[:, None] * weights[:, :, None]) @ X[:, None].mT
    np.testing.assert_allclose(gram(X, weights), plain, atol=1e-9)


def test_wide_quadratic_forms():
    rng = np.random.default_rng(0)
    X, A = rng.normal(size=(1, 201, 50)), rng.normal(size=(2, 3, 201, 201))
    np.testing.assert_allclose(quadratic(X, A), (A @ X[0] * X[0]).sum(axis=2), atol=1e-9)
