"""Vuong's and Clarke's tests of one model's lead in the rows' log-likelihoods.

The textbook p-values take both models' estimates as known. Ours allow for the estimation.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd
from scipy import linalg, special

from ..core.arrays import Array
from ..core.coefficients import two_sided_p
from .influence import Influence
from .sampling import SEED, Units, p_value, root

TIE = 1e-7  # log-likelihoods this close differ by the solvers' rounding
_DISTINCT = 30  # a lead whose variance is so many times that of the estimation is normal
_MANY_UNITS = 200
_VUONG_DRAWS = 20_000
_CLARKE_DRAWS = 1_000
_SMALL_TAIL = 1e-5, 0.075  # such a tail rests on few of the draws, so it gets further rounds
_MOST_ROUNDS = 40
_CLARKE_ROWS = 50_000  # the most rows that those rounds visit, together


@dataclass(frozen=True, eq=False)
class Gaps:
    """Each row's log-likelihood under the first model minus that under the second."""

    values: Array
    first: Influence
    second: Influence
    units: Units

    @cached_property
    def variance(self) -> float:
        """That of their sum."""
        return self.units.covariance(self.values[None]).item()

    @cached_property
    def slopes(self) -> Array:
        """The gaps' gradients in both models' parameters: (k, rows)."""
        return np.vstack([self.first.scores, -self.second.scores])

    @cached_property
    def moves(self) -> Array:
        """Each row's part in how those parameters would move without its unit: (k, rows)."""
        models = self.first, self.second
        return np.vstack([model.moves / (1 - model.second_order[0]) for model in models])

    @property
    def overfit(self) -> Array:
        """How much of each gap would go if the models were fitted without the row's unit."""
        return np.einsum("kn,kn->n", self.slopes, self.units.by_row(self.units.totals(self.moves)))


def vuong(gaps: Gaps, penalties: Array) -> tuple[pd.DataFrame, float]:
    """The table of the test, and the first model's lead once the overfitting is taken off."""
    difference = gaps.values @ gaps.units.weights - penalties
    z = difference / np.sqrt(gaps.variance)
    one_sided = special.ndtr(-np.abs(z))
    p, lead = _mean_test(gaps)
    columns = {"difference": difference, "statistic": z, "p": p}
    return pd.DataFrame({**columns, "p_textbook": 2 * one_sided, "p_one_sided": one_sided}), lead


def _mean_test(gaps: Gaps) -> tuple[float, float]:
    """Test the mean gap at the models' best parameters, whether or not the models overlap.

    Estimates fit their own unit better than those parameters do, and other units worse by as much.
    """
    units, variance = gaps.units, gaps.variance
    unseen = np.concatenate([gaps.first.unseen, -gaps.second.unseen])
    bread = linalg.block_diag(gaps.first.bread, -gaps.second.bread)
    bending = bread @ units.covariance(gaps.slopes)
    df = units.df_of(gaps.values)
    if df > _MANY_UNITS and not len(unseen) and variance > _DISTINCT * np.trace(bending @ bending):
        lead = float(gaps.values @ units.weights - np.trace(bending) / 2)
        return float(two_sided_p(lead / np.sqrt(variance), df)), lead
    overfit = gaps.overfit
    lead = float((gaps.values - overfit / 2) @ units.weights - unseen.sum() / 2)
    # A cluster pulls the fits far enough towards itself to hide a part of its own variation.
    values = gaps.values - (overfit / 2 if units.clusters is None else overfit)
    variance = units.covariance(values[None]).item()
    z = abs(lead) / np.sqrt(variance)
    # Shi's limit lowers the bar, by curvatures that few clusters cannot estimate.
    if not len(gaps.slopes) or (units.clustered and 2 * len(gaps.slopes) > units.df):
        return float(two_sided_p(z, df)), lead
    if units.clustered:  # a variance that is small by chance must not lower the bar too
        variance *= df / special.chdtri(df, 0.95)
    beyond = np.abs(_chance_z(np.sort(np.append(_curvatures(gaps), unseen)), variance)) >= z
    return p_value(float(beyond.mean()) / 2, z, df), lead


