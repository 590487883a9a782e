"""The pictures of King, Tomz and Wittenberg: bands, overlaid densities and the ternary plot."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from ..core.arrays import Array
from ..core.frames import category_code
from ..errors import check_choice
from ..tables.style import axes, color, plain
from .forest import check_series, curves, forest
from .panels import Words, legend
from .remarks import spell

if TYPE_CHECKING:
    from matplotlib.axes import Axes

    from .results import Quantities

_MOST_DOTS = 5000
_CORNERS = np.array([[0.0, 0.0], [1.0, 0.0], [0.5, np.sqrt(0.75)]])


def intervals(
    result: Quantities, x: str | None, outcome: Any, levels: Sequence[float], words: Words, ax: Any
) -> Axes:
    cells = _chosen(result, outcome)
    if x is None:
        sizes = {c: cells[c].nunique() for c in cells.columns[:-1] if cells[c].dtype.kind in "iufM"}
        x = max((c for c in sizes if sizes[c] > 2), key=lambda c: sizes[c], default=None)
    else:
        check_choice("scenario column", x, cells.columns[:-1])
    limits = [result.interval(level) for level in sorted(levels, reverse=True)]
    shown = " and ".join(f"{100 * level:g}%" for level in sorted(levels))
    quantity = plain(f"{_quantity(result, cells, words)} ({shown} interval)")
    neutral = {"first_difference": 0, "risk_ratio": 1}.get(result.kind)
    rows, frame = cells.index.to_numpy(), pd.DataFrame({"panel": ""}, index=cells.index)
    frame["estimate"], limits = result.estimate[rows], [pair[:, rows] for pair in limits]
    if 1 < cells["outcome"].nunique() < len(cells):
        frame["panel"] = [_named(result, label, words) for label in cells["outcome"]]
        cells = cells.drop(columns="outcome")
    if x is None or cells[x].dtype.kind not in "iufM":
        frame = frame.assign(row=_labels(result, cells, words), series="")
        return forest(frame, limits, quantity, neutral, ax)
    # A column that moves in step with x, such as its square, does not start another curve.
    rest = [c for c in cells.columns if c != x and cells.groupby(x)[c].nunique().max() > 1]
    frame = frame.assign(x=cells[x], series=_labels(result, cells[rest], words))
    return curves(frame, limits, (plain(words.variable(x)), quantity), neutral, ax)


def densities(result: Quantities, outcome: Any, words: Words, ax: Axes | None) -> Axes:
    cells = _chosen(result, outcome)
    check_series(len(cells))
    cells, own_figure = cells[~np.isnan(result.estimate[cells.index])], ax is None
    ax, draws = axes(ax), result.draws[:, cells.index]
    counts = result.kind == "predicted" and not (draws % 1).any() and np.ptp(draws) < 200
    for i, (values, label) in enumerate(
        zip(draws.T, map(plain, _labels(result, cells, words)), strict=True)
    ):
        if counts:
            grid, times = np.unique(values, return_counts=True)
            ax.plot(grid, times / len(values), "o-", color=color(i), markersize=4, label=label)
        elif np.ptp(values) <= 1e-12 * np.abs(values).max():
            ax.axvline(values[0], color=color(i), label=label)
        else:
            grid, height = _density(values)
            ax.plot(grid, height, color=color(i), label=label)
            ax.fill_between(grid, height, color=color(i), alpha=0.15, linewidth=0)
    ax.set_xlabel(plain(_quantity(result, cells, words)))
    ax.set_ylabel("Probability" if counts else "Density")
    ax.set_ylim(bottom=0)
    return legend([ax], own_figure=own_figure)


def ternary(result: Quantities, shares: Array, words: Words, ax: Axes | None) -> Axes:
    check_series(shares.shape[1])
    ax = axes(ax, figsize=(5.6, 5.0))
    for share in (0.2, 0.4, 0.6, 0.8):
        for corner in range(3):
            ends = share * _CORNERS[corner] + (1 - share) * np.delete(_CORNERS, corner, axis=0)
            ax.plot(*ends.T, color="0.92", linewidth=0.6, zorder=0)
    ax.plot(*_CORNERS[[0, 1, 2, 0]].T, color="black", linewidth=1)
    centre = _CORNERS.mean(axis=0)
    for corner, category in zip(_CORNERS, result.categories, strict=True):
        # The lines from the centre to the sides part the regions where each category leads.
        ax.plot(*np.array([centre, 1.5 * centre - 0.5 * corner]).T, color="0.5", linewidth=0.8)
        x, y = corner + np.array([0, 0.04 if corner[1] else -0.05])
        ax.text(x, y, plain(_named(result, category, words)), ha="center", va="center")
    labels = _labels(result, result.cells.iloc[::3, :-1], words)
    for i, label in enumerate(labels):
        x, y = (shares[:: -(-len(shares) // _MOST_DOTS), i] @ _CORNERS).T
        ax.scatter(x, y, s=5, color=color(i), alpha=0.4, linewidths=0, label=plain(label))
    ax.set(aspect="equal", xlim=(-0.1, 1.1), ylim=(-0.1, 0.95))
    ax.set_axis_off()
    if len(labels) > 1:
        for handle in ax.legend(frameon=False, markerscale=3, loc="upper left").legend_handles:
            if handle is not None:
                handle.set_alpha(1)
    return ax


def _density(values: Array) -> tuple[Array, Array]:
    """A kernel estimate on a grid. Skewed positive draws keep their mass above 0."""
    from scipy.stats import gaussian_kde

    values = values[:: max(len(values) // 20_000, 1)]
    if values.min() < 0 or values.std() < 0.25 * values.mean():
        kernel = gaussian_kde(values)
        margin = 2 * kernel.factor * values.std()
        low, high = np.quantile(values, [0.0005, 0.9995])
        grid = np.linspace(low - margin, high + margin, 256)
        return grid, kernel(grid)
    # Smooth on a scale that is linear near 0 and logarithmic in the tail, and reflect at 0.
    unit = np.median(values) or values.mean()
    scaled = np.arcsinh(values / unit)
    kernel, grid = gaussian_kde(scaled), np.linspace(0, np.quantile(scaled, 0.998), 256)
    return unit * np.sinh(grid), (kernel(grid) + kernel(-grid)) / (unit * np.cosh(grid))


def _chosen(result: Quantities, outcome: Any) -> pd.DataFrame:
    if outcome is None:
        return result.cells
    known = tuple(result.cells["outcome"].unique())
    wanted = outcome if isinstance(outcome, list | tuple) else [outcome]
    kept = [known[category_code(label, known, "outcome")] for label in wanted]
    return result.cells[result.cells["outcome"].isin(kept)]


def _quantity(result: Quantities, cells: pd.DataFrame, words: Words) -> str:
    labels, name = cells["outcome"].unique(), words.variable(result.name)
    title = replace(result, name=name).title
    if result.event and words.value(labels[0]) != spell(labels[0]):
        return title.replace(replace(result, name=name).event, words.value(labels[0]))
    if len(labels) > 1 or labels[0] == result.name or result.event:
        return title
    if result.kind in ("function", "quantile"):
        return f"{labels[0]} of {name}" if result.kind == "quantile" else words.value(labels[0])
    relation = "" if result.kind == "probability" else "= "
    return f"{title}: {name} {relation}{words.value(labels[0])}"


def _named(result: Quantities, label: Any, words: Words) -> str:
    return words.category(result.name, label)


def _labels(result: Quantities, cells: pd.DataFrame, words: Words) -> list[str]:
    """Name each row by the columns that tell the rows apart."""
    names = [name for name in cells.columns if cells[name].nunique() > 1] or list(cells.columns)
    if result.event and len(names) > 1:
        names = [name for name in names if name != "outcome"]
    columns = [
        [_named(result, v, words) if n == "outcome" else words.setting(n, v) for v in cells[n]]
        for n in names
    ]
    return [", ".join(column[i] for column in columns) for i in range(len(cells))]
