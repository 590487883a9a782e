"""Power curves: how often the tests reject, along a factor."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING

import pandas as pd

from ..errors import OptionError, sentence
from ..tables.style import axes, plain
from .figures import GUIDE, draw_line, files_of, words
from .grid import WRONG_MODELS, spell
from .names import choose
from .plan import Plan
from .rejections import departures

if TYPE_CHECKING:
    from matplotlib.axes import Axes

    from .study import Study

POWER = "power"
_MOST_PANELS = 18
_MOST_LINES = 12


def curves(
    plan: Plan, rates: pd.DataFrame, test: str | None, by: str | None, ax: Axes | None
) -> Axes:
    """A line for each test, through the term that it rejects most; or for each term of one."""
    if by is None and not plan.varying:
        raise OptionError("A power curve needs a factor with several values. Give one, such as n.")
    by = choose("factor", (_steps(plan) or plan.varying)[0] if by is None else by, plan.factors)
    names = [subject.name for subject in plan.tests]
    rates = _along(plan, rates, by).dropna(subset="rate")
    if test is None:
        means = rates.groupby(["test", "term"], sort=False)["rate"].mean()
        lines = [(names.index(key[0]), key) for key in means.groupby("test", sort=False).idxmax()]
    else:
        test = choose("test", test, names)
        lines = list(
            enumerate((test, term) for term in rates["term"][rates["test"] == test].unique())
        )
    ax = axes(ax, figsize=(7.2, 4.4))
    ax.axhline(plan.alpha, **GUIDE)
    for place, (name, term) in lines:
        own = rates[(rates["test"] == name) & (rates["term"] == term)]
        steps = own[by] if _is_numeric(plan, by) else own[by].map(lambda value: plain(spell(value)))
        line = own["rate"].groupby(steps, sort=_is_numeric(plan, by)).mean()
        draw_line(ax, place, f"{name}: {term}" if term else name, (line.index, line), None)
    ax.set(xlabel=plain(sentence(words(by))[:-1]), ylabel="Rejection rate", ylim=(-0.02, 1.02))
    if 0 < len(lines) <= _MOST_LINES:
        ax.legend(frameon=False, fontsize=7)
    return ax


def power_figure(
    study: Study, formats: Sequence[str]
) -> Iterator[tuple[str, str, dict[str, bytes]]]:
    """The report's figure, if it has one: a panel for each family and each factor that rises."""
    from matplotlib.figure import Figure

    plan = study.plan
    if not 0 < len(plan.tests) <= _MOST_LINES:
        return
    rates = study.rejections().dropna(subset="rate")
    panels = [
        (family, own, by)
        for family, own in rates.groupby("family", sort=False)
        for by in _steps(plan)
        if _along(plan, own, by)[by].nunique() > 1
    ][:_MOST_PANELS]
    if not panels:
        return
    columns = min(len(panels), 3)
    rows = -(-len(panels) // columns)
    figure = Figure((max(3.6 * columns, 6), 2.9 * rows + 0.6), dpi=120, layout="constrained")
    legend = {}
    for place, (family, own, by) in enumerate(panels, 1):
        ax = curves(plan, own, None, by, figure.add_subplot(rows, columns, place))
        ax.set_title(str(family).capitalize(), fontsize=9.5)
        ax.spines[["top", "right"]].set_visible(False)
        for line, label in zip(*ax.get_legend_handles_labels(), strict=True):
            legend[label.partition(":")[0]] = line
        if (inner := ax.get_legend()) is not None:
            inner.remove()
    figure.legend(legend.values(), legend, loc="outside lower center", ncols=4, frameon=False)
    title = "How often each test rejects, for the term that it rejects most"
    figure.suptitle(title)
    yield POWER, title, files_of(figure, formats)


def _is_numeric(plan: Plan, factor: str) -> bool:
    return all(isinstance(level, int | float) for level in plan.levels(factor))


def _steps(plan: Plan) -> list[str]:
    """The factors to draw curves along: those that make the model wrong, or else any number."""
    numbers = [name for name in plan.varying if _is_numeric(plan, name)]
    return [name for name in numbers if name in WRONG_MODELS] or numbers


def _along(plan: Plan, rates: pd.DataFrame, by: str) -> pd.DataFrame:
    """The cells of a curve. One fault's curve leaves out the cells with other faults, if it can."""
    if not plan.builtin or by not in (*WRONG_MODELS, "error"):
        return rates
    alone = [number for number, cell in enumerate(plan.cells) if set(departures(cell)) <= {by}]
    return rates[rates["cell"].isin(alone)] if alone else rates
