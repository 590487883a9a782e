"""What can be asked of a model's simulated parameters."""

import numbers
import zlib
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any

import numpy as np
import pandas as pd

from ..core.arrays import Array
from ..core.frames import category_code
from ..core.runner import stream
from ..errors import DataError, ModelError, OptionError, check_level, listing, warn
from ..tables import Result, Table
from . import probes, remarks
from .averages import expected_sums, sums_of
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
    variable_labels: Mapping[str, str]
    refusal: str
    cure: str
    others: str
    level: float
    seed: int
    by_spread: Callable[[], "Simulation | None"] | None = None

    @property
    def params(self) -> pd.DataFrame:
        """The draws, one a row: coefficients, then cut-points or the log of the scale."""
        draws = [e.params[e.first_draw :, : len(self.names)] for e in self.ensembles]
        return pd.DataFrame(np.vstack(draws), columns=self.names)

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
        return self._spread._drawn("predicted", Ensemble.one_unit, at, others, level)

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
        ends = before, after
        return self._result("first_difference", after - before, sides, others, level, ends=ends)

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
        ends = before, after
        drawn = before[self._first_draw :]
        if not ((drawn > 0).all(axis=0) | (drawn < 0).all(axis=0)).all():
            raise ModelError(
                "The expected value at start reaches 0 in some draws, so the ratio has no bounds. "
                "Use first_difference."
            )
        with np.errstate(all="ignore"):
            return self._result("risk_ratio", after / before, sides, others, level, ends=ends)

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
        if self._spread is not self:
            return self._spread.probability(
                at, above=above, at_most=at_most, others=others, level=level
            )
        outcome, scenarios = self._outcome, self._read(at, others)
        if not outcome.ordered:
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
            values = self._average(scenarios, partial(Outcome.between, low=low, high=high))
            values = self._to_limits(values, chances=True)
        named = {"above": above, "at most": at_most}
        limits = [f"{word} {value}" for word, value in named.items() if value is not None]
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
        if self._spread is not self:
            return self._spread.quantile(at, q=q, others=others, level=level)
        outcome, q = self._outcome, check_level("q", q)
        if outcome.categorical:
            raise ModelError("Quantiles are for amounts, counts and durations, not categories.")
        scenarios = self._read(at, others)
        values = self._average(scenarios, partial(Outcome.quantile, q=q))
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
            if self._spread is not self:
                return self._spread.apply(function, *quantities, name=name, level=level)
            raise OptionError(
                "apply takes results of this simulation, whose draws belong together. If only some "
                "have an equation for the errors' SD, simulate with error_sd='unequal'."
            )
        if quantities:
            point, labels = _returned(function, [q.estimate[None] for q in quantities], name)
            drawn = _returned(function, [q.draws for q in quantities], name)[0]
            values = np.vstack([point.repeat(self._first_draw, axis=0), drawn])
        else:
            values, labels = self._of_parameters(function, name)
        missing = any(np.isnan(q.estimate).any() for q in quantities)
        result = self._result("function", values[:, None], [], None, level, name, missing=missing)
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
        if any(q.at_limit.any() for q in quantities):
            masked = [np.where(q.at_limit, np.nan, q.draws) for q in quantities]
            lost = np.isnan(_returned(function, masked, name)[0]).any(axis=0)
            result = replace(result, at_limit=lost & ~np.isnan(result.estimate))
        return replace(result, cells=table, notes=tuple(notes))

    def to_frame(self, level: float | None = None) -> pd.DataFrame:
        """One row a parameter: term, estimate, mean, sd, lower, upper."""
        return self.apply(lambda b: b).to_frame(level).rename(columns={"outcome": "term"})

    def table(self, digits: int = 3) -> Table:
        return replace(self.apply(lambda b: b), kind="parameters").table(digits)

    @property
    def _outcome(self) -> Outcome:
        return self.ensembles[0].outcome

    @cached_property
    def _spread(self) -> "Simulation":
        """What answers the questions that depend on the errors' SD."""
        return (self.by_spread and self.by_spread()) or self

    @property
    def _token(self) -> object:
        return self.lead

    @property
    def _probes(self) -> np.ndarray:
        return np.array([probe for e in self.ensembles for probe in e.probes], dtype=object)

    @property
    def _first_draw(self) -> int:
        return 1 + len(self._probes)

    def _pooled(self, part: Callable[[int], Array]) -> Array:
        """Join the fits' values: the mean of their estimates, then all probes, then all draws."""
        with np.errstate(over="ignore", invalid="ignore"):
            parts = [np.split(part(i), [1, e.first_draw]) for i, e in enumerate(self.ensembles)]
            point = np.mean([own for own, _, _ in parts], axis=0)
            probed = [tried + (point - own) for own, tried, _ in parts]
        return np.concatenate([point, *probed, *(drawn for _, _, drawn in parts)])

    def _of_parameters(self, function: Callable[..., Any], name: str) -> tuple[Array, list]:
        labels: list[Any] = []

        def values(i: int) -> Array:
            own = self.ensembles[i]
            params = own.params[:, : len(self.names)].copy()
            params[1 : own.first_draw][[bool(tied) for tied in own.probes]] = params[0]
            points = pd.DataFrame(params[: own.first_draw], columns=self.names)
            found, labels[:] = _returned(function, [points], name)
            return found

        bare = replace(self, ensembles=tuple(e.without_draws() for e in self.ensembles))
        drawn = _returned(function, [self.params], name)[0]
        return np.vstack([bare._pooled(values), drawn]), labels

    def _read(self, at: Any, others: str | None, common: Any = None) -> list[Scenario]:
        if self.refusal:
            raise ModelError(self.refusal)
        scenarios = self.variables.scenarios(at, others or self.others, common)
        remarks.check_products(self.variables, scenarios)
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
            return category_code(
                value, self.categories, labels=self.variables.labels[self._outcome.name]
            )
        if not isinstance(value, numbers.Real) or np.isnan(float(value)):
            raise OptionError(f"A limit of {self._outcome.name} must be a number, not {value!r}.")
        return self._outcome.to_model_scale(float(value))

    def _expected(self, scenarios: Sequence[Scenario]) -> Array:
        values = self._to_limits(self._sums(scenarios, expected_sums), self._outcome.stops_at_one)
        self._outcome.family.check_means(values[0].T)
        return values

    def _to_limits(self, values: Array, chances: bool) -> Array:
        """Round what separation sends to 0, or as `chances` to 1, in all its draws."""
        limit = probes.at_limit(values[[0, *1 + np.flatnonzero(self._probes == "")]], chances)
        values[:, limit] = values[0, limit].round()
        return values

    def _average(self, scenarios: Sequence[Scenario], function: Callable[..., Array]) -> Array:
        """Average a method of `Outcome` over the rows."""
        return self._sums(scenarios, lambda own, some: sums_of(partial(function, own), some, 1))

    def _sums(self, scenarios: Sequence[Scenario], sums: Callable[..., Array]) -> Array:
        settings = [scenario.values for scenario in scenarios]
        ensembles = self._holding(scenarios)
        return self._pooled(lambda i: ensembles[i].suited_to(settings).average(settings, sums))

    def _holding(self, scenarios: Sequence[Scenario]) -> list[Ensemble]:
        return [own.at_shares() if scenarios[0].at_shares else own for own in self.ensembles]

    def _drawn(
        self, kind: str, draw: Callable[..., Array], at: Any, others: str | None, level: Any
    ) -> Quantities:
        scenarios = self._read(at, others)
        # The same question gets the same answer, and another question gets independent noise.
        key = zlib.crc32(repr([kind, others, *(s.shown for s in scenarios)]).encode())
        settings = [scenario.values for scenario in scenarios]
        ensembles = [own.suited_to(settings, outcomes=True) for own in self._holding(scenarios)]
        values = self._pooled(lambda i: draw(ensembles[i], settings, stream(self.seed, 1, key, i)))
        bare = tuple(e if e.from_posterior else e.without_draws() for e in ensembles)
        first = slice(self._first_draw)
        values[first] = replace(self, ensembles=bare)._expected(scenarios)[first]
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
        *,
        ends: Sequence[Array] = (),
        missing: bool = False,
    ) -> Quantities:
        """Label values (1 + probes + draws, scenarios, labels).

        `sides` is the scenarios, or their pairs, and `ends` the expected values of the pairs.
        `missing` says that NaN comes from results that were missing already.
        """
        shape, first = values.shape[1:], self._first_draw
        limit = np.zeros(shape, dtype=bool)
        if "" in self._probes and sides:
            for end in ends or [values]:
                limit |= (end == end[0]).all(axis=0) & np.isin(end[0], (0, 1))
        values = values.reshape(len(values), -1)
        probed, values = values[1:first], np.delete(values, slice(1, first), axis=0)
        undetermined = probes.undetermined(values, probed, self._probes)
        if not (np.isfinite(values) | (missing and np.isnan(values)) | undetermined).all():
            cause = (
                "The function has" if kind == "function" else "The scenario is so extreme it has"
            )
            raise DataError(f"{cause} no finite value for some of the draws.")
        values[:, undetermined] = np.nan
        limit = limit.ravel() & ~undetermined
        outcome = self._outcome
        labels = (detail,) if detail else outcome.labels
        doubts = remarks.doubts(self.variables, sides)
        if undetermined.any():
            doubts.append(f"{probes.UNDETERMINED} {self.cure}")
        for doubt in doubts if sides else ():
            warn(doubt)
        at_limit = [f"{probes.AT_LIMIT} {self.cure}"] if limit.any() else []
        treatment = remarks.treatment(self.variables, sides, others or self.others, kind)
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
            at_limit=limit,
            variable_labels=self.variable_labels,
            level=self.level if level is None else check_level("level", level),
            settings=settings,
            name=outcome.name,
            categories=self.categories,
            lead=self.lead,
            notes=(*treatment, *doubts, *at_limit, *self.notes),
            origin=self._token,
        )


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
