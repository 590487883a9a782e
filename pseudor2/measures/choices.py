"""A choice model's measures against its second null, in which all alternatives are alike."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from ..core.arrays import Array, total
from ..core.fits import Fits
from ..core.sets import Sets
from . import criteria, likelihood  # noqa: F401  (they register the originals)
from .registry import MEASURES


def _against_equal_shares(formula: Callable[[Fits], Array]) -> Callable[[Fits], Array]:
    def measure(fits: Fits) -> Array:
        assert fits.sample.sets is not None
        sets = Sets(fits.sample.sets)
        null = total(sets.spread(-np.log(sets.sizes) / sets.sizes)[None], fits.sample.weights)
        return formula(fits.knowing(loglik=fits.loglik, loglik_null=null))

    return measure


def _register_equal_shares() -> None:
    """Give each measure that rests on the null a twin whose null has no constants."""
    for name in ("mcfadden", "mcfadden_adj", "cox_snell", "nagelkerke", "loglik_null"):
        plain = MEASURES[name]
        twin = replace(
            plain,
            name=f"{name}_equal_shares",
            function=_against_equal_shares(plain.function),
            label=f"{plain.label}, equal shares",
            families=("choice",),
            formula=f"{name}, with L0 = -Σ ln(alternatives on offer)",
            interval=plain.interval and "share",
            adjusts=plain.adjusts and f"{plain.adjusts}_equal_shares",
        )
        MEASURES[twin.name] = twin


_register_equal_shares()
