"""The one registry of measures. Results, tables, intervals, studies and docs all derive from it."""

import re
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, get_args

import numpy as np

from ..core.arrays import Array
from ..core.fits import Fits
from ..core.reasons import Need, Reason
from ..errors import ModelError, OptionError, check_choice, unknown
from ..families import CATEGORICAL, family_kinds

if TYPE_CHECKING:  # workers import the measures, and should not wait for pandas
    from ..core.model import Model

Formula = Callable[[Fits], Any]

GROUPS = {
    "latent": "Variance explained in the latent outcome",
    "likelihood": "Gain in likelihood over the null model",
    "prediction": "Accuracy of the predictions",
    "other": "Other measures",
    "test": "Test against the null model",
    "criteria": "Information criteria (lower is better)",
    "detail": "Details",
}
"""The headings under which results list their measures, in order."""

MODEL_KINDS = (
    "multilevel",
    "bayesian",
    "mixture",
    "ideal_points",
    "absorbed",
    "design_based",
    "survey",
    "replicated",
)
"""Names beside the families' that select measures."""

_INTERVALS = ("bootstrap", "share", "latent", "likelihood", "rank", "loss", "optimism", None)


@dataclass(frozen=True)
class Measure:
    """One entry of the registry. See `register_measure` for the fields.

    The built-in measures use further kinds of `interval`: "latent" and "likelihood" have closed
    forms; "rank" is an AUC; "loss" falls as a share rises; "optimism" is a count of hits.
    """

    name: str
    function: Formula
    label: str
    families: tuple[str, ...] = CATEGORICAL
    needs: tuple[Need, ...] = ("probabilities",)
    range: tuple[float, float] = (-np.inf, np.inf)
    better: str | None = "higher"
    group: str = "other"
    formula: str = ""
    reference: str = ""
    per_equation: bool = False
    default: bool = True
    interval: str | None = "bootstrap"
    adjusts: str | None = None
    undefined: str = "its formula has no finite value for this fit"

    def applies(self, kinds: Iterable[str]) -> bool:
        return not set(self.families).isdisjoint(kinds)

    def why_not(self, fitted: "Model") -> Reason | None:
        """The reason that a fit cannot give this measure, if it cannot."""
        if not self.applies(fitted.kinds):
            return Reason("family", f"it is defined only for {' and '.join(self.families)} models")
        lacks = fitted.lacks
        return next((lacks[key] for key in (self.name, *self.needs) if key in lacks), None)

    def why_nan(self, fitted: "Model") -> str:
        """Why the formula gave no value, though the fit has what it needs."""
        if "latent" in self.needs and "finite" in fitted.lacks:
            return fitted.lacks["finite"].text
        return self.undefined

    def __call__(self, fits: Fits) -> Array:
        """Evaluate on a batch: (batch, equations) if `per_equation`, else (batch, 1)."""
        with np.errstate(all="ignore"):
            values = np.asarray(self.function(fits), dtype=float)
        shape = (fits.batch, fits.family.blocks[0].n_equations if self.per_equation else 1)
        column = values.reshape(-1, 1) if values.ndim < 2 else values
        if column.shape == shape:
            return np.where(np.isfinite(column), column, np.nan)
        if column.ndim > 2 or any(
            a not in (1, b) for a, b in zip(column.shape, shape, strict=True)
        ):
            raise ModelError(
                f"The measure {self.name!r} must give one value for each fit, but gave an array "
                f"of shape {values.shape}. Reduce over the rows, with fits.mean(...) or axis=-1."
            )
        return np.where(np.isfinite(column), column, np.full(shape, np.nan))


MEASURES: dict[str, Measure] = {}
SYNONYMS = {
    "nakagawa_marginal": "r2_marginal",
    "nakagawa_conditional": "r2_conditional",
    "icc_adjusted": "icc",
    "icc_latent": "icc",
}
"""Other names under which the literature and R know a measure."""


def register_measure(
    name: str,
    *,
    label: str | None = None,
    families: Sequence[str] = CATEGORICAL,
    needs: Sequence[Need] = ("probabilities",),
    replace: bool = False,
    **traits: Any,
) -> Callable[[Formula], Formula]:
    """Add a measure, which `fitstat`, tables, intervals and studies then offer by name.

    The decorated function takes a `Fits`, a batch of fitted models, and returns one value for
    each. Reduce over the last axis only, best with ``fits.mean``, which applies the weights.

    Parameters
    ----------
    name, label
        The key in results, and the text in tables.
    families
        Those for which the measure is defined, or kinds of them: "categorical", "count",
        "discrete" or "any".
    needs
        What a fit must offer: any of "likelihood", "probabilities", "latent", "parameters",
        "counted", "maximum", "nested", "design" and "covariance". Otherwise the value is NaN.
    replace
        Allow a name that is taken.
    **traits
        `range`, `better` ("higher", "lower" or None), `group`, `formula`, `reference`,
        `per_equation`, `default` (False keeps a costly measure out unless asked for),
        `undefined` (the reason to give when the formula has no value), `adjusts` (the measure
        whose population value this one estimates), and `interval`: "bootstrap", "share" for an
        R² that is 0 when the predictors explain nothing, or None.

    Examples
    --------
    >>> @register_measure("mae", families=["binary"], better="lower", default=False)
    ... def mean_absolute_error(fits):
    ...     return fits.mean(abs(fits.y - fits.probability))
    >>> del MEASURES["mae"]
    """
    if not isinstance(name, str) or not re.fullmatch(r"[A-Za-z]\w*", name) or name == "all":
        raise OptionError(
            "A measure needs a name of letters, digits and _: @register_measure('mae')."
        )
    if name in MEASURES and not replace:
        raise OptionError(f"A measure named {name!r} exists. Choose another name, or replace=True.")
    kinds = (families,) if isinstance(families, str) else tuple(families)
    for kind in kinds:
        check_choice("family", kind, [*family_kinds(), *MODEL_KINDS])
    check_choice("interval", traits.get("interval"), _INTERVALS)
    check_choice("better", traits.get("better"), ("higher", "lower", None))
    check_choice("measure to adjust", traits.get("adjusts"), [*MEASURES, None])
    for need in needs:
        check_choice("need", need, get_args(Need))
    for trait in traits:
        check_choice("trait", trait, set(Measure.__dataclass_fields__) - {"function"})
    check_choice("group", traits.get("group", "other"), GROUPS)

    def register(function: Formula) -> Formula:
        MEASURES[name] = Measure(name, function, label or name, kinds, tuple(needs), **traits)
        return function

    return register


def get_measure(name: str) -> Measure:
    if not isinstance(name, str) or (name not in MEASURES and name not in SYNONYMS):
        raise OptionError(unknown("measure", name, MEASURES))
    return MEASURES.get(name) or MEASURES[SYNONYMS[name]]


def select_measures(names: str | Iterable[str] | None, kinds: Iterable[str]) -> list[Measure]:
    """The named measures; or for None the default ones, and for "all" every one, that apply."""
    if names is None or (isinstance(names, str) and names == "all"):
        kinds, order = tuple(kinds), list(GROUPS)
        found = [m for m in MEASURES.values() if m.applies(kinds)]
        found = [m for m in found if m.default or names]
        return sorted(found, key=lambda measure: order.index(measure.group))
    names = [names] if isinstance(names, str) or not isinstance(names, Iterable) else names
    return list({m.name: m for m in map(get_measure, map(str, names))}.values())
