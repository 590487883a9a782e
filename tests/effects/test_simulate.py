"""Simulated quantities against predictions made one row and one draw at a time."""

import tracemalloc

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
import statsmodels.formula.api as smf
from scipy import special, stats

import pseudor2 as pr
from pseudor2.effects import population

RIGHT = "selfLR + age + I(age**2) + educ * sex + np.log(income)"
COUNTED = {"weights": "w", "weight_type": "frequency"}
MODELS = {
    "logit": ("vote", {}),
    "probit": ("vote", {"link": "probit"}),
    "cloglog": ("vote", {"link": "cloglog", **COUNTED}),
    "offset": ("vote", {"offset": "o", "weights": "w", "weight_type": "sampling"}),
    "ordered logit": ("party", {"family": "ordinal"}),
    "ordered loglog": ("party", {"family": "ordinal", "link": "loglog", "offset": "o"}),
    "multinomial": ("party", {"family": "multinomial", "base": "ind", **COUNTED}),
    "linear": ("TVnews", {"family": "linear"}),
    "poisson": ("TVnews", {"family": "poisson", "offset": "o"}),
    "negative binomial": ("TVnews", {"family": "negative_binomial", **COUNTED}),
    "weibull": ("I(TVnews + 1)", {"family": "weibull", "event": "vote"}),
}


@pytest.fixture
def data(anes):
    rng = np.random.default_rng(0)
    return anes.assign(sex=rng.choice(["f", "m"], len(anes)), o=rng.normal(0, 0.2, len(anes)))


@pytest.fixture
def sim(data):
    return pr.simulate(pr.fit(f"vote ~ {RIGHT}", data), draws=400, rng=0)


def by_hand(model, params, rows, weights=None):
    """The mean outcome over rows, for each row of params."""
    record, params = model, np.atleast_2d(params)
    beta, ancillary = record.family.split(params)
    eta = beta @ record.source.design(rows).dense()[0]
    eta = eta + (rows["o"].to_numpy() if record.sample.offset is not None else 0)
    means = np.average(record.family.mean(eta, ancillary), axis=2, weights=weights)
    return means[:, 1:] if record.family.name == "binary" else means


@pytest.mark.parametrize("name", MODELS)
def test_every_draw_is_the_mean_over_the_rows(data, name):
    outcome, options = MODELS[name]
    model = pr.fit(f"{outcome} ~ {RIGHT}", data, **options)
    sim, weights = pr.simulate(model, draws=5, rng=0), data["w"] if "weights" in options else None
    scenarios = [
        {},
        {"age": 30},
        {"age": 70},
        {"educ": 2},
        {"sex": "m", "educ": 6, "income": 3},
        {"selfLR": 2, "age": 50, "educ": 3, "sex": "f", "income": 10},
    ]
    result = sim.expected(scenarios)
    params = np.vstack([model.params, sim.params])
    expected = np.hstack([by_hand(model, params, data.assign(**at), weights) for at in scenarios])
    np.testing.assert_allclose(np.vstack([result.estimate, result.draws]), expected, rtol=1e-9)


@pytest.mark.parametrize("name", MODELS)
def test_drawn_outcomes_centre_on_the_expected_value(data, name):
    outcome, options = MODELS[name]
    model = pr.fit(f"{outcome} ~ selfLR + age", data.iloc[::4], **options)
    sim, at = pr.simulate(model, draws=1500, rng=0), {"selfLR": [2, 6]}
    expected, one, every = sim.expected(at), sim.predicted(at), sim.whole_sample(at)
    for result in (one, every):
        noise = result.draws - expected.draws
        assert (np.abs(noise.mean(axis=0)) < 4.5 * noise.std(axis=0) / np.sqrt(1500)).all()
        np.testing.assert_allclose(result.estimate, expected.estimate)
    assert (one.draws.std(axis=0) > 2 * every.draws.std(axis=0)).all()


