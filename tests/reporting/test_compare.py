import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
import statsmodels.formula.api as smf
from scipy import stats

import pseudor2 as pr
from pseudor2.inference.likelihood_ratio import LikelihoodRatio
from pseudor2.reporting.comparison import Step


def verdict(*models):
    return pr.compare(*models).tests.iloc[0]


def test_nested_models_agree_with_statsmodels(voters):
    small = smf.logit("vote ~ selfLR", voters).fit(disp=0)
    large = smf.logit("vote ~ selfLR + age + educ", voters).fit(disp=0)
    chi2 = 2 * (large.llf - small.llf)
    for first, second in ((small, large), (large, small)):
        test = verdict(first, second)
        expected = [chi2, 2, stats.chi2.sf(chi2, 2), second.bic - first.bic]
        assert list(test[["lr_chi2", "lr_df", "lr_p", "bic_difference"]]) == pytest.approx(expected)
    frame = pr.compare({"small": small, "large": large}).to_frame()
    gain = frame.query("measure == 'mcfadden' and against == 'small'")["estimate"].item()
    assert gain == pytest.approx(large.prsquared - small.prsquared)


@pytest.mark.parametrize(
    ("small", "large", "df"),
    [
        ("educ", "C(educ)", 5),
        ("I(age + educ)", "age + educ", 1),
        ("I(age + 2000)", "bs(age, df=4)", 3),
        ("I(g == 'a')", "0 + g", 1),
        ("1", "I(popul * 1e6)", 1),
        ("age", "age + I(2 * age) + educ", 1),
        ("age", "I(age**2) + educ", None),
        ("age + educ", "I(age + educ) + I(age - educ)", None),
    ],
)
def test_nesting_is_read_from_the_columns(voters, small, large, df):
    test = verdict(pr.fit(f"vote ~ {small}", voters), pr.fit(f"vote ~ {large}", voters))
    assert test["lr_df"] == df if df else np.isnan(test["lr_p"]) and test["note"]


def test_equal_names_do_not_make_models_nested(voters):
    logged = voters.assign(age=np.log(voters["age"]))
    test = verdict(pr.fit("vote ~ age", voters), pr.fit("vote ~ age + educ", logged))
    assert test["note"] == "the models are not nested"


@pytest.mark.parametrize(
    ("first", "second", "cause"),
    [
        ({}, {"link": "probit"}, "different links"),
        ({"offset": "selfLR"}, {}, "different offsets"),
        ({"penalty": "firth"}, {}, "penalised"),
        ({"link": "cloglog"}, {"link": "cloglog", "categories": [1, 0]}, "differently"),
    ],
)
def test_no_lr_test_where_it_does_not_hold(voters, first, second, cause):
    small = pr.fit("vote ~ age", voters, **first)
    result = pr.compare(small, pr.fit("vote ~ age + educ", voters, **second))
    assert result.tests["lr_p"].isna().all()
    assert cause in " ".join(result.table().notes)


def test_ordinal_and_multinomial_models(voters, three):
    ordinal = pr.fit("party ~ I(age - 40)", voters, family="ordinal")
    assert verdict(ordinal, three[1])["lr_df"] == 1
    assert "families" in verdict(ordinal, three[2])["note"]
    small = pr.fit("party ~ selfLR", voters, family="multinomial", base="rep")
    result = pr.compare(small, three[2], measures="mckelvey_zavoina")
    assert result.tests["lr_df"].item() == 2
    gain = pr.fitstat(three[2], base="rep").mckelvey_zavoina - pr.fitstat(small).mckelvey_zavoina
    found = result.to_frame().query("against == '(1)' and measure == 'mckelvey_zavoina'")
    assert found.set_index("equation")["estimate"].to_dict() == pytest.approx(gain.to_dict())


def test_overdispersion_is_tested_on_the_boundary():
    rng = np.random.default_rng(3)
    data = {"x": rng.normal(size=400), "y": rng.poisson(rng.gamma(15, 0.2, size=400))}
    test = verdict(*(pr.fit("y ~ x", data, family=f) for f in ("poisson", "negative_binomial")))
    assert test["lr_p"] == pytest.approx(stats.chi2.sf(test["lr_chi2"], 1) / 2)
    assert "boundary" in test["note"]


@pytest.mark.parametrize(
    ("gap", "evidence", "favours"),
    [
        (-1.9, "weak", "new"),
        (2.1, "positive", "old"),
        (-6.5, "strong", "new"),
        (10.5, "very strong", "old"),
        (0.0, "none", None),
        (np.nan, None, None),
    ],
)
def test_bic_is_graded_as_raftery_does(gap, evidence, favours):
    step = Step("new", "old", (), LikelihoodRatio(), gap)
    assert (step.evidence, step.favours) == (evidence, favours)


def test_missing_values_are_named(voters):
    voters.loc[:9, "educ"] = np.nan
    voters.loc[20:29, "age"] = np.nan
    with pytest.raises(pr.DataError, match=r"934 and 934.*'age' left rows out of \(1\).*'educ'"):
        pr.compare(pr.fit("vote ~ age", voters), smf.logit("vote ~ educ", voters).fit(disp=0))


def test_other_rows_outcomes_and_weights_are_refused(voters):
    voters = voters.sort_values("vote")
    model = pr.fit("vote ~ age", voters.iloc[1:])
    others = {
        "rows labelled": pr.fit("vote ~ age", voters.drop(voters.index[1])),
        "different order": pr.fit("vote ~ age", voters.iloc[:0:-1]),
        "different values": pr.fit("I(PID > 3) ~ age", voters.iloc[1:]),
        "different weights": pr.fit(
            "vote ~ age", voters.iloc[1:], weights="w", weight_type="frequency"
        ),
        "943 and 944": sm.Logit(voters["vote"].to_numpy(), np.ones(944)).fit(disp=0),
    }
    for cause, other in others.items():
        with pytest.raises(pr.DataError, match=cause):
            pr.compare(model, other)


