"""The one registry of tests, and the rule that turns their p values into flags."""

import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any, NamedTuple, get_args

import numpy as np

from ..core.arrays import Array, Mask
from ..core.fits import Fits
from ..core.reasons import Need, Reason
from ..errors import ModelError, OptionError, check_choice, unknown
from ..families import family_kinds, get_family
from .layout import Layout

if TYPE_CHECKING:
    import pandas as pd


class NotTestable(ModelError):
    """Raised by a test that does not suit these fits. Its message is the reason, as a clause."""


class Advice(NamedTuple):
    """What a flag means and what mends it: terms to `add` or an `option` of `fit`; else `words`."""

    meaning: str = ""
    add: str = ""
    option: Mapping[str, Any] | None = None
    words: str = ""


class Totals(NamedTuple):
    """The `sums` (batch, P) that a score test compares with 0, and what standardises them."""

    sums: Array
    whitening: Array


@dataclass(frozen=True, eq=False)
class Statistic:
    """One test of one term, or of the whole model, for each fit of a batch.

    Attributes
    ----------
    statistic, df, p : (batch,)
        `df` is NaN for a z, and `p` is NaN where nothing is tested.
    reason
        Why the statistic or its p value is NaN, where it is.
    details
        Further values (batch,), such as an estimate and its error.
    matters : (batch,)
        False where the departure is too small to flag, whatever its p value.
    caution : (batch,)
        True where the data are thin. That is no evidence against the model, so it is no flag.
    extension, totals
        Builds the added parameters behind the test, to size a finding; and their scores, to
        compare with simulated ones.
    mend
        Refits with the distribution that the advice names, which has one more parameter.
    explains
        The (test, term) of flags that this fault would raise too.
    p_textbook : (batch,)
        What other programs print, if that misses its level and so `p` comes from elsewhere.
    """

    statistic: Any
    df: Any = np.nan
    p: Any = np.nan
    term: str = ""
    reason: str = "the model has no room for what this test would add"
    details: Mapping[str, Any] = field(default_factory=dict)
    advice: Advice = field(default_factory=Advice)
    matters: Any = True
    caution: Any = False
    extension: Callable[[], Any] | None = None
    totals: Totals | None = None
    mend: Callable[[Fits], Fits] | None = None
    explains: tuple[tuple[str, str], ...] = ()
    p_textbook: Any = None

    def about(self, term: str = "", advice: Advice | None = None, **details: Any) -> "Statistic":
        details = {**self.details, **details}
        return replace(self, term=term, advice=advice or self.advice, details=details)


Function = Callable[[Fits, Layout], Any]


@dataclass(frozen=True)
class Test:
    """One entry of the registry. See `register_test` for the fields."""

    name: str
    function: Function
    label: str
    families: tuple[str, ...]
    needs: tuple[Need, ...]
    default: bool
    reference: str
    share: float
    note: str

    def applies(self, kinds: Iterable[str]) -> bool:
        return not set(self.families).isdisjoint(kinds)

    def why_not(self, kinds: Iterable[str], lacks: Mapping[str, Reason]) -> str | None:
        if not self.applies(kinds):
            return f"it is defined only for {' and '.join(self.families)} models"
        return next((lacks[key].text for key in (self.name, *self.needs) if key in lacks), None)

    def __call__(self, fits: Fits, layout: Layout) -> list[Statistic]:
        """Run on a batch. Raises `NotTestable` if the test does not suit it."""
        with np.errstate(all="ignore"):
            found = self.function(fits, layout)
            if isinstance(found, Mapping):
                found = [Statistic(*values, term=str(term)) for term, values in found.items()]  # type: ignore[misc]
            elif isinstance(found, tuple):
                found = Statistic(*found)
            rows = list(found) if isinstance(found, Iterable) else [found]
        return [self._batched(row, fits.batch) for row in rows]

    def _batched(self, row: Any, batch: int) -> Statistic:
        numbers = ("statistic", "df", "p")
        shapes = ((), (1,), (batch,))
        if not isinstance(row, Statistic) or any(
            np.shape(getattr(row, name)) not in shapes for name in numbers
        ):
            raise ModelError(
                f"The test {self.name!r} must return (statistic, df, p), each with one value for "
                "each fit, or a dict of these by term. Reduce over the rows, with axis=-1."
            )
        full: Any = {name: np.full(batch, getattr(row, name), dtype=float) for name in numbers}
        return replace(row, **full)


TESTS: dict[str, Test] = {}
_ELSEWHERE = {"delong": "pr.delong(rival, model)", "net_benefit": "pr.decision_curve(model)"}


