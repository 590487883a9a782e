"""How often `check` flags a right model, and how often it names a wrong one's fault.

Run as `python benchmarks/level_checks.py level [SAMPLES [ROWS...]]`. In place of `level`, `power`
gives the faults that are named, `sizes` the level of each test, and `multilevel` tries such fits.
"""

import sys
import warnings
from collections import Counter

import numpy as np
import pandas as pd
from scipy import special

import pseudor2 as pr
from pseudor2.checks import Battery, Layout, select_tests
from pseudor2.core.design import Design
from pseudor2.core.fits import Fits
from pseudor2.core.sample import Sample
from pseudor2.core.variance import INDEPENDENT, Clustered, Robust
from pseudor2.families import get_family

FAMILIES = ("binary", "ordinal", "multinomial")
SETTINGS = {
    "plain": {},
    "rare": {"rare": True},
    "clusters": {"clusters": 40},
    "rare, clusters": {"rare": True, "clusters": 40},
    "rare, weights": {"rare": True, "weights": True},
}


def right_models(name, n, batch, rng, rare=False, clusters=0, weights=False):
    """Fits to a normal, a skewed, a 0/1 and a cluster-level predictor.

    Outcomes are tied within clusters by a normal copula, so the model stays right for each row.
    """
    family, codes = get_family(name, None, 3), np.arange(n) % (clusters or n)

    def by_cluster():
        return rng.normal(size=(batch, clusters or n))[:, codes]

    columns = [rng.normal(size=(batch, n)), rng.exponential(size=(batch, n)) - 1]
    X = np.stack([*columns, (rng.random((batch, n)) < 0.3) - 0.3, by_cluster()], axis=1)
    slopes = np.array([[0.7, 0.4, 0.5, 0.3], [-0.4, 0.3, 0.5, 0.2]])[: family.n_equations]
    eta, cuts = slopes @ X, np.array([[2, 3.3] if rare else [-0.7, 0.7]])[:, : family.n_ancillary]
    if family.has_intercept:
        eta[:, 0] -= 3.3 * rare
        X = np.concatenate([np.ones((batch, 1, n)), X], axis=1)
    tie = 0.3 if clusters else 0
    uniform = special.ndtr(tie**0.5 * by_cluster() + (1 - tie) ** 0.5 * rng.normal(size=(batch, n)))
    y = (uniform[:, None] > family.mean(eta, cuts)[:, :-1].cumsum(axis=1)).sum(axis=1)
    variance = Clustered.of(codes) if clusters else Robust() if weights else INDEPENDENT
    w = rng.lognormal(0, 0.6, (batch, n)) if weights else None
    w = w if w is None else w / w.mean(axis=1, keepdims=True)
    return Fits.fit(family, Sample(y, Design(X), w, sampling=weights), variance=variance)


