"""`pseudor2 study`."""

from typing import Any

import click

from .options import split_list
from .plugins import plugin_option


@click.group()
def study() -> None:
    """Monte Carlo studies: which measure tracks the true R²?"""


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


@study.command()
@click.argument("source", metavar="NAME_OR_FILE")
@click.option("--out", metavar="DIR", help="The folder for tables, report, figures and manifest.")
@click.option("--seed", "rng", type=click.IntRange(0), help="Replaces the study's own seed.")
@click.option("--jobs", "n_jobs", default=-1, help="Processes to use; default -1, all cores.")
@click.option("--scheduler", metavar="ADDRESS", help="Run on the Dask cluster at this address.")
@click.option("--replications", type=int, help="Replaces the study's number for each cell.")
@click.option("--measures", multiple=True, metavar="A,B", help="Replaces the study's measures.")
@click.option("--save-replications", is_flag=True, help="Also write every replication's values.")
@click.option("--figures", multiple=True, metavar="pdf,svg", help="Also save figures like this.")
@click.option("--generator", metavar="NAME", help="Draw the data with a plugin's generator.")
@plugin_option
@click.option("--progress/--no-progress", default=None, help="Default: a bar in a terminal.")
def run(source: str, out: str | None, measures: tuple[str, ...], **options: Any) -> None:
    """Run a bundled study or a TOML file, and print the ranking of the measures.

    Run the same command again to resume after an interruption. A folder that holds another
    study is never written to.
    """
    from ..montecarlo import run_study

    names = split_list(measures)
    options["figures"] = split_list(options["figures"])
    try:
        result = run_study(
            source, out=out, measures="all" if names == ["all"] else names or None, **options
        )
    except KeyboardInterrupt:
        advice = "Run the same command to resume." if out else "With --out, a run can be resumed."
        click.echo(f"\nInterrupted. {advice}", err=True)
        raise SystemExit(130) from None
    click.echo(result.to_text())
    if out is not None:
        click.echo(f"Saved the report and the tables in {out}", err=True)
