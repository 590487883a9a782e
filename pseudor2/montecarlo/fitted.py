"""A fit as the source of data: its own rows as the predictors, and its estimates as the truth."""

import hashlib
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
from scipy import special

from ..checks import Layout
from ..core.arrays import Array, Indices, group_sums, weigh
from ..core.family import CategoricalFamily
from ..core.fits import Fits
from ..core.model import Model
from ..core.runner import stream
from ..core.sample import Sample
from ..errors import ModelError
from .draw import Draw, every_outcome, variance_for
from .grid import check_size
from .sampling import clustered

_ICCS = np.array([0, 0.02, 0.05, 0.1, 0.2, 0.35, 0.5, 0.7, 0.85, 0.99])


@dataclass(frozen=True, eq=False)
class Fitted:
    """A fit, with one row for each observation.

    Attributes
    ----------
    rows
        Its outcome, design, sampling weights and variance, and the truth that it implies.
    units
        Each row's cluster, if it has any.
    layout, columns, constant
        For tests: its terms, the names of its columns, and the place of its intercept.
    """

    family: CategoricalFamily
    rows: Draw
    units: Indices | None
    penalty: Any
    description: tuple[str, ...]
    equations: tuple[Any, ...]
    lacks: frozenset[str]
    layout: Layout | None = None
    columns: tuple[str, ...] = ()
    constant: int | None = None

    @classmethod
    def of(cls, model: Model, tested: bool = False) -> Self:
        purpose = "take this fit as the truth of a study"
        family, fits = model.family, model.fits
        sample = fits.sample
        plain = not (sample.parts or sample.absorbed or sample.side or sample.sets is not None)
        if not isinstance(family, CategoricalFamily) or not plain:
            raise ModelError(
                f"Cannot {purpose}: studies draw from binary, ordinal and multinomial models with "
                "one formula and no absorbed factor. For this model's own uncertainty, use "
                "pr.fitstat(model, ci=0.95)."
            )
        model.demand(purpose, "design", "nested", "likelihood")
        if fits.n_params == fits.n_params_null:
            raise ModelError(f"Cannot {purpose}: it has no predictors. Add one.")
        if fits.penalty is None:
            model.demand(purpose, "maximum")
            if not Fits.fit(family, sample, fits.params).finite.all():
                firth = ", or refit with penalty='firth'" if fits.takes_firth else ""
                raise ModelError(
                    f"Cannot {purpose}: its outcome is separated, so some estimates are infinite. "
                    f"Merge the levels that separate it{firth}."
                )
        check_size(round(model.nobs), sample.n_columns, family.n_categories, fits.n_params)
        observations = _observations(fits)
        sample = sample.rows(observations)
        variance = fits.variance if sample.sampling else fits.variance.rows(observations)
        layout, own = None, None
        if tested:
            layout = replace(Layout.of(model), design=sample.design.rows(slice(0)), model=None)
            own = _led_by_constant(family, model.sample.rows(observations))
        explained = np.diagonal(fits.predictor_covariance, axis1=1, axis2=2)
        rows = Draw(
            sample.y,
            _led_by_constant(family, sample),
            probabilities=fits.probabilities[:, int(family.n_categories == 2) :, observations],
            population_r2=explained / (explained + fits.error_variance),
            weights=sample.weights if sample.sampling else None,
            offset=sample.offset,
            variance=variance,
            start=fits.params,
            own=own,
        )
        units = variance.units(sample)
        units = None if units is None or units.max() + 1 == sample.n_rows else units
        words = (model.title, *model.describe()), model.equations, frozenset(model.lacks)
        return cls(
            family, rows, units, fits.penalty, *words, layout, model.columns, model.source.constant
        )

    @property
    def n(self) -> int:
        return self.rows.y.shape[1]

    def digest(self) -> str:
        """What tells this fit from another. Rounding spares it the solver's last digits."""
        rows: Any = self.rows
        variance, p = rows.variance, rows.probabilities[:, :1]
        fits = Fits(self.family, rows.sample(self.family), rows.start, variance=variance)
        spread = np.sqrt(np.abs(fits.variance_of_total(p - p.mean())) / self.n)
        rounded = rows.probabilities, rows.weights, spread, [rows.X.shape[1]]
        parts: list[Any] = [np.asarray(part, np.float16) for part in rounded if part is not None]
        parts += [part for part in (rows.y, self.units) if part is not None]
        if rows.own is not None:  # tests of terms depend on their coding
            parts.append(rows.own.astype(np.float32))
        names = variance.name, variance.small_sample, self.columns if self.layout else ()
        data = b"".join([repr(names).encode(), *(part.tobytes() for part in parts)])
        return hashlib.sha256(data).hexdigest()[:16]

    def draw(self, rng: np.random.Generator, batch: int, n: int, icc: float) -> list[Draw]:
        """New outcomes for the fit's own rows; at another `n`, for rows or clusters of it drawn
        with replacement."""
        if n == self.n:
            return [_with_outcomes(rng, self.rows, batch, self.units, icc)]
        if self.units is None:
            rows = self._take(rng.integers(self.n, size=(batch, n)), None)
            return [_with_outcomes(rng, rows, batch, None, icc)]
        draws = []
        for picks in rng.integers(len(self._members), size=(batch, self.n_clusters(n))):
            members = [self._members[pick] for pick in picks]
            codes = np.repeat(np.arange(len(members)), list(map(len, members)))
            rows = self._take(np.concatenate(members)[None], codes)
            draws.append(_with_outcomes(rng, rows, 1, codes, icc))
        return draws

    def n_clusters(self, n: int) -> int:
        """How many clusters hold about `n` rows."""
        return round(len(self._members) * n / self.n)

    def whole(self) -> Draw:
        """The population of which the fit's rows are the whole."""
        rows, J = self.rows, self.family.n_categories
        assert rows.probabilities is not None
        each = every_outcome(rows.X[0], rows.probabilities[0])
        weights, offset, own = (
            None if a is None else np.tile(a, J) for a in (rows.weights, rows.offset, rows.own)
        )
        assert each.weights is not None
        weights = weigh(each.weights, weights)
        return each._replace(weights=weights, offset=offset, start=rows.start, own=own)

    def icc(self) -> float:
        """The correlation within clusters at which residuals cluster as much as the fit's own."""
        if self.units is None:
            return 0.0
        batch = int(np.clip(100_000 // self.n, 1, 50))
        drawn = (_with_outcomes(stream(0), self.rows, batch, self.units, icc) for icc in _ICCS)
        expected = np.maximum.accumulate([self._clustering(draw.y) for draw in drawn])
        return round(float(np.interp(self._clustering(self.rows.y), expected, _ICCS)), 2)

    def _clustering(self, y: np.ndarray) -> float:
        """The sum of the products of two residuals of one cluster, averaged over the batch."""
        p: Any = self.rows.probabilities
        residuals = weigh(self.family.indicators(y)[:, -p.shape[1] :] - p, self.rows.weights)
        sums = group_sums(residuals, self.units, len(self._members))  # type: ignore[arg-type]
        return float(((sums**2).sum() - (residuals**2).sum()) / len(y))

    @cached_property
    def _members(self) -> list[Indices]:
        units: Any = self.units
        return np.split(np.argsort(units, kind="stable"), np.bincount(units).cumsum()[:-1])

    def _take(self, picks: Indices, codes: Indices | None) -> Draw:
        """The rows (batch, n) of each data set. A survey's strata are not kept."""
        rows: Any = self.rows
        parts = {
            name: np.moveaxis(part[0].take(picks, axis=-1), -2, 0)
            for name in ("X", "own", "probabilities", "weights", "offset")
            if (part := getattr(rows, name)) is not None
        }
        if "weights" in parts:
            parts["weights"] /= parts["weights"].mean(axis=1, keepdims=True)
        return rows._replace(**parts, variance=variance_for(codes, parts.get("weights")))


def _led_by_constant(family: CategoricalFamily, sample: Sample) -> Array:
    X = sample.design.dense()
    return X if family.has_intercept else np.insert(X, 0, 1.0, axis=1)


def _observations(fits: Fits) -> Indices:
    """Each row, as often as its frequency weight says."""
    sample = fits.sample
    if sample.weights is None or sample.sampling:
        return np.arange(sample.n_rows)
    counts = sample.row_weights
    if not np.allclose(counts, counts.round(), rtol=0, atol=1e-6):
        raise ModelError(
            "A study draws one outcome for each observation, and this fit's frequency weights "
            "are not whole numbers. Refit it with whole ones, or as sampling weights."
        )
    return np.repeat(np.arange(sample.n_rows), counts.round().astype(np.intp))


def _with_outcomes(
    rng: np.random.Generator, rows: Draw, batch: int, codes: Indices | None, icc: float
) -> Draw:
    """Draw outcomes that have the rows' probabilities, tied within clusters by a normal copula."""
    p: Array = rows.probabilities  # type: ignore[assignment]
    shape = (batch, 1, p.shape[-1])
    if codes is None:
        uniform = rng.random(shape)
    else:
        uniform = special.ndtr(clustered(rng, rng.standard_normal(shape), codes, icc))
    above = p if p.shape[1] == 1 else 1 - p[:, :-1].cumsum(axis=1)
    return rows._replace(y=(uniform < above).sum(axis=1, dtype=np.int8))
