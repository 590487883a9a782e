"""The record of a multilevel or Bayesian fit, which `fitstat`, the tables and `simulate` read."""

from dataclasses import dataclass, replace
from itertools import combinations
from typing import Any, Self

import numpy as np
import pandas as pd
from scipy import special

from ..core.arrays import Array, Indices
from ..core.model import Need, Record
from ..errors import DataError, listing, warn
from ..mcmc.chains import Run
from .criteria import group_part
from .design import Design, Grouping
from .gibbs import Draws
from .laplace import Maximum
from .supplied import (
    LikelihoodMeasures,
    Posterior,
    PosteriorMeasures,
    conditional_fits,
    variances,
)

_NO_REFIT = "it needs a model without group effects or priors"
_NO_MAXIMUM = "a Bayesian fit does not maximise the likelihood; compare by DIC, WAIC or LOOIC"


@dataclass(frozen=True, eq=False, kw_only=True)
class MultilevelRecord(Record):
    """A record whose `params` are the fixed part, and whose predictions include the groups.

    Attributes
    ----------
    estimate : the posterior means, or the maximum with its conditional modes, as one draw.
    run, maximum : the chains of a Bayesian fit, or else the maximum likelihood.
    """

    design: Design
    estimate: Draws
    run: Run[Draws] | None = None
    maximum: Maximum | None = None

    @property
    def posterior(self) -> Array | None:
        """Draws (draws, k) in the layout of `params`; None for maximum likelihood."""
        return None if self.run is None else self.run.draws.params

    @property
    def spread_labels(self) -> dict[str, str]:
        """A readable label for each term of kind "scale"."""
        return self.design.spread_labels

    @property
    def variance_terms(self) -> frozenset[str]:
        """The spreads in full, so that those of two models can be matched."""
        if (grouping := self.design.grouping) is None:
            return frozenset()
        names = [f"sd: {term}" for term in grouping.terms]
        names += [f"cor: {a}, {b}" for a, b in combinations(sorted(grouping.terms), 2)]
        return frozenset(f"{name} | {grouping.name}" for name in names)

    @property
    def group_variables(self) -> tuple[str, ...]:
        """The columns that `group_offsets` reads."""
        if (grouping := self.design.grouping) is None:
            return ()
        slopes = () if grouping.terms == ("Intercept",) else grouping.source.variables
        return (grouping.name, *slopes)

    def group_offsets(self, frame: pd.DataFrame, draws: Indices | None = None) -> Array:
        """Each row's group effects on the linear predictor: (draws or 1, rows).

        `draws` picks posterior draws; None, and maximum likelihood, give the point estimates.
        """
        grouping, run = self.design.grouping, self.run
        if grouping is None:
            return np.zeros((1, len(frame)))
        codes, Z = group_codes(grouping, frame), np.ones((1, len(frame)))
        if grouping.terms != ("Intercept",):
            Z = grouping.source.design(frame)
        if draws is None or run is None:
            return group_part(self.estimate.effects, Z, codes)
        used, codes = np.unique(codes, return_inverse=True)
        return group_part(run.draws.effects[np.ix_(draws, np.arange(len(Z)), used)], Z, codes)

    def under(self, *, level: float, ddof: int) -> Self:
        """The same fit, with its measures at this interval level and divisor."""
        supplied = self.supplied
        if isinstance(supplied, PosteriorMeasures):
            supplied = replace(supplied, level=level, ddof=ddof)
        return replace(self, fits=self.fits.but(ddof=ddof), supplied=supplied)

    def describe(self) -> tuple[str, ...]:
        if (grouping := self.design.grouping) is None:
            return super().describe()
        low, high = grouping.sizes.min(), grouping.sizes.max()
        sizes = f"{low:,} to {high:,}" if low < high else f"{low:,}"
        groups = f"Groups: {grouping.n_groups:,} ({grouping.name}), of {sizes} observations"
        return (*super().describe(), groups)

    def coefficients(self, level: float = 0.95) -> pd.DataFrame:
        """As for any record. Spreads have the kind "scale"; a Bayesian fit has no tests."""
        terms, p = [*self.terms, *self.spread_labels], len(self.terms)
        tails = np.array([0.5 - level / 2, 0.5 + level / 2])
        columns = np.full((4, len(terms)), np.nan)
        kept = [*self.design.basis.kept, *range(p, len(terms))]
        if self.run is not None:
            values = np.reshape(list(self.run.named.values()), (len(kept), -1))
            quantiles = np.quantile(values, tails, axis=1)
            columns[:, kept] = values.mean(axis=1), values.std(axis=1, ddof=1), *quantiles
        else:
            columns[:, kept] = self._wald(special.ndtri(tails)[:, None])[:, kept]
        estimate, se, lower, upper = columns
        tested = (np.arange(len(terms)) < p) & (self.run is None)
        statistic = np.divide(estimate, se, where=tested, out=np.full(len(terms), np.nan))
        return pd.DataFrame(
            {
                "equation": pd.Series([None] * len(terms), dtype=object),
                "term": terms,
                "kind": ["coefficient"] * p + ["scale"] * (len(terms) - p),
                "estimate": estimate,
                "se": se,
                "statistic": statistic,
                "p": 2 * special.ndtr(-np.abs(statistic)),
                "lower": lower,
                "upper": upper,
            }
        )

    def _wald(self, z: Array) -> Array:
        """Estimates, errors and limits, each limit on a scale where the estimate is near normal."""
        maximum, grouping, p = self.maximum, self.design.grouping, len(self.terms)
        assert maximum is not None and grouping is not None
        params, errors = self.estimate.params[0], np.sqrt(np.diag(maximum.covariance))
        (sd, r), (sd_se, r_se) = (
            np.split(values, [len(grouping.terms)])
            for values in (self.estimate.spreads[0], maximum.spread_se)
        )
        # A group's estimate varies by the variance plus noise, and that sum is log-normal.
        relative = np.sqrt(2 / grouping.n_groups)
        variance = sd**2 + 2 * sd * sd_se * np.expm1(z * relative) / relative
        sigma = np.exp(params[p:])
        with np.errstate(all="ignore"):
            parts = [
                (params[:p], errors[:p], *(params[:p] + z * errors[:p])),
                (sd, sd_se, *np.sqrt(np.maximum(variance, 0))),
                (r, r_se, *np.tanh(np.arctanh(r) + z * r_se / (1 - r * r))),
                (sigma, sigma * errors[p:], *(sigma * np.exp(z * errors[p:]))),
            ]
        return np.hstack([np.array(part) for part in parts])