@pytest.mark.parametrize("family", ["ordinal", "multinomial"])
def test_a_model_without_predictors_gives_the_shares(data, family):
    sim = pr.simulate(pr.fit("party ~ 1", data, family=family), draws=5)
    for result in (sim.expected(), sim.predicted(), sim.whole_sample()):
        np.testing.assert_allclose(result.estimate, data["party"].value_counts(True, sort=False))


def test_small_chunks_change_nothing(sim, monkeypatch):
    at = {"educ": [2, 3, 5], "sex": "mean"}, {"educ": [2, 3, 5]}
    whole = sim.expected(at).draws
    monkeypatch.setattr(population, "_CHUNK_FLOATS", 3000)
    np.testing.assert_allclose(sim.expected(at).draws, whole, rtol=1e-12)


def test_extreme_predictors_do_not_overflow(data):
    data.loc[0, "selfLR"], data.loc[0, ["vote", "PID"]], data.loc[0, "party"] = 1e4, [1, 6], "rep"
    for outcome, family in [("vote", "binary"), ("party", "ordinal"), ("party", "multinomial")]:
        model = pr.fit(f"{outcome} ~ selfLR + age", data, family=family)
        sim = pr.simulate(model, draws=3, rng=0)
        expected = by_hand(model, sim.params, data.assign(age=40))
        np.testing.assert_allclose(sim.expected({"age": 40}).draws, expected)


def test_frame_has_the_documented_columns(sim):
    frame = sim.expected({"age": range(20, 23), "sex": ["f", "m"]}).to_frame()
    assert list(frame) == ["age", "sex", "outcome", "estimate", "mean", "sd", "lower", "upper"]
    assert frame["age"].tolist() == [20, 20, 21, 21, 22, 22] and set(frame["outcome"]) == {1}
    result = sim.first_difference({"educ": 2}, {"educ": 6}, level=0.8)
    assert list(result.to_frame())[:3] == ["educ_start", "educ_end", "outcome"]
    limits = result.to_frame()[["lower", "upper"]].to_numpy()[0]
    np.testing.assert_allclose(limits, np.quantile(result.draws, [0.1, 0.9]))
    assert result.to_frame(0.99)["lower"][0] < limits[0]


def test_contrasts_share_their_draws_and_pair_their_scenarios(sim):
    result = sim.first_difference({"educ": 2}, {"educ": [4, 6]}, at={"age": [30, 50, 70]})
    assert len(result.cells) == 6
    for j, row in result.cells.iterrows():
        ends = sim.expected({"age": row["age"], "educ": [row["educ_start"], row["educ_end"]]}).draws
        np.testing.assert_allclose(result.draws[:, j], ends[:, 1] - ends[:, 0])
    grids = {"age": [30, 50], "sex": ["f", "m"]}, {"sex": ["f", "m"], "age": [30, 50]}
    np.testing.assert_allclose(sim.risk_ratio(*grids).draws, 1)
    with pytest.raises(pr.OptionError, match="cannot be paired"):
        sim.first_difference({"age": [30, 40]}, {"age": [30, 40, 50]})


def test_statistics_count_the_weights(data):
    weighted = pr.simulate(pr.fit("vote ~ age + C(educ) + sex", data, **COUNTED), draws=2)
    rows = data.loc[data.index.repeat(data["w"])]
    words = ["mean", "median", "min", "max", "p10", "97.5%", "mode"]
    ages = [
        rows["age"].mean(),
        *rows["age"].quantile([0.5, 0, 1, 0.1, 0.975]),
        rows["age"].mode()[0],
    ]
    assert weighted.expected({"age": words}).cells["age"].tolist() == pytest.approx(ages)
    cells = weighted.expected({"educ": "median", "sex": "mode"}).cells
    assert (cells["educ"][0], cells["sex"][0]) == (rows["educ"].median(), rows["sex"].mode()[0])


