"""Absorbed factors give what their dummies do, at the means and with unequal SDs."""

import numpy as np
import pandas as pd
import pytest

import pseudor2 as pr


@pytest.fixture(scope="module")
def data():
    rng, n = np.random.default_rng(0), 1500
    x, g, h = rng.normal(size=n), rng.integers(15, size=n), rng.integers(3, size=n)
    eta = 0.5 * x + g / 5 + h / 3 - 1.5
    return pd.DataFrame(
        {
            "x": x,
            "g": g,
            "h": h,
            "w": rng.uniform(0.5, 2, n),
            "y": (eta + rng.logistic(size=n) > 0).astype(int),
            "count": rng.poisson(np.exp(eta)),
            "v": np.exp(eta + (0.2 + g / 15) * np.exp(0.2 * x) * rng.normal(size=n)),
        }
    )


def assert_same(models, **options):
    found, expected = (pr.marginal_effects(m, variables="x", **options) for m in models)
    assert found.estimate == pytest.approx(expected.estimate, rel=1e-4)
    assert found.se == pytest.approx(expected.se, rel=0.02)
    options.pop("by", None)
    sims = [pr.simulate(m, draws=3000, rng=0, where=options.get("where")) for m in models]
    for ask in ("expected", "predicted"):
        found, expected = (getattr(s, ask)({"x": [0, 1]}, others=options["others"]) for s in sims)
        assert found.estimate == pytest.approx(expected.estimate, rel=1e-4)
        if ask == "expected":
            assert found.draws.std(axis=0) == pytest.approx(expected.draws.std(axis=0), rel=0.08)


def both(outcome, data, **options):
    absorbed = pr.fit(f"{outcome} ~ x", data, absorb=["g", "h"], **options)
    return absorbed, pr.fit(f"{outcome} ~ x + C(g) + C(h)", data, **options)


@pytest.mark.parametrize("options", [{}, {"where": "g > 4"}, {"by": "h"}])
@pytest.mark.parametrize(
    ("outcome", "family"), [("y", "binary"), ("count", "poisson"), ("np.log(v)", "linear")]
)
def test_absorbed_factors_are_held_at_their_shares(data, outcome, family, options):
    assert_same(both(outcome, data, family=family, weights="w"), others="mean", **options)


def test_absorbed_factors_enter_the_equation_for_the_sd(data):
    models = both("np.log(v)", data, family="linear")
    assert_same(models, others="observed")
    sims = [pr.simulate(m, draws=2) for m in both("v", data, family="linear")]
    found, expected = (sim.quantile({"x": 1}, q=0.9).estimate for sim in sims)
    assert found == pytest.approx(expected, rel=0.005)  # the residuals are scaled a little apart


def test_imputations_and_the_bootstrap_take_that_equation(data):
    copies = [data.assign(x=data["x"] + 0.1 * np.sin(data.index * i)) for i in (1, 2)]
    each = [both("np.log(v)", copy, family="linear") for copy in copies]
    for models, method in (zip(*each, strict=True), "normal"), (each[0], "bootstrap"):
        found, expected = (
            pr.simulate(m, draws=20, method=method, rng=0).expected({"x": 1}) for m in models
        )
        assert found.estimate == pytest.approx(expected.estimate, rel=1e-4)
        assert found.draws.mean() == pytest.approx(expected.draws.mean(), rel=0.1)


def test_clusters_do_not_hide_their_own_sds(data):
    flat = data.assign(x=np.sin(data.index))
    found, expected = (
        [pr.simulate(m, draws=2, error_sd=way).expected().estimate[0] for m in models]
        for models in [both("np.log(v)", flat, family="linear", cluster="g")]
        for way in ("auto", "unequal")
    )
    assert found == pytest.approx(expected)


def test_an_absorbed_factor_has_no_median(data):
    with pytest.raises(pr.OptionError, match="others='mean'"):
        pr.marginal_effects(pr.fit("y ~ x", data, absorb="g"), others="median")
