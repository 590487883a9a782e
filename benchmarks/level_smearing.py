"""How often 95% intervals for a logged outcome cover, under errors of several shapes.

Run as ``python benchmarks/level_smearing.py [replications] [part of a design's name]``.
"""

import sys

import numpy as np
import pandas as pd
from scipy import special, stats

import pseudor2 as pr

LAWS = {  # all but the second have an SD of 0.6
    "normal": stats.norm(0, 0.6),
    "left-skewed": stats.loggamma(1),  # the outcome is exponential
    "right-skewed": stats.gamma(4, scale=0.3),
    "heavy-tailed": stats.laplace(0, 0.6 / np.sqrt(2)),
}
DESIGNS = {
    "50 rows": {"n": 50},
    "200 rows": {"n": 200},
    "2,000 rows": {"n": 2000},
    "40 clusters": {"n": 800, "clusters": 40},
    "sampling weights": {"n": 800, "weighted": True},
    "unequal SDs": {"n": 1000, "narrowed": 0.5},
    "an SD that grows with x": {"n": 500, "growth": 0.25},
}


def moments(law):
    """The mean of exp(error), and its slope in the errors' log SD."""
    ends, centre = {"lb": law.ppf(1e-15), "ub": law.isf(1e-15)}, law.mean()
    return law.expect(np.exp, **ends), law.expect(lambda e: (e - centre) * np.exp(e), **ends)


def one_sample(rng, law, mean, by_sd, n, clusters=0, weighted=False, narrowed=1.0, growth=0.0):
    """Whether each interval covers. Rows with t = 0 have their errors `narrowed`.

    `growth` is the slope of the errors' log SD in x, which then has a long right tail.
    """
    x, t, firm = rng.normal(size=n), np.arange(n) % 2, np.arange(n) // 2 % max(clusters, 1)
    x = np.expm1(x / 2) * 2 if growth else x
    normal = rng.normal(size=n)
    if clusters:
        normal = np.sqrt(0.8) * normal + np.sqrt(0.2) * rng.normal(size=clusters)[firm]
    errors = law.ppf(special.ndtr(normal)) * np.where(t, 1, narrowed)
    errors += (errors - law.mean()) * np.expm1(growth * np.tanh(x / 3) * 3)
    data = pd.DataFrame({"v": np.exp(0.3 * x + 0.5 * t + errors), "x": x, "t": t, "firm": firm})
    options = {"cluster": "firm"} if clusters else {}
    if weighted:
        options = {"weights": rng.lognormal(0, 0.6, n), "weight_type": "sampling"}
    model, at = pr.fit("np.log(v) ~ x + t", data, family="linear", **options), {"x": 0, "t": 1}
    sim, ninth = pr.simulate(model, rng=rng), np.exp(0.5 + law.ppf(0.9))
    slope = pr.marginal_effects(model, variables="x", at=at).to_frame()
    low, high = np.log(sim.predicted(at).interval()[:, 0]) - 0.5
    limits = {
        "expected": (sim.expected(at).interval()[:, 0], np.exp(0.5) * mean),
        "slope": (slope.loc[0, ["lower", "upper"]], np.exp(0.5) * (0.3 * mean + growth * by_sd)),
        "median": (sim.quantile(at).interval()[:, 0], np.exp(0.5 + law.median())),
        "ninth decile": (sim.quantile(at, q=0.9).interval()[:, 0], ninth),
        "probability": (sim.probability(at, above=ninth).interval()[:, 0], 0.1),
    }
    covers = {name: lower < truth < upper for name, ((lower, upper), truth) in limits.items()}
    return covers | {"predicted": law.cdf(high) - law.cdf(low)}


if __name__ == "__main__":
    count, rng = int(sys.argv[1]) if len(sys.argv) > 1 else 1000, np.random.default_rng(0)
    print(f"Percent of {count:,} samples")
    for name, design in DESIGNS.items():
        for shape, law in LAWS.items() if "".join(sys.argv[2:]) in name else ():
            means = moments(law)
            samples = [one_sample(rng, law, *means, **design) for _ in range(count)]
            rates = (100 * pd.DataFrame(samples).mean()).round(1).to_dict()
            print(f"{name}, {shape}", rates, flush=True)
