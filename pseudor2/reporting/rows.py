"""Which terms a regression table lists, in what order, and under which labels."""

from collections.abc import Mapping, Sequence

from ..errors import OptionError, unknown
from ..inference.lineup import Names, as_list
from .estimates import Column
from .labels import Labels
from .terms import INTERCEPT, Term

_SCALES = {"log_sigma": "log σ", "log_alpha": "log α"}


def term_rows(
    columns: Sequence[Column], labels: Labels, keep: Names, omit: Names
) -> tuple[dict[Term, str], list[str]]:
    """Label the terms to show, and say what they are set against and what was left out."""
    spellings: dict[Term, dict[str, None]] = {}
    for column in columns:
        for term, estimate in column.estimates.items():
            spellings.setdefault(term, {str(term): None})[estimate.term] = None
    references: dict[str, dict[str, None]] = {}
    for factor in (f for term in spellings for f in term.factors if f.reference is not None):
        references.setdefault(factor.name, {})[str(factor.reference)] = None

    def label(term: Term) -> str:
        own = next((labels.value(name) for name in spellings[term] if name in labels.own), None)
        if term.kind != "coefficient":
            return own or (_cut(term, labels) if term.kind == "cut" else _scale(term))
        mixed = [len(references.get(factor.name, ())) > 1 for factor in term.factors]
        parts = (f.label(labels, referenced=m) for f, m in zip(term.factors, mixed, strict=True))
        return own or " × ".join(parts)

    ordered = sorted(spellings, key=_rank)
    shown = ordered if keep is None else _matching(keep, ordered, spellings)
    dropped = set(_matching(omit, ordered, spellings)) if omit is not None else set()
    rows = {term: label(term) for term in shown if term not in dropped}

    listed = {factor.name for term in rows for factor in term.factors}
    against = [
        f"{labels.variable(name)} = {next(iter(levels))}"
        for name, levels in references.items()
        if len(levels) == 1 and name in listed
    ]
    hidden = [_family(term, labels, listed) or label(term) for term in ordered if term not in rows]
    notes = {"Reference levels": against, "Estimated but not shown": list(dict.fromkeys(hidden))}
    return rows, [f"{what}: {'; '.join(items)}." for what, items in notes.items() if items]


def _rank(term: Term) -> int:
    """Slopes, the intercept, cut-points, then scales."""
    if term.kind == "coefficient":
        return int(str(term) == INTERCEPT)
    return 2 if term.kind == "cut" else 3


def _cut(term: Term, labels: Labels) -> str:
    return "Cut-point: " + "/".join(map(labels.value, str(term).split("/")))


def _scale(term: Term) -> str:
    return _SCALES.get(str(term), str(term))


def _family(term: Term, labels: Labels, listed: set[str]) -> str:
    """One name for all the cut-points, or for all the dummies of a hidden factor."""
    if term.kind == "cut":
        return "cut-points"
    if all(factor.level is None or factor.name in listed for factor in term.factors):
        return ""
    return " × ".join(labels.variable(factor.name) for factor in term.factors)


def _matching(
    wanted: Names, terms: Sequence[Term], spellings: Mapping[Term, Mapping[str, None]]
) -> list[Term]:
    """The terms that these names select, in their order. A variable selects all that hold it."""
    by_name: dict[str, list[Term]] = {}
    for term in terms:
        names = [*spellings[term], *(factor.variable for factor in term.factors)]
        names += [f"C({factor.name})" for factor in term.factors if factor.level is not None]
        if term.kind != "coefficient":
            names.append(term.kind)
        for name in dict.fromkeys(names):
            by_name.setdefault(name, []).append(term)
    for name in as_list(wanted):
        if not isinstance(name, str) or name not in by_name:
            raise OptionError(unknown("term", name, by_name))
    return list(dict.fromkeys(term for name in as_list(wanted) for term in by_name[name]))
