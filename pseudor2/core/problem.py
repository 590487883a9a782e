"""A model and its data: `Setup` describes them, and a `Problem` is one that awaits its fit."""

from collections.abc import Iterable
from dataclasses import dataclass, fields, replace
from functools import cached_property
from typing import Any, Self

import numpy as np

from ..errors import DataError, OptionError, check_choice, listing, unknown
from .arrays import Array
from .family import CategoricalFamily, Family, Label
from .fits import Fits, Penalty
from .sample import Sample
from .sets import Sets
from .source import Source, Term
from .variance import INDEPENDENT, ByRow, Robust, Variance
from .weights import WEIGHT_TYPES, check_weights, is_whole, weight_type_of


@dataclass(frozen=True, eq=False, kw_only=True, repr=False)
class Setup:
    """What is known of a model before it is fitted.

    Attributes
    ----------
    family, sample
        The likelihood and the rows, as a batch of one, with the user's own columns.
    source, part_sources
        The rows' origin, and the recipe for each block's design on new rows.
    outcome, categories
        The name of the outcome, and its categories by code.
    variance, penalty
        How the rows depend on each other, and the estimator if it is not maximum likelihood.
    notes
        Doubts and remarks that travel with every result.
    """

    family: Family
    sample: Sample
    source: Source
    part_sources: tuple[Source, ...] = ()
    outcome: str = "y"
    categories: tuple[Any, ...] = ()
    variance: Variance = INDEPENDENT
    penalty: Penalty | None = None
    notes: tuple[str, ...] = ()

    @property
    def sources(self) -> tuple[Source, ...]:
        return (self.source, *self.part_sources)

    @property
    def columns(self) -> tuple[str, ...]:
        """The names of the first block's columns."""
        return self.source.columns

    @cached_property
    def labels(self) -> list[Label]:
        """The equation, term and kind of each parameter."""
        return self.family.labels(self.categories, [source.columns for source in self.sources])

    @cached_property
    def terms(self) -> dict[str, Term]:
        """The terms of all blocks by name. Here `columns` are places among the parameters."""
        found: dict[str, Term] = {}
        places = self.family.chain(self.sample).coefficients(np.arange(len(self.labels))[None])  # type: ignore[arg-type]
        for source, own in zip(self.sources, places, strict=True):
            for term in source.terms:
                before = found[term.name].columns if term.name in found else ()
                at = own[0][:, list(term.columns)].ravel().tolist()
                found[term.name] = term._replace(columns=(*before, *at))
        return found

    @property
    def weight_type(self) -> str | None:
        """ "frequency", "sampling", or None without weights."""
        if self.sample.weights is None:
            return None
        return "sampling" if self.sample.sampling else "frequency"

    @property
    def splits_rows(self) -> bool:
        """Whether some row of counts holds both successes and failures."""
        return self.source.n_used < self.sample.n_rows

    def by_row(self) -> Variance:
        """The robust variance that keeps each row's successes and failures together."""
        return ByRow.of(np.unique(self.source.positions, return_inverse=True)[1])

    @property
    def setup(self) -> dict[str, Any]:
        """These fields, to build a problem or a model from."""
        return {field.name: getattr(self, field.name) for field in fields(Setup)}


