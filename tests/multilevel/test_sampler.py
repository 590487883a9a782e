"""The sampler against exact answers, and its refusal of chains that have not mixed."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from scipy import special, stats

import pseudor2 as pr
from pseudor2.multilevel.design import Design, build_design
from pseudor2.multilevel.gibbs import Sampler
from pseudor2.multilevel.priors import resolve

PRIORS = pr.Priors(coef_sd=1, group_sd=1, sigma_sd=1.5, lkj=2)


def from_prior(q, groups, size, rng):
    """Coefficients, SDs, correlation matrices, group effects and sigma, under PRIORS."""
    sd = np.abs(rng.normal(size=(size, q)))
    spread = rng.normal(size=(size, q, q + 3))  # a Wishart's correlations are LKJ((df - q + 1) / 2)
    spread /= np.linalg.norm(spread, axis=2, keepdims=True)
    effects = (sd[:, :, None] * spread) @ rng.normal(size=(size, q + 3, groups))
    correlations = (spread @ spread.mT)[:, *np.triu_indices(q, 1)]
    sigma = 1.5 * np.abs(rng.normal(size=(size, 1)))
    return rng.normal(size=(size, 2)), np.hstack([sd, correlations]), effects, sigma


def predictors(design, beta, effects):
    grouping, offset = design.grouping, design.problem.sample.offset
    eta = beta @ design.X + (effects[:, :, grouping.codes] * grouping.Z).sum(axis=1)
    return eta + (0 if offset is None else offset)


@pytest.mark.filterwarnings("ignore:.*only 3 groups")
@pytest.mark.parametrize(
    ("varying", "family", "jumps"),
    [
        ("1", "binary", False),
        ("1 + x", "binary", True),
        ("1 + x + z", "binary", False),
        ("1", "linear", False),
    ],
)
def test_a_tiny_posterior_matches_importance_sampling(varying, family, jumps):
    rng = np.random.default_rng(2)
    n = 15 if family == "binary" else 6
    data = pd.DataFrame({"g": np.arange(n) % 3, "x": rng.normal(1, 1, n), "z": rng.normal(size=n)})
    data["y"] = 1 * (data["g"] + rng.normal(size=n) > 1.2) + (family == "linear") * data["z"]
    design = build_design(
        f"y ~ x + ({varying} | g)", data, None, family=family, offset=data["z"] / 2
    )
    beta, spreads, effects, sigma = from_prior(len(design.grouping.terms), 3, 120_000, rng)
    eta, exact = predictors(design, beta, effects), [beta, spreads, effects[:, :, 0]]
    if family == "linear":
        weights, beta = stats.norm.pdf(design.y, eta, sigma).prod(axis=1), np.hstack([beta, sigma])
        exact[0] = beta
    else:
        weights = special.expit((2 * design.y - 1) * eta).prod(axis=1)
    exact, weights = np.hstack(exact), weights / weights.sum()
    mean = weights @ exact
    sd = np.sqrt(weights @ (exact - mean) ** 2)

    sampler = Sampler(design, resolve(PRIORS, design), 48, rng)
    sampler.warm_up(60, lambda: None)
    sampler.directions = list(0.3 * rng.normal(size=(2, 5))) if jumps else None
    draws = sampler.sample(150, 1, lambda: None)
    draws.params[:, 2:] = np.exp(draws.params[:, 2:])
    found = np.hstack([draws.params, draws.spreads, draws.effects[:, :, 0]])
    error = np.sqrt(weights @ weights + 3 / len(found))
    np.testing.assert_allclose((found.mean(axis=0) - mean) / sd, 0, atol=4 * error)
    np.testing.assert_allclose(found.std(axis=0) / sd, 1, atol=4 * error)


@pytest.mark.parametrize(("varying", "family"), [("1", "binary"), ("1 + x", "linear")])
def test_simulation_based_calibration(clustered, varying, family, replications=40):
    """The truth's rank among the draws is uniform, if the truth comes from the prior."""
    rng, ranks = np.random.default_rng(3), []
    base = build_design(f"y ~ x + ({varying} | g)", clustered(8, 8), None, family=family)
    for _ in range(replications):
        beta, spreads, effects, sigma = from_prior(len(base.grouping.terms), 8, 1, rng)
        ancillary = np.log(sigma[:, : base.linear])
        y = base.problem.family.draw(predictors(base, beta, effects)[:, None], ancillary, rng)
        problem = replace(base.problem, sample=replace(base.problem.sample, y=y))
        design = Design(problem, base.grouping)
        sampler = Sampler(design, resolve(PRIORS, design), 8, rng)
        sampler.warm_up(30, lambda: None)
        draws = sampler.sample(4, 2, lambda: None)
        found = np.hstack([draws.params, draws.spreads, draws.effects[:, :, 0]])
        ranks.append((found < np.hstack([beta, ancillary, spreads, effects[:, :, 0]])).sum(axis=0))
    shares = (ranks + rng.random(np.shape(ranks))) / 33
    for values in (shares, 2 * np.abs(shares - 0.5)):  # a shift, then a wrong width
        assert stats.kstest(values, "uniform", axis=0).pvalue.min() > 0.002


