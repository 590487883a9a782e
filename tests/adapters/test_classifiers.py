"""scikit-learn models, raw predictions, and users' own adapters."""

from functools import partial

import numpy as np
import pytest
import statsmodels.api as sm
from sklearn import metrics
from sklearn.compose import make_column_transformer
from sklearn.datasets import load_breast_cancer
from sklearn.ensemble import RandomForestClassifier
from sklearn.feature_selection import SelectKBest
from sklearn.linear_model import LogisticRegression, LogisticRegressionCV
from sklearn.model_selection import GridSearchCV, LeaveOneOut, cross_val_predict, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler
from sklearn.svm import LinearSVC

import pseudor2 as pr
from pseudor2.adapters.registry import Given, as_model

pytestmark = pytest.mark.filterwarnings("ignore:::sklearn")
PREDICTORS = ["selfLR", "age", "educ"]


def plain(**options):
    return LogisticRegression(**{"C": np.inf, "max_iter": 2000, **options})


def estimates(stats):
    return stats.to_frame()["estimate"]


@pytest.mark.parametrize(("outcome", "family"), [("vote", "binary"), ("party", "multinomial")])
def test_unpenalised_fits_match_the_maximum(anes, outcome, family):
    anes["party"] = anes.party.cat.reorder_categories(["rep", "dem", "ind"])
    X, y = anes[PREDICTORS], anes[outcome]
    own = pr.fit(f"{outcome} ~ selfLR + age + educ", anes.astype({"party": str}), family=family)
    found = pr.fitstat(plain(solver="newton-cg").fit(X, y), X, y)
    np.testing.assert_allclose(estimates(found), estimates(pr.fitstat(own)), rtol=1e-6)


def test_the_default_penalty_is_recognised():
    data = sm.datasets.spector.load_pandas()
    X, y = data.exog, data.endog
    stats = pr.fitstat(LogisticRegression().fit(X, y), X, y)
    assert stats.mcfadden == pytest.approx(0.302, abs=1e-3)
    assert all("penalised" in stats.reason(name) for name in ("aic", "lr_chi2", "mcfadden_adj"))
    assert stats.mckelvey_zavoina > 0
    tuned = LogisticRegressionCV(Cs=3, cv=2).fit(X, y)
    assert "penalised" in pr.fitstat(tuned, X, y).reason("bic")
    searched = GridSearchCV(LogisticRegression(), {"C": [1.0]}, cv=2).fit(X, y)
    assert pr.fitstat(searched, X, y).mckelvey_zavoina == pytest.approx(stats.mckelvey_zavoina)


def test_pipelines_count_parameters_by_rank(anes):
    columns = make_column_transformer((OneHotEncoder(), ["w"]), (StandardScaler(), ["selfLR"]))
    pipeline = make_pipeline(columns, plain(tol=1e-8)).fit(anes, anes.vote)
    own = pr.fitstat(pr.fit("vote ~ C(w) + selfLR", anes))
    np.testing.assert_allclose(estimates(pr.fitstat(pipeline, anes, "vote")), estimates(own), 1e-6)


def test_a_solver_that_ran_out_is_finished(anes):
    X, y = anes[PREDICTORS], anes.vote
    model = plain(solver="saga", max_iter=100, random_state=0).fit(X, y)
    with pytest.warns(pr.FitWarning, match="stale"):
        assert pr.fitstat(model, X, y).mcfadden == pytest.approx(0.3167, abs=5e-5)
    assert pr.fitstat(model, X, y, new_data=True).mcfadden < 0.2


def test_class_weights_warn_and_are_not_clipped(anes):
    X, y = anes[["age", "educ"]], anes.income == 1
    with pytest.warns(pr.FitWarning, match="class_weight"):
        assert pr.fitstat(plain(class_weight="balanced").fit(X, y), X, y).mcfadden < -1


def test_sample_weights(anes):
    X, y = anes[PREDICTORS], anes.vote
    model = plain(tol=1e-8).fit(X, y, sample_weight=anes.w)
    assert pr.fitstat(model, X, y, weights=anes.w, weight_type="frequency").bic == pytest.approx(
        1758.64, abs=5e-3
    )


def test_new_rows_are_never_refitted(anes):
    X, y = anes[PREDICTORS], anes.vote
    model = plain().fit(X[::2], y[::2])
    stats, p = pr.fitstat(model, X[1::2], y[1::2]), model.predict_proba(X[1::2])
    assert stats.mcfadden == pytest.approx(metrics.d2_log_loss_score(y[1::2], p))
    assert stats.auc == pytest.approx(metrics.roc_auc_score(y[1::2], p[:, 1]))
    assert np.isnan(stats.aic)
    assert "evaluated rows" in " ".join(stats.notes)


