"""Marginal effects against R's values, and against differences of the model's own predictions."""

import tracemalloc

import numpy as np
import pandas as pd
import pytest
import reference
import statsmodels.api as sm
import statsmodels.formula.api as smf
from scipy import stats
from statsmodels.miscmodels.ordinal_model import OrderedModel

import pseudor2 as pr
from pseudor2.effects import population

RIGHT = "x + z + I(z**2) + g + x:g + np.log(u)"
MODELS = {
    "logit": ("y", {}),
    "probit": ("y", {"link": "probit", "weights": "u", "weight_type": "sampling"}),
    "cloglog": ("y", {"link": "cloglog", "offset": "o", "cluster": "firm"}),
    "scale": ("y", {"link": "probit", "scale": "~ x"}),
    "ordinal": ("rank", {"family": "ordinal", "weights": "w", "weight_type": "frequency"}),
    "nonparallel": ("rank", {"family": "ordinal", "nonparallel": "~ z"}),
    "adjacent": ("rank", {"family": "adjacent_category"}),
    "continuation": ("rank", {"family": "continuation_ratio"}),
    "multinomial": ("rank", {"family": "multinomial", "base": 1}),
    "linear": ("amount", {"family": "linear"}),
    "tobit": ("np.maximum(amount, 0)", {"family": "tobit", "left": 0}),
    "poisson": ("count", {"family": "poisson", "offset": "o"}),
    "inflated": ("count", {"family": "negative_binomial", "inflation": "~ x + v"}),
    "hurdle": ("count", {"family": "poisson", "hurdle": "~ g + v"}),
    "weibull": ("I(count + 1)", {"family": "weibull"}),
}


@pytest.fixture(scope="module")
def data():
    rng, n = np.random.default_rng(0), 600
    data = pd.DataFrame(rng.normal(size=(n, 4)), columns=["x", "z", "v", "o"])
    data = data.assign(u=rng.lognormal(size=n), g=rng.choice([*"abc"], n), o=data["o"] / 4)
    data = data.assign(firm=rng.integers(20, size=n), w=rng.integers(1, 4, n))
    eta = 0.6 * data["x"] - 0.4 * data["z"] + 0.5 * (data["g"] == "b") + np.sin(data["firm"]) / 2
    latent, counted = eta + rng.logistic(size=n), rng.logistic(size=n) < 1 + data["v"]
    return data.assign(
        y=(latent > 0) * 1,
        rank=np.digitize(latent, [-1, 1]),
        amount=1000 * latent,
        count=rng.poisson(np.exp(1 + eta / 2) * rng.gamma(3, 1 / 3, n)) * counted,
    )


def plain_effects(model, rows, params=None):
    """Every effect from `predict` alone, in the order of the model's variables."""
    weights = model.sample.row_weights[rows.index]

    def mean(**values):
        means = np.average(model.predict(rows.assign(**values), params=params), 0, weights)
        return means[1:] if len(means) == 2 else means

    found = []
    for name in dict.fromkeys(name for source in model.sources for name in source.variables):
        if name == "g":
            found += [mean(g=level) - mean(g="a") for level in "bc"]
        else:
            found.append(
                (mean(**{name: rows[name] + 1e-5}) - mean(**{name: rows[name] - 1e-5})) / 2e-5
            )
    return np.concatenate(found)


@pytest.mark.parametrize("name", MODELS)
def test_every_family_matches_its_predictions(data, name):
    outcome, options = MODELS[name]
    model = pr.fit(f"{outcome} ~ {RIGHT}", data, **options)
    effects = pr.marginal_effects(model)
    np.testing.assert_allclose(effects.estimate, plain_effects(model, data), 1e-5, 1e-8)
    # Along a step of V times a gradient, an effect moves by that effect's covariance with all.
    step = model.vcov @ effects.quantities.values[0, -1, 1 : len(model.labels) + 1]
    size = 0.01 / effects.se[-1]
    up, down = (plain_effects(model, data, model.estimates + s * step) for s in (size, -size))
    scale = effects.se * effects.se[-1]
    np.testing.assert_allclose(
        (up - down) / (2 * size * scale), effects.covariance[-1] / scale, atol=1e-3
    )

    sim, shift = (
        pr.simulate(model, draws=400, rng=0),
        pr.marginal_effects(model, variables="x", change=1),
    )
    drawn = sim.first_difference({}, {"x": lambda x: x + 1}).to_frame()
    np.testing.assert_allclose(drawn["estimate"], shift.estimate, 1e-7)
    np.testing.assert_allclose(drawn["sd"], shift.se, 0.25)
    expected, one = sim.expected({"g": "b"}), sim.predicted({"g": "b"})
    noise = one.draws - expected.draws
    assert (np.abs(noise.mean(axis=0)) < 4 * noise.std(axis=0) / 20).all()


