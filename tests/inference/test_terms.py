"""Tests of terms, of linear hypotheses, and of combining categories."""

import numpy as np
import pandas as pd
import pytest
import reference
import statsmodels.api as sm
import statsmodels.formula.api as smf
from scipy import stats
from sklearn.linear_model import LogisticRegression

import pseudor2 as pr


@pytest.fixture(scope="module")
def data():
    rng, n = np.random.default_rng(1), 600
    frame = pd.DataFrame(rng.normal(size=(n, 3)), columns=["a", "b", "c"])
    frame["g"], frame["site"] = rng.choice(list("pqr"), n), np.arange(n) // 20
    frame["t"] = 0.8 * frame.a + 0.3 * frame.b + 0.5 * (frame.g == "q") + rng.logistic(size=n)
    frame["y"], frame["level"] = (frame.t > 0).astype(int), np.digitize(frame.t, [-1, 1])
    frame["count"] = rng.poisson(np.exp(0.5 + 0.3 * frame.a + rng.normal(0, 0.5, n)))
    frame.loc[rng.random(n) < 0.25, "count"] = 0
    return frame.assign(twice=2e3 * frame.a, year=2000 + frame.b, w=rng.uniform(0.5, 2, n))


def assert_matches(test, wanted, **tolerance):
    assert {key: getattr(test, key) for key in wanted} == pytest.approx(wanted, **tolerance)


@pytest.mark.parametrize("case", reference.cases("checks.json"))
def test_values_from_r_and_stata(case):
    options = {k: v for k, v in case["model"].items() if k != "failures"}
    model = pr.fit(options.pop("formula"), reference.data(case["data"]), **options)
    tolerance = {key: case["tolerance"][key] for key in ("abs", "rel")}
    for test in ("lr", "wald"):
        found = pr.anova(model, test=test)
        for term, wanted in case["values"].get(f"term_{test}", {}).items():
            assert_matches(found[term], wanted, **tolerance)
        for pair in case["values"].get("combine", []):
            pairs, (a, b) = pr.combine_categories(model, test=test).tests, pair["pair"]
            assert_matches(pairs.get(f"{a}, {b}") or pairs[f"{b}, {a}"], pair[test], **tolerance)


@pytest.mark.parametrize("case", reference.cases("survey.json", lambda c: "design" in c["model"]))
def test_values_from_r_survey(case):
    from tests.surveys.test_survey_reference import fitted

    model, terms, values = fitted(case), case["model"]["test"], case["values"]
    wald, wanted = pr.wald_test(model, terms), values["wald"]
    if "chi2" in wanted:
        assert wald.statistic * wald.df == pytest.approx(wanted["chi2"], rel=1e-4)
        return
    found = [wald.statistic, wald.df, wald.denominator_df, wald.p]
    assert found == pytest.approx(list(wanted.values()), rel=1e-4)
    ratio, wanted = pr.anova(model, terms=[terms])[", ".join(terms)], values["rao_scott"]
    expected = {"statistic": wanted["chi2"], "p": wanted["p_saddlepoint"]}
    assert_matches(ratio, expected, rel=1e-4)


MODELS = {
    "probit": ("y", {"link": "probit"}),
    "ordinal": ("level", {"family": "ordinal"}),
    "multinomial": ("level", {"family": "multinomial"}),
    "scale": ("level", {"family": "ordinal", "scale": "~ a + c"}),
    "nonparallel": ("level", {"family": "ordinal", "nonparallel": "~ a"}),
    "adjacent": ("level", {"family": "adjacent_category"}),
    "linear": ("t", {"family": "linear"}),
    "tobit": ("count", {"family": "tobit", "left": 0}),
    "inflated": ("count", {"family": "negative_binomial", "inflation": "~ a"}),
    "sets": ("y", {"family": "conditional", "groups": "site"}),
    "absorbed": ("y", {"absorb": "site"}),
    "clusters": ("y", {"cluster": "site"}),
    "weights": ("level", {"family": "ordinal", "weights": "w"}),
    "offset": ("y", {"offset": "c"}),
}


@pytest.mark.parametrize("name", MODELS)
def test_ratios_are_those_of_plain_refits(data, name):
    outcome, options = MODELS[name]
    model = pr.fit(f"{outcome} ~ a + year * C(g)", data, **options)
    ratios, walds = pr.anova(model, test="lr"), pr.anova(model, test="wald")
    for term in model.terms:
        large = model.refit(drop=["year:C(g)"]) if term in ("year", "C(g)") else model
        plain = pr.compare(large.refit(drop=[term]), large).tests.iloc[0]
        assert ratios[term].statistic == pytest.approx(plain.lr_chi2, abs=1e-6)
        assert ratios[term].df == walds[term].df == plain.lr_df
        assert ratios[term].p == pytest.approx(plain.lr_p, abs=0.01 if name == "linear" else 1e-4)
        assert walds[term].p == pytest.approx(ratios[term].p, abs=0.06)


