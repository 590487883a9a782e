"""How often 95% intervals for one group of a maximum-likelihood multilevel fit cover.

Run as ``python benchmarks/level_group_effects.py [replications]``. Each sample has 30 groups of 12
rows, and ten of its groups are checked.
"""

import sys
import warnings

import numpy as np
import pandas as pd
from scipy import special

import pseudor2 as pr


def one_sample(rng, family):
    """The shares of the groups whose expected value, and whose slope, are covered."""
    g, x, levels = np.arange(360) % 30, rng.normal(size=360), rng.normal(0, 0.8, 30)
    if family == "binary":
        formula, truth = "y ~ x + (1 | g)", special.expit(levels)
        y, slopes = rng.random(360) < special.expit(levels[g] + 0.7 * x), 0.7 * truth * (1 - truth)
    else:
        formula, truth, slopes = "y ~ x + (1 + x | g)", levels, rng.normal(0.7, 0.4, 30)
        y = levels[g] + slopes[g] * x + rng.normal(size=360)
    data, at = pd.DataFrame({"y": y, "x": x, "g": g}), {"x": 0.0, "g": range(10)}
    model = pr.fit_multilevel(formula, data, family=family, method="ml")
    results = {
        "expected": (pr.simulate(model, rng=rng).expected(at), truth[:10]),
        "slope": (pr.marginal_effects(model, variables="x", at=at), slopes[:10]),
    }
    frames = {name: own.to_frame().assign(truth=true) for name, (own, true) in results.items()}
    return {name: f["truth"].between(f["lower"], f["upper"]).mean() for name, f in frames.items()}


if __name__ == "__main__":
    warnings.simplefilter("ignore", pr.Pseudor2Warning)
    count, rng = int(sys.argv[1]) if len(sys.argv) > 1 else 200, np.random.default_rng(0)
    print(f"Percent of {count:,} samples")
    for family in ("linear", "binary"):
        rates = pd.DataFrame([one_sample(rng, family) for _ in range(count)]).mean()
        print(family, (100 * rates).round(1).to_dict(), flush=True)
