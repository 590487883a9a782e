"""Groups that quadrature cannot take apart, against exact integrals."""

import numpy as np
import pandas as pd
import pytest
from scipy import optimize, special

import pseudor2 as pr
from pseudor2.multilevel.layout import arrange
from pseudor2.multilevel.ml.crossed import Propagated
from pseudor2.multilevel.ml.marginal import Marginal, refine
from pseudor2.multilevel.preparation import build_hierarchy


def fit(formula, data, **options):
    return pr.fit_multilevel(formula, data, method="ml", **options)


@pytest.mark.parametrize(("intercept", "sd"), [(0, 2), (-3, 1.5)])
def test_crossed_pairs_reach_the_exact_maximum(intercept, sd):
    """In separate 2 × 2 blocks the integral has four dimensions, so a grid can take it."""
    rng, blocks = np.random.default_rng(0), 200
    a, b = (np.add.outer(2 * np.arange(blocks), k).ravel() for k in ([0, 0, 1, 1], [0, 1, 0, 1]))
    x, (u, v) = np.tile([0, 1, 1, 0], blocks), sd * rng.normal(size=(2, 2 * blocks))
    y = 1 * (intercept + 0.5 * x + u[a] + v[b] + rng.logistic(size=len(x)) > 0)
    patterns, counts = np.unique(y.reshape(-1, 4), axis=0, return_counts=True)
    nodes, weights = np.polynomial.hermite_e.hermegauss(21)
    weights /= weights.sum()

    def loglik(p):
        eta = p[0] + p[1] * x[:4, None, None] + p[2] * nodes[:, None] + p[3] * nodes
        cells = special.expit((2 * patterns.T - 1)[:, :, None, None] * eta[:, None])
        first, second = (cells[k] * weights @ cells[k + 2].mT for k in (0, 1))
        return counts @ np.log(first * second @ weights @ weights)

    exact = optimize.minimize(lambda p: -loglik(p), [intercept, 0.5, sd, sd])
    data, formula = pd.DataFrame({"y": y, "x": x, "a": a, "b": b}), "y ~ x + (1 | a) + (1 | b)"
    model = fit(formula, data)
    assert "expectation propagation" in model.title
    assert (np.abs(model.params - exact.x) < 0.15 * model.se).all()
    assert model.loglik == pytest.approx(-exact.fun, abs=0.25)
    if not intercept:
        assert (fit(formula, data, quadrature=1).params[2:] < 0.6 * exact.x[2:]).all()


@pytest.mark.filterwarnings("ignore:The fit is singular")
@pytest.mark.parametrize(("size", "method"), [(2, "propagation"), (40, "Laplace")])
def test_crossed_groups_that_do_not_differ_change_nothing(clustered, size, method):
    """So the likelihood-ratio test of the second set compares like with like."""
    data = clustered(600 // size, size, sd=2 if size == 2 else 0.7).sort_values(["y", "g"])
    data["h"] = np.arange(len(data)) % 5
    one, two = (fit(f"y ~ x + (1 | g){more}", data) for more in ("", " + (1 | h)"))
    assert method in two.title and two.params["sd_intercept_h"] == 0
    assert two.loglik == pytest.approx(one.loglik, abs=0.01)
    np.testing.assert_allclose(two.params[:3], one.params, atol=0.01)


@pytest.mark.parametrize(
    ("outcome", "options"),
    [("y", {"link": "cloglog"}), ("grade", {"family": "ordinal"})],
)
def test_the_gradient(data, outcome, options):
    data = data.assign(h=np.arange(len(data)) % 9)
    layout = arrange(build_hierarchy(f"{outcome} ~ x + (x | g) + (1 | h)", data, **options))
    at = np.linspace(0.2, 0.7, Marginal(layout).edges[-1])
    f = Propagated(layout, at)
    f.tilt = np.cos(np.arange(len(at)))
    slopes = [(f.value(at + h) - f.value(at - h)) / 2e-4 for h in 1e-4 * np.eye(len(at))]
    np.testing.assert_allclose(f(at)[1], slopes, rtol=1e-4, atol=1e-3)


def test_sites_settle_far_beyond_the_spreads_that_chose_the_points(clustered):
    data = clustered(100, 2, sd=2).assign(h=np.arange(200) % 70)
    layout = arrange(build_hierarchy("y ~ x + (1 | g) + (1 | h)", data))
    near, far = np.array([0, 0.5, 0.5, 0.5]), np.array([0, 2.0, 6, 6])
    fresh = Propagated(layout, far).value(far)
    assert Propagated(layout, near).value(far) == pytest.approx(fresh, abs=0.3)


def test_five_varying_columns_get_more_than_three_points(clustered):
    data = clustered(60, 6, sd=2)
    data[[*"abc"]] = np.random.default_rng(1).normal(size=(len(data), 3))
    marginal = Marginal(arrange(build_hierarchy("y ~ (x + a + b + c | g)", data)), (3,))
    at = marginal.join(np.zeros(1), [np.diag([2.0, 1, 1, 1, 1])], np.empty(0))
    assert refine(marginal, at).points > (3,)
