"""The checks beside the time of 30 fits, and the parallel-lines tests beside R's ordinal."""

import tempfile
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
from harness import Case, r_seconds, seconds

import pseudor2 as pr

FORMULA = "y ~ " + " + ".join(f"x{j}" for j in range(12))


def simulated(family, n_rows):
    """Twelve normal predictors, and an outcome of two or of four categories."""
    rng = np.random.default_rng(0)
    X = rng.normal(size=(n_rows, 12))
    if family == "multinomial":
        y = (X @ rng.normal(0, 0.2, (12, 4)) + rng.gumbel(size=(n_rows, 4))).argmax(axis=1)
    else:
        latent = X @ rng.normal(0, 0.3, 12) + rng.logistic(size=n_rows)
        y = np.digitize(latent, [0] if family == "binary" else [-1, 0, 1])
    return pd.DataFrame(X).add_prefix("x").assign(y=y)


def nominal_test(data):
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "data.csv")
        data.to_csv(path, index=False)
        setup = f"library(ordinal); d <- read.csv('{path.as_posix()}'); d$y <- ordered(d$y)"
        return r_seconds(f"{setup}; m <- clm({FORMULA}, data = d)", "nominal_test(m)", 2)


def cases():
    for family in ("binary", "ordinal", "multinomial"):
        for n_rows in (20_000, 1_000_000):
            data, size = simulated(family, n_rows), f"{n_rows:,} x 12"
            fit = partial(pr.fit, FORMULA, data, family=family)
            # A copy of the model each time, so that nothing is found in a cache.
            model = fit()
            job = partial(lambda m, tests=None: pr.check(m.with_ddof(1), tests=tests), model)
            yield Case(f"check, {family}", size, job, "30 fits", lambda f=fit: 30 * seconds(f))
            if family == "ordinal" and n_rows == 20_000:
                for test in ("parallel_score", "brant", "parallel_lr"):
                    peer = partial(nominal_test, data)
                    yield Case(test, size, partial(job, test), "ordinal::nominal_test", peer)
