"""A mixture does what any fitted model does, and reads its data as `fit` does."""

from decimal import Decimal

import numpy as np
import pandas as pd
import pytest
from scipy import special

import pseudor2 as pr

THEORIES = {"a": "y ~ x1", "b": "y ~ x2"}


def fit(data, family="linear", theories=THEORIES, **options):
    options = {"mixing": "~ w", "starts": 4, "rng": 0, **options}
    return pr.fit_mixture(theories, data, family=family, **options)


def test_new_rows_get_the_theories_weighted_by_their_prior(draw):
    data, new = draw("poisson"), draw("poisson", units=5, seed=1).drop(columns="y")
    mix = fit(data, "poisson", offset="x3")
    a, b, odds = mix.params.to_numpy().reshape(3, 2)
    first, second = (np.exp(p[0] + p[1] * new[x] + new["x3"]) for p, x in ((a, "x1"), (b, "x2")))
    prior = special.expit(odds[0] + odds[1] * new["w"])
    assert isinstance(mix, pr.Model)
    np.testing.assert_allclose(mix.predict(new)["y"], (1 - prior) * first + prior * second)
    np.testing.assert_allclose(mix.predict(new, theory="b")["y"], second)
    np.testing.assert_allclose(mix.predict(new, params=np.zeros(6))["y"], np.exp(new["x3"]))
    pd.testing.assert_frame_equal(mix.predict(), mix.predict(data))


@pytest.mark.parametrize("family", ["ordinal", "multinomial"])
def test_categories_are_predicted(draw, family):
    data = draw(family, units=80, size=8)
    mix = fit(data, family, groups="g")
    found = mix.predict(data.head())
    assert list(found.columns) == [0, 1, 2]
    np.testing.assert_allclose(found, mix.fits.probabilities[0, :, :5].T)
    assert mix.labels[mix.terms["x2"].columns[-1]].term == "x2"


def test_refit_equals_a_fresh_fit(draw):
    data = draw(units=100, size=3).sample(frac=1, random_state=0)
    data["n"] = 1 + data["g"] % 3
    mix = fit(data, theories={"a": "y ~ x1 + x3", "b": "y ~ x2 + x3"}, groups="g")
    refitted = mix.refit(rows=data["g"] > 9, drop=["x3", "w"], weights="n", weight_type="frequency")
    options = {"groups": "g", "mixing": None, "weights": "n", "weight_type": "frequency"}
    fresh = fit(data[data["g"] > 9], **options)
    pd.testing.assert_frame_equal(refitted.to_frame(), fresh.to_frame(), rtol=1e-4)
    pd.testing.assert_frame_equal(refitted.posterior, fresh.posterior, atol=1e-5)


def test_clusters_undo_duplicated_units(draw):
    data = draw(units=150).assign(x1=lambda d: d["x1"] + 5000)
    once = fit(data, cluster="g")
    tripled = fit(pd.concat([data] * 3, ignore_index=True), cluster="g")
    for frame in (lambda m: m.to_frame(), lambda m: m.share_intervals()):
        pd.testing.assert_frame_equal(frame(once), frame(tripled), rtol=1e-3)
    scores, bread = once.scores().to_numpy(), fit(data).covariance.to_numpy()
    sandwich = bread @ scores.T @ scores @ bread * 150 / 149
    np.testing.assert_allclose(once.se, np.sqrt(np.diag(sandwich)), rtol=1e-3)
    assert once.df == 149 and "150 clusters" in once.to_text()
    listed = [mix.consistent().counts.sum() for mix in (once, tripled)]
    assert listed[1] == pytest.approx(3 * listed[0], abs=6)


def test_sampling_weights_weigh_whole_units(draw):
    data = draw(units=120, size=2).assign(n=lambda d: 1 + d["g"] % 3)
    with pytest.raises(pr.OptionError, match="weight_type"):
        fit(data, groups="g", weights="n")
    weighted = fit(data, groups="g", weights=1000 * data["n"], weight_type="sampling")
    copies = pd.concat(
        [data[data["n"] > j].assign(unit=lambda d, j=j: 3 * d["g"] + j) for j in range(3)]
    )
    repeated = fit(copies.reset_index(), groups="unit", cluster="g")
    np.testing.assert_allclose(weighted.params, repeated.params, rtol=1e-4)
    np.testing.assert_allclose(weighted.se, repeated.se, rtol=1e-3)
    assert weighted.n_units == 120 and "Log-likelihood" not in weighted.to_text()
    with pytest.raises(pr.DataError, match="sampling weight varies within"):
        fit(data, groups="g", weights=np.linspace(1, 2, 240))
    with pytest.raises(pr.DataError, match="cluster varies within"):
        fit(data, groups="g", cluster=np.arange(240) % 7)


def test_columns_and_formulas_mean_what_they_mean_to_fit(draw):
    data = draw(units=600).assign(age=lambda d: (3 * d["x3"]).round().astype(int) + 20)
    data = data.assign(h=pd.Categorical(data["g"] % 45), exact=data["x2"].map(Decimal))
    mix = fit(data, theories={"a": "y ~ x1 + h", "b": "y ~ exact + I(age^2)"})
    dummies = pd.get_dummies(data["h"], prefix="h", drop_first=True, dtype=float)
    plain = {"a": f"y ~ x1 + {' + '.join(dummies)}", "b": "y ~ x2 + I(age**2)"}
    other = fit(data.join(dummies), theories=plain)
    np.testing.assert_allclose(mix.params, other.params, atol=1e-4)
    np.testing.assert_allclose(mix.se, other.se, rtol=1e-3)
    coded = draw("ordinal").assign(y=lambda d: d["y"].mask(d["g"] < 20, 99))
    with pytest.raises(pr.DataError, match="99"):
        fit(coded, "ordinal")


def test_one_extreme_value_casts_no_doubt(draw):
    data = draw("binary", units=60, size=20)
    row = data.query("truth == 0 and y == 1").index[0]
    near, far = (data.assign(x1=data["x1"].mask(data.index == row, x)) for x in (30, 1e9))
    near, far = fit(near, "binary", groups="g"), fit(far, "binary", groups="g")
    pd.testing.assert_frame_equal(far.to_frame(), near.to_frame(), rtol=1e-3)
