"""How often the non-nested tests reject at 5%, in designs where their hypothesis is true or false.

Run as ``python benchmarks/level_theories.py TEST [REPLICATIONS] [DESIGN ...]``.
"""

import sys
import warnings

import numpy as np
import pandas as pd
from scipy.stats import logistic, norm

import pseudor2 as pr


def noise(letter, count):
    return " + ".join(f"{letter}{j}" for j in range(count))


# Each design has the true slopes of x1 and x2, and the two models' terms.
OVERLAP = {
    "1 and 10 noise": ((1, 0), "x1 + a0", f"x1 + {noise('b', 10)}"),
    "4 and 4 noise": ((1, 0), f"x1 + {noise('a', 4)}", f"x1 + {noise('b', 4)}"),
    "1 and 1 noise": ((1, 0), "x1 + a0", "x1 + b0"),
}
EQUAL = {
    "equal": ((1, 1), "x1", "x2"),
    "equal and weak": ((0.15, 0.15), "x1", f"x2 + {noise('b', 9)}"),
    "equal dummies": ((1, 1), "I(x1 > 0)", "I(x2 > 0)"),
    "power": ((0.8, 0.3), "x1", "x2"),
}
TRUE_FIRST = {
    "true, 10 noise": ((1, 0), "x1 + x2", f"x1 + {noise('b', 10)}"),
    "true, weak rival": ((1, 0), "x1", f"proxy + {noise('b', 5)}"),
    "power": ((1, 0.3), "x1 + a0", f"x1 + x2 + {noise('b', 4)}"),
}
DESIGNS = {"j": TRUE_FIRST, "vuong": OVERLAP | EQUAL, "clarke": OVERLAP | EQUAL}
SAMPLES = {
    "rows": {},
    "clusters": {"cluster": "g"},
    "weights": {"weights": "w", "weight_type": "sampling"},
    "rare": {},
    "linear": {"family": "linear"},
}


def draw(rng, slopes, sample):
    """1,000 rows: in 40 clusters, with unequal weights, or with about 30 events. Or 100, linear."""
    n = 100 if sample == "linear" else 1000
    g = np.arange(n) // 25
    names = ["x1", "x2", *(f"{letter}{j}" for letter in "ab" for j in range(10))]
    X, error = rng.normal(size=(n, len(names))), rng.normal(size=n)
    if sample == "clusters":
        X = 0.6 * X + 0.8 * rng.normal(size=(40, len(names)))[g]
        error = 0.8 * error + 0.6 * rng.normal(size=40)[g]
    data = pd.DataFrame(X, columns=names)
    y = X[:, :2] @ slopes + 2 * error
    if sample != "linear":
        y = X[:, :2] @ slopes + logistic.ppf(norm.cdf(error)) > (4 if sample == "rare" else 0)
    proxy = 0.3 * X[:, 0] + rng.normal(size=n)
    return data.assign(y=y * 1, g=g, w=rng.lognormal(0, 0.7, n), proxy=proxy)


def rejections(test, design, sample, replications):
    slopes, *terms = DESIGNS[test][design]
    rng, found = np.random.default_rng(1), []
    for _ in range(replications):
        data = draw(rng, slopes, sample)
        models = [pr.fit(f"y ~ {own}", data, **SAMPLES[sample]) for own in terms]
        found.append(pr.nonnested_test(*models, test=test).to_frame()["p"][0])
    return np.mean(np.array(found) < 0.05)


if __name__ == "__main__":
    warnings.simplefilter("ignore", pr.Pseudor2Warning)
    test, replications = sys.argv[1], int(sys.argv[2]) if len(sys.argv) > 2 else 400
    print(f"{test:<18}", *(f"{sample:>9}" for sample in SAMPLES))
    for design in sys.argv[3:] or DESIGNS[test]:
        rates = (rejections(test, design, sample, replications) for sample in SAMPLES)
        print(f"{design:<18}", *(f"{rate:>9.1%}" for rate in rates), flush=True)
