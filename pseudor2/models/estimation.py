"""Fit a problem, or check and finish someone else's fit, and note what may be trusted."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from ..core.arrays import Array, Mask
from ..core.basis import Basis
from ..core.fits import MOST_WRITTEN, Fits, Known
from ..core.model import Model
from ..core.problem import Problem
from ..core.reasons import NO_INTERCEPT, Lacks, Reason
from ..core.sample import Sample
from ..core.solver import solve
from ..errors import DataError, ModelError, listing, sentence, warn
from .absorption import estimable
from .formula import MOST_PARAMETERS
from .separation import incidental_bias, separation, without_extremes

STALE = 1e-3
"""A fit this far below the maximum log-likelihood is about 0.05 standard errors off."""


_NOISY_EFFECTS = Reason(
    "absorbed",
    f"the correction needs the errors of the absorbed effects, which are found for finite fits of "
    f"up to {MOST_WRITTEN:,} levels",
)


@dataclass(frozen=True, eq=False)
class Foreign:
    """Estimates from another library.

    `loglik` returns the log-likelihood that the library noted when it stopped, if it did.
    """

    params: Array
    covariance: Array | None = None
    advice: str = "Refit with more iterations"
    loglik: Callable[[], float | None] = lambda: None


def estimate(problem: Problem) -> Model:
    """Fit a problem by maximum likelihood, or with its penalty."""
    return maximum_likelihood(problem) if problem.penalty is None else _with_penalty(problem)


def maximum_likelihood(problem: Problem, foreign: Foreign | None = None) -> Model:
    """Find the maximum, from a foreign fit's estimates if there are any."""
    family, notes = problem.family, []
    if problem.sample.absorbed:
        problem, absorbed = estimable(problem)
        notes.append(absorbed)
    basis, sample, known = _condition(problem)
    start = None
    if foreign is not None and np.isfinite(foreign.params).all():
        start = basis.reduce(foreign.params[None])
    solution = solve(family, sample, start, lengths=basis.lengths)
    start_value = -np.inf if start is None else solution.start_value[0]
    if start is not None and not solution.ok[0]:
        afresh = solve(family, sample)
        if afresh.converged[0] and not solution.value[0] > afresh.value[0] + 1e-6:
            solution = afresh
    for other in family.other_starts(sample, solution.inverse):
        rival = solve(family, sample, other)
        lead = solution.value[0] + 1e-6 if solution.converged[0] else -np.inf
        if rival.converged[0] and rival.value[0] > lead:
            solution = rival
    fits = Fits.solved(family, sample, solution, variance=problem.variance, known=known)
    limit = None
    if not fits.finite[0] or abs(fits.loglik[0]) < 1e-6:
        basis, fits = without_extremes(problem, basis, fits)
        if not fits.usable[0]:
            advice = family.advice(fits.sample, fits.params)
            raise ModelError(f"The likelihood's maximum was not reached. {advice}")
        limit = separation(problem, basis, fits)

    lacks, structure = _structure(problem, basis)
    notes += structure + family.remarks(fits.sample, fits.params)
    doubts = [incidental_bias(problem, float(fits.nobs[0]))]
    params, reported, infinite, signs = basis.restore(fits.params)[0], None, None, None
    if limit is not None:
        fits, infinite, signs = limit.fits, limit.infinite, limit.signs
        lacks |= limit.lacks
        doubts.append(sentence(limit.reason.text))
    elif foreign is not None and fits.loglik[0] - start_value < STALE:
        reported = foreign.covariance
        params = foreign.params if basis.aliased.any() else params
    elif foreign is not None:
        doubts.append(_stale(foreign, start_value, fits.loglik[0]))
    if reported is None:
        notes += _lone_estimates(problem, basis, fits, infinite)
    for doubt in filter(None, doubts):
        if doubt not in notes:
            notes.append(doubt)
        warn(doubt)
    if sample.absorbed:
        if not fits.can_write_out:
            lacks["mckelvey_zavoina_adj"] = _NOISY_EFFECTS
        effects = (
            fits.linear_predictor[:, 0] - family.predictors(problem.sample, params[None])[:, 0]
        )
        if not family.has_intercept:
            effects += (family.ancillary(params[None]) - fits.ancillary)[:, :1]
        problem = replace(problem, sample=replace(problem.sample, effects=effects))
    if reported is not None and family.n_ancillary and not reported[-1, -1]:
        reported = reported.copy()  # the library treats the scale as known
        reported[-1, -1] = fits.sampling_covariance[0, -1, -1]
    fields = {"estimates": params, "basis": basis, "reported": reported, "infinite": infinite}
    return _model(problem, fits, lacks, notes, estimator=estimate, signs=signs, **fields)


def as_given(
    problem: Problem,
    params: Array,
    lacks: Lacks,
    notes: tuple[str, ...] = (),
    *,
    n_params: float | None = None,
    **fields: Any,
) -> Model:
    """Take estimates as they are: penalised, constrained, or made on other rows."""
    if not np.isfinite(params).all():
        raise ModelError("The model's coefficients are not finite, so its fit failed. Refit it.")
    basis, sample, known = _condition(problem, all_seen=False)
    structure, remarks = _structure(problem, basis)
    known["n_params"] = basis.n_params if n_params is None else n_params
    fits = problem.fits(basis.reduce(params[None]), sample, at_maximum=False, known=known)
    lacks, notes = {**structure, **lacks}, (*notes, *remarks)
    return _model(problem, fits, lacks, notes, estimates=params, basis=basis, **fields)


