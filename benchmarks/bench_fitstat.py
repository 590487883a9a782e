"""fit, fitstat, intervals, validation and calibration, against statsmodels and scikit-learn."""

import subprocess
import sys
import tempfile
import time
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
import statsmodels.api as sm
from harness import ONE_THREAD, Case, command, seconds
from sklearn import metrics
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import cross_val_score
from statsmodels.miscmodels.ordinal_model import OrderedModel

import pseudor2 as pr

PEERS = {"binary": "Logit", "ordinal": "OrderedModel", "multinomial": "MNLogit"}
SCRIPT = (
    "import sys, pandas, statsmodels.formula.api as smf;"
    "print(smf.logit(sys.argv[2], pandas.read_csv(sys.argv[1])).fit(disp=0).prsquared)"
)


def simulated(family, n, columns=10, categories=4):
    """An outcome, and a design whose first column is the intercept."""
    rng = np.random.default_rng(n + columns)
    X = rng.normal(size=(n, columns))
    X[:, 0] = 1
    if family == "multinomial":
        slopes = rng.normal(0, columns**-0.5, (columns, categories))
        return (X @ slopes + rng.gumbel(size=(n, categories))).argmax(axis=1), X
    latent = X @ rng.normal(0, 1.5 * columns**-0.5, columns) + rng.logistic(size=n)
    cuts = [0] if family == "binary" else np.quantile(latent, np.arange(1, categories) / categories)
    return np.searchsorted(cuts, latent), X


def frame(y, X):
    data = pd.DataFrame(X[:, 1:]).add_prefix("x")
    return "y ~ " + " + ".join(data), data.assign(y=y)


def peer_fit(family, y, X):
    if family == "ordinal":
        return OrderedModel(y, X[:, 1:], distr="logit").fit(method="bfgs", disp=0)
    return getattr(sm, PEERS[family])(y, X).fit(disp=0)


def size(family, n, columns=10, categories=4):
    return f"{n:,} × {columns}" + f", {categories} categories" * (family != "binary")


def fresh(result):
    """Forget what statsmodels has cached, so that it computes prsquared anew."""
    result._results._cache.clear()
    return result


def fitstat_cases():
    for shape in (
        ("binary", 1_000),
        ("binary", 1_000_000),
        ("binary", 10_000_000),
        ("binary", 20_000, 200),
        ("ordinal", 10_000),
        ("multinomial", 100_000),
        ("multinomial", 10_000, 10, 20),
    ):
        result = peer_fit(shape[0], *simulated(*shape))
        job = (f"fitstat, {shape[0]}", size(*shape), partial(pr.fitstat, result))
        if shape[0] == "ordinal":  # its null is closed-form, so this is one likelihood pass
            yield Case(*job)
        else:
            peer = partial(seconds, lambda r: r.prsquared, partial(fresh, result))
            yield Case(*job, "prsquared alone", peer)


def classifier_cases():
    def scores(y, p):
        return (
            metrics.d2_log_loss_score(y, p),
            metrics.roc_auc_score(y, p),
            metrics.brier_score_loss(y, p),
        )

    for n in (1_000, 100_000, 1_000_000):
        y, X = simulated("binary", n)
        model = LogisticRegression().fit(X[:, 1:], y)
        peer = (
            "three of scikit-learn's scores",
            partial(seconds, partial(scores, y, p := model.predict_proba(X[:, 1:])[:, 1])),
        )
        yield Case(
            "fitstat, scikit-learn",
            size("binary", n),
            partial(pr.fitstat, model, X[:, 1:], y),
            *peer,
        )
        yield Case(
            "fitstat_from_predictions", f"{n:,}", partial(pr.fitstat_from_predictions, y, p), *peer
        )


