"""Thin commands over the public API. Nothing heavy is imported until a command runs."""

import warnings
from typing import Any

import click

from .. import __version__
from ..errors import DataNote, Pseudor2Error, Pseudor2Warning
from .bounds import bounds
from .check import check
from .effects import effects
from .fit import fit
from .measures import measures
from .messages import for_command
from .report import report
from .study import study


class _Commands(click.Group):
    """Show a user's mistake, or a warning, as one line in the words of the command."""

    def invoke(self, ctx: click.Context) -> Any:
        def reword(message: object) -> str:
            return for_command(str(message), self.commands[str(ctx.invoked_subcommand)])

        def show(message: Warning | str, *details: Any, **more: Any) -> None:
            kind = "Note" if isinstance(message, DataNote) else "Warning"
            click.echo(f"{kind}: {reword(message)}", err=True)

        with warnings.catch_warnings():
            warnings.simplefilter("default", Pseudor2Warning)
            warnings.showwarning = show
            try:
                return super().invoke(ctx)
            except Pseudor2Error as error:
                raise click.ClickException(reword(error)) from error
            except click.UsageError as error:
                if not isinstance(error, click.exceptions.NoArgsIsHelpError):
                    error.ctx = None  # leaves the usage lines out
                raise


@click.group(cls=_Commands, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(__version__, prog_name="pseudor2")
def main() -> None:
    """Model-fit diagnostics for binary, ordinal and multinomial regression."""


for _command in (fit, check, effects, report, measures, study, bounds):
    main.add_command(_command)