def foreign(spec, frame):
    left, right = spec["formula"].split("~")
    if "weights" in spec:
        frame = frame.loc[frame.index.repeat(frame[spec["weights"]])].reset_index(drop=True)
    left, link = left.strip(), spec["link"]
    if spec["family"] == "binary":
        return getattr(smf, link)(spec["formula"], frame).fit(disp=0)
    frame[left] = pd.Categorical(frame[left], spec["categories"], ordered=True)
    if spec["family"] == "multinomial":
        return smf.mnlogit(f"code ~ {right}", frame.assign(code=frame[left].cat.codes)).fit(disp=0)
    model = OrderedModel.from_formula(spec["formula"], frame, distr=link)
    return model.fit(method="bfgs", maxiter=2000, gtol=1e-8, disp=0)


@pytest.mark.parametrize("library", ["pseudor2", "statsmodels"])
@pytest.mark.parametrize("case", reference.cases("explain.json", lambda c: "ame" in c["values"]))
def test_reference_values(case, library):
    spec, frame = case["model"], reference.data(case["data"])
    options = {name: value for name, value in spec.items() if name != "formula"}
    own = library == "pseudor2"
    model = pr.fit(spec["formula"], frame, **options) if own else foreign(spec, frame)
    found = pr.marginal_effects(model).to_frame()
    found = found[found["variable"].isin(case["values"]["ame"])]
    assert len(found) == str(case["values"]["ame"]).count("estimate")
    tolerance = case["tolerance"]
    rel = tolerance.get("rel_by_key", {}).get("ame", tolerance["rel"])
    for row in found.itertuples():
        leaf = case["values"]["ame"][row.variable]
        leaf = leaf if row.level is None else leaf[str(row.level)]
        if spec["family"] != "binary":
            named = isinstance(row.outcome, str)
            leaf = leaf[row.outcome if named else spec["categories"][row.outcome]]
        expected = leaf["estimate"], leaf["se"]
        np.testing.assert_allclose((row.estimate, row.se), expected, rel, tolerance["abs"])


@pytest.mark.parametrize(("others", "at"), [("observed", "overall"), ("mean", "mean")])
def test_statsmodels_margins(anes, others, at):
    X = sm.add_constant(anes[["selfLR", "age", "educ"]])
    for result in (sm.Probit(anes["vote"], X).fit(disp=0), sm.MNLogit(anes["PID"], X).fit(disp=0)):
        ours, theirs = pr.marginal_effects(result, others=others), result.get_margeff(at)
        np.testing.assert_allclose(ours.estimate, theirs.margeff.ravel(), 1e-6)
        np.testing.assert_allclose(ours.se, theirs.margeff_se.ravel(), 1e-5)


def test_the_frame(data):
    model = pr.fit("y ~ x + C(g, Treatment('b'))", data, cluster="firm")
    frame = pr.marginal_effects(model, level=0.9).to_frame()
    assert list(frame) == ["variable", "level", "outcome", "estimate", "se", "p", "lower", "upper"]
    assert frame["level"].tolist() == [None, "a", "c"] and set(frame["outcome"]) == {"y"}
    law = stats.t(19, frame["estimate"], frame["se"])
    np.testing.assert_allclose(frame["upper"], law.ppf(0.95))
    np.testing.assert_allclose(frame["p"], 2 * np.minimum(law.cdf(0), law.sf(0)))


def test_groups_scenarios_and_their_differences(data):
    model = pr.fit(f"y ~ {RIGHT}", data)
    grouped = pr.marginal_effects(model, by="g", at={"z": 1}, where=data["v"] > 0)
    frame = grouped.to_frame()
    for level, rows in data[data["v"] > 0].groupby("g"):
        found = frame.loc[frame["g"] == level, "estimate"]
        np.testing.assert_allclose(found, plain_effects(model, rows.assign(z=1.0)), 1e-5)
    gaps, V = grouped.differences().to_frame(), grouped.covariance
    assert gaps["g"][:3].tolist() == ["b - a", "c - a", "c - b"]
    assert gaps["estimate"][2] == pytest.approx(frame["estimate"][2] - frame["estimate"][1])
    noise = 0
    for level in "bc":
        rows = data[(data["v"] > 0) & (data["g"] == level)].assign(z=1.0)
        up, down = (model.predict(rows.assign(x=rows["x"] + h))[1] for h in (1e-5, -1e-5))
        noise += ((up - down) / 2e-5).var(ddof=0) / len(rows)
    assert gaps["se"][2] ** 2 == pytest.approx(V[1, 1] + V[2, 2] - 2 * V[1, 2] + noise)
    with pytest.raises(pr.OptionError, match="differ by chance"):
        pr.marginal_effects(model, by="g", others="mean").differences()
    by_values = pr.marginal_effects(model, by=data["w"].to_numpy())
    np.testing.assert_array_equal(by_values.estimate, pr.marginal_effects(model, by="w").estimate)


