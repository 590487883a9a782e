"""Tests and intervals as a study's subjects."""

import json

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from click.testing import CliRunner
from scipy.stats import logistic

import pseudor2 as pr
from pseudor2.checks import TESTS
from pseudor2.cli import main
from pseudor2.families import CATEGORICAL, get_family
from pseudor2.inference.discrimination import delong
from pseudor2.inference.intervals import target
from pseudor2.measures.registry import MEASURES
from pseudor2.montecarlo import folder, running
from pseudor2.montecarlo.files import read_study
from pseudor2.montecarlo.subjects import select_subjects

FORMULA = "y ~ x1 + x2 + x3"
MIXED = {"n": 250, "predictors": 2, "irrelevant": 1, "dummies": 1, "true_r2": 0.3}
MIXED |= {"predictor_law": "uniform", "predictor_mean": 2}
DEPENDENT = {"clusters": 25, "icc": 0.2, "informative_weights": 2}
SPEC = {
    "replications": 70,
    "tests": ["link_test", "any_flag", "curvature", "mine"],
    "design": {"n": 1000, "omitted_square": [0, 0.05]},
}


@pytest.fixture
def mine():
    @pr.register_test("mine", default=True)
    def mine(fits, layout):
        return 0.0, 1, fits.probability[:, 0] * fits.probability[:, 1]

    yield
    del TESTS["mine"]


@pytest.fixture
def no_figures(monkeypatch):
    monkeypatch.setattr(folder, "power_figure", lambda study, formats: [])


def as_user(study, replication, formula=FORMULA, **options):
    data = study.data(0, replication)
    options |= {"family": study.plan.grid[0]["family"]}
    options |= {"cluster": "cluster"} if "cluster" in data else {}
    options |= {"weights": "weight", "weight_type": "sampling"} if "weight" in data else {}
    return pr.fit(formula, data, **options)


def assert_as_check(row, model, tests):
    frame = pr.check(model, tests=tests).to_frame().dropna(subset="p_calibrated")
    assert len(frame)
    for test, term, p in frame[["test", "term", "p_calibrated"]].to_numpy():
        column = f"{test}_p[{term}]" if term else f"{test}_p"
        assert row[column] == pytest.approx(p, rel=1e-3, abs=1e-6), column


@pytest.mark.parametrize("family", ["binary", "ordinal", "multinomial"])
@pytest.mark.parametrize("rows", [{}, DEPENDENT], ids=["independent", "clusters and weights"])
def test_every_p_value_is_the_one_that_a_user_gets(family, rows):
    spec = {"replications": 2, "tests": "all", "design": MIXED | rows | {"family": family}}
    study = pr.run_study(spec, rng=3)
    row, model = study.replications().iloc[1], as_user(study, 1)
    assert_as_check(row, model, "all")
    assert row["any_flag"] == pr.check(model).flagged
    assert row["model_lr_p"] == pytest.approx(pr.fitstat(model)["lr_p"], rel=1e-3)
    calibration = pr.calibration(model)
    assert row["hosmer_lemeshow_p"] == pytest.approx(calibration.hosmer_lemeshow.p, rel=1e-4)
    own = row.filter(like="spiegelhalter").to_numpy(float)
    assert own == pytest.approx(np.ravel(calibration.spiegelhalter["p"]), rel=1e-4)
    slopes = model.to_frame().query("term in ['x1', 'x2', 'x3']")["p"].to_numpy()
    assert row.filter(like="coefficient_p").to_numpy(float) == pytest.approx(slopes, rel=1e-4)
    if family == "binary":
        pair = delong(*(as_user(study, 1, f"y ~ {x}") for x in ("x1", "x2")))
        assert row["delong_p"] == pytest.approx(pair.differences["p"].iloc[0])


@pytest.mark.parametrize("rows", [{}, DEPENDENT], ids=["independent", "clusters and weights"])
@pytest.mark.parametrize("family", ["binary", "multinomial"])
def test_the_intervals_are_those_that_fitstat_prints(family, rows):
    names = ["mckelvey_zavoina", "mcfadden", "nagelkerke", "efron"]
    spec = {"replications": 1, "ci": 0.9, "design": MIXED | rows | {"family": family}}
    study = pr.run_study(spec, measures=names, rng=3)
    row, seed = study.replications().iloc[0], study.plan.cells[0].stream(range(1), 1)
    printed = pr.fitstat(as_user(study, 0), measures=names, ci=0.9, draws=200, rng=seed).to_frame()
    for end in ("lower", "upper"):
        found = row.filter(regex=f"_{end}$").to_numpy(float)
        assert np.sort(found) == pytest.approx(np.sort(printed[end]), abs=1e-4)


