"""The one record that every adapter produces and everything above reads."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from itertools import pairwise
from typing import TYPE_CHECKING, Any, Literal, Self

import numpy as np
from scipy import special

from ..errors import ModelError, OptionError, unknown
from ..families import Family, Multinomial, Ordinal
from .arrays import Array, Indices
from .basis import Basis
from .fits import Fits
from .sample import Sample

if TYPE_CHECKING:  # workers import the measures, and should not wait for pandas
    import pandas as pd

    from .source import Source

Need = Literal[
    "likelihood",  # the model's and the null's log-likelihoods are finite and known
    "probabilities",  # each row's predictions are known
    "latent",  # the linear predictors are finite, and the error has a variance
    "parameters",  # the number of parameters is known
    "counted",  # the weights count observations, so the likelihood has a scale
    "maximum",  # the estimates maximise the likelihood of these rows
    "nested",  # the null is a special case of the model
    "design",  # the design is at hand, so that the model can be refitted
    "covariance",  # the estimates have a sampling covariance
]


@dataclass(frozen=True)
class Supplied:
    """A statistic that a model works out for itself, such as a posterior mean with its interval."""

    estimate: float
    lower: float = np.nan
    upper: float = np.nan
    note: str = ""


@dataclass(frozen=True, eq=False, kw_only=True)
class Record:
    """A fitted model, whatever library fitted it.

    Attributes
    ----------
    family, sample
        The likelihood and the rows, as a batch of one, with the user's own columns.
    params, covariance : (k,), (k, k)
        The estimates for those columns, and the model's own covariance. None if unknown.
    fits, basis
        The same fit on well-conditioned columns, for computing and refitting, and the map
        between the two sets of parameters.
    outcome, categories, terms
        Names of the outcome, of its categories by code, and of the design's columns.
    source
        The rows' origin, and the recipe for the design of new rows.
    weight_type
        "frequency", "sampling" or None. Sampling weights are scaled to a mean of 1.
    cov_type, clusters
        The kind of `covariance`, in words, and each row's cluster code if it is clustered.
    held_out
        Whether these are other rows than the model was fitted to.
    lacks
        What this fit cannot offer, each with its reason.
    notes
        Doubts and remarks that travel with every result.
    kinds, supplied
        For models beyond the core's families: the names that select their measures in place of
        the family's, and the values of the measures that they work out themselves.
    """

    family: Family
    sample: Sample
    fits: Fits
    params: Array | None = None
    covariance: Array | None = None
    basis: Basis | None = None
    outcome: str = "y"
    categories: tuple[Any, ...] = ()
    terms: tuple[str, ...] = ()
    source: Source
    weight_type: str | None = None
    cov_type: str = "classical"
    clusters: Indices | None = None
    name: str = ""
    held_out: bool = False
    lacks: Mapping[Need, str] = field(default_factory=dict)
    notes: tuple[str, ...] = ()
    kinds: tuple[str, ...] = ()
    supplied: Mapping[str, Supplied] = field(default_factory=dict)

    @property
    def title(self) -> str:
        return self.name or self.family.title

    @property
    def nobs(self) -> float:
        return float(self.fits.nobs[0])

    @property
    def measure_kinds(self) -> tuple[str, ...]:
        """The names that select this model's measures."""
        return self.kinds or (self.family.name,)

    @property
    def base(self) -> Any:
        """The category that a multinomial model's equations are set against."""
        return self.categories[self.family.base] if isinstance(self.family, Multinomial) else None

    @property
    def equations(self) -> tuple[Any, ...]:
        """The category of each equation of a multinomial model; otherwise empty."""
        if isinstance(self.family, Multinomial):
            return tuple(self.categories[j] for j in self.family.others)
        return ()

    @property
    def ancillary_names(self) -> tuple[str, ...]:
        if isinstance(self.family, Ordinal):
            return tuple(f"{low}/{high}" for low, high in pairwise(self.categories))
        return (getattr(self.family, "ancillary_name", ""),) * self.family.n_ancillary

    def under(self, *, level: float, ddof: int) -> Self:
        """This fit under `fitstat`'s options. Subclasses pass them on to what they supply."""
        return replace(self, fits=self.fits.but(ddof=ddof))

    def demand(self, purpose: str, *needs: Need) -> None:
        """Raise unless this fit offers all of `needs`."""
        for need in needs:
            if need in self.lacks:
                raise ModelError(f"Cannot {purpose}: {self.lacks[need]}.")

    def describe(self) -> tuple[str, ...]:
        """Say in two lines what was modelled, and on which rows."""
        names = [str(category) for category in self.categories]
        outcome = f"Outcome: {self.outcome}"
        if self.family.name == "binary":
            outcome += f" (event: {names[1]}, against {names[0]})"
        elif self.family.name == "ordinal":
            shown = names if len(names) <= 12 else [*names[:3], "...", *names[-2:]]
            outcome += f" ({' < '.join(shown)})"
        elif self.family.name == "multinomial":
            outcome += f" ({len(names)} categories, base: {self.base})"
        source, rows = self.source, f"Observations: {self.nobs:,.10g}"
        used = source.n_given
        if source.rows is not None:
            used = int(np.count_nonzero(np.bincount(source.rows)))
        if self.weight_type == "frequency":
            rows += f" in {used:,} rows (frequency weights or trials)"
        elif self.weight_type == "sampling":
            rows += " (sampling weights)"
        if used < source.n_given:
            cause = "missing values or no weight" if self.weight_type else "missing values"
            rows += f"; {source.n_given - used:,} of {source.n_given:,} rows left out for {cause}"
        return outcome, rows

    def coefficients(self, level: float = 0.95) -> pd.DataFrame:
        """One row a parameter: equation, term, kind, estimate, se, statistic, p, lower, upper.

        `kind` is "coefficient", "cut" or "scale". A column that others determine, and that the
        fit left out, has NaN throughout.
        """
        import pandas as pd

        if self.params is None:
            raise ModelError(f"{self.title} has no coefficients to show.")
        estimate, m = self.params.copy(), self.family.n_equations
        se = np.full(len(estimate), np.nan)
        if self.covariance is not None and "covariance" not in self.lacks:
            variance = np.diag(self.covariance)
            se = np.sqrt(np.where(variance > 0, variance, np.nan))
        if self.basis is not None:
            aliased = (np.arange(m)[:, None] * len(self.terms) + self.basis.aliased).ravel()
            estimate[aliased[estimate[aliased] == 0]] = np.nan
        statistic = estimate / se
        if self.family.name == "linear":
            df = self.nobs - self.fits.n_params + 1
            df = df if self.clusters is None else self.clusters.max()
            p, reach = (
                2 * special.stdtr(df, -np.abs(statistic)),
                special.stdtrit(df, 0.5 + level / 2),
            )
        else:
            p, reach = 2 * special.ndtr(-np.abs(statistic)), special.ndtri(0.5 + level / 2)
        ancillary = self.ancillary_names
        equations = [e for e in self.equations or (None,) for _ in self.terms]
        ancillary_kind = "cut" if isinstance(self.family, Ordinal) else "scale"
        return pd.DataFrame(
            {
                "equation": pd.Series(equations + [None] * len(ancillary), dtype=object),
                "term": [*self.terms * m, *ancillary],
                "kind": ["coefficient"] * len(equations) + [ancillary_kind] * len(ancillary),
                "estimate": estimate,
                "se": se,
                "statistic": statistic,
                "p": p,
                "lower": estimate - reach * se,
                "upper": estimate + reach * se,
            }
        )

    def rebased(self, base: Any) -> Self:
        """The same multinomial fit with its equations set against another category."""
        old = self.family
        if not isinstance(old, Multinomial):
            raise OptionError(f"base applies to multinomial models, and this is a {old.name} one.")
        family = replace(old, base=category_code(base, self.categories, "base category"))
        contrasts = old.contrasts(family.base)

        def turn(params: Array) -> Array:
            return (contrasts @ old.split(params)[0]).reshape(params.shape)

        known: dict[str, Any] = dict(vars(self.fits), family=family)
        for derived in ("predictor_covariance", "sampling_covariance", "_latent_variance"):
            known.pop(derived, None)
        if "linear_predictor" in known:
            known["linear_predictor"] = contrasts @ known["linear_predictor"]
        if "covariance" in known:
            known["covariance"] = turn(turn(known["covariance"][0]).T)[None]
        if self.sample.offset is not None and family != old:
            raise OptionError("The offset is tied to the base category, so fit with that base.")
        working = known.pop("_params")
        return replace(
            self,
            family=family,
            fits=Fits(params=None if working is None else turn(working), **known),
            basis=self.basis and replace(self.basis, family=family),
            params=None if self.params is None else turn(self.params[None])[0],
            covariance=None if self.covariance is None else turn(turn(self.covariance).T),
        )


def category_code(category: Any, categories: tuple[Any, ...], what: str = "category") -> int:
    """Find a category by its value, or failing that by its spelling."""
    for spell in (lambda value: value, str):
        spelled = [spell(known) for known in categories]
        if spell(category) in spelled:
            return spelled.index(spell(category))
    raise OptionError(unknown(what, category, categories))
