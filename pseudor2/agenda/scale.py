"""The fitted scale: ideal points, ranks and cutpoints, with their uncertainty."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from ..core.arrays import Array
from ..errors import OptionError, check_level, listing
from ..tables import Result, Table, format_number
from . import plots
from .chamber import Chamber
from .control import AgendaControl, assess
from .period import Period
from .pivots import committee_median, find_pivot, floor, party_median
from .sampler import Draws

if TYPE_CHECKING:
    from matplotlib.axes import Axes


@dataclass(frozen=True, eq=False, repr=False)
class IdealPoints(Result):
    """Legislators and roll calls on one line, from `fit_ideal_points`.

    Attributes
    ----------
    chamber, scaled
        All the votes, and those that entered the model.
    draws
        Its `x`, `discrimination` and `difficulty` are arrays (chain, draw, legislator or roll
        call), in the order of `to_frame` and `roll_calls`.
    ess, rhat, thin
        Each ideal point's bulk effective size and R-hat, and the thinning that reached them.
    """

    chamber: Chamber
    scaled: Chamber
    draws: Draws
    ess: Array
    rhat: Array
    thin: int
    min_votes: int
    positive: str
    level: float
    prior_sd: float

    @property
    def n_legislators(self) -> int:
        """How many legislators have an ideal point."""
        return len(self.scaled.members)

    @property
    def n_roll_calls(self) -> int:
        """How many roll calls the table held, unanimous ones included."""
        return len(self.chamber.roll_calls)

    @property
    def n_scaled(self) -> int:
        """How many roll calls entered the model."""
        return len(self.scaled.roll_calls)

    @property
    def n_choices(self) -> int:
        """How many yeas and nays entered the model."""
        return int(self.scaled.n_cast.sum())

    @property
    def dropped_legislators(self) -> pd.Index:
        """Those with fewer than `min_votes` votes on divided roll calls."""
        return self.chamber.members.difference(self.scaled.members, sort=False)

    @property
    def dropped_roll_calls(self) -> pd.Index:
        """Those on which the scaled legislators were unanimous, or none of them voted."""
        return self.chamber.roll_calls.difference(self.scaled.roll_calls, sort=False)

    def to_frame(self) -> pd.DataFrame:
        """One row a legislator, in the table's order.

        The columns are legislator, mean, sd, lower, upper, ess, rhat, party, n_votes, rank,
        rank_lower and rank_upper. Rank 1 is the most negative, and `rank` orders the means.
        """
        x = self.draws.x
        means, (lower, upper) = x.mean(axis=(0, 1)), self._interval(x)
        ranks = self._interval(x.argsort().argsort() + 1, "inverted_cdf")
        columns = {
            "legislator": self.scaled.members,
            "mean": means,
            "sd": x.std(axis=(0, 1), ddof=1),
            "lower": lower,
            "upper": upper,
            "ess": self.ess,
            "rhat": self.rhat,
            "party": self.scaled.parties.to_numpy(),
            "n_votes": self.scaled.n_cast,
            "rank": means.argsort().argsort() + 1,
            "rank_lower": ranks[0],
            "rank_upper": ranks[1],
        }
        return pd.DataFrame(columns)

    def roll_calls(self) -> pd.DataFrame:
        """One row a scaled roll call: its tally, cutpoint, discrimination and difficulty.

        The cutpoint is where a legislator is as likely to vote yea as nay. Its estimate is the
        ratio of two posterior means, since the ratio itself has no stable mean. `lower` and
        `upper` are its posterior quantiles. The tally includes the dropped legislators.
        """
        kept = self.chamber.roll_calls.isin(self.scaled.roll_calls)
        lower, upper = self._interval(self.draws.cutpoints)
        columns = {
            "roll_call": self.scaled.roll_calls,
            "yeas": self.chamber.yeas[kept],
            "nays": self.chamber.nays[kept],
            "cutpoint": self.draws.mean().cutpoints,
            "lower": lower,
            "upper": upper,
        }
        for name in ("discrimination", "difficulty"):
            values = getattr(self.draws, name)
            columns[name] = values.mean(axis=(0, 1))
            columns[f"{name}_sd"] = values.std(axis=(0, 1), ddof=1)
        return pd.DataFrame(columns)

    def medians(self, *, roll_calls: Any = None, congress: Any = None) -> pd.DataFrame:
        """The floor's and each party's median: pivot, estimate, mean, sd, lower, upper.

        `estimate` is the median of the posterior means. The rest describe each draw's median.
        `roll_calls` and `congress` choose the period whose members count, as in `agenda_control`.
        """
        period = Period.of(self.chamber, self.scaled, roll_calls, congress)
        sitting = self.scaled.take(period.floor(), slice(None)).party_names
        parties = [party_median(party, self.scaled, period) for party in sitting]
        means, rows = self.draws.x.mean(axis=(0, 1)), []
        for pivot in [floor(period), *parties]:
            drawn = pivot.locate(self.draws.x)
            summary = [drawn.mean(), drawn.std(ddof=1), *self._interval(drawn)]
            rows.append([pivot.name, pivot.locate(means), *summary])
        return pd.DataFrame(rows, columns=["pivot", "estimate", "mean", "sd", "lower", "upper"])

    def agenda_control(
        self,
        majority: Any = None,
        *,
        minority: Any = None,
        committee: Any = None,
        pivots: Any = None,
        fdr: float = 0.05,
        exclusive: bool = False,
        passed: Any = None,
        roll_calls: Any = None,
        congress: Any = None,
    ) -> AgendaControl:
        """Find the votes whose cutpoint lies where a theory of agenda control forbids it.

        Parameters
        ----------
        majority, minority, committee
            A party, or for a committee a list of legislators. The forbidden interval runs from
            their median to the floor's.
        pivots
            Instead, the interval's two ends. Each is "floor", a party, a legislator, a list of
            legislators (their median), or a quantile of the floor: 0.6 is the member who
            completes a 60% coalition from the negative end, and 0.4 from the positive end.
        fdr
            The false discovery rate of each list.
        exclusive
            List a vote only on its more probable side, so that no vote is on both lists.
        passed
            Whether each roll call's question carried, for the roll rates: a dict or series by
            roll call, or a sequence that covers the unanimous ones too.
        roll_calls
            Judge only these, such as the votes on final passage: labels, or booleans like `passed`.
            The floor and the parties are then the legislators who sat during them.
        congress
            Judge only this one, where a long table's column `congress` holds several.
        """
        given = {
            "majority": majority,
            "minority": minority,
            "committee": committee,
            "pivots": pivots,
        }
        if sum(value is not None for value in given.values()) != 1:
            raise OptionError(f"Say who controls the agenda, with exactly one of {listing(given)}.")
        chamber, scaled = self.chamber, self.scaled
        period = Period.of(chamber, scaled, roll_calls, congress)
        if pivots is not None:
            if not isinstance(pivots, tuple | list) or len(pivots) != 2:
                raise OptionError("pivots must be a pair, such as ('floor', 'R') or (0.4, 0.6).")
            first, second = (find_pivot(who, chamber, scaled, period) for who in pivots)
        elif committee is not None:
            first, second = floor(period), committee_median(committee, chamber, scaled)
        else:
            party = minority if majority is None else majority
            first, second = floor(period), party_median(party, scaled, period)
        fdr = check_level("fdr", fdr)
        ends, chosen = (first, second), period.roll_calls
        return assess(
            chamber, scaled, self.draws, self.prior_sd, ends, fdr, exclusive, passed, chosen
        )

    def plot(self, ax: Axes | None = None) -> Axes:
        """Draw the ideal points in order, with their intervals, coloured by party."""
        frame, period = self.to_frame(), Period.of(self.chamber, self.scaled)
        median = None if period.turnover else frame["mean"].median()
        return plots.plot_ideal_points(frame, self.scaled.party_names, median, self.level, ax)

    def plot_vote(self, roll_call: Any, ax: Axes | None = None) -> Axes:
        """Draw one roll call: who voted which way, and the fitted probability of a yea."""
        j = self.scaled.roll_calls.get_indexer(pd.Index([roll_call], tupleize_cols=False))[0]
        if j < 0:
            raise OptionError(
                f"Roll call {roll_call!r} is unknown or unanimous. The scaled ones are "
                f"{listing(self.scaled.roll_calls)}."
            )
        return plots.plot_vote(self.scaled, self.draws, j, self.level, ax)

    def table(self, digits: int = 3) -> Table:
        frame = self.to_frame().sort_values("rank")
        rows = [
            [
                str(row["legislator"]),
                "" if pd.isna(row["party"]) else str(row["party"]),
                *(format_number(row[key], digits) for key in ("mean", "sd")),
                f"[{format_number(row['lower'], digits)}, {format_number(row['upper'], digits)}]",
                str(row["rank"]),
                f"[{row['rank_lower']}, {row['rank_upper']}]",
            ]
            for row in frame.to_dict("records")
        ]
        interval = f"{100 * self.level:g}% interval"
        rows.insert(0, ["Legislator", "Party", "Mean", "SD", interval, "Rank", interval])
        with_parties = bool(self.scaled.party_names)
        if not with_parties:
            rows = [[row[0], *row[2:]] for row in rows]
        chains, draws = self.draws.x.shape[:2]
        return Table(
            rows[0],
            rows[1:],
            title="Ideal points",
            lead=[
                f"{self.n_legislators:,} legislators, {self.n_scaled:,} roll calls, "
                f"{self.n_choices:,} choices"
            ],
            notes=[
                f"The scale has mean 0 and standard deviation 1. Positive side: {self.positive}.",
                f"Left out. Unanimous roll calls: {len(self.dropped_roll_calls):,}. Legislators "
                f"with fewer than {self.min_votes:,} votes: {len(self.dropped_legislators):,}.",
                f"{chains} chains of {draws:,} draws; at least {self.ess.min():,.0f} are "
                f"effective, and R-hat is at most {self.rhat.max():.3f}.",
            ],
            text_columns=[0, 1] if with_parties else [0],
        )

    def _interval(self, values: np.ndarray, method: Any = "linear") -> Array:
        tails = [(1 - self.level) / 2, (1 + self.level) / 2]
        return np.quantile(values, tails, axis=(0, 1), method=method)
