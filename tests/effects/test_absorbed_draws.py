"""Simulated absorbed effects vary with the slopes as the same dummies do."""

import numpy as np
import pytest

import pseudor2 as pr


def test_robust_errors_tie_the_effects_to_the_slopes():
    rng, n = np.random.default_rng(0), 500
    x, g = rng.normal(size=n), rng.integers(5, size=n)
    data = {"y": x + g + np.exp(x) * rng.normal(size=n), "x": x, "g": g}
    options = {"family": "linear", "cov_type": "robust"}
    models = pr.fit("y ~ x", data, absorb="g", **options), pr.fit("y ~ x + C(g)", data, **options)
    found, expected = (
        pr.simulate(model, draws=5000, rng=0).expected({"x": [-1, 1]}).to_frame()["sd"].to_numpy()
        for model in models
    )
    assert found == pytest.approx(expected, rel=0.05)
