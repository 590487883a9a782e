"""Simulate the level of tests and the coverage of intervals under clusters, strata and weights.

Run ``python benchmarks/level_surveys.py tests|intervals|resampled [REPLICATIONS]``.
"""

import sys
from dataclasses import replace

import numpy as np
import pandas as pd
from scipy import special

from pseudor2.core import hypotheses
from pseudor2.core.design import Design
from pseudor2.core.fits import Fits
from pseudor2.core.restrictions import to_null
from pseudor2.core.sample import Sample
from pseudor2.core.survey import Survey
from pseudor2.core.variance import Clustered, Robust
from pseudor2.families import find_family
from pseudor2.inference.intervals import intervals
from pseudor2.measures.registry import MEASURES

FAMILIES = ("binary", "ordinal", "multinomial")
DESIGNS = {
    "40 clusters, 5 cluster-level predictors": {"clusters": 40, "between": 5, "within": 0},
    "30 clusters, 8 cluster-level predictors": {"between": 8, "within": 0},
    "30 clusters, 4 row-level predictors": {"between": 0, "within": 4},
    "30 unequal clusters, informative weights": {"unequal": True, "weighted": True},
    "40 clusters, 5% events": {"clusters": 40, "size": 25, "intercept": -3.2},
    "500 rows, informative weights": {"clusters": 500, "size": 1, "weighted": True},
}


def simulate(
    family,
    batch,
    rng,
    slope=0.0,
    *,
    clusters=30,
    size=15,
    between=2,
    within=2,
    intercept=0.0,
    unequal=False,
    weighted=False,
):
    """Fit a batch of samples whose clusters have random intercepts of variance 1."""
    spread = np.exp(0.7 * special.ndtri((np.arange(clusters) + 0.5) / clusters)) / 1.27
    g = np.repeat(np.arange(clusters), np.ceil(size * spread).astype(int) if unequal else size)
    n = len(g)

    def shared(*shape):
        return rng.normal(size=(batch, *shape, clusters))[..., g]

    X = np.concatenate([shared(between), rng.normal(size=(batch, within, n))], axis=1)
    eta = slope * (X[:, 0] + X[:, -1])
    if family == "multinomial":
        utility = np.stack([-intercept + 0 * eta, eta + shared(), shared() - eta / 2], axis=1)
        y = (utility + rng.gumbel(size=utility.shape)).argmax(axis=1)
    else:
        latent = intercept + eta + shared() + rng.logistic(size=eta.shape)
        y = np.digitize(latent, [0] if family == "binary" else [-0.7, 0.7])
    weights = None
    if weighted:
        weights = np.exp(0.5 * rng.normal(size=y.shape) + 0.7 * (y > 0) + 0.3 * shared())
        weights /= weights.mean(axis=1, keepdims=True)
    model = find_family(family, {}).family.create(None, 2 if family == "binary" else 3, 0)
    X = np.insert(X, 0, 1.0, axis=1) if model.has_intercept else X
    variance = Robust() if n == clusters else Clustered(g)
    sample = Sample(y.astype(np.int8), Design(X), weights, sampling=weighted)
    fits = Fits.fit(model, sample, variance=variance)
    return fits if fits.finite.all() else fits.select(np.flatnonzero(fits.finite))


def as_survey(fits):
    """The same fits, under R's formulas."""
    units = fits.variance.units(fits.sample)
    frame = pd.DataFrame({"psu": np.arange(fits.sample.n_rows) if units is None else units})
    return replace(fits, variance=Survey(clusters="psu").variance(frame, frame.index.to_numpy()))


def rejections(fits):
    """How often each test rejects that all the slopes are 0, at 5%."""
    slopes, at_null = to_null(fits), np.zeros_like(fits.params)
    at_null[:, ~slopes[0].round(9).any(axis=0)] = fits.null.params
    restricted = Fits(fits.family, fits.sample, at_null, variance=fits.variance, at_maximum=False)
    p = {
        "LR": hypotheses.rao_scott(fits, slopes, fits.lr).p,
        "Wald": hypotheses.wald(fits, slopes).p,
        "score": hypotheses.score(restricted, slopes).p,
    }
    return {name: np.mean(values < 0.05) for name, values in p.items()}


def tests(family, design, replications, rng):
    fits = simulate(family, replications, rng, **design)
    found = rejections(fits)
    found["BIC"] = np.mean(MEASURES["bic_prime"](fits) < 0)
    found["MZ at 0"] = MEASURES["mckelvey_zavoina_adj"](fits).mean()
    survey = as_survey(fits)
    found |= {f"survey {k}": v for k, v in rejections(survey).items() if k != "score"}
    return found | {"survey BIC": np.mean(MEASURES["bic_prime"](survey) < 0)}


def coverage(family, design, replications, rng, names=("mckelvey_zavoina", "mcfadden")):
    measures = [MEASURES[name] for name in names]
    large = {**design, "clusters": 150_000, "size": 1, "unequal": False}
    population = simulate(family, 1, rng, 0.6, **large)
    fits = simulate(family, replications, rng, 0.6, **design)
    found = {}
    for name, (lower, upper) in intervals(fits, measures, 0.95, draws=100, rng=rng).items():
        truth = MEASURES[name](population)
        found[name] = np.mean((lower <= truth) & (truth <= upper))
    error = MEASURES["mckelvey_zavoina_adj"](fits) - MEASURES["mckelvey_zavoina"](population)
    return found | {"bias of corrected MZ": np.abs(error.mean(axis=0)).max()}


def resampled(family, design, replications, rng):
    return coverage(family, design, replications, rng, ("efron", "tjur", "auc", "brier", "count"))


def main(job="tests", replications=1000):
    run = {"tests": tests, "intervals": coverage, "resampled": resampled}[job]
    rng, families = np.random.default_rng(0), FAMILIES[:1] if job == "resampled" else FAMILIES
    rows = {
        (family, name): run(family, design, int(replications), rng)
        for family in families
        for name, design in DESIGNS.items()
    }
    print(pd.DataFrame(rows).T.round(3).to_string())


if __name__ == "__main__":
    main(*sys.argv[1:])
