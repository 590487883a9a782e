"""The sampler's shortcuts against the plain path, and its draws against the exact posterior."""

import numpy as np
import pytest
from scipy import special
from statsmodels.tools.numdiff import approx_fprime

from pseudor2.agenda.metric import Metric
from pseudor2.agenda.posterior import Posterior
from pseudor2.agenda.sampler import Sampler


def plain_log_likelihood(signs, position):
    n, m = signs.shape
    x, b, a = np.split(position, [n, n + m], axis=-1)
    eta = x[..., :, None] * b[..., None, :] - a[..., None, :]
    return (special.log_ndtr(signs * eta) * abs(signs)).sum(axis=-2)


@pytest.mark.parametrize(("n", "m", "spread"), [(7, 9, 1), (7, 9, 2.5), (300, 250, 1)])
def test_the_table_gives_the_likelihood(n, m, spread):
    rng = np.random.default_rng(0)
    signs = rng.integers(-1, 2, (n, m), dtype=np.int8)
    position = spread * rng.normal(size=(3, n + 2 * m))
    found = Posterior(signs, 5).log_likelihood(position)
    assert found == pytest.approx(plain_log_likelihood(signs, position), abs=2e-6 * n)


def test_the_gradient_and_the_metric():
    rng = np.random.default_rng(1)
    signs, position = rng.integers(-1, 2, (6, 8), dtype=np.int8), rng.normal(size=(1, 22))
    posterior = Posterior(signs, 2)
    slope = approx_fprime(position[0], lambda p: plain_log_likelihood(signs, p).sum())
    expected = slope - posterior.precision * position
    assert posterior.gradient(position) == pytest.approx(expected, abs=0.02)

    def eta(p):
        return (p[6:14, None] * p[:6] - p[14:, None]).ravel()

    jacobian, at = approx_fprime(position[0], eta), eta(position[0])
    weights = abs(signs.T).ravel() * np.exp(-(at**2)) / (2 * np.pi)
    weights /= special.ndtr(at) * special.ndtr(-at)
    information = jacobian.T * weights @ jacobian + np.diag(posterior.precision)
    metric = Metric(posterior, position)
    root = metric.velocity(np.eye(22))
    assert root @ information @ root.T == pytest.approx(np.eye(22), abs=0.03)
    assert metric.force(np.eye(22)) == pytest.approx(root.T, abs=1e-5)


def test_draws_match_importance_sampling_from_the_prior():
    signs = np.array([[1, 1, -1], [1, -1, 0], [-1, -1, 1], [-1, 1, 1]], np.int8)
    rng, posterior = np.random.default_rng(2), Posterior(signs, 1.5)

    def summaries(p):
        squares = [p[:, 0] ** 2, p[:, 4] ** 2, p[:, 7] ** 2, p[:, :4].mean(axis=1) ** 2]
        return np.array(
            [*squares, p[:, 0] * p[:, 2], p[:, 0] * p[:, 4], p[:, 4] * p[:, 6], p[:, 9]]
        )

    prior = rng.normal(size=(600_000, 10)) / np.sqrt(posterior.precision)
    weights = np.exp(plain_log_likelihood(signs, prior).sum(axis=1))
    sampler = Sampler(posterior, np.array([1.0, 0, -1, 0]), 32, rng)
    sampler.warm_up(30, lambda: None)
    visited = []
    sampler.sample(300, 1, lambda: visited.append(sampler.position.copy()))
    found = summaries(np.vstack(visited))
    error = found.mean(axis=1) - summaries(prior) @ weights / weights.sum()
    assert (abs(error) < 0.06 * found.std(axis=1)).all()
