"""Pooled fits with absorbed factors agree with the same fits with dummies."""

import numpy as np
import pandas as pd
import pytest

import pseudor2 as pr

FAMILIES = ["binary", "ordinal", "poisson", "negative_binomial", "linear"]


def copies(family, rare_level=False):
    """A year lies far from 0, so each copy's effects make up for its own slope."""
    rng, n = np.random.default_rng(0), 800
    data = pd.DataFrame({"year": rng.normal(2000, 1, n), "z": rng.normal(size=n)})
    data["g"] = rng.integers(0, 5, n)
    eta = 0.5 * (data.year - 2000) + 0.15 * data.z + 0.2 * data.g
    latent, counts = eta + rng.logistic(size=n), rng.poisson(np.exp(eta) * rng.gamma(4, 0.25, n))
    outcomes = {"binary": latent > 0, "ordinal": np.digitize(latent, [0, 1]), "linear": latent}
    data["y"] = outcomes.get(family, counts)
    for i in range(4):
        copy = data.copy()
        copy.loc[:79, "year"] += rng.normal(0, 0.5, 80)
        if rare_level and i:
            copy.loc[:19, "g"] = 9
        yield copy


def both(family):
    each = list(copies(family))
    absorbed = pr.pool(pr.fit("y ~ year + z", c, family=family, absorb="g") for c in each)
    return absorbed, pr.pool(pr.fit("y ~ year + z + C(g)", c, family=family) for c in each), each[0]


@pytest.mark.parametrize("family", FAMILIES)
def test_terms_are_tested_as_with_dummies(family):
    absorbed, dummies, _ = both(family)
    expected = pr.anova(dummies, test="wald")["z"]
    assert pr.anova(absorbed)["z"].statistic == pytest.approx(expected.statistic, rel=1e-4)
    compared = pr.compare(absorbed.refit(drop=["z"]), absorbed)
    assert f"= {expected.statistic:.2f}" in " ".join(str(compared).split())


@pytest.mark.parametrize("family", FAMILIES)
def test_predictions_are_as_with_dummies(family):
    absorbed, dummies, new = both(family)
    np.testing.assert_allclose(absorbed.predict(new), dummies.predict(new), 1e-5, 1e-7)
    own = np.mean([copy.predict() for copy in dummies.copies], axis=0)
    np.testing.assert_allclose(absorbed.predict(), own, 1e-5, 1e-7)
    expected = pr.fitstat(dummies, new).loglik
    assert pr.fitstat(absorbed, new).loglik == pytest.approx(expected, abs=1e-4)


@pytest.mark.parametrize("unconditional", [False, True])
def test_effects_when_a_copy_lacks_a_level(unconditional):
    fits = [pr.fit("y ~ year + z", c, absorb="g") for c in copies("binary", rare_level=True)]
    each = [pr.marginal_effects(fit, unconditional=unconditional) for fit in fits]
    pooled = pr.marginal_effects(pr.pool(fits), unconditional=unconditional)
    estimates, within = np.array([e.estimate for e in each]), np.mean([e.se**2 for e in each], 0)
    np.testing.assert_allclose(pooled.estimate, estimates.mean(axis=0))
    np.testing.assert_allclose(pooled.se**2, within + 1.25 * estimates.var(axis=0, ddof=1))


def test_cut_points_rest_on_a_level_that_every_copy_has():
    each = [copy.assign(year=copy.year - 2000) for copy in copies("ordinal", rare_level=True)][::-1]
    fits = [pr.fit("y ~ year + z", c, family="ordinal", absorb="g") for c in each]
    base = each[0].g[20]
    dummies = [
        pr.fit("y ~ year + z + C(g)", c.assign(g=c.g.replace(base, -1)), family="ordinal")
        for c in each
    ]
    pooled = pr.pool(fits)
    for copy, expected in zip(pooled.copies, dummies, strict=True):
        terms = copy.params.index
        assert copy.params.to_numpy() == pytest.approx(expected.params[terms].to_numpy(), abs=1e-6)
        assert copy.se.to_numpy() == pytest.approx(expected.se[terms].to_numpy(), rel=1e-5)
    drawn = [pr.simulate(m, draws=100, rng=0).expected({"z": 0}).draws for m in (fits, pooled)]
    assert np.asarray(drawn[0]) == pytest.approx(np.asarray(drawn[1]))
    apart = [c.assign(g=c.g + 10 * i) for i, c in enumerate(each[:2])]
    with pytest.raises(pr.ModelError, match="no common base"):
        pr.pool(pr.fit("y ~ z", c, family="ordinal", absorb="g") for c in apart)


@pytest.mark.parametrize("family", ["binary", "ordinal"])
def test_absorbed_effects_lose_the_noise_of_imputation_as_dummies_do(family):
    rng, n = np.random.default_rng(0), 500
    data = pd.DataFrame({"x": rng.normal(size=n), "g": rng.integers(6, size=n)})
    cuts = [0] if family == "binary" else [-1, 1]
    data["y"] = np.digitize(data.x / 2 + data.g / 4 + rng.logistic(size=n), cuts)
    imputed = [data.assign(x=data.x.where(data.index % 3 > 0, rng.normal(size=n))) for _ in "abcd"]
    found = []
    for formula, absorb in (("y ~ x", "g"), ("y ~ x + C(g)", ())):
        pooled = pr.pool([pr.fit(formula, own, family=family, absorb=absorb) for own in imputed])
        stats = pr.fitstat(pooled, measures=["mckelvey_zavoina_adj", "mcfadden"], ci=0.95)
        found.append([stats.mckelvey_zavoina_adj, *stats.interval("mcfadden")])
    assert found[0] == pytest.approx(found[1], rel=1e-4)
