"""Tests, criteria and intervals allow for clusters and weights, wherever those come from."""

import runpy
from pathlib import Path

import numpy as np
import pytest
import statsmodels.api as sm
import statsmodels.formula.api as smf
from scipy import integrate, stats

import pseudor2 as pr
from pseudor2.adapters.registry import as_model
from pseudor2.core import hypotheses
from pseudor2.core.leverage import unbiased_covariance
from pseudor2.core.quadratic_forms import tail_of_ratio
from pseudor2.core.restrictions import to_nested
from pseudor2.core.solver import evaluate
from pseudor2.measures.registry import MEASURES

LEVEL = runpy.run_path(str(Path(__file__).parents[2] / "benchmarks" / "level_surveys.py"))
FORMULA = "y ~ x + z"
DEPENDENT = ["lr_p", "aic", "bic", "mckelvey_zavoina_adj", "mcfadden_adj"]


@pytest.mark.parametrize("family", LEVEL["FAMILIES"])
def test_five_idle_predictors_of_forty_clusters(family):
    design = {"clusters": 40, "size": 8, "between": 5, "within": 0}
    fits = LEVEL["simulate"](family, 600, np.random.default_rng(0), **design)
    assert np.mean(stats.chi2.sf(fits.lr, fits.n_params - fits.n_params_null) < 0.05) > 0.25
    for rate in LEVEL["rejections"](fits).values():
        assert 0.016 < rate < 0.1  # 3 to 8%, and two errors of 600 replications
    assert np.mean(MEASURES["bic_prime"](fits) < 0) < 0.01
    assert MEASURES["mckelvey_zavoina_adj"](fits).mean() < 0.015


def test_intervals_cover_under_clusters_and_informative_weights():
    found = LEVEL["coverage"]("binary", {"weighted": True}, 600, np.random.default_rng(0))
    assert found.pop("bias of corrected MZ") < 0.015
    assert all(0.92 < rate < 0.97 for rate in found.values())


def test_three_clusters_are_refused(people):
    with pytest.raises(pr.DataError, match="strata"):
        pr.fit(FORMULA, people, cluster="psu")


def test_every_route_to_clusters_gives_one_answer(people):
    logit = smf.logit(FORMULA, people)
    own = pr.fitstat(pr.fit(FORMULA, people, cluster="g"), measures=DEPENDENT).to_dict()
    foreign = logit.fit(disp=0, cov_type="cluster", cov_kwds={"groups": people.g})
    assert pr.fitstat(foreign, measures=DEPENDENT).to_dict() == pytest.approx(own)
    late = pr.fitstat(logit.fit(disp=0), measures=DEPENDENT, cluster="g")
    assert late.to_dict() == pytest.approx(own)
    models = [pr.fit(formula, people) for formula in ("y ~ 1", FORMULA)]
    assert pr.compare(models, cluster="g").tests.lr_p[0] == pytest.approx(own["lr_p"])


@pytest.mark.filterwarnings("ignore:The inplace keyword")
def test_clusters_follow_their_rows_when_the_frame_is_sorted_later(people):
    result = smf.logit(FORMULA, people).fit(disp=0)
    before = pr.fitstat(result, cluster="g").aic
    unread = smf.logit(FORMULA, people).fit(disp=0)
    people.sort_values("x", inplace=True)
    assert pr.fitstat(unread, cluster="g").aic == pytest.approx(before)
    assert pr.fitstat(unread, cluster=people.g).aic == pytest.approx(before)


def test_new_rows_bring_their_clusters(people):
    model = pr.fit(FORMULA, people[::2], cluster="g")
    found = pr.fitstat(model, people[1::2], ci=0.95, draws=50, rng=0)
    assert "36 whole clusters" in " ".join(found.notes)


def test_copying_each_row_within_its_cluster_adds_no_evidence(people):
    def evidence(data):
        models = [pr.fit(formula, data, cluster="g") for formula in ("y ~ x", FORMULA)]
        corrected = pr.fitstat(models[1], ci=0.95, measures=["mckelvey_zavoina_adj"])
        return [pr.compare(models).tests.lr_p[0], *corrected.interval("mckelvey_zavoina_adj")]

    assert evidence(people.loc[people.index.repeat(4)]) == pytest.approx(evidence(people), rel=1e-4)


def test_two_way_clusters_match_statsmodels(people):
    groups = {"groups": people[["g", "age"]].to_numpy()}
    result = smf.logit(FORMULA, people).fit(disp=0, cov_type="cluster", cov_kwds=groups)
    model = as_model(result)
    expected = result.cov_params().to_numpy() * 537 / 539  # without its (N - 1) / (N - k)
    assert model.basis.restore_covariance(model.fits.sampling_covariance[0]) == pytest.approx(
        expected
    )
    assert model.df == 35


@pytest.mark.parametrize(
    "options",
    [{"scale": "X2"}, {"cov_type": "HC0"}, {"cov_type": "HAC", "cov_kwds": {"maxlags": 9}}],
)
def test_the_lr_test_agrees_with_the_errors(people, options):
    result = smf.glm("age ~ z", people, family=sm.families.Poisson()).fit(**options)
    assert pr.fitstat(result).lr_p == pytest.approx(result.pvalues["z"], rel=0.03)


