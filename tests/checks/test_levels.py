"""Where a published p value rejects right models too often, ours does not."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from scipy import special

import pseudor2 as pr
from pseudor2.checks import TESTS
from pseudor2.checks.layout import Layout
from pseudor2.core import hypotheses
from pseudor2.core.restrictions import to_null
from pseudor2.inference.wald import wald_of_fits


def predictors(n, rng):
    return pd.DataFrame(rng.normal(size=(n, 4)), columns=list("abcd"))


def batch(data, outcomes, formula="y ~ a + b + c + d", **options):
    """One model, and its fits to each row of `outcomes`."""
    model = pr.fit(formula, data.assign(y=outcomes[0]), **options)
    fits = model.fits.refit(replace(model.fits.sample, y=outcomes.astype(np.int8)))
    return model, fits.select(np.flatnonzero(fits.finite))


def rate(p):
    return np.mean(p[np.isfinite(p)] < 0.05)


def run(test, model, fits):
    return TESTS[test](fits, Layout.of(model))[0]


def test_weak_predictors_bias_neither_osius_rojek_nor_the_scale():
    rng = np.random.default_rng(0)
    data = predictors(300, rng)
    fitted = batch(data, 0.4 * (data.a + data.b).to_numpy() + rng.logistic(size=(300, 300)) > 0)
    found = run("osius_rojek", *fitted)
    assert np.mean(abs(found.statistic) > 1.96) > 0.5
    assert 0.02 < rate(found.p) < 0.08
    found = run("heteroskedasticity", *fitted)
    assert rate(special.chdtrc(found.df, found.statistic)) > 0.1
    assert 0.02 < rate(found.p) < 0.08


def test_hausman_mcfadden_holds_its_level():
    rng = np.random.default_rng(1)
    data = predictors(500, rng)
    utility = np.stack([0 * data.a, data.a + data.b, data.c - data.a])
    outcomes = (utility + rng.gumbel(size=(300, 3, 500))).argmax(axis=1)
    found = run("hausman_mcfadden", *batch(data, outcomes, family="multinomial"))
    assert rate(found.p_textbook) > 0.12
    assert np.isfinite(found.p).all() and 0.02 < rate(found.p) < 0.08


def test_hausman_mcfadden_finds_a_nest_and_prints_the_calibrated_p():
    rng = np.random.default_rng(2)
    data = predictors(3000, rng)
    within = np.stack([3 * data.a, 3 * data.b])
    nested = 0.3 * np.logaddexp(*within) + rng.logistic(size=3000) > data.c
    data["y"] = nested * (1 + (within + rng.gumbel(size=within.shape)).argmax(axis=0))
    found = pr.check(pr.fit("y ~ a + b + c", data, family="multinomial"), tests="hausman_mcfadden")
    frame = found.to_frame()
    assert "IIA" in found.findings[0].meaning
    for row, shown in zip(frame.itertuples(), found.table().rows, strict=True):
        details = found.details[row.test, row.term]
        assert row.p_calibrated == special.chdtrc(details["score_df"], details["score"])
        assert shown[4] == pr.tables.format_p(row.p_calibrated, 3)


def test_thin_cells_get_no_pulkstenis_robinson_p():
    rng = np.random.default_rng(3)
    data = predictors(400, rng)
    data[list("pqrst")] = rng.random((400, 5)) < 0.5
    data["y"] = np.digitize(data.a + rng.logistic(size=400), [-1, 0, 1])
    model = pr.fit("y ~ a + p + q + r + s + t", data, family="ordinal")
    row = pr.check(model, tests="pulkstenis_robinson_deviance").to_frame().iloc[0]
    assert row.statistic > 0 and np.isnan(row.p) and "fewer factors" in row.reason
    assert pr.check(model, tests="pulkstenis_robinson_deviance", terms="p").to_frame().p[0] > 0


def test_a_joint_wald_test_of_a_rare_outcome_in_clusters():
    rng = np.random.default_rng(4)
    data = predictors(600, rng).assign(g=np.arange(600) // 15)
    latent = rng.normal(size=(500, 40))[:, data.g] + rng.logistic(size=(500, 600))
    model, fits = batch(data, latent > 3.5, cluster="g")
    usual, ours = hypotheses.wald(fits, to_null(fits)), wald_of_fits(fits, to_null(fits))
    assert rate(usual.p) > 0.09 and 0.03 < rate(ours.p) < 0.08
    found = pr.wald_test(model, list("abcd"))
    assert (found.statistic, found.p) == pytest.approx((usual.statistic[0], ours.p[0]), rel=1e-4)
    assert "few cases" in str(found)


@pytest.mark.parametrize(("size", "cut"), [(20, 3.7), (40, 2.3)])
def test_a_survey_keeps_the_usual_wald_p_only_where_the_correction_confirms_it(size, cut):
    rng = np.random.default_rng(6)
    data = predictors(600, rng).assign(g=np.arange(600) // size)
    latent = rng.normal(size=(800, 30))[:, data.g] + rng.logistic(size=(800, 600))
    formula, survey = "y ~ a + b + c", pr.Survey(clusters="g")
    _, fits = batch(data, latent > cut, formula, survey=survey)
    usual, ours = hypotheses.wald(fits, to_null(fits)), wald_of_fits(fits, to_null(fits))
    assert rate(usual.p) > 0.09 and 0.03 < rate(ours.p) < 0.08
    for changed in (True, False):
        at = np.flatnonzero((ours.p > usual.p) == changed)[0]
        rows = data.assign(y=latent[at] > cut)
        found = pr.wald_test(pr.fit(formula, rows, survey=survey), list("abc"))
        assert found.p == pytest.approx(ours.p[at], rel=1e-3)
        assert ("corrected" in str(found)) == changed
        as_in_r = pr.fit(formula, rows, survey=pr.Survey(clusters="g", small_sample=False))
        assert pr.wald_test(as_in_r, list("abc")).p == pytest.approx(usual.p[at], rel=1e-3)


def test_one_unlikely_case_does_not_sink_hosmer_lemeshow():
    chances = np.repeat([0.0005, *np.linspace(0.1, 0.9, 9)], 50)
    y = (np.tile(np.arange(50), 10) < np.round(50 * chances)).astype(int)
    y[0] = 1  # which happens in 2.5% of samples
    found = pr.calibration(pr.from_predictions(y, chances), new_data=True)
    test = found.hosmer_lemeshow
    assert special.chdtrc(test.df, test.statistic) < 0.001
    assert test.p == pytest.approx(0.025, abs=0.001) and "below 1" in str(found)


def test_an_adjusted_count_that_no_resample_moves_has_no_interval():
    rng = np.random.default_rng(5)
    data = predictors(500, rng)
    model = pr.fit("y ~ a", data.assign(y=0.3 * data.a + rng.logistic(size=500) > 3))
    found = pr.fitstat(model, measures=["count", "count_adj"], ci=0.95, draws=50, rng=0)
    assert np.isnan(found.interval("count_adj")).all() and "commonest" in str(found)
    assert found.interval("count")[0] < found["count"] < found.interval("count")[1]
