from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest

import pseudor2 as pr


@pytest.fixture(scope="session")
def chamber():
    """A simulated chamber with absences, one unanimous vote and one member with two votes."""
    n, m, rng = 25, 50, np.random.default_rng(0)
    names = [f"m{i:02}" for i in range(n)]
    parties = pd.Series(np.where(np.arange(n) < 0.4 * n, "D", "R"), names)
    x = np.where(parties == "R", 0.7, -0.9) + 0.5 * rng.normal(size=n)
    discrimination = rng.uniform(1.5, 3.5, m) * rng.choice([-1, 1], m)
    yea = discrimination * (x[:, None] - rng.uniform(-0.8, 0.8, m)) > rng.normal(size=(n, m))
    votes = pd.DataFrame(yea * 1.0, names, [f"v{j:02}" for j in range(m)])
    votes = votes.mask(rng.random((n, m)) < 0.05).assign(v00=1.0)
    votes.iloc[-1, 3:] = np.nan
    return SimpleNamespace(votes=votes, parties=parties, x=x)


@pytest.fixture(scope="session")
def scale(chamber):
    options = {"parties": chamber.parties, "positive": "R", "draws": 200, "rng": 0}
    return pr.fit_ideal_points(chamber.votes, **options)
