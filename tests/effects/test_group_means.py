"""Averages over small groups, whose effects the data leave in doubt."""

import numpy as np
import pandas as pd
import pytest
from scipy import special

import pseudor2 as pr

pytestmark = pytest.mark.filterwarnings("ignore::pseudor2.FitWarning")
BAYES = {"method": "bayes", "draws": 200, "rng": 0}


@pytest.fixture(scope="module")
def triples():
    rng, g = np.random.default_rng(0), np.arange(900) // 3
    x, h = rng.normal(size=900), rng.integers(20, size=900)
    latent = x - 2 + rng.normal(0, 2, 300)[g] + rng.logistic(size=900)
    frame = pd.DataFrame({"x": x, "g": g, "h": h, "top": g // 15, "y": (latent > 0) * 1})
    return frame.assign(rank=np.digitize(latent, [-1, 1]), third=g % 3)


@pytest.fixture(scope="module")
def model(triples):
    return pr.fit_multilevel("y ~ x + (1 | g)", triples, method="ml")


def test_means_match_the_exact_conditional_ones(triples, model):
    (a, b, sd), grid = model.params, np.linspace(-8, 8, 201)
    chances = special.expit((a + b * triples[["x"]].to_numpy()) + sd * grid)
    rows = np.where(triples[["y"]] == 1, chances, 1 - chances)
    masses = rows.reshape(300, 3, -1).prod(axis=1) * np.exp(-(grid**2) / 2)
    masses = (masses / masses.sum(axis=1, keepdims=True)).repeat(3, axis=0)
    slopes = (masses * b * chances * (1 - chances)).sum(axis=1)
    assert pr.marginal_effects(model).estimate[0] == pytest.approx(slopes.mean(), rel=0.02)
    by_third = pr.marginal_effects(model, by="third").estimate
    np.testing.assert_allclose(by_third, pd.Series(slopes).groupby(triples["third"]).mean(), 0.02)
    low = (masses * special.expit(a - b + sd * grid)).sum(axis=1)
    for where, kept in ((None, slice(None)), ("third == 0", triples["third"] == 0)):
        sim = pr.simulate(model, where=where, rng=0)
        for found in (sim.expected({"x": -1}), sim.whole_sample({"x": -1})):
            assert found.estimate[0] == pytest.approx(low[kept].mean(), rel=0.02)
            assert found.draws.mean() == pytest.approx(low[kept].mean(), rel=0.05)


@pytest.mark.parametrize(
    ("formula", "options"),
    [
        ("y ~ x + (1 | g)", {"method": "ml", "link": "probit"}),
        ("y ~ x + (1 + x | g)", {"method": "ml"}),
        ("y ~ x + (1 | top/g)", {"method": "ml"}),
        ("y ~ x + (1 | g) + (1 | h)", {"method": "ml"}),
        ("rank ~ x + (1 | g)", {"method": "ml", "family": "ordinal"}),
        ("y ~ x + (1 | g)", BAYES),
    ],
)
def test_mean_predictions_keep_the_observed_rates(triples, formula, options):
    found = pr.simulate(pr.fit_multilevel(formula, triples, **options), rng=0).expected().estimate
    rates = triples[formula.split()[0]].value_counts(normalize=True).sort_index()
    np.testing.assert_allclose(found, rates.iloc[-len(found) :], atol=0.004)


def test_a_bayesian_effect_is_its_posterior_mean(triples):
    model = pr.fit_multilevel("y ~ x + (1 | g)", triples, **BAYES)
    sim, found = pr.simulate(model, rng=0), pr.marginal_effects(model, change=1)
    drawn = sim.first_difference({}, {"x": lambda x: x + 1})
    assert drawn.estimate[0] == pytest.approx(drawn.draws.mean())
    assert found.estimate[0] == pytest.approx(drawn.estimate[0], abs=0.1 * found.se[0])
    assert found.se[0] == pytest.approx(drawn.draws.std(), rel=0.05)
    own = pr.simulate(model, draws=sim.params, rng=0).expected()
    np.testing.assert_allclose(own.estimate, sim.expected().estimate)
    assert sim.predicted().estimate[0] == pytest.approx(model.predict().mean())


@pytest.mark.parametrize("options", [{"method": "ml"}, BAYES])
def test_population_effects_allow_for_drawing_the_groups(options):
    rng, g = np.random.default_rng(0), np.arange(800) // 20
    frame = pd.DataFrame({"x": rng.normal(size=800), "g": g, "half": g % 2})
    frame["y"] = rng.normal(1, 1, 40)[g] * frame["x"] + rng.normal(size=40)[g]
    frame["y"] += rng.normal(size=800)
    model = pr.fit_multilevel("y ~ x + (1 + x | g)", frame, family="linear", **options)
    se = model.se["x"]
    halves = pr.marginal_effects(model, by="half")
    assert halves.differences().se[0] == pytest.approx(2 * se, rel=0.1)
    assert pr.marginal_effects(model, unconditional=True).se[0] == pytest.approx(se, rel=0.1)
    one = [pr.marginal_effects(model, at={"g": 3}, unconditional=u).se[0] for u in (False, True)]
    assert one[0] == pytest.approx(one[1])


def test_a_variable_with_only_a_varying_slope(triples):
    frame = triples.assign(y=triples["x"] * np.sin(triples["h"]) + np.cos(triples.index))
    model = pr.fit_multilevel("y ~ third + (0 + x | h)", frame, family="linear", method="ml")
    with pytest.raises(pr.OptionError, match="only in a group term"):
        pr.marginal_effects(model, variables="x")
    sim = pr.simulate(model, rng=0)
    assert sim.first_difference({"x": 0}, {"x": 1}).draws.std() > 0.01


def test_a_subset_is_named_under_the_table(model):
    assert "rows with x > 0" in pr.marginal_effects(model, where="x > 0").to_text()
    assert "rows with x > 0" in pr.simulate(model, where="x > 0").expected().to_text()
