"""Clusters, weights and wrong models: the data are what the factors say."""

from dataclasses import replace

import numpy as np
import pytest
import statsmodels.api as sm
from scipy import special

import pseudor2 as pr

MEASURES = ["mckelvey_zavoina", "mcfadden"]


def run(replications=1, generator=None, ci=None, **design):
    spec = {"replications": replications, "measures": MEASURES, "design": design}
    return pr.run_study(spec, rng=0, generator=generator, ci=ci)


@pytest.mark.parametrize(
    ("family", "factors"),
    [
        ("ordinal", {"omitted_square": 0.3, "omitted_interaction": 0.2, "correlation": 0.3}),
        ("ordinal", {"omitted_square": 0.3, "predictor_law": "uniform", "omitted": 1}),
        ("ordinal", {"unequal_variance": 3, "predictor_law": "lognormal"}),
        ("ordinal", {"nonparallel": 0.3}),
        ("ordinal", {"clusters": 20_000, "icc": 0.4, "informative_weights": 3, "error": "t5"}),
        ("multinomial", {"nested": 0.7, "unequal_variance": 0.5}),
        ("multinomial", {"nested": 0.5, "informative_weights": 2, "omitted_interaction": 0.3}),
    ],
)
def test_shares_probabilities_and_the_true_r2_are_kept(family, factors):
    shares = [0.5, 0.3, 0.2]
    study = run(n=40_000, family=family, shares=shares, **factors)
    data, row = study.data(), study.replications().iloc[0]
    weights, outcome = data.get("weight", np.ones(len(data))), np.eye(3)[data["y"]]
    np.testing.assert_allclose(np.average(outcome, 0, weights), shares, atol=0.01)
    residuals = outcome - data.filter(like="prob").to_numpy()
    for part in (data["x1"] > 0.5, data["x1"] < -0.5, data["x1"] * data["x2"] > 0.2):
        np.testing.assert_allclose(np.average(residuals, 0, weights * part), 0, atol=0.015)
    assert row["ols_r2"] == pytest.approx(row["population_r2"], abs=0.015)


def test_omitted_terms_carry_their_share_of_the_signal():
    data = run(n=40_000, omitted_square=0.2, omitted_interaction=0.4).data()
    X, found = sm.add_constant(data[["x1", "x2", "x3"]]), []
    for term in (0, data["x1"] ** 2, data["x1"] * data["x2"]):
        X[len(found)] = term
        found.append(sm.OLS(data["latent"], X.loc[:, X.any()]).fit().rsquared)
    np.testing.assert_allclose(found, [0.2, 0.3, 0.5], atol=0.015)


def test_errors_have_their_spread_and_their_correlation():
    def errors(data):
        return sm.OLS(data["latent"], sm.add_constant(data[["x1", "x2", "x3"]])).fit().resid

    data = run(n=20_000, unequal_variance=2).data()
    low, high = errors(data).groupby(data["x1"] > 0).std()
    assert high / low == pytest.approx(2, rel=0.04)
    data = run(n=20_000, link="probit", clusters=10_000, icc=0.3, predictor_icc=0.8).data()
    for values, expected in ((errors(data), 0.3), (data["x2"], 0.8)):
        assert np.corrcoef(values[::2], values[1::2])[0, 1] == pytest.approx(expected, abs=0.03)
    data = run(n=20_000, family="multinomial", true_r2=0, nested=0.6).data()
    assert (data["latent1"] - data["latent2"]).var() == pytest.approx(0.4 * np.pi**2 / 3, rel=0.05)


def test_only_the_first_predictor_has_lines_that_are_not_parallel():
    data = run(n=20_000, family="ordinal", nonparallel=0.3).data()
    X = sm.add_constant(data[["x1", "x2", "x3"]])
    gap = np.subtract(*(sm.Logit(data["y"] > cut, X).fit(disp=0).params for cut in (0, 1)))
    np.testing.assert_allclose(gap[1:], [0.3 * gap["const"], 0, 0], atol=0.08)


def test_weights_are_informative_and_replications_are_fitted_with_them():
    study = run(2, n=3000, informative_weights=4, clusters=30, icc=0.1, ci=0.95)
    data, row = study.data(0, 1), study.replications().iloc[1]
    options = {"weights": "weight", "weight_type": "sampling", "cluster": "cluster"}
    weighted = pr.fitstat(pr.fit("y ~ x1 + x2 + x3", data, **options))
    for name in MEASURES:
        assert row[name] == pytest.approx(weighted[name], abs=1e-6)
    assert pr.fitstat(pr.fit("y ~ x1 + x2 + x3", data))[MEASURES[0]] > row[MEASURES[0]] + 0.1


def test_what_fitstat_withholds_under_weights_is_undefined_here_too(monkeypatch):
    from pseudor2.measures import registry

    counted = replace(registry.MEASURES["aic"], name="counted", needs=("counted",))
    monkeypatch.setitem(registry.MEASURES, "counted", counted)
    spec = {"replications": 2, "measures": "counted", "design": {"informative_weights": 2}}
    row = pr.run_study(spec, rng=0).to_frame().iloc[0]
    assert np.isnan(row["mean"]) and "sampling weights" in row["note"]


def test_a_factor_that_is_off_changes_no_stream():
    alone, among = run(5, n=100), run(5, n=100, clusters=[0, 10], icc=[0, 0.2])
    assert among.cells()["icc"].tolist() == [0, 0, 0.2] and "icc" not in alone.cells()
    assert among.to_frame()["mean"][:2].equals(alone.to_frame()["mean"])


@pytest.mark.parametrize(
    ("design", "message"),
    [
        ({"icc": 0.2}, "needs clusters"),
        ({"clusters": 3}, "5 to n"),
        ({"nested": 0.5}, "multinomial family"),
        ({"omitted_square": 0.5, "predictor_law": "binary"}, "no square"),
    ],
)
def test_impossible_factors_are_refused(design, message):
    with pytest.raises(pr.OptionError, match=message):
        run(**design)


def test_a_generator_gives_weights_and_clusters_that_change():
    def schools(rng, n):
        school, x = rng.integers(12, size=n), rng.standard_normal(n)
        y = rng.random(n) < special.expit(x + rng.standard_normal(12)[school])
        return {"X": x, "y": y, "weights": 1 + 2 * y, "clusters": [f"s{s}" for s in school]}

    study = run(3, schools, n=300)
    data = study.data(0, 2)
    assert data["cluster"].nunique() == 12
    refit = pr.fitstat(pr.fit("y ~ x1", data, weights="weight", weight_type="sampling"))
    assert study.replications()["mcfadden"][2] == pytest.approx(refit["mcfadden"], abs=1e-6)


def test_a_nest_does_not_dilute_the_clusters():
    design = {"family": "multinomial", "true_r2": 0, "clusters": 15_000, "icc": 0.5}
    data = run(n=30_000, nested=0.9, **design).data()
    errors = data["latent2"]
    assert np.corrcoef(errors[::2], errors[1::2])[0, 1] == pytest.approx(0.5, abs=0.04)
    assert errors.var() == pytest.approx(np.pi**2 / 3, rel=0.05)
    np.testing.assert_allclose(np.bincount(data["y"]) / len(data), 1 / 3, atol=0.015)
