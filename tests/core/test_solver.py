"""The shortcuts of large fits against plain Newton steps from the null."""

import numpy as np
import pandas as pd
import pytest

import pseudor2 as pr
from pseudor2.core.solver import solve


@pytest.mark.parametrize("family", ["binary", "ordinal", "multinomial", "negative_binomial"])
@pytest.mark.parametrize(("n", "p", "strength"), [(40_000, 6, 1), (8000, 40, 1), (40_000, 6, 8)])
def test_a_large_fit_ends_where_plain_newton_does(family, n, p, strength):
    rng = np.random.default_rng(n + p)
    X = rng.normal(size=(n, p)) + rng.normal(size=(n, 1))
    X[:, 0] = rng.lognormal(size=n) * 1000
    X[:, 1] = np.arange(n) % 900 == 5  # too rare for a part of the rows to know of
    latent = X[:, 2:] @ rng.normal(0, strength * p**-0.5, p - 2) + rng.logistic(size=n)
    y = np.digitize(latent, [1] if family == "binary" else [-1, 1, 2])
    if family == "negative_binomial":
        y = rng.poisson(np.exp(latent / (2 + 2 * strength)) * rng.gamma(2, size=n))
    y[X[:, 1] > 0] = np.arange(X[:, 1].sum()) % min(y.max() + 1, 4)
    for columns in (X, np.delete(X, 1, axis=1)):
        data = pd.DataFrame(columns).add_prefix("x")
        formula = "y ~ " + " + ".join(data)
        fits = pr.fit(formula, data.assign(y=y), family=family, weights=rng.uniform(1, 2, n)).fits
        plain = solve(fits.family, fits.sample, fits.family.start(fits.sample))
        errors = np.sqrt(np.diag(plain.covariance[0]))
        assert np.abs((fits.params - plain.params) / errors).max() < 1e-6
        np.testing.assert_allclose(np.diag(fits.covariance[0]), errors**2, rtol=1e-4)


def test_a_large_fit_with_a_factor_ends_where_plain_newton_does():
    rng, n = np.random.default_rng(0), 60_000
    data = pd.DataFrame({"x": rng.normal(size=n), "g": rng.geometric(0.03, n).clip(max=120)})
    data["y"] = data["x"] + np.sin(data["g"]) + rng.logistic(size=n) > 0
    fits = pr.fit("y ~ x + C(g)", data).fits
    plain = solve(fits.family, fits.sample, fits.family.start(fits.sample))
    np.testing.assert_allclose(fits.params, plain.params, atol=1e-8)


def test_a_wide_design_is_searched_for_collinear_columns():
    rng = np.random.default_rng(0)
    data = pd.DataFrame(rng.normal(size=(2000, 40))).add_prefix("x").eval("x40 = x1 - x2")
    model = pr.fit("y ~ " + " + ".join(data), data.assign(y=rng.integers(2, size=2000)))
    assert model.params.index[model.params.isna()].tolist() == ["x40"]
