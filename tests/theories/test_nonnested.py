"""Non-nested tests against statsmodels and SciPy."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from scipy import stats
from sklearn.linear_model import LogisticRegression

import pseudor2 as pr

FIRST, SECOND = "vote ~ TVnews + age + income", "vote ~ educ + ClinLR"


def pair(data, first=FIRST, second=SECOND, **options):
    return pr.fit(first, data, **options), pr.fit(second, data, **options)


def gaps_of(models):
    first, second = (m.model.loglikeobs(m.params.to_numpy()) for m in models)
    return first - second


def test_all_three_match_their_definitions(anes):
    models = [smf.probit(formula, anes).fit(disp=0) for formula in (FIRST, SECOND)]
    gaps, n = gaps_of(models), len(anes)
    vuong = pr.nonnested_test(*models, correction="aic")
    assert vuong.statistic == pytest.approx((gaps.sum() - 1) / np.sqrt(n) / gaps.std(ddof=1))
    assert vuong.preferred() == "second" and "the second model" in vuong.to_text()
    clarke, wins = pr.nonnested_test(*models, test="clarke"), (gaps > np.log(n) / 2 / n).sum()
    assert clarke.statistic == wins
    textbook = clarke.to_frame()["p_textbook"][2]
    assert textbook == pytest.approx(stats.binomtest(wins, n).pvalue, rel=1e-9, abs=0)
    joint = smf.probit(f"{FIRST} + rival", anes.assign(rival=models[1].fittedvalues)).fit(disp=0)
    j = pr.nonnested_test(*models, test="j")
    assert j.statistic["first"] == pytest.approx(joint.tvalues["rival"], rel=1e-5)
    assert j.preferred() is None and "rejects both" in j.to_text()


@pytest.mark.parametrize("test", ["vuong", "clarke", "j"])
@pytest.mark.parametrize("family", ["ordinal", "multinomial", "linear", "poisson"])
def test_weights_equal_repeated_rows(anes, test, family):
    formulas = "PID ~ age + income", "PID ~ selfLR"
    options = {"family": family, "weights": "w", "weight_type": "frequency"}
    weighted = pr.nonnested_test(*pair(anes, *formulas, **options), test=test)
    long = anes.loc[anes.index.repeat(anes["w"])]
    repeated = pr.nonnested_test(*pair(long, *formulas, family=family), test=test)
    ours, theirs = weighted.to_frame(), repeated.to_frame()
    np.testing.assert_allclose(ours.pop("p"), theirs.pop("p"), rtol=0.1, atol=0.003)  # simulated
    pd.testing.assert_frame_equal(ours, theirs)
    assert "5% level" in weighted.to_text()


def test_multinomial_j_test_is_a_joint_wald_test(anes):
    data = anes.assign(y=anes["party"].cat.codes)
    models = [smf.mnlogit(f, data).fit(disp=0) for f in ("y ~ age", "y ~ educ + income")]
    data[["r1", "r2"]] = models[1].model.exog @ models[1].params.to_numpy()
    joint = smf.mnlogit("y ~ age + r1 + r2", data).fit(disp=0)
    own = [2, 3, 6, 7]
    b, V = joint.params.to_numpy().T.ravel()[own], joint.cov_params().to_numpy()[np.ix_(own, own)]
    row = pr.nonnested_test(*models, test="j").to_frame().iloc[0]
    assert (row["statistic"], row["df"]) == pytest.approx((b @ np.linalg.solve(V, b), 4), rel=1e-5)


def test_clusters_undo_duplicated_rows(anes):
    tripled = pd.concat([anes] * 3).reset_index(names="person")
    once, clustered = pair(anes), pair(tripled, cluster="person")
    z = pr.nonnested_test(*once).statistic
    assert pr.nonnested_test(*clustered).statistic == pytest.approx(z)
    assert pr.nonnested_test(*pair(tripled), cluster="person").statistic == pytest.approx(z)
    robust = pr.nonnested_test(*pair(anes, cov_type="robust"), test="j").statistic
    np.testing.assert_allclose(pr.nonnested_test(*clustered, test="j").statistic, robust, 1e-6)
    for test in ("vuong", "clarke"):
        p = pr.nonnested_test(*once, test=test).p
        assert pr.nonnested_test(*clustered, test=test).p == pytest.approx(p, rel=0.05)


def test_clarke_leaves_ties_out():
    y = np.tile([0, 1], 20)
    first = np.where(np.arange(40) < 10, 0.2 + 0.6 * y, 0.5)
    models = pr.from_predictions(y, first), pr.from_predictions(y, np.full(40, 0.5))
    result = pr.nonnested_test(*models, test="clarke")
    assert (result.statistic, result.to_frame()["p_textbook"][0]) == pytest.approx((10, 2 / 2**10))
    assert np.isnan(result.p) and "new_data=True" in result.to_text()
    assert pr.nonnested_test(*models, test="clarke", new_data=True).preferred() == "first"
    assert result.to_frame()["statistic"].isna().tolist() == [False, True, True]


@pytest.mark.parametrize("test", ["vuong", "clarke", "j"])
@pytest.mark.parametrize(
    ("second", "message"),
    [
        (FIRST, "are the same"),
        ("vote ~ I(age + income) + I(age - income) + TVnews", "are the same"),
        ("vote ~ I(2 * age)", "second model is nested"),
        (f"{FIRST} + educ", "first model is nested"),
    ],
)
def test_nested_models_are_refused(anes, test, second, message):
    with pytest.raises(pr.ModelError, match=message):
        pr.nonnested_test(*pair(anes, second=second), test=test)


def test_nesting_across_families_and_offsets(anes):
    def model(formula, **options):
        return pr.fit(formula, anes, **options)

    nested = [
        (model("TVnews ~ age", family=f) for f in ("poisson", "negative_binomial")),
        (model("vote ~ 1", link="probit"), model("vote ~ age")),
        (model("vote ~ age", offset="educ"), model("vote ~ age + educ")),
        (model(f, family="ordinal") for f in ("PID ~ educ", "PID ~ C(educ)")),
    ]
    for models in nested:
        with pytest.raises(pr.ModelError, match="first model is nested"):
            pr.nonnested_test(*models)
    links = model(FIRST), model(FIRST, link="cloglog")
    assert np.isfinite(pr.nonnested_test(*links).p)


def test_invalid_pairs_are_refused(anes):
    with pytest.raises(pr.DataError, match="different rows"):
        pr.nonnested_test(pr.fit(FIRST, anes), pr.fit(SECOND, anes[5:]))
    with pytest.raises(pr.ModelError, match="sampling weights"):
        pr.nonnested_test(*pair(anes, weights=anes["w"] / 7), correction="bic")
    counts, amounts = (pr.fit("TVnews ~ age", anes, family=f) for f in ("poisson", "linear"))
    with pytest.raises(pr.ModelError, match="density"):
        pr.nonnested_test(counts, amounts)
    with pytest.raises(pr.OptionError, match="Did you mean 'vuong'"):
        pr.nonnested_test(*pair(anes), test="voung")


def test_a_classifier_comes_with_its_data(anes):
    X, y = anes[["educ", "ClinLR"]], anes["vote"]
    classifier = LogisticRegression(C=1e12, tol=1e-10).fit(X, y)
    first, second = pair(anes)
    z = pr.nonnested_test(first, (classifier, X, y)).statistic
    assert z == pytest.approx(pr.nonnested_test(first, second).statistic, rel=1e-4)


def test_a_mixture_of_rows_meets_the_pooled_regression(draw):
    data, theories = draw(units=100, size=3), {"a": "y ~ x1", "b": "y ~ x2"}
    mix = pr.fit_mixture(theories, data, family="linear", starts=4, rng=0)
    result = pr.nonnested_test(mix, mix.pooled)
    assert result.to_frame()["difference"][0] == pytest.approx(mix.loglik - mix.pooled.loglik)
    with pytest.raises(pr.ModelError, match="second model is nested"):
        pr.nonnested_test(mix, pr.fit("y ~ x1", data, family="linear"))
    grouped = pr.fit_mixture(theories, data, family="linear", groups="g", starts=4, rng=0)
    with pytest.raises(pr.ModelError, match="no likelihood of its own"):
        pr.nonnested_test(grouped, grouped.pooled)


def test_vuong_on_bare_predictions_needs_their_parameters(anes):
    models = pair(anes, second="vote ~ educ + TVnews + age + DoleLR")

    def bare(counted):
        for model in models:
            n_params = len(model.params) if counted else None
            yield pr.from_predictions(anes["vote"], model.predict()[1], n_params=n_params)

    unknown = pr.nonnested_test(*bare(False))
    assert np.isnan(unknown.p) and "new_data=True" in unknown.to_text()
    assert pr.nonnested_test(*bare(True)).p == pytest.approx(pr.nonnested_test(*models).p, abs=0.05)
