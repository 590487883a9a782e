"""What every family offers. `families/` has one file for each.

Linear predictors `eta` are (batch, equations, rows), the equations of all blocks in turn. The
ancillary parameters (batch, ancillary) are those that no design multiplies, such as cut-points.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import cached_property
from typing import Any, Literal, NamedTuple, Self

import numpy as np

from ..errors import OptionError
from .arrays import Array, row_blocks, total, triangle, weigh
from .chain import Chain, Derivatives, Second
from .design import Design
from .information import Inverse
from .links import Link
from .reasons import Lacks, Reason
from .sample import Sample


class Block(NamedTuple):
    """Parameters that share a design.

    `constant` says where an equation's constant is: in its "own" design; in the "cuts", which
    are then the ancillary parameters; or "none", as in an equation for the log of a scale.
    `ratio_name` is what exp(coefficient) is called in a block after the first, which has the
    family's. `refines_location` says that equal slopes in all its equations are a slope of the
    first block.
    """

    name: str = "location"
    n_equations: int = 1
    constant: Literal["own", "cuts", "none"] = "own"
    ratio_name: str | None = None
    refines_location: bool = False


class Label(NamedTuple):
    """A parameter's name. `kind` is "coefficient", "cut" or "scale"."""

    equation: Any
    term: str
    kind: str = "coefficient"


class Terms(NamedTuple):
    """Each row's unweighted log-likelihood and its derivatives, all (batch, rows).

    `scores` are in each linear predictor and then each ancillary parameter. `curvature` holds
    the negated second derivatives in the same order, as the upper triangle row by row.
    """

    loglik: Array
    scores: Sequence[Array]
    curvature: Sequence[Array]

    def bend(self, i: int, j: int) -> Array:
        """The curvature in two of the variables."""
        return self.curvature[triangle(len(self.scores))[i, j]]

    def with_second(self, score: Array, across: Sequence[Array], own: Array) -> "Terms":
        """Insert a variable after the first, given its curvature with each other and itself."""
        n, (first, *rest) = len(self.scores), self.curvature
        curvature = [first, across[0], *rest[: n - 1], own, *across[1:], *rest[n - 1 :]]
        return Terms(self.loglik, [self.scores[0], score, *self.scores[1:]], curvature)


class Weighted(NamedTuple):
    """A block of rows' weighted derivatives, ready for the chain rule.

    `value` is (batch,), `scores` (batch, equations, rows), and the gradient in the ancillary
    parameters (batch, ancillary).
    """

    value: Array
    scores: Array
    second: Second
    ancillary_gradient: Array | None = None


