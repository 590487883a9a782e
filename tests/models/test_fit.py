"""pr.fit: formulas, data and errors."""

import pickle

import numpy as np
import pandas as pd
import polars as pl
import pytest
import statsmodels.api as sm
import statsmodels.formula.api as smf

import pseudor2 as pr

VOTE = "vote ~ selfLR + age + educ"


def test_estimates_and_errors_match_statsmodels(anes):
    own, theirs = pr.fit(VOTE, anes, link="probit"), smf.probit(VOTE, anes).fit(disp=0)
    np.testing.assert_allclose(own.params, theirs.params, rtol=1e-8)
    np.testing.assert_allclose(own.se, theirs.bse, rtol=1e-6)
    np.testing.assert_allclose(own.predict(anes.head())[1], theirs.predict(anes.head()))
    own = pr.fit("party ~ selfLR + age", anes, family="multinomial")
    theirs = sm.MNLogit(anes.party, sm.add_constant(anes[["selfLR", "age"]])).fit(disp=0)
    np.testing.assert_allclose(own.params["rep"], theirs.params[1], rtol=1e-8)
    np.testing.assert_allclose(own.covariance, theirs.cov_params(), rtol=1e-5, atol=1e-12)


def test_robust_and_clustered_errors_carry_statas_factors(anes):
    robust = smf.logit(VOTE, anes).fit(disp=0, cov_type="HC0").bse * np.sqrt(944 / 943)
    np.testing.assert_allclose(pr.fit(VOTE, anes, cov_type="robust").se, robust, rtol=1e-6)
    options = {"groups": anes.income.astype(int), "use_correction": False}
    clustered = smf.logit(VOTE, anes).fit(disp=0, cov_type="cluster", cov_kwds=options).bse
    found = pr.fit(VOTE, anes, cluster="income").se
    np.testing.assert_allclose(found, clustered * np.sqrt(24 / 23), rtol=1e-6)
    repeated = anes.loc[anes.index.repeat(anes.w)]
    weighted = pr.fit(VOTE, anes, weights="w", weight_type="frequency", cov_type="robust")
    np.testing.assert_allclose(weighted.se, pr.fit(VOTE, repeated, cov_type="robust").se, 1e-6)


@pytest.mark.parametrize("family", ["binary", "ordinal", "multinomial"])
def test_scale_and_location_do_not_matter(anes, family):
    outcome = "vote" if family == "binary" else "party"
    wild = anes.assign(selfLR=anes.selfLR * 1e-9, educ=anes.educ + 1e8, age=anes.age + 1950)
    formula = f"{outcome} ~ selfLR + educ + age + I(age**2) + I(age**3)"
    tame, scaled = (pr.fit(formula, data, family=family) for data in (anes, wild))
    a, b = (pr.fitstat(m).to_frame()["estimate"] for m in (tame, scaled))
    np.testing.assert_allclose(a, b, rtol=1e-6)
    rows = tame.to_frame().term == "selfLR"
    for column in ("estimate", "se"):
        np.testing.assert_allclose(
            scaled.to_frame()[column][rows] * 1e-9, tame.to_frame()[column][rows], 1e-5
        )
    np.testing.assert_allclose(scaled.predict(), tame.predict(), atol=1e-6)


def test_an_outlier_far_in_the_tail():
    rng = np.random.default_rng(0)
    x = rng.normal(size=40_000)
    data = pd.DataFrame({"x": x, "y": (x + rng.normal(size=len(x)) > 0) * 1})
    data.loc[0] = [-45, 1]
    binary, ordinal = (
        pr.fit("y ~ x", data, family=f, link="probit") for f in ("binary", "ordinal")
    )
    assert binary.fits.pointwise_loglik.min() < -700
    assert binary.loglik == pytest.approx(ordinal.loglik, abs=1e-6)


