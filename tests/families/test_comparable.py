"""Which families may be set against each other, and by which test."""

import numpy as np
import pytest
import statsmodels.api as sm
from scipy import stats

import pseudor2 as pr


@pytest.fixture(scope="module")
def voters():
    data = sm.datasets.anes96.load_pandas().data
    return data.assign(town=np.arange(len(data)) % 40, shift=data["age"] / 100)


@pytest.mark.parametrize("plain", ["poisson", "negative_binomial"])
@pytest.mark.parametrize("test", ["vuong", "clarke"])
def test_plain_counts_are_nested_in_inflated_ones(voters, plain, test):
    small = pr.fit("TVnews ~ age", voters, family=plain)
    large = pr.fit("TVnews ~ age + educ", voters, family="negative_binomial", inflation="~ age")
    with pytest.raises(pr.ModelError, match="second model is nested"):
        pr.nonnested_test(large, small, test=test)
    assert pr.compare(small, large).tests["lr_p"].isna().all()


@pytest.mark.parametrize("formula, part", [("age", "hurdle"), ("educ", "inflation")])
def test_other_two_part_models_are_not(voters, formula, part):
    plain = pr.fit("TVnews ~ age", voters, family="poisson")
    rival = pr.fit(f"TVnews ~ {formula}", voters, family="poisson", **{part: "~ age"})
    assert pr.nonnested_test(plain, rival).preferred() == "second"


def test_adjacent_categories_are_nested_in_the_multinomial(voters):
    def both(**options):
        return [
            pr.fit("PID ~ age + educ", voters, family="adjacent_category", **options),
            pr.fit("PID ~ age + educ", voters, family="multinomial", base=3, **options),
        ]

    small, large = both()
    test = pr.compare(small, large).tests.iloc[0]
    assert test["lr_p"] == pytest.approx(stats.chi2.sf(2 * (large.loglik - small.loglik), 10))
    with pytest.raises(pr.ModelError, match="first model is nested"):
        pr.nonnested_test(small, large)
    assert 0 < pr.compare(both(cluster="town")).tests["lr_p"].iloc[0] < 1
    assert pr.compare(both(offset="shift")).tests["lr_p"].isna().all()


@pytest.mark.parametrize(
    "rival", [{"family": "linear"}, {"family": "tobit", "left": 0, "right": 7}]
)
@pytest.mark.parametrize("judge", [pr.compare, pr.nonnested_test])
def test_models_must_censor_the_same_rows(voters, rival, judge):
    tobit = pr.fit("TVnews ~ educ", voters, family="tobit", left=0)
    other = pr.fit("TVnews ~ age", voters, **rival)
    with pytest.raises(pr.DataError, match="unit would pick the winner"):
        judge(tobit, other)
    pr.regression_table([tobit, other])
    judge(tobit, pr.fit("TVnews ~ age", voters, family="tobit", left=0, right=8))


def test_a_limit_that_no_row_reaches_is_refused(voters):
    formula = "np.log(TVnews + 0.1) ~ age"
    with pytest.raises(pr.DataError, match=r"No row is censored at -2\.303.*from -2\.302585"):
        pr.fit(formula, voters, family="tobit", left=-2.303)
    model = pr.fit(formula, voters, family="tobit", left=np.log(0.1))
    assert f"{(voters['TVnews'] == 0).sum()} observations are left-censored" in str(model)