def test_fixed_effects_with_no_events_match_quadrature():
    data = pd.DataFrame(
        {"g": np.repeat(range(8), 7), "y": (np.arange(56) % 8 < np.arange(56) // 8)}
    )
    model = pr.fit_multilevel("y ~ 0 + C(g)", data, priors=pr.Priors(coef_sd=10), draws=500, rng=0)
    grid, events = np.linspace(-50, 50, 4001), data.groupby("g")["y"].sum().to_numpy()[:, None]
    density = stats.binom.pmf(events, 7, special.expit(grid)) * stats.norm.pdf(grid, 0, 10)
    frame = model.to_frame()
    gap = (frame["mean"] - density @ grid / density.sum(axis=1)) / frame["sd"]
    assert events.min() == 0 and (np.abs(gap) * np.sqrt(frame["ess"])).max() < 4


def test_slow_chains_are_run_on_or_refused(clustered):
    data, options = clustered(30, 6, sd=6), {"draws": 100, "rng": 0}
    with pytest.raises(pr.ModelError, match=r"have not mixed.*R-hat"):
        pr.fit_multilevel("y ~ x + (1 | g)", data, max_thin=1, **options)
    model = pr.fit_multilevel("y ~ x + (1 | g)", data, **options)
    assert "one kept in" in str(model) and model.draws["x"].shape == (4, 100)
    assert model.to_frame()["ess"].min() >= 100 and model.to_frame()["rhat"].max() <= 1.05


def test_a_seed_repeats_and_one_chain_has_an_r_hat(data):
    a, b, c = (
        pr.fit_multilevel("w ~ x + (1 | g)", data, family="linear", chains=1, draws=301, rng=seed)
        for seed in (5, 5, 6)
    )
    pd.testing.assert_frame_equal(a.to_frame(), b.to_frame())
    assert a.to_frame()["rhat"].notna().all() and (a.params != c.params).all()


def test_default_priors_follow_units_and_origins(data):
    moved = data.assign(x=2000 + 50 * data["x"], w=1e6 + data["w"] / 1000)
    a, b = (
        pr.fit_multilevel("w ~ x + (x | g)", d, family="linear", draws=200, rng=0).params
        for d in (data, moved)
    )
    np.testing.assert_allclose(b[["x", "sd_slope"]] * 50_000, a[["x", "sd_slope"]], rtol=0.05)
    assert b["sigma"] * 1000 == pytest.approx(a["sigma"], rel=0.01)


def test_given_priors_apply_unscaled(data):
    priors = pr.Priors(coef_sd={"x": 1e-4}, group_sd=1e-3, intercept_sd=3)
    model = pr.fit_multilevel("y ~ x + (1 | g)", data, priors=priors, draws=200, rng=0)
    frame = model.to_frame().set_index("term")
    assert frame.loc["x", "sd"] == pytest.approx(1e-4, rel=0.15)
    assert frame.loc["sd_intercept", "mean"] == pytest.approx(1e-3 * np.sqrt(2 / np.pi), rel=0.15)
    assert list(model.priors["prior"]) == ["Normal(0, 3)", "Normal(0, 0.0001)", "HalfNormal(0.001)"]