def group_codes(grouping: Grouping, frame: pd.DataFrame) -> Indices:
    """The code of each new row's group."""
    if grouping.name not in frame.columns:
        raise DataError(f"The new data lack {grouping.name!r}, which names each row's group.")
    values = frame[grouping.name]
    codes = grouping.labels.get_indexer(values)
    if (codes < 0).any():
        raise DataError(
            f"{grouping.name!r} has no group {listing(values[codes < 0].unique())} in the fitted "
            f"model. Its groups are {listing(grouping.labels)}."
        )
    return codes


def bayesian_record(design: Design, run: Run[Draws]) -> MultilevelRecord:
    posterior, grouped = Posterior(design, run.draws), design.grouping is not None
    notes = list(design.notes)
    if design.separated:
        notes.append(
            f"The outcome never varies in {listing(design.separated, 4)}, so the prior sets how "
            "large those effects are, and with them the latent R²."
        )
    lacks: dict[Need, str] = dict.fromkeys(("maximum", "likelihood", "parameters"), _NO_MAXIMUM)
    return _record(
        design,
        estimate=posterior.mean,
        fits=conditional_fits(design, posterior.mean),
        covariance=np.atleast_2d(np.cov(run.draws.params.T)),
        name=f"Bayesian {'multilevel ' * grouped}{design.problem.family.title.lower()}",
        lacks=lacks | {"design": _NO_REFIT},
        notes=tuple(notes),
        kinds=("bayesian", "multilevel")[: 1 + grouped],
        supplied=PosteriorMeasures(posterior),
        run=run,
    )


def likelihood_record(design: Design, maximum: Maximum, points: int) -> MultilevelRecord:
    family, estimate = design.problem.family, maximum.estimate
    how = "Laplace" if points == 1 else f"{points}-point quadrature"
    notes = [
        *design.notes,
        "Unless a label names another, the null has one intercept and no group effects."
        + " Measures of prediction, and McKelvey-Zavoina R², use each group's estimated effects."
        * (not design.linear),
    ]
    if maximum.singular:
        notes.append(
            "The fit is singular: a group SD is 0, or a correlation is 1 or -1, so the spreads "
            "have no standard errors. Let fewer terms vary, or use method='bayes' for intervals."
        )
        warn(notes[-1])
    lacks: dict[Need, str] = {"design": _NO_REFIT}
    if not design.basis.spans_constant:
        lacks["nested"] = "the model has no intercept, so the null is not nested in it"
    known = {"loglik": np.array([maximum.loglik]), "variances": variances(design, estimate)}
    return _record(
        design,
        estimate=estimate,
        fits=conditional_fits(design, estimate, **known),
        covariance=maximum.covariance,
        name=f"Multilevel {family.title.lower()} ({'ML' if design.linear else 'ML, ' + how})",
        lacks=lacks,
        notes=tuple(notes),
        kinds=("multilevel", family.name),
        supplied=LikelihoodMeasures(design, maximum, points),
        maximum=maximum,
    )


def _record(design: Design, estimate: Draws, **fields: Any) -> MultilevelRecord:
    own = {"design": design, "estimate": estimate, "params": estimate.params[0]}
    return MultilevelRecord(**(vars(design.problem) | own | fields), basis=design.basis)
