"""The sampler against exact answers, and its refusal of chains that have not mixed."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from scipy import special, stats

import pseudor2 as pr
from pseudor2.multilevel.bayes.gibbs import Sampler
from pseudor2.multilevel.bayes.priors import resolve
from pseudor2.multilevel.preparation import build_hierarchy

PRIORS = pr.Priors(coef_sd=1, group_sd=1, sigma_sd=1.5, lkj=2)


def from_prior(hierarchy, size, rng):
    """Under PRIORS: the coefficients, the ancillary parameters, all that is compared, and eta."""
    beta, compared = rng.normal(size=(size, len(hierarchy.X))), []
    ancillary = np.sort(rng.normal(size=(size, hierarchy.problem.family.n_ancillary)))
    if hierarchy.linear:
        ancillary = np.log(1.5 * np.abs(ancillary))
    offset, firsts = hierarchy.problem.sample.offset, []
    eta = beta @ hierarchy.X + (0 if offset is None else offset)
    for grouping in hierarchy.groupings:
        q = len(grouping.terms)
        sd = np.abs(rng.normal(size=(size, q)))
        root = rng.normal(
            size=(size, q, q + 3)
        )  # a Wishart's correlations are LKJ((df - q + 1) / 2)
        root /= np.linalg.norm(root, axis=2, keepdims=True)
        effects = (sd[:, :, None] * root) @ rng.normal(size=(size, q + 3, grouping.n_groups))
        eta = eta + (effects[:, :, grouping.codes] * grouping.Z).sum(axis=1)
        compared += [sd, (root @ root.mT)[:, *np.triu_indices(q, 1)]]
        firsts.append(effects[:, :, 0])
    return ancillary, np.hstack([beta, ancillary, *compared, *firsts]), eta


def compared(draws):
    return np.hstack([draws.params, draws.spreads, *(own[:, :, 0] for own in draws.effects)])


@pytest.mark.parametrize(
    ("terms", "family", "jumps"),
    [
        ("(1 | g)", "binary", False),
        ("(1 + x | g)", "binary", True),
        ("(1 + x + z | g)", "binary", False),
        ("(1 | g)", "linear", False),
        ("(1 | g)", "ordinal", False),
        ("(1 | g/h)", "ordinal", True),
        ("(1 | g) + (x | g:h)", "binary", False),
        ("(1 | g) + (1 | h)", "linear", False),
    ],
)
def test_a_tiny_posterior_matches_importance_sampling(terms, family, jumps):
    rng = np.random.default_rng(2)
    n = {"binary": 15, "ordinal": 7, "linear": 6}[family]
    data = pd.DataFrame({"g": np.arange(n) % 3, "x": rng.normal(1, 1, n), "z": rng.normal(size=n)})
    data["h"], data["y"] = np.arange(n) % 2, 1 * (data["g"] + rng.normal(size=n) > 1.2)
    data["y"] = {"binary": data["y"], "ordinal": np.arange(n) % 4, "linear": data["y"] + data["z"]}[
        family
    ]
    hierarchy = build_hierarchy(f"y ~ x + {terms}", data, family=family, offset=data["z"] / 2)
    ancillary, exact, eta = from_prior(hierarchy, 120_000, rng)
    if family == "linear":
        weights = stats.norm.pdf(hierarchy.y, eta, np.exp(ancillary)).prod(axis=1)
    else:
        cuts = ancillary if family == "ordinal" else np.zeros((len(eta), 1))
        edges = np.pad(cuts, [(0, 0), (1, 1)], constant_values=(-np.inf, np.inf))
        below, above = (special.expit(edges[:, hierarchy.y + j] - eta) for j in (0, 1))
        weights = (above - below).prod(axis=1)
    weights /= weights.sum()
    mean = weights @ exact
    sd = np.sqrt(weights @ (exact - mean) ** 2)

    sampler = Sampler(hierarchy, resolve(PRIORS, hierarchy), 48, rng)
    sampler.warm_up(60, lambda: None)
    sampler.directions = list(0.3 * rng.normal(size=(2, sampler.state.shape[1]))) if jumps else None
    found = compared(sampler.sample(150, 1, lambda: None))
    error = np.sqrt(weights @ weights + 3 / len(found))
    np.testing.assert_allclose((found.mean(axis=0) - mean) / sd, 0, atol=4 * error)
    np.testing.assert_allclose(found.std(axis=0) / sd, 1, atol=4 * error)


@pytest.mark.parametrize(("terms", "family"), [("(1 | h/g)", "binary"), ("(1 + x | g)", "linear")])
def test_simulation_based_calibration(clustered, terms, family, replications=40):
    """The truth's rank among the draws is uniform, if the truth comes from the prior."""
    rng, ranks = np.random.default_rng(3), []
    base = build_hierarchy(f"y ~ x + {terms}", clustered(8, 8).eval("h = g // 2"), family=family)
    for _ in range(replications):
        ancillary, truth, eta = from_prior(base, 1, rng)
        y = base.problem.family.draw(eta[:, None], ancillary, rng)
        hierarchy = base.on(replace(base.problem, sample=replace(base.problem.sample, y=y)))
        sampler = Sampler(hierarchy, resolve(PRIORS, hierarchy), 8, rng)
        sampler.warm_up(30, lambda: None)
        ranks.append((compared(sampler.sample(4, 2, lambda: None)) < truth).sum(axis=0))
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


def test_a_long_tail_does_not_shrink_its_slope():
    rng = np.random.default_rng(0)
    x = rng.lognormal(sigma=2.5, size=600)
    data = {"x": x, "g": np.arange(600) % 20, "y": 0.5 * x - 1 + rng.logistic(size=600) > 0}
    plain, model = pr.fit("y ~ x", data), pr.fit_multilevel("y ~ x + (1 | g)", data, rng=0)
    assert model.params["x"] == pytest.approx(plain.params["x"], abs=0.5 * plain.se["x"])
