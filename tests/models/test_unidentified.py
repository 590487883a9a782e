"""Estimates on which no row has information are missing, and are not infinite."""

import numpy as np
import pandas as pd
import pytest

import pseudor2 as pr
from pseudor2.errors import DataError, FitWarning

CHOICE = {"family": "conditional", "groups": "id", "alternative": "mode"}


def trips(seed, offered):
    rng, n = np.random.default_rng(seed), 150
    return pd.DataFrame(
        {
            "id": np.arange(n).repeat(3),
            "mode": ["air", "bus", "car"] * n,
            "cost": rng.normal(size=3 * n),
            "income": rng.uniform(20, 80, n).repeat(3),
            "age": rng.normal(size=n).repeat(3),
            "chosen": np.eye(3, dtype=int)[rng.choice(offered, n)].ravel(),
        }
    )


@pytest.mark.parametrize("seed", range(4))
def test_the_slopes_of_an_alternative_that_nobody_chose(seed):
    with pytest.warns(FitWarning, match="no information on income for bus, age for bus"):
        model = pr.fit(
            "chosen ~ cost", trips(seed, [0, 2]), case_specific="~ income + age", **CHOICE
        )
    assert model.params["bus", "Intercept"] == -np.inf
    assert model.params["bus"][["income", "age"]].isna().all()
    assert np.isfinite(model.params["car"]).all()
    assert "collinear" not in str(pr.regression_table(model))


@pytest.mark.parametrize("levels", [3, 20])
@pytest.mark.parametrize("hurdle", ["~ x", "~ C(g)"])
def test_a_count_term_that_only_zeros_have(hurdle, levels):
    rng = np.random.default_rng(0)
    x, g = rng.normal(size=600), np.arange(600) % levels
    data = {"x": x, "g": g, "y": rng.poisson(2, 600) * (g != 1)}
    with pytest.warns(FitWarning, match=r"information on C\(g\)\[T.1\] for count"):
        params = pr.fit("y ~ x + C(g)", data, family="poisson", hurdle=hurdle).params
    assert params.index[params.isna()].tolist() == [("count", "C(g)[T.1]")]
    assert hurdle == "~ x" or params["zero", "C(g)[T.1]"] == -np.inf


@pytest.mark.parametrize("level", ["a", "b"])
def test_a_slope_within_a_level_whose_outcome_is_constant(level):
    rng = np.random.default_rng(0)
    x, g = rng.normal(size=200), np.array(["a", "b"] * 100)
    with pytest.warns(FitWarning, match="separation"):
        model = pr.fit("y ~ g * x", {"x": x, "g": g, "y": rng.integers(2, size=200) * (g != level)})
    assert model.params["g[T.b]"] == (np.inf if level == "a" else -np.inf)
    assert np.isnan(model.params["g[T.b]:x"])


def test_no_excess_zeros_is_said_once():
    rng = np.random.default_rng(0)
    data = {"x": rng.normal(size=300), "y": rng.binomial(4, 0.4, 300)}
    with pytest.warns(FitWarning, match="no excess zeros") as caught:
        model = pr.fit("y ~ x", data, family="poisson", inflation="~ 1")
    assert len(caught) == len(model.notes) == 1


def test_a_trait_of_new_choosers_must_not_vary():
    data = trips(0, [0, 1, 2])
    model = pr.fit("chosen ~ cost", data, case_specific="~ income", **CHOICE)
    data.loc[4, "income"] += 1
    with pytest.raises(DataError, match=r"1 chooser \(1\) has a trait"):
        model.predict(data.sample(frac=1, random_state=0))


def test_a_panel_says_why_cox_snell_is_large():
    rng = np.random.default_rng(0)
    x = rng.normal(size=720)
    data = {"x": x, "y": x + rng.logistic(size=720) > 0, "id": np.arange(720) // 24}
    found = pr.fitstat(pr.fit("y ~ x", data, family="conditional", groups="id"))
    assert found.cox_snell > 0.95 > 0.3 > found.mcfadden
    assert "large sets push them towards 1" in " ".join(str(found).split())


@pytest.mark.parametrize(
    ("term", "seen"),
    [
        ("I(sex == 'male')", "sex takes 'Male', 'Female'"),
        ("x:I(sex == 'male')", "sex takes 'Male', 'Female'"),
        ("C(x > 5)", "x takes 0, 1, 2"),
        ("I(x == '1')", "x takes 0, 1, 2"),
    ],
)
def test_a_transformation_that_does_not_vary(term, seen):
    data = {"y": [0, 1, 1, 0, 1] * 6, "x": [0, 1, 2] * 10, "sex": ["Male", "Female"] * 15}
    with pytest.warns(FitWarning, match=f"same in every fitted row.*{seen}"):
        pr.fit(f"y ~ x + {term}", data)
