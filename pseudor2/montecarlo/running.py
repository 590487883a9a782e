"""Run a study: hand out its blocks, and add up what comes back."""

import os
from collections.abc import Callable, Mapping
from contextlib import closing
from dataclasses import replace
from itertools import islice
from typing import Any

from ..core.runner import check_jobs, root_seed, run_blocks
from ..errors import OptionError
from .folder import Folder, Progress
from .plan import Plan, make_plan
from .study import Study
from .tally import run_block


def run_study(
    study: Mapping[str, Any] | str | os.PathLike[str],
    *,
    rng: Any = None,
    n_jobs: int = 1,
    scheduler: Any = None,
    progress: bool | None = None,
    out: str | os.PathLike[str] | None = None,
    save_replications: bool = False,
    replications: int | None = None,
    measures: Any = None,
    generator: Callable[..., Any] | None = None,
) -> Study:
    """Simulate a grid of designs, and see how well each measure tracks the true R².

    Parameters
    ----------
    study
        A dict, the path of a TOML file, or the name of a bundled study. Under ``design``, each
        list is a factor of the grid: family, link, error, n, predictors, correlation,
        predictor_law, true_r2, shares, omitted and irrelevant.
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
    replications, measures
        Replace the study's own settings.
    generator
        Your own data: ``generator(rng, n, ...)`` gets the factors that it names, and returns
        ``(X, y)``, ``(X, y, latent)`` or a dict with X, y and any of latent, probabilities and
        population_r2.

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
    plan = make_plan(
        study, rng=rng, generator=generator, replications=replications, measures=measures
    )
    check_jobs(n_jobs)
    if save_replications and out is None:
        raise OptionError(
            "save_replications needs a folder: give out. Or call replications() on the result."
        )
    folder = None if out is None else Folder(out)
    if plan.seed is None:
        earlier = None if folder is None else folder.seed()
        plan = replace(plan, seed=root_seed(None) if earlier is None else earlier)
    state = Progress.start(plan) if folder is None else folder.claim(plan, save_replications)
    _advance(plan, state, folder, n_jobs=n_jobs, scheduler=scheduler, progress=progress)
    result = Study(plan, state.tallies)
    if folder is not None:
        folder.finish(result, state)
    return result


def _advance(plan: Plan, state: Progress, folder: Folder | None, **options: Any) -> None:
    """Add the remaining blocks in their order, so that the sums round alike in every run."""
    done = int(sum(tally.status.sum() for tally in state.tallies))
    total = plan.replications * len(plan.cells)
    if done == total:
        return
    finished = run_blocks(
        run_block,
        islice(plan.blocks(state.keeps_values), state.blocks, None),
        total=total,
        initial=done,
        size=lambda block: len(block.replications),
        unit="fit",
        **options,
    )
    with closing(finished):
        for block in finished:
            state.tallies[block.number] = state.tallies[block.number].plus(block.tally)
            state.blocks += 1
            if folder is not None:
                folder.record(plan, state, block)
