"""The conditional logit for matched sets, with the exact likelihood."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any, Literal, Self

import numpy as np
import pandas as pd

from ..core.arrays import Array, total, weigh
from ..core.chain import Derivatives
from ..core.design import Design
from ..core.family import Block, CategoricalFamily, Family, Terms
from ..core.frames import as_frame, is_frame
from ..core.links import LINKS
from ..core.reasons import Lacks, Reason
from ..core.sample import Sample
from ..core.sets import Sets
from ..errors import DataError, listing
from .registry import register_family
from .subsets import subsets, tilted

if TYPE_CHECKING:
    from ..core.problem import Problem

_HUGE = 100.0  # a difference in log-odds within a set
_DETERMINED = 1e-10  # the share of a column's variation within sets that earlier columns leave


def in_sets(problem: "Problem", groups: pd.Series) -> "Problem":
    """Gather the rows into sets, and keep the columns that those can tell apart."""
    family: Any = replace(problem.family, groups=column_name(problem, groups))  # type: ignore[type-var]
    sample = replace(problem.sample, sets=pd.factorize(groups)[0])
    return _identified(family.gather(replace(problem, family=family, sample=sample)))


@register_family(when=["groups"], columns=["groups"], arrange=in_sets)
@dataclass(frozen=True)
class Conditional(CategoricalFamily):
    """Which rows of each set are its cases, given how many are.

    `groups` is the column that names the sets, if a column does. A row's `mean` is its
    probability of being a case, given the sample's number of them in its set, or else one.
    """

    groups: str | None = field(default=None, compare=False, kw_only=True)

    name, ratio_name = "conditional", "odds ratios"
    link, n_categories = LINKS["logit"], 2
    blocks = (Block(constant="none"),)
    silence = "whose outcome does not vary"
    fit_notes = (
        "N counts sets. In the null, all rows of a set are equally likely to be cases. Cox-Snell "
        "and Nagelkerke are per set, so large sets push them towards 1 even if each row is "
        "predicted poorly. McFadden does not depend on N.",
    )

    @classmethod
    def create(cls, link: str | None, n_categories: int, base: int, **options: Any) -> Self:
        return cls(**options).with_only_link(link)

    @property
    def kinds(self) -> tuple[str, ...]:
        """Not "categorical", whose measures and tests take each row for an observation."""
        return (self.name, *self.traits, "discrete", "any")

    @property
    def lacks(self) -> Lacks:
        why = Reason("sets", "only the differences within a set are estimated")
        return {"latent": why}

    def describe(self, categories: Sequence[Any]) -> str:
        return f"case: {categories[1]}" + (f", within {self.groups}" if self.groups else "")

    def nests(self, other: Family) -> Literal["inside", "boundary"] | None:
        return "inside" if other in (self, Conditional()) else None

    # The rows

    @property
    def reads(self) -> tuple[str, ...]:
        return (self.groups,) if self.groups else ()

    def complete(self, sample: Sample, data: Any) -> Sample:
        return replace(sample, sets=pd.factorize(new_column(data, self.groups, "groups"))[0])

    def gather(self, problem: "Problem") -> "Problem":
        """Order the rows by set, leaving out the sets that say nothing."""
        sets = sets_of(problem.sample)
        silent = self.silent_sets(problem, sets)
        if silent.all():
            raise DataError(
                f"No set has both values of {problem.outcome!r}, so there is nothing to compare. "
                "groups= must name the sets, and each needs at least two rows."
            )
        if not silent.any():
            return problem if sets.order is None else problem.keep(sets.order)
        rows = np.arange(problem.sample.n_rows) if sets.order is None else sets.order
        problem = problem.keep(rows[~silent[sets.codes[rows]]])
        cause = {f"in {silent.sum():,} sets {self.silence}": sets.sizes[silent].sum()}
        left_out = {**problem.source.left_out, **cause}
        return replace(problem, source=replace(problem.source, left_out=left_out))

    def silent_sets(self, problem: "Problem", sets: Sets) -> np.ndarray:
        cases = sets.sums(problem.sample.y[0])
        return (cases == 0) | (cases == sets.sizes)

    def utility(self, sample: Sample, eta: Array) -> Array:
        """Each row's log-odds (batch, rows), up to a constant for its set."""
        return eta[:, 0]

    def utility_design(self, sample: Sample) -> Design:
        """The design of the `utility`, with a column for each coefficient."""
        return sample.design

    # The likelihood

    def guess(self, sample: Sample) -> Array:
        return np.zeros((1, self.n_equations - 1))

    def terms(self, sample: Sample, eta: Array, ancillary: Array) -> Terms:
        """A set's rows are tied, so they have no curvature of their own. See `derivatives`."""
        sets, utility, y = sets_of(sample), self.utility(sample, eta), sample.y
        if _one_case_each(sets, y):
            chances, log_sums = sets.softmax(utility)
            loglik = sets.sums(utility * y) - log_sums
        else:
            loglik, chances, *_ = subsets(sets, utility, y)
        return Terms(sets.spread(loglik / sets.sizes), [y - chances], [])

    def derivatives(self, sample: Sample, params: Array) -> Derivatives:
        """The information is the covariance of the cases' summed columns."""
        sets, whole, y = sets_of(sample), self.utility_design(sample), sample.y
        weights = None if sample.weights is None else sample.weights[:, sets.firsts]
        single = _one_case_each(sets, y)
        # Measuring from a row of the set, and best from its case, keeps the variances' digits.
        origin = np.flatnonzero(y[0] != 0) if single and len(y) == 1 else sets.firsts
        design, utility = _measured_from(origin, sets, whole, params, sample.offset)
        if not single and np.abs(utility).max() > _HUGE:
            # A row whose outcome is certain adds nothing to the variances but rounding error.
            doubtful = (tilted(sets, utility, sets.sums(y))[0] * (2.0 * y - 1) < 40).any(axis=0)
            origin = sets.reduce(np.maximum, np.arange(sample.n_rows) * doubtful)
            design, utility = _measured_from(origin, sets, whole, params, sample.offset)
            design = replace(design, numbers=design.numbers * doubtful)
        if single:
            chances, log_sums = sets.softmax(utility)
            loglik, own, pairs = sets.sums(utility * y) - log_sums, chances, np.zeros(1)
        else:
            loglik, chances, own, pairs = _several(sets, design, utility, y, weights)
        means = sets.project(design, chances)
        squares = design.gram(weigh(own, sample.weights)[:, None])[:, 0]
        gradient = design.project(weigh(y - chances, sample.weights)[:, None])[:, 0]
        information = squares + pairs - weigh(means, weights) @ means.mT
        return Derivatives(total(loglik, weights), gradient, information)

    # The outcome

    def chances(self, sample: Sample, eta: Array, ancillary: Array) -> Array:
        """Each row's probability (batch, rows) of being a case."""
        sets, utility = sets_of(sample), self.utility(sample, eta)
        single, several = sets.softmax(utility)[0], sets.sums(sample.y) > 1
        if not several.any():
            return single
        exact = np.clip(subsets(sets, utility, sample.y).chances, 0, 1)
        return np.where(sets.spread(several), exact, single)

    def mean(self, eta: Array, ancillary: Array, sample: Sample | None = None) -> Array:
        if sample is None or sample.sets is None:
            raise DataError(f"{self.title} predicts only for whole sets of rows.")
        chances = self.chances(sample, eta, ancillary)
        return np.stack([1 - chances, chances], axis=1)

    def draw(
        self, eta: Array, ancillary: Array, rng: np.random.Generator, sample: Sample | None = None
    ) -> np.ndarray:
        """Draw as many cases in each set as the `sample` has, and at least one."""
        assert sample is not None
        sets = sets_of(sample)
        cases = np.maximum(sets.sums(sample.y), 1)
        if (cases == 1).all():
            chances = self.chances(sample, eta, ancillary)
            race = chances / rng.standard_exponential(chances.shape)
            return (race == sets.spread(sets.reduce(np.maximum, race))).view(np.int8)
        p = tilted(sets, self.utility(sample, eta), cases)[1]
        y = np.zeros(p.shape, dtype=bool)
        while (wrong := sets.sums(y) != cases).any():
            y = np.where(sets.spread(wrong), rng.random(p.shape) < p, y)
        return y.view(np.int8)


