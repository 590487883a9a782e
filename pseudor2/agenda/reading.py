"""Take a wide or a long table of votes in."""

import re
from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from ..core.frames import as_frame, is_frame
from ..errors import DataError, OptionError, check_choice, listing, unknown
from .chamber import Chamber, align

MOST_MEMBERS = 3_000
MOST_CELLS = 20_000_000

_CODES: dict[str, Mapping[Any, int | None]] = {
    "binary": {1: 1, 0: 0},
    "voteview": {0: None, 1: 1, 2: 1, 3: 1, 4: 0, 5: 0, 6: 0, 7: None, 8: None, 9: None},
}
_VOTEVIEW = ("icpsr", "rollnumber", "cast_code")
_LONG = ("legislator", "roll_call", "vote")
_SITTINGS = ("congress", "chamber")
# Usual names of columns that describe members, and whose values can pass for votes.
_TRAITS = re.compile(
    r"(party|state|district|region)[ _.]?(code|id)?|cd|id|icpsr|congress|chamber|occupancy"
    r"|dem(ocrat)?|rep(ublican)?|gop|majority|government|opposition|south|sex|gender|(fe)?male",
    re.IGNORECASE,
)


def read_votes(
    votes: Any, parties: Any, codes: Any, legislator: Any, roll_call: Any, vote: Any
) -> Chamber:
    """See `fit_ideal_points` for the arguments."""
    table = _as_table(votes)
    if roll_call is None and vote is None:
        if set(_VOTEVIEW) <= set(table.columns):
            legislator, vote = legislator or "icpsr", "cast_code"
            roll_call = [*_varying(table, _SITTINGS), "rollnumber"]
        elif set(_LONG) <= set(table.columns):
            legislator, roll_call, vote = legislator or _LONG[0], *_LONG[1:]
    if codes is None:
        codes = "voteview" if vote == "cast_code" else "binary"
    if roll_call is None and vote is None:
        return _read_wide(table, parties, codes, legislator)
    if legislator is None or roll_call is None or vote is None:
        raise OptionError("For a long table, name three columns: legislator=, roll_call=, vote=.")
    return _read_long(table, parties, codes, legislator, roll_call, vote)


def _as_table(votes: Any) -> pd.DataFrame:
    if is_frame(votes):
        return as_frame(votes)
    if isinstance(votes, np.ndarray | list | tuple):
        rows = {np.shape(row) for row in votes} if np.iterable(votes) else set()
        if len(rows) == 1 and len(rows.pop()) == 1:
            return pd.DataFrame(votes)
    raise DataError("The votes must be a data frame, or an array of legislators by roll calls.")


def _read_wide(table: pd.DataFrame, parties: Any, codes: Any, legislator: Any) -> Chamber:
    if legislator is not None:
        table = table.set_axis(_labels(table, legislator)).drop(columns=legislator)
    if isinstance(parties, str):
        parties, table = _column(table, parties), table.drop(columns=parties)
    _check_size(*table.shape)
    for what, labels in (("legislator", table.index), ("roll call", table.columns)):
        if labels.has_duplicates:
            repeated = listing(labels[labels.duplicated()].unique(), 5)
            raise DataError(f"Each {what} needs a label of its own, but these repeat: {repeated}.")
    signs = _decode(table.to_numpy().ravel(), codes).reshape(table.shape)
    traits = [name for name in table.columns if _TRAITS.fullmatch(str(name))]
    if traits:
        raise DataError(
            f"By their names, these columns describe the legislators: {listing(traits)}. Drop "
            "them, or name one as parties= or legislator=. If they are roll calls, rename them."
        )
    members, roll_calls = table.index.to_flat_index(), table.columns.to_flat_index()
    return Chamber(signs, members, roll_calls, _parties(parties, members, ordered=True))


def _read_long(
    table: pd.DataFrame, parties: Any, codes: Any, legislator: Any, roll_call: Any, vote: Any
) -> Chamber:
    row, members = _labels(table, legislator).factorize()
    column, roll_calls = _in_order(table, roll_call)
    _check_size(len(members), len(roll_calls))
    repeated = pd.Index(row * len(roll_calls) + column).duplicated()
    if repeated.any():
        first = repeated.argmax()
        raise DataError(
            f"Legislator {listing([members[row[first]]])} has more than one row for roll call "
            f"{listing([roll_calls[column[first]]])}. Drop the repeats, or, if the numbers start "
            "again each session, name the roll call by a list of columns."
        )
    congresses = _congresses(table, column, roll_calls)
    signs = np.zeros((len(members), len(roll_calls)), np.int8)
    signs[row, column] = _decode(_column(table, vote).to_numpy(), codes)
    if isinstance(parties, str):
        parties = _column(table, parties).set_axis(members[row])
    elif isinstance(parties, pd.Series) and parties.index.equals(table.index):
        parties = parties.set_axis(members[row])
    parties = _parties(parties, members, ordered=False)
    # Text may have an order that only the user knows.
    as_text = any(isinstance(part, str) for part in np.array([*roll_calls[:1]], object).flat)
    in_order = roll_calls.is_monotonic_increasing and (
        not as_text or pd.Index(pd.unique(column)).is_monotonic_increasing
    )
    return Chamber(signs, members, roll_calls, parties, in_order, congresses)


