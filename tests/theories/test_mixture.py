"""Mixtures against an independent likelihood, known truths, and their own invariances."""

import pickle

import numpy as np
import pandas as pd
import pytest
from matplotlib import pyplot
from scipy import special, stats
from statsmodels.tools.numdiff import approx_fprime, approx_hess

import pseudor2 as pr
from pseudor2.theories import search
from pseudor2.theories.consistency import select

THEORIES = {"a": "y ~ x1", "b": "y ~ x2"}
FAMILIES = ["binary", "linear", "ordinal", "multinomial", "poisson"]


def fit(data, family="linear", theories=THEORIES, **options):
    options = {"mixing": "~ w", "starts": 4, "rng": 0, **options}
    return pr.fit_mixture(theories, data, family=family, **options)


def row_loglik(family, y, x, p):
    if family == "linear":
        return stats.norm.logpdf(y, p[0] + p[1] * x, np.exp(p[2]))
    if family == "poisson":
        return stats.poisson.logpmf(y, np.exp(p[0] + p[1] * x))
    if family == "ordinal":
        cuts = np.array([-np.inf, p[1], p[2], np.inf])
        return np.log(special.expit(cuts[y + 1] - p[0] * x) - special.expit(cuts[y] - p[0] * x))
    logits = [0 * x, *(a + b * x for a, b in p.reshape(-1, 2))]
    return special.log_softmax(logits, axis=0)[y, np.arange(len(y))]


def joint_logliks(family, data, params):
    y, g = data["y"].to_numpy(), data["g"].to_numpy()
    odds = params[-2] + params[-1] * data.groupby("g")["w"].first().to_numpy()
    a, b = np.split(params[:-2], 2)
    return np.array(
        [
            np.bincount(g, row_loglik(family, y, data[x].to_numpy(), p)) + special.log_expit(prior)
            for x, p, prior in (("x1", a, -odds), ("x2", b, odds))
        ]
    )


