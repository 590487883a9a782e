"""Exact draws from the Pólya-Gamma distribution PG(1, z) (Polson, Scott and Windle 2013).

Four times such a draw has the density cosh(z/2) exp(-z²x/8) f(x), f being Jacobi's. For z on a
grid, a table covers that density with strips of equal area (Ahrens 1993). A point drawn in the
part of a strip that lies under the density for every z up to the next grid value is accepted
at the price of one uniform number and three look-ups. The other few face the density itself.
"""

from functools import cache

import numpy as np

from ..core.arrays import Array, Indices, Mask

_STRIPS = 512
_SPARE = 15  # strips spent on the cover's excess over the density
_STEPS = 8  # grid values per unit of z
_REACH = 12  # the end of the grid
_FAR = 700.0  # beyond this x, the density is zero in double precision


def draw_polya_gamma(z: Array, rng: np.random.Generator, previous: Array | None = None) -> Array:
    """Draw PG(1, z) for each element of `z`.

    In a Gibbs sampler the `previous` draws have this very distribution. If they are given, they
    stand in for the few rejected proposals, which is exact too, and saves trying again.
    """
    size = np.abs(z).ravel()
    if size.max() >= _REACH:
        draws, far = np.empty(size.shape), size >= _REACH
        draws[far] = _from_wald(size[far], rng)
        draws[~far], missed = _attempt(size[~far], rng)
        missed = np.flatnonzero(~far)[missed]
    else:
        draws, missed = _attempt(size, rng)
    if previous is not None:
        draws[missed] = previous.take(missed)
    elif len(missed):
        draws[missed] = draw_polya_gamma(size[missed], rng)
    return draws.reshape(z.shape)


def _attempt(z: Array, rng: np.random.Generator) -> tuple[Array, Indices]:
    """One proposal for each z, and the positions of those that are rejected."""
    edges, slopes, safe, widths, heights = _table()
    level, work = rng.random(len(z)), z * _STEPS
    level *= _STRIPS
    np.floor(work, out=work)
    work *= _STRIPS
    draws = np.floor(level)
    level -= draws
    work += draws
    strips = work.astype(np.intp)
    slopes.take(strips, out=draws, mode="clip")
    draws *= level
    draws += edges.take(strips, out=work, mode="clip")
    unsure = (level >= safe.take(strips, out=work, mode="clip")).nonzero()[0]
    strips = strips[unsure]
    draws[unsure] = fresh = edges[strips] + widths[strips] * rng.random(len(unsure))
    return draws, unsure[level[unsure] * heights[strips] >= _density(4 * fresh, z[unsure])]


def _from_wald(z: Array, rng: np.random.Generator) -> Array:
    """For large z, the inverse Gaussian that bounds the density is all but equal to it."""
    x = rng.wald(2 / z, 1.0)
    bound = np.sqrt(2 / np.pi) * x**-1.5 * np.exp(-0.5 / x)
    missed: Mask = rng.random(len(z)) * bound > _density(x, 0.0) * (1 + 1e-12) + 1e-300
    if missed.any():
        x[missed] = 4 * _from_wald(z[missed], rng)
    return x / 4


def _density(x: Array, z: Array | float) -> Array:
    """exp(-z²x/8) f(x). On the better side of f's symmetry, three terms give every digit."""
    x = np.maximum(x, 1e-9)
    far = np.maximum(x, (4 / np.pi**2) / x)
    r = np.exp(-(np.pi**2) * np.minimum(far, 20))
    series = np.pi / 2 + r * (2.5 * np.pi * r * r - 1.5 * np.pi)
    return np.exp(-(np.pi**2 / 8) * far - z * z * x / 8) * (far / x) ** 0.75 * series


@cache
def _table() -> tuple[Array, ...]:
    """For each grid value and strip: its inner edge, and its shape, in units of the draws."""
    z = np.arange(_REACH * _STEPS) / _STEPS
    low, high = np.full(len(z), 0.01), np.ones(len(z))
    for _ in range(60):  # narrow down the mode
        left, right = (2 * low + high) / 3, (low + 2 * high) / 3
        rising = _density(left, z) < _density(right, z)
        low, high = np.where(rising, left, low), np.where(rising, high, right)
    area = 1 / np.cosh(z / 2) / (_STRIPS - _SPARE)
    edges, widths, heights = (np.zeros((len(z), _STRIPS)) for _ in range(3))
    heights += 1e300  # a strip that is not needed rejects everything
    used = np.zeros(len(z), dtype=np.intp)
    for direction in (-1, 1):  # walk from the mode until the density is gone
        rows, edge = np.arange(len(z)), low
        while len(rows):
            height = np.maximum(_density(edge, z[rows]), 1e-200) * (1 + 1e-9)
            width = direction * area[rows] / height
            place = rows, used[rows]
            edges[place], widths[place], heights[place] = edge, width, height
            used[rows] += 1
            inside = (edge + width > 0) & (edge + width < _FAR)
            rows, edge = rows[inside], (edge + width)[inside]
    above = z[:, None] + 1 / _STEPS
    safe = np.minimum(_density(edges, above), _density(edges + widths, above)) / heights
    safe[safe < 1e-3] = 0
    slopes = widths / np.where(safe > 0, safe, 1)
    return tuple(part.ravel() for part in (edges / 4, slopes / 4, safe, widths / 4, heights))