def test_random_groups_do_not_differ(data):
    model, rng = pr.fit("rank ~ x + g", data, family="ordinal"), np.random.default_rng(0)
    splits = (pr.marginal_effects(model, by=rng.integers(2, size=600)) for _ in range(40))
    z = np.array([gaps.estimate / gaps.se for split in splits for gaps in [split.differences()]])
    assert 0.7 < z[:, :3].std() < 1.25 and z.std() < 1.25


def test_equal_slopes_in_a_linear_model_is_the_f_test(data):
    result = smf.ols("amount ~ x * g + z", data).fit()
    effects = pr.marginal_effects(result, variables=["x", "z"], by="g")
    tests, exact = effects.test_equal().to_frame(), result.f_test("x:g[T.b] = 0, x:g[T.c] = 0")
    assert (tests["statistic"][0], tests["p"][0]) == pytest.approx((exact.fvalue, exact.pvalue))
    assert np.isnan(tests["p"][1]) and "n/a" in str(effects.test_equal())
    assert effects.differences().to_frame()["p"].isna().tolist() == [False] * 3 + [True] * 3


def test_a_joint_test_allows_for_few_clusters(data):
    effects = pr.marginal_effects(
        pr.fit("y ~ x * g", data, cluster="firm"), variables="x", at={"g": [*"abc"]}
    )
    gaps = effects.differences()
    chi2 = gaps.estimate[:2] @ np.linalg.solve(gaps.covariance[:2, :2], gaps.estimate[:2])
    assert effects.test_equal().to_frame()["p"][0] == pytest.approx(
        stats.f.sf(chi2 * 18 / 38, 2, 18)
    )


def test_changes_at_the_means_share_scenarios_with_simulate(data):
    model = pr.fit(f"rank ~ {RIGHT}", data, family="ordinal")
    sim, x = pr.simulate(model, draws=2, others="mean"), data["x"]
    found = pr.marginal_effects(model, variables=["x", "g"], change="sd", others="mean")
    expected = [
        sim.first_difference({}, {"x": x.mean() + x.std()}),
        sim.first_difference({"g": "a"}, {"g": ["b", "c"]}),
    ]
    np.testing.assert_allclose(found.estimate, np.hstack([each.estimate for each in expected]))
    slope = sim.first_difference({"x": x.mean() - 1e-5}, {"x": x.mean() + 1e-5}).estimate / 2e-5
    np.testing.assert_allclose(pr.marginal_effects(model, others="mean").estimate[:3], slope, 1e-5)
    assert found.to_frame()["level"][0] == "+SD" and "x (+SD)" in str(found)


@pytest.mark.parametrize("right", ["bs(u, df=5)", "ns(x, df=4) * g", "x * C(firm)", "np.abs(x)"])
def test_splines_kinks_and_slopes_by_level(data, right):
    model, name = pr.fit(f"y ~ {right}", data), "u" if "(u" in right else "x"
    inside = data[name].between(data[name].min(), data[name].max(), "neither")
    up, down = (model.predict(data[inside].assign(**{name: data[name] + h})) for h in (1e-6, -1e-6))
    found = pr.marginal_effects(model, variables=name, where=inside).estimate[0]
    assert found == pytest.approx((up - down)[1].mean() / 2e-6, rel=1e-4)
    assert pr.marginal_effects(model, variables=name).se[0] > 0


@pytest.mark.parametrize("right", ["I(w > 2)", "I(w > 1.5)", "w + I(w >= 2)", "np.sqrt(w - 1)"])
def test_steps_have_no_slope(data, right):
    model = pr.fit(f"y ~ x + {right}", data)
    with pytest.warns(pr.FitWarning, match="uses 'w' in steps"):
        assert np.isnan(pr.marginal_effects(model).estimate).tolist() == [False, True]
    moved = model.predict(data.assign(w=data["w"] + 1)) - model.predict(data)
    assert pr.marginal_effects(model, change={"w": 1}).estimate[1] == pytest.approx(moved[1].mean())


