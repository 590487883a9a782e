"""statsmodels' MixedLM, as one of our multilevel models."""

from dataclasses import replace
from functools import cached_property, partial
from typing import Any

import numpy as np
import pandas as pd

from ..adapters import statsmodels_labels as labels
from ..adapters.registry import register_adapter
from ..core.arrays import Array
from ..core.problem import Problem
from ..core.source import Source
from ..errors import ModelError, warn
from ..families import Linear
from .draws import Draws
from .fitting import _Estimator
from .grouping import Grouping
from .hierarchy import Hierarchy
from .ml.maximum import Maximum
from .ml.model import MarginalModel, fit_marginal

_REML = (
    "The estimates and their shares of variance are REML's. The log-likelihood, its tests and the "
    "information criteria are those of the maximum likelihood fit, which can compare fixed parts."
)
_STALE = (
    "MixedLM stopped short of the maximum, so the fit was finished here. These results are the "
    "maximum's; the model's own estimates are stale. Refit with method='powell'."
)


@register_adapter("statsmodels.regression.mixed_linear_model.MixedLMResults")
def adapt(result: Any) -> MarginalModel:
    model = result.model
    altered = (getattr(result, "freepat", None), model.cov_pen, model.fe_pen)
    if any(part is not None for part in altered) or not hasattr(result, "reml"):
        raise ModelError(
            "A MixedLM with a penalty or with free= is not supported. Fit it without, or write "
            "uncorrelated terms as (1 | g) + (0 + x | g) in pr.fit_multilevel."
        )
    problem = labels.base_problem(model, Linear(), np.asarray(model.endog, dtype=float))
    groupings = _groupings(model, problem.source)
    hierarchy = Hierarchy(_with_columns(problem, groupings), tuple(groupings))
    fit = _by_reml if result.reml else partial(fit_marginal, points=None, progress=None)
    fitted: Any = _Estimator(hierarchy, fit).run(hierarchy)
    gaps = np.abs(fitted.estimates[:-1] - result.fe_params) / np.sqrt(np.diag(fitted.vcov))[:-1]
    short = not result.reml and fitted.loglik - result.llf > 0.01
    if short or not result.converged or (gaps > 0.05).any():
        warn(_STALE)
        return replace(fitted, notes=(*fitted.notes, _STALE))
    return fitted


class _RestrictedMaximum(Maximum):
    """The likelihood's maximum, which gives tests and limits, showing REML's estimates."""

    @cached_property
    def _peak(self) -> Maximum:
        return Maximum(self.hierarchy, self.restricted.peak, self.pooled, self.asked)

    @cached_property
    def estimate(self) -> Draws:
        return self._peak.estimate

    @cached_property
    def modes(self) -> list[tuple[Array, Array]]:
        return self._peak.modes

    @cached_property
    def covariance(self) -> Array:
        return self._peak.covariance

    @cached_property
    def wide_covariance(self) -> Array:
        return self.covariance


def _by_reml(hierarchy: Hierarchy, **fields: Any) -> MarginalModel:
    plain = fit_marginal(hierarchy, None, None)
    found = plain.maximum
    maximum = _RestrictedMaximum(hierarchy, found.summit, found.pooled, found.asked)
    return MarginalModel.around(
        hierarchy,
        maximum.estimate,
        {"maximum": found},
        {"loglik": plain.fits.loglik},
        dict(plain.lacks),
        plain.notes if maximum._peak.singular else (),
        name=plain.name.replace("(ML)", "(REML)"),
        fit_notes=(*plain.fit_notes, _REML),
        maximum=maximum,
        **fields,
    )


def _groupings(model: Any, source: Source) -> list[Grouping]:
    """The groups' own terms, and a nested intercept for each variance component."""
    groups, found = np.asarray(model.groups), []
    name = labels.holder(source, groups) or "group"
    if model.k_re:
        Z = np.asarray(model.exog_re, dtype=float).T
        terms, constant = list(map(str, model.data.exog_re_names)), None
        if (Z[0] == 1).all():
            terms[0], constant = "Intercept", 0
        slopes = Source(
            n_given=source.n_given, index=source.index, columns=tuple(terms), constant=constant
        )
        found.append(_grouping(name, groups, Z, None if terms == ["Intercept"] else slopes))
    for label, blocks in zip(model.exog_vc.names, model.exog_vc.mats, strict=True):
        codes, before = np.empty(len(groups), dtype=np.intp), 0
        for group, block in zip(model.group_labels, blocks, strict=True):
            block = block.toarray() if hasattr(block, "toarray") else np.asarray(block)
            if not (np.isin(block, (0, 1)).all() and (block.sum(axis=1) == 1).all()):
                raise ModelError(
                    f"The variance component {label!r} is not a set of intercepts, as "
                    "'0 + C(class)' is. Write the model in pr.fit_multilevel."
                )
            codes[model.row_indices[group]] = before + block.argmax(axis=1)
            before += block.shape[1]
        inner = label if model.n_groups == 1 else f"{name}:{label}"
        found.append(_grouping(inner, codes, np.ones((1, len(codes))), None))
    return found


def _with_columns(problem: Problem, groupings: list[Grouping]) -> Problem:
    """Put what MixedLM was given as arrays into the data frame, where predictions look for it."""
    source = problem.source
    columns: dict[str, Any] = dict(
        zip(source.columns, problem.sample.design.dense()[0], strict=True)
    )
    needed = [] if source.frame is not None else list(source.variables)
    for grouping in groupings:
        columns |= dict(zip(grouping.terms, grouping.Z, strict=True))
        columns[grouping.name] = grouping.labels[grouping.codes]
        needed += grouping.variables
    frame = source.frame
    if frame is None:
        frame = pd.DataFrame(index=range(source.n_given) if source.index is None else source.index)
    absent = pd.DataFrame({name: columns[name] for name in needed if name not in frame})
    if not absent.empty:
        absent = absent.set_axis(source.positions).reindex(range(len(frame)))
        frame = frame.assign(**{name: values.array for name, values in absent.items()})
    return replace(problem, source=replace(source, frame=frame))


def _grouping(name: str, values: np.ndarray, Z: Array, source: Source | None) -> Grouping:
    codes, levels = pd.factorize(values, sort=True)
    return Grouping((name,), pd.Index(levels), codes, Z, source)
