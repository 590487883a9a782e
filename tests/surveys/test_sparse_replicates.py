"""Clusters and replicates where levels are separated, absorbed or counted by weights."""

import numpy as np
import pandas as pd
import pytest

import pseudor2 as pr

pytestmark = pytest.mark.filterwarnings("ignore::pseudor2.Pseudor2Warning")
JACKKNIFE = pr.Survey(clusters="psu", replicates="jackknife")


@pytest.fixture
def data():
    rng, rows = np.random.default_rng(0), np.arange(120)
    data = pd.DataFrame({"x": rng.lognormal(size=120), "psu": rows % 15, "g": rows // 30})
    return data.assign(y=(data.x - 1 > rng.logistic(size=120)) * 1, n=rng.poisson(2, 120))


@pytest.mark.parametrize("events", [0, 1])
@pytest.mark.parametrize("outcome", ["y", "n"])
def test_a_finite_slope_is_refitted_beside_a_separated_level(data, events, outcome):
    data.loc[data.g == 3, ["y", "n"]] = 0
    data.loc[119, ["y", "n"]] = events, 2 * events  # then only one replicate is separated
    options = {"family": "poisson", "hurdle": "~ x + C(g)"} if outcome == "n" else {}
    formula = "n ~ x" if outcome == "n" else "y ~ x + C(g)"

    def of_x(values):
        return values[values.index.get_level_values(-1) == "x"].to_numpy()

    model = pr.fit(formula, data, survey=JACKKNIFE, **options)
    again = [of_x(pr.fit(formula, data[data.psu != i], **options).params) for i in range(15)]
    by_hand = np.sqrt(14 / 15 * ((again - of_x(model.params)) ** 2).sum(axis=0))
    np.testing.assert_allclose(of_x(model.se), by_hand, 1e-3)


def test_absorbed_effects_follow_the_replicates(data):
    def error(formula, **options):
        return pr.marginal_effects(pr.fit(formula, data, **options), variables="x").se[0]

    dummies = error("y ~ x + C(g)", survey=JACKKNIFE)
    linearised = error("y ~ x + C(g)", survey=pr.Survey(clusters="psu"))
    absorbed = error("y ~ x", absorb="g", survey=JACKKNIFE)
    assert abs(absorbed - dummies) < 0.3 * abs(linearised - dummies)


def test_frequency_weights_meet_the_few_cluster_rules_as_their_rows_do(data):
    data = data.assign(psu=np.arange(120) % 40, times=np.where(np.arange(120) < 40, 9, 1))
    formula = "y ~ x + C(n % 3)"
    counted = pr.fit(formula, data, cluster="psu", weights="times", weight_type="frequency")
    repeated = pr.fit(formula, data.loc[data.index.repeat(data.times)], cluster="psu")
    assert pr.fitstat(counted).lr_p == pytest.approx(pr.fitstat(repeated).lr_p, rel=1e-6)
