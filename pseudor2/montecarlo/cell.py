"""One cell of a study's grid, and how its replications are cut into batches and blocks."""

import hashlib
import json
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, fields
from functools import cached_property, lru_cache
from typing import TYPE_CHECKING, Any, NamedTuple, cast

import numpy as np

from ..core.arrays import weigh
from ..core.runner import stream
from ..families import CategoricalFamily, get_family
from ..measures.registry import Measure
from .draw import Draw
from .fitted import Fitted
from .generator import generate
from .grid import essentials
from .population import Population
from .sampling import Sampling

if TYPE_CHECKING:
    from .subjects import Subject

# Changing these changes every seed's results, and the place at which stored runs resume.
_BATCH_FLOATS = 2**18
_BATCHES_A_BLOCK = 12
_POOLED_ROWS = 400_000

_population = lru_cache(maxsize=256)(Population)  # cells that differ in n calibrate once


def has_limit(measure: Measure) -> bool:
    """Whether a measure estimates a population value, as tests, criteria and counts do not."""
    return measure.group not in ("test", "criteria", "detail")


def estimates_r2(measure: Measure) -> bool:
    """Whether it makes sense to hold this measure against a true R²."""
    other_scale = measure.better == "lower" or measure.interval == "rank"
    return has_limit(measure) and not other_scale


def family_of(factors: dict[str, Any], fit: Fitted | None) -> CategoricalFamily:
    if fit is not None:
        return fit.family
    categories = len(factors["shares"]) if "shares" in factors else factors["categories"]
    return cast(CategoricalFamily, get_family(factors["family"], factors["link"], categories))


class Column(NamedTuple):
    """One series of values: a measure, and its equation (from 1) if it has several."""

    measure: Measure
    equation: int | None


@dataclass(frozen=True, eq=False)
class Cell:
    """All that a worker needs to replicate one combination of the factors.

    A batch is drawn from its own stream and fitted at once. A block is the run of batches that
    one worker takes. Neither depends on the workers, nor on the study's other cells.
    """

    factors: dict[str, Any]
    measures: tuple[Measure, ...]
    replications: int
    seed: int
    ci: float | None = None
    draws: int = 0
    generator: Callable[..., Any] | None = None
    fit: Fitted | None = None
    targets: tuple[Measure, ...] = ()
    """What each measure estimates. A worker's own registry lacks a user's measures."""
    tests: tuple["Subject", ...] = ()
    alpha: float = 0.05

    @cached_property
    def family(self) -> CategoricalFamily:
        return family_of(self.factors, self.fit)

    @property
    def population(self) -> Population:
        return _population(**self._some(field.name for field in fields(Population)))

    @cached_property
    def columns(self) -> list[Column]:
        several = self.family.n_equations > 1
        equations = range(1, self.family.n_equations + 1)
        return [
            Column(measure, equation)
            for measure in self.measures
            for equation in (equations if several and measure.per_equation else [None])
        ]

    @cached_property
    def batch_size(self) -> int:
        if self.fit is not None:
            regressors = self.fit.rows.X.shape[1]
        else:
            regressors = 8 if self.generator else self.population.n_columns + 1
        width = max(regressors + self.family.n_categories - 2, 4) * self.factors["n"]
        if self.fit is not None and self.factors["n"] == self.fit.n and not self.draws:
            width //= 4  # the batch shares one design
        return min(max(_BATCH_FLOATS // width, 1), 512)

    def blocks(self) -> Iterator[range]:
        """The replications of each block."""
        size = self.batch_size * (1 if self.ci or self.tests else _BATCHES_A_BLOCK)
        return _cut(range(self.replications), size)

    def batches(self, block: range) -> Iterator[range]:
        return _cut(block, self.batch_size)

    def draw(self, batch: range) -> list[Draw]:
        """A batch's data: in one piece, unless its replications differ in their clusters."""
        rng, n = self.stream(batch), self.factors["n"]
        if self.generator is not None:
            return generate(self.generator, self.factors, self.family, rng, len(batch))
        if self.fit is not None:
            return self.fit.draw(rng, len(batch), n, self.factors.get("icc", 0.0))
        return [self.population.draw(rng, len(batch), n, Sampling(**self._some(Sampling._fields)))]

    def whole(self) -> Draw:
        """The population, as one weighted data set."""
        if self.fit is not None:
            return self.fit.whole()
        if self.generator is None:
            return self.population.whole()
        # A user's population is known only through its draws: pool them into one large sample.
        draws = self.draw(range(-(-_POOLED_ROWS // self.factors["n"])))
        X = np.hstack([one for draw in draws for one in draw.X])[None]
        y = np.concatenate([draw.y for draw in draws]).reshape(1, -1)
        weights = np.concatenate([weigh(np.ones(draw.y.shape), draw.weights) for draw in draws])
        return Draw(y, X, weights=weights.reshape(1, -1)).standardised()

    def stream(self, batch: range, purpose: int = 0) -> np.random.Generator:
        return stream(self.seed, self._key, batch.start, purpose)

    def _some(self, names: Iterable[str]) -> dict[str, Any]:
        return {name: self.factors[name] for name in names if name in self.factors}

    @cached_property
    def _key(self) -> int:
        factors = self.factors if self.generator else essentials(self.factors)
        spelled = json.dumps(factors, sort_keys=True).encode()
        return int.from_bytes(hashlib.sha256(spelled).digest()[:8])


def _cut(whole: range, size: int) -> Iterator[range]:
    return (whole[start : start + size] for start in range(0, len(whole), size))