def penalised(how: str) -> dict[str, Reason]:
    """What a penalised fit from another library lacks."""
    why = f"the fit is penalised ({how}), so it does not maximise the likelihood"
    return dict.fromkeys(("maximum", "covariance", "design"), Reason("penalised", why))


def _with_penalty(problem: Problem) -> Model:
    basis, sample, known = _condition(problem)
    traits = {"variance": problem.variance, "penalty": problem.penalty, "known": known}
    fits = Fits.fit(problem.family, sample, **traits)  # type: ignore[arg-type]
    plain = Fits.fit(problem.family, sample)
    if not plain.loglik[0] < fits.loglik[0] + basis.n_params:
        # A huge value gives the penalty a second peak, where its slope is all but 0.
        narrow, plain = without_extremes(problem, basis, plain)
        if narrow is not basis or plain.finite[0]:
            nearby = fits.refit(plain.sample, start=plain.params)
            basis, fits = (narrow, nearby) if nearby.usable[0] else (basis, fits)
    if not fits.usable[0]:
        raise ModelError("Firth's fit did not converge. Use fewer predictors, or the logit link.")
    lacks, notes = _structure(problem, basis)
    lacks["maximum"] = penalised("Firth")["maximum"]
    fields = {"estimates": basis.restore(fits.params)[0], "name": f"{problem.family.title} (Firth)"}
    return _model(problem, fits, lacks, notes, basis=basis, estimator=estimate, **fields)


def _model(problem: Problem, fits: Fits, lacks: Lacks, notes: Any, **fields: Any) -> Model:
    fit_notes = [*fields.pop("fit_notes", ())]
    if "nested" in lacks and lacks["nested"] == NO_INTERCEPT:
        fit_notes.append(
            "The model has no intercept but the null has one, so measures can be negative."
        )
    if problem.sample.offset is not None:
        fit_notes.append("The null model keeps the offset.")
    return Model.of(problem, fits, lacks, notes, fit_notes=tuple(fit_notes), **fields)


def _condition(problem: Problem, all_seen: bool = True) -> tuple[Basis, Sample, Known]:
    counts, sample = problem.check_categories(all_seen=all_seen), problem.sample
    n_params = problem.family.n_params(*(design.n_columns for design in sample.designs))
    if n_params > MOST_PARAMETERS:
        raise DataError(
            f"The model has {n_params:,} parameters, past the limit of {MOST_PARAMETERS:,}. "
            "Is an identifier or a measurement being treated as a factor?"
        )
    basis = Basis.of(problem.family, sample)
    if not basis.n_params:
        raise DataError("The model has no intercept and no predictors, so nothing can be fitted.")
    known = Known() if counts is None else Known(counts=counts)
    gram, sums, n = basis.blocks[0].gram, basis.blocks[0].sums, sample.n_rows
    if (
        gram is not None
        and sample.weights is None
        and not sample.design.factors
        and not sample.absorbed
    ):
        known["design_covariance"] = (gram / n - np.outer(sums, sums) / n**2)[None]
    return basis, basis.working(sample), known


def _structure(problem: Problem, basis: Basis) -> tuple[dict[str, Reason], list[str]]:
    """What the design itself rules out, and what the user should know of it."""
    lacks = {} if basis.spans_constant else {"nested": NO_INTERCEPT}
    if not basis.aliased.any():
        return lacks, []
    names = listing(dict.fromkeys(problem.labels[j].term for j in np.flatnonzero(basis.aliased)))
    return lacks, [f"Collinear with other columns, and not counted as parameters: {names}."]


def _lone_estimates(problem: Problem, basis: Basis, fits: Fits, infinite: Mask | None) -> list[str]:
    """A note on the estimates whose errors are enlarged, as one cluster or row bears on them."""
    part = np.asarray(fits.variance.lone_part(fits))
    if not part.any():
        return []
    added, usual = (basis.restore_variances(matrix) for matrix in (part, fits.sandwich))
    places = np.flatnonzero((added > 0.01 * usual) & (True if infinite is None else ~infinite))
    names = listing(dict.fromkeys(problem.labels[j].term for j in places))
    note = (
        f"A cluster or a row that is fitted exactly bears on {names}, and shows no variance. It is "
        "given the model's, times the largest design effect, so those errors exceed the usual ones."
    )
    return [note] if len(places) and note not in problem.notes else []


def _stale(foreign: Foreign, found: float, maximum: float) -> str:
    """Tell a fit that stopped short from one whose data were edited afterwards."""
    noted = foreign.loglik()
    gap = f"log-likelihood {found:.3f}, against {maximum:.3f} at the maximum"
    if noted is None or not np.isfinite(noted) or np.isclose(noted, found, rtol=1e-6, atol=STALE):
        return (
            f"The fit stopped short ({gap}) and was finished here. These results are the "
            f"maximum's; the model's own coefficients are stale. {foreign.advice}."
        )
    if abs(noted - maximum) < STALE:
        return (
            f"The model's data were rescaled after the fit, so its own coefficients are stale "
            f"({gap}). These results are the maximum's."
        )
    raise ModelError(
        f"The model's data were changed after it was fitted: its log-likelihood was {noted:.3f} "
        f"and is now {found:.3f}. Fit it again, on a copy of the data if you edit them later."
    )
