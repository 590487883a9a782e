"""What separation leaves of each scenario, against a linear programme for that scenario alone."""

import itertools

import numpy as np
import pandas as pd
import pytest
from scipy.optimize import linprog

import pseudor2 as pr

pytestmark = pytest.mark.filterwarnings("ignore::pseudor2.Pseudor2Warning")
CELLS = pd.DataFrame(itertools.product(range(6), range(5), [0.0]), columns=["a", "b", "x"])


def columns(rows):
    return np.hstack([np.eye(6)[rows.a], np.eye(5)[rows.b, 1:], rows[["x"]]])


def sparse(seed, family):
    rng = np.random.default_rng(seed)
    data = pd.DataFrame({"a": np.arange(60) % 6, "b": rng.permutation(60) % 5})
    data["x"] = rng.normal(size=60)
    eta = 0.5 * data.x + rng.normal(0, 2, 6)[data.a] + rng.normal(0, 2, 5)[data.b]
    if family == "poisson":
        return data.assign(y=rng.poisson(np.exp(np.minimum(eta - 1, 2))))
    return data.assign(y=(eta > rng.logistic(size=60)) * 1)


def fate(data, row, family):
    """Whether the row's predictor can rise, and whether it can fall, at no row's cost."""
    X, y = columns(data), data.y.to_numpy()
    harms = X if family == "poisson" else X * (1 - 2 * y)[:, None]
    harms = np.vstack([harms, -X[y > 0]]) if family == "poisson" else harms
    reach = (linprog(s * row, harms, np.zeros(len(harms)), bounds=(-1, 1)).fun for s in (-1, 1))
    return tuple(least < -1e-7 for least in reach)


def mistakes(seed, family, link):
    data = sparse(seed, family)
    model = pr.fit("y ~ C(a) + C(b) + x", data, family=family, **({"link": link} if link else {}))
    found = pr.simulate(model, draws=20, rng=0).expected(CELLS)
    right = {
        (False, False): np.isfinite(found.estimate) & ~found.at_limit,
        (False, True): (found.estimate == 0) & found.at_limit,
        (True, False): np.isnan(found.estimate) if family == "poisson" else found.estimate == 1,
        (True, True): np.isnan(found.estimate),
    }
    np.testing.assert_allclose(model.predict(CELLS).iloc[:, -1], found.estimate, 1e-4, 1e-5)
    fates = [fate(data, row, family) for row in columns(CELLS)]
    return [(i, own, found.estimate[i]) for i, own in enumerate(fates) if not right[own][i]]


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize("link", ["logit", "probit", "loglog", None])
def test_each_cell_is_finite_at_a_limit_or_undetermined(seed, link):
    assert mistakes(seed, "binary" if link else "poisson", link) == []


@pytest.mark.parametrize("unit", [1, 100])
def test_an_infinite_slope_of_a_skewed_amount_has_no_effect(unit):
    rng = np.random.default_rng(0)
    data = pd.DataFrame({"x": rng.normal(size=400), "spent": rng.lognormal(3, 2, 400) * unit})
    data["spent"] *= rng.random(400) < 0.5
    data["y"] = (data.spent > 0) | (data.x > rng.logistic(size=400))
    model = pr.fit("y ~ x + spent", data)
    assert np.isnan(pr.marginal_effects(model).estimate).tolist() == [False, True]
    found = pr.simulate(model, rng=0).expected({"spent": 0.02 * unit})
    assert found.estimate[0] == 1 and found.at_limit[0]


@pytest.mark.parametrize("family", ["binary", "poisson"])
@pytest.mark.parametrize("options", [{}, {"cluster": "psu"}])
def test_a_separated_base_level_leaves_what_any_other_would(family, options):
    g = np.arange(300) % 3
    y = (np.random.default_rng(0).random(300) < 0.4) * (g > 0) * 1
    data, found = {"g": g, "y": y, "psu": np.arange(300) // 10}, []
    for levels in ([0, 1, 2], [1, 2, 0]):
        model = pr.fit(f"y ~ C(g, levels={levels})", data, family=family, **options)
        means = pr.simulate(model, draws=4000, rng=0).expected({"g": [0, 1, 2]}).to_frame()
        found.append([*means.estimate, pr.anova(model).to_frame().p[0], *means.sd])
    np.testing.assert_allclose(found[0][:4], found[1][:4], 1e-5)
    np.testing.assert_allclose(found[0][4:], found[1][4:], 0.06)


def with_empty_levels(seed=0):
    """Counts: level 0 has only zeros, level 1 no zeros, and level 2 only ones."""
    rng, g = np.random.default_rng(seed), np.arange(400) % 4
    y = rng.poisson(2, 400) * (rng.random(400) < 0.6)
    return pd.DataFrame({"g": g, "y": np.choose(g, [0, y + 1, 1, y])})


@pytest.mark.parametrize(
    "zeros", [{"hurdle": "~ C(g)"}, {"inflation": "~ C(g)"}, {"inflation": "~ 1"}]
)
def test_a_level_of_only_zeros_has_a_mean_of_zero_in_two_part_models(zeros):
    model = pr.fit("y ~ C(g)", with_empty_levels().query("g in (0, 3)"), family="poisson", **zeros)
    found = pr.simulate(model, rng=0).expected({"g": 0})
    assert found.estimate[0] == 0 and found.at_limit[0]
    assert model.predict(pd.DataFrame({"g": [0]})).iloc[0, 0] < 1e-6


def test_a_hurdles_limits_have_no_interval():
    model = pr.fit("y ~ C(g)", with_empty_levels().query("g > 0"), family="poisson", hurdle="~C(g)")
    sim, levels = pr.simulate(model, rng=0), {"g": [1, 2, 3]}
    assert sim.probability(levels, at_most=0).at_limit.tolist() == [True, True, False]
    assert sim.expected(levels).at_limit.tolist() == [False, True, False]
    assert pr.marginal_effects(model).to_frame().p.isna().tolist() == [True, False]


def test_a_slope_at_the_means_is_undetermined_between_opposite_limits():
    rng, g = np.random.default_rng(0), np.arange(300) % 3
    data = {"g": g, "x": rng.normal(size=300), "y": np.choose(g, [rng.random(300) < 0.5, 0, 1])}
    assert np.isnan(pr.marginal_effects(pr.fit("y ~ x + C(g)", data), others="mean").estimate[0])


def test_a_nearly_separated_zero_part_leaves_the_overall_mean_its_interval():
    widths = []
    for seed in range(8):
        rng, g = np.random.default_rng(seed), np.arange(900) % 6
        y = rng.negative_binomial(2, 0.5, 900) * (rng.random(900) > 0.02 + 0.2 * (g == 0))
        model = pr.fit("y ~ 1", {"y": y, "g": g}, family="negative_binomial", inflation="~ C(g)")
        widths.append(np.ptp(pr.simulate(model, rng=0).expected({}).interval()) * 30 / 4 / y.std())
    assert max(widths) < 2
