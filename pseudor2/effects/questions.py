"""What can be asked of a model's simulated parameters."""

import numbers
import zlib
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from ..core.arrays import Array
from ..core.frames import category_code
from ..core.runner import stream
from ..errors import DataError, ModelError, OptionError, check_level, listing, warn
from ..tables import Result, Table
from . import remarks
from .averages import RowFunction, expected_sums, sums_of
from .ensemble import Ensemble
from .outcomes import Outcome
from .results import Quantities
from .scenarios import Scenario, Variables, expand

MOST_NUMBERS = 100_000_000


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Simulation(Result):
    """Draws of a model's parameters, made by `simulate`.

    A *scenario* is a dict from variables to values. A value is a number, a factor's level, "mean",
    "median", "mode", "min", "max", a percentile such as "p25", or a function of the observed
    values. Lists and ranges give every combination; a data frame gives one scenario a row.

    In every method, `others` and `level` override those given to `simulate`.
    """

    ensembles: tuple[Ensemble, ...]
    variables: Variables
    names: tuple[str, ...]
    categories: tuple[Any, ...]
    lead: tuple[str, ...]
    notes: tuple[str, ...]
    others: str
    level: float
    seed: int

    @property
    def params(self) -> pd.DataFrame:
        """The draws, one a row: coefficients, then cut-points or the log of the scale."""
        return pd.DataFrame(np.vstack([e.params[1:] for e in self.ensembles]), columns=self.names)

    def expected(
        self, at: Any = None, *, others: str | None = None, level: float | None = None
    ) -> Quantities:
        """The outcome's mean, or each category's probability, in each scenario."""
        scenarios = self._read(at, others)
        return self._result("expected", self._expected(scenarios), [scenarios], others, level)

    def predicted(
        self, at: Any = None, *, others: str | None = None, level: float | None = None
    ) -> Quantities:
        """The outcome of one unit, with its own noise as well as the estimates'.

        The unit takes any unset variables from a row picked at random. A category is drawn as 1
        or 0. `estimate` is the expected value.
        """
        return self._drawn("predicted", Ensemble.one_unit, at, others, level)

    def whole_sample(
        self, at: Any = None, *, others: str | None = None, level: float | None = None
    ) -> Quantities:
        """Draw an outcome for every observation, and report their mean or the categories' shares.

        With a vote as the outcome, each draw is a mock election; see `Quantities.wins`.
        """
        return self._drawn("whole_sample", Ensemble.every_unit, at, others, level)

    def first_difference(
        self,
        start: Any,
        end: Any,
        *,
        at: Mapping[str, Any] | None = None,
        others: str | None = None,
        level: float | None = None,
    ) -> Quantities:
        """The expected value at `end` minus that at `start`, under the same draw.

        `at` holds the settings that both share. Several scenarios on each side are paired in turn.
        """
        sides, before, after = self._contrast(start, end, at, others)
        return self._result("first_difference", after - before, sides, others, level)

    def risk_ratio(
        self,
        start: Any,
        end: Any,
        *,
        at: Mapping[str, Any] | None = None,
        others: str | None = None,
        level: float | None = None,
    ) -> Quantities:
        """The expected value at `end` divided by that at `start`. See `first_difference`."""
        sides, before, after = self._contrast(start, end, at, others)
        if not ((before > 0).all(axis=0) | (before < 0).all(axis=0)).all():
            raise ModelError(
                "The expected value at start reaches 0 in some draws, so the ratio has no bounds. "
                "Use first_difference."
            )
        return self._result("risk_ratio", after / before, sides, others, level)

    def probability(
        self,
        at: Any = None,
        *,
        above: Any = None,
        at_most: Any = None,
        others: str | None = None,
        level: float | None = None,
    ) -> Quantities:
        """The probability that the outcome lies above one value, at most at another, or both.

        ``at_most=0`` is the chance of a zero count, and ``above=12`` that of lasting 12 months.
        An ordinal outcome's limits are categories.
        """
        outcome, scenarios = self._outcome, self._read(at, others)
        if outcome.categorical and outcome.family.name != "ordinal":
            raise ModelError(
                "These categories have no order. expected() gives their probabilities."
            )
        if above is None and at_most is None:
            raise OptionError("Give a limit: above=, at_most= or both.")
        low, high = self._limit(above, -np.inf), self._limit(at_most, np.inf)
        if None not in (above, at_most) and low >= high:
            raise OptionError(f"above ({above!r}) must be below at_most ({at_most!r}).")
        if outcome.categorical:
            codes = np.arange(len(outcome.labels))
            values = self._expected(scenarios) @ ((codes > low) & (codes <= high))[:, None]
        else:
            values = self._average(scenarios, partial(outcome.between, low=low, high=high))
        limits = [f"above {above}"] * (above is not None)
        limits += [f"at most {at_most}"] * (at_most is not None)
        return self._result("probability", values, [scenarios], others, level, " and ".join(limits))

    def quantile(
        self,
        at: Any = None,
        *,
        q: float = 0.5,
        others: str | None = None,
        level: float | None = None,
    ) -> Quantities:
        """A quantile of a measured outcome, such as the median duration.

        Where variables keep their observed values, it is the mean of the rows' own quantiles.
        """
        outcome, q = self._outcome, check_level("q", q)
        if outcome.categorical:
            raise ModelError("Quantiles are for amounts, counts and durations, not categories.")
        scenarios = self._read(at, others)
        values = self._average(scenarios, partial(outcome.quantile, q=q))
        label = "median" if q == 0.5 else f"{q:g} quantile"
        return self._result("quantile", values, [scenarios], others, level, label)

    def apply(
        self,
        function: Callable[..., Any],
        *quantities: Quantities,
        name: str = "value",
        level: float | None = None,
    ) -> Quantities:
        """Summarise any function of the draws.

        With no `quantities`, `function` gets the frame `params`. Otherwise it gets the `draws` of
        each, as arrays (draws, rows of its table). It returns one value a draw, or several as the
        columns of an array, a frame or a dict. It is called once more, on the point estimates.

        An odds ratio is ``sim.apply(lambda b: np.exp(b["educ"]))``, and a second difference
        ``sim.apply(np.subtract, among_old, among_young)``.
        """
        if not all(isinstance(q, Quantities) and q.origin is self._token for q in quantities):
            raise OptionError(
                "apply takes results of this simulation, whose draws belong together."
            )
        points: list[Any] = [q.estimate[None] for q in quantities]
        drawn: list[Any] = [q.draws for q in quantities]
        if not quantities:
            points = [pd.DataFrame([e.params[0] for e in self.ensembles], columns=self.names)]
            drawn = [self.params]
        estimate, labels = _returned(function, points, name)
        values = np.vstack([estimate.mean(axis=0), _returned(function, drawn, name)[0]])
        result = self._result("function", values[:, None, :], [], None, level, name)
        table = pd.DataFrame({"outcome": labels})
        cells = [q.cells for q in quantities if len(q.cells) == len(labels)]
        if cells and labels[0] in (name, 0):  # row by row, so keep the labels that all share
            table = cells[0][
                [c for c in cells[0] if all(cells[0][c].equals(o.get(c)) for o in cells)]
            ]
            several = "outcome" in table and table["outcome"].nunique() > 1
            table = table.assign(
                outcome=[f"{name}: {o}" for o in table["outcome"]] if several else name
            )
        notes = dict.fromkeys([*(note for q in quantities for note in q.notes), *result.notes])
        return replace(result, cells=table, notes=tuple(notes))

    def to_frame(self, level: float | None = None) -> pd.DataFrame:
        """One row a parameter: term, estimate, mean, sd, lower, upper."""
        return self.apply(lambda b: b).to_frame(level).rename(columns={"outcome": "term"})

    def table(self, digits: int = 3) -> Table:
        return replace(self.apply(lambda b: b), kind="parameters").table(digits)

    @property
    def _outcome(self) -> Outcome:
        return self.ensembles[0].outcome

    @property
    def _token(self) -> object:
        return self.lead

    def _read(self, at: Any, others: str | None, common: Any = None) -> list[Scenario]:
        scenarios = self.variables.scenarios(at, others or self.others, common)
        draws = sum(len(ensemble.params) for ensemble in self.ensembles)
        size = draws * len(scenarios) * len(self._outcome.labels)
        if size > MOST_NUMBERS:
            raise OptionError(
                f"{len(scenarios):,} scenarios would need {size:,} simulated values, past the "
                f"limit of {MOST_NUMBERS:,}. Use a coarser grid or fewer draws."
            )
        return scenarios

    def _limit(self, value: Any, default: float) -> float:
        if value is None:
            return default
        if self._outcome.categorical:
            return category_code(value, self.categories)
        if not isinstance(value, numbers.Real) or np.isnan(float(value)):
            raise OptionError(f"A limit of {self._outcome.name} must be a number, not {value!r}.")
        return self._outcome.to_model_scale(float(value))

    def _expected(self, scenarios: Sequence[Scenario]) -> Array:
        sums = partial(expected_sums, self._outcome)
        return _pooled(lambda i: self.ensembles[i].average(scenarios, sums), len(self.ensembles))

    def _average(self, scenarios: Sequence[Scenario], function: RowFunction) -> Array:
        sums = partial(sums_of, function, n_labels=1)
        return _pooled(lambda i: self.ensembles[i].average(scenarios, sums), len(self.ensembles))

    def _drawn(
        self, kind: str, draw: Callable[..., Array], at: Any, others: str | None, level: Any
    ) -> Quantities:
        scenarios = self._read(at, others)
        # The same question gets the same answer, and another question gets independent noise.
        key = zlib.crc32(repr([kind, others, *(s.shown for s in scenarios)]).encode())
        ensembles = self.ensembles
        values = _pooled(
            lambda i: draw(ensembles[i], scenarios, stream(self.seed, 1, key, i)), len(ensembles)
        )
        points = tuple(replace(e, params=e.params[:1], chosen=None) for e in ensembles)
        values[0] = replace(self, ensembles=points)._expected(scenarios)[0]
        return self._result(kind, values, [scenarios], others, level)

    def _contrast(
        self, start: Any, end: Any, at: Any, others: str | None
    ) -> tuple[list[list[Scenario]], Array, Array]:
        if isinstance(start, Mapping) and isinstance(end, Mapping):  # both grids in one order
            end = {name: end[name] for name in (*start, *end) if name in end}
        given = [expand(start), expand(end)]
        counts = [len(side) for side in given]
        if 1 not in counts and counts[0] != counts[1]:
            raise OptionError(
                f"start has {counts[0]} scenarios and end has {counts[1]}, so they cannot be "
                "paired. Put the values that both share in at=."
            )
        if at is not None:
            given = [side * (max(counts) // len(side)) for side in given]
        sides = [self._read(side, others, at) for side in given]
        sizes = [len(side) for side in sides]
        if 1 not in sizes and sizes[0] != sizes[1]:
            raise OptionError(
                "A list in at= applies to both sides, so leave it out of start and end."
            )
        values = self._expected(sides[0] + sides[1])
        sides = [side * (max(sizes) // len(side)) for side in sides]
        return sides, values[:, : sizes[0]], values[:, sizes[0] :]

    def _result(
        self,
        kind: str,
        values: Array,
        sides: list[list[Scenario]],
        others: str | None,
        level: float | None,
        detail: str = "",
    ) -> Quantities:
        """Label values (1 + draws, scenarios, labels). `sides` is the scenarios, or their pairs."""
        if not np.isfinite(values).all():
            cause = (
                "The function has" if kind == "function" else "The scenario is so extreme it has"
            )
            raise DataError(f"{cause} no finite value for some of the draws.")
        outcome = self._outcome
        labels = (detail,) if detail else outcome.labels
        doubts = remarks.doubts(self.variables, sides)
        for doubt in doubts:
            warn(doubt)
        treatment = remarks.treatment(self.variables, sides, others or self.others, kind)
        values = values.reshape(len(values), -1)
        values.flags.writeable = False
        settings = tuple(
            zip(*([scenario.shown for scenario in side] for side in sides), strict=True)
        )
        outside = [any(s.outside for s in pair) for pair in zip(*sides, strict=True)]
        return Quantities(
            kind=kind,
            cells=remarks.cells(settings, labels, others or self.others),
            estimate=values[0],
            draws=values[1:],
            extrapolated=np.repeat(outside or [False], values.shape[1] // max(len(outside), 1)),
            level=self.level if level is None else check_level("level", level),
            settings=settings,
            name=outcome.name,
            categories=self.categories,
            lead=self.lead,
            notes=(*treatment, *doubts, *self.notes),
            origin=self._token,
        )


def _pooled(part: Callable[[int], Array], count: int) -> Array:
    """Join the fits' draws under the mean of their point estimates."""
    with np.errstate(over="ignore", invalid="ignore"):
        parts = [part(i) for i in range(count)]
    if count == 1:
        return parts[0]
    return np.concatenate([np.mean([p[:1] for p in parts], axis=0), *(p[1:] for p in parts)])


def _returned(function: Callable[..., Any], arguments: list[Any], name: str) -> tuple[Array, list]:
    """Call the user's function, and return its values (draws, columns) with their labels."""
    result, n_draws = function(*arguments), len(arguments[0])
    if isinstance(result, Mapping):
        result = pd.DataFrame({label: np.ravel(values) for label, values in result.items()})
    values = np.asarray(result, dtype=float)
    if values.ndim not in (1, 2) or len(values) != n_draws or not values.size:
        raise OptionError(
            "The function must return one value, or one row of values, for each draw that it is "
            f"given. For {n_draws:,} it returned the shape {listing([values.shape])}."
        )
    values = values.reshape(n_draws, -1)
    default = [name] if values.shape[1] == 1 else range(values.shape[1])
    return values, list(getattr(result, "columns", default))
