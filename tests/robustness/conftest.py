import numpy as np
import pandas as pd
import pytest


@pytest.fixture
def survey():
    """Correlated predictors in very different units, a factor, clusters and three outcomes."""
    rng, n = np.random.default_rng(7), 300
    common = rng.normal(size=(n, 1))
    data = pd.DataFrame(rng.normal(size=(n, 6)) + 0.7 * common, columns=list("kxabcd"))
    latent = 0.5 * data.k + 0.6 * data.x - 0.7 * data.a + rng.logistic(size=n)
    return data.assign(
        b=data.b * 1e3 + 1e4,
        c=data.c * 1e-3,
        g=rng.choice(["north", "south", "west"], n),
        site=rng.integers(25, size=n),
        count=rng.integers(1, 4, size=n),
        share=rng.uniform(0.3, 3, size=n),
        linear=latent,
        binary=(latent > 0.5).astype(int),
        ordinal=np.digitize(latent, [-1, 0.3, 1.5]),
    )
