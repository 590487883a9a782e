"""Reports, regression tables, comparisons, summaries and plots, in Python and as commands."""

import subprocess
import sys
import tempfile
import time
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
import statsmodels.formula.api as smf
from harness import ONE_THREAD, Case, command, seconds
from matplotlib import pyplot
from statsmodels.iolib.summary2 import summary_col

import pseudor2 as pr

pyplot.switch_backend("Agg")

INFO = {
    "McFadden": lambda r: f"{r.prsquared:.3f}",
    "Log-likelihood": lambda r: f"{r.llf:.3f}",
    "AIC": lambda r: f"{r.aic:.3f}",
    "BIC": lambda r: f"{r.bic:.3f}",
    "N": lambda r: f"{r.nobs:.0f}",
}
SAME_ROWS = ["mcfadden", "loglik", "aic", "bic", "nobs"]
SCRIPT = """
import sys, pandas as pd, statsmodels.formula.api as smf
from statsmodels.iolib.summary2 import summary_col
data = pd.read_csv(sys.argv[1])
fits = [smf.logit(formula, data).fit(disp=0) for formula in sys.argv[2:]]
print(summary_col(fits, info_dict={"McFadden": lambda r: r.prsquared}))
"""


def survey(n, p):
    rng = np.random.default_rng(0)
    data = pd.DataFrame(rng.normal(size=(n, p)), columns=[f"x{j}" for j in range(p)])
    latent = data.sum(axis=1) / np.sqrt(p) + rng.logistic(size=n)
    return data.assign(y=(latent > 0) * 1, party=pd.qcut(latent, 10, labels=False))


def formulas(p, outcome="y"):
    return [f"{outcome} ~ " + " + ".join(f"x{j}" for j in range(k)) for k in (p // 4, p // 2, p)]


def forget(fits):
    """Clear what statsmodels caches, so that each run pays for the null fits as a user does."""
    for fit in fits:
        fit._results._cache.clear()
    return fits


def drawn(ax):
    ax.figure.canvas.draw()
    pyplot.close(ax.figure)


def script(*arguments):
    line = [sys.executable, "-c", SCRIPT, *map(str, arguments)]
    run = partial(subprocess.run, line, check=True, capture_output=True, env=ONE_THREAD)
    return seconds(run, budget=0.1, clock=time.perf_counter)


def of_logits(n, p):
    data, size = survey(n, p), f"3 logits, {n:,} x {p}"
    fits = [smf.logit(formula, data).fit(disp=0) for formula in formulas(p)]

    def peer(job):
        return lambda: seconds(job, lambda: forget(fits), budget=0.3)

    def by_hand(fits):
        return [(r.prsquared, r.llf, r.aic, r.bic, r.nobs) for r in fits]

    yield Case(
        "regression_table, LaTeX",
        size,
        lambda: pr.regression_table(fits, measures=SAME_ROWS, stars=True).to_latex(),
        "summary_col",
        peer(lambda fits: summary_col(fits, stars=True, info_dict=INFO).as_latex()),
    )
    yield Case(
        "compare",
        size,
        lambda: pr.compare(fits, measures=SAME_ROWS).to_text(),
        "statsmodels' attributes, no checks",
        peer(by_hand),
    )
    yield Case(
        "summary, with 17 fit rows",
        f"{n:,} x {p}",
        lambda: pr.summary(forget(fits)[-1]).as_text(),
        "statsmodels' summary alone",
        peer(lambda fits: fits[-1].summary().as_text()),
    )


def reports():
    formula = formulas(12)[-1]
    with tempfile.TemporaryDirectory() as folder:
        path, page = Path(folder, "survey.csv"), Path(folder, "report.html")
        for n in (200, 5_000, 50_000):
            data, size = survey(n, 12), f"{n:,} x 12"
            data.to_csv(path, index=False)
            yield Case(
                "report", size, lambda data=data: pr.report(pr.fit(formula, data)).save(page)
            )
            for name, *options in (["check"], ["effects"], ["report", "--out", page]):
                job = command(name, path, formula, *options)
                yield Case(f"pseudor2 {name}", size, job, memory=False)


def cases():
    yield from reports()
    for n, p in ((200, 4), (5_000, 12), (50_000, 12), (5_000, 120)):
        yield from of_logits(n, p)

    data, size = survey(5_000, 12), "3 models of 10 categories, 5,000 x 12"
    models = [pr.fit(formula, data, family="multinomial") for formula in formulas(12, "party")]
    yield Case("regression_table, HTML", size, lambda: pr.regression_table(models).to_html())
    table = pr.regression_table(models)
    yield Case("to_summary_col", size, lambda: table.to_summary_col().as_latex())
    yield Case("to_stargazer", size, lambda: table.to_stargazer().render_latex())
    yield Case("to_maketables", size, lambda: table.to_maketables().make("tex"))
    yield Case("plot_measures", size, lambda: drawn(pr.plot_measures(models)))
    yield Case("plot_pairwise", "10 categories", lambda: drawn(pr.plot_pairwise(models[-1])))

    with tempfile.TemporaryDirectory() as folder:
        for n in (200, 5_000, 50_000):
            survey(n, 12).to_csv(path := Path(folder, f"{n}.csv"), index=False)
            yield Case(
                "pseudor2 fit, a table",
                f"3 logits, {n:,} x 12",
                command("fit", path, *formulas(12)),
                "a statsmodels script",
                lambda path=path: script(path, *formulas(12)),
                memory=False,
            )
