"""Formulas and column types: our design against formulaic's, and our fit against statsmodels'."""

import tracemalloc
from decimal import Decimal

import formulaic
import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf

import pseudor2 as pr
from pseudor2.models.columns import Columns
from pseudor2.models.formula import build_design
from pseudor2.models.parsing import parse

LABELS = {1: "Low", 2: "Mid", 3: "High", 5: "Top"}


def sample(n=400, seed=0):
    rng = np.random.default_rng(seed)
    data = pd.DataFrame(
        {
            "x": rng.normal(size=n).round(2),
            "z": rng.uniform(1, 3, n),
            "age": rng.integers(18, 90, n),
            "code": rng.choice(list(LABELS), n),
            "flag": rng.random(n) < 0.4,
            "g": rng.choice(list("abc"), n),
            "many": rng.choice([f"s{i}" for i in range(15)], n),
            "h": pd.Categorical(rng.choice([30, 10, 20], n), [30, 10, 20]),
        }
    )
    data["y"] = (data["x"] + (data["code"] == 2) + rng.logistic(size=n) > 0).astype(int)
    data["k"] = pd.Categorical(data["code"].map(LABELS), list(LABELS.values()), ordered=True)
    data.attrs["value_labels"] = {"k": LABELS}
    return data


@pytest.fixture
def data():
    return sample()


def build(right, data, **options):
    parsed = parse(f"~ {right}", data.columns)
    return build_design(parsed, Columns.read(data, parsed.variables).tidy(), {}, **options)


def assert_same_fit(ours, theirs):
    np.testing.assert_allclose(np.sort(ours.params), np.sort(theirs.params), atol=1e-6)
    assert ours.loglik == pytest.approx(theirs.llf)


def events(model, rows):
    return np.asarray(model.predict(rows))[:, -1]


def logit(formula, data):
    return smf.logit(formula, data).fit(disp=0)


FACTORS = [
    *("x", "z", "age", "g", "many", "h", "k", "C(code)", "C(flag)", "np.log(z)"),
    *("C(many, Treatment('s7'))", "C(g, Sum)", "C(h, contr.poly)", "C(many, contr.SAS)"),
    *("C(g, levels=['c', 'a', 'b'])", "bs(z, df=4)", "poly(x, 2)", "center(age)"),
    *("bs(x, df=4, include_intercept=True)", "C(code, contr.helmert)", "I(x**2)", "C(x > 0)"),
]


def random_right_side(seed):
    rng = np.random.default_rng(seed)
    factors = rng.choice(FACTORS, 4, replace=False)
    terms = [
        rng.choice([":", ":", "*"]).join(rng.choice(factors, rng.integers(1, 4), replace=False))
        for _ in range(rng.integers(1, 4))
    ]
    return " + ".join([rng.choice(["0", "1", "1"]), *terms])


@pytest.mark.parametrize(
    "right",
    [
        *("1", "0 + x", "(x + g + many)^2", "g / x", "many:bs(z, df=4):g"),
        "C(g, [[1, 0], [0, 2], [1, 1]]) + x",
        *map(random_right_side, range(40)),
    ],
)
def test_the_design_is_formulaics_on_fitted_and_new_rows(right):
    data = sample(150)
    built, expected = build(right, data), formulaic.model_matrix(right, data)
    assert built.recipe.columns == tuple(expected.columns)
    X = expected.to_numpy(float).T
    np.testing.assert_allclose(built.design.dense()[0], X, atol=1e-12)
    few = Columns.read(data, data.columns).tidy(np.array([5, 70]))
    np.testing.assert_allclose(built.recipe.design(few, {}).dense()[0], X[:, [5, 70]], atol=1e-9)
    terms = [tuple(at) for term, at in expected.model_spec.term_indices.items() if term != "1"]
    assert [term.columns for term in built.recipe.terms] == [at for at in terms if at]


