"""The within-between check, for group effects that correlate with the predictors."""

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
from scipy import special

from ..errors import ModelError
from ..tables import Result, Table, format_number, format_p
from .design import Design
from .laplace import maximise


@dataclass(frozen=True, eq=False, repr=False)
class WithinBetween(Result):
    """Each predictor's effect within groups and between them, and a test that the two agree.

    Attributes
    ----------
    chi2, df
        The Wald statistic for all the differences together, and their number.
    p, df_groups
        Its p-value, from an F distribution with `df_groups` denominator degrees of freedom:
        the groups, less the group-level coefficients.
    """

    _frame: pd.DataFrame
    chi2: float
    df: int
    df_groups: int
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


def within_between(design: Design, points: int) -> WithinBetween:
    """Refit with the group means of the predictors, whose coefficients are the differences."""
    problem, grouping, p = design.problem, design.grouping, len(design.X)
    assert grouping is not None
    kept = design.basis.kept
    inner = kept[grouping.varies_within(design.X[kept])]
    means = grouping.means(design.X[inner])
    differ = np.ptp(means, axis=1) > 1e-9 * np.abs(design.X[inner]).max(axis=1, initial=0)
    inner, X = inner[differ], np.vstack([design.X, means[differ][:, grouping.codes]])
    terms = (*problem.terms, *(f"mean of {problem.terms[j]}" for j in inner))
    sample = replace(problem.sample, X=X[None])
    wider = Design(replace(problem, sample=sample, terms=terms), grouping)
    added = wider.basis.kept[wider.basis.kept >= p]
    inner = inner[added - p]
    if not len(added):
        raise ModelError(
            "No predictor varies both within and between groups, beyond the group means that the "
            "model holds already, so there is nothing to check."
        )
    df_groups = grouping.n_groups - int((~grouping.varies_within(X[wider.basis.kept])).sum())
    if df_groups < 2:
        raise ModelError(
            f"{grouping.n_groups} groups are too few to estimate {len(added)} more group-level "
            "coefficients. Use fewer predictors, or fixed effects."
        )
    maximum = maximise(wider, points)
    params, covariance = maximum.estimate.params[0], maximum.covariance
    pick, columns = np.eye(len(params)), {"term": [problem.terms[j] for j in inner]}
    contrasts = pick[inner], pick[inner] + pick[added], pick[added]
    for name, contrast in zip(("within", "between", "difference"), contrasts, strict=True):
        columns[name] = contrast @ params
        columns[f"{name}_se"] = np.sqrt(np.vecdot(contrast @ covariance, contrast))
    frame = pd.DataFrame(columns)
    # Maximum likelihood divides the groups' variance by their number, not by what is left of it.
    deflation = df_groups / grouping.n_groups
    t = params[added] / frame["difference_se"].to_numpy()
    frame["p"] = special.fdtrc(1, df_groups, deflation * t * t)
    chi2 = float(params[added] @ np.linalg.solve(covariance[np.ix_(added, added)], params[added]))
    joint = float(special.fdtrc(len(added), df_groups, deflation * chi2 / len(added)))
    return WithinBetween(frame, chi2, len(added), df_groups, joint)