def register_test(
    name: str,
    *,
    label: str | None = None,
    families: Sequence[str] = ("any",),
    needs: Sequence[Need] = ("design",),
    default: bool = False,
    reference: str = "",
    share: float = 1,
    note: str = "",
    replace: bool = False,
) -> Callable[[Function], Function]:
    """Add a test, which `check` and studies then offer by name.

    The decorated function takes a `Fits`, a batch of fitted models, and a `Layout` of their
    terms. It returns (statistic, df, p), each with one value a fit, or a dict of these by term.
    It raises `NotTestable` with its reason if it does not suit the fits.

    Parameters
    ----------
    name, label
        The key in results, and what the test looks for.
    families
        Those for which it is defined, or kinds of them: "categorical", "count" or "any".
    needs
        What a fit must offer, as for `register_measure`.
    default
        Whether `check` runs it unasked. It then shares the battery's false-alarm rate.
    share
        Its weight when a battery's false-alarm rate is divided; 0 if it is never to raise a flag.
    note
        A sentence to print under its results.
    replace
        Allow a name that is taken.

    Examples
    --------
    >>> @register_test("balance", families=["binary"])
    ... def balance(fits, layout):
    ...     miss = fits.y - fits.probability
    ...     return fits.mean(miss), float("nan"), float("nan")
    >>> del TESTS["balance"]
    """
    if not isinstance(name, str) or not re.fullmatch(r"[A-Za-z]\w*", name) or name == "all":
        raise OptionError("A test needs a name of letters, digits and _: @register_test('runs').")
    if name in TESTS and not replace:
        raise OptionError(f"A test named {name!r} exists. Choose another name, or replace=True.")
    kinds = (families,) if isinstance(families, str) else tuple(families)
    for kind in kinds:
        check_choice("family", kind, [*family_kinds(), "multilevel"])
    if not isinstance(share, int | float) or not 0 <= share < np.inf:
        raise OptionError(f"share must be a number of at least 0, not {share!r}.")
    for need in needs:
        check_choice("need", need, get_args(Need))

    def register(function: Function) -> Function:
        traits = (kinds, tuple(needs), default, reference, share, note)
        TESTS[name] = Test(name, function, label or name, *traits)
        return function

    return register


def select_tests(names: str | Iterable[str] | None, kinds: Iterable[str]) -> list[Test]:
    """The named tests; or for None the default ones, and for "all" every one, that apply."""
    if names is None or (isinstance(names, str) and names == "all"):
        kinds = tuple(kinds)
        return [test for test in TESTS.values() if test.applies(kinds) and (test.default or names)]
    names = [names] if isinstance(names, str) or not isinstance(names, Iterable) else list(names)
    if not names:
        raise OptionError("tests names no test. Leave it out for those that suit the model.")
    for name in names:
        if isinstance(name, str) and name in _ELSEWHERE.keys() - TESTS.keys():
            raise OptionError(f"{name!r} is not a test of one model. Use {_ELSEWHERE[name]}.")
        if not isinstance(name, str) or name not in TESTS:
            raise OptionError(unknown("test", name, TESTS))
    return [TESTS[name] for name in dict.fromkeys(names)]


def list_tests(family: str | None = None) -> "pd.DataFrame":
    """List the registered tests, or those of one family, with what each looks for."""
    import pandas as pd

    kinds = None if family is None else get_family(family, n_categories=3).kinds
    rows = [
        (test.name, test.label, ", ".join(test.families), test.default, test.reference)
        for test in TESTS.values()
        if kinds is None or test.applies(kinds)
    ]
    return pd.DataFrame(rows, columns=["test", "label", "families", "default", "reference"])


@dataclass(frozen=True, eq=False)
class Battery:
    """The results of some tests on a batch of fits.

    The false-alarm rate is split among the tests by their `share`, and then evenly among a test's
    terms (Bonferroni). So many interactions do not drown the one test of the link.

    Attributes
    ----------
    results, skipped
        Each test's statistics, or the reason that it could not be run.
    shares
        Each test's `share`. A study's worker may not have the test in its registry.
    """

    batch: int
    results: Mapping[str, list[Statistic]]
    skipped: Mapping[str, str]
    shares: Mapping[str, float]

    @classmethod
    def run(cls, fits: Fits, layout: Layout, tests: Iterable[Test] | None = None) -> "Battery":
        """Run some tests, by default those that `check` would."""
        results, skipped, shares = {}, {}, {}
        for test in select_tests(None, fits.family.kinds) if tests is None else tests:
            shares[test.name] = test.share
            try:
                results[test.name] = test(fits, layout)
            except NotTestable as reason:
                skipped[test.name] = str(reason)
        return cls(fits.batch, results, skipped, shares)

    def adjusted(self) -> dict[str, Array]:
        """Each test's p values (terms, batch), adjusted for the whole battery."""
        raw = {
            name: np.reshape([row.p for row in rows], (len(rows), self.batch))
            + (0 if self.shares[name] else np.nan)
            for name, rows in self.results.items()
        }
        counts = {name: np.isfinite(p).sum(axis=0) for name, p in raw.items()}
        whole = sum(self.shares[name] * (count > 0) for name, count in counts.items())
        return {
            name: np.minimum(p * counts[name] * whole / self.shares[name], 1)
            for name, p in raw.items()
        }

    def flagged(self, alpha: float = 0.05) -> dict[str, Mask]:
        """Each test's flags (terms, batch)."""
        flags = {name: p < alpha for name, p in self.adjusted().items()}
        for name, rows in self.results.items():
            for flag, row in zip(flags[name], rows, strict=True):
                flag &= row.matters
        return flags

    def any_flag(self, alpha: float = 0.05) -> Mask:
        """Which fits (batch,) raise any flag."""
        flags = np.vstack([np.zeros(self.batch, bool), *self.flagged(alpha).values()])
        return flags.sum(axis=0) > 0
