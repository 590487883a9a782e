"""How far partial pooling moves each group's own estimate."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from ..core.arrays import Array
from ..errors import check_choice
from ..tables import Result, Table, format_number, style
from .draws import Draws
from .hierarchy import Hierarchy
from .layout import Factor, outcome_of, whitening
from .ml.laplace import Laplace

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_ALIKE = 1.25  # sizes within this ratio would pile up on an axis of size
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
        """Join each group's two estimates, against its size, or its rank if sizes are alike.

        Triangles mark infinite estimates.
        """
        terms = self._frame["term"].unique()
        term = check_choice("varying term", term or terms[0], terms)
        frame, ax = self._frame[self._frame["term"] == term], style.axes(ax)
        n, own, pooled = (frame[name].to_numpy() for name in ("n", "fixed_effect", "multilevel"))
        finite = np.isfinite(own)
        edge = 1.15 * np.abs([*own[finite], *pooled]).max()
        alike = n.max() <= _ALIKE * n.min()
        x = pooled.argsort().argsort() + 1 if alike else _side_by_side(n, pooled)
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
        label = (
            f"Rank of the {self.group}, by its estimate"
            if alike
            else f"Observations in the {self.group}"
        )
        ax.set_xlabel(style.plain(label))
        if n.max() <= 10 * n.min():
            ax.xaxis.get_major_locator().set_params(integer=True)  # type: ignore[call-arg]
        ax.set_ylabel(style.plain(f"Group effect: {term}"))
        ax.legend(frameon=False)
        return ax


def _side_by_side(n: Array, estimates: Array) -> Array:
    """Set groups of one size next to each other, without reaching the next size."""
    ranks = pd.Series(estimates).groupby(n)
    share = ((ranks.rank(method="first") - 0.5) / ranks.transform("size")).to_numpy()
    return n + 0.6 * (share - 0.5)


def shrinkage(hierarchy: Hierarchy, estimate: Draws, t: int) -> Shrinkage:
    """Find the unpooled estimates of group term `t` as the modes under a flat prior."""
    grouping, y, family = hierarchy.groupings[t], hierarchy.y, hierarchy.problem.family
    others = tuple(0 * own if s == t else own for s, own in enumerate(estimate.effects))
    fixed = hierarchy.predictor(replace(estimate, effects=others))[0]
    outcome, ancillary = outcome_of(hierarchy, y), family.ancillary(estimate.params)[0]
    if not family.has_intercept:  # its cut-points are centred, so the predictor moves instead
        fixed -= ancillary[0] - outcome.steps[0] @ np.diff(ancillary)  # type: ignore[attr-defined]
        ancillary = np.log(np.diff(ancillary))
    T = _FLAT * hierarchy.unit * whitening(grouping.Z)
    at = Laplace(outcome, [Factor(grouping.codes, grouping.Z)]).modes(fixed, [T], ancillary)
    own = T @ at.v[0]
    left = (
        np.einsum("ia,abg,ib->ig", T, at.curvature.covariances()[0], T) / np.vecdot(T, T)[:, None]
    )
    own[left > 1e-4] = np.nan  # the share of the flat prior's variance that the rows leave
    if not hierarchy.linear and grouping.terms[0] == "Intercept":
        means = grouping.means(y.astype(float))
        own[0, means == 0], own[0, means == y.max()] = -np.inf, np.inf
    return Shrinkage(
        grouping.frame(fixed_effect=own, multilevel=estimate.effects[t][0]), grouping.name
    )