class Family(ABC):
    """The distribution of an outcome given its linear predictors.

    A family needs only `terms`, `mean`, `draw` and `guess`. The other methods have defaults, to
    override where it differs or can be quicker.
    """

    name: str
    link_name: str
    blocks: tuple[Block, ...] = (Block(),)
    n_ancillary = 0
    ancillary_names: tuple[str, ...] = ()
    concave = True
    """Whether the log-likelihood is concave in the parameters."""
    rough_terms: Callable[[Array, Array], tuple[Array, Array]] | None = None
    """For one equation: quick scores and curvatures in single precision, from y and -eta."""
    ratio_name: str | None = None
    """What the exponential of a coefficient is called, if it means anything."""
    traits: tuple[str, ...] = ()
    """Names beside its own that select its measures and tests. See `kinds`."""
    least_squares = False
    """Whether tests use t and F, and variances divide by the residual degrees of freedom."""
    fit_notes: tuple[str, ...] = ()
    """What a reader of the measures of fit should know, such as which null they use."""

    # What it is

    @classmethod
    def create(cls, link: str | None, n_categories: int, base: int, **options: Any) -> Self:
        """Build the family from the options of `fit`."""
        return cls(**options).with_only_link(link)

    def with_only_link(self, link: str | None) -> Self:
        if link not in (None, self.link_name):
            raise OptionError(
                f"The {self.name} family has only the {self.link_name} link, not {link!r}. "
                "Leave link out."
            )
        return self

    @property
    def title(self) -> str:
        return self.name.replace("_", " ").capitalize()

    @property
    def kinds(self) -> tuple[str, ...]:
        """The names that select its measures and tests: its own, its `traits`, and "any"."""
        return (self.name, *self.traits, "any")

    @property
    def lacks(self) -> Lacks:
        """What no fit of this family can offer."""
        return {}

    @property
    def takes_firth(self) -> bool:
        """Whether Firth's penalty gives it finite estimates."""
        return False

    @cached_property
    def n_equations(self) -> int:
        return sum(block.n_equations for block in self.blocks)

    @property
    def has_intercept(self) -> bool:
        """Whether the first block's design holds its own constant."""
        return self.blocks[0].constant == "own"

    def describe(self, categories: Sequence[Any]) -> str:
        """How the outcome is coded, in a few words for a heading."""
        return ""

    def equation_labels(self, categories: Sequence[Any]) -> tuple[Any, ...]:
        """A label for each linear predictor; None where there is only the one."""
        if len(self.blocks) == 1:
            return (None,)
        return tuple(block.name for block in self.blocks)

    def labels(self, categories: Sequence[Any], columns: Sequence[Sequence[str]]) -> list[Label]:
        """Name each parameter, given the columns of each block."""
        blocks = zip(self.blocks, columns, strict=True)
        own = [names for block, names in blocks for _ in range(block.n_equations)]
        equations = zip(self.equation_labels(categories), own, strict=True)
        slopes = [Label(equation, name) for equation, names in equations for name in names]
        return slopes + self.ancillary_labels(categories)

    def ancillary_labels(self, categories: Sequence[Any]) -> list[Label]:
        return [Label(None, name, "scale") for name in self.ancillary_names]

    def nests(self, other: "Family") -> Literal["inside", "boundary"] | None:
        """Whether `other` is a special case of this family, and if so where it lies."""
        return "inside" if other == self else None

    @property
    def in_the_limit(self) -> "Family | None":
        """The family that it becomes as its further blocks run to infinity, where no χ² holds."""
        return None

    def why_at_limit(self, sample: Sample, params: Array) -> str:
        """A clause for the user, if a single fit has become the family `in_the_limit`."""
        return ""

    def at_limit(self, y: Array) -> np.ndarray:
        """Which values of a continuous outcome have a probability, where others have a density."""
        return np.zeros(y.shape, dtype=bool)

    def check_outcome(self, y: Array, name: str) -> None:
        """Refuse values of a measured outcome that the family cannot have."""
        return None

    def check_estimable(self, y: Array, name: str) -> None:
        """Refuse possible values that are too alike to estimate the family from."""
        return None

    def check_means(self, means: Array) -> None:
        """Warn of predictions (outcomes, rows) that are not what they should be."""
        return None

    def advice(self, sample: Sample, params: Array) -> str:
        """What to try when a single fit's climb ended at `params` (1, k), short of a maximum."""
        return (
            "Look for extreme values among the predictors and the offset, or for an outcome that "
            "the predictors give exactly."
        )

    def scale_vanished(self, sample: Sample, params: Array) -> bool:
        """Whether a single fit's last parameter is the log of a dispersion that has reached 0."""
        return False

    def remarks(self, sample: Sample, params: Array) -> list[str]:
        """What a reader should know of a single fit's estimates (1, k)."""
        return []

    # New rows

    @property
    def reads(self) -> tuple[str, ...]:
        """The columns of the data that `complete` needs, beside the formulas' variables."""
        return ()

    def complete(self, sample: Sample, data: Any) -> Sample:
        """Give new rows, in their own order, the sets and the side data that `mean` needs."""
        return sample

    def gather(self, problem: Any) -> Any:
        """Check a `Problem` whose sample is `complete`, and order its rows for the likelihood."""
        return problem

    # Parameters

    def chain(self, sample: Sample) -> Chain:
        return Chain(sample.designs, [block.n_equations for block in self.blocks])

    def n_params(self, *n_columns: int) -> int:
        """The number of parameters, given the columns of each block."""
        sizes = zip(self.blocks, n_columns, strict=True)
        return sum(block.n_equations * p for block, p in sizes) + self.n_ancillary

    def ancillary(self, params: Array) -> Array:
        return params[:, params.shape[1] - self.n_ancillary :]

    def stepped(self, ancillary: Array, steps: Array) -> Array:
        """Move ancillary parameters (ancillary,) by normal steps (draws, ancillary), in bounds."""
        return ancillary + steps

    def split(self, params: Array) -> tuple[Array, Array]:
        """A one-block family's coefficients (batch, equations, columns) and ancillary part.

        For any family, use ``chain(sample).coefficients`` and `ancillary`.
        """
        (block,), edge = self.blocks, params.shape[1] - self.n_ancillary
        shape = (len(params), block.n_equations, edge // block.n_equations)
        return params[:, :edge].reshape(shape), params[:, edge:]

    def predictors(self, sample: Sample, params: Array) -> Array:
        """The linear predictors, with the offset and any absorbed effects in the first block."""
        eta = self.chain(sample).times(params)
        for shift in (sample.offset, sample.effects):
            if shift is not None:
                if len(shift) > len(eta):
                    eta = np.repeat(eta, len(shift), axis=0)
                eta[:, : self.blocks[0].n_equations] += shift[:, None, :]
        return eta

    def start(self, sample: Sample) -> Array:
        """Starting values: flat slopes, and the null's intercepts where a design leads with one."""
        guess, first = self.guess(sample), 0
        params = np.zeros((sample.batch, self.n_params(*(d.n_columns for d in sample.designs))))
        self.ancillary(params)[:] = self.ancillary(guess)
        shift = 0.0 if sample.offset is None else sample.offset.mean(axis=-1, keepdims=True)
        coefficients = self.chain(sample).coefficients(params)
        for block, design, own in zip(self.blocks, sample.designs, coefficients, strict=True):
            if block.constant == "cuts":
                self.ancillary(params)[:] += shift
            elif block.constant == "own":
                intercepts = guess[:, first : (first := first + block.n_equations)]
                if design.leads_with_constant:
                    own[:, :, 0] = intercepts - shift
            shift = 0.0
        return params

    def other_starts(self, sample: Sample, inverse: Inverse) -> list[Array]:
        """Starts (1, k) that may lead to a higher maximum than the one with this covariance."""
        return []

    @property
    def null_family(self) -> "Family":
        """The family that is fitted to the `null_sample`."""
        return self

    def null_sample(self, sample: Sample) -> Sample:
        """The same rows, weights and offset, with nothing but intercepts or cut-points."""
        designs = [Design.constant(sample.n_rows, b.constant == "own") for b in self.blocks]
        return replace(sample, absorbed=(), effects=None).with_designs(designs)

    @abstractmethod
    def guess(self, sample: Sample) -> Array:
        """Parameters near the null's maximum, ignoring any offset."""

    # The likelihood

    @abstractmethod
    def terms(self, sample: Sample, eta: Array, ancillary: Array) -> Terms:
        """Each row's log-likelihood and derivatives. Sets spread theirs over their rows."""

    def loglik(self, sample: Sample, eta: Array, ancillary: Array) -> Array:
        """Each row's unweighted log-likelihood: (batch, rows)."""
        return self.terms(sample, eta, ancillary).loglik

    def row_scores(self, sample: Sample, eta: Array, ancillary: Array) -> Array:
        """Each row's unweighted gradient: (batch, equations + ancillary, rows)."""
        return _stack(self.terms(sample, eta, ancillary).scores)

    def weighted(self, sample: Sample, eta: Array, ancillary: Array) -> Weighted:
        """The `terms` of a block of rows, weighted and arranged."""
        loglik, scores, curvature = self.terms(sample, eta, ancillary)
        weights, m, packed = sample.weights, self.n_equations, triangle(len(scores))

        def gather(places: np.ndarray) -> Array:
            values = weigh(_stack([curvature[at] for at in places.ravel()], loglik), weights)
            return values.reshape(len(values), *places.shape, sample.n_rows)

        value, first = total(loglik, weights), weigh(_stack(scores, loglik), weights)
        among = gather(np.unique(packed[:m, :m]))
        if not self.n_ancillary:
            return Weighted(value, first, Second(among))
        second = Second(among, gather(packed[:m, m:]), gather(packed[m:, m:]).sum(axis=-1))
        return Weighted(value, first[:, :m], second, first[:, m:].sum(axis=-1))

    def derivatives(self, sample: Sample, params: Array) -> Derivatives:
        """Sum the log-likelihood and its derivatives in the parameters over one block of rows.

        With a large factor the information is an `Arrow`. A family whose rows are tied to each
        other, as in a set, overrides this.
        """
        chain = self.chain(sample)
        rows = self.weighted(sample, self.predictors(sample, params), self.ancillary(params))
        gradient = chain.project(rows.scores)
        if rows.ancillary_gradient is not None:
            gradient = np.concatenate([gradient, rows.ancillary_gradient], axis=1)
        return Derivatives(rows.value, gradient, chain.information(rows.second))  # type: ignore[arg-type]

    # The outcome

    @abstractmethod
    def mean(self, eta: Array, ancillary: Array, sample: Sample | None = None) -> Array:
        """Probabilities (batch, categories, rows), or the expected outcome (batch, 1, rows).

        Only a family whose unit is a set needs the `sample`.
        """

    @abstractmethod
    def draw(
        self, eta: Array, ancillary: Array, rng: np.random.Generator, sample: Sample | None = None
    ) -> np.ndarray:
        """Draw one outcome a row: (batch, rows)."""

    def error_variance(self, ancillary: Array) -> Array | float:
        """The variance of the latent error: a number, or (batch, 1)."""
        return np.nan


class CategoricalFamily(Family):
    """A family whose outcome is one of `n_categories` codes."""

    link: Link
    n_categories: int
    ordered = False
    """Whether the categories have an order."""
    has_base = False
    """Whether each equation sets one category against the `base`, as `contrasts` can change."""
    base = 0

    @property
    def link_name(self) -> str:  # type: ignore[override]
        return self.link.name

    @property
    def title(self) -> str:
        return f"{super().title} {self.link.name}"

    @property
    def kinds(self) -> tuple[str, ...]:
        return (*super().kinds, "categorical", "discrete")

    @property
    def concave(self) -> bool:  # type: ignore[override]
        return self.link.log_concave

    @property
    def lacks(self) -> Lacks:
        if np.isnan(self.link.variance):
            why = f"the {self.link.name} link's latent error has no variance"
            return {"latent": Reason("link", why)}
        return {}

    @property
    def takes_firth(self) -> bool:
        return len(self.blocks) == 1 and "categorical" in self.kinds

    def error_variance(self, ancillary: Array) -> float:
        return self.link.variance

    def event_probability(self, eta: Array, ancillary: Array, sample: Sample) -> Array:
        """The probability (batch, rows) of the second of two categories."""
        return self.mean(eta, ancillary, sample)[:, 1]

    def margins(self) -> Array | None:
        """For each category, the mixes of (eta, ancillary) whose rise makes it likelier.

        Separation is a direction that raises some of these and lowers none. The shape is
        (categories, margins, equations + ancillary); None if the family has no such mixes.
        """
        return None

    def bias_scores(self, eta: Array, ancillary: Array, noise: Second) -> Array:
        """Each row's part in the score whose Newton step removes the estimates' leading bias.

        Noise in the estimates bends the fitted probabilities by d = ½ tr(C ∂²π). The estimates
        lean the other way, by the information's inverse times Σ d ∂π / π (Cordeiro and
        McCullagh 1991; Kosmidis and Firth 2009). The shape is that of `row_scores`.
        """
        raise NotImplementedError

    def indicators(self, y: np.ndarray) -> np.ndarray:
        """Which category each row has: (batch, categories, rows)."""
        return y[:, None, :] == np.arange(self.n_categories, dtype=y.dtype)[:, None]

    def counts(self, sample: Sample) -> Array:
        """The weighted number of rows in each category: (batch, categories)."""
        y, weights, counts = sample.y, sample.weights, np.zeros(1)
        for rows in row_blocks(sample.n_rows, self.n_categories // 8):
            some = None if weights is None else weights[:, rows]
            counts = counts + total(self.indicators(y[:, rows]), some)
        return counts

    def shares(self, sample: Sample) -> Array:
        """Each category's share, kept off zero so that it can start a fit."""
        counts = self.counts(sample)
        counts = counts + 1e-12 * counts.sum(axis=1, keepdims=True) + 1e-300
        return counts / counts.sum(axis=1, keepdims=True)

    def null_is_shares(self, sample: Sample) -> bool:
        """Whether the null gives every row the categories' shares."""
        return sample.offset is None and sample.sets is None

    def draw(
        self, eta: Array, ancillary: Array, rng: np.random.Generator, sample: Sample | None = None
    ) -> np.ndarray:
        below = self.mean(eta, ancillary, sample)[:, :-1].cumsum(axis=1)
        return (rng.random((len(below), 1, below.shape[-1])) >= below).sum(axis=1)


def _stack(rows: Sequence[Array], *like: Array) -> Array:
    """Stack arrays that broadcast to (batch, rows) along a new second axis."""
    rows = np.broadcast_arrays(*like, *rows)[len(like) :]
    return rows[0][:, None] if len(rows) == 1 else np.stack(rows, axis=1)
