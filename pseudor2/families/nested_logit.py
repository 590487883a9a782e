"""The nested logit (McFadden 1978), in which the alternatives of a nest are closer substitutes."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any, Literal, NamedTuple, Self, cast

import numpy as np

from ..core.arrays import Array, Indices, total, weigh
from ..core.chain import Derivatives
from ..core.family import Family, Terms
from ..core.frames import category_code
from ..core.sample import Sample
from ..core.sets import Sets
from ..core.solver import solve
from ..errors import ModelError, OptionError, check_choice, listing
from .choice import CHOICE_OPTIONS, Choice
from .conditional import sets_of
from .registry import register_family

if TYPE_CHECKING:
    from ..core.problem import Problem


class _Tree(NamedTuple):
    """The two steps of a choice. A branch is one chooser's rows in one nest.

    Attributes
    ----------
    branches, choosers : the rows by branch, and the branches by chooser.
    member : (lambdas, branches) which lambda each branch has, if any.
    scaled, within : (batch, rows) the utility over lambda, and the probability given the branch.
    lambdas, inclusive, upper : (batch, branches) the last being the branch's probability.
    log_sums : (batch, choosers)
    """

    branches: Sets
    choosers: Sets
    member: Array
    scaled: Array
    within: Array
    lambdas: Array
    inclusive: Array
    upper: Array
    log_sums: Array

    def slopes(self, y: np.ndarray) -> tuple[Array, Array, Array]:
        """The choosers' log-likelihoods, and their slopes in lambda · inclusive and in `scaled`."""
        taken = self.branches.sums(y)
        loglik = self.branches.sums(y * self.scaled) + taken * (self.lambdas - 1) * self.inclusive
        by_nest = taken - self.upper
        by_inclusive = by_nest * self.lambdas - taken
        by_scaled = y + self.branches.spread(by_inclusive) * self.within
        return self.choosers.sums(loglik) - self.log_sums, by_nest, by_scaled


def _in_nests(problem: "Problem", **columns: Any) -> "Problem":
    problem = CHOICE_OPTIONS["arrange"](problem, **columns)
    sample, family = problem.sample, cast(Choice, problem.family)
    varies = sample.design.n_columns or np.ptp(sample.parts[0].dense(), axis=-1).any()
    if not varies and (sets_of(sample).sizes == len(family.alternatives)).all():
        raise ModelError(
            "The constants alone reproduce every alternative's share, so nothing is left to "
            "estimate lambda from. Add a predictor, or leave nests out."
        )
    return problem


