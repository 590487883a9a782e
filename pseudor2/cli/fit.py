"""`pseudor2 fit`."""

from typing import Any

import click
from click import option

from .models import fit_models, model_options
from .options import check_targets, emit, list_option, output_options, read_pairs, save_plot

_LAYOUT = (
    "show",
    "level",
    "stars",
    "exponentiate",
    "labels",
    "keep",
    "omit",
    "title",
    "notes",
    "layout",
)


@click.command()
@click.argument("data")
@click.argument("formulas", nargs=-1, required=True, metavar="FORMULA...")
@model_options
@list_option("--measures", "A,B,...", "The measures to show, or all; see `pseudor2 measures`.")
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
    callback=read_pairs,
    metavar="NAME=TEXT",
    help="The text for a variable, term or category.",
)
@list_option("--keep", "A,B,...", "Show only these terms, in this order.")
@list_option("--omit", "A,B,...", "Leave these terms out of the table.")
@option(
    "--layout",
    type=click.Choice(["auto", "wide", "stacked"]),
    help="A model's equations side by side or one under another; by default as they fit.",
)
@option("--title", help="The table's caption.")
@option("--note", "notes", multiple=True, metavar="TEXT", help="A note under the table.")
@option("--plot", metavar="FILE", help="Plot the measures: .png .pdf or .svg.")
@output_options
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
    check_targets(data, out=given["out"], plot=given["plot"])

    import pseudor2 as pr

    models, notes = fit_models(data, formulas, given)
    options = {"measures": given["measures"], "ddof": given["ddof"]}
    if given["measures"] == ["all"]:
        options["measures"] = "all"
    if given["ci"] is not None:
        sampled = {"ci": given["ci"], "rng": given["seed"], "draws": given["draws"]}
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
