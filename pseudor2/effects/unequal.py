"""Linear models whose errors' SD depends on the predictors.

The mean of a logged outcome is exp(x'b + σ²/2). Where σ differs between the rows, one σ for all
gives wrong means, however well b is estimated (Manning 1998). So σ gets an equation of its own.
"""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy import special

from ..core.absorption import identified
from ..core.arrays import Array
from ..core.chain import Chain, Scores
from ..core.design import FEW_LEVELS, Design, Factor
from ..core.family import Block, Terms
from ..core.information import invert
from ..core.model import Model
from ..core.sample import Sample
from ..core.source import Source
from ..core.variance import Robust, Variance
from ..errors import ModelError
from ..families.measured import MeasuredFamily, least_squares
from ..models.estimation import estimate
from ..models.recipe import FormulaSource
from .coding import LEVEL, levelled, side_by_side

_ROWS_A_COLUMN = 10
_FEW_ROWS = 50
_MOST_LEVELS = 2000
_PULL = 1e5
_WEAK, _STRONG = 0.1, 0.001
_NOTE = (
    "The errors' SD seems to differ between the rows, so the model was refitted with an equation "
    "for its log{}. error_sd='equal' keeps one SD for all."
)


@dataclass(frozen=True)
class UnequalErrors(MeasuredFamily):
    """Normal errors, with a second linear predictor for the log of their SD.

    The mean's coefficients stay the user's own: the sum of squares is added to the likelihood
    with an overwhelming weight, `pull`. Weighting rows by their SD would fit another line wherever
    the model is only approximate. The sandwich is then that of the two steps together.
    """

    pull: float = 0.0

    name, link_name, title = "unequal_errors", "identity", "Linear regression with unequal SDs"
    blocks, concave = (Block("mean"), Block("log_sigma")), False

    def terms(self, sample: Sample, eta: Array, ancillary: Array) -> Terms:
        precision, error = np.exp(-2 * eta[:, 1]), sample.y - eta[:, 0]
        score, squared = error * precision, error**2 * precision
        loglik = -0.5 * (squared + self.pull * error**2) - eta[:, 1]
        scores = [score + self.pull * error, squared - 1]
        return Terms(loglik, scores, [precision + self.pull, 2 * score, 2 * squared])

    def mean(self, eta: Array, ancillary: Array, sample: Sample | None = None) -> Array:
        return eta[:, :1]

    def draw(
        self, eta: Array, ancillary: Array, rng: np.random.Generator, sample: Sample | None = None
    ) -> Array:
        return rng.normal(eta[:, 0], np.exp(eta[:, 1]))

    def survival(self, eta: Array, ancillary: Array, value: float) -> Array:
        return special.ndtr((eta[:, :1] - value) / np.exp(eta[:, 1:]))

    def quantile(self, eta: Array, ancillary: Array, q: float) -> Array:
        return eta[:, :1] + special.ndtri(q) * np.exp(eta[:, 1:])

    def guess(self, sample: Sample) -> Array:
        return self.start(replace(self.null_sample(sample), offset=None))

    def start(self, sample: Sample) -> Array:
        beta, log_sd = least_squares(sample, sample.y, sample.weights)
        scale = replace(sample, design=sample.parts[0], parts=(), offset=None)
        return np.hstack([beta, least_squares(scale, log_sd, sample.weights)[0]])


@dataclass(frozen=True, eq=False)
class Steadied(Robust):
    """A sandwich that leans on the errors' common shape wherever an SD rests on few rows.

    Those usually understate their fourth moment, and so the noise in their SD.
    """

    def score_parts(self, fits: Any) -> list[Array]:
        eta, (design,) = fits.linear_predictor, fits.sample.parts
        precision = np.exp(-eta[:, 1])
        z = (fits.y - eta[:, 0]) * precision
        skew, kurtosis = fits.mean(z**3)[:, None], fits.mean(z**4)[:, None]
        rest = np.sqrt(np.maximum(kurtosis - 1 - skew**2, 0))
        inverse = invert(design.gram(fits.sample.row_weights[None, None])[:, 0])[0]
        leverage = design.quadratic(inverse[:, None])
        # A variance from n rows is too small by 1 / n, and Student's t asks for the rest.
        wider = 1 + leverage * (1 + 1.2 * (kurtosis[:, None] - 1))
        common = np.minimum(_FEW_ROWS * leverage, 1)
        pace = precision + fits.family.pull / precision
        parts = ((pace * z, z**2 - 1), (pace, skew), (0 * z, rest))
        return [
            np.sqrt(wider * share) * np.stack(np.broadcast_arrays(*part), axis=1)
            for part, share in zip(parts, (1 - common, common, common), strict=True)
        ]

    def of_gradient(self, fits: Any) -> Array:
        parts = (fits.gradients(values) for values in self.score_parts(fits))
        return np.sum([self.of_total(scores, fits.sample) for scores in parts], axis=0)


