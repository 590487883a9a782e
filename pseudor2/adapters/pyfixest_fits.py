"""pyfixest's `feglm`, `fepois` and `feols`, whose fixed effects become absorbed factors."""

from copy import deepcopy
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from ..core.design import Design
from ..core.model import Model
from ..core.problem import Problem, binary_rows
from ..core.sample import Sample
from ..core.variance import INDEPENDENT, Clustered, Robust, TwoWay, Variance
from ..errors import DataError, ModelError, warn
from ..families import Family, get_family
from ..models.absorption import absorbing
from ..models.estimation import maximum_likelihood
from ..models.recipe import FormulaSource, take_probe
from .foreign_recipe import ForeignRecipe
from .registry import register_adapter
from .slips import check_formula, check_labelled, check_products, check_values

_FAMILIES = {
    "Felogit": ("binary", "logit"),
    "Feprobit": ("binary", "probit"),
    "Fepois": ("poisson", None),
    "Fegaussian": ("linear", None),
    "Feols": ("linear", None),
}
_STALE = (
    "pyfixest's coefficients are not those that maximise the likelihood, so the fit was finished "
    "here. These results are the maximum's. Refit with more iterations."
)


@register_adapter("pyfixest.estimation.models.feols_.Feols")
def adapt(fit: Any, weight_type: str | None = None) -> Model:
    kind = type(fit).__name__
    if kind not in _FAMILIES:
        raise ModelError(f"pyfixest's {kind} is not supported. feglm, fepois and feols are.")
    if not isinstance(getattr(fit, "_data", None), pd.DataFrame):
        raise DataError(
            "This pyfixest fit kept no data, and the measures need each row. Fit it again with "
            "store_data=True and lean=False."
        )
    problem = _problem(fit, get_family(*_FAMILIES[kind]), weight_type)
    fitted = maximum_likelihood(problem)
    # Its coefficients come without the effects, so they cannot start the climb.
    theirs = fit.coef().reindex(fitted.columns).to_numpy()
    known = np.flatnonzero(np.isfinite(theirs))
    if fitted.infinite is not None or fitted.estimates is None or len(known) != len(fit.coef()):
        return fitted
    if (np.abs(fitted.estimates[known] - theirs[known]) > 0.05 * fitted.se.iloc[known]).any():
        warn(_STALE)
        return replace(fitted, notes=(*fitted.notes, _STALE))
    if problem.sample.sampling and fit._vcov_type == "iid":
        return fitted
    reported = np.diag(np.diag(np.asarray(fitted.vcov)))  # which keeps the variance of log sigma
    reported[np.ix_(known, known)] = fit._vcov
    return replace(fitted, reported=reported)


def _problem(fit: Any, family: Family, weight_type: str | None) -> Problem:
    from pyfixest.estimation.formula.factor_interaction import factor_interaction

    formula = fit._fml.partition("|")[0]
    check_formula(formula)
    frame, spec = fit._data, fit._model_spec["second_stage"]
    right = _replayable(spec.rhs)
    context = {"i": factor_interaction, **fit._context}
    counted = frame.reset_index(drop=True)  # i() needs labels without gaps
    y, X = (
        np.asarray(part.get_model_matrix(counted, context=context, output="pandas"), dtype=float).T
        for part in (spec.lhs, right)
    )
    absorbed = [name.strip() for name in fit._fixef.split("+")] if fit._has_fixef else []
    joint = {
        name: np.asarray(fit._fe)[:, j] for j, name in enumerate(absorbed) if name not in frame
    }
    recipe = ForeignRecipe.of(right, frame)
    source = _Renumbered(
        n_given=len(frame),
        frame=frame.assign(**joint),
        index=frame.index,
        columns=recipe.columns,
        constant=recipe.columns.index("Intercept") if "Intercept" in recipe.columns else None,
        offset=fit._offset_name if fit._offset_name in frame else None,
        weights=fit._weights_name,
        formula=formula,
        recipe=recipe,
        context=context,
        probe=take_probe(X, None),
    )
    check_labelled(source)
    check_values(formula, frame)
    check_products(source, X)
    has_offset = fit._offset_name is not None  # fepois holds zeros otherwise
    offset = np.asarray(fit._offset, dtype=float).reshape(1, -1) if has_offset else None
    problem = Problem(
        family=family,
        sample=Sample(y, Design(np.ascontiguousarray(X)[None]), offset=offset),
        source=source,
        outcome=fit._depvar,
        variance=_variance(fit, source),
    )
    weights = frame[fit._weights_name] if fit._has_weights else None
    weight_type = weight_type or ("frequency" if fit._weights_type == "fweights" else "sampling")
    if "categorical" in family.kinds:
        problem = binary_rows(replace(problem, categories=(0, 1)), y[0], weights, weight_type)
    else:
        family.check_outcome(y[0], problem.outcome)
        problem = problem.weighted(weights, weight_type)
    return absorbing(problem, absorbed) if absorbed else problem


class _Renumbered(FormulaSource):
    """pyfixest numbers its rows from 0, and forgets their labels."""

    def column(self, given: Any, what: str) -> pd.Series:
        if isinstance(given, pd.Series) and not any(
            given.index.equals(counted) for counted in (self.index, pd.RangeIndex(len(given)))
        ):
            raise DataError(
                f"pyfixest does not keep the rows' labels, so the {what} cannot be matched by "
                "them. Give the name of a column."
            )
        return super().column(given, what)


def _replayable(spec: Any) -> Any:
    """Give ``i()`` back the base levels that pyfixest leaves out of what it remembers."""
    states = deepcopy(spec.encoder_state)
    for _, state in states.values():
        coded = [own for key, own in state.items() if key.startswith("__contrasts_")]
        for own in coded:
            own["levels"] = own["categories"]
        if coded and "bin_mapping" not in state:
            state["categories"] = coded[0]["categories"]
    return spec.update(encoder_state=states)


def _variance(fit: Any, source: FormulaSource) -> Variance:
    if fit._is_clustered:
        assert source.frame is not None
        ways = [
            Clustered.of(
                pd.factorize(fit._cluster_df.iloc[:, j])[0], name if name in source.frame else ""
            )
            for j, name in enumerate(fit._clustervar)
        ]
        return ways[0] if len(ways) == 1 else TwoWay.of(*ways)
    if fit._vcov_type == "iid":
        return INDEPENDENT
    return Robust() if fit._vcov_type == "hetero" else Robust(fit._vcov_type_detail)
