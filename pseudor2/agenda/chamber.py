"""A chamber's votes: which of them can be scaled, and who was rolled."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import pandas as pd

from ..core.arrays import Mask
from ..errors import DataError, listing

_USUAL_MIN_VOTES = 20


@dataclass(frozen=True, eq=False)
class Chamber:
    """Votes as `signs` (members, roll calls): +1 for yea, -1 for nay and 0 for no vote."""

    signs: np.ndarray
    members: pd.Index
    roll_calls: pd.Index
    parties: pd.Series
    in_given_order: bool = True
    """Whether the roll calls stand as the user would list them, so that a bare sequence fits."""
    congresses: pd.Index | None = None
    """Each roll call's congress, if the table names several."""

    @property
    def yeas(self) -> np.ndarray:
        return (self.signs > 0).sum(axis=0)

    @property
    def nays(self) -> np.ndarray:
        return (self.signs < 0).sum(axis=0)

    @property
    def divided(self) -> Mask:
        return (self.yeas > 0) & (self.nays > 0)

    @property
    def n_cast(self) -> np.ndarray:
        """How many votes each member cast."""
        return np.count_nonzero(self.signs, axis=1)

    @property
    def party_names(self) -> list[Any]:
        """From the largest party to the smallest."""
        return self.parties.value_counts().index.tolist()

    def in_party(self, party: Any) -> Mask:
        return self.parties.isin([party]).to_numpy()

    def take(self, members: Mask | slice, roll_calls: Mask | slice) -> Self:
        return type(self)(
            self.signs[members][:, roll_calls],
            self.members[members],
            self.roll_calls[roll_calls],
            self.parties.iloc[members],
            self.in_given_order,
            None if self.congresses is None else self.congresses[roll_calls],
        )

    def rolled(self, party: Any, passed: Mask) -> Mask:
        """The roll calls that carried although more of the party voted nay than yea."""
        return passed & (self.signs[self.in_party(party)].sum(axis=0) < 0)

    def usual_min_votes(self) -> int:
        """Twenty votes, or in a short record half of what the typical member cast."""
        cast = self.take(slice(None), self.divided).n_cast
        typical = np.median(cast[cast > 0]) if cast.any() else 0
        return int(np.clip(typical // 2, 1, _USUAL_MIN_VOTES))

    def scalable(self, min_votes: int) -> Self:
        """Drop unanimous roll calls and members with few votes, until none is left."""
        kept = self.take(slice(None), self.divided)
        while (kept.n_cast < min_votes).any():
            kept = kept.take(kept.n_cast >= min_votes, slice(None))
            kept = kept.take(slice(None), kept.divided)
        if len(kept.members) < 3 or len(kept.roll_calls) < 2:
            raise DataError(
                "A scale needs at least 3 legislators and 2 roll calls with both yeas and nays. "
                f"The table has {len(self.members):,} legislators and {self.divided.sum():,} such "
                f"roll calls, and {len(kept.members):,} legislators remain with min_votes="
                f"{min_votes}. Check the codes of the votes, and min_votes."
            )
        kept._check_connected()
        return kept

    def _check_connected(self) -> None:
        """Refuse blocs that could be shifted or mirrored against each other at no cost in fit."""
        from scipy.sparse import csgraph, csr_array

        cast = (self.signs != 0).astype(np.float32)
        met = csr_array(cast @ cast.T > 0)
        cure = "Scale each bloc alone, or add roll calls that both voted on."
        count, bloc = csgraph.connected_components(met, directed=False)
        if count > 1:
            smallest = self.members[bloc == np.bincount(bloc).argmin()]
            raise DataError(
                f"The legislators form {count} blocs with no vote in common (unanimous votes "
                f"aside), so they cannot be put on one scale. The smallest is "
                f"{listing(smallest, 5)}. {cure}"
            )
        # Only an inner node of a spanning tree can be the sole link.
        parents = csgraph.breadth_first_order(met, 0, directed=False)[1]
        for link in np.unique(parents[parents >= 0]):
            others = np.delete(np.arange(len(cast)), link)
            if csgraph.connected_components(met[others][:, others], directed=False)[0] > 1:
                raise DataError(
                    f"Only {listing([self.members[link]])} links blocs that have no vote in "
                    f"common, so nothing says which way each bloc faces. {cure}"
                )


def align(
    values: Any, labels: pd.Index, name: str, unit: str, *, ordered: bool, cure: str = ""
) -> pd.Series:
    """One value for each label, from a mapping or a series; or, if `ordered`, from a sequence."""
    if isinstance(values, Mapping):
        values = pd.Series(list(values.values()), pd.Index(list(values), tupleize_cols=False))
    elif not isinstance(values, pd.Series) or (ordered and _by_position(values.index, labels)):
        if not ordered or np.ndim(values) != 1 or len(values) != len(labels):
            in_order = (
                f", or a sequence of {len(labels):,} values in their order" if ordered else ""
            )
            raise DataError(f"{name} must be a dict or a series by {unit}{in_order}.")
        values = pd.Series(list(values), labels)
    values = values.astype(object).set_axis(values.index.to_flat_index())
    pairs = pd.DataFrame({"label": values.index, "value": values.to_numpy()})
    values = values[~pairs.duplicated().to_numpy() & values.index.isin(labels)]
    if values.index.has_duplicates:
        torn = values.index[values.index.duplicated()].unique()
        raise DataError(
            f"{name} gives {unit} {listing(torn, 5)} several values. Keep one each.{cure}"
        )
    absent = labels[~labels.isin(values.index)]
    if len(absent):
        raise DataError(f"{name} has no entry for {unit} {listing(absent, 5)}. Give one for each.")
    return values.reindex(labels)


def _by_position(index: pd.Index, labels: pd.Index) -> bool:
    """Whether one side merely counts rows, and the other has names that are no such numbers."""
    counting = pd.RangeIndex(len(labels))
    numbered = index.equals(counting) or labels.equals(counting)
    return numbered and len(index) == len(labels) and not index.isin(labels).any()