@pytest.mark.parametrize(
    "right",
    [
        *("x:flag", "C(g):flag", "0 + flag", "0 + x + flag + g", "flag / x", "x + x:flag"),
        *("flag * g", "flag:I(z > 2)", "x:I(z > 2)", "g + g:flag:x", "0 + flag:h"),
    ],
)
@pytest.mark.parametrize("dtype", [bool, "boolean", object])
def test_true_and_false_are_a_factor_as_in_statsmodels(data, right, dtype):
    theirs = logit(f"y ~ {right}", data)
    ours = pr.fit(f"y ~ {right}", data.astype({"flag": dtype}))
    assert len(ours.params) == len(theirs.params) and not ours.notes
    few = data[data["flag"]][:5]
    np.testing.assert_allclose(events(ours, few), theirs.predict(few), atol=1e-6)
    assert ours.loglik == pytest.approx(theirs.llf)


def test_a_flags_columns_are_named(data):
    assert build("x * flag", data).recipe.columns == ("Intercept", "x", "flag", "x:flag")
    assert build("0 + x:flag", data).recipe.columns == ("x:flag[True]", "x:flag[False]")


def test_of_two_redundant_columns_the_true_one_stays(data):
    data = data.assign(treated=data["many"] < "s3", after=data["code"] > 2)
    ours, product = (
        pr.fit(f"y ~ {term}", data, absorb=["many", "code"]).params.dropna()
        for term in ("treated:after", "I(treated * after)")
    )
    assert ours.to_dict() == pytest.approx({"treated:after[True]": product.item()})


def test_without_an_intercept_factors_are_coded_as_with_one(data):
    for right in ("g + x", "0 + g + x"):
        assert build(right, data, intercept=False).recipe.columns == ("g[T.b]", "g[T.c]", "x")


def arrow(values, ordered=None):
    pa = pytest.importorskip("pyarrow")
    values = values if ordered is None else pd.Categorical(values, ordered=ordered)
    return pd.arrays.ArrowExtensionArray(pa.array(values))


def decimals(values):
    return [Decimal(str(value)) for value in values]


TYPES = {
    "x": ["Float64", object, arrow, decimals, lambda v: arrow(decimals(v))],
    "age": ["int8", "uint8", "Int16", "float32", object, arrow, decimals],
    "flag": ["boolean", object, "category", "int8", arrow],
    "y": [bool, "boolean", "Int8", float, object, "category", str, arrow, decimals],
    "g": [object, "string", "category", arrow, lambda v: arrow(v, False), lambda v: arrow(v, True)],
    "h": [
        lambda v: v.cat.add_categories(99),
        lambda v: v.cat.rename_categories([0.5, 1.5, 2.5]),
        lambda v: v.cat.rename_categories(pd.interval_range(0, 3)),
        lambda v: v.cat.rename_categories(pd.date_range("2020", periods=3)),
        lambda v: v.cat.rename_categories(["a", 1, 2.5]),
    ],
}
TYPED = "y ~ x + age + I(age**2) + flag + g + h"


@pytest.fixture(scope="module")
def expected():
    return logit(TYPED, sample()), logit(TYPED, sample().iloc[3:])


@pytest.mark.parametrize(("name", "kind"), [(n, k) for n, kinds in TYPES.items() for k in kinds])
def test_the_type_of_a_column_changes_nothing(data, expected, name, kind):
    is_dtype = isinstance(kind, str | type)
    data[name] = data[name].astype(kind) if is_dtype else kind(data[name])
    model = pr.fit(TYPED, data)
    assert_same_fit(model, expected[0])
    np.testing.assert_allclose(events(model, data[:5]), expected[0].predict()[:5], 1e-5)
    data[name] = data[name].iloc[3:]
    assert_same_fit(pr.fit(TYPED, data), expected[1])


def test_polars_columns(data, expected):
    pl = pytest.importorskip("polars")
    frame = pl.DataFrame({name: data[name].tolist() for name in data}).with_columns(
        pl.col("x").cast(pl.String).cast(pl.Decimal(8, 2)),
        pl.col("g").cast(pl.Categorical),
        pl.col("h").cast(pl.String).cast(pl.Enum(["30", "10", "20"])),
    )
    assert_same_fit(pr.fit(TYPED, frame), expected[0])
    assert_same_fit(pr.fit(TYPED, pytest.importorskip("pyarrow").table(data)), expected[0])
    kept = pl.int_range(len(data)) >= 3
    gaps = frame.with_columns(pl.when(kept).then(pl.col(name)) for name in ("x", "flag", "g"))
    assert_same_fit(pr.fit(TYPED, gaps), expected[1])


