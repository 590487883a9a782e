"""Separated fits, and transformed outcomes whose errors have unequal SDs."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf

import pseudor2 as pr


@pytest.fixture
def states():
    """State 0 has no events, and the firm "sure" has nothing else."""
    rng, n = np.random.default_rng(0), 900
    data = pd.DataFrame({"x": rng.normal(size=n), "state": rng.integers(5, size=n)})
    data["y"] = (rng.logistic(size=n) < data["x"]) * (data["state"] > 0) * 1
    data["firm"] = np.where((data["y"] == 1) & (rng.random(n) < 0.1), "sure", "other")
    party = rng.choice([*"ABC"], n)
    return data.assign(party=np.where((data["state"] == 2) & (party == "C"), "A", party))


def separated(formula, data, **options):
    with pytest.warns(pr.FitWarning, match="separation"):
        return pr.fit(formula, data, **options)


def test_finite_quantities_survive_separation(states):
    model, rest = separated("y ~ x + C(state)", states), states[states["state"] > 0]
    sims = [pr.simulate(m, draws=4000, rng=0) for m in (model, pr.fit("y ~ x + C(state)", rest))]
    found, expected = (sim.expected({"state": 3, "x": 1}).to_frame() for sim in sims)
    np.testing.assert_allclose(found["estimate"], expected["estimate"], 1e-6)
    np.testing.assert_allclose(found["sd"], expected["sd"], 0.06)
    whole, part = (
        pr.marginal_effects(m, variables="x") for m in (model, pr.fit("y ~ x + C(state)", rest))
    )
    share = len(rest) / len(states)
    np.testing.assert_allclose(
        [whole.estimate, whole.se], [share * part.estimate, share * part.se], 1e-5
    )
    assert sims[0].to_frame()["estimate"].isna().tolist() == model.infinite.tolist()


def test_a_limit_says_so(states):
    model = separated("party ~ x + C(state)", states, family="multinomial")
    sim = pr.simulate(model, rng=0)
    result = sim.expected({"state": 2})
    assert result.estimate[2] == 0 and result.at_limit.tolist() == [False, False, True]
    assert "0.000‡" in str(result) and "limit" in result.sentence().splitlines()[2]
    gap = sim.first_difference({"state": 1}, {"state": 2})
    for own in (result, gap, sim.apply(np.negative, gap)):
        assert np.isfinite(own.estimate).all() and "nan" not in own.sentence() + str(own)
        missing = own.to_frame()[["sd", "lower", "upper"]].isna()
        assert missing.eq([False, False, True], axis=0).all(axis=None)
    assert gap.plot().figure and "changes" in gap.sentence().splitlines()[2]
    assert not sim.predicted({"state": 2}).draws[:, 2].any()
    with pytest.raises(pr.ModelError, match="no bounds"):
        sim.risk_ratio({"state": 2}, {"state": 1})
    with pytest.warns(pr.FitWarning, match="at a limit"):
        frame = pr.marginal_effects(model).to_frame()
    assert frame["estimate"].notna().all()
    assert frame.loc[frame["se"].isna(), ["level", "outcome"]].to_numpy().tolist() == [[2, "C"]]


def test_opposite_infinities_are_undetermined(states):
    sim = pr.simulate(separated("y ~ x + C(state) + firm", states), draws=50, rng=0)
    with pytest.warns(pr.FitWarning, match="undetermined"):
        result = sim.expected({"state": [0, 1], "firm": ["other", "sure"]})
    np.testing.assert_array_equal(result.estimate[[0, 1, 3]], [0, np.nan, 1])
    assert "n/a" in str(result) and "not determined" in result.sentence()
    assert np.isnan(sim.apply(np.negative, result).estimate[1])


def test_many_separated_levels(states):
    states["state"] = np.arange(len(states)) // 15
    states.loc[states["state"] % 3 == 1, "y"] = 0
    states.loc[states["state"] % 3 == 1, "firm"] = "other"
    sim = pr.simulate(separated("y ~ x + C(state) + firm", states), draws=50, rng=0)
    with pytest.warns(pr.FitWarning, match="undetermined"):
        result = sim.expected({"state": range(1, 60, 3), "firm": ["other", "sure"]})
    np.testing.assert_array_equal(result.estimate, [0, np.nan] * 20)
    assert 0.1 < sim.expected({"x": 0}).estimate[0] < 0.5


def test_an_infinite_slope_is_missing(states):
    states["none"] = (states["state"] == 0) * 1
    with pytest.warns(pr.FitWarning, match="not determined|at a limit"):
        effects = pr.marginal_effects(separated("y ~ x + none", states))
    assert np.isnan(effects.estimate).tolist() == [False, True]


@pytest.fixture
def spreads():
    rng, t = np.random.default_rng(0), np.arange(20_000) % 2
    return pd.DataFrame(
        {"t": t, "v": np.exp(rng.normal(0, 0.4 + 0.8 * t)), "g": np.arange(20_000) // 4}
    )


def test_unequal_errors_give_each_group_its_own_mean(spreads):
    truth = np.exp(np.array([0.4, 1.2]) ** 2 / 2)
    for model in (
        pr.fit("np.log(v) ~ t", spreads, family="linear"),
        smf.ols("np.log(v) ~ t", spreads).fit(),
    ):
        sim = pr.simulate(model, rng=0)
        lower, upper = sim.expected({"t": [0, 1]}).interval(0.99)
        assert (lower < truth).all() and (truth < upper).all() and (upper < 1.1 * lower).all()
        assert sim.quantile({"t": 1}, q=0.975).estimate[0] == pytest.approx(np.exp(2.352), 0.05)
        assert sim.predicted({"t": 0}).draws.std() == pytest.approx(0.45, 0.15)
    effect = pr.marginal_effects(model, change=1, at={"t": 0})
    assert abs(effect.estimate[0] - np.ptp(truth)) < 2.6 * effect.se[0] < 0.1
    equal = pr.simulate(model, error_sd="equal").expected({"t": [0, 1]})
    assert equal.estimate == pytest.approx([spreads["v"].mean()] * 2, rel=0.01)
    assert len(pr.simulate(model, transform=None).names) == 3


def test_unequal_errors_that_cannot_be_modelled_are_refused(spreads):
    model = pr.fit("np.log(v) ~ t", spreads, family="linear", absorb="g")
    with pytest.raises(pr.ModelError, match="unequal SDs"):
        pr.simulate(model)
    assert pr.simulate(model, error_sd="equal", draws=2).expected().estimate[0] > 1


@pytest.mark.parametrize("family", ["binary", "poisson"])
def test_effects_within_a_separated_level_have_no_p_value(family):
    rng = np.random.default_rng(0)
    data = {"x": rng.normal(size=300), "g": np.repeat(list("abc"), 100)}
    data["y"] = (data["x"] + rng.logistic(size=300) > 0) * (data["g"] != "c") * 1
    with pytest.warns(pr.Pseudor2Warning, match="separation"):
        model = pr.fit("y ~ x + g", data, family=family)
    for options in ({"by": "g"}, {"at": {"g": list("abc")}}, {"by": "g", "change": 1}):
        with pytest.warns(pr.Pseudor2Warning, match="is 0 there"):
            found = pr.marginal_effects(model, variables="x", **options).to_frame()
        assert found["estimate"][2] == 0
        assert found["p"].isna().tolist() == [False, False, True]


def test_small_levels_with_their_own_sds_get_intervals_that_cover():
    rng, g, sd = np.random.default_rng(0), np.arange(600) % 40, np.linspace(0.3, 0.9, 40)
    covered, truth = [], np.exp(sd**2 / 2)
    for _ in range(15):
        data = {"g": g, "v": np.exp(rng.normal(0, sd[g]))}
        sim = pr.simulate(pr.fit("np.log(v) ~ C(g)", data, family="linear"), rng=rng)
        lower, upper = sim.expected({"g": range(40)}).interval()
        covered.append((lower < truth) & (truth < upper))
    assert 0.93 < np.mean(covered) < 0.985
