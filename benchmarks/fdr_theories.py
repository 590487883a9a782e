"""The realised false discovery rate of a mixture's 5% lists, with 40 units.

Run as ``python benchmarks/fdr_theories.py [ml | bayes] [REPLICATIONS]``.
"""

import sys
import warnings

import numpy as np
from scipy import special

import pseudor2 as pr

UNITS = 40
DESIGNS = [("linear", 1, 2.0), ("linear", 4, 0.7), ("binary", 10, 1.0), ("binary", 25, 0.6)]
"""The family, the rows of a unit, and each theory's slope."""


def draw(rng, family, size, slope):
    w, g = rng.normal(size=UNITS), np.repeat(np.arange(UNITS), size)
    second = rng.random(UNITS) < special.expit(w - 0.4)
    x1, x2 = rng.normal(size=(2, len(g)))
    eta = slope * np.where(second[g], x2, x1)
    y = rng.normal(eta) if family == "linear" else (rng.logistic(eta) > 0) * 1
    return {"y": y, "x1": x1, "x2": x2, "g": g, "w": w[g]}, np.column_stack([~second, second])


def tally(design, replications, **options):
    """False and all entries (replications, 2) of the default lists and of the authors' rule."""
    rng, found = np.random.default_rng(7), []
    options |= {"family": design[0], "groups": "g", "mixing": "~ w", "starts": 8, "rng": 0}
    for _ in range(replications):
        data, truth = draw(rng, *design)
        try:
            mix = pr.fit_mixture({"a": "y ~ x1", "b": "y ~ x2"}, data, **options)
        except pr.ModelError:
            continue
        lists = np.array([mix.consistent(exclusive=own).members for own in (True, False)])
        found.append([(lists & ~truth).sum(axis=(1, 2)), lists.sum(axis=(1, 2))])
    return np.swapaxes(found, 0, 1)


if __name__ == "__main__":
    warnings.simplefilter("ignore", pr.Pseudor2Warning)
    method = sys.argv[1] if len(sys.argv) > 1 else "ml"
    replications = int(sys.argv[2]) if len(sys.argv) > 2 else 200
    short = {"draws": 100, "warmup": 50} if method == "bayes" else {}
    for design in DESIGNS:
        false, listed = tally(design, replications, method=method, **short)
        rate = false.sum(axis=0) / listed.sum(axis=0)
        error = np.linalg.norm(false - rate * listed, axis=0) / listed.sum(axis=0)
        print(
            f"{design}: {rate[0]:.1%} (± {error[0]:.1%}) of {listed[:, 0].mean():.0f} listed; "
            f"authors' rule {rate[1]:.1%} of {listed[:, 1].mean():.0f}; {len(false)} fits",
            flush=True,
        )
