"""Survey fits and replicate refits, beside R's survey and a statsmodels loop."""

import tempfile
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
import statsmodels.api as sm
from harness import Case, r_seconds, seconds

import pseudor2 as pr

NAMES = [f"x{j}" for j in range(11)]
FORMULA = f"y ~ {' + '.join(NAMES)}"
REPLICATES = [f"r{r}" for r in range(100)]
DESIGN = pr.Survey(weights="w", strata="stratum", clusters="psu")
SUPPLIED = pr.Survey(weights="w", replicates=REPLICATES, scale=4 / 100)


def sample(n_rows):
    """Two clusters in each of 50 strata, with Fay's replicate weights."""
    rng = np.random.default_rng(0)
    data = pd.DataFrame(rng.normal(size=(n_rows, len(NAMES))), columns=NAMES)
    g = rng.integers(100, size=n_rows)
    latent = 0.3 * data.sum(axis=1) + 0.5 * rng.normal(size=100)[g] + rng.logistic(size=n_rows)
    data = data.assign(
        y=(latent > 0) * 1, stratum=g // 2, psu=g % 2, w=rng.lognormal(5, 0.5, n_rows)
    )
    signs = rng.choice([-0.5, 0.5], (100, 50))[:, g // 2] * (2 * (g % 2) - 1)
    return data.join(pd.DataFrame((data.w.to_numpy() * (1 + signs)).T, columns=REPLICATES))


def statsmodels_loop(data):
    X, y = sm.add_constant(data[NAMES].to_numpy()), data.y.to_numpy()

    def fit(name, start=None):
        model = sm.GLM(y, X, sm.families.Binomial(), var_weights=data[name].to_numpy())
        return model.fit(start_params=start).params

    start = fit("w")
    return [fit(name, start) for name in REPLICATES]


def errors(data, survey):
    return pr.fit(FORMULA, data, survey=survey).se


def statistics(data, **options):
    return pr.fitstat(pr.fit(FORMULA, data, survey=DESIGN), **options)


def cases():
    for n_rows in (20_000, 200_000):
        data, size = sample(n_rows), f"{n_rows:,} × 12"
        with tempfile.TemporaryDirectory() as folder:
            path = Path(folder) / "survey.csv"
            data.drop(columns=REPLICATES).to_csv(path, index=False)
            setup = (
                f"library(survey); d <- read.csv('{path.as_posix()}');"
                "s <- svydesign(~psu, strata=~stratum, weights=~w, nest=TRUE, data=d)"
            )
            fit = f"m <- svyglm({FORMULA}, s, family=quasibinomial)"
            in_r = partial(r_seconds, setup, repeats=3 if n_rows < 1e5 else 1)
            yield Case(
                "survey fit", size, partial(errors, data, DESIGN), "svyglm", partial(in_r, fit)
            )
            yield Case(
                "survey fit and fitstat",
                size,
                partial(statistics, data),
                "svyglm, psrsq, AIC",
                partial(in_r, f"{fit}; psrsq(m); AIC(m)"),
            )
        peer = partial(seconds, partial(statsmodels_loop, data)) if n_rows < 1e5 else lambda: None
        job = partial(errors, data, SUPPLIED)
        yield Case("100 replicate refits", size, job, "statsmodels loop", peer)
