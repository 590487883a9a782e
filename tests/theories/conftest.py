import numpy as np
import pandas as pd
import pytest
from scipy import special


def draw_mixture(family="linear", *, units=400, size=1, seed=0, odds=(-0.4, 1.0)):
    """Theory a uses x1 and theory b uses x2. `truth` is 1 for b, whose log-odds are linear in w."""
    rng = np.random.default_rng(seed)
    w = rng.normal(size=units)
    truth = rng.random(units) < special.expit(odds[0] + odds[1] * w)
    g = np.repeat(np.arange(units), size)
    x1, x2, x3 = rng.normal(size=(3, len(g)))
    eta = np.where(truth[g], -0.5 - 1.5 * x2, 0.5 + 2 * x1)
    latent = eta + rng.logistic(size=len(g))
    utilities = np.stack([0 * eta, eta, -0.5 * eta]) + rng.gumbel(size=(3, len(g)))
    outcomes = {
        "linear": eta + rng.normal(size=len(g)) * np.where(truth[g], 0.8, 0.5),
        "binary": (latent > 0).astype(int),
        "ordinal": np.digitize(latent, [-1, 1]),
        "multinomial": utilities.argmax(axis=0),
        "poisson": rng.poisson(np.exp(1 + eta / 2)),
    }
    columns = {"x1": x1, "x2": x2, "x3": x3, "w": w[g], "g": g, "truth": truth[g].astype(int)}
    return pd.DataFrame({"y": outcomes[family], **columns})


@pytest.fixture
def draw():
    return draw_mixture
