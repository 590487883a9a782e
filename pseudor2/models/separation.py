"""Tell separation from extreme values, and say in the user's words what is infinite and why."""

from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from ..core.arrays import Array, Mask
from ..core.basis import Basis
from ..core.family import CategoricalFamily
from ..core.fits import Fits
from ..core.limits import find_limit, limit_signs, rows_in_doubt
from ..core.problem import Problem
from ..core.reasons import Reason
from ..core.separation import separating_columns
from ..errors import listing
from .recipe import FormulaSource

_FEW_PARAMETERS = 100  # beyond this, no linear programme looks for the fewest culprits
_PERFECT = 1e-4  # the log-likelihood that complete separation leaves
_SMALL_GROUPS = 10  # with fewer observations a level, slopes are biased by a tenth or more


class Separation(NamedTuple):
    """A fit at its limit, which of the user's parameters are infinite there, and why."""

    fits: Fits
    infinite: Mask
    signs: Array
    reason: Reason

    @property
    def lacks(self) -> dict[str, Reason]:
        """What no part of the fit can offer any more."""
        # If the base level is separated, every estimate can be infinite while their sums are not.
        free = self.infinite & (abs(self.fits.loglik[0]) < _PERFECT)
        needs = {"latent": self.fits.known["infinite_equations"], "covariance": free}
        lost = [need for need, infinite in needs.items() if infinite.all()]
        return dict.fromkeys(["finite", *lost], self.reason)


def without_extremes(problem: Problem, basis: Basis, fits: Fits) -> tuple[Basis, Fits]:
    """Refit from the maximum of the rows that are in doubt, if those identify every parameter.

    A huge value that is predicted right adds nothing to the likelihood, yet stalls the solver.
    """
    rows = rows_in_doubt(fits, 1e-3)
    if not 0 < len(rows) < problem.sample.n_rows or fits.sample.absorbed:
        return basis, fits
    narrow = Basis.of(problem.family, problem.sample.rows(rows))
    if narrow.n_params < basis.n_params:
        return basis, fits
    sample = narrow.working(problem.sample)
    inner = fits.refit(sample.rows(rows))
    whole = fits.refit(sample, start=inner.params)
    better = whole.usable[0] and whole.loglik[0] > fits.loglik[0] - 1e-7
    return (narrow, whole) if better else (basis, fits)


def separation(problem: Problem, basis: Basis, fits: Fits) -> Separation | None:
    """The limit of a fit whose estimates kept running; None if they are finite after all."""
    limit = find_limit(fits, basis)
    # A dispersion that falls to 0 lies on its boundary, of which the family tells the user.
    infinite = limit.infinite & [label.kind != "scale" for label in problem.labels]
    if not infinite.any():
        return None
    blocks = problem.family.chain(problem.sample).coefficients(infinite[None])  # type: ignore[arg-type]
    equations = np.concatenate([block[0].any(axis=1) for block in blocks])
    slopes = np.isin(
        np.arange(len(infinite)), [j for t in problem.terms.values() for j in t.columns]
    )
    signs = limit_signs(fits, basis, limit._replace(infinite=infinite), slopes)
    why = "" if blocks[0].any() else problem.family.why_at_limit(fits.sample, fits.params)
    why = why or _why(problem, fits, infinite, np.isnan(signs))
    fits = limit.pin(fits).knowing(infinite_equations=equations[None])
    return Separation(fits, infinite, signs, Reason("separation", why))


def _why(problem: Problem, fits: Fits, infinite: Mask, unidentified: Mask) -> str:
    names, unknown = _names(problem, infinite & ~unidentified), _names(problem, unidentified)
    cure = "drop or merge those terms or levels"
    if fits.takes_firth:
        cure += ", or use pr.fit(..., penalty='firth')"
    if not names:
        return f"no row has information on {_listed(unknown)}, so there is no estimate; {cure}"
    kind = "complete" if abs(fits.loglik[0]) < _PERFECT else "quasi-complete"
    causes = _empty_cells(problem, infinite)
    if len(causes) > 4:
        causes[3:] = [f"and likewise for {len(causes) - 3:,} more variables"]
    cause = f" ({'; '.join(causes)})" if causes else ""
    if not causes and (culprits := _culprits(problem)):
        cause = f" by {culprits}"
    counted = f"{len(names):,} estimates" if len(names) > 1 else "1 estimate"
    rest = f"; it leaves no information on {_listed(unknown)}" if unknown else ""
    return f"{kind} separation{cause} makes {counted} infinite: {_listed(names)}{rest}; {cure}"


