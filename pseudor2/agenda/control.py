"""Which votes have a cutpoint that a theory of agenda control forbids."""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from ..core.arrays import Array, Mask
from ..errors import OptionError
from ..mcmc.discoveries import discoveries
from ..tables import Result, Section, Table, format_number
from . import plots
from .chamber import Chamber
from .crowding import Crowding, expected_share
from .period import flags_of
from .pivots import Pivot
from .sampler import Draws

if TYPE_CHECKING:
    from matplotlib.axes import Axes


@dataclass(frozen=True, eq=False, repr=False)
class AgendaControl(Result):
    """The votes inside and outside a forbidden interval, from `IdealPoints.agenda_control`.

    A cutpoint inside the interval counts against the theory.

    Attributes
    ----------
    probability
        By scaled roll call, the share of draws with its cutpoint between that draw's pivots.
    inside, outside
        The roll calls on each false-discovery list.
    probability_low, probability_high
        The probabilities that made `inside` and `outside`. Each equals `probability`, unless the
        votes suggest that fewer, or more, cutpoints are inside than the model's prior expects.
    cutpoint, pivots
        Point estimates: by roll call, and of the interval's two ends.
    share_limits
        A 95% interval for the share of the roll calls that is inside.
    roll_rates
        By party: its `rolls` and their `rate` among all roll calls, unanimous ones included.
        Both are NaN without `passed`. `rolls_by_tally` and `rate_by_tally` take a question as
        carried when yeas outnumber nays, which is wrong wherever a supermajority is needed.
    """

    probability: pd.Series
    inside: pd.Index
    outside: pd.Index
    probability_low: pd.Series
    probability_high: pd.Series
    cutpoint: pd.Series
    pivots: pd.Series
    share_limits: tuple[float, float]
    roll_rates: pd.DataFrame
    n_roll_calls: int
    fdr: float

    @property
    def undecided(self) -> pd.Index:
        """The roll calls on neither list."""
        return self.probability.index.difference(self.inside.append(self.outside), sort=False)

    @property
    def count_inside(self) -> int:
        """The usual count: estimated cutpoints between the estimated pivots."""
        return int(self._estimated_inside().sum())

    @property
    def share_inside(self) -> float:
        """`count_inside`, as a share of the scaled roll calls."""
        return self.count_inside / len(self.probability)

    @property
    def mean_probability(self) -> float:
        """The posterior mean of the share inside."""
        return float(self.probability.mean())

    def to_frame(self) -> pd.DataFrame:
        """One row a roll call: roll_call, cutpoint, estimate_inside, probability, and its lists.

        The columns inside and outside say whether it is on each, and probability_low and
        probability_high are the probabilities that made them.
        """
        labels = self.probability.index
        columns = {
            "roll_call": labels,
            "cutpoint": self.cutpoint.to_numpy(),
            "estimate_inside": self._estimated_inside(),
            "probability": self.probability.to_numpy(),
            "inside": labels.isin(self.inside),
            "outside": labels.isin(self.outside),
            "probability_low": self.probability_low.to_numpy(),
            "probability_high": self.probability_high.to_numpy(),
        }
        return pd.DataFrame(columns)

    def plot(self, ax: Axes | None = None) -> Axes:
        """Draw each vote's probability of being inside against its cutpoint, marked by list."""
        return plots.plot_votes(self.to_frame(), self.pivots, ax)

    def table(self, digits: int = 3) -> Table:
        n = len(self.probability)

        def row(label: str, count: float, total: int = n, decimals: int = 0) -> list[str]:
            return [label, format_number(count, decimals), format_number(count / total, digits)]

        rows: list[list[str] | Section] = [
            Section("Cutpoints inside the interval"),
            row("Counting point estimates", self.count_inside),
            row("Averaging probabilities", self.probability.sum(), decimals=1),
            Section(f"Lists at a false discovery rate of {self.fdr:g}"),
            row("Inside (against the theory)", len(self.inside)),
            row("Outside (consistent with it)", len(self.outside)),
            row("Undecided", len(self.undecided)),
        ]
        low, high = (format_number(limit, digits) for limit in self.share_limits)
        notes = [f"The share inside has the 95% interval [{low}, {high}]."]
        for name, used, amount in [
            ("inside", self.probability_low, "fewer"),
            ("outside", self.probability_high, "more"),
        ]:
            if not used.equals(self.probability):
                notes.append(
                    f"The list {name} allows for {amount} cutpoints inside than the prior expects."
                )
        both = len(self.inside.intersection(self.outside))
        if both:
            notes.append(f"Votes on both lists: {both:,}. exclusive=True keeps the lists apart.")
        if len(self.roll_rates):
            by_tally = self.roll_rates["rolls"].hasnans
            heading = "Outvoted by simple majority" if by_tally else "Rolled"
            rows.append(Section(f"{heading}, of all {self.n_roll_calls:,} roll calls"))
            rolls = self.roll_rates["rolls_by_tally" if by_tally else "rolls"]
            rows += [row(str(party), count, self.n_roll_calls) for party, count in rolls.items()]
            if by_tally:
                notes.append("Roll rates need passed=, since a question can need a supermajority.")
        ends = [f"{name} ({format_number(at, digits)})" for name, at in self.pivots.items()]
        return Table(
            ["", "Votes", "Share"],
            rows,
            title="Agenda control",
            lead=[f"Forbidden: {ends[0]} to {ends[1]}", f"{n:,} scaled roll calls"],
            notes=notes,
        )

    def _estimated_inside(self) -> Mask:
        return _between(self.cutpoint.to_numpy(), *self.pivots.to_numpy())


