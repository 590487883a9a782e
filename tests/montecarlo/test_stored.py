"""Folders that earlier versions wrote, and damaged ones. `stored/` is as version 0.1.0 left it."""

import json
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import pseudor2 as pr
from pseudor2.montecarlo import cell, files, folder, manifest, running

STORED = Path(__file__).with_name("stored")
SMALL = {"replications": 10, "seed": 0, "measures": ["tjur"], "design": {"n": 100}}


@pytest.fixture(autouse=True)
def no_figures(monkeypatch):
    monkeypatch.setattr(folder, "figures", lambda study, formats: [])


@pytest.fixture
def blocks(monkeypatch):
    seen, work = [], running.run_block
    monkeypatch.setattr(running, "run_block", lambda block: seen.append(block) or work(block))
    return seen


def upgrade(monkeypatch):
    monkeypatch.setattr(manifest, "__version__", "99.0")
    monkeypatch.setattr(manifest, "version", lambda name: "99.0")


def reopen(name, tmp_path, **options):
    shutil.copytree(STORED / name, tmp_path / name, dirs_exist_ok=True)
    return pr.run_study(STORED / "study.toml", out=tmp_path / name, **options)


def assert_as_stored(study, rtol):
    expected = pd.read_csv(STORED / "finished" / "results.csv").select_dtypes("number")
    expected = expected.dropna(axis=1)
    np.testing.assert_allclose(study.to_frame()[expected.columns], expected, rtol=rtol)


def test_a_finished_run_opens_whole_after_an_upgrade(tmp_path, monkeypatch, blocks):
    upgrade(monkeypatch)
    study = reopen("finished", tmp_path)
    assert_as_stored(study, 1e-12)
    assert not blocks and "pseudor2 0.1.0" in " ".join(str(study).split())
    assert study.to_frame(benchmark="ols")["rmse"].notna().all()
    with pytest.raises(pr.DataError, match="could change its results"):
        reopen("finished", tmp_path, save_replications=True)
    for name in ("manifest.json", "checkpoint.npz"):
        kept, original = tmp_path / "finished" / name, STORED / "finished" / name
        assert kept.read_bytes() == original.read_bytes()


def test_an_interrupted_run_resumes_after_an_upgrade(tmp_path, monkeypatch, blocks):
    upgrade(monkeypatch)
    assert_as_stored(reopen("interrupted", tmp_path), 1e-6)
    blocks.clear()
    assert_as_stored(pr.run_study(STORED / "study.toml", out=tmp_path / "interrupted"), 1e-6)
    assert not blocks


@pytest.mark.parametrize("streams_changed", [False, True])
def test_an_upgrade_repeats_only_what_it_must(streams_changed, tmp_path, monkeypatch, blocks):
    spec, work = SMALL | {"design": {"n": [50, 60, 70]}}, running.run_block
    with monkeypatch.context() as patch, pytest.raises(ZeroDivisionError):
        patch.setattr(folder.time, "monotonic", iter(range(0, 10**9, 10)).__next__)
        patch.setattr(folder, "max", min, raising=False)  # a checkpoint after every block
        patch.setattr(running, "run_block", lambda b: work(b) if b.number < 2 else 1 / 0)
        pr.run_study(spec, out=tmp_path)
    upgrade(monkeypatch)
    blocks.clear()
    if streams_changed:
        monkeypatch.setattr(cell, "stream", lambda *key: np.random.default_rng(key))
        with pytest.warns(pr.Pseudor2Warning, match="starts again"):
            resumed = pr.run_study(spec, out=tmp_path)
    else:
        resumed = pr.run_study(spec, out=tmp_path)
    assert [block.number for block in blocks] == ([1, 0, 1, 2] if streams_changed else [1, 2])
    assert resumed.to_frame().equals(pr.run_study(spec).to_frame())


def test_a_generators_run_opens_though_numpys_streams_have_changed(tmp_path, monkeypatch):
    def noise(rng, n):
        return rng.random(n), rng.random(n) < 0.5

    before = pr.run_study(SMALL, out=tmp_path, generator=noise)
    upgrade(monkeypatch)
    monkeypatch.setattr(cell, "stream", lambda *key: np.random.default_rng(key))
    assert pr.run_study(SMALL, out=tmp_path, generator=noise).to_frame().equals(before.to_frame())
    with pytest.raises(pr.DataError, match="'code'"):
        pr.run_study(SMALL, out=tmp_path, generator=lambda rng, n: noise(rng, n))


def test_a_run_of_all_measures_opens_though_there_are_now_more(tmp_path):
    before = pr.run_study(SMALL, out=tmp_path)
    assert pr.run_study(SMALL, measures="all", out=tmp_path).to_frame().equals(before.to_frame())


def test_a_bundled_study_opens_though_it_has_gained_a_factor(tmp_path):
    older = files.read_study("langer-2016")
    del older["design"]["slopes"]
    before = pr.run_study(older, replications=2, out=tmp_path)
    after = pr.run_study("langer-2016", replications=2, out=tmp_path)
    assert after.to_frame().equals(before.to_frame()) and "gained cells" in str(after)


@pytest.mark.parametrize("damage", ["cut", "flipped", "array", "short", "position"])
def test_a_damaged_checkpoint_only_costs_time(damage, tmp_path):
    before, path = pr.run_study(SMALL, out=tmp_path), tmp_path / "checkpoint.npz"
    content = path.read_bytes()
    with np.load(path) as archive:
        saved = dict(archive)
    with path.open("wb") as file:
        match damage:
            case "cut":
                file.write(content[:200])
            case "flipped":
                file.write(
                    content.replace(b"PK\x01\x02-\x03-\x00\x00", b"PK\x01\x02-\x03-\x00\x01")
                )
            case "array":
                np.save(file, np.ones(3))
            case "short":
                np.savez(file, **saved | {"errors": np.ones(3)})
            case "position":
                np.savez(file, **saved | {"position": [0, 0, 0]})
    with pytest.warns(pr.Pseudor2Warning, match="damaged"):
        assert pr.run_study(SMALL, out=tmp_path).to_frame().equals(before.to_frame())
    assert path.read_bytes() == content


@pytest.mark.parametrize(
    "change", [{"versions": None}, {"seed": "7"}, {"seed": -1}, {"design": 3}, {"format": 99}]
)
def test_a_damaged_manifest_is_refused_in_our_words(change, tmp_path):
    pr.run_study(SMALL, out=tmp_path)
    path = tmp_path / "manifest.json"
    path.write_text(json.dumps(json.loads(path.read_text()) | change))
    with pytest.raises(pr.DataError, match="Nothing was changed"):
        pr.run_study(SMALL | {"seed": None}, out=tmp_path)
