"""`compare`: measures side by side, with their differences and tests."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from ..core.model import Model
from ..errors import ModelError, OptionError
from ..inference import lineup
from ..inference.bootstrap import with_dependence
from ..inference.design_bic import survey_bics
from ..inference.intervals import difference_intervals
from ..inference.likelihood_ratio import LikelihoodRatio, likelihood_ratio, value_of
from ..inference.lineup import Names
from ..inference.pooled_tests import pooled_differences, pooled_ratio
from ..inference.samples import require_same_rows
from ..measures.registry import Measure
from ..measures.statistics import Entry, FitStats, format_measure
from ..tables import Result, Section, Spanner, Table, format_number
from . import cells
from .estimates import describe
from .labels import Labels
from .nulls import on_one_null
from .plots import plot_measures

if TYPE_CHECKING:
    from matplotlib.axes import Axes

COMPARED = (
    *("mckelvey_zavoina", "mckelvey_zavoina_adj", "mcfadden", "mcfadden_adj", "cox_snell"),
    *("nagelkerke", "efron", "tjur", "count", "count_adj", "auc", "brier"),
    *("r_squared", "r_squared_adj", "r2_marginal", "r2_conditional", "icc"),
    *("loglik", "aic", "bic", "dic", "waic", "looic", "n_params", "nobs"),
)
_GRADES = ((10, "very strong"), (6, "strong"), (2, "positive"), (0, "weak"))  # Raftery (1995)
_TWO_CONCORDANCES = (
    "Concordance is Harrell's c for ordered categories and Hand and Till's mean area for unordered "
    "ones, so the two are not subtracted."
)


def compare(
    *models: Any,
    names: Names = None,
    measures: Names = None,
    base: Any = None,
    ddof: int = 0,
    ci: float | None = None,
    cluster: Any = None,
    draws: int = 1000,
    rng: Any = None,
) -> Comparison:
    """Compare models of the same rows, each with the one before it.

    Gives their measures and the differences, the LR test where one model is nested in the other,
    and Raftery's (1995) grade of the evidence from BIC.

    Parameters
    ----------
    *models, names
        Two or more fitted models, or one list or dict of them. Give a scikit-learn classifier as
        ``(classifier, X, y)``. To compare models on other rows than they were fitted to, give
        each as ``(model, new_rows)``.
    measures
        Their names, or "all". The default is a selection of those that apply.
    base
        The base of multinomial equations; by default that of the first such model.
    ddof, ci, cluster, draws, rng
        As in `fitstat`. With `ci`, the differences get intervals too, which allow for the models'
        sharing their rows.

    Raises
    ------
    DataError
        If the rows, the outcomes or the weights differ.

    Examples
    --------
    >>> import pseudor2 as pr, statsmodels.api as sm
    >>> data = sm.datasets.spector.load_pandas().data
    >>> result = compare(pr.fit("GRADE ~ GPA", data), pr.fit("GRADE ~ GPA + PSI", data))
    >>> result.tests[["lr_chi2", "lr_p", "evidence", "favours"]].round(3)
       lr_chi2   lr_p  evidence favours
    0    6.165  0.013  positive     (2)
    """
    fitted = lineup.models_of(models[0] if len(models) == 1 else list(models), names, base)
    if len(fitted) < 2:
        raise OptionError("compare needs at least two models. For a single one, use pr.fitstat.")
    require_same_rows(list(fitted.values()), list(fitted))
    if len({"discrete" in model.family.kinds for model in fitted.values()}) > 1:
        raise ModelError(
            "A model of a continuous outcome cannot be compared with a model of categories or "
            "counts: one likelihood is a density and the other a probability. "
            "pr.regression_table sets them side by side."
        )
    fitted = {name: with_dependence(m, cluster) for name, m in _on_one_base(fitted).items()}
    sampled = {"draws": draws, "rng": rng}
    chosen, stats = lineup.measure_all(fitted, measures, COMPARED, ddof=ddof, ci=ci, **sampled)
    stats, shared = on_one_null(fitted, stats, chosen)

    pooled = any(model.copies for model in fitted.values())
    ratio = pooled_ratio if pooled else likelihood_ratio
    limits: Sequence[Mapping[str, Any]] = [{}] * (len(fitted) - 1)
    if ci is not None:
        scaled = [r.with_ddof(ddof) for r in fitted.values()]
        differences = pooled_differences if pooled else difference_intervals
        limits = differences(scaled, [m for m in chosen if m not in shared], ci, **sampled)
    bics = {name: value_of(m, "bic") for name, m in fitted.items()} | survey_bics(fitted)[0]
    steps = tuple(
        Step(
            model=new,
            against=old,
            differences=tuple(
                _differences(
                    stats[old], stats[new], _alike(chosen, fitted[old], fitted[new]), ranges
                )
            ),
            test=ratio(fitted[old], fitted[new]),
            bic=bics[new] - bics[old],
        )
        for (old, new), ranges in zip(pairwise(fitted), limits, strict=True)
    )
    words = Labels.of({}, fitted.values())
    notes = [
        *lineup.merge_notes({k: [describe(r, words), *_errors(r)] for k, r in fitted.items()}),
        *lineup.merge_notes({k: lineup.remarks(stats[k], chosen) for k in fitted}),
    ]
    if any(_alike(chosen, *pair) != chosen for pair in pairwise(fitted.values())):
        notes.append(_TWO_CONCORDANCES)
    return Comparison(stats, {m.name: m.label for m in chosen}, steps, tuple(notes))


@dataclass(frozen=True)
class Step:
    """One model set against the one before it. `bic` is its BIC minus that model's."""

    model: str
    against: str
    differences: tuple[Entry, ...]
    test: LikelihoodRatio
    bic: float

    @property
    def name(self) -> str:
        return f"{self.model} − {self.against}"

    @property
    def remarks(self) -> list[str]:
        subject = "No LR test" if np.isnan(self.test.chi2) else "LR test"
        return [f"{subject}: {self.test.note}."] if self.test.note else []

    @property
    def evidence(self) -> str | None:
        if abs(self.bic) < 1e-6:
            return "none"
        return next((grade for least, grade in _GRADES if abs(self.bic) >= least), None)

    @property
    def favours(self) -> str | None:
        if self.evidence in (None, "none"):
            return None
        return self.model if self.bic < 0 else self.against


