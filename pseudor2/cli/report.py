"""`pseudor2 report`."""

from typing import Any

import click
from click import option

from .models import fit_models, model_options
from .options import as_typed, check_targets, list_option


@click.command()
@click.argument("data")
@click.argument("formulas", metavar="FORMULA...", nargs=-1, required=True)
@model_options
@option("--out", "-o", metavar="FILE", help="Write .html, .docx or .txt; else print the text.")
@option("--title", metavar="TEXT", help="The report's title.")
@list_option("--names", "A,B,...", "A name for each model.")
@list_option("--sections", "A,B,...", "Some of coefficients, fit, checks, effects, importance.")
@list_option("--measures", "A,B,...", "The measures of fit to show.")
@option("--level", type=float, default=0.95, help="The level of the intervals; default 0.95.")
@option("--exponentiate", is_flag=True, help="Show odds ratios and the like.")
@option("--digits", type=int, default=3, metavar="N", help="Decimals; default 3.")
@option("--seed", type=click.IntRange(0), default=0, metavar="N", help="For resampling; default 0.")
def report(data: str, formulas: tuple[str, ...], **given: Any) -> None:
    """Fit each FORMULA to the file DATA, and report it in one document.

    \b
      pseudor2 report survey.csv "vote ~ age + C(region)" --out report.html
    """
    check_targets(data, (".html", ".docx", ".txt"), out=given["out"])
    import matplotlib

    import pseudor2 as pr

    matplotlib.use("Agg")
    models, notes = fit_models(data, formulas, given)
    lists: dict[str, Any] = {
        name: given[name] or None for name in ("names", "sections", "measures")
    }
    options = {name: given[name] for name in ("title", "level", "exponentiate", "digits")}
    made = pr.report(models, rng=given["seed"], **lists, **options).reworded(as_typed)
    for note in notes:
        click.echo(f"Note: {note}", err=True)
    if given["out"] is None:
        click.echo(made.to_text())
    else:
        made.save(given["out"])
        click.echo(f"Saved {given['out']}", err=True)