def sds_differ(model: Model, refit: bool = True) -> bool:
    """Whether the errors' variance seems to depend on the predictors.

    Allowing for that needlessly costs only a little precision, so weak evidence is enough. A fit
    that would be refused needs strong evidence. Without `refit`, strong evidence is an error.
    """
    fits = model.fits
    design = _scale_design(model, _scale_columns(model, working=True), working=True)
    squares = (fits.y - fits.linear_predictor[:, 0]) ** 2
    if design.n_columns < 2 or not squares.max() > 1e-20 * np.abs(fits.y).max() ** 2:
        return False
    # Koenker's (1981) test, with Rao and Scott's correction through the model's own variance.
    scores = Scores((squares / fits.mean(squares) - 1)[:, None], Chain([design], [1]))
    weights = model.sample.row_weights[None, None]
    inverse, sums = invert(design.gram(weights)[:, 0])[0][0], design.project(weights)[0, 0]
    constant = inverse @ sums
    inverse -= np.outer(constant, constant) / max(constant @ sums, 1e-300)
    total = scores.total(model.sample.weights)[0]

    def p_under(variance: Variance) -> float:
        effects = inverse @ variance.of_total(scores, fits.sample)[0]
        ratio = effects.trace() / max(np.sum(effects * effects.T), 1e-300)
        return float(special.chdtrc(ratio * effects.trace(), ratio * total @ inverse @ total))

    p = p_under(model.variance)
    if refit and _can_refit(model) and 2 * design.n_columns > model.variance.df:
        p = min(p, p_under(Robust()))  # the clusters take their own dummies' effects for noise
    if p < _STRONG and not refit:
        raise _refusal(model, "your own draws have no equation for the SD")
    return refit and bool(p < (_WEAK if _can_refit(model) else _STRONG))


def with_unequal_errors(model: Model, groups_only: bool = False) -> Model:
    """Refit a linear model, with its predictors in an equation for the errors' SD as well.

    A mean grows as exp(exp(log σ)), so a few far values must not set their rows' log σ by
    extrapolation. With `groups_only`, no column of more than two values enters at all.
    """
    columns = _scale_columns(model)
    if groups_only:
        columns = [j for j in columns if len(np.unique(_numbers(model.sample.design, j))) <= 2]
    problem, design = model.problem, _scale_design(model, columns)
    source, weights = _scale_source(model, columns, design), model.sample.row_weights
    fences = [_fences(_numbers(design, j), weights) for j in range(design.n_columns)]
    named = {name: own for name, own in zip(source.columns, fences, strict=True) if own}
    independent = problem.variance.trusts_model or type(problem.variance) is Robust
    try:
        if not _can_refit(model):
            raise ModelError("This fit cannot be refitted.")
        return estimate(
            replace(
                problem,
                family=UnequalErrors(_PULL * np.exp(-2 * model.fits.ancillary.item())),
                sample=replace(problem.sample, parts=(levelled(design, fences),)),
                part_sources=(replace(source, fences=named),),
                variance=Steadied() if independent else problem.variance,
                notes=(*problem.notes, _NOTE.format(" that holds only the factors" * groups_only)),
            )
        )
    except ModelError as error:
        raise _refusal(model, "this fit cannot be given an equation for the SD") from error


def _refusal(model: Model, obstacle: str) -> ModelError:
    return ModelError(
        f"The errors of {model.outcome} have unequal SDs, and {obstacle}. That spoils means in a "
        "transformed outcome's own units, as well as quantiles, probabilities and drawn outcomes. "
        "Ask for means with transform=None, or pass error_sd='equal' to assume one SD."
    )


def _numbers(design: Design, column: int) -> Array:
    """A dense column's values; none for a level of a factor that is kept as codes."""
    place = design.places[column]
    return design.numbers[0, place : place + 1].ravel()


def _fences(values: Array, weights: Array) -> tuple[float, float] | None:
    """Tukey's fences, if any value lies beyond. Zeros that fill much of a column do not count."""
    if not values.any():
        return None
    sparse = weights @ (values == 0) > weights.sum() / 4
    counted = weights * (values != 0) if sparse else weights
    low, high = np.quantile(values, [0.25, 0.75], weights=counted, method="inverted_cdf")
    if low == high:
        return None
    low, high = low - 1.5 * (high - low), high + 1.5 * (high - low)
    low, high = (min(low, 0), max(high, 0)) if sparse else (low, high)
    return (low, high) if values.min() < low or values.max() > high else None


def _scale_design(model: Model, columns: list[int], *, working: bool = False) -> Design:
    """The columns of the equation for the SD. Absorbed factors come first, as dummies."""
    design = (model.fits if working else model).sample.design.keep(columns)
    if not model.sample.absorbed:
        return design
    ones = np.ones((1, 1, design.n_rows))
    return side_by_side([Design(ones, _scale_factors(model)), design])


def _scale_factors(model: Model) -> tuple[Factor, ...]:
    """The absorbed factors less their first levels: all, or those small enough for an SD each."""
    levels = _n_levels(model)
    enough = model.nobs >= _ROWS_A_COLUMN * (levels + model.sample.n_columns)
    most = _MOST_LEVELS if enough else FEW_LEVELS + 1
    small = [factor for factor in model.sample.absorbed if 1 < factor.n_columns <= most]
    return tuple(identified(small, with_constant=False).values()) if small else ()


def _scale_source(model: Model, columns: list[int], design: Design) -> Source:
    source = model.source.select(columns)
    if not model.sample.absorbed:
        return source
    assert isinstance(source, FormulaSource)
    count = design.n_columns - len(source.columns)
    names = ("Intercept", *(f"{LEVEL}{j}" for j in range(1, count)), *source.columns)
    probe = source.probe[0], np.pad(source.probe[1], [(count, 0), (0, 0)])
    return replace(source, columns=names, constant=0, probe=probe)


def _n_levels(model: Model) -> int:
    return sum(factor.n_columns for factor in model.fits.sample.absorbed)


def _scale_columns(model: Model, *, working: bool = False) -> list[int]:
    """All columns, or all but the large factors' if those have too few rows for an SD each."""
    design = (model.fits if working else model).sample.design
    enough = model.nobs >= _ROWS_A_COLUMN * design.n_columns
    return np.flatnonzero(enough | (design.places < design.numbers.shape[1])).tolist()


def _can_refit(model: Model) -> bool:
    """Absorbed levels of few rows cannot: their effects would fit the rows with the smallest SD."""
    thin = model.nobs < _ROWS_A_COLUMN * _n_levels(model)
    return not (model.estimator is None or thin or model.has_groups)