@pytest.mark.parametrize("size", [1, 6])
@pytest.mark.parametrize("family", FAMILIES)
def test_maximum_errors_and_posterior_match_a_plain_likelihood(draw, family, size):
    data = draw(family, units=900 // size, size=size).sample(frac=1, random_state=0)
    data = data.sort_values("g") if size == 1 else data
    mix = fit(data, family, groups="g" if size > 1 else None, starts=3)
    params = mix.params.to_numpy()

    def loglik(params):
        return special.logsumexp(joint_logliks(family, data, params), axis=0).sum()

    assert mix.loglik == pytest.approx(loglik(params), abs=1e-7)
    assert np.abs(approx_fprime(params, loglik, centered=True)).max() < 1e-4
    se = np.sqrt(np.diag(np.linalg.inv(-approx_hess(params, loglik))))
    np.testing.assert_allclose(mix.se, se, rtol=2e-3)
    posterior = special.softmax(joint_logliks(family, data, params), axis=0).T
    np.testing.assert_allclose(mix.posterior, posterior, atol=1e-9)
    np.testing.assert_allclose(mix.shares, posterior.mean(axis=0), atol=1e-7)
    assert abs(mix.shares["b"] - data["truth"].mean()) < 0.1


@pytest.mark.parametrize(("family", "units", "size"), [("linear", 500, 1), ("binary", 120, 10)])
def test_shares_are_recovered_and_the_false_discovery_rate_holds(draw, family, units, size):
    population = special.expit(-0.4 + stats.norm.ppf(np.arange(0.5, 1e4) / 1e4)).mean()
    shares, covered, false, listed = [], [], 0, 0
    for seed in range(20):
        data = draw(family, units=units, size=size, seed=seed)
        mix = fit(data, family, groups="g", starts=2)
        share = mix.share_intervals().iloc[1]
        shares.append(share["estimate"])
        covered.append(share["lower"] < population < share["upper"])
        truth, found = data.groupby("g")["truth"].first(), mix.consistent(fdr=0.05)
        false += (truth[found["a"]] == 1).sum() + (truth[found["b"]] == 0).sum()
        listed += found.counts.sum()
    assert np.mean(shares) == pytest.approx(population, abs=0.025)
    assert sum(covered) >= 17
    assert 0.02 < false / listed < 0.055


def test_default_starts_find_a_maximum_that_most_starts_miss():
    rng = np.random.default_rng(5)
    x, own, noise = rng.normal(size=600), rng.normal(size=(3, 600)), rng.normal(size=600)
    z = rng.choice(3, 600, p=[0.15, 0.25, 0.6])
    level, slope = np.array([5.0, -4, 0]), np.array([-2.0, 0.5, 2])
    y = level[z] + slope[z] * x + 0.4 * own[z, np.arange(600)] + 0.7 * noise
    data = {"y": y, "x": x, **dict(zip("abc", own, strict=True))}
    for seed in range(2):
        mix = pr.fit_mixture({t: f"y ~ x + {t}" for t in "abc"}, data, family="linear", rng=seed)
        assert mix.n_best < mix.n_starts / 3
        np.testing.assert_allclose(mix.shares, np.bincount(z) / 600, atol=0.03)
        assert mix.maxima["starts"].sum() == mix.n_starts
        assert mix.maxima.query("reported")["loglik"].item() == mix.loglik


@pytest.mark.parametrize("groups", [None, "g"])
def test_weights_equal_repeated_rows(draw, groups):
    data = draw(units=100, size=3).assign(n=np.arange(300) % 4)
    weighted = fit(data, groups=groups, weights="n", weight_type="frequency")
    repeated = fit(data.loc[data.index.repeat(data["n"])], groups=groups)
    assert weighted.loglik == pytest.approx(repeated.loglik)
    assert weighted.n_units == repeated.n_units
    for frame in (lambda m: m.to_frame(), lambda m: m.share_intervals(), pr.fitstat):
        ours, theirs = frame(weighted), frame(repeated)
        if frame is pr.fitstat:
            ours, theirs = ours.to_frame(), theirs.to_frame()
        pd.testing.assert_frame_equal(ours, theirs, rtol=1e-4)


def test_a_row_of_counts_is_one_unit():
    rng = np.random.default_rng(0)
    x1, x2 = rng.normal(size=(2, 80))
    yes = rng.binomial(20, special.expit(np.where(rng.random(80) < 0.5, x1, -x2)))
    counts = pd.DataFrame({"yes": yes, "no": 20 - yes, "x1": x1, "x2": x2})
    trials = counts.loc[counts.index.repeat(20)].reset_index(names="g")
    trials["y"] = (np.tile(np.arange(20), 80) < trials["yes"]).astype(int)
    short = fit(counts, "binary", {"a": "yes + no ~ x1", "b": "yes + no ~ x2"}, mixing=None)
    long = fit(trials, "binary", mixing=None, groups="g")
    assert short.loglik == pytest.approx(long.loglik)
    np.testing.assert_allclose(short.posterior, long.posterior, atol=1e-6)


def test_scale_order_and_redundant_columns_change_nothing(draw):
    data = draw()
    plain = fit(data)
    moved = data.assign(y=data["y"] * 1e6, x1=data["x1"] * 1e-4 + 2000, w=data["w"] * 1e5)
    other = fit(moved, theories={"b": "y ~ x2 + I(2 * x2)", "a": "y ~ x1"})
    assert other.loglik == pytest.approx(plain.loglik - 400 * np.log(1e6), abs=1e-4)
    assert other.n_params == plain.n_params
    assert np.isnan(other.params["b", "I(2 * x2)"])
    assert other.se["a", "x1"] == pytest.approx(plain.se["a", "x1"] * 1e10, rel=1e-4)
    np.testing.assert_allclose(other.posterior[["a", "b"]], plain.posterior, atol=1e-5)


def test_all_formulas_share_the_complete_rows(draw):
    data = draw().rename(index=lambda i: f"r{i}").assign(x3=lambda d: d["x3"] + 2.5)
    data.loc[["r1", "r5"], "x2"] = data.loc["r7", "w"] = np.nan
    theories = {"a": "y ~ x1 + np.log(x3)", "b": "y ~ x2"}
    with pytest.warns(pr.FitWarning, match="transformation"):
        mix = fit(data, theories=theories)
    clean = data.dropna().query("x3 > 0")
    assert mix.posterior.index.equals(clean.index)
    assert mix.loglik == pytest.approx(fit(clean, theories=theories).loglik)
    pooled = pr.fit("y ~ x1 + np.log(x3) + x2", clean, family="linear")
    assert mix.pooled.loglik == pytest.approx(pooled.loglik)


def test_offset_is_an_exposure(draw):
    data = draw("poisson")
    plain, shifted = fit(data, "poisson"), fit(data, "poisson", offset=data["x1"] * 0 + 2)
    assert shifted.params["a", "Intercept"] == pytest.approx(plain.params["a", "Intercept"] - 2)


@pytest.mark.parametrize(("units", "size"), [(9000, 1), (30, 300), (1500, 6)])
def test_screening_on_a_subsample_finds_the_same_maximum(draw, monkeypatch, units, size):
    data, groups = draw(units=units, size=size), "g" if size > 1 else None
    whole = fit(data, groups=groups, starts=3)
    monkeypatch.setattr(search, "_SCREEN_ROWS", 100)
    screened = fit(data, groups=groups, starts=3)
    assert "drawn at random" in screened.to_text()
    pd.testing.assert_frame_equal(screened.to_frame(), whole.to_frame(), rtol=1e-4)


def test_the_authors_rule_can_list_a_unit_twice_and_the_default_cannot():
    first = np.array([1.0] * 20 + [0.4] + [0.0] * 20)
    posterior, ones = np.column_stack([first, 1 - first]), np.ones(41)
    assert select(posterior, ones, 0.05, exclusive=False)[20].tolist() == [True, True]
    assert select(posterior, ones, 0.05, exclusive=True)[20].tolist() == [False, True]
    assert select(posterior, ones, 0.01, exclusive=True).sum(axis=0).tolist() == [20, 20]


def test_consistent_units_are_labelled_and_counted(draw):
    data = draw("binary", units=60, size=20).assign(g=lambda d: "bill " + d["g"].astype(str))
    mix = fit(data, "binary", groups="g")
    found = mix.consistent(fdr=0.01)
    assert list(mix.posterior.index) == sorted(set(data["g"]))
    assert 1 - found.posterior.loc[found["a"], "a"].mean() <= 0.01
    assert found.shares["b"] == len(found["b"]) / 60
    with pytest.raises(pr.OptionError, match="Unknown theory"):
        found["c"]
    with pytest.raises(pr.OptionError, match="fdr must"):
        mix.consistent(5)


@pytest.mark.parametrize("family", ["linear", "ordinal"])
def test_mixing_curve_is_the_logit_with_its_interval(draw, family):
    data = draw(family, units=200, size=4).assign(kind=lambda d: np.where(d["g"] % 3, "$u", "v"))
    mix = fit(data, family, groups="g", mixing="~ w + kind")
    row = mix.mixing_curve("w", [1.5], at={"kind": "v"}, level=0.9).iloc[1]
    point, own = np.array([1, 1.5, 1]), "Mixing: b against a"
    odds = point @ mix.params[own]
    reach = stats.norm.ppf(0.95) * np.sqrt(point @ mix.covariance.to_numpy()[-3:, -3:] @ point)
    expected = special.expit([odds, odds - reach, odds + reach])
    assert list(row[["estimate", "lower", "upper"]]) == pytest.approx(expected)
    assert set(mix.mixing_curve("w")["kind"]) == {"$u"}
    assert len(mix.plot().lines) == len(mix.plot_mixing("kind").lines) == 2
    assert len(mix.plot_posterior().patches) == 2
    pyplot.close("all")
    with pytest.raises(pr.OptionError, match="Name the variable"):
        mix.mixing_curve()
    with pytest.raises(pr.OptionError, match="Unknown mixing variable"):
        mix.mixing_curve("x1")


def test_fitstat_predicts_from_the_prior(draw):
    data = draw("binary", units=100, size=10)
    mix = fit(data, "binary", groups="g")
    a, b = mix.params["a"], mix.params["b"]
    prior = mix.prior["b"].to_numpy()[data["g"]]
    p = (1 - prior) * special.expit(a["Intercept"] + a["x1"] * data["x1"])
    p += prior * special.expit(b["Intercept"] + b["x2"] * data["x2"])
    found = pr.fitstat(mix)
    assert found.brier == pytest.approx(np.mean((data["y"] - p) ** 2))
    assert found.mcfadden == pytest.approx(1 - mix.loglik / pr.fit("y ~ 1", data).loglik)
    assert "latent outcome for each theory" in found.reason("mckelvey_zavoina")
    assert np.isnan(found.lr_p)


def test_a_linear_mixtures_r_squared_comes_from_its_residuals(draw):
    data = draw()
    mix = fit(data)
    means = [
        mix.params[t].iloc[0] + mix.params[t, x] * data[x] for t, x in (("a", "x1"), ("b", "x2"))
    ]
    residuals = data["y"] - (mix.prior * np.column_stack(means)).sum(axis=1)
    assert pr.fitstat(mix).r_squared == pytest.approx(
        1 - (residuals**2).mean() / data["y"].var(ddof=0)
    )


@pytest.mark.parametrize("family", FAMILIES)
def test_a_mixture_stands_beside_the_pooled_regression(draw, family):
    mix = fit(draw(family, units=100, size=8), family, groups="g", starts=2)
    table = pr.regression_table([mix, mix.pooled]).to_text()
    assert "Mixing: b against a" in table
    assert all(f"{value:.3f}" in table for value in (*mix.params, mix.pooled.params.iloc[1]))
    assert f"{pr.fitstat(mix).aic:.3f}" in pr.compare(mix.pooled, mix).to_text()
    assert pr.fitstat(mix, measures="all").n_params == len(mix.params)
    assert pickle.loads(pickle.dumps(mix)).to_text() == mix.to_text()