def _in_order(table: pd.DataFrame, names: Any) -> tuple[np.ndarray, pd.Index]:
    """Each row's roll call, and their labels in order. Numbers within text count by their value."""
    column, labels = _labels(table, names).factorize(sort=True)
    firsts = table.iloc[np.unique(column, return_index=True)[1]]
    keys = [_sort_keys(firsts[name]) for name in (names if isinstance(names, list) else [names])]
    order = sorted(range(len(labels)), key=lambda i: [own[i] for own in keys])
    return np.argsort(order)[column], labels[order]


def _sort_keys(values: pd.Series) -> list[Any]:
    if isinstance(values.dtype, pd.CategoricalDtype) and values.cat.ordered:
        return values.cat.codes.tolist()
    if not any(isinstance(value, str) for value in values):
        return values.tolist()
    return [re.sub(r"\d+", lambda digits: digits[0].zfill(20), str(value)) for value in values]


def _congresses(table: pd.DataFrame, column: np.ndarray, roll_calls: pd.Index) -> pd.Index | None:
    """Each roll call's congress and chamber, where a long table holds several."""
    for name in _varying(table, (*_SITTINGS, "session")):
        spans = table[name].groupby(column).nunique().to_numpy() > 1
        if spans.any():
            raise DataError(
                f"Roll call {listing(roll_calls[spans][:1])} occurs in more than one {name}. If "
                f"these are different votes, add {name!r} to a list of columns in roll_call=. If "
                "they are one question, drop that column."
            )
    sittings = _varying(table, _SITTINGS)
    if not sittings:
        return None
    return _labels(table.iloc[np.unique(column, return_index=True)[1]], sittings)


def _varying(table: pd.DataFrame, names: tuple[str, ...]) -> list[str]:
    return [name for name in names if name in table and table[name].nunique() > 1]


def _column(table: pd.DataFrame, name: Any) -> pd.Series:
    if name not in list(table.columns):
        hint = " It is in the index: use reset_index()." if name in table.index.names else ""
        raise DataError(unknown("column", name, table.columns) + hint)
    return table[name]


def _labels(table: pd.DataFrame, names: Any) -> pd.Index:
    """Each row's label: the value of one column, or a tuple from several."""
    columns = [_column(table, name) for name in (names if isinstance(names, list) else [names])]
    for column in columns:
        if column.hasnans:
            raise DataError(f"The column {column.name!r} has missing labels. Drop those rows.")
    if len(columns) == 1:
        return pd.Index(columns[0].to_numpy())
    return pd.MultiIndex.from_arrays(columns).to_flat_index()


def _parties(parties: Any, members: pd.Index, *, ordered: bool) -> pd.Series:
    if parties is None:
        return pd.Series(None, index=members, dtype=object)
    switchers = " Or place a switcher once for each party: add the party's column to legislator=."
    return align(parties, members, "parties", "legislator", ordered=ordered, cure=switchers)


def _decode(values: np.ndarray, codes: Any) -> np.ndarray:
    """Turn codes into +1 for yea, -1 for nay and 0 for no vote."""
    if not isinstance(codes, Mapping):
        codes = _CODES[check_choice("codes", codes, _CODES)]
    if not all(pd.isna(meaning) or meaning in (0, 1) for meaning in codes.values()):
        raise OptionError("codes must map each value to 1 (yea), 0 (nay) or None (no vote).")
    index, found = pd.factorize(values)
    strange = [value for value in found if value not in codes]
    as_text = {str(code) for code in codes}
    if strange and all(isinstance(value, str) and value in as_text for value in strange):
        raise DataError(f"The votes hold {listing(strange, 6)} as text. Convert them to numbers.")
    if strange:
        raise DataError(
            f"The votes hold {listing(strange, 6)}, but only {listing(codes)} and missing values "
            "were expected. Say what they mean, with codes='voteview' or a mapping such as "
            "codes={'Y': 1, 'N': 0, '?': None}. If they come from a column that holds no votes, "
            "drop it or name it as legislator= or parties=. For a long table, name the columns "
            "legislator=, roll_call= and vote=."
        )
    signs = [0 if pd.isna(codes[value]) else 2 * codes[value] - 1 for value in found]
    return np.array([*signs, 0], np.int8)[index]


def _check_size(n_members: int, n_roll_calls: int) -> None:
    if n_members > MOST_MEMBERS or n_members * n_roll_calls > MOST_CELLS:
        raise DataError(
            f"The table has {n_members:,} legislators and {n_roll_calls:,} roll calls. The limit "
            f"is {MOST_MEMBERS:,} legislators, and {MOST_CELLS:,} for the product of the two. "
            "Scale fewer sessions at a time. For a long table, name the columns legislator=, "
            "roll_call= and vote=."
        )
