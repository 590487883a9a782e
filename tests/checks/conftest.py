import numpy as np
import pandas as pd
import pytest


@pytest.fixture(scope="module")
def data():
    """Outcomes that follow `x + z + f`, and `bent`, which also has the square of x."""
    rng, n = np.random.default_rng(3), 900
    frame = pd.DataFrame(
        {
            "x": rng.normal(size=n),
            "z": rng.uniform(1, 5, n),
            "f": rng.choice(list("abc"), n),
            "g": np.arange(n) % 30,
            "k": rng.integers(1, 4, n),
            "w": rng.uniform(0.5, 3, n),
        },
        index=[f"case {i}" for i in range(n)],
    )
    eta = 0.7 * frame.x + 0.3 * (frame.z - 3) + 0.4 * (frame.f == "b")
    latent = eta + rng.logistic(size=n)
    utilities = np.stack([0 * eta, eta, -0.5 * frame.x]) + rng.gumbel(size=(3, n))
    return frame.assign(
        binary=(latent > 0) * 1,
        ordinal=np.digitize(latent, [-1, 0, 1]),
        multinomial=utilities.argmax(axis=0),
        poisson=rng.poisson(np.exp(eta / 2)),
        negative_binomial=rng.poisson(np.exp(eta / 2 + 1) * rng.gamma(2, 0.5, n)),
        linear=eta + rng.normal(size=n),
        bent=(latent + 0.6 * frame.x**2 > 0.5) * 1,
    )
