"""Logits with large factors and with dense columns, against the fastest fitters of any language.

pyfixest, glum and R's fixest are timed where they are installed.
"""

import importlib.util
import tempfile
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
from bench_fitstat import frame, simulated
from harness import Case, r_seconds, seconds
from sklearn.linear_model import LogisticRegression

import pseudor2 as pr

SLOPES = "y ~ x1 + x2 + x3 + x4 + x5"
DUMMIES = SLOPES + " + C(g) + C(h)"


def panel(n, levels):
    rng = np.random.default_rng(n + levels)
    data = pd.DataFrame(rng.normal(size=(n, 5)), columns=[f"x{j + 1}" for j in range(5)])
    g, h = rng.integers(levels, size=n), rng.integers(20, size=n)
    effects = rng.normal(0, 0.3, levels)[g] + rng.normal(0, 0.3, 20)[h]
    y = 0.3 * data.sum(axis=1) + effects + rng.logistic(size=n) > 0
    return data.assign(y=y.astype(int), g=g, h=h)


def pyfixest_seconds(data):
    if importlib.util.find_spec("pyfixest") is None:
        return None
    import pyfixest

    job = partial(pyfixest.feglm, SLOPES + " | g + h", data, family="logit")
    job()  # it compiles on first use
    return seconds(job)


def glum_seconds(data):
    if importlib.util.find_spec("glum") is None:
        return None
    from glum import GeneralizedLinearRegressor

    X = data.drop(columns="y").astype({"g": "category", "h": "category"})
    model = GeneralizedLinearRegressor(family="binomial", alpha=0, drop_first=True)
    return seconds(partial(model.fit, X, data["y"]))


def fixest_seconds(data):
    with tempfile.TemporaryDirectory() as folder:
        data.to_csv(path := Path(folder) / "panel.csv", index=False)
        setup = f"library(fixest); setFixest_nthreads(1); d <- read.csv('{path.as_posix()}')"
        return r_seconds(setup, f"feglm({SLOPES} | g + h, d, family = binomial)")


def errors(*arguments, **options):
    return pr.fit(*arguments, **options).se


def factor_cases():
    for n, levels in [(100_000, 500), (100_000, 1900), (1_000_000, 500)]:
        data, size = panel(n, levels), f"{n:,} rows, {levels:,} and 20 levels"
        coded, absorbed = (
            partial(errors, DUMMIES, data),
            partial(errors, SLOPES, data, absorb=["g", "h"]),
        )
        yield Case("fit, C(g)", size, coded, "glum, no errors", partial(glum_seconds, data))
        yield Case("fit, absorb=", size, absorbed, "pyfixest", partial(pyfixest_seconds, data))
        yield Case("fit, absorb=", size, absorbed, "R's fixest", partial(fixest_seconds, data))
        yield Case("fit and fitstat", size, lambda data=data: pr.fitstat(pr.fit(DUMMIES, data)))
    data = panel(20_000, 500)
    ranged = partial(pr.fitstat, pr.fit(DUMMIES, data), ci=0.95, rng=0)
    yield Case("fitstat, ci=0.95", "20,000 rows, 500 and 20 levels", ranged)
    separated = partial(errors, DUMMIES, data.assign(y=data["y"] * (data["g"] != 7)))
    ordinary = partial(seconds, partial(errors, DUMMIES, data))
    yield Case(
        "fit, a level with no events",
        "20,000 rows, 500 and 20 levels",
        separated,
        "our ordinary fit",
        ordinary,
    )
    many = panel(5_000_000, 1_000_000)
    yield Case(
        "fit, absorb=",
        "5,000,000 rows, 1,000,000 and 20 levels",
        partial(errors, SLOPES, many, absorb=["g", "h"]),
    )


def sklearn_seconds(solvers, X, y):
    models = [LogisticRegression(C=np.inf, solver=s, tol=1e-8, max_iter=1000) for s in solvers]
    return min(seconds(partial(model.fit, X, y)) for model in models)


def dense_cases():
    both = ("lbfgs", "newton-cholesky")
    for n, columns, solvers in [
        (1000, 10, both),
        (100_000, 10, both),
        (1_000_000, 10, both),
        (50_000, 200, both[1:]),
        (50_000, 200, both[:1]),
    ]:
        y, X = simulated("binary", n, columns)
        peer = partial(sklearn_seconds, solvers, np.ascontiguousarray(X[:, 1:]), y)
        name = f"scikit-learn, {' or '.join(solvers)}"
        yield Case("fit, logit", f"{n:,} × {columns}", partial(pr.fit, *frame(y, X)), name, peer)
    y, X = simulated("multinomial", 100_000)
    yield Case(
        "fit, multinomial",
        "100,000 × 10, 4 categories",
        partial(errors, *frame(y, X), family="multinomial"),
        "scikit-learn, lbfgs or newton-cholesky",
        partial(sklearn_seconds, both, np.ascontiguousarray(X[:, 1:]), y),
    )


def cases():
    yield from dense_cases()
    yield from factor_cases()