def fit_cases():
    for shape in (
        *(("binary", n) for n in (1_000, 100_000, 1_000_000)),
        ("binary", 20_000, 200),
        *((family, n) for family in ("ordinal", "multinomial") for n in (1_000, 100_000)),
        *((family, 10_000, 10, 20) for family in ("ordinal", "multinomial")),
    ):
        family, (y, X) = shape[0], simulated(*shape)
        ours = partial(pr.fit, *frame(y, X), family=family)
        peer = partial(seconds, partial(peer_fit, family, y, X))
        yield Case(f"fit, {family}", size(*shape), ours, f"{PEERS[family]} on arrays", peer)
    small = frame(*simulated("binary", 1_000))
    peer = partial(seconds, lambda: sm.Logit.from_formula(*small).fit(disp=0))
    yield Case(
        "fit, binary", size("binary", 1_000), partial(pr.fit, *small), "Logit from a formula", peer
    )
    formula, data = frame(*simulated("binary", 100_000, 5))
    data["g"], data["w"] = (data.index % 30).astype(str), data.index % 3 + 1
    options = {"family": sm.families.Binomial(), "freq_weights": data["w"]}
    yield Case(
        "fit, weights and a factor",
        "100,000 × 34",
        lambda: pr.fit(formula + " + g", data, weights="w", weight_type="frequency"),
        "GLM from a formula",
        lambda: seconds(lambda: sm.GLM.from_formula(formula + " + g", data, **options).fit()),
    )


def bootstrap_loop(y, X, draws):
    rng = np.random.default_rng(0)
    for _ in range(draws):
        rows = rng.integers(len(y), size=len(y))
        sm.Logit(y[rows], X[rows]).fit(disp=0)


def resampling_cases():
    for n in (1_000, 10_000):
        y, X = simulated("binary", n, 5)
        model, shape = pr.fit(*frame(y, X)), size("binary", n, 5)
        ranged = partial(pr.fitstat, model, ci=0.95, rng=0)
        loop = partial(seconds, partial(bootstrap_loop, y, X, 50))
        refits = ("Logit refits alone (50, scaled)", lambda loop=loop: 20 * loop())
        yield Case("analytic interval", shape, partial(ranged, measures="mckelvey_zavoina"))
        yield Case("1,000 refits, Tjur", shape, partial(ranged, measures="tjur"), *refits)
        yield Case("1,000 refits, all intervals", shape, ranged, *refits)
        yield Case(
            "bootstrap_validate", shape, partial(pr.bootstrap_validate, model, draws=1000), *refits
        )
        folds = partial(cross_val_score, LogisticRegression(C=np.inf), X[:, 1:], y, cv=10)
        ours = partial(pr.cross_validate, model)
        yield Case("cross_validate", shape, ours, "cross_val_score", partial(seconds, folds))
        yield Case("calibration", shape, partial(pr.calibration, model))
        yield Case("classification_table", shape, partial(pr.classification_table, model))
        yield Case("fit, Firth", shape, partial(pr.fit, *frame(y, X), penalty="firth"))


def python(*arguments):
    line = [sys.executable, "-c", *map(str, arguments)]
    return lambda: subprocess.run(line, check=True, capture_output=True, env=ONE_THREAD)


def command_cases():
    yield Case("import pseudor2", "", python("import pseudor2"), memory=False)
    yield Case("pseudor2 --help", "", command("--help"), memory=False)
    yield Case("pseudor2 measures", "", command("measures"), memory=False)
    with tempfile.TemporaryDirectory() as folder:
        for n in (1_000, 100_000, 1_000_000):
            formula, data = frame(*simulated("binary", n))
            data.round(4).to_csv(path := Path(folder) / "data.csv", index=False)
            peer = partial(seconds, python(SCRIPT, path, formula), clock=time.perf_counter)
            plain = partial(seconds, partial(pd.read_csv, path))
            yield Case(
                "read_data",
                size("binary", n),
                partial(pr.read_data, path),
                "read_csv, no checks",
                plain,
            )
            ours = command("fit", path, formula)
            yield Case("pseudor2 fit", size("binary", n), ours, "statsmodels script", peer, False)


def cases():
    for group in (fitstat_cases, classifier_cases, fit_cases, resampling_cases, command_cases):
        yield from group()
