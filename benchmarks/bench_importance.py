"""Importance beside a statsmodels loop; standardised coefficients and KHB beside the fit."""

from functools import partial

import numpy as np
import pandas as pd
import statsmodels.api as sm
from harness import Case, seconds

import pseudor2 as pr

PEERS = {"logit": sm.Logit, "probit": sm.Probit, "multinomial": sm.MNLogit}
OPTIONS = {"logit": {}, "probit": {"link": "probit"}, "multinomial": {"family": "multinomial"}}


def make(n_rows, n_terms, kind="logit"):
    """Correlated predictors in different units, and a model of them."""
    rng = np.random.default_rng(0)
    X = rng.normal(size=(n_rows, n_terms)) + 0.6 * rng.normal(size=(n_rows, 1))
    latent = X @ rng.normal(0, 0.4, n_terms) + rng.logistic(size=n_rows)
    data = pd.DataFrame(X * 10 ** rng.uniform(-1, 2, n_terms)).add_prefix("x")
    formula = f"y ~ {' + '.join(data)}"
    data["y"] = np.digitize(latent, [-0.7, 0.7] if kind == "multinomial" else [0.3])
    return data, pr.fit(formula, data, **OPTIONS[kind])


def loop(data, kind, count):
    """The time of `count` statsmodels fits of subsets on plain arrays, scaled up from a few."""
    y, X = data["y"].to_numpy(), sm.add_constant(data.drop(columns="y").to_numpy())
    picks = np.random.default_rng(0).random((20, X.shape[1])) < 0.5
    picks[:, 0] = True

    def few():
        return [PEERS[kind](y, X[:, pick]).fit(disp=0).llf for pick in picks]

    return lambda: seconds(few, budget=0.5) * count / len(picks)


def case(n_rows, n_terms, kind="logit", **options):
    data, model = make(n_rows, n_terms, kind)
    job = partial(pr.importance, model, progress=False, **options)
    count = job().n_fits
    name = ", ".join(["importance", kind, *(f"{key}={value}" for key, value in options.items())])
    size = f"{n_terms} terms, {count:,} fits of {n_rows:,} rows"
    count *= 401 if "ci" in options else 1
    return Case(name, size, job, "statsmodels loop (scaled)", loop(data, kind, count))


def cases():
    yield case(2000, 12)
    yield case(2000, 12, measure="mckelvey_zavoina")
    yield case(20_000, 10)
    yield case(2000, 30)
    yield case(2000, 10, "probit")
    yield case(2000, 8, "multinomial")
    yield case(2000, 5, ci=0.95)
    model = make(200_000, 12)[1]
    yield Case("standardized", "200,000 × 12", lambda: pr.standardized(model))
    yield Case("khb", "200,000 × 12, 2 mediators", lambda: pr.khb(model, "x0", ["x1", "x2"]))