def test_means_hold_a_factor_at_its_shares(data):
    model = pr.fit("vote ~ age + I(age**2) + sex * party + sex:age", data)
    sim, b = pr.simulate(model, draws=2), model.params
    age, male = data["age"].mean(), (data["sex"] == "m").mean()
    eta = b["Intercept"] + b["age"] * age + b["I(age ** 2)"] * age**2
    eta += male * (b["sex[T.m]"] + b["sex[T.m]:age"] * age)
    for level in ("ind", "rep"):
        share = (data["party"] == level).mean()
        eta += share * (b[f"party[T.{level}]"] + male * b[f"sex[T.m]:party[T.{level}]"])
    result = sim.expected(others="mean")
    assert result.estimate[0] == pytest.approx(special.expit(eta))
    assert "Held at their means" in str(result) and "Averaged" in str(sim.expected())
    mixed = sim.expected({"sex": {"m": male, "f": 1 - male}}, others="mean")
    assert mixed.estimate == pytest.approx(result.estimate)


def test_a_function_moves_each_row_and_where_picks_rows(data):
    model = pr.fit(f"vote ~ {RIGHT}", data)
    young = data["age"] < 40
    sim = pr.simulate(model, draws=2, where=young)
    result = sim.first_difference({}, {"age": lambda age: np.minimum(age + 5, 39)})
    rows = data[young]
    moved = model.predict(rows.assign(age=np.minimum(rows["age"] + 5, 39))) - model.predict(rows)
    assert result.estimate[0] == pytest.approx(moved[1].mean())


def test_array_fits_go_by_name(data):
    X = sm.add_constant(data[["selfLR", "age"]])
    result = sm.Logit(data["vote"], X).fit(disp=0)
    expected = result.predict([[1, 2, 60]])[0]
    assert pr.simulate(result).expected({"age": 60, "selfLR": 2}).estimate[0] == pytest.approx(
        expected
    )
    unnamed = sm.Logit(data["vote"].to_numpy(), X.to_numpy()).fit(disp=0)
    assert pr.simulate(unnamed).expected({"x2": 60, "x1": 2}).estimate[0] == pytest.approx(expected)


def test_a_ready_made_square_must_be_set_too(data):
    data["age2"] = data["age"] ** 2
    sim = pr.simulate(pr.fit("vote ~ age + age2 + educ", data), draws=2)
    with pytest.raises(pr.OptionError, match="age2 equals age × age"):
        sim.expected({"age": 30})
    with pytest.raises(pr.OptionError, match="set them together"):
        sim.first_difference({"educ": 3}, {"educ": 4}, at={"age": 30})
    paired = sim.expected(pd.DataFrame({"age": [30, 40], "age2": [900, 1600]}))
    formula = pr.simulate(pr.fit("vote ~ age + I(age**2) + educ", data), draws=2)
    assert paired.estimate == pytest.approx(formula.expected({"age": [30, 40]}).estimate)


def test_a_product_in_some_rows_only_is_no_obstacle(data):
    model = pr.fit("vote ~ selfLR + PID + educ", data)
    sim = pr.simulate(model, draws=2, where="selfLR * PID == educ")
    assert 0 < sim.expected({"selfLR": 2}).estimate[0] < 1


def test_exposure_can_be_set(data):
    result = smf.poisson("TVnews ~ age", data, exposure=data["w"].to_numpy()).fit(disp=0)
    sim, rate = pr.simulate(result, draws=2), np.exp(result.params @ [1, 40])
    assert sim.expected({"age": 40, "exposure": 2}).estimate[0] == pytest.approx(2 * rate)
    assert sim.expected({"age": 40, "offset": 0}).estimate[0] == pytest.approx(rate)
    assert sim.expected({"age": 40}).estimate[0] == pytest.approx(rate * data["w"].mean())


