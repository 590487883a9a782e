"""The record through which `fitstat`, `compare` and `regression_table` read a mixture."""

from dataclasses import dataclass
from typing import Any, NoReturn

import numpy as np
import pandas as pd
from scipy import special

from ..core.arrays import Array
from ..core.basis import Basis
from ..core.fits import Fits
from ..core.model import Need, Record, Supplied
from ..errors import OptionError
from .climbing import UNBOUNDED
from .diagnosis import Diagnosis
from .specification import Specification

_WITHHELD: dict[Need, str] = {
    "latent": "a mixture has a latent outcome for each theory, and none of its own",
    "nested": "the null lies on the edge of a mixture's parameters, where the LR test is not χ²",
    "design": "a mixture has a design for each theory, and cannot be refitted as one regression",
}
_PRIOR = (
    "Predictions weight the theories by the mixing probabilities, which do not use the outcome."
)
_GROUPED = (
    "The likelihood also gains from the likeness of a group's rows, which the null and a pooled "
    "regression ignore."
)


@dataclass(frozen=True, eq=False, kw_only=True)
class MixtureRecord(Record):
    """A mixture as one model of the outcome. Its sample holds every theory's columns.

    Attributes
    ----------
    specification
        The theories and their units.
    estimates, estimates_covariance : (k,), (k, k)
        Each theory's parameters and then the mixing model's, for the user's columns.
    """

    specification: Specification
    estimates: Array
    estimates_covariance: Array

    def describe(self) -> tuple[str, ...]:
        outcome, rows = super().describe()
        if self.specification.grouped:
            rows += f"; {len(self.specification.unit_labels):,} groups"
        return outcome, rows

    def coefficients(self, level: float = 0.95) -> pd.DataFrame:
        """As for any record. `equation` names the theory, or the mixing equation."""
        spec = self.specification
        labels: list[tuple[Any, str, str, bool]] = []
        ancillary = self.ancillary_names
        kind = "cut" if self.family.name == "ordinal" else "scale"
        for name, problem, basis in zip(spec.names, spec.theories, spec.bases, strict=False):
            equations = [f"{name}: {e} against {self.base}" for e in self.equations] or [name]
            labels += _slopes(equations, problem.terms, basis)
            labels += [(name, term, kind, False) for term in ancillary]
        equations = [f"Mixing: {name} against {spec.names[0]}" for name in spec.names[1:]]
        labels += _slopes(equations, spec.mixing.terms, spec.bases[-1])
        equation, term, kinds, aliased = zip(*labels, strict=True)
        estimate = np.where(aliased, np.nan, self.estimates)
        se = np.sqrt(np.where(aliased, np.nan, np.diag(self.estimates_covariance)))
        reach = special.ndtri(0.5 + level / 2) * se
        return pd.DataFrame(
            {
                "equation": pd.Series(equation, dtype=object),
                "term": term,
                "kind": kinds,
                "estimate": estimate,
                "se": se,
                "statistic": estimate / se,
                "p": 2 * special.ndtr(-np.abs(estimate / se)),
                "lower": estimate - reach,
                "upper": estimate + reach,
            }
        )

    def rebased(self, base: Any) -> NoReturn:
        raise OptionError("Give a mixture its base category when you fit it: fit_mixture(base=).")


def _slopes(
    equations: list[Any], terms: tuple[str, ...], basis: Basis
) -> list[tuple[Any, str, str, bool]]:
    aliased = set(basis.aliased)
    return [(e, t, "coefficient", j in aliased) for e in equations for j, t in enumerate(terms)]


def mixture_record(spec: Specification, diagnosis: Diagnosis, unit_loglik: Array) -> MixtureRecord:
    """Record the best maximum, given each unit's log-likelihood (1, units) there."""
    best, pooled, family = diagnosis.best, spec.pooled, spec.pooled.family
    estimates = spec.restore(best.params[None])
    lacks = dict(_WITHHELD)
    if diagnosis.doubt:
        lacks["covariance"] = diagnosis.doubt
    if best.status == UNBOUNDED:  # as for a separated fit, tables then show no estimates
        lacks["latent"] = diagnosis.doubt
    covariance = np.full_like(best.covariance, np.nan) if diagnosis.doubt else best.covariance
    known: dict[str, Any] = {
        "loglik": np.full(1, best.loglik),
        "n_params": spec.likelihood.n_params,
        "probabilities": _predictions(spec, estimates),
    }
    if not spec.grouped:
        known["pointwise_loglik"] = unit_loglik
    fits = pooled.fits(None, **known)
    remarks = [_PRIOR] * (family.name != "poisson")
    return MixtureRecord(
        family=family,
        sample=pooled.sample,
        fits=fits,
        outcome=pooled.outcome,
        categories=pooled.categories,
        terms=pooled.terms,
        source=pooled.source,
        weight_type=pooled.weight_type,
        name=f"Mixture of {len(spec.names)} theories ({family.title.lower()})",
        lacks=lacks,
        notes=(*pooled.notes, *diagnosis.notes, *remarks, *[_GROUPED] * spec.grouped),
        kinds=("mixture", family.name),
        supplied=_explained(fits) if family.name == "linear" else {},
        specification=spec,
        estimates=estimates[0],
        estimates_covariance=spec.restore(spec.restore(covariance).T),
    )


def _predictions(spec: Specification, estimates: Array) -> Array:
    """Each row's probabilities or mean (1, categories, rows), before its outcome is seen."""
    family, mixing = spec.pooled.family, spec.likelihood.mixing
    sizes = [family.n_params(problem.sample.n_columns) for problem in spec.theories]
    *own, odds = np.split(estimates, np.cumsum(sizes), axis=1)
    prior = mixing.mean(mixing.split(odds)[0] @ spec.mixing.sample.X, odds[:, :0])
    predictions = np.zeros(1)
    for m, (problem, params) in enumerate(zip(spec.theories, own, strict=True)):
        with np.errstate(over="ignore"):
            mean = family.mean(family.predictors(problem.sample, params), family.split(params)[1])
        predictions = predictions + prior[:, m, None] * mean
    return predictions


def _explained(fits: Fits) -> dict[str, Supplied]:
    """A linear mixture's R² comes from its residuals: its likelihood no longer implies it."""
    y = fits.y if fits.sample.offset is None else fits.y - fits.sample.offset
    residual = fits.mean((fits.y - fits.probabilities[:, 0]) ** 2)
    spread = fits.mean((y - fits.mean(y)) ** 2)
    return {
        "r_squared": Supplied(float(1 - residual[0] / spread[0])),
        "r_squared_adj": Supplied(np.nan, note="a mixture has no residual degrees of freedom"),
    }
