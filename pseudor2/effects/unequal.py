"""Linear models whose errors' SD depends on the predictors.

The mean of a logged outcome is exp(x'b + σ²/2). Where σ differs between the rows, one σ for all
gives wrong means, however well b is estimated (Manning 1998). So σ gets an equation of its own.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np
from scipy import special

from ..core.arrays import Array
from ..core.family import Block, Terms
from ..core.model import Model
from ..core.sample import Sample
from ..core.variance import Robust
from ..errors import ModelError
from ..families.measured import MeasuredFamily, least_squares
from ..models.estimation import estimate

_ROWS_A_COLUMN = 10
_SIGNIFICANT, _MATERIAL = 0.01, 0.05
_NOTE = (
    "The errors' SD differs between the rows, so the model was refitted with an equation for its "
    "log. error_sd='equal' keeps one SD for all."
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


def bias_of_one_sd(model: Model, mean: Callable[[Array, Array], Array]) -> float:
    """How many standard errors a typical row's mean is off, if all rows are given one SD.

    It is 0 unless the errors' variance clearly varies (Koenker 1981), and by enough to matter.
    `mean` gives the outcome's mean from the linear predictors and the errors' SDs.
    """
    fits, weights = model.fits, model.sample.row_weights
    design = fits.sample.design.keep(_scale_columns(model, working=True))
    if model.sample.absorbed:
        design = design.plus(np.ones((1, 1, design.n_rows)))
    eta = fits.linear_predictor[:, 0]
    squares = (fits.y - eta) ** 2
    level = fits.mean(squares)
    sample = Sample(squares - level, design, model.sample.weights)
    explained = design.times(least_squares(sample, sample.y, sample.weights)[0][:, None])[:, 0]
    statistic = fits.nobs * (explained**2 @ weights) / np.maximum(sample.y**2 @ weights, 1e-300)
    if not special.chdtrc(design.n_columns - 1 or np.nan, statistic[0]) < _SIGNIFICANT:
        return 0.0
    sd, se = np.sqrt(level), np.sqrt(level * model.sample.n_columns / fits.nobs)
    with np.errstate(all="ignore"):
        equal, own = mean(eta, sd), mean(eta, np.sqrt(np.maximum(level + explained, 0)))
        size = np.abs(equal) + np.abs(own)
        bias, noise = (
            np.sqrt(fits.mean((2 * (other - equal) / size) ** 2))[0]
            for other in (own, mean(eta + se, sd))
        )
    return float(bias / noise) if bias > _MATERIAL else 0.0


def with_unequal_errors(model: Model) -> Model:
    """Refit a linear model, with its predictors in an equation for the errors' SD as well."""
    problem, columns = model.problem, _scale_columns(model)
    try:
        if model.estimator is None or model.sample.absorbed:
            raise ModelError("This fit cannot be refitted.")
        return estimate(
            replace(
                problem,
                family=UnequalErrors(),
                sample=replace(problem.sample, parts=(problem.sample.design.keep(columns),)),
                part_sources=(problem.source.select(columns),),
                variance=Robust() if problem.variance.trusts_model else problem.variance,
                notes=(*problem.notes, _NOTE),
            )
        )
    except ModelError as error:
        raise ModelError(
            f"The errors of {model.outcome} have unequal SDs, so one SD would give wrong means in "
            "the outcome's own units, and this fit cannot be given an equation for the SD. Pass "
            "transform=None to stay on the model's scale, or error_sd='equal' to assume one SD."
        ) from error


def _scale_columns(model: Model, *, working: bool = False) -> list[int]:
    """All columns, or all but the large factors' if those have too few rows for an SD each."""
    design = (model.fits if working else model).sample.design
    enough = model.nobs >= _ROWS_A_COLUMN * design.n_columns
    return np.flatnonzero(enough | (design.places < design.numbers.shape[1])).tolist()
