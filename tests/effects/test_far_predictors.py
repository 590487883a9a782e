"""Logged outcomes whose errors' SD follows a predictor with a long tail."""

import numpy as np
import pandas as pd
import pytest

import pseudor2 as pr


def levelling_off(seed, n=400):
    """The outcome and its SD rise with log x, and the model has x itself."""
    rng = np.random.default_rng(seed)
    x, g = rng.lognormal(4, 0.8, n), np.arange(n) % 3
    z = np.log(x) - 4
    v = np.exp(0.5 * z + 0.3 * g + rng.normal(0, 0.6 * np.exp(0.3 * z)))
    return pd.DataFrame({"x": x, "g": g, "v": v})


@pytest.mark.filterwarnings("ignore::pseudor2.Pseudor2Warning")
@pytest.mark.parametrize("seed", range(6))
@pytest.mark.parametrize(("terms", "options"), [("x + C(g)", {}), ("x", {"absorb": "g"})])
def test_the_overall_mean_stays_near_the_observed_one(seed, terms, options):
    data = levelling_off(seed)
    model = pr.fit(f"np.log(v) ~ {terms}", data, family="linear", **options)
    found, plain = (
        pr.simulate(model, draws=50, rng=0, error_sd=own).expected({}).estimate[0]
        for own in ("auto", "equal")
    )
    assert abs(found - data.v.mean()) <= max(3 * data.v.sem(), abs(plain - data.v.mean()))


def test_an_equation_for_the_sd_keeps_the_coefficients_and_their_robust_errors():
    rng = np.random.default_rng(0)
    x = rng.uniform(-2, 2, 4000)
    data = {"x": x, "v": np.exp(0.1 * x**2 + rng.normal(0, 0.2 * np.exp(0.5 * x)))}
    model = pr.fit("np.log(v) ~ x", data, family="linear", cov_type="robust")
    sim = pr.simulate(model, draws=4000, rng=0)
    assert "log_sigma:x" in sim.params
    slope = sim.apply(lambda b: b["x"]).to_frame()
    assert slope.estimate[0] == pytest.approx(model.params["x"], abs=1e-5)
    assert slope.sd[0] == pytest.approx(model.se["x"], rel=0.05)


def test_counted_rows_and_other_units_set_the_same_fences():
    data = levelling_off(1).assign(n=np.arange(400) % 4 + 1)
    data["v"] = data.v / data.x**0.5
    single = data.loc[data.index.repeat(data.n)].reset_index().eval("x = 5 - x / 100")
    counted = {"weights": "n", "weight_type": "frequency"}
    fits = [
        pr.fit("np.log(v) ~ x", rows, family="linear", **options)
        for rows, options in ((data, counted), (single, {}))
    ]
    means = [pr.simulate(fit, draws=20, error_sd="unequal").expected({}) for fit in fits]
    assert means[0].estimate == pytest.approx(means[1].estimate, rel=1e-3)


def test_a_model_that_misses_its_own_mean_says_so():
    rng = np.random.default_rng(0)
    x = rng.lognormal(0, 1.2, 300)
    model = pr.fit("np.log(v) ~ x", {"x": x, "v": x * rng.lognormal(0, 0.3, 300)}, family="linear")
    with pytest.warns(pr.Pseudor2Warning, match="gives its own rows a mean v"):
        pr.simulate(model, draws=20)
    with pytest.raises(pr.ModelError, match="misses the observed mean"):
        pr.simulate(model, error_sd="unequal")
