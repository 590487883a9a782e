"""Further statsmodels classes, pyfixest, glum and xlogit, against their own figures and ours."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
import statsmodels.formula.api as smf
from scipy import special
from sklearn import metrics
from statsmodels.discrete.conditional_models import ConditionalLogit
from statsmodels.discrete.truncated_model import HurdleCountModel
from statsmodels.tools.numdiff import approx_hess

import pseudor2 as pr
from pseudor2.adapters.registry import as_model

pytestmark = pytest.mark.filterwarnings(
    "ignore::Warning:statsmodels", "ignore::Warning:pyfixest", "ignore::Warning:glum"
)


@pytest.fixture
def data():
    rng, n = np.random.default_rng(0), 600
    d = pd.DataFrame(rng.normal(size=(n, 2)), columns=["x", "z"])
    d = d.assign(g=rng.integers(30, size=n), h=rng.choice(list("abc"), n), t=rng.uniform(1, 2, n))
    u = rng.normal(size=(2, 30))[:, d.g]
    d["y"] = rng.binomial(1, special.expit(d.x + 0.5 * u[0]))
    d["count"] = rng.poisson(np.exp(1 + 0.4 * d.x) * rng.gamma(3, 1 / 3, n))
    d["count"] *= rng.random(n) < special.expit(1 + d.z)
    return d.assign(v=d.x * (1 + 0.5 * u[1]) + u[0] + rng.normal(size=n))


def same(*fits, rtol=1e-5):
    first, second = (pr.fitstat(*fit).to_frame().set_index("measure").estimate for fit in fits)
    pd.testing.assert_series_equal(first, second, rtol=rtol)


def test_conditional_logit(data):
    result = ConditionalLogit.from_formula("y ~ 0 + x + z", data, groups="g").fit(disp=0)
    own = pr.fit("y ~ x + z", data, family="conditional", groups="g")
    same([result], [own])
    same([result, data[:300]], [own, data[:300]])
    assert pr.fitstat(result).loglik == pytest.approx(result.llf)
    np.testing.assert_allclose(as_model(result).se, result.bse)


@pytest.mark.parametrize(
    ("cls", "family"),
    [(sm.ZeroInflatedPoisson, "poisson"), (sm.ZeroInflatedNegativeBinomialP, "negative_binomial")],
)
def test_zero_inflated(data, cls, family):
    zero = sm.add_constant(data[["z"]])
    result = cls.from_formula("count ~ x", data, exog_infl=zero, exposure=data.t)
    result = result.fit(disp=0, maxiter=500)
    own = pr.fit("count ~ x", data, family=family, inflation="~ z", offset=np.log(data.t))
    same([result], [own])
    assert pr.fitstat(result).loglik == pytest.approx(result.llf)
    errors = np.sqrt(
        np.diag(np.linalg.inv(-approx_hess(result.params.values, result.model.loglike)))
    )
    np.testing.assert_allclose(as_model(result).se[:4], errors[[2, 3, 0, 1]], rtol=1e-3)
    predicted = as_model(result).predict(data, offset=np.log(data.t))["count"]
    np.testing.assert_allclose(predicted, result.predict(), rtol=1e-3)


@pytest.mark.parametrize("dist", ["poisson", "negbin"])
def test_hurdle_keeps_its_cloglog_zero_part(data, dist):
    result = HurdleCountModel.from_formula("count ~ x + z", data, dist=dist).fit(
        disp=0, maxiter=500
    )
    model = as_model(result)
    assert (model.loglik, pr.fitstat(result).aic) == pytest.approx((result.llf, result.aic))
    np.testing.assert_allclose(model.predict(data)["count"], result.predict(), rtol=1e-3)
    cloglog = pr.fit("I(count > 0) ~ x + z", data, link="cloglog")
    np.testing.assert_allclose(model.refit().se["zero"], cloglog.se, rtol=1e-5)


def test_log_binomial(data):
    data["y"] *= data.t > 1.6
    family = sm.families.Binomial(sm.families.links.Log())
    result = smf.glm("y ~ h + z", data, family=family).fit()
    same([result], [pr.fit("y ~ h + z", data, link="log")])
    assert pr.fitstat(result).loglik == pytest.approx(result.llf)


def test_gee_gets_the_measures_of_its_predictions(data):
    options = {"family": sm.families.Binomial(), "cov_struct": sm.cov_struct.Exchangeable()}
    result = smf.gee("y ~ x + z", "g", data, **options).fit()
    stats = pr.fitstat(result, ci=0.95, draws=50, rng=0)
    assert stats.brier == pytest.approx(metrics.brier_score_loss(data.y, result.fittedvalues))
    assert stats.interval("auc")[0] < stats.auc
    for name in ("mcfadden", "loglik", "aic", "lr_p"):
        assert "no likelihood" in stats.reason(name)
    np.testing.assert_allclose(as_model(result).se, result.bse)
    linear = smf.gee("v ~ x", "g", data).fit()
    frame = pr.fitstat(linear).to_frame().set_index("measure").estimate
    assert frame["r_squared"] == pytest.approx(metrics.r2_score(data.v, linear.fittedvalues))
    assert frame.filter(regex="loglik|aic|bic|lr_").isna().all()


@pytest.mark.parametrize("reml", [True, False])
def test_mixed_lm_keeps_its_estimates(data, reml):
    result = smf.mixedlm("v ~ x + z", data, groups="g", re_formula="~ x").fit(reml=reml)
    model, stats = as_model(result), pr.fitstat(result)
    np.testing.assert_allclose(model.estimates[:3], result.fe_params, atol=1e-3)
    np.testing.assert_allclose(model.point.covariances[0][0], result.cov_re, atol=2e-3)
    np.testing.assert_allclose(model.predict(data), result.fittedvalues, atol=2e-3)
    Z = result.model.exog_re
    parts = (
        np.var(result.predict()),
        np.vecdot(Z @ result.cov_re.to_numpy(), Z).mean(),
        result.scale,
    )
    assert stats.r2_marginal == pytest.approx(parts[0] / sum(parts), abs=1e-3)
    own = pr.fit_multilevel("v ~ x + z + (1 + x | g)", data, family="linear", method="ml")
    assert stats.aic == pytest.approx(pr.fitstat(own).aic)


def test_mixed_lm_variance_components(data):
    data["v"] += np.random.default_rng(1).normal(size=(30, 3))[data.g, data.h.factorize()[0]]
    model = smf.mixedlm("v ~ x", data, groups="g", re_formula="1", vc_formula={"h": "0 + C(h)"})
    result = model.fit(reml=False)
    assert pr.fitstat(result).loglik == pytest.approx(result.llf, abs=1e-3)
    assert pr.cross_validate(result, folds=2, rng=0)["r_squared"] > 0.3
    arrays = sm.MixedLM(data.v.values, sm.add_constant(data.x.values), data.g.values).fit()
    effect = pr.marginal_effects(arrays).to_frame().estimate.iloc[0]
    assert effect == pytest.approx(arrays.fe_params[1], rel=1e-3)


@pytest.mark.parametrize("link", ["logit", "probit"])
@pytest.mark.parametrize("absorb", [[], ["g"]])
def test_pyfixest(data, link, absorb):
    pf = pytest.importorskip("pyfixest")
    data.loc[data.g == 3, "y"], data.loc[5, "z"] = 0, np.nan
    formula = "y ~ x + z + C(h)"
    fit = pf.feglm(" | ".join([formula, *absorb]), data, family=link, vcov={"CRV1": "g"})
    own, model = pr.fit(formula, data, link=link, absorb=absorb, cluster="g"), as_model(fit)
    assert -2 * model.loglik == pytest.approx(fit.deviance)
    assert pr.fitstat(fit).mcfadden == pytest.approx(pr.fitstat(own).mcfadden)
    np.testing.assert_allclose(model.se, fit.se())
    new = data[data.g > 3].dropna()
    same([fit, new], [own, new])


def test_pyfixest_counts_amounts_and_its_own_terms(data):
    pf = pytest.importorskip("pyfixest")
    counts = pf.fepois("count ~ x + i(h, z) | g^h", data)
    assert pr.fitstat(counts).loglik == pytest.approx(counts._loglik)
    amounts = pf.feols("v ~ x | g", data, weights="t")
    assert pr.fitstat(amounts).r_squared == pytest.approx(amounts._r2)
    with pytest.raises(pr.DataError, match="store_data"):
        pr.fitstat(pf.feols("v ~ x", data, store_data=False))


def test_glum(data):
    glum = pytest.importorskip("glum")
    data["h"] = data.h.astype("category")
    X, make = data[["x", "h"]], glum.GeneralizedLinearRegressor
    model = make(family="binomial", drop_first=True).fit(X, data.y)
    same([model, X, data.y], [pr.fit("y ~ x + h", data)])
    held = pr.fitstat(model, X[:200], data.y[:200])
    assert held.mcfadden == pytest.approx(
        metrics.d2_log_loss_score(data.y[:200], model.predict(X[:200]))
    )
    assert "not the rows" in held.reason("aic")
    written = make(family="poisson", formula="count ~ x + h", drop_first=True).fit(data)
    same([written, data], [pr.fit("count ~ x + h", data, family="poisson")])
    shrunk = make(family="binomial", alpha=0.1).fit(X, data.y)
    stats = pr.fitstat(shrunk, X, data.y)
    assert stats.brier == pytest.approx(metrics.brier_score_loss(data.y, shrunk.predict(X)))
    assert "penalised" in stats.reason("aic")
    Z = data[["x"]].to_numpy()
    shifted = make(family="poisson").fit(Z, data["count"], offset=data.z)
    with pytest.raises(pr.DataError, match="offset="):
        pr.fitstat(shifted, Z, data["count"])
    assert pr.fitstat(shifted, Z, data["count"], offset=data.z).aic > 0


@pytest.mark.parametrize("constants", [True, False])
def test_xlogit(constants):
    xlogit = pytest.importorskip("xlogit")
    long = sm.datasets.modechoice.load_pandas().data.astype({"choice": int})
    long["offered"] = ((long["mode"] != 2) | (long.choice == 1) | (long.index % 3 > 0)).astype(int)
    traits = ["hinc"] if constants else []
    names, model = ["gc", "ttme", *traits], xlogit.MultinomialLogit()
    rows = {"alts": long["mode"], "ids": long.individual, "avail": long.offered}
    options = {"isvars": traits, "fit_intercept": constants, "verbose": 0}
    model.fit(long[names], long.choice, names, **rows, **options)
    with pytest.raises(pr.DataError, match="avail"):
        pr.fitstat(model, long, "choice")
    stats = pr.fitstat(model, long, "choice", weights="offered")
    assert (stats.loglik, stats.bic) == pytest.approx((model.loglikelihood, model.bic))
    further = {"alternative": "mode", "case_specific": "~ hinc"} if constants else {}
    offers = long[long.offered == 1]
    own = pr.fit("choice ~ gc + ttme", offers, family="conditional", groups="individual", **further)
    assert stats.mcfadden == pytest.approx(pr.fitstat(own).mcfadden)
    held = pr.fitstat(model, long[:400], "choice", weights="offered")
    assert held.loglik == pytest.approx(pr.fitstat(own, offers.loc[:399]).loglik, rel=1e-4)


def test_any_model_from_its_log_likelihoods(data):
    stats = pr.fitstat(pr.fit("count ~ x + z", data, family="negative_binomial"))
    figures = {name: stats[name] for name in ("loglik", "loglik_null", "nobs")}
    found = pr.fitstat_from_summary(**figures, n_params=4, lr_df=2)
    for name in ("mcfadden", "mcfadden_adj", "cox_snell", "nagelkerke", "aic", "bic", "lr_p"):
        assert found[name] == pytest.approx(stats[name])
    assert "lr_df" in pr.fitstat_from_summary(**figures, n_params=4).reason("lr_p")
    with pytest.raises(pr.DataError, match="cannot be right"):
        pr.fitstat_from_summary(loglik=-20, loglik_null=-10, nobs=30)


def test_glum_effects_take_the_offset_and_only_the_formula_s_variables(data):
    glum = pytest.importorskip("glum")
    data["k"], data["a.b"], formula = data.g % 3, data.z, "count ~ x + `a.b` + h + C(k)"
    model = glum.GeneralizedLinearRegressor(
        family="poisson", alpha=0, formula=formula, drop_first=True
    ).fit(data, offset=np.log(data.t))
    own = pr.fit(formula, data, family="poisson", offset=np.log(data.t))
    effects = pr.marginal_effects(model, data, offset=np.log(data.t)), pr.marginal_effects(own)
    found, expected = (e.to_frame().sort_values("variable", kind="stable") for e in effects)
    assert list(found.variable) == list(expected.variable)
    assert found.se.to_numpy() == pytest.approx(expected.se.to_numpy(), rel=1e-4)
    with pytest.raises(pr.DataError, match=r"the tuple \(model, X, y\)"):
        pr.regression_table([model])


def test_columns_that_a_pipeline_drops_have_no_effects(data):
    from sklearn.compose import make_column_transformer
    from sklearn.linear_model import LogisticRegression
    from sklearn.pipeline import make_pipeline

    X, chosen = data.drop(columns="y"), make_column_transformer(("passthrough", ["x", "z"]))
    model = make_pipeline(chosen, LogisticRegression(C=1e12, tol=1e-9)).fit(X, data.y)
    found = pr.marginal_effects(model, X, data.y).to_frame()
    expected = pr.marginal_effects(pr.fit("y ~ x + z", data)).to_frame()
    assert found.estimate.to_numpy() == pytest.approx(expected.estimate.to_numpy(), rel=1e-4)
    folds = [
        pr.cross_validate(m, folds=3, rng=0, **k)
        for m, k in ((model, {"X": X, "y": data.y}), (pr.fit("y ~ x + z", data), {}))
    ]
    assert folds[0]["mcfadden"] == pytest.approx(folds[1]["mcfadden"], rel=1e-4)