def sets_of(sample: Sample) -> Sets:
    assert sample.sets is not None
    return Sets(sample.sets)


def column_name(problem: "Problem", values: pd.Series) -> str | None:
    """The name of the data's column that these values of the rows in use come from, if any."""
    frame, name = problem.source.frame, values.name
    return name if isinstance(name, str) and frame is not None and name in frame.columns else None


def new_column(data: Any, name: str | None, option: str) -> pd.Series:
    if name is None:
        raise DataError(f"New rows need {option}= to name a column. Fit the model with one.")
    if not is_frame(data) or name not in as_frame(data).columns:
        raise DataError(f"The new data lack {name!r}, which the model uses.")
    values = as_frame(data)[name]
    if values.isna().any():
        raise DataError(f"{name!r} has missing values in the new data. Drop those rows.")
    return values


def _one_case_each(sets: Sets, y: np.ndarray) -> bool:
    return bool((sets.sums(y) == 1).all())


def _measured_from(
    origin: np.ndarray, sets: Sets, design: Design, params: Array, offset: Array | None
) -> tuple[Design, Array]:
    """The design less one row of each set, and the utilities that it gives."""
    numbers = sets.spread(design.numbers.take(origin, axis=-1))
    design = replace(design, numbers=np.subtract(design.numbers, numbers, out=numbers))
    utility = design.times(params[:, None])[:, 0]
    return design, utility if offset is None else utility + offset


