"""Pólya-Gamma draws against their exact distribution."""

import numpy as np
import pytest
from scipy import special, stats

from pseudor2.mcmc import polya_gamma


def polya_gamma_cdf(omega, z):
    """From the Laplace transform's series, whose terms are inverse Gaussian distributions."""
    a, x = 2 * np.arange(60)[:, None] + 1, 4 * omega
    low = -a * z / 2 + special.log_ndtr((x * z / 2 - a) / np.sqrt(x))
    high = a * z / 2 + special.log_ndtr(-(x * z / 2 + a) / np.sqrt(x))
    return 2 * np.cosh(z / 2) * ((-1.0) ** (a // 2) * (np.exp(low) + np.exp(high))).sum(axis=0)


@pytest.mark.parametrize("z", [0.0, 0.124, -1.7, 5.0, 11.99, 12.0, 300.0])
def test_polya_gamma_distribution(z):
    draws = polya_gamma.draw_polya_gamma(np.full(300_000, z), np.random.default_rng(1))
    edges = np.quantile(draws[:50_000], [1e-3, 0.01, *np.linspace(0.05, 0.95, 19), 0.99, 0.999])
    expected = np.diff([0, *polya_gamma_cdf(edges, abs(z)), 1]) * 250_000
    counts = np.bincount(np.searchsorted(edges, draws[50_000:]))
    assert stats.chisquare(counts, expected).pvalue > 1e-3


def test_the_table_covers_the_density():
    """No strip dips under the density, and no point accepted unseen lies above it."""
    edges, _, safe, widths, heights = polya_gamma._table()
    z = np.arange(len(edges)) // polya_gamma._STRIPS / polya_gamma._STEPS
    for share in np.linspace(0, 1, 7):
        x = 4 * (edges + share * widths)
        assert (polya_gamma._density(x, z) <= heights).all()
        lowest = polya_gamma._density(x, z + 1 / polya_gamma._STEPS)
        assert (lowest >= safe * heights * (1 - 1e-9)).all()
