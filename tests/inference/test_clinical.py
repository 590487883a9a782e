"""Validation as clinicians report it, against R's values and direct calculations."""

import numpy as np
import pandas as pd
import pytest
import reference
import statsmodels.api as sm
from matplotlib import pyplot
from scipy import special, stats
from sklearn import metrics

import pseudor2 as pr
from pseudor2.inference.decisions import decision_curve
from pseudor2.inference.discrimination import delong

VOTE = "vote ~ selfLR + age + educ"


@pytest.mark.parametrize(
    "case", reference.cases("checks.json", lambda c: "net_benefit" in c["values"])
)
def test_reference_values(case):
    data, spec, settings = reference.data(case["data"]), case["model"], case["settings"]
    options = {name: spec[name] for name in ("link", "weights", "weight_type") if name in spec}
    model, expected = pr.fit(spec["formula"], data, **options), case["values"]["net_benefit"]
    curve = decision_curve(model, thresholds=settings["thresholds"]).to_frame()
    np.testing.assert_allclose(curve.net_benefit, expected["model"], rtol=1e-6)
    np.testing.assert_allclose(curve.treat_all, expected["treat_all"], rtol=1e-6)
    if expected := case["values"].get("delong"):
        found = delong(pr.fit(settings["rival"], data, **options), model)
        (rival_auc, auc), ((rival_variance, covariance), (_, variance)) = (
            found.areas.auc,
            found.covariance.values,
        )
        z, p = found.differences[["statistic", "p"]].iloc[0]
        own = [auc, variance, rival_auc, rival_variance, covariance, z, p]
        names = ["auc", "variance", "rival_auc", "rival_variance", "covariance", "z", "p"]
        np.testing.assert_allclose(own, [expected[name] for name in names], rtol=1e-5)


def test_delong_counts_clusters_and_not_their_copies(anes):
    copies = anes.loc[anes.index.repeat(4)].reset_index(names="person")
    once, four = delong(pr.fit(VOTE, anes)), delong(pr.fit(VOTE, copies, cluster="person"))
    np.testing.assert_allclose(four.areas, once.areas, rtol=2e-3)
    assert "interval" in str(four)
    with pytest.raises(pr.DataError, match="differ in their rows"):
        delong(pr.fit(VOTE, anes), pr.fit(VOTE, anes[1:]))


def test_concordance(anes):
    ordinal = pr.fit("party ~ selfLR + educ", anes, family="ordinal")
    score = ordinal.fits.linear_predictor[0, 0].round(9)
    expected = (1 + stats.somersd(anes.party.cat.codes, score).statistic) / 2
    assert pr.fitstat(ordinal, measures="concordance").concordance == pytest.approx(expected)
    nominal = pr.fit("party ~ selfLR + age", anes, family="multinomial")
    expected = metrics.roc_auc_score(anes.party, nominal.predict().round(12), multi_class="ovo")
    assert pr.fitstat(nominal, measures="concordance").concordance == pytest.approx(expected)


def test_spiegelhalter_and_the_curve_on_new_rows():
    rng = np.random.default_rng(0)
    x = rng.normal(size=20_000)
    truth, p = special.expit(x + 0.2 * x**2), special.expit(x)
    y = rng.binomial(1, truth)
    found = pr.calibration(pr.from_predictions(y, p), new_data=True)
    z = np.sum((y - p) * (1 - 2 * p)) / np.sqrt(np.sum((1 - 2 * p) ** 2 * p * (1 - p)))
    assert tuple(found.spiegelhalter) == pytest.approx((z, 2 * stats.norm.sf(abs(z))))
    assert found.mean_error == pytest.approx(np.abs(truth - p).mean(), abs=0.005)
    middle = found.curve[found.curve.predicted.between(0.15, 0.85)]
    at = special.logit(middle.predicted)
    np.testing.assert_allclose(middle.observed, special.expit(at + 0.2 * at**2), atol=0.025)


def test_the_corrected_slope_matches_a_loop(anes):
    data, formula = anes[:150], "vote ~ selfLR + age + educ + income + TVnews"
    model = pr.fit(formula, data)
    X, y, slopes = model.sample.design.dense()[0].T, data.vote.to_numpy(), []
    for counts in model.variance.resample(model.sample, 20, np.random.default_rng(0)):
        rows = np.repeat(np.arange(150), counts.astype(int))
        eta = X @ sm.Logit(y[rows], X[rows]).fit(disp=0).params
        slopes.append(sm.Logit(y, sm.add_constant(eta)).fit(disp=0).params[1])
    found = pr.bootstrap_validate(model, draws=20, rng=0)
    assert found["calibration_slope"] == pytest.approx(np.mean(slopes), abs=1e-3)
    assert found.apparent["calibration_slope"] == pytest.approx(1)


def test_only_a_binary_logit_is_calibrated_by_construction(anes):
    assert "construction" in pr.calibration(pr.fit(VOTE, anes)).notes[0]
    for options in ({"family": "ordinal"}, {"link": "cloglog"}):
        assert "misfit" in pr.calibration(pr.fit(VOTE, anes, **options)).notes[0]


def test_hosmer_lemeshow_holds_its_level_under_clusters():
    rng, p = np.random.default_rng(0), []
    g = np.arange(1000) // 25
    for _ in range(60):
        data = pd.DataFrame(rng.normal(size=(40, 5))[g]).add_prefix("x")
        data["y"] = (rng.normal(size=40)[g] + rng.logistic(size=1000) > 0) * 1
        p.append(pr.calibration(pr.fit("y ~ .", data, cluster=g)).hosmer_lemeshow.p)
    assert np.mean(np.array(p) < 0.05) < 0.12
    assert stats.kstest(p, "uniform").pvalue > 0.01


@pytest.mark.parametrize("family", ["binary", "ordinal", "multinomial"])
def test_the_design_based_test_is_near_the_plain_one_for_independent_rows(family):
    rng = np.random.default_rng(0)
    data = pd.DataFrame({"x": rng.normal(size=8000), "g": np.arange(8000) // 2})
    cuts = [0] if family == "binary" else [-1, 1]
    data["y"] = np.digitize(0.5 * data.x + rng.logistic(size=8000), cuts)
    models = (pr.fit("y ~ x", data, family=family, cluster=c) for c in (None, "g", data.index))
    plain, *others = (pr.calibration(model).hosmer_lemeshow for model in models)
    for other in others:
        assert other[:2] == pytest.approx(plain[:2], rel=0.1)


def test_models_overlay_with_labels(anes):
    models = {"Small": pr.fit("vote ~ age", anes), "Cost $1 or $2": pr.fit(VOTE, anes)}
    for ax in (pr.plot_roc(models), pr.plot_calibration(models), decision_curve(models).plot()):
        ax.figure.canvas.draw()
        first, second = (text.get_text() for text in ax.get_legend().get_texts()[:2])
        assert first.startswith("Small")
        assert second.startswith(r"Cost \$1")
        pyplot.close(ax.figure)
