"""Intervals for the pseudo-R²s that compare log-likelihoods, which are sums over the groups."""

from dataclasses import dataclass

from ...core.arrays import Array
from ...core.fits import Fits, Known
from ...core.variance import Clustered
from ...inference.inversion import Limits, analytic
from ...measures.registry import Measure, get_measure
from .marginal import is_tree
from .maximum import Maximum

FEWEST_GROUPS = 30


@dataclass(frozen=True, eq=False)
class _ByGroup(Clustered):
    """Independent groups, under a likelihood that allows for them."""

    trusts_model = True


def ratio_limits(maximum: Maximum, fits: Fits, measure: Measure, level: float) -> Limits | None:
    """Limits from the spread of the outermost groups' parts; None if those are few, or crossed."""
    hierarchy, layout = maximum.hierarchy, maximum.summit.marginal.layout
    grouping = hierarchy.groupings[layout.outward[-1]]
    if grouping.n_groups < FEWEST_GROUPS or not is_tree(layout):
        return None

    def by_row(fit: Maximum) -> Array:
        return (fit.summit.marginal.by_group(fit.summit.params) / grouping.sizes)[
            None, grouping.codes
        ]

    known = Known(loglik=fits.loglik, pointwise_loglik=by_row(maximum), n_params=fits.n_params)
    if measure.name == "mcfadden_groups":
        if (null := maximum.null) is None:
            return None
        measure = get_measure("mcfadden")
        known["pointwise_loglik_null"], known["n_params"] = (
            by_row(null),
            fits.n_params - null.n_spreads,
        )
    grouped = Fits(
        fits.family, fits.sample, fits.params, variance=_ByGroup(grouping.codes), known=known
    )
    return analytic(grouped, get_measure(measure.adjusts or measure.name), level)
