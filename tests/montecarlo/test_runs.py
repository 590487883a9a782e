"""Workers, interruptions, output folders and the command."""

import json
import os
import subprocess
import sys
import time
import tracemalloc

import pandas as pd
import pytest
from click.testing import CliRunner

import pseudor2 as pr
from pseudor2.cli import main
from pseudor2.measures.registry import MEASURES
from pseudor2.montecarlo import cell, folder, running

SPEC = {"replications": 900, "design": {"n": [100, 1000], "family": ["binary", "ordinal"]}}
SMALL = {"replications": 10, "measures": ["tjur"], "design": {"n": 100}}


@pytest.fixture
def own_measure():
    @pr.register_measure("mae", default=False)
    def mae(fits):
        return fits.mean(abs(fits.y - fits.probabilities[:, 1]))

    yield ["mae", "mckelvey_zavoina"]
    del MEASURES["mae"]


@pytest.fixture
def no_figures(monkeypatch):
    monkeypatch.setattr(folder, "figures", lambda study, formats: [])


def contents(path):
    return {file.name: file.read_bytes() for file in path.iterdir() if file.is_file()}


def test_workers_change_nothing(own_measure):
    one, two = (pr.run_study(SPEC, rng=4, n_jobs=n, measures=own_measure) for n in (1, 2))
    pd.testing.assert_frame_equal(one.to_frame(), two.to_frame(), check_exact=True)


def test_a_dask_cluster_changes_nothing(own_measure):
    distributed = pytest.importorskip("distributed")
    options = {"rng": 4, "measures": own_measure, "replications": 100}
    place = {"host": "127.0.0.1", "dashboard_address": None, "worker_dashboard_address": None}
    with distributed.LocalCluster(n_workers=2, threads_per_worker=1, **place) as cluster:
        remote = pr.run_study(SPEC, scheduler=cluster.scheduler_address, **options)
    assert remote.to_frame().equals(pr.run_study(SPEC, **options).to_frame())


def test_an_interrupted_run_resumes_where_it_stopped(tmp_path, monkeypatch, no_figures):
    monkeypatch.setattr(cell, "_BATCHES_A_BLOCK", 1)
    options = {"replications": 150, "save_replications": True}
    calls, work = [], running.run_block

    def interrupted(block):
        calls.append(block)
        if len(calls) == 4:
            raise KeyboardInterrupt
        return work(block)

    monkeypatch.setattr(running, "run_block", interrupted)
    with pytest.raises(KeyboardInterrupt):
        pr.run_study(SPEC, out=tmp_path / "a", **options)
    resumed = pr.run_study(SPEC, out=tmp_path / "a", **options)  # finds its seed in the folder
    assert calls[4].replications != calls[0].replications or calls[4].number != 0
    pr.run_study(SPEC, out=tmp_path / "b", rng=resumed.seed, **options)
    assert contents(tmp_path / "a") == contents(tmp_path / "b")
    saved = pd.read_csv(tmp_path / "a" / "replications.csv")
    pd.testing.assert_series_equal(saved["efron"], resumed.replications()["efron"], rtol=1e-12)


def test_a_killed_command_resumes_and_ends_the_same(tmp_path, no_figures):
    study = tmp_path / "study.toml"
    study.write_text('replications = 10000\nmeasures = ["tjur"]\n[design]\nn = 200\n')
    arguments = ["study", "run", str(study), "--seed", "1", "--jobs", "1", "--out"]
    with subprocess.Popen([sys.executable, "-m", "pseudor2", *arguments, tmp_path / "a"]) as run:
        while not (tmp_path / "a" / "checkpoint.npz").exists() and run.poll() is None:
            time.sleep(0.01)
        run.kill()
    assert not json.loads((tmp_path / "a" / "manifest.json").read_text())["finished"]
    for name in "ab":
        assert CliRunner().invoke(main, [*arguments, str(tmp_path / name)]).exit_code == 0
    assert contents(tmp_path / "a") == contents(tmp_path / "b")


