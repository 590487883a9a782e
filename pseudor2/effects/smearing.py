"""The shape of a linear model's errors, taken from its residuals where they are not normal.

A mean that is brought back from a transformation averages over the residuals (Duan 1983), and so
do probabilities, quantiles and drawn outcomes. The shape is an estimate too. Its noise is carried
by further ancillary parameters, which are 0 at the fit:

- a correction to log σ, whose usual variance holds only for normal errors;
- the noise in the mean that the location and σ do not explain, as a shift of the predictor;
- the residuals' mean and log SD, and the normal scores of their distribution at some knots.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, NamedTuple, Self

import numpy as np
from scipy import linalg, special

from ..core.arrays import Array, Indices, group_sums
from ..core.chain import Chain, Scores
from ..core.coefficients import critical_value
from ..core.design import Design, Factor
from ..core.model import Model
from ..errors import OptionError
from .coding import Coding, is_bayesian
from .draws import point_estimates

FOR_MEANS = 2
"""How many of the further parameters a mean reads."""

_FEWEST_ROWS = 10
_ANDERSON_DARLING = 0.631  # its 10% point, when the mean and the SD are estimated
_NEGLIGIBLE = 0.5  # in standard errors of the mean predictor
_MOST_NODES = 16
_STEP = 1e-5


class Rule(NamedTuple):
    """A few errors with their masses, over which a smooth function has the same mean."""

    nodes: Array
    masses: Array

    @classmethod
    def normal(cls, count: int) -> Self:
        nodes, masses = np.polynomial.hermite_e.hermegauss(count)
        return cls(nodes, masses / masses.sum())

    @classmethod
    def of(cls, errors: Array, shares: Array, function: Callable[[Array], Array]) -> Self:
        """The shortest Gauss rule that gives this function's mean (Golub and Welsch 1969)."""
        values, means, gaps = function(errors), list[float](), [0.0]
        target, tolerance = values @ shares, 1e-9 * (np.abs(values) @ shares)
        before, vector = np.zeros_like(shares), np.sqrt(shares)
        while True:
            means.append(float(vector**2 @ errors))
            nodes, axes = linalg.eigh_tridiagonal(means, gaps[1:])
            rest = (errors - means[-1]) * vector - gaps[-1] * before
            gaps.append(float(np.sqrt(rest @ rest)))
            exact = len(means) > 1 and abs(function(nodes) @ axes[0] ** 2 - target) < tolerance
            if exact or gaps[-1] < 1e-7 or len(means) == _MOST_NODES:
                return cls(nodes, axes[0] ** 2)
            before, vector = vector, rest / gaps[-1]

    def mean(self, function: Callable[[Array], Array], location: Any, sd: Any) -> Any:
        return sum(mass * function(location + node * sd) for node, mass in zip(*self, strict=True))


class Noise(NamedTuple):
    """The further parameters: `follow` times the others' steps, plus `root` times normal noise."""

    follow: Array
    root: Array
    df: float

    def drawn(self, steps: Array, rng: np.random.Generator) -> Array:
        normal = rng.standard_normal((len(steps), self.root.shape[1]))
        stretch = np.sqrt(self.df / rng.chisquare(self.df, (len(steps), 1)))
        return steps @ self.follow.T + stretch * normal @ self.root.T

    def folded(self, values: Array) -> Array:
        """Turn a value's gradient in the further parameters into one in independent noises."""
        own, further = np.split(values, [-len(self.root)], axis=-1)
        followed = np.insert(further @ self.follow, 0, 0, axis=-1)
        return np.concatenate([own + followed, further @ self.root], axis=-1)


