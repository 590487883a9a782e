"""Awkward statsmodels fits. The figures are for the 1996 election study, checked against R."""

import pickle
import warnings

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
import statsmodels.formula.api as smf
from scipy import stats as distributions
from statsmodels.miscmodels.ordinal_model import OrderedModel

import pseudor2 as pr
from pseudor2.adapters.registry import as_model

pytestmark = pytest.mark.filterwarnings("ignore:::statsmodels")
VOTE = "vote ~ selfLR + age + educ"
PREDICTORS = ["selfLR", "age", "educ"]


def glm(formula, data, link=None, **options):
    return smf.glm(formula, data, family=sm.families.Binomial(link), **options)


def quietly(fit, **options):
    with warnings.catch_warnings(action="ignore"):
        return fit(**options)


def same(first, second, rel=1e-7):
    a, b = (pr.fitstat(m).to_frame()["estimate"] for m in (first, second))
    np.testing.assert_allclose(a, b, rtol=rel, atol=1e-9)


def test_every_route_to_one_logit_agrees(anes):
    logit = smf.logit(VOTE, anes).fit(disp=0)
    stats = pr.fitstat(logit)
    assert (stats.loglik, stats.loglik_null) == pytest.approx((-438.014, -641.046), abs=5e-4)
    assert (stats.mcfadden, stats.cox_snell) == pytest.approx((0.3167, 0.3496), abs=5e-5)
    assert stats.bic == pytest.approx(903.43, abs=5e-3)
    arrays = sm.Logit(anes["vote"].to_numpy(), sm.add_constant(anes[PREDICTORS].to_numpy()))
    for other in (glm(VOTE, anes).fit(), arrays.fit(disp=0, method="bfgs"), pr.fit(VOTE, anes)):
        same(logit, other)


@pytest.mark.parametrize("link", ["Probit", "CLogLog", "LogLog", "Cauchy"])
def test_links_are_told_apart(anes, link):
    result = glm(VOTE, anes, getattr(sm.families.links, link)()).fit(tol=1e-12)
    stats = pr.fitstat(result)
    assert stats.loglik == pytest.approx(result.llf, abs=1e-6)
    assert stats.brier == pytest.approx(np.mean(result.resid_response**2), abs=1e-6)
    assert np.isnan(stats.mckelvey_zavoina) == (link == "Cauchy")
    same(result, pr.fit(VOTE, anes, link=link.lower().replace("cauchy", "cauchit")), rel=1e-6)


def test_rows_weights_counts_and_proportions_agree(anes):
    cells = anes.groupby(["selfLR", "educ"])["vote"].agg(yes="sum", n="size").reset_index()
    cells = cells.assign(no=cells.n - cells.yes, share=cells.yes / cells.n)
    long = anes.groupby(["selfLR", "educ", "vote"]).size().reset_index(name="n")
    right = "~ selfLR + educ"
    rows = smf.logit("vote" + right, anes).fit(disp=0)
    assert pr.fitstat(rows).loglik == pytest.approx(-438.289, abs=5e-4)
    for model in (
        glm("yes + no" + right, cells).fit(),
        glm("share" + right, cells, var_weights=cells.n).fit(),
        glm("share" + right, cells, freq_weights=cells.n).fit(),
        glm("vote" + right, long, freq_weights=long.n).fit(),
        pr.fit("yes + no" + right, cells),
        pr.fit("share" + right, cells, weights="n", weight_type="frequency"),
        pr.fit("vote" + right, long, weights="n", weight_type="frequency"),
    ):
        same(rows, model)


def test_a_shared_binomial_object_does_not_leak_trials(anes):
    cells = anes.groupby("selfLR")["vote"].agg(yes="sum", n="size").reset_index()
    cells["no"], family = cells.n - cells.yes, sm.families.Binomial()
    first = smf.glm("yes + no ~ selfLR", cells, family=family).fit()
    smf.glm("yes + no ~ selfLR", cells * 2, family=family).fit()
    same(first, pr.fit("vote ~ selfLR", anes))


def test_var_weights_are_sampling_weights_unless_said_otherwise(anes):
    result = glm(VOTE, anes, var_weights=anes.w).fit()
    sampled, counted = pr.fitstat(result), pr.fitstat(result, weight_type="frequency")
    assert (sampled.nobs, counted.nobs) == (944, 1887)
    assert counted.bic == pytest.approx(1758.64, abs=5e-3)
    assert sampled.cox_snell == pytest.approx(counted.cox_snell) == pytest.approx(0.359, abs=5e-4)
    assert sampled.loglik == pytest.approx(counted.loglik * 944 / 1887)
    same(result, glm(VOTE, anes, var_weights=anes.w * 0.37).fit())


