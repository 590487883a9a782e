"""What a fit offers: criteria, reports, predictions, checks and plots."""

import pickle
import tracemalloc

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from arviz_stats.base import array_stats
from scipy import special

import pseudor2 as pr


def predictors(model, data):
    """The fixed part and the group part under every draw, from public pieces."""
    draws = {term: values.reshape(-1, 1) for term, values in model.draws.items()}
    fixed = draws["Intercept"] + draws["x"] * data["x"].to_numpy()
    fixed += draws["level"] * data["level"].to_numpy()
    return fixed, model.group_offsets(data, np.arange(len(fixed)))


def test_the_frame_summarises_the_draws(bayes):
    frame = bayes.to_frame(0.9)
    assert list(frame)[:7] == ["term", "mean", "sd", "lower", "upper", "ess", "rhat"]
    assert list(frame["term"]) == list(bayes.draws) == ["Intercept", "x", "level", "sd_intercept"]
    for row, values in zip(frame.itertuples(), bayes.draws.values(), strict=True):
        assert values.shape == (4, 250)
        assert (row.mean, row.lower) == pytest.approx((values.mean(), np.quantile(values, 0.05)))
        assert row.ess == pytest.approx(array_stats.ess(values))
    assert pickle.loads(pickle.dumps(bayes)).to_text() == bayes.to_text()


def test_criteria_match_the_whole_matrix(bayes, data):
    eta, signs = np.add(*predictors(bayes, data)), 2 * data["y"].to_numpy() - 1
    loglik, stats = special.log_expit(signs * eta), pr.fitstat(bayes)
    deviance = -2 * loglik.sum(axis=1)
    pd_ = deviance.mean() + 2 * special.log_expit(signs * eta.mean(axis=0)).sum()
    lppd = np.log(np.exp(loglik).mean(axis=0))
    log_weights, k = array_stats.psislw(loglik.T)
    elpd = special.logsumexp(log_weights + loglik.T, axis=1)
    assert (stats["pd"], stats["dic"]) == pytest.approx((pd_, deviance.mean() + pd_))
    assert stats["pv"] == pytest.approx(deviance.var(ddof=1) / 2)
    assert stats["waic"] == pytest.approx(-2 * (lppd - loglik.var(axis=0, ddof=1)).sum())
    assert stats["looic"] == pytest.approx(-2 * elpd.sum(), abs=0.02)
    exact = bayes.pointwise(smooth_all=True)
    np.testing.assert_allclose(exact[["elpd_loo", "pareto_k"]].T, [elpd, k], atol=1e-7)
    assert exact.index.equals(data.index)


def test_variance_shares_have_posterior_intervals(bayes, data):
    fixed, groups = predictors(bayes, data)
    V, U, s = fixed.var(axis=1), bayes.draws["sd_intercept"].ravel() ** 2, np.pi**2 / 3
    whole = (fixed + groups).var(axis=1)
    expected = {
        "r2_marginal": V / (V + U + s),
        "r2_conditional": (V + U) / (V + U + s),
        "icc": U / (U + s),
        "mckelvey_zavoina_fixed": V / (V + s),
        "mckelvey_zavoina": whole / (whole + s),
    }
    stats = pr.fitstat(bayes, measures=list(expected), ci=0.8)
    for name, values in expected.items():
        assert stats[name] == pytest.approx(values.mean())
        assert stats.interval(name) == pytest.approx(tuple(np.quantile(values, [0.1, 0.9])))


def test_criteria_never_hold_rows_by_draws(clustered):
    model = pr.fit_multilevel(
        "w ~ x + (1 | g)", clustered(20, 300), family="linear", draws=300, rng=0
    )
    tracemalloc.start()
    stats = pr.fitstat(model)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 6000 * 1200 * 8 / 4
    assert stats["pd"] == pytest.approx(22, abs=1.5)  # 20 intercepts, a slope and sigma
    assert stats["looic"] == pytest.approx(stats["dic"], abs=3)


def test_reports(bayes, data):
    pooled = pr.fit_multilevel("y ~ x + level", data, draws=150, rng=0)
    assert "no group term" in pr.fitstat(pooled).reason("icc")
    for text in (str(pr.compare(pooled, bayes)), pr.regression_table([pooled, bayes]).to_text()):
        assert "DIC" in text and "LOOIC" in text and "*" not in text
    fits = [
        pr.fit_multilevel(f"y ~ x{term}", data, method="ml")
        for term in ("", " + (1 | g)", " + (x | g)")
    ]
    frame = pr.compare(*fits).to_frame()
    p = frame.loc[frame["measure"] == "lr_test_p", "estimate"]
    assert p.iloc[0] == pytest.approx(pr.fitstat(fits[1])["lr_pooled_p"]) and p.notna().all()
    assert "null has no predictors" in pr.regression_table(fits).to_text().replace("\n ", "")


