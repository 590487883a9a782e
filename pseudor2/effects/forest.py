"""Estimates with their intervals: as points with bars, or as curves with bands."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from ..core.arrays import Array
from ..errors import OptionError
from ..tables.style import color, plain
from .panels import legend, panels

if TYPE_CHECKING:
    from matplotlib.axes import Axes

MOST_POINTS, MOST_SERIES = 400, 24
_MARKERS = "osD^vP"


def forest(
    frame: pd.DataFrame,
    limits: Sequence[Array],
    xlabel: str,
    neutral: float | None,
    ax: Any,
    *,
    log: bool = False,
) -> Axes:
    """Draw a frame of row, panel, series and estimate, with limits (2, points), widest first.

    A single Axes from the user takes the panels as further series.
    """
    frame = _for_axes(frame, ax)
    (row, rows), (panel, titles), (series, names) = (
        pd.factorize(frame[column]) for column in ("row", "panel", "series")
    )
    if len(rows) * len(names) > MOST_POINTS:
        raise OptionError(
            f"That is {len(rows) * len(names):,} points, past the {MOST_POINTS} that one panel can "
            "show. Keep fewer."
        )
    height = max(1.1 + len(rows) * (0.18 + 0.1 * len(names)), 2.2)
    grid = panels(list(titles), ax, xlabel=xlabel, height=height)
    places = row + (series - (len(names) - 1) / 2) * min(0.22, 0.7 / len(names))
    estimate = frame["estimate"].to_numpy(dtype=float)
    for at, own in enumerate(grid):
        for i, name in enumerate(names):
            some = (panel == at) & (series == i) & np.isfinite(estimate)
            for j, (lower, upper) in enumerate(limits):
                bars = places[some], lower[some], upper[some]
                own.hlines(*bars, color=color(i), linewidth=1.5 * (j + 1))
            look: Any = {"color": color(i), "markersize": 5, "label": plain(name)}
            own.plot(estimate[some], places[some], _MARKERS[i % len(_MARKERS)], **look)
        own.set_yticks(range(len(rows)), [plain(text) for text in rows])
        own.set_ylim(len(rows) - 0.5, -0.5)
        if neutral is not None:
            own.axvline(neutral, color="0.6", linewidth=0.8, zorder=0)
        if log:
            _ratio_axis(own)
    return legend(grid, own_figure=ax is None)


def curves(
    frame: pd.DataFrame,
    limits: Sequence[Array],
    names: tuple[str, str],
    neutral: float | None,
    ax: Any,
) -> Axes:
    """As `forest`, along the frame's x. `names` are those of the two axes."""
    frame = _for_axes(frame.reset_index(drop=True), ax)
    (panel, titles), (series, labels) = (pd.factorize(frame[c]) for c in ("panel", "series"))
    check_series(len(labels))
    grid = panels(list(titles), ax, xlabel=names[0], ylabel=names[1])
    for at, own in enumerate(grid):
        for i, label in enumerate(labels):
            along = frame.loc[(panel == at) & (series == i)].sort_values("x")
            x, rows = along["x"], along.index.to_numpy()
            for lower, upper in limits:
                own.fill_between(x, lower[rows], upper[rows], color=color(i), alpha=0.2, lw=0)
            own.plot(x, along["estimate"], color=color(i), label=plain(label))
        if neutral is not None:
            own.axhline(neutral, color="0.6", linewidth=0.8, zorder=0)
    return legend(grid, own_figure=ax is None)


def check_series(count: int) -> None:
    if count > MOST_SERIES:
        raise OptionError(
            f"That is {count:,} series, past the {MOST_SERIES} that one plot can show. Choose an "
            "outcome, or use fewer scenarios."
        )


def _for_axes(frame: pd.DataFrame, ax: Any) -> pd.DataFrame:
    if ax is None or np.iterable(ax) or frame["panel"].nunique() == 1:
        return frame
    both = zip(frame["series"], frame["panel"], strict=True)
    return frame.assign(series=[", ".join(filter(None, pair)) for pair in both], panel="")


def _ratio_axis(ax: Axes) -> None:
    from matplotlib import ticker

    ax.set_xscale("log")
    decades = np.ptp(np.log10(ax.get_xlim()))
    if decades < 0.7:
        ax.xaxis.set_major_locator(ticker.MaxNLocator(5))
    else:
        ax.xaxis.set_major_locator(ticker.LogLocator(subs=(1, 2, 5) if decades < 2.2 else (1,)))
    ax.xaxis.set_major_formatter("{x:g}")
    ax.xaxis.set_minor_locator(ticker.NullLocator())
