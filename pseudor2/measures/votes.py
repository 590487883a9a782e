"""Measures of a model of roll calls. Each row is one choice, and `side` holds its roll call."""

from functools import partial

import numpy as np

from ..core.arrays import Array, weigh
from ..core.fits import Fits
from .prediction import count
from .registry import register_measure

of_votes = partial(
    register_measure, families=["ideal_points"], group="prediction", range=(0, 1), interval=None
)
_POOLE = "Poole and Rosenthal (1997)"

of_votes(
    "classification_rate",
    label="Classification rate",
    formula="share of the choices predicted right",
    reference=_POOLE,
)(count)


@of_votes(
    "apre",
    label="Aggregate proportional reduction in error",
    range=(-np.inf, 1),
    formula="1 - errors / Σ votes on each roll call's smaller side",
    reference=_POOLE,
)
def apre(fits: Fits) -> Array:
    roll_call = fits.sample.side["roll_call"][0]
    leanings = weigh(2.0 * fits.y - 1, fits.sample.weights)
    margins = np.array([np.abs(np.bincount(roll_call, leaning)).sum() for leaning in leanings])
    outvoted = (1 - margins / fits.nobs) / 2
    return 1 - (1 - count(fits)) / outvoted


@of_votes("gmp", label="Geometric mean probability", formula="exp(L / N)", reference=_POOLE)
def gmp(fits: Fits) -> Array:
    return np.exp(fits.loglik / fits.nobs)
