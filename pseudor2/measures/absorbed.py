"""Measures of models with absorbed factors."""

from weakref import WeakKeyDictionary

from ..core.arrays import Array
from ..core.design import Design
from ..core.fits import Fits
from .registry import register_measure

_ALONE: WeakKeyDictionary[Fits, Array] = WeakKeyDictionary()  # both measures need the same refit


@register_measure(
    "loglik_effects_only",
    label="Log-likelihood of the absorbed factors alone",
    families=["absorbed"],
    needs=["counted", "design"],
    group="detail",
    better=None,
    interval=None,
    formula="Lw",
)
def loglik_effects_only(fits: Fits) -> Array:
    if fits not in _ALONE:
        designs = [
            Design.constant(fits.sample.n_rows, False),
            *fits.family.null_sample(fits.sample).parts,
        ]
        _ALONE[fits] = fits.refit(fits.sample.with_designs(designs), tol=1e-7).loglik
    return _ALONE[fits]


@register_measure(
    "mcfadden_within",
    label="McFadden R², within the absorbed factors",
    families=["absorbed"],
    needs=["likelihood", "design"],
    group="likelihood",
    range=(0, 1),
    interval="share",
    formula="1 - L / Lw",
)
def mcfadden_within(fits: Fits) -> Array:
    return 1 - fits.loglik / loglik_effects_only(fits)
