"""The mixing probabilities: their mean over the units, and their course over a covariate."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from scipy import special

from ..core.arrays import Array
from ..errors import ModelError, OptionError, listing, unknown
from ..families import Multinomial
from ..models.recipe import FormulaSource
from .record import MixtureRecord
from .specification import Specification

_GRID = 100


@dataclass(frozen=True, eq=False)
class MixingModel:
    """The fitted multinomial logit of the theories, for the user's columns."""

    specification: Specification
    coefficients: Array
    covariance: Array

    @classmethod
    def of(cls, record: MixtureRecord) -> "MixingModel":
        spec = record.specification
        n_equations = len(spec.names) - 1
        own = slice(-n_equations * len(spec.mixing.terms), None)
        coefficients = record.estimates[own].reshape(n_equations, -1)
        return cls(spec, coefficients, record.estimates_covariance[own, own])

    @property
    def source(self) -> FormulaSource:
        assert isinstance(self.specification.mixing.source, FormulaSource)
        return self.specification.mixing.source

    @property
    def unit_design(self) -> Array:
        return self.specification.mixing.sample.X[0][:, self.specification.first_rows]

    def probabilities(self, W: Array) -> Array:
        """Each theory's prior probability (theories, rows) for a design (columns, rows)."""
        family = Multinomial(len(self.specification.names))
        return family.mean((self.coefficients @ W)[None], np.empty((1, 0)))[0]

    def shares(self, level: float) -> pd.DataFrame:
        """The mean prior. Its variance counts the estimates, and the units as a sample."""
        W, weights = self.unit_design, self.specification.unit_weights
        prior, n_units = self.probabilities(W), weights.sum()
        shares = prior @ weights / n_units
        slopes = [(_slopes(prior, m) * weights @ W.T).ravel() / n_units for m in range(len(prior))]
        variance = np.vecdot(slopes @ self.covariance, slopes)
        variance += (prior - shares[:, None]) ** 2 @ weights / n_units**2
        return pd.DataFrame({"theory": self.specification.names, **_band(shares, variance, level)})

    def curve(
        self, over: str | None, values: Any, at: Mapping[str, Any] | None, level: float
    ) -> pd.DataFrame:
        """Each theory's prior over one variable, with a pointwise band."""
        scenario = self._scenario(over, values, dict(at or {}))
        W = self.source.design(scenario)
        if len(W) < self.coefficients.shape[1]:  # an ordinal model's recipe leaves it out
            W = np.insert(W, 0, 1.0, axis=0)
        prior, parts = self.probabilities(W), []
        for m, name in enumerate(self.specification.names):
            slopes = (_slopes(prior, m)[:, None] * W).reshape(-1, W.shape[1]).T
            band = _band(prior[m], np.vecdot(slopes @ self.covariance, slopes), level)
            parts.append(pd.concat([scenario, pd.DataFrame({"theory": name, **band})], axis=1))
        return pd.concat(parts, ignore_index=True)

    def observed(self, variable: str) -> pd.Series:
        """A mixing variable's value in each unit."""
        return self.source.column(variable, "mixing variable").iloc[self.specification.first_rows]

    def _scenario(self, over: str | None, values: Any, at: dict[str, Any]) -> pd.DataFrame:
        """A grid of `over`, as the first column, and the other variables held fixed."""
        variables, levels = self.source.variables, self.source.levels
        if not variables:
            raise ModelError(
                "The mixing probability is constant: see share_intervals(). To let it vary, fit "
                "with mixing='~ w'."
            )
        if over is None and len(variables) > 1:
            raise OptionError(f"Name the variable to vary: one of {listing(variables)}.")
        over = variables[0] if over is None else over
        for name in (over, *at):
            if name not in variables:
                raise OptionError(unknown("mixing variable", name, variables))
        if over in at or any(np.ndim(value) for value in at.values()):
            raise OptionError(f"at takes one value for each variable other than {over!r}.")
        if values is None:
            seen = self.observed(over)
            values = levels.get(over) or np.unique(seen)
            if over not in levels and len(values) > 2:
                values = np.linspace(seen.min(), seen.max(), _GRID)
        scenario = pd.DataFrame({over: list(values) if np.iterable(values) else [values]})
        weights = self.specification.unit_weights
        for name in (name for name in variables if name != over):
            seen = self.observed(name)
            if name in at:
                scenario[name] = at[name]
            elif name in levels or seen.dtype.kind == "b":
                scenario[name] = pd.Series(weights).groupby(seen.to_numpy()).sum().idxmax()
            else:
                scenario[name] = np.average(seen.to_numpy(dtype=float), weights=weights)
        return scenario


def _slopes(prior: Array, theory: int) -> Array:
    """How one theory's prior moves with each equation's log-odds: (equations, rows)."""
    return prior[theory] * ((np.arange(1, len(prior)) == theory)[:, None] - prior[1:])


def _band(p: Array, variance: Array, level: float) -> dict[str, Array]:
    """A delta-method interval on the logit scale, which keeps it between 0 and 1."""
    se, inside = np.sqrt(variance), np.clip(p, 1e-300, 1 - 1e-16)
    reach = special.ndtri(0.5 + level / 2) * se / (inside * (1 - inside))
    lower, upper = (special.expit(special.logit(inside) + sign * reach) for sign in (-1, 1))
    return {"estimate": p, "se": se, "lower": lower, "upper": upper}
