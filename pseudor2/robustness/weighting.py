"""How much each specification counts: equally, by its likelihood, or by a registered measure."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from ..core.arrays import Array, Mask
from ..core.family import Family
from ..core.fits import Fits
from ..core.problem import Problem
from ..errors import ModelError, OptionError, check_choice, listing
from ..measures import likelihood
from ..measures.registry import MEASURES, Measure

_PLAIN = {"equal": "equal", "likelihood": "by likelihood"}
_FIT_GROUPS = ("latent", "likelihood", "prediction", "other")


@dataclass(frozen=True)
class Weighting:
    name: str
    measure: Measure | None = None

    @classmethod
    def of(cls, name: Any, problem: Problem, common: bool) -> Self:
        """Look `weight_by` up, and refuse what cannot weigh these models."""
        family = problem.family
        offered = [*_PLAIN, *(m.name for m in MEASURES.values() if _can_weigh(m, family))]
        if isinstance(name, str) and name in MEASURES and name not in offered:
            raise OptionError(
                f"{name!r} cannot weigh {family.name} models: a weight is a measure of that family "
                f"that rises with the fit. Choose from {listing(offered, 40)}."
            )
        measure = MEASURES.get(check_choice("weight_by", name, offered))
        counted = name == "likelihood" or (measure is not None and "counted" in measure.needs)
        if counted and problem.weight_type == "sampling":
            raise OptionError(
                f"Sampling weights give the likelihood no scale, so weight_by={name!r} has no "
                "meaning. Choose 'equal' or an unadjusted measure."
            )
        if name == "likelihood" and not common:
            raise OptionError(
                "Likelihoods on different rows cannot be compared. Keep missing='common', or "
                "choose another weight_by."
            )
        return cls(name, measure)

    @property
    def label(self) -> str:
        return _PLAIN[self.name] if self.measure is None else f"by {self.measure.label}"

    @property
    def needs_rows(self) -> bool:
        """Whether the weight reads more of a fit than its log-likelihoods."""
        return self.measure is not None and self.measure.function.__module__ != likelihood.__name__

    @property
    def needs_finite(self) -> bool:
        """Whether one infinite estimate leaves a fit without a weight."""
        return self.measure is not None and not {"latent", "finite"}.isdisjoint(self.measure.needs)

    def log_weights(self, fits: Fits, used: Mask) -> Array:
        """The logarithm of each fit's weight, up to a constant."""
        if self.measure is None:
            return fits.loglik if self.name == "likelihood" else np.zeros(len(used))
        values = np.where(used, self.measure(fits)[:, 0], 0)
        if not (values >= 0).all():
            raise ModelError(
                f"weight_by={self.name!r} gives some specifications {self._fault(values, fits)}. "
                "Choose another weight, such as 'equal' or "
                f"{'r_squared' if fits.family.least_squares else 'mcfadden'!r}."
            )
        with np.errstate(divide="ignore"):
            return np.log(values)

    def _fault(self, values: Array, fits: Fits) -> str:
        assert self.measure is not None
        for need in fits.family.lacks.keys() & self.measure.needs:
            return f"no weight, because {fits.family.lacks[need]}"
        if np.isnan(values).any():
            return f"no weight, because {self.measure.undefined}"
        cause = "they fit no better than chance would"
        if not self.measure.applies(fits.family.kinds) and fits.loglik_null.max() > 0:
            cause = "the outcome's units make the null log-likelihood positive"
        return f"a negative weight ({values.min():.3g}), because {cause}"


def _can_weigh(measure: Measure, family: Family) -> bool:
    # A likelihood ratio that suits counts needs no categories, so least squares can borrow it.
    borrowed = measure.function.__module__ == likelihood.__name__ and measure.applies(["discrete"])
    applies = measure.applies(family.kinds) or (family.least_squares and borrowed)
    return applies and measure.better == "higher" and measure.group in _FIT_GROUPS