@pytest.mark.parametrize(
    ("ours", "theirs"),
    [
        ("x + h", "x + C(h)"),
        ("age + I(age^2)", "age + I(age**2)"),
        ("I(2*x^2+1) + I((x + z)^2) + {-z^-1}", "I(2*x**2+1) + I((x + z)**2) + I(-1 / z)"),
        ("(x + z)^2", "x * z"),
        ("I(age^10 / 1e19)", "I((age * 1.0)**10 / 1e19)"),
        ("x + I(k == 2)", "x + I(code == 2)"),
        ("I(k == 'Mid') + I(3 <= k)", "I(code == 2) + I(code >= 3)"),
        ("I(k > 'Mid') + I(k != 1)", "I(code > 2) + I(code != 1)"),
        ("I(k.isin([1, 'Top'])) + I(k.between(2, 2))", "I(code.isin([1, 5])) + I(code == 2)"),
        ("C(k, Treatment(2))", "C(code, Treatment(2))"),
        ("C(k, Treatment('High'))", "C(code, Treatment(3))"),
        ("C(k, levels=[5, 3, 'Mid', 1])", "C(code, Treatment(5))"),
        ("codes(k) + I(codes(k)^2) + codes(h)", "code + I(code**2) + I(h.astype(int))"),
        ("I(flag + (x > 0) - (z > 2))", "I(1 * flag + 1 * (x > 0) - 1 * (z > 2))"),
        ("np.isin(k, [1, 5]) + np.where(k == 2, x, 0)", "I(code % 4 == 1) + I((code == 2) * x)"),
        ("np.where(x > 0, 'up', 'down')", "I(x > 0)"),
    ],
)
def test_formulas_mean_what_they_say(data, ours, theirs):
    model, expected = pr.fit(f"y ~ {ours}", data), logit(f"y ~ {theirs}", data)
    assert_same_fit(model, expected)
    by_code = data[:9].assign(k=data["code"])
    for rows in (data[:9], by_code, {name: list(values) for name, values in data[:9].items()}):
        np.testing.assert_allclose(events(model, rows), expected.predict()[:9], 1e-5)


def test_a_scenario_takes_a_code_or_a_label(data):
    simulation = pr.simulate(pr.fit("y ~ k", data), draws=2, rng=0)
    share = data["y"][data["code"] == 5].mean()
    np.testing.assert_allclose([simulation.expected({"k": k}).estimate for k in (5, "Top")], share)


@pytest.mark.parametrize("label", ["Refused", "Keine Angabe"])
def test_a_code_for_no_answer_is_not_a_number(data, label):
    data.loc[:9, ["age", "code"]] = 99
    labels = {**LABELS, 99: label}
    data["k"] = pd.Categorical(data["code"].map(labels), list(labels.values()))
    data.attrs["value_labels"] = {"age": {99: label}, "k": labels}
    for formula in ("y ~ age", "y ~ ns(age, 2)", "y ~ codes(k)", "age ~ x", "np.log(age) ~ x"):
        with pytest.raises(pr.DataError, match=rf"holds 99 \({label}\)"):
            pr.fit(formula, data, family="linear")
    for right in ("age + I(age == 99)", f"codes(k) + I(k == {label!r})", "k"):
        assert pr.fit(f"y ~ {right}", data).nobs == len(data)
    assert pr.fit("y ~ age + codes(k)", data[10:]).nobs == len(data) - 10
    data.attrs["value_labels"] = {"age": {99: "99 or older"}}
    assert_same_fit(pr.fit("y ~ age", data), logit("y ~ age", data))


def test_a_partly_labelled_number_answers_to_its_label(data):
    data.attrs["value_labels"] = {"code": {2: "Mid"}}
    expected = logit("y ~ code + I(code == 2)", data)
    assert_same_fit(pr.fit("y ~ code + I(code == 'Mid')", data), expected)


def test_labels_that_were_lost_or_recoded_are_not_trusted(data):
    data["k"] = data["k"].cat.rename_categories(str.upper)
    with pytest.raises(pr.DataError, match="never equals a number"):
        pr.fit("y ~ I(k.isin([1, 2]))", data)
    assert_same_fit(pr.fit("y ~ I(k > 'MID')", data), logit("y ~ I(code > 2)", data))


