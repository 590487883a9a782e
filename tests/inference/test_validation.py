"""New data, cross-validation, calibration and classification, against direct calculations."""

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
