"""`pseudor2 check`."""

from typing import Any

import click
from click import option

from .models import fit_models, model_options
from .options import check_targets, emit, list_option, output_options, save_plot

FOUND = 3
"""The exit status on a finding; 1 and 2 are taken by errors and by wrong usage."""


@click.command()
@click.argument("data")
@click.argument("formula")
@model_options
@list_option("--tests", "A,B,...", "Run these tests, or all, and print each statistic.")
@list_option("--terms", "A,B,...", "Test only these terms.")
@option("--alpha", type=float, default=0.05, help="The chance of any false flag; default 0.05.")
@option("--strict", is_flag=True, help=f"Exit with status {FOUND} if there is a finding.")
@option("--seed", type=click.IntRange(0), metavar="N", help="Makes the plot repeatable.")
@option("--plot", metavar="FILE", help="Draw the residuals: .png .pdf or .svg.")
@output_options
def check(data: str, formula: str, **given: Any) -> None:
    """Fit FORMULA to the file DATA, and say whether and where the model is wrong.

    \b
      pseudor2 check survey.csv "vote ~ age + C(region)"
      pseudor2 check survey.dta "trust ~ age + income" --family ordinal --tests brant
    """
    check_targets(data, out=given["out"], plot=given["plot"])

    import pseudor2 as pr

    (model,), _ = fit_models(data, [formula], given)
    tests = "all" if given["tests"] == ["all"] else given["tests"] or None
    terms = given["terms"] or None
    found = pr.check(model, tests=tests, terms=terms, alpha=given["alpha"], rng=given["seed"])
    emit(found, given["format"], given["out"], given["digits"])
    if given["plot"]:
        save_plot(found.plot, given["plot"])
    if given["strict"] and found.to_frame().p_adjusted.isna().all():
        raise click.ClickException("No test could be run, so --strict cannot pass the model.")
    if given["strict"] and found.flagged:
        raise click.exceptions.Exit(FOUND)