def false_alarms(name, n, samples, rng, **setting):
    """The share of right models with any flag, and the flags' count by test."""
    alarms, by_test = [], Counter()
    while len(alarms) < samples:
        fits = right_models(name, n, max(20_000 // n, 1), rng, **setting)
        fits = fits.select(np.flatnonzero(fits.usable))
        battery = Battery.run(fits, Layout.plain(fits.sample.design))
        alarms.extend(battery.any_flag())
        by_test.update({test: int(f.any(axis=0).sum()) for test, f in battery.flagged().items()})
    return np.mean(alarms), +by_test


def sizes(name, n, samples, rng, **setting):
    """How often each test, alone and at the 5% level, rejects a right model."""
    rejections, tests = {}, select_tests("all", get_family(name, None, 3).kinds)
    for _ in range(samples // 100):
        fits = right_models(name, n, 100, rng, **setting)
        battery = Battery.run(fits, Layout.plain(fits.sample.design), tests)
        for test, rows in battery.results.items():
            rejections.setdefault(test, []).extend(p < 0.05 for r in rows for p in r.p if p >= 0)
    return {test: round(float(np.mean(own)), 3) for test, own in rejections.items() if own}


def multilevel_flags(rng, fault, family="binary", n=1000, groups=40):
    """The findings for a random-intercept model, which may lack a square or a random slope."""
    g, (a, b), (u, v, c) = (
        np.arange(n) % groups,
        rng.normal(size=(2, n)),
        rng.normal(size=(3, groups)),
    )
    bend = {"square": 0.3 * a * a, "slope": 0.7 * v[g] * b}.get(fault, 0)
    latent = 0.7 * a + 0.5 * b + 0.4 * c[g] + u[g] + bend + rng.logistic(size=n)
    y = np.digitize(latent, [0.5] if family == "binary" else [-0.7, 0.9])
    data = pd.DataFrame({"y": y, "a": a, "b": b, "c": c[g], "g": g})
    model = pr.fit_multilevel("y ~ a + b + c + (1 | g)", data, family=family, method="ml")
    return [finding[:2] for finding in pr.check(model, rng=rng).findings]


def wrong_model(name, fault, rng, n=1000):
    """A model of four predictors with one fault, and the (test, term) that should be named."""
    a, b, c = rng.normal(size=(3, n))
    data = pd.DataFrame({"a": a, "b": b, "c": c, "d": rng.integers(2, size=n)})
    eta = 0.7 * a + 0.5 * b - 0.3 * c + 0.5 * data.d.to_numpy()
    bend = {"square": 0.3 * (a * a - 1), "interaction": 0.4 * a * b}.get(fault, 0)
    latent = eta + bend + rng.logistic(size=n)
    if fault == "nest":  # a nested logit of categories 1 and 2, whose dissimilarity is 0.3
        first, second = eta / 0.3, (0.5 * c - 0.7 * a) / 0.3
        inside = rng.random(n) < special.expit(0.3 * np.logaddexp(first, second))
        y = inside * (1 + (rng.random(n) < special.expit(second - first)))
    elif fault == "non-parallel":  # the slope of b is 0.3 at one cut-point and 0.7 at the other
        y = (latent - 0.2 * b > -0.7) * (1 + (latent + 0.2 * b > 0.9))
    elif name == "multinomial":
        y = (np.stack([0 * a, eta + bend, 0.5 * c - 0.4 * a]) + rng.gumbel(size=(3, n))).argmax(0)
    else:
        y = np.digitize(latent, [0] if name == "binary" else [-0.7, 0.9])
    named = {"square": ("curvature", "a"), "interaction": ("interaction", "a:b")}
    named |= {"nest": ("iia", "1 + 2"), "non-parallel": ("parallel_score", "b")}
    return pr.fit("y ~ a + b + c + d", data.assign(y=y), family=name), named[fault]


def detections(name, fault, samples, rng):
    """The shares of samples in which the fault is flagged, comes first, and is the only finding."""
    hits = []
    for _ in range(samples):
        model, cause = wrong_model(name, fault, rng)
        found = pr.check(model)
        named = [finding[:2] for finding in found.findings]
        flagged = found.to_frame().set_index(["test", "term"]).flagged[cause]
        hits.append((flagged, named[:1] == [cause], named == [cause]))
    return np.mean(hits, axis=0)


if __name__ == "__main__":
    warnings.simplefilter("ignore", pr.Pseudor2Warning)
    rng, samples = np.random.default_rng(0), int(sys.argv[2]) if sys.argv[2:] else 1000
    if sys.argv[1] == "power":
        cases = [(name, fault) for fault in ("square", "interaction") for name in FAMILIES]
        for name, fault in [*cases, ("ordinal", "non-parallel"), ("multinomial", "nest")]:
            print(name, fault, detections(name, fault, samples, rng).round(3), flush=True)
    elif sys.argv[1] == "multilevel":
        for fault, share in (("none", 1), ("square", 4), ("slope", 4)):
            found = [multilevel_flags(rng, fault) for _ in range(samples // share)]
            print(fault, len(found), Counter(own[0] if own else None for own in found), flush=True)
    elif sys.argv[1] == "sizes":
        for label, setting in SETTINGS.items():
            for name in FAMILIES:
                print(f"{label:15}{name:12}", sizes(name, 500, samples, rng, **setting), flush=True)
    else:
        for n in map(int, sys.argv[3:] or (200, 1000, 20_000)):
            for label, setting in SETTINGS.items():
                for name in FAMILIES:
                    rate, by_test = false_alarms(name, n, samples, rng, **setting)
                    print(f"{n:>6} {label:15}{name:12}{rate:.3f}", dict(by_test), flush=True)