@dataclass(frozen=True, eq=False)
class Shape:
    """The errors' distribution, in units of σ. `further` is (draws, further parameters, 1).

    Attributes
    ----------
    normal : whether it is taken to be normal. Then only quantiles and probabilities get its noise,
        since they are sensitive to a departure that the residuals are too few to show.
    errors, below : the residuals in rising order, and the share of the weight up to each.
    rule : what a mean is summed over.
    knots, scores : some errors, and the normal scores of the shares below them.
    sd : a typical row's σ.
    covariance : that of the further parameters, with log σ itself in place of its correction.
    df : the degrees of freedom of that covariance.
    """

    normal: bool
    errors: Array
    below: Array
    rule: Rule
    knots: Array
    scores: Array
    sd: float
    covariance: Array
    df: float

    def shift(self, sd: Array, further: Array) -> Array:
        """The noise in a mean. It starts with the errors' third moment, so it grows as σ³."""
        return further[:, 1:2] * sd**3 / self.sd**2

    def draw(self, size: tuple[int, ...], rng: np.random.Generator) -> Array:
        return self.errors[self.below[:-1].searchsorted(rng.random(size))]

    def survival(self, errors: Array, further: Array) -> Array:
        knots, scores = self._curves(further)
        each = zip(errors, knots, scores, strict=True)
        return special.ndtr(-np.array([np.interp(*own) for own in each]))

    def quantile(self, q: float, further: Array) -> Array:
        each = zip(*self._curves(further), strict=True)
        return np.array([np.interp(special.ndtri(q), s, k) for k, s in each])[:, None, None]

    def noise(
        self, model: Model, coding: Coding, design: Design, count: int | None = None
    ) -> Noise:
        """Tie the first `count` further parameters to the others, laid out as in `coding`.

        Errors that are independent of the predictors covary with the coefficients only through
        the mean predictor and the mean log σ.
        """
        shares, m = model.sample.row_weights / model.sample.row_weights.sum(), len(coding.places)
        sd = np.exp(design.times(coding.split(coding.point[None])[0])[0, 1]) if m > 1 else self.sd
        by_column = np.zeros((2, m, design.n_columns))
        by_column[0, 0] = design.project((shares / sd)[None, None])[0, 0]
        by_column[1, 1:] = design.project(shares[None, None])[0, 0]
        anchors = coding.gather(by_column, np.array([[0.0], [1.0]])[:, : 2 - m])

        known = [2] if model.variance.trusts_model else [2, 3]
        among, across = self.covariance[np.ix_(known, known)], self.covariance[:count, known]
        if model.has_groups and not is_bayesian(model):  # the groups' own mean is in doubt too
            level = anchors[0, : len(model.labels)]
            among = np.maximum(among, level @ np.nan_to_num(np.asarray(model.vcov)) @ level)
        slopes = across @ np.linalg.pinv(among, 1e-10)
        follow = slopes @ anchors[: len(known)]
        follow[0] -= anchors[1]
        variances, axes = np.linalg.eigh(self.covariance[:count, :count] - slopes @ across.T)
        return Noise(follow, axes * np.sqrt(variances.clip(0)), self.df)

    def _curves(self, further: Array) -> tuple[Array, Array]:
        """Each draw's knots, standardised again, and their scores. The tails go on straight."""
        mean, log_sd, moves = np.split(further[:, 2:, 0], [1, 2], axis=1)
        curves = np.array([(self.knots - mean) / np.exp(log_sd), np.sort(self.scores + moves)])
        own = np.array([self.knots, self.scores])[:, None]
        inward = min(2, len(self.knots) - 1)
        outward = own[..., [0, -1]] - own[..., [inward, -1 - inward]]
        ends = curves[..., [0, -1]] + 50 * outward + [-1e-9, 1e-9]
        knots, scores = np.concatenate([ends[..., :1], curves, ends[..., 1:]], axis=2)
        return knots, scores


def shape_of(model: Model, undo: Callable[[Array], Array]) -> Shape | None:
    """The shape of a fit's residuals; None if there are too few of them.

    It is normal if they pass Anderson and Darling's test, and give nearly that mean after `undo`.
    """
    fits, weights = model.fits, model.sample.row_weights
    eta, shares = fits.linear_predictor[0], weights / weights.sum()
    log_sd = log_sd_of(model)
    errors, sd = (fits.y[0] - eta[0]) / np.exp(log_sd), np.sqrt(np.mean(np.exp(2 * log_sd)))
    centre, spread = eta[0] @ shares, np.sqrt(errors**2 @ shares)
    n = 1 / (shares @ shares) if model.sample.sampling else model.nobs
    if n < _FEWEST_ROWS or not sd * spread > 1e-10 * np.abs(fits.y).max():
        return None
    z, order = errors / spread, np.argsort(errors)
    below = shares[order].cumsum()
    # Plain residuals lack just the variance that error in the predictor adds. Shrunken group
    # effects instead leave out as much again.
    for_means = spread
    if model.has_groups:
        for_means = 1.0 if is_bayesian(model) else np.sqrt(max(2 - spread**2, 1))

    def back(errors: Array) -> Array:
        return undo(centre + sd * errors)

    with np.errstate(all="ignore"):
        values = back(for_means * z)
        slopes = (back(for_means * z + _STEP) - back(for_means * z - _STEP)) / (2 * _STEP)
        mean, pace = values @ shares, slopes @ shares
        parts = (values - mean) / pace  # each row's part in a typical mean, in units of σ
        gap = (mean - Rule.normal(24).mean(back, np.zeros(1), np.ones(1))[0]) / pace
    if not np.isfinite(parts).all():
        raise OptionError(
            "The inverse of the transformation has no finite value, or no slope, for a typical row "
            "with some of the residuals. Pass transform=None to stay on the model's scale."
        )
    normal = _looks_normal(z[order], shares[order], n) and abs(gap) < _NEGLIGIBLE / np.sqrt(n)

    reach = -special.ndtri(min(2 / n, 0.15))
    grid = np.linspace(-reach, reach, 1 + 2 * int(np.clip(reach * n**0.25 / 1.5, 2, 100)))
    knots = np.unique(z[order][below[:-1].searchsorted(special.ndtr(grid))])
    scale = (z**2 - 1) / 2
    rest = parts - for_means * (z + (slopes * z) @ shares / pace * scale)
    influence = np.array([scale, rest - rest @ shares, z - z @ shares, scale])
    scores, covariance = _with_scores(model, influence, knots.searchsorted(z), len(knots), n)
    covariance[1, 1] += _for_long_tails(model, parts)

    for_rows = spread if model.sample.absorbed else max(for_means, 1.0)
    return Shape(
        normal=bool(normal),
        errors=for_rows * z[order],
        below=below,
        rule=Rule.of(for_means * z, shares, lambda own: back(own * np.exp(log_sd.max()) / sd)),
        knots=scores if normal else for_rows * knots,
        scores=scores,
        sd=sd,
        covariance=covariance / spread**2,
        df=min(float(np.min(model.df)), max(n / 8, 5)),  # the shape rests on the rows in the tails
    )