def test_an_interval_misses_when_it_lacks_the_true_value():
    tests = ["coefficient_interval", "effect_interval", "unconditional_effect_interval"]
    spec = {"replications": 12, "tests": tests, "alpha": 0.5, "design": {"n": 200}}
    study, slope = pr.run_study(spec, rng=0), np.pi / 3
    index = np.random.default_rng(0).normal(0, slope * 3**0.5, 10**6)
    for i, row in study.replications().iterrows():
        model = as_user(study, i)
        own = slope * study.data(0, i)[["x1", "x2", "x3"]].sum(axis=1)
        truths = [slope, *(slope * logistic.pdf(eta).mean() for eta in (own, index))]
        effects = (pr.marginal_effects(model, unconditional=u) for u in (False, True))
        frames = [model.to_frame(0.5).iloc[1], *(e.to_frame(0.5).iloc[0] for e in effects)]
        for test, own, truth in zip(tests, frames, truths, strict=True):
            assert row[f"{test}[x1]"] == (not own["lower"] <= truth <= own["upper"])


def test_rates_count_the_replications_and_rise_with_the_fault():
    design = {"n": 400, "omitted_square": [0, 0.15], "irrelevant": 1}
    spec = {"replications": 300, "tests": ["curvature", "ANY_FLAG"], "design": design}
    study = pr.run_study(spec, rng=0)
    rates = study.rejections().set_index(["omitted_square", "test", "term"]).sort_index()
    rejected = study.replications(0)["curvature_p[x1]"] < 0.05
    level = rates.loc[0, "curvature", "x1"]
    assert [level["rate"], level["rate_se"]] == pytest.approx([rejected.mean(), rejected.sem()])
    assert rates.loc[0, "null"].all() and not rates.loc[0.15, "null"].any()
    assert rates.loc[(0.15, "any_flag", ""), "rate"] > 0.8
    assert (study.levels()["verdict"] == "holds").all()
    assert study.to_frame().equals(study.rejections())
    lines = {line.get_label(): line.get_ydata() for line in study.plot_power().lines}
    assert list(lines["curvature: x1"]) == list(rates["rate"][:, "curvature", "x1"])


def test_a_test_that_is_off_its_level_is_named(mine, tmp_path):
    study = pr.run_study(SPEC, tests=["mine"], rng=0, out=tmp_path)
    assert list(study.levels()["verdict"]) == ["too often"] and "'mine'" in str(study)
    report = (tmp_path / "report.md").read_text(encoding="utf-8")
    assert "## Levels" in report and "## Power" in report and "power.png" in report
    assert pd.read_csv(tmp_path / "rejections.csv")["rate"].equals(study.rejections()["rate"])


def test_only_terms_without_an_effect_have_a_true_hypothesis():
    designs = [MIXED, MIXED | {"true_r2": 0, "only": "model_lr"}]
    spec = {"replications": 3, "tests": ["model_lr", "term_wald"], "design": designs}
    rates = pr.run_study(spec, rng=0).rejections()
    assert rates.loc[rates["null"], ["cell", "test", "term"]].to_numpy().tolist() == [
        [0, "term_wald", "x3"],
        [1, "model_lr", ""],
    ]


def test_a_test_that_does_not_suit_says_why():
    spec = {"replications": 3, "tests": "osius_rojek", "design": {"clusters": 20}}
    study = pr.run_study(spec, rng=0)
    row = study.rejections().iloc[0]
    assert np.isnan(row["rate"]) and row["n_failed"] == 3 and "le_cessie" in row["note"]
    assert "le_cessie" in str(study)


