"""The non-nested tests at their level. benchmarks/level_theories.py has the long simulations."""

import numpy as np
import pytest
from scipy import stats

import pseudor2 as pr
from pseudor2.theories.sampling import Units

NOISE = " + ".join(f"z{j}" for j in range(2, 12))


def draw(rng, slopes, n=300):
    z = rng.normal(size=(12, n))
    y = slopes @ z[:2] + rng.logistic(size=n) > 0
    return {"y": y * 1, **{f"z{j}": column for j, column in enumerate(z)}}


@pytest.mark.parametrize(
    ("test", "slopes", "formulas", "textbook"),
    [
        ("j", (1, 0), ("y ~ z0 + z1", f"y ~ z0 + {NOISE}"), 0.8),
        ("vuong", (1, 0), ("y ~ z0 + z1", f"y ~ z0 + {NOISE}"), 0.05),
        ("clarke", (1, 1), ("y ~ z0", "y ~ z1"), 0.2),
    ],
)
def test_true_hypotheses_are_seldom_rejected(test, slopes, formulas, textbook):
    rng, found = np.random.default_rng(0), []
    for _ in range(60):
        data = draw(rng, slopes)
        frame = pr.nonnested_test(*(pr.fit(f, data) for f in formulas), test=test).to_frame()
        found.append(frame[["p", "p_textbook"]].iloc[0])
    ours, theirs = np.transpose(found)
    assert np.mean(ours < 0.05) <= 0.1 and 0.35 < ours.mean() < 0.65
    assert np.mean(theirs < 0.05) >= textbook


@pytest.mark.parametrize("test", ["j", "vuong", "clarke"])
def test_a_better_model_is_found(test):
    data = draw(np.random.default_rng(0), (1, 0.8), n=1000)
    models = pr.fit(f"y ~ z0 + {NOISE}", data), pr.fit("y ~ z0 + z1", data)
    assert pr.nonnested_test(*models, test=test).preferred() == "second"


def test_j_equals_a_bootstrap_that_refits_both_models():
    rng, n = np.random.default_rng(3), 50
    z = rng.normal(size=(7, n))
    z[2] += 0.3 * z[0]
    y = z[0] + 0.25 * z[3] + rng.normal(size=n)
    X, Z = (np.linalg.qr(np.vstack([np.ones(n), own]).T)[0] for own in (z[:2], z[2:]))

    def off(values):
        return values - values @ X @ X.T

    def correlation(y):
        added, left = off(y @ Z @ Z.T), off(y)
        return np.vecdot(added, left) ** 2 / np.vecdot(added, added) / np.vecdot(left, left)

    errors = off(rng.normal(size=(20_000, n)))
    errors *= np.linalg.norm(off(y)) / np.linalg.norm(errors, axis=1, keepdims=True)
    expected = np.mean(correlation(y - off(y) + errors) >= correlation(y))
    data = {"y": y, **{f"z{j}": column for j, column in enumerate(z)}}
    formulas = "y ~ z0 + z1", "y ~ z2 + z3 + z4 + z5 + z6"
    found = pr.nonnested_test(*(pr.fit(f, data, family="linear") for f in formulas), test="j")
    assert found.p["first"] == pytest.approx(expected, abs=0.015)


def test_j_against_one_predictor_is_the_exact_t_test():
    data = draw(np.random.default_rng(1), (0.3, 0.3), n=40)
    models = (pr.fit(f, data, family="linear") for f in ("y ~ z0", "y ~ z1"))
    frame = pr.nonnested_test(*models, test="j").to_frame()
    np.testing.assert_allclose(frame["p"], 2 * stats.t.sf(frame["statistic"].abs(), 37))


def test_vuongs_shortcut_for_distinct_models_agrees_with_the_simulation(monkeypatch):
    data = draw(np.random.default_rng(2), (1, 0.9), n=5000)
    models = pr.fit("y ~ z0", data), pr.fit("y ~ z1", data)
    quick = pr.nonnested_test(*models).p
    monkeypatch.setattr("pseudor2.theories.leads._DISTINCT", np.inf)
    assert pr.nonnested_test(*models).p == pytest.approx(quick, abs=0.01)


