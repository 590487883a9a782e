import numpy as np
import pytest
import statsmodels.formula.api as smf
from scipy import stats
from statsmodels.genmod import families

import pseudor2 as pr


def test_counts_as_in_statsmodels(data):
    formula = "poisson ~ x + z"
    theirs = smf.glm(formula, data, family=families.Poisson()).fit(tol=1e-12)
    ours, influence = pr.residuals(pr.fit(formula, data, family="poisson")), theirs.get_influence()
    for name, values in {
        "pearson_residual": theirs.resid_pearson,
        "deviance_residual": theirs.resid_deviance,
        "leverage": influence.hat_matrix_diag,
        "cooks_distance": influence.cooks_distance[0],
        "dfbeta": influence.d_params,
    }.items():
        assert ours[name].to_numpy() == pytest.approx(np.asarray(values), rel=1e-5, abs=1e-9)


def test_least_squares_as_in_statsmodels(data):
    theirs = smf.ols("linear ~ x + z", data).fit().get_influence()
    ours = pr.residuals(pr.fit("linear ~ x + z", data, family="linear"))
    assert ours["std_pearson_residual"].to_numpy() == pytest.approx(theirs.resid_studentized)
    assert ours["cooks_distance"].to_numpy() == pytest.approx(theirs.cooks_distance[0])


@pytest.mark.parametrize(
    ("family", "options"),
    [
        ("ordinal", {}),
        ("multinomial", {}),
        ("binary", {"weights": "w"}),
        ("binary", {"absorb": "g"}),
    ],
)
def test_dfbeta_is_near_the_change_on_refitting(data, family, options):
    formula = f"{family} ~ x + z"
    model = pr.fit(formula, data, family=family, **options)
    found = pr.residuals(model)
    row = found["cooks_distance"].idxmax()
    change = model.params - pr.fit(formula, data.drop(row), family=family, **options).params
    assert abs(found.dfbeta.loc[row] - change).max() < 0.1 * abs(change).max()
    assert found["leverage"].sum() == pytest.approx(model.fits.n_params)


@pytest.mark.parametrize("family", ["binary", "ordinal", "multinomial", "negative_binomial"])
def test_quantile_residuals_are_normal_and_repeatable(data, family):
    model = pr.fit(f"{family} ~ x + z + f", data, family=family)
    values = pr.residuals(model, rng=0)["quantile_residual"]
    assert stats.kstest(values, "norm").pvalue > 0.05
    assert values.equals(pr.residuals(model, rng=0)["quantile_residual"])


def test_the_index_is_the_datas_own(data):
    gaps = data.assign(x=data.x.mask(data.g == 3), misses=3 - data.k)
    frame = pr.residuals(pr.fit("k + misses ~ x", gaps, family="binomial")).to_frame()
    assert frame.index.equals(gaps.dropna().index)
    assert frame.notna().all(axis=None)
    assert "dfbeta[x]" in frame


@pytest.mark.parametrize("family", ["tobit", "weibull"])
def test_censored_outcomes_have_standard_normal_quantile_residuals(family):
    rng = np.random.default_rng(0)
    x = rng.normal(size=40_000)
    if family == "tobit":
        y, options = np.clip(x + rng.normal(size=40_000), 0, 2), {"left": 0, "right": 2}
    else:
        time, limit = np.exp(x) * rng.weibull(2, 40_000), rng.exponential(2, 40_000)
        y, options = np.minimum(time, limit), {"event": time < limit}
    model = pr.fit("y ~ x", {"y": y, "x": x}, family=family, **options)
    found = pr.residuals(model, rng=1)["quantile_residual"]
    assert found.quantile([0.025, 0.5, 0.975]).tolist() == pytest.approx([-1.96, 0, 1.96], abs=0.05)
