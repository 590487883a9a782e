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


def test_a_linear_mixture_lists_the_scale_of_each_theory(voters):
    theories = {"a": "income ~ age", "b": "income ~ educ"}
    mixture = pr.fit_mixture(theories, voters, family="linear", starts=2, rng=0)
    scales = pr.regression_table(mixture).to_frame().query("kind == 'scale'")
    assert list(scales["equation"]) == ["a", "b"]


def test_a_predictor_of_few_groups_gets_the_test_of_their_means():
    rng, g = np.random.default_rng(0), np.repeat(np.arange(8), 20)
    z, x = rng.normal(size=8), rng.normal(size=160)
    data = {"g": g, "z": z[g], "x": x, "y": (z + rng.normal(size=8))[g] + rng.normal(size=160)}
    empty, between, within = (
        pr.fit_multilevel(f"y ~ {terms} + (1 | g)", data, family="linear", method="ml")
        for terms in ("1", "z", "z + x")
    )
    tests = pr.compare(empty, between, within).tests
    exact = stats.linregress(z, data["y"].reshape(8, 20).mean(axis=1)).pvalue
    assert tests["lr_p"][0] == pytest.approx(exact, rel=0.05)
    assert tests["lr_p"][1] == pytest.approx(stats.chi2.sf(tests["lr_chi2"][1], 1))
