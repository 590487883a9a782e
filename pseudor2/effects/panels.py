"""What the plots of quantities and effects share: their words, panels and legends."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from ..errors import OptionError
from ..tables.style import axes, plain
from .remarks import spell

if TYPE_CHECKING:
    from matplotlib.axes import Axes

MOST_PANELS = 24


class Words:
    """The user's text for variables and values, over the labels that came with the data."""

    def __init__(self, own: Mapping[Any, str] | None, variables: Mapping[str, str]) -> None:
        if own is not None and not isinstance(own, Mapping):
            raise OptionError(f"labels must be a dict of texts, not {own!r}.")
        self.own = {spell(key): str(text) for key, text in (own or {}).items()}
        self.variables = variables

    def variable(self, name: str) -> str:
        """The text for a variable, or for a column such as ``age_start``."""
        known = {**self.variables, **self.own}
        stem, _, side = name.rpartition("_")
        if name not in known and stem in known and side in ("start", "end"):
            return f"{known[stem]} ({side})"
        return known.get(name, name)

    def value(self, value: Any) -> str:
        return self.own.get(spell(value), spell(value))

    def category(self, name: str, value: Any) -> str:
        """A category's own word, or for a bare number its variable as well."""
        worded = isinstance(value, str) or spell(value) in self.own
        return self.value(value) if worded else f"{self.variable(name)} = {spell(value)}"

    def setting(self, name: str, value: Any) -> str:
        """One variable's value. A number can be labelled only as a whole: ``"educ = 3"``."""
        text = self.value(value) if isinstance(value, str) else spell(value)
        return self.own.get(f"{name} = {spell(value)}", f"{self.variable(name)} = {text}")


def panels(
    titles: Sequence[str], ax: Any, *, xlabel: str, ylabel: str = "", height: float | None = None
) -> list[Axes]:
    """One Axes for each title, with shared scales: the user's, or those of a new figure."""
    count = len(titles)
    if count > MOST_PANELS:
        raise OptionError(f"That is {count:,} panels, past the limit of {MOST_PANELS}. Pick some.")
    if ax is not None:
        grid = [axes(own) for own in np.ravel(ax)]
        if len(grid) != count:
            raise OptionError(f"ax must hold {count} Axes, one for each panel, not {len(grid)}.")
    elif count == 1:
        grid = [axes(figsize=(6.4, height or 4.0))]
    else:
        grid = _new_grid(count, height or 2.8)
    for own, title in zip(grid, titles, strict=True):
        if title:
            own.set_title(plain(title), fontsize="medium")
    if ax is None and count > 1:
        figure: Any = grid[0].figure
        figure.supxlabel(xlabel, fontsize="medium")
        figure.supylabel(ylabel, fontsize="medium")
    else:
        grid[0].set_ylabel(ylabel)
        for own in grid:
            own.set_xlabel(xlabel)
    return grid


def legend(grid: Sequence[Axes], *, own_figure: bool) -> Axes:
    """Name the series where nothing is drawn, and return the first panel.

    In our own figure the legend goes beside the panels. In the user's, the axis makes room.
    """
    first, figure = grid[0], grid[0].get_figure(root=True)
    found = {n: h for own in grid for h, n in zip(*own.get_legend_handles_labels(), strict=True)}
    if len(found) < 2 or figure is None:
        return first
    entries = list(found.values()), list(found)
    if own_figure:
        top_right = max(grid, key=lambda own: own.get_position().x1 + own.get_position().y1)
        box = top_right.legend(*entries, frameon=False, loc="upper left", bbox_to_anchor=(1, 1))
        figure.set_figwidth(figure.get_figwidth() + box.get_window_extent().width / figure.dpi)
        return first
    box = first.legend(*entries, frameon=False, loc="upper left", ncols=1 + (len(found) > 3))
    share = min(box.get_window_extent().height / first.get_window_extent().height + 0.04, 0.6)
    bottom, top = first.get_ylim()
    first.set_ylim(bottom, bottom + (top - bottom) / (1 - share))
    return first


def _new_grid(count: int, height: float) -> list[Axes]:
    from matplotlib import pyplot

    rows = -(-count // 4)
    columns = -(-count // rows)
    size = (1.6 + 2.2 * columns, 0.4 + height * rows)
    _, grid = pyplot.subplots(
        rows, columns, sharex=True, sharey=True, figsize=size, layout="constrained"
    )
    for at, own in enumerate(grid.flat):
        own.spines[["top", "right"]].set_visible(False)
        own.tick_params(labelbottom=at + columns >= count)
        if at >= count:
            own.remove()
    return list(grid.flat[:count])
