"""How far partial pooling moves each group's own estimate."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from ..errors import check_choice
from ..tables import Result, Table, format_number, style
from .design import Design
from .gibbs import Draws
from .laplace import Marginal
from .layout import Layout

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_FLAT = 1e4  # a prior SD, in the model's own units, that leaves estimates where they are


@dataclass(frozen=True, eq=False, repr=False)
class Shrinkage(Result):
    """Each group's fixed effect beside its multilevel estimate, as deviations from the common one.

    The fixed effect maximises the group's own likelihood, given the model's common coefficients.
    It is infinite for a group with a single outcome, and NaN where the group's rows cannot fix it.
    """

    _frame: pd.DataFrame
    group: str

    def to_frame(self) -> pd.DataFrame:
        """One row a group and term: group, term, n, fixed_effect, multilevel."""
        return self._frame.copy()

    def table(self, digits: int = 3) -> Table:
        rows = [
            [str(group), term, f"{n:,}", *(format_number(value, digits) for value in values)]
            for group, term, n, *values in self._frame.itertuples(index=False)
        ]
        return Table(
            [self.group, "Term", "N", "Fixed effect", "Multilevel"],
            rows,
            title="Shrinkage of the group effects",
            notes=["Deviations from the common coefficient. Blank: too few rows to estimate it."],
            text_columns=(0, 1),
        )

    def plot(self, term: str | None = None, *, ax: Axes | None = None) -> Axes:
        """Join each group's two estimates, against its size. Triangles mark infinite ones."""
        terms = self._frame["term"].unique()
        term = check_choice("varying term", term or terms[0], terms)
        frame, ax = self._frame[self._frame["term"] == term], style.axes(ax)
        n, own, pooled = (frame[name].to_numpy() for name in ("n", "fixed_effect", "multilevel"))
        finite = np.isfinite(own)
        edge = 1.15 * np.abs([*own[finite], *pooled]).max()
        rank = frame.groupby("n").cumcount() / frame.groupby("n")["n"].transform("size")
        x = n * (1 + 0.04 * rank.to_numpy())  # groups of one size stand side by side
        ax.axhline(0, color="0.6", linewidth=0.8)
        ax.vlines(x, np.clip(own, -edge, edge), pooled, "0.75", linewidth=0.8)
        hollow = {"linestyle": "", "color": style.color(1), "fillstyle": "none", "markersize": 5}
        ax.plot(x[finite], own[finite], marker="o", label="Fixed effect", **hollow)  # type: ignore[arg-type]
        for sign, marker in ((1, "^"), (-1, "v")):
            beyond = x[own == sign * np.inf]
            ax.plot(beyond, np.full(len(beyond), sign * edge), marker=marker, **hollow)  # type: ignore[arg-type]
        ax.plot(x, pooled, "o", color=style.color(0), markersize=4, label="Multilevel")
        if n.max() > 10 * n.min():
            ax.set_xscale("log")
            ax.xaxis.set_major_formatter("{x:,.0f}")
        ax.set_xlabel(style.plain(f"Observations in the {self.group}"))
        ax.set_ylabel(style.plain(f"Group effect: {term}"))
        ax.legend(frameon=False)
        return ax


def shrinkage(design: Design, estimate: Draws) -> Shrinkage:
    """Find the unpooled estimates as the modes under a flat prior."""
    grouping, layout = design.grouping, Layout.of(design)
    assert grouping is not None
    p, q, T = len(design.X), len(grouping.terms), layout.varying_map
    beta = np.linalg.lstsq(layout.fixed_map, estimate.params[0, layout.columns])[0]
    at = Marginal(layout).modes(layout.fixed(beta), _FLAT * np.eye(q), estimate.params[0, p:])
    own = _FLAT * T @ at.v
    left = np.einsum("gii->ig", T @ at.covariance @ T.T) / np.diag(T @ T.T)[:, None]
    own[left > 1e-4] = np.nan  # the share of the flat prior's variance that the rows leave
    if not design.linear and grouping.terms[0] == "Intercept":
        shares = grouping.means(design.y.astype(float))
        own[0, shares == 0], own[0, shares == 1] = -np.inf, np.inf
    columns = {
        "group": grouping.labels.repeat(q),
        "term": np.tile(grouping.terms, grouping.n_groups),
        "n": grouping.sizes.repeat(q),
        "fixed_effect": own.T.ravel(),
        "multilevel": estimate.effects[0].T.ravel(),
    }
    return Shrinkage(pd.DataFrame(columns), grouping.name)
