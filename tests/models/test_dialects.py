"""Formulas and columns as users of R and Stata bring them: read as meant, or refused."""

import re

import numpy as np
import pandas as pd
import pytest

import pseudor2 as pr

TRUST = {1: "None", 2: "Little", 3: "Some", 4: "Much", 9: "Don't know"}


@pytest.fixture
def data():
    rng = np.random.default_rng(0)
    tops = {"y": 2, "a": 2, "b": 2, "educ": 8, "n": 5}
    frame = pd.DataFrame({name: rng.integers(top, size=300) for name, top in tops.items()})
    frame["my age"] = rng.integers(18, 80, 300)
    frame["real"] = frame["a"].astype(float)
    frame["g"] = rng.choice(["R&D", "a|b", "c"], 300)
    frame["wed"] = pd.Categorical.from_codes(frame["b"], ["No", "Yes"], ordered=True)
    frame["trust"] = pd.Categorical.from_codes(rng.integers(5, size=300), [*TRUST.values()], True)
    frame.attrs["value_labels"] = {"wed": {0: "No", 1: "Yes"}, "trust": TRUST}
    return frame


@pytest.mark.parametrize(
    ("term", "meant"),
    [
        ("I(a | educ > 4)", lambda d: (d.a == 1) | (d.educ > 4)),
        ("I(educ == 2 & a)", lambda d: (d.educ == 2) & (d.a == 1)),
        ("I(educ > 2 && educ < 6)", lambda d: d.educ.between(3, 5)),
        ("I(a == 1 | b == 1 & educ > 3)", lambda d: (d.a == 1) | ((d.b == 1) & (d.educ > 3))),
        ("I((a | b) & educ^2 > 9)", lambda d: (d.a + d.b > 0) & (d.educ > 3)),
        ("I(`my age` > 40 & g == 'R&D')", lambda d: (d["my age"] > 40) & (d.g == "R&D")),
        ("I(g == 'a|b')", lambda d: d.g == "a|b"),
        ("I(real & wed)", lambda d: d.a * d.b),
        ("I(~a)", lambda d: 1 - d.a),
        ("I((a & b) == 0)", lambda d: d.a * d.b == 0),
        ("I((educ & 4) > 0)", lambda d: d.educ >= 4),
        ("I(center(educ) > 0 & a)", lambda d: (d.educ > d.educ.mean()) & (d.a == 1)),
    ],
)
def test_conditions_join_as_in_r(data, term, meant):
    model = pr.fit(f"y ~ {term}", data)
    plain = pr.fit("y ~ meant", data.assign(meant=meant(data)))
    np.testing.assert_allclose(model.params, plain.params)
    np.testing.assert_allclose(model.predict(data[:9]), plain.predict()[:9])
    renamed = pr.fit(f"y ~ {model.params.index[1]}", data)
    pd.testing.assert_series_equal(renamed.params, model.params)


@pytest.mark.parametrize(
    ("formula", "cure"),
    [
        ("y - a ~ educ", "I(after - before)"),
        ("y + (n - y) ~ educ", "I(n - yes)"),
        ("y - 1 ~ educ", "I(after - before)"),
        ("y ~ (educ - `my age`)", "I(x - `my age`)"),
        ("y ~ I(educ & a)", "educ == 1"),
        ("y ~ factor(educ)", "C(x)"),
        ("y ~ as.factor(educ)", "C(x)"),
        ("y ~ i.educ", "C(x)"),
        ("y ~ c.educ##c.n", "a * b"),
        ("y ~ relevel(g, 'c')", "Treatment"),
        ("cbind(y, n) ~ a", "successes + failures"),
        ("y ~ a + offset(n)", "offset="),
        ("y ~ ifelse(educ > 3, 1, 0)", "np.where"),
        ("y ~ sqrt(educ)", "np.sqrt"),
        ("y ~ I(educ %in% c(1, 2))", "isin"),
        ("y ~ I(!a)", "I(x == 0)"),
        ("y ~ I(2 < educ < 5)", "Join conditions"),
        ("educ == 1 ~ a", "comparison in I()"),
        ("y ~ a + (educ > 3)", "comparison in I()"),
    ],
)
def test_a_foreign_idiom_is_refused_with_its_cure(data, formula, cure):
    with pytest.raises(pr.DataError, match=re.escape(cure)):
        pr.fit(formula, data)


@pytest.mark.parametrize("right", ["-1 + a", "a - 1", "a * b - a", "(a + b + n)^2 - a:b", ". - n"])
def test_a_minus_still_drops_terms(data, right):
    assert np.isfinite(pr.fit(f"y ~ {right}", data[["y", "a", "b", "n"]]).loglik)


@pytest.mark.parametrize("formula", ["y ~ I(trust > 2)", "y ~ C(2 < trust)", "I(trust >= 3) ~ a"])
def test_no_answer_is_not_ranked_above_the_scale(data, formula):
    with pytest.raises(pr.DataError, match="Don't know"):
        pr.fit(formula, data)
    pr.fit(formula, data, where="trust != 9")


