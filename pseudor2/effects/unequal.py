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
from .coding import LEVEL, side_by_side

_ROWS_A_COLUMN = 10
_FEW_ROWS = 50
_MOST_LEVELS = 2000
_WEAK, _STRONG = 0.1, 0.001
_NOTE = (
    "The errors' SD seems to differ between the rows, so the model was refitted with an equation "
    "for its log. error_sd='equal' keeps one SD for all."
)


@dataclass(frozen=True)
class UnequalErrors(MeasuredFamily):
    """Normal errors, with a second linear predictor for the log of their SD."""

    name, link_name, title = "unequal_errors", "identity", "Linear regression with unequal SDs"
    blocks, concave = (Block("mean"), Block("log_sigma")), False

    def terms(self, sample: Sample, eta: Array, ancillary: Array) -> Terms:
        precision, error = np.exp(-2 * eta[:, 1]), sample.y - eta[:, 0]
        score, squared = error * precision, error**2 * precision
        loglik = -0.5 * (squared + np.log(2 * np.pi)) - eta[:, 1]
        return Terms(loglik, [score, squared - 1], [precision, 2 * score, 2 * squared])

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
        parts = ((precision * z, z**2 - 1), (precision, skew), (0 * z, rest))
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
    design = _scale_design(model, working=True)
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


def with_unequal_errors(model: Model) -> Model:
    """Refit a linear model, with its predictors in an equation for the errors' SD as well."""
    problem, design = model.problem, _scale_design(model)
    independent = problem.variance.trusts_model or type(problem.variance) is Robust
    try:
        if not _can_refit(model):
            raise ModelError("This fit cannot be refitted.")
        return estimate(
            replace(
                problem,
                family=UnequalErrors(),
                sample=replace(problem.sample, parts=(design,)),
                part_sources=(_scale_source(model, design),),
                variance=Steadied() if independent else problem.variance,
                notes=(*problem.notes, _NOTE),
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


def _scale_design(model: Model, *, working: bool = False) -> Design:
    """The columns of the equation for the SD. Absorbed factors come first, as dummies."""
    design = (model.fits if working else model).sample.design
    design = design.keep(_scale_columns(model, working=working))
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


def _scale_source(model: Model, design: Design) -> Source:
    source = model.source.select(_scale_columns(model))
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
