"""Single coefficients hold their level beside several cluster-level predictors."""

import numpy as np
import pandas as pd
import pytest

import pseudor2 as pr

GROUPS = np.repeat(np.arange(30), 25)


def draw(seed):
    rng = np.random.default_rng(seed)
    data = pd.DataFrame(rng.normal(size=(30, 5))[GROUPS]).add_prefix("z")
    y = rng.normal(size=30)[GROUPS] + rng.logistic(size=len(GROUPS)) > 0
    return data.assign(g=GROUPS, x=rng.normal(size=len(GROUPS)), y=y)


def test_t_tests_of_cluster_level_predictors():
    fits = (pr.fit("y ~ z0 + z1 + z2 + z3 + z4", draw(seed), cluster="g") for seed in range(200))
    assert 0.03 < np.mean([model.to_frame()["p"][1:] < 0.05 for model in fits]) < 0.08


@pytest.mark.parametrize("right", ["x", "x + z0 + z1", "x + C(g)"])
@pytest.mark.filterwarnings("ignore::pseudor2.FitWarning")
def test_other_models_keep_the_clusters_degrees_of_freedom(right):
    assert pr.fit(f"y ~ {right}", draw(0), cluster="g").df == 29


def test_a_column_named_like_the_intercept_is_refused():
    with pytest.raises(pr.DataError, match="Rename it"):
        pr.fit("y ~ `1`", draw(0).rename(columns={"x": "1"}))
