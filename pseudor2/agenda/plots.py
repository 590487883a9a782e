"""Plots of ideal points and of votes."""

from __future__ import annotations

from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
from scipy import special

from ..core.arrays import Mask
from ..tables.style import axes, color, plain
from .chamber import Chamber
from .sampler import Draws

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_MOST_NAMES = 120
_REACH = 2.5  # cutpoints further out are drawn at the edge


def plot_ideal_points(
    frame: pd.DataFrame, parties: list[Any], median: float | None, level: float, ax: Axes | None
) -> Axes:
    """One line a legislator. Names are shown while they fit."""
    n, own_figure, ax = len(frame), ax is None, axes(ax)
    figure: Any = ax.figure
    if own_figure and n <= _MOST_NAMES:
        figure.set_figheight(max(figure.get_figheight(), 1 + 0.11 * n))
    for members, style in _by_party(frame["party"], parties):
        part = frame[members]
        ax.hlines(
            part["rank"], part["lower"], part["upper"], color=style["color"], lw=0.8, alpha=0.6
        )
        ax.plot(part["mean"], part["rank"], "o", ms=3 if n <= _MOST_NAMES else 1.5, **style)
    if median is not None:
        ax.axvline(median, color="0.4", lw=0.8, ls="--", label="Floor median")
    points_a_line = 72 * figure.bbox.height / figure.dpi * ax.get_position().height / n
    if points_a_line >= 6:
        names = [plain(name) for name in frame["legislator"]]
        ax.set_yticks(frame["rank"], names, fontsize=min(points_a_line, 9))
        ax.tick_params(axis="y", length=0)
    else:
        ax.set_ylabel("Rank")
    ax.set(
        xlabel=f"Ideal point, with its {100 * level:g}% interval", ylim=(-0.01 * n, 1.01 * n + 1)
    )
    _legend(ax, loc="upper left")
    return ax


def plot_vote(chamber: Chamber, draws: Draws, j: int, level: float, ax: Axes | None) -> Axes:
    """Roll call `j`'s yeas and nays, and the posterior of its curve."""
    ax, means, signs = axes(ax), draws.mean(), chamber.signs[:, j]
    grid = np.linspace(means.x.min() - 0.2, means.x.max() + 0.2, 200)
    curves = special.ndtr(
        draws.discrimination[..., j, None] * grid - draws.difficulty[..., j, None]
    )
    band = np.quantile(curves, [(1 - level) / 2, (1 + level) / 2], axis=(0, 1))
    ax.fill_between(grid, *band, color="0.88", lw=0)
    ax.plot(grid, curves.mean(axis=(0, 1)), color="0.2")
    if grid[0] < means.cutpoints[j] < grid[-1]:
        ax.axvline(means.cutpoints[j], color="0.4", lw=0.8, ls="--", label="Cutpoint")
    for members, style in _by_party(chamber.parties, chamber.party_names):
        cast = members & (signs != 0)
        ax.plot(means.x[cast], 0.5 + 0.55 * signs[cast], "|", ms=10, **style)
    ax.set(xlabel=f"Ideal point (roll call {plain(chamber.roll_calls[j])})")
    ax.set(ylabel="Probability of a yea (marks: votes cast)", xlim=(grid[0], grid[-1]))
    _legend(ax, ncols=4, loc="lower left", bbox_to_anchor=(0, 1))
    return ax


def plot_votes(frame: pd.DataFrame, pivots: pd.Series, ax: Axes | None) -> Axes:
    """Each vote's probability of being inside, over the shaded forbidden interval."""
    ax, inside, outside = axes(ax), frame["inside"], frame["outside"]
    ends = " to ".join(plain(name) for name in pivots.sort_values().index)
    ax.axvspan(pivots.min(), pivots.max(), color="0.9", lw=0)
    reach = max(_REACH, pivots.abs().max() + 0.5)
    lists = [
        ("Listed inside", inside & ~outside, color(1), "^"),
        ("Listed outside", outside & ~inside, color(0), "o"),
        ("Undecided", ~inside & ~outside, "0.4", "x"),
        ("On both lists", inside & outside, color(2), "s"),
    ]
    for label, listed, shade, marker in lists:
        if listed.any():
            at, height = frame["cutpoint"][listed].clip(-reach, reach), frame["probability"][listed]
            ax.plot(
                at, height, marker, ms=4, alpha=0.7, color=shade, label=f"{label} ({len(at):,})"
            )
    edge = f"; beyond ±{reach:.2g} at the edge" if (frame["cutpoint"].abs() > reach).any() else ""
    ax.set(xlabel=f"Estimated cutpoint\n(shaded: {ends}{edge})", ylim=(-0.03, 1.03))
    ax.set(ylabel="Probability of lying inside")
    _legend(
        ax, ncols=4, loc="lower left", bbox_to_anchor=(0, 1), columnspacing=0.8, handletextpad=0
    )
    return ax


def _legend(ax: Axes, **options: Any) -> None:
    if ax.get_legend_handles_labels()[0]:
        ax.legend(frameon=False, **options)


def _by_party(parties: pd.Series, names: list[Any]) -> Iterator[tuple[Mask, dict[str, Any]]]:
    """Each party's members and style. The two largest keep their colours if they swap places."""
    for k, name in enumerate(sorted(names[:2], key=str) + names[2:]):
        yield parties.isin([name]).to_numpy(), {"color": color(k), "label": plain(name)}
    if parties.hasnans:
        yield parties.isna().to_numpy(), {"color": "0.3", "label": "No party" if names else None}
