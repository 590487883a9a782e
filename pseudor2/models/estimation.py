"""Fit a problem, or check and finish someone else's fit, and record what may be trusted."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from ..core.arrays import Array, Indices
from ..core.basis import Basis
from ..core.covariance import sandwich
from ..core.firth import solve_firth
from ..core.model import Need, Record
from ..core.sample import Sample
from ..core.separation import separating_columns
from ..core.solver import Solution, solve
from ..errors import DataError, ModelError, listing, warn
from ..families import Binary, CategoricalFamily
from .problem import Problem

MOST_PARAMETERS = 5000
STALE = 1e-3
"""A fit this far below the maximum log-likelihood is about 0.05 standard errors off."""


@dataclass(frozen=True, eq=False)
class Foreign:
    """Estimates from another library.

    `loglik` returns the log-likelihood that the library noted when it stopped, if it did.
    """

    params: Array
    covariance: Array | None = None
    advice: str = "Refit with more iterations"
    loglik: Callable[[], float | None] = lambda: None


def maximum_likelihood(
    problem: Problem,
    foreign: Foreign | None = None,
    *,
    cov_type: str = "classical",
    clusters: Indices | None = None,
) -> Record:
    """Find the maximum, from a foreign fit's estimates if there are any."""
    family = problem.family
    basis, sample, known = _condition(problem)
    start = None
    if foreign is not None and np.isfinite(foreign.params).all():
        start = basis.reduce(foreign.params[None])
    solution = solve(family, sample, start, lengths=np.sqrt(np.diag(basis.gram)))
    start_value = -np.inf if start is None else solution.start_value[0]
    if start is not None and not solution.ok[0]:
        afresh = solve(family, sample)
        if afresh.converged[0] and not solution.value[0] > afresh.value[0] + 1e-6:
            solution = afresh
    lacks, notes = _structure(problem, basis)
    doubt = _doubt(problem, basis, solution)
    if doubt:
        lacks["latent"] = lacks["covariance"] = doubt
        notes.append(f"{doubt[0].upper()}{doubt[1:]}.")
        warn(notes[-1])

    if (
        family.name == "negative_binomial"
        and solution.params[0, -1] + np.log1p(sample.y.mean()) < -12
    ):
        notes.append("The counts show no overdispersion: alpha is 0, and the fit is the Poisson's.")

    params = basis.restore(solution.params)[0]
    covariance = None
    if foreign is not None and solution.value[0] - start_value < STALE:
        covariance = foreign.covariance
        params = foreign.params if len(basis.aliased) else params
    elif foreign is not None and not doubt:
        notes.append(_stale(foreign, start_value, solution.value[0]))
        warn(notes[-1])
    if covariance is None or (family.n_ancillary and not covariance[-1, -1]):
        if covariance is None and problem.weight_type == "sampling" and cov_type == "classical":
            cov_type = "robust"
        own = _covariance(problem, basis, sample, solution, cov_type, clusters)
        if covariance is not None:  # the library treats the scale as known
            own[:-1, :-1], own[-1, :-1], own[:-1, -1] = covariance[:-1, :-1], 0, 0
        covariance = own
    known.update(loglik=solution.value, covariance=solution.covariance)
    return problem.record(
        problem.fits(solution.params, sample, **known),
        lacks,
        tuple(notes),
        params=params,
        covariance=covariance,
        basis=basis,
        cov_type=cov_type,
        clusters=clusters,
    )


def firth(problem: Problem, *, cov_type: str, clusters: Indices | None) -> Record:
    """Fit a binary model by Firth's penalised likelihood."""
    assert isinstance(problem.family, Binary)
    basis, sample, known = _condition(problem)
    solution = solve_firth(problem.family, sample)
    if not solution.converged[0]:
        raise ModelError("Firth's fit did not converge. Use fewer predictors, or the logit link.")
    if problem.weight_type == "sampling" and cov_type == "classical":
        cov_type = "robust"
    lacks, notes = _structure(problem, basis)
    lacks["maximum"] = "the fit is penalised (Firth), so it does not maximise the likelihood"
    return problem.record(
        problem.fits(solution.params, sample, firth=True, **known),
        lacks,
        tuple(notes),
        params=basis.restore(solution.params)[0],
        covariance=_covariance(problem, basis, sample, solution, cov_type, clusters),
        basis=basis,
        cov_type=cov_type,
        clusters=clusters,
        name=f"{problem.family.title} (Firth)",
    )


