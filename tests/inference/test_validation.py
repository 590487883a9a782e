"""New data, cross-validation, calibration and classification, against direct calculations."""

from functools import partial

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
import statsmodels.formula.api as smf
from scipy import special
from sklearn import metrics

import pseudor2 as pr

VOTE = "vote ~ selfLR + age + educ"


def noise(n=120, p=8):
    rng = np.random.default_rng(0)
    data = pd.DataFrame(rng.normal(size=(n, p))).add_prefix("x")
    return data.assign(y=rng.integers(3, size=n))


def test_new_data_and_both_nulls(anes):
    train, test = anes[anes.income < 18], anes[anes.income >= 18]
    result = smf.logit(VOTE, train).fit(disp=0)
    p = result.predict(test)
    X = train[["selfLR", "age", "educ"]]
    arrays = sm.Logit(train.vote, sm.add_constant(X)).fit(disp=0)
    for stats in (
        pr.fitstat(result, test),
        pr.fitstat(pr.fit(VOTE, train), test, test.vote),
        pr.fitstat(arrays, test[["educ", "age", "selfLR"]], test.vote),
        pr.fitstat(arrays, test[list(X)].to_numpy(), test.vote.to_numpy()),
    ):
        assert stats.mcfadden == pytest.approx(metrics.d2_log_loss_score(test.vote, p))
        assert "not the rows" in stats.reason("aic")
    stats, rate = pr.fitstat(result, test, null="training"), np.full(len(test), train.vote.mean())
    assert stats.mcfadden == pytest.approx(
        1 - metrics.log_loss(test.vote, p) / metrics.log_loss(test.vote, rate)
    )
    assert stats.efron == pytest.approx(
        1 - np.mean((test.vote - p) ** 2) / np.mean((test.vote - rate) ** 2)
    )
    assert pr.fitstat(result, train).aic == pytest.approx(result.aic)


def test_new_rows_need_their_offset(anes):
    anes["o"] = anes.selfLR - 4
    result = smf.logit("vote ~ age", anes[::2], offset=anes.o[::2]).fit(disp=0)
    with pytest.raises(pr.DataError, match="offset"):
        pr.fitstat(result, anes[1::2])
    own = pr.fitstat(pr.fit("vote ~ age", anes[::2], offset="o"), anes[1::2])
    assert pr.fitstat(result, anes[1::2], offset="o").loglik == pytest.approx(own.loglik)


def test_leaving_one_out_matches_a_loop():
    data = sm.datasets.spector.load_pandas().data
    formula, y = "GRADE ~ GPA + PSI", data.GRADE
    p = np.array(
        [smf.logit(formula, data.drop(i)).fit(disp=0).predict(data)[i] for i in data.index]
    )
    found = pr.cross_validate(pr.fit(formula, data), folds=32, rng=0)
    assert found["brier"] == pytest.approx(np.mean((y - p) ** 2), rel=1e-4)
    null = metrics.log_loss(y, (y.sum() - y) / 31)
    assert found["mcfadden"] == pytest.approx(1 - metrics.log_loss(y, p) / null, rel=1e-4)


@pytest.mark.parametrize("validate", [pr.cross_validate, pr.bootstrap_validate])
@pytest.mark.parametrize("family", ["ordinal", "multinomial"])
def test_noise_does_not_survive_validation(validate, family):
    result = validate(pr.fit("y ~ .", noise(), family=family), rng=0)
    assert result["mcfadden"] < 0 < result.apparent.mcfadden
    assert "Optimism" in str(result)


def test_folds_split_counts_and_keep_clusters(anes):
    cells = anes.groupby(["selfLR", "vote"]).size().reset_index(name="n")
    grouped = pr.cross_validate(
        pr.fit("vote ~ selfLR", cells, weights="n", weight_type="frequency"), rng=0
    )
    rows = pr.cross_validate(pr.fit("vote ~ selfLR", anes), repeats=5, rng=0)
    assert grouped["mcfadden"] == pytest.approx(rows["mcfadden"], abs=0.003)
    copies = noise().assign(person=range(120)).sample(1500, replace=True, random_state=0)
    model = pr.fit("y ~ . - person", copies, family="multinomial")
    assert (
        pr.cross_validate(model, cluster="person", rng=0)["mcfadden"]
        < 0
        < pr.cross_validate(model, rng=0)["mcfadden"]
    )


@pytest.mark.parametrize(("family", "df"), [("binary", 8), ("ordinal", 17), ("multinomial", 16)])
def test_hosmer_lemeshow(anes, family, df):
    outcome = "vote" if family == "binary" else "party"
    model = pr.fit(
        f"{outcome} ~ selfLR + age + educ",
        anes,
        family=family,
        weights="w",
        weight_type="frequency",
    )
    rows = anes.index.repeat(anes.w)
    p, y = model.predict().loc[rows].to_numpy(), pd.get_dummies(anes[outcome][rows]).to_numpy()
    score = 1 - p[:, 0] if family == "multinomial" else p @ np.arange(p.shape[1])
    decile = pd.qcut(score.round(12), 10, labels=False)
    observed, expected = (pd.DataFrame(v).groupby(decile).sum().to_numpy() for v in (y, p))
    test = pr.calibration(model).hosmer_lemeshow
    assert (test.statistic, test.df) == pytest.approx(
        (((observed - expected) ** 2 / expected).sum(), df)
    )