def paces_of(model: Model, undo: Callable[[Array], Array]) -> Array:
    """About how fast each row's mean after `undo` moves with its linear predictor."""
    eta, sd = model.fits.linear_predictor[0, 0], np.exp(log_sd_of(model))
    with np.errstate(all="ignore"):
        up, down = (Rule.normal(3).mean(undo, eta + step * sd, sd) for step in (0.01, -0.01))
        return np.nan_to_num(np.abs(up - down) / sd, posinf=0) + 1e-300


def log_sd_of(model: Model) -> Array:
    eta = model.fits.linear_predictor[0]
    return eta[1] if len(eta) > 1 else point_estimates(model)[-1:]


def _with_scores(
    model: Model, influence: Array, bins: Indices, n_knots: int, n: float
) -> tuple[Array, Array]:
    """The knots' normal scores; and the covariance of the means of `influence`, then of those."""
    weights, coded = model.sample.row_weights, Factor(bins, n_knots + 1)
    below = np.bincount(bins, weights / weights.sum(), n_knots + 1).cumsum()[:-1]
    scores = special.ndtri(below * n / (n + 1))
    chain = Chain([Design(np.empty((1, 0, len(bins))), (coded,))], [1])
    parts = Scores(np.vstack([np.ones(len(bins)), influence])[None], chain)
    density = np.exp(-(scores**2) / 2) / np.sqrt(2 * np.pi)
    by_bin = (np.tri(n_knots, n_knots + 1) - below[:, None]) / density[:, None]
    turn = np.roll(linalg.block_diag(by_bin, np.eye(len(influence))), len(influence), axis=0)
    totals = model.variance.of_total(parts, model.fits.sample)[0]
    return scores, turn @ totals @ turn.T / weights.sum() ** 2


def _for_long_tails(model: Model, parts: Array) -> float:
    """The variance to add to that of a mean, where a few rows or clusters give most of it.

    It widens a 95% interval to that of Student's t, on Satterthwaite's degrees of freedom.
    """
    weights, units = model.sample.row_weights, model.variance.units(model.sample)
    if units is not None:
        parts = group_sums(weights * parts, units, units.max() + 1)
        weights = np.ones(len(parts))
    elif model.sample.sampling:
        parts, weights = weights * parts, np.ones(len(parts))
    squares, fourths = float(weights @ parts**2), float(weights @ parts**4)
    df = max(squares**2 / max(fourths, 1e-300), 2)
    wider = critical_value(0.95, df) / critical_value(0.95, weights.sum() / 3)
    return float(max(wider**2 - 1, 0) * squares / model.sample.row_weights.sum() ** 2)


def _looks_normal(errors: Array, shares: Array, n: float) -> bool:
    """Anderson and Darling's test of standardised errors in rising order."""
    middle = shares.cumsum() - shares / 2
    logs = middle * special.log_ndtr(errors) + (1 - middle) * special.log_ndtr(-errors)
    return bool(n * (-1 - 2 * logs @ shares) < _ANDERSON_DARLING)


def widened(coding: Coding, count: int) -> Coding:
    """The same coding, with so many further ancillary parameters after all the others."""
    size = len(coding.point)
    ancillary = np.r_[coding.ancillary, size : size + count]
    return replace(coding, ancillary=ancillary, point=np.pad(coding.point, (0, count)))
