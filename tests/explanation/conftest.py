import numpy as np
import pandas as pd
import pytest

import pseudor2 as pr


@pytest.fixture(scope="session")
def data():
    """Correlated predictors, of which m mediates x, and an outcome for each family."""
    rng, n = np.random.default_rng(3), 480
    x, z, site = rng.normal(size=n), rng.normal(size=n), np.arange(n) // 16
    m = 0.6 * x + rng.normal(size=n)
    latent = 0.5 * x + 0.7 * m - 0.4 * z + rng.normal(0, 0.7, 30)[site] + rng.logistic(size=n)
    frame = pd.DataFrame({"x": x, "z": z, "m": m, "site": site, "set": np.arange(n) // 4})
    return frame.assign(
        g=rng.choice(list("abc"), n),
        year=rng.integers(1980, 2020, n),
        wide=rng.integers(15, size=n),
        stratum=site % 3,
        count=rng.integers(1, 4, n),
        w=rng.uniform(0.3, 3, n),
        latent=latent,
        y=(latent > 0).astype(int),
        grade=np.digitize(latent, [-1, 1]),
        events=rng.poisson(np.exp(0.4 * latent)) * (rng.random(n) < 0.7),
        floor=np.maximum(latent, 0),
        time=np.exp(latent / 3),
        chosen=(latent == pd.Series(latent).groupby(frame["set"]).transform("max")).astype(int),
    )


DESIGN = {"weights": "w", "clusters": "site", "strata": "stratum"}
MODELS = {
    "logit": ("y", {}),
    "cloglog": ("y", {"link": "cloglog"}),
    "ordinal": ("grade", {"family": "ordinal", "link": "probit"}),
    "multinomial": ("grade", {"family": "multinomial"}),
    "adjacent": ("grade", {"family": "adjacent_category"}),
    "nonparallel": ("grade", {"family": "ordinal", "nonparallel": "~ z"}),
    "scale": ("y", {"scale": "~ z"}),
    "linear": ("latent", {"family": "linear"}),
    "poisson": ("events", {"family": "poisson", "offset": "w"}),
    "inflated": ("events", {"family": "poisson", "inflation": "~ z"}),
    "hurdle": ("events", {"family": "poisson", "hurdle": "~ z"}),
    "negbin": ("events", {"family": "negative_binomial"}),
    "tobit": ("floor", {"family": "tobit", "left": 0}),
    "weibull": ("time", {"family": "weibull"}),
    "conditional": ("chosen", {"family": "conditional", "groups": "set"}),
    "absorbed": ("y", {"absorb": "site"}),
    "firth": ("y", {"penalty": "firth"}),
    "counted": ("y", {"weights": "count", "weight_type": "frequency"}),
    "clustered": ("y", {"cluster": "site"}),
    "survey": ("y", {"survey": pr.Survey(**DESIGN)}),
    "jackknife": ("y", {"survey": pr.Survey(**DESIGN, replicates="jackknife")}),
}


@pytest.fixture(params=MODELS)
def fit(request, data):
    """Fits any terms in one of the ways that the library offers."""
    outcome, options = MODELS[request.param]
    return lambda terms, rows=data: pr.fit(f"{outcome} ~ {terms}", rows, **options)