def test_text_codes_answer_too(data):
    data.attrs["value_labels"] = {"g": {"1": "a", "2": "b", "X": "c"}}
    expected = logit("y ~ I(g == 'b') + I(g == 'c')", data)
    assert_same_fit(pr.fit("y ~ I(g == 2) + I(g == 'X')", data), expected)


def test_numbers_and_dates_as_text_are_not_factors_unless_asked(data):
    steps = data["age"] % 13
    days = pd.to_datetime(steps, unit="D")
    for values in ((steps / 2).astype(str), days.astype(str), days.dt.date, days):
        with pytest.raises(pr.DataError, match=r"holds (numbers as text|dates)"):
            pr.fit("y ~ v", data.assign(v=values))
        assert len(pr.fit("y ~ C(v)", data.assign(v=values)).params) == 13


def test_an_interaction_is_no_outcome(data):
    with pytest.raises(pr.DataError, match="is an interaction"):
        pr.fit("y:code ~ x", data)


def test_a_caret_in_quotes_is_text(data):
    data = data.assign(g=data["g"].replace("a", "a^2"), **{"m^2": data["z"]})
    assert_same_fit(
        pr.fit("y ~ I(`m^2`^2) + I(g == 'a^2')", data), logit("y ~ I(z**2) + I(g < 'b')", data)
    )


def fit(right, data):
    return pr.fit(f"y ~ {right}", data)


def mixture(right, data):
    return pr.fit_mixture({"one": f"y ~ {right}", "other": "y ~ z"}, data, rng=0)


def multilevel(right, data):
    return pr.fit_multilevel(f"y ~ {right} + (1 | many)", data)


def bounds(right, data):
    return pr.extreme_bounds("y ~ flag", data, focus=["z", right], size=1)


@pytest.mark.parametrize("entry", [fit, mixture, multilevel, bounds])
@pytest.mark.parametrize(
    ("right", "message"),
    [
        ("age^2", r"write I\(age\*\*2\)"),
        ("age**2", r"write I\(age\*\*2\)"),
        ("np.log(age)^3", r"write I\(np.log\(age\)\*\*3\)"),
        ("{x+z}^2", r"write I\(\(x\+z\)\*\*2\)"),
        ("z^0.5", "For a power"),
        ("(age)^2", "adds nothing"),
        ("C(g, levels=['a', 'b'])", "no level 'c'"),
        ("C(g, Treatment('d'))", "Unknown level 'd'"),
        ("lag(x)", "from other rows"),
        ("I(x.diff())", "from other rows"),
        ("I(k == 'Mud')", "Did you mean 'Mid'"),
        ("np.log(k)", r"write codes\(k\)"),
        ("codes(g)", "has no codes"),
        ("I(g == 2)", "never equals a number"),
    ],
)
def test_every_entry_point_refuses_what_is_not_meant(data, entry, right, message):
    with pytest.raises(pr.DataError, match=message):
        entry(right, data)


def test_rows_without_a_value_do_not_shape_the_design(data):
    with pytest.warns(pr.FitWarning, match="no value in") as caught:
        model = pr.fit("y ~ np.sqrt(x) + center(age)", data)
    assert len(caught) == 1
    assert_same_fit(model, logit("y ~ np.sqrt(x) + center(age)", data[data["x"] >= 0]))


def peak_bytes(call):
    tracemalloc.start()
    try:
        call()
        return tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


@pytest.fixture(scope="module")
def large():
    rng = np.random.default_rng(0)
    sizes = {"y": 2, "f": 500, "g": 50, "h": 3, "x": 99}
    return pd.DataFrame({name: rng.integers(size, size=100_000) for name, size in sizes.items()})


def test_factors_are_never_expanded(large):
    assert peak_bytes(lambda: build("C(f) * C(h) + C(f):x + C(g)", large)) < 30e6


def test_the_size_limits_come_before_the_design(large, monkeypatch):
    def refuse(formula, message):
        with pytest.raises(pr.DataError, match=message):
            pr.fit(formula, large)

    assert peak_bytes(lambda: refuse("y ~ C(f) * C(g)", "25,000 parameters")) < 30e6
    monkeypatch.setattr("pseudor2.models.formula.MOST_BYTES", 2**28)
    assert peak_bytes(lambda: refuse("y ~ C(f, Sum)", "would take")) < 30e6
