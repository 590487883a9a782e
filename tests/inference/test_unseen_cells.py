"""No prediction may depend on a factor's base, or on where a separated fit stopped."""

import numpy as np
import pandas as pd
import pytest

import pseudor2 as pr

pytestmark = pytest.mark.filterwarnings("ignore::pseudor2.FitWarning")
FAMILIES = {"binary": "y", "ordinal": "grade", "multinomial": "grade", "poisson": "count"}


@pytest.fixture
def data():
    rng, n = np.random.default_rng(0), 600
    frame = pd.DataFrame({"x": rng.normal(size=n), "g": rng.choice([*"abc"], n)})
    frame["sex"], frame["site"] = rng.integers(2, size=n), np.arange(n) % 30
    latent = frame.x + (frame.g == "b") + rng.logistic(size=n)
    frame["y"], frame["grade"] = (latent > 0) * 1, np.digitize(latent, [-1, 1])
    frame["count"] = rng.negative_binomial(1, 1 / (1 + np.exp(1 + frame.x / 2)))
    return frame


@pytest.fixture
def separated(data):
    data.loc[::20, ["g", "y", "grade", "count"]] = ["z", 0, 0, 0]
    return data


@pytest.mark.parametrize("family", FAMILIES)
@pytest.mark.parametrize("base", "ab")
def test_an_empty_cell_has_no_prediction(data, family, base):
    empty = (data.g == "a") & (data.sex == 1)
    formula = f"{FAMILIES[family]} ~ C(g, Treatment('{base}')) * C(sex) + x"
    model = pr.fit(formula, data[~empty], family=family)
    assert np.allclose(model.predict(data[~empty]), model.predict())
    for use in (model.predict, lambda rows: pr.fitstat(model, rows)):
        with pytest.raises(pr.DataError, match=f"cannot predict {empty.sum()} of the new rows"):
            use(data)


@pytest.mark.parametrize("absorb", [(), "g"])
def test_new_rows_may_keep_a_tie_but_not_break_it(data, absorb):
    data["region"], data["year"] = data.site // 10, 2000 + data.x
    data["age"] = data.year - 1950
    model = pr.fit("y ~ C(site) + region + year + age", data, absorb=absorb)
    plain = pr.fit("y ~ C(site) + year", data, absorb=absorb)
    older = data.assign(year=data.year + 1, age=data.age + 1)
    assert np.allclose(model.predict(older), plain.predict(older), atol=1e-6)
    for change in ({"region": data.region + 1}, {"age": data.age + 1}):
        with pytest.raises(pr.DataError, match="cannot predict 600"):
            model.predict(data.assign(**change))


@pytest.mark.parametrize("family", FAMILIES)
def test_cross_validation_leaves_out_a_level_that_one_fold_holds(data, family):
    data.loc[data.site == 5, "g"] = "z"
    formulas = [f"{FAMILIES[family]} ~ x + C(g, Treatment('{base}'))" for base in "abz"]
    models = [pr.fit(formula, data, family=family, cluster="site") for formula in formulas]
    found = [pr.cross_validate(model, rng=0) for model in models]
    assert [each["mcfadden"] for each in found] == pytest.approx([found[0]["mcfadden"]] * 3, 1e-4)
    assert "3.33% of the observations were left out" in str(found[0])


def test_cross_validation_refuses_a_dummy_for_each_cluster(data):
    with pytest.raises(pr.ModelError, match="100% of the observations"):
        pr.cross_validate(pr.fit("y ~ x + C(site)", data, cluster="site"), rng=0)


@pytest.mark.parametrize("family", FAMILIES)
def test_an_outcome_that_a_separated_fit_rules_out(separated, family):
    outcome = FAMILIES[family]
    model, new = pr.fit(f"{outcome} ~ x + g", separated, family=family), separated[:400].copy()
    assert np.isfinite(pr.fitstat(model, new).mcfadden)
    assert np.isfinite(pr.cross_validate(model, rng=0)["mcfadden"])
    new.loc[0, outcome] = 2 if family in ("ordinal", "multinomial") else 1
    stats = pr.fitstat(model, new)
    assert np.isnan(stats.mcfadden) and "no chance" in stats.reason("mcfadden")
    assert not np.isfinite(stats.loglik)
    if family != "poisson":
        assert np.isfinite(stats.brier)
        assert np.isnan(np.ravel(pr.calibration(model, new).slope)[-1])


def test_rows_that_are_rightly_certain_leave_the_calibration_slope_alone(separated):
    model = pr.fit("y ~ x + g", separated)
    new = separated.assign(x=separated.x * 2)
    slopes = [pr.calibration(model, rows).slope for rows in (new, new[new.g != "z"])]
    assert slopes[0] == pytest.approx(slopes[1], 1e-6)
