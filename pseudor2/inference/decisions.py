"""Decision curves: what acting on a model's predictions is worth."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from ..core.arrays import Array, group_sums
from ..core.frames import numeric
from ..core.model import Model
from ..errors import OptionError
from ..measures.statistics import format_measure
from ..tables import Result, Table
from ..tables.style import axes, color, plain
from .forecasts import binary_on_same_rows
from .lineup import Names

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_MOST_PRINTED = 12


@dataclass(frozen=True, eq=False, repr=False)
class DecisionCurve(Result):
    """The result of `decision_curve`. Treating no one has a net benefit of 0.

    Attributes
    ----------
    net_benefit : one row a threshold, one column a model.
    treat_all : the net benefit of treating everyone, by threshold.
    """

    net_benefit: pd.DataFrame
    treat_all: pd.Series
    description: tuple[str, ...]
    notes: tuple[str, ...]

    def to_frame(self) -> pd.DataFrame:
        """One row a threshold and model: threshold, model, net_benefit, treat_all."""
        frame = self.net_benefit.stack().rename("net_benefit").reset_index()
        return frame.assign(treat_all=self.treat_all.loc[frame["threshold"]].to_numpy())

    def table(self, digits: int = 3) -> Table:
        values = np.column_stack([self.net_benefit, self.treat_all])
        step = 1 if len(values) <= _MOST_PRINTED else -(-len(values) // 10)
        rows = [
            [f"{threshold:g}", *(format_measure("", value, digits) for value in row)]
            for threshold, row in zip(self.treat_all.index, values, strict=True)
        ]
        header = ["Threshold", *self.net_benefit.columns, "Treat all"]
        shown = rows[(step - 1) // 2 :: step]
        return Table(header, shown, title="Net benefit", lead=self.description, notes=self.notes)

    def plot(self, *, ax: Axes | None = None) -> Axes:
        """Draw each model's curve, beside treating everyone and treating no one."""
        ax, thresholds = axes(ax), self.treat_all.index.to_numpy()
        for i, (name, values) in enumerate(self.net_benefit.items()):
            ax.plot(thresholds, values.to_numpy(), color=color(i), label=plain(name))
        ax.plot(
            thresholds, self.treat_all.to_numpy(), color="0.5", lw=1, ls="--", label="Treat all"
        )
        ax.axhline(0, color="0.2", lw=0.8, label="Treat none")
        top = max(self.net_benefit.to_numpy().max(), self.treat_all.max(), 1e-3)
        ax.set(xlabel="Threshold probability", ylabel="Net benefit", ylim=(-0.15 * top, 1.05 * top))
        ax.legend(frameon=False, loc="upper right")
        return ax


def decision_curve(
    *models: Any,
    X: Any = None,
    y: Any = None,
    thresholds: Any = None,
    names: Names = None,
    **rows: Any,
) -> DecisionCurve:
    """Give the net benefit of treating each row whose risk is at least a threshold t.

    That is (true positives - false positives × t / (1 - t)) / N (Vickers and Elkin 2006). The
    default thresholds are the whole percentages up to the highest risk. The other arguments are
    as in `delong`.
    """
    fitted = binary_on_same_rows(models, names, X, y, rows, "draw a decision curve")
    first = next(iter(fitted.values()))
    if thresholds is None:
        highest = max(model.fits.probability.max() for model in fitted.values())
        thresholds = np.arange(1, np.clip(np.ceil(100 * highest), 10, 99) + 1) / 100
    cuts = np.unique(numeric(thresholds, "thresholds"))
    if not len(cuts) or cuts[0] < 0 or cuts[-1] >= 1:
        raise OptionError("thresholds are probabilities from 0 to below 1, such as [0.05, 0.1].")
    index = pd.Index(cuts, name="threshold")
    curves = {name: _net_benefit(m, m.fits.probability[0], cuts) for name, m in fitted.items()}
    everyone = _net_benefit(first, np.ones(first.sample.n_rows), cuts)
    notes = ["Net benefit is in true positives per observation. Treating no one has 0."]
    if not all(model.held_out for model in fitted.values()):
        notes.append("On a model's fitted rows it is optimistic.")
    return DecisionCurve(
        pd.DataFrame(curves, index).rename_axis(columns="model"),
        pd.Series(everyone, index, name="treat_all"),
        first.describe(),
        tuple(notes),
    )


def _net_benefit(fitted: Model, risk: Array, cuts: Array) -> Array:
    event, weights = fitted.sample.y[0] == 1, fitted.sample.row_weights
    passed = np.searchsorted(cuts, np.round(risk, 12), side="right")
    mass = group_sums(np.stack([event, ~event]) * weights, passed, len(cuts) + 1)
    true, false = mass[:, :0:-1].cumsum(axis=1)[:, ::-1]
    return (true - false * cuts / (1 - cuts)) / weights.sum()
