"""How often tests of terms reject a true hypothesis, and pooled R² intervals cover the truth.

python benchmarks/level_terms.py [REPLICATIONS] [SETTING...]
"""

import sys
import warnings

import numpy as np
import pandas as pd
from scipy import special

import pseudor2 as pr

FAMILIES = ("binary", "ordinal", "multinomial")
SETTINGS = ("independent", "clusters", "weights", "rare")
SETTINGS += tuple(f"imputed_{name}" for name in SETTINGS)
MEASURES = ("mcfadden", "nagelkerke", "mckelvey_zavoina")
FORMULA = "y ~ x + z + C(g)"


def draw(family, setting, rng, n=600):
    """Only x matters, and a multinomial outcome's last two categories have equal slopes."""
    n *= 2 if "rare" in setting or "weights" in setting else 1
    site, shared = np.arange(n) // (20 if "clusters" in setting else 1), 0.3

    def normal():
        own = rng.normal(size=n)
        if "clusters" not in setting:
            return own
        return np.sqrt(shared) * rng.normal(size=n)[site] + np.sqrt(1 - shared) * own

    x, z, chance = normal(), normal(), special.ndtr(normal())
    latent = 0.8 * x + special.logit(chance) - 3.5 * ("rare" in setting)
    y = np.digitize(latent, [-0.5, 0.7] if family == "ordinal" else [0])
    if family == "multinomial":
        y *= 1 + (normal() > 0)
    frame = pd.DataFrame({"y": y, "x": x, "z": z, "g": np.digitize(normal(), [-0.4, 0.4])})
    frame["site"] = site
    if "weights" not in setting:
        return frame
    kept = np.where((y > 0) == (z > 0), 0.75, 0.25)  # unweighted, z would seem to matter
    return frame.assign(w=1 / kept)[rng.random(n) < kept]


def impute(frame, rng, m=5):
    """Lose x and z in 30% of rows, more often where y is 0, and draw them given y.

    The imputation model is a Bayesian linear regression on y and g.
    """
    n, copies = len(frame), []
    lost = rng.random(n) < np.where(frame.y > 0, 0.2, 0.4)
    A = np.column_stack([np.eye(3)[frame.y][:, : frame.y.max() + 1], np.eye(3)[frame.g][:, 1:]])
    inverse = np.linalg.inv(A[~lost].T @ A[~lost])
    for _ in range(m):
        values, B, V = {}, A, inverse
        for name in ("x",) if "w" in frame else ("x", "z"):  # the weights depend on z
            column = frame[name].to_numpy().copy()
            beta = V @ B[~lost].T @ column[~lost]
            misses = column[~lost] - B[~lost] @ beta
            sd = np.sqrt(misses @ misses / rng.chisquare(len(misses) - len(beta)))
            beta += sd * np.linalg.cholesky(V) @ rng.normal(size=len(beta))
            column[lost] = B[lost] @ beta + sd * rng.normal(size=lost.sum())
            values[name], B = column, np.column_stack([B, column])
            V = np.linalg.inv(B[~lost].T @ B[~lost])
        copies.append(frame.assign(**values))
    return copies


def fit(family, setting, rng):
    frame, options = draw(family, setting, rng), {"family": family}
    if "clusters" in setting:
        options["cluster"] = "site"
    if "weights" in setting:
        options |= {"weights": "w", "weight_type": "sampling"}
    if "imputed" in setting:
        return pr.pool([pr.fit(FORMULA, copy, **options) for copy in impute(frame, rng)])
    return pr.fit(FORMULA, frame, **options)


def replicate(family, setting, truth, rng):
    try:
        model, found = fit(family, setting, rng), {}
    except pr.ModelError:  # a separated copy cannot be pooled
        return {"refused": 1}
    for test in ("lr", "wald") if model.variance.trusts_model or not model.copies else ("wald",):
        tests = pr.anova(model, test=test, terms=["z", ["z", "C(g)"]]).tests
        found |= {f"{test} {name}": own.p for name, own in tests.items()}
        if family == "multinomial":
            found[f"{test} combine"] = pr.combine_categories(model, test=test)["1, 2"].p
    found = {name: p if np.isnan(p) else float(p < 0.05) for name, p in found.items()}
    if model.copies:
        stats = pr.fitstat(model, measures=MEASURES, ci=0.95, draws=100, rng=rng)
        for name in MEASURES:
            lower, upper = stats.interval(name)
            found[name] = np.mean((lower <= truth[name]) & (truth[name] <= upper))
    return found | {"refused": 0}


def main(replications=400, *settings):
    warnings.simplefilter("ignore", pr.FitWarning)
    rng, rates = np.random.default_rng(0), {}
    for family in FAMILIES:
        for setting in settings or SETTINGS:
            population = draw(family, "rare" if "rare" in setting else "", rng, 300_000)
            truth = pr.fitstat(pr.fit("y ~ x", population, family=family), measures=MEASURES)
            runs = [replicate(family, setting, truth, rng) for _ in range(int(replications))]
            rates[setting, family] = 100 * pd.DataFrame(runs).mean()
    print(pd.DataFrame(rates).T.sort_index().round(1).to_string(na_rep=""))


if __name__ == "__main__":
    main(*sys.argv[1:])
