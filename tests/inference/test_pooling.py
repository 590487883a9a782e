"""Models of multiply imputed data."""

import numpy as np
import pandas as pd
import pytest
import reference
import statsmodels.formula.api as smf
from click.testing import CliRunner
from scipy import special

import pseudor2 as pr
from pseudor2.cli import main


@pytest.fixture(scope="module")
def copies():
    rng, n = np.random.default_rng(3), 400
    frame = pd.DataFrame(rng.normal(size=(n, 3)), columns=["a", "b", "c"])
    frame["site"], frame["w"] = np.arange(n) // 10, rng.uniform(0.5, 2, n)
    frame["t"] = frame.a + 0.4 * frame.b + rng.normal(size=40)[frame.site] + rng.logistic(size=n)
    frame["y"], frame["level"] = (frame.t > 0) * 1, np.digitize(frame.t, [-1, 1])
    lost = rng.random(n) < 0.3
    return [frame.assign(a=frame.a + lost * rng.normal(size=n), copy=i + 1) for i in range(4)]


def pooled(formula, copies, **options):
    return pr.pool([pr.fit(formula, copy, **options) for copy in copies])


def near(value):
    return pytest.approx(value, rel=1e-4, abs=1e-6)


@pytest.mark.parametrize(
    "case", reference.cases("survey.json", lambda c: "imputation" in c["model"])
)
def test_values_from_mice(case):
    spec, values = case["model"], case["values"]
    frame = reference.data(case["data"]).assign(hot=lambda d: (d.temp > 80) * 1)
    family, terms = spec["family"].replace("logit", "binary"), spec["test"]
    fits = [pr.fit(spec["formula"], copy, family=family) for _, copy in frame.groupby("copy")]
    model = pr.pool(fits, r2_variance="harel")
    found = model.to_frame().query("kind == 'coefficient'").set_index("term")
    for key in ("coef", "se", "df", "riv", "lambda", "fmi"):
        assert found[key.replace("coef", "estimate")].to_dict() == near(values[key])
    for key, test in (("d1", "wald"), ("d3", "lr")):
        if key in values:
            ours = pr.anova(model, test=test, terms=[terms])[", ".join(terms)]
            assert list(ours[:5]) == pytest.approx(list(values[key].values()), rel=1e-4)
    assert pr.wald_test(model, terms).statistic == near(values["d1"]["f"])
    if "d3" in values:
        step = pr.compare(model.refit(drop=terms), model).tests.iloc[0]
        assert step.lr_p == pytest.approx(values["d3"]["p"], rel=1e-4)
    stats = pr.fitstat(model, ci=0.95, draws=20)
    for key in {"mcfadden", "nagelkerke", "r2"} & set(values):
        name = key.replace("r2", "r_squared")
        wanted = [values[key][part] for part in ("pooled", "lower", "upper")]
        assert [stats[name], *stats.interval(name)] == near(wanted)


MODELS = {
    "binary": ("y", {}),
    "ordinal": ("level", {"family": "ordinal"}),
    "multinomial": ("level", {"family": "multinomial"}),
    "linear": ("t", {"family": "linear"}),
    "absorbed": ("t", {"family": "linear", "absorb": "site"}),
    "sets": ("y", {"family": "conditional", "groups": "site"}),
    "firth": ("y", {"penalty": "firth"}),
    "clusters": ("y", {"cluster": "site"}),
    "survey": ("level", {"family": "ordinal", "survey": pr.Survey(weights="w", clusters="site")}),
}


@pytest.mark.parametrize("name", MODELS)
def test_no_result_depends_on_the_order_of_the_copies(copies, name):
    outcome, options = MODELS[name]

    def results(copies):
        model = pooled(f"{outcome} ~ a + b + c", copies, **options)
        small = pooled(f"{outcome} ~ c", copies, **options)
        sampled = {"ci": 0.95, "draws": 20, "rng": 0}
        found = [model, pr.fitstat(model, **sampled), pr.anova(model), pr.wald_test(model, "a = b")]
        found += [pr.compare(small, model, **sampled), pr.regression_table([small, model])]
        assert all("imputations" in str(result) for result in found)
        assert "This BIC" not in str(found[1])
        assert found[4].tests.lr_p[0] < 0.01 or name == "firth"
        return [result.to_frame() for result in found] + [model.predict()]

    for ours, theirs in zip(results(copies), results(copies[::-1]), strict=True):
        pd.testing.assert_frame_equal(ours.select_dtypes("number"), theirs.select_dtypes("number"))


