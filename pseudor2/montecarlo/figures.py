"""A study's plots, and the figures of its report."""

from __future__ import annotations

import io
from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING, Any

import pandas as pd

from ..errors import check_choice
from ..tables.style import COLORS, axes, color, plain
from .grid import spell
from .plan import Plan

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

    from .study import Study

FIGURES = {
    "against-truth.png": "Each measure against the true R²",
    "bias.png": "Bias by sample size and category shares",
    "coverage.png": "Interval coverage by sample size and category shares",
}
_TRUTH = {
    "population": "True R²",
    "ols": "True R² (OLS, latent)",
    "windmeijer": "Squared correlation of probabilities",
}
_GUIDE: dict[str, Any] = {"color": "0.45", "linewidth": 0.8, "linestyle": "--", "zorder": 1}
_MARKERS = "os^Dv"
_MOST_IN_LEGEND = 24


def against_truth(plan: Plan, results: pd.DataFrame, measure: str | None, ax: Axes | None) -> Axes:
    """Means against the benchmark. A line joins the averages over the other factors."""
    series = list(_series(plan, results, measure))
    ax, own = axes(ax, figsize=(7.2, 4.4)), ax is None
    ax.plot([0, 1], [0, 1], **_GUIDE)
    steps = [name for name in ("true_r2", "omitted") if name in results] or ["cell"]
    for place, label, rows in series:
        line = rows.groupby(steps)[["target", "mean"]].mean().sort_values("target")
        dots = (rows["target"], rows["mean"]) if measure else None
        _draw(ax, place, label, (line["target"], line["mean"]), dots)
    ax.set(xlabel=_TRUTH[results["benchmark"].iloc[0]], ylabel="Mean of the measure")
    return _finished(ax, plan, measure, own)


