"""The harness's numbers, against quadrature, statsmodels and plain NumPy."""

import numpy as np
import pandas as pd
import pytest
import reference
import statsmodels.api as sm
from statsmodels.miscmodels.ordinal_model import OrderedModel

import pseudor2 as pr
from pseudor2.core.design import Design
from pseudor2.core.sample import Sample
from pseudor2.core.separation import separating_columns
from pseudor2.families import get_family
from pseudor2.montecarlo.replicate import limits


def run(replications=5, measures=None, **design):
    return pr.run_study({"replications": replications, "design": design}, measures=measures, rng=0)


@pytest.mark.parametrize("case", reference.cases("population_r2.json"))
def test_large_samples_and_limits_reach_the_population_values(case):
    design = {name: case[name] for name in ("link", "true_r2", "shares")}
    family = "binary" if len(case["shares"]) == 2 else "ordinal"
    study = run(6, list(case["values"]), family=family, n=20_000, **design)
    results, expected = study.to_frame(), list(case["values"].values())
    # A mean of 120,000 rows has a standard error of at most 0.004.
    np.testing.assert_allclose(results["mean"], expected, atol=0.012)
    np.testing.assert_allclose(limits(study.plan.cells[0]), expected, atol=2e-4)


@pytest.mark.parametrize(
    ("family", "link", "shares"),
    [
        ("binary", "logit", [0.7, 0.3]),
        ("binary", "probit", [0.7, 0.3]),
        ("ordinal", "logit", [0.2, 0.5, 0.3]),
        ("ordinal", "probit", [0.2, 0.5, 0.3]),
        ("multinomial", "logit", [0.2, 0.5, 0.3]),
    ],
)
def test_a_replication_agrees_with_statsmodels_and_fitstat(family, link, shares):
    study = run(400, family=family, link=link, shares=shares, n=300, omitted=1, irrelevant=1)
    data, row = study.data(0, 377), study.replications().iloc[377]
    X = data.filter(regex="^x")
    if family == "ordinal":
        model = OrderedModel(data["y"], X, distr=link)
        result = model.fit(method="bfgs", gtol=1e-8, maxiter=500, disp=0)
    else:
        kind = sm.MNLogit if family == "multinomial" else getattr(sm, link.capitalize())
        result = kind(data["y"], sm.add_constant(X)).fit(disp=0)
    assert row["mcfadden"] == pytest.approx(result.prsquared, abs=1e-6)

    ols = [sm.OLS(v, sm.add_constant(X)).fit().rsquared for _, v in data.filter(like="lat").items()]
    assert row["ols_r2"] == pytest.approx(np.mean(ols), abs=1e-10)
    true, fitted = data.filter(like="prob").to_numpy(), result.predict().reshape(300, -1)
    pooled = [(p - p.mean(axis=0)).ravel() for p in (true, fitted)]
    assert row["windmeijer_r2"] == pytest.approx(np.corrcoef(pooled)[0, 1] ** 2, abs=1e-5)

    stats = pr.fitstat(result)
    for measure in study.plan.measures:
        ours = row.filter(regex=rf"^{measure.name}(\[|$)").astype(float)
        np.testing.assert_allclose(ours, stats[measure.name], atol=1e-6)


@pytest.mark.parametrize(
    ("law", "family", "error", "correlation"),
    [
        ("normal", "ordinal", "t5", -0.15),
        ("uniform", "ordinal", "gumbel", 0.4),
        ("binary", "ordinal", "logistic", -0.15),
        ("lognormal", "ordinal", "gumbel", 0.4),
        ("normal", "multinomial", "logistic", 0.3),
        ("binary", "multinomial", "logistic", 0.3),
    ],
)
def test_the_data_have_the_designs_properties(law, family, error, correlation):
    factors = {"family": family, "error": error, "correlation": correlation, "predictor_law": law}
    study = run(1, "mcfadden", n=60_000, shares=[0.6, 0.3, 0.1], omitted=1, irrelevant=1, **factors)
    data, row = study.data(), study.replications().iloc[0]
    np.testing.assert_allclose(np.bincount(data["y"]) / len(data), [0.6, 0.3, 0.1], atol=0.008)
    np.testing.assert_allclose(data.filter(like="prob").mean(), [0.6, 0.3, 0.1], atol=0.006)
    expected = correlation + (1 - correlation) * np.eye(4)
    np.testing.assert_allclose(data.filter(regex="^x").cov(), expected, atol=0.05)
    assert row["ols_r2"] == pytest.approx(row["population_r2"], abs=0.012)
    assert row["population_r2"] < 0.5
    whole = 1 - data.filter(like="latent").var() ** -1 * {"gumbel": 1.645, "t5": 5 / 3}.get(
        error, 3.29
    )
    np.testing.assert_allclose(whole, 0.5, atol=0.02)


