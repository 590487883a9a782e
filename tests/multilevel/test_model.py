"""A multilevel fit is a model like any other: it predicts, refits and draws outcomes."""

import pickle

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest

import pseudor2 as pr
from pseudor2.core.model import Model

FORMULA = "grade ~ x + level + (1 | top/g)"


@pytest.fixture(scope="module")
def nested(clustered):
    data = clustered(40, 10).eval("top = g % 8")
    data["grade"] = np.digitize(data["w"] + 12 * np.cos(data["top"]), [40, 50, 60])
    return data.assign(g=data["g"] // 8)  # labels that repeat from one top group to the next


@pytest.fixture(scope="module", params=["ml", "bayes"])
def options(request):
    return {"family": "ordinal", "method": request.param, "draws": 150, "rng": 0}


@pytest.fixture(scope="module")
def model(nested, options):
    return pr.fit_multilevel(FORMULA, nested, **options)


def test_it_is_the_one_model_type(model):
    assert isinstance(model, Model) and pr.fitstat(model)["n_groups"] == 40
    assert list(model.params.index[-3:]) == ["2/3", "sd_intercept_top", "sd_intercept_top:g"]
    assert pickle.loads(pickle.dumps(model)).to_text() == model.to_text()
    assert "SD of intercept (top:g)" in pr.regression_table([model]).to_text()


def test_refit_equals_a_fresh_fit(model, nested, options):
    keep = nested["top"] > 0
    fresh = pr.fit_multilevel("grade ~ x + (1 | top/g)", nested[keep], **options)
    pd.testing.assert_series_equal(model.refit(rows=keep, drop=["level"]).params, fresh.params)


def test_predictions_for_old_and_new_groups(model, nested):
    fitted, some = model.predict(), nested.iloc[:6]
    np.testing.assert_allclose(fitted.sum(axis=1), 1)
    pd.testing.assert_frame_equal(model.predict(some), fitted.iloc[:6])
    with pytest.raises(pr.DataError, match="allow_new_groups"):
        model.predict(some.assign(g=99))
    unseen = model.predict(some.assign(top=99), allow_new_groups=True)
    pd.testing.assert_frame_equal(unseen, model.predict(some[["x", "level"]], groups=False))


def test_outcomes_with_kept_and_with_fresh_groups(model, nested):
    kept, fresh = (model.draw_outcomes(400, new_groups=new, rng=0) for new in (False, True))
    np.testing.assert_allclose(kept.mean(axis=0), model.predict() @ np.arange(4), atol=0.25)
    first = (nested["top"] == 0).to_numpy()
    assert fresh[:, first].mean(axis=1).std() > 2 * kept[:, first].mean(axis=1).std()


def test_groups_of_equal_size_stand_apart_in_the_shrinkage_plot(model):
    ax = model.plot_shrinkage(group="top:g")
    x, y = ax.lines[-1].get_data()
    plt.close("all")
    assert sorted(x) == list(range(1, 41)) and (np.diff(y[np.argsort(x)]) >= 0).all()
    frame = model.shrinkage("top:g").to_frame()
    assert np.corrcoef(frame["fixed_effect"].clip(-5, 5), frame["multilevel"])[0, 1] > 0.9