@dataclass(frozen=True, eq=False, repr=False)
class Comparison(Result):
    """The result of `compare`. `stats` holds each model's `FitStats` by name."""

    stats: Mapping[str, FitStats]
    measures: Mapping[str, str]
    steps: tuple[Step, ...]
    notes: tuple[str, ...]

    @property
    def tests(self) -> pd.DataFrame:
        """One row a pair: the LR test, the difference in BIC, its grade, and whom it favours."""
        return pd.DataFrame(
            {
                "model": step.model,
                "against": step.against,
                "lr_chi2": step.test.chi2,
                "lr_df": step.test.df,
                "lr_p": step.test.p,
                "bic_difference": step.bic,
                "evidence": step.evidence,
                "favours": step.favours,
                "note": step.test.note,
            }
            for step in self.steps
        )

    def to_frame(self) -> pd.DataFrame:
        """One row a value: model, against, measure, equation, estimate, lower, upper, note.

        Rows with `against` hold the model's value minus that model's, and then their tests:
        lr_test_chi2, lr_test_df, lr_test_p, and bic_evidence with the verdict in its note.
        """
        found: list[tuple[str, str | None, Entry]] = [
            (name, None, entry)
            for name, stats in self.stats.items()
            for entry in stats.entries
            if entry.measure in self.measures
        ]
        for step in self.steps:
            test = {"chi2": step.test.chi2, "df": step.test.df, "p": step.test.p}
            entries = [Entry(f"lr_test_{k}", None, v, note=step.test.note) for k, v in test.items()]
            verdict = " for ".join(filter(None, (step.evidence, step.favours)))
            entries.append(Entry("bic_evidence", None, step.bic, note=verdict))
            found += [(step.model, step.against, e) for e in (*step.differences, *entries)]
        frame = pd.DataFrame({"model": m, "against": a, **vars(e)} for m, a, e in found)
        frame["equation"] = pd.Series([entry.equation for *_, entry in found], dtype=object)
        return frame

    def table(self, digits: int = 3) -> Table:
        count = len(self.stats)
        tests = [[label, *[""] * count, *row] for label, row in self._tests(digits).items()]
        verdicts = {step.name: step.remarks for step in self.steps}
        columns = [s.entries for s in self.stats.values()] + [s.differences for s in self.steps]
        notes = [*self.notes, *lineup.merge_notes(verdicts)]
        return Table(
            ["", *self.stats, *(step.name for step in self.steps)],
            [*cells.measures(self.measures, columns, digits), Section(), *tests],
            title="Comparison of models",
            notes=[*notes, *lineup.interval_notes(self.stats.values())],
            spanners=[Spanner("Model", 1, count + 1), Spanner("Difference", count + 1, 2 * count)],
        )

    def plot(self, measures: Names = None, *, ax: Axes | None = None) -> Axes:
        """Draw the models' measures, with their intervals; see `plot_measures`."""
        return plot_measures(dict(self.stats), measures=measures, ax=ax)

    def _tests(self, digits: int) -> dict[str, list[str]]:
        tests, rows = [step.test for step in self.steps], {}
        if not all(np.isnan(test.chi2) for test in tests):
            rows["LR test χ²"] = [format_number(t.chi2, digits) or "n/a" for t in tests]
            rows["  degrees of freedom"] = [format_measure("lr_df", t.df) for t in tests]
            rows["  p-value"] = [format_measure("lr_p", t.p, digits) for t in tests]
        if any(step.evidence for step in self.steps):
            rows["Evidence from BIC"] = [step.evidence or "n/a" for step in self.steps]
            rows["  in favour of"] = [step.favours or "" for step in self.steps]
        return rows


