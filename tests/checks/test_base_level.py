"""Likelihood ratios with an infinite estimate do not depend on the base level."""

import numpy as np
import pandas as pd
import pytest

import pseudor2 as pr


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("highest", [0, 1])
@pytest.mark.parametrize(
    "design", [{"cluster": "c"}, {"survey": pr.Survey(weights="w", clusters="c")}]
)
def test_a_design_leaves_the_p_values_free_of_the_base(highest, design):
    rng, n = np.random.default_rng(0), 600
    x, g = rng.normal(size=n), rng.choice(list("abz"), n, p=[0.48, 0.48, 0.04])
    y = np.minimum(np.digitize(x + rng.logistic(size=n), [-1, 1]), np.where(g == "z", highest, 2))
    data = pd.DataFrame({"y": y, "x": x, "g": g, "c": np.arange(n) % 40, "w": rng.uniform(1, 2, n)})
    first, last = (
        pr.check(
            pr.fit(f"y ~ x + C(g, Treatment('{base}'))", data, family="ordinal", **design),
            tests=["parallel_lr", "scale_lr", "heteroskedasticity"],
        ).to_frame()["p"]
        for base in "az"
    )
    assert first.to_numpy() == pytest.approx(last.to_numpy(), rel=1e-3)
    assert (first < 0.999).all()
