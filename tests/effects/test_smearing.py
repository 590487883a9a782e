"""Linear models whose errors are not normal, or have unequal SDs."""

import pickle

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from scipy import stats

import pseudor2 as pr

AT = {"x": 0.0}


def skewed(n, seed=0):
    """An exponential outcome with the mean exp(x / 2), which normal errors put 28% too high."""
    rng = np.random.default_rng(seed)
    x = rng.normal(size=n)
    columns = {"x": x, "g": np.arange(n) % 50, "w": rng.lognormal(0, 0.5, n)}
    return pd.DataFrame({"v": rng.exponential(np.exp(x / 2)), **columns})


def linear(formula, data, **options):
    return pr.fit(formula, data, family="linear", **options)


@pytest.mark.parametrize(
    ("left", "transform", "inverse"),
    [
        ("np.log(v)", "auto", np.exp),
        ("np.log10(v + 1)", "auto", lambda z: 10**z - 1),
        ("np.sqrt(v)", "auto", np.square),
        ("np.arcsinh(v)", np.sinh, np.sinh),
    ],
)
def test_means_are_duans(left, transform, inverse):
    data = skewed(500)
    result = smf.ols(f"{left} ~ x", data).fit()
    options = {"transform": transform, "error_sd": "equal"}

    def duan(x):
        return inverse(
            np.add.outer(result.params @ [1, 0] + result.params["x"] * x, result.resid.to_numpy())
        ).mean()

    sim, x = pr.simulate(result, draws=2, **options), data["x"].to_numpy()
    assert sim.expected({"x": 1.0}).estimate[0] == pytest.approx(duan(1.0), rel=1e-7)
    assert sim.expected().estimate[0] == pytest.approx(duan(x), rel=1e-7)
    slope = (duan(x + 1e-5) - duan(x - 1e-5)) / 2e-5
    assert pr.marginal_effects(result, **options).estimate[0] == pytest.approx(slope, rel=1e-6)
    assert "averaging over the residuals" in " ".join(sim.notes)


@pytest.mark.parametrize(
    "options", [{}, {"cluster": "g"}, {"weights": "w", "weight_type": "sampling"}]
)
def test_errors_are_those_of_the_influence_function(options):
    data = skewed(3000)
    data["g"] = data.index % 300
    data["v"] *= np.random.default_rng(1).lognormal(0, 0.4, 300)[data["g"]]
    model = linear("np.log(v) ~ x", data, **options)
    w = data["w"] / data["w"].sum() if "weights" in options else np.full(3000, 1 / 3000)
    errors, x = np.log(data["v"]) - model.predict().iloc[:, 0], data["x"] - w @ data["x"]
    slope = x * errors / (w @ x**2)
    level = np.exp(errors) / (w @ np.exp(errors)) - 1 + (1 - w @ data["x"]) * slope

    def se(influence):
        parts = (w * influence).groupby(data["g"] if "cluster" in options else data.index).sum()
        return np.sqrt(parts @ parts)

    sim = pr.simulate(model, error_sd="equal", draws=4000, rng=0)
    assert np.log(sim.expected({"x": 1.0}).draws).std() == pytest.approx(se(level), rel=0.1)
    effect = pr.marginal_effects(model, error_sd="equal", at={"x": 1.0})
    expected = se(level + slope / model.params["x"]) * effect.estimate[0]
    assert effect.se[0] == pytest.approx(expected, rel=0.1)


@pytest.mark.parametrize("method", ["normal", "bootstrap"])
@pytest.mark.parametrize("transform", ["auto", None])
def test_quantiles_probabilities_and_draws_take_the_residuals_shape(transform, method):
    law = stats.expon if transform else stats.loggamma(1)
    model = linear("np.log(v) ~ x", skewed(4000))
    sim = pr.simulate(model, transform=transform, method=method, draws=400, rng=0)
    for q in (0.05, 0.5, 0.95):
        for found, truth in [
            (sim.quantile(AT, q=q), law.ppf(q)),
            (sim.probability(AT, at_most=law.ppf(q)), q),
        ]:
            assert abs(found.estimate[0] - truth) < 3.5 * found.draws.std() < 0.35
    assert stats.kstest(sim.predicted(AT).draws[:, 0], law.cdf).pvalue > 0.01
    assert sim.whole_sample(AT).draws.mean() == pytest.approx(law.mean(), abs=0.06)