def test_saturated_probabilities_keep_their_likelihood():
    X = np.linspace(-2, 2, 40, dtype=np.float32)[:, None]
    model = LogisticRegression().fit(X, X[:, 0] > 0)
    far = np.array([[40], [-40], [30]], dtype=np.float32)
    expected = -float(model.decision_function(far)[0])
    assert pr.fitstat(model, far, [False, False, True]).loglik == pytest.approx(expected, rel=1e-6)


def test_any_classifier_gets_the_measures_of_probabilities(anes):
    X, y = anes[PREDICTORS], anes.vote
    forest = RandomForestClassifier(5, random_state=0).fit(X[::2], y[::2])
    stats = pr.fitstat(forest, X, y)
    assert stats.brier == pytest.approx(metrics.brier_score_loss(y, forest.predict_proba(X)[:, 1]))
    assert stats.auc == pytest.approx(metrics.roc_auc_score(y, forest.predict_proba(X)[:, 1]))
    assert "probability of 0" in stats.reason("mcfadden")
    assert "latent" in stats.reason("mckelvey_zavoina")


def test_scorers(anes):
    X, y = anes[PREDICTORS], anes.vote
    for ours, theirs in (("auc", "roc_auc"), ("brier", "neg_brier_score"), ("count", "accuracy")):
        found = cross_val_score(plain(), X, y, cv=3, scoring=pr.scorer(ours))
        np.testing.assert_allclose(found, cross_val_score(plain(), X, y, cv=3, scoring=theirs))
    with pytest.raises(pr.OptionError, match="does not judge"):
        pr.scorer("aic")


def test_classifier_refusals(anes):
    X, y = anes[PREDICTORS], anes.vote
    model = plain().fit(X, y)
    for arguments, message in (
        ((model,), "keeps no data"),
        ((model, X, y[:10]), "944 rows but y has 10"),
        ((model, X[PREDICTORS[::-1]], y), "same order"),
        ((model, X, y + 1), "not among the categories"),
        ((plain(), X, y), "not fitted"),
        ((LinearSVC().fit(X, y), X, y), "predict_proba"),
    ):
        with pytest.raises(pr.Pseudor2Error, match=message):
            pr.fitstat(*arguments)


@pytest.mark.parametrize("family", ["binary", "ordinal", "multinomial"])
def test_raw_predictions_match_their_model(anes, family):
    outcome = "vote" if family == "binary" else "party"
    model = pr.fit(
        f"{outcome} ~ selfLR + age", anes, family=family, weights="w", weight_type="frequency"
    )
    expected = dict(pr.fitstat(model).to_frame().groupby("measure")["estimate"].sum())
    fits = model.fits
    options = {"family": family, "link": "logit", "n_params": fits.n_params, "weights": anes.w}
    options["weight_type"] = "frequency"
    cuts = {"cutpoints": fits.ancillary[0]} if family == "ordinal" else {}
    for stats in (
        pr.fitstat_from_predictions(anes[outcome], model.predict(), **options),
        pr.fitstat_from_predictions(
            anes[outcome], linear_predictor=fits.linear_predictor[0].T, **options, **cuts
        ),
    ):
        found = stats.to_frame().dropna(subset="estimate").groupby("measure")["estimate"].sum()
        assert set(expected) - set(found.index) == {"mckelvey_zavoina_adj"}
        np.testing.assert_allclose(found, [expected[name] for name in found.index], rtol=1e-8)


@pytest.mark.parametrize(
    ("y", "p", "message"),
    [
        ([0, 1, 1], [0.2, 0.7], "3 rows"),
        ([0, 1], [-0.2, 1.7], "linear_predictor"),
        ([1, 1], [0.2, 0.7], "only one category"),
        ([0, None], [0.2, 0.7], "missing"),
        ([0, 1], [0.2, np.nan], "missing"),
        ([0, 1, 2], [[0.5, 0.5, 0.5]] * 3, "sum to 1"),
    ],
)
def test_bad_predictions(y, p, message):
    with pytest.raises(pr.DataError, match=message):
        pr.fitstat_from_predictions(y, p)


def test_a_registered_adapter():
    class Oracle:
        chances = (0.1, 0.4, 0.6, 0.9)

    @pr.register_adapter(Oracle)
    def adapt(model, X, y):
        return pr.from_predictions(y, model.chances)

    assert pr.fitstat(Oracle(), y=[0, 0, 1, 1]).tjur == pytest.approx(0.5)