def test_the_null_keeps_the_offset(anes):
    offset = (anes.selfLR - 4).to_numpy()
    for model in (smf.logit, glm):
        stats = pr.fitstat(quietly(model("vote ~ age + educ", anes, offset=offset).fit, disp=0))
        assert stats.loglik_null == pytest.approx(-453.30, abs=5e-3)
        assert "offset" in str(stats)
    ordered = OrderedModel(anes.party, anes[["age", "educ"]], offset=offset, distr="logit")
    stats = pr.fitstat(ordered.fit(method="bfgs", disp=0))
    assert (stats.loglik_null, stats.lr_chi2) == pytest.approx((-840.20, 35.7), abs=0.05)


def test_intercepts_are_found_by_span(anes):
    bare = pr.fitstat(smf.logit("vote ~ 0 + age + educ", anes).fit(disp=0))
    assert bare.mcfadden == pytest.approx(-0.006, abs=5e-4)
    assert "no intercept" in bare.reason("lr_p")
    dummies = smf.logit("vote ~ 0 + C(selfLR > 4) + age", anes).fit(disp=0)
    same(dummies, smf.logit("vote ~ C(selfLR > 4) + age", anes).fit(disp=0))


def test_the_event_is_the_one_that_was_modelled(anes):
    anes["said"] = np.where(anes.vote == 1, "yes", "no")
    result = glm("said ~ selfLR", anes).fit()
    assert "event: no, against yes" in str(pr.fitstat(result))
    assert pr.fitstat(result).tjur == pytest.approx(pr.fitstat(pr.fit("said ~ selfLR", anes)).tjur)
    anes["flag"] = anes.vote == 1
    same(glm("flag ~ selfLR", anes).fit(), result)


def test_dropped_rows_are_left_out_of_the_null(anes):
    anes.loc[:99, "age"] = np.nan
    stats = pr.fitstat(smf.logit(VOTE, anes).fit(disp=0))
    assert (stats.nobs, round(stats.mcfadden, 3)) == (844, 0.314)
    assert "100 of 944 rows left out" in str(stats)


def test_collinear_columns_are_counted_by_rank(anes):
    anes["twice"] = 2 * anes.age
    same(glm(VOTE + " + twice", anes).fit(), pr.fit(VOTE, anes))
    ordered = OrderedModel(anes.party, anes[[*PREDICTORS, "twice"]], distr="logit")
    fitted = quietly(ordered.fit, method="bfgs", disp=0)
    same(fitted, pr.fit("party ~ selfLR + age + educ", anes, family="ordinal"))


def test_an_ordered_model_with_a_hidden_constant(anes):
    model = OrderedModel.from_formula("party ~ 0 + C(selfLR > 4)", anes, hasconst=False)
    assert pr.fitstat(quietly(model.fit, method="bfgs", disp=0)).n_params == 3


def test_a_fit_that_stopped_short_is_finished(anes):
    X = anes[[*PREDICTORS, "income", "TVnews", "popul"]]
    for iterations in (500, 20_000):
        result = quietly(OrderedModel(anes.PID, X, distr="logit").fit, maxiter=iterations, disp=0)
        with pytest.warns(pr.FitWarning, match="stale"):
            stats = pr.fitstat(result)
        assert stats.loglik == pytest.approx(-1497.54, abs=5e-3)
        assert "stale" in str(stats)
        if result.llf > -1500:
            break
    with pytest.warns(pr.FitWarning, match="stopped short"):
        same(
            glm(VOTE, anes, freq_weights=anes.w).fit(maxiter=1),
            pr.fit(VOTE, anes, weights="w", weight_type="frequency"),
        )


def test_cutpoints_and_their_errors(anes):
    result = OrderedModel(anes.party, anes[PREDICTORS], distr="logit").fit(method="bfgs", disp=0)
    cuts = pr.adapters.registry.as_model(result).to_frame().tail(2)
    assert cuts.estimate.tolist() == pytest.approx([4.592, 6.087], abs=1e-3)
    assert cuts.se.iloc[1] == pytest.approx(0.422, abs=1e-3)
    assert "dem < ind < rep" in str(pr.fitstat(result))


def test_ordered_distributions(anes):
    fitted = OrderedModel(anes.party, anes[PREDICTORS], distr=distributions.gumbel_l)
    result = quietly(fitted.fit, method="bfgs", disp=0)
    stats = pr.fitstat(result)
    assert (stats.loglik, stats.var_error) == pytest.approx((result.llf, np.pi**2 / 6), abs=1e-3)
    result.model.distr = distributions.laplace
    with pytest.raises(pr.ModelError, match="laplace"):
        pr.fitstat(result)


