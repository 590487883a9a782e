"""A study's plots, and the figures of its report."""

from __future__ import annotations

import io
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import TYPE_CHECKING, Any

import pandas as pd

from ..errors import OptionError, sentence
from ..measures.registry import Measure
from ..tables.style import COLORS, axes, color, plain
from .cell import estimates_r2
from .grid import spell
from .laws import has_wrong_link
from .names import choose
from .plan import Plan

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

    from .study import Study

FIGURES = ("against-truth", "bias", "coverage", "wrong-link")
FORMATS = ("png", "pdf", "svg")
_WORDS = {
    "n": "sample size",
    "true_r2": "true R²",
    "shares": "category shares",
    "predictor_law": "the predictors' law",
    "error": "the error's law",
}
_TRUTH = {
    "population": "True R²",
    "ols": "True R² (OLS, latent)",
    "windmeijer": "Squared correlation of probabilities",
    "risk": "Explained risk",
}
GUIDE: dict[str, Any] = {"color": "0.45", "linewidth": 0.8, "linestyle": "--", "zorder": 1}
_MARKERS = "os^Dv"
_MOST_IN_LEGEND = 24


def against_truth(plan: Plan, results: pd.DataFrame, measure: str | None, ax: Axes | None) -> Axes:
    """Means against the benchmark. A line joins the averages over the other factors."""
    series = list(_series(plan, results, measure))
    ax, own = axes(ax, figsize=(7.2, 4.4)), ax is None
    ax.plot([0, 1], [0, 1], **GUIDE)
    steps = [name for name in ("true_r2", "omitted") if name in results] or ["cell"]
    for place, label, rows in series:
        line = rows.groupby(steps)[["target", "mean"]].mean().sort_values("target")
        dots = (rows["target"], rows["mean"]) if measure else None
        draw_line(ax, place, label, (line["target"], line["mean"]), dots)
    ax.set(xlabel=_TRUTH[results["benchmark"].iloc[0]], ylabel="Mean of the measure")
    return _finished(ax, plan, measure, own)


