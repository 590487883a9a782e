"""Plots of a mixture."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from ..core.arrays import Array
from ..tables.style import axes, color, plain

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_MOST_TICKS = 300


def plot_mixing(curve: pd.DataFrame, seen: pd.Series, discrete: bool, ax: Axes | None) -> Axes:
    """Draw each theory's prior over the curve's first column, above a rug of the values `seen`."""
    ax = axes(ax)
    over = curve.columns[0]
    theories = curve.iloc[:, -5:].groupby("theory", sort=False)
    for m, (name, part) in enumerate(theories):
        x, style = curve.iloc[part.index, 0], {"color": color(m), "label": plain(name)}
        if discrete:
            places = np.arange(len(x)) + 0.4 * ((m + 0.5) / len(theories) - 0.5)
            ax.plot(places, part["estimate"], "o", **style)  # type: ignore[arg-type]
            ax.vlines(places, part["lower"], part["upper"], color=color(m))
            ax.set_xticks(range(len(x)), [plain(value) for value in x])
            ax.set_xlim(-0.5, len(x) - 0.5)
        else:
            ax.plot(x, part["estimate"], **style)  # type: ignore[arg-type]
            ax.fill_between(x, part["lower"], part["upper"], color=color(m), alpha=0.18, lw=0)
    if not discrete:
        ticks = np.sort(seen[seen.between(x.min(), x.max())].to_numpy(dtype=float))
        ticks = ticks[:: len(ticks) // _MOST_TICKS + 1]
        ax.vlines(ticks, 0, 0.025, color="0.3", lw=0.6)
    ax.set(xlabel=plain(over), ylabel="Probability of following the theory", ylim=(0, 1))
    return _with_legend(ax, len(theories))


def plot_posterior(posterior: pd.DataFrame, weights: Array, ax: Axes | None) -> Axes:
    """Draw, for each theory, the units' posteriors from the highest to the lowest."""
    ax = axes(ax)
    for m, (name, column) in enumerate(posterior.items()):
        order = np.argsort(-column.to_numpy())
        edges = np.append(0, weights[order].cumsum() / weights.sum())
        steps = np.unique(np.linspace(0, len(order), 2000).round().astype(int))
        heights = column.to_numpy()[order][steps[:-1]]
        ax.stairs(heights, edges[steps], baseline=None, color=color(m), lw=1.5, label=plain(name))
    ax.set(xlabel="Share of the units, in falling order", ylabel="Posterior probability")
    ax.set(xlim=(0, 1), ylim=(-0.02, 1.02))
    return _with_legend(ax, posterior.shape[1])


def _with_legend(ax: Axes, n_theories: int) -> Axes:
    ax.legend(frameon=False, ncols=min(n_theories, 4), loc="lower left", bbox_to_anchor=(0, 1))
    return ax
