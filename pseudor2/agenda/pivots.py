"""The positions that bound a forbidden interval, draw by draw."""

from collections.abc import Hashable, Iterable
from numbers import Real
from typing import Any, NamedTuple

import numpy as np

from ..core.arrays import Array, Mask
from ..errors import OptionError, listing, unknown
from .chamber import Chamber
from .period import Period


class Pivot(NamedTuple):
    """A quantile of some members' ideal points."""

    name: str
    members: Mask
    quantile: float = 0.5

    def locate(self, x: Array) -> Array:
        """The pivot's position, for ideal points (..., members)."""
        if self.quantile == 0.5:
            return np.median(x[..., self.members], axis=-1)
        # Count a supermajority from the far end, so that mirroring the scale mirrors the pivot.
        ordered = np.sort(x[..., self.members], axis=-1)
        share = max(self.quantile, 1 - self.quantile)
        needed = int(np.ceil(round(share * ordered.shape[-1], 9)))
        return ordered[..., needed - 1 if self.quantile > 0.5 else -needed]


def floor(period: Period) -> Pivot:
    return Pivot("floor median", period.floor())


def party_median(party: Any, scaled: Chamber, period: Period) -> Pivot:
    if not scaled.party_names:
        raise OptionError("The scale has no parties. Give parties= to fit_ideal_points.")
    if np.ndim(party) or party not in scaled.party_names:
        raise OptionError(unknown("party", party, scaled.party_names))
    members = scaled.in_party(party) & period.floor()
    if not members.any():
        raise OptionError(f"No member of party {party!r} sat during these roll calls.")
    return Pivot(f"{party} median" if isinstance(party, str) else f"party {party} median", members)


def committee_median(committee: Any, chamber: Chamber, scaled: Chamber) -> Pivot:
    if isinstance(committee, str) or not isinstance(committee, Iterable):
        raise OptionError(f"committee must be a list of legislators, not {committee!r}.")
    return Pivot("committee median", _listed(list(committee), chamber, scaled))


def find_pivot(who: Any, chamber: Chamber, scaled: Chamber, period: Period) -> Pivot:
    """From "floor", a quantile of the floor, a party, a legislator or a list of legislators."""
    if isinstance(who, str) and who == "floor":
        return floor(period)
    if isinstance(who, float) and 0 < who < 1:
        return floor(period)._replace(name=f"{who:.3g} pivot", quantile=who)
    if isinstance(who, Real) and who not in [*scaled.party_names, *chamber.members]:
        raise OptionError(
            f"The pivot {who!r} is no party or legislator. A quantile lies strictly between 0 and "
            "1, such as 0.6 for a 60% coalition."
        )
    members, name = find_members(who, chamber, scaled)
    if isinstance(who, Hashable) and who in scaled.party_names:
        return party_median(who, scaled, period)
    return Pivot(f"{name} median" if members.sum() > 1 else name, members)


def find_members(who: Any, chamber: Chamber, scaled: Chamber) -> tuple[Mask, str]:
    """The scaled members of a party, of a list or of one label, and what to call them."""
    if isinstance(who, Iterable) and not isinstance(who, str | tuple):
        who = list(who)
        return _listed(who, chamber, scaled), str(who[0]) if len(who) == 1 else "listed members"
    parties, members = scaled.party_names, chamber.members.tolist()
    if who in parties:
        # Numbered rows are no names, so a party's code wins over them.
        if who in members and members != list(range(len(members))):
            raise OptionError(
                f"{who!r} is both a party and a legislator. Give a list of the legislators meant."
            )
        return scaled.in_party(who), str(who)
    if who not in members:
        hint = "" if parties else " To name a party, give parties= to fit_ideal_points."
        raise OptionError(unknown("party or legislator", who, [*parties, *members]) + hint)
    return _listed([who], chamber, scaled), str(who)


def _listed(names: list[Any], chamber: Chamber, scaled: Chamber) -> Mask:
    if not names or any(isinstance(name, bool | np.bool_) for name in names):
        raise OptionError("Give the legislators as a list of their labels, with at least one.")
    known = chamber.members.tolist()
    for name in names:
        if name not in known:
            raise OptionError(unknown("legislator", name, known))
    unplaced = [name for name in names if name not in scaled.members]
    if unplaced:
        raise OptionError(
            f"{listing(unplaced)} cast too few votes to have an ideal point. Leave them out, or "
            "fit again with a lower min_votes."
        )
    return scaled.members.isin(names)
