"""The weighted distributions of the coefficients, and the specification curve."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from ..core.arrays import Array
from ..core.runner import stream
from ..errors import OptionError
from ..tables.style import axes, color, plain
from .specifications import Specifications

if TYPE_CHECKING:
    from matplotlib.axes import Axes

MOST_PANELS = 48
_MOST_CURVE = 200_000  # a longer curve is drawn from a fixed random subset
_STEPS = 300  # the curve's horizontal resolution
_GREY = "0.45"


def distributions(each: Specifications, rows: pd.DataFrame, ax: Axes | None) -> Axes:
    """A weighted histogram for each row of the result's frame, whose index is the variable."""
    edges = [_edges(row) for row in rows.itertuples()]
    masses = [np.zeros(len(bins) - 1) for bins in edges]
    for found in each:
        for variable, bins, mass in zip(rows.index, edges, masses, strict=True):
            entries = found.entries(variable)
            mass += np.histogram(found.coef[entries], bins, weights=each.weights(found, entries))[0]

    across = min(len(rows), 3 if len(rows) <= 9 else 6)
    down = -(-len(rows) // across)
    ax = axes(ax, figsize=(max(3.1 * across, 4.8), 2.4 * down + 0.6))
    panels = _divide(ax, len(rows), down, across)
    for panel, row, bins, mass in zip(panels, rows.itertuples(), edges, masses, strict=True):
        panel.stairs(mass / np.diff(bins), bins, fill=True, color=color(0), alpha=0.75)
        panel.axvline(0, color=_GREY, linewidth=1)
        panel.axvline(row.weighted_mean_coef, color=color(1), ls="--", label="Weighted mean")
        panel.set_title(f"{plain(row.variable)}\n{row.verdict}", fontsize="medium")
        panel.set_xlabel("Coefficient")
        panel.locator_params(nbins=4)
        panel.ticklabel_format(axis="x", scilimits=(-3, 4))
    for panel in panels[::across]:
        panel.set_ylabel("Weighted density")
    ax.legend(frameon=False, fontsize="small", handlelength=1.2)
    return ax


def curve(
    each: Specifications,
    variable: int,
    n_used: int,
    movers: pd.DataFrame,
    level: float,
    ax: Axes | None,
) -> Axes:
    """Sorted estimates above; below, the share of each stretch that holds each of the `movers`."""
    movers = movers.sort_values("shift", ascending=False)
    terms = [each.terms.index(name) for name in movers["control"]]
    coef, reach, present = _sorted_estimates(each, variable, n_used, terms)
    cuts = np.linspace(0, len(coef), min(len(coef), _STEPS) + 1).round().astype(int)
    starts, x = cuts[:-1], cuts * (n_used / len(coef)) + 0.5

    ax = axes(ax, figsize=(7.0, 3.4 + 0.24 * len(terms)))
    ratios = {"height_ratios": [12, len(terms) + 1]}
    below = _divide(ax, 2, 2, 1, **ratios)[1] if terms else ax
    ax.use_sticky_edges = False
    lower = np.minimum.reduceat(coef - reach, starts)
    upper = np.maximum.reduceat(coef + reach, starts)
    label = f"{100 * level:g}% limits"
    if len(coef) > _STEPS:
        label += ", widest of each stretch"
    ax.stairs(upper, x, baseline=lower, fill=True, color=color(0), alpha=0.25, label=label)
    ranks = np.linspace(1, n_used, len(coef))
    ax.plot(ranks, coef, "." if len(coef) <= 100 else "-", color=color(0), label="Estimate")
    ax.axhline(0, color=_GREY, linewidth=1)
    ax.set(xlim=(x[0], x[-1]), ylabel=f"Coefficient of {plain(each.variables[variable])}")
    ax.legend(frameon=False, fontsize="small", ncols=2, loc="lower left", bbox_to_anchor=(0, 1))
    below.set_xlabel("Specifications, sorted by the estimate")
    below.locator_params(axis="x", integer=True)
    if terms:
        shares = np.add.reduceat(present, starts, axis=1, dtype=float) / np.diff(cuts)
        rows = np.arange(len(terms) + 1) - 0.5
        below.pcolormesh(x, rows, shares, cmap="Blues", vmin=0, vmax=1, rasterized=True)
        below.hlines(rows, x[0], x[-1], color="white", linewidth=2)
        labels = [f"{plain(row.control)} ({row.shift:+.2g})" for row in movers.itertuples()]
        below.set_yticks(range(len(terms)), labels, fontsize="small")
        below.set(ylim=(rows[-1], rows[0]), ylabel="Control (mean shift)")
        below.sharex(ax)
        ax.tick_params(labelbottom=False)
    return ax


def _sorted_estimates(
    each: Specifications, variable: int, n_used: int, terms: list[int]
) -> tuple[Array, Array, np.ndarray]:
    """Coefficients, how far their limits reach, and which of these terms stood beside them."""
    rng, parts = stream(0), []
    for found in each:
        entries = found.entries(variable)
        if n_used > _MOST_CURVE:
            entries = entries[rng.random(len(entries)) < _MOST_CURVE / n_used]
        held = found.terms[:, found.specification[entries]]
        present = (held == np.array(terms)[:, None, None]).any(axis=1)
        parts.append((found.coef[entries], found.reach(each.level, entries), present))
    coef, reach, present = (np.concatenate(part, axis=-1) for part in zip(*parts, strict=True))
    order = np.argsort(coef)
    return coef[order], reach[order], present[:, order]


def _edges(row: Any) -> Array:
    margin = max(0.05 * row.weighted_mean_se - (row.max_coef - row.min_coef), 0) / 2
    n_bins = int(np.clip(2 * np.sqrt(row.n_used), 5, 80))
    return np.linspace(row.min_coef - margin, row.max_coef + margin, n_bins + 1)


def _divide(ax: Axes, count: int, down: int, across: int, **grid: Any) -> list[Axes]:
    """Share an Axes' place among several panels. It becomes the first of them."""
    if count == 1:
        return [ax]
    place = ax.get_subplotspec()
    if place is None:
        raise OptionError("This plot has several panels, so ax must come from plt.subplots().")
    cells = place.subgridspec(down, across, **grid)
    ax.set_subplotspec(cells[0])
    others = [ax.figure.add_subplot(cells[cell]) for cell in range(1, count)]
    for panel in others:
        for side, spine in ax.spines.items():
            panel.spines[side].set_visible(spine.get_visible())
    return [ax, *others]