def _curvatures(gaps: Gaps) -> Array:
    """The weights of the χ² terms that the estimation adds to twice the lead."""
    k = len(gaps.moves)
    cross = gaps.units.covariance(np.vstack([gaps.slopes, gaps.moves]))[:k, k:]
    return np.asarray(np.linalg.eigvals(cross).real, float)


def _chance_z(curvatures: Array, variance: float) -> Array:
    """Draws of z for equally good models, from the limit of Shi (2015).

    Beside the χ² terms the lead has a normal one, which vanishes where the models coincide. It
    gets what the χ² terms leave of the variance.
    """
    rng = np.random.default_rng(SEED)
    signals = np.zeros(len(curvatures))
    signals[[0, -1]] = np.sqrt(np.maximum(variance - curvatures @ curvatures, 0) / 2)
    leads, variances = np.zeros(_VUONG_DRAWS), np.zeros(_VUONG_DRAWS)
    for signal, curvature in zip(signals, curvatures, strict=True):
        z = rng.standard_normal(_VUONG_DRAWS)
        leads += signal * z + curvature * (z * z - 1) / 2
        variances += (signal + curvature * z) ** 2
    return leads / np.sqrt(variances)


def clarke(gaps: Gaps, penalties: Array) -> tuple[pd.DataFrame, float]:
    """The table of the sign test, and the first model's lead. Ties favour neither model."""
    weights = gaps.units.weights
    margins = gaps.values - penalties[:, None] / weights.sum()
    known = np.where(np.isnan(penalties), np.nan, 1)
    wins, losses = (margins > TIE) @ weights * known, (margins < -TIE) @ weights * known
    one_sided = special.betainc(np.maximum(wins, losses), np.minimum(wins, losses) + 1, 0.5)
    one_sided = np.where(wins + losses == 0, 1.0, one_sided)
    p, lead = _sign_test(gaps)
    columns = {"statistic": wins, "n": wins + losses, "p": p}
    textbook = {"p_textbook": np.minimum(2 * one_sided, 1), "p_one_sided": one_sided}
    return pd.DataFrame({**columns, **textbook}), lead


def _sign_test(gaps: Gaps) -> tuple[float, float]:
    """How often the count of signs changes sides, as the estimates and the rows vary together.

    Each row is judged by estimates that leave out its own unit, and are freed of their bias.
    """
    units = gaps.units
    bias = np.concatenate([gaps.first.second_order[1], gaps.second.second_order[1]])
    values = gaps.values - gaps.overfit - bias @ gaps.slopes
    signs = np.sign(values) * (np.abs(values) > TIE)
    covariance = units.covariance(np.vstack([signs, gaps.moves]))
    errors = root(covariance[1:, 1:])
    shared = np.linalg.lstsq(errors, covariance[1:, 0])[0]
    own = np.sqrt(max(covariance[0, 0] - shared @ shared, 1e-12))
    moves = errors.T @ gaps.slopes
    near = np.flatnonzero(np.abs(values) < 4 * np.linalg.norm(moves, axis=0))
    rng = np.random.default_rng(SEED)

    def draw() -> Array:
        z = rng.standard_normal((_CLARKE_DRAWS // 2, len(shared)))
        z = np.vstack([z, -z])
        counts = z @ shared + signs @ units.weights - signs[near] @ units.weights[near]
        for rows in np.array_split(near, len(near) // 128 + 1):
            counts += np.sign(z @ moves[:, rows] + values[rows]) @ units.weights[rows]
        return counts

    counts = draw()
    if (
        _SMALL_TAIL[0]
        < special.ndtr(-counts * np.sign(counts.mean()) / own).mean()
        < _SMALL_TAIL[1]
    ):
        rounds = min(_MOST_ROUNDS, _CLARKE_ROWS // (len(near) + 1))
        counts = np.concatenate([counts, *(draw() for _ in range(rounds))])
    below = float(special.ndtr(-counts / own).mean())
    normal = counts.mean() / np.hypot(counts.std(), own)
    return p_value(min(below, 1 - below), float(normal), units.df_of(signs)), 0.5 - below
