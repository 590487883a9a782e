"""A survey's linear model has the errors of R's svyglm, with no factor for its parameters."""

import numpy as np
import pytest

import pseudor2 as pr


def test_replicate_errors_are_the_spread_of_the_refits():
    rng, n = np.random.default_rng(0), 60
    X = np.column_stack([np.ones(n), rng.normal(size=(n, 2))])
    y, w = X.sum(axis=1) + rng.normal(size=n), rng.uniform(1, 3, n)
    replicates = {f"r{i}": w * rng.choice([0.5, 1.5], n) for i in range(20)}
    data = {"y": y, "x": X[:, 1], "z": X[:, 2], "w": w} | replicates
    survey = pr.Survey(weights="w", replicates=list(replicates), scale=4 / 20)
    each = np.array([np.linalg.solve(X.T * v @ X, X.T * v @ y) for v in (w, *replicates.values())])
    expected = np.sqrt(4 / 20 * ((each[1:] - each[0]) ** 2).sum(axis=0))
    model = pr.fit("y ~ x + z", data, family="linear", survey=survey)
    assert model.se.to_numpy()[:3] == pytest.approx(expected)
