"""`pseudor2 study`."""

from typing import Any

import click
from click import option

from .models import fit_models, model_options
from .options import list_option, option_group
from .plugins import plugin_option


@click.group()
def study() -> None:
    """Monte Carlo studies: which measure or test deserves trust?"""


@study.command("list")
def list_() -> None:
    """List the bundled studies."""
    from ..montecarlo import list_studies

    studies = list_studies()
    for name, title in studies.items():
        click.echo(f"{name:<{max(map(len, studies))}}  {title}")


@study.command()
@click.argument("name")
def show(name: str) -> None:
    """Print a bundled study's file, to read or to start your own from."""
    from ..montecarlo.files import bundled_text

    click.echo(bundled_text(name), nl=False)


_run_options = option_group(
    option("--out", metavar="DIR", help="The folder for tables, report, figures and manifest."),
    option("--seed", "rng", type=click.IntRange(0), help="Replaces the study's own seed."),
    option("--scheduler", metavar="ADDRESS", help="Run on the Dask cluster at this address."),
    option("--replications", type=int, help="Replaces the study's number for each cell."),
    list_option("--measures", "A,B", "Replaces the study's measures."),
    list_option("--tests", "A,B", "Replaces the study's tests."),
    option("--alpha", type=float, help="The level of the tests; default 0.05."),
    option("--ci", type=float, metavar="LEVEL", help="The level of the intervals to evaluate."),
    option("--draws", type=int, help="Resamples for the intervals that need a bootstrap."),
    option("--save-replications", is_flag=True, help="Also write every replication's values."),
    list_option("--figures", "pdf,svg", "Also save the figures in these formats."),
    option("--progress/--no-progress", default=None, help="Default: a bar in a terminal."),
)
_RUN = (
    *("out", "rng", "scheduler", "replications", "measures", "ci", "draws"),
    *("save_replications", "figures", "progress", "n_jobs", "tests", "alpha"),
)


@study.command()
@click.argument("source", metavar="NAME_OR_FILE")
@option("--jobs", "n_jobs", default=-1, help="Processes to use; default -1, all cores.")
@option("--generator", metavar="NAME", help="Draw the data with a plugin's generator.")
@_run_options
@plugin_option
def run(source: str, **options: Any) -> None:
    """Run a bundled study or a TOML file, and print how its measures or tests did.

    Run the same command again to resume after an interruption. A folder that holds another
    study is never written to. For a data file and a formula, see `pseudor2 study fit`.
    """
    _run(source, **options)


@study.command()
@click.argument("data")
@click.argument("formula")
@list_option("--n", "A,B", "Further sample sizes to simulate.")
@option("--precision", type=float, help="The wanted half-width of an interval; default 0.05.")
@option("--icc", type=float, help="The latent correlation in a cluster; by default estimated.")
@option("--jobs", "n_jobs", default=1, help="Processes to use; -1 for all cores. Default 1.")
@_run_options
@model_options
def fit(data: str, formula: str, n: list[str] | None, **given: Any) -> None:
    """Fit FORMULA to the file DATA, and study that fit with its estimates as the truth.

    It prints each measure's bias, spread and coverage, which measure to report, and how many
    rows a precision needs.

    \b
      pseudor2 study fit survey.csv "vote ~ age + C(region)" --n 500,5000 --precision 0.03
    """
    sizes = None if n is None else [click.INT(size) for size in n]
    models, _ = fit_models(data, [formula], given)
    _run(models[0], n=sizes, **{name: given[name] for name in (*_RUN, "precision", "icc")})


def _run(source: Any, out: str | None, figures: Any, **options: Any) -> None:
    from ..montecarlo import run_study

    for name in ("measures", "tests"):
        if [each.lower() for each in options[name] or ()] == ["all"]:
            options[name] = "all"
    try:
        result = run_study(source, out=out, figures=figures or (), **options)
    except KeyboardInterrupt:
        advice = "Run the same command to resume." if out else "With --out, a run can be resumed."
        click.echo(f"\nInterrupted. {advice}", err=True)
        raise SystemExit(130) from None
    click.echo(result.to_text())
    if out is not None:
        click.echo(f"Saved the report and the tables in {out}", err=True)
