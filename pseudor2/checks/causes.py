"""One fault trips many tests. Which flags are causes, and which only echo them?"""

from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from scipy import special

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
    explained = {key for flag in flags for key in flag.row.explains}
    flags = [flag for flag in flags if (flag.test, flag.row.term) not in explained]
    swaying = [flag for flag in flags if "row" in flag.row.details]
    flags = _best_distribution(fits, [flag for flag in flags if "row" not in flag.row.details])

    def level(flag: Flag) -> float:
        return alpha / (flag.adjusted / flag.row.p[0] if flag.row.p[0] else len(flags) + 1)

    allowed = _Allowed(fits, layout)
    chosen: list[Flag] = []
    for flag in sorted(_beside_dispersion(flags, level), key=lambda flag: -flag.strength):
        if len(chosen) == MOST_FINDINGS:
            break
        if flag.row.extension is None or allowed.admit(flag, level(flag)):
            chosen.append(flag)
    if not swaying or not chosen:
        return chosen or swaying
    if not (row := swaying[0]).row.statistic[0] > GREAT_SWAY:
        return chosen
    # The row may be behind the other flags, or only the most extreme case of their fault.
    without = _without_row(fits, row)
    standing = [flag for flag in chosen if _p_again(without, layout, flag) < level(flag)]
    if not standing or standing[0] is not chosen[0]:
        return [row, *standing]
    again = _retest(allowed.mended, layout, row.test)  # an added square can bend to fit the row
    ordinary = any(each.p[0] > level(row) and each.statistic[0] < GREAT_SWAY for each in again)
    if ordinary and len(standing) == len(chosen):
        return chosen
    standing.insert(1 if standing[0].row.mend else 0, row)  # a wrong distribution swells its sway
    return standing[:MOST_FINDINGS]


def _best_distribution(fits: Fits, flags: list[Flag]) -> list[Flag]:
    """Wide counts have many zeros, and many zeros widen the counts. The likelier mend decides."""
    rivals = [flag for flag in flags if flag.row.mend]
    if len(rivals) < 2:
        return flags
    mended = [flag.row.mend(fits) for flag in rivals]  # type: ignore[misc]
    best = rivals[np.argmax([each.loglik[0] if each.usable[0] else -np.inf for each in mended])]
    return [flag for flag in flags if flag is best or not flag.row.mend]


def _beside_dispersion(flags: list[Flag], level: Callable[[Flag], float]) -> list[Flag]:
    """Rows of counts that vary too much inflate every test, and any fault makes them vary.

    So a flag must explain more than its share of Pearson's χ², by an F test. If one does, it is
    to be mended first.
    """
    spread = next((flag for flag in flags if "residual_df" in flag.row.details), None)
    if spread is None:
        return flags
    ratio, room = (spread.row.details[key][0] for key in ("ratio", "residual_df"))
    standing = []
    for flag in flags:
        if "plain" in flag.row.details:
            part, df = flag.row.details["plain"][0], flag.row.df[0]
            left = max(ratio * room - part, 0)
            explains_all = df >= room or left < special.chdtri(room - df, level(spread))
            F = part * (room - df) / (df * left)
            if explains_all or special.fdtrc(df, room - df, F) < level(flag):
                standing.append(flag)
    return standing or [spread]


def _without_row(fits: Fits, flag: Flag) -> Fits:
    weights, row = fits.sample.row_weights.astype(float), flag.row.details["row"][0]
    weights[row] = 0 if fits.sample.sampling else max(weights[row] - 1, 0)
    return fits.refit(weights=weights[None], start=fits.params)


def _p_again(fits: Fits, layout: Layout, flag: Flag) -> float:
    """A flag's p value in another fit; 0 if it cannot be tested there."""
    return _p_of(flag, _retest(fits, layout, flag.test))


def _retest(fits: Fits, layout: Layout, test: str) -> list[Statistic]:
    layout = replace(layout, basis=None)  # which is that of the user's own fit
    return Battery.run(fits, layout, [TESTS[test]]).results.get(test, [])


def _p_of(flag: Flag, rows: list[Statistic]) -> float:
    return float(next((row.p[0] for row in rows if row.term == flag.row.term), 0))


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
        if (direction is None or flag.row.mend) and self.fits.penalty is None:
            mend = flag.row.mend or (lambda fits: refit_with(fits, columns)[0])
            mended = mend(self.mended)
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
            self.retested[flag.test] = _retest(self.mended, self.layout, flag.test)
        return _p_of(flag, self.retested[flag.test])
