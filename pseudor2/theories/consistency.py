"""The units that are significantly consistent with each theory."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from ..core.arrays import Array, Mask
from ..errors import OptionError, unknown
from ..mcmc.discoveries import discoveries
from ..tables import Result, Table, format_number

_GUARD = 0.5
"""Standard deviations taken off each posterior. A posterior's own bound holds on average over the
prior; with 40 units and weak theories it is missed by half as much again."""


class UnknownTheoryError(OptionError, KeyError):
    """A result was asked for a theory that it does not hold."""

    __str__ = Exception.__str__


def select(
    posterior: Array, weights: Array, fdr: float, *, exclusive: bool, spread: Array | float = 0.0
) -> Mask:
    """Each theory's list, from posteriors (units, theories) and their `spread` over the draws.

    With `exclusive`, a unit enters only under its most probable theory.
    """
    guarded, likeliest = np.maximum(posterior - _GUARD * spread, 0), posterior.argmax(axis=1)
    lists = [
        discoveries(own, fdr, weights, likeliest == m if exclusive else None)
        for m, own in enumerate(guarded.T)
    ]
    return np.column_stack(lists)


@dataclass(frozen=True, eq=False, repr=False)
class Consistency(Result, Mapping[Any, pd.Index]):
    """The units listed under each theory: ``result["name"]`` gives their labels.

    Attributes
    ----------
    members, posterior
        Units by theories: whether each is listed, and its posterior probability.
    weights
        How many units each stands for.
    fdr, exclusive
        The rule. See `Mixture.consistent`.
    doubt
        Why no unit is listed, if the fit is in doubt.
    """

    members: pd.DataFrame
    posterior: pd.DataFrame
    weights: Array
    fdr: float
    exclusive: bool
    doubt: str = ""

    __hash__ = None  # type: ignore[assignment]

    def __getitem__(self, theory: Any) -> pd.Index:
        if theory not in self.members.columns:
            raise UnknownTheoryError(unknown("theory", theory, self.members.columns))
        return self.members.index[self.members[theory].to_numpy()]

    def __iter__(self) -> Iterator[Any]:
        return iter(self.members.columns)

    def __len__(self) -> int:
        return self.members.shape[1]

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Consistency) and self.members.equals(other.members)

    @property
    def counts(self) -> pd.Series:
        """The number of units on each theory's list."""
        counts = np.rint(self.weights @ self.members.to_numpy()).astype(int)
        return pd.Series(counts, index=self.members.columns, name="n_selected")

    @property
    def shares(self) -> pd.Series:
        """The share of all units that is on each theory's list."""
        return (self.counts / (np.nan if self.doubt else self.weights.sum())).rename("share")

    def to_frame(self) -> pd.DataFrame:
        """One row a theory: theory, n_selected, share, smallest_posterior, expected_fdr."""
        listed = self.posterior.where(self.members.to_numpy())
        errors = (1 - listed).mul(self.weights, axis=0).sum()
        columns = {
            "n_selected": self.counts,
            "share": self.shares,
            "smallest_posterior": listed.min(),
            "expected_fdr": errors / self.counts.where(self.counts > 0),
        }
        return pd.DataFrame(columns).reset_index()

    def table(self, digits: int = 3) -> Table:
        rows = [
            [theory, f"{count:,}", *(format_number(value, digits) for value in rest)]
            for theory, count, *rest in self.to_frame().itertuples(index=False)
        ]
        twice = self.weights @ (self.members.sum(axis=1).to_numpy() > 1)
        rule = (
            "The lists allow for the uncertainty of the estimates. A unit is listed only under "
            "its most probable theory."
            if self.exclusive
            else f"Imai and Tingley's exact rule. Units on more than one list: {twice:,.0f}."
        )
        return Table(
            ["Theory", "Units", "Share", "Smallest posterior", "Expected FDR"],
            rows,
            title="Units significantly consistent with each theory",
            lead=[f"{self.weights.sum():,.0f} units; false discovery rate {self.fdr:g}"],
            notes=[f"No unit is listed, because {self.doubt}." if self.doubt else rule],
        )