def _errors(model: Model) -> list[str]:
    variance = model.variance
    return [] if variance.trusts_model else [f"Standard errors are {variance.describe()}."]


def _on_one_base(fitted: Mapping[str, Model]) -> dict[str, Model]:
    """Set all multinomial equations against one category, so that they can be subtracted."""
    base = next((model.base for model in fitted.values() if model.base is not None), None)
    return {
        name: r.rebased(base)
        if r.base not in (None, base) and base in r.categories and r.sample.offset is None
        else r
        for name, r in fitted.items()
    }


def _alike(measures: list[Measure], a: Model, b: Model) -> list[Measure]:
    """The measures that mean the same in both models."""
    ordered = {getattr(m.family, "ordered", False) or len(m.categories) == 2 for m in (a, b)}
    return [m for m in measures if m.name != "concordance" or len(ordered) == 1]


def _differences(
    old: FitStats, new: FitStats, measures: Sequence[Measure], limits: Mapping[str, Any]
) -> Iterator[Entry]:
    before = {(entry.measure, entry.equation): entry.estimate for entry in old.entries}
    for measure in measures:
        if measure.name in ("nobs", "n_groups") or measure.name.endswith("_p"):
            continue
        if measure.per_equation and old.base != new.base:
            continue
        for place, entry in enumerate(e for e in new.entries if e.measure == measure.name):
            if (key := (entry.measure, entry.equation)) in before:
                ranges = [float(side[place]) for side in limits.get(measure.name, ())]
                lower, upper = ranges or (np.nan, np.nan)
                yield Entry(*key, entry.estimate - before[key], lower, upper)