@pytest.mark.skipif(
    "alpha" not in LogisticRegression().get_params(), reason="needs scikit-learn 1.10"
)
def test_the_penalty_given_as_alpha(anes):
    X, y = anes[PREDICTORS], anes.vote
    assert pr.fitstat(LogisticRegression(alpha=0).fit(X, y), X, y).bic == pytest.approx(
        903.43, abs=5e-3
    )
    assert "alpha = 2" in pr.fitstat(LogisticRegression(alpha=2).fit(X, y), X, y).reason("bic")


def logit_rows(n=400, k=2, seed=0):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(n, 4))
    return X, (X[:, :k] * np.arange(k) + rng.gumbel(size=(n, k))).argmax(axis=1)


def lasso(**options):
    old = {"penalty": "l1"} if LogisticRegression().get_params().get("penalty") == "l2" else {}
    return LogisticRegression(l1_ratio=1, C=0.1, random_state=0, **old, **options)


@pytest.mark.filterwarnings("ignore:.*class_weight")
@pytest.mark.parametrize(
    ("model", "k"),
    [
        (LogisticRegression(), 2),
        (LogisticRegression(C=0.01), 3),
        (LogisticRegression(class_weight="balanced"), 3),
        (LogisticRegression(class_weight={0: 3}, fit_intercept=False), 2),
        (LogisticRegression(solver="liblinear", C=0.05), 2),
        (lasso(solver="liblinear"), 2),
        (lasso(solver="saga", max_iter=3000), 3),
        (LogisticRegressionCV(Cs=3, cv=2), 2),
        (make_pipeline(StandardScaler(), SelectKBest(k=2), LogisticRegression()), 2),
    ],
)
@pytest.mark.parametrize("weighted", [False, True])
def test_training_rows_are_told_from_new_ones(model, k, weighted):
    (X, y), new = logit_rows(k=k), logit_rows(k=k, seed=1)
    w = np.linspace(0.1, 1.2, len(y)) if weighted and not hasattr(model, "steps") else None
    model.fit(X, y, **({} if w is None else {"sample_weight": w}))
    own = as_model(model, Given(X, y, w))
    assert not own.held_out
    assert "rows" not in own.lacks
    assert as_model(model, Given(*new, w)).held_out
    assert pr.calibration(model, X, y, new_data=True).hosmer_lemeshow.df == 10 * (k - 1)


def test_a_solver_that_ran_out_is_not_refitted_on_other_rows():
    X, y = load_breast_cancer(return_X_y=True)
    model = plain(max_iter=100).fit(X[::2], y[::2])
    X, y = X[1::2], y[1::2]
    expected = metrics.d2_log_loss_score(y, model.predict_proba(X))
    assert pr.fitstat(model, X, y).mcfadden == pytest.approx(expected)
    assert "new_data=" in pr.calibration(model, X, y).hosmer_lemeshow.note


@pytest.mark.parametrize("validate", [pr.cross_validate, partial(pr.bootstrap_validate, draws=25)])
@pytest.mark.parametrize("last", [plain(), LogisticRegression()])
def test_validation_refits_every_step(validate, last):
    rng = np.random.default_rng(0)
    X, y = rng.normal(size=(200, 500)), rng.integers(2, size=200)
    model = make_pipeline(SelectKBest(k=15), last).fit(X, y)
    found = validate(model, X, y, rng=0)
    assert found.apparent.auc > 0.75
    assert 0.4 < found["auc"] < 0.6
    assert "SelectKBest" in pr.fitstat(model, X, y).reason("lr_p")
    assert np.isnan(pr.fitstat(model, X, y, ci=0.95).interval("auc")[0])


def test_validation_of_a_classifier_matches_a_loop():
    X, y = logit_rows(30)
    model = make_pipeline(StandardScaler(), LogisticRegression(C=0.2)).fit(X[:20], y[:20])
    p = cross_val_predict(model, X, y, cv=LeaveOneOut(), method="predict_proba")[:, 1]
    found = pr.cross_validate(model, X, y, folds=30, rng=0)
    assert found["brier"] == pytest.approx(metrics.brier_score_loss(y, p))
    assert "afresh" in str(found)
    X, y = logit_rows(200)
    forest = RandomForestClassifier(5, random_state=0).fit(X, y[::-1])
    plus = pr.bootstrap_validate(forest, X, y[::-1], draws=10, rng=0)["auc"]
    assert plus == pytest.approx(pr.cross_validate(forest, X, y[::-1], rng=0)["auc"], abs=0.08)