def test_kinds_of_data_agree(anes):
    anes["group"] = np.array(["a", "b", "c"])[anes.w - 1]
    anes = anes[["vote", "age", "group", "party"]].astype({"age": "int8"})
    formula = "vote ~ age + I(age ** 2) + group"
    expected = smf.logit(formula, anes.astype({"age": float})).fit(disp=0).llf
    lists = anes.to_dict("list")
    for data in (
        anes,
        lists,
        pl.DataFrame(lists),
        pl.DataFrame(lists).lazy(),
        anes.convert_dtypes(),
        anes.astype(object),
        anes.set_index(np.zeros(len(anes))),
        anes.assign(vote=(anes.vote == 1).astype("boolean")),
        anes.assign(group=pd.Categorical(anes.group, ["z", "c", "b", "a"])),
    ):
        assert pr.fit(formula, data).loglik == pytest.approx(expected)
    ordered = pl.DataFrame(lists).cast({"party": pl.Enum(["rep", "ind", "dem"])})
    assert pr.fit("party ~ age", ordered, family="ordinal").categories == ("rep", "ind", "dem")


def test_formula_forms(anes):
    def decades(age):
        return age / 10

    expected = pr.fit("vote ~ age", anes).loglik
    spaced = anes.rename(columns={"age": "my age", "vote": "my vote"})
    assert pr.fit("vote ~ decades(age)", anes).loglik == pytest.approx(expected)
    assert pr.fit("C(vote) ~ .", anes[["vote", "age"]]).loglik == pytest.approx(expected)
    for right in ("`my age`", "Q('my age')", "I(`my age` * 2)"):
        assert pr.fit(f"`my vote` ~ {right}", spaced).loglik == pytest.approx(expected)
    assert pr.fit("I(vote == 1) ~ age", anes).categories == (False, True)
    assert pr.fit("vote ~ age", anes, base=1).params["age"] < 0
    for family in ("binary", "ordinal", "multinomial"):
        stats = pr.fitstat(pr.fit("vote ~ 1", anes, family=family))
        assert stats.mcfadden == 0
        assert np.all(stats.mckelvey_zavoina_adj == 0)


def test_missing_values_and_aliased_columns(anes):
    anes.loc[:9, "age"], anes.loc[10:14, "w"], anes["twice"] = np.nan, np.nan, 2 * anes.educ
    model = pr.fit("vote ~ age + educ + twice", anes, weights="w", weight_type="frequency")
    assert "15 of 944 rows left out" in str(model)
    assert "omitted" in str(model)
    assert np.isnan(model.params["twice"])
    assert model.loglik == pytest.approx(
        pr.fit("vote ~ age + educ", anes[15:], weights="w", weight_type="frequency").loglik
    )
    with pytest.warns(pr.FitWarning, match="no value in 13 rows"):
        assert pr.fit("vote ~ np.log(educ - 1.5)", anes).nobs == 931
    assert pickle.loads(pickle.dumps(model)).predict(anes.tail()).shape == (5, 2)


@pytest.mark.parametrize("family", ["binary", "ordinal", "multinomial"])
def test_separation_by_a_base_level_or_a_combination(anes, family):
    anes["y"] = anes.vote if family == "binary" else anes.party.cat.codes
    anes["g"] = np.where((anes.y == 0) & (anes.index < 60), "a", np.where(anes.w == 1, "b", "c"))
    with pytest.warns(pr.FitWarning, match="levels of g: a|g = a with y = 1"):
        model = pr.fit("y ~ g + age", anes, family=family)
    rest = pr.fit("y ~ g + age", anes[anes.g != "a"], family=family)
    assert model.loglik == pytest.approx(rest.loglik, abs=1e-6)
    slopes = (m.to_frame().query("term == 'age'")[["estimate", "se"]] for m in (model, rest))
    np.testing.assert_allclose(*slopes, rtol=1e-5)


def test_a_steep_fit_is_not_taken_for_separation():
    data = pd.DataFrame({"x": np.linspace(-5, 5, 2001)})
    data["y"] = (data.x > 0).astype(int)
    data.loc[[999, 1002], "y"] = [1, 0]
    for link in ("logit", "probit", "cloglog"):
        assert 0.999 < pr.fitstat(pr.fit("y ~ x", data, link=link)).mckelvey_zavoina < 1


def test_firth_adds_a_half_to_each_cell_of_a_table():
    cells = pd.DataFrame({"x": [0, 1], "yes": [3, 9], "no": [7, 0]})
    model = pr.fit("yes + no ~ x", cells, penalty="firth")
    expected = [np.log(3.5 / 7.5), np.log(9.5 / 0.5) - np.log(3.5 / 7.5)]
    np.testing.assert_allclose(model.params, expected, rtol=1e-7)
    stats = pr.fitstat(model, ci=0.9, draws=50, rng=0)
    assert 0 < stats.mckelvey_zavoina < 1
    assert "Firth" in stats.reason("aic")


