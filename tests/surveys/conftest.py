import numpy as np
import pandas as pd
import pytest


@pytest.fixture
def people():
    """Three clusters, numbered alike, in each of 12 strata."""
    rng = np.random.default_rng(0)
    g = np.repeat(np.arange(36), 15)
    data = pd.DataFrame({"g": g, "stratum": g // 3, "psu": g % 3, "N": 10 + g // 3})
    data["x"], data["z"] = rng.normal(size=len(g)), rng.normal(size=36)[g]
    data["age"] = rng.integers(10, 80, len(g))
    latent = data.x + rng.normal(size=36)[g] + rng.logistic(size=len(g))
    data["y"], data["level"] = (latent > 0).astype(int), np.digitize(latent, [-1, 1])
    data["w"] = rng.integers(500, 5000, len(g)) * (1 + data.y)
    return data
