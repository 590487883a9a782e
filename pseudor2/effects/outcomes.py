"""A model's outcome in its own units, with any transformation in the formula undone."""

import ast
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self, cast

import numpy as np

from ..core.arrays import Array
from ..core.model import Model
from ..errors import OptionError, check_choice
from ..families import CategoricalFamily, Family
from ..families.measured import MeasuredFamily
from .smearing import Rule, Shape

_RATES = {"log": 1.0, "log1p": 1.0, "log2": float(np.log(2)), "log10": float(np.log(10))}
TRANSFORMS = (*_RATES, "sqrt")


@dataclass(frozen=True, eq=False)
class Outcome:
    """What is simulated, from predictors (draws, equations, rows) and ancillary parameters.

    Attributes
    ----------
    labels : the categories that are reported, or the name of a measured outcome.
    transform : the name of what a linear model's outcome went through, or the user's inverse.
    shift : the constant added to the outcome before that.
    shape : that of a linear model's errors.
    """

    family: Family
    name: str
    labels: tuple[Any, ...]
    transform: str | Callable[[Array], Array] | None = None
    shift: float = 0.0
    shape: Shape | None = None

    @property
    def categorical(self) -> bool:
        return isinstance(self.family, CategoricalFamily)

    @property
    def stops_at_one(self) -> bool:
        """Whether separation can send a mean to 1: a chance, or a hurdle's count of only ones."""
        return self.categorical or self.family.name == "hurdle"

    @property
    def ordered(self) -> bool:
        """Whether its values have an order."""
        return not isinstance(self.family, CategoricalFamily) or self.family.ordered

    @property
    def smeared(self) -> Shape | None:
        """The errors' shape, unless it is normal."""
        return None if self.shape is None or self.shape.normal else self.shape

    @cached_property
    def rate(self) -> float | None:
        """k if the mean is linear in exp(k eta), 0 if it is linear in eta, and otherwise None."""
        family = self.family
        if self.categorical or family.n_equations > 1:
            return None
        if self.transform is not None:
            return self._log_rate
        if family.least_squares:
            return 0.0
        means = family.mean(np.array([[[-3.0, 0, 3]]]), np.zeros((1, family.n_ancillary)))[0, 0]
        return 1.0 if np.allclose(means, means[1] * np.exp([-3, 0, 3]), 1e-12, 0) else None

    @property
    def _log_rate(self) -> float | None:
        return _RATES.get(self.transform) if isinstance(self.transform, str) else None

    def is_plain(self, kind: type[Family]) -> bool:
        """Whether the family is this very one, with one block, so that its short cuts hold."""
        return type(self.family) is kind and len(self.family.blocks) == 1

    def of_family(self, family: Family) -> Self:
        return replace(self, family=family)

    def mean(self, eta: Array, ancillary: Array) -> Array:
        """The expected value for each label: (draws, labels, rows)."""
        family = self.family
        if isinstance(family, CategoricalFamily) and len(self.labels) == 1:
            return family.event_probability(eta, ancillary, cast(Any, None))[:, None]
        if self.transform is None:
            return family.mean(eta, ancillary)
        sd, further = self._errors(eta, ancillary, self.smeared)
        noise = self.smeared.shift(sd, further) if self.smeared else 0.0
        return self.mean_back(eta[:, :1] + noise, sd)

    def mean_back(self, location: Array, sd: Array) -> Array:
        """The outcome's mean, from its mean and SD on the model's scale."""
        rate, shape = self._log_rate, self.smeared
        if shape is None and rate:
            return self.undo(location + rate * sd**2 / 2)
        rule = shape.rule if shape else Rule.normal(2 if self.transform == "sqrt" else 24)
        if rate:
            return self.undo(location + np.log(rule.mean(np.exp, 0.0, rate * sd)) / rate)
        return rule.mean(self.undo, location, sd)

    def draw(self, eta: Array, ancillary: Array, rng: np.random.Generator) -> Array:
        """One outcome a row, as indicators if it is a category: (draws, labels, rows)."""
        if shape := self.smeared:
            (sd, further), location = self._errors(eta, ancillary, shape), eta[:, :1]
            errors = sd * shape.draw(location.shape, rng)
            return self.undo(location + shape.shift(sd, further) + errors)
        drawn = self.family.draw(eta, ancillary[:, : self.family.n_ancillary], rng)
        if isinstance(self.family, CategoricalFamily):
            return self.family.indicators(drawn)[:, -len(self.labels) :].astype(float)
        return self.undo(drawn[:, None].astype(float))

    def between(self, eta: Array, ancillary: Array, low: float, high: float) -> Array:
        """P(low < y <= high) for a measured outcome, the limits being on the model's scale."""
        above = 1.0 if low == -np.inf else self._survival(eta, ancillary, low)
        beyond = 0.0 if high == np.inf else self._survival(eta, ancillary, high)
        return np.broadcast_to(above - beyond, eta[:, :1].shape)

    def quantile(self, eta: Array, ancillary: Array, q: float) -> Array:
        own = self.undo(self._quantile(eta, ancillary, q))
        if not callable(self.transform):
            return own
        # The user's inverse may run downhill, as 1 / y does, which swaps the tails.
        mirrored = self.undo(self._quantile(eta, ancillary, 1 - q))
        return np.minimum(own, mirrored) if q < 0.5 else np.maximum(own, mirrored)

    def _survival(self, eta: Array, ancillary: Array, value: float) -> Array:
        if self.shape is None:
            return cast(MeasuredFamily, self.family).survival(eta, ancillary, value)
        sd, further = self._errors(eta, ancillary, self.shape)
        return self.shape.survival((value - eta[:, :1]) / sd, further)

    def _quantile(self, eta: Array, ancillary: Array, q: float) -> Array:
        if self.shape is None:
            return cast(MeasuredFamily, self.family).quantile(eta, ancillary, q)
        sd, further = self._errors(eta, ancillary, self.shape)
        return eta[:, :1] + sd * self.shape.quantile(q, further)

    def _errors(self, eta: Array, ancillary: Array, shape: Shape | None) -> tuple[Array, Array]:
        """A linear model's σ, and the further parameters of the errors' shape."""
        own, further = np.split(ancillary[:, :, None], [self.family.n_ancillary], axis=1)
        log_sd = own if self.family.least_squares else eta[:, 1:]
        return np.exp(log_sd + further[:, :1] if shape else log_sd), further

    def undo(self, values: Array) -> Array:
        """From the model's scale to the outcome's."""
        if self.transform is None:
            return values
        if callable(self.transform):
            return np.asarray(self.transform(values), dtype=float)
        return (np.exp(self._log_rate * values) if self._log_rate else values**2) - self.shift

    def to_model_scale(self, value: float) -> float:
        if self.transform is None:
            return value
        if callable(self.transform):
            raise OptionError(
                "A probability needs the transformation as well as its inverse. Name it in "
                "transform=, or use transform=None and give the limit on the model's scale."
            )
        if value + self.shift <= 0:
            return -np.inf
        value += self.shift
        return float(np.log(value) / self._log_rate if self._log_rate else np.sqrt(value))


