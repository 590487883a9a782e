"""`fit`: the library's own models."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from ..core.family import CategoricalFamily
from ..core.firth import solve_firth
from ..core.frames import as_frame
from ..core.model import Model
from ..core.survey import Survey
from ..errors import OptionError, check_choice
from .absorption import absorbing
from .dependence import Dependence
from .estimation import estimate
from .parsing import check_dot
from .preparation import prepare
from .subpopulation import noting, subpopulation


def fit(
    formula: str,
    data: Any,
    *,
    family: str = "binary",
    link: str | None = None,
    categories: Sequence[Any] | None = None,
    base: Any = None,
    weights: Any = None,
    weight_type: str | None = None,
    offset: Any = None,
    cov_type: str = "classical",
    cluster: Any = None,
    survey: Survey | None = None,
    where: Any = None,
    absorb: str | Sequence[str] = (),
    penalty: str | None = None,
    context: Mapping[str, Any] | None = None,
    **options: Any,
) -> Model:
    """Fit a regression by maximum likelihood. Rows with missing values are left out.

    Parameters
    ----------
    formula
        Such as ``"y ~ x + C(g) + I(x**2)"``. Grouped binary data are ``"yes + no ~ x"``.
    data
        A pandas or polars frame, or a dict of columns.
    family
        "binary", "ordinal" or "multinomial"; also "adjacent_category", "continuation_ratio",
        "conditional", "linear", "tobit", "poisson", "negative_binomial" and "weibull".
    link
        For binary, ordinal and continuation-ratio models: "logit" (the default), "probit",
        "cloglog", "loglog" or "cauchit". Binary models take "log" too, for risk ratios.
    categories
        The outcome's categories in order: lowest first, or failure then event. The default is a
        Categorical's order, or else sorted. Text outcomes of ordinal models need an order.
    base
        The category, or the alternative, that the others are set against; by default the first.
    weights, weight_type
        A column name or values, and "frequency" or "sampling". Fractions are sampling weights
        by default. Whole numbers could be either, so they need `weight_type`.
    offset
        A column name or values, added to the linear predictor.
    cov_type, cluster
        "classical" or "robust" standard errors; or a column to cluster them by. Sampling
        weights always give robust ones.
    survey
        A `Survey`, which holds the weights, strata and clusters, or the replicate weights.
    where
        The subpopulation to fit: a condition such as ``"age >= 18"``, or True or False for each
        row. Unlike dropping the other rows first, this keeps a survey's design whole.
    absorb
        Columns whose levels each get an effect that is fitted but not reported.
    penalty
        "firth" for Firth's fit of a categorical outcome, which stays finite under separation.
    context
        Functions and constants for the formula, beyond those that the calling code can see.
    **options
        Those of the family, which docs/families.md explains. Formulas such as ``"~ z"``:
        `nonparallel` (ordinal), `scale` (binary, ordinal), `inflation` and `hurdle` (counts).
        For conditional models, the columns `groups` and `alternative`, the formula
        `case_specific`, a dict of `nests`, and `shared_lambda`. For Tobit models, the limits
        `left` and `right`. For Weibull models, `event`: 1 where the ending was seen, else 0.

    Examples
    --------
    >>> import statsmodels.api as sm
    >>> data = sm.datasets.spector.load_pandas().data
    >>> round(fit("GRADE ~ GPA + TUCE + PSI", data).loglik, 3)
    -12.89
    """
    check_choice("penalty", penalty, (None, "firth"))
    frame, design = as_frame(data), Dependence(cov_type, cluster, survey)
    weights, weight_type = design.weights(frame, weights, weight_type)
    if isinstance(absorb, pd.Series | pd.DataFrame | np.ndarray):
        raise OptionError("absorb takes a column's name or a list of names, and no values.")
    absorb = [absorb] if isinstance(absorb, str) else list(dict.fromkeys(absorb or ()))
    check_dot(formula, frame.columns, design.columns)
    within = subpopulation(frame, where)
    problem = prepare(
        formula,
        frame,
        family=family,
        link=link,
        categories=categories,
        base=base,
        weights=weights,
        weight_type=weight_type,
        offset=offset,
        context=context,
        also=[*design.columns, *absorb],
        within=within,
        **options,
    )
    fitted = problem.family
    if offset is not None and isinstance(fitted, CategoricalFamily) and fitted.has_base:
        name = problem.categories[fitted.base]
        note = f"The offset is added to each category's log-odds against {name}."
        problem = replace(problem, notes=(*problem.notes, note))
    problem = design.attach(noting(problem, where, within), frame, weight_type)
    if penalty is not None:
        if not fitted.takes_firth:
            raise OptionError(
                "Firth's penalty is for plain binary, ordered and multinomial models, and this "
                f"one is not ({fitted.title}). Leave penalty out."
            )
        if absorb:
            raise OptionError(
                f"Firth's penalty needs every parameter. Write C({absorb[0]}) in the formula, in "
                "place of absorb=."
            )
        problem = replace(problem, penalty=solve_firth)
    return estimate(absorbing(problem, absorb) if absorb else problem)