@pytest.mark.parametrize("options", [{}, {"cluster": "site"}])
def test_equal_copies_give_the_single_fit(copies, options):
    single = pr.fit("y ~ a + b + c", copies[0], **options)
    model = pr.pool([single] * 3)
    assert list(model.se) == near(list(single.se))
    assert pr.wald_test(model, ["b", "c"]).p == pytest.approx(
        pr.wald_test(single, ["b", "c"]).p, rel=0.15
    )
    ours, theirs = (pr.fitstat(m, measures="mcfadden", ci=0.9, rng=0) for m in (model, single))
    assert ours.mcfadden == near(theirs.mcfadden)
    assert ours.interval("mcfadden") == near(theirs.interval("mcfadden"))


def test_one_coefficient_is_tested_as_in_the_table(copies):
    model = pooled("y ~ a + b", copies)
    assert pr.wald_test(model, "a").p == pytest.approx(model.to_frame().p[1])
    assert model.fmi["a"] > model.fmi["b"] > 0


def test_the_null_is_tested_over_all_copies(copies):
    model, null = pooled("y ~ a + b", copies), pooled("y ~ 1", copies)
    stats = pr.fitstat(model)
    assert stats.lr_p == pytest.approx(pr.compare(null, model).tests.lr_p[0])
    assert "imputed" in stats.reason("bic")
    clustered = pooled("y ~ a + b", copies, cluster="site")
    assert pr.fitstat(model, cluster="site").lr_p == pytest.approx(
        pr.wald_test(clustered, ["a", "b"]).p
    )


def test_noise_that_differs_between_copies_is_not_explanation(copies):
    rng, names = np.random.default_rng(0), [f"u{j}" for j in range(8)]
    noisy = [copies[0].assign(**{u: rng.normal(size=400) for u in names}) for _ in range(5)]
    model = pooled("y ~ b + " + " + ".join(names), noisy)
    measures = ["mckelvey_zavoina", "mckelvey_zavoina_adj"]
    stats, each = pr.fitstat(model, measures=measures, ci=0.95), map(pr.fitstat, model.copies)
    assert stats.mckelvey_zavoina_adj < np.mean([own.mckelvey_zavoina_adj for own in each]) - 0.01
    assert stats.interval(measures[0]) == stats.interval(measures[1])


def test_new_rows_get_the_pooled_estimates(copies):
    model, new = pooled("y ~ a + b", copies), copies[1][:99]
    chance = special.expit(model.params @ np.array([np.ones(99), new.a, new.b]))
    assert list(model.predict(new)[1]) == near(list(chance))
    assert pr.fitstat(model, new).brier == near(pr.fitstat_from_predictions(new.y, chance).brier)
    assert np.isfinite(pr.calibration(model, new).slope)


def test_categories_combine_and_rebase(copies):
    model = pooled("level ~ a + b", copies, family="multinomial")
    other = pooled("level ~ a + b", copies, family="multinomial", base=2)
    assert list(model.rebased(2).se) == near(list(other.se))
    ratios, walds = (pr.combine_categories(other, test=t)["0, 1"] for t in ("lr", "wald"))
    assert ratios.statistic == pytest.approx(walds.statistic, rel=0.15)
    assert pr.combine_categories(model)["0, 1"].p == near(ratios.p)


