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


def panel(groups, size, rate=0.0):
    rng, g = np.random.default_rng(0), np.repeat(np.arange(groups), size)
    x = rng.normal(size=len(g))
    y = rate + x + rng.logistic(size=len(g)) > 0
    return pd.DataFrame({"x": x, "g": g, "y": y, "h": rng.integers(30, size=len(g))})


def test_an_effect_for_each_cluster_is_known_to_overfit():
    data, measures = panel(60, 25), ["mckelvey_zavoina_adj", "mcfadden", "tjur", "aic"]
    plain, absorbed, dummies = (
        pr.fitstat(pr.fit(formula, data, **options), measures=measures, ci=0.9, draws=100, rng=0)
        for formula, options in [
            ("y ~ x", {"absorb": "g"}),
            ("y ~ x", {"absorb": "g", "cluster": "g"}),
            ("y ~ x + C(g)", {"cluster": "g"}),
        ]
    )
    for clustered in (absorbed, dummies):
        assert "too many for the clusters" in clustered.reason("aic")
        for name in measures[:3]:  # the bias is 0.03 or more
            middle = sum(plain.interval(name)) / 2
            assert sum(clustered.interval(name)) / 2 == pytest.approx(middle, abs=0.012)


def test_thin_cells_get_the_score_test_beside_absorbed_levels():
    data = panel(15, 60, rate=-2)
    absorbed, dummies = (
        pr.fit(f"y ~ x + C(h){terms}", data, absorb=names)
        for terms, names in (("", "g"), (" + C(g)", None))
    )
    assert pr.fitstat(absorbed).lr_p == pytest.approx(pr.fitstat(dummies).lr_p, rel=1e-4, abs=0)
    found, expected = (pr.anova(model, terms=["C(h)"]) for model in (absorbed, dummies))
    assert "score test" in str(found)
    assert found.to_frame().p.item() == pytest.approx(expected.to_frame().p.item(), rel=1e-4)