@register_family(
    "conditional",
    when=["groups", "alternative", "nests"],
    settings=["base", "nests", "shared_lambda"],
    **dict[str, Any](CHOICE_OPTIONS, arrange=_in_nests),
)
@dataclass(frozen=True)
class NestedLogit(Choice):
    """`tree` pairs each nest's name with its alternatives. The lambdas are ancillary."""

    tree: tuple[tuple[Any, tuple[Any, ...]], ...] = (("first", (0, 1)), ("second", (2, 3)))
    shared_lambda: bool = False

    name, title = "nested_logit", "Nested logit"
    traits = ("conditional", "choice")  # type: ignore[assignment]
    concave = False
    ratio_name = None  # type: ignore[assignment]

    @classmethod
    def create(cls, link: str | None, n_categories: int, base: int, **options: Any) -> Self:
        check_choice("shared_lambda", options.get("shared_lambda", False), (True, False))
        if "nests" in options:
            if not isinstance(nests := options.pop("nests"), Mapping):
                raise OptionError("nests must be a dict, as in {'ground': ['bus', 'car'], ...}.")
            options["tree"] = tuple(
                (name, (own,) if np.isscalar(own) else tuple(own)) for name, own in nests.items()
            )
        return super().create(link, n_categories, base, **options)

    def among(self, alternatives: tuple[Any, ...], labels: Any = None) -> Self:
        def known(value: Any) -> Any:
            return alternatives[category_code(value, alternatives, "alternative in nests", labels)]

        tree = tuple((name, tuple(map(known, own))) for name, own in self.tree if own)
        listed = [value for _, own in tree for value in own]
        if absent := [value for value in alternatives if value not in listed]:
            raise OptionError(
                f"nests omits {listing(absent)}. Put every alternative in a nest, if need be alone."
            )
        if twice := [value for value in alternatives if listed.count(value) > 1]:
            raise OptionError(f"nests lists {listing(twice)} twice. Each belongs in one nest.")
        if len(tree) in (1, len(alternatives)):
            raise OptionError(
                "nests needs at least two nests, one of them with several alternatives. Otherwise "
                "the model is the conditional logit: leave nests out."
            )
        return replace(super().among(alternatives, labels), tree=tree)

    @cached_property
    def ancillary_names(self) -> tuple[str, ...]:  # type: ignore[override]
        names = tuple(f"lambda:{name}" for name, own in self.tree if len(own) > 1)
        return ("lambda",) if self.shared_lambda else names

    @property
    def n_ancillary(self) -> int:  # type: ignore[override]
        return len(self.ancillary_names)

    @property
    def null_family(self) -> Choice:
        return Choice(self.alternatives, self.base_alternative)

    def nests(self, other: Family) -> Literal["inside", "boundary"] | None:
        if not isinstance(other, NestedLogit):
            return super().nests(other)
        ours, theirs = (
            {frozenset(own) for _, own in f.tree if len(own) > 1} for f in (self, other)
        )
        if self.shared_lambda:
            return "inside" if ours == theirs and other.n_ancillary == 1 else None
        return "inside" if theirs <= ours else None

    def stepped(self, ancillary: Array, steps: Array) -> Array:
        return ancillary * np.exp(steps / ancillary)

    def advice(self, sample: Sample, params: Array) -> str:
        lambdas = self.ancillary(params)[0]
        if (lambdas > 1e-2).all() and (lambdas < 1e2).all():
            return super().advice(sample, params)
        at = np.abs(np.log(lambdas)).argmax()
        return (
            f"{self.ancillary_names[at]} runs to {'0' if lambdas[at] < 1 else 'infinity'}, so the "
            "data do not support these nests. Try others, or leave nests out."
        )

    def remarks(self, sample: Sample, params: Array) -> list[str]:
        names = np.compress(self.ancillary(params)[0] > 1, self.ancillary_names)
        if not len(names):
            return []
        return [
            f"Above 1: {', '.join(names)}. That conflicts with utility maximisation for some "
            "values of the predictors, and suggests other nests."
        ]

    def guess(self, sample: Sample) -> Array:
        constants = super().guess(sample)
        return np.hstack([constants, np.ones((len(constants), self.n_ancillary))])

    def start(self, sample: Sample) -> Array:
        """The conditional logit, in which every lambda is 1."""
        plain = solve(self.null_family, sample, tol=1e-3 * sample.size.max(), max_iter=6).params
        return np.hstack([plain, np.ones((len(plain), self.n_ancillary))])

    def chances(self, sample: Sample, eta: Array, ancillary: Array) -> Array:
        tree = self._grow(sample, self.utility(sample, eta), ancillary)
        return tree.within * tree.branches.spread(tree.upper)

    def terms(self, sample: Sample, eta: Array, ancillary: Array) -> Terms:
        tree, sets = self._grow(sample, self.utility(sample, eta), ancillary), sets_of(sample)
        loglik, by_nest, by_scaled = tree.slopes(sample.y)
        on_rows = tree.branches.spread
        by_utility = by_scaled / on_rows(tree.lambdas)
        by_lambda = on_rows(by_nest * tree.inclusive) * tree.within - by_utility * tree.scaled
        scores = [by_utility, *(by_lambda * own for own in on_rows(tree.member))]
        return self.by_equation(sample, Terms(sets.spread(loglik / sets.sizes), scores, []))

    def derivatives(self, sample: Sample, params: Array) -> Derivatives:
        """The chain rule through both steps, each of which adds a covariance of gradients."""
        design, ancillary, weights = (
            self.utility_design(sample),
            self.ancillary(params),
            sample.weights,
        )
        k = design.n_columns
        utility = design.times(params[:, None, :k])[:, 0]
        utility = utility if sample.offset is None else utility + sample.offset
        tree = self._grow(sample, utility, ancillary)
        branches, choosers, member = tree.branches, tree.choosers, tree.member
        loglik, by_nest, by_scaled = tree.slopes(sample.y)
        branch_weights = None if weights is None else weights[:, branches.firsts]
        set_weights = None if branch_weights is None else branch_weights[:, choosers.firsts]

        # The gradients of the scaled utilities, the inclusive values, and lambda times those.
        lambdas, own = branches.spread(tree.lambdas), branches.spread(member)
        rows = np.empty((len(utility), params.shape[1], sample.n_rows))
        np.divide(design.dense(), lambdas[:, None], out=rows[:, :k])
        np.multiply(own, (-tree.scaled / lambdas)[:, None], out=rows[:, k:])
        inclusive = branches.sums(rows * tree.within[:, None])
        nests = inclusive * tree.lambdas[:, None]
        nests[:, k:] += member * tree.inclusive[:, None]
        nests -= choosers.spread(choosers.sums(nests * tree.upper[:, None]))

        gradient = total(rows, weigh(by_scaled, weights))
        gradient[:, k:] += weigh(by_nest * tree.inclusive, branch_weights) @ member.T
        direct = weigh(by_scaled / lambdas - branches.spread(by_nest) * tree.within, weights)
        border = rows @ weigh(own[None], direct).mT
        rows -= branches.spread(inclusive)
        information = weigh(nests, weigh(tree.upper, branch_weights)) @ nests.mT
        information -= weigh(rows, weigh(by_scaled - sample.y, weights)) @ rows.mT
        information[:, :, k:] += border
        information[:, k:] += border.mT
        value = np.where((ancillary > 0).all(axis=1), total(loglik, set_weights), -np.inf)
        return Derivatives(value, gradient, information)

    @cached_property
    def _places(self) -> tuple[Indices, Array]:
        """Each alternative's nest, and which lambda each nest has: (lambdas, nests)."""
        nest = {value: at for at, (_, own) in enumerate(self.tree) for value in own}
        member = np.eye(len(self.tree))[[len(own) > 1 for _, own in self.tree]]
        member = member.sum(axis=0, keepdims=True) if self.shared_lambda else member
        return np.array([nest[value] for value in self.alternatives]), member

    def _grow(self, sample: Sample, utility: Array, ancillary: Array) -> _Tree:
        assert sample.sets is not None
        nest = self._places[0][sample.side["alternative"][0]]
        branches = Sets(sample.sets * len(self.tree) + nest)
        choosers = Sets(sample.sets[branches.firsts])
        member = self._places[1].take(nest[branches.firsts], axis=1)
        lambdas = 1 + (ancillary - 1) @ member
        scaled = utility / branches.spread(lambdas)
        within, inclusive = branches.softmax(scaled)
        upper, log_sums = choosers.softmax(lambdas * inclusive)
        return _Tree(
            branches, choosers, member, scaled, within, lambdas, inclusive, upper, log_sums
        )
