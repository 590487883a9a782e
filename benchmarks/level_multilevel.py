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
    """`level` is a group-level predictor. The second set of groups, h, is crossed or holds g.

    A slope varies between the groups that `slopes` names.
    """

    groups: int
    size: int
    sd: float
    family: str = "binary"
    intercept: float = 0.0
    effects: tuple = (0.5, 0.5)
    second: int = 0
    second_sd: float = 0.8
    nested: bool = False
    slopes: str = "g"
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
    "sparse": Design(225, 2, 1.5, second=150, second_sd=1.5),
    "sparse_fives": Design(100, 5, 2.0, second=100, second_sd=2.0),
    "sparse_rare": Design(200, 4, 1.5, intercept=-3, second=160, second_sd=1.0),
    "sparse_ordinal": Design(150, 2, 2.0, "ordinal", second=100, second_sd=1.5),
    "outer_slopes": Design(300, 2, 1.5, second=75, nested=True, slopes="h", slope_sd=0.8),
}


def replicate(d, rng):
    """Whether each interval of one data set covers, and each estimate over its truth."""
    g = np.repeat(np.arange(d.groups), d.size)
    data = pd.DataFrame(
        {"g": g, "x": rng.normal(size=len(g)), "level": rng.normal(size=d.groups)[g]}
    )
    fixed = d.intercept + data[["x", "level"]].to_numpy() @ d.effects
    eta = fixed + d.sd * rng.normal(size=d.groups)[g]
    sds = {"g": d.sd}
    if d.second:
        data["h"] = g % d.second if d.nested else rng.permutation(len(g)) % d.second
        eta += d.second_sd * rng.normal(size=d.second)[data["h"]]
        sds["h"] = d.second_sd
    ending = {name: f"_{name}" if d.second else "" for name in sds}
    truth = {"x": d.effects[0], "level": d.effects[1]}
    truth |= {f"sd_intercept{ending[name]}": sd for name, sd in sds.items()}
    U, terms = sum(sd**2 for sd in sds.values()), " + ".join(f"(1 | {name})" for name in sds)
    if d.slope_sd:
        codes, end = data[d.slopes].to_numpy(), ending[d.slopes]
        eta += d.slope_sd * rng.normal(size=codes.max() + 1)[codes] * data["x"].to_numpy()
        truth |= {f"sd_x{end}" if end else "sd_slope": d.slope_sd}
        truth |= {f"correlation_intercept_x{end}" if end else "correlation": 0.0}
        U += d.slope_sd**2 * np.mean(data["x"] ** 2)
        terms = terms.replace(f"1 | {d.slopes}", f"x | {d.slopes}")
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
    ratios = {f"{term}/truth": model.params[term] / true for term, true in truth.items() if true}
    limits = {term: frame.loc[term, ["lower", "upper"]] for term in truth}
    limits |= {name: stats.interval(name) for name in SHARES}
    truth |= dict(zip(SHARES, [U / (U + s), V / (V + U + s), (V + U) / (V + U + s)], strict=True))
    found = {name: low <= truth[name] <= high for name, (low, high) in limits.items()}
    return found | ratios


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
