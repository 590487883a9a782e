"""How often the tests of marginal effects reject a true null at 5%, and their intervals miss.

Run as ``python benchmarks/level_effects.py [replications]``. In every design z and the factor g
have no effect, and the slope of x is the same in groups that are assigned at random.
"""

import sys
import warnings

import numpy as np
import pandas as pd
from scipy import special

import pseudor2 as pr

DESIGNS = {
    "independent": {"n": 400},
    "40 clusters": {"n": 800, "clusters": 40},
    "10 clusters": {"n": 400, "clusters": 10},
    "sampling weights": {"n": 800, "weighted": True},
    "rare events (about 35)": {"n": 1200, "intercept": -3.8},
}


def one_sample(rng, n, clusters=0, weighted=False, intercept=-0.5):
    """Whether each test rejects, and whether the interval for the slope of x misses it."""
    firm = np.arange(n) % max(clusters, 1)
    shared = rng.normal(size=(2, max(clusters, 1)))[:, firm] * (0.5 if clusters else 0)
    own = np.sqrt(0.75) if clusters else 1
    x, z = rng.normal(size=n), shared[0] + own * rng.normal(size=n)
    chance = special.expit(intercept + 0.7 * x)
    y = special.ndtr(shared[1] + own * rng.normal(size=n)) < chance
    groups = {"g": rng.choice(["a", "b"], n, p=[0.7, 0.3]), "third": rng.integers(3, size=n)}
    data = pd.DataFrame({"y": y, "x": x, "z": z, "firm": firm, **groups})
    weights = rng.lognormal(0, 0.6, n) if weighted else np.ones(n)
    options = {"cluster": "firm"} if clusters else {}
    options |= {"weights": weights, "weight_type": "sampling"} if weighted else {}
    frame = pr.marginal_effects(pr.fit("y ~ x + z + g", data, **options)).to_frame()
    truth = np.average(0.7 * chance * (1 - chance), weights=weights)
    crossed = pr.fit("y ~ x * C(third)", data, **options)
    gap = (
        pr.marginal_effects(crossed, variables="x", at={"third": [0, 1, 2]}).test_equal().to_frame()
    )
    apart = pr.marginal_effects(crossed, variables="x", by="third").test_equal().to_frame()
    return {
        "slope of z": frame["p"][1] < 0.05,
        "contrast of g": frame["p"][2] < 0.05,
        "equal, at=": gap["p"][0] < 0.05,
        "equal, by=": apart["p"][0] < 0.05,
        "interval of x": not frame["lower"][0] < truth < frame["upper"][0],
    }


if __name__ == "__main__":
    warnings.simplefilter("ignore", pr.Pseudor2Warning)
    count, rng = int(sys.argv[1]) if len(sys.argv) > 1 else 1000, np.random.default_rng(0)
    rates = {
        name: pd.DataFrame([one_sample(rng, **design) for _ in range(count)]).mean()
        for name, design in DESIGNS.items()
    }
    print(f"Percent of {count:,} samples\n{(100 * pd.DataFrame(rates).T).round(1).to_string()}")
