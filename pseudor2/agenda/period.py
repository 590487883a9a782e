"""The roll calls that a question is about, and the legislators who sat during them."""

from collections.abc import Hashable, Mapping
from typing import Any, NamedTuple, Self

import numpy as np
import pandas as pd

from ..core.arrays import Mask
from ..errors import DataError, OptionError, listing, unknown
from .chamber import Chamber, align

_FEWEST_SITTING = 0.8  # the share of a period's members who sit at its average roll call
_UNLIKELY = 1e-6


class Period(NamedTuple):
    """Masks of the chamber's roll calls, and of the scaled members who sat during any of them.

    `turnover` says why those members are no single floor, and is empty if they are one.
    """

    roll_calls: Mask
    members: Mask
    turnover: str

    @classmethod
    def of(
        cls, chamber: Chamber, scaled: Chamber, roll_calls: Any = None, congress: Any = None
    ) -> Self:
        chosen = _choose(roll_calls, chamber) & _in_congress(congress, chamber)
        if not scaled.roll_calls.isin(chamber.roll_calls[chosen]).any():
            raise OptionError(
                "roll_calls names no scaled roll call. Include some that were divided."
            )
        cast = chamber.signs[chamber.members.isin(scaled.members)] != 0
        if chamber.congresses is not None:
            spanned = chamber.congresses[chosen].unique()
            members = cast @ chamber.congresses.isin(spanned)
            turnover = (
                f"The roll calls span several congresses, and each has its own medians. Choose "
                f"one of {listing(spanned)} with congress=."
            )
            return cls(chosen, members, turnover if len(spanned) > 1 else "")
        # Nobody is taken to have sat through more missed votes in a row than chance explains.
        sitting = _sitting(cast)
        absence = 1 - cast.sum(axis=1) / (sitting.sum(axis=1) + 1)
        missed = (sitting & chosen).sum(axis=1)
        members = (cast @ chosen) | ((missed > 0) & (absence**missed > _UNLIKELY))
        # Without grace, poor attendance in a short record would pass for turnover.
        seats = _sitting(cast[members], grace=3)[:, chosen].sum(axis=0).mean()
        turnover = (
            f"{members.sum():,} legislators sat during these roll calls, but only about "
            f"{seats:,.0f} at a time, so they have no one median. Choose one term's votes with "
            "roll_calls=, or give agenda_control's pivots= as lists of legislators."
        )
        return cls(chosen, members, turnover if seats < _FEWEST_SITTING * members.sum() else "")

    def floor(self) -> Mask:
        """The members, provided that they sat together."""
        if self.turnover:
            raise OptionError(self.turnover)
        return self.members


def _sitting(cast: Mask, grace: int = 0) -> Mask:
    """Each member sits from first vote to last, give or take `grace` of their usual absences."""
    n_cast, position = cast.sum(axis=1, keepdims=True), np.arange(cast.shape[1])
    first, last = cast.argmax(axis=1)[:, None], position[-1] - cast[:, ::-1].argmax(axis=1)[:, None]
    slack = grace * (last - first + 1 - n_cast) / n_cast
    return (position >= first - slack) & (position <= last + slack)


def _in_congress(congress: Any, chamber: Chamber) -> Mask:
    if congress is None:
        return np.ones(len(chamber.roll_calls), dtype=bool)
    if chamber.congresses is None:
        raise OptionError(
            "congress= needs a long table with several values in its column 'congress'. Leave it "
            "out, or choose the votes with roll_calls=."
        )
    known = chamber.congresses.unique().tolist()
    if not isinstance(congress, Hashable) or congress not in known:
        raise OptionError(unknown("congress", congress, known))
    return chamber.congresses.isin([congress])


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
        return flags_of(roll_calls, chamber, "roll_calls")
    if not named.isin(labels).all():
        raise OptionError(
            f"Unknown roll calls {listing(named[~named.isin(labels)], 5)}. "
            f"The table has {listing(labels)}."
        )
    return labels.isin(named)


def flags_of(values: Any, chamber: Chamber, name: str) -> Mask:
    flags = align(values, chamber.roll_calls, name, "roll call", ordered=chamber.in_given_order)
    valid = flags.isin([0, 1])
    if not valid.all():
        raise DataError(
            f"{name} must hold True and False, not {listing(flags[~valid].unique(), 5)}."
        )
    return flags.to_numpy(dtype=bool)
