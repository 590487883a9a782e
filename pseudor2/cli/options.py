"""What several commands share: reading a data file, and writing a result."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar

import click

from ..errors import OptionError, listing
from .messages import calls_as_options

if TYPE_CHECKING:
    import pandas as pd

    from ..tables import Result, Table

FILE = ("sep", "decimal", "encoding", "header", "sheet", "missing", "text")
_IMAGES = (".png", ".pdf", ".svg")

Command = TypeVar("Command", bound=Callable[..., Any])


def option_group(*options: Callable[[Command], Command]) -> Callable[[Command], Command]:
    """Join options into one decorator."""

    def decorate(command: Command) -> Command:
        for option in reversed(options):
            command = option(command)
        return command

    return decorate


file_options = option_group(
    click.option("--sep", help="The separator of a text file, if it cannot be told."),
    click.option("--decimal", type=click.Choice([".", ","]), help="The decimal mark."),
    click.option(
        "--encoding", help="The file's encoding, such as cp1252; text is utf-8 by default."
    ),
    click.option("--header", type=int, metavar="LINE", help="The line of the column names."),
    click.option("--sheet", help="The sheet of a workbook, by name or number."),
    click.option(
        "--missing",
        multiple=True,
        metavar="[COLUMN=]CODES",
        help="Codes for missing values: educ,income=66,77, or -99 for every column.",
    ),
    click.option("--text", multiple=True, metavar="COLUMN", help="A column to keep as text."),
)
"""The keyword arguments of `read_data`; collect them with ``**file``."""

output_options = option_group(
    click.option(
        "--format",
        type=click.Choice(["text", "markdown", "latex", "html", "csv", "json"]),
        default="text",
        help="How to print the result. csv and json are tidy and unrounded.",
    ),
    click.option("--out", metavar="FILE", help="Save as .txt .md .tex .html .csv .docx or .xlsx."),
    click.option("--digits", type=click.IntRange(0, 15), help="Decimal places."),
)


def split_list(values: str | Iterable[str] | None) -> list[str]:
    """Read an option that is repeated, or lists its values with commas."""
    values = [values] if isinstance(values, str) else values or ()
    return [part.strip() for value in values for part in value.split(",") if part.strip()]


def read_pairs(ctx: click.Context, param: click.Parameter, values: Sequence[str]) -> dict[str, str]:
    """Read a repeated option of the form NAME=VALUE."""
    if not all("=" in value[1:] for value in values):
        raise click.BadParameter(f"Write each one as {param.metavar}.")
    cuts = [value.index("=", 1) for value in values]
    return {v[:at].strip(): v[at + 1 :].strip() for v, at in zip(values, cuts, strict=True)}


def read_list(
    ctx: click.Context, param: click.Parameter, values: Sequence[str]
) -> list[str] | None:
    """Read a list option, as None if it is absent."""
    return split_list(values) or None


def list_option(name: str, metavar: str, help: str) -> Any:
    """Declare an option that is repeated, or lists its values with commas."""
    return click.option(name, multiple=True, callback=read_list, metavar=metavar, help=help)


def load(
    path: str,
    formulas: Sequence[str],
    also: Sequence[str | None],
    file: dict[str, Any],
    more: Callable[[list[str]], list[str]] = lambda columns: [],
) -> pd.DataFrame:
    """Read the columns that these formulas use, those in `also`, and those that `more` picks."""
    from ..models.formula import parse

    def needed(columns: list[str]) -> list[str]:
        parsed = [parse(formula, columns) for formula in formulas]
        used = [name for p in parsed for name in (*p.outcome_variables, *p.variables)]
        return list(dict.fromkeys([*used, *filter(None, also), *more(columns)]))

    return read_named(path, [*formulas, *also], needed, file)


def read_named(
    path: str,
    typed: Sequence[str | None],
    needed: Callable[[list[str]], list[str]],
    file: dict[str, Any],
) -> pd.DataFrame:
    """Read the `needed` columns, under the letter case in which the user `typed` their names."""
    from ..files import read_data

    text, spelling = " \n ".join(filter(None, typed)), {}

    def choose(columns: list[str]) -> list[str]:
        folded = Counter(name.lower() for name in columns)
        for name in columns:
            if name and folded[name.lower()] == 1 and name.lower() in text.lower():
                variable = rf"(?<![\w.]){re.escape(name)}(?![\w.]|\s*\()"
                found = set(re.findall(variable, text, re.IGNORECASE))
                if len(found) == 1:
                    spelling[name] = found.pop()
        original = {new: old for old, new in spelling.items()}
        return [original.get(name, name) for name in needed([spelling.get(c, c) for c in columns])]

    frame = read_data(path, columns=choose, **file).rename(columns=spelling)
    for kind, labels in frame.attrs.items():
        frame.attrs[kind] = {spelling.get(name, name): own for name, own in labels.items()}
    return frame


def check_targets(data: str, suffixes: Sequence[str] = (), /, **targets: str | None) -> None:
    """Check the output files' names before the run, which may be long."""
    from ..tables import SUFFIXES

    endings = {
        "out": suffixes or SUFFIXES,
        "specifications": (".csv",),
        "plot": _IMAGES,
        "curve": _IMAGES,
    }
    taken = {Path(data).expanduser().resolve()}
    for option, name in targets.items():
        if name is None:
            continue
        path = Path(name).expanduser().resolve()
        if Path(name).suffix.lower() not in endings[option]:
            raise OptionError(f"The --{option} file must end in {listing(endings[option])}.")
        if not path.parent.is_dir():
            raise OptionError(f"The folder of {name!r} does not exist. Create it first.")
        if path in taken:
            raise OptionError(f"--{option} would overwrite {name!r}. Choose another name.")
        taken.add(path)


def save_plot(draw: Callable[[], Any], path: str) -> None:
    """Draw on new Axes, with no window, and save the picture."""
    import io

    import matplotlib

    from ..tables import write_file

    kind = path.lower().rpartition(".")[2]
    matplotlib.use("Agg")
    picture = io.BytesIO()
    draw().figure.savefig(picture, format=kind, dpi=200)
    write_file(path, picture.getvalue())
    click.echo(f"Saved {path}", err=True)


def emit(result: Result, format: str, out: str | None, digits: int | None) -> None:
    """Print a result, or save it."""
    from ..tables import safe_csv

    if out is not None:
        _table(result, digits).save(out)
        click.echo(f"Saved {out}", err=True)
    elif format == "csv":
        click.echo(safe_csv(result.to_frame()), nl=False)
    elif format == "json":
        click.echo(result.to_json())
    else:
        click.echo(getattr(_table(result, digits), f"to_{format}")().rstrip("\n"))


def _table(result: Result, digits: int | None) -> Table:
    """The result's table, with its advice in the words of the command."""
    table = result.table() if digits is None else result.table(digits=digits)
    return table.reworded(as_typed)


def as_typed(text: str) -> str:
    """Write the calls that a text suggests as options of the running command."""
    return calls_as_options(text, click.get_current_context().command)
