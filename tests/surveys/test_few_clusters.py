"""A survey's tests are R's where those hold, and are corrected where they do not."""

import runpy
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import pseudor2 as pr
from pseudor2.core.few_clusters import between_clusters
from pseudor2.core.leverage import effective_df

LEVEL = runpy.run_path(str(Path(__file__).parents[2] / "benchmarks" / "level_surveys.py"))
DESIGN = pr.Survey(weights="w", strata="stratum", clusters="psu")


def every_p(people, formula, small_sample):
    model = pr.fit(formula, people, survey=replace(DESIGN, small_sample=small_sample))
    joint = pr.compare(model.refit(drop=list(model.terms)), model).tests
    return [
        pr.wald_test(model, list(model.terms)).p,
        pr.anova(model)["x"].p,
        pr.fitstat(model).lr_p,
        joint.lr_p[0],
        joint.bic_difference[0],
    ]


@pytest.mark.parametrize(
    ("formula", "corrected"),
    [("y ~ x + age", False), ("y ~ x + z", True), ("y ~ x + C(age // 5)", True)],
)
def test_the_default_follows_the_predictors(people, formula, corrected):
    people["x"] = people.x.to_numpy()[::-1]  # so that no p is near 0
    default = every_p(people, formula, None)
    assert default == pytest.approx(every_p(people, formula, corrected))
    assert default != pytest.approx(every_p(people, formula, not corrected))


def test_the_shares_between_clusters_ignore_how_columns_are_mixed(people):
    columns = people[["x", "z", "age"]]
    means = columns.groupby(people.g).transform("mean")
    expected = np.trace(np.linalg.solve(columns.cov(), means.cov()))
    for formula in ("y ~ x + z + age", "y ~ x + I(x + z / 100) + age"):
        found = between_clusters(pr.fit(formula, people, survey=DESIGN).fits)
        assert found.marked
        assert found.total == pytest.approx(expected, rel=1e-3)


def test_a_stratum_of_two_clusters_counts_as_one(people):
    people["pair"] = people.g // 2
    model = pr.fit("y ~ 1", people, survey=pr.Survey(weights="w", strata="pair", clusters="g"))
    variances = (people.w**2.0).groupby(people.pair).sum()
    expected = variances.sum() ** 2 / (variances**2).sum()
    assert effective_df(model.fits, np.ones((1, 1, 1))) == pytest.approx(expected)


@pytest.mark.parametrize("family", LEVEL["FAMILIES"])
@pytest.mark.parametrize("design", [(40, 5, 0, 0.0, 5), (16, 0, 9, 0.0, 9)])
def test_levels_with_strata_and_informative_weights(family, design):
    found = LEVEL["surveys"](family, design, 150, np.random.default_rng(0))
    assert not any(found[name] > 0.11 for name in ("t", "LR", "Wald", "overall"))  # 8% and noise
    assert found["LR"] == found["overall"]
    assert found["BIC"] < 0.02


def test_more_slopes_than_degrees_of_freedom_stay_usable():
    rng, g = np.random.default_rng(0), np.repeat(np.arange(16), 200)
    data = pd.DataFrame({"stratum": g // 2, "psu": g, "w": rng.uniform(1, 2, len(g))})
    data["f"], data["x"] = rng.integers(6, size=len(g)), rng.normal(size=len(g))
    data["y"] = np.digitize(data.f / 3 + rng.logistic(size=len(g)), [0, 1.5])
    model = pr.fit("y ~ C(f) + x", data, family="multinomial", survey=DESIGN)
    stats, terms = pr.fitstat(model), pr.anova(model)
    assert (stats.design_df, stats.lr_df, model.df) == (8, 12, 8)
    assert max(stats.lr_p, terms["C(f)"].p) < 1e-4 < terms["x"].p
    assert stats.effective_params == pytest.approx(12, rel=0.35)
    assert stats.bic_prime < 0


def test_keeping_the_formulas_of_r_brings_a_note_where_they_mislead(people):
    for choice in (None, False):
        model = pr.fit("y ~ x + z", people, survey=replace(DESIGN, small_sample=choice))
        assert ("too few" in " ".join(pr.fitstat(model).notes)) == (choice is False)


def test_absorbed_factors_leave_the_slopes_testable(people):
    options = {"family": "poisson", "cluster": "g"}
    absorbed = [pr.fit(f, people, absorb="level", **options) for f in ("age ~ x", "age ~ x + z")]
    written = [pr.fit(f"age ~ C(level) + {f}", people, **options) for f in ("x", "x + z")]
    found = pr.compare(absorbed).tests.lr_p[0]
    assert found == pytest.approx(pr.compare(written).tests.lr_p[0], abs=0.03)
    assert found == pytest.approx(pr.anova(absorbed[1])["z"].p)


def test_the_table_states_the_degrees_of_freedom_that_its_tests_use(anes):
    anes["unit"] = np.arange(len(anes)) % 30
    model = pr.fit("vote ~ age + unit", anes, survey=pr.Survey(clusters="unit"))
    assert model.df < 29 and f"t tests {model.df:g} degrees" in str(model)
    assert "t tests" not in str(pr.fit("vote ~ age", anes, cluster="unit"))


@pytest.mark.parametrize(
    ("formula", "small_sample", "told"),
    [("y ~ x + z", None, 1), ("y ~ x + age", None, 0), ("y ~ x + z", True, 0)],
)
def test_an_automatic_correction_is_named_once(people, formula, small_sample, told):
    model = pr.fit(formula, people, survey=replace(DESIGN, small_sample=small_sample))
    aic = pr.fitstat(model, measures=["aic"])
    for result in [model, pr.anova(model), pr.wald_test(model, "x"), pr.fitstat(model), aic]:
        assert str(result).count("small_sample=False") == told


def test_a_comparison_names_the_correction(people):
    model = pr.fit("y ~ x + z", people, survey=DESIGN)
    assert str(pr.compare(model.refit(drop=["z"]), model)).count("small_sample=False") == 1


def test_aic_scales_the_weights_over_the_rows_used(people):
    """R's svyglm scales them over the incomplete rows too, which only rescales the criterion."""
    gaps = people.assign(x=people.x.mask((people.w > people.w.median()) & (people.age % 2 < 1)))
    found = pr.fitstat(pr.fit("y ~ x", gaps, survey=DESIGN), measures=["aic", "effective_params"])
    used = gaps.dropna(subset="x")
    chances = pr.fit("y ~ x", used, weights="w", weight_type="sampling").predict().to_numpy()
    loglik = np.log(chances[np.arange(len(used)), used.y.astype(int)]) @ (used.w / used.w.mean())
    assert len(used) < len(gaps)
    assert found.aic == pytest.approx(-2 * loglik + 2 * found.effective_params)