def test_no_answer_may_be_named_or_matched(data):
    pr.fit("y ~ I(trust > 2 & trust != 9)", data)
    pr.fit("y ~ I(trust == 4 & educ > 3)", data)


def test_empty_text_is_a_level_only_on_request(data):
    data["g"] = data["g"].replace("c", "")
    with pytest.raises(pr.DataError, match="empty text"):
        pr.fit("y ~ g", data)
    assert len(pr.fit("y ~ C(g)", data).params) == 3


def test_a_number_and_its_text_are_not_two_levels(data):
    data["g"] = pd.Series([1, "1", 2] * 100, dtype=object)
    with pytest.raises(pr.DataError, match="both as numbers and as text"):
        pr.fit("y ~ g", data)


def test_sparse_columns(data):
    sparse = data.astype({"y": "Sparse[int]", "real": "Sparse[float]"})
    np.testing.assert_allclose(pr.fit("y ~ real", sparse).params, pr.fit("y ~ a", data).params)


@pytest.mark.parametrize("terms", ["x*x", "x + x:x", "z*x*x", "np.abs(x):z:np.abs(x)"])
def test_a_variable_crossed_with_itself_is_no_square(terms):
    rng = np.random.default_rng(0)
    data = {"y": rng.integers(0, 2, 50), "x": rng.normal(size=50), "z": rng.normal(size=50)}
    with pytest.raises(pr.DataError, match=r"with itself .* I\(.*\*\*2\)"):
        pr.fit(f"y ~ {terms}", data)
    assert len(pr.fit("y ~ x + x:z + z * I(x * x)", data).params) == 6


@pytest.mark.parametrize(
    ("terms", "words"),
    [
        ("age %in% C(educ)", "does not in R"),
        ("I(educ == (1 | 2))", "no bare number"),
        ("I(educ == 1 | 2)", "no bare number"),
        ("x.fillna(0)", "never see the 105 rows"),
        ("np.where(np.isnan(x), 0, x)", "never see"),
        ("np.nanmean([x, age], axis=0)", "never see"),
        ("choice.replace(1, 0)", "holds labels"),
        ("log(age, 10)", "another base"),
        ("poly(age, 2, raw=TRUE)", "True and False"),
    ],
)
def test_a_term_that_would_not_do_what_it_says_is_refused(anes, terms, words):
    anes["x"] = anes["age"].mask(anes.index % 9 == 0)
    anes["choice"] = pd.Categorical(anes["vote"].map({0: "Clinton", 1: "Dole"}))
    anes.attrs["value_labels"] = {"choice": {0: "Clinton", 1: "Dole"}}
    with pytest.raises(pr.DataError, match=words):
        pr.fit(f"PID ~ {terms}", anes, family="linear")


def test_gaps_that_a_term_makes_itself_can_be_filled(anes):
    assert pr.fit("vote ~ np.nan_to_num(np.sqrt(age - 30))", anes).nobs == len(anes)


@pytest.mark.parametrize(
    ("name", "options"),
    [("w", {"weights": "w"}), ("w", {"offset": "w"}), ("w", {"cluster": "w"}), ("Unnamed: 0", {})],
)
def test_the_dot_asks_about_columns_that_are_no_predictors(anes, name, options):
    data = anes[["vote", "age"]].assign(**{name: anes["income"] / 7})
    with pytest.raises(pr.DataError, match="to leave it out"):
        pr.fit("vote ~ .", data, **options)
    assert len(pr.fit(f"vote ~ . - `{name}`", data, **options).params) == 2
    assert len(pr.fit(f"vote ~ . + `{name}`", data, **options).params) == 3


def test_values_from_outside_the_data(anes):
    outside, kept = anes["educ"], [1, 2, 3]
    for terms in "I(age * outside)", "anes['educ']":
        with pytest.raises(pr.DataError, match="matched by label"):
            pr.fit(f"vote ~ {terms}", anes.sort_values("age"), context={"outside": outside})
    model = pr.fit("vote ~ educ.isin(kept)", anes)
    kept.append(4)
    np.testing.assert_allclose(model.predict(anes), model.predict())


def test_new_rows_with_a_code_for_no_answer_or_a_gap(anes):
    data = anes.assign(age=anes["age"].mask(anes.index % 9 == 0, 999))
    data.attrs["value_labels"] = {"age": {999: "Refused"}}
    answered = data[data["age"] < 999]
    for formula in "PID ~ log(age) + `educ`", "age ~ educ":
        with pytest.raises(pr.DataError, match="Refused"):
            pr.fitstat(pr.fit(formula, answered, family="linear"), data)
    assert pr.fitstat(pr.fit("vote ~ age + I(age == 999)", data), data[::2]).nobs == 472
    gappy = anes.assign(educ=anes["educ"].mask(anes.index % 9 == 0))
    assert pr.fitstat(pr.fit("vote ~ age", anes, absorb="educ"), gappy).nobs == len(answered)
    with pytest.raises(pr.OptionError, match="no values"):
        pr.fit("vote ~ age", anes, absorb=anes["educ"])
