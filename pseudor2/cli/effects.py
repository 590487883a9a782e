"""`pseudor2 effects`."""

from collections.abc import Sequence
from typing import Any

import click
from click import option

from .models import fit_models, model_options
from .options import (
    check_targets,
    emit,
    list_option,
    output_options,
    read_pairs,
    save_plot,
    split_list,
)


def _value(text: str) -> Any:
    """A number if it reads as one; otherwise a level or a word such as mean."""
    for kind in (int, float):
        try:
            return kind(text)
        except ValueError:
            continue
    return text


def _scenarios(ctx: click.Context, param: click.Parameter, values: Sequence[str]) -> Any:
    pairs = read_pairs(ctx, param, values)
    return {name: [_value(part) for part in split_list(text)] for name, text in pairs.items()}


def _changes(ctx: click.Context, param: click.Parameter, values: Sequence[str]) -> Any:
    if len(values) == 1 and "=" not in values[0]:
        return _value(values[0])
    return {name: _value(text) for name, text in read_pairs(ctx, param, values).items()}


@click.command()
@click.argument("data")
@click.argument("formula")
@model_options
@list_option("--variables", "A,B,...", "The variables to report; by default all.")
@option(
    "--change",
    multiple=True,
    callback=_changes,
    metavar="[NAME=]SIZE",
    help="In place of slopes, the effect of adding this number, or one sd.",
)
@option(
    "--at",
    multiple=True,
    callback=_scenarios,
    metavar="NAME=VALUES",
    help="Set a variable in every row: age=30,60.",
)
@option("--unconditional", is_flag=True, help="Also allow for the sampling of the rows.")
@option(
    "--others",
    type=click.Choice(["observed", "mean", "median"]),
    default="observed",
    help="Average over the rows, or hold the other variables fixed.",
)
@list_option("--by", "COLUMN", "Give each group of rows its own effects.")
@option("--differences", is_flag=True, help="Test how the effects differ between the groups.")
@option("--level", type=float, default=0.95, metavar="LEVEL", help="Of the intervals.")
@option("--plot", metavar="FILE", help="Plot the effects: .png .pdf or .svg.")
@option(
    "--label",
    "labels",
    multiple=True,
    callback=read_pairs,
    metavar="NAME=TEXT",
    help="The plot's text for a variable, level or category.",
)
@output_options
def effects(data: str, formula: str, **given: Any) -> None:
    """Each variable's average effect on the outcome.

    Fits FORMULA to the file DATA. Numbers get slopes, and factors get contrasts.

    \b
      pseudor2 effects survey.csv "vote ~ age + I(age**2) + C(region)"
      pseudor2 effects survey.dta "vote ~ age * C(sex)" --by sex --differences
    """
    if given["differences"] and not (given["by"] or given["at"]):
        raise click.UsageError(
            "--differences compares groups. Add --by, or several values in --at."
        )
    check_targets(data, out=given["out"], plot=given["plot"])

    import pseudor2 as pr

    (model,), _ = fit_models(data, [formula], given, also=given["by"] or ())
    options = {name: given[name] for name in ("variables", "change", "others", "by", "level")}
    options |= {"at": given["at"] or None, "unconditional": given["unconditional"]}
    found = pr.marginal_effects(model, **options)
    result = found.differences() if given["differences"] else found
    emit(result, given["format"], given["out"], given["digits"])
    if given["plot"]:
        save_plot(lambda: result.plot(labels=given["labels"]), given["plot"])