def test_a_pipeline_refits_on_some_rows(anes):
    X, y, rows = anes[PREDICTORS], anes.vote, (anes.age > 40).to_numpy()
    model = make_pipeline(StandardScaler(), LogisticRegression(C=0.01))
    again = as_model(model.fit(X, y), Given(X, y)).refit(rows=rows)
    np.testing.assert_allclose(again.predict(X), model.fit(X[rows], y[rows]).predict_proba(X))


def test_penalised_intervals_are_for_the_population():
    X, y = logit_rows(3000)
    options = {"measures": ["mckelvey_zavoina", "mcfadden"], "ci": 0.95}
    found = pr.fitstat(LogisticRegression().fit(X, y), X, y, **options)
    exact = pr.fitstat(sm.Logit(y, sm.add_constant(X)).fit(disp=0), **options)
    for name in options["measures"]:
        assert found.interval(name) == pytest.approx(exact.interval(name))
    X, y = load_breast_cancer(return_X_y=True)
    model = make_pipeline(StandardScaler(), LogisticRegression()).fit(X, y)
    assert "only the penalty" in str(pr.fitstat(model, X, y, **options))


def test_bare_predictions_ask_whose_rows_they_are(anes):
    p = pr.fit("vote ~ selfLR + age", anes).predict()[1]
    bare, counted = (pr.from_predictions(anes.vote, p, n_params=k) for k in (None, 3))
    assert "new_data=" in pr.calibration(bare).hosmer_lemeshow.note
    for model, new, df in (
        (bare, False, 8),
        (bare, True, 10),
        (counted, None, 8),
        (counted, True, 10),
    ):
        assert pr.calibration(model, new_data=new).hosmer_lemeshow.df == df
    assert np.isnan(pr.fitstat_from_predictions(anes.vote, p, n_params=3, new_data=True).aic)


def test_columns_in_the_wrong_order_are_no_maximum(anes):
    p = pr.fit("party ~ selfLR", anes, family="multinomial").predict().to_numpy()
    for y, wrong in ((anes.party, p[:, ::-1]), (anes.party, p[:, [0, 2, 1]]), (anes.vote, p[:, 0])):
        with pytest.raises(pr.DataError, match="another order"):
            pr.fitstat_from_predictions(y, wrong, n_params=4)


def test_adapters_get_the_options_that_they_name(anes):
    fitted = pr.fit("vote ~ selfLR", anes)
    Plain, Named, Wrapped = (type(name, (), {}) for name in "abc")

    def predictions(X, y, **options):
        return pr.from_predictions(y, fitted.predict(X), n_params=2, **options)

    pr.register_adapter(Plain)(lambda model, X, y: predictions(X, y))
    pr.register_adapter(Named)(lambda model, X, y, weights: predictions(X, y, weights=weights))
    pr.register_adapter(Wrapped)(lambda model: fitted)
    for cls in (Plain, Named, Wrapped):
        assert pr.fitstat(cls(), anes, anes.vote).aic == pytest.approx(pr.fitstat(fitted).aic)
        assert np.isnan(pr.fitstat(cls(), anes, anes.vote, new_data=True).aic)
    weighted = (pr.fitstat(cls(), anes, anes.vote, weights=anes.w / 7) for cls in (Named, Wrapped))
    assert next(weighted).brier == pytest.approx(next(weighted).brier)
    with pytest.raises(pr.OptionError, match="does not take weights"):
        pr.fitstat(Plain(), anes, anes.vote, weights=anes.w / 7)


def test_outcomes_in_another_order_than_their_rows_are_refused(anes):
    model, mixed = pr.fit("vote ~ selfLR", anes), anes.sample(frac=1, random_state=0)
    classifier = plain().fit(anes[PREDICTORS], anes.vote)
    for call in (
        partial(pr.fitstat, model, mixed),
        partial(pr.fitstat, classifier, mixed[PREDICTORS]),
        partial(pr.fitstat_from_predictions, probabilities=model.predict(mixed)[1]),
    ):
        with pytest.raises(pr.DataError, match="different orders"):
            call(anes.vote)
        assert call(anes.vote.loc[mixed.index]).mcfadden > 0.25


def test_transformed_columns_do_not_pass_for_raw_ones(anes):
    X, y = anes[PREDICTORS], anes.vote
    scaled, chosen = (
        make_pipeline(step, plain()).fit(X, y) for step in (StandardScaler(), SelectKBest(k=1))
    )
    assert as_model(scaled, Given(X, y)).columns[1] == "selfLR (transformed)"
    assert as_model(chosen, Given(X, y)).columns[1] == "selfLR"