def along(
    plan: Plan, results: pd.DataFrame, statistic: str, by: str, measure: str | None, ax: Axes | None
) -> Axes:
    """A statistic along one factor, whose values are evenly spaced."""
    by = choose("factor", by, plan.factors)
    levels = plan.levels(by)
    if all(isinstance(level, int | float) for level in levels):
        levels.sort()
    series = list(_series(plan, results, measure, by))
    ax, own = axes(ax, figsize=(7.2, 4.4)), ax is None
    ax.axhline(plan.ci or 0 if statistic == "coverage" else 0, **GUIDE)
    places = {level: place for place, level in enumerate(levels)}
    for order, (place, label, rows) in enumerate(series):
        aside = 0.3 * ((order + 0.5) / len(series) - 0.5) if measure else 0
        x = pd.Series([places.get(level) for level in rows[by]], rows.index, dtype=float) + aside
        line = rows[statistic].groupby(x).mean()
        draw_line(ax, place, label, (line.index, line), (x, rows[statistic]) if measure else None)
    ticks = range(0, len(levels), -(-len(levels) // 6))
    ax.set_xticks(ticks, [plain(spell(levels[tick])) for tick in ticks])
    ax.set(
        xlabel=plain(sentence(words(by))[:-1]),
        ylabel=statistic.capitalize(),
        xlim=(-0.4, len(levels) - 0.6),
    )
    return _finished(ax, plan, measure, own)


def wrong_link(plan: Plan, results: pd.DataFrame, measure: str, ax: Axes) -> Axes:
    """Bias against the true R², for each pairing of a fitted link with an error law."""
    ax.axhline(0, **GUIDE)
    rows = results[results["measure"] == measure]
    for place, ((link, error), pair) in enumerate(rows.groupby(["link", "error"], sort=False)):
        wrong = has_wrong_link(plan.grid[pair["cell"].iloc[0]])
        label = f"{link} on {error} errors ({'wrong' if wrong else 'right'} link)"
        line = pair.groupby("true_r2")["bias"].mean()
        draw_line(ax, place, label, (line.index, line), (pair["true_r2"], pair["bias"]))
    ax.set(xlabel="True R²", ylabel="Bias")
    return _finished(ax, plan, measure, own=False)


def figures(study: Study, formats: Sequence[str]) -> Iterator[tuple[str, str, dict[str, bytes]]]:
    """The report's figures, with a panel for each measure: name, title, and files by format."""
    plan, everything = study.plan, study.to_frame()
    if not plan.measures:
        return
    wrong = [i for i, cell in enumerate(plan.grid) if plan.builtin and has_wrong_link(cell)]
    mixed = 0 < len(wrong) < len(plan.grid)
    results = everything[~everything["cell"].isin(wrong)] if mixed else everything
    ending = ", under the right link" if mixed else ""

    varying = _varying(plan, results)
    by = "n" if "n" in varying or not varying else varying[0]
    shown = [name for name in (by, *_lines(plan, results, by)) if name in varying]
    listed = " and ".join(", ".join(map(words, shown)).rsplit(", ", 1))
    factors = f" by {listed}" if shown else ""
    truth = _TRUTH[study.benchmark]
    plots: list[tuple[str, str, Callable[..., Axes]]] = [
        (
            f"Each measure against the {truth[0].lower()}{truth[1:]}{ending}",
            "bias",
            partial(against_truth, plan, results),
        ),
        (f"Bias{factors}{ending}", "bias", partial(along, plan, results, "bias", by)),
        (
            f"Interval coverage{factors}{ending}",
            "coverage",
            partial(along, plan, results, "coverage", by),
        ),
    ]
    if mixed:
        title = "Bias under the right and the wrong link"
        plots.append((title, "bias", partial(wrong_link, plan, everything)))
    for name, (title, needed, plot) in zip(FIGURES, plots, strict=False):
        defined = set(results.dropna(subset=needed)["measure"]) if needed in results else set()
        if measures := [measure for measure in plan.measures if measure.name in defined]:
            figure = _panels(measures, plot, title)
            yield name, title, files_of(figure, formats)


def files_of(figure: Figure, formats: Sequence[str]) -> dict[str, bytes]:
    return {kind: _saved(figure, kind) for kind in {"png", *formats}}


def words(factor: str) -> str:
    return _WORDS.get(factor, factor.replace("_", " "))


def _varying(plan: Plan, results: pd.DataFrame) -> list[str]:
    """The factors that tell these cells apart. An error law that follows the link does not."""
    names = [name for name in plan.varying if results[name].nunique() > 1]
    if {"link", "error"} <= set(names) and results.groupby("link")["error"].nunique().max() == 1:
        names.remove("error")
    return names


def _lines(plan: Plan, results: pd.DataFrame, by: str) -> list[str]:
    """The factors that get a line for each of their values."""
    others = [name for name in _varying(plan, results) if name not in (by, "true_r2")]
    return [name for name in others if name in ("family", "shares", "slopes")] or others[:1]


def _series(
    plan: Plan, results: pd.DataFrame, measure: str | None, by: str = "n"
) -> Iterator[tuple[int, str, pd.DataFrame]]:
    """Every R²; or one measure's cells by family and shares. Each has a fixed place."""
    if not plan.measures:
        raise OptionError("This study has no measures to plot. For its tests, call plot_power().")
    if measure is None:
        for place, each in enumerate(filter(estimates_r2, plan.measures)):
            yield place, each.label, results[results["measure"] == each.name]
        return
    measure = choose("measure", measure, [each.name for each in plan.measures])
    names = _lines(plan, results, by)
    labels = [", ".join(_label(name, cell.get(name)) for name in names) for cell in plan.grid]
    rows = results[results["measure"] == measure]
    for place, label in enumerate(dict.fromkeys(labels)):
        chosen = rows[rows["cell"].map(labels.__getitem__) == label]
        if len(chosen):
            yield place, label, chosen


def _label(factor: str, value: Any) -> str:
    return value if factor == "family" else f"{factor} {spell(value)}"


def draw_line(ax: Axes, place: int, label: str, line: Any, dots: Any) -> None:
    if dots is not None:
        ax.plot(*dots, ".", color=color(place), alpha=0.4, markersize=5, markeredgewidth=0)
    marker = _MARKERS[place % len(_MARKERS)]
    dashes = "-" if place < len(COLORS) else "--"  # from here on the colours repeat
    ax.plot(*line, marker + dashes, color=color(place), label=plain(label), markersize=3.5, lw=1.3)


def _finished(ax: Axes, plan: Plan, measure: str | None, own: bool) -> Axes:
    if measure is not None:
        labels = {each.name: each.label for each in plan.measures}
        ax.set_title(plain(labels[choose("measure", measure, labels)]), fontsize=9.5)
    if 0 < len(ax.get_legend_handles_labels()[0]) <= _MOST_IN_LEGEND:
        beside: dict[str, Any] = {"loc": "center left", "bbox_to_anchor": (1, 0.5)} if own else {}
        ax.legend(frameon=False, fontsize=8, **beside)
    return ax


def _panels(measures: list[Measure], plot: Callable[[str, Axes], Axes], title: str) -> Figure:
    from matplotlib.figure import Figure

    count = len(measures)
    columns = 2 if count == 4 else min(count, 3)
    rows = -(-count // columns)
    figure = Figure((max(3.0 * columns, 6), 2.5 * rows + 1.1), dpi=120, layout="constrained")
    grid = figure.subplots(rows, columns, sharex=True, sharey=True, squeeze=False).ravel()
    legend: dict[str, Any] = {}
    for place, (measure, ax) in enumerate(zip(measures, grid, strict=False)):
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
    figure.suptitle(plain(title))
    if 0 < len(legend) <= _MOST_IN_LEGEND:
        style: dict[str, Any] = {"ncols": max(columns, 2), "frameon": False, "fontsize": 8}
        figure.legend(list(legend.values()), list(legend), loc="outside lower center", **style)
    return figure


def _saved(figure: Figure, kind: str) -> bytes:
    """The figure as a file, with no date or random name in it, so that a rerun gives the same."""
    import matplotlib

    if kind == "png":
        return _as_png(figure)
    content, date = io.BytesIO(), "Date" if kind == "svg" else "CreationDate"
    with matplotlib.rc_context({"svg.hashsalt": "pseudor2", "pdf.fonttype": 42}):
        figure.savefig(content, format=kind, metadata={date: None})
    return content.getvalue()


def _as_png(figure: Figure) -> bytes:
    """Save with a palette, which makes a line drawing a third of the size."""
    from matplotlib.backends.backend_agg import FigureCanvasAgg
    from PIL import Image  # comes with matplotlib

    pixels, size = FigureCanvasAgg(figure).print_to_buffer()
    image, content = Image.frombuffer("RGBA", size, pixels).convert("RGB"), io.BytesIO()
    image.quantize(256, Image.Quantize.MAXCOVERAGE).save(content, "png")
    return content.getvalue()