def _several(
    sets: Sets, design: Design, utility: Array, y: np.ndarray, weights: Array | None
) -> tuple[Array, Array, Array, Array]:
    """The log-likelihoods and the chances; then the summed columns' second moment, in two parts.

    The first is a weight for each row's own outer product. The second, a matrix, pairs each row
    with every row of its set.
    """
    loglik, chances, mix, waves = subsets(sets, utility, y)
    own, pairs = chances - (sets.spread(mix) * waves**2).real.sum(axis=1), np.zeros(1)
    for wave, share in zip(waves.swapaxes(0, 1), weigh(mix, weights).swapaxes(0, 1), strict=True):
        sums = sets.project(design, wave.real) + 1j * sets.project(design, wave.imag)
        pairs = pairs + (sums * share[:, None] @ sums.mT).real
    return loglik, chances, own, pairs


def _identified(problem: "Problem") -> "Problem":
    """Refuse terms that no set varies in. Drop single columns that others determine within sets."""
    family, source, p = problem.family, problem.source, problem.sample.n_columns
    assert isinstance(family, Conditional)
    within: Any = 0.0
    for block in problem.sample.blocks(8):
        sets, design = sets_of(block), family.utility_design(block)
        origins = sets.spread(design.numbers.take(sets.firsts, axis=-1))
        design = replace(design, numbers=design.numbers - origins)
        means = sets.project(design, shares := sets.spread(1 / sets.sizes[None]))[0]
        squares = design.gram(shares[None])[0, 0]
        within = within + np.stack([squares - means @ means.T, squares])
    left, size = within[0], np.diag(within[1])
    flat = np.diag(left) <= _DETERMINED * size
    if fixed := [term.name for term in source.terms if flat[list(term.columns)].all()]:
        raise DataError(
            f"No set varies in {listing(fixed)}, so the effect cancels from the likelihood. Drop "
            "it, or interact it with a predictor that varies within sets. In a choice model, the "
            "chooser's traits go in case_specific=, with alternative=."
        )
    kept = np.ones(len(left), dtype=bool)
    for j in np.roll(np.arange(len(left)), -p):  # the alternatives' own columns come first
        kept[j] = left[j, j] > _DETERMINED * size[j]
        if kept[j]:
            left -= np.outer(left[j], left[j] / left[j, j])
    if kept[:p].all():
        return problem
    names = listing(source.columns[j] for j in np.flatnonzero(~kept[:p]))
    columns = np.flatnonzero(kept[:p]).tolist()
    return replace(
        problem,
        source=source.select(columns),
        sample=replace(problem.sample, design=problem.sample.design.keep(columns)),
        notes=(*problem.notes, f"Collinear with other columns within sets, and left out: {names}."),
    )
