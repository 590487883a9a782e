"""What other libraries let pass, though their user meant something else."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
import statsmodels.formula.api as smf
from statsmodels.miscmodels.ordinal_model import OrderedModel

import pseudor2 as pr

pytestmark = pytest.mark.filterwarnings("ignore:The inplace keyword")  # pyfixest's

ANES = sm.datasets.anes96.load_pandas().data.astype(int)


SLIPS = [
    ("age + I(age^2)", r"write I\(age\*\*2\)"),
    ("age + I((age - 40) ^ 2)", "exclusive or"),
    ("age + age^2", r"I\(age\*\*2\)"),
    ("age + age**2", r"I\(age\*\*2\)"),
    ("age + age:age", r"I\(age\*\*2\)"),
    ("np.log(age)**2", r"I\(np.log\(age\)\*\*2\)"),
    ("age - educ", "To subtract it"),
]


@pytest.mark.parametrize(("terms", "words"), SLIPS)
def test_arithmetic_that_was_not_fitted_is_refused(terms, words):
    with pytest.raises(pr.DataError, match=words):
        pr.fitstat(smf.logit(f"vote ~ {terms}", ANES).fit(disp=0))


@pytest.mark.parametrize("terms", ["age + I(age^2)", "age + age^2"])
def test_so_it_is_in_other_libraries(terms):
    pyfixest, glum = pytest.importorskip("pyfixest"), pytest.importorskip("glum")
    formula = f"vote ~ {terms}"
    with pytest.raises(pr.DataError, match=r"I\(age\*\*2\)"):
        pr.fitstat(pyfixest.feols(formula, ANES))
    with pytest.raises(pr.DataError, match=r"I\(age\*\*2\)"):
        pr.fitstat(glum.GeneralizedLinearRegressor(formula=formula).fit(ANES), ANES)


@pytest.mark.parametrize(
    "terms",
    [
        "(age + educ)**2 + I(np.log(age)**2) + I(age**2)",
        "np.bitwise_xor(age, 2) + I((age > 40) ^ (educ > 3))",
        "Q('age^2') + age * educ - educ - 1",
        "age > 40",
    ],
)
def test_what_was_meant_passes(terms):
    data = ANES.assign(**{"age^2": ANES["age"] ** 2})
    result = smf.logit(f"vote ~ {terms}", data).fit(disp=0)
    assert pr.fitstat(result).loglik == pytest.approx(result.llf)


def test_a_code_for_no_answer_in_an_ordinal_outcome():
    def fitted(y):
        return OrderedModel(y, ANES[["selfLR"]]).fit(method="newton", disp=0)

    y = (ANES["PID"] // 3).mask(ANES.index % 20 == 0, 99)
    ordered = y.astype(pd.CategoricalDtype(ordered=True))
    worded = ordered.cat.rename_categories(["low", "mid", "high", "Refused"])
    for outcome, stray in (y, 99), (ordered, 99), (worded, "Refused"):
        with pytest.raises(pr.DataError, match=f"holds '?{stray}"):
            pr.fitstat(fitted(outcome))
        with pytest.raises(pr.DataError, match=f"holds {stray}"):
            pr.fit("y ~ selfLR", ANES.assign(y=outcome), family="ordinal")
    assert pr.fitstat(fitted(ordered.cat.codes)).loglik == pytest.approx(fitted(y).llf)


def test_a_labelled_code_for_no_answer_in_a_predictor():
    data = ANES.assign(age=ANES["age"].mask(ANES.index % 20 == 0, 999))
    data.attrs["value_labels"] = {"age": {999: "Refused"}}
    with pytest.raises(pr.DataError, match=r"999 \(Refused\)"):
        pr.fitstat(smf.logit("vote ~ age", data).fit(disp=0))
    assert pr.fitstat(smf.logit("vote ~ age + I(age == 999)", data).fit(disp=0)).nobs == 944
    assert (
        pr.fitstat(smf.logit("vote ~ age", data, subset=data["age"] < 999).fit(disp=0)).nobs == 896
    )
    assert pr.fitstat(smf.logit("vote ~ C(educ)", data).fit(disp=0)).nobs == 944


@pytest.mark.filterwarnings("ignore:cov_type not fully supported")
def test_a_summary_adds_the_errors_of_sampling_weights():
    weights = np.random.default_rng(0).uniform(500, 5000, len(ANES))
    model = smf.glm("vote ~ selfLR", ANES, family=sm.families.Binomial(), freq_weights=weights)
    text = pr.summary(model.fit(cov_type="HC1")).as_text()
    right = pr.fit("vote ~ selfLR", ANES, weights=weights).se["selfLR"]
    assert f"{right:.4f}" in text.partition("design-based errors")[2]


TYPED = ANES.assign(
    byte=ANES["age"].astype("int8"),
    rung=ANES["income"].astype("int8"),
    gappy=ANES["age"].mask(ANES.index % 9 == 0),
    flag=ANES["educ"] // 5,
)


def fitted_by(library, formula):
    if library == "statsmodels":
        return (smf.ols(formula, TYPED).fit(),)
    if library == "pyfixest":
        return (pytest.importorskip("pyfixest").feols(formula, TYPED),)
    glum = pytest.importorskip("glum")
    return glum.GeneralizedLinearRegressor(formula=formula, alpha=0).fit(TYPED), TYPED


@pytest.mark.parametrize("library", ["statsmodels", "pyfixest", "glum"])
@pytest.mark.parametrize(
    ("formula", "words"),
    [
        ("PID ~ I(1 * (gappy > 40))", "kept 105 rows"),
        ("I(1.0 * (gappy > 40)) ~ educ", "kept 105 rows"),
        ("PID ~ I(byte**2 / 100)", "overflowed"),
        ("PID ~ np.square(byte)", "overflowed"),
        ("PID ~ I(1 * ((age > 40) + (educ > 3)))", "To count"),
    ],
)
def test_values_that_their_type_has_changed(library, formula, words):
    with pytest.raises(pr.DataError, match=words):
        pr.fitstat(*fitted_by(library, formula))


def test_the_bits_of_an_integer_turned_over():
    with pytest.raises(pr.DataError, match="-1 and -2"):
        pr.fitstat(*fitted_by("statsmodels", "PID ~ I(~flag)"))


def test_an_interaction_is_refused_only_where_it_overflowed():
    with pytest.raises(pr.DataError, match="overflowed"):
        pr.fitstat(*fitted_by("pyfixest", "PID ~ byte:rung"))
    (result,) = fitted_by("statsmodels", "PID ~ byte:rung")
    assert pr.fitstat(result).loglik == pytest.approx(
        pr.fit("PID ~ age:income", ANES, family="linear").loglik
    )


@pytest.mark.parametrize(
    "terms",
    [
        "I(gappy.fillna(0) > 40) + I(byte + 1) + I(-rung * 0.5) + I(~(age > 60))",
        "gappy + I(gappy > 40) + I((age > 40) * (educ > 3)) + I((age > 70) + (age < 30))",
    ],
)
def test_types_that_did_no_harm_pass(terms):
    (result,) = fitted_by("statsmodels", f"PID ~ {terms}")
    assert pr.fitstat(result).loglik == pytest.approx(result.llf)
