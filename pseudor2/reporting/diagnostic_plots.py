"""Calibration, ROC and separation plots. They take the arguments of `calibration`."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np

from ..core.arrays import Array, group_sums
from ..errors import OptionError, check_count, unknown
from ..inference.calibration import binary_views, quantile_groups, with_predictions
from ..tables.style import axes, color, plain

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_MOST_POINTS = 2000


def plot_calibration(
    model: Any,
    X: Any = None,
    y: Any = None,
    *,
    groups: int = 10,
    ax: Axes | None = None,
    **rows: Any,
) -> Axes:
    """Observed shares, with 95% Wilson intervals, against mean predictions in quantile groups."""
    fitted = with_predictions(model, X, y, rows, "plot calibration")
    check_count("groups", groups, 2, 1000)
    ax, weights = (
        _unit_square(ax, "Predicted probability", "Observed share"),
        fitted.sample.row_weights,
    )
    for i, (name, happened, chance) in enumerate(binary_views(fitted)):
        group = quantile_groups(chance, weights, groups)
        parts = weights * np.stack([np.ones(len(group)), happened, chance, weights])
        size, events, expected, squares = group_sums(parts, group, group.max() + 1)
        share, n = events / size, size**2 / squares if fitted.weight_type == "sampling" else size
        pull = 1.96**2 / n
        centre = (share + pull / 2) / (1 + pull)
        reach = np.sqrt(pull * share * (1 - share) + pull**2 / 4) / (1 + pull)
        ax.vlines(expected / size, centre - reach, centre + reach, color=color(i), lw=1, alpha=0.6)
        ax.plot(expected / size, share, "o-", color=color(i), ms=4, lw=1.2, label=plain(name))
    ax.legend(title=plain(fitted.outcome), frameon=False, loc="upper left")
    return ax


def plot_roc(
    model: Any,
    X: Any = None,
    y: Any = None,
    *,
    ax: Axes | None = None,
    label: str = "",
    **rows: Any,
) -> Axes:
    """The ROC curve of the event, of each ordinal split, or of each category against the rest.

    Pass the same `ax`, and a `label`, to compare models.
    """
    fitted = with_predictions(model, X, y, rows, "plot a ROC curve")
    ax = _unit_square(
        ax, "False positive rate (1 − specificity)", "True positive rate (sensitivity)"
    )
    views = binary_views(fitted)
    for name, happened, chance in views:
        hits, misses = (
            np.append(0, v[::-1].cumsum())
            for v in _by_chance(happened, chance, fitted.sample.row_weights)[1:]
        )
        if not hits[-1] or not misses[-1]:
            continue
        hits, misses = hits / hits[-1], misses / misses[-1]
        name = label if label and len(views) == 1 else f"{label} {name}".strip()
        shown = np.unique(np.linspace(0, len(hits) - 1, _MOST_POINTS).astype(int))
        text = f"{plain(name)} (AUC {np.trapezoid(hits, misses):.3f})"
        ax.plot(
            misses[shown],
            hits[shown],
            color=color(len(ax.get_legend_handles_labels()[1])),
            label=text,
        )
    ax.legend(title=plain(fitted.outcome), frameon=False, loc="lower right")
    return ax


def plot_separation(
    model: Any,
    X: Any = None,
    y: Any = None,
    *,
    outcome: Any = None,
    ax: Axes | None = None,
    **rows: Any,
) -> Axes:
    """Greenhill, Ward and Sacks's plot: rows by rising probability, dark where the event came.

    With several categories there is one strip each; `outcome` picks one. Ties, and rows too many
    to draw, are shaded by their share of events.
    """
    from matplotlib.colors import LinearSegmentedColormap

    fitted = with_predictions(model, X, y, rows, "draw a separation plot")
    views = binary_views(fitted)
    if outcome is not None:
        names = [view[0] for view in views]
        views = [v for v in views if v[0] in (str(outcome), f"{outcome} or higher")]
        if not views:
            raise OptionError(unknown("outcome", outcome, names))
    ax = axes(ax, figsize=(7, 0.9 + 0.9 * len(views)))
    shades = LinearSegmentedColormap.from_list("events", ["#f4efe4", color(0)])
    for strip, (_, happened, chance) in enumerate(views[::-1]):
        values, hits, misses = _by_chance(happened, chance, fitted.sample.row_weights)
        reach, events = np.append(0, (hits + misses).cumsum()), np.append(0, hits.cumsum())
        edges = (
            reach if len(reach) <= _MOST_POINTS else np.linspace(0, reach[-1], _MOST_POINTS // 4)
        )
        shares = np.diff(np.interp(edges, reach, events)) / np.diff(edges)
        across, bottom = edges / reach[-1], 1.15 * strip
        ax.pcolormesh(across, [bottom, bottom + 1], shares[None], cmap=shades, vmin=0, vmax=1)
        line = values[np.searchsorted(reach, edges[:-1], side="right") - 1]
        ax.stairs(bottom + line, across, baseline=None, color="black", lw=1.2)
    ax.set_yticks(1.15 * np.arange(len(views)) + 0.5, [plain(view[0]) for view in views[::-1]])
    ax.set(
        xlabel="Share of observations, by rising predicted probability (line)",
        ylabel=plain(fitted.outcome),
    )
    ax.tick_params(axis="y", length=0)
    ax.spines["left"].set_visible(False)
    return ax


def _unit_square(ax: Axes | None, xlabel: str, ylabel: str) -> Axes:
    ax = axes(ax, figsize=(4.8, 4.6))
    ax.plot([0, 1], [0, 1], color="0.6", lw=0.8, ls="--", zorder=0)
    ax.set(xlim=(-0.01, 1.01), ylim=(-0.01, 1.01), xlabel=xlabel, ylabel=ylabel, aspect="equal")
    return ax


def _by_chance(happened: np.ndarray, chance: Array, weights: Array) -> tuple[Array, Array, Array]:
    """The distinct predictions in rising order, with the events and non-events at each."""
    values, place = np.unique(np.round(chance, 12), return_inverse=True)
    hits, misses = group_sums(weights * np.stack([happened, ~happened]), place, len(values))
    return values, hits, misses
