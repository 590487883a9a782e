"""The options of particular families.

They are spelled out here, so that --help need not load the numerics. The registry says which
family takes each, and which are formulas or columns; a test holds the two lists equal.
"""

from collections.abc import Sequence
from typing import Any

import click
from click import option

from .options import option_group, read_pairs, split_list


def _nests(ctx: click.Context, param: click.Parameter, values: Sequence[str]) -> Any:
    return {k: split_list(v) for k, v in read_pairs(ctx, param, values).items()} or None


def _terms(ctx: click.Context, param: click.Parameter, value: str | None) -> str | None:
    return value if value is None or "~" in value else f"~ {value}"


def _formula(name: str, help: str) -> Any:
    return option(name, metavar="'~ TERMS'", callback=_terms, help=help)


family_options = option_group(
    _formula("--nonparallel", "Ordinal: terms with a slope at each cut-point."),
    _formula("--scale", "Binary and ordinal: terms for the error's standard deviation."),
    _formula("--inflation", "Counts: terms for the excess zeros."),
    _formula("--hurdle", "Counts: terms for whether the count is above 0."),
    option("--groups", metavar="COLUMN", help="Conditional: the matched sets, or the choosers."),
    option("--alternative", metavar="COLUMN", help="Conditional: each row's alternative."),
    _formula("--case-specific", "Conditional: the chooser's traits."),
    option(
        "--nest",
        "nests",
        multiple=True,
        callback=_nests,
        metavar="NAME=A,B,...",
        help="Conditional: a nest of alternatives. Repeat it for each nest.",
    ),
    option("--shared-lambda", is_flag=True, default=None, help="One lambda for all nests."),
    option("--left", type=float, help="Tobit: the lower limit."),
    option("--right", type=float, help="Tobit: the upper limit."),
    option("--event", metavar="COLUMN", help="Weibull: 1 if the ending was seen, 0 if censored."),
)


def given_of(kind: str, given: dict[str, Any]) -> dict[str, Any]:
    """The options given among the registry's "options", "formulas" or "columns"."""
    from ..families.registry import ENTRIES

    names = (name for entry in ENTRIES for name in getattr(entry, kind))
    return {name: given[name] for name in names if given.get(name) is not None}


def takers(option: str) -> set[str]:
    """The names of the families that take an option."""
    from ..families.registry import ENTRIES

    return {name for entry in ENTRIES if option in entry.options for name in entry.names}
