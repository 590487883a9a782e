"""Ordinary data that could give a wrong number in silence, by both methods."""

from functools import partial

import numpy as np
import pandas as pd
import pytest

import pseudor2 as pr

pytestmark = pytest.mark.filterwarnings("ignore:Only .* draws are effective")


@pytest.fixture(params=["ml", "bayes"])
def fit(request):
    return partial(pr.fit_multilevel, method=request.param, draws=60, chains=2, rng=0)


def test_integer_categories_are_dummies_and_a_caret_is_a_power(fit, data):
    data = data.assign(h=pd.Categorical(np.arange(len(data)) % 3), n=np.arange(len(data)) % 7)
    model = fit("w ~ h + I(n^2) + (0 + I(n^2) | g)", data, family="linear")
    assert list(model.params.index[1:3]) == ["h[T.1]", "h[T.2]"]
    for column in (model.hierarchy.X[3], model.hierarchy.groupings[0].Z[0]):
        np.testing.assert_array_equal(column, data["n"] ** 2)


@pytest.mark.parametrize(
    ("formula", "message"),
    [
        ("grade ~ x + (x + x^2 | g)", r"I\(x\*\*2\)"),
        ("text ~ x + (1 | g)", "categories="),
        ("coded ~ x + (1 | g)", "holds 99"),
    ],
)
def test_what_cannot_be_meant_is_refused(fit, data, formula, message):
    text = pd.Categorical(np.array(["low", "mid", "high", "top"])[data["grade"]])
    with pytest.raises(pr.Pseudor2Error, match=message):
        fit(formula, data.assign(text=text, coded=data["grade"].replace(3, 99)), family="ordinal")


def test_new_rows_keep_the_frequencies_and_lose_what_is_missing(fit, data):
    data = data.assign(n=2)
    with pytest.raises(pr.OptionError, match="weight_type"):
        fit("y ~ level + (x | g)", data, weights="n")
    model = fit("y ~ level + (x | g)", data, weights="n", weight_type="frequency")
    new = data.head(50).assign(n=3, g=lambda d: d["g"].astype(float))
    new.iloc[0, new.columns.get_loc("g")] = new.iloc[1, new.columns.get_loc("x")] = np.nan
    assert pr.fitstat(model, new)["nobs"] == 3 * 48
    with pytest.raises(pr.DataError, match="fitted with weights"):
        pr.fitstat(model, new.drop(columns="n"))


def test_a_default_prior_does_not_make_up_the_r2_of_a_level_with_no_events(data):
    data = data.assign(state=np.resize([*"abc"], len(data)))
    data.loc[data["state"] == "c", "y"] = 0
    fit = partial(pr.fit_multilevel, "y ~ x + state + (1 | g)", data, draws=100, rng=0)
    model = fit()
    stats = pr.fitstat(model)
    assert "state[T.c]" in stats.reason("r2_marginal") and "state[T.c]" in str(model)
    assert 0 < stats["icc"] < 0.5 and 0.3 < model.params["x"] < 1.2
    for stated, defined in ((2, True), ({"state[T.c]": 2}, True), ({"x": 2}, False)):
        r2 = pr.fitstat(fit(priors=pr.Priors(coef_sd=stated)), measures=["r2_marginal"])
        assert (0 < r2["r2_marginal"] < 1) == defined


@pytest.mark.filterwarnings("ignore:The fit is singular", "ignore:Separation")
def test_a_dummy_for_each_small_group_draws_a_warning(fit, clustered):
    data = clustered(30, 4).assign(h=np.arange(120) % 7)
    with pytest.warns(pr.FitWarning, match="biases the slopes"):
        fit("y ~ x + C(g) + (1 | h)", data)


def test_clusters_outside_the_formula_are_not_ignored(fit, data):
    model = fit("y ~ x + (1 | g)", data.assign(h=np.arange(len(data)) % 7))
    assert pr.fitstat(model, cluster="g")["icc"] == pr.fitstat(model)["icc"]
    with pytest.raises(pr.OptionError, match="give the clusters a group term"):
        pr.fitstat(model, cluster="h")
