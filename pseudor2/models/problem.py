"""A model and its data, checked and ready to fit."""

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from ..core.arrays import Array
from ..core.fits import Fits
from ..core.frames import numeric
from ..core.model import Need, Record
from ..core.sample import Sample
from ..core.source import Source
from ..errors import DataError, check_choice, listing
from ..families import CategoricalFamily, Family

WEIGHT_TYPES = ("frequency", "sampling")
OTHER_ROWS = "these are not the rows that the model was fitted to"
_UNCOUNTED = (
    "sampling weights give the likelihood no scale; if the weights count observations, "
    "pass weight_type='frequency'"
)


@dataclass(frozen=True, eq=False, kw_only=True)
class Problem:
    """What a record holds before the fit. The fields are those of `Record`."""

    family: Family
    sample: Sample
    source: Source
    outcome: str = "y"
    categories: tuple[Any, ...] = ()
    terms: tuple[str, ...] = ()
    weight_type: str | None = None
    notes: tuple[str, ...] = ()

    def keep(self, rows: np.ndarray) -> Self:
        """Keep, or repeat, the rows at these positions."""
        source = replace(self.source, rows=self.source.positions[rows])
        return replace(self, sample=self.sample.rows(rows), source=source)

    def weighted(self, weights: Any, weight_type: str | None = None) -> Self:
        """Attach weights and drop the rows that have none.

        Unless `weight_type` says otherwise, whole numbers are frequencies, and anything else is
        a sampling weight.
        """
        check_choice("weight_type", weight_type, (*WEIGHT_TYPES, None))
        if weights is None:
            return self
        weights = check_weights(weights, self.sample.n_rows)
        weight_type = weight_type or ("frequency" if is_whole(weights) else "sampling")
        problem = replace(
            self, sample=replace(self.sample, weights=weights[None]), weight_type=weight_type
        )
        if not weights.all():
            problem, weights = problem.keep(np.flatnonzero(weights)), weights[weights > 0]
        if weight_type == "sampling":
            scaled = replace(problem.sample, weights=weights[None] / weights.mean())
            return replace(problem, sample=scaled)
        return problem

    def grouped(self, shares: Array, trials: Array, weight_type: str = "frequency") -> Self:
        """Split each row of a binary problem into its successes and its failures."""
        counts = np.column_stack([(1 - shares) * trials, shares * trials]).ravel()
        if weight_type == "frequency" and is_whole(counts):
            counts = np.rint(counts)
        cells = np.flatnonzero(counts)
        problem = self.keep(cells // 2)
        sample = replace(problem.sample, y=(cells % 2).astype(np.int8)[None])
        return replace(problem, sample=sample).weighted(counts[cells], weight_type)

    def fits(self, params: Array | None = None, sample: Sample | None = None, **known: Any) -> Fits:
        sampling = self.weight_type == "sampling"
        if sampling:
            known["nobs"] = np.full(1, float(self.sample.n_rows))
        return Fits(self.family, sample or self.sample, params, sampling=sampling, **known)

    def check_categories(self, *, all_seen: bool = True) -> Array | None:
        """Count each category, refusing an outcome that has only one, or an empty one."""
        if not self.sample.n_rows:
            raise DataError("No rows are left to fit.")
        if not isinstance(self.family, CategoricalFamily):
            return None
        counts = self.family.counts(self.sample)
        seen = [c for c, n in zip(self.categories, counts[0], strict=False) if n]
        if len(seen) < 2:
            raise DataError(
                f"The outcome {self.outcome!r} has only one category in these rows "
                f"({listing(seen)}), so there is nothing to explain. At least two are needed."
            )
        if all_seen and len(seen) < len(self.categories):
            empty = listing(c for c in self.categories if c not in seen)
            raise DataError(
                f"The outcome {self.outcome!r} has no rows in the category {empty}. Drop the "
                "empty level (in pandas, .cat.remove_unused_categories()) and fit again."
            )
        return counts

    def record(
        self,
        fits: Fits,
        lacks: dict[Need, str],
        notes: tuple[str, ...] = (),
        **fields: Any,
    ) -> Record:
        """Join this problem and its fit, adding what the weights and the link withhold."""
        if self.weight_type == "sampling":
            lacks.setdefault("counted", _UNCOUNTED)
        if self.family.link_name == "cauchit":
            lacks.setdefault("latent", "the cauchit link's latent error has no variance")
        own = {name: getattr(self, name) for name in self.__dataclass_fields__}
        own["held_out"] = lacks.get("maximum") == OTHER_ROWS
        own["notes"] = (*self.notes, *notes)
        return Record(**own, fits=fits, lacks=lacks, **fields)


def check_weights(weights: Any, n_rows: int, what: str = "weights") -> Array:
    weights = one_a_row(weights, n_rows, what)
    if (weights < 0).any():
        raise DataError(
            f"The {what} hold {(weights < 0).sum():,} negative values (as low as "
            f"{weights.min():g}). Recode or drop those rows."
        )
    if not weights.any():
        raise DataError(f"The {what} are all zero, so no rows are left.")
    return weights


def one_a_row(values: Any, n_rows: int, what: str) -> Array:
    """Check that there is a finite number for each row, and copy them."""
    array = np.array(numeric(values, what)).squeeze()
    if array.shape != (n_rows,) and (n_rows, array.size) != (1, 1):
        raise DataError(
            f"The {what} have {array.size:,} values, but there are {n_rows:,} rows. "
            "Give one value a row."
        )
    return array.reshape(n_rows)


def is_whole(values: Array, tolerance: float = 1e-6) -> bool:
    nearest = np.rint(values)
    return bool((np.abs(values - nearest) <= tolerance * (nearest != 0)).all())


def binary_rows(problem: Problem, y: Array, weights: Any, weight_type: str | None) -> Problem:
    """Take a binary outcome given as 0 and 1, or as proportions whose weights are the trials."""
    if not ((y >= 0) & (y <= 1)).all():
        raise DataError(
            f"A binary outcome must lie from 0 to 1, but {problem.outcome!r} runs from "
            f"{np.min(y):g} to {np.max(y):g}. Recode it as 0 and 1 and fit again."
        )
    codes = y.astype(np.int8)
    if (codes == y).all():
        sample = replace(problem.sample, y=codes[None])
        return replace(problem, sample=sample).weighted(weights, weight_type)
    if weights is None:
        raise DataError(
            f"The outcome {problem.outcome!r} holds fractions but no numbers of trials, so it has "
            "no binomial likelihood. Give the trials as weights, or successes and failures."
        )
    trials = check_weights(weights, len(y))
    counted = is_whole(trials)
    return problem.grouped(y, trials, weight_type or ("frequency" if counted else "sampling"))
