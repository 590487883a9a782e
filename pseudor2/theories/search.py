"""Search for the best maximum: many starts, then relabellings of the best, then all the rows."""

from dataclasses import dataclass, replace

import numpy as np

from ..core.arrays import Array
from ..core.solver import Solution
from .climbing import REGULAR, Peak, climb, distinct
from .likelihood import Likelihood
from .starts import fresh_starts, relabelled_starts

_ROUND = 48  # starts at a time
_MOST_ROUNDS = 5
_CONFIRMED = 8  # by default, rounds go on until so many starts agree on the best maximum
_SCREEN_ROWS = 12_000
FINALISTS = 4
_NEGLIGIBLE = 12.0  # a gap in log-likelihood
HANDICAP = 4.0
"""Infinite coefficients buy a few points of log-likelihood by chance, so they must win by more."""


@dataclass(frozen=True, eq=False)
class Search:
    """The distinct ends of all climbs, highest first.

    `n_starts` counts relabelled ones too. With `screened_on` rows, the starts ran on a
    subsample, only the leaders went on to `peaks`, and `dropped` holds the others.
    """

    peaks: list[Peak]
    n_starts: int
    screened_on: int | None = None
    dropped: tuple[Peak, ...] = ()


def ranked(peaks: list[Peak]) -> list[Peak]:
    """The peaks that may be reported, best first."""
    return sorted(
        (peak for peak in peaks if not peak.degenerate and np.isfinite(peak.loglik)),
        key=lambda peak: HANDICAP * (peak.status != REGULAR) - peak.loglik,
    )


def leading_maxima(found: Search) -> Array:
    """The parameters (some, k) of the peaks that may hold a part of the posterior."""
    peaks = ranked(found.peaks)[:FINALISTS]
    leaders = [peak.params for peak in peaks if peak.loglik > peaks[0].loglik - _NEGLIGIBLE]
    return np.reshape(leaders, (len(leaders), len(found.peaks[0].params)))


def search(
    likelihood: Likelihood, alone: list[Solution], starts: int | None, rng: np.random.Generator
) -> Search:
    """Climb from `starts` starts, or for None from as many as the likelihood seems to need."""
    own = [solution.params for solution in alone]
    rows = max(_SCREEN_ROWS, 200 * likelihood.n_params)
    if likelihood.n_rows <= 1.5 * rows:
        return _explore(likelihood, own, starts, rng)
    stage = likelihood.subsample(rows, rng)
    found = replace(_explore(stage, own, starts, rng), screened_on=stage.n_rows)
    while stage is not likelihood:
        leaders = ranked(found.peaks)[:FINALISTS] or found.peaks[:FINALISTS]
        # On a subsample, a gap in log-likelihood has a noise of the order of sqrt(N).
        floor = leaders[0].loglik - np.sqrt(stage.unit_sizes.sum() * stage.unit_sizes.mean())
        leaders = leaders[:1] + [peak for peak in leaders[1:] if peak.loglik > floor]
        dropped = (*found.dropped, *(peak for peak in found.peaks if peak not in leaders))
        rows *= 10
        stage = likelihood if likelihood.n_rows <= 3 * rows else likelihood.subsample(rows, rng)
        params = np.array([peak.params for peak in leaders])
        peaks = climb(stage, params, np.array([peak.starts for peak in leaders]), em=False)
        found = replace(found, peaks=peaks, dropped=dropped)
    return found


def _explore(
    likelihood: Likelihood, alone: list[Array], starts: int | None, rng: np.random.Generator
) -> Search:
    peaks: list[Peak] = []
    relabelled: list[float] = []
    n_fresh = n_relabelled = 0
    wanted = starts or _ROUND * _MOST_ROUNDS
    while n_fresh < wanted:
        params = fresh_starts(likelihood, alone, min(_ROUND, wanted - n_fresh), rng)
        peaks, n_fresh = distinct(peaks + climb(likelihood, params)), n_fresh + len(params)
        for _ in range(2 * likelihood.n_theories):
            leaders = [
                peak
                for peak in ranked(peaks)[:3]
                if not np.isclose(peak.loglik, relabelled, rtol=0, atol=1e-3).any()
            ]
            if not leaders:
                break
            relabelled += [peak.loglik for peak in leaders]
            params = relabelled_starts(likelihood, alone, np.array([p.params for p in leaders]))
            peaks = distinct(peaks + climb(likelihood, params))
            n_relabelled += len(params)
        if starts is None and any(peak.starts >= _CONFIRMED for peak in ranked(peaks)[:1]):
            break
    return Search(peaks, n_fresh + n_relabelled)
