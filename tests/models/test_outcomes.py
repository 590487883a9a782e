"""How outcomes are ordered, matched to categories, and found among new rows."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf

import pseudor2 as pr
from pseudor2.core.frames import category_code

WORDS = ["low", "mid", "high"]


@pytest.fixture
def data():
    rng = np.random.default_rng(0)
    x = rng.normal(size=300)
    step = np.digitize(2 * x + rng.logistic(size=300), [-1, 1])
    return pd.DataFrame({"x": x, "step": step, "word": np.array(WORDS)[step]})


def ordinal(data, y, labels=None, **options):
    data = data.assign(y=y)
    data.attrs = {"value_labels": {"y": labels}} if labels else {}
    return pr.fit("y ~ x", data, family="ordinal", **options)


def coded(data, codes):
    """Spread the rows over these codes, in the order of the outcome."""
    return np.array(codes)[pd.qcut(data["x"] + data["step"] % 2, len(codes), labels=False)]


@pytest.mark.parametrize("order", [["mid", "low", "high"], sorted(WORDS), WORDS])
def test_an_unordered_categorical_of_text_needs_its_order(data, order):
    y = pd.Categorical(data["word"], order)
    with pytest.raises(pr.DataError, match="no order of its own"):
        ordinal(data, y)
    given = ordinal(data, y, categories=WORDS)
    assert given.loglik == pytest.approx(ordinal(data, data["step"]).loglik)


def test_numbers_codes_and_declared_orders_are_orders(data):
    pa = pytest.importorskip("pyarrow")
    declared = pd.Categorical(data["word"], WORDS, ordered=True)
    fits = [
        ordinal(data, declared),
        ordinal(data, pd.arrays.ArrowExtensionArray(pa.array(declared))),
        ordinal(data, pd.Categorical(data["word"]), dict(enumerate(WORDS))),
        ordinal(data, pd.Categorical(data["step"], [1, 0, 2])),
    ]
    assert [model.categories for model in fits] == [tuple(WORDS)] * 3 + [(0, 1, 2)]
    np.testing.assert_allclose([m.loglik for m in fits], ordinal(data, data["step"]).loglik)


@pytest.mark.parametrize(
    ("scale", "stray"),
    [
        ([1, 2, 3], [99]),
        ([1, 2, 3], [9]),
        ([0, 1], [99]),
        ([1, 2, 3, 4, 5], [8, 9]),
        ([1, 2, 3, 4, 5, 6, 7], [9]),
        ([*range(11)], [77, 88, 99]),
        ([1, 2, 3, 4], [-9, -8]),
        ([10, 20, 30], [-99, 99]),
    ],
)
def test_a_code_far_off_the_scale_is_refused_unless_listed(data, scale, stray):
    y, codes = coded(data, scale), sorted(scale + stray)
    y[: 3 * len(stray)] = stray * 3
    labels = {code: f"answer {code}" for code in codes}
    with pytest.raises(pr.DataError, match=f"holds {', '.join(map(str, stray))}, which"):
        ordinal(data, y.astype(float))
    with pytest.raises(pr.DataError, match=rf"holds {stray[0]} \(answer"):
        ordinal(data, pd.Categorical(y, ordered=True).rename_categories(labels), labels)
    assert ordinal(data, y, categories=codes).categories == tuple(codes)


@pytest.mark.parametrize(
    "scale", [[1, 2, 3, 5], [0, 25, 50, 100], [1, 2, 4, 8, 16], [9, 12, 14, 16, 17, 20], [1, 9]]
)
def test_uneven_scales_are_scales(data, scale):
    assert ordinal(data, coded(data, scale)).categories == tuple(scale)


def test_a_label_for_no_answer_is_refused_even_next_to_the_scale(data):
    with pytest.raises(pr.DataError, match=r"holds 2 \(Refused\)"):
        ordinal(data, data["step"], {2: "Refused"})


@pytest.fixture
def labelled(data):
    data["k"] = pd.Categorical(data["word"], WORDS, ordered=True)
    data.attrs["value_labels"] = {"k": dict(enumerate(WORDS, 1)), "step": dict(enumerate(WORDS))}
    return data


def test_a_labelled_outcome_answers_to_codes_and_labels(labelled):
    expected = pr.fit("word ~ x", labelled, family="multinomial", base="mid", categories=WORDS)
    for name, base in [("k", 2), ("k", "2"), ("k", "mid"), ("step", "mid"), ("step", 1)]:
        model = pr.fit(f"{name} ~ x", labelled, family="multinomial", base=base)
        np.testing.assert_allclose(model.params, expected.params)
    backward = pr.fit("k ~ x", labelled, family="ordinal", categories=[3, "2", "low"])
    assert backward.categories == ("high", "mid", "low")
    top = pr.fit("I(step == 2) ~ x", labelled)
    for left in ("I(k == 3)", "I(k > 'mid')", "I(step == 'high')"):
        np.testing.assert_allclose(pr.fit(f"{left} ~ x", labelled).params, top.params)


def test_new_rows_may_hold_codes_or_labels(labelled):
    by_code = pd.DataFrame({"x": labelled["x"], "k": labelled["step"] + 1})[:200]
    for formula, family in [("k ~ x", "ordinal"), ("I(k >= 2) ~ x", "binary")]:
        model = pr.fit(formula, labelled, family=family)
        expected = pr.fitstat(model, labelled[:200])["mcfadden"]
        assert pr.fitstat(model, by_code)["mcfadden"] == pytest.approx(expected)


def test_a_value_comes_before_a_code_and_a_code_before_a_spelling():
    labels = {1: "2", 2: "1"}
    assert [category_code(v, ("2", "1"), labels=labels) for v in ("1", 1, 2.0)] == [1, 0, 1]
    assert category_code("3", (1.0, 3.0)) == category_code(" Yes", ("no", "yes")) == 1
    with pytest.raises(pr.OptionError, match="Unknown category 'MW'"):
        category_code("MW", ("mW", "Mw"))


@pytest.mark.parametrize("left", ["step + f", "I(step / 2)"])
@pytest.mark.parametrize("option", [{"base": 1}, {"categories": [1, 0]}])
def test_counts_and_shares_take_no_base(data, left, option):
    with pytest.raises(pr.OptionError, match="do not apply to counts"):
        pr.fit(f"{left} ~ x", data.assign(f=2 - data["step"]), **option)


@pytest.mark.parametrize("fit", [pr.fit, lambda *args: smf.logit(*args).fit(disp=0)])
def test_an_outcome_is_missing_where_its_variable_is(data, fit):
    model = fit("I(1 * (step > 0)) ~ x", data)
    new = data[:200].assign(step=data["step"].where(data.index % 4 > 0))
    found, expected = pr.fitstat(model, new), pr.fitstat(model, new.dropna())
    assert found["nobs"] == expected["nobs"] == 150
    assert found["mcfadden"] == pytest.approx(expected["mcfadden"])


def test_a_scaled_outcome_keeps_the_fitted_scale(data):
    model = pr.fit("center(x) ~ step", data, family="linear")
    np.testing.assert_allclose(model.source.outcome(data[:5]), data["x"][:5] - data["x"].mean())


@pytest.mark.parametrize(
    "event, other",
    [("case", "control"), ("Yes", "no"), ("chosen", "not chosen"), ("True", "false")],
)
def test_sorting_never_makes_a_denial_the_event(event, other):
    data = {
        "y": [other, other, event, other, event, event],
        "x": range(6),
        "set": [0, 1, 0, 2, 1, 2],
    }
    for options in ({}, {"family": "conditional", "groups": "set"}):
        with pytest.raises(pr.DataError, match=f"To model '{event}', pass categories="):
            pr.fit("y ~ x", data, **options)
    assert pr.fit("y ~ x", data, categories=[other, event]).params["x"] > 0
    assert pr.fit("y ~ x", data, base=event).params["x"] < 0


@pytest.mark.parametrize("labels", [("no", "yes"), ("east", "north"), ("never", "not now")])
def test_other_labels_keep_their_sorted_order(labels):
    data = {"y": [labels[at] for at in (0, 0, 1, 0, 1, 1)], "x": range(6)}
    assert pr.fit("y ~ x", data).categories == labels


@pytest.mark.parametrize("side", ["~ .", "~ x + np.sqrt(y)"])
@pytest.mark.parametrize(
    "family, option",
    [
        ("poisson", "inflation"),
        ("poisson", "hurdle"),
        ("ordinal", "scale"),
        ("ordinal", "nonparallel"),
    ],
)
def test_a_further_formula_cannot_hold_the_outcome(family, option, side):
    data = {"y": [0, 1, 0, 2, 1, 2], "x": range(6)}
    with pytest.raises(pr.DataError, match="the outcome would predict itself"):
        pr.fit("y ~ x", data, family=family, **{option: side})
