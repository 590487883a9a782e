"""`--plugin FILE`: a user's own Python file, run before the command."""

import runpy
import sys
import traceback
from pathlib import Path

import click

from ..errors import OptionError


def _load(ctx: click.Context, param: click.Parameter, paths: tuple[Path, ...]) -> None:
    """Run each file as a module that cannot be imported, so its code travels to the workers."""
    for path in dict.fromkeys(paths):
        sys.path.append(str(path.parent))  # it may import its neighbours
        try:
            runpy.run_path(str(path), run_name="pseudor2_plugin")
        except Exception as error:
            frames = traceback.extract_tb(error.__traceback__)
            lines = [frame.lineno for frame in frames if frame.filename == str(path)]
            where = f" at line {lines[-1]}" if lines else ""
            raise OptionError(
                f"The plugin {path.name!r} failed{where}: {type(error).__name__}: {error}"
            ) from error


plugin_option = click.option(
    "--plugin",
    multiple=True,
    type=click.Path(exists=True, dir_okay=False, resolve_path=True, path_type=Path),
    metavar="FILE",
    callback=_load,
    expose_value=False,
    help="Run this Python file first, to register your own measures, tests or generators.",
)