def test_calibration_line_on_new_rows(anes):
    model, test = pr.fit(VOTE, anes[:200]), anes[200:]
    log_odds, found = special.logit(model.predict(test)[1]), pr.calibration(model, test)
    slope = sm.Logit(test.vote, sm.add_constant(log_odds)).fit(disp=0)
    shift = sm.Logit(test.vote, np.ones(len(test)), offset=log_odds.to_numpy()).fit(disp=0)
    assert (found.slope, found.intercept) == pytest.approx((slope.params[1], shift.params.iloc[0]))
    assert found.lines.se.iloc[-1] == pytest.approx(slope.bse[1], rel=1e-5)
    assert found.hosmer_lemeshow.df == 10


def test_too_few_patterns_for_the_test(anes):
    found = pr.calibration(pr.fit("vote ~ I(selfLR > 4)", anes))
    assert np.isnan(found.hosmer_lemeshow.p)
    assert "distinct" in str(found)


def test_classification(anes):
    result = smf.logit(VOTE, anes).fit(disp=0)
    table = pr.classification_table(result, threshold=0.3)
    np.testing.assert_array_equal(table.counts, result.pred_table(0.3))
    assert table.sensitivity == pytest.approx(
        metrics.recall_score(anes.vote, result.predict() > 0.3)
    )
    model = pr.fit("party ~ selfLR", anes, family="multinomial")
    assert pr.classification_table(model).accuracy == pytest.approx(pr.fitstat(model)["count"])


def test_least_squares_on_new_rows(anes):
    train, test = anes[:300], anes[300:]
    model = pr.fit("TVnews ~ age", train, family="linear")
    predicted = model.predict(test)["TVnews"]
    assert pr.fitstat(model, test).r_squared == pytest.approx(
        metrics.r2_score(test.TVnews, predicted)
    )
    errors = [np.mean((test.TVnews - guess) ** 2) for guess in (predicted, train.TVnews.mean())]
    assert pr.fitstat(model, test, null="training").r_squared == pytest.approx(
        1 - errors[0] / errors[1]
    )
    assert 0 < pr.cross_validate(model, rng=0).to_frame().optimism[0] < 0.05


