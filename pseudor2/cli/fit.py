"""`pseudor2 fit`."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import click
from click import option

from .options import check_targets, emit, file_options, load, output_options, save_plot, split_list

if TYPE_CHECKING:
    import pandas as pd

    from ..models.fitting import Model

_FILE = ("sep", "decimal", "encoding", "header", "sheet", "missing", "text")
_COLUMNS = ("weights", "offset", "event", "cluster")
_LAYOUT = ("show", "level", "stars", "exponentiate", "labels", "keep", "omit", "title", "notes")
_ONLY_FOR = {  # where formulas differ in family, these options go to the models that take them
    "link": ("binary", "ordinal"),
    "categories": ("ordinal",),
    "base": ("multinomial",),
    "event": ("weibull",),
    "penalty": ("binary",),
}


def _pairs(ctx: click.Context, param: click.Parameter, values: Sequence[str]) -> dict[str, str]:
    if not all("=" in value[1:] for value in values):
        raise click.BadParameter(f"Write each one as {param.metavar}.")
    cuts = [value.index("=", 1) for value in values]
    return {v[:at].strip(): v[at + 1 :].strip() for v, at in zip(values, cuts, strict=True)}


def _constants(ctx: click.Context, param: click.Parameter, values: Sequence[str]) -> dict[str, Any]:
    return {
        name: click.FLOAT(text, param, ctx) for name, text in _pairs(ctx, param, values).items()
    }


def _listed(ctx: click.Context, param: click.Parameter, values: Sequence[str]) -> list[str] | None:
    return split_list(values) or None


def _categories(ctx: click.Context, param: click.Parameter, values: Sequence[str]) -> Any:
    return list(values) if len(values) > 1 else _listed(ctx, param, values)


def _list_option(name: str, metavar: str, help: str) -> Any:
    return option(name, multiple=True, callback=_listed, metavar=metavar, help=help)


@click.command()
@click.argument("data")
@click.argument("formulas", nargs=-1, required=True, metavar="FORMULA...")
@_list_option(
    "--family",
    "NAME",
    "binary (default), ordinal, multinomial, linear, poisson, negative_binomial or weibull. "
    "One for all formulas, or one each.",
)
@_list_option("--link", "NAME", "logit (default), probit, cloglog, loglog or cauchit. One or each.")
@option(
    "--categories",
    multiple=True,
    callback=_categories,
    metavar="A,B,...",
    help="The outcome's categories, lowest first. Repeat the option if they hold commas.",
)
@option("--base", metavar="CATEGORY", help="The category that the others are set against.")
@option("--weights", metavar="COLUMN", help="The weight of each row.")
@option("--weight-type", type=click.Choice(["frequency", "sampling"]), help="What weights mean.")
@option("--offset", metavar="COLUMN", help="Added to the linear predictor.")
@option("--event", metavar="COLUMN", help="Weibull: 1 if the ending was seen, 0 if censored.")
@option("--robust", is_flag=True, help="Robust standard errors.")
@option("--cluster", metavar="COLUMN", help="Cluster standard errors and intervals.")
@option("--firth", is_flag=True, help="Firth's penalised binary fit, finite under separation.")
@option(
    "--define",
    "context",
    multiple=True,
    callback=_constants,
    metavar="NAME=NUMBER",
    help="A constant for the formulas.",
)
@_list_option("--measures", "A,B,...", "The measures to show, or all; see `pseudor2 measures`.")
@option("--ddof", type=click.IntRange(0, 1), default=0, help="1 for Stata's latent variance.")
@option("--ci", type=float, metavar="LEVEL", help="Intervals for the measures, such as 0.95.")
@option("--draws", type=int, help="The number of draws behind those intervals.")
@option("--seed", type=click.IntRange(0), metavar="N", help="Makes the intervals repeatable.")
@option("--table", is_flag=True, help="A regression table; the default for several formulas.")
@option("--compare", is_flag=True, help="Differences, LR tests and BIC evidence instead.")
@option("--name", "names", multiple=True, metavar="TEXT", help="A name for each model, in turn.")
@option(
    "--show",
    type=click.Choice(["se", "z", "p", "interval", "none"]),
    help="What stands under each coefficient.",
)
@option("--level", type=float, metavar="LEVEL", help="Of coefficients' intervals; default 0.95.")
@option("--stars", is_flag=True, help="Stars at 0.05, 0.01 and 0.001.")
@option("--exponentiate", "--odds-ratios", is_flag=True, help="Odds ratios and their kin.")
@option(
    "--label",
    "labels",
    multiple=True,
    callback=_pairs,
    metavar="NAME=TEXT",
    help="The text for a variable, term or category.",
)
@_list_option("--keep", "A,B,...", "Show only these terms, in this order.")
@_list_option("--omit", "A,B,...", "Leave these terms out of the table.")
@option("--title", help="The table's caption.")
@option("--note", "notes", multiple=True, metavar="TEXT", help="A note under the table.")
@option("--plot", metavar="FILE", help="Plot the measures: .png .pdf or .svg.")
@output_options
@file_options
def fit(data: str, formulas: tuple[str, ...], **given: Any) -> None:
    """Fit each FORMULA to the file DATA.

    One formula prints its fit statistics. Several print a regression table, on the rows that
    are complete for all of them.

    \b
      pseudor2 fit survey.csv "vote ~ age + C(region)"
      pseudor2 fit survey.dta "vote ~ age" "vote ~ age + income" --stars --out table.docx
    """
    layout = {k: given[k] for k in _LAYOUT if given[k] or isinstance(given[k], float)}
    if given["compare"] and (given["table"] or layout):
        raise click.UsageError("--compare shows no coefficients, so it takes no table options.")
    if given["compare"] and len(formulas) < 2:
        raise click.UsageError("--compare needs at least two formulas.")
    if given["draws"] is not None and given["ci"] is None:
        raise click.UsageError("--draws applies to intervals. Add --ci 0.95.")
    if given["weight_type"] and not given["weights"]:
        raise click.UsageError("--weight-type needs --weights COLUMN.")
    settings = _settings(formulas, given)
    check_targets(data, out=given["out"], plot=given["plot"])

    import pseudor2 as pr

    frame = load(data, formulas, [given[k] for k in _COLUMNS], {k: given[k] for k in _FILE})
    models, notes = _fit_together(formulas, frame, settings)
    options = {"measures": given["measures"], "ddof": given["ddof"]}
    if given["measures"] == ["all"]:
        options["measures"] = "all"
    if given["ci"] is not None:
        sampled = {"ci": given["ci"], "rng": given["seed"], "draws": given["draws"]}
        sampled["cluster"] = given["cluster"]
        options |= {name: value for name, value in sampled.items() if value is not None}

    names = given["names"] or None
    result: Any
    if given["compare"]:
        for note in notes:
            click.echo(note, err=True)
        result = pr.compare(models, names=names, **options)
    elif given["table"] or layout or names or len(models) > 1:
        layout["notes"] = [*notes, *given["notes"]]
        result = pr.regression_table(models, names=names, **options, **layout)
    else:
        result = pr.fitstat(models[0], **options)
    emit(result, given["format"], given["out"], given["digits"])
    if given["plot"]:
        stats = getattr(result, "stats", result)
        save_plot(lambda: pr.plot_measures(stats, measures=options["measures"]), given["plot"])


def _settings(formulas: Sequence[str], given: dict[str, Any]) -> list[dict[str, Any]]:
    """The arguments of `pr.fit` for each formula."""
    each = {"family": given["family"] or ["binary"], "link": given["link"] or [None]}
    for name, values in each.items():
        if len(values) not in (1, len(formulas)):
            raise click.UsageError(f"Give one --{name} for all formulas, or one for each.")
    shared = {k: given[k] for k in (*_COLUMNS, "categories", "base", "weight_type", "context")}
    shared["cov_type"] = "robust" if given["robust"] else "classical"
    shared["penalty"] = "firth" if given["firth"] else None
    settings = [
        {**shared, **{name: values[place % len(values)] for name, values in each.items()}}
        for place in range(len(formulas))
    ]
    for name, families in _ONLY_FOR.items():
        if set(families) & set(each["family"]):
            for own in settings:
                own[name] = own[name] if own["family"] in families else None
    return settings


def _fit_together(
    formulas: Sequence[str], frame: pd.DataFrame, settings: Sequence[dict[str, Any]]
) -> tuple[list[Model], list[str]]:
    """Fit all formulas to the rows that each of them can use, and say how many those are."""
    from functools import reduce

    import numpy as np

    import pseudor2 as pr

    from ..models.formula import complete_rows

    if len(formulas) == 1:
        return [pr.fit(formulas[0], frame, **settings[0])], []
    common = frame[complete_rows(frame, frame.columns)]
    while True:  # again only if a transformation has no value in some rows
        models = [pr.fit(f, common, **own) for f, own in zip(formulas, settings, strict=True)]
        rows = [np.unique(model.record.source.positions) for model in models]
        common = common.iloc[reduce(np.intersect1d, rows)]
        if all(len(own) == len(common) for own in rows):
            break
    note = f"All models use the {len(common):,} of {len(frame):,} rows that are complete for all."
    return models, [note] * (len(common) < len(frame))
