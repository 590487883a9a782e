"""An ordinal logit as a binary one, and the draws of the gaps between its cut-points.

A row between the cut-points a and b has the probability F(eta - a) F(b - eta) (1 - exp(a - b)):
two binary rows, in which the gaps are coefficients, times a factor of the gap alone.
"""

from dataclasses import replace

import numpy as np

from ...core.arrays import Array
from ..layout import Factor, Layout
from ..outcomes import Events, Ordered

_DF = 8
_TRIES = 11


def as_binary(layout: Layout, ordered: Ordered) -> Layout:
    """One row for each cut-point that a row lies beside, with the gaps as the last columns."""
    cuts = np.column_stack([ordered.y - 1, ordered.y])
    rows, under = np.nonzero((cuts >= 0) & (cuts < len(ordered.steps)))
    return replace(
        layout,
        outcome=Events(1 - under, ordered.link),
        X=np.vstack([layout.X[:, rows], -ordered.steps[cuts[rows, under]].T]),
        offset=layout.offset[rows] if isinstance(layout.offset, np.ndarray) else layout.offset,
        factors=tuple(Factor(f.codes[rows], f.Z[:, rows]) for f in layout.factors),
    )


class Gaps:
    """Draws the gaps, which are the last coefficients, with the others integrated out."""

    def __init__(self, ordered: Ordered, rng: np.random.Generator) -> None:
        self.counts, self.rng = np.bincount(ordered.y)[1:-1], rng
        self.usual = np.exp(ordered.start()[0])  # where the search for a proposal starts

    def log_factor(self, coefficients: Array) -> Array:
        """The part of the log-likelihood that the binary rows leave out."""
        gaps = coefficients[..., -len(self.counts) :]
        with np.errstate(divide="ignore"):
            return np.log(-np.expm1(-np.maximum(gaps, 0))) @ self.counts

    def update(self, coefficients: Array, precision: Array, shift: Array, *, tuning: bool) -> Array:
        """Move the gaps, and the other coefficients with their conditional mean."""
        p = coefficients.shape[1] - len(self.counts)
        old, border = coefficients[:, p:], precision[:, :p, p:]
        regression = np.linalg.solve(precision[:, :p, :p], border)
        own = precision[:, p:, p:] - border.mT @ regression
        new = self._draw(old, own, shift[:, p:] - (shift[:, None, :p] @ regression)[:, 0])
        if tuning:
            self.usual = 0.8 * self.usual + 0.2 * new.mean(axis=0)
        return np.hstack([coefficients[:, :p] - np.vecdot(regression, (new - old)[:, None]), new])

    def _draw(self, old: Array, precision: Array, shift: Array) -> Array:
        """Choose by weight among the old gaps and t draws around the mode of their logarithms."""
        rng, (chains, size), mode = self.rng, old.shape, self.usual[None]
        for _ in range(2):
            odds = 1 / np.expm1(mode)
            slope = shift - np.vecdot(precision, mode[:, None]) + self.counts * odds + 1 / mode
            bend = self.counts * odds * (1 + odds) + mode**-2
            information = (
                (precision + bend[:, None] * np.eye(size)) * mode[:, None] * mode[:, :, None]
            )
            step = np.linalg.solve(information, (slope * mode)[:, :, None])[:, :, 0]
            mode = mode * np.exp(step.clip(-1, 1))
        root = np.linalg.cholesky(information)
        noise = rng.standard_normal((chains, _TRIES + 1, size))
        noise *= np.sqrt(_DF / rng.chisquare(_DF, (chains, _TRIES + 1, 1)))
        noise[:, :1] = np.log(old / mode)[:, None] @ root
        logs = np.log(mode)[:, None] + noise @ np.linalg.inv(root)
        gaps = np.exp(np.minimum(logs, 30))
        weights = np.vecdot(gaps, shift[:, None] - 0.5 * gaps @ precision) + logs.sum(axis=-1)
        weights += self.log_factor(gaps) + (_DF + size) / 2 * np.log1p(
            np.vecdot(noise, noise) / _DF
        )
        return gaps[np.arange(chains), (weights + rng.gumbel(size=weights.shape)).argmax(axis=1)]