def test_the_same_rows_pass_under_other_labels(voters):
    kept = voters.iloc[10:]
    renamed = kept.reset_index(drop=True).assign(choice=lambda d: np.where(d["vote"], "R", "D"))
    X = sm.add_constant(kept[["age", "educ"]].to_numpy())
    small = pr.fit("vote ~ age", kept)
    arrays = verdict(small, sm.Logit(kept["vote"].to_numpy(), X).fit(disp=0))
    relabelled = verdict(small, pr.fit("choice ~ age + educ", renamed))
    assert arrays["lr_chi2"] == pytest.approx(relabelled["lr_chi2"])


def test_a_density_is_not_set_against_a_probability(voters):
    with pytest.raises(pr.ModelError, match="density"):
        pr.compare(pr.fit("vote ~ age", voters), pr.fit("vote ~ age", voters, family="linear"))
    with pytest.raises(pr.OptionError, match="at least two"):
        pr.compare(pr.fit("vote ~ age", voters))


def test_differences_get_intervals(voters):
    models = [pr.fit(f"party ~ {x}", voters, family="multinomial") for x in ("age", "age + selfLR")]
    options = {"measures": ["mckelvey_zavoina", "mcfadden"], "ci": 0.95, "draws": 200, "rng": 0}
    result = pr.compare(*models, **options)
    found = result.to_frame().query("against == '(1)' and measure in @options['measures']")
    assert len(found) == 3
    assert found.eval("0 < lower < estimate < upper < 1").all()
    assert f"[{found['lower'].iloc[0]:.3f}, " in result.to_text()
    assert result.to_text() == pr.compare(*models, **options).to_text()


@pytest.mark.parametrize("family", ["binary", "ordinal"])
def test_a_cubic_in_calendar_years_is_nested(family):
    rng = np.random.default_rng(0)
    data = {"year": rng.integers(2015, 2021, 900).astype(float), "b": rng.normal(size=900)}
    data |= {"c": rng.normal(size=900), "t": data["year"] - 2017}
    data = pd.DataFrame(data)
    data["y"] = (data["b"] + rng.logistic(size=900) > 0).astype(int)

    def test(small, large):
        return verdict(*(pr.fit(f"y ~ {x}", data, family=family) for x in (small, large)))

    square, cubic = "year + I(year**2)", "year + I(year**2) + I(year**3)"
    centred = "y ~ t + I(t**2) + I(t**3)"
    small, large = (smf.logit(f, data).fit(disp=0) for f in (centred, f"{centred} + b"))
    assert test(cubic, f"{cubic} + b")["lr_chi2"] == pytest.approx(
        2 * (large.llf - small.llf), 1e-4
    )
    assert test(cubic, "C(year)")["lr_df"] == 2
    assert test("t + I(t**2) + I(t**3)", f"{cubic} + b")["lr_df"] == 1
    assert "not nested" in test(cubic, f"{square} + b + c")["note"]


@pytest.fixture
def counts():
    rng = np.random.default_rng(3)
    x, noise, exposure = rng.normal(size=(3, 400))
    y = rng.poisson(rng.gamma(1.5, np.exp(0.5 + 0.5 * x + 0.8 * exposure)))
    return pd.DataFrame({"x": x, "noise": noise, "exposure": exposure, "y": y})


def test_a_fixed_alpha_is_part_of_the_family(counts):
    def glm(formula, alpha):
        return smf.glm(formula, counts, family=sm.families.NegativeBinomial(alpha=alpha)).fit()

    small, large = glm("y ~ x", 1), glm("y ~ x + noise", 1)
    assert verdict(small, large)["lr_p"] == pytest.approx(
        stats.chi2.sf(2 * (large.llf - small.llf), 1)
    )
    for other in (glm("y ~ x", 0.1), pr.fit("y ~ x", counts, family="poisson")):
        assert "not nested" in verdict(other, large)["note"]
    free = verdict(small, pr.fit("y ~ x", counts, family="negative_binomial"))
    assert free["lr_p"] == pytest.approx(stats.chi2.sf(free["lr_chi2"], 1))  # no boundary


@pytest.mark.parametrize("better", [{"family": "negative_binomial"}, {"offset": "exposure"}])
def test_models_share_one_null(counts, better):
    models = [pr.fit("y ~ x", counts, **{"family": "poisson", **more}) for more in ({}, better)]
    null = smf.poisson("y ~ 1", counts).fit(disp=0).llf
    for order in (models, models[::-1]):
        result = pr.compare(order, measures=["mcfadden", "loglik"], ci=0.95, draws=50, rng=0)
        for own in result.stats.values():
            assert own.mcfadden == pytest.approx(1 - own.loglik / null)
        assert "share one baseline" in " ".join(result.notes)
        assert np.isnan(result.steps[0].differences[0].lower)


def test_models_are_compared_on_new_rows(voters):
    train, test = voters.iloc[::2], voters.iloc[1::2]
    models = [smf.logit("vote ~ age", train).fit(disp=0), pr.fit("vote ~ age + selfLR", train)]
    result = pr.compare(*((model, test) for model in models), ci=0.95, draws=50, rng=0)
    brier = np.mean((test["vote"] - models[0].predict(test)) ** 2)
    assert result.stats["(1)"].brier == pytest.approx(brier)
    assert result.stats["(2)"].auc == pr.fitstat(models[1], test).auc
    assert result.tests["lr_p"].isna().all()
    assert len(pr.compare(tuple(models)).steps) == 1
    with pytest.raises(pr.DataError, match="different rows"):
        pr.compare(models[0], (models[1], test))