def test_later_edits_do_not_reach_a_simulation(data):
    X = sm.add_constant(data[["selfLR", "age"]]).to_numpy().copy()
    sims = [
        pr.simulate(smf.logit(f"vote ~ {RIGHT}", data).fit(disp=0), rng=0),
        pr.simulate(sm.Logit(data["vote"], X).fit(disp=0), rng=0),
    ]
    untouched = pr.simulate(pr.fit(f"vote ~ {RIGHT}", data.copy())).expected({"educ": 2}).estimate
    X[:] = 0
    data.loc[:, "sex"], data.loc[:, "age"] = "f", 0.0
    assert sims[0].expected({"educ": 2}).estimate == pytest.approx(untouched)
    assert sims[1].expected().estimate[0] == pytest.approx(data["vote"].mean())


@pytest.mark.parametrize(
    ("left", "inverse"),
    [
        ("np.log(age)", np.exp),
        ("np.log10(age)", lambda z: 10**z),
        ("np.log2(age + 2)", lambda z: 2**z - 2),
        ("np.log1p(age)", np.expm1),
        ("np.sqrt(age)", np.square),
    ],
)
def test_a_transformed_outcome_is_brought_back(data, left, inverse):
    centre, rng = smf.ols(f"{left} ~ educ", data).fit().fittedvalues, np.random.default_rng(0)
    errors = rng.permutation(stats.norm.ppf((np.arange(len(data)) + 0.5) / len(data)))
    result = smf.ols(f"{left} ~ educ", data.assign(age=inverse(centre + 0.3 * errors))).fit()
    law = stats.norm(result.params @ [1, 3], np.sqrt(result.scale))
    expected = law.expect(inverse, lb=law.ppf(1e-14), ub=law.isf(1e-14))
    sim, at = pr.simulate(result, draws=2), {"educ": 3}
    assert sim.expected(at).to_frame().loc[0, "outcome"] == "age"
    assert sim.expected(at).estimate[0] == pytest.approx(expected)
    own = pr.simulate(result, draws=2, transform=inverse)
    assert own.expected(at).estimate[0] == pytest.approx(expected)
    assert own.expected().estimate == pytest.approx(sim.expected().estimate)
    limit = inverse(law.ppf(0.9))
    assert sim.quantile(at, q=0.9).estimate[0] == pytest.approx(limit)
    assert sim.probability(at, above=limit).estimate[0] == pytest.approx(0.1)


def test_least_squares_intervals_are_students(data):
    result = smf.ols("age ~ educ", data.iloc[:9]).fit()
    sim = pr.simulate(result, draws=200_000, rng=0)
    exact = result.get_prediction(pd.DataFrame({"educ": [4]}))
    for found, obs in [(sim.expected({"educ": 4}), False), (sim.predicted({"educ": 4}), True)]:
        limits = exact.conf_int(obs=obs)[0]
        np.testing.assert_allclose(found.interval()[:, 0], limits, atol=0.01 * np.ptp(limits))


def test_probabilities_and_quantiles_of_counts_and_ordered_categories(data):
    for family in ("poisson", "negative_binomial"):
        model = pr.fit("TVnews ~ age", data, family=family)
        sim, b = pr.simulate(model, draws=2), model.params
        mu, r = np.exp(b.iloc[:2] @ [1, 50]), np.exp(-b.iloc[-1])
        law = stats.poisson(mu) if family == "poisson" else stats.nbinom(r, r / (r + mu))
        found = sim.probability({"age": 50}, above=1, at_most=4.5).estimate[0]
        assert found == pytest.approx(law.cdf(4) - law.cdf(1))
        assert sim.quantile({"age": 50}, q=0.8).estimate[0] == law.ppf(0.8)
    sim = pr.simulate(pr.fit("party ~ age", data, family="ordinal"), draws=5)
    above = sim.probability(above="dem").draws[:, 0]
    np.testing.assert_allclose(above, sim.expected().draws[:, 1:].sum(axis=1))