def test_large_samples_stop_early_without_loss(data):
    model = pr.fit("y ~ a + b + C(g)", pd.concat([data] * 20, ignore_index=True))
    plain = [2 * (model.loglik - model.refit(drop=term).loglik) for term in model.terms]
    assert list(pr.anova(model).to_frame().statistic) == pytest.approx(plain, rel=1e-8)


def test_linear_models_get_the_exact_f(data):
    formula = "t ~ a + b + C(g)"
    wanted = sm.stats.anova_lm(smf.ols(formula, data[:25]).fit(), typ=2)["PR(>F)"].dropna()
    for test in ("lr", "wald"):
        found = pr.anova(pr.fit(formula, data[:25], family="linear"), test=test).to_frame()
        assert dict(zip(found.term, found.p, strict=True)) == pytest.approx(wanted.to_dict())


@pytest.mark.parametrize("test", ["lr", "wald"])
@pytest.mark.parametrize("options", [{}, {"cluster": "site"}, {"absorb": "site"}])
def test_terms_that_others_determine_have_no_test(data, test, options):
    found = pr.anova(pr.fit("y ~ a + twice + b * c", data, **options), test=test)
    plain = pr.anova(pr.fit("y ~ a + b * c", data, **options), test=test)
    assert found["a"].df == found["twice"].df == 0
    assert "determine" in found["a"].note
    assert found["b"][:4] == pytest.approx(plain["b"][:4], rel=1e-4)


@pytest.mark.parametrize("test", ["lr", "wald"])
@pytest.mark.parametrize("options", [{}, {"cluster": "site"}, {"absorb": "site"}])
def test_a_redundant_interaction_leaves_its_terms_their_tests(data, test, options):
    """Only the exposed have a dose, so the product is the dose again."""
    frame = data.assign(exposed=(data.c > 0) * 1.0, dose=data.b.abs() * (data.c > 0))
    found = pr.anova(pr.fit("y ~ a + dose * exposed", frame, **options), test=test)
    plain = pr.anova(pr.fit("y ~ a + dose + exposed", frame, **options), test=test)
    assert found["dose:exposed"].df == 0
    for term in ("dose", "exposed"):
        assert found[term][:4] == pytest.approx(plain[term][:4], rel=1e-4)


@pytest.mark.parametrize("options", [{}, {"cov_type": "robust"}])
def test_a_factor_keeps_what_is_its_own(data, options):
    frame = data.assign(east=(data.site < 10) * 1.0)
    model = pr.fit("y ~ a + C(site) + east", frame, **options)
    found, small = pr.anova(model), pr.fit("y ~ a + east", frame)
    assert (found["east"].df, found["C(site)"].df) == (0, 28)
    assert found["C(site)"].statistic == pytest.approx(2 * (model.loglik - small.loglik))
    assert pr.wald_test(model, ["C(site)", "east"]).df == 29


def test_an_empty_cell_costs_the_interaction_one_df(data):
    frame = data.assign(h=data.c > 0).query("not (h and g == 'p')")
    model = pr.fit("y ~ C(g) * h", frame, cov_type="robust")
    plain = pr.anova(pr.fit("y ~ C(g) + h", frame, cov_type="robust"))
    assert list(pr.anova(model, test="wald").to_frame().df) == [2, 1, 1]
    assert pr.anova(model)["C(g)"][:4] == pytest.approx(plain["C(g)"][:4])


def test_separation_spares_the_ratio_and_the_finite_terms(data):
    frame = data.assign(y=data.y.where(data.g != "r", 0))
    with pytest.warns(pr.FitWarning):
        model = pr.fit("y ~ a + C(g)", frame)
    ratios, walds = pr.anova(model), pr.anova(model, test="wald")
    rest = pr.fit("y ~ a + C(g)", frame[frame.g != "r"])
    assert ratios["C(g)"].statistic == pytest.approx(
        2 * (model.loglik - pr.fit("y ~ a", frame).loglik)
    )
    assert ratios["a"].statistic == pytest.approx(pr.anova(rest)["a"].statistic)
    assert walds["a"].statistic == pytest.approx(pr.wald_test(rest, "a").statistic)
    assert np.isnan(walds["C(g)"].p)
    assert "separation" in str(walds)