def test_foreign_and_multilevel_fits(copies):
    theirs = pr.pool([smf.logit("y ~ a + b", copy).fit(disp=0) for copy in copies])
    assert list(theirs.se) == near(list(pooled("y ~ a + b", copies).se))
    fits = [pr.fit_multilevel("y ~ a + (1 | site)", copy, method="ml") for copy in copies[:2]]
    model = pr.pool(fits)
    assert list(model.to_frame().estimate) == near(list((fits[0].params + fits[1].params) / 2))
    assert pr.anova(model)["a"].p < 1e-3
    assert "imputations" in str(model)
    assert "imputations" in str(pr.regression_table(model))


@pytest.mark.parametrize(
    ("formula", "options", "rows", "message"),
    [
        ("y ~ a + c", {}, 400, "terms .*'b', 'c'"),
        ("I(1 - y) ~ a + b", {}, 400, "outcome"),
        ("y ~ a + b", {"link": "probit"}, 400, "family"),
        ("y ~ a + b", {"cluster": "site"}, 400, "standard errors"),
        ("y ~ a + b", {}, 399, "observations"),
        ("y ~ b + a", {}, 400, "order"),
    ],
)
def test_copies_that_differ_are_refused(copies, formula, options, rows, message):
    with pytest.raises(pr.ModelError, match=message):
        pr.pool([pr.fit("y ~ a + b", copies[0]), pr.fit(formula, copies[1][:rows], **options)])


@pytest.mark.parametrize(
    "method",
    [pr.residuals, pr.plot_roc, lambda m: pr.nonnested_test(m, m.refit(drop="a"))],
)
def test_methods_of_one_data_set_refuse(copies, method):
    with pytest.raises(pr.ModelError, match="copies"):
        method(pooled("y ~ a + b", copies))


def test_the_command_line(copies, tmp_path):
    path = tmp_path / "stacked.csv"
    pd.concat(copies).to_csv(path, index=False)
    line = ["fit", str(path), "y ~ a + b", "--imputation", "copy", "--table"]
    assert CliRunner().invoke(main, line).stdout.strip() == str(
        pr.regression_table(pooled("y ~ a + b", copies))
    )
    pd.concat([copies[0].assign(copy=0, a=copies[0].a.where(copies[0].b > 0)), *copies]).to_csv(
        path
    )
    assert f"{pooled('y ~ a + b', copies).se['a']:.3f}" in CliRunner().invoke(main, line).stdout


def test_predictions_are_judged_in_every_copy(copies):
    model = pooled("y ~ a + b", copies)
    counts = [pr.classification_table(copy).counts for copy in model.copies]
    pd.testing.assert_frame_equal(pr.classification_table(model).counts, sum(counts) / 4)
    found, each = pr.calibration(model), [pr.calibration(copy) for copy in model.copies]
    assert list(found.groups.observed) == near(list(sum(own.groups.observed for own in each) / 4))
    single = pr.calibration(pr.pool([model.copies[0]] * 2))
    assert single.hosmer_lemeshow.p == near(each[0].hosmer_lemeshow.p)
    assert "imputations" in str(found)
    assert found.slope == near(1)
    assert (found.curve.lower <= found.curve.upper).all()
    for validate in (pr.cross_validate, pr.bootstrap_validate):
        found = validate(model, measures="mcfadden", rng=0)
        assert found.apparent.mcfadden == near(pr.fitstat(model).mcfadden)
        assert 0 < found.apparent.mcfadden - found["mcfadden"] < 0.03
        assert "imputations" in str(found)


def test_a_dispersion_that_vanishes_in_some_copies_has_no_pooled_log():
    rng = np.random.default_rng(0)
    x, counts = (
        rng.normal(size=200),
        (rng.binomial(4, 0.5, 200), rng.negative_binomial(2, 0.5, 200)),
    )
    under, over = (pr.fit("y ~ x", {"x": x, "y": y}, family="negative_binomial") for y in counts)
    mixed = pr.pool([under, over])
    assert mixed.params.isna().tolist() == mixed.se.isna().tolist() == [False, False, True]
    assert pr.pool([under, under]).params["log_alpha"] == -np.inf
    assert pr.pool([over, over]).params["log_alpha"] == over.params["log_alpha"]
