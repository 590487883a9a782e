"""Numbers stay numbers in an array of objects, unless an encoder takes them."""

import pytest
import statsmodels.api as sm
from sklearn.compose import make_column_transformer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler

import pseudor2 as pr


@pytest.mark.parametrize("as_objects", [lambda X: X.to_numpy(object), lambda X: X.astype(object)])
def test_effects_are_those_of_a_typed_frame(as_objects):
    data = sm.datasets.anes96.load_pandas().data
    X = data[["selfLR", "age", "educ"]].astype({"age": int})
    X["news"] = (data["TVnews"] > 3).map({True: "often", False: "seldom"})
    effects = []
    for rows in (X, as_objects(X)):
        steps = make_column_transformer(
            (StandardScaler(), [0, 1]), (OneHotEncoder(drop="first"), [2, 3])
        )
        model = make_pipeline(steps, LogisticRegression(C=float("inf"))).fit(rows, data["vote"])
        effects.append(pr.marginal_effects(model, rows, data["vote"]).to_frame()["estimate"])
    assert len(effects[1]) == 2 + 6 + 1
    assert list(effects[1]) == pytest.approx(list(effects[0]), rel=1e-4)
