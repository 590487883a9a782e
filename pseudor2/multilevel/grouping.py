"""One group term of a model: which group each row is in, and what varies between the groups."""

from dataclasses import dataclass, replace
from functools import cached_property
from itertools import combinations
from typing import Self

import numpy as np
import pandas as pd

from ..core.arrays import Array, Indices, Mask, group_sums
from ..core.source import Source
from ..errors import DataError, listing


@dataclass(frozen=True, eq=False)
class Grouping:
    """The groups, each row's code among them, and the columns Z (terms, rows) that vary.

    Attributes
    ----------
    columns, labels : the variables whose values name a group, and those values.
    source : builds Z for new rows; None if only the intercept varies.
    """

    columns: tuple[str, ...]
    labels: pd.Index
    codes: Indices
    Z: Array
    source: Source | None = None

    @classmethod
    def of(cls, columns: tuple[str, ...], rows: Source, Z: Array, source: Source | None) -> Self:
        parts = [pd.factorize(rows.column(name, "groups"), sort=True) for name in columns]
        codes, levels = zip(*parts, strict=True)
        if len(columns) == 1:
            return cls(columns, pd.Index(levels[0]), codes[0], Z, source)
        shape = [len(level) for level in levels]
        cells, joint = np.unique(np.ravel_multi_index(codes, shape), return_inverse=True)
        return cls(columns, pd.MultiIndex(levels, np.unravel_index(cells, shape)), joint, Z, source)

    @property
    def name(self) -> str:
        return ":".join(self.columns)

    @property
    def names(self) -> pd.Index:
        """The labels, with those of several columns joined."""
        if len(self.columns) == 1:
            return self.labels
        return pd.Index([":".join(map(str, label)) for label in self.labels])

    @property
    def terms(self) -> tuple[str, ...]:
        return ("Intercept",) if self.source is None else self.source.columns

    @property
    def variables(self) -> tuple[str, ...]:
        return (*self.columns, *(() if self.source is None else self.source.variables))

    @property
    def n_groups(self) -> int:
        return len(self.labels)

    @cached_property
    def sizes(self) -> Indices:
        return np.bincount(self.codes)

    def rows(self, rows: Indices) -> Self:
        """Keep some rows, and the groups that they are in."""
        used, codes = np.unique(self.codes[rows], return_inverse=True)
        return replace(self, labels=self.labels[used], codes=codes, Z=self.Z[:, rows])

    def intercept_only(self) -> Self:
        return replace(self, Z=np.ones((1, len(self.codes))), source=None)

    def means(self, values: Array) -> Array:
        """Average values (..., rows) within each group."""
        return group_sums(values, self.codes, self.n_groups) / self.sizes

    def varies_within(self, values: Array) -> Mask:
        """Whether each row of values (m, rows) takes several values in some group."""
        left = values - self.means(values)[:, self.codes]
        return np.abs(left).max(axis=1) > 1e-10 * np.abs(values).max(axis=1)

    def same_groups(self, other: Self) -> bool:
        if self.n_groups != other.n_groups:
            return False
        return not self.varies_within(other.codes[None].astype(float))[0]

    def spread_names(self, *, alone: bool) -> dict[str, str]:
        """Each SD's and correlation's name and label, which name the groups unless `alone`."""
        terms = ["intercept" if term == "Intercept" else term for term in self.terms]
        short = alone and sum(term != "Intercept" for term in self.terms) == 1
        names = {f"sd_{'slope' if short and t != 'intercept' else t}": f"SD of {t}" for t in terms}
        for a, b in combinations(terms, 2):
            names["correlation" if short else f"correlation_{a}_{b}"] = f"Correlation: {a}, {b}"
        if alone:
            return names
        return {f"{name}_{self.name}": f"{text} ({self.name})" for name, text in names.items()}

    def describe(self) -> str:
        low, high = self.sizes.min(), self.sizes.max()
        sizes = f"{low:,} to {high:,}" if low < high else f"{low:,}"
        return f"Groups: {self.n_groups:,} ({self.name}), of {sizes} observations"

    def frame(self, **values: Array) -> pd.DataFrame:
        """One row a group and term, for values (terms, groups)."""
        q = len(self.terms)
        columns = {"group": self.names.repeat(q), "term": np.tile(self.terms, self.n_groups)}
        own = {name: value.T.ravel() for name, value in values.items()}
        return pd.DataFrame({**columns, "n": self.sizes.repeat(q), **own})

    def locate(self, frame: pd.DataFrame, *, allow_new: bool = False) -> tuple[Indices, Array]:
        """The codes and the columns Z of new rows. In an unknown group, Z is 0."""
        if absent := [name for name in self.columns if name not in frame.columns]:
            raise DataError(f"The new data lack {listing(absent)}, which names each row's group.")
        values = (
            frame[self.name]
            if len(self.columns) == 1
            else pd.MultiIndex.from_frame(frame[[*self.columns]])
        )
        codes = self.labels.get_indexer(values)
        if (codes < 0).any():
            self._check_types(frame)
        if (codes < 0).any() and not allow_new:
            raise DataError(
                f"{self.name!r} has no group {listing(values[codes < 0].unique())} in the fitted "
                f"model. Its groups are {listing(self.labels)}. predict(allow_new_groups=True) "
                "treats other groups as typical ones."
            )
        Z = (
            np.ones((1, len(frame)))
            if self.source is None
            else self.source.design(frame).dense()[0]
        )
        return codes.clip(0), Z * (codes >= 0)

    def _check_types(self, frame: pd.DataFrame) -> None:
        """Refuse "7" for group 7, or the reverse, which would pass for a group never seen."""
        for at, name in enumerate(self.columns):
            known, given = self.labels.unique(at), pd.Index(frame[name].dropna().unique())
            unknown = given[~given.isin(known)]
            if len(twins := unknown[unknown.astype(str).isin(known.astype(str))]):
                raise DataError(
                    f"{name!r} holds {listing(twins, 3)}, but the model knows its groups as "
                    f"{listing(known, 3)}. Give the column the type that it had in the fit."
                )


def group_part(effects: Array, codes: Indices, Z: Array) -> Array:
    """What effects (draws, q, groups) add to rows with these groups and columns Z."""
    total = effects[:, 0, codes] * Z[0]
    for k in range(1, len(Z)):
        total += effects[:, k, codes] * Z[k]
    return total