def along(
    plan: Plan, results: pd.DataFrame, statistic: str, by: str, measure: str | None, ax: Axes | None
) -> Axes:
    """A statistic along one factor, whose values are evenly spaced."""
    levels = plan.levels(check_choice("factor", by, plan.factors))
    if all(isinstance(level, int | float) for level in levels):
        levels.sort()
    series = list(_series(plan, results, measure))
    ax, own = axes(ax, figsize=(7.2, 4.4)), ax is None
    ax.axhline(plan.ci or 0 if statistic == "coverage" else 0, **_GUIDE)
    places = {level: place for place, level in enumerate(levels)}
    for order, (place, label, rows) in enumerate(series):
        aside = 0.3 * ((order + 0.5) / len(series) - 0.5) if measure else 0
        x = pd.Series([places.get(level) for level in rows[by]], rows.index, dtype=float) + aside
        line = rows[statistic].groupby(x).mean()
        _draw(ax, place, label, (line.index, line), (x, rows[statistic]) if measure else None)
    ticks = range(0, len(levels), -(-len(levels) // 6))
    ax.set_xticks(ticks, [plain(spell(levels[tick])) for tick in ticks])
    ax.set(xlabel=plain(by), ylabel=statistic.capitalize(), xlim=(-0.4, len(levels) - 0.6))
    return _finished(ax, plan, measure, own)


def figures(study: Study) -> dict[str, bytes]:
    """The report's figures as PNG, with a panel for each measure."""
    plan, results = study.plan, study.to_frame()
    plots: list[Callable[[str, Axes], Axes]] = [
        lambda measure, ax: against_truth(plan, results, measure, ax),
        lambda measure, ax: along(plan, results, "bias", "n", measure, ax),
        lambda measure, ax: along(plan, results, "coverage", "n", measure, ax),
    ]
    return {
        name: _panels(plan, plot, title)
        for (name, title), plot, needed in zip(
            FIGURES.items(), plots, ("bias", "bias", "coverage"), strict=True
        )
        if needed in results and results[needed].notna().any()
    }


def _series(
    plan: Plan, results: pd.DataFrame, measure: str | None
) -> Iterator[tuple[int, str, pd.DataFrame]]:
    """Every measure; or one measure's cells by family and shares. Each has a fixed place."""
    if measure is None:
        for place, each in enumerate(plan.measures):
            yield place, each.label, results[results["measure"] == each.name]
        return
    check_choice("measure", measure, [each.name for each in plan.measures])
    names: list[str] = [name for name in ("family", "shares") if name in plan.varying]
    names = names or [name for name in plan.varying if name not in ("n", "true_r2")][:1]
    labels = [
        ", ".join(f"{name} " * (name != "family") + spell(cell.get(name)) for name in names)
        for cell in plan.grid
    ]
    rows = results[results["measure"] == measure]
    for place, label in enumerate(dict.fromkeys(labels)):
        chosen = rows[rows["cell"].map(labels.__getitem__) == label]
        if len(chosen):
            yield place, label, chosen


def _draw(ax: Axes, place: int, label: str, line: Any, dots: Any) -> None:
    if dots is not None:
        ax.plot(*dots, ".", color=color(place), alpha=0.4, markersize=5, markeredgewidth=0)
    marker = _MARKERS[place % len(_MARKERS)]
    dashes = "-" if place < len(COLORS) else "--"  # from here on the colours repeat
    ax.plot(*line, marker + dashes, color=color(place), label=plain(label), markersize=3.5, lw=1.3)


def _finished(ax: Axes, plan: Plan, measure: str | None, own: bool) -> Axes:
    if measure is not None:
        ax.set_title(plain(next(m.label for m in plan.measures if m.name == measure)), fontsize=9.5)
    if 0 < len(ax.get_legend_handles_labels()[0]) <= _MOST_IN_LEGEND:
        beside: dict[str, Any] = {"loc": "center left", "bbox_to_anchor": (1, 0.5)} if own else {}
        ax.legend(frameon=False, fontsize=8, **beside)
    return ax


def _panels(plan: Plan, plot: Callable[[str, Axes], Axes], title: str) -> bytes:
    from matplotlib.figure import Figure

    count = len(plan.measures)
    columns = 2 if count == 4 else min(count, 3)
    rows = -(-count // columns)
    figure = Figure((max(3.0 * columns, 6), 2.5 * rows + 1.1), dpi=120, layout="constrained")
    # Measures on another scale, such as AIC, would flatten the rest.
    alike = all(measure.range[1] <= 2 for measure in plan.measures)
    grid = figure.subplots(rows, columns, sharex=True, sharey=alike, squeeze=False).ravel()
    legend: dict[str, Any] = {}
    for place, (measure, ax) in enumerate(zip(plan.measures, grid, strict=False)):
        plot(measure.name, ax).spines[["top", "right"]].set_visible(False)
        handles, labels = ax.get_legend_handles_labels()
        legend.update(zip(labels, handles, strict=True))
        if (inner := ax.get_legend()) is not None:
            inner.remove()
        lowest = place + columns >= count
        ax.tick_params(labelbottom=lowest, labelsize=8)
        ax.xaxis.label.set_visible(lowest)
        ax.yaxis.label.set_visible(place % columns == 0)
    for ax in grid[count:]:
        ax.remove()
    figure.suptitle(title)
    if 0 < len(legend) <= _MOST_IN_LEGEND:
        style: dict[str, Any] = {"ncols": max(columns, 2), "frameon": False, "fontsize": 8}
        figure.legend(list(legend.values()), list(legend), loc="outside lower center", **style)
    return _as_png(figure)


def _as_png(figure: Figure) -> bytes:
    """Save with a palette, which makes a line drawing a third of the size."""
    from matplotlib.backends.backend_agg import FigureCanvasAgg
    from PIL import Image  # comes with matplotlib

    pixels, size = FigureCanvasAgg(figure).print_to_buffer()
    image, content = Image.frombuffer("RGBA", size, pixels).convert("RGB"), io.BytesIO()
    image.quantize(256, Image.Quantize.MAXCOVERAGE).save(content, "png")
    return content.getvalue()