def assess(
    chamber: Chamber,
    scaled: Chamber,
    draws: Draws,
    prior_sd: float,
    pivots: tuple[Pivot, Pivot],
    fdr: float,
    exclusive: bool,
    passed: Any,
    chosen: Mask,
) -> AgendaControl:
    """See `IdealPoints.agenda_control` for the arguments."""
    ends = np.sort([pivot.locate(draws.x)[..., None] for pivot in pivots], axis=0)
    if np.array_equal(*ends):
        raise OptionError(
            f"The {pivots[0].name} and the {pivots[1].name} coincide, so nothing lies between "
            "them. Choose two different pivots."
        )
    judged = scaled.roll_calls.isin(chamber.roll_calls[chosen])
    labels, means = scaled.roll_calls[judged].rename("roll_call"), draws.mean()
    within = _between(draws.cutpoints[..., judged], *ends)
    p = within.mean(axis=(0, 1))
    crowding = Crowding(p, ends[0].size, expected_share(draws, ends, prior_sd))
    low, high = crowding.probability_limits()
    return AgendaControl(
        probability=pd.Series(p, labels, name="probability"),
        inside=labels[discoveries(low, fdr, eligible=p > 0.5 if exclusive else None)],
        outside=labels[discoveries(1 - high, fdr, eligible=p < 0.5 if exclusive else None)],
        probability_low=pd.Series(low, labels, name="probability_low"),
        probability_high=pd.Series(high, labels, name="probability_high"),
        cutpoint=pd.Series(means.cutpoints[judged], labels, name="cutpoint"),
        pivots=pd.Series([float(v.locate(means.x)) for v in pivots], [v.name for v in pivots]),
        share_limits=_share_limits(within, crowding),
        roll_rates=_roll_rates(chamber, passed, chosen),
        n_roll_calls=int(chosen.sum()),
        fdr=fdr,
    )


def _between(cutpoints: Array, first: Array, second: Array) -> Mask:
    return (cutpoints > np.minimum(first, second)) & (cutpoints < np.maximum(first, second))


def _share_limits(within: Mask, crowding: Crowding) -> tuple[float, float]:
    """Limits in whole votes that span two intervals: under the prior, and with the share learnt.

    The lower limit gives even odds to the theory, which says that no cutpoint is inside.
    """
    n, learnt = within.shape[-1], (crowding.share(0.025, empty=0.5), crowding.share(0.975))
    counts = [*np.quantile(within.sum(axis=-1), [0.025, 0.975]), *(n * s for s in learnt)]
    return math.floor(min(counts)) / n, math.ceil(max(counts)) / n


def _roll_rates(chamber: Chamber, passed: Any, chosen: Mask) -> pd.DataFrame:
    def count(carried: Mask) -> list[int]:
        return [int(chamber.rolled(party, carried & chosen).sum()) for party in chamber.party_names]

    rates = pd.DataFrame(index=pd.Index(chamber.party_names, name="party"))
    rates["rolls"] = np.nan if passed is None else count(flags_of(passed, chamber, "passed"))
    rates["rate"] = rates["rolls"] / chosen.sum()
    rates["rolls_by_tally"] = count(chamber.yeas > chamber.nays)
    rates["rate_by_tally"] = rates["rolls_by_tally"] / chosen.sum()
    return rates
