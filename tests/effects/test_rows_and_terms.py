"""Conditions that pick the rows, and terms whose meaning a formula leaves open."""

import numpy as np
import pytest
import statsmodels.formula.api as smf

import pseudor2 as pr


def test_where_takes_the_conditions_that_fit_takes(anes):
    anes.loc[::7, "income"] = np.nan
    model, mask = pr.fit("vote ~ selfLR + income", anes), anes["age"] > 50
    for method in (
        lambda where: pr.marginal_effects(model, where=where),
        lambda where: pr.simulate(model, where=where, draws=100, rng=0).expected({"selfLR": 4}),
    ):
        assert method("age > 50").to_frame().equals(method(mask).to_frame())


@pytest.mark.parametrize("term", ["I(anes.age ** 2)", "np.log(anes['age'])"])
def test_a_variable_taken_from_outside_the_data_is_refused(anes, term):
    formula = f"vote ~ age + {term}"
    for model in (pr.fit(formula, anes), smf.logit(formula, anes).fit(disp=0)):
        with pytest.raises(pr.DataError, match="'age'"):
            pr.marginal_effects(model)


def test_true_and_false_are_a_factor(anes):
    anes["old"] = anes["age"] > 50
    interactions = ("old:selfLR", "old / selfLR", "old:C(educ > 4)", "selfLR + old:selfLR")
    for right in ("old", "old * selfLR", *interactions):
        own, factor = (pr.fit(f"vote ~ {r}", anes) for r in (right, right.replace("old", "C(old)")))
        assert not own.notes and own.loglik == pytest.approx(factor.loglik)
