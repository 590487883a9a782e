"""Every registered family faces the same tests, with dense columns and with a large factor."""

from dataclasses import replace

import numpy as np
import pytest

from pseudor2.core.chain import Scores
from pseudor2.core.design import Design, Factor
from pseudor2.core.fits import Fits
from pseudor2.core.information import ArrowInverse
from pseudor2.core.links import LINKS
from pseudor2.core.sample import Sample
from pseudor2.core.solver import evaluate, solve
from pseudor2.families import (
    CATEGORICAL,
    CategoricalFamily,
    Choice,
    Conditional,
    NestedLogit,
    get_family,
)
from pseudor2.families.registry import ENTRIES

SETTINGS = {"tobit": {"left": -0.5, "right": 1.0}}
FAMILIES = [
    *(get_family(name, link, 4) for name in ("binary", "ordinal") for link in list(LINKS)[1:]),
    *(entry.family.create(None, 4, 2, **SETTINGS.get(entry.names[0], {})) for entry in ENTRIES),
    *(get_family("continuation_ratio", link, 4) for link in ("probit", "cloglog")),
    get_family("binary", "log"),
    NestedLogit(tree=(("one", (0,)), ("rest", (1, 2, 3))), shared_lambda=True),
]
FAMILIES = [f.among((0, 1, 2, 3)) if isinstance(f, Choice) else f for f in FAMILIES]
every_family = pytest.mark.parametrize("family", FAMILIES, ids=lambda family: family.title)
row_families = pytest.mark.parametrize(
    "family", [f for f in FAMILIES if not isinstance(f, Conditional)], ids=lambda f: f.title
)


def in_sets(family, sample, rng):
    """Sets of two to four rows, or for matched sets up to nine with any number of cases."""
    n, choice = sample.n_rows, isinstance(family, Choice)
    sets = np.repeat(np.arange(n), rng.integers(2, 5 if choice else 10, n))[:n]
    sets[-2:] = sets[-3] + (sets[-3] == sets[-4])
    starts = np.searchsorted(sets, sets)
    place = np.arange(n) - starts
    y = (place == 0) | ((place > 1) & (rng.random(n) < 0.5) & (not choice))
    return replace(
        sample,
        y=y.astype(np.int8)[None],
        weights=sample.weights[:, starts],
        parts=tuple(part.rows(starts) for part in sample.parts),
        side={"alternative": ((place + rng.integers(4, size=n)[sets]) % 4)[None]} if choice else {},
        sets=sets,
    )


def repeated(sample, counts):
    """Each unit of the likelihood as often as its count says."""
    units = np.arange(sample.n_rows) if sample.sets is None else sample.sets
    rows = np.repeat(np.arange(sample.n_rows), counts)
    copies = units[rows] * counts.max() + np.arange(len(rows)) - np.searchsorted(rows, rows)
    order = np.argsort(copies, kind="stable")
    sample = replace(sample, weights=None).rows(rows[order])
    return sample if sample.sets is None else replace(sample, sets=copies[order])


def simulated(family, batch=3, n=300, levels=0):
    rng = np.random.default_rng(1)
    designs = []
    for i, block in enumerate(family.blocks):
        X = rng.normal(size=(batch, 3 - min(i, 1), n))
        X[:, 0] = 1 if block.constant == "own" else X[:, 0]
        designs.append(Design(X))
    if levels:
        factor = Factor(rng.integers(levels + 1, size=n), levels)
        designs[0] = Design(designs[0].numbers, (factor,))
    sample = Sample(np.zeros((1, n)), designs[0], parts=tuple(designs[1:]))
    params = rng.normal(0, 0.3, (batch, family.n_params(*(d.n_columns for d in designs))))
    for coefficients in family.chain(sample).coefficients(params)[1:]:
        coefficients *= 0.3
    if family.blocks[0].constant == "cuts":
        family.ancillary(params)[:] = [-1.0, 0.1, 1.1]
    weights, offset = rng.integers(1, 4, (batch, n)) * 1.0, rng.normal(0, 0.2, (1, n))
    sample = replace(sample, weights=weights, offset=offset)
    if isinstance(family, Conditional):
        sample = in_sets(family, sample, rng)
        family.ancillary(params)[:] = 0.7
    if family.link_name == "log" and isinstance(family, CategoricalFamily):
        params *= 0.3
        params[:, 0] = -1.8
    if "two_part" in family.kinds:
        params[:, 0] += 1.5
    y = family.draw(family.predictors(sample, params), family.ancillary(params), rng, sample)
    return replace(sample, y=y), params


def slopes(function, params, step=1e-5):
    moves = step * np.eye(params.shape[1])
    return np.stack([(function(params + h) - function(params - h)) / (2 * step) for h in moves], 1)


@every_family
def test_derivatives_match_differences(family):
    sample, params = simulated(family)
    value, gradient, information = evaluate(family, sample, params)

    def pointwise(at):
        return Fits(family, sample, at).pointwise_loglik

    np.testing.assert_allclose(value, (pointwise(params) * sample.weights).sum(axis=1))
    scores = Fits(family, sample, params).scores.dense()
    by_unit = (
        np.add.reduceat(s, sample.set_starts, 2) for s in (scores, slopes(pointwise, params))
    )
    np.testing.assert_allclose(*by_unit, rtol=1e-5, atol=1e-6)
    np.testing.assert_allclose(gradient, (scores * sample.weights[:, None]).sum(axis=2))
    curvature = slopes(lambda at: evaluate(family, sample, at).gradient, params)
    np.testing.assert_allclose(information, -curvature, rtol=1e-5, atol=1e-4)


