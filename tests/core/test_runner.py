import itertools
import subprocess
import sys
import time

import numpy as np
import pytest

import pseudor2 as pr
from pseudor2.core.runner import root_seed, run_blocks, stream


def slow_then_quick():
    def work(block):  # local, as a user's function in a notebook is
        time.sleep(0.2 * (block == 0))
        return stream(7, block).random()

    return work, [stream(7, block).random() for block in range(12)]


@pytest.mark.parametrize("n_jobs", [1, 2])
def test_outputs_come_in_order(n_jobs):
    work, expected = slow_then_quick()
    assert list(run_blocks(work, range(12), n_jobs=n_jobs)) == expected


@pytest.mark.parametrize("n_jobs", [1, 2])
def test_blocks_are_taken_lazily_and_stopping_is_quiet(n_jobs, recwarn):
    blocks = itertools.count()
    outputs = run_blocks(lambda block: time.sleep(0.01) or block, blocks, n_jobs=n_jobs)
    assert list(itertools.islice(outputs, 5)) == [0, 1, 2, 3, 4]
    outputs.close()
    assert next(blocks) < 200
    assert not recwarn.list


@pytest.mark.skipif(sys.platform == "win32", reason="a process there keeps its parent's id")
def test_workers_end_when_their_parent_is_killed():
    script = """
import itertools, os, time
from pseudor2.core.runner import run_blocks
seen = set()
for pid in run_blocks(lambda block: time.sleep(0.02) or os.getpid(), itertools.count(), n_jobs=2):
    seen.add(pid)
    if len(seen) == 2:
        os.kill(os.getpid(), 9)
"""
    # This returns only once no worker holds the output open.
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, timeout=120)
    assert done.returncode == -9


@pytest.mark.parametrize("backend", ["multiprocessing", "threading"])
def test_a_configured_backend_changes_nothing(backend):
    import joblib

    work, expected = slow_then_quick()
    with joblib.parallel_config(backend=backend):
        assert list(run_blocks(work, range(12), n_jobs=2)) == expected


def test_a_workers_error_reaches_the_caller():
    def work(block):
        raise pr.DataError("bad block")

    with pytest.raises(pr.DataError, match="bad block"):
        list(run_blocks(work, range(3), n_jobs=2))


def test_blocks_run_with_one_blas_thread():
    from threadpoolctl import threadpool_info, threadpool_limits

    def threads(block):
        return {pool["num_threads"] for pool in threadpool_info() if pool["user_api"] == "blas"}

    with threadpool_limits(2):
        assert next(run_blocks(threads, [0])) <= {1}


def test_the_bar_counts_from_where_a_run_resumes(capsys):
    list(run_blocks(int, [2, 3], progress=True, total=10, initial=5, size=int, unit="fit"))
    shown = capsys.readouterr().err
    assert "50%" in shown and "100%" in shown
    list(run_blocks(int, [2, 3], progress=None))
    assert not capsys.readouterr().err


@pytest.mark.parametrize("n_jobs", [0, -2, 1.5, "all", True])
def test_bad_worker_counts_are_refused(n_jobs):
    with pytest.raises(pr.OptionError, match="n_jobs"):
        list(run_blocks(int, [1], n_jobs=n_jobs))


def test_seeds_and_streams():
    assert root_seed(5) == 5
    assert root_seed(np.random.default_rng(1)) == root_seed(np.random.default_rng(1))
    assert root_seed(None) != root_seed(None)
    assert len({stream(1, 0).random(), stream(1, 1).random(), stream(2, 0).random()}) == 3
    with pytest.raises(pr.OptionError, match="rng"):
        root_seed(-1)
