"""Study files, users' generators and measures, and claims."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import pseudor2 as pr
from pseudor2.measures.registry import MEASURES
from pseudor2.montecarlo import list_studies, running

FILE = 'title = "R² study"\nreplications = 20\nseed = 3\n\n[design]\nn = [100, 200]\n'


@pytest.mark.parametrize(
    ("spec", "message"),
    [
        ({"replication": 5, "design": {}}, "Did you mean 'replications'"),
        ({"n": 100, "design": {}}, "Move it into the design"),
        ({}, "needs a design"),
        ({"format": 2, "design": {}}, "format 2"),
        ({"replications": 0, "design": {}}, "replications must be"),
        ({"replications": 10**9, "design": {"n": 10**6}}, "past the limit"),
        ({"measures": ["mcfaden"], "design": {}}, "Did you mean 'mcfadden'"),
        ({"measures": [], "design": {}}, "lists none"),
        ({"measures": ["tjur"], "design": {"family": "ordinal"}}, "design has none"),
        ({"ci": 95, "design": {}}, "between 0 and 1"),
        ({"design": {"true_R": 0.3}}, "Did you mean 'true_r2'"),
        ({"design": {"seed": 1}}, "above the design"),
        ({"design": {"true_r2": [0.5, 1.2]}}, "true_r2 must be .* not 1.2"),
        ({"design": {"true_r2": float("nan")}}, "true_r2 must be"),
        ({"design": {"true_r2": "0.5"}}, "true_r2 must be"),
        ({"design": {"shares": [[0.5, 0.6]]}}, "sum to 1.1"),
        ({"design": {"shares": [[0.5, 0.5], 0.5]}}, "shares must list"),
        ({"design": {"shares": [[0.5, 0.5], [0.2, 0.3, 0.5]]}}, "binary family needs"),
        ({"design": {"family": "multinomial", "link": "probit"}}, "only the logit"),
        ({"design": {"link": "cauchit"}}, "Set error"),
        ({"design": {"n": []}}, "lists 0 values"),
        ({"design": {"n": [100, 100]}}, "twice"),
        ({"design": {"n": 100.5}}, "whole number"),
        ({"design": {"n": 10, "predictors": 10}}, "too few rows"),
        ({"design": {"n": 10**7, "predictors": 100}}, "past the limit"),
        ({"design": {"n": range(50, 5000), "predictors": range(1, 20)}}, "94,050 cells"),
        ({"design": {"n": range(10**12)}}, "values; give 1 to"),
        ({"design": {"correlation": -0.6}}, "cannot all have"),
        ({"design": {}, "claims": [{"text": "", "measures": "tjur"}]}, "Claim 1: It needs a bound"),
        ({"design": {}, "claims": [{"text": "", "measures": "auc", "at_most": 0}]}, "'auc'"),
        (
            {
                "design": {},
                "claims": [{"text": "", "measures": "tjur", "at_most": 0, "where": {"n": 9}}],
            },
            "No cell has n = 9",
        ),
        ("langer-2061", "Did you mean 'langer-2016'"),
        ("absent.toml", "Cannot read"),
    ],
)
def test_mistakes_are_named_before_any_work(spec, message, tmp_path, monkeypatch):
    monkeypatch.setattr(running, "run_blocks", None)
    with pytest.raises(pr.Pseudor2Error, match=message):
        pr.run_study(spec, out=tmp_path / "out")
    assert not list(tmp_path.iterdir())


def test_a_file_saved_on_windows_gives_the_same_results(tmp_path):
    (tmp_path / "a.toml").write_bytes(FILE.encode())
    (tmp_path / "b.toml").write_bytes(FILE.replace("\n", "\r\n").encode("utf-8-sig"))
    a, b = (pr.run_study(tmp_path / name) for name in ("a.toml", "b.toml"))
    assert str(a) == str(b) and a.to_frame().equals(b.to_frame())


@pytest.mark.parametrize(
    ("content", "message"), [(FILE.encode("utf-16"), "UTF-8"), (b"[design]\nn = .5", "line 2")]
)
def test_unreadable_files_are_explained(content, message, tmp_path):
    (tmp_path / "a.toml").write_bytes(content)
    with pytest.raises(pr.DataError, match=message):
        pr.run_study(tmp_path / "a.toml")


def test_families_take_the_shares_and_links_that_suit_them():
    design = {
        "family": ["binary", "multinomial"],
        "link": ["logit", "probit"],
        "shares": [[0.5, 0.5], [0.333, 0.333, 0.333]],
    }
    study = pr.run_study({"replications": 3, "design": design}, rng=0)
    assert study.cells()["family"].tolist() == ["binary", "binary", "multinomial"]
    assert "left out" in str(study)
    latent = study.to_frame().query("measure == 'mckelvey_zavoina'")
    assert latent["equation"].fillna(0).tolist() == [0, 0, 1, 2]


def test_a_cells_results_do_not_depend_on_the_other_cells():
    alone = pr.run_study({"replications": 30, "design": {"n": 200}}, rng=1).to_frame()
    among = pr.run_study({"replications": 30, "design": {"n": [100, 200]}}, rng=1).to_frame()
    assert alone["rmse"].tolist() == among.query("n == 200")["rmse"].tolist()


@pytest.mark.parametrize(
    "study", [*list_studies(), Path(__file__).parents[2] / "monte_carlo" / "template.toml"]
)
def test_bundled_studies_evaluate_every_claim(study):
    result = (
        pr.run_study(study, replications=2)
        if study not in ("small-sample", "bootstrap-coverage", "levels", "power")
        else None
    )
    plan = running.make_plan(study, rng=None, generator=None)
    assert (plan.claims or plan.tests) and plan.seed is not None
    assert "ours" in plan.choices or isinstance(study, Path)
    if result is not None:
        assert set(result.claims()["verdict"]) <= {"holds", "holds in part", "fails"}


def test_claims_are_judged_on_the_results():
    tests = [
        {"measures": ["mcfadden", "efron"], "at_most": 0},
        {"measures": "mcfadden", "at_most": -0.15},
        {"measures": "efron", "at_least": 0, "where": {"n": 400}},
        {"measures": "efron", "statistic": "rmse", "over": ["mcfadden", "tjur"], "at_most": 9},
        {"measures": "efron", "statistic": "mean", "minus": "tjur", "at_most": 9},
        {"measures": "efron", "statistic": "mean", "across": "true_r2", "at_least": 0},
        {"measures": "efron", "statistic": "rmse", "over": "tjur", "average": True, "at_most": 9},
        {"measures": "efron", "statistic": "rmse", "over": "tjur", "over_above": 5, "at_most": 9},
    ]
    spec = {"replications": 50, "design": {"n": [200, 400], "true_r2": [0.2, 0.7]}}
    study = pr.run_study(spec | {"claims": [{"text": "A", **test} for test in tests]}, rng=0)
    claims = study.claims()
    assert claims["verdict"].tolist() == [
        "holds", "holds in part", "fails", "holds", "holds", "holds", "holds", "not tested"
    ]  # fmt: skip
    assert claims["cases"].tolist() == [8, 4, 2, 4, 4, 2, 1, 0]
    wide = study.to_frame().pivot(index="cell", columns="measure")
    rmse, mean = wide["rmse"], wide["mean"]
    expected = {
        4: rmse["efron"] / rmse[["mcfadden", "tjur"]].min(axis=1),
        5: mean["efron"] - mean["tjur"],
        6: mean["efron"].diff()[1::2],
        7: [rmse["efron"].mean() / rmse["tjur"].mean()],
    }
    for number, values in expected.items():
        np.testing.assert_allclose(study.cases(number)["value"], values)


def test_other_measures_leave_out_the_claims_that_need_more():
    study = pr.run_study("veall-zimmermann-1994", replications=2, measures=["nagelkerke", "auc"])
    assert study.claims()["claim"].tolist() == ["Nagelkerke severely underestimates it."]
    assert "Claims not tested" in str(study)


def incomes(rng, n, slope):
    x = rng.normal(5e6, 1e3, n)
    latent = slope * (x - 5e6) / 1e3 + rng.logistic(size=n)
    return pd.DataFrame({"income": x}), latent > 0, latent


def test_a_users_generator_is_fitted_as_fitstat_would():
    spec = {"replications": 40, "design": {"n": 300, "slope": [0.5, 2]}}
    study = pr.run_study(spec, generator=incomes, rng=0)
    assert study.benchmark == "ols" and set(study.to_frame()["slope"]) == {0.5, 2}
    data, row = study.data(1, 7), study.replications(1).iloc[7]
    stats = pr.fitstat(pr.fit("y ~ x1", data))
    assert row["mckelvey_zavoina"] == pytest.approx(stats["mckelvey_zavoina"], abs=1e-6)
    assert row["ols_r2"] == pytest.approx(data["x1"].corr(data["latent"]) ** 2)
    assert study.to_frame(benchmark="population")["note"].str.contains("no benchmark").all()


def test_a_generators_intervals_cover_its_own_population_value():
    spec = {"replications": 5, "ci": 0.95, "measures": "mckelvey_zavoina", "design": {"slope": 2}}
    limit = pr.run_study(spec, generator=incomes, rng=0).to_frame()["limit"][0]
    assert limit == pytest.approx(4 / (4 + np.pi**2 / 3), abs=0.005)


@pytest.mark.parametrize(
    ("generator", "message"),
    [
        (incomes, "needs 'slope'"),
        (3, "must be a function"),
        ("incomes", "register_generator"),
        (lambda rng, n: None, "must return"),
        (lambda rng, n: (np.ones((3, n)), np.ones(n)), r"shape \(500, columns\)"),
        (lambda rng, n: (rng.random(n), np.full(n, 2)), "codes 0 to 1"),
        (lambda rng, n: (np.full(n, np.nan), np.ones(n)), "missing or infinite"),
        (lambda rng, n: {"X": np.ones(n), "y": np.ones(n), "latnet": 0}, "Did you mean 'latent'"),
    ],
)
def test_a_generators_mistakes_are_named(generator, message):
    with pytest.raises(pr.Pseudor2Error, match=message):
        pr.run_study({"replications": 2, "design": {}}, generator=generator)


def test_plots_show_the_results_and_keep_text_plain(monkeypatch):
    from matplotlib.figure import Figure

    monkeypatch.setitem(MEASURES, "half", None)
    pr.register_measure("half", label="$x^$", replace=True)(lambda fits: 0.5)
    spec = {"replications": 10, "measures": ["half", "tjur"], "design": {"true_r2": [0.2, 0.6]}}
    study, figure = pr.run_study(spec, rng=0), Figure()
    left, right = figure.subplots(1, 2)
    assert study.plot(ax=left).lines[1].get_xydata().round(9).tolist() == [[0.2, 0.5], [0.6, 0.5]]
    bias = study.plot_bias(by="true_r2", ax=right).lines[1].get_ydata()
    np.testing.assert_allclose(bias, [0.3, -0.1])
    figure.draw_without_rendering()