@pytest.mark.filterwarnings("ignore::pseudor2.FitWarning")
def test_a_thin_factor_takes_its_p_from_the_score_test():
    rng = np.random.default_rng(2)
    frame = pd.DataFrame({"g": np.arange(3000) // 10, "y": (rng.random(3000) < 0.3) * 1})
    found = pr.anova(pr.fit("y ~ C(g)", frame))["C(g)"]
    pearson = stats.chi2_contingency(pd.crosstab(frame.g, frame.y))
    assert (found.df, found.p) == pytest.approx((299, pearson.pvalue))


@pytest.mark.parametrize(
    "text",
    ["a = b", "a = b = 0", "2*a - b = 1", "C(g)[T.q] = C(g)[T.r], a = 0.5", "a:b = a", "Intercept"],
)
def test_equations_agree_with_statsmodels(data, text):
    theirs = smf.logit("y ~ a * b + C(g)", data).fit(disp=0)
    wanted = theirs.wald_test(text, scalar=True)
    for model in (theirs, pr.fit("y ~ a * b + C(g)", data)):
        found = pr.wald_test(model, text)
        assert (found.statistic, found.p) == pytest.approx((wanted.statistic, wanted.pvalue))


def test_spellings(data):
    model = pr.fit("y ~ a * b + I(a**2) + C(g) + `net pay`", data.assign(**{"net pay": data.c}))

    def chi2(hypothesis):
        return pytest.approx(pr.wald_test(model, hypothesis).statistic)

    assert chi2(["b:a", "I(a^2)"]) == pr.wald_test(model, "a:b = 0; I(a ** 2) == 0").statistic
    assert chi2("C(g)") == pr.wald_test(model, ["C(g)[T.q]", "C(g)[T.r]", "C(g)"]).statistic
    assert chi2("(a + `net pay`) / 2 = b") == pr.wald_test(model, "a + net pay - 2 * b").statistic


def test_hypotheses_in_several_equations(data):
    model = pr.fit("level ~ a + b", data, family="multinomial")
    assert pr.wald_test(model, "a = b").p == pr.wald_test(model, ["1:a = 1:b", "2:a = 2:b"]).p
    pair = pr.combine_categories(model, test="wald")["1, 2"]
    assert pr.wald_test(model, "1:a = 2:a, 1:b = 2:b").p == pytest.approx(pair.p)
    with pytest.raises(pr.OptionError, match="Say which"):
        pr.wald_test(model, "1:a = b")


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("ab", "Unknown term or coefficient 'ab'"),
        ("a = C(g)[T.z]", "Unknown term or coefficient"),
        ("a * b = 0", "linear"),
        ("a / 0 = 1", "linear"),
        ("a = 0, a = 1", "contradict"),
        ("a = a", "restricts no"),
        ("C(g) = a", "several coefficients"),
        ("twice = 0", "determine"),
        ("print('a')", "Unknown"),
        ("", "linear"),
        ([], "must be text"),
        (np.eye(2), "must be text"),
    ],
)
def test_bad_hypotheses(data, text, message, capsys):
    with pytest.raises(pr.Pseudor2Error, match=message):
        pr.wald_test(pr.fit("y ~ a + b + twice + C(g)", data), text)
    assert not capsys.readouterr().out


def test_foreign_fits(data):
    X, wanted = data[["a", "b"]], pr.anova(pr.fit("y ~ a + b", data)).to_frame().statistic
    arrays = sm.Logit(data.y, sm.add_constant(X.to_numpy())).fit(disp=0)
    learner = LogisticRegression(C=np.inf, tol=1e-10).fit(X, data.y)
    for found in (pr.anova(arrays), pr.anova(learner, X, data.y), pr.anova((learner, X, data.y))):
        assert list(found.to_frame().statistic) == pytest.approx(list(wanted))
    with pytest.raises(pr.ModelError, match="penalised"):
        pr.anova(LogisticRegression(C=0.1).fit(X, data.y), X, data.y)


@pytest.mark.parametrize(
    "errors",
    [
        {"cov_type": "cluster", "cov_kwds": {"groups": np.arange(600) // 20}},
        {"cov_type": "HAC", "cov_kwds": {"maxlags": 2}},
    ],
)
def test_foreign_errors_are_honoured(data, errors):
    theirs = smf.logit("y ~ a * c", data).fit(disp=0, **errors)
    assert pr.wald_test(theirs, "a:c").statistic == pytest.approx(theirs.tvalues["a:c"] ** 2)
    ratios, walds = (pr.anova(theirs, test=test).to_frame().p for test in ("lr", "wald"))
    assert list(ratios) == pytest.approx(list(walds), abs=0.04)


def test_multilevel(data):
    model = pr.fit_multilevel(
        "count ~ a + c + (1 | site)",
        data.assign(count=data.t + data.site / 9),
        family="linear",
        method="ml",
    )
    small = model.refit(drop=["c"])
    assert pr.anova(model)["c"].statistic == pytest.approx(2 * (model.loglik - small.loglik))
    assert pr.wald_test(model, "c").p == pytest.approx(model.to_frame().set_index("term").p["c"])


def test_firth_falls_back_on_wald(data):
    model = pr.fit("y ~ a + c", data, penalty="firth")
    assert pr.anova(model)["c"].p == pytest.approx(model.to_frame().p.iloc[-1])
    with pytest.raises(pr.ModelError, match="Use test='wald'"):
        pr.anova(model, test="lr")


def test_the_only_term_of_a_model_without_intercept(data):
    model = pr.fit("y ~ 0 + a", data)
    chi2 = 2 * (model.loglik + len(data) * np.log(2))
    assert pr.anova(model)["a"].statistic == pytest.approx(chi2)
