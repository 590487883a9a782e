"""What a hypothesis may be called, and tests of terms against fits by hand."""

import pytest
import statsmodels.api as sm
import statsmodels.formula.api as smf
from scipy import stats
from statsmodels.miscmodels.ordinal_model import OrderedModel

import pseudor2 as pr
from pseudor2.errors import OptionError


@pytest.fixture(scope="module")
def anes():
    data = sm.datasets.anes96.load_pandas().data
    return data.assign(race=data.educ // 3, party=(data.PID // 2.5).astype(int), age=data.age / 50)


@pytest.mark.parametrize("fit", [pr.fit, lambda *given: smf.logit(*given).fit(disp=0)])
def test_a_variable_stands_for_its_only_form(anes, fit):
    model = fit("vote ~ C(race) * age + I(income**2) + I(income**3)", anes)
    for short, full in [("race", "C(race)"), ("age:race", "C(race):age")]:
        assert pr.wald_test(model, short).p == pr.wald_test(model, full).p
    assert list(pr.anova(model, terms="race").tests) == ["C(race)"]
    with pytest.raises(OptionError, match="income"):
        pr.wald_test(model, "income")


def test_a_bare_sum_is_refused_and_other_arithmetic_is_not(anes):
    model = pr.fit("vote ~ C(race) + age + income", anes)
    for text in ["age + income", "race + age", "C(race) + age + income", "age = 0, age + income"]:
        with pytest.raises(OptionError, match="joint test or a test of the sum"):
            pr.wald_test(model, text)
    for text in ["age - income", "age + 2 * income", "age - 1", "age + 1", "1 + age"]:
        assert pr.wald_test(model, text).p == pr.wald_test(model, f"{text} = 0").p


@pytest.mark.parametrize("family", ["ordinal", "multinomial"])
def test_anova_agrees_with_fits_by_hand(anes, family):
    def by_hand(terms):
        formula = "party ~ " + " + ".join(terms)
        if family == "multinomial":
            return smf.mnlogit(formula, anes).fit(disp=0)
        return OrderedModel.from_formula(formula, anes, distr="logit").fit(method="newton", disp=0)

    terms = ["C(race)", "age", "selfLR", "age:selfLR"]
    found = pr.anova(pr.fit("party ~ " + " + ".join(terms), anes, family=family))
    for term in terms:
        kept = terms[:3] if term in ("age", "selfLR") else terms
        large, small = by_hand(kept), by_hand([t for t in kept if t != term])
        chi2, df = 2 * (large.llf - small.llf), large.params.size - small.params.size
        assert (found[term].statistic, found[term].df) == pytest.approx((chi2, df), abs=1e-4)
        assert found[term].p == pytest.approx(stats.chi2.sf(chi2, df), rel=1e-3)