class Problem(Setup):
    """A model and its data, being made ready to fit."""

    def keep(self, rows: np.ndarray) -> Self:
        """Keep, or repeat, the rows at these positions."""
        first, *rest = (replace(s, rows=s.positions[rows]) for s in self.sources)
        sample, variance = self.sample.rows(rows), self.variance.rows(rows)
        if sample.sampling and sample.weights is not None and sample.n_rows:
            n_units = first.n_used if sample.sets is None else len(sample.set_starts)
            mean = sample.weights[:, sample.set_starts].sum() / n_units
            sample = replace(sample, weights=sample.weights / mean)
        return replace(self, sample=sample, source=first, part_sources=(*rest,), variance=variance)

    def without(self, terms: Iterable[str], block: int | None = None) -> Self:
        """Leave out some terms, from one block or from all."""
        terms = [terms] if isinstance(terms, str) else list(terms)
        sources, designs = list(self.sources), list(self.sample.designs)
        known = [term.name for source in sources for term in source.terms]
        for name in terms:
            if name not in known:
                raise OptionError(unknown("term", name, known))
        for i in range(len(sources)) if block is None else [block]:
            gone = {j for term in sources[i].terms if term.name in terms for j in term.columns}
            if gone:
                kept = [j for j in range(designs[i].n_columns) if j not in gone]
                sources[i], designs[i] = sources[i].select(kept), designs[i].keep(kept)
        sample = self.sample.with_designs(designs)
        return replace(self, sample=sample, source=sources[0], part_sources=tuple(sources[1:]))

    def weighted(self, weights: Any, weight_type: str | None = None) -> Self:
        """Attach weights and drop the rows that have none. Sampling weights give robust errors."""
        check_choice("weight_type", weight_type, (*WEIGHT_TYPES, None))
        if weights is None:
            return self
        weights = check_weights(weights, self.sample.n_rows)
        sampling = weight_type_of(weights, weight_type) == "sampling"
        if sampling:
            own = weights[self.sample.set_starts]
            weights = weights / own[own > 0].mean()
        problem = replace(
            self,
            sample=replace(self.sample, weights=weights[None], sampling=sampling),
            variance=Robust() if sampling and self.variance.trusts_model else self.variance,
        )
        whole = weights.all() and not (sampling and self.splits_rows)
        problem = problem if whole else problem.keep(np.flatnonzero(weights))
        if sampling and self.variance.trusts_model and problem.splits_rows:
            return replace(problem, variance=problem.by_row())
        return problem

    def repeating(self, weights: Array) -> Self:
        """Note any weights that multiply rows of counts, which then hide their groups' sizes."""
        if np.isin(weights, (0, 1)).all():
            return self
        return replace(self, source=replace(self.source, repeated=True))

    def grouped(self, shares: Array, trials: Array, weight_type: str = "frequency") -> Self:
        """Split each row of a binary problem into its successes and its failures."""
        counts = np.column_stack([(1 - shares) * trials, shares * trials]).ravel()
        if weight_type == "frequency" and is_whole(counts):
            counts = np.rint(counts)
        cells = np.flatnonzero(counts)
        problem = self.keep(cells // 2)
        sample = replace(problem.sample, y=(cells % 2).astype(np.int8)[None])
        return replace(problem, sample=sample).weighted(counts[cells], weight_type)

    def fits(
        self, params: Array | None = None, sample: Sample | None = None, **traits: Any
    ) -> Fits:
        """This problem at some parameters, on its own columns or on working ones."""
        own: dict[str, Any] = {"variance": self.variance, "penalty": self.penalty}
        return Fits(self.family, sample or self.sample, params, **(own | traits))

    def check_categories(self, *, all_seen: bool = True) -> Array | None:
        """Count each category, refusing an outcome that has only one, or an empty one."""
        if not self.sample.n_rows:
            raise DataError("No rows are left to fit.")
        if not isinstance(self.family, CategoricalFamily):
            return None
        if self.sample.sets is not None:
            self._check_sets(Sets(self.sample.sets))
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

    def _check_sets(self, sets: Sets) -> None:
        """A set is one observation, so nothing may split it."""
        units = self.variance.units(self.sample)
        for what, values in (("weights", self.sample.weights), ("clusters", units)):
            if values is not None and (split := sets.sums(sets.varies(values)) > 0).any():
                raise DataError(
                    f"The {what} differ within {split.sum():,} sets, but a set is one observation. "
                    "Give all its rows the same value."
                )
        if sets.order is not None or sets.sums(sets.varies(self.sample.y)).min() == 0:
            raise DataError(
                "Some sets are out of order, or have lost every case or every other row. Keep "
                "or drop whole sets, or call pr.fit on the rows that you want."
            )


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
    counted = is_whole(trials) and is_whole(y * trials, 0.02 + 5e-4 * trials)
    return problem.grouped(
        y, trials, weight_type or ("frequency" if counted else weight_type_of(trials))
    )
