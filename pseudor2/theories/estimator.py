"""Fit a mixture's problem: search for the maximum, and from there sample the posterior if asked."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from ..core.arrays import Array, total
from ..core.chain import Scores
from ..core.fits import Known
from ..core.problem import Problem
from ..core.reasons import Reason
from ..core.solver import Solution, solve
from ..errors import DataError, OptionError, warn
from ..mcmc.chains import Run, Schedule, run_chains
from .climbing import UNBOUNDED
from .diagnosis import Diagnosis, diagnose
from .gibbs import Gibbs, step_for
from .mixture import Mixture
from .posterior import Modes, Prior, thinned
from .search import Search, leading_maxima, search
from .specification import Specification
from .starts import fresh_starts, spare_starts

MOST_SAMPLED = 1_000_000
_FRESH = 32

_LACKS = {
    need: Reason("mixture", why)
    for need, why in {
        "latent": "a mixture has a latent outcome for each theory, and none of its own",
        "nested": "the null lies on the edge of a mixture's parameters, so the LR test is not χ²",
        "design": "a mixture has a design for each theory, and is not one regression",
        "r_squared_adj": "a mixture has no residual degrees of freedom",
    }.items()
}
_PRIOR = (
    "Predictions weight the theories by the mixing probabilities, which do not use the outcome."
)
_GROUPED = (
    "The likelihood also gains from the likeness of a group's rows, which the null and a pooled "
    "regression ignore."
)


@dataclass(frozen=True, eq=False)
class Estimator:
    """How a mixture is fitted, and refitted. Without a `schedule`, by maximum likelihood."""

    names: tuple[Any, ...]
    groups: pd.Series | None
    starts: int | None
    seed: int
    schedule: Schedule | None
    progress: bool | None = None

    def __call__(self, problem: Problem) -> Mixture:
        spec = Specification.of(problem, self.names, self.groups)
        likelihood, rng = spec.likelihood, np.random.default_rng(self.seed)
        if self.schedule is not None:
            _check_sampling(spec, self.schedule)
        everyone = np.ones((1, likelihood.units.n_rows))
        with np.errstate(all="ignore"):  # starts that go astray overflow, and are then set aside
            samples = (likelihood.weighted(m, everyone) for m in range(likelihood.n_theories))
            alone = [solve(likelihood.family, sample, tol=1e-6) for sample in samples]
            with likelihood.watched(self.progress) as watched:
                found = search(watched, alone, self.starts, rng)
            sampled = self.schedule is not None
            diagnosis = diagnose(spec, alone, found, sampled=sampled)
        for message in diagnosis.warnings:
            warn(message)
        run = None if self.schedule is None else _sample(spec, alone, found, self.schedule, rng)
        return self._model(spec, found, diagnosis, run)

    def _model(
        self, spec: Specification, found: Search, diagnosis: Diagnosis, run: Run[Array] | None
    ) -> Mixture:
        likelihood, problem, lacks = spec.likelihood, spec.problem, dict(_LACKS)
        name = f"Mixture of {len(self.names)} theories ({problem.family.title.lower()})"
        if run is None:
            draws, covariance = diagnosis.estimate.params[None], _covariance(spec, diagnosis)
        else:
            draws = run.draws.reshape(-1, likelihood.n_params)
            covariance, name = np.cov(draws.T), f"Bayesian m{name[1:]}"
            lacks["maximum"] = Reason(
                "bayesian", "a posterior mean is not the likelihood's maximum"
            )
        infinite, signs = None, None
        if limit := diagnosis.limit:
            infinite, signs = limit.infinite, limit.signs
            lacks["finite"] = Reason("separation", limit.why)
        if diagnosis.doubt:
            lacks["covariance"] = Reason("unidentified", diagnosis.doubt)
            if diagnosis.best.status == UNBOUNDED and not limit:  # tables then show no estimates
                lacks["latent"] = lacks["covariance"] = Reason("separation", diagnosis.doubt)
        working = draws.mean(axis=0)
        logliks = likelihood.expectation(working[None])[0]
        known = Known(
            loglik=total(logliks, likelihood.units.weights),
            n_params=likelihood.n_params,
            probabilities=spec.predictions(problem.sample, spec.restore(thinned(draws)))[None],
        )
        if not spec.grouped:
            known["pointwise_loglik"] = logliks
        return Mixture.of(
            problem,
            spec.pooled.fits(at_maximum=False, known=known),
            lacks,
            diagnosis.notes,
            name=name,
            fit_notes=(_PRIOR, _GROUPED) if spec.grouped else (_PRIOR,),
            estimates=spec.restore(working[None])[0],
            reported=spec.restore(spec.restore(covariance).T),
            infinite=infinite,
            signs=signs,
            estimator=self,
            specification=spec,
            search=found,
            diagnosis=diagnosis,
            working=working,
            working_covariance=covariance,
            run=run,
        )


def _covariance(spec: Specification, diagnosis: Diagnosis) -> Array:
    """The inverse information, or with clusters or sampling weights the sandwich over the units."""
    best, likelihood = diagnosis.estimate, spec.likelihood
    if diagnosis.doubt:
        return np.full_like(best.covariance, np.nan)
    if spec.variance.trusts_model:
        return best.covariance
    meat = spec.variance.of_total(Scores(likelihood.scores(best.params)[None]), likelihood.units)
    return best.covariance @ meat[0] @ best.covariance


def _check_sampling(spec: Specification, schedule: Schedule) -> None:
    step_for(spec.problem.family)
    if not spec.variance.trusts_model:
        raise OptionError(
            "A posterior needs independent units without sampling weights. Use method='ml', whose "
            "errors and lists allow for clusters and weights."
        )
    schedule.check_size(spec.likelihood.n_params)
    nobs = spec.likelihood.unit_sizes.sum()
    if nobs > MOST_SAMPLED:
        raise DataError(
            f"{nobs:,.0f} observations are past the sampler's limit of {MOST_SAMPLED:,}. Use "
            "method='ml', which agrees with it at this size."
        )


def _sample(
    spec: Specification,
    alone: list[Solution],
    found: Search,
    schedule: Schedule,
    rng: np.random.Generator,
) -> Run[Array]:
    likelihood = spec.likelihood
    prior = Prior.of(likelihood)
    # The prior widens a narrow peak's rivals, and gives a spare theory a mode of its own.
    own = [solution.params for solution in alone]
    starts = [leading_maxima(found), spare_starts(likelihood, own, prior.centre)]
    if not found.screened_on:
        with np.errstate(all="ignore"):
            starts.append(fresh_starts(likelihood, own, _FRESH, rng))
    modes = Modes.among(likelihood, prior, np.vstack(starts))
    sampler = Gibbs(likelihood, prior, modes, step_for(likelihood.family), schedule.chains, rng)
    kept = np.flatnonzero(~np.concatenate([basis.aliased for basis in spec.bases]))

    def named(draws: Array) -> dict[str, Array]:
        restored = spec.restore(draws.reshape(-1, likelihood.n_params)).T
        traces = restored.reshape(len(restored), *draws.shape[:2])
        return {f"{spec.labels[j].equation}: {spec.labels[j].term}": traces[j] for j in kept}

    advice = "The theories may be hard to tell apart: group the rows, drop a theory or raise draws."
    return run_chains(sampler, schedule, named, advice=advice)
