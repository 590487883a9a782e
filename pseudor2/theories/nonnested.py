"""`nonnested_test`: all-or-nothing tests between two models of the same rows."""

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from scipy import special

from ..core.arrays import Array, Indices
from ..core.model import Record
from ..errors import ModelError, OptionError, check_choice
from ..inference.lineup import records_of
from ..inference.samples import require_same_rows
from ..measures.likelihood import DISCRETE
from ..models.estimation import maximum_likelihood
from ..models.problem import Problem
from .influence import Influence
from .jtest import Fit, j_p_value
from .leads import TIE, Gaps, clarke, vuong
from .nesting import is_nested
from .sampling import Units
from .verdict import NonNestedTest

_CORRECTIONS = ("none", "aic", "bic")


def nonnested_test(
    first: Any,
    second: Any,
    *,
    test: str = "vuong",
    correction: str | None = None,
    fitted: str | None = None,
    cluster: Any = None,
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
        The penalty for parameters behind the result's `statistic` and `p`: "none" (Vuong's
        default), "aic" or "bic" (Clarke's default). The table shows all three.
    fitted
        What the J test adds: the rival's linear predictor ("link", the default), or its
        probabilities or mean ("response").
    cluster
        A column name or values, for Vuong's and the J test on rows that are not independent. By
        default, the models' own clusters.

    References
    ----------
    Vuong (1989); Clarke (2007); Davidson and MacKinnon (1981).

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
    a, b = records_of([first, second]).values()
    require_same_rows([a, b])
    _refuse_nested(a, b)
    clusters = _clusters(a, b, cluster)
    units = Units(a.sample.row_weights, a.weight_type != 'sampling', clusters)
    notes = []
    if clusters is not None:
        notes.append(f"The variance allows for {clusters.max() + 1:,} clusters.")
    if test == "j":
        fitted = check_choice("fitted", fitted or "link", ("link", "response"))
        rows = [
            {"model": "first", **_j(a, b, fitted, units)},
            {"model": "second", **_j(b, a, fitted, units)},
        ]
        added = "linear predictor" if fitted == "link" else "predicted outcome"
        notes.append(f"Each model is refitted with its rival's {added}; a small p rejects it.")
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
    return NonNestedTest(test, frame, correction, _describe(a, b), tuple(notes))


def _refuse_nested(a: Record, b: Record) -> None:
    forward, backward = is_nested(a, b), is_nested(b, a)
    if forward and backward:
        raise ModelError(
            "The two models are the same, however their terms are coded: there is nothing to test."
        )
    if forward or backward:
        raise ModelError(
            f"The {'first' if forward else 'second'} model is nested in the other, where "
            "non-nested tests are invalid. Use pr.compare instead."
        )


def _describe(a: Record, b: Record) -> tuple[str, ...]:
    def name(record: Record) -> str:
        formula = "" if record.kinds else getattr(record.source, "formula", "")
        return f"{record.title}, {formula}" if formula else record.title

    return f"First: {name(a)}", f"Second: {name(b)}", a.describe()[1]


def _clusters(a: Record, b: Record, cluster: Any) -> Indices | None:
    if cluster is not None:
        return (a if a.source.frame is not None else b).source.groups(cluster)[0]
    own = [record.clusters for record in (a, b) if record.clusters is not None]
    if len(own) == 2 and not np.array_equal(*(pd.factorize(codes)[0] for codes in own)):
        raise OptionError("The models are clustered in different ways. Choose one with cluster=.")
    if not own and any("cluster" in record.cov_type for record in (a, b)):
        raise OptionError("A model has clustered errors, so name its clusters with cluster=.")
    return own[0] if own else None


def _gaps(a: Record, b: Record, test: str, units: Units) -> Gaps:
    """Each row's log-likelihood under the first model minus the second, and the rows' weights."""
    if (a.family.name in DISCRETE) != (b.family.name in DISCRETE):
        raise ModelError(
            f"The {a.family.name} and the {b.family.name} likelihood cannot be compared: one is a "
            "probability and the other a density."
        )
    for record in (a, b):
        record.demand(f"run {test.capitalize()}'s test", "likelihood", "probabilities")
        if record.kinds and "pointwise_loglik" not in vars(record.fits):
            raise ModelError(
                f"{record.title} ties the rows of a group together, so a row has no likelihood "
                "of its own. Use pr.compare instead."
            )
    gaps = a.fits.pointwise_loglik[0] - b.fits.pointwise_loglik[0]
    if np.ptp(gaps) < 100 * TIE:
        raise ModelError("The two models fit every row equally well: there is nothing to test.")
    return Gaps(gaps, _influence(a, units), _influence(b, units), units)


def _influence(record: Record, units: Units) -> Influence:
    f = _fit(record)
    return Influence(lambda p: f.family.scores(f.sample, p[None])[0], f.params[0], np.linalg.inv(f.information), units)


def _fit(record: Record) -> Fit:
    return Fit(record.family, record.fits.sample, record.fits.params)


def _penalties(a: Record, b: Record) -> tuple[Array, str]:
    """What each correction takes off the first model's lead, and why it is NaN if it is."""
    reasons = [r.lacks.get(need) for r in (a, b) for need in ("parameters", "maximum")]
    reason = next(filter(None, reasons), "")
    ancillary = np.nan if reason else a.fits.n_params - b.fits.n_params
    return np.array([0, ancillary, ancillary * np.log(a.nobs) / 2]), reason


def _j(model: Record, rival: Record, fitted: str, units: Units) -> dict[str, float]:
    """Refit a model with its rival's fit as further columns, and test those by Wald."""
    model.demand("run the J test", "design", "maximum", "covariance")
    rival.demand("run the J test", "design", "maximum", "covariance")
    added, clusters = _rival_columns(model, rival, fitted), units.clusters
    own = model.fits.sample  # well conditioned, and with no redundant columns
    names = [model.terms[j] for j in model.basis.kept] if model.basis else model.terms
    problem = Problem(
        family=model.family,
        sample=replace(own, X=np.concatenate([own.X, added[None]], axis=1)),
        source=model.source,
        outcome=model.outcome,
        categories=model.categories,
        terms=(*names, *["the rival's fit"] * len(added)),
        weight_type=model.weight_type,
    )
    robust = "classical" if model.cov_type == rival.cov_type == "classical" else "robust"
    cov_type = robust if clusters is None else "clustered"
    joint = maximum_likelihood(problem, cov_type=cov_type, clusters=clusters)
    joint.demand("run the J test", "covariance")
    assert joint.basis is not None and joint.params is not None and joint.covariance is not None
    new = joint.basis.kept[joint.basis.kept >= own.n_columns]
    if not len(new):
        raise ModelError(
            "The rival's fit is a linear function of one model's own predictors, so the J test "
            "has nothing to add. For models that differ only in their link, use fitted='response'."
        )
    places = (np.arange(model.family.n_equations)[:, None] * len(problem.terms) + new).ravel()
    calibrated = j_p_value(_fit(model), _fit(rival), added, units, robust=cov_type != 'classical')
    if len(places) == 1:
        row = joint.coefficients().iloc[places[0]]
        return {key: row[key] for key in ("estimate", "se", "statistic", "p")} | {"df": 1, "p": calibrated}
    estimates = joint.params[places]
    wald = estimates @ np.linalg.solve(joint.covariance[np.ix_(places, places)], estimates)
    p = special.chdtrc(len(places), wald)
    return {"estimate": np.nan, "se": np.nan, "statistic": wald, "p": calibrated, "df": len(places)}


def _rival_columns(model: Record, rival: Record, fitted: str) -> Array:
    if fitted == "response":
        return rival.fits.probabilities[0, bool(rival.categories) :]
    eta, offset = rival.fits.linear_predictor[0], model.sample.offset
    return eta if offset is None else eta - offset  # the model keeps its own offset
