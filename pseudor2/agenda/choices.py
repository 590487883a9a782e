"""A scale as a probit model of its yeas and nays, which is how `fitstat` reads it."""

from dataclasses import replace
from typing import Any

import numpy as np

from ..adapters.predictions import from_predictions
from ..adapters.registry import register_adapter
from ..core.model import Model
from ..errors import OptionError
from .scale import IdealPoints

_AT_THE_MEANS = "The measures describe these votes at the posterior means, and have no intervals."


class Choices(Model):
    """One row for each yea or nay, predicted at the posterior means."""

    @property
    def kinds(self) -> tuple[str, ...]:
        return ("ideal_points",)

    def describe(self) -> tuple[str, ...]:
        n_roll_calls = self.sample.side["roll_call"].max() + 1
        return (f"{self.nobs:,.0f} choices on {n_roll_calls:,} roll calls",)


@register_adapter(IdealPoints)
def as_choices(scale: IdealPoints, X: Any, y: Any) -> Choices:
    if X is not None or y is not None:
        raise OptionError("Ideal points are measured on their own votes, so leave out X and y.")
    signs, means = scale.scaled.signs, scale.draws.mean()
    member, roll_call = np.nonzero(signs)
    eta = means.discrimination[roll_call] * means.x[member] - means.difficulty[roll_call]
    yea = (signs[member, roll_call] > 0).astype(int)
    model = from_predictions(yea, linear_predictor=eta, link="probit")
    sample = replace(model.sample, side={"roll_call": roll_call[None]})
    fits = replace(model.fits, sample=sample)
    return Choices.of(
        model, fits, model.lacks, sample=sample, name="Ideal points", fit_notes=(_AT_THE_MEANS,)
    )
