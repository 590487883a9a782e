"""How often the further families' 95% intervals cover the truth.

Run it as ``python benchmarks/level_families.py [REPLICATIONS]``. It reports the interval of a
slope and that of McFadden's R², whose truth is taken from a very large sample.
"""

import sys
import warnings

import numpy as np
import pandas as pd

import pseudor2 as pr

UNITS, CLUSTERS, SLOPE = 400, 40, 0.6
CHOICE = {"family": "conditional", "groups": "unit", "alternative": "mode"}
MODELS = {
    "nonparallel": ("rank", {"family": "ordinal", "nonparallel": "~ z"}),
    "scale": ("rank", {"family": "ordinal", "scale": "~ z"}),
    "continuation": ("stage", {"family": "continuation_ratio"}),
    "tobit": ("hours", {"family": "tobit", "left": 0}),
    "inflation": ("visits", {"family": "negative_binomial", "inflation": "~ z"}),
    "matched": ("case", {"family": "conditional", "groups": "unit"}),
    "matched, rare": ("rare", {"family": "conditional", "groups": "unit"}),
    "choice": ("chosen", CHOICE),
    "nested": ("chosen", CHOICE | {"nests": {"a": [0, 1], "b": [2, 3]}, "shared_lambda": True}),
}
DESIGNS = {"independent": {}, "weights": {"weights": "w"}, "clusters": {"cluster": "cluster"}}


def simulated(units, size, rng):
    n, unit = units * size, np.repeat(np.arange(units), size)
    x, z, own = rng.normal(size=n), rng.integers(2, size=n), rng.normal(size=units)[unit]
    eta, error = SLOPE * x, rng.logistic(size=(2, n))
    utility = (eta + rng.gumbel(size=n)).reshape(units, size)
    counts = rng.poisson(np.exp(1 + eta) * rng.gamma(3, 1 / 3, n))
    outcomes = {
        "rank": np.digitize(eta + error[0], [-1, 1]),
        "stage": (eta + error > 0).cumprod(axis=0).sum(axis=0),
        "hours": np.maximum(eta + rng.normal(size=n), 0),
        "visits": counts * (error[0] > z - 1),
        "case": eta + own + error[0] > 0,
        "rare": eta + own + error[0] > 3,
        "chosen": (utility == utility.max(axis=1, keepdims=True)).ravel(),
    }
    design = {"cluster": unit % CLUSTERS, "w": rng.uniform(0.3, 3, units)[unit]}
    return pd.DataFrame(
        {"x": x, "z": z, "unit": unit, "mode": np.arange(n) % size, **design, **outcomes}
    )


def coverage(outcome, options, replications, rng):
    size = 4 if "groups" in options else 1
    name = "mckelvey_zavoina" if options["family"] == "tobit" else "mcfadden"
    truth = pr.fitstat(pr.fit(f"{outcome} ~ x", simulated(100_000, size, rng), **options))[name]
    for design, more in DESIGNS.items():
        hits = []
        for _ in range(replications):
            model = pr.fit(f"{outcome} ~ x", simulated(UNITS, size, rng), **options, **more)
            slope = model.to_frame().query("term == 'x'").iloc[0]
            low, high = pr.fitstat(model, measures=name, ci=0.95, draws=100, rng=rng).interval(name)
            hits.append([slope.lower < SLOPE < slope.upper, low <= truth <= high])
        yield design, *np.mean(hits, axis=0)


if __name__ == "__main__":
    warnings.simplefilter("ignore", pr.Pseudor2Warning)
    replications, rng = int(sys.argv[1]) if sys.argv[1:] else 1000, np.random.default_rng(0)
    for title, (outcome, options) in MODELS.items():
        for design, slope, share in coverage(outcome, options, replications, rng):
            print(f"{title:14} {design:12} slope {slope:.3f}  R² {share:.3f}", flush=True)
