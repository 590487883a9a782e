"""The one block runner: independent blocks of work, on one core, many, or a Dask cluster."""

import os
import threading
import time
import warnings
from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator
from contextlib import closing, contextmanager
from functools import cache, partial
from typing import Any, TypeVar

import numpy as np

from ..errors import OptionError, Pseudor2Error, check_count, require

Block = TypeVar("Block")
Output = TypeVar("Output")


def run_blocks(
    work: Callable[[Block], Output],
    blocks: Iterable[Block],
    *,
    n_jobs: int = 1,
    scheduler: Any = None,
    progress: bool | None = False,
    total: int | None = None,
    size: Callable[[Output], int] = lambda output: 1,
    unit: str = "block",
    initial: int = 0,
) -> Generator[Output, None, None]:
    """Yield `work(block)` for every block, in order, holding only a few at a time.

    Each block runs with one BLAS thread, so the results do not depend on the workers.

    Parameters
    ----------
    n_jobs
        Processes on this machine; -1 means one a core.
    scheduler
        The address of a Dask scheduler, or a `distributed.Client`. It overrides `n_jobs`.
    progress
        Whether to show a bar; see `progress_bar`.
    total, size, unit, initial
        The bar's length, how far each output advances it, what it counts, and where it starts.
    """
    check_jobs(n_jobs)
    task = partial(_on_one_thread, work)
    outputs: Any
    if scheduler is not None:
        outputs = _on_cluster(task, blocks, scheduler)
    elif n_jobs == 1:
        outputs = (task(block) for block in blocks)
    else:
        outputs = _on_processes(task, blocks, n_jobs)
    with closing(outputs), progress_bar(progress, total, unit, initial) as advance:
        for output in outputs:
            advance(size(output))
            yield output


@contextmanager
def progress_bar(
    progress: bool | None, total: int | None = None, unit: str = "step", initial: int = 0
) -> Iterator[Callable[[int], object]]:
    """The package's one progress bar: `with progress_bar(progress, 100) as advance: advance(1)`.

    True shows it and False hides it. None shows it in a terminal or a notebook, once a second
    has passed.
    """
    if progress is False:
        yield lambda steps: None
        return
    from tqdm.auto import tqdm

    hidden, delay = (None, 1) if progress is None else (False, 0)
    look = {"unit": unit, "unit_scale": True, "disable": hidden, "delay": delay}
    with tqdm(total=total, initial=initial, **look) as bar:
        yield bar.update


def check_jobs(n_jobs: Any) -> None:
    """Refuse anything but a number of processes, or -1."""
    if n_jobs != -1:
        check_count("n_jobs (or -1 for all cores)", n_jobs, 1, 1024)


def generator(rng: Any) -> np.random.Generator:
    """Turn a user's `rng` (None, a seed or a generator) into a generator."""
    try:
        return np.random.default_rng(rng)
    except (TypeError, ValueError) as error:
        raise OptionError(
            f"rng must be None, a whole number from 0 or a NumPy generator, not {rng!r}."
        ) from error


def root_seed(rng: Any) -> int:
    """One integer from which every block's stream derives. A user's integer seed is kept."""
    source = generator(rng)
    return int(rng) if isinstance(rng, int | np.integer) else int(source.integers(2**63))


def stream(seed: int, *key: int) -> np.random.Generator:
    """The random stream of one block, fixed by its key whoever runs it and whenever."""
    return np.random.Generator(np.random.SFC64(np.random.SeedSequence(seed, spawn_key=key)))


def _on_one_thread(work: Callable[[Block], Output], block: Block) -> Output:
    _keep_heap(os.getpid())
    with _thread_pools(os.getpid()).limit(limits=1, user_api="blas"):
        return work(block)


@cache
def _keep_heap(process: int) -> None:
    """Free one large array, untouched. glibc then keeps that much for reuse, instead of
    returning every batch's temporaries to the system and faulting them in again."""
    np.empty(30 * 2**20, dtype=np.uint8)


@cache
def _thread_pools(process: int) -> Any:
    from threadpoolctl import ThreadpoolController

    return ThreadpoolController()


def _on_processes(
    task: Callable[[Block], Output], blocks: Iterable[Block], n_jobs: int
) -> Iterator[Output]:
    import joblib

    # Whatever backend is configured: only this one streams results and sends a user's lambdas.
    parallel = joblib.Parallel(n_jobs, "loky", return_as="generator", batch_size=1)
    outputs = parallel(joblib.delayed(_for_parent)(os.getpid(), task, block) for block in blocks)
    try:
        for output in outputs:  # noqa: UP028 (yield from would close it outside the filter)
            yield output
    finally:
        with warnings.catch_warnings(action="ignore"):  # stopping early is no fault
            outputs.close()


def _for_parent(parent: int, task: Callable[[Block], Output], block: Block) -> Output:
    if os.getppid() == parent:
        _end_with(parent)
    return task(block)


@cache
def _end_with(parent: int) -> None:
    """End this worker when its parent is killed; it would linger, and hold the parent's pipes."""

    def watch() -> None:
        while os.getppid() == parent:
            time.sleep(0.5)
        os._exit(1)

    threading.Thread(target=watch, daemon=True).start()


def _on_cluster(
    task: Callable[[Block], Output], blocks: Iterable[Block], scheduler: Any
) -> Iterator[Output]:
    distributed = require("distributed", "dask", "Running on a cluster")
    own = not isinstance(scheduler, distributed.Client)
    try:
        client = (
            distributed.Client(scheduler, timeout=10, set_as_default=False) if own else scheduler
        )
    except (OSError, ValueError) as error:
        raise Pseudor2Error(
            f"No Dask scheduler answers at {scheduler}. Start one with 'dask scheduler', "
            "or check the address."
        ) from error
    pending: deque[Any] = deque()
    try:
        window = 4 * max(sum(client.nthreads().values()), 1)
        for block in blocks:
            pending.append(client.submit(task, block, pure=False))
            if len(pending) >= window:
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()
    finally:
        pending.clear()  # releases the futures, so a user's own client stops working on them
        if own:
            client.close()