def test_multinomial_labels_come_back(anes):
    X = sm.add_constant(anes[PREDICTORS])
    named = pr.fitstat(sm.MNLogit(anes.party, X).fit(disp=0))
    assert list(named.mckelvey_zavoina.index) == ["ind", "rep"]
    assert (named.n_params, named.lr_df) == (8, 6)
    anes["code"] = anes.party.cat.codes.astype(int) * 10 + 5
    for model in (
        smf.mnlogit("code ~ selfLR + age + educ", anes),
        sm.MNLogit(anes.code.to_numpy(), X.to_numpy()),
    ):
        values = pr.fitstat(model.fit(disp=0)).mckelvey_zavoina
        assert list(values.index) == [15, 25]
        np.testing.assert_allclose(values, named.mckelvey_zavoina)


@pytest.mark.parametrize("method", ["irls", "bfgs"])
def test_quasi_separation_names_the_variable(anes, method):
    anes["insider"] = 0
    anes.loc[anes.index[anes.vote == 1][:20], "insider"] = 1
    formula = VOTE + " + insider"
    model = glm(formula, anes) if method == "irls" else smf.logit(formula, anes)
    with pytest.warns(pr.FitWarning, match="insider"):
        stats = pr.fitstat(quietly(model.fit, method=method, disp=0, maxiter=100))
    limit = smf.logit(VOTE, anes[anes.insider == 0]).fit(disp=0).llf
    assert stats.loglik == pytest.approx(limit, abs=1e-6)
    assert "'insider'" in stats.reason("mckelvey_zavoina")
    assert "'age'" not in stats.reason("mckelvey_zavoina")


def test_complete_separation(anes):
    for model in (
        glm("I(1 * (PID > 3)) ~ PID + age", anes),
        sm.MNLogit(anes.party, sm.add_constant(anes[["PID", "age"]])),
    ):
        with pytest.warns(pr.FitWarning, match="omplete separation by 'PID'"):
            stats = pr.fitstat(quietly(model.fit, disp=0))
        assert (stats.mcfadden, stats["count"]) == pytest.approx((1, 1), abs=1e-6)
        assert np.isnan(stats.mckelvey_zavoina).all()


def test_penalised_fits_are_described_as_they_are(anes):
    lasso = smf.logit(VOTE, anes).fit_regularized(alpha=50, disp=0)
    assert pr.fitstat(lasso).loglik == pytest.approx(lasso.llf)
    for result in (
        lasso,
        glm(VOTE, anes).fit_regularized(alpha=0.05),
        glm(VOTE, anes).fit_regularized(alpha=0.05, refit=True),
        glm(VOTE, anes).fit_regularized(alpha=0.05, L1_wt=0),
    ):
        stats = pr.fitstat(result)
        assert stats.mcfadden < 0.316
        assert all("penalised" in stats.reason(name) for name in ("lr_p", "aic", "bic"))


@pytest.mark.parametrize("model", [glm, smf.logit])
def test_constrained_fits_count_their_free_parameters(anes, model):
    stats = pr.fitstat(model(VOTE, anes).fit_constrained("age = 0"))
    smaller = pr.fitstat(pr.fit("vote ~ selfLR + educ", anes))
    for name in ("n_params", "lr_df", "aic", "lr_chi2", "mckelvey_zavoina"):
        assert stats[name] == pytest.approx(smaller[name])
    assert "not nested" in pr.fitstat(glm(VOTE, anes).fit_constrained("age = 0.01")).reason("lr_p")


def test_remarks_on_errors_and_scale(anes):
    clustered = smf.logit(VOTE, anes).fit(
        disp=0, cov_type="cluster", cov_kwds={"groups": anes.income}
    )
    assert "Rao and Scott" in " ".join(pr.fitstat(clustered).notes)
    assert "quasi-binomial" in str(pr.fitstat(glm(VOTE, anes).fit(scale="X2")))


def test_ignored_arguments_are_reported(anes):
    X = sm.add_constant(anes[PREDICTORS])
    for build in (
        lambda: sm.Logit(anes.vote, X, freq_weights=anes.w).fit(disp=0),
        lambda: glm(VOTE, anes, weights=anes.w).fit(),
        lambda: sm.MNLogit(anes.party, X, offset=anes.w.to_numpy()).fit(disp=0),
    ):
        with pytest.warns(pr.FitWarning, match="ignored"):
            assert pr.fitstat(quietly(build)).nobs == 944


@pytest.mark.parametrize("model", [sm.Logit, lambda y, X: sm.GLM(y, X, sm.families.Binomial())])
def test_data_edited_after_the_fit(anes, model):
    X = sm.add_constant(anes[PREDICTORS].to_numpy())
    result = model(anes.vote.to_numpy(), X).fit(disp=0)
    X[:, 1] *= 2
    with pytest.warns(pr.FitWarning, match="rescaled"):
        assert pr.fitstat(result).loglik == pytest.approx(-438.014, abs=5e-4)
    X[:, 1] = X[::-1, 1].copy()
    with pytest.raises(pr.ModelError, match="changed after"):
        pr.fitstat(result)