@pytest.mark.parametrize("kind", ["absorbed", "multilevel", "imputed", "counted"])
def test_other_fits_are_smeared(kind):
    data = skewed(3000)
    model = {
        "absorbed": lambda: linear("np.log(v) ~ x", data, absorb="g"),
        "multilevel": lambda: pr.fit_multilevel(
            "np.log(v) ~ x + (1 | g)",
            data.assign(v=data["v"] * np.exp((data["g"] - 24.5) / 100)),
            family="linear",
            method="ml",
        ),
        "imputed": lambda: [linear("np.log(v) ~ x", data.iloc[i:]) for i in range(3)],
        "counted": lambda: linear(
            "np.log(v) ~ x", data, weights=1 + data["g"] % 2, weight_type="frequency"
        ),
    }[kind]()
    found = pr.simulate(model, error_sd="equal", rng=0).expected(AT)
    assert found.estimate[0] == pytest.approx(1, abs=0.06) and 0.012 < found.draws.std() < 0.04
    effect = pr.marginal_effects(model, error_sd="equal", at=AT, variables="x")
    assert abs(effect.estimate[0] - 0.5) < 3 * effect.se[0] < 0.1


def test_a_small_difference_in_sds_is_allowed_for_once_the_intervals_can_show_it():
    rng, t = np.random.default_rng(0), np.arange(10_000) % 2
    sds = np.array([0.3, 0.4])
    data = pd.DataFrame({"t": t, "v": np.exp(sds[t] * (rng.gamma(4, 0.5, len(t)) - 2))})
    truth = np.exp(-2 * sds) / (1 - sds / 2) ** 4
    sim = pr.simulate(linear("np.log(v) ~ t", data), rng=0)
    lower, upper = sim.expected({"t": [0, 1]}).interval(0.99)
    assert (lower < truth).all() and (truth < upper).all() and lower[1] > upper[0]
    assert abs(sim.apply(lambda b: b["t"]).estimate[0]) < 0.03


def test_an_untransformed_outcome_gets_unequal_sds_only_where_they_matter():
    rng, t = np.random.default_rng(0), np.arange(2000) % 2
    data = pd.DataFrame({"t": t, "y": rng.normal(0, 1 + 2 * t), "g": np.arange(2000) // 4})
    model, at = linear("y ~ t", data), {"t": [0, 1]}
    sim = pickle.loads(pickle.dumps(pr.simulate(model, rng=0)))
    assert sim.names == ("Intercept", "t", "log_sigma") and not sim.notes
    assert sim.predicted(at).draws.std(axis=0) == pytest.approx([1, 3], rel=0.1)
    deciles = sim.quantile(at, q=0.9)
    assert deciles.estimate == pytest.approx([1.28, 3.84], rel=0.1)
    assert sim.probability(at, above=1).estimate == pytest.approx([0.16, 0.37], abs=0.03)
    assert sim.apply(np.diff, deciles).estimate == pytest.approx(np.diff(deciles.estimate))
    with pytest.raises(pr.OptionError, match="error_sd='unequal'"):
        sim.apply(np.subtract, deciles, sim.expected(at))
    absorbed = pr.simulate(linear("y ~ t", data, absorb="g"), draws=2)
    assert np.isfinite(absorbed.expected(at).estimate).all()
    with pytest.raises(pr.ModelError, match="unequal SDs"):
        absorbed.predicted(at)


def test_own_draws_cannot_hide_unequal_sds():
    rng, t = np.random.default_rng(0), np.arange(600) % 2
    data = pd.DataFrame({"t": t, "v": rng.lognormal(0, 0.4 + 0.8 * t)})
    model = linear("np.log(v) ~ t", data)
    draws = pr.simulate(model, draws=20, error_sd="equal", rng=0).params
    with pytest.raises(pr.ModelError, match="your own draws have no equation"):
        pr.simulate(model, draws=draws)
    sim = pr.simulate(model, draws=draws, transform=None)
    assert sim.expected({"t": 0}).estimate[0] == pytest.approx(model.params.iloc[0])
    with pytest.raises(pr.ModelError, match="your own draws have no equation"):
        sim.quantile({"t": 0}, q=0.9)
    assert len(pr.simulate(model, draws=draws, error_sd="equal").params) == 20
