"""Simulate the level of tests and the coverage of intervals under clusters, strata and weights.

Run ``python benchmarks/level_surveys.py JOB [REPLICATIONS]``. The jobs are tests, surveys, joint,
power, intervals and resampled.
"""

import sys
from dataclasses import replace

import numpy as np
import pandas as pd
from scipy import special

from pseudor2.core import hypotheses
from pseudor2.core.design import Design
from pseudor2.core.few_clusters import corrects, denominator_df
from pseudor2.core.fits import Fits
from pseudor2.core.restrictions import to_nested, to_null
from pseudor2.core.sample import Sample
from pseudor2.core.survey import Survey
from pseudor2.core.variance import Clustered, Robust
from pseudor2.families import find_family
from pseudor2.inference.intervals import intervals
from pseudor2.inference.wald import wald_of_fits
from pseudor2.measures.criteria import bic_gap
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
# Clusters, two to a stratum; cluster-level and row-level predictors; the latter's share of
# variance between clusters; and how many predictors are tested. Weights are informative.
SURVEYS = [
    (32, 0, 3, 0.0, 3),
    (32, 0, 4, 0.0, 4),
    (32, 0, 8, 0.0, 1),
    (32, 0, 9, 0.0, 1),
    (32, 0, 15, 0.0, 15),
    (32, 0, 24, 0.0, 24),
    (32, 0, 3, 0.5, 3),
    (32, 0, 6, 0.5, 3),
    (32, 0, 2, 0.6, 2),
    (32, 0, 2, 0.85, 2),
    (32, 1, 2, 0.0, 3),
    (32, 3, 12, 0.0, 3),
    (40, 5, 0, 0.0, 5),
    (60, 8, 0, 0.0, 8),
    (120, 0, 4, 0.0, 4),
    (120, 0, 5, 0.0, 5),
]
# Small joint Wald tests, which start from R's formulas, with outcomes from rare to common.
JOINT = [
    {"clusters": clusters, "size": size, "within": q, "intercept": intercept, "weighted": weighted}
    for clusters, size in ((16, 15), (16, 40), (32, 10), (60, 8), (500, 1))
    for q in (2, 3)
    for intercept in (-3.5, -2.8, -2.0, -0.3)
    for weighted in (False, True)
]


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
    shared_share=0.0,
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
    if shared_share:
        X[:, between:] *= np.sqrt(1 - shared_share)
        X[:, between:] += np.sqrt(shared_share) * shared(within)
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


def as_survey(fits, small_sample=None, paired=False):
    """The same fits under a `Survey`, whose strata may hold two clusters each."""
    units = fits.variance.units(fits.sample)
    frame = pd.DataFrame({"psu": np.arange(fits.sample.n_rows) if units is None else units})
    frame["stratum"] = frame.psu // 2 if paired else 0
    survey = Survey(strata="stratum", clusters="psu", small_sample=small_sample)
    return replace(fits, variance=survey.variance(frame, frame.index.to_numpy()))


def rejections(fits):
    """How often each test rejects that all the slopes are 0, at 5%."""
    slopes, at_null = to_null(fits), np.zeros_like(fits.params)
    at_null[:, ~slopes[0].round(9).any(axis=0)] = fits.null.params
    restricted = Fits(fits.family, fits.sample, at_null, variance=fits.variance, at_maximum=False)
    p = {
        "LR": hypotheses.rao_scott(fits, slopes, fits.lr).p,
        "Wald": wald_of_fits(fits, slopes).p,
        "score": hypotheses.score(restricted, slopes).p,
    }
    return {name: np.mean(values < 0.05) for name, values in p.items()}


def tests(family, design, replications, rng):
    fits = simulate(family, replications, rng, **design)
    found = rejections(fits)
    found["BIC"] = np.mean(MEASURES["bic_prime"](fits) < 0)
    found["MZ at 0"] = MEASURES["mckelvey_zavoina_adj"](fits).mean()
    for name, choice in {"survey": None, "R": False}.items():
        survey = as_survey(fits, choice)
        found |= {f"{name} {k}": v for k, v in rejections(survey).items() if k != "score"}
        found[f"{name} BIC"] = np.mean(MEASURES["bic_prime"](survey) < 0)
    return found


def surveys(family, design, replications, rng, slope=0.0, small_sample=None):
    """How often a survey finds the first predictors to matter; with a `slope`, that is power."""
    clusters, between, within, share, tested = design
    shape = {"between": between, "within": within, "shared_share": share, "weighted": True}
    size = max(15, 2 * (between + within))
    fits = simulate(family, replications, rng, slope, clusters=clusters, size=size, **shape)
    fits = as_survey(fits, small_sample, paired=True)
    design, first = fits.sample.design, int(fits.family.has_intercept)
    kept = np.delete(np.arange(design.n_columns), slice(first, first + tested))
    small = fits.refit(fits.sample.with_designs([design.keep(kept)]))
    added = to_nested(fits, small)
    t = fits.params[:, first] / np.sqrt(fits.sampling_covariance[:, first, first])
    p = {
        "t": hypotheses.refer(t**2, 1, denominator_df(fits)).p,
        "LR": hypotheses.rao_scott(fits, added, 2 * (fits.loglik - small.loglik)).p,
        "Wald": wald_of_fits(fits, added).p,
        "overall": MEASURES["lr_p"](fits),
    }
    found = {"corrected": corrects(fits, added.shape[1]), "df": denominator_df(fits)}
    found |= {name: np.mean(np.where(np.isnan(own), np.nan, own < 0.05)) for name, own in p.items()}
    return found | {"BIC": np.mean(bic_gap(fits, added) > 0)}


def joint(family, design, replications, rng):
    fits = simulate(family, replications, rng, between=0, **design)
    return {
        name: np.mean(wald_of_fits(as_survey(fits, choice), to_null(fits)).p < 0.05)
        for name, choice in {"Wald": None, "R Wald": False}.items()
    }


def power(family, design, replications, rng):
    """How often the first slope is found, by default and by R's formulas."""
    state = rng.bit_generator.state
    found = surveys(family, design, replications, rng, 0.4)
    rng.bit_generator.state = state
    usual = surveys(family, design, replications, rng, 0.4, small_sample=False)
    return found | {f"R {name}": usual[name] for name in ("t", "LR", "overall")}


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
    run = {
        "tests": tests,
        "surveys": surveys,
        "joint": joint,
        "power": power,
        "intervals": coverage,
        "resampled": resampled,
    }[job]
    rng = np.random.default_rng(0)
    families = FAMILIES[:1] if job in ("joint", "resampled") else FAMILIES
    listed = {"surveys": SURVEYS, "power": SURVEYS, "joint": JOINT}.get(job)
    designs = {str(own): own for own in listed} if listed else DESIGNS
    rows = {
        (family, name): run(family, design, int(replications), rng)
        for family in families
        for name, design in designs.items()
    }
    print(pd.DataFrame(rows).T.astype(float).round(3).to_string())


if __name__ == "__main__":
    main(*sys.argv[1:])
