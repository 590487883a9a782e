"""McFadden's discrete choice: each chooser picks one of the alternatives on offer."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any, Literal, Self

import numpy as np
import pandas as pd

from ..core.arrays import Array, Indices
from ..core.design import FEW_LEVELS, Design, Factor
from ..core.family import Block, Family, Terms
from ..core.frames import category_code, find_category, plain, value_labels
from ..core.sample import Sample
from ..core.sets import Sets
from ..errors import DataError, listing
from .conditional import Conditional, column_name, in_sets, new_column
from .registry import register_family

if TYPE_CHECKING:
    from ..core.problem import Problem

MOST_ALTERNATIVES = 200


def with_alternatives(problem: "Problem", groups: pd.Series, alternative: pd.Series) -> "Problem":
    """Code the alternatives, and gather each chooser's rows."""
    codes, found = pd.factorize(alternative, sort=True)
    if not 2 <= len(found) <= MOST_ALTERNATIVES:
        raise DataError(
            f"alternative= names {len(found):,} alternatives, and a choice model takes from 2 to "
            f"{MOST_ALTERNATIVES}. Without alternative=, any number is fitted with no constants."
        )
    family: Any = problem.family
    name = column_name(problem, alternative)
    family = family.among(tuple(map(plain, found)), value_labels(problem.source.frame, name))
    sample = replace(problem.sample, side={"alternative": codes[None]})
    family = replace(family, alternative=name)
    return in_sets(replace(problem, family=family, sample=sample), groups)


CHOICE_OPTIONS: dict[str, Any] = {
    "formulas": ["case_specific"],
    "columns": ["groups", "alternative"],
    "arrange": with_alternatives,
}


