"""Run a study: hand out its blocks, and add up what comes back."""

import os
from collections.abc import Callable, Generator, Iterable, Sequence
from contextlib import closing
from dataclasses import replace
from itertools import islice
from typing import Any

import numpy as np

from ..core.runner import check_jobs, root_seed, run_blocks
from ..errors import OptionError, Pseudor2Warning, warn
from .advice import FitStudy
from .checkpoint import Progress
from .figures import FORMATS
from .folder import Folder
from .grid import is_list
from .names import choose
from .plan import Plan, make_plan
from .study import Study
from .tally import Block, Finished, Tally, run_block


def run_study(
    study: Any,
    *,
    rng: Any = None,
    n_jobs: int = 1,
    scheduler: Any = None,
    progress: bool | None = None,
    out: str | os.PathLike[str] | None = None,
    save_replications: bool = False,
    replications: int | None = None,
    measures: Any = None,
    tests: Any = None,
    alpha: float | None = None,
    generator: Callable[..., Any] | str | None = None,
    figures: str | Sequence[str] = (),
    ci: float | None = None,
    draws: int | None = None,
    n: int | Sequence[int] | None = None,
    precision: float | None = None,
    icc: float | None = None,
) -> Study:
    """Simulate a grid of designs or your own fit, to see which measures and tests deserve trust.

    Parameters
    ----------
    study
        A dict, the path of a TOML file, or the name of a bundled study. Under ``design``, each
        list is a factor of the grid: family, link, error, n, predictors, correlation,
        predictor_law, true_r2, shares, omitted, irrelevant, and others for clusters, weights
        and wrong models. Or a fitted model, whose estimates are taken as the truth.
    rng
        A seed or a generator; by default the study's own ``seed``. One seed gives identical
        results for any number of workers.
    n_jobs, scheduler
        Processes on this machine (-1 for all cores), or a Dask scheduler's address or client.
    progress
        Show a bar. None shows it in a terminal or a notebook.
    out
        A folder for the tables, report, figures and manifest. A run that was interrupted
        resumes from it. A folder that holds another study is refused.
    save_replications
        Also write every replication's values to that folder.
    replications, measures, ci, draws
        Replace the study's own settings.
    tests, alpha
        Likewise: the tests and intervals whose `rejections` to count, and their level, 0.05 by
        default. They are those of `list_tests`, "any_flag" for `check` as a whole, and the others
        that docs/studies.md lists.
    generator
        Your own data: ``generator(rng, n, ...)`` gets the factors that it names, and returns
        ``(X, y)``, ``(X, y, latent)`` or a dict with X, y and any of latent, probabilities,
        population_r2, weights and clusters. Or a name given to `register_generator`.
    figures
        Also save the report's figures as "pdf", "svg" or both.
    n, precision, icc
        For a fit: further sample sizes; the wanted half-width of an interval, 0.05 by default;
        and the latent correlation within its clusters, by default estimated from its residuals.

    Returns
    -------
    Study
        Unless the study sets another ``benchmark``, bias and RMSE are against the population R²
        of the latent outcome, which is `true_r2` when no regressor is omitted.

    Examples
    --------
    >>> study = run_study({"replications": 200, "design": {"true_r2": [0.3, 0.6]}}, rng=0)
    >>> study.ranking()["measure"][0]
    'mckelvey_zavoina'
    """
    settings = {"replications": replications, "measures": measures, "ci": ci, "draws": draws}
    settings |= {"tests": tests, "alpha": alpha}
    for_a_fit = {"n": n, "precision": precision, "icc": icc}
    plan = make_plan(study, rng=rng, generator=generator, **settings, **for_a_fit)
    kind = Study if plan.fit is None else FitStudy
    check_jobs(n_jobs)
    if save_replications and out is None:
        raise OptionError(
            "save_replications needs a folder: give out. Or call replications() on the result."
        )
    formats = [choose("figures", f, FORMATS) for f in (figures if is_list(figures) else [figures])]
    if formats and out is None:
        raise OptionError("figures needs a folder: give out. Or call plot() on the result.")
    workers = {"n_jobs": n_jobs, "scheduler": scheduler, "progress": progress}
    if out is None:
        plan = replace(plan, seed=root_seed(plan.seed))
        return kind(plan, _advance(plan, Progress.start(plan), None, workers).tallies)

    folder = Folder(out)
    plan = folder.adapt(plan)
    state = folder.claim(plan, save_replications)
    if state.done == plan.replications * len(plan.grid):
        plan = replace(plan, notes=[*plan.notes, *folder.provenance()])
    else:
        if folder.upgraded and state.blocks and not _confirm(plan, state, workers):
            warn(
                f"The run in {folder.shown} was begun with other versions, which gave other "
                "numbers. It starts again, so that the two are not mixed.",
                Pseudor2Warning,
            )
            state = Progress.start(plan, state.keeps_values)
        folder.begin(state)
        _advance(plan, state, folder, workers)
    result = kind(plan, state.tallies)
    folder.finish(result, formats)
    return result


def _advance(
    plan: Plan, state: Progress, folder: Folder | None, workers: dict[str, Any]
) -> Progress:
    """Add the remaining blocks in their order, so that the sums round alike in every run."""
    blocks = islice(plan.blocks(state.keeps_values), state.blocks, None)
    total = plan.replications * len(plan.grid)
    with closing(_run(blocks, total=total, initial=state.done, **workers)) as finished:
        for block in finished:
            state.tallies[block.number] = state.tallies[block.number].plus(block.tally)
            state.blocks += 1
            if folder is not None:
                folder.record(plan, state, block)
    return state


def _confirm(plan: Plan, state: Progress, workers: dict[str, Any]) -> bool:
    """Repeat the last cell that an older run reached, and say whether its sums are the same."""
    last = max(number for number, tally in enumerate(state.tallies) if tally.status.any())
    stored, fresh = state.tallies[last], Tally.empty(plan.cells[last])
    blocks = (block for block in islice(plan.blocks(), state.blocks) if block.number == last)
    for block in _run(blocks, total=int(stored.status.sum()), **workers):
        fresh = fresh.plus(block.tally)
    state.tallies[last] = fresh
    return stored.rejections == fresh.rejections and all(
        np.allclose(getattr(stored, part), getattr(fresh, part), rtol=1e-6)
        for part in ("status", "values", "intervals")
    )


def _run(blocks: Iterable[Block], **options: Any) -> Generator[Finished, None, None]:
    return run_blocks(
        run_block, blocks, size=lambda block: len(block.replications), unit="fit", **options
    )
