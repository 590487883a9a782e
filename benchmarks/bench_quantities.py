"""Quantities of interest and marginal effects, beside their peers and the bare arithmetic."""

import tempfile
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
import statsmodels.formula.api as smf
from harness import Case, r_seconds, seconds
from scipy import special

import pseudor2 as pr

RIGHT = "age + I(age**2) + educ + income + race"
START, END = {"educ": 12}, {"educ": 16}
DRAWS = 1000


def survey(n):
    rng = np.random.default_rng(0)
    data = pd.DataFrame(
        {
            "age": rng.integers(18, 96, n),
            "educ": rng.integers(6, 20, n),
            "income": rng.gamma(2, 2, n),
            "race": rng.choice(["other", "white"], n, p=[0.15, 0.85]),
            "w": rng.uniform(0.5, 2, n),
        }
    )
    index = -3 + 0.02 * data["age"] + 0.17 * data["educ"] + 0.1 * data["income"]
    latent = index + rng.logistic(size=n)
    return data.assign(
        vote=(latent > 0).astype(int),
        five=np.digitize(latent, [-1, 0, 1, 2]),
        count=rng.poisson(np.exp(index / 2)),
    )


def difference(model):
    return lambda: pr.simulate(model, draws=DRAWS, rng=0).first_difference(START, END).to_frame()


def logistic(eta):
    """In place, which is quicker than scipy.special.expit."""
    np.exp(eta, out=eta)
    eta += 1
    return np.divide(1, eta, out=eta)


def bare(n, link, equations=1):
    """One product and one link over rows × draws, in tiles that fit the cache."""
    rng, rows = np.random.default_rng(0), min(n, 20_000)
    X = rng.normal(size=(rows // 1000, 6, 1000))
    beta = rng.normal(size=(DRAWS * equations // 40, 40, 6)) / 3

    def job():
        for some in X:
            for block in beta:
                link(block @ some)

    return lambda: seconds(job, budget=0.3) * n / rows


def marginaleffects(data):
    """R's simulation takes time in proportion to the draws, so it is timed on a tenth of them."""
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "survey.csv")
        data.to_csv(path, index=False)
        setup = (
            f"library(marginaleffects); d <- read.csv('{path.as_posix()}');"
            f"m <- glm(vote ~ {RIGHT}, binomial, d);"
            "a <- avg_comparisons(m, variables = list(educ = c(12, 16)), vcov = FALSE)"
        )
        time = r_seconds(setup, f"inferences(a, method = 'simulation', R = {DRAWS // 10})", 1)
    return time and 10 * time


def wide(n):
    """Twelve columns with the constant, as 11 numbers or with a square and a factor."""
    rng = np.random.default_rng(0)
    data = pd.DataFrame(rng.normal(size=(n, 11)), columns=[f"x{j}" for j in range(11)])
    latent = data.sum(axis=1) / 4 + rng.logistic(size=n)
    outcomes = {"vote": (latent > 0) * 1, "four": np.digitize(latent, [-1, 0, 1])}
    return data.assign(g=rng.choice([*"abcd"], n), **outcomes)


def effect_cases():
    data, numbers = wide(20_000), " + ".join(f"x{j}" for j in range(11))
    mixed = " + ".join(f"x{j}" for j in range(7)) + " + I(x0**2) + g"

    def effects(model):
        return lambda: pr.marginal_effects(model).to_frame()

    for name, outcome, family, foreign in [
        ("logit", "vote", "binary", smf.logit),
        ("4 unordered categories", "four", "multinomial", smf.mnlogit),
    ]:
        for terms, right in [("11 numbers", numbers), ("a square and a factor", mixed)]:
            result = foreign(f"{outcome} ~ {right}", data).fit(disp=0)
            peer = "statsmodels get_margeff", partial(seconds, result.get_margeff, budget=0.3)
            job, model = (
                f"All effects, {name}, {terms}",
                pr.fit(result.model.formula, data, family=family),
            )
            yield Case(job, "20,000 rows", effects(model), *peer)
            yield Case(f"{job}, from statsmodels", "20,000 rows", effects(result), *peer)
    huge = pr.fit(f"vote ~ {mixed}", wide(1_000_000))
    yield Case("All effects, logit, a design of 96 MB", "1,000,000 rows", effects(huge))


def cases():
    yield from effect_cases()
    small, usual, large = survey(200), survey(2000), survey(20_000)
    tiled = "bare product and link"
    job, formula = "Averaged first difference, logit", f"vote ~ {RIGHT}"
    yield Case(job, "200 rows", difference(pr.fit(formula, small)))
    yield Case(
        f"{job}, from statsmodels",
        "2,000 rows",
        difference(smf.logit(formula, usual).fit(disp=0)),
        "R marginaleffects (100 draws, scaled)",
        lambda: marginaleffects(usual),
    )
    yield Case(
        job, "20,000 rows", difference(pr.fit(formula, large)), tiled, bare(20_000, logistic)
    )
    huge = pr.fit(formula, survey(200_000))
    yield Case(job, "200,000 rows", difference(huge), tiled, bare(200_000, logistic))

    def expected(model, at=START):
        return lambda: pr.simulate(model, draws=DRAWS, rng=0).expected(at).to_frame()

    for name, outcome, options, peer in [
        ("logit, weighted", "vote", {"weights": "w"}, bare(20_000, logistic)),
        ("probit", "vote", {"link": "probit"}, bare(20_000, special.ndtr)),
        ("5 ordered categories", "five", {"family": "ordinal"}, bare(20_000, logistic, 4)),
        ("5 unordered categories", "five", {"family": "multinomial"}, bare(20_000, logistic, 4)),
        ("Poisson", "count", {"family": "poisson"}, bare(20_000, np.exp)),
    ]:
        model = pr.fit(f"{outcome} ~ {RIGHT}", large, **options)
        yield Case(f"Averaged expected value, {name}", "20,000 rows", expected(model), tiled, peer)

    ages = {"age": range(18, 96)}
    model, crossed = pr.fit(formula, usual), pr.fit(f"{formula} + age:income", usual)
    yield Case("Averaged curve of 78 ages", "2,000 rows", expected(model, ages))
    yield Case("Averaged curve of 78 ages, interacted", "2,000 rows", expected(crossed, ages))
    sim = pr.simulate(model, rng=0)
    yield Case("Curve at the means", "2,000 rows", lambda: sim.expected(ages, others="mean"))
    yield Case("Predicted values at 78 ages", "2,000 rows", lambda: sim.predicted(ages))
    yield Case("Mock elections", "2,000 rows", lambda: sim.whole_sample(START))
    yield Case("Bootstrap draws", "2,000 rows", lambda: pr.simulate(model, method="bootstrap"))