def test_predictions_and_simulate(bayes, data):
    fixed, groups = predictors(bayes, data)
    expected = special.expit(fixed + groups).mean(axis=0)
    np.testing.assert_allclose(bayes.predict(), expected)
    np.testing.assert_allclose(bayes.predict(data[:5]), expected[:5])
    typical = bayes.predict(data[["x", "level"]], groups=False)
    np.testing.assert_allclose(typical, special.expit(fixed).mean(axis=0))
    with pytest.raises(pr.DataError, match="no group 99"):
        bayes.predict(data.assign(g=99))
    at = {"x": data["x"].iloc[0], "level": data["level"].iloc[0], "g": data["g"].iloc[0]}
    found = pr.simulate(bayes, rng=0).expected(at).to_frame()
    assert found["mean"].iloc[-1] == pytest.approx(expected[0], abs=0.01)


def test_predictive_checks_find_the_missing_groups(bayes, data):
    pooled = pr.fit_multilevel("y ~ x + level", data, draws=150, rng=0)
    missed = pooled.predictive_check("sd_of_group_means", groups="g", rng=0)
    assert missed.observed["sd_of_group_means"] == pytest.approx(
        data.groupby("g")["y"].mean().std()
    )
    assert missed.to_frame()["p_greater_equal"][0] < 0.05
    for new_groups in (False, True):
        check = bayes.predictive_check(new_groups=new_groups, rng=0)
        assert 0.1 < check.to_frame()["p_greater_equal"][0] < 0.9
    assert check.plot("groups_with_no_event").get_xlabel() == "groups with no event"
    with pytest.raises(pr.OptionError, match="groups='school'"):
        pooled.predictive_check(by_group=True)


def test_user_statistics_overall_and_by_group(bayes, data):
    own = {"built": "mean", "own": np.mean, "slope": lambda y, rows: y @ rows["x"].to_numpy()}
    for by_group in (False, True):
        check = bayes.predictive_check(own, by_group=by_group, draws=20, rng=0)
        np.testing.assert_allclose(check.replicated["own"], check.replicated["built"])
        assert np.sum(check.observed["slope"]) == pytest.approx(data["y"] @ data["x"])
    np.testing.assert_allclose(check.observed["own"], data.groupby("g")["y"].mean())
    assert len(check.to_frame()) == 75 and "Group" in str(check)
    assert len(check.plot().lines[0].get_xdata()) == 25
    for bad, message in ((lambda y: y, "one number"), ("median", "Unknown"), ([], "at least one")):
        with pytest.raises(pr.OptionError, match=message):
            bayes.predictive_check(bad, draws=20)


def test_shrinkage_against_separate_regressions(sleep):
    text = "Reaction ~ Days + (Days | Subject)"
    model = pr.fit_multilevel(text, sleep, family="linear", method="ml")
    frame = model.shrinkage().to_frame()
    own = [np.polyfit(d["Days"], d["Reaction"], 1)[::-1] for _, d in sleep.groupby("Subject")]
    expected = (own - model.params[:2].to_numpy()).ravel()
    np.testing.assert_allclose(frame["fixed_effect"], expected, atol=1e-4)
    spread = frame.groupby("term")[["fixed_effect", "multilevel"]].std()
    assert (spread["multilevel"] < spread["fixed_effect"]).all()
    assert "Days" in model.plot_shrinkage("Days").get_ylabel() and "308" in str(model.shrinkage())


def test_within_between(bayes, data):
    assert bayes.within_between().p > 0.05
    data = data.assign(x=data["x"] + data.groupby("g")["w"].transform("mean") / 5)
    data["w"] += 5 * np.cos(data["g"])
    check = pr.fit_multilevel(
        "w ~ x + (1 | g)", data, family="linear", method="ml"
    ).within_between()
    row, means = check.to_frame().iloc[0], data.groupby("g").mean()
    between = smf.ols("w ~ x", means).fit()
    assert row["within"] == pytest.approx(smf.ols("w ~ x + C(g)", data).fit().params["x"])
    assert row["between"] == pytest.approx(between.params["x"])
    assert row["between_se"] == pytest.approx(between.bse["x"] * np.sqrt(23 / 25), rel=1e-4)
    assert check.p == pytest.approx(row["p"]) and check.p < 0.01 and "differ," in str(check)
    with pytest.raises(pr.ModelError, match="nothing to check"):
        pr.fit_multilevel("y ~ level + (1 | g)", data, method="ml").within_between()


def test_what_a_fit_cannot_give(bayes, data):
    model = pr.fit_multilevel("y ~ x + (1 | g)", data, method="ml")
    assert model.to_frame()[["ess", "rhat"]].isna().all(axis=None)
    for ask in ("draws", "priors", "predictive_check", "pointwise", "to_arviz"):
        with pytest.raises(pr.ModelError, match="method='bayes'"):
            getattr(model, ask)
    with pytest.raises(pr.ModelError, match="does not maximise"):
        _ = bayes.loglik


def test_arviz_export(bayes):
    pytest.importorskip("arviz_base")
    tree = bayes.to_arviz(log_likelihood=True)
    np.testing.assert_array_equal(tree.posterior["x"], bayes.draws["x"])
    effects = tree.posterior["group_effects"].mean(["chain", "draw"]).to_numpy()
    pd.testing.assert_series_equal(
        pd.Series(effects[0], name="mean"), bayes.group_effects()["mean"]
    )
    assert tree.log_likelihood["y"].shape == (4, 250, 300)