def outcome_of(model: Model, transform: Any) -> Outcome:
    """Describe a model's outcome. See `simulate` for `transform`."""
    family, name = model.family, model.outcome
    if not callable(transform):
        check_choice("transform", transform, ("auto", None, *TRANSFORMS))
    if not family.least_squares:
        if transform not in ("auto", None):
            raise OptionError(f"transform is for linear models, not {family.name} ones.")
        labels = model.categories[1:] if _has_event(family) else model.categories
        return Outcome(family, name, labels or (name,))
    found, inner, shift = _read(name)
    if transform in ("auto", found) and found:
        transform, name = found, inner
    elif transform in ("auto", None):
        transform, shift = None, 0.0
    else:
        name, shift = inner if found else f"{name} (transformed back)", 0.0
    return Outcome(family, name, (name,), transform, shift + (transform == "log1p"))


def _has_event(family: Family) -> bool:
    binary = isinstance(family, CategoricalFamily) and family.n_categories == 2
    return binary and not (family.ordered or family.has_base)  # type: ignore[attr-defined]


def event_name(name: str, categories: tuple[Any, ...]) -> str:
    """A binary outcome's event: ``vote`` if it is 0 or 1, and otherwise ``vote = Dole``."""
    return name if categories == (0, 1) else f"{name} = {categories[-1]}"


def _read(code: str) -> tuple[str | None, str, float]:
    """Take an outcome such as ``np.log(y + 1)`` apart: the function, y and the constant."""
    try:
        node = ast.parse(code.replace("`", "'").strip("{ }"), mode="eval").body
    except (SyntaxError, ValueError):
        return None, code, 0.0
    node = _bare(node)
    if not (isinstance(node, ast.Call) and len(node.args) == 1 and _called(node) in TRANSFORMS):
        return None, code, 0.0
    inner, shift = _bare(node.args[0]), 0.0
    if isinstance(inner, ast.BinOp) and isinstance(inner.op, ast.Add):
        for constant, rest in ((inner.left, inner.right), (inner.right, inner.left)):
            if isinstance(constant, ast.Constant) and isinstance(constant.value, int | float):
                inner, shift = _bare(rest), float(constant.value)
                break
    name = str(inner.value) if isinstance(inner, ast.Constant) else ast.unparse(inner)
    return _called(node), name, shift


def _bare(node: ast.expr) -> ast.expr:
    while isinstance(node, ast.Call) and _called(node) in ("I", "Q") and node.args:
        node = node.args[0]
    return node


def _called(call: ast.Call) -> str:
    return getattr(call.func, "attr", None) or getattr(call.func, "id", "")
