"""`pseudor2 measures`."""

import click

from .plugins import plugin_option


@click.command()
@click.option(
    "--format", type=click.Choice(["text", "markdown", "latex", "html", "csv"]), default="text"
)
@click.option("--formulas", is_flag=True, help="Show each formula, range and source.")
@plugin_option
def measures(format: str, formulas: bool) -> None:
    """List the measures."""
    from ..measures.listing import measure_table

    click.echo(measure_table(formulas=formulas).render(format).rstrip("\n"))
