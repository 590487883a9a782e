"""`nonnested_test`: all-or-nothing tests between two models of the same rows."""

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from scipy import special

from ..adapters.registry import as_model
from ..core.arrays import Array
from ..core.coefficients import two_sided_p
from ..core.family import Family
from ..core.fits import Fits
from ..core.model import Model
from ..core.problem import Problem
from ..core.sample import Sample
from ..core.source import Source
from ..core.variance import Clustered, Variance
from ..errors import ModelError, OptionError, check_choice
from ..inference.lineup import models_of
from ..inference.nesting import why_not_nested
from ..inference.samples import require_same_rows
from ..models.estimation import maximum_likelihood
from ..models.new_data import Given
from .influence import Influence
from .jtest import NOTHING_TO_ADD, j_p_value
from .leads import TIE, Gaps, clarke, vuong
from .mixture import Mixture
from .sampling import Units
from .verdict import NonNestedTest

_CORRECTIONS = ("none", "aic", "bic")
_ENDLESS = (
    "Separation makes a rival's linear predictor infinite, so it has no coefficient. p needs none."
)
_UNKNOWN_ESTIMATES = (
    "p must allow for the estimation, of which bare predictions say nothing. Pass the fitted "
    "models, or predictions for other rows with new_data=True."
)


def nonnested_test(
    first: Any,
    second: Any,
    *,
    test: str = "vuong",
    correction: str | None = None,
    fitted: str | None = None,
    cluster: Any = None,
    new_data: bool = False,
) -> NonNestedTest:
    """Test two models against each other, when neither is a special case of the other.

    Parameters
    ----------
    first, second
        Models that `fitstat` takes, fitted to the same rows and outcome. Give a scikit-learn
        classifier as ``(classifier, X, y)``.
    test
        "vuong" asks which has the higher mean log-likelihood, and "clarke" which has the higher
        one in most rows. "j" adds each model's fit to the other, and asks if it helps.
    correction
        The penalty for parameters behind the result's `statistic`: "none" (Vuong's
        default), "aic" or "bic" (Clarke's default). The table shows all three. `p` needs
        none, since it allows for the estimation itself.
    fitted
        What the J test adds: the rival's linear predictor ("link", the default), or its
        probabilities or mean ("response").
    cluster
        A column name or values, for rows that are not independent. By default, the models' own
        clusters.
    new_data
        Say that bare predictions are for other rows than their models were fitted to.

    References
    ----------
    Vuong (1989); Shi (2015); Clarke (2007); Davidson and MacKinnon (1981, 2002).

    Examples
    --------
    >>> import pseudor2 as pr, statsmodels.api as sm
    >>> data = sm.datasets.anes96.load_pandas().data
    >>> party, status = pr.fit("vote ~ PID", data), pr.fit("vote ~ income + educ", data)
    >>> nonnested_test(party, status).preferred()
    'first'
    """
    check_choice("test", test, ("vuong", "clarke", "j"))
    if (fitted if test != "j" else correction) is not None:
        raise OptionError(
            "correction is for Vuong's and Clarke's tests, and fitted for the J test."
        )
    a, b = map(as_model, models_of([first, second]).values())  # which refuses pooled ones
    if new_data:
        a, b = (m if m.held_out else as_model(m, Given(new_data=True)) for m in (a, b))
    require_same_rows([a, b])
    _refuse_nested(a, b)
    units, notes = Units(_variance(a, b, cluster), a.sample), []
    if not units.variance.trusts_model:
        notes.append(f"Variance: {units.variance.describe()}.")
    if test == "j":
        fitted = check_choice("fitted", fitted or "link", ("link", "response"))
        rows = [
            {"model": "first", **_j(a, b, fitted, units)},
            {"model": "second", **_j(b, a, fitted, units)},
        ]
        added = "linear predictor" if fitted == "link" else "predicted outcome"
        notes.append(f"Each model is refitted with its rival's {added}; a small p rejects it.")
        if _is_endless(a, fitted) or _is_endless(b, fitted):
            notes.append(_ENDLESS)
        return NonNestedTest(test, pd.DataFrame(rows), None, _describe(a, b), tuple(notes))

    gaps = _gaps(a, b, test, units)
    penalties, reason = _penalties(a, b)
    default = "bic" if test == "clarke" and not reason else "none"
    correction = check_choice("correction", correction or default, _CORRECTIONS)
    if reason and correction != "none":
        raise ModelError(f"Cannot correct for the number of parameters: {reason}.")
    if reason:
        notes.append(f"There is no correction for the number of parameters: {reason}.")
    frame, lead = vuong(gaps, penalties) if test == "vuong" else clarke(gaps, penalties)
    frame.insert(0, "correction", _CORRECTIONS)
    unknown = [
        not own.params.size and not m.held_out for own, m in ((gaps.first, a), (gaps.second, b))
    ]
    if any(unknown) and test == "vuong" and not reason and units.variance.trusts_model:
        lead = frame["difference"][0] - penalties[1] / 2  # a parameter gains a half by chance
        frame["p"] = two_sided_p(lead / np.sqrt(gaps.variance), units.df)
    elif any(unknown):
        frame["p"] = np.nan
        notes.append(f"There is no p-value: {_UNKNOWN_ESTIMATES}")
    leader = "first" if lead > 0 else "second"
    return NonNestedTest(test, frame, correction, _describe(a, b), tuple(notes), leader)


