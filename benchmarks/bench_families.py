"""Fits of the further families, from a data frame to standard errors, beside R and Python peers."""

import tempfile
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
from harness import CLOCK, Case, r_seconds, seconds

import pseudor2 as pr

ROWS = 100_000
RIGHT = "x1 + x2 + x3 + x4 + x5"
NAMES = RIGHT.split(" + ")


def simulated(n=ROWS):
    rng = np.random.default_rng(0)
    data = pd.DataFrame(rng.normal(size=(n, 5)), columns=NAMES)
    eta, rows = data.to_numpy() @ [0.5, -0.4, 0.3, 0.2, 0.0], np.arange(n)
    latent = eta + np.exp(0.2 * data.x1) * rng.logistic(size=n)
    data = data.assign(person=rows // 4, mode=rows % 4, panel=rows // 10)
    data["income"] = rng.normal(size=n)[data.person]
    utility = eta + 0.2 * data["mode"] * (1 + data.income) + rng.gumbel(size=n)
    counted = rng.logistic(size=n) > data.x1 - 1
    return data.assign(
        rank=np.digitize(eta + rng.logistic(size=n), [-1, 0, 1]),
        spread=np.digitize(latent, [-1, 0, 1]),
        case=(latent > 0).astype(int),
        chosen=(utility == utility.groupby(data.person).transform("max")).astype(int),
        hours=np.maximum(eta + 0.3 + rng.normal(size=n), 0),
        events=rng.poisson(np.exp(1 + 0.5 * eta)) * counted,
        visits=rng.poisson(np.exp(1 + 0.5 * eta) * rng.gamma(2, 0.5, n)) * counted,
    )


def in_r(data, package, job, setup=""):
    with tempfile.TemporaryDirectory() as folder:
        data.to_csv(path := Path(folder) / "data.csv", index=False)
        read = f"d <- read.csv('{path.as_posix()}', colClasses = 'numeric')"
        return r_seconds(f"library({package}); {read}; {setup}", job, repeats=2)


def in_xlogit(data):
    try:
        from xlogit import MultinomialLogit
    except ImportError:
        return None
    names = [*NAMES, "income"]
    given = {"varnames": names, "isvars": ["income"], "alts": data["mode"], "ids": data.person}
    job = partial(MultinomialLogit.fit, X=data[names], y=data.chosen, fit_intercept=True, verbose=0)
    return seconds(lambda: job(MultinomialLogit(), **given), clock=CLOCK)


def in_statsmodels(data, name, outcome):
    import statsmodels.api as sm

    X, Z = sm.add_constant(data[NAMES]), sm.add_constant(data[["x1", "x2"]])
    model = partial(getattr(sm, name), data[outcome], X, exog_infl=Z)
    return seconds(lambda: model().fit(disp=0, maxiter=500).bse, clock=CLOCK)


def cases():
    data = simulated()
    r = partial(partial, in_r, data)

    def case(job, outcome, options, peer_name, peer):
        def ours():
            return pr.fit(f"{outcome} ~ {RIGHT}", data, **options).se

        return Case(job, f"{ROWS:,} rows", ours, peer_name, peer)

    for option, outcome, theirs in (
        ("nonparallel", "rank", "nominal"),
        ("scale", "spread", "scale"),
    ):
        right = "x3 + x4 + x5" if option == "nonparallel" else RIGHT
        clm = r("ordinal", f"clm(factor({outcome}) ~ {right}, {theirs} = ~ x1 + x2, data = d)")
        options = {"family": "ordinal", option: "~ x1 + x2"}
        yield case(f"ordinal logit, {option}", outcome, options, "R clm", clm)
    clm = r("ordinal", f"clm(factor(case) ~ {RIGHT}, scale = ~ x1 + x2, data = d)")
    yield case("binary logit, scale", "case", {"scale": "~ x1 + x2"}, "R clm", clm)

    for job, outcome, sets in (("1:3", "chosen", "person"), ("in tens", "case", "panel")):
        clogit = r("survival", f"clogit({outcome} ~ {RIGHT} + strata({sets}), d)")
        options = {"family": "conditional", "groups": sets}
        yield case(f"matched sets, {job}", outcome, options, "R clogit", clogit)
    choice = {"family": "conditional", "groups": "person", "alternative": "mode"}
    choice["case_specific"] = "~ income"
    indexed = "d <- dfidx(transform(d, mode = letters[mode + 1]), idx = c('person', 'mode'))"
    mlogit = f"mlogit(chosen ~ {RIGHT} | income, d"
    yield case("choice", "chosen", choice, "xlogit", partial(in_xlogit, data))
    yield case("choice", "chosen", choice, "R mlogit", r("mlogit", f"{mlogit})", indexed))
    nested = r("mlogit", f"{mlogit}, nests = list(u = c('a', 'b'), v = c('c', 'd')))", indexed)
    nests = {"nests": {"u": [0, 1], "v": [2, 3]}}
    yield case("nested logit", "chosen", choice | nests, "R mlogit", nested)

    censored = f"survreg(Surv(hours, hours > 0, type = 'left') ~ {RIGHT}, d, dist = 'gaussian')"
    yield case(
        "Tobit", "hours", {"family": "tobit", "left": 0}, "R survreg", r("survival", censored)
    )

    for family, outcome, theirs, name in (
        ("poisson", "events", "poisson", "ZeroInflatedPoisson"),
        ("negative_binomial", "visits", "negbin", "ZeroInflatedNegativeBinomialP"),
    ):
        call = f"({outcome} ~ {RIGHT} | x1 + x2, d, dist = '{theirs}')"
        for option, function in (("inflation", "zeroinfl"), ("hurdle", "hurdle")):
            job = partial(
                case, f"{family}, {option}", outcome, {"family": family, option: "~ x1 + x2"}
            )
            yield job(f"R {function}", r("pscl", function + call))
            if option == "inflation":
                yield job("statsmodels", partial(in_statsmodels, data, name, outcome))
