"""`fit`: the library's own models."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from ..core.frames import as_frame, is_frame
from ..core.model import Record
from ..core.sample import Sample
from ..errors import OptionError, check_choice, check_level
from ..families import CategoricalFamily, Multinomial
from ..tables import Result, Section, Table, format_number, format_p
from .estimation import firth, maximum_likelihood
from .new_data import new_offset
from .preparation import prepare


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
    event: Any = None,
    cov_type: str = "classical",
    cluster: Any = None,
    penalty: str | None = None,
    context: Mapping[str, Any] | None = None,
) -> "Model":
    """Fit a regression by maximum likelihood. Rows with missing values are left out.

    Parameters
    ----------
    formula
        Such as ``"y ~ x + C(g) + I(x**2)"``. Grouped binary data are ``"yes + no ~ x"``.
    data
        A pandas or polars frame, or a dict of columns.
    family
        "binary", "ordinal" or "multinomial"; also "linear", "poisson", "negative_binomial"
        and "weibull".
    link
        For binary and ordinal models: "logit" (the default), "probit", "cloglog", "loglog" or
        "cauchit".
    categories
        The outcome's categories in order: lowest first, or failure then event. The default is a
        Categorical's order, or else sorted. Text outcomes of ordinal models need an order.
    base
        The category that the others are set against; by default the first.
    weights, weight_type
        A column name or values, and "frequency" or "sampling". By default whole numbers are
        frequencies and anything else is a sampling weight.
    offset
        A column name or values, added to the linear predictor.
    event
        For Weibull models, a column that is 1 where the ending was seen and 0 if censored.
    cov_type, cluster
        "classical" or "robust" standard errors; or a column to cluster them by. Sampling
        weights always give robust ones.
    penalty
        "firth" for Firth's penalised binary fit, which stays finite under separation.
    context
        Functions and constants for the formula, beyond those that the calling code can see.

    Examples
    --------
    >>> import statsmodels.api as sm
    >>> data = sm.datasets.spector.load_pandas().data
    >>> round(fit("GRADE ~ GPA + TUCE + PSI", data).loglik, 3)
    -12.89
    """
    check_choice("cov_type", cov_type, ("classical", "robust"))
    check_choice("penalty", penalty, (None, "firth"))
    problem = prepare(
        formula,
        data,
        family=family,
        link=link,
        categories=categories,
        base=base,
        weights=weights,
        weight_type=weight_type,
        offset=offset,
        event=event,
        context=context,
        also=[cluster] if isinstance(cluster, str) else [],
    )
    if problem.sample.offset is not None and isinstance(problem.family, Multinomial):
        name = problem.categories[problem.family.base]
        note = f"The offset is added to each category's log-odds against {name}."
        problem = replace(problem, notes=(*problem.notes, note))
    clusters = None if cluster is None else problem.source.groups(cluster)[0]
    cov_type = cov_type if clusters is None else "clustered"
    if penalty is None:
        return Model(maximum_likelihood(problem, cov_type=cov_type, clusters=clusters))
    if problem.family.name != "binary":
        raise OptionError(f"Firth's penalty is for binary models, not {problem.family.name} ones.")
    return Model(firth(problem, cov_type=cov_type, clusters=clusters))


@dataclass(frozen=True, eq=False, repr=False)
class Model(Result):
    """A model fitted by `fit`. Pass it to `fitstat`, `regression_table` or `simulate`."""

    record: Record

    @property
    def params(self) -> pd.Series:
        """The estimates by term; for a multinomial model, by equation and term."""
        return self._column("estimate")

    @property
    def se(self) -> pd.Series:
        """The standard errors, labelled as `params`."""
        return self._column("se")

    @property
    def covariance(self) -> pd.DataFrame:
        index = self.params.index
        return pd.DataFrame(self.record.covariance, index=index, columns=index, copy=True)

    @property
    def loglik(self) -> float:
        return float(self.record.fits.loglik[0])

    @property
    def nobs(self) -> float:
        return self.record.nobs

    @property
    def categories(self) -> tuple[Any, ...]:
        return self.record.categories

    def predict(self, data: Any = None, *, offset: Any = None) -> pd.DataFrame:
        """Each category's probability, or the expected outcome, for the fitted or for new rows."""
        record = self.record
        assert record.params is not None
        if data is None:
            once = np.unique(record.source.positions, return_index=True)[1]
            sample, index = record.sample.rows(once), record.source.labels[once]
        else:
            X = record.source.design(data)
            offsets = new_offset(record, data, offset, X.shape[1])
            sample = Sample(np.empty((1, X.shape[1])), X[None], offset=offsets)
            index = as_frame(data).index if is_frame(data) else None
        family, params = record.family, record.params[None]
        means = family.mean(family.predictors(sample, params), family.split(params)[1])[0]
        categorical = isinstance(family, CategoricalFamily)
        columns = list(record.categories) if categorical else [record.outcome]
        return pd.DataFrame(means.T, index=index, columns=columns)

    def to_frame(self, level: float = 0.95) -> pd.DataFrame:
        """One row a parameter: equation, term, kind, estimate, se, statistic, p, lower, upper."""
        return self.record.coefficients(check_level("level", level))

    def table(self, digits: int = 3) -> Table:
        record, rows = self.record, list[Sequence[str] | Section]()
        group = (None, "coefficient")
        for row in self.to_frame().itertuples():
            if (row.equation, row.kind) != group:
                group = (row.equation, row.kind)
                title = {"cut": "Cut-points", "scale": "Scale"}.get(row.kind)
                rows.append(Section(title or f"{row.equation} against {record.base}"))
            estimate, se, lower, upper = (
                format_number(value, digits, keep_small=True)
                for value in (row.estimate, row.se, row.lower, row.upper)
            )
            test = [format_number(row.statistic, 2), format_p(row.p)]
            test = test if row.kind == "coefficient" else ["", ""]
            interval = f"[{lower}, {upper}]" if lower else ""
            rows.append([row.term, estimate or "omitted", se, *test, interval])
        errors = [] if record.cov_type == "classical" else [f"Standard errors: {record.cov_type}."]
        statistic = "t" if record.family.name == "linear" else "z"
        return Table(
            ["", "Estimate", "Std. error", statistic, "p", "95% interval"],
            rows,
            title=record.title,
            lead=[*record.describe(), f"Log-likelihood: {format_number(self.loglik, digits)}"],
            notes=[*errors, *record.notes],
        )

    def _column(self, name: str) -> pd.Series:
        keys = ["equation", "term"] if self.record.equations else "term"
        return self.to_frame().set_index(keys)[name]
