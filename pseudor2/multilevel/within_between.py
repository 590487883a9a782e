"""The within-between check, for group effects that correlate with the predictors."""

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
from scipy import special

from ..core.coefficients import two_sided_p
from ..errors import ModelError
from ..tables import Result, Table, format_number, format_p
from .grouping import Grouping
from .hierarchy import Hierarchy
from .ml.maximum import maximise


@dataclass(frozen=True, eq=False, repr=False)
class WithinBetween(Result):
    """Each predictor's effect within groups and between them, and a test that the two agree.

    Attributes
    ----------
    chi2, df
        The Wald statistic for all the differences together, and their number.
    p, df_groups
        Its p-value, from an F distribution with `df_groups` denominator degrees of freedom.
        Like the model's own tests, it allows for the number of groups.
    """

    _frame: pd.DataFrame
    chi2: float
    df: int
    df_groups: float
    p: float

    def to_frame(self) -> pd.DataFrame:
        """One row a term: within, between and their difference, each with its se, and p."""
        return self._frame.copy()

    def table(self, digits: int = 3) -> Table:
        rows = []
        for term, *values, p in self._frame.itertuples(index=False):
            cells = [format_number(value, digits, keep_small=True) for value in values]
            rows += [[term, *cells[::2], format_p(p)], ["", *(f"({c})" for c in cells[1::2]), ""]]
        verdict = (
            "The effects differ, so the model's coefficients blend the two. Add the group means "
            "as predictors, or use fixed effects."
            if self.p < 0.05
            else "At the 5% level, no sign that the group effects correlate with the predictors."
        )
        joint = f"χ²({self.df}) = {format_number(self.chi2, 2)}, p: {format_p(self.p)}"
        return Table(
            ["", "Within", "Between", "Difference", "p"],
            rows,
            title="Effects within and between groups",
            lead=[f"All differences together: {joint}"],
            notes=["Maximum likelihood, with standard errors in brackets.", verdict],
        )


def within_between(hierarchy: Hierarchy, grouping: Grouping, points: int | None) -> WithinBetween:
    """Refit with the group means of the predictors, whose coefficients are the differences."""
    problem, X, p = hierarchy.problem, hierarchy.X, len(hierarchy.X)
    inner = hierarchy.kept[grouping.varies_within(X[hierarchy.kept])]
    means = grouping.means(X[inner])
    differ = np.ptp(means, axis=1) > 1e-9 * np.abs(X[inner]).max(axis=1, initial=0)
    inner, means = inner[differ], means[differ][:, grouping.codes]
    names = (*problem.columns, *(f"mean of {problem.columns[j]}" for j in inner))
    sample = replace(problem.sample, design=problem.sample.design.plus(means[None]))
    source = replace(problem.source, columns=names)
    wider = Hierarchy(replace(problem, sample=sample, source=source), hierarchy.groupings)
    added = wider.kept[wider.kept >= p]
    inner = inner[added - p]
    if not len(added):
        raise ModelError(
            "No predictor varies both within and between groups, beyond the group means that the "
            "model holds already, so there is nothing to check."
        )
    if grouping.n_groups - wider.count_between(grouping) < 2:
        raise ModelError(
            f"{grouping.n_groups} groups are too few to estimate {len(added)} more group-level "
            "coefficients. Use fewer predictors, or fixed effects."
        )
    maximum = maximise(wider, points)
    params, covariance = maximum.estimate.params[0], maximum.covariance
    pick, columns = np.eye(len(params)), {"term": [problem.columns[j] for j in inner]}
    contrasts = pick[inner], pick[inner] + pick[added], pick[added]
    for name, contrast in zip(("within", "between", "difference"), contrasts, strict=True):
        columns[name] = contrast @ params
        columns[f"{name}_se"] = np.sqrt(np.vecdot(contrast @ covariance, contrast))
    gaps, tested = params[added], maximum.wide_covariance[np.ix_(added, added)]
    p_values = two_sided_p(gaps / np.sqrt(np.diag(tested)), maximum.df(pick[added]))
    chi2, df_groups = float(gaps @ np.linalg.solve(tested, gaps)), maximum.joint_df(pick[added])
    joint = float(special.fdtrc(len(added), df_groups, chi2 / len(added)))
    return WithinBetween(
        pd.DataFrame(columns).assign(p=p_values), chi2, len(added), df_groups, joint
    )
