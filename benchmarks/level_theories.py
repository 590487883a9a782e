"""How often the non-nested tests reject at 5%, in designs where their hypothesis is true or false.

Run as ``python benchmarks/level_theories.py TEST [REPLICATIONS] [DESIGN or SAMPLE ...]``.
"""

import re
import sys
import warnings
from contextlib import suppress

import numpy as np
import pandas as pd
from scipy.stats import logistic, norm, poisson

import pseudor2 as pr


def noise(letter, count):
    return " + ".join(f"{letter}{j}" for j in range(count))


# Each design has the true slopes of x1 and x2, and the two models' terms.
OVERLAP = {
    "1 and 10 noise": ((1, 0), "x1 + a0", f"x1 + {noise('b', 10)}"),
    "4 and 4 noise": ((1, 0), f"x1 + {noise('a', 4)}", f"x1 + {noise('b', 4)}"),
    "1 and 1 noise": ((1, 0), "x1 + a0", "x1 + b0"),
    "noise and a factor": ((1, 0), "x1 + a0", "x1 + C(level)"),
}
EQUAL = {
    "equal": ((1, 1), "x1", "x2"),
    "equal and weak": ((0.15, 0.15), "x1", f"x2 + {noise('b', 9)}"),
    "equal and faint": ((0.12, 0.12), "x1", "x2"),
    "equal dummies": ((1, 1), "I(x1 > 0)", "I(x2 > 0)"),
    "power": ((0.8, 0.3), "x1", "x2"),
}
TRUE_FIRST = {
    "true, 10 noise": ((1, 0), "x1 + x2", f"x1 + {noise('b', 10)}"),
    "true, large model": ((1, 0), f"x1 + {noise('a', 5)}", "x1 + b0 + b1"),
    "true, weak rival": ((1, 0), "x1", f"proxy + {noise('b', 5)}"),
    "true, factor": ((1, 0), "x1 + x2", "x1 + C(level)"),
    "true, factor alone": ((1, 0), "x1", "proxy + C(level)"),
    "true, rare dummy": ((1, 0), "x1 + x2", "x1 + I(level == 0)"),
    "power": ((1, 0.3), "x1 + a0", f"x1 + x2 + {noise('b', 4)}"),
    "power, factor": ((1, 0.5), "x1 + a0", "x1 + C(band)"),
}
DESIGNS = {"j": TRUE_FIRST, "vuong": OVERLAP | EQUAL, "clarke": OVERLAP | EQUAL}

CLUSTERED, WEIGHTED = {"cluster": "g"}, {"weights": "w", "weight_type": "sampling"}
# Each sample has the arguments of `draw`, and those of `pr.fit`.
SAMPLES = {
    "rows": ({}, {}),
    "clusters": ({"clusters": 40}, CLUSTERED),
    "few": ({"clusters": 12}, CLUSTERED),
    "unequal": ({"clusters": 40, "spread": 0.8}, CLUSTERED),
    "weights": ({}, WEIGHTED),
    "counts": ({"weights": "counts"}, {"weights": "w", "weight_type": "frequency"}),
    "rare": ({"cut": 4}, {}),
    "rare+w": ({"cut": 3.5}, WEIGHTED),
    "rare+cl": ({"cut": 3.5, "clusters": 40}, CLUSTERED),
    "strata": ({"clusters": 40}, {"survey": pr.Survey(strata="pair", clusters="g", weights="w")}),
    "survey": ({"cut": 3.5}, {"survey": pr.Survey(weights="w")}),
    "by case": ({"cut": 4.5, "n": 4000, "weights": "by case"}, WEIGHTED),
    "linear": ({"n": 100, "outcome": "linear"}, {"family": "linear"}),
    "uneven": ({"n": 200, "outcome": "uneven"}, {"family": "linear", "cov_type": "robust"}),
    "poisson": ({"outcome": "poisson"}, {"family": "poisson", **WEIGHTED}),
}


def draw(rng, slopes, n=1000, cut=0, outcome="binary", clusters=0, spread=0, weights="unequal"):
    """One sample. A `cut` of 4 leaves about 30 events, and one of 3.5 about 45.

    `spread` is that of the clusters' log sizes. An "uneven" outcome is linear with unequal
    variances, and a "poisson" one is overdispersed, with about 60 events. Weights "by case" keep
    every event and a quarter of the other rows. For "counts" the predictors are coarse.
    """
    names = ["x1", "x2", *(f"{letter}{j}" for letter in "ab" for j in range(10))]
    X, error = rng.normal(size=(n, len(names))), rng.normal(size=n)
    g = np.arange(n) * clusters // n
    if spread:
        sizes = rng.lognormal(0, spread, clusters)
        g = rng.choice(clusters, n, p=sizes / sizes.sum())
    if clusters:
        X = 0.6 * X + 0.8 * rng.normal(size=(clusters, len(names)))[g]
        error = 0.8 * error + 0.6 * rng.normal(size=clusters)[g]
    coarsen = np.sign if weights == "counts" else np.asarray
    band, X = (15 * norm.cdf(X[:, 1])).astype(int), coarsen(X)
    eta, level = X[:, :2] @ slopes, rng.integers(15, size=n)
    if outcome == "binary":
        y = eta + logistic.ppf(norm.cdf(error)) > cut
    elif outcome == "poisson":
        y = poisson.ppf(norm.cdf(error), np.exp(eta - 3.3) * rng.gamma(2, 0.5, n))
    else:
        y = eta + 2 * error * (np.exp(X[:, 12] / 2) if outcome == "uneven" else 1)
    w, proxy = rng.lognormal(0, 0.7, n), coarsen(0.3 * X[:, 0] + rng.normal(size=n))
    data = pd.DataFrame(X, columns=names)
    data = data.assign(y=y * 1, g=g, pair=g // 2, w=w, proxy=proxy, level=level, band=band)
    if weights == "by case":
        return data.assign(w=4.0 - 3 * y)[y | (rng.random(n) < 0.25)]
    return data


def pairs(test, design, sample, replications):
    """The two fitted models, for each of so many samples."""
    (slopes, *terms), (shape, options) = DESIGNS[test][design], SAMPLES[sample]
    rng, used = np.random.default_rng(1), {"y", *re.findall(r"\w+", " ".join(terms))}
    for _ in range(replications):
        data = draw(rng, slopes, **shape)
        if shape.get("weights") == "counts":
            data = data.filter(sorted(used)).value_counts().reset_index(name="w")
        yield [pr.fit(f"y ~ {own}", data, **options) for own in terms]


def rejections(test, *arguments):
    found = []
    for models in pairs(test, *arguments):
        with suppress(pr.ModelError):  # a rare dummy can be missing, which nests the models
            found.append(pr.nonnested_test(*models, test=test).to_frame()["p"][0])
    return np.mean(np.array(found) < 0.05)


if __name__ == "__main__":
    warnings.simplefilter("ignore", pr.Pseudor2Warning)
    test, replications = sys.argv[1], int(sys.argv[2]) if len(sys.argv) > 2 else 400
    designs, samples = (
        [name for name in names if name in sys.argv[3:]] or names
        for names in (DESIGNS[test], SAMPLES)
    )
    print(f"{test:<18}", *(f"{sample:>8}" for sample in samples))
    for design in designs:
        rates = (rejections(test, design, sample, replications) for sample in samples)
        print(f"{design:<18}", *(f"{rate:>8.1%}" for rate in rates), flush=True)