@register_family("conditional", when=["groups", "alternative"], settings=["base"], **CHOICE_OPTIONS)
@dataclass(frozen=True)
class Choice(Conditional):
    """The utility has the alternative's attributes, and its own equation in the chooser's traits.

    The side data "alternative" holds each row's place in `alternatives`, and `alternative` names
    the column that it came from.
    """

    alternatives: tuple[Any, ...] = (0, 1, 2, 3)
    base_alternative: Any = 0
    alternative: str | None = field(default=None, compare=False, kw_only=True)

    name, title, traits = "choice", "Conditional logit", ("conditional",)
    silence = "with no chosen row, or with only one alternative"
    fit_notes = (
        "N counts choosers. The null has the alternatives' constants, except in the measures "
        "against equal shares.",
    )

    @classmethod
    def create(cls, link: str | None, n_categories: int, base: int, **options: Any) -> Self:
        options.setdefault("base_alternative", None)
        return super().create(link, n_categories, base, **options)

    def among(self, alternatives: tuple[Any, ...], labels: Any = None) -> Self:
        """The family for the alternatives that the data hold."""
        base = alternatives[0] if self.base_alternative is None else self.base_alternative
        at = category_code(base, alternatives, "base alternative", labels)
        return replace(self, alternatives=alternatives, base_alternative=alternatives[at])

    @property
    def blocks(self) -> tuple[Block, ...]:  # type: ignore[override]
        own = Block("case_specific", len(self.alternatives) - 1, ratio_name=self.ratio_name)
        return (Block(constant="none"), own)

    def describe(self, categories: Sequence[Any]) -> str:
        count, base = len(self.alternatives), self.base_alternative
        return f"chosen: {categories[1]}; {count} alternatives, base: {base}"

    def equation_labels(self, categories: Sequence[Any]) -> tuple[Any, ...]:
        return ("attributes", *(a for a in self.alternatives if a != self.base_alternative))

    def nests(self, other: Family) -> Literal["inside", "boundary"] | None:
        same = type(other) is Choice and set(other.alternatives) == set(self.alternatives)
        return "inside" if same else super().nests(other)

    # The rows

    @property
    def reads(self) -> tuple[str, ...]:
        return (*super().reads, self.alternative) if self.alternative else super().reads

    def complete(self, sample: Sample, data: Any) -> Sample:
        codes, found = pd.factorize(new_column(data, self.alternative, "alternative"))
        labels = value_labels(data, self.alternative) if isinstance(data, pd.DataFrame) else None
        places = [find_category(value, self.alternatives, labels) for value in found]
        if None in places:
            new = listing(value for value, at in zip(found, places, strict=True) if at is None)
            raise DataError(f"The model has no constant for the alternative {new}. Drop its rows.")
        side = {"alternative": np.array(places)[codes][None]}
        sample = replace(super().complete(sample, data), side=side)
        choosers = new_column(data, self.groups, "groups").to_numpy()
        self._check_offers(sample, choosers)
        assert sample.sets is not None
        sets = Sets(sample.sets)
        if (mixed := sets.sums(sets.varies(sample.parts[0].dense()[0]).sum(axis=0)) > 0).any():
            raise DataError(
                f"{_choosers(sets.firsts[mixed], choosers)} a trait in case_specific= that varies "
                "between the alternatives. Give it one value in all the rows of a chooser."
            )
        return sample

    def silent_sets(self, problem: "Problem", sets: Sets) -> np.ndarray:
        """Choosers with one alternative, or whose choice was among the rows left out."""
        sample, source = problem.sample, problem.source
        chosen, labels, lost = sets.sums(sample.y[0]), None, np.zeros(len(sets), dtype=bool)
        if self.groups and source.frame is not None:
            given = source.frame[self.groups]
            labels = given.array.take(source.positions) if source.rows is not None else given.array
            if not chosen.all():
                absent = np.setdiff1d(np.arange(source.n_given), source.positions)
                lost = pd.Series(labels[sets.firsts]).isin(given.iloc[absent]).to_numpy()
        self._check_offers(sample, labels)
        for wrong, what in (
            (chosen > 1, "more than one choice"),
            ((chosen == 0) & ~lost, "no choice"),
        ):
            if wrong.any():
                raise DataError(
                    f"{_choosers(sets.firsts[wrong], labels)} {what}: {problem.outcome!r} must be "
                    f"{problem.categories[1]!r} in exactly one row of each. Check the data, and "
                    "that groups= names one choice occasion."
                )
        varying = sets.varies(sample.parts[0].dense()[0]).any(axis=1)
        if varying.any():
            names = listing(np.compress(varying, problem.part_sources[0].columns))
            raise DataError(
                f"case_specific= is for the chooser's traits, but {names} varies between one "
                "chooser's rows. Put it in the formula; times the alternative, it has a slope "
                "for each."
            )
        return (chosen == 0) | (sets.sizes == 1)

    def _check_offers(self, sample: Sample, labels: Any) -> None:
        assert sample.sets is not None
        offers = Sets(sample.sets * len(self.alternatives) + sample.side["alternative"][0])
        if len(offers) < sample.n_rows:
            rows = offers.firsts[offers.sizes > 1]
            twice = self.alternatives[sample.side["alternative"][0, rows[0]]]
            rows = rows[np.unique(sample.sets[rows], return_index=True)[1]]
            raise DataError(
                f"{_choosers(rows, labels)} an alternative listed twice, such as {twice!r}. "
                "Keep one row for each. If people chose several times, groups= must name the "
                "occasion, and cluster= the person."
            )

    # The utility

    def equations_of(self, sample: Sample) -> Indices:
        """Each row's place among the alternatives' equations; the base comes after them."""
        codes = np.arange(len(self.alternatives))
        base = self.alternatives.index(self.base_alternative)
        return np.where(codes == base, codes[-1], codes - (codes > base))[
            sample.side["alternative"][0]
        ]

    def utility(self, sample: Sample, eta: Array) -> Array:
        own = self.equations_of(sample) + 1
        picked = eta[:, own % eta.shape[1], np.arange(len(own))]
        return eta[:, 0] + np.where(own < eta.shape[1], picked, 0)

    def utility_design(self, sample: Sample) -> Design:
        first, traits = sample.design, sample.parts[0].dense()
        own, (batch, q, n) = Factor(self.equations_of(sample), self.n_equations - 1), traits.shape
        if own.n_columns <= FEW_LEVELS or batch > 1:
            return first.plus((own.dense()[:, None] * traits[:, None]).reshape(batch, -1, n))
        places = first.n_columns + np.arange(q * own.n_columns).reshape(q, -1).T.ravel()
        factors = (*first.factors, *(replace(own, values=values) for values in traits[0]))
        return Design(first.numbers, factors, np.append(first.places, places))

    def guess(self, sample: Sample) -> Array:
        """From how often each alternative is chosen where it is offered."""
        own = Factor(self.equations_of(sample), self.n_equations)
        weights = np.ones((1, sample.n_rows)) if sample.weights is None else sample.weights
        logs = np.log((own.project(weights * sample.y) + 0.5) / (own.project(weights) + 1))
        return logs[:, :-1] - logs[:, -1:]

    def terms(self, sample: Sample, eta: Array, ancillary: Array) -> Terms:
        return self.by_equation(sample, super().terms(sample, eta, ancillary))

    def by_equation(self, sample: Sample, terms: Terms) -> Terms:
        """Pass the score in the utility on to the equation of each row's alternative."""
        own, (first, *rest) = self.equations_of(sample), terms.scores
        others = [first * (own == j) for j in range(self.n_equations - 1)]
        return terms._replace(scores=[first, *others, *rest])


def _choosers(rows: Indices, labels: Any) -> str:
    """The start of a sentence on the choosers of these rows."""
    named = "" if labels is None else f" ({listing(labels[rows], 3)})"
    return f"1 chooser{named} has" if len(rows) == 1 else f"{len(rows):,} choosers{named} have"