def test_mock_elections_count_frequency_weights_out(data):
    cells = data.groupby(["selfLR", "party"], observed=True).size().rename("n").reset_index()
    spread = []
    for rows, weights in [(data, {}), (cells, COUNTED | {"weights": "n"})]:
        model = pr.fit("party ~ selfLR", rows, family="multinomial", **weights)
        sim = pr.simulate(model, draws=2000, rng=0)
        elections = sim.whole_sample()
        np.testing.assert_allclose(elections.draws.sum(axis=1), 1)
        spread.append((elections.draws - sim.expected().draws).std(axis=0))
        wins = elections.wins()
        assert wins["wins"].sum() == pytest.approx(1) and wins["wins"].idxmax() == 0
    np.testing.assert_allclose(*spread, rtol=0.1)


def test_user_functions(sim):
    ratio = sim.apply(lambda b: np.exp(b["selfLR"]), name="odds ratio")
    np.testing.assert_allclose(ratio.draws[:, 0], np.exp(sim.params["selfLR"]))
    assert ratio.estimate[0] == pytest.approx(np.exp(sim.to_frame()["estimate"][1]))
    a, b = (sim.first_difference({"educ": 2}, {"educ": 6}, at={"sex": s}) for s in "fm")
    second = sim.apply(np.subtract, a, b, name="gap")
    np.testing.assert_allclose(second.draws, a.draws - b.draws)
    assert second.cells.to_dict("records") == [{"educ_start": 2, "educ_end": 6, "outcome": "gap"}]
    assert list(sim.apply(lambda b: {"a": b["age"], "b": b["educ"]}).cells["outcome"]) == ["a", "b"]
    with pytest.raises(pr.OptionError, match="for each draw"):
        sim.apply(lambda b: b["age"].mean())


def test_results_of_two_simulations_do_not_mix(data):
    one, other = (pr.simulate(pr.fit("vote ~ age", data), draws=5) for _ in range(2))
    with pytest.raises(pr.OptionError, match="this simulation"):
        one.apply(np.subtract, one.expected(), other.expected())


def test_a_seed_fixes_everything_and_scenarios_get_their_own_noise(data):
    model = pr.fit("TVnews ~ age", data, family="linear")
    first, again = (pr.simulate(model, rng=3) for _ in range(2))
    young, old = (first.predicted({"age": age}).draws[:, 0] for age in (30, 60))
    np.testing.assert_array_equal(young, again.predicted({"age": 30}).draws[:, 0])
    assert abs(np.corrcoef(young, old)[0, 1]) < 0.15


def test_values_beyond_the_data_are_flagged(sim):
    with pytest.warns(pr.FitWarning, match=r"age = 120 \(observed from 19 to 91\)"):
        result = sim.expected({"age": [40, 120]})
    assert result.extrapolated.tolist() == [False, True] and "†" in str(result)
    assert "outside the range" in result.sentence().splitlines()[1]


@pytest.mark.parametrize(
    ("at", "message"),
    [
        ({"agee": 30}, "Did you mean 'age'"),
        ({"sex": "x"}, "Choose from 'f', 'm'"),
        ({"sex": 1}, "Choose from 'f', 'm'"),
        ({"sex": {"f": 0.2, "m": 0.2}}, "add up to 1"),
        ({"age": "old"}, "finite number"),
        ({"age": "p101"}, "finite number"),
        ({"age": np.nan}, "finite number"),
        ({"age": None}, "finite number"),
        ({"age": []}, "at least one"),
        ({"age": lambda age: age[:3]}, "one value for each row"),
        ({"income": 0}, "no finite value"),
        ({"age": range(1000), "educ": range(1000)}, "past the limit"),
        ("age", "must be a dict"),
    ],
)
def test_bad_scenarios_are_named(sim, at, message):
    with pytest.raises(pr.Pseudor2Error, match=message):
        sim.expected(at)


def test_memory_does_not_grow_with_rows_times_draws():
    rng = np.random.default_rng(0)
    data = pd.DataFrame(rng.normal(size=(20_000, 2)), columns=["a", "b"])
    model = pr.fit("y ~ a * b", data.assign(y=rng.random(len(data)) < 0.4))
    tracemalloc.start()
    pr.simulate(model, draws=1000).first_difference({"a": 0}, {"a": 1})
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 20_000 * 1000 * 8 / 8
