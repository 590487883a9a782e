"""Weibull regression for durations, which may be right-censored."""

from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any

import numpy as np
from scipy import special

from ..core.arrays import Array
from ..core.family import Terms
from ..core.sample import Sample
from ..errors import DataError
from .conditional import column_name
from .measured import MeasuredFamily, least_squares
from .registry import register_family

if TYPE_CHECKING:
    from ..core.problem import Problem


def _with_events(problem: "Problem", event: Any = None) -> "Problem":
    if event is None:
        return problem
    ended, family = np.asarray(event), Weibull(event=column_name(problem, event))
    if not (np.isin(ended, (0, 1)).all() and ended.any()):
        raise DataError(
            "event must be 1 where the ending was seen and 0 where it was censored, "
            "with at least one ending."
        )
    sample = replace(problem.sample, side={"event": ended.astype(float)[None]})
    return replace(problem, family=family, sample=sample)


@register_family(columns=["event"], arrange=_with_events)
@dataclass(frozen=True)
class Weibull(MeasuredFamily):
    """Durations with log T = eta + sigma W, W a smallest extreme value."""

    event: str | None = field(default=None, compare=False, kw_only=True)

    name, link_name, title = "weibull", "log", "Weibull regression"
    n_ancillary, ancillary_names = 1, ("log_sigma",)
    concave, ratio_name, traits = False, "time ratios", ("duration",)

    @property
    def reads(self) -> tuple[str, ...]:
        return (self.event,) if self.event else ()

    def gather(self, problem: "Problem") -> "Problem":
        if self.event is None:
            return problem
        return _with_events(problem, problem.source.column(self.event, "event").rename(self.event))

    def check_outcome(self, y: Array, name: str) -> None:
        if (y <= 0).any():
            raise DataError(
                f"Durations must be above 0, but {name!r} has {y.min():g}. Drop or recode."
            )

    def terms(self, sample: Sample, eta: Array, ancillary: Array) -> Terms:
        ended = sample.side.get("event", 1.0)
        log_time, shape = np.log(sample.y), np.exp(-ancillary)
        z = (log_time - eta[:, 0]) * shape
        hazard = np.exp(z)
        excess = hazard - ended
        return Terms(
            ended * (z - ancillary - log_time) - hazard,
            [excess * shape, excess * z - ended],
            [hazard * shape**2, (hazard * z + excess) * shape, (hazard * z + excess) * z],
        )

    def mean(self, eta: Array, ancillary: Array, sample: Sample | None = None) -> Array:
        return np.exp(eta + special.gammaln(1 + np.exp(ancillary))[:, :, None])

    def draw(
        self, eta: Array, ancillary: Array, rng: np.random.Generator, sample: Sample | None = None
    ) -> Array:
        return np.exp(eta[:, 0]) * rng.standard_exponential(eta[:, 0].shape) ** np.exp(ancillary)

    def survival(self, eta: Array, ancillary: Array, value: float) -> Array:
        if value <= 0:
            return np.ones(eta.shape)
        return np.exp(-np.exp((np.log(value) - eta) / np.exp(ancillary)[:, :, None]))

    def censored_tails(self, sample: Sample, eta: Array, ancillary: Array) -> Array:
        hazard = np.exp((np.log(sample.y) - eta[:, 0]) * np.exp(-ancillary))
        return np.stack([-np.expm1(-hazard), np.exp(-hazard) * sample.side.get("event", 1.0)])

    def quantile(self, eta: Array, ancillary: Array, q: float) -> Array:
        return np.exp(eta + np.log(-np.log1p(-q)) * np.exp(ancillary)[:, :, None])

    def guess(self, sample: Sample) -> Array:
        return self.start(replace(self.null_sample(sample), offset=None))

    def start(self, sample: Sample) -> Array:
        return np.hstack(least_squares(sample, np.log(sample.y), sample.weights))
