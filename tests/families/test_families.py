"""Every family faces the same tests."""

from dataclasses import replace

import numpy as np
import pytest

from pseudor2.core.bias import bias_score
from pseudor2.core.fits import Fits
from pseudor2.core.links import LINKS
from pseudor2.core.sample import Sample
from pseudor2.core.solver import evaluate, solve
from pseudor2.families import CategoricalFamily, get_family

FAMILIES = [
    *(get_family(name, link, 4) for name in ("binary", "ordinal") for link in LINKS),
    get_family("multinomial", None, 4, base=2),
    *(get_family(name) for name in ("linear", "poisson", "negative_binomial", "weibull")),
]
CATEGORICAL = [family for family in FAMILIES if isinstance(family, CategoricalFamily)]


def label(family):
    return family.title


def simulated(family, batch=3, n=300):
    rng = np.random.default_rng(1)
    X = rng.normal(size=(batch, 3, n))
    X[:, 0] = 1 if family.has_intercept else X[:, 0]
    params = rng.normal(0, 0.3, (batch, family.n_params(3)))
    if family.name == "ordinal":
        params[:, 3:] = [-0.8, 0.1, 0.9]
    sample = Sample(X[:, 0], X, rng.integers(1, 4, (batch, n)) * 1.0, rng.normal(0, 0.2, (1, n)))
    y = family.draw(family.predictors(sample, params), family.split(params)[1], rng)
    return replace(sample, y=y), params


def slopes(function, params, step=1e-5):
    moves = step * np.eye(params.shape[1])
    return np.stack([(function(params + h) - function(params - h)) / (2 * step) for h in moves], 1)


@pytest.mark.parametrize("family", FAMILIES, ids=label)
def test_derivatives_match_differences(family):
    sample, params = simulated(family)
    value, gradient, information = evaluate(family, sample, params)

    def pointwise(at):
        return family.loglik(sample, family.predictors(sample, at), family.split(at)[1])

    np.testing.assert_allclose(value, (pointwise(params) * sample.weights).sum(axis=1))
    scores = family.scores(sample, params)
    np.testing.assert_allclose(scores, slopes(pointwise, params), rtol=1e-5, atol=1e-6)
    np.testing.assert_allclose(gradient, (scores * sample.weights[:, None]).sum(axis=2))
    curvature = slopes(lambda at: evaluate(family, sample, at).gradient, params)
    np.testing.assert_allclose(information, -curvature, rtol=1e-5, atol=1e-4)


@pytest.mark.parametrize("family", FAMILIES, ids=label)
@pytest.mark.parametrize("shared", [False, True])
def test_a_weighted_batch_equals_single_fits_to_repeated_rows(family, shared):
    sample, _ = simulated(family, batch=5)
    sample = replace(sample, y=sample.y[:1], X=sample.X[:1]) if shared else sample
    together = solve(family, sample)
    assert together.ok.all()
    for i, weights in enumerate(sample.weights):
        rows = np.repeat(np.arange(sample.n_rows), weights.astype(int))
        alone = solve(family, replace(sample.select([i]), weights=None).rows(rows))
        np.testing.assert_allclose(together.params[i], alone.params[0], atol=1e-7)
        np.testing.assert_allclose(together.covariance[i], alone.covariance[0], 1e-4, 1e-8)


@pytest.mark.parametrize("family", FAMILIES, ids=label)
def test_a_large_sample_recovers_the_truth(family):
    sample, params = simulated(family, batch=1, n=40_000)
    solution = solve(family, replace(sample, weights=None))
    assert (
        np.abs((solution.params - params)[0] / np.sqrt(np.diag(solution.covariance[0]))).max() < 4
    )


@pytest.mark.parametrize("family", CATEGORICAL, ids=label)
def test_the_bias_score_matches_its_definition(family):
    sample, params = simulated(family, batch=1, n=60)
    root = np.random.default_rng(2).normal(0, 0.1, (params.shape[1],) * 2)

    def chances(at):
        return family.mean(family.predictors(sample, at), family.split(at)[1])

    step, here = 1e-2, chances(params)
    bend = sum(chances(params + step * d) + chances(params - step * d) - 2 * here for d in root.T)
    lean = (
        slopes(chances, params) * (0.5 * bend / step**2 / here * sample.weights[:, None])[:, None]
    )
    found = bias_score(Fits(family, sample, params), (root @ root.T)[None])
    np.testing.assert_allclose(found, lean.sum(axis=(2, 3)), rtol=2e-3, atol=1e-4)


def test_one_bad_fit_does_not_spoil_its_batch():
    family = get_family("binary")
    sample, _ = simulated(family, batch=4)
    sample.y[1], sample.X[2, 2], sample.X[3, 1, 0] = sample.X[1, 1] > 0, sample.X[2, 1], np.nan
    solution = solve(family, sample)
    assert solution.ok.tolist() == [True, False, False, False]
    np.testing.assert_allclose(solution.params[:1], solve(family, sample.select([0])).params)
