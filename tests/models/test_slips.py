"""Input that would give another model than was meant is read rightly or refused."""

import numpy as np
import pandas as pd
import pytest

import pseudor2 as pr


@pytest.mark.parametrize(
    "code",
    [
        "np.add(age > 40, educ > 3)",
        "I((age > 40).add(educ > 3))",
        "np.add(1 * (age > 40), educ > 3)",
    ],
)
def test_functions_add_truths_as_the_operator_does(anes, code):
    expected = pr.fit("vote ~ I((age > 40) + (educ > 3))", anes).loglik
    assert pr.fit(f"vote ~ {code}", anes).loglik == pytest.approx(expected)


def test_a_term_is_not_crossed_with_a_number(anes):
    with pytest.raises(pr.DataError, match=r"I\(age \* 2\)"):
        pr.fit("vote ~ age:2", anes)


@pytest.mark.parametrize("labelled", [True, False])
def test_predict_refuses_a_code_for_no_answer(anes, labelled):
    data, new = anes.copy(), pd.DataFrame({"age": [30, 999]})
    data.attrs = {"value_labels": {"age": {999: "Refused"}}}
    new.attrs = data.attrs if labelled else {}
    model = pr.fit("vote ~ age", data)
    assert len(model.predict(new[:1])) == 1
    for rows in (new, new[1:], {"age": [999]}):
        with pytest.raises(pr.DataError, match="Refused"):
            model.predict(rows)


@pytest.mark.parametrize(
    "call",
    [
        lambda d, **o: pr.fit("vote ~ age", d, **o),
        lambda d, **o: pr.fitstat(pr.fit("vote ~ age", d), **o),
        lambda d, **o: pr.extreme_bounds("vote ~ age", d, focus=["educ", "PID"], size=1, **o),
        lambda d, **o: pr.fit_multilevel("vote ~ age + (1 | educ)", d, method="ml", **o),
        lambda d, **o: pr.fit_mixture({"a": "vote ~ age", "b": "vote ~ educ"}, d, **o),
    ],
)
def test_a_weight_type_needs_weights(anes, call):
    with pytest.raises(pr.OptionError, match="there are none"):
        call(anes, weight_type="frequency")


@pytest.mark.parametrize("gaps", [0, 20])
def test_statsmodels_weights_in_another_order_are_refused(anes, gaps):
    import statsmodels.api as sm

    data = anes.assign(age=anes["age"].where(np.arange(len(anes)) >= gaps))

    def fitted(weights):
        family = sm.families.Binomial()
        return sm.GLM.from_formula("vote ~ age", data, family=family, freq_weights=weights).fit()

    for weights in (data["w"], data["w"] + 10):
        pr.fitstat(fitted(weights))
    with pytest.raises(pr.DataError, match="'w' in another order"):
        pr.fitstat(fitted(data["w"].sort_values()))


@pytest.mark.parametrize("rest", ["", " | educ"])
def test_pyfixest_effects_are_against_the_reference_level(anes, rest):
    pf = pytest.importorskip("pyfixest")
    fit = pf.feols(f"selfLR ~ age + i(party, ref='ind'){rest}", anes)
    effects = pr.marginal_effects(fit, variables="party")
    assert effects.estimate == pytest.approx(fit.coef()[["party::dem", "party::rep"]].to_numpy())
