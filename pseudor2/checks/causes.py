"""One fault trips many tests. Which flags are causes, and which only echo them?"""

from typing import NamedTuple

import numpy as np

from ..core.arrays import Array
from ..core.fits import Fits
from .layout import Layout
from .registry import TESTS, Battery, Statistic
from .scoring import project, refit_with, whitening
from .significance import score_statistic, score_test

MOST_FINDINGS = 5
GREAT_SWAY = 2
"""A row that moves a slope by so many standard errors may be behind every other flag."""


class Flag(NamedTuple):
    test: str
    row: Statistic
    adjusted: float

    @property
    def strength(self) -> float:
        """The evidence as roughly a normal deviate. A close call goes to the larger `share`."""
        statistic = self.row.details.get("plain", self.row.statistic)[0]  # the guard levels off
        df, bonus = self.row.df[0], np.log(TESTS[self.test].share) / 2
        if df > 0:
            return float(np.sqrt(statistic) - np.sqrt(df - 1) + bonus)
        return float(np.sqrt(-2 * np.log(max(self.row.p[0], 1e-300))) + bonus)


def causes(fits: Fits, layout: Layout, flags: list[Flag], alpha: float) -> list[Flag]:
    """Each cause is the strongest flag that still stands once those before it are allowed for."""
    located = {flag.test for flag in flags if flag.row.term}  # a term says more than the whole
    flags = [flag for flag in flags if flag.row.term or flag.test not in located]
    swaying = [flag for flag in flags if "row" in flag.row.details]
    flags = [flag for flag in flags if "row" not in flag.row.details]
    chosen = [flag for flag in swaying if flag.row.statistic[0] > GREAT_SWAY or not flags]
    allowed = _Allowed(fits, layout)
    for flag in sorted(flags, key=lambda flag: -flag.strength):
        if len(chosen) == MOST_FINDINGS:
            break
        multiplicity = flag.adjusted / flag.row.p[0] if flag.row.p[0] else len(flags)
        if flag.row.extension is None or allowed.admit(flag, alpha / multiplicity):
            chosen.append(flag)
    return chosen


class _Allowed:
    """The causes so far: their efficient scores, and the fit with any columns that they add."""

    def __init__(self, fits: Fits, layout: Layout) -> None:
        self.fits, self.mended, self.layout = fits, fits, layout
        self.held = np.zeros((0, fits.sample.n_rows))
        self.retested: dict[str, list[Statistic]] = {}
        self.new_distribution = False

    def admit(self, flag: Flag, level: float) -> bool:
        """Whether a flag stands beside the causes so far. If so it joins them."""
        assert flag.row.extension is not None
        direction, columns = extension = flag.row.extension()
        is_moment = direction is not None and direction.moves is None
        if is_moment and self.new_distribution:  # which changes every other moment too
            return False
        rows, _, white = project(self.fits, extension)
        rows = (white.mT @ rows)[0, white[0].any(axis=0)]
        if len(self.held) and not self._p_given(rows) < level:
            return False
        can_retest = self.mended is not self.fits and flag.row.totals
        if can_retest and not self._p_refitted(flag, direction is None) < level:
            return False
        self.held = np.vstack([self.held, rows])
        self.new_distribution |= is_moment
        if direction is None and self.fits.penalty is None:
            mended = refit_with(self.mended, columns)[0]
            if mended.usable[0]:
                self.mended, self.retested = mended, {}
        return True

    def _p_given(self, rows: Array) -> float:
        """The test of what the causes' scores leave of these. It is quick, but only local."""
        weights = self.fits.sample.row_weights
        weighted = self.held * weights
        left = rows - np.linalg.lstsq(weighted @ self.held.T, weighted @ rows.T)[0].T @ self.held
        white = whitening(((left * weights) @ left.T)[None], 1e6 * (rows**2 @ weights)[None])
        return float(score_statistic(self.fits, left[None], white, guarded=False).p[0])

    def _p_refitted(self, flag: Flag, adds_columns: bool) -> float:
        if adds_columns:
            return float(score_test(self.mended, flag.row.extension).p[0])  # type: ignore[arg-type]
        if flag.test not in self.retested:
            battery = Battery.run(self.mended, self.layout, [TESTS[flag.test]])
            self.retested[flag.test] = battery.results.get(flag.test, [])
        again = (row.p[0] for row in self.retested[flag.test] if row.term == flag.row.term)
        return float(next(again, 0))
