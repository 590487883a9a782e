"""The conventions that all plots share."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from ..errors import OptionError
from .parts import one_line

if TYPE_CHECKING:
    from matplotlib.axes import Axes

#: Okabe and Ito's colour-blind safe palette. Yellow is last because it is faint on white.
COLORS = ("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#000000", "#F0E442")

_ZERO_WIDTH_SPACE = "\u200b"


def axes(ax: Axes | None = None, *, figsize: tuple[float, float] = (6.4, 4.0)) -> Axes:
    """Return the user's Axes untouched, or new ones without top and right spines."""
    from matplotlib.axes import Axes

    if ax is None:
        from matplotlib import pyplot

        _, ax = pyplot.subplots(figsize=figsize, layout="constrained")
        ax.spines[["top", "right"]].set_visible(False)
    elif not isinstance(ax, Axes):
        raise OptionError(
            f"ax must be one matplotlib Axes, not {type(ax).__name__}. "
            "Get one with fig, ax = plt.subplots(), or leave ax out."
        )
    return ax


def color(i: int) -> str:
    """Return the colour of series `i`; the palette repeats after eight."""
    return COLORS[i % len(COLORS)]


def plain(text: Any) -> str:
    """Make matplotlib show `text` as it is: no mathtext, and a legend keeps a leading "_"."""
    literal = one_line(text).replace("$", r"\$")
    return _ZERO_WIDTH_SPACE + literal if literal.startswith("_") else literal
