"""`check`, and the verdict that it returns."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from ..adapters.registry import as_model
from ..core.fits import Fits
from ..core.model import Model
from ..core.reasons import Reason
from ..core.runner import progress_bar
from ..errors import ModelError, OptionError, check_level, listing, sentence, unknown
from ..models.new_data import Given
from ..tables import Result, Table, format_number, format_p
from .causes import Flag, causes
from .findings import Finding, describe
from .layout import MOST_COLUMNS, Layout
from .pooled import pooled_battery
from .registry import TESTS, Battery, Statistic, Test, select_tests
from .simulated import has_group_effects, simulated_battery, without_groups

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_COLUMNS = [
    *("test", "term", "statistic", "df", "p", "flagged"),
    *("p_calibrated", "p_adjusted", "caution", "reason"),
]
_NOTHING = "the model has no terms or rows of the kind that it tests"


@dataclass(frozen=True, eq=False, repr=False)
class Check(Result):
    """What the tests of a model found. It prints as a short verdict; `to_frame` has every test.

    Attributes
    ----------
    findings
        The evidence against the model, worst first, without flags that may only echo these.
    cautions
        Where the data are thin. These are no evidence against the model.
    skipped
        The reason for each test that could not be run.
    details
        Further values by (test, term), such as the estimate behind a z.
    """

    model: Model
    findings: tuple[Finding, ...]
    cautions: tuple[Finding, ...]
    skipped: Mapping[str, str]
    details: Mapping[tuple[str, str], Mapping[str, Any]]
    alpha: float
    _frame: pd.DataFrame
    _named: bool
    _notes: tuple[str, ...]
    _seed: int

    @property
    def flagged(self) -> bool:
        """Whether any test speaks against the model."""
        return bool(self.findings)

    def to_frame(self) -> pd.DataFrame:
        """One row a test and term: statistic, df, p and flagged, and more.

        `term` is empty for the whole model, and `df` is NaN beside a z. `p_calibrated` is the p
        value that is printed. It equals `p` except in `hausman_mcfadden`, whose `p` is what other
        programs print. `p_adjusted` allows for all the tests that were run, and decides `flagged`.
        `caution` marks thin data, and `reason` explains a NaN.
        """
        return self._frame.copy()

    def plot(self) -> "Figure":
        """Draw one page of panels that suit the family; of imputations, for the first."""
        from .plots import draw

        single = self.model.copies[0] if self.model.copies else self.model
        return draw(single, [finding.term for finding in self.findings], self._seed)

    def table(self, digits: int = 3) -> Table:
        lead = [*self.model.describe(), self._headline()]
        for number, finding in enumerate(self.findings, 1):
            lead.append(f"{number}. {finding.meaning}")
            lead.append(f"Try: {finding.cure}" if finding.cure else "")
        for first, *more in _by_test(self.cautions):
            also = f" See also {listing([c.term for c in more], 4)}." if more else ""
            lead += [f"Caution: {first.meaning}{also}", f"Try: {first.cure}" if first.cure else ""]
        title, notes = f"Checks: {self.model.title}", [*self._notes]
        shown = self._frame[~self._frame.test.isin(self.skipped)]
        for reason, own in self._frame[self._frame.reason != ""].groupby("reason", sort=False):
            if self._named or own.test.isin(self.skipped).any():
                names = [
                    " of ".join(filter(None, key)) for key in zip(own.test, own.term, strict=True)
                ]
                notes.append(sentence(f"no test ({', '.join(names)}): {reason}"))
        if self._named:
            columns = ["Test", "Term", "Statistic", "df", "p", ""]
            rows = [_in_full(row, digits) for row in shown.itertuples()]
            return Table(columns, rows, title, lead, notes, text_columns=(0, 1, 5))
        groups = [own for _, own in shown.groupby("test", sort=False)]
        rows = [self._in_brief(own, digits) for own in groups if own.statistic.notna().any()]
        columns = ["Looked for", "Adjusted p", "Result"]
        return Table(columns, rows, title, lead, notes, text_columns=(0, 2))

    def _headline(self) -> str:
        count = len(self.findings)
        if count:
            return "One finding:" if count == 1 else f"{count} findings, worst first:"
        if self._frame.p_adjusted.isna().all():
            if self._named:
                return ""
            other = " In Python, pr.calibration can test its predictions."
            verdict = "No test could be run, so the model is unchecked."
            return verdict + other if self.model.categories else verdict
        return "These tests found no sign of misfit. That does not prove the model right."

    def _in_brief(self, own: pd.DataFrame, digits: int) -> list[str]:
        test, p = own.test.iloc[0], own.p_adjusted.min()
        numbers = [str(i) for i, found in enumerate(self.findings, 1) if found.test == test]
        if numbers:
            result = f"finding {', '.join(numbers)}"
        elif own.flagged.any():
            result = "flagged; mend the above first"
        elif own.caution.any():
            result = "caution"
        else:
            result = "no fault in this model" if p < self.alpha else "no sign"
        return [TESTS[test].label, "" if np.isnan(p) else format_p(p, digits), result]


def _by_test(findings: Iterable[Finding]) -> list[list[Finding]]:
    groups: dict[tuple[str, bool], list[Finding]] = {}
    for finding in findings:
        groups.setdefault((finding.test, not finding.term), []).append(finding)
    return list(groups.values())


def _in_full(row: Any, digits: int) -> list[str]:
    df = "" if np.isnan(row.df) else f"{row.df:g}"
    p = "" if np.isnan(row.p_calibrated) else format_p(row.p_calibrated, digits)
    mark = "flagged" if row.flagged else "caution" if row.caution else ""
    return [row.test, row.term or "(all)", format_number(row.statistic, digits), df, p, mark]


def check(
    model: Any,
    X: Any = None,
    y: Any = None,
    *,
    tests: str | Iterable[str] | None = None,
    terms: str | Iterable[str] | None = None,
    alpha: float = 0.05,
    rng: Any = None,
) -> Check:
    """Ask whether a model is wrong, where, by how much, and what would mend it.

    Parameters
    ----------
    model
        Any fitted model that pseudor2 takes.
    X, y
        The fitted rows, for a classifier that keeps no data.
    tests
        Names from `list_tests`, or "all". By default, those that suit the model.
    terms
        Test only these terms, named as in the formula.
    alpha
        The chance that a right model raises any flag at all, over all the tests together.
    rng
        A seed or a generator, for simulated residuals and for the plot.
    """
    if isinstance(X, str) or (isinstance(X, list) and all(isinstance(x, str) for x in X)):
        raise OptionError(f"Name tests by keyword: check(model, tests={X!r}).")
    fitted, alpha = as_model(model, Given(X, y), pooled=True), check_level("alpha", alpha)
    if fitted.held_out:
        raise ModelError("These are not the fitted rows. Judge new rows with pr.calibration.")
    seed = int(np.random.default_rng(rng).integers(2**63))
    single = fitted.copies[0] if fitted.copies else fitted
    layout, chosen = Layout.of(single, _focus(single, terms)), select_tests(tests, _kinds(single))
    fits, battery = _run(fitted, layout, chosen, np.random.default_rng(seed))
    if tests is not None and not (isinstance(tests, str) and tests == "all"):
        idle = {name: _NOTHING for name, rows in battery.results.items() if not rows}
        battery = replace(battery, skipped={**battery.skipped, **idle})
    adjusted, flagged = battery.adjusted(), battery.flagged(alpha)
    records, flags, cautions, details = [], [], [], {}
    if infinite := fitted.lacks.get("finite"):
        cautions.append(Finding("separation", "", np.nan, np.nan, sentence(infinite.text), ""))
    for name in (test.name for test in chosen):
        if name in battery.skipped:
            why = battery.skipped[name]
            records.append((name, "", *[np.nan] * 3, False, np.nan, np.nan, False, why))
            continue
        each = zip(battery.results[name], adjusted[name][:, 0], flagged[name][:, 0], strict=True)
        for row, p, flag in each:
            caution = bool(np.ravel(row.caution)[0]) and not flag
            records.append(
                (name, row.term, *_numbers(row), flag, row.p[0], p, caution, _reason(row))
            )
            details[name, row.term] = {key: np.ravel(v)[0].item() for key, v in row.details.items()}
            if flag:
                flags.append(Flag(name, row, p))
            elif caution:
                cautions.append(describe(single, fits, name, row))
    with np.errstate(all="ignore"):
        worst = causes(fits, layout, flags, alpha)
        findings = tuple(describe(single, fits, *flag) for flag in worst)
    frame, notes = pd.DataFrame(records, columns=_COLUMNS), _notes(fitted, layout, battery)
    fields = (battery.skipped, details, alpha, frame, tests is not None, notes, seed)
    return Check(fitted, findings, tuple(cautions), *fields)


def _run(
    model: Model, layout: Layout, tests: list[Test], rng: np.random.Generator
) -> tuple[Fits, Battery]:
    """The fits that are tested, and the results."""
    if model.copies:
        each = [_run(copy, Layout.of(copy, layout.focus), tests, rng) for copy in model.copies]
        return each[0][0], pooled_battery([battery for _, battery in each])
    multilevel = has_group_effects(model)
    lacks = {} if multilevel else dict(model.lacks)
    if "finite" in lacks and lacks.get("covariance") == lacks["finite"]:
        lacks["design"] = Reason("separation", "no estimate is finite")
    if "finite" in lacks:  # the caution says which, and why
        lacks["finite"] = Reason("separation", "some estimates are infinite")
    skipped = {t.name: why for t in tests if (why := t.why_not(_kinds(model), lacks))}
    tests = [test for test in tests if test.name not in skipped]
    if multilevel:
        fits = without_groups(model)
        battery = simulated_battery(model, fits, layout, tests, rng)
    else:
        fits, battery = model.fits, Battery.run(model.fits, layout, _with_progress(tests))
    return fits, replace(battery, skipped={**skipped, **battery.skipped})


def _kinds(model: Model) -> tuple[str, ...]:
    """A Bayesian fit has measures of its own, but its family's tests."""
    return (*model.kinds, *model.family.kinds)