def test_firth_matches_r():
    """The estimates of logistf 1.26 and the errors of brglm2 0.9."""
    model = pr.fit(
        "GRADE ~ GPA + TUCE + PSI", sm.datasets.spector.load_pandas().data, penalty="firth"
    )
    np.testing.assert_allclose(
        model.params, [-10.433270217, 2.284464612, 0.070567816, 2.0066819], 1e-7
    )
    np.testing.assert_allclose(model.se, [4.159000954, 1.123564836, 0.13062789, 0.953422859], 1e-6)


@pytest.mark.parametrize("link", ["logit", "probit", "cloglog"])
def test_firth_maximises_the_penalised_likelihood(link):
    from scipy.optimize import minimize

    data = sm.datasets.spector.load_pandas().data
    X = sm.add_constant(data[["GPA", "PSI"]])
    links = {"logit": "Logit", "probit": "Probit", "cloglog": "CLogLog"}
    glm = sm.GLM(data.GRADE, X, sm.families.Binomial(getattr(sm.families.links, links[link])()))

    def loss(b):
        return -glm.loglike(b) - np.linalg.slogdet(-glm.hessian(b, observed=False))[1] / 2

    found = pr.fit("GRADE ~ GPA + PSI", data, link=link, penalty="firth").params
    np.testing.assert_allclose(found, minimize(loss, found * 0.9, tol=1e-10).x, rtol=1e-4)


@pytest.mark.parametrize(
    ("formula", "options", "message"),
    [
        ("vote ~ aeg", {}, "Did you mean 'age'"),
        ("vote ~ np.log(aeg)", {}, "aeg"),
        ("vote ~ (age", {}, "Cannot read the formula"),
        ("~ age", {}, "needs one outcome"),
        ("vote ~ age + (1 | w)", {}, "fit_multilevel"),
        ("vote ~ np.log(TVnews)", {}, "infinite"),
        ("PID ~ age", {}, "7 categories"),
        ("word ~ age", {"family": "ordinal"}, "no order of its own"),
        ("word ~ age", {"family": "ordinal", "categories": ["dem", "rep"]}, "'ind'"),
        ("vote ~ age", {"family": "ordinal", "categories": [0, 1, 2]}, "no rows in the category 2"),
        ("word ~ age", {"family": "multinomial", "base": "Green"}, "Unknown base"),
        ("word ~ age", {"family": "multinomial", "link": "probit"}, "only the logit"),
        ("I(vote * 0) ~ age", {}, "only one category"),
        ("vote ~ age", {"family": "binery"}, "Did you mean 'binary'"),
        ("vote ~ age", {"weights": [1, 2]}, "2 values"),
        ("vote ~ age", {"weights": "signed"}, "negative"),
        ("vote ~ age", {"weights": "word"}, "must be numbers"),
        ("vote ~ age", {"weights": "w", "weight_type": "survey"}, "weight_type"),
        ("vote ~ typed", {}, "'refused'"),
        ("vote ~ empty", {}, "every row misses one of 'empty'"),
        ("age ~ educ", {"family": "linear", "penalty": "firth"}, "binary"),
    ],
)
def test_mistakes_are_named(anes, formula, options, message):
    anes = anes.assign(word=anes.party.astype(str), signed=anes.w - 2, empty=np.nan)
    anes["typed"] = anes.age.astype(str).mask(anes.index == 5, "refused")
    with pytest.raises(pr.Pseudor2Error, match=message):
        pr.fit(formula, anes, **options)


def test_a_refit_reads_new_weights_as_a_fit_does():
    rng = np.random.default_rng(0)
    data = pd.DataFrame({"y": rng.integers(0, 2, 200), "x": rng.normal(size=200)})
    model, whole = pr.fit("y ~ x", data), rng.integers(500, 5000, 200)
    with pytest.raises(pr.OptionError, match="weight_type"):
        model.refit(weights=whole)
    for options in ({"weights": whole + 0.5}, {"weights": whole, "weight_type": "frequency"}):
        np.testing.assert_allclose(model.refit(**options).se, pr.fit("y ~ x", data, **options).se)
