"""What every benchmark file shares. Each file defines `cases()`, which yields `Case`s."""

import gc
import os
import shutil
import subprocess
import sys
import time
import tracemalloc
import warnings
from collections.abc import Callable
from dataclasses import dataclass

from threadpoolctl import threadpool_limits

ONE_THREAD = {**os.environ, "OPENBLAS_NUM_THREADS": "1", "OMP_NUM_THREADS": "1"}
RSCRIPT = os.environ.get("RSCRIPT") or shutil.which("Rscript")
CLOCK = time.process_time if os.environ.get("BENCH_CLOCK") == "cpu" else time.perf_counter


@dataclass(frozen=True)
class Case:
    """One job, timed beside its fastest peer.

    `ours` does the job. `peer` returns the peer's seconds for the same job (see `seconds` and
    `r_seconds`), or None where the peer is not installed. Set `memory` to False for a command.
    """

    job: str
    size: str
    ours: Callable[[], object]
    peer_name: str = ""
    peer: Callable[[], float | None] = lambda: None
    memory: bool = True


def seconds(job, setup=None, budget=1.0, clock=CLOCK):
    """The best time of `job()`, or of `job(setup())`, repeated for about `budget` seconds."""
    times = []
    with threadpool_limits(1), warnings.catch_warnings(action="ignore"):
        while not times or sum(times) < budget or (len(times) < 2 and times[0] < 4 * budget):
            arguments = () if setup is None else (setup(),)
            start = clock()
            job(*arguments)
            times.append(clock() - start)
            if len(times) == (200 if setup is None else 5):
                break
    return min(times)


def r_seconds(setup, job, repeats=3):
    """The best time of an R expression; None without R or the packages that `setup` loads."""
    if RSCRIPT is None:
        return None
    parts = "1:2" if CLOCK is time.process_time else "3"  # user and system time, or elapsed
    timed = f"min(replicate({repeats}, sum(system.time({{{job}}})[{parts}])))"
    script = f"suppressMessages({{{setup}}})\ncat('\\n', {timed})"
    done = subprocess.run(
        [RSCRIPT, "-"], input=script, capture_output=True, text=True, env=ONE_THREAD
    )
    return float(done.stdout.split()[-1]) if done.returncode == 0 else None


def command(*arguments):
    """A job that runs the pseudor2 command."""
    line = [sys.executable, "-m", "pseudor2", *map(str, arguments)]
    return lambda: subprocess.run(line, check=True, capture_output=True, env=ONE_THREAD)


def peak_megabytes(job):
    gc.collect()
    tracemalloc.start()
    with threadpool_limits(1), warnings.catch_warnings(action="ignore"):
        job()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return peak / 1e6


def measure(case):
    """Time a case, and return its row of the results table."""
    ours = seconds(case.ours, clock=CLOCK if case.memory else time.perf_counter)
    peer = case.peer()
    memory = f"{peak_megabytes(case.ours):,.1f}" if case.memory else ""
    beside = ["", ""] if peer is None else [_time(peer), f"{peer / ours:,.1f}"]
    return [case.job, case.size, _time(ours), case.peer_name, *beside, memory]


def _time(value):
    return f"{value:,.2f} s" if value >= 1 else f"{value * 1e3:.3g} ms"
