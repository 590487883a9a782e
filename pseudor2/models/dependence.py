"""From `fit`'s options on errors, clusters and surveys to a problem's variance."""

from dataclasses import dataclass, replace
from typing import Any

import pandas as pd

from ..core.problem import Problem
from ..core.survey import Survey
from ..core.variance import Clustered, Robust
from ..core.weights import check_declared
from ..errors import OptionError, check_choice, warn


@dataclass(frozen=True, eq=False)
class Dependence:
    """How the user said that the rows depend on each other. See `fit` for the fields."""

    cov_type: str = "classical"
    cluster: Any = None
    survey: Survey | None = None

    def __post_init__(self) -> None:
        check_choice("cov_type", self.cov_type, ("classical", "robust"))
        if not isinstance(self.survey, Survey | None):
            raise OptionError("survey must be a pr.Survey(weights=..., strata=..., clusters=...).")
        if self.survey and self.cluster is not None:
            raise OptionError("With a survey, name the clusters in pr.Survey(clusters=...) alone.")

    @property
    def columns(self) -> tuple[str, ...]:
        """The columns that a row must have, in order to be used."""
        if self.survey:
            return self.survey.columns
        return (self.cluster,) if isinstance(self.cluster, str) else ()

    def weights(self, frame: pd.DataFrame, weights: Any, weight_type: Any) -> tuple[Any, Any]:
        """The weights and their type: the survey's, or else those given."""
        if self.survey is None:
            return weights, weight_type
        if weights is not None or weight_type == "frequency":
            raise OptionError("With a survey, name the weights in pr.Survey(weights=...) alone.")
        weights = self.survey.row_weights(frame)
        return weights, None if weights is None else "sampling"

    def attach(self, problem: Problem, frame: pd.DataFrame, declared: str | None = None) -> Problem:
        """Give the problem its variance. `declared` is the `weight_type` that the user gave."""
        if self.survey:
            return _surveyed(problem, self.survey, frame)
        check_declared(declared, problem.weight_type)
        if self.cluster is not None:
            codes = problem.source.groups(self.cluster)[0]
            return replace(problem, variance=Clustered.of(codes, *self.columns))
        if self.cov_type != "robust" or problem.sample.sampling:
            return problem
        if problem.splits_rows and declared != "frequency":
            raise OptionError(
                "Robust errors for grouped counts can mean two things. If the trials of a row may "
                "resemble each other, as in a litter, number the rows in a column and pass it as "
                "cluster=, which gives the robust errors of R and Stata. If the rows only tally "
                "independent observations, add weight_type='frequency'."
            )
        return replace(problem, variance=Robust())


def _surveyed(problem: Problem, survey: Survey, frame: pd.DataFrame) -> Problem:
    if problem.sample.sets is not None and not (survey.clusters or survey.scale):
        raise OptionError(
            "The rows of a set were not sampled one by one. Name the sets, or the clusters that "
            "hold them, in pr.Survey(clusters=...)."
        )
    variance, notes = survey.variance(frame, problem.source.positions), problem.notes
    n_slopes = sum(len(term.columns) for term in problem.terms.values())
    if survey.small_sample is False and survey.df is None and variance.df <= n_slopes:
        note = (
            f"The design has {variance.df:,} degrees of freedom and the model {n_slopes:,} slopes, "
            "so R's formulas leave the tests with 1. Leave small_sample out to get usable tests."
        )
        warn(note)
        notes = (*notes, note)
    return replace(problem, variance=variance, notes=notes)
