"""The result of a study."""

from __future__ import annotations

from dataclasses import dataclass, field
from functools import cached_property
from typing import TYPE_CHECKING, Any

import pandas as pd

from ..core.runner import run_blocks
from ..errors import OptionError, check_choice, check_count
from ..tables import Result, Table
from . import figures, frames, power, rejections, report
from .claims import Claim
from .names import choose
from .plan import Plan
from .replicate import BENCHMARKS
from .tally import Tally, run_block
from .verdicts import dependence, judge, verdict

if TYPE_CHECKING:
    from matplotlib.axes import Axes


@dataclass(frozen=True, eq=False, repr=False)
class Study(Result):
    """What `run_study` found. It prints as the ranking of the measures, with the verdicts.

    Wherever a method takes a `benchmark`, None means the study's own, and the choices are:

    - "population": the population R² of the latent outcome on the fitted regressors. It is
      `true_r2` unless some are omitted.
    - "ols": the R² of least squares on the latent outcome, in each replication.
    - "windmeijer": the squared correlation of true and fitted probabilities, in each replication.
    - "risk": the squared correlation of fitted probabilities and fresh outcomes, likewise.
    """

    plan: Plan
    tallies: list[Tally]
    _results: dict[str, pd.DataFrame] = field(default_factory=dict, init=False)

    @property
    def seed(self) -> int:
        """Pass it as `rng` to repeat the run."""
        assert self.plan.seed is not None
        return self.plan.seed

    @cached_property
    def benchmark(self) -> str:
        """The study's own: "population", unless it names another or a generator lacks that."""
        known: Any = sum(tally.errors[0].sum(axis=1) for tally in self.tallies)
        available = [name for name, count in zip(BENCHMARKS, known, strict=True) if count]
        return self.plan.benchmark or next(iter(available), "population")

    def to_frame(self, *, benchmark: str | None = None) -> pd.DataFrame:
        """One row for each cell and measure, and for each equation of a per-equation measure.

        The columns are `cell` and the factors; `measure` and `equation`; the `mean` and `sd` of
        the measure; the `benchmark`, its mean `target`, and `bias` and `rmse` against it; with
        intervals, their `coverage` of the measure's own `limit`, and their `width`; `n_used`,
        `n_failed` and its causes; and a `note`. A column ending in `_se` is a Monte Carlo error.
        With ``benchmark="all"``, each row comes once for every benchmark. A study of tests alone
        gives its `rejections`.
        """
        if not self.plan.measures:
            return self.rejections()
        if isinstance(benchmark, str) and benchmark.lower() == "all":
            return pd.concat(map(self._against, BENCHMARKS), ignore_index=True)
        return self._against(benchmark).copy()

    def rejections(self) -> pd.DataFrame:
        """One row for each cell, test and term: how often it rejected.

        The columns are `cell` and the factors; `test`, and `term`, which is empty for the whole
        model; `rate` and its Monte Carlo error `rate_se`; `null`, which is True where the design
        guarantees the hypothesis; `n_used` and `n_failed`; and a `note`. An interval rejects
        when it misses the true value.
        """
        if not self.plan.tests:
            raise OptionError(
                'This study ran no tests. Run it with tests=["link_test"], or others.'
            )
        return self._rejections.copy()

    def levels(self) -> pd.DataFrame:
        """The `rejections` of true hypotheses, and the misses of the measures' intervals.

        Each `verdict` is "holds", unless the rate lies outside 0.6 to 1.6 times its `level`,
        beyond Monte Carlo error: then it is "too rarely" or "too often".
        """
        return rejections.levels(self.plan, self._rejections, self._against(None))

    def plot_power(
        self, test: str | None = None, *, by: str | None = None, ax: Axes | None = None
    ) -> Axes:
        """Plot every test's rate along a factor, or that of each term of one test."""
        return power.curves(self.plan, self.rejections(), test, by, ax)

    def cells(self) -> pd.DataFrame:
        """One row a cell: its factors, and how many replications failed for each cause."""
        return frames.cells(self.plan, self.tallies)

    def ranking(self, *, benchmark: str | None = None) -> pd.DataFrame:
        """Each family's R²s in order of mean RMSE; `best_in` counts the cells that each won.

        Measures that estimate no R², such as AIC, the AUC and p-values, are left out.
        """
        return frames.ranking(self.plan, self._against(benchmark))

    def regression(self, *, benchmark: str = "ols") -> pd.DataFrame:
        """The regression of the OLS R² on each measure, over all replications of a family.

        A perfect stand-in has intercept 0, slope 1 and `r_squared` 1.
        """
        benchmark = choose("benchmark", benchmark, BENCHMARKS)
        return frames.regression(self.plan, self.tallies, benchmark)

    def claims(self) -> pd.DataFrame:
        """One row a claim: its `verdict`, how many `cases` `met` it, and their values' range.

        `near_misses` counts the misses that lie within two Monte Carlo errors of the bound.
        `depends_on` names the factors at some of whose values the claim fails, and at others not.
        """
        return self._claims.copy()

    def cases(self, claim: int) -> pd.DataFrame:
        """The cases of the claim with this number (from 1): each one's `value`, and if it `met`."""
        chosen = self.plan.claims[check_count("claim", claim, 1, len(self.plan.claims)) - 1]
        cases = self._judge(chosen)
        factors = self.cells()[["cell", *self.plan.factors]].astype({"cell": cases["cell"].dtype})
        return factors.merge(cases, how="right", on="cell")

    def replications(self, cell: int | None = None, **options: Any) -> pd.DataFrame:
        """One row a replication, of one cell or all: its status, benchmarks and measures.

        The values are not stored but computed again from the seed. `options` are `n_jobs`,
        `scheduler` and `progress`.
        """
        for option in options:
            check_choice("option", option, ["n_jobs", "scheduler", "progress"])
        if cell is not None:
            check_count("cell", cell, 0, len(self.tallies) - 1)
        blocks = (block for block in self.plan.blocks(True) if cell in (None, block.number))
        columns, finished = (
            frames.value_columns(self.plan),
            run_blocks(run_block, blocks, **options),
        )
        return pd.concat(
            [frames.values(self.plan, b, columns) for b in finished], ignore_index=True
        )

    def data(self, cell: int = 0, replication: int = 0) -> pd.DataFrame:
        """One replication's data: `y`, the fitted regressors `x1`..., and the truth behind them."""
        chosen = self.plan.cells[check_count("cell", cell, 0, len(self.tallies) - 1)]
        check_count("replication", replication, 0, chosen.replications - 1)
        place = replication % chosen.batch_size
        draws = chosen.draw(range(chosen.replications)[replication - place :][: chosen.batch_size])
        draw, place = (draws[0], place) if len(draws) == 1 else (draws[place], 0)
        table = {"y": draw.y[place].astype(int)}
        table |= {f"x{j}": column for j, column in enumerate(draw.X[place % len(draw.X)]) if j}
        for name, part, first in (
            ("latent", draw.latent, 1),
            ("probability", draw.probabilities, 0),
        ):
            for j, column in enumerate(() if part is None else part[place % len(part)], first):
                table[name if part is not None and part.shape[1] == 1 else f"{name}{j}"] = column
        for name, part in (("weight", draw.weights), ("offset", draw.offset)):
            if part is not None:
                table[name] = part[place % len(part)]
        if (clusters := draw.variance.units(draw.sample(chosen.family))) is not None:
            table["cluster"] = clusters
        return pd.DataFrame(table)

    def plot(
        self, measure: str | None = None, *, benchmark: str | None = None, ax: Axes | None = None
    ) -> Axes:
        """Plot the mean of every measure, or of one by its shares, against the true R²."""
        return figures.against_truth(self.plan, self._against(benchmark), measure, ax)

    def plot_bias(
        self,
        measure: str | None = None,
        *,
        by: str = "n",
        benchmark: str | None = None,
        ax: Axes | None = None,
    ) -> Axes:
        """Plot the bias of every measure, or of one by its shares, along a factor."""
        return figures.along(self.plan, self._against(benchmark), "bias", by, measure, ax)

    def table(self, digits: int = 3) -> Table:
        return report.overview(self, digits)

    @cached_property
    def _rejections(self) -> pd.DataFrame:
        return rejections.rejections(self.plan, self.tallies)

    @cached_property
    def _claims(self) -> pd.DataFrame:
        rows = []
        for number, claim in enumerate(self.plan.claims, 1):
            cases = self._judge(claim)
            turns = dependence(claim, self.plan, cases, self._judge)
            rows.append(
                {"number": number, "claim": claim.text}
                | verdict(claim, cases)
                | {
                    "unit": claim.unit(self.plan),
                    "rule": claim.rule(claim.benchmark or self.benchmark),
                }
                | {"depends_on": ", ".join(turns), "dependence": " ".join(turns.values())}
            )
        return pd.DataFrame(rows, columns=None if rows else ["number", "claim", "verdict"])

    def _judge(self, claim: Claim) -> pd.DataFrame:
        return judge(claim, self.plan, self._against(claim.benchmark), self.tallies)

    def _against(self, benchmark: str | None) -> pd.DataFrame:
        name = self.benchmark if benchmark is None else choose("benchmark", benchmark, BENCHMARKS)
        if name not in self._results:
            self._results[name] = frames.results(self.plan, self.tallies, name)
        return self._results[name]
