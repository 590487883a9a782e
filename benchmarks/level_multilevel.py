"""How often the default 95% intervals of maximum-likelihood multilevel fits hold the truth.

python benchmarks/level_multilevel.py [REPLICATIONS [DESIGN...]]
"""

import sys
import warnings
from collections import defaultdict
from dataclasses import dataclass

import numpy as np
import pandas as pd

import pseudor2 as pr

SHARES = ["icc", "r2_marginal", "r2_conditional"]


@dataclass
class Design:
    """`level` is a group-level predictor. The second set of groups, h, is crossed or holds g."""

    groups: int
    size: int
    sd: float
    family: str = "binary"
    intercept: float = 0.0
    effects: tuple = (0.5, 0.5)
    second: int = 0
    nested: bool = False
    slope_sd: float = 0.0
    noise: int = 0


DESIGNS = {
    "eight": Design(8, 30, 1.0),
    "eight_weak": Design(8, 30, 0.4, effects=(0.5, 0.0)),
    "eight_large": Design(8, 200, 0.7),
    "eight_rare": Design(8, 150, 0.7, intercept=-3),
    "eight_linear": Design(8, 20, 0.7, "linear"),
    "eight_ordinal": Design(8, 30, 1.0, "ordinal"),
    "five": Design(5, 40, 1.0),
    "pairs": Design(500, 2, 1.5),
    "noise": Design(30, 12, 0.8, effects=(0.2, 0.0), noise=10),
    "slopes": Design(12, 40, 0.8, slope_sd=0.6),
    "nested": Design(200, 2, 1.5, second=10, nested=True),
    "crossed": Design(400, 3, 1.5, second=12),
}


def replicate(d, rng):
    """Whether each interval of one data set covers, and the estimated SD."""
    g = np.repeat(np.arange(d.groups), d.size)
    data = pd.DataFrame(
        {"g": g, "x": rng.normal(size=len(g)), "level": rng.normal(size=d.groups)[g]}
    )
    fixed = d.intercept + data[["x", "level"]].to_numpy() @ d.effects
    eta = fixed + d.sd * rng.normal(size=d.groups)[g]
    truth, U, terms = (
        {"x": d.effects[0], "level": d.effects[1], "sd_intercept": d.sd},
        d.sd**2,
        "(1 | g)",
    )
    if d.slope_sd:
        eta += d.slope_sd * rng.normal(size=d.groups)[g] * data["x"].to_numpy()
        truth |= {"sd_slope": d.slope_sd, "correlation": 0.0}
        U, terms = U + d.slope_sd**2 * np.mean(data["x"] ** 2), "(x | g)"
    if d.second:
        data["h"] = g % d.second if d.nested else rng.integers(d.second, size=len(g))
        eta += 0.8 * rng.normal(size=d.second)[data["h"]]
        truth |= {"sd_intercept_g": truth.pop("sd_intercept"), "sd_intercept_h": 0.8}
        U, terms = U + 0.8**2, "(1 | g) + (1 | h)"
    for j in range(d.noise):
        data[f"z{j}"], terms = rng.normal(size=len(g)), f"z{j} + {terms}"
    if d.family == "linear":
        data["y"], s = eta + rng.normal(size=len(g)), 1.0
        truth["sigma"] = 1.0
    else:
        cuts = [-1, 0, 1] if d.family == "ordinal" else [0]
        data["y"], s = np.digitize(eta + rng.logistic(size=len(g)), cuts), np.pi**2 / 3
    model = pr.fit_multilevel(f"y ~ x + level + {terms}", data, family=d.family, method="ml")
    frame, stats = model.to_frame().set_index("term"), pr.fitstat(model, measures=SHARES, ci=0.95)
    V = fixed.var()
    limits = {term: frame.loc[term, ["lower", "upper"]] for term in truth}
    limits |= {name: stats.interval(name) for name in SHARES}
    truth |= dict(zip(SHARES, [U / (U + s), V / (V + U + s), (V + U) / (V + U + s)], strict=True))
    found = {name: low <= truth[name] <= high for name, (low, high) in limits.items()}
    return found | {"mean SD": model.params.filter(like="sd_intercept").iloc[0]}


def main(replications=300, *names):
    warnings.simplefilter("ignore", pr.FitWarning)
    for name in names or DESIGNS:
        rng, found = np.random.default_rng(0), defaultdict(list)
        for _ in range(int(replications)):
            try:
                for key, value in replicate(DESIGNS[name], rng).items():
                    found[key].append(value)
            except pr.ModelError:
                found["refused"].append(1)
        refused = len(found.pop("refused", []))
        rates = ", ".join(f"{key} {np.mean(values):.3f}" for key, values in found.items())
        print(f"{name}: {rates}; {refused} refused", flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