@row_families
def test_the_quick_derivatives_equal_those_of_the_terms(family):
    sample, params = simulated(family)
    at = (sample, family.predictors(sample, params), family.ancillary(params))
    quick, plain = family.weighted(*at), CategoricalFamily.weighted(family, *at)
    for a, b in zip((*quick[:2], *quick.second), (*plain[:2], *plain.second), strict=True):
        assert (a is None and b is None) or np.allclose(a, b)


@every_family
@pytest.mark.parametrize("shared", [False, True])
def test_a_weighted_batch_equals_single_fits_to_repeated_rows(family, shared):
    sample, _ = simulated(family, batch=3, n=600)
    sample = replace(sample.select([0]), weights=sample.weights) if shared else sample
    together = solve(family, sample)
    assert together.ok.all()
    for i, weights in enumerate(sample.weights):
        alone = solve(family, repeated(sample.select([i]), weights.astype(int)))
        np.testing.assert_allclose(together.params[i], alone.params[0], atol=1e-6)
        np.testing.assert_allclose(together.covariance[i], alone.covariance[0], 1e-4, 1e-8)


@every_family
def test_a_large_sample_recovers_the_truth(family):
    sample, params = simulated(family, batch=1, n=8000)
    solution = solve(family, replace(sample, weights=None))
    errors = np.sqrt(np.diag(solution.covariance[0]))
    assert np.abs((solution.params - params)[0] / errors).max() < 4


@every_family
def test_the_null_is_the_fit_without_predictors(family):
    sample, _ = simulated(family, batch=2)
    fits = Fits.fit(family, replace(sample, offset=None))
    np.testing.assert_allclose(fits.loglik_null, fits.null.loglik, rtol=1e-8)
    assert (fits.lr > 0).all()
    assert fits.n_params_null == fits.null.params.shape[1]


@every_family
def test_a_factor_as_codes_equals_its_dummies(family):
    sample, params = simulated(family, batch=2, n=3000, levels=41)
    coded = Fits.fit(family, sample, params)
    plain = Fits.fit(family, replace(sample, design=Design(sample.design.dense())), params)
    assert isinstance(coded.inverse, ArrowInverse) or sample.sets is not None
    np.testing.assert_allclose(coded.params, plain.params, atol=1e-6)
    np.testing.assert_allclose(coded.covariance, plain.covariance, rtol=1e-4, atol=1e-8)
    spreads = (family.chain(f.sample).spread(f.inverse) for f in (coded, plain))
    for a, b in zip(*spreads, strict=True):
        assert (a is None and b is None) or np.allclose(a, b, rtol=1e-4, atol=1e-8)
    rows, groups = Scores(plain.scores.dense()), (np.arange(3000) % 7, 7)
    for method, more in (("outer", ()), ("total", ()), ("by_group", groups)):
        a, b = (getattr(scores, method)(sample.weights, *more) for scores in (coded.scores, rows))
        np.testing.assert_allclose(a, b, rtol=1e-4, atol=1e-3)


@every_family
def test_draws_have_the_family_s_mean_and_tails(family):
    sample, params = simulated(family, batch=1, n=12)
    eta, ancillary = family.predictors(sample, params), family.ancillary(params)
    many = (np.repeat(values, 4000, axis=0) for values in (eta, ancillary))
    y = family.draw(*many, np.random.default_rng(0), sample)
    mean = family.mean(eta, ancillary, sample)[0]
    if isinstance(family, CategoricalFamily):
        np.testing.assert_allclose(family.indicators(y).mean(axis=0), mean, atol=0.03)
        return
    assert (np.abs(y.mean(axis=0) - mean[0]) < 4 * y.std(axis=0) / np.sqrt(len(y))).all()
    for value in (-1, 0, 0.5, 2):
        tail = family.survival(eta, ancillary, value)[0, 0]
        np.testing.assert_allclose((y > value).mean(axis=0), tail, atol=0.03)
    for q in (0.1, 0.8):
        quantile = family.quantile(eta, ancillary, q)[0]
        assert ((y < quantile).mean(axis=0) < q + 0.03).all()
        assert ((y <= quantile).mean(axis=0) > q - 0.03).all()


@pytest.mark.parametrize("family", [f for f in FAMILIES if type(f).__name__.lower() in CATEGORICAL])
def test_the_bias_score_matches_its_definition(family):
    sample, params = simulated(family, batch=1, n=60)
    root = np.random.default_rng(2).normal(0, 0.1, (params.shape[1],) * 2)

    def chances(at):
        return Fits(family, sample, at).probabilities

    step, here = 1e-2, chances(params)
    bend = sum(chances(params + step * d) + chances(params - step * d) - 2 * here for d in root.T)
    weighted = 0.5 * bend / step**2 / here * sample.weights[:, None]
    lean = slopes(chances, params) * weighted[:, None]
    chain, eta = family.chain(sample), family.predictors(sample, params)
    rows = family.bias_scores(eta, family.ancillary(params), chain.spread((root @ root.T)[None]))
    found = Scores(rows, chain).total(sample.weights)
    np.testing.assert_allclose(found, lean.sum(axis=(2, 3)), rtol=2e-3, atol=1e-4)


def test_one_bad_fit_does_not_spoil_its_batch():
    family = get_family("binary")
    sample, _ = simulated(family, batch=4)
    X = sample.design.numbers
    sample.y[1], X[2, 2], X[3, 1, 0] = X[1, 1] > 0, X[2, 1], np.nan
    solution = solve(family, sample)
    assert solution.ok.tolist() == [True, False, False, False]
    np.testing.assert_allclose(solution.params[:1], solve(family, sample.select([0])).params)
