"""New rows that miss a value get NaN, and the others keep their predictions."""

import numpy as np
import pandas as pd
import pytest

import pseudor2 as pr


@pytest.fixture(scope="module")
def data():
    rng, n = np.random.default_rng(0), 400
    frame = pd.DataFrame(rng.normal(size=(n, 3)), columns=["x", "z", "o"])
    frame["g"] = rng.integers(10, size=n).astype(str)
    latent = frame["x"] + rng.normal(size=10)[frame["g"].astype(int)] + rng.logistic(size=n)
    return frame.assign(
        y=(latent > 0).astype(int),
        level=np.digitize(latent, [-1, 1]),
        count=rng.poisson(np.exp(1 + 0.3 * frame["x"])) * (rng.random(n) < 0.7),
        amount=np.where(rng.random(n) < 0.5, 3 * frame["x"], 3 * frame["z"]) + rng.normal(size=n),
    )


def mixture(data):
    theories = {"a": "amount ~ x", "b": "amount ~ z"}
    return pr.fit_mixture(theories, data, family="linear", starts=4, rng=0, progress=False)


CASES = {
    "number": ("x", lambda d: pr.fit("y ~ x + g", d)),
    "factor": ("g", lambda d: pr.fit("level ~ x + g", d, family="multinomial")),
    "offset": ("o", lambda d: pr.fit("y ~ x", d, offset="o")),
    "absorbed": ("g", lambda d: pr.fit("y ~ x", d, absorb="g")),
    "second part": ("z", lambda d: pr.fit("count ~ x", d, family="poisson", hurdle="~ z")),
    "pooled": (
        "x",
        lambda d: pr.pool([pr.fit("y ~ x", d.assign(x=d.x + k * d.z)) for k in (0, 0.1)]),
    ),
    "multilevel": ("x", lambda d: pr.fit_multilevel("y ~ x + (1 | g)", d, method="ml")),
    "group": ("g", lambda d: pr.fit_multilevel("y ~ x + (1 | g)", d, method="ml")),
    "mixture": ("z", mixture),
}


@pytest.mark.parametrize(("name", "fit"), CASES.values(), ids=CASES)
def test_only_the_rows_with_gaps_get_nan(data, name, fit):
    model, new = fit(data), data[:6].set_axis([7, 7, 3, 2, 2, 9])
    gap = np.array([False, True, False, False, True, False])
    with pytest.warns(pr.FitWarning, match=f"NaN for 2 of the 6 new rows.*'{name}'"):
        found = model.predict(new.assign(**{name: new[name].mask(gap)}))
    assert found.index.equals(new.index) and found[gap].isna().all(axis=None)
    np.testing.assert_allclose(found[~gap], model.predict(new)[~gap], rtol=1e-12)


def test_offsets_given_as_values_stay_with_their_rows(data):
    model, new = pr.fit("y ~ x", data, offset=data["o"].to_numpy()), data[:4]
    gapped = new.assign(x=new["x"].mask(new.index == 1))
    with pytest.warns(pr.FitWarning, match="1 of the 4"):
        found = model.predict(gapped, offset=new["o"])
    np.testing.assert_allclose(found.drop(1), model.predict()[:4].drop(1))
    with pytest.raises(pr.DataError, match="each of the 4"):
        model.predict(gapped, offset=[0, 0, 0])


def test_a_gap_that_is_not_needed_changes_nothing(data):
    model, new = CASES["group"][1](data), data[:4]
    found = model.predict(new.assign(g=None, z=np.nan, y=np.nan), groups=False)
    np.testing.assert_allclose(found, model.predict(new, groups=False))


def test_sets_and_wholly_missing_columns_are_refused(data):
    with pytest.raises(pr.DataError, match="Every new row misses"):
        pr.fit("y ~ x", data).predict(data[:3].assign(x=np.nan))
    matched = pr.fit("y ~ x", data, family="conditional", groups="g")
    with pytest.raises(pr.DataError, match="missing values"):
        matched.predict(data.assign(x=data["x"].mask(data.index == 0)))