def incidental_bias(problem: Problem, n_observations: float) -> str:
    """A warning if a categorical model has an effect for each of many small groups."""
    family, source = problem.family, problem.source
    if not isinstance(family, CategoricalFamily) or problem.sample.sets is not None:
        return ""
    absorbed = zip(source.absorbed, problem.sample.absorbed, strict=False)
    sizes = {name: factor.n_columns for name, factor in absorbed}
    if problem.sample.n_columns * _SMALL_GROUPS > n_observations:
        sizes |= {name: len(levels) for name, levels in _factors(problem).items()}
    name = max(sizes, key=lambda name: sizes[name], default="")
    if sizes.get(name, 0) < 15 or (size := n_observations / sizes[name]) > _SMALL_GROUPS:
        return ""
    cure = f"(1 | {name}) in pr.fit_multilevel"
    if family.n_categories == 2:
        cure = (
            f"the conditional logit, pr.fit(..., family='conditional', groups={name!r}), or {cure}"
        )
    return (
        f"The {sizes[name]:,} levels of {name!r} have {size:.1f} observations each. An effect for "
        f"each such group biases the slopes away from 0, by about {1 / max(size - 1, 1):.0%}, "
        f"however many groups there are. Use {cure}."
    )


def _factors(problem: Problem) -> dict[str, tuple[Any, ...]]:
    """The levels of each variable that enters by itself as a factor."""
    source = problem.source
    if not isinstance(source, FormulaSource):
        return {}
    alone = [source.reads[term.columns[0]] for term in source.terms if len(term.factors) == 1]
    return {name: own for name, own in source.levels.items() if frozenset([name]) in alone}


def _empty_cells(problem: Problem, infinite: Mask) -> list[str]:
    """The levels that lack a category, for the factors whose estimates are infinite."""
    family, source, causes = problem.family, problem.source, []
    if not isinstance(source, FormulaSource) or not isinstance(family, CategoricalFamily):
        return []
    terms = [
        term for term in source.terms if infinite[list(problem.terms[term.name].columns)].any()
    ]
    involved = {name for term in terms for name in source.reads[term.columns[0]]}
    for name in sorted(involved & _factors(problem).keys()):
        codes, levels = pd.factorize(source.column(name, "levels"), sort=True)
        J = family.n_categories
        counts = np.bincount(codes * J + problem.sample.y[0], minlength=len(levels) * J)
        seen = counts.reshape(-1, J) > 0
        if family.has_base:
            cells = [
                f"{name} = {levels[i]} with {problem.outcome} = {problem.categories[j]}"
                for i, j in np.argwhere(~seen)
            ]
            what = "no row has"
        else:
            ends = np.flatnonzero(~seen[:, 1:].any(axis=1) | ~seen[:, :-1].any(axis=1))
            cells = [str(level) for level in levels[ends]]
            what = f"the outcome is constant in {len(cells):,} of {len(levels):,} levels of {name}:"
        if cells:
            causes.append(f"{what} {_listed(cells)}")
    return causes


def _culprits(problem: Problem) -> str:
    """The fewest columns that separate the outcome, where that is quick to find."""
    family, sample = problem.family, problem.sample
    small = len(problem.labels) <= _FEW_PARAMETERS and not sample.absorbed and not sample.parts
    if not (small and isinstance(family, CategoricalFamily) and family.margins() is not None):
        return ""
    return listing(problem.columns[j] for j in separating_columns(family, sample))


def _names(problem: Problem, infinite: Mask) -> list[str]:
    labels = (problem.labels[j] for j in np.flatnonzero(infinite))
    return [la.term if la.equation is None else f"{la.term} for {la.equation}" for la in labels]


def _listed(items: list[str], limit: int = 6) -> str:
    rest = len(items) - limit
    return ", ".join(items[:limit]) + (f" and {rest:,} more" if rest > 0 else "")
