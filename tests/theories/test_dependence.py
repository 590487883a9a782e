"""A mixture's statistics allow for its groups, and never pass over clusters."""

import numpy as np
import pandas as pd
import pytest

import pseudor2 as pr

THEORIES = {"a": "y ~ x", "b": "y ~ z"}


@pytest.fixture(scope="module")
def data():
    rng, g = np.random.default_rng(0), np.arange(1200) % 60
    x, z = rng.normal(size=(2, 1200))
    y = np.where(g % 2, x - 1.5, z + 1.5) + rng.logistic(size=1200) > 0
    return pd.DataFrame({"y": y * 1, "x": x, "z": z, "g": g, "c": g // 3})


@pytest.fixture(scope="module")
def mix(data):
    return pr.fit_mixture(THEORIES, data, groups="g", starts=6, rng=0)


@pytest.mark.parametrize("method", [pr.calibration, pr.delong])
def test_groups_count_as_clusters(data, mix, method):
    clustered = pr.fit_mixture(THEORIES, data, groups="g", cluster="g", starts=6, rng=0)
    for found in (method(mix), method(mix, cluster="g")):
        pd.testing.assert_frame_equal(found.to_frame(), method(clustered).to_frame())


@pytest.mark.parametrize("method", [pr.fitstat, pr.calibration, pr.delong, pr.regression_table])
def test_other_clusters_are_refused(mix, method):
    with pytest.raises(pr.OptionError, match=r"fit_mixture\(cluster=\)"):
        method(mix, cluster="c")
