"""The mixing probabilities: their mean over the units, and their course over a covariate."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from scipy import special

from ..core.arrays import Array
from ..core.chain import Scores
from ..core.coefficients import critical_value
from ..core.frames import numeric
from ..errors import DataError, ModelError, OptionError, listing, unknown
from ..models.recipe import FormulaSource
from .smoothing import smooth_draws
from .specification import Specification

_GRID = 100
_FEWEST_VALUES = 5


@dataclass(frozen=True, eq=False)
class MixingModel:
    """The fitted multinomial logit of the theories, for the user's columns.

    Attributes
    ----------
    draws : (draws, k)
        Its coefficients: draws from their posterior, or the one estimate.
    covariance : (k, k)
        That of the estimate; None for a posterior.
    separated
        Whether some coefficients are infinite.
    """

    specification: Specification
    draws: Array
    covariance: Array | None
    separated: bool

    @property
    def source(self) -> FormulaSource:
        source = self.specification.problem.part_sources[-1]
        assert isinstance(source, FormulaSource)
        return source

    @property
    def unit_design(self) -> Array:
        spec = self.specification
        return spec.problem.sample.parts[-1].rows(spec.first_rows).dense()[0]

    def priors(self, W: Array) -> Iterator[Array]:
        """Each draw's probabilities (theories, rows) for a design (columns, rows)."""
        family = self.specification.likelihood.mixing
        for coefficients in family.split(self.draws)[0]:
            yield family.mean((coefficients @ W)[None], np.empty((1, 0)))[0]

    def shares(self, level: float) -> pd.DataFrame:
        """The mean prior. Its variance counts the estimates, and the units as a sample."""
        spec, W = self.specification, self.unit_design
        weights = spec.likelihood.units.row_weights
        if self.covariance is None:
            rng = np.random.default_rng(0)
            resampled = (p @ rng.dirichlet(weights) for p in self.priors(W))
            return pd.DataFrame({"theory": spec.names, **_quantiles(np.array([*resampled]), level)})
        (prior,), n_units = self.priors(W), weights.sum()
        shares = prior @ weights / n_units
        slopes = [(_slopes(prior, m) * weights @ W.T).ravel() / n_units for m in range(len(prior))]
        deviations = Scores((prior - shares[:, None])[None] / n_units)
        variance = np.vecdot(slopes @ self.covariance, slopes)
        variance += np.diag(spec.variance.of_total(deviations, spec.likelihood.units)[0])
        return pd.DataFrame({"theory": spec.names, **self._band(shares, variance, level)})

    def curve(
        self, over: str | None, values: Any, at: Mapping[str, Any] | None, level: float
    ) -> pd.DataFrame:
        """Each theory's prior over one variable, with a pointwise band."""
        scenario = self._scenario(over, values, dict(at or {}))
        W = self.source.design(scenario).dense()[0]
        priors, bands = np.array([*self.priors(W)]), []
        for m in range(priors.shape[1]):
            if self.covariance is None:
                bands.append(_quantiles(priors[:, m], level))
            else:
                slopes = (_slopes(priors[0], m)[:, None] * W).reshape(-1, W.shape[1]).T
                variance = np.vecdot(slopes @ self.covariance, slopes)
                bands.append(self._band(priors[0, m], variance, level))
        return self._stacked(scenario, bands)

    def smooth(self, params: Array, over: str | None, values: Any, level: float) -> pd.DataFrame:
        """The same from splines, beginning at the working parameters `params`."""
        variables = self.source.variables
        if over is None and len(variables) != 1:
            raise OptionError("Name the variable to smooth over: any number that describes a unit.")
        over = variables[0] if over is None else over
        seen = self.observed(over)
        if seen.dtype.kind not in "iuf" or seen.nunique() < _FEWEST_VALUES or seen.isna().any():
            raise DataError(
                f"A smooth curve needs a number for every unit, with at least {_FEWEST_VALUES} "
                f"different values, and {over!r} is not one. Enter it in mixing= as a factor."
            )
        low, high = float(seen.min()), float(seen.max())
        grid = (
            np.linspace(low, high, _GRID) if values is None else numeric(values, "values").ravel()
        )
        if not ((low <= grid) & (grid <= high)).all():
            raise OptionError(f"A smooth curve stays within the data: from {low:g} to {high:g}.")
        draws = smooth_draws(self.specification.likelihood, params, seen.to_numpy(float), grid)
        bands = [_quantiles(own, level) for own in draws.swapaxes(0, 1)]
        return self._stacked(pd.DataFrame({over: grid}), bands)

    def observed(self, variable: str) -> pd.Series:
        """A variable's value in each unit."""
        spec, column = self.specification, self.source.column(variable, "mixing variable")
        codes = pd.factorize(column)[0]
        own = codes[spec.first_rows]
        if variable not in self.source.variables and (own[spec.unit_codes] != codes).any():
            raise DataError(f"{variable!r} varies within groups. Use its group mean, say.")
        return column.iloc[spec.first_rows]

    def _stacked(self, scenario: pd.DataFrame, bands: list[dict[str, Array]]) -> pd.DataFrame:
        each = zip(self.specification.names, bands, strict=True)
        parts = [pd.concat([scenario, pd.DataFrame({"theory": n, **b})], axis=1) for n, b in each]
        return pd.concat(parts, ignore_index=True)

    def _band(self, p: Array, variance: Array, level: float) -> dict[str, Array]:
        """A delta-method interval on the logit scale, which keeps it between 0 and 1."""
        se, inside = np.sqrt(variance), np.clip(p, 1e-300, 1 - 1e-16)
        if self.separated:  # infinite log-odds have no error
            se = np.where(p * (1 - p) < 1e-8, np.nan, se)
        reach = critical_value(level, self.specification.variance.df) * se / (inside * (1 - inside))
        lower, upper = (special.expit(special.logit(inside) + sign * reach) for sign in (-1, 1))
        return {"estimate": p, "se": se, "lower": lower, "upper": upper}

    def _scenario(self, over: str | None, values: Any, at: dict[str, Any]) -> pd.DataFrame:
        """A grid of `over`, as the first column, and the other variables held fixed."""
        variables, levels = self.source.variables, self.source.levels
        if not variables:
            raise ModelError(
                "The mixing probability is constant: see share_intervals(). To let it vary, fit "
                "with mixing='~ w', or ask for mixing_curve('w', smooth=True)."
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
        weights = self.specification.likelihood.units.row_weights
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


def _quantiles(draws: Array, level: float) -> dict[str, Array]:
    lower, upper = np.quantile(draws, [0.5 - level / 2, 0.5 + level / 2], axis=0)
    return {"estimate": draws.mean(axis=0), "se": draws.std(axis=0), "lower": lower, "upper": upper}
