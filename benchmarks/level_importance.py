"""Simulate the coverage of the 95% intervals of `importance`, `standardized` and `khb`.

Usage: python benchmarks/level_importance.py [replications] [design ...]
"""

import sys
import warnings

import numpy as np
import pandas as pd

import pseudor2 as pr

DESIGNS = {
    "independent": {"n": 300},
    "weak": {"n": 200, "strength": 0.4},
    "rare": {"n": 1000, "intercept": -4.0},
    "clusters": {"n": 600, "cluster_size": 20},
    "weights": {"n": 500, "weighted": True},
    "eight terms": {"n": 400, "n_noise": 4},
}


def fitted(rng, n, strength=1.0, intercept=0.0, cluster_size=1, weighted=False, n_noise=0):
    """The key a acts partly through b; c is weak, and the factor g is noise."""
    site = np.arange(n) // cluster_size

    def normal():
        return (rng.normal(size=n) + rng.normal(size=site[-1] + 1)[site]) / 2**0.5

    a, c = normal(), normal()
    data = pd.DataFrame({"a": a, "b": 0.5 * a + normal(), "c": c, "g": rng.choice([*"pqrs"], n)})
    noise = {f"e{j}": normal() for j in range(n_noise)}
    error = rng.logistic(size=n) + (normal() if cluster_size > 1 else 0)
    y = intercept + strength * (0.5 * a + 0.8 * data["b"] + 0.3 * c) + error > 0
    data = data.assign(y=y, site=site, w=rng.lognormal(0, 0.6, n), **noise)
    options = {"cluster": "site"} if cluster_size > 1 else {"weights": "w"} if weighted else {}
    return pr.fit(" + ".join(["y ~ a + b + c + g", *noise]), data, **options)


def results(model, **options):
    """Estimates and limits by name."""
    found = {}
    for measure, short in (("mcfadden", "McF"), ("mckelvey_zavoina", "MZ")):
        for row in pr.importance(model, measure, **options).to_frame()[:4].to_dict("records"):
            found[f"{short} share {row['term']}"] = row["share"], row.get("lower"), row.get("upper")
            limits = row.get("general_lower"), row.get("general_upper")
            found[f"{short} value {row['term']}"] = row["general"], *limits
    for scale in ("x", "y", "xy"):
        frame = pr.standardized(model, scale=scale).as_estimates(0.95).frame
        found[f"{scale} b"] = tuple(frame.loc[1, ["estimate", "lower", "upper"]])
    for row in pr.khb(model, "a", "b").to_frame().itertuples():
        found[row.effect] = row.estimate, row.lower, row.upper
        if row.effect == "total":
            reach = (row.upper - row.estimate) * row.se / row.unconditional_se
            found["total, KHB's se"] = row.estimate, row.estimate - reach, row.estimate + reach
    return pd.DataFrame(found, index=["estimate", "lower", "upper"]).T


def coverage(design, replications):
    rng = np.random.default_rng(0)
    truth = results(fitted(rng, **{**design, "n": 400_000, "n_noise": 0}))["estimate"]
    truth[truth.index.str.endswith(" g")] = 0
    each = [results(fitted(rng, **design), ci=0.95, draws=200, rng=i) for i in range(replications)]
    return sum((found["lower"] <= truth) & (truth <= found["upper"]) for found in each) / len(each)


if __name__ == "__main__":
    warnings.simplefilter("ignore", pr.Pseudor2Warning)
    count, names = int((sys.argv[1:] or [200])[0]), sys.argv[2:] or DESIGNS
    print(pd.DataFrame({name: coverage(DESIGNS[name], count) for name in names}).round(3))
