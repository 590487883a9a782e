"""How often 95% intervals for the groups of a maximum-likelihood multilevel fit cover.

Run as ``python benchmarks/level_group_effects.py [replications]``. For single groups, each sample
has 30 groups of 12 rows, and ten of them are checked. Averages are checked in many small groups.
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


def averages(rng, n_groups, size):
    """Whether a mean probability and an average slope are covered, and the estimates' errors."""
    g, x = np.arange(n_groups).repeat(size), rng.normal(size=n_groups * size)
    levels = rng.normal(-1, 2, n_groups)[g]
    chances = special.expit(levels + x)
    data = pd.DataFrame({"y": rng.random(len(g)) < chances, "x": x, "g": g})
    model = pr.fit_multilevel("y ~ x + (1 | g)", data, method="ml")
    results = {
        "expected": (pr.simulate(model, draws=400, rng=rng).expected({"x": -1}), levels - 1),
        "slope": (pr.marginal_effects(model), None),
    }
    found = {}
    for name, (result, eta) in results.items():
        row = result.to_frame().iloc[0]
        truth = np.mean(chances * (1 - chances) if eta is None else special.expit(eta))
        found[name] = row["lower"] < truth < row["upper"]
        found[f"{name} bias"] = row["estimate"] / truth - 1
    return found


if __name__ == "__main__":
    warnings.simplefilter("ignore", pr.Pseudor2Warning)
    count, rng = int(sys.argv[1]) if len(sys.argv) > 1 else 200, np.random.default_rng(0)
    print(f"Percent of {count:,} samples")
    for family in ("linear", "binary"):
        rates = pd.DataFrame([one_sample(rng, family) for _ in range(count)]).mean()
        print(family, (100 * rates).round(1).to_dict(), flush=True)
    for shape in ((500, 2), (200, 5)):
        rates = pd.DataFrame([averages(rng, *shape) for _ in range(count)]).mean()
        print("{} groups of {}".format(*shape), (100 * rates).round(1).to_dict(), flush=True)