def _refuse_nested(a: Model, b: Model) -> None:
    forward, backward = _is_nested(a, b), _is_nested(b, a)
    if forward and backward:
        raise ModelError(
            "The two models are the same, however their terms are coded: there is nothing to test."
        )
    if forward or backward:
        raise ModelError(
            f"The {'first' if forward else 'second'} model is nested in the other, where "
            "non-nested tests are invalid. Use pr.compare instead."
        )


def _is_nested(small: Model, large: Model) -> bool:
    """Whether one model is a special case of another, as far as their designs show."""
    return not isinstance(small, Mixture) and any(
        not why_not_nested(small.family, inner, *outer)
        for inner in _designs(small)
        for outer in _with_limits(large)
    )


def _with_limits(model: Model) -> list[tuple[Family, Sample]]:
    """The regressions that a model holds, those at the edge of its parameters included."""
    own = [(model.family, sample) for sample in _designs(model)]
    if limit := model.family.in_the_limit:
        return own + [(limit, replace(sample, parts=())) for _, sample in own]
    return own


def _designs(model: Model) -> list[Sample]:
    if isinstance(model, Mixture):  # it holds each of its theories
        return [model.sample.with_designs([design]) for design in model.sample.parts[:-1]]
    return [model.sample] if _is_regression(model) else []


def _is_regression(model: Model) -> bool:
    """Whether the family's likelihood and a known design are the whole of the model."""
    return type(model) is Model and model.basis is not None


def _describe(a: Model, b: Model) -> tuple[str, ...]:
    def name(model: Model) -> str:
        formula = getattr(model.source, "formula", "") if _is_regression(model) else ""
        return f"{model.title}, {formula}" if formula else model.title

    return f"First: {name(a)}", f"Second: {name(b)}", a.describe()[1]


def _variance(a: Model, b: Model, cluster: Any) -> Variance:
    """The clusters asked for, or else the more cautious of the models' own variances."""
    if cluster is not None:
        codes = (a if a.source.frame is not None else b).source.groups(cluster)[0]
        return Clustered.of(codes, cluster if isinstance(cluster, str) else "")
    own = [(model.variance, model.variance.units(model.sample)) for model in (a, b)]
    groupings = [pd.factorize(units)[0] for _, units in own if units is not None]
    if len(groupings) == 2 and not np.array_equal(*groupings):
        raise OptionError("The models are clustered in different ways. Choose one with cluster=.")
    return min(own, key=lambda each: (each[1] is None, each[0].trusts_model))[0]


def _gaps(a: Model, b: Model, test: str, units: Units) -> Gaps:
    if ("discrete" in a.family.kinds) != ("discrete" in b.family.kinds):
        raise ModelError(
            f"The {a.family.name} and the {b.family.name} likelihood cannot be compared: one is a "
            "probability and the other a density."
        )
    for model in (a, b):
        _refuse_absorbed(model)
        model.demand(f"run {test.capitalize()}'s test", "likelihood", "probabilities")
        by_row = type(model) is Model or "pointwise_loglik" in model.fits.known
        if not by_row or model.sample.sets is not None:
            raise ModelError(
                f"{model.title} ties the rows of a group together, so a row has no likelihood "
                "of its own. Use pr.compare instead."
            )
    values = a.fits.pointwise_loglik[0] - b.fits.pointwise_loglik[0]
    if np.ptp(values) < 100 * TIE:
        raise ModelError("The two models fit every row equally well: there is nothing to test.")
    return Gaps(values, _influence(a, units), _influence(b, units), units)