@pytest.mark.parametrize(
    ("change", "named"),
    [
        ({"seed": 1}, "seed"),
        ({"replications": 11}, "replications"),
        ({"measures": ["efron"]}, "measures"),
        ({"design": {"n": 101}}, "design"),
    ],
)
def test_another_studys_folder_is_left_alone(change, named, tmp_path, no_figures):
    pr.run_study(SMALL | {"seed": 0}, out=tmp_path)
    before = contents(tmp_path)
    with pytest.raises(pr.DataError, match=f"another study.*'{named}'"):
        pr.run_study(SMALL | {"seed": 0} | change, out=tmp_path)
    assert contents(tmp_path) == before


def test_a_changed_generator_is_another_study(tmp_path, no_figures):
    def make(rate):
        return lambda rng, n: (rng.random(n), rng.random(n) < rate)

    for _ in range(2):
        pr.run_study(SMALL, rng=0, out=tmp_path, generator=make(0.5))
    with pytest.raises(pr.DataError, match="'code'"):
        pr.run_study(SMALL, rng=0, out=tmp_path, generator=make(0.3))


def test_a_run_that_failed_at_once_does_not_hold_the_folder(tmp_path, no_figures):
    with pytest.raises(pr.OptionError):
        pr.run_study(SMALL, out=tmp_path, n_jobs=0)
    with pytest.raises(pr.DataError):
        pr.run_study(SMALL, out=tmp_path, generator=lambda rng: None)
    assert not contents(tmp_path)


@pytest.mark.parametrize("name", ["results.csv", "manifest.json", "report.md"])
def test_a_users_own_files_are_left_alone(name, tmp_path):
    (tmp_path / name).write_text("{}")
    with pytest.raises(pr.DataError, match="Nothing was changed"):
        pr.run_study(SMALL, out=tmp_path)
    assert contents(tmp_path) == {name: b"{}"}
    with pytest.raises(pr.DataError, match="as a folder"):
        pr.run_study(SMALL, out=tmp_path / name)


def test_memory_does_not_grow_with_the_replications(monkeypatch):
    # A batch's own peak varies with its data, so keep it small beside 72 bytes a replication.
    monkeypatch.setattr(cell, "_BATCH_FLOATS", 2**14)
    monkeypatch.setattr(cell, "_BATCHES_A_BLOCK", 1)

    def peak(replications):
        tracemalloc.start()
        pr.run_study(
            SMALL | {"design": {"n": 50, "true_r2": 0.1}}, replications=replications, rng=0
        )
        found = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        return found

    peak(10)  # loads what is imported on first use
    assert peak(8000) < peak(1100) + 2e5


def test_the_command_writes_tables_report_figures_and_manifest(tmp_path):
    study = tmp_path / "study.toml"
    study.write_text('title = "<b>*Mine*"\nci = 0.9\n[design]\ntrue_r2 = [0.2, 0.6]\n')
    options = "--seed 2 --jobs 1 --replications 20 --measures mcfadden,nagelkerke --progress"
    out = tmp_path / "new" / "out"
    done = CliRunner().invoke(
        main, ["study", "run", str(study), "--out", str(out), *options.split()]
    )
    assert "Nagelkerke" in done.stdout and "100%" in done.stderr
    expected = pr.run_study(study, rng=2, replications=20, measures=["mcfadden", "nagelkerke"])
    saved = pd.read_csv(out / "results.csv")
    pd.testing.assert_series_equal(saved["rmse"], expected.to_frame()["rmse"], rtol=1e-12)
    manifest = json.loads((out / "manifest.json").read_text())
    assert manifest["seed"] == 2 and manifest["versions"]["pseudor2"] == pr.__version__
    assert [cell["true_r2"] for cell in manifest["design"]] == [0.2, 0.6]
    report = (out / "report.md").read_text(encoding="utf-8")
    assert report.startswith(r"# &lt;b&gt;\*Mine\*")
    for name in ("against-truth.png", "bias.png", "coverage.png"):
        assert name in report and os.path.getsize(out / name) > 5000


def test_the_command_lists_shows_and_refuses():
    listed = CliRunner().invoke(main, ["study", "list"]).stdout.splitlines()
    assert [line.split()[0] for line in listed] == list(pr.list_studies())
    assert "[design]" in CliRunner().invoke(main, ["study", "show", "langer-2016"]).stdout
    refused = CliRunner().invoke(main, ["study", "run", "langer"])
    assert refused.exit_code == 1 and "langer-2016" in refused.stderr
