"""Which votes have a cutpoint that a theory of agenda control forbids."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from ..core.arrays import Array, Mask
from ..errors import DataError, OptionError, listing
from ..mcmc.discoveries import discoveries
from ..tables import Result, Section, Table, format_number
from . import plots
from .chamber import Chamber, align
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
        The roll calls on each posterior false-discovery list. Its rate is an average over the
        prior, which spreads cutpoints smoothly along the line.
    strict_inside, strict_outside
        Shorter lists, whose rate does not rest on how the cutpoints are spread: Benjamini and
        Hochberg's rule, with posterior tail areas as p-values.
    cutpoint, pivots
        Point estimates: by roll call, and of the interval's two ends.
    share_draws
        In each draw, the share of the roll calls that is inside.
    roll_rates
        By party: its `rolls` and their `rate` among all roll calls, unanimous ones included.
        Both are NaN without `passed`. `rolls_by_tally` and `rate_by_tally` take a question as
        carried when yeas outnumber nays, which is wrong wherever a supermajority is needed.
    """

    probability: pd.Series
    inside: pd.Index
    outside: pd.Index
    strict_inside: pd.Index
    strict_outside: pd.Index
    cutpoint: pd.Series
    pivots: pd.Series
    share_draws: Array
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

        The columns inside, outside, strict_inside and strict_outside say whether it is on each.
        """
        labels = self.probability.index
        columns = {
            "roll_call": labels,
            "cutpoint": self.cutpoint.to_numpy(),
            "estimate_inside": self._estimated_inside(),
            "probability": self.probability.to_numpy(),
        }
        for name in ("inside", "outside", "strict_inside", "strict_outside"):
            columns[name] = labels.isin(getattr(self, name))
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
            Section(f"Lists at a posterior false discovery rate of {self.fdr:g}"),
            row("Inside (against the theory)", len(self.inside)),
            row("Outside (consistent with it)", len(self.outside)),
            row("Undecided", len(self.undecided)),
            Section("Strict lists, however the cutpoints are spread"),
            row("Inside", len(self.strict_inside)),
            row("Outside", len(self.strict_outside)),
        ]
        low, high = (
            format_number(q, digits) for q in np.quantile(self.share_draws, [0.025, 0.975])
        )
        notes = [f"The share inside has the 95% posterior interval [{low}, {high}]."]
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
    pivots: tuple[Pivot, Pivot],
    fdr: float,
    exclusive: bool,
    passed: Any,
    roll_calls: Any,
) -> AgendaControl:
    """See `IdealPoints.agenda_control` for the arguments."""
    first, second = (pivot.locate(draws.x)[..., None] for pivot in pivots)
    if np.array_equal(first, second):
        raise OptionError(
            f"The {pivots[0].name} and the {pivots[1].name} coincide, so nothing lies between "
            "them. Choose two different pivots."
        )
    chosen = _choose(roll_calls, chamber)
    judged = scaled.roll_calls.isin(chamber.roll_calls[chosen])
    if not judged.any():
        raise OptionError("roll_calls names no scaled roll call. Include some that were divided.")
    labels, means = scaled.roll_calls[judged].rename("roll_call"), draws.mean()
    cutpoints = draws.cutpoints[..., judged]
    within = _between(cutpoints, first, second)
    strict_inside, strict_outside = _strict_lists(cutpoints, first, second, fdr)
    p = within.mean(axis=(0, 1))
    return AgendaControl(
        probability=pd.Series(p, labels, name="probability"),
        inside=labels[discoveries(p, fdr, eligible=p > 0.5 if exclusive else None)],
        outside=labels[discoveries(1 - p, fdr, eligible=p < 0.5 if exclusive else None)],
        strict_inside=labels[strict_inside],
        strict_outside=labels[strict_outside],
        cutpoint=pd.Series(means.cutpoints[judged], labels, name="cutpoint"),
        pivots=pd.Series([float(v.locate(means.x)) for v in pivots], [v.name for v in pivots]),
        share_draws=within.mean(axis=-1).ravel(),
        roll_rates=_roll_rates(chamber, passed, chosen),
        n_roll_calls=int(chosen.sum()),
        fdr=fdr,
    )


def _between(cutpoints: Array, first: Array, second: Array) -> Mask:
    return (cutpoints > np.minimum(first, second)) & (cutpoints < np.maximum(first, second))


def _strict_lists(cutpoints: Array, first: Array, second: Array, fdr: float) -> tuple[Mask, Mask]:
    """The votes that are significantly inside, and those significantly beyond one end.

    A narrow interval holds little posterior mass wherever the cutpoint is, so that mass is no
    p-value. The test of "inside" is instead the two-sided test against the nearer end.
    """
    from scipy.stats import false_discovery_control

    n_draws = first.size
    below = (cutpoints <= np.minimum(first, second)).sum(axis=(0, 1))
    above = (cutpoints >= np.maximum(first, second)).sum(axis=(0, 1))
    contrary = np.array([below + above, 2 * (n_draws - np.maximum(below, above))])
    p_values = np.minimum((contrary + 1) / (n_draws + 1), 1)
    inside, outside = false_discovery_control(p_values, axis=1) <= fdr
    return inside, outside


def _choose(roll_calls: Any, chamber: Chamber) -> Mask:
    """Which roll calls are meant, by a list of them or by a boolean for each."""
    labels = chamber.roll_calls
    if roll_calls is None:
        return np.ones(len(labels), dtype=bool)
    if not pd.api.types.is_list_like(roll_calls):
        raise OptionError("roll_calls must be a list of roll calls, or a boolean for each.")
    named = pd.Index(list(roll_calls), tupleize_cols=False)
    indicators = named.has_duplicates and set(named) <= {0, 1}
    if isinstance(roll_calls, Mapping) or named.inferred_type == "boolean" or indicators:
        return _flags(roll_calls, chamber, "roll_calls")
    if not named.isin(labels).all():
        raise OptionError(
            f"Unknown roll calls {listing(named[~named.isin(labels)], 5)}. "
            f"The table has {listing(labels)}."
        )
    return labels.isin(named)


def _flags(values: Any, chamber: Chamber, name: str) -> Mask:
    flags = align(values, chamber.roll_calls, name, "roll call", ordered=chamber.in_given_order)
    valid = flags.isin([0, 1])
    if not valid.all():
        raise DataError(
            f"{name} must hold True and False, not {listing(flags[~valid].unique(), 5)}."
        )
    return flags.to_numpy(dtype=bool)


def _roll_rates(chamber: Chamber, passed: Any, chosen: Mask) -> pd.DataFrame:
    def count(carried: Mask) -> list[int]:
        return [int(chamber.rolled(party, carried & chosen).sum()) for party in chamber.party_names]

    rates = pd.DataFrame(index=pd.Index(chamber.party_names, name="party"))
    rates["rolls"] = np.nan if passed is None else count(_flags(passed, chamber, "passed"))
    rates["rate"] = rates["rolls"] / chosen.sum()
    rates["rolls_by_tally"] = count(chamber.yeas > chamber.nays)
    rates["rate_by_tally"] = rates["rolls_by_tally"] / chosen.sum()
    return rates