def stripped(anes):
    result = smf.logit(VOTE, anes).fit(disp=0)
    result.remove_data()
    return result


def missing_outcomes(anes):
    y = anes.party.cat.codes.astype(float).mask(anes.index < 100)
    return sm.MNLogit(y, sm.add_constant(anes[PREDICTORS]), missing="drop").fit(disp=0)


def empty_level(anes):
    y = anes.party.cat.add_categories("green")
    return sm.MNLogit(y, sm.add_constant(anes[PREDICTORS])).fit(method="bfgs", disp=0, maxiter=3)


def negative_weight(anes):
    model = glm(VOTE, anes, freq_weights=np.where(anes.index == 3, -1, 1))
    return model.fit(method="bfgs", max_start_irls=0, start_params=np.zeros(4))


def smooth(anes):
    splines = sm.gam.BSplines(anes[["age"]], df=[5], degree=[3])
    options = {"smoother": splines, "alpha": [1.0], "family": sm.families.Binomial()}
    return sm.GLMGam(anes.vote, sm.add_constant(anes[["selfLR"]]), **options).fit()


def variational(anes):
    return sm.BinomialBayesMixedGLM.from_formula("vote ~ 1", {"w": "0 + C(w)"}, anes).fit_vb()


@pytest.mark.parametrize(
    ("build", "message"),
    [
        (stripped, "remove_data"),
        (missing_outcomes, "missing in 100 rows"),
        (empty_level, "'green'"),
        (smooth, "GLMGam"),
        (variational, "BinomialBayesMixedGLM"),
        (lambda d: smf.gee(VOTE, "w", d, family=sm.families.Binomial()).fit(), "too few"),
        (lambda d: smf.logit(VOTE, d), r"Call \.fit"),
        (lambda d: smf.logit("I(vote / 2 + 0.2) ~ age", d).fit(disp=0), "trials"),
        (lambda d: glm("I(vote + 1) ~ age", d).fit(), "from 1 to 2"),
        (lambda d: glm(VOTE, d[d.vote == 1]).fit(), "only one category"),
        (negative_weight, "negative"),
        (lambda d: glm("vote ~ 1", d, sm.families.links.LogC()).fit(), "LogC link"),
        (lambda d: "vote ~ age", "does not know str"),
    ],
)
def test_refusals(anes, build, message):
    result = quietly(lambda: build(anes))
    with pytest.raises(pr.Pseudor2Error, match=message):
        pr.fitstat(result)


def test_results_hold_no_model_and_pickle(anes):
    result = OrderedModel.from_formula("party ~ selfLR + age", anes).fit(method="bfgs", disp=0)
    stats = pr.fitstat(result)
    stored = pickle.dumps(stats)
    assert len(stored) < 6000
    pd.testing.assert_frame_equal(pickle.loads(stored).to_frame(), stats.to_frame())


@pytest.mark.parametrize("errors", [{"cov_type": "HC1"}, {}])
def test_fractional_frequencies_are_sampling_weights(anes, errors):
    anes["s"] = anes.w * 1000.37
    result = glm(VOTE, anes, freq_weights=anes.s).fit(**errors)
    np.testing.assert_allclose(as_model(result).se, pr.fit(VOTE, anes, weights="s").se, rtol=1e-6)


@pytest.mark.parametrize("missing", [False, True])
def test_a_frame_sorted_after_the_fit_is_matched_by_label(anes, missing):
    anes.loc[:9, "age"] = np.nan if missing else 40
    own = pr.fit(VOTE, anes.copy(), cluster="income")
    result = smf.logit(VOTE, anes).fit(disp=0)
    groups = {"groups": anes.income[anes.age.notna()].astype(int)}
    clustered = smf.logit(VOTE, anes).fit(disp=0, cov_type="cluster", cov_kwds=groups)
    anes.sort_values("selfLR", inplace=True)
    expected = pr.fitstat(own).lr_p
    assert pr.fitstat(result, cluster="income").lr_p == pytest.approx(expected, rel=1e-5)
    assert pr.fitstat(result, cluster=anes.income).lr_p == pytest.approx(expected, rel=1e-5)
    found = pr.calibration(clustered).hosmer_lemeshow
    assert found.p == pytest.approx(pr.calibration(own).hosmer_lemeshow.p)
    anes.reset_index(drop=True, inplace=True)
    assert pr.fitstat(result).mcfadden == pytest.approx(pr.fitstat(own).mcfadden)
    with pytest.raises(pr.DataError, match="reordered"):
        pr.fitstat(result, cluster="income")