@pytest.mark.parametrize("route", ["ours", "survey", "statsmodels"])
def test_new_rows_keep_their_weights_and_clusters(anes, route):
    anes = anes.assign(s=anes.w * (1 + 2.5 * anes.vote), g=anes.index // 20)
    train, test = anes[::2], anes[1::2]
    if route == "statsmodels":
        model = smf.glm(VOTE, train, family=sm.families.Binomial(), var_weights=train.s)
        with pytest.warns(Warning, match="cov_type"):
            model = model.fit(cov_type="cluster", cov_kwds={"groups": train.g})
    elif route == "survey":
        model = pr.fit(VOTE, train, survey=pr.Survey(weights="s", clusters="g"))
    else:
        model = pr.fit(VOTE, train, weights="s", cluster="g")
    p = pr.fit(VOTE, train, weights="s").predict(test)
    expected = metrics.d2_log_loss_score(test.vote, p, sample_weight=test.s)
    assert pr.fitstat(model, test).mcfadden == pytest.approx(expected)
    assert "48 clusters" in str(pr.calibration(model, test)).replace("\n  ", " ")
    with pytest.raises(pr.DataError, match="weights=1"):
        pr.fitstat(model, test.drop(columns="s"))
    unweighted = pr.fitstat(model, test.drop(columns="s"), weights=1).mcfadden
    assert unweighted == pytest.approx(metrics.d2_log_loss_score(test.vote, p))
    bare = test.drop(columns="g")
    assert "cluster=" in pr.calibration(model, bare).hosmer_lemeshow.note
    assert pr.calibration(model, bare, cluster=test.g).hosmer_lemeshow.p > 0
    options = {"measures": "auc", "ci": 0.95, "draws": 20}
    assert np.isnan(pr.fitstat(model, bare, **options).interval("auc")[0])
    assert pr.fitstat(model, bare, cluster=test.g, **options).interval("auc")[0] > 0.5


def test_new_rows_without_an_outcome_are_left_out(anes):
    model, test = pr.fit("I(TVnews > 3) ~ age", anes[:500]), anes[500:].copy()
    test.loc[:599, "TVnews"] = np.nan
    assert pr.fitstat(model, test).nobs == 344


def test_new_rows_keep_to_the_subpopulation(anes):
    model, test = pr.fit(VOTE, anes[:500], where="age > 40"), anes[500:]
    stats = pr.fitstat(model, test)
    assert stats.nobs == (test.age > 40).sum()
    assert "age > 40" in stats.description[1]


def grouped(n_groups=30, size=30, sd=0.0):
    rng = np.random.default_rng(1)
    d = pd.DataFrame(rng.normal(size=(n_groups * size, 2)), columns=["x", "z"])
    d["g"] = d.index // size
    d["v"] = d.x + sd * rng.normal(size=n_groups)[d.g] + rng.logistic(size=len(d))
    d["count"] = rng.poisson(np.exp(1 + d.x / 2) * rng.gamma(4, 0.25, len(d))) * (d.v + d.z > -1)
    d["best"] = (d.v == d.groupby(d.index // 3).v.transform("max")) * 1
    return d.assign(
        y=(d.v > 0) * 1, k=np.digitize(d.v, [-1, 1]), set=d.index // 3, mode=d.index % 3
    )


@pytest.mark.filterwarnings("ignore::pseudor2.FitWarning")
def test_absorbed_effects_do_not_leak():
    data = grouped(12, 60)
    absorbed, dummies = pr.fit("y ~ x", data, absorb="g"), pr.fit("y ~ x + C(g)", data)
    for validate in (pr.cross_validate, partial(pr.bootstrap_validate, draws=20)):
        first, second = (validate(model, rng=0).to_frame() for model in (absorbed, dummies))
        np.testing.assert_allclose(first.estimate, second.estimate, atol=1e-4)
    with pytest.raises(pr.ModelError, match="absorbed level"):
        pr.cross_validate(absorbed, cluster="g")
    assert pr.calibration(absorbed).hosmer_lemeshow.p > 0
    data = data.assign(few=np.arange(len(data)) // 8)
    for small_groups in (pr.fit("y ~ x", data, absorb="few"), pr.fit("y ~ x + C(few)", data)):
        assert "same outcomes" in pr.calibration(small_groups).hosmer_lemeshow.note


@pytest.mark.parametrize(
    ("outcome", "options"),
    [
        ("y", {"scale": "~ z"}),
        ("y", {"penalty": "firth"}),
        ("y", {"survey": pr.Survey(clusters="g", strata="mode")}),
        ("k", {"family": "ordinal", "nonparallel": "~ z"}),
        ("k", {"family": "ordinal", "scale": "~ z"}),
        ("k", {"family": "adjacent_category"}),
        ("k", {"family": "continuation_ratio"}),
        ("best", {"family": "conditional", "groups": "set"}),
        ("best", {"family": "conditional", "groups": "set", "alternative": "mode"}),
        ("count", {"family": "tobit", "left": 0}),
        ("count", {"family": "poisson", "hurdle": "~ z"}),
        ("count", {"family": "negative_binomial", "inflation": "~ z"}),
    ],
)
def test_every_family_validates(outcome, options):
    model = pr.fit(f"{outcome} ~ x + z", grouped(), **options)
    for found in (pr.cross_validate(model, rng=0), pr.bootstrap_validate(model, draws=40, rng=0)):
        frame = found.to_frame().set_index("measure")
        assert frame.estimate.notna().all()
        assert -0.002 < frame.optimism["mcfadden"] < 0.03
    if "categorical" in model.kinds:
        assert pr.calibration(model).hosmer_lemeshow.p > 0.001
    else:
        with pytest.raises(pr.ModelError, match="one row for each observation"):
            pr.calibration(model)


@pytest.mark.parametrize(
    ("outcome", "family", "measure"),
    [("y", "binary", "mcfadden"), ("k", "ordinal", "mcfadden"), ("v", "linear", "r_squared")],
)
def test_multilevel_fits_are_cross_validated(outcome, family, measure):
    data = grouped(20, 15, sd=1.5)
    model = pr.fit_multilevel(f"{outcome} ~ x + (1 | g)", data, family=family, method="ml")
    known, unseen = (pr.cross_validate(model, folds=4, cluster=c, rng=0) for c in (None, "g"))
    assert unseen[measure] + 0.03 < known[measure] < known.apparent[measure] - 0.02
    with pytest.raises(pr.ModelError, match="cross_validate"):
        pr.bootstrap_validate(model)


def test_a_multilevel_model_is_judged_on_new_rows_and_new_groups(anes):
    train, test = anes[anes.income < 20], anes[anes.income > 14]
    model = pr.fit_multilevel("vote ~ selfLR + (1 | income)", train, method="ml")
    expected = pr.fitstat_from_predictions(test.vote, model.predict(test, allow_new_groups=True))
    for judged in (model, pr.pool([model] * 2)):
        assert pr.fitstat(judged, test).mcfadden == pytest.approx(expected.mcfadden)
    assert pr.fitstat(model, test, ci=0.9, draws=20).to_frame().lower.isna().all()
    assert pr.fitstat(model, test, ci=0.9, draws=20, cluster="income").to_frame().lower.any()
    assert pr.fitstat(model, train).aic == pr.fitstat(model).aic


def test_durations_are_judged_on_new_rows_with_their_own_censoring(anes):
    model = pr.fit("age ~ educ", anes, family="weibull", event="vote")
    halves = [pr.fitstat(model, half).loglik for half in (anes[::2], anes[1::2])]
    assert sum(halves) == pytest.approx(model.loglik)
