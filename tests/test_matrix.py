"""Every kind of model meets every method, and gives sane numbers or a listed refusal.

A refusal must give its reason, and its cure must work. The tables of docs/what-works.md are made
from `REFUSALS`; run with UPDATE_DOCS=1 to rewrite them.
"""

import os
import re
from collections.abc import Callable
from functools import cache, cached_property
from inspect import signature
from pathlib import Path
from typing import NamedTuple
from unittest.mock import patch

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
import statsmodels.formula.api as smf
from click.testing import CliRunner
from scipy.special import expit
from statsmodels.discrete.conditional_models import ConditionalLogit
from statsmodels.discrete.truncated_model import HurdleCountModel
from statsmodels.miscmodels.ordinal_model import OrderedModel

import pseudor2 as pr
from pseudor2.adapters.registry import Given, as_model
from pseudor2.cli import main
from pseudor2.families.registry import ENTRIES

pytestmark = pytest.mark.filterwarnings("ignore::pseudor2.Pseudor2Warning")

N = 360
SURVEY = pr.Survey(weights="w", strata="stratum", clusters="village")


@cache
def rows(seed=0, imputation=0):
    """People in 30 villages, with an outcome of every kind. Each rises with x, and less with z."""
    rng = np.random.default_rng(seed)
    village, person = np.arange(N) // 12, np.arange(N) // 3
    x, z, v = rng.normal(size=(3, N))
    data = pd.DataFrame({"x": x, "z": z, "v": v, "village": village, "stratum": village // 6})
    data = data.assign(person=person, mode=np.tile(["bus", "car", "rail"], N // 3))
    data["rater"], data["wealth"] = np.arange(N) % 10, rng.normal(size=N // 3)[person]
    data["w"], data["times"] = rng.uniform(1, 3, N // 3)[person], rng.integers(1, 4, N)
    data["village_weight"] = 1 + village % 4 / 2
    data["exposure"] = rng.uniform(-0.3, 0.3, N)
    eta = x + 0.5 * z + rng.normal(0, 0.6, 30)[village] + rng.normal(0, 0.3, 10)[data.rater]
    latent = eta + rng.logistic(size=N)
    data["yes"], data["grade"] = (latent > 0).astype(int), np.digitize(latent, [-1, 1])
    data["rare"] = (rng.random(N) < 0.4 * expit(eta)).astype(int)
    data["either"] = (np.where(rng.random(N) < 0.6, 3 * x, 3 * v) > rng.logistic(size=N)) * 1
    data["amount"] = eta + rng.normal(size=N)
    data["floored"] = data.amount.clip(lower=0)
    data["count"] = rng.poisson(np.exp(0.8 + 0.4 * eta) * rng.gamma(3, 1 / 3, N))
    data["events"] = rng.poisson(np.exp(0.5 + 0.3 * eta + data.exposure))
    data["visits"] = data["count"] * (rng.random(N) < expit(1 + v))
    time = np.exp(0.4 * eta) * rng.weibull(1.5, N)
    data["time"], data["ended"] = time.clip(max=2), (time < 2).astype(int)
    utility = pd.Series(x + 0.5 * z + rng.gumbel(size=N))
    data["chosen"] = (utility == utility.groupby(person).transform("max")).astype(int)
    if imputation:
        data.loc[::7, "z"] += np.random.default_rng(imputation).normal(0, 0.5, len(data[::7]))
    return data.set_axis(np.arange(N) * 2 + 100)


# The kinds of model. Each is a function of the formula's terms and the data.


class Own:
    """A model that `fit` makes, which also takes a survey design and has a command line."""

    def __init__(self, outcome, **options):
        self.outcome, self.options = outcome, options

    def __call__(self, terms, data, **more):
        return pr.fit(f"{self.outcome} ~ {terms}", data, **(self.options | more))


def pooled(kind):
    return lambda terms, data: pr.pool([kind(terms, rows(imputation=i)) for i in (1, 2, 3)])


def multilevel(outcome, groups="(1 | village)", method="ml", **options):
    if method == "bayes":
        options |= {"draws": 100, "chains": 2, "warmup": 50, "max_thin": 1, "rng": 0}
    return lambda terms, data: pr.fit_multilevel(
        f"{outcome} ~ {terms} + {groups}", data, method=method, **options
    )


def mixture(**options):
    return lambda terms, data: pr.fit_mixture(
        {"first": f"either ~ {terms}", "second": "either ~ v"}, data, rng=0, **options
    )


def statsmodels(maker, outcome, fit=None, **options):
    return lambda terms, data: maker(f"{outcome} ~ {terms}", data=data, **options).fit(
        **({"disp": 0} if fit is None else fit)
    )


def scikit_learn(terms, data):
    from sklearn.linear_model import LogisticRegression

    X = data[terms.split(" + ")]
    return LogisticRegression(C=np.inf, tol=1e-10).fit(X, data.yes), X, data.yes


def glum(terms, data):
    X, maker = data[terms.split(" + ")], pytest.importorskip("glum").GeneralizedLinearRegressor
    fitted = maker(family="binomial", alpha=0, gradient_tol=1e-9).fit(X, data.yes)
    return fitted, X, data.yes


def xlogit(terms, data):
    names, fitted = terms.split(" + "), pytest.importorskip("xlogit").MultinomialLogit()
    fitted.fit(data[names], data.chosen, names, data["mode"], data.person, verbose=0)
    return fitted, data, data.chosen


def pyfixest(absorbed=""):
    return lambda terms, data: pytest.importorskip("pyfixest").feglm(
        f"yes ~ {terms}{absorbed}", data, family="logit"
    )


def predictions(terms, data):
    risks = pr.fit(f"yes ~ {terms}", data).predict().iloc[:, 1]
    return pr.from_predictions(data.yes, risks, n_params=terms.count("+") + 2)


CHOICE = {"family": "conditional", "groups": "person", "alternative": "mode"}
NESTS = {"private": ["car"], "public": ["bus", "rail"]}
BFGS = {"disp": 0, "method": "bfgs", "gtol": 1e-8, "maxiter": 500}
KINDS = {
    "logit": Own("yes"),
    "probit with an offset": Own("yes", link="probit", offset="exposure"),
    "log link": Own("rare", link="log"),
    "heteroskedastic binary": Own("yes", scale="~ v"),
    "ordinal": Own("grade", family="ordinal"),
    "partial proportional odds": Own("grade", family="ordinal", nonparallel="~ x"),
    "heteroskedastic ordinal": Own("grade", family="ordinal", scale="~ v"),
    "adjacent category": Own("grade", family="adjacent_category"),
    "continuation ratio": Own("grade", family="continuation_ratio"),
    "multinomial": Own("grade", family="multinomial"),
    "matched sets": Own("yes", family="conditional", groups="village"),
    "choice": Own("chosen", **CHOICE, case_specific="~ wealth"),
    "nested logit": Own("chosen", **CHOICE, nests=NESTS),
    "linear": Own("amount", family="linear"),
    "Tobit": Own("floored", family="tobit", left=0),
    "Weibull": Own("time", family="weibull", event="ended"),
    "Poisson": Own("events", family="poisson", offset="exposure"),
    "negative binomial": Own("count", family="negative_binomial"),
    "zero-inflated Poisson": Own("visits", family="poisson", inflation="~ v"),
    "zero-inflated negative binomial": Own("visits", family="negative_binomial", inflation="~ v"),
    "hurdle Poisson": Own("visits", family="poisson", hurdle="~ v"),
    "hurdle negative binomial": Own("visits", family="negative_binomial", hurdle="~ v"),
    "frequency weights": Own("yes", weights="times", weight_type="frequency"),
    "clustered": Own("yes", cluster="village"),
    "survey": Own("grade", family="ordinal", survey=SURVEY),
    "replicate weights": Own(
        "yes", survey=pr.Survey(weights="w", clusters="village", replicates="jackknife")
    ),
    "absorbed": Own("yes", absorb="rater"),
    "Firth": Own("yes", penalty="firth"),
    "Firth, multinomial": Own("grade", family="multinomial", penalty="firth"),
    "pooled": pooled(Own("yes")),
    "pooled survey": pooled(Own("grade", family="ordinal", nonparallel="~ x", survey=SURVEY)),
    "multilevel": multilevel("yes"),
    "multilevel, ordinal": multilevel("grade", family="ordinal", quadrature=1),
    "multilevel, crossed": multilevel("yes", "(1 | village) + (1 | rater)"),
    "multilevel, linear": multilevel("amount", family="linear"),
    "multilevel, Bayesian": multilevel("yes", method="bayes"),
    "mixture": mixture(starts=2),
    "mixture, Bayesian": mixture(starts=2, method="bayes", draws=100, chains=2, warmup=50),
    "statsmodels Logit": statsmodels(smf.logit, "yes"),
    "statsmodels GLM": statsmodels(smf.glm, "events", {}, family=sm.families.Poisson()),
    "statsmodels MNLogit": statsmodels(smf.mnlogit, "grade"),
    "statsmodels OrderedModel": statsmodels(OrderedModel.from_formula, "grade", BFGS),
    "statsmodels zero-inflated": statsmodels(sm.ZeroInflatedPoisson.from_formula, "visits", BFGS),
    "statsmodels hurdle": statsmodels(HurdleCountModel.from_formula, "visits", BFGS),
    "statsmodels OLS": statsmodels(smf.ols, "amount", {}),
    "statsmodels ConditionalLogit": lambda terms, data: ConditionalLogit.from_formula(
        f"chosen ~ 0 + {terms}", data=data, groups="person"
    ).fit(disp=0),
    "statsmodels GEE": statsmodels(
        smf.gee,
        "yes",
        {},
        groups="village",
        family=sm.families.Binomial(),
        cov_struct=sm.cov_struct.Exchangeable(),
    ),
    "statsmodels MixedLM": statsmodels(smf.mixedlm, "amount", {"reml": False}, groups="village"),
    "scikit-learn": scikit_learn,
    "glum": glum,
    "xlogit": xlogit,
    "pyfixest": pyfixest(),
    "pyfixest, absorbed": pyfixest(" | rater"),
    "predictions": predictions,
}


class Case:
    """One kind of model: fitted as users hold it, as our type, and without the term z."""

    def __init__(self, kind):
        self.kind, self.fitted = kind, kind("x + z", rows())
        self.bare, *given = self.fitted if isinstance(self.fitted, tuple) else [self.fitted]
        self.given = dict(zip("Xy", given, strict=False))  # the rows of a model that keeps none
        self.model = as_model(self.bare, Given(**self.given), pooled=True)

    def call(self, function, *args, **options):
        if "X" in signature(function).parameters:
            return function(self.bare, *args, **self.given, **options)
        return function(self.fitted, *args, **options)

    @cached_property
    def smaller(self):
        return self.kind("x", rows())


@cache
def case_of(name):
    return Case(KINDS[name])


# The methods. Each asserts that its numbers are sane, and against another route where it can.


def finite(values):
    values = np.asarray(values, float)
    return values.size and np.isfinite(values).all()


def probabilities(values):
    return finite(values) and np.all((np.asarray(values) >= 0) & (np.asarray(values) <= 1))


class NothingGiven(pr.ModelError):
    """A result that holds no numbers, and says why in its notes."""


def readable(result):
    text = str(result)
    return re.search(r"\d", text) and not re.search(r"\b(nan|None|inf)\b", text)


def mean_prediction(model, data):
    """The mean of the outcome, or the mean probability of its last category."""
    return np.average(
        pd.DataFrame(model.predict(data)).iloc[:, -1], weights=model.sample.row_weights
    )


def fitstat(case):
    stats = case.call(pr.fitstat)
    assert readable(stats)
    assert np.isfinite(stats.to_frame().estimate).sum() >= 3


def intervals(case):
    stats = case.call(pr.fitstat, ci=0.9, draws=40, rng=0)
    frame = stats.to_frame().dropna(subset="lower")
    if frame.empty:
        raise NothingGiven(*stats.notes)
    assert finite(frame[["estimate", "lower", "upper"]])
    assert (frame.lower <= frame.upper).all()
    assert (frame.lower < frame.upper).any()


def new_rows(case):
    new = rows()[rows().village < 20]
    given = {name: values.loc[new.index] for name, values in case.given.items()} or {"X": new}
    stats = pr.fitstat(case.bare, **given, new_data=True)
    assert readable(stats)
    frame = stats.to_frame().drop_duplicates("measure").set_index("measure")
    assert probabilities(frame.estimate.filter(["mcfadden", "r_squared", "cox_snell"]).dropna())
    if "tjur" in frame.index and not case.model.weight_type and case.model.sample.sets is None:
        risks = pd.DataFrame(case.model.predict(given["X"])).iloc[:, -1]
        means = risks.groupby(new[case.model.outcome]).mean()
        assert frame.estimate["tjur"] == pytest.approx(means[1] - means[0], abs=2e-3)


def predict(case):
    predicted = case.model.predict(rows())
    assert finite(predicted)
    assert predicted.index.equals(rows().index)
    if case.model.categories and predicted.ndim == 2:
        np.testing.assert_allclose(predicted.sum(axis=1), 1)
    if not case.model.copies and case.model.sample.n_rows == N:
        np.testing.assert_allclose(predicted, case.model.predict(), atol=1e-5)


def compare(case):
    assert readable(pr.compare(case.smaller, case.fitted))


def anova(case):
    tests = case.call(pr.anova)
    frame, model = tests.to_frame().set_index("term"), case.model
    assert readable(tests)
    assert probabilities(frame.p)
    assert frame.p.filter(like="x").min() < 0.01
    if isinstance(case.kind, Own) and model.variance.trusts_model and not model.penalty:
        gain = 2 * (model.loglik - case.smaller.loglik)
        assert frame.statistic["z"] == pytest.approx(gain, abs=1e-4)


def wald_test(case):
    frame = case.model.to_frame() if case.model.estimates is not None else None
    test = case.call(pr.wald_test, ["z"])
    assert readable(test)
    assert probabilities(test.p)
    row = frame[frame.term == "z"]
    if len(row) == 1:
        assert test.statistic == pytest.approx(row.statistic.item() ** 2, rel=0.02)


def check(case):
    found = case.call(pr.check, rng=0)
    assert readable(found)
    if found.to_frame().p.isna().all():
        raise NothingGiven(" ".join(str(found).split()))
    assert probabilities(found.to_frame().p.dropna())


def residuals(case):
    frame = case.call(pr.residuals, rng=0).to_frame()
    assert frame.index.isin(rows().index).all() or frame.index.equals(pd.RangeIndex(N))
    assert finite(frame.quantile_residual)
    assert abs(frame.quantile_residual.mean()) < 0.25
    assert 0.75 < frame.quantile_residual.std() < 1.3


def raised_by_one(case):
    data = rows()
    return mean_prediction(case.model, data.assign(x=data.x + 1)) - mean_prediction(
        case.model, data
    )


def marginal_effects(case):
    effects = case.call(pr.marginal_effects, change=1)
    frame = effects.to_frame()
    assert readable(effects)
    assert finite(frame[["estimate", "se", "p", "lower", "upper"]])
    if case.model.sample.sets is not None:  # tests/effects/test_choices.py checks the values
        return
    effect = frame[frame.variable == "x"].iloc[-1]
    assert effect.estimate == pytest.approx(raised_by_one(case), rel=0.03)
    assert 0 < effect.se < effect.estimate / 2


def simulate(case):
    change = case.call(pr.simulate, draws=200, rng=0).first_difference({}, {"x": lambda x: x + 1})
    effect = change.to_frame().iloc[-1]
    assert readable(change)
    assert effect.estimate == pytest.approx(raised_by_one(case), rel=0.03)
    assert effect.lower < effect.estimate < effect.upper
    delta = case.call(pr.marginal_effects, variables="x", change=1).to_frame().iloc[-1]
    assert effect.sd == pytest.approx(delta.se, rel=0.3)


def importance(case):
    shares = case.call(pr.importance)
    frame = shares.to_frame().set_index("term")
    assert readable(shares)
    assert frame.share.sum() == pytest.approx(1)
    assert frame.general.sum() == pytest.approx(np.sum(shares.total - shares.baseline))
    assert frame.general["x"] > max(frame.general["z"], 0)


def standardized(case):
    scaled = case.call(pr.standardized)
    frame, own = scaled.to_frame(), case.model.to_frame()
    assert readable(scaled)
    expected = own.estimate[own.term == "x"] * rows().x.std(ddof=0)
    np.testing.assert_allclose(frame.x[frame.term == "x"], expected, rtol=0.06)


def calibration(case):
    assert readable(case.call(pr.calibration))


def validated(result):
    """Whether the first measure is positive, and about as good on new rows as on the fitted."""
    first = result.to_frame().iloc[0]
    return readable(result) and first.estimate > 0 and -0.03 < first.optimism < 0.15


def cross_validate(case):
    assert validated(case.call(pr.cross_validate, folds=3, rng=0))


def bootstrap_validate(case):
    assert validated(case.call(pr.bootstrap_validate, draws=20, rng=0))


def regression_table(case):
    table = pr.regression_table([case.smaller, case.fitted], stars=True)
    assert readable(table)
    if case.model.estimates is not None:
        own = case.model.to_frame()
        assert f"{own.estimate[own.term == 'z'].iloc[0]:.3f}".lstrip("-") in str(table)


def summary(case):
    text = case.call(pr.summary).as_text()
    assert readable(text.replace("None", ""))  # statsmodels prints None for "no link function"
    if case.fitted is case.model and case.model.estimates is not None:
        for value in case.model.to_frame().query("kind == 'coefficient'").statistic.dropna():
            assert f"{abs(value):.3f}" in text


def report(case):
    with patch(
        "matplotlib.figure.Figure.savefig", lambda *args, **options: None
    ):  # the figures are built, and not painted
        page = case.call(pr.report, draws=40).to_html()
    assert "<table" in page
    assert not re.search(r">\s*nan\s*<", page)


def survey(case):
    """A design changes the errors, and leaves the estimates to the weights."""
    options = {"cluster": None, "weights": None, "weight_type": None}
    design = pr.Survey(weights="village_weight", strata="stratum", clusters="village")
    model = case.kind("x + z", rows(), **options, survey=design)
    weights = {"weights": design.weights, "weight_type": "sampling", "survey": None}
    weighted = case.kind("x + z", rows(), **(options | weights))
    np.testing.assert_allclose(model.params, weighted.params, atol=1e-5)
    assert finite(model.se)
    assert model.df < 30
    assert readable(pr.fitstat(model))
    assert probabilities(pr.anova(model).to_frame().p)


def pool(case):
    """Copies that are all the same add no variance."""
    model = pr.pool([case.fitted] * 3)
    np.testing.assert_allclose(model.estimates, case.model.estimates, atol=1e-8)
    np.testing.assert_allclose(model.vcov, case.model.vcov, atol=1e-8)
    assert readable(model)
    assert readable(pr.fitstat(model))


def run_study(case):
    study = case.call(pr.run_study, replications=4, rng=0, progress=False)
    assert readable(study)


def command_line(case):
    words = []
    for option, value in case.kind.options.items():
        if option == "nests":
            words += [f"--nest={name}={','.join(held)}" for name, held in value.items()]
        elif option == "survey":
            words += ["--weights=w", "--clusters=village"]
            words.append("--strata=stratum" if value.strata else "--replicates=jackknife")
        elif option == "penalty":
            words.append(f"--{value}")
        else:
            words.append(f"--{option.replace('_', '-')}={value}")
    rows().to_csv("rows.csv", index=False)
    words = ["rows.csv", f"{case.kind.outcome} ~ x + z", *words]
    commands = [["check"], ["effects"], ["fit", "--table"]]
    for command in commands[::2] if case.kind is KINDS["matched sets"] else commands:
        result = CliRunner().invoke(main, [*command, *words], catch_exceptions=False)
        assert result.exit_code == 0, result.output
    own = case.model.to_frame()
    for value in own[own.term == "z"].iloc[0][["estimate", "se"]]:
        assert f"{abs(value):.3f}" in result.stdout


TOPICS = {
    "How well does it fit?": (fitstat, intervals, new_rows, cross_validate, bootstrap_validate),
    "Is it wrong, and which terms are needed?": (
        *(check, residuals, calibration, compare, anova, wald_test),
    ),
    "What does it mean?": (predict, marginal_effects, simulate, importance, standardized),
    "Designs, studies and reports": (
        *(survey, pool, run_study, command_line, regression_table, summary, report),
    ),
}
METHODS = [method for methods in TOPICS.values() for method in methods]


def applies(kind, method):
    """Surveys and the command line are options of `fit`. xlogit does not name its choosers."""
    if (kind, method) == ("xlogit", predict):
        return False
    return isinstance(KINDS[kind], Own) or method not in (survey, command_line)


# The refusals.


class Refusal(NamedTuple):
    """The message holds `words`. `cure` is what it recommends, and `text` is for the docs."""

    kinds: tuple[str, ...]
    methods: tuple[Callable, ...]
    words: str
    cure: Callable | None
    text: str


def named(pattern):
    return tuple(name for name in KINDS if re.search(pattern, name))


def on_a_copy(case):
    return pr.residuals(case.model.copies[0], rng=0)


def by_draws(case):
    return case.call(pr.simulate, draws=50, rng=0).apply(lambda params: params.iloc[:, 0])


MATCHED = ("matched sets", "statsmodels ConditionalLogit", "xlogit")
SETS = (*MATCHED, "choice", "nested logit")
MEASURED = named(
    "linear|Tobit|Weibull|Poisson|negative binomial|zero-inflated|hurdle|GLM|OLS|MixedLM"
)
MULTILEVEL, MIXTURES, POOLED = named("multilevel|MixedLM"), named("mixture"), named("pooled")
REFUSALS = [
    Refusal(
        ("predictions",),
        (
            *(new_rows, predict, anova, wald_test, marginal_effects, simulate, importance),
            *(standardized, cross_validate, bootstrap_validate, pool, run_study),
        ),
        "coefficients",
        None,
        "Bare predictions have no coefficients, and cannot be refitted. Pass the model itself.",
    ),
    Refusal(
        POOLED,
        (residuals, run_study, pool),
        "copies",
        on_a_copy,
        "This needs one data set. Apply it to each of `model.copies`.",
    ),
    Refusal(
        (*SETS, *MEASURED),
        (calibration,),
        "needs a binary, ordered or multinomial model",
        check,
        "Calibration is for a categorical outcome with one row for each observation. Use `check`.",
    ),
    Refusal(
        MATCHED,
        (marginal_effects, simulate),
        "other rows of its set",
        by_draws,
        "A probability depends on the other rows of its set. Change the rows of interest and call "
        "`predict`, or use `simulate(model).apply` for functions of the coefficients.",
    ),
    Refusal(
        ("choice", "nested logit"),
        (simulate,),
        "other rows of its set",
        marginal_effects,
        "A value given to every alternative changes nothing. Use `marginal_effects`, which changes "
        "one alternative at a time.",
    ),
    Refusal(
        (*named("heteroskedastic|partial|absorbed|GEE"), *SETS, *MEASURED, *MULTILEVEL, *MIXTURES),
        (run_study,),
        "as the truth of a study",
        None,
        "A study draws from a binary, ordered or multinomial likelihood with one formula.",
    ),
    Refusal(
        MULTILEVEL,
        (bootstrap_validate,),
        "would memorise",
        cross_validate,
        "Group effects would memorise the rows that a resample repeats. Use `cross_validate`.",
    ),
    Refusal(
        (*MIXTURES, "statsmodels GEE"),
        (cross_validate, bootstrap_validate),
        "cannot be refitted",
        new_rows,
        "The model cannot be refitted to resamples here. Keep some rows back, and pass them to "
        "`fitstat`.",
    ),
    Refusal(
        ("statsmodels GEE",),
        (importance,),
        "maximise no likelihood",
        None,
        "Estimating equations have no likelihood to split. Fit with `cluster=` instead.",
    ),
    Refusal(
        (*MIXTURES, "statsmodels GEE", "predictions"),
        (check,),
        "the model is unchecked",
        calibration,
        "The tests need the likelihood of one regression, so the verdict says that the model is "
        "unchecked. Use `calibration`.",
    ),
    Refusal(
        named("Bayesian"),
        (anova, wald_test),
        "no p-values",
        regression_table,
        "A Bayesian fit has no p-values. Read its posterior intervals.",
    ),
    Refusal(
        ("multilevel, Bayesian", *MIXTURES),
        (pool,),
        "Rubin's rules are for maximum likelihood|can trade places",
        None,
        "Rubin's rules need maximum-likelihood estimates that mean the same in each imputation.",
    ),
    Refusal(
        MIXTURES,
        (marginal_effects, simulate, importance, standardized),
        "theor",
        predict,
        "Each theory has its own predictors and its own rows. Use `predict`, or fit one theory "
        "with `pr.fit`.",
    ),
    Refusal(
        MIXTURES,
        (intervals,),
        "cannot be resampled",
        None,
        "A mixture's measures have intervals only on new rows.",
    ),
]


def refusal_of(kind, method):
    return next((r for r in REFUSALS if kind in r.kinds and method in r.methods), None)


@pytest.mark.parametrize(
    ("kind", "method"), [(k, m) for k in KINDS for m in METHODS if applies(k, m)]
)
def test_cell(kind, method, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    case, refusal = case_of(kind), refusal_of(kind, method)
    if refusal is None:
        method(case)
        return
    with pytest.raises(pr.Pseudor2Error, match=refusal.words):
        method(case)
    if refusal.cure:
        refusal.cure(case)


def test_every_family_and_option_has_a_kind():
    own = [kind for name, kind in KINDS.items() if isinstance(kind, Own)]
    families = {type(case_of(name).model.family) for name in KINDS if KINDS[name] in own}
    assert {entry.family for entry in ENTRIES} <= families
    options = {option for kind in own for option in kind.options}
    assert {option for entry in ENTRIES for option in entry.options} - options <= {
        *("base", "right", "shared_lambda")
    }


HEADINGS = {intervals: "`ci=`", new_rows: "new rows", survey: "`survey=`", command_line: "command"}


def what_works():
    """The tables, in which kinds with equal rows share one, and then the reasons."""

    def cell(kind, method):
        if refusal := refusal_of(kind, method):
            return f"no ({REFUSALS.index(refusal) + 1})"
        return "yes" if applies(kind, method) else "-"

    lines = []
    for topic, methods in TOPICS.items():
        alike = {}
        for kind in KINDS:
            alike.setdefault(tuple(cell(kind, m) for m in methods), []).append(kind)
        usual = max(alike, key=lambda cells: (cells.count("yes"), len(alike[cells])))
        table = [["model", *(HEADINGS.get(m, f"`{m.__name__}`") for m in methods)]]
        table += [["---"] * len(table[0]), ["any that is not named below", *usual]]
        table += [["; ".join(kinds), *cells] for cells, kinds in alike.items() if cells != usual]
        lines += [f"## {topic}", "", *(f"| {' | '.join(row)} |" for row in table), ""]
    lines += ["## Why not", "", *(f"{i}. {r.text}" for i, r in enumerate(REFUSALS, 1)), ""]
    return "\n".join([*lines, "## The models that are tested", "", "; ".join(KINDS) + "."])


def test_the_docs_show_the_matrix():
    page = Path(__file__).parents[1] / "docs" / "what-works.md"
    before, mark, shown = page.read_text("utf-8").partition("<!-- matrix -->\n")
    if os.environ.get("UPDATE_DOCS"):
        page.write_text(before + mark + (shown := f"\n{what_works()}\n"), "utf-8")
    assert shown.split() == what_works().split()