def _with_progress(tests: list[Test]) -> Iterator[Test]:
    with progress_bar(None, len(tests), "test") as advance:
        for test in tests:
            yield test
            advance(1)


def _focus(model: Model, terms: str | Iterable[str] | None) -> list[str] | None:
    if terms is None:
        return None
    names = [terms] if isinstance(terms, str) or not isinstance(terms, Iterable) else list(terms)
    known = [term.name for term in Layout.of(model).terms]
    if not names:
        raise OptionError("terms names no term. Leave it out to test them all.")
    for name in names:
        if name not in known:
            raise OptionError(unknown("term", name, known))
    return names


def _numbers(row: Statistic) -> tuple[float, float, float]:
    return row.statistic[0], row.df[0], (row.p if row.p_textbook is None else row.p_textbook)[0]


def _reason(row: Statistic) -> str:
    return row.reason if np.isnan(row.p[0]) else ""


def _notes(model: Model, layout: Layout, battery: Battery) -> tuple[str, ...]:
    notes = [TESTS[name].note for name in battery.results]
    wide = [t.name for t in layout.terms if layout.is_asked(t) and len(t.columns) > MOST_COLUMNS]
    if wide:
        notes.append(f"Terms of over {MOST_COLUMNS} columns get no tests: {listing(wide)}.")
    if not model.variance.trusts_model:
        notes.append(f"The tests allow for the variance: {model.variance.describe()}.")
    if model.copies:
        notes.append(
            "The p values pool the imputations (D2). Imputed values follow the imputation "
            "model, and so hide a curve or an interaction that it left out."
        )
    if has_group_effects(model):
        notes.append("The p values come from outcomes simulated from the fit.")
    told = sentence(model.lacks["finite"].text) if "finite" in model.lacks else ""
    return tuple(note for note in (*model.notes, *notes) if note not in ("", told))