def sparse(rng, n=600, slope=0):
    """About two events in each of 12 levels, so that some have none."""
    x, z, level = *rng.normal(size=(2, n)), rng.integers(12, size=n)
    y = x + slope * (level < 3) + rng.logistic(size=n) > 3.7
    others = {"w": rng.lognormal(0, 0.7, n), "g": np.arange(n) // 10}
    return {"y": y * 1, "x": x, "z": z, "level": level, **others}


def j_p(data, rival, **options):
    models = (pr.fit(formula, data, **options) for formula in ("y ~ x + z", f"y ~ x + {rival}"))
    return pr.nonnested_test(*models, test="j")


@pytest.mark.filterwarnings("ignore::pseudor2.FitWarning")
@pytest.mark.parametrize(
    ("rival", "options"),
    [("C(level)", {}), ("C(level)", {"cluster": "g"}), ("I(level == 0)", {"weights": "w"})],
)
def test_j_holds_its_level_against_a_sparse_factor(rival, options):
    rng = np.random.default_rng(0)
    found = np.array([j_p(sparse(rng), rival, **options).p["first"] for _ in range(25)])
    assert np.sum(found < 0.05) <= 2 and 0.3 < found.mean() < 0.7
    assert j_p(sparse(rng, 1500, slope=2), rival, **options).p["first"] < 0.05


@pytest.mark.filterwarnings("ignore::pseudor2.FitWarning")
def test_j_against_a_level_without_events_is_pearsons_test():
    level = np.arange(400) % 20
    data = {"y": (np.arange(400) < 40) * (level > 0), "x": np.arange(400) % 7, "level": level}
    expected = stats.chi2_contingency([[20, 0], [342, 38]], correction=False).pvalue
    for options in ({}, {"cov_type": "robust"}):
        models = (pr.fit(f, data, **options) for f in ("y ~ x", "y ~ I(level == 0)"))
        found = pr.nonnested_test(*models, test="j")
        assert found.p["first"] == pytest.approx(expected, abs=0.03)
        assert np.isnan(found.statistic["first"]) and "predictor infinite" in found.to_text()


def test_a_few_large_clusters_leave_few_degrees_of_freedom():
    rng, sizes = np.random.default_rng(0), np.array([200] * 4 + [2] * 36)
    g = np.repeat(np.arange(40), sizes)
    data = draw(rng, (1, 1), n=len(g))
    model = pr.fit("y ~ z0", data, cluster=g)
    units = Units(model.variance, model.sample)
    assert units.df_of(rng.normal(size=40)[g]) == pytest.approx(3, abs=0.1)


def test_vuong_holds_its_level_with_few_clusters():
    rng, g, found = np.random.default_rng(0), np.arange(300) // 30, []
    for _ in range(40):
        z = rng.normal(size=(13, 10))[:, g] + 0.7 * rng.normal(size=(13, 300))
        data = {"y": z[0] + z[12], **{f"z{j}": column for j, column in enumerate(z)}}
        formulas = "y ~ z0 + z1", "y ~ z0 + z2 + z3 + z4 + z5 + z6 + z7 + z8"
        models = (pr.fit(f, data, family="linear", cluster=g) for f in formulas)
        found.append(pr.nonnested_test(*models).p)
    assert np.sum(np.array(found) < 0.05) <= 3


@pytest.mark.filterwarnings("ignore::pseudor2.FitWarning")
def test_vuong_counts_the_overfitting_of_levels_without_events():
    rng, found = np.random.default_rng(0), []
    for _ in range(30):
        data = sparse(rng, 300)
        found.append(pr.nonnested_test(*(pr.fit(f"y ~ x + {t}", data) for t in ("z", "C(level)"))))
    assert sum(each.to_frame()["p_textbook"][0] < 0.05 for each in found) >= 10
    assert sum(each.p < 0.05 for each in found) <= 3