def _influence(model: Model, units: Units) -> Influence:
    """How the estimates depend on these rows: not at all, if they come from others."""
    fits = model.fits
    if isinstance(model, Mixture):
        likelihood, bread = model.specification.likelihood, model.diagnosis.estimate.covariance
        if model.run is not None:
            bread = model.working_covariance
        return Influence(likelihood.scores, model.working, bread, units, "finite" in model.lacks)
    if model.held_out or not _is_regression(model):
        nothing = np.empty((0, model.sample.n_rows))
        return Influence(lambda params: nothing, np.empty(0), np.empty((0, 0)), units)

    def scores_at(params: Array) -> Array:
        return Fits(fits.family, fits.sample, params[None]).scores.dense()[0]

    return Influence(scores_at, fits.params[0], fits.covariance[0], units, "finite" in model.lacks)


def _penalties(a: Model, b: Model) -> tuple[Array, str]:
    """What each correction takes off the first model's lead, and why it is NaN if it is."""
    reasons = [m.lacks.get(need) for m in (a, b) for need in ("parameters", "maximum", "counted")]
    reason = next((reason.text for reason in reasons if reason), "")
    spare = np.nan if reason else a.fits.n_params - b.fits.n_params
    return np.array([0, spare, spare * np.log(a.nobs) / 2]), reason


def _refuse_absorbed(model: Model) -> None:
    if model.sample.absorbed:
        raise ModelError(
            "Non-nested tests allow for the error of every estimate, which absorbed factors hide. "
            "Write each such factor in the formula, as in C(g), or use pr.compare."
        )


def _j(model: Model, rival: Model, fitted: str, units: Units) -> dict[str, float]:
    """Refit a model with its rival's fit as further columns, and test those."""
    for each in (model, rival):
        each.demand("run the J test", "design", "maximum", "covariance")
        _refuse_absorbed(each)
        if not _is_regression(each) or each.sample.parts:
            raise ModelError(
                f"The J test takes regressions with one formula, and {each.title} is not one."
            )
    added = _rival_columns(model, rival, fitted)
    found = {"estimate": np.nan, "se": np.nan, "statistic": np.nan, "p": np.nan}
    found |= {"df": len(added) * model.family.n_equations, "p_textbook": np.nan}
    if not _is_endless(rival, fitted):
        found |= _joint_fit(model, added, units)
    return found | {"p": j_p_value(model.fits, rival.fits, added, units)}


def _is_endless(rival: Model, fitted: str) -> bool:
    return fitted == "link" and "finite" in rival.lacks


def _joint_fit(model: Model, added: Array, units: Units) -> dict[str, float]:
    """The textbook's test: that of the `added` columns' coefficients."""
    own = model.fits.sample  # well conditioned, and with no redundant columns
    columns = (*["the model's own"] * own.n_columns, *["the rival's fit"] * len(added))
    problem = Problem(
        family=model.family,
        sample=replace(own, design=own.design.plus(added[None])),
        source=Source(n_given=own.n_rows, columns=columns),
        categories=model.categories,
        variance=units.variance,
    )
    joint = maximum_likelihood(problem)
    joint.demand("run the J test", "covariance")
    assert joint.estimates is not None and joint.vcov is not None and joint.basis is not None
    new = np.flatnonzero(
        np.array([label.term == columns[-1] for label in joint.labels]) & ~joint.basis.aliased
    )
    if not len(new):
        raise ModelError(NOTHING_TO_ADD)
    estimates, covariance = joint.estimates[new], joint.vcov[np.ix_(new, new)]
    if len(new) == 1:
        estimate, se = estimates.item(), np.sqrt(covariance.item())
        statistic, textbook = estimate / se, two_sided_p(estimate / se, joint.df)
    else:
        estimate, se, statistic = np.nan, np.nan, estimates @ np.linalg.solve(covariance, estimates)
        textbook = special.chdtrc(len(new), statistic)
    found = {"estimate": estimate, "se": se, "statistic": statistic}
    return found | {"df": len(new), "p_textbook": textbook}


def _rival_columns(model: Model, rival: Model, fitted: str) -> Array:
    if fitted == "response":
        return rival.fits.probabilities[0, bool(rival.categories) :]
    eta, offset = rival.fits.linear_predictor[0], model.sample.offset
    return eta if offset is None else eta - offset  # the model keeps its own offset