def test_badly_scaled_powers_lose_nothing(data):
    frame = data.assign(year=2000 + 5 * data["x"])
    near, far = (
        pr.marginal_effects(pr.fit(f"y ~ {v} + I({v}**2) + I({v}**3)", frame))
        for v in ("x", "year")
    )
    np.testing.assert_allclose([near.estimate, near.se], [5 * far.estimate, 5 * far.se], 1e-4)


def test_tied_and_ready_made_columns(data):
    frame = data.assign(both=data["x"] + data["z"], square=data["x"] ** 2)
    with pytest.warns(pr.FitWarning, match="not determined"):
        tied = pr.marginal_effects(pr.fit("y ~ v + x + z + both", frame))
    clean = pr.marginal_effects(pr.fit("y ~ v + x + z", frame))
    assert np.isnan(tied.estimate[1:]).all() and tied.se[0] == pytest.approx(clean.se[0])
    with pytest.warns(pr.FitWarning, match="square equals x × x"):
        found = pr.marginal_effects(model := pr.fit("y ~ x + square + z", frame))
    assert np.isnan(found.estimate).tolist() == [True, False, False]
    with pytest.raises(pr.OptionError, match="set them together"):
        pr.marginal_effects(model, variables="z", at={"x": 1})


@pytest.mark.parametrize(
    ("outcome", "options"),
    [
        ("y", {}),
        ("y", {"cov_type": "robust"}),
        ("rank", {"family": "ordinal"}),
        ("count", {"family": "poisson", "weights": "u", "weight_type": "sampling"}),
        ("amount", {"family": "linear"}),
    ],
)
def test_absorbed_factors_give_what_their_dummies_do(data, outcome, options):
    absorbed = pr.fit(f"{outcome} ~ x + g", data, absorb=["firm", "w"], **options)
    written = pr.fit(f"{outcome} ~ x + g + C(firm) + C(w)", data, **options)
    found, expected = (pr.marginal_effects(m, variables=["x", "g"]) for m in (absorbed, written))
    np.testing.assert_allclose([found.estimate, found.se], [expected.estimate, expected.se], 1e-5)
    found, expected = (
        pr.simulate(m, draws=2000, rng=0, where=data["firm"] < 8).expected({"x": 1}).to_frame()
        for m in (absorbed, written)
    )
    np.testing.assert_allclose(found["estimate"], expected["estimate"], 1e-6)
    np.testing.assert_allclose(found["sd"], expected["sd"], 0.15)
    with pytest.raises(pr.DataError, match="is absorbed"):
        pr.simulate(absorbed).expected({"firm": 3})


@pytest.mark.filterwarnings("ignore::pseudor2.FitWarning")
def test_a_column_that_absorbed_effects_determine_spoils_no_other(data):
    tied, clean = (
        pr.fit(f"y ~ x{more}", data.assign(size=data["firm"] ** 2), absorb="firm", offset="o")
        for more in (" + size", "")
    )
    np.testing.assert_allclose(
        pr.marginal_effects(tied).se, [pr.marginal_effects(clean).se[0], np.nan]
    )
    found, expected = (pr.simulate(model, draws=9).expected({"x": 1}) for model in (tied, clean))
    assert found.estimate == pytest.approx(expected.estimate)
    with pytest.raises(pr.ModelError, match="determine 'size'"):
        pr.simulate(tied).expected({"size": 1})


def test_clusters_do_not_hide_the_noise_of_absorbed_effects(data):
    sds = [
        pr.simulate(pr.fit("y ~ x", data, absorb="firm", **o), rng=0).expected().draws.std()
        for o in ({}, {"cluster": "firm"})
    ]
    assert sds[1] == pytest.approx(sds[0], rel=0.1)


def test_imputations_follow_rubins_rules(data):
    rng = np.random.default_rng(0)
    fits = [
        pr.fit("y ~ x + g", data.assign(x=data["x"] + rng.normal(0, 0.7, 600))) for _ in range(5)
    ]
    each = [pr.marginal_effects(fit) for fit in fits]
    estimates, within = np.array([e.estimate for e in each]), np.mean([e.se**2 for e in each], 0)
    between = 1.2 * estimates.var(axis=0, ddof=1)
    lost = between / (within + between)
    df = 1 / (lost**2 / 4 + 599 / (596 * 597 * (1 - lost)))
    for given in (fits, pr.pool(fits)):
        frame = pr.marginal_effects(given).to_frame()
        law = stats.t(df, estimates.mean(axis=0), np.sqrt(within + between))
        np.testing.assert_allclose(frame["lower"], law.ppf(0.025))
    found, expected = (pr.simulate(given, rng=0).params for given in (pr.pool(fits), fits))
    pd.testing.assert_frame_equal(found, expected)


