"""Mixtures beside R's flexmix, and non-nested tests beside pscl and statsmodels."""

import tempfile
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
import statsmodels.formula.api as smf
from harness import Case, r_seconds, seconds
from scipy import special

import pseudor2 as pr

FACTORS, INDUSTRIES = "profit + manufacture + farm", "imports + exports"


def trade_votes(n_bills, seed=0):
    """Votes on bills that each follow one of two theories, after Imai and Tingley (2012)."""
    rng = np.random.default_rng(seed)
    specificity = rng.uniform(10, 35, n_bills)
    second = rng.random(n_bills) < special.expit(-3.6 + 0.15 * specificity)
    bill = np.repeat(np.arange(n_bills), rng.integers(60, 141, n_bills))
    columns = ["profit", "manufacture", "farm", "imports", "exports"]
    X = rng.uniform(size=(len(bill), 5)) * [0.4, 0.15, 0.45, 0.35, 0.55]
    eta = np.where(second[bill], X[:, 3:] @ [3.09, -0.85], X[:, :3] @ [-1.6, 17.6, -1.33]) - 0.4
    latent = eta + rng.logistic(size=len(bill))
    return pd.DataFrame(X, columns=columns).assign(
        bill=bill,
        specificity=specificity[bill],
        vote=(latent > 0).astype(int),
        support=np.digitize(latent, [-1, -0.3, 0.3, 1]),
        amount=eta + 0.2 * rng.normal(size=len(bill)),
        n=rng.integers(1, 4, len(bill)),
    )


def mixture(data, outcome="vote", **options):
    theories = {"factors": f"{outcome} ~ {FACTORS}", "industries": f"{outcome} ~ {INDUSTRIES}"}
    options = {"groups": "bill", "mixing": "~ specificity", "starts": 20, "rng": 0, **options}
    return pr.fit_mixture(theories, data, **options)


def in_r(data, setup, job, repeats=1):
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "data.csv")
        data.to_csv(path, index=False)
        return r_seconds(f"d <- read.csv('{path.as_posix()}'); set.seed(1); {setup}", job, repeats)


def flexmix(data, formula="cbind(vote, 1 - vote) ~ 1 | bill", family="binomial", starts=20):
    """The same job, standard errors included. Fewer starts are scaled up to 20."""
    nested = f"list(k = c(1, 1), formula = c(~ {FACTORS}, ~ {INDUSTRIES}))"
    job = (
        f"m <- stepFlexmix({formula}, data = d, k = 2, nrep = {starts}, verbose = FALSE, "
        f"model = FLXMRglmfix(family = '{family}', nested = {nested}), "
        "concomitant = FLXPmultinom(~ specificity))"
    )
    time = in_r(data, "library(flexmix)", job + "; refit(m)" * (starts == 20))
    return time and time * 20 / starts


def statsmodels_j(data, models):
    for own, rival in ((FACTORS, models[1]), (INDUSTRIES, models[0])):
        smf.logit(f"vote ~ {own} + rival", data.assign(rival=rival.fittedvalues)).fit(disp=0)


def cases():
    small, usual, large, huge = (trade_votes(n) for n in (20, 55, 550, 10_000))
    job = "fit_mixture, grouped logit, 20 starts"

    def rows(data):
        return f"{len(data):,} rows"

    for data in (small, usual):
        yield Case(job, rows(data), partial(mixture, data), "flexmix", partial(flexmix, data))
    peer = partial(flexmix, large, starts=2)
    yield Case(job, rows(large), partial(mixture, large), "flexmix (2 starts, scaled)", peer)
    yield Case(job, rows(huge), partial(mixture, huge))

    linear = partial(mixture, outcome="amount", family="linear", groups=None)
    peer = partial(flexmix, usual, "amount ~ 1", "gaussian", starts=2)
    job = "fit_mixture, linear, rows as units"
    yield Case(job, rows(usual), partial(linear, usual), "flexmix (2 starts, scaled)", peer)
    yield Case(job, rows(huge), partial(linear, huge))
    ordinal = partial(
        mixture, usual, "support", family="ordinal", weights="n", weight_type="frequency"
    )
    yield Case("fit_mixture, 5 ordered categories, weighted", rows(usual), ordinal)

    yield Case(
        "fit_mixture, Bayesian, 4,000 draws", rows(usual), partial(mixture, usual, method="bayes")
    )

    for data in (usual, huge):
        mix = linear(data)
        yield Case("Mixture.consistent", rows(data), lambda mix=mix: replace(mix).consistent())
        yield Case("Mixture.mixing_curve", rows(data), mix.mixing_curve)
        yield Case("Mixture.predict", rows(data), partial(mix.predict, data))

    for data in (usual, large):
        formulas = [f"vote ~ {terms}" for terms in (FACTORS, INDUSTRIES)]
        ours = partial(pr.nonnested_test, *(pr.fit(formula, data) for formula in formulas))
        fits = (f"m{i} <- glm({formula}, binomial, d)" for i, formula in enumerate(formulas))
        peer = partial(in_r, data, f"library(pscl); {'; '.join(fits)}", "vuong(m0, m1)", 3)
        yield Case("nonnested_test, Vuong", rows(data), ours, "pscl", peer)
        yield Case("nonnested_test, Clarke", rows(data), partial(ours, test="clarke"))
        models = [smf.logit(formula, data).fit(disp=0) for formula in formulas]
        peer = partial(seconds, partial(statsmodels_j, data, models))
        yield Case("nonnested_test, J", rows(data), partial(ours, test="j"), "statsmodels", peer)
