"""Calibration, ROC and separation plots. They take the arguments of `calibration`."""

from __future__ import annotations

from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

import numpy as np

from ..core.arrays import Array, group_sums
from ..core.coefficients import critical_value
from ..core.model import Model
from ..core.reasons import UNKNOWN_CLUSTERS
from ..errors import OptionError, check_count, unknown
from ..inference.calibration import quantile_groups
from ..inference.forecasts import View, binary_views, several, with_predictions
from ..inference.hosmer_lemeshow import by_cell
from ..inference.recalibration import curve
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
    smooth: bool = True,
    label: Any = None,
    ax: Axes | None = None,
    **rows: Any,
) -> Axes:
    """Observed shares against mean predictions in quantile groups, and the smooth curve.

    The shares have 95% Wilson intervals and a lone curve has its band, both widened for clusters
    and weights. `model` may be a list or a dict of models, to overlay. `label` names them.
    """
    models = several(model, label or None, X, y, rows, "plot calibration")
    check_count("groups", groups, 2, 1000)
    fresh = ax is None or not ax.get_legend_handles_labels()[1]
    ax, series, top = (
        _unit_square(ax, "Predicted probability", "Observed share"),
        [*_series(models)],
        0.0,
    )
    for fitted, view, name in series:
        shade = color(len(ax.get_legend_handles_labels()[1]))
        predicted, share, lower, upper = _grouped(fitted, view, groups)
        ax.vlines(predicted, lower, upper, color=shade, lw=1, alpha=0.5)
        points, errors = curve(fitted, view) if smooth else (None, {})
        if points is not None and errors:
            name += f" (mean error {errors['mean_error']:.3f})"
            ax.plot(points["predicted"], points["observed"], color=shade, lw=1.5)
            if len(series) == 1:
                band = (points[part] for part in ("predicted", "lower", "upper"))
                ax.fill_between(*band, color=shade, alpha=0.15, lw=0)
        ax.plot(predicted, share, "o" if errors else "o-", color=shade, ms=4, lw=1.2, label=name)
        top = max(top, 1.1 * np.quantile(view.chance, 0.999), 1.1 * np.fmax(upper, share).max())
    top = min(top if fresh else max(top, ax.get_xlim()[1]), 1.0)  # rare events fill the square too
    ax.set(xlim=(-0.01 * top, 1.01 * top), ylim=(-0.01 * top, 1.01 * top))
    ax.legend(
        title=plain(fitted.outcome),
        frameon=False,
        loc="upper left",
        alignment="left",
        fontsize="small",
    )
    return ax


def plot_roc(
    model: Any,
    X: Any = None,
    y: Any = None,
    *,
    ax: Axes | None = None,
    label: Any = None,
    **rows: Any,
) -> Axes:
    """The ROC curve of the event, of each ordinal split, or of each category against the rest.

    `model` may be a list or a dict of models, to overlay. `label` names them.
    """
    models = several(model, label or None, X, y, rows, "plot a ROC curve")
    ax = _unit_square(
        ax, "False positive rate (1 − specificity)", "True positive rate (sensitivity)"
    )
    for fitted, view, name in _series(models):
        counts = _by_chance(view.happened, view.chance, fitted.sample.row_weights)[1:]
        hits, misses = (np.append(0, count[::-1].cumsum()) for count in counts)
        if not hits[-1] or not misses[-1]:
            continue
        hits, misses = hits / hits[-1], misses / misses[-1]
        evenly = np.searchsorted(hits + misses, np.linspace(0, 2, _MOST_POINTS))
        shown = np.unique(np.minimum(evenly, len(hits) - 1))
        text = f"{name} (AUC {np.trapezoid(hits, misses):.3f})"
        shade = color(len(ax.get_legend_handles_labels()[1]))
        ax.plot(misses[shown], hits[shown], color=shade, label=text)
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


def _series(models: dict[str, Model]) -> Iterator[tuple[Model, View, str]]:
    """Each view of each model, with its name in the legend."""
    for label, fitted in models.items():
        views = binary_views(fitted)
        for view in views:
            name = label if label and len(views) == 1 else f"{label} {view.name}".strip()
            yield fitted, view, plain(name)


def _grouped(fitted: Model, view: View, groups: int) -> tuple[Array, Array, Array, Array]:
    """Each group's mean prediction and share, and Wilson's limits at its effective size."""
    sample, weights = fitted.sample, fitted.sample.row_weights
    group = quantile_groups(view.chance, weights, groups)
    parts = weights * np.stack([np.ones(len(group)), view.happened, view.chance, weights])
    size, events, expected, squares = group_sums(parts, group, group.max() + 1)
    share, n = events / size, size**2 / squares if sample.sampling else size
    if fitted.fits.design_based:
        scores = by_cell((view.happened - share[group])[None, None], group)
        variance = np.diag(fitted.variance.of_total(scores, sample)[0]) / size**2
        n = np.where(variance > 1e-20, np.minimum(share * (1 - share) / (variance + 1e-300), n), n)
    if fitted.lacks.get("intervals") == UNKNOWN_CLUSTERS:
        n = n * np.nan
    pull = critical_value(0.95, fitted.variance.df) ** 2 / n
    centre = (share + pull / 2) / (1 + pull)
    reach = np.sqrt(pull * share * (1 - share) + pull**2 / 4) / (1 + pull)
    return expected / size, share, centre - reach, centre + reach


def _unit_square(ax: Axes | None, xlabel: str, ylabel: str) -> Axes:
    ax = axes(ax, figsize=(4.8, 4.6))
    if not ax.get_legend_handles_labels()[1]:
        ax.plot([0, 1], [0, 1], color="0.6", lw=0.8, ls="--", zorder=0)
        ax.set(xlim=(-0.01, 1.01), ylim=(-0.01, 1.01))
    ax.set(xlabel=xlabel, ylabel=ylabel, aspect="equal")
    return ax


def _by_chance(happened: np.ndarray, chance: Array, weights: Array) -> tuple[Array, Array, Array]:
    """The distinct predictions in rising order, with the events and non-events at each."""
    values, place = np.unique(np.round(chance, 12), return_inverse=True)
    hits, misses = group_sums(weights * np.stack([happened, ~happened]), place, len(values))
    return values, hits, misses
