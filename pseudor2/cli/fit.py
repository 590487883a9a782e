"""`pseudor2 fit`."""

from typing import Any

import click

from .options import emit, file_options, load, output_options


@click.command()
@click.argument("data")
@click.argument("formula")
@click.option("--family", default="binary")
@output_options
@file_options
def fit(
    data: str, formula: str, family: str, format: str, out: str, digits: int, **file: Any
) -> None:
    """Fit FORMULA to the file DATA and print its fit statistics."""
    import pseudor2 as pr

    model = pr.fit(formula, load(data, [formula], [], file), family=family)
    emit(pr.fitstat(model), format, out, digits)
