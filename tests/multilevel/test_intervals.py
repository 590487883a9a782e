"""Intervals of maximum-likelihood fits. benchmarks/level_multilevel.py has their rates."""

import numpy as np
import pytest
import statsmodels.formula.api as smf
from scipy import optimize, stats

import pseudor2 as pr


def fit(formula, data, **options):
    return pr.fit_multilevel(formula, data, method="ml", **options)


def test_a_group_level_slope_gets_the_exact_t_test_of_the_group_means(clustered):
    data = clustered(8, 20)
    row = (
        fit("w ~ level + (1 | g)", data, family="linear").to_frame().set_index("term").loc["level"]
    )
    exact = smf.ols("w ~ level", data.groupby("g").mean()).fit()
    assert row["df"] == pytest.approx(6, abs=0.02)
    assert row["p"] == pytest.approx(exact.pvalues["level"], abs=1e-3)
    np.testing.assert_allclose(
        row[["lower", "upper"]].astype(float), exact.conf_int().loc["level"], atol=0.01
    )


def test_the_limits_of_an_sd_are_those_of_the_reml_profile(clustered):
    data = clustered(8, 20)
    model, groups = fit("w ~ (1 | g)", data, family="linear"), data.groupby("g")["w"]
    between, within = 20 * 7 * groups.mean().var(), 19 * groups.var().sum()

    def profile(sd):
        def deviance(error):
            total = error + 20 * sd**2
            return 7 * np.log(total) + between / total + 152 * np.log(error) + within / error

        return optimize.minimize_scalar(deviance, bounds=(10, 1000)).fun

    best = profile(np.sqrt((between / 7 - within / 152) / 20))
    for limit in model.to_frame().loc[1, ["lower", "upper"]]:
        assert profile(limit) - best == pytest.approx(
            stats.chi2.ppf(0.95, 1) * (1 + 1 / 21), abs=0.03
        )


def test_satterthwaite_as_in_lmertest(sleep):
    frame = fit("Reaction ~ Days + (Days | Subject)", sleep, family="linear").to_frame()
    np.testing.assert_allclose(frame["df"][:2], 17, atol=0.05)
    np.testing.assert_allclose(frame["statistic"][:2], [36.838, 6.771], atol=0.01)


def test_the_icc_follows_the_sd_and_intervals_nest(data):
    model = fit("grade ~ x + level + (1 | g)", data, family="ordinal")
    wide, narrow = (pr.fitstat(model, ci=level) for level in (0.95, 0.8))
    variances = model.to_frame().iloc[-1][["lower", "upper"]].to_numpy(float) ** 2
    np.testing.assert_allclose(
        wide.interval("icc"), variances / (variances + np.pi**2 / 3), atol=0.004
    )
    for name in ("r2_marginal", "r2_conditional", "icc"):
        (a, d), (b, c) = wide.interval(name), narrow.interval(name)
        assert a < b < wide[name] < c < d


@pytest.mark.parametrize(("outcome", "family"), [("y", "binary"), ("w", "linear")])
def test_limits_do_not_depend_on_base_levels_or_units(data, outcome, family):
    data = data.sort_values("g").assign(f=np.resize([*"abcd"], len(data)))  # balanced
    first, second = (
        pr.fitstat(fit(f"{outcome} ~ {terms} + (1 | g)", data, family=family), ci=0.95)
        for terms in ("f + level", "I(5 - 3 * level) + C(f, Treatment('c'))")
    )
    for name in ("r2_marginal", "r2_conditional", "icc_unadjusted"):
        assert first.interval(name) == pytest.approx(second.interval(name), rel=1e-3)


def test_a_singular_fit_still_has_an_interval(data):
    data = data.sort_values(["y", "x"]).assign(g=np.arange(len(data)) % 10)
    with pytest.warns(pr.FitWarning, match="singular"):
        model = fit("y ~ x + (x | g)", data)
    limits = model.to_frame().set_index("term")[["lower", "upper"]]
    assert limits.loc["sd_intercept", "lower"] == 0 < limits.loc["sd_intercept", "upper"] < 1
    assert list(limits.loc["correlation"]) == [-1, 1]


@pytest.mark.parametrize("crossed", ["", " + (1 | h)"])
def test_the_default_finds_the_spread_of_pairs(clustered, crossed):
    data = clustered(2000, 2, sd=1.5)
    data["h"] = np.arange(len(data)) % 10
    data["y"] = 1 * (data["w"] + 8 * np.cos(data["h"]) * len(crossed) / 10 > 50)
    probit = {"link": "probit"}  # the error of w is normal
    default, laplace = (
        fit(f"y ~ x + level + (1 | g){crossed}", data, quadrature=q, **probit) for q in (None, 1)
    )
    sd, se = default.params.iloc[3], default.se.iloc[3]
    assert "Laplace" not in default.title and abs(sd - 1.5) < 2 * se < abs(
        laplace.params.iloc[3] - sd
    )


def test_likelihood_ratios_get_intervals_from_enough_groups(clustered, data):
    formula, names = "y ~ x + level + (1 | g)", ["mcfadden", "nagelkerke", "mcfadden_groups"]
    truth = pr.fitstat(fit(formula, clustered(2000, 12, seed=1)), measures=names)
    found = pr.fitstat(fit(formula, clustered(60, 12)), measures=names, ci=0.95)
    for name in names:
        lower, upper = found.interval(name)
        assert truth[name] / 3 < lower < truth[name] < upper < 2 * truth[name]
    assert np.isnan(
        pr.fitstat(fit(formula, data), ci=0.95)
        .to_frame()
        .set_index("measure")
        .loc["mcfadden", "lower"]
    )
