"""Tests of whole terms, of linear hypotheses, and of combining two categories."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass
from itertools import combinations
from typing import Any

import numpy as np
import pandas as pd

from ..core.model import Model
from ..core.runner import progress_bar
from ..errors import ModelError, OptionError, check_choice, sentence
from ..tables import Result, Table, format_number, format_p
from .bootstrap import with_dependence
from .hypothesis_text import read_hypothesis
from .linear_hypotheses import Hypothesis, Tested, containing, places_of, term_named
from .lineup import as_list, models_of
from .restricted import Submodels, ratio_test, terms_ratio, why_no_ratio
from .wald import adjusted_for, caution, joint_note, require_covariance, wald


@dataclass(frozen=True, eq=False, repr=False)
class TermTests(Result):
    """Tests by name: ``result["age"]`` has `statistic`, `df`, `denominator_df`, `p` and `note`.

    `test` is "lr" or "wald", and `symbol` names the statistic.
    """

    tests: Mapping[str, Tested]
    test: str
    symbol: str
    title: str
    description: tuple[str, ...]
    notes: tuple[str, ...]

    def __getitem__(self, name: str) -> Tested:
        return self.tests[check_choice("term", name, self.tests)]

    def to_frame(self) -> pd.DataFrame:
        """One row a test: term, statistic, df, p, denominator_df, riv, note.

        `denominator_df` is infinite where p comes from χ². `riv` is the relative increase in
        variance that imputation causes.
        """
        frame = pd.DataFrame(self.tests.values(), columns=Tested._fields)
        frame.insert(0, "term", list(self.tests))
        return frame[["term", "statistic", "df", "p", "denominator_df", "riv", "note"]]

    def table(self, digits: int = 3) -> Table:
        rows, reasons = [], dict[str, list[str]]()
        for name, test in self.tests.items():
            df = format_number(test.df, 0)
            if np.isfinite(test.denominator_df):
                df += ", " + format_number(test.denominator_df, 1).removesuffix(".0")
            figures = [format_number(test.statistic, digits), df, format_p(test.p, digits)]
            rows.append([name, *(figure or "n/a" for figure in figures)])
            if test.note:
                reasons.setdefault(test.note, []).append(name)
        notes = [*self.notes, *(f"{'; '.join(names)}: {why}." for why, names in reasons.items())]
        header = ["", self.symbol, "df", "p"]
        return Table(header, rows, title=self.title, lead=self.description, notes=notes)


class WaldTest(TermTests):
    """The result of `wald_test`. The statistic is χ², or F if `denominator_df` is finite."""

    @property
    def statistic(self) -> float:
        return self._only.statistic

    @property
    def df(self) -> int:
        return int(self._only.df)

    @property
    def denominator_df(self) -> float:
        return self._only.denominator_df

    @property
    def p(self) -> float:
        return self._only.p

    @property
    def _only(self) -> Tested:
        return next(iter(self.tests.values()))


def anova(
    model: Any, X: Any = None, y: Any = None, *, test: str | None = None, terms: Any = None
) -> TermTests:
    """Test each term as a whole, after all others but its own interactions (type II).

    A factor or a spline is one term, and a test spans all of a model's equations.

    Parameters
    ----------
    model, X, y
        Any fitted model. A scikit-learn classifier needs the rows that it was fitted to.
    test
        "lr" or "wald"; by default "lr", if the model has it. Under clusters, sampling weights or
        robust errors, the ratio is Rao and Scott's test. Over imputations they are D3 and D1.
    terms
        The terms to test, by default all. A list within the list is tested jointly.

    Examples
    --------
    >>> import pseudor2 as pr, statsmodels.api as sm
    >>> data = sm.datasets.anes96.load_pandas().data
    >>> anova(pr.fit("vote ~ age + C(educ)", data))["C(educ)"].df
    6.0
    """
    fitted = _fitted(model, X, y)
    test = _chosen(fitted, test, why_no_ratio(fitted))
    sets = [
        [term_named(fitted, name) for name in as_list(own)]
        for own in (fitted.terms if terms is None else as_list(terms))
    ]
    if not sets or not all(sets):
        raise ModelError("There are no terms to test.")
    copies, tests, notes = [Submodels(copy) for copy in fitted.copies or [fitted]], {}, []

    def one(names: Sequence[str], higher: Sequence[str]) -> Tested:
        if test == "lr":
            return terms_ratio(copies, names, higher)
        places, given = places_of(fitted, names), places_of(fitted, higher)
        first, matrix = copies[0].parameters.beyond(places, given)
        return wald(fitted, Hypothesis(adjusted_for(fitted, matrix, first)))

    with progress_bar(None, len(sets), "term") as advance:
        for names in sets:
            tests[", ".join(names)] = one(names, containing(fitted, names))
            advance(1)
    if any(containing(fitted, names) for names in sets):
        notes.append("Each term is tested without the interactions that contain it (type II).")
    return TermTests(tests, test, *_wording(fitted, test, tests.values(), "tests of terms", notes))


def wald_test(
    model: Any, hypothesis: str | Iterable[str], X: Any = None, y: Any = None
) -> WaldTest:
    """Test jointly that some terms or coefficients are 0, or that linear equations hold.

    Parameters
    ----------
    model, X, y
        As in `anova`.
    hypothesis
        One item or a list. Each is a term, a coefficient, or text such as "a = b", "a = b = c"
        or "2*a - b = 1". "general:write" is a coefficient of one equation; in a multinomial
        model, a bare name stands for every equation.

    Examples
    --------
    >>> import pseudor2 as pr, statsmodels.api as sm
    >>> data = sm.datasets.spector.load_pandas().data
    >>> round(wald_test(pr.fit("GRADE ~ GPA + TUCE + PSI", data), "GPA = PSI").p, 3)
    0.744
    """
    fitted, parts = _fitted(model, X, y), as_list(hypothesis)
    if not parts or not all(isinstance(part, str) for part in parts):
        raise OptionError("The hypothesis must be text or a list of texts, such as 'a = b'.")
    require_covariance(fitted)
    tests = {", ".join(parts): wald(fitted, read_hypothesis(fitted, parts))}
    return WaldTest(tests, "wald", *_wording(fitted, "wald", tests.values(), "joint test"))


def combine_categories(
    model: Any, X: Any = None, y: Any = None, *, test: str | None = None
) -> TermTests:
    """Test, for each pair of a multinomial model's categories, that their slopes are equal.

    If they are, the predictors cannot tell the two apart (Cramer and Ridder 1991). The arguments
    are as in `anova`, and a pair is named "a, b".
    """
    fitted = _fitted(model, X, y)
    if fitted.base is None or len(fitted.categories) < 3 or "mixture" in fitted.kinds:
        raise ModelError("Combining categories needs a multinomial model of three or more.")
    if fitted.source.constant is None:
        raise ModelError("Combining categories needs a model with an intercept. Add one.")
    if not fitted.terms:
        raise ModelError("The model has no predictors, so there are no slopes to compare.")
    offset = "" if fitted.sample.offset is None else "the offset is tied to the base category"
    test = _chosen(fitted, test, why_no_ratio(fitted) or offset)
    copies, tests = [Submodels(copy) for copy in fitted.copies or [fitted]], {}
    logits = np.array([[c == e for e in fitted.equations] for c in fitted.categories], dtype=float)
    kept = [j for j in fitted.basis.blocks[0].kept if j != fitted.source.constant]  # type: ignore[union-attr]
    slopes = np.eye(len(fitted.columns))[kept]
    for a, b in combinations(range(len(logits)), 2):
        name = f"{fitted.categories[a]}, {fitted.categories[b]}"
        matrix = np.kron(logits[a] - logits[b], slopes)
        if test == "wald":
            tests[name] = wald(fitted, Hypothesis(matrix))
        else:
            pairs = [(own.without([]), own.combining(a, b)) for own in copies]
            tests[name] = ratio_test(copies, pairs, matrix)
    notes = ["A small p says that the predictors tell the two categories apart."]
    wording = _wording(fitted, test, tests.values(), "can two categories be combined?", notes)
    return TermTests(tests, test, *wording)


def _fitted(model: Any, X: Any, y: Any) -> Model:
    if isinstance(X, str):
        raise OptionError(f"Give the test by its name: test={X!r}.")
    (fitted,) = models_of([model if X is None else (model, X, y)]).values()
    if fitted.held_out:
        raise ModelError("Coefficients are tested on the rows that the model was fitted to.")
    return with_dependence(fitted)


def _chosen(model: Model, test: str | None, no_ratio: str) -> str:
    """The test to make, refusing one that the model cannot have."""
    check_choice("test", test, ("lr", "wald", None))
    if no_ratio or test == "wald":
        require_covariance(model)
    if no_ratio and test == "lr":
        raise ModelError(f"There is no likelihood-ratio test: {no_ratio}. Use test='wald'.")
    return test or ("wald" if no_ratio else "lr")


def _wording(
    model: Model, test: str, tests: Collection[Tested], subject: str, notes: Sequence[str] = ()
) -> tuple[str, str, tuple[str, ...], tuple[str, ...]]:
    """The statistic's symbol, the title, the lines under it, and the notes."""
    by_f = any(np.isfinite(own.denominator_df) for own in tests)
    symbol, method = "Wald F" if by_f else "Wald χ²", []
    if model.copies:
        symbol = "LR F (D3)" if test == "lr" else "Wald F (D1)"
    elif test == "lr":
        symbol = "LR χ²"
        if not model.variance.trusts_model:
            method.append("The p-values allow for the design effects (Rao and Scott 1984).")
    if test == "wald" and (note := joint_note(model, tests)):
        method.append(note)
    if not model.variance.trusts_model:
        method.append(sentence(f"variance: {model.variance.describe()}"))
    return (
        symbol,
        f"{model.title}: {subject}",
        model.describe(),
        (*filter(None, [caution(model, tests), *notes]), *method, *model.notes),
    )
