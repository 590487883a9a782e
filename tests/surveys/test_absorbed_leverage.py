"""With few clusters, absorbing a factor leaves the tests as its dummies give them."""

import numpy as np
import pandas as pd
import pytest

import pseudor2 as pr

FAMILIES = {
    "linear": ("amount", {}),
    "tobit": ("censored", {"left": 0}),
    "ordinal": ("grade", {}),
    "binary": ("event", {}),
    "negative_binomial": ("count", {}),
}


@pytest.mark.parametrize("factor", ["crossed", "cluster"])
@pytest.mark.parametrize("weights", [{}, {"weights": "w", "weight_type": "frequency"}])
@pytest.mark.parametrize("family", FAMILIES)
def test_tests_are_those_of_the_dummies(family, weights, factor):
    rng, cluster = np.random.default_rng(0), np.repeat(np.arange(12), 40)
    x, z = rng.exponential(size=(2, 12))[:, cluster] * rng.normal(1, 0.5, (2, 480))
    amount = rng.normal(0, 0.4, 12)[cluster] + rng.normal(size=480)
    data = pd.DataFrame({"x": x, "z": z, "cluster": cluster, "amount": amount}).assign(
        crossed=rng.integers(5, size=480),
        w=rng.integers(1, 4, 480),
        censored=amount.clip(0),
        grade=np.digitize(amount, [-0.5, 0.5]),
        event=amount > 0,
        count=rng.poisson(np.exp(amount)),
    )
    outcome, options = FAMILIES[family]
    options = {"family": family, "cluster": "cluster", **options, **weights}
    absorbed = pr.fit(f"{outcome} ~ x + z", data, absorb=[factor], **options)
    dummies = pr.fit(f"{outcome} ~ x + z + C({factor})", data, **options)
    # Dummies of the clusters count as cluster-level predictors, which lowers the LR test's df.
    for test in ("lr", "wald") if factor == "crossed" else ("wald",):
        found, expected = (
            pr.anova(model, terms=[["x", "z"]], test=test).to_frame()[["p", "denominator_df"]]
            for model in (absorbed, dummies)
        )
        assert found.to_numpy() == pytest.approx(expected.to_numpy(), rel=1e-4)
