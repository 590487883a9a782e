"""Rows and columns that come apart from each other are matched rightly, or refused."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder

import pseudor2 as pr

pytestmark = pytest.mark.filterwarnings("ignore:The inplace keyword")  # pyfixest's


@pytest.fixture
def data(anes):
    party = pd.cut(anes["PID"], [-1, 1, 4, 6], labels=["left", "centre", "right"])
    gappy = anes["age"].mask(anes.index % 9 == 0)
    return anes.assign(w=anes["educ"] / 3, party=party, gappy=gappy).sample(frac=1, random_state=0)


def test_weights_and_offsets_in_another_order(data):
    X, y, w = data[["age"]], data["vote"], data["w"].sort_index()
    classifier, model = LogisticRegression().fit(X, y), pr.fit("vote ~ age", data, offset="w")
    for call in (
        lambda: pr.fitstat(classifier, X, y, weights=w),
        lambda: pr.fitstat(classifier, X, y.sort_index().to_frame()),
        lambda: pr.fitstat_from_predictions(y, classifier.predict_proba(X), weights=w),
        lambda: model.predict(data, offset=w),
    ):
        with pytest.raises(pr.DataError, match="different orders"):
            call()
    assert pr.fit("vote ~ age", data, offset=w.to_frame()).loglik == model.loglik
    half = data[::2]
    found = pr.fitstat(model, half, offset=half["w"].sort_index())
    assert found.loglik == pr.fitstat(model, half).loglik


@pytest.mark.parametrize("family", ["multinomial", "ordinal"])
@pytest.mark.parametrize("form", ["{}", ".pred_{}", "Pr({})"])
@pytest.mark.parametrize("outcome", ["party", "PID"])
def test_columns_are_matched_by_name(data, family, form, outcome):
    model = pr.fit(f"{outcome} ~ selfLR", data, family=family)
    chances = model.predict().sort_index(axis=1, ascending=False).rename(columns=form.format)
    for categories in None, model.categories:
        found = pr.from_predictions(data[outcome], chances, family=family, categories=categories)
        assert found.loglik == pytest.approx(model.loglik)
        assert family == "multinomial" or found.categories == model.categories


def test_a_doubtful_order_is_asked_for(data):
    X = data[["selfLR"]]
    classifier = LogisticRegression().fit(X, data["party"])
    chances = classifier.predict_proba(X)
    with pytest.raises(pr.DataError, match=r"categories=\['centre', 'left', 'right'\]"):
        pr.fitstat_from_predictions(data["party"], chances)
    assert pr.fitstat_from_predictions(data["party"].astype(str), chances).mcfadden > 0
    p = pr.fit("vote ~ selfLR", data).predict()[1]
    for event, other in ("case", "control"), (1, 2):
        y = data["vote"].map({1: event, 0: other})
        with pytest.raises(pr.DataError, match="fit better in the order"):
            pr.fitstat_from_predictions(y, p)
        assert pr.fitstat_from_predictions(y, p, categories=[other, event]).mcfadden > 0
        assert pr.fitstat_from_predictions(y, 1 - p).mcfadden > 0


@pytest.mark.parametrize(
    ("theirs", "ours"),
    [
        ("gappy + i(party)", "gappy + party"),
        ("gappy + i(educ, ref=3)", "gappy + C(educ, Treatment(3))"),
        ("i(party, gappy)", "party:gappy"),
    ],
)
def test_pyfixests_factors_on_old_and_new_rows(data, theirs, ours):
    train, test = data[::2], data[1::2]
    fits = (
        pytest.importorskip("pyfixest").fepois(f"TVnews ~ {theirs}", train),
        pr.fit(f"TVnews ~ {ours}", train, family="poisson"),
    )
    for rows in (), (test,):
        np.testing.assert_allclose(*(pr.fitstat(fit, *rows).mcfadden for fit in fits), 1e-6)
    np.testing.assert_allclose(*(pr.marginal_effects(fit).estimate[0] for fit in fits), 1e-5)
    both, one = (pr.regression_table(models).to_text() for models in (fits, fits[1:]))
    assert both.count("party") + both.count("educ") == one.count("party") + one.count("educ")


def test_pyfixest_forgets_the_labels_of_its_rows(data):
    fit = pytest.importorskip("pyfixest").feglm("vote ~ gappy", data, family="logit")
    with pytest.raises(pr.DataError, match="name of a column"):
        pr.cross_validate(fit, cluster=data["income"])


def test_single_precision_is_replayed_as_the_library_saw_it(data):
    data = data.assign(g=np.float32(data["educ"] / 10), x=np.float32(data["age"] / 7))
    for formula in "vote ~ np.log(x) + C(g)", "vote ~ x + I(g > 0.3)":
        fits = smf.logit(formula, data).fit(disp=0), pr.fit(formula, data)
        effects = (pr.marginal_effects(fit, variables="x").estimate for fit in fits)
        np.testing.assert_allclose(*effects, 1e-5)
        np.testing.assert_allclose(*(pr.fitstat(fit, data[::2]).loglik for fit in fits), 1e-6)
        assert pr.fitstat(fits[0], data).lr_p == pr.fitstat(fits[0]).lr_p
    coder = OneHotEncoder(drop="first", handle_unknown="ignore")
    pipeline = make_pipeline(coder, LogisticRegression(C=np.inf, tol=1e-9))
    rows = data[["g"]], data["vote"]
    found = pr.marginal_effects(pipeline.fit(*rows), *rows).estimate
    np.testing.assert_allclose(
        found, pr.marginal_effects(pr.fit("vote ~ C(g)", data)).estimate, 1e-4
    )