@pytest.mark.filterwarnings("ignore::pseudor2.FitWarning")
@pytest.mark.parametrize(
    ("formula", "options"),
    [
        ("y ~ x + g + (1 + x | firm)", {"method": "ml"}),
        ("rank ~ x + g + (1 | firm) + (1 | w)", {"method": "ml", "family": "ordinal"}),
        ("amount ~ x + g + (1 | firm)", {"method": "ml", "family": "linear"}),
        ("y ~ x + g + (1 + x | firm)", {"method": "bayes", "draws": 200, "chains": 2, "rng": 0}),
    ],
)
def test_multilevel_effects_agree_with_simulate(data, formula, options):
    model = pr.fit_multilevel(formula, data, **options)
    found = pr.marginal_effects(model, variables="x")
    ends = {"x": lambda x: x - 1e-4}, {"x": lambda x: x + 1e-4}
    drawn = pr.simulate(model, rng=0).first_difference(*ends).to_frame()
    chance = 0.03 * found.se.min() if options["method"] == "bayes" else 1e-9  # Monte Carlo error
    np.testing.assert_allclose(found.estimate, drawn["estimate"] / 2e-4, 1e-5, chance)
    np.testing.assert_allclose(found.se, drawn["sd"] / 2e-4, 0.2)


def test_small_chunks_change_nothing(data, monkeypatch):
    model = pr.fit(f"rank ~ {RIGHT} + C(firm)", data, family="multinomial")
    whole = pr.marginal_effects(model, variables=["x", "z", "g"])
    monkeypatch.setattr(population, "_CHUNK_FLOATS", 2000)
    np.testing.assert_allclose(pr.marginal_effects(model, variables=["x", "z", "g"]).se, whole.se)


def test_a_large_factor_is_not_written_out():
    rng, n = np.random.default_rng(0), 40_000
    frame = pd.DataFrame({"x": rng.normal(size=n), "g": rng.integers(300, size=n)})
    model = pr.fit("y ~ x + I(x**2) + C(g)", frame.assign(y=rng.random(n) < 0.4))
    tracemalloc.start()
    pr.marginal_effects(model, variables="x")
    pr.simulate(model, draws=20).expected({"x": 1})
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < n * 300 * 8 / 5


def test_crossed_curves_are_flagged(data):
    rng, z = np.random.default_rng(0), data["w"] - 2
    latent = rng.logistic(size=len(z))
    rows = pd.DataFrame({"z": z, "rank": (latent > z / 2 - 1) * 1 + (latent > 1 - z / 2)})
    sim = pr.simulate(pr.fit("rank ~ z", rows, family="ordinal", nonparallel="~ z"), draws=2)
    with pytest.warns(pr.FitWarning) as caught:
        sim.expected({"z": 5})
    assert any("negative probability" in str(warning.message) for warning in caught)


def test_conditional_models_are_refused_with_the_reason(data):
    model = pr.fit("y ~ x + z", data, family="conditional", groups="firm")
    sim = pr.simulate(model, rng=0)
    assert sim.apply(lambda b: b["x"]).draws.std() == pytest.approx(model.se["x"], rel=0.1)
    for ask in (sim.expected, lambda: pr.marginal_effects(model)):
        with pytest.raises(pr.ModelError, match="other rows of its set"):
            ask()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"variables": "xx"}, "Did you mean 'x'"),
        ({"variables": []}, "no predictor"),
        ({"change": 0}, "other than 0"),
        ({"change": [1, 2]}, "other than 0"),
        ({"change": {"g": 1}}, "is a factor"),
        ({"by": "nothing"}, "nothing"),
        ({"by": [1, 2]}, "column name"),
        ({"at": {"x": range(3000)}}, "too many"),
        ({"others": "mode"}, "others"),
        ({"error_sd": "unequal"}, "linear models"),
    ],
)
def test_bad_options_are_named(data, options, message):
    with pytest.raises(pr.Pseudor2Error, match=message):
        pr.marginal_effects(pr.fit("y ~ x + g", data), **options)