def as_given(
    problem: Problem,
    params: Array,
    lacks: dict[Need, str],
    notes: tuple[str, ...] = (),
    *,
    n_params: float | None = None,
    **fields: Any,
) -> Record:
    """Record estimates as they are: penalised, constrained, or made on other rows."""
    if not np.isfinite(params).all():
        raise ModelError("The model's coefficients are not finite, so its fit failed. Refit it.")
    basis, sample, known = _condition(problem, all_seen=False)
    structure, remarks = _structure(problem, basis)
    known["at_maximum"] = False
    known["n_params"] = basis.n_params if n_params is None else n_params
    return problem.record(
        problem.fits(basis.reduce(params[None]), sample, **known),
        structure | lacks,
        (*notes, *remarks),
        params=params,
        basis=basis,
        **fields,
    )


def penalised(how: str) -> dict[Need, str]:
    """What a penalised fit from another library withholds."""
    reason = f"the fit is penalised ({how}), so it does not maximise the likelihood"
    return {"maximum": reason, "covariance": reason, "design": reason}


def _condition(problem: Problem, all_seen: bool = True) -> tuple[Basis, Sample, dict[str, Any]]:
    counts = problem.check_categories(all_seen=all_seen)
    n_params = problem.family.n_params(problem.sample.n_columns)
    if n_params > MOST_PARAMETERS:
        raise DataError(
            f"The model has {n_params:,} parameters, past the limit of {MOST_PARAMETERS:,}. "
            "Is an identifier or a measurement being treated as a factor?"
        )
    basis = Basis.of(problem.family, problem.sample.X[0])
    if not basis.n_params:
        raise DataError("The model has no intercept and no predictors, so nothing can be fitted.")
    known = {} if counts is None else {"counts": counts}
    if problem.sample.weights is None:
        n = problem.sample.n_rows
        known["design_covariance"] = (basis.gram / n - np.outer(basis.sums, basis.sums) / n**2)[
            None
        ]
    return basis, basis.working(problem.sample), known


def _structure(problem: Problem, basis: Basis) -> tuple[dict[Need, str], list[str]]:
    """What the design itself rules out, and what the user should know of it."""
    lacks: dict[Need, str] = {}
    notes = []
    if not basis.spans_constant:
        lacks["nested"] = "the model has no intercept, so the null is not nested in it"
        notes.append(
            "The model has no intercept but the null has one, so measures can be negative."
        )
    if len(basis.aliased):
        names = listing(problem.terms[j] for j in basis.aliased)
        notes.append(f"Collinear with other columns, and not counted as parameters: {names}.")
    if problem.sample.offset is not None:
        notes.append("The null model keeps the offset.")
    return lacks, notes


def _doubt(problem: Problem, basis: Basis, solution: Solution) -> str | None:
    """Why the estimates are not finite, if they are not. Raises if no maximum was reached."""
    family = problem.family
    if solution.ok[0] and solution.value[0] < -1e-6:
        return None
    if isinstance(family, CategoricalFamily):
        columns = separating_columns(family, problem.sample)
        if len(columns):
            names = listing(problem.terms[j] for j in columns)
            cure = "drop or merge it" if len(columns) == 1 else "drop or merge some of them"
            if isinstance(family, Binary):
                cure += ", or use pr.fit(..., penalty='firth')"
            kind = "complete" if solution.value[0] > -1e-4 else "quasi-complete"
            return f"{kind} separation by {names} makes the coefficients infinite; {cure}"
    elif solution.converged[0] and solution.unbounded[0]:
        slopes = np.abs(family.split(basis.restore(solution.step))[0][0, 0])
        moves = slopes * problem.sample.X[0].std(axis=1)
        running = np.flatnonzero(moves > max(1e-4, 1e-3 * moves.max(initial=0)))
        names = listing([problem.terms[j] for j in running] or ["the scale"])
        return f"the estimates for {names} have no finite maximum; drop or merge that term"
    if not solution.converged[0]:
        raise ModelError(
            "The likelihood's maximum was not reached. Look for extreme values among the "
            "predictors and the offset, or for an outcome that the predictors give exactly."
        )
    return None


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


def _covariance(
    problem: Problem,
    basis: Basis,
    sample: Sample,
    solution: Solution,
    cov_type: str,
    clusters: Indices | None,
) -> Array:
    family, covariance = problem.family, solution.covariance[0]
    n = float(sample.size[0])
    if cov_type != "classical":
        sampling = problem.weight_type == "sampling"
        covariance = sandwich(
            family, sample, solution.params, covariance, clusters=clusters, sampling=sampling
        )
    if family.name == "linear":  # least squares divides by the residual degrees of freedom
        covariance = covariance * (n - (cov_type != "classical")) / max(n - sample.n_columns, 1)
    return basis.restore_covariance(covariance)
