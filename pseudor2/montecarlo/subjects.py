"""The tests and intervals that a study can run. Each calls the code that users call.

An interval counts as a test of the true value: it rejects when it misses.
"""

import warnings
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace
from enum import Enum, auto
from functools import lru_cache, partial
from typing import Any

import numpy as np

from ..checks import TESTS, Battery, NotTestable
from ..checks.registry import Test
from ..core.model import Model
from ..effects.marginal import marginal_effects
from ..errors import ModelError, OptionError, listing
from ..inference.calibration import grouped
from ..inference.discrimination import delong
from ..inference.forecasts import binary_views
from ..inference.hosmer_lemeshow import hosmer_lemeshow, spiegelhalter
from ..measures.registry import MEASURES
from .cell import Cell
from .grid import is_list
from .names import choose
from .trial import Row, Trial, population_model

Limits = dict[str, tuple[float, float, float]]
"""Each quantity's estimate, lower limit and upper limit."""


class Hypothesis(Enum):
    """What a subject takes to be true."""

    RIGHT_MODEL = auto()
    IDLE_TERM = auto()
    NO_SLOPES = auto()
    EQUAL_TERMS = auto()
    TRUE_VALUE = auto()


@dataclass(frozen=True, eq=False)
class Subject:
    """One entry of a study's `tests`.

    Attributes
    ----------
    gives_p
        False where its values are decisions: 1 for a flag or a miss.
    registered
        The tests of `check` behind it, which travel with it to the workers.
    """

    name: str
    run: Callable[[Trial], Iterable[Row]]
    hypothesis: Hypothesis = Hypothesis.RIGHT_MODEL
    families: tuple[str, ...] = ("any",)
    gives_p: bool = True
    registered: tuple[Test, ...] = ()

    def applies(self, kinds: Iterable[str]) -> bool:
        return not set(self.families).isdisjoint(kinds)

    def __call__(self, trial: Trial) -> list[Row]:
        with warnings.catch_warnings(action="ignore"), np.errstate(all="ignore"):
            return list(self.run(trial)) or [Row("", np.nan, "the model has no term for it")]


def select_subjects(names: Any, families: Iterable[Iterable[str]]) -> list[Subject]:
    """The named subjects, or for "all" every one that suits some of the families' kinds."""
    known, kinds = _subjects(), {kind for own in families for kind in own}
    if isinstance(names, str) and names.lower() == "all":
        return [subject for subject in known.values() if subject.applies(kinds)]
    if not isinstance(names, str) and not is_list(names):
        raise OptionError(f"tests must list the names of tests, not {names!r}.")
    names = [choose("test", name, known) for name in ([names] if isinstance(names, str) else names)]
    for name in names:
        if not known[name].applies(kinds):
            raise OptionError(
                f"The test {name!r} is for {listing(known[name].families)} models, and the design "
                "has none. Remove it."
            )
    return [known[name] for name in dict.fromkeys(names)]


def _subjects() -> dict[str, Subject]:
    battery = tuple(test for test in TESTS.values() if test.default)
    subjects = [
        Subject("any_flag", partial(_any_flag, battery), gives_p=False, registered=battery),
        *(
            Subject(
                test.name,
                partial(_registered, test),
                _HYPOTHESES.get(test.name, Hypothesis.RIGHT_MODEL),
                test.families,
                registered=(test,),
            )
            for test in TESTS.values()
        ),
    ]
    found = {subject.name: subject for subject in subjects}
    return found | {subject.name: subject for subject in _PRINTED if subject.name not in found}


def _registered(test: Test, trial: Trial) -> Iterable[Row]:
    """Run on the batch if the test takes it; what it refuses, one model may still allow."""

    def alone(model: Model) -> Iterator[Row]:
        for row in test(model.fits, trial.layout_of(model)):
            yield Row(row.term, row.p[0], row.reason)

    if reason := test.why_not(trial.cell.family.kinds, trial.lacks):
        return [Row("", np.nan, reason)]
    if trial.batch is None:
        return trial.one_by_one(alone)
    try:
        return [Row(row.term, row.p, row.reason) for row in test(trial.batch, trial.layout)]
    except NotTestable:
        return trial.one_by_one(alone)


def _any_flag(battery: tuple[Test, ...], trial: Trial) -> Iterable[Row]:
    """Whether `check` finds anything."""
    alpha, kinds = trial.cell.alpha, trial.cell.family.kinds
    tests = [test for test in battery if not test.why_not(kinds, trial.lacks)]

    def alone(model: Model) -> Iterator[Row]:
        yield Row(
            "", float(Battery.run(model.fits, trial.layout_of(model), tests).any_flag(alpha)[0])
        )

    if (
        trial.batch is not None
        and not (found := Battery.run(trial.batch, trial.layout, tests)).skipped
    ):
        return [Row("", found.any_flag(alpha))]
    return trial.one_by_one(alone)


def _model_lr(trial: Trial) -> Iterator[Row]:
    measure = MEASURES["lr_p"]
    lacking = [trial.lacks[need].text for need in measure.needs if need in trial.lacks]
    yield (
        Row("", np.nan, lacking[0])
        if lacking
        else Row("", measure(trial.fits)[:, 0], measure.undefined)
    )


