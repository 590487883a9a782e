"""Monte Carlo studies, beside the loops that users of statsmodels and R write.

Run this file itself for the gain from two workers, and for memory as replications grow.
"""

import sys
import tempfile
import time
from functools import partial

import numpy as np
import statsmodels.api as sm
from harness import Case, command, peak_megabytes, r_seconds, seconds
from statsmodels.miscmodels.ordinal_model import OrderedModel

import pseudor2 as pr

SLOPE = (np.pi**2 / 9) ** 0.5  # three predictors, true R² 0.5
FITS = {
    "binary": lambda latent, X: sm.Logit((latent > 0) * 1, X),
    "ordinal": lambda latent, X: OrderedModel(
        np.digitize(latent, [-1, 1]), X[:, 1:], distr="logit"
    ),
    "multinomial": lambda latent, X: sm.MNLogit(np.digitize(latent, [-1, 1]), X),
}
R_FITS = {
    "binary": ("glm.fit", "glm.fit(cbind(1, X), as.numeric(latent > 0), family = binomial())"),
    "ordinal": ("polr", "MASS::polr(cut(latent, c(-Inf, -1, 1, Inf)) ~ X)"),
}


def study(replications, n_jobs=1, settings=None, **design):
    spec = {"replications": replications, "design": design, **(settings or {})}
    return lambda: pr.run_study(spec, rng=0, n_jobs=n_jobs, progress=False).to_frame()


def draw(rng, n, predictors=3):
    X = np.column_stack([np.ones(n), rng.standard_normal((n, predictors))])
    return X[:, 1:].sum(axis=1) * SLOPE * (3 / predictors) ** 0.5 + rng.logistic(size=n), X


def fit(model):
    return model.fit(disp=0, **({"method": "bfgs"} if isinstance(model, OrderedModel) else {}))


def loop(family, n, replications, predictors=3):
    """Draw, fit, `prsquared` and the OLS R²: timed on a few replications, and scaled."""

    def some():
        rng = np.random.default_rng(0)
        for _ in range(5):
            latent, X = draw(rng, n, predictors)
            yield fit(FITS[family](latent, X)).prsquared, sm.OLS(latent, X).fit().rsquared

    return seconds(lambda: list(some()), budget=0.4) / 5 * replications


def bare_fit(family, n, replications):
    model = FITS[family](*draw(np.random.default_rng(0), n))
    return seconds(lambda: fit(model), budget=0.3) * replications


def r_fit(family, n, replications):
    setup = f"X <- matrix(rnorm(3 * {n}), {n}); latent <- rowSums(X) * {SLOPE} + rlogis({n})"
    times = 200 if family == "binary" else 10
    found = r_seconds(f"set.seed(1); {setup}", f"for (i in 1:{times}) {R_FITS[family][1]}")
    return found and found / times * replications


def fit_study(n, replications):
    """The study of one logit, and the same draws and refits in statsmodels with fewer measures."""
    latent, X = draw(np.random.default_rng(0), n)
    result = fit(FITS["binary"](latent, X))
    p, rng = result.predict(), np.random.default_rng(1)

    def some():
        for _ in range(10):
            refit = fit(sm.Logit((rng.random(n) < p) * 1, X))
            explained = refit.fittedvalues.var()
            yield refit.prsquared, explained / (explained + np.pi**2 / 3)

    def ours():
        return pr.run_study(result, replications=replications, rng=0, progress=False).to_frame()

    return ours, lambda: seconds(lambda: list(some()), budget=0.4) / 10 * replications


def link_tests(n, replications):
    """Draw, fit, and refit on the linear predictor and its square."""

    def some():
        rng = np.random.default_rng(0)
        for _ in range(10):
            latent, X = draw(rng, n)
            eta = fit(FITS["binary"](latent, X)).fittedvalues
            yield fit(FITS["binary"](latent, np.column_stack([X[:, 0], eta, eta**2]))).pvalues[2]

    return seconds(lambda: list(some()), budget=0.4) / 10 * replications


def cases():
    scaled = "statsmodels loop (a sample, scaled)"
    for n in (200, 1000):
        ours = study(2000, settings={"tests": ["link_test"]}, n=n)
        peer = partial(link_tests, n, 2000)
        yield Case("run_study, link test", f"2,000 × n = {n:,}", ours, scaled, peer)
    result = fit(FITS["binary"](*draw(np.random.default_rng(0), 1000)))
    tested = partial(pr.run_study, result, replications=2000, tests=["link_test"], rng=0)
    yield Case(
        "run_study(model), link test and coverage",
        "2,000 × n = 1,000",
        lambda: tested(progress=False).to_frame(),
        scaled,
        partial(link_tests, 1000, 2000),
    )
    for n, count in ((1000, 500), (10_000, 500)):
        ours, peer = fit_study(n, count)
        yield Case("run_study(model), with coverage", f"{count} × n = {n:,}", ours, scaled, peer)
    for family, n, count in (
        ("binary", 200, 10_000),
        ("binary", 1000, 2000),
        ("ordinal", 1000, 1000),
    ):
        peers = {
            scaled: loop,
            "statsmodels fit alone (scaled)": bare_fit,
            f"R {R_FITS[family][0]} alone (scaled)": r_fit,
        }
        for name, peer in peers.items():
            ours, size = study(count, family=family, n=n), f"{count:,} × n = {n:,}"
            yield Case(f"run_study, {family}", size, ours, name, partial(peer, family, n, count))
    for family, n, count, predictors in (
        ("binary", 200, 100, 3),
        ("binary", 10_000, 200, 3),
        ("binary", 1000, 200, 30),
        ("multinomial", 1000, 500, 3),
    ):
        yield Case(
            f"run_study, {family}",
            f"{count:,} × n = {n:,}, {predictors} predictors",
            study(count, family=family, n=n, predictors=predictors),
            scaled,
            partial(loop, family, n, count, predictors),
        )
    coverage = {"ci": 0.95, "measures": ["mckelvey_zavoina_adj", "mcfadden"]}
    yield Case("run_study, coverage", "2,000 × n = 200", study(2000, settings=coverage, n=200))

    def bundled():
        with tempfile.TemporaryDirectory() as out:
            options = "--replications", 200, "--jobs", 1, "--out", out
            command("study", "run", "veall-zimmermann-1994", *options)()

    yield Case("pseudor2 study run, with report", "30 cells × 200", bundled, memory=False)
    yield Case("pseudor2 study list", "", command("study", "list"), memory=False)


def scaling(replications):
    study(10, n=200)()
    times = [
        seconds(study(replications, n_jobs, n=200), budget=0, clock=time.perf_counter)
        for n_jobs in (1, 2)
    ]
    print(f"One worker {times[0]:.1f} s; two, with their start, {times[1]:.1f} s: ", end="")
    print(f"{times[0] / times[1]:.2f} times faster")
    for count in (10_000, 1_000_000):
        print(f"{count:,} replications: {peak_megabytes(study(count, n=200)):.1f} MB at the peak")


if __name__ == "__main__":
    scaling(int(sys.argv[1]) if sys.argv[1:] else 500_000)
