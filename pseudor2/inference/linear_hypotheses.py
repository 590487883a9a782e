"""Linear hypotheses about a model's parameters, and what the data can say of them."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy.linalg import null_space

from ..core.arrays import Array, Indices
from ..core.family import Label
from ..core.model import Model
from ..core.solver import evaluate
from ..errors import DataError, OptionError, unknown
from ..models.parsing import parse
from ..models.recipe import FormulaSource

_ROUNDING = 1e-7
DETERMINED = "the model's other terms determine it, so nothing is left to test"


class Hypothesis(NamedTuple):
    """That `matrix` (q, k) times `model.estimates` equals `values`. The rows are independent."""

    matrix: Array
    values: Array | float = 0.0


class Tested(NamedTuple):
    """One test. Where there is none the figures are NaN, and `note` says why."""

    statistic: float = np.nan
    df: float = np.nan
    denominator_df: float = np.nan
    p: float = np.nan
    riv: float = np.nan
    note: str = ""


@dataclass(frozen=True, eq=False)
class Parameters:
    """A model's parameters, and the mixes of them that collinear columns leave estimable."""

    model: Model

    @cached_property
    def omitted(self) -> Indices:
        """The parameters whose columns others determine."""
        if self.model.basis is not None:
            return np.flatnonzero(self.model.basis.aliased)
        return np.flatnonzero(np.diag(np.asarray(self.model.vcov)) == 0)

    def zero(self, places: Iterable[int]) -> Array:
        """The restrictions (q, k) that the model gains when these parameters are taken out."""
        at = np.unique(np.fromiter(places, np.intp))
        rows = np.zeros((len(at), len(self.model.labels)))
        rows[np.arange(len(at)), at] = 1
        return self._estimable(rows)

    def to_smaller(self, small: Model) -> Array:
        """The restrictions (q, k) that give a model with fewer terms, or with parallel slopes."""
        large = self.model
        own, kept = _plain_labels(large), set(_plain_labels(small))
        refining = any(block.refines_location for block in large.family.blocks)
        unit, rows, tied = np.eye(len(own)), [], dict[str, int]()
        for j, label in enumerate(own):
            if label in kept or label.kind != "coefficient":
                continue
            if not (refining and label._replace(equation=None) in kept):
                rows.append(unit[j])
            elif tied.setdefault(label.term, j) != j:
                rows.append(unit[j] - unit[tied[label.term]])
        return self._estimable(np.reshape(rows, (-1, len(own))))

    def _estimable(self, rows: Array) -> Array:
        """The mixes of independent restrictions that do not depend on which column is omitted."""
        if not len(self.omitted) or not len(rows):
            return rows
        moves, lengths = self._idle
        rows = rows * (np.abs(rows) @ lengths / np.abs(rows).sum(axis=1))[:, None]
        reach = rows / lengths @ moves.T
        caught = (np.abs(reach) > _ROUNDING).any(axis=1)
        if not caught.any():
            return rows
        mixes, sizes, _ = np.linalg.svd(reach[caught])
        free = mixes[:, (sizes > _ROUNDING).sum() :].T @ rows[caught]
        return np.vstack([rows[~caught], free])

    def beyond(self, places: Sequence[int], given: Sequence[int]) -> tuple[Array, Array]:
        """The restrictions of taking out `given`, and those that taking out `places` then adds."""
        first = self.zero(given)
        if not len(self.omitted):
            return first, self.zero(places)
        both = self.zero([*places, *given])
        if not len(first):
            return first, both
        lengths = self._idle[1]
        return first, null_space(first / lengths @ (both / lengths).T).T @ both

    def without_omitted(self, estimates: Array) -> Array:
        """The estimates that give the same predictions with every omitted parameter at 0."""
        if not len(self.omitted):
            return estimates
        moves = self._idle[0] / self._idle[1]
        return estimates - estimates[self.omitted] / np.diag(moves[:, self.omitted]) @ moves

    @cached_property
    def _idle(self) -> tuple[Array, Array]:
        """The moves (omitted, k) that change no prediction, and the columns' lengths they use."""
        model, omitted = self.model, self.omitted
        moves, lengths = np.eye(len(model.labels))[omitted], np.ones(len(model.labels))
        if model.basis is None:
            return moves, lengths
        family, sample = model.family, replace(model.sample, absorbed=(), effects=None)
        start = family.start(sample)
        information = evaluate(family, sample, start).information[0]
        lengths = np.sqrt(np.abs(np.diag(information)))
        lengths[lengths == 0] = 1
        if model.sample.absorbed:
            sample = replace(sample, absorbed=model.fits.sample.absorbed)
            information = evaluate(family, sample, start).information[0]
        cosines, kept = information / np.outer(lengths, lengths), ~model.basis.aliased
        mixes = np.linalg.lstsq(cosines[np.ix_(kept, kept)], cosines[kept][:, omitted])[0]
        moves[:, kept] = -np.where(np.abs(mixes) > _ROUNDING, mixes, 0).T
        return moves, lengths


def _plain_labels(model: Model) -> list[Label]:
    """The labels, with the main equation unnamed as it is in a model that has no other."""
    main = model.main_equation
    return [la._replace(equation=None) if la.equation == main else la for la in model.labels]


def find_term(model: Model, text: str) -> str | None:
    """The model's name for a term, whatever its spacing or the order of its factors.

    A variable that enters in only one way stands for that, as "race" does for "C(race)".
    """
    if text in model.terms:
        return text
    if model.source.frame is None:
        return None
    try:
        written = [t for t in parse(f"~ {text}", model.source.frame.columns).right if t.degree]
    except DataError:
        return None
    if len(written) != 1:
        return None
    factors = {"".join(_only_form(model, f.expr).split()) for f in written[0].factors}
    spelled = {name: {"".join(f.split()) for f in t.factors} for name, t in model.terms.items()}
    return next((name for name, own in spelled.items() if own == factors), None)


def _only_form(model: Model, name: str) -> str:
    """The one factor that reads a variable, if it reads no other; or else the name itself."""
    forms = {
        code: set(names)
        for source in model.sources
        if isinstance(source, FormulaSource)
        for code, names in source.mentioned.items()
        if name in names and any(code in term.factors for term in source.terms)
    }
    return next(iter(forms)) if list(forms.values()) == [{name}] else name


def term_named(model: Model, text: str) -> str:
    """As `find_term`, refusing any other text."""
    name = find_term(model, text) if isinstance(text, str) else None
    if name is None:
        raise OptionError(unknown("term", text, model.terms))
    return name


def places_of(model: Model, terms: Iterable[str]) -> list[int]:
    return [place for name in terms for place in model.terms[name].columns]


def containing(model: Model, terms: Sequence[str]) -> list[str]:
    """The other terms that are interactions of one of these."""
    factors = [model.terms[name].factors for name in terms]
    return [
        name
        for name, term in model.terms.items()
        if name not in terms and any(own < term.factors for own in factors)
    ]


def on_working(model: Model, matrix: Array) -> Array:
    """Restrictions on the user's parameters, as restrictions on `model.fits.params`."""
    if model.basis is None or model.basis.unchanged:
        return matrix
    return matrix @ model.basis.restore(np.eye(model.basis.n_params)).T


def why_infinite(model: Model, matrix: Array) -> str:
    """Why restrictions that touch an infinite estimate have no variance; else empty."""
    if model.infinite is None or not matrix[:, model.infinite].any():
        return ""
    return "separation makes an estimate infinite, so it has no variance"
