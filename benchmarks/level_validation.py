"""How often the tests of calibration and of areas reject a true hypothesis, and intervals cover.

Run as ``python benchmarks/level_validation.py [replications] [design ...]``.
"""

import sys
import warnings

import numpy as np
import pandas as pd
from scipy import special

import pseudor2 as pr
from pseudor2.inference.discrimination import delong

FORMULA = "y ~ a + b"
DESIGNS = {  # the rows, the correlation within clusters, the cut-points, and the options of the fit
    "independent": (600, 0, [0], {}),
    "rare": (2000, 0, [3.3], {}),
    "weights": (1000, 0, [0], {"weights": "w"}),
    "clusters": (1000, 0.3, [0], {"cluster": "g"}),
    "rare-clusters": (2000, 0.3, [3.3], {"cluster": "g"}),
    "survey": (1000, 0.3, [0], {"survey": pr.Survey(weights="w", strata="s", clusters="g")}),
    "ordinal": (1000, 0.3, [-1, 0.5], {"cluster": "g", "family": "ordinal"}),
    "multinomial": (1000, 0.3, [0, 0], {"cluster": "g", "family": "multinomial"}),
}


def draw(rng, n, rho, cuts, options):
    """Forty clusters in twenty strata, with errors tied by a copula that keeps the model right."""
    g = np.arange(n) * 40 // n
    a, b = np.sqrt(rho) * rng.normal(size=(2, 40))[:, g] + np.sqrt(1 - rho) * rng.normal(
        size=(2, n)
    )
    u = special.ndtr(np.sqrt(rho) * rng.normal(size=40)[g] + np.sqrt(1 - rho) * rng.normal(size=n))
    if options.get("family") == "multinomial":
        p = special.softmax([0 * a, 0.7 * a, 0.7 * b], axis=0)
        y = (u > p.cumsum(axis=0)[:-1]).sum(axis=0)
    else:
        y = np.digitize(0.7 * (a + b) + special.logit(u), cuts)
    w = np.exp(0.5 * rng.normal(size=n))
    return pd.DataFrame({"y": y, "a": a, "b": b, "g": g, "s": g // 2, "w": w})


def rates(design, replications):
    rng, (n, rho, cuts, options), rows = np.random.default_rng(0), DESIGNS[design], []
    large = draw(rng, 200_000, 0, cuts, options)
    truth = pr.fit(FORMULA, large, family=options.get("family", "binary"))
    for _ in range(replications):
        data = draw(rng, n, rho, cuts, options)
        own = pr.calibration(pr.fit(FORMULA, data, **options))
        row = {"HL": own.hosmer_lemeshow.p < 0.05, "z": np.ravel(own.spiegelhalter["p"])[0] < 0.05}
        if len(cuts) == 1:
            given = {"weights": data.w} if design in ("weights", "survey") else {}
            units = {"new_data": True, "cluster": data.g if rho else None}
            right, first, second = (
                pr.from_predictions(data.y, special.expit(eta - cuts[0]), **given)
                for eta in (0.7 * (data.a + data.b), data.a, data.b)
            )
            new, area = pr.calibration(right, **units), delong(right, **units).areas.iloc[0]
            slope = new.lines.iloc[1]
            row |= {
                "HL, new": new.hosmer_lemeshow.p < 0.05,
                "z, new": new.spiegelhalter.p < 0.05,
                "DeLong": delong(first, second, **units).differences.p.iloc[0] < 0.05,
                "slope covers": slope.lower < 1 < slope.upper,
                "lower": area.lower,
                "upper": area.upper,
            }
        rows.append(row)
    found = pd.DataFrame(rows)
    if len(cuts) == 1:
        auc = pr.fitstat(truth, measures="auc").auc
        found["AUC covers"] = (found.pop("lower") < auc) & (auc < found.pop("upper"))
    return 100 * found.mean()


if __name__ == "__main__":
    warnings.simplefilter("ignore", pr.Pseudor2Warning)
    count = int(sys.argv[1]) if len(sys.argv) > 1 else 1000
    table = {design: rates(design, count) for design in sys.argv[2:] or DESIGNS}
    print(pd.DataFrame(table).T.round(1).to_string())