def _each(ask: Callable[[Model], Iterable[Row]], trial: Trial) -> Iterable[Row]:
    return trial.one_by_one(ask)


def _slopes(model: Model, level: float = 0.95) -> Iterator[tuple[str, Any]]:
    """The rows of the table of coefficients, but for intercepts and cut-points."""
    frame = model.to_frame(level)
    figures = {name: frame[name].to_numpy() for name in ("estimate", "lower", "upper", "p")}
    for place in sorted(place for term in model.terms.values() for place in term.columns):
        equation, term, _ = model.labels[place]
        yield _named(term, equation), {name: own[place] for name, own in figures.items()}


def _named(term: str, outcome: Any) -> str:
    return term if outcome is None else f"{term} [{outcome}]"


def _coefficient(model: Model) -> Iterator[Row]:
    for name, row in _slopes(model):
        yield Row(name, row["p"], "the coefficient has no standard error")


def _hosmer_lemeshow(model: Model) -> Iterator[Row]:
    test = hosmer_lemeshow(model, *grouped(model))
    yield Row("", test.p, test.note)


def _spiegelhalter(model: Model) -> Iterator[Row]:
    views = binary_views(model)
    for view in views:
        test = spiegelhalter(model, view)
        yield Row(view.name if len(views) > 1 else "", test["p"], str(test["note"]))


def _delong(model: Model) -> Iterator[Row]:
    """The model with its first term alone, against that with its second alone."""
    terms = list(model.terms)
    if len(terms) < 2:
        raise ModelError("it compares the first two terms, and the model has one")
    pair = {one: model.refit(drop=[term for term in terms if term != one]) for one in terms[:2]}
    yield Row("", delong(pair).differences["p"].iloc[0], "the two models rank the rows alike")


def _misses(
    limits: Callable[[Model, float], Limits], trial: Trial, own_rows: bool = False
) -> Iterable[Row]:
    """Hold intervals against the population's values, or the true model's on their `own_rows`."""

    def ask(model: Model) -> Iterator[Row]:
        if own_rows:
            truth = limits(replace(model, estimates=_population(trial.cell).estimates), 0.95)
        else:
            truth = _truth(limits, trial.cell)
        for name, (_, lower, upper) in limits(model, 1 - trial.cell.alpha).items():
            value = truth[name][0] if name in truth else np.nan
            missed = np.nan if np.isnan(lower + upper + value) else not lower <= value <= upper
            yield Row(name, missed, "it has no interval, or no true value")

    return trial.one_by_one(ask)


@lru_cache(maxsize=8)
def _truth(limits: Callable[[Model, float], Limits], cell: Cell) -> Limits:
    return limits(_population(cell), 0.95)


@lru_cache(maxsize=1)
def _population(cell: Cell) -> Model:
    return population_model(cell, cell.whole())


def _coefficient_limits(model: Model, level: float) -> Limits:
    return {
        name: (row["estimate"], row["lower"], row["upper"]) for name, row in _slopes(model, level)
    }


def _population_effect_limits(model: Model, level: float) -> Limits:
    return _effect_limits(model, level, unconditional=True)


def _effect_limits(model: Model, level: float, **options: Any) -> Limits:
    frame = marginal_effects(model, level=level, progress=False, **options).to_frame()
    several = len(model.categories) > 2
    return {
        _named(variable, outcome if several else None): tuple(figures)
        for variable, outcome, *figures in zip(
            *(frame[name] for name in ("variable", "outcome", "estimate", "lower", "upper")),
            strict=True,
        )
    }


def _effect_misses(trial: Trial, own_rows: bool) -> Iterable[Row]:
    layout = trial.layout
    variables = [name for term in layout.terms for name in layout.variables(term)]
    if layout.factors or variables != [term.name for term in layout.terms]:
        return [Row("", np.nan, "a study keeps no formula, so each term must be a plain number")]
    return _misses(_effect_limits if own_rows else _population_effect_limits, trial, own_rows)


def _area_limits(model: Model, level: float) -> Limits:
    area = delong(model, level=level).areas.iloc[0]
    return {"": (area["auc"], area["lower"], area["upper"])}


_HYPOTHESES = {
    "term_lr": Hypothesis.IDLE_TERM,
    "term_wald": Hypothesis.IDLE_TERM,
    "combine": Hypothesis.NO_SLOPES,
}
_interval = partial(Subject, hypothesis=Hypothesis.TRUE_VALUE, gives_p=False)
_PRINTED = (
    Subject("model_lr", _model_lr, Hypothesis.NO_SLOPES),
    Subject("coefficient", partial(_each, _coefficient), Hypothesis.IDLE_TERM),
    Subject("hosmer_lemeshow", partial(_each, _hosmer_lemeshow)),
    Subject("spiegelhalter", partial(_each, _spiegelhalter)),
    Subject("delong", partial(_each, _delong), Hypothesis.EQUAL_TERMS, ("binary",)),
    _interval("coefficient_interval", partial(_misses, _coefficient_limits)),
    _interval("effect_interval", partial(_effect_misses, own_rows=True)),
    _interval("unconditional_effect_interval", partial(_effect_misses, own_rows=False)),
    _interval("delong_interval", partial(_misses, _area_limits), families=("binary",)),
)
