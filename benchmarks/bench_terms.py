"""Tests of terms, beside R's car."""

import tempfile
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
from harness import Case, r_seconds

import pseudor2 as pr

PEERS = {
    "binary": ("y", "glm(y ~ ., binomial, d[-(2:3)])"),
    "ordinal": ("level", "MASS::polr(factor(level) ~ ., d[-c(1, 3)], Hess=TRUE)"),
    "multinomial": ("choice", "nnet::multinom(factor(choice) ~ ., d[-(1:2)], trace=FALSE)"),
}


def sample(n):
    """Twelve columns: the intercept and eleven predictors."""
    rng = np.random.default_rng(0)
    X = rng.normal(size=(n, 11))
    eta = X @ np.linspace(0, 0.5, 11)
    latent = eta + rng.logistic(size=n)
    choice = (np.outer(eta, [0, 1, -0.5]) + rng.gumbel(size=(n, 3))).argmax(axis=1)
    outcomes = {"y": (latent > 0) * 1, "level": np.digitize(latent, [-1, 0, 1]), "choice": choice}
    return pd.DataFrame(outcomes | {f"x{j}": X[:, j] for j in range(11)})


def car(data, fit, repeats):
    with tempfile.TemporaryDirectory() as folder:
        data.to_csv(path := Path(folder, "d.csv"), index=False)
        setup = f"library(car); d <- read.csv('{path.as_posix()}'); m <- {fit}"
        return r_seconds(setup, "Anova(m)", repeats)


def cases():
    data, right = sample(20_000), " + ".join(f"x{j}" for j in range(11))
    for family, (outcome, fit) in PEERS.items():
        job = partial(pr.anova, pr.fit(f"{outcome} ~ {right}", data, family=family))
        peer = partial(car, data, fit, 3 if family == "binary" else 1)
        yield Case(f"anova, {family}", "20,000 × 12", job, "R car::Anova", peer)
    large = sample(200_000).assign(g=np.arange(200_000) % 500)
    yield Case("anova, binary", "200,000 × 12", partial(pr.anova, pr.fit(f"y ~ {right}", large)))
    model = pr.fit(f"y ~ {right} + C(g)", large)
    yield Case("anova, a factor of 500 levels", "200,000 × 511", partial(pr.anova, model))
