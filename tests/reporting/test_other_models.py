"""Multilevel, Bayesian and mixture fits in the reports."""

import numpy as np
import pytest
from scipy import stats

import pseudor2 as pr

pytestmark = pytest.mark.filterwarnings("ignore::pseudor2.FitWarning")


def test_a_variance_is_tested_on_the_boundary(voters):
    pooled = pr.fit("vote ~ selfLR", voters)
    formulas = ["vote ~ selfLR + (1 | income)", "vote ~ selfLR + age + (1 | educ)"]
    by_income, by_educ = (pr.fit_multilevel(f, voters, method="ml") for f in formulas)
    tests = pr.compare(pooled, by_income, by_educ).tests
    chi2 = 2 * (pr.fitstat(by_income, measures="loglik").loglik - pooled.loglik)
    assert tests["lr_p"][0] == pytest.approx(stats.chi2.sf(chi2, 1) / 2)
    assert "not nested" in tests["note"][1]


def test_a_bayesian_fit_has_no_stars_and_no_test(voters):
    formula = "vote ~ selfLR + (1 | income)"
    model = pr.fit_multilevel(formula, voters, method="bayes", draws=100, chains=2, rng=0)
    text = pr.regression_table(model, stars=True).to_text()
    assert all(part in text for part in ("WAIC", "SD of intercept", "posterior means"))
    assert not any(part in text for part in ("*", "n/a", "BIC"))
    assert "Bayesian" in pr.compare(pr.fit("vote ~ selfLR", voters), model).tests["note"][0]


def test_a_mixture_has_a_column_for_each_equation(voters):
    theories = {"a": "TVnews ~ age", "b": "TVnews ~ educ"}
    mixture = pr.fit_mixture(theories, voters, family="poisson", starts=2, rng=0)
    table = pr.regression_table(mixture, exponentiate=True)
    assert [c.ratio for c in table.columns] == [*["incidence-rate ratios"] * 2, "odds ratios"]
    test = pr.compare(pr.fit("TVnews ~ age", voters, family="poisson"), mixture).tests.iloc[0]
    assert np.isnan(test["lr_p"])
    assert test["favours"] == "(2)"