@pytest.mark.parametrize("family", ["binary", "ordinal"])
def test_each_links_own_error_makes_it_correct(family):
    study = run(4, "mckelvey_zavoina", family=family, link=["cloglog", "loglog"], n=20_000)
    assert study.to_frame()["bias"].abs().max() < 0.012
    assert study.replications()["windmeijer_r2"].min() > 0.999


def test_a_normal_error_fitted_by_logit_understates_the_latent_r2():
    cell = run(1, "mckelvey_zavoina", error="normal", true_r2=0.3).plan.cells[0]
    assert limits(cell)[0] == pytest.approx(0.264, abs=1e-3)


@pytest.mark.parametrize("benchmark", ["population", "ols", "windmeijer"])
def test_streamed_statistics_equal_those_of_the_replications(benchmark):
    study = run(1400, ["efron", "mckelvey_zavoina"], n=[60, 600], true_r2=0.3)
    values, results = (
        study.replications().query("status == 'ok'"),
        study.to_frame(benchmark=benchmark),
    )
    for row in results.itertuples():
        cell = values[values["cell"] == row.cell]
        x, d = cell[row.measure], cell[row.measure] - cell[f"{benchmark}_r2"]
        rmse = np.sqrt((d**2).mean())
        expected = x.mean(), x.sem(), x.std(), d.mean(), d.sem(), rmse, (d**2).sem() / (2 * rmse)
        found = row.mean, row.mean_se, row.sd, row.bias, row.bias_se, row.rmse, row.rmse_se
        np.testing.assert_allclose(found, expected, rtol=1e-8)
    line = study.regression(benchmark=benchmark).iloc[0]
    ols = sm.OLS(values[f"{benchmark}_r2"], sm.add_constant(values["efron"])).fit()
    np.testing.assert_allclose([line.intercept, line.slope], ols.params, atol=1e-8)
    ranking = study.ranking(benchmark=benchmark).set_index("measure")["rmse"]
    pd.testing.assert_series_equal(ranking, results.groupby("measure")["rmse"].mean().sort_values())


def test_failures_are_counted_by_their_true_cause():
    study = run(60, n=12, predictor_law="binary", correlation=0.5, shares=[0.8, 0.2])
    statuses = study.replications()["status"]
    for replication, status in enumerate(statuses):
        data = study.data(0, replication)
        X = np.vstack([np.ones(12), data.filter(regex="^x").T])
        if data["y"].nunique() < 2:
            assert status == "missing_category"
        elif np.linalg.matrix_rank(X) < 4:
            assert status == "collinear"
        else:
            sample = Sample(data["y"].to_numpy()[None], Design(X[None]))
            separated = len(separating_columns(get_family("binary"), sample))
            assert status == ("separated" if separated else "ok")
    row, counts = study.to_frame().iloc[0], statuses.value_counts()
    assert len(counts) == 4
    assert row["n_failed"] == 60 - counts["ok"] == 60 - row["n_used"]
    assert row["n_separated"] == counts["separated"]
    assert f"{counts['separated']} separated" in " ".join(str(study).split())


def test_a_cell_of_failures_is_nan_with_the_reason(tmp_path):
    spec = {"replications": 20, "design": {"n": 10, "shares": [0.999999, 0.000001]}}
    study = pr.run_study(spec, rng=0, out=tmp_path)
    results = study.to_frame()
    assert results[["mean", "bias", "rmse", "rmse_se"]].isna().all(axis=None)
    assert set(results["note"]) == {"every replication failed: 20 lacking a category"}
    assert "every replication failed" in (tmp_path / "report.md").read_text(encoding="utf-8")


def test_an_undefined_measure_is_nan_with_the_reason():
    results = run(link="cauchit", error="normal").to_frame().set_index("measure")
    assert results.loc["mckelvey_zavoina", "n_undefined"] == 5
    assert "no variance" in results.loc["mckelvey_zavoina", "note"]
    assert results.loc["mcfadden", "n_failed"] == 0


def test_coverage_is_the_share_of_intervals_around_the_limit():
    measures = ["mckelvey_zavoina_adj", "mcfadden", "aic"]
    spec = {"replications": 400, "ci": 0.8, "measures": measures, "design": {"true_r2": 0.3}}
    study = pr.run_study(spec, rng=0)
    results, values = study.to_frame().set_index("measure"), study.replications()
    assert results.loc["mckelvey_zavoina_adj", "limit"] == pytest.approx(0.3, abs=1e-5)
    for name in measures[:2]:
        lower, upper, row = values[f"{name}_lower"], values[f"{name}_upper"], results.loc[name]
        assert row["coverage"] == ((lower <= row["limit"]) & (row["limit"] <= upper)).mean()
        assert row["coverage"] == pytest.approx(0.8, abs=0.07)
        assert row["width"] == pytest.approx((upper - lower).mean())
    assert np.isnan(results.loc["aic", "coverage"]) and "no interval" in results.loc["aic", "note"]
