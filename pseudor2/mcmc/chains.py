"""Run a sampler's chains until they have mixed, or refuse."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import partial
from typing import Generic, Protocol, TypeVar

import numpy as np

from ..core.arrays import Array
from ..core.runner import progress_bar
from ..errors import ModelError, OptionError, check_count, warn
from .convergence import Targets, diagnose

Kept = TypeVar("Kept")
Kept_co = TypeVar("Kept_co", covariant=True)
Tick = Callable[[], object]
Traces = Mapping[str, Array]
"""Draws (chain, draw) by the parameter's name."""

MOST_VALUES = 500_000_000
_LENIENCE = 4  # the worst of thousands of latent values looks poor by chance alone


class Sampler(Protocol[Kept_co]):
    """The state of several chains. Both methods call `tick` after each sweep."""

    def warm_up(self, sweeps: int, tick: Tick, *, struggling: bool = False) -> None:
        """Run and tune. `struggling` says that an earlier run has failed to mix."""

    def sample(self, draws: int, thin: int, tick: Tick) -> Kept_co:
        """Keep every `thin`-th sweep, until each chain has `draws`."""


@dataclass(frozen=True)
class Schedule:
    """How long to run. Making one checks the user's options."""

    draws: int
    chains: int
    warmup: int
    max_thin: int = 50
    progress: bool | None = None

    def __post_init__(self) -> None:
        few = "draws (fewer cannot show that the chains have mixed)"
        check_count(few, self.draws, 50, 1_000_000)
        check_count("chains", self.chains, 1, 64)
        check_count("warmup", self.warmup, 50, 1_000_000)
        check_count("max_thin", self.max_thin, 1, 10_000)

    def check_size(self, values_a_draw: int, cure: str = "Ask for fewer draws.") -> None:
        """Refuse a run whose draws would not fit in memory."""
        values = self.chains * self.draws * values_a_draw
        if values > MOST_VALUES:
            raise OptionError(
                f"The draws would hold {values:,} values, past the limit of {MOST_VALUES:,}. {cure}"
            )


@dataclass(frozen=True, eq=False)
class Run(Generic[Kept]):
    """Draws that have mixed, with each named parameter's draws and diagnostics."""

    draws: Kept
    named: Traces
    ess: Array
    rhat: Array
    thin: int


def run_chains(
    sampler: Sampler[Kept],
    schedule: Schedule,
    named: Callable[[Kept], Traces],
    suspects: Callable[[Kept], Traces] = lambda kept: {},
    advice: str = "Raise draws or max_thin.",
) -> Run[Kept]:
    """Sample; while some parameter falls short, tune again and sample with more thinning.

    Parameters
    ----------
    named
        Picks the parameters that must reach the `Targets`, and whose diagnostics are returned.
    suspects
        Picks the `slowest` of many latent values, which are judged more leniently.
    advice
        The cure that ends the refusal.
    """
    targets, thin = Targets.of(schedule.chains, schedule.draws), 1
    while True:
        kept = _stretch(sampler, schedule, thin)
        main = named(kept)
        watched = {**main, **suspects(kept)}
        ess, rhat = diagnose(np.array(list(watched.values())))
        shortfall = targets.shortfall(ess, rhat)
        shortfall[len(main) :] /= _LENIENCE
        worst = int(shortfall.argmax())
        if shortfall[worst] <= 1:
            break
        hopeless = thin > 1 and thin * targets.ess / ess.min() > 4 * schedule.max_thin
        if thin >= schedule.max_thin or hopeless:
            raise ModelError(
                f"The chains have not mixed: after {schedule.draws * thin:,} sweeps each, "
                f"{list(watched)[worst]!r} has R-hat {rhat[worst]:.3f} and {ess[worst]:.0f} "
                f"effective draws, where at most {targets.rhat:.3f} and at least "
                f"{targets.ess:.0f} are needed. {advice}"
            )
        growth = np.clip(np.nan_to_num(2 * targets.ess / ess.min(), nan=8), 2, 8)
        thin = min(int(np.ceil(thin * growth)), schedule.max_thin)
    ess, rhat = ess[: len(main)], rhat[: len(main)]
    if ess.min() < 100:
        warn(f"Only {ess.min():.0f} draws are effective, too few for intervals. Raise draws.")
    return Run(kept, main, ess, rhat, thin)


def _stretch(sampler: Sampler[Kept], schedule: Schedule, thin: int) -> Kept:
    warmup = schedule.warmup * min(2 * thin - 1, 8)
    with progress_bar(schedule.progress, warmup + schedule.draws * thin, "sweep") as advance:
        sampler.warm_up(warmup, partial(advance, 1), struggling=thin > 1)
        return sampler.sample(schedule.draws, thin, partial(advance, 1))