def test_sampling_weights_tell_one_story(people):
    model = pr.fit(FORMULA, people, weights="w", weight_type="sampling")
    found = pr.fitstat(model)
    assert f"Log-likelihood: {found.loglik:.3f}" in str(model)
    assert found.aic == pytest.approx(
        pr.fitstat(pr.fit(FORMULA, people, survey=pr.Survey(weights="w"))).aic
    )


def test_a_dummy_for_each_cluster_cannot_be_tested(people):
    model = pr.fit("age ~ C(g)", people, family="poisson", cluster="g")
    assert all("too many" in pr.fitstat(model).reason(name) for name in ("lr_p", "aic", "bic"))


def test_an_infinite_estimate_still_counts(people):
    people["s"] = (people.y == 1) & (people.index % 60 == 0)
    with pytest.warns(pr.Pseudor2Warning, match="separation"):
        large = pr.fit("y ~ x + s", people, cov_type="robust")
    test = pr.compare(pr.fit("y ~ x", people, cov_type="robust"), large).tests
    assert test.lr_p[0] == pytest.approx(stats.chi2.sf(test.lr_chi2[0], 1), rel=1e-3)


def test_survey_models_that_are_not_nested_get_comparable_bics(people):
    survey = pr.Survey(clusters="g", small_sample=True)
    by_survey, by_cluster = (
        pr.compare([pr.fit(formula, people, **design) for formula in ("y ~ x", "y ~ z")]).tests
        for design in ({"survey": survey}, {"cluster": "g"})
    )
    assert by_survey.bic_difference[0] == pytest.approx(by_cluster.bic_difference[0])


@pytest.mark.parametrize("family", ["ordinal", "multinomial"])
def test_nesting_is_read_from_the_columns(people, family):
    options = {"family": family, "survey": pr.Survey(clusters="g")}
    small = pr.fit("level ~ I(x + 3 * z + 50)", people, **options)
    large = pr.fit("level ~ x + z", people, **options)
    spelt = pr.fit("level ~ I(x + 3 * z + 50) + z", people, **options)
    first, second = (
        hypotheses.wald(model.fits, to_nested(model.fits, small.fits)) for model in (large, spelt)
    )
    assert np.ravel(first) == pytest.approx(np.ravel(second))
    z = list(spelt.terms["z"].columns)
    chi2 = spelt.estimates[z] @ np.linalg.solve(spelt.vcov[np.ix_(z, z)], spelt.estimates[z])
    assert first.statistic * first.df == pytest.approx(chi2)


@pytest.mark.parametrize("family", ["ordinal", "multinomial"])
def test_the_leverage_series_matches_matrix_roots(people, family):
    fits = pr.fit("level ~ x + z + C(age // 5)", people, family=family, cluster="g").fits
    root, expected = np.linalg.cholesky(fits.covariance[0]), 0
    for g in range(36):
        own = evaluate(fits.family, fits.sample.rows((people.g == g).to_numpy()), fits.params)
        leverage, axes = np.linalg.eigh(root.T @ own.information[0] @ root)
        step = root @ axes @ (axes.T @ root.T @ own.gradient[0] / np.sqrt(1 - leverage))
        expected = expected + step**2
    assert np.diag(unbiased_covariance(fits)[0]) == pytest.approx(expected, rel=0.01)


@pytest.mark.parametrize("value", [0.3, 4.0, 25.0])
def test_the_saddlepoint_against_quadrature(value):
    def tail(x):
        return stats.chi2.pdf(x, 1) * stats.chi2.sf((value - x) / 3, 1)

    exact = integrate.quad(tail, 0, value)[0] + stats.chi2.sf(value, 1)
    found = tail_of_ratio(np.array([value] * 2), np.array([[1.0, 3.0], [2.0, 2.0]]), np.inf)
    assert found[0] == pytest.approx(exact, rel=0.07)
    assert found[1] == pytest.approx(stats.chi2.sf(value / 2, 2))


@pytest.mark.filterwarnings("ignore::pseudor2.Pseudor2Warning")
@pytest.mark.parametrize("family", LEVEL["FAMILIES"])
def test_thin_levels_give_one_p_by_every_route(people, family):
    people["out"] = people.y if family == "binary" else people.level
    small, large, alone = (
        pr.fit(f"out ~ {terms}", people, family=family) for terms in ("x", "x + C(age)", "C(age)")
    )
    expected = pr.anova(large)["C(age)"]
    assert "score" in expected.note
    assert pr.compare(small, large).tests.lr_p[0] == pytest.approx(expected.p, rel=1e-4)
    overall = pr.fitstat(alone)
    assert overall.lr_p == pytest.approx(pr.anova(alone)["C(age)"].p, rel=1e-4)
    assert "score" in " ".join(overall.notes)


def test_a_predictor_that_leaves_the_parallel_block_can_be_tested(people):
    options = {"family": "ordinal", "cluster": "g"}
    small, large = (
        pr.fit("level ~ x + z", people, nonparallel=own, **options) for own in ("~ x", "~ x + z")
    )
    z = [j for j, label in enumerate(large.labels) if label[1] == "z"]
    gap = np.diff(large.estimates[z])[0] / np.sqrt([1, -1] @ large.vcov[np.ix_(z, z)] @ [1, -1])
    expected = 2 * stats.t.sf(abs(gap), large.df)
    assert pr.compare(small, large).tests.lr_p[0] == pytest.approx(expected, abs=0.08)
