"""Extreme bounds beside a statsmodels loop, on data shaped like the civil-war study's."""

import tempfile
from pathlib import Path

import matplotlib
import numpy as np
import pandas as pd
import statsmodels.api as sm
from harness import Case, command, seconds
from statsmodels.miscmodels.ordinal_model import OrderedModel

import pseudor2 as pr

matplotlib.use("Agg")
CORE = "c0 + c1 + c2"


def make(n_rows, n_terms):
    """Correlated, badly scaled predictors, and an event as rare as 2%."""
    rng = np.random.default_rng(0)
    X = rng.normal(size=(n_rows, 3 + n_terms)) + rng.normal(size=(n_rows, 1))
    latent = X[:, :8] @ rng.normal(0, 0.25, 8) + rng.logistic(size=n_rows)
    names = ["c0", "c1", "c2", *(f"v{j}" for j in range(n_terms))]
    data = pd.DataFrame(X * 10 ** rng.uniform(-1, 2, X.shape[1]), columns=names)
    return data.assign(
        linear=latent,
        event=(latent > np.quantile(latent, 0.98)).astype(int),
        grade=pd.qcut(latent, 5, labels=False),
        site=np.arange(n_rows) % 150,
    )


PEERS = {
    "linear": ("linear", lambda y, X, **options: sm.OLS(y, X).fit(**options)),
    "logit": ("event", lambda y, X: sm.Logit(y, X).fit(disp=0)),
    "probit": ("event", lambda y, X: sm.Probit(y, X).fit(disp=0)),
    "ordinal": (
        "grade",
        lambda y, X: OrderedModel(y, X[:, 1:], distr="logit").fit(method="lbfgs", disp=0),
    ),
}


def job(data, family, n_focus=1, size=3, **options):
    terms = [name for name in data if name.startswith("v")]
    return lambda: pr.extreme_bounds(
        f"{PEERS[family][0]} ~ {CORE}",
        data,
        focus=terms[:n_focus],
        candidates=terms,
        size=size,
        family=family,
        weight_by="r_squared" if family == "linear" else "mcfadden",
        progress=False,
        **options,
    )


def loop(data, family, count, size=3, **options):
    """The time of `count` statsmodels fits on plain arrays, scaled up from a few."""
    outcome, fit = PEERS[family]
    y, core = data[outcome].to_numpy(), sm.add_constant(data[CORE.split(" + ")].to_numpy())
    pool, rng = data.filter(regex="^v").to_numpy().T.copy(), np.random.default_rng(0)
    picks = [rng.choice(len(pool), size + 1, False) for _ in range(1 if outcome == "grade" else 10)]

    def few():
        for pick in picks:
            result = fit(y, np.column_stack([core, *pool[pick]]), **options)
            _ = result.bse, result.rsquared if family == "linear" else result.llf

    return lambda: seconds(few, budget=0.3) * count / len(picks)


def case(name, data, family, count, theirs=None, **options):
    peer = loop(data, family, count, options.get("size", 3), **(theirs or {}))
    size = f"{count:,} fits of {len(data):,} rows"
    return Case(name, size, job(data, family, **options), "statsmodels loop (scaled)", peer)


def cases():
    small, usual, narrow = make(100, 10), make(5020, 88), make(5020, 27)
    yield case("least squares", small, "linear", 84)
    yield case("least squares, 3 focus terms", usual, "linear", 317_985, n_focus=3)
    yield case("least squares, 3 focus terms", make(50_200, 88), "linear", 317_985, n_focus=3)
    yield case("least squares, 4 controls", make(5020, 127), "linear", 10_009_125, size=4)
    yield case("least squares, 20 controls", usual, "linear", 20_000, size=20, sample=20_000, rng=0)
    clustered = {"cov_type": "cluster", "cov_kwds": {"groups": narrow["site"].to_numpy()}}
    yield case("least squares, clustered", narrow, "linear", 2600, clustered, cluster="site")
    yield case("logit", small.assign(event=small["grade"] // 3), "logit", 84)
    yield case("logit", narrow, "logit", 2600)
    yield case("logit", make(50_200, 14), "logit", 286)
    yield case("probit", make(5020, 18), "probit", 680)
    yield case("ordered logit", make(5020, 14), "ordinal", 286)

    result = job(usual, "linear")()
    yield Case("specifications()", "105,995 fits", lambda: result.specifications("v0"))

    def draw():
        from matplotlib import pyplot

        for ax in (result.plot(), result.plot_curve()):
            ax.figure.canvas.draw()
        pyplot.close("all")

    yield Case("plot() and plot_curve()", "105,995 fits", draw)
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "data.csv")
        usual.drop(columns=["event", "grade", "site"]).to_csv(path, index=False)
        line = command("bounds", path, f"linear ~ {CORE}", "--focus", "v0,v1,v2")
        yield Case("pseudor2 bounds", "317,985 fits of 5,020 rows", line, memory=False)
