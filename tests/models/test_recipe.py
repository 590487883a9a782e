"""The design for new rows, from either formula engine."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
import statsmodels.formula.api as smf
from statsmodels import formula
from statsmodels.miscmodels.ordinal_model import OrderedModel

import pseudor2 as pr
from pseudor2.adapters.registry import as_model

OPTIONS = getattr(formula, "options", None)  # statsmodels 0.14 has none


@pytest.fixture
def data(anes):
    anes["sex"] = np.where(np.arange(len(anes)) % 2, "m", "f")
    anes["old"] = anes["age"] > 50
    anes["band"] = pd.Categorical(anes["educ"].astype(int) // 3 * 10, [20, 10, 0])
    anes["my age"] = anes["age"]
    anes["school"] = anes["educ"].astype(int)
    anes.loc[::7, "age"] = np.nan
    return anes.set_axis(np.arange(len(anes))[::-1] + 100)


@pytest.fixture(params=["pseudor2", "patsy", "formulaic"])
def fit(request, data):
    """Fit with one engine, and leave statsmodels set to the other."""
    engine = request.param
    if engine == "formulaic" and OPTIONS is None:
        pytest.skip("statsmodels 0.14 has only patsy")
    before = getattr(OPTIONS, "formula_engine", None)

    def fit(right):
        if engine == "pseudor2":
            return pr.fit(f"vote ~ {right}", data)
        if OPTIONS is not None:
            OPTIONS.formula_engine = engine
        result = smf.logit(f"vote ~ {right}", data).fit(disp=0)
        if OPTIONS is not None:
            OPTIONS.formula_engine = "patsy" if engine == "formulaic" else "formulaic"
        return result

    yield fit
    if OPTIONS is not None:
        OPTIONS.formula_engine = before


@pytest.mark.parametrize(
    "right",
    [
        "1",
        "center(income) + I(center(income)**2) + standardize(educ) + age",
        "bs(income, df=4) + np.log(age)",
        "sex * age + C(educ) + old",
        "0 + party + sex:age",
        "C(school, Treatment(3)) + C(sex, Sum)",
        "band + I(sex == 'm') + C(age > 40) + age",
        "Q('my age') + C(old) + I(party > 'dem')",
        "C(school):age + I(school**2)",
    ],
)
def test_single_plain_rows_are_rebuilt_exactly(fit, data, right):
    model = as_model(fit(right))
    source, X = model.source, model.sample.design.dense()[0]
    rows = data.iloc[source.positions]
    np.testing.assert_allclose(source.design(rows).dense()[0], X, atol=1e-12)
    for at in (3, 500):
        plain = {name: [value] for name, value in rows.iloc[at].to_dict().items()}
        np.testing.assert_allclose(source.design(plain).dense()[0, :, 0], X[:, at], atol=1e-12)
    few = rows.iloc[[3]].astype({"sex": "category", "school": float})  # a Categorical of one level
    np.testing.assert_allclose(source.design(few).dense()[0, :, 0], X[:, 3], atol=1e-12)
    fitted = model.fits.probability.mean()
    unchanged = {name: lambda values: values for name in source.variables}
    assert pr.simulate(model, draws=2).expected(unchanged).estimate[0] == pytest.approx(fitted)


def test_terms_are_the_same_from_every_engine(fit):
    source = as_model(fit("sex * age + C(school) + bs(income, df=4)")).source
    terms = {term.name: term for term in source.terms}
    assert {name: len(term.columns) for name, term in terms.items()} == {
        "sex": 1,
        "age": 1,
        "sex:age": 1,
        "C(school)": 6,
        "bs(income, df=4)": 4,
    }
    assert terms["sex:age"].factors == {"sex", "age"}
    assert all(source.columns[j].startswith("C(school)[") for j in terms["C(school)"].columns)
    assert sorted(j for term in source.terms for j in term.columns) == list(range(1, 14))


def test_levels_and_dependences(fit):
    source = as_model(fit("sex * age + C(school) + band:income + C(TVnews > 0) + old")).source
    assert source.levels == {
        "sex": ("f", "m"),
        "school": (1, 2, 3, 4, 5, 6, 7),
        "band": (20, 10, 0),
        "old": (False, True),
    }
    reads = dict(zip(source.columns, source.reads, strict=True))
    assert reads["Intercept"] == set() and reads["sex[T.m]:age"] == {"sex", "age"}


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"sex": "x"}, "no level 'x'"),
        ({"educ": 4.57}, "no level 4.57"),
        ({"age": np.nan}, "missing values"),
        ({"income": -1}, "no finite value"),
        ({"age": "forty"}, "Cannot build"),
    ],
)
def test_rows_are_never_dropped_or_recoded(fit, data, change, message):
    source = as_model(fit("sex + C(educ) + age + np.log(income)")).source
    rows = data.iloc[1:3]
    with pytest.raises(pr.DataError, match=message):
        source.design(pd.concat([rows, rows.iloc[:1].assign(**change)]))
    with pytest.raises(pr.DataError, match="lack 'sex'"):
        source.design(rows.drop(columns="sex"))


@pytest.mark.parametrize(
    "term",
    ["I(educ - educ.mean())", "I(income > np.median(income))", "I(income / income.max())"],
)
def test_terms_that_depend_on_the_sample_are_refused(fit, data, term):
    with pytest.raises(pr.DataError, match="depends on the whole sample"):
        as_model(fit(term)).source.design(data.iloc[:1])


def test_a_spline_stops_at_its_bounds(fit):
    with pytest.raises(pr.DataError, match="B-spline has no value beyond"):
        as_model(fit("bs(income, df=4)")).source.design({"income": [99]})


def test_functions_that_formulaic_forgets_can_be_passed(data):
    if OPTIONS is None:
        pytest.skip("statsmodels 0.14 has only patsy")

    def fitted():
        def decades(age):
            return age // 10

        return smf.logit("vote ~ decades(age)", data).fit(disp=0), decades

    before, OPTIONS.formula_engine = OPTIONS.formula_engine, "formulaic"
    try:
        result, function = fitted()
    finally:
        OPTIONS.formula_engine = before
    with pytest.raises(pr.DataError, match="context="):
        pr.simulate(result).expected({"age": 45})
    found = pr.simulate(result, context={"decades": function}).expected({"age": 45})
    assert found.estimate[0] == pytest.approx(1 / (1 + np.exp(-result.params @ [1, 4])))


def test_an_ordered_model_drops_its_intercept(data):
    result = OrderedModel.from_formula("party ~ sex + educ", data).fit(method="bfgs", disp=0)
    design = as_model(result).source.design({"sex": ["m"], "educ": [3]})
    assert design.dense()[0].T.tolist() == [[1, 3]]


def test_array_fits_match_columns_by_name(anes):
    result = sm.Logit(anes["vote"], sm.add_constant(anes[["age", "educ"]])).fit(disp=0)
    design = as_model(result).source.design(pd.DataFrame({"educ": [3], "age": [40]}))
    assert design.dense()[0].T.tolist() == [[1, 40, 3]]


def test_a_part_of_a_formula_builds_its_columns_as_the_whole_does():
    rng = np.random.default_rng(0)
    data = pd.DataFrame(
        {"y": rng.integers(2, size=90), "x": rng.normal(size=90), "g": [*"abc"] * 30}
    )
    source = pr.fit("y ~ g * x + I(x**2)", data).source
    for columns in ([1, 2], [3, 4], [3, 5, 6], [1, 2]):
        whole = source.design(data[:2]).dense()[:, columns]
        assert np.array_equal(source.only(columns).design(data[:2]).dense(), whole)
    with pytest.raises(pr.DataError, match="'d'"):
        source.only([1, 2]).design(data.assign(g="d"))