@pytest.mark.parametrize("family", ["binary", "ordinal"])
def test_a_fit_is_tested_by_its_own_terms(family):
    data = sm.datasets.anes96.load_pandas().data[:400]
    data = data.assign(y=data["vote"] if family == "binary" else data["PID"] // 3)
    formula = "y ~ age * selfLR + I(age**2) + C(educ > 4) + C(TVnews // 3)"
    tests = ["curvature", "interaction", "link_test", "term_lr", "heteroskedasticity"]
    tests += ["brant", "parallel_lr"] if family == "ordinal" else []
    model = pr.fit(formula, data, family=family)
    study = pr.run_study(model, tests=tests, replications=2, n=300, rng=0)
    again = pr.fit(formula, data.assign(y=study.data(0, 1)["y"]), family=family)
    assert_as_check(study.replications(0).iloc[1], again, tests)
    assert set(study.rejections()["n"]) == {400, 300} and "link_test" in str(study)


def test_a_generators_own_columns_are_tested():
    def ages(rng, n):
        x = rng.uniform(20, 80, (n, 3))
        return x, (x[:, 0] - 50) / 20 + rng.logistic(size=n) > 0

    tests = ["box_tidwell", "heteroskedasticity", "term_lr"]
    spec = {"replications": 2, "tests": tests, "design": {"n": 300}}
    study = pr.run_study(spec, generator=ages, rng=0)
    assert_as_check(study.replications().iloc[1], as_user(study, 1), tests)


def test_killed_and_resumed_on_any_workers_the_files_are_the_same(
    mine, tmp_path, monkeypatch, no_figures
):
    distributed = pytest.importorskip("distributed")
    work, options = running.run_block, {"rng": 5, "save_replications": True}

    def interrupted(block):
        if block.number:
            raise KeyboardInterrupt
        return work(block)

    with monkeypatch.context() as patch:
        patch.setattr(running, "run_block", interrupted)
        for name in ("two", "dask"):
            with pytest.raises(KeyboardInterrupt):
                pr.run_study(SPEC, out=tmp_path / name, **options)
    pr.run_study(SPEC, out=tmp_path / "one", **options)
    pr.run_study(SPEC, out=tmp_path / "two", n_jobs=2, **options)
    place = {"host": "127.0.0.1", "dashboard_address": None, "worker_dashboard_address": None}
    with distributed.LocalCluster(n_workers=1, threads_per_worker=1, **place) as cluster:
        pr.run_study(SPEC, out=tmp_path / "dask", scheduler=cluster.scheduler_address, **options)
    for file in (tmp_path / "one").iterdir():
        for name in ("two", "dask"):
            assert (tmp_path / name / file.name).read_bytes() == file.read_bytes(), file.name
    assert "curvature_p[x3]" in pd.read_csv(tmp_path / "one" / "replications.csv")
    for change in ({"alpha": 0.1}, {"tests": ["link_test", "mine"]}):
        with pytest.raises(pr.DataError, match="another study"):
            pr.run_study(SPEC, out=tmp_path / "one", **options, **change)


def test_a_plugins_test_runs_from_the_command(tmp_path, no_figures):
    plugin, study = tmp_path / "mine.py", tmp_path / "study.toml"
    plugin.write_text(
        "import pseudor2\npseudor2.register_test('always')(lambda fits, layout: (1.0, 1, 0.001))\n"
    )
    study.write_text("replications = 5\n[design]\nn = 100\n")
    options = ["--plugin", plugin, "--tests", "always", "--jobs", "1", "--out", tmp_path / "out"]
    try:
        done = CliRunner().invoke(main, ["study", "run", *map(str, [study, *options])])
    finally:
        TESTS.pop("always", None)
    assert "always" in done.stdout and "1.000" in done.stdout
    assert json.loads((tmp_path / "out" / "manifest.json").read_text())["code"]


@pytest.mark.parametrize(
    ("spec", "named"),
    [
        ({"tests": ["linktest"]}, "link_test"),
        ({"tests": ["brant"]}, "ordinal"),
        ({"tests": 3}, "must list"),
        ({"alpha": 0.1}, "Name some"),
        ({"tests": "link", "alpha": 5}, "alpha"),
        ({"tests": "link", "ci": 0.95}, "measures"),
        ({"tests": "link", "design": {"only": "curvature"}}, "only"),
        ({"design": {"dummies": 1}}, "irrelevant"),
    ],
)
def test_bad_settings_are_refused(spec, named):
    with pytest.raises(pr.OptionError, match=named):
        pr.run_study({"design": {}} | spec)


def test_the_levels_study_has_every_test_and_interval():
    study = read_study("levels")
    kinds = {kind for name in CATEGORICAL for kind in get_family(name, n_categories=3).kinds}
    without_p = {"gvif", "influence", "sparse_cells", "extra_binomial"}  # the last needs trials
    assert set(study["tests"]) == {s.name for s in select_subjects("all", [kinds])} - without_p
    with_intervals = {target(m).name for m in MEASURES.values() if m.interval and m.applies(kinds)}
    assert set(study["measures"]) == with_intervals


def test_check_is_not_too_cautious_with_few_clusters():
    design = {"family": "ordinal", "n": 300, "clusters": 15, "icc": 0.1}
    spec = {"replications": 400, "tests": ["link", "parallel_score"], "design": design}
    assert pr.run_study(spec, rng=0).rejections()["rate"].between(0.025, 0.09).all()


def test_unconditional_errors_add_the_variance_of_the_rows_own_effects():
    data = pr.run_study({"replications": 1, "design": {}}, rng=0).data()
    model = pr.fit(FORMULA, data)
    p = model.predict()[1]
    fixed, free = (pr.marginal_effects(model, unconditional=u).se[0] for u in (False, True))
    assert free**2 - fixed**2 == pytest.approx((p * (1 - p) * model.params["x1"]).var(ddof=0) / 500)
    with pytest.raises(pr.OptionError, match="others"):
        pr.marginal_effects(model, unconditional=True, others="mean")
