"""The options that describe a survey's design and a subpopulation."""

from collections.abc import Sequence
from fnmatch import fnmatchcase
from re import escape, search
from typing import Any

import click
from click import option

from .options import option_group, read_list

_DESIGN = ("strata", "clusters", "fpc", "replicates")
_DETAILS = {
    "replicate_scale": "scale",
    "centre": "centre",
    "lonely": "lonely",
    "design_df": "df",
    "small_sample": "small_sample",
}


def _columns(*names: str, help: str) -> Any:
    return option(*names, multiple=True, callback=read_list, metavar="COLUMN,...", help=help)


design_options = option_group(
    option("--where", metavar="EXPRESSION", help="Fit a subpopulation, such as 'age >= 18'."),
    option("--strata", metavar="COLUMN", help="Survey: the strata."),
    _columns("--clusters", "--psu", help="Survey: the sampled clusters, one column a stage."),
    _columns("--fpc", help="Survey: the number of units in the population, one column a stage."),
    _columns("--replicates", help="Survey: jackknife, or replicate weights, such as 'repwt*'."),
    option("--replicate-scale", type=float, help="What multiplies a replicate's squared error."),
    option("--centre", type=click.Choice(["estimate", "mean"]), help="What replicates vary about."),
    option(
        "--lonely",
        type=click.Choice(["adjust", "average", "certainty"]),
        help="Survey: how to treat a stratum with one cluster.",
    ),
    option("--design-df", type=float, help="Survey: the degrees of freedom of t and F tests."),
    option(
        "--small-sample/--no-small-sample",
        default=None,
        help="Survey: always correct tests for few clusters, or never, as in R.",
    ),
)


def design_columns(given: dict[str, Any], columns: Sequence[str]) -> list[str]:
    """Those of a file's columns that the design and the subpopulation need."""
    where = given["where"] or ""
    named = [given["strata"], *(given["clusters"] or ()), *(given["fpc"] or ())]
    named += [name for name in columns if search(rf"(?<![\w.]){escape(name)}(?!\w)", where)]
    replicates = _replicates(given, columns)
    return [*filter(None, named), *(() if isinstance(replicates, str) else replicates)]


def design_settings(given: dict[str, Any], columns: Sequence[str]) -> dict[str, Any]:
    """The arguments of `pr.fit`. In a survey, --weights and --cluster become part of it."""
    details = {name: given[key] for key, name in _DETAILS.items() if given[key] is not None}
    if not any(given[name] for name in _DESIGN):
        if details:
            raise click.UsageError("Give the survey's --strata, --clusters or --replicates too.")
        return {"where": given["where"]}
    if given["cluster"] and given["clusters"]:
        raise click.UsageError("Give the survey's clusters once, in --clusters.")
    if given["weight_type"] == "frequency":
        raise click.UsageError("A survey's weights are sampling weights. Leave --weight-type out.")

    from ..core.survey import Survey

    survey = Survey(
        weights=given["weights"],
        strata=given["strata"],
        clusters=given["clusters"] or given["cluster"],
        fpc=given["fpc"],
        replicates=_replicates(given, columns),
        **details,
    )
    return {"where": given["where"], "survey": survey, "weights": None, "cluster": None}


def _replicates(given: dict[str, Any], columns: Sequence[str]) -> str | list[str]:
    patterns = list(given["replicates"] or ())
    if patterns == ["jackknife"]:
        return patterns[0]
    others = [name for name in columns if name != given["weights"]]
    matches = ([name for name in others if fnmatchcase(name, p)] or [p] for p in patterns)
    return list(dict.fromkeys(name for found in matches for name in found))
