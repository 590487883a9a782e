"""Where parameter draws come from, and which fits have none."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
import statsmodels.formula.api as smf
from scipy import linalg, special
from sklearn.compose import make_column_transformer
from sklearn.ensemble import RandomForestClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler
from statsmodels.miscmodels.ordinal_model import OrderedModel

import pseudor2 as pr
from pseudor2.effects.conditional import conditional_of
from pseudor2.effects.smearing import Rule

FORMULA = "vote ~ selfLR + age"
MANY = 40_000


def assert_covariance(draws, expected, tolerance=0.03):
    scale = np.sqrt(np.diag(expected))
    gap = (np.cov(np.asarray(draws).T) - np.asarray(expected)) / np.outer(scale, scale)
    assert np.abs(gap).max() < tolerance


@pytest.mark.parametrize("kind", ["nonrobust", "HC1", "cluster"])
def test_the_models_own_covariance_is_used(anes, kind):
    keywords = {"groups": anes["income"].astype(int)} if kind == "cluster" else None
    result = smf.logit(FORMULA, anes).fit(disp=0, cov_type=kind, cov_kwds=keywords)
    wider = 23 / 21 if kind == "cluster" else 1  # Student's t, for 24 clusters
    assert_covariance(pr.simulate(result, draws=MANY, rng=0).params, wider * result.cov_params())


def test_quasi_likelihood_and_precision_weights_keep_their_covariance(anes):
    quasi = smf.glm("TVnews ~ age", anes, family=sm.families.Poisson()).fit(scale="X2")
    weighted = smf.wls("TVnews ~ age", anes, weights=anes["age"] ** -3).fit()
    for result in (quasi, weighted):
        draws = pr.simulate(result, draws=MANY, rng=0).params
        assert_covariance(draws.iloc[:, :2], result.cov_params())


def test_few_clusters_give_the_models_own_intervals(anes):
    model = pr.fit(f"{FORMULA} + educ + income + TVnews", anes, cluster=np.arange(len(anes)) % 6)
    sim = pr.simulate(model, draws=MANY, rng=0)
    found, own = sim.to_frame(), model.to_frame()
    np.testing.assert_allclose(found["upper"] - found["lower"], own["upper"] - own["lower"], 0.03)


def test_cut_points_stay_in_order(anes):
    anes["rare"] = np.where(np.arange(len(anes)) == 5, 1, 2 * anes["vote"])
    sim = pr.simulate(pr.fit("rare ~ age", anes, family="ordinal"), draws=5000, rng=0)
    assert (sim.params["1/2"] > sim.params["0/1"]).all()
    assert (sim.expected({"age": 40}).draws > 0).all()


def test_a_constraint_holds_in_every_draw(anes):
    model = smf.glm(f"{FORMULA} + educ", anes, family=sm.families.Binomial())
    result = model.fit_constrained(["age = 0.01", "selfLR = 5 * educ"])
    draws = pr.simulate(result, draws=MANY, rng=0).params
    np.testing.assert_allclose(draws["age"], 0.01, atol=1e-7)
    np.testing.assert_allclose(draws["selfLR"], 5 * draws["educ"], atol=1e-6)
    assert draws["educ"].std() == pytest.approx(result.bse["educ"], rel=0.02)


@pytest.mark.parametrize("family", ["binary", "ordinal", "linear"])
def test_badly_scaled_powers_lose_nothing(anes, family):
    anes["year"] = 2000 + anes["age"] / 10
    found = []
    for name, value in [("year", 2005), ("age", 50)]:
        outcome = "vote" if family == "binary" else "PID"
        model = pr.fit(f"{outcome} ~ {name} + I({name}**2) + I({name}**3)", anes, family=family)
        found.append(pr.simulate(model, draws=MANY, rng=0).expected({name: value}).to_frame())
    np.testing.assert_allclose(found[0]["estimate"], found[1]["estimate"], rtol=1e-4)
    np.testing.assert_allclose(found[0]["sd"], found[1]["sd"], rtol=0.03)


@pytest.mark.parametrize("library", ["pseudor2", "glm", "ordinal"])
def test_a_collinear_fit_answers_only_estimable_scenarios(anes, library):
    anes["sum"] = anes["age"] + anes["educ"] + 3
    fit = {
        "pseudor2": lambda right: pr.fit(f"vote ~ {right}", anes),
        "glm": lambda right: smf.glm(f"vote ~ {right}", anes, family=sm.families.Binomial()).fit(),
        "ordinal": lambda right: pr.fit(f"party ~ {right}", anes, family="ordinal"),
    }[library]
    tied, clean = (
        pr.simulate(fit(f"selfLR + age + educ{e}"), draws=4000, rng=0) for e in ("+sum", "")
    )
    for at, ancillary in [({"selfLR": 3}, {}), ({"age": 40, "educ": 3}, {"sum": 46})]:
        found, expected = tied.expected(at | ancillary).to_frame(), clean.expected(at).to_frame()
        np.testing.assert_allclose(found["estimate"], expected["estimate"], rtol=1e-6)
        np.testing.assert_allclose(found["sd"], expected["sd"], rtol=0.08)
    with pytest.raises(pr.ModelError, match="other columns determine 'sum'"):
        tied.expected({"age": 40})


def test_fits_without_a_covariance_are_refused(anes):
    anes["sure"] = (anes["vote"] == 1) & (anes["age"] > 80)
    with pytest.warns(pr.FitWarning):
        separated = pr.fit("I(age > 50) ~ age", anes)
    X, y = anes[["age"]], anes["vote"]
    for given, message in [
        ((separated,), "complete separation"),
        ((smf.logit(FORMULA, anes).fit_regularized(alpha=5, disp=0),), "penalised"),
        ((LogisticRegression().fit(X, y), X, y), "penalised"),
        ((RandomForestClassifier(2).fit(X, y), X, y), "no coefficients"),
        (([],), "needs a fitted model"),
    ]:
        with pytest.raises(pr.Pseudor2Error, match=message):
            pr.simulate(*given)
    firth = pr.fit("vote ~ age + sure", anes, penalty="firth")
    assert 0.8 < pr.simulate(firth, rng=0).expected({"sure": True}).estimate[0] < 1


def test_an_indefinite_covariance_is_refused(anes):
    result = smf.logit(FORMULA, anes).fit(disp=0)
    result._results.cov_params_default = np.array([[1.0, 2, 0], [2, 1, 0], [0, 0, 1]])
    with pytest.raises(pr.ModelError, match="positive semi-definite"):
        pr.simulate(result)


def test_scikit_learn_in_the_datas_own_variables(anes):
    X, y = anes[["age", "educ", "selfLR"]], anes["vote"]
    coding = make_column_transformer((OneHotEncoder(), ["educ"]), remainder=StandardScaler())
    at = {"age": 40, "educ": 3}
    for steps, right in [((), "educ"), ((StandardScaler(),), "educ"), ((coding,), "C(educ)")]:
        final = LogisticRegression(C=np.inf, tol=1e-10, max_iter=2000)
        model = make_pipeline(*steps, final).fit(X, y)
        sims = [(model, X, y), (pr.fit(f"{FORMULA} + {right}", anes),)]
        found, expected = (pr.simulate(*given, draws=4000, rng=0) for given in sims)
        assert found.expected(at).estimate == pytest.approx(expected.expected(at).estimate, 1e-4)
        assert found.expected(at).draws.std() == pytest.approx(
            expected.expected(at).draws.std(), 0.08
        )
        held = [sim.expected(others="mean").estimate for sim in (found, expected)]
        assert held[0] == pytest.approx(held[1], rel=1e-4)


def test_the_bootstrap_matches_the_sandwich(anes):
    model = pr.fit("TVnews ~ age", anes, family="poisson")
    draws = pr.simulate(model, method="bootstrap", draws=600, rng=0).params
    robust = pr.fit("TVnews ~ age", anes, family="poisson", cov_type="robust")
    assert_covariance(draws, robust.covariance, 0.2)
    twice = pd.concat([anes] * 4).reset_index()
    sim = pr.simulate(pr.fit(FORMULA, twice), method="bootstrap", cluster="index", draws=300, rng=0)
    assert_covariance(sim.params, pr.fit(FORMULA, anes).covariance, 0.4)


def test_supplied_draws(anes):
    model = pr.fit(FORMULA, anes)
    own = pr.simulate(model, draws=50, rng=0).params
    expected = special.expit(own.to_numpy() @ [1, 4, 40])
    for given in (own, own.to_numpy(), own.iloc[:, ::-1].assign(lp=0.0), own.to_dict("list")):
        found = pr.simulate(model, draws=given).expected({"selfLR": 4, "age": 40})
        np.testing.assert_allclose(found.draws[:, 0], expected)
    with pytest.warns(pr.FitWarning, match="far from"):
        pr.simulate(model, draws=own.to_numpy()[:, ::-1])
    for bad in (own.iloc[:, :2], own.to_numpy().T, own * np.nan, 1, 2.5, "many", 10**9):
        with pytest.raises(pr.Pseudor2Error, match="draws"):
            pr.simulate(model, draws=bad)


def test_supplied_draws_in_statsmodels_layouts(anes):
    rng = np.random.default_rng(0)
    for result in (
        OrderedModel.from_formula("party ~ selfLR", anes).fit(method="bfgs", disp=0),
        smf.negativebinomial("TVnews ~ selfLR", anes).fit(disp=0),
        smf.ols("TVnews ~ selfLR", anes).fit(),
        smf.mnlogit("PID ~ selfLR", anes).fit(disp=0),
    ):
        flat = np.ravel(result.params, order="F")
        given = rng.multivariate_normal(flat, result.cov_params(), 4000)
        if result.params.ndim == 2:
            given = given.reshape(4000, -1, 2).mT
        found, expected = (pr.simulate(result, draws=d, rng=0).to_frame() for d in (given, 4000))
        assert (np.abs(found["mean"] - expected["mean"]) < 0.15 * expected["sd"]).all()


def imputed(anes, m):
    rng, missing = np.random.default_rng(0), np.arange(len(anes)) % 2 == 0
    noise = rng.normal(0, np.linspace(0.2, 2, m)[:, None], (m, len(anes))) * missing
    return [anes.assign(selfLR=anes["selfLR"] + row) for row in noise]


@pytest.mark.parametrize("left", [("vote", "binary"), ("party", "ordinal")])
def test_imputations_follow_rubins_rule(anes, left):
    models = [pr.fit(f"{left[0]} ~ selfLR + age", d, family=left[1]) for d in imputed(anes, 4)]
    sim = pr.simulate(models, draws=MANY + 1, rng=0)
    slopes = np.array([model.params["selfLR"] for model in models])
    total = np.mean([model.se["selfLR"] ** 2 for model in models]) + 1.25 * slopes.var(ddof=1)
    assert len(sim.params) == MANY + 1
    assert sim.params["selfLR"].var() == pytest.approx(total, rel=0.02)
    assert sim.params["selfLR"].mean() == pytest.approx(slopes.mean(), abs=0.003)
    each = [pr.simulate(model, draws=2).expected({"age": 30}).estimate for model in models]
    pooled = pr.simulate(models, draws=8).expected({"age": 30})
    np.testing.assert_allclose(pooled.estimate, np.mean(each, axis=0))


def test_imputations_with_their_own_centres_and_other_models(anes):
    models = [pr.fit("vote ~ scale(selfLR)", data) for data in imputed(anes, 3)]
    plain = [pr.fit("vote ~ selfLR", data) for data in imputed(anes, 3)]
    scaled, raw = (
        pr.simulate(m, draws=MANY, rng=0).expected({"selfLR": 6}) for m in (models, plain)
    )
    assert scaled.estimate == pytest.approx(raw.estimate)
    assert scaled.draws.std() == pytest.approx(raw.draws.std(), rel=0.02)
    foreign = [smf.logit("vote ~ center(selfLR)", d).fit(disp=0) for d in imputed(anes, 3)]
    centred = pr.simulate(foreign, draws=MANY, rng=0).expected({"selfLR": 6})
    assert centred.draws.std() == pytest.approx(raw.draws.std(), rel=0.02)
    with pytest.raises(pr.ModelError, match="same family"):
        pr.simulate([models[0], pr.fit(FORMULA, anes)])


def test_a_negative_binomial_without_overdispersion_draws_as_the_poisson():
    rng = np.random.default_rng(0)
    data = pd.DataFrame({"x": rng.normal(size=300), "y": rng.binomial(8, 0.4, 300)})
    model = pr.fit("y ~ x", data, family="negative_binomial")
    counts = pr.simulate(model, draws=MANY, rng=0).predicted({"x": 0}).draws
    assert counts.var() == pytest.approx(counts.mean(), rel=0.03)


@pytest.fixture
def grouped():
    rng = np.random.default_rng(0)
    g, x, z = rng.integers(12, size=600), rng.normal(size=600), rng.integers(3, size=600)
    eta = x + rng.normal(size=12)[g] + 0.5 * rng.normal(size=12)[g] * z
    return pd.DataFrame({"y": (rng.logistic(size=600) < eta) * 1, "x": x, "z": z, "g": g + 10})


@pytest.mark.parametrize(
    ("formula", "options"),
    [
        ("y ~ x + z + (1 + z | g)", {"method": "bayes", "draws": 300, "chains": 2, "rng": 0}),
        ("y ~ x + (1 + z | g)", {"method": "ml"}),
        ("y ~ x + z + (1 | g)", {"method": "ml"}),
    ],
)
@pytest.mark.filterwarnings("ignore::pseudor2.FitWarning")
def test_multilevel_fits_add_their_group_effects(grouped, formula, options):
    model = pr.fit_multilevel(formula, grouped, **options)
    record, sim = model, pr.simulate(model, rng=0)
    chosen = None if record.posterior is None else np.arange(600)
    for at in ({}, {"x": 1}, {"x": 1, "z": 2}, {"x": 1, "z": 2, "g": 13}):
        rows, result = grouped.assign(**at), sim.expected(at)
        X = record.source.design(rows).dense()[0]
        eta = np.vstack([record.estimates, sim.params]) @ X
        if chosen is not None:
            drawn = special.expit(eta[1:] + record.group_offsets(rows, chosen)).mean(axis=1)
            point = model.predict(rows).mean()
        else:
            places = [grouping.locate(rows) for grouping in model.hierarchy.groupings]
            mean, sd = conditional_of(model).of_rows(places)
            rule = Rule.normal(15)
            point, *drawn = rule.mean(special.expit, eta + mean, sd).mean(axis=1)
        if chosen is not None or at.keys() <= set(model.source.variables):
            np.testing.assert_allclose(result.draws[:, 0], drawn)
        assert result.estimate[0] == pytest.approx(point)
        for drawn in (sim.predicted(at), sim.whole_sample(at)):
            assert drawn.draws.mean() == pytest.approx(result.draws.mean(), abs=0.07)
    assert len(sim.expected({"x": [0, 1]}, others="mean").estimate) == 2
    with pytest.raises(pr.Pseudor2Error, match="99"):
        sim.expected({"g": 99})


def test_one_groups_interval_has_its_effects_error():
    rng, g, h = np.random.default_rng(0), np.arange(600) % 60, np.arange(600) // 25
    data = pd.DataFrame({"x": rng.normal(size=600), "g": g, "h": h})
    data["y"] = (1 + rng.normal(0, 0.5, 60)[g]) * data["x"] + rng.normal(size=60)[g]
    data["y"] += rng.normal(size=24)[h] + rng.normal(size=600)
    model = pr.fit_multilevel("y ~ x + (1 + x | g) + (1 | h)", data, family="linear", method="ml")

    def columns(rows):  # those of Henderson's equations
        ones, by_g = np.ones((len(rows), 1)), np.eye(60)[rows["g"]]
        x = rows[["x"]].to_numpy()
        return np.hstack([ones, x, by_g, by_g * x, np.eye(24)[rows["h"]]])

    terms = {len(own[0]): np.linalg.inv(own[0]) for own in model.point.covariances}
    prior = linalg.block_diag(0, 0, np.kron(terms[2], np.eye(60)), terms[1] * np.eye(24))
    C = columns(data)
    joint = np.linalg.inv(C.T @ C / np.exp(2 * model.estimates[-1]) + prior)
    at, options = {"x": 1.0, "g": 3, "h": 5}, {"error_sd": "equal", "draws": 4000, "rng": 0}
    one, some = columns(pd.DataFrame([at]))[0], C[g == 3].mean(axis=0)
    found = pr.simulate(model, **options).expected(at)
    assert found.draws.std() == pytest.approx(np.sqrt(one @ joint @ one), rel=0.08)
    found = pr.simulate(model, where="g == 3", **options).expected()
    assert found.draws.std() == pytest.approx(np.sqrt(some @ joint @ some), rel=0.08)
    slope = one - columns(pd.DataFrame([at | {"x": 0.0}]))[0]
    for asked, row in (({"at": {"g": 3}}, 0), ({"by": "g"}, 3)):
        se = pr.marginal_effects(model, variables="x", **asked).se[row]
        assert se == pytest.approx(np.sqrt(slope @ joint @ slope), rel=0.05)


@pytest.mark.filterwarnings("ignore::pseudor2.FitWarning")
def test_a_mixture_is_refused(grouped):
    theories = {"a": "x ~ y", "b": "x ~ z"}
    with pytest.raises(pr.ModelError, match="mixture"):
        pr.simulate(pr.fit_mixture(theories, grouped, family="linear", starts=2, rng=0))


@pytest.mark.filterwarnings("ignore::pseudor2.FitWarning")
def test_a_varying_factor_at_its_shares(grouped):
    grouped["high"] = (grouped["z"] > 0) * 1
    grouped["kind"] = np.where(grouped["high"], "b", "a")
    formulas = [f"y ~ x + {v} + (1 + {v} | g)" for v in ("high", "kind")]
    sims = [pr.simulate(pr.fit_multilevel(f, grouped, method="ml"), draws=2) for f in formulas]
    dummy, factor = (sim.expected({"g": 13}, others="mean").estimate for sim in sims)
    assert factor == pytest.approx(dummy, rel=1e-5)
