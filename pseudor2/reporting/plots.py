"""Plots of measures across models and equations, and of a multinomial model's pairs."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from ..errors import ModelError, OptionError, unknown
from ..inference import lineup
from ..inference.fitstat import fitstat
from ..inference.lineup import Names
from ..measures.registry import MEASURES
from ..measures.statistics import Entry, FitStats
from ..tables import format_number, style

if TYPE_CHECKING:
    from matplotlib.axes import Axes

PLOTTED = (
    *("mckelvey_zavoina", "mcfadden", "cox_snell", "nagelkerke", "efron", "tjur"),
    *("r_squared", "r_squared_adj", "r2_marginal", "r2_conditional"),
)
"""The default measures of a plot: those that share the scale of an R²."""

_MARKERS = "osD^vP<X>"


def plot_measures(
    models: Any,
    *,
    names: Names = None,
    measures: Names = None,
    ax: Axes | None = None,
    **options: Any,
) -> Axes:
    """Draw one row for each measure and equation, with a point and an interval for each model.

    Parameters
    ----------
    models, names
        One model or `FitStats`, a list of them, or a dict by name.
    measures
        Their names; by default the leading R² measures.
    **options
        Passed to `fitstat`: `base`, `ddof`, `ci`, `cluster`, `draws` and `rng`.
    """
    stats = _statistics(lineup.named(models, names), measures, options)
    rows = _rows(stats, measures)
    labels = {name: label for own in stats.values() for name, (label, _) in own.labels.items()}
    texts = [[labels[measure], *filter(None, [pair])] for measure, pair in rows]
    longest = max(len(line) for text in texts for line in text)
    size = 4.6 + 0.08 * longest, min(1.3 + len(rows) * max(0.45, 0.2 + 0.1 * len(stats)), 40)
    ax = style.axes(ax, figsize=size)
    step = min(0.2, 0.7 / len(stats))
    for turn, (name, own) in enumerate(stats.items()):
        places = {key: place for place, key in enumerate(rows) if name in rows[key]}
        entries = [entry for entry in own.entries if _key(own, entry) in places]
        keys = [_key(own, entry) for entry in entries]
        y = [places[k] + (rows[k].index(name) - (len(rows[k]) - 1) / 2) * step for k in keys]
        lower, upper = [e.lower for e in entries], [e.upper for e in entries]
        if not np.isnan(lower).all():
            ax.hlines(y, lower, upper, color=style.color(turn), linewidth=1.4)
        ax.plot(
            [entry.estimate for entry in entries],
            y,
            _MARKERS[turn % len(_MARKERS)],
            color=style.color(turn),
            markersize=5.5,
            label=style.plain(name),
        )

    ax.set_yticks(range(len(rows)), ["\n".join(map(style.plain, text)) for text in texts])
    ax.set_ylim(len(rows) - 0.5, -0.5)
    for row in range(1, len(rows), 2):
        ax.axhspan(row - 0.5, row + 0.5, color="0.95", linewidth=0, zorder=0)
    if all(measure in PLOTTED for measure, _ in rows):
        ax.set_xlim(left=min(0.0, ax.dataLim.x0 * 1.1))
    levels = {own.level for own in stats.values() if own.level}
    spans = " or ".join(f"{100 * level:g}%" for level in sorted(levels))
    ax.set_xlabel(f"Value, with {spans} interval" if spans else "Value")
    ax.tick_params(axis="y", length=0)
    if len(stats) > 1:
        columns = max(1, 54 // (max(map(len, stats)) + 8))
        ax.legend(loc="lower center", bbox_to_anchor=(0.5, 1), ncols=columns, frameon=False)
    return ax


def plot_pairwise(model: Any, *, ddof: int = 0, digits: int = 2, ax: Axes | None = None) -> Axes:
    """Draw a multinomial model's McKelvey-Zavoina R² for every pair of categories.

    `model` is a fitted model or its `FitStats`. The matrix is symmetric, so its lower half shows.
    """
    from matplotlib import colormaps

    given = isinstance(model, FitStats)
    stats = model if given else fitstat(model, measures="mckelvey_zavoina", ddof=ddof)
    frame = stats.pairwise()
    values = np.where(np.tri(len(frame), k=-1, dtype=bool), frame, np.nan)[1:, :-1]
    if np.isnan(values).all():
        raise ModelError(f"There is nothing to plot: {stats.reason('mckelvey_zavoina')}.")
    side = min(2.6 + 0.5 * len(values), 16)
    ax = style.axes(ax, figsize=(side + 1.4, side))
    mesh = ax.pcolormesh(values, cmap=colormaps["Blues"], vmin=0, vmax=1, edgecolors="white")
    for row, column in np.argwhere(~np.isnan(values)).tolist():
        value = values[row, column]
        text, ink = format_number(value, digits), "white" if value > 0.6 else "black"
        ax.text(column + 0.5, row + 0.5, text, ha="center", va="center", color=ink)
    labels, ticks = [style.plain(name) for name in frame.index], np.arange(len(values)) + 0.5
    slanted: dict[str, Any] = {"rotation": 35, "ha": "right", "rotation_mode": "anchor"}
    ax.set_xticks(ticks, labels[:-1], **(slanted if max(map(len, labels)) > 6 else {}))
    ax.set_yticks(ticks, labels[1:])
    ax.set(ylim=(len(values), 0), aspect="equal")
    ax.tick_params(length=0)
    ax.spines[:].set_visible(False)
    ax.figure.colorbar(mesh, ax=ax, label="McKelvey-Zavoina R²", shrink=0.8)
    return ax


def _statistics(
    models: Mapping[str, Any], measures: Names, options: dict[str, Any]
) -> dict[str, FitStats]:
    fitted = {name: model for name, model in models.items() if not isinstance(model, FitStats)}
    if not fitted:
        if options:
            raise OptionError(f"These measures are computed already. Give {[*options]} to fitstat.")
        return dict(models)
    adapted = lineup.models_of(fitted, base=options.pop("base", None))
    return {**models, **lineup.measure_all(adapted, measures, PLOTTED, **options)[1]}


def _key(stats: FitStats, entry: Entry) -> tuple[str, str]:
    pair = "" if entry.equation is None else lineup.contrast(entry.equation, stats.base)
    return entry.measure, pair


def _rows(stats: Mapping[str, FitStats], measures: Names) -> dict[tuple[str, str], list[str]]:
    """List, for each measure and equation in turn, the models that have a value for it."""
    held = list(dict.fromkeys(name for own in stats.values() for name in own))
    wanted: Sequence[str] = held
    if measures is None and any(name in PLOTTED for name in held):
        unit = [name for name in held if name in MEASURES and MEASURES[name].range[1] == 1]
        wanted = unit if len(held) <= len(PLOTTED) else [name for name in held if name in PLOTTED]
    elif measures is not None and lineup.as_list(measures) != ["all"]:
        wanted = lineup.as_list(measures)
    for name in wanted:
        if name not in held:
            raise OptionError(unknown("measure", name, held))
    entries = [(k, e) for k, own in stats.items() for e in own.entries if e.measure in wanted]
    rows: dict[tuple[str, str], list[str]] = {}
    for name, entry in entries:
        if not np.isnan(entry.estimate):
            rows.setdefault(_key(stats[name], entry), []).append(name)
    if not rows:
        reason = next((entry.note for _, entry in entries), "no measure was chosen")
        raise ModelError(f"There is nothing to plot: {reason}.")
    return {k: rows[k] for k in sorted(rows, key=lambda k: (wanted.index(k[0]), bool(k[1])))}
