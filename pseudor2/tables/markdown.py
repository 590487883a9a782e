"""Markdown pipe tables, as GitHub, Jupyter, Pandoc and Quarto read them."""

import html
import re

from .numbers import split_number
from .parts import Grid, Section, body, flat_header, indent

# An underscore inside a word and a lone "." or ":" are harmless, so they stay readable.
_MARKUP = re.compile(r"[\\`*\[\]|$~^@{]|(?<![^\W_])_|_(?![^\W_])|:(?=//)|(?<=www)\.")
_BLOCK_START = re.compile(r"^(?=[#+=:%-])|^\(?\w+(?=[.)](?: |$))")


def to_markdown(grid: Grid) -> str:
    """Render a pipe table. Spanners join the column names, since Markdown has one header row."""
    from tabulate import tabulate

    count = len(grid.columns)
    rows = [
        [_bold(row.title), *[""] * (count - 1)]
        if isinstance(row, Section)
        else [_cell(cell) for cell in row]
        for _, row in body(grid)
    ]
    table = tabulate(
        rows or [[""] * count],
        headers=[_escape(name) for name in flat_header(grid)],
        tablefmt="pipe",
        disable_numparse=True,
        colalign=["left" if index in grid.text_columns else "right" for index in range(count)],
    )
    blocks = [_bold(grid.title), *map(paragraph, grid.lead), table, *map(paragraph, grid.notes)]
    return "\n\n".join(filter(None, blocks))


def _escape(text: str) -> str:
    return html.escape(_MARKUP.sub(r"\\\g<0>", text.strip()), quote=False)


def _cell(text: str) -> str:
    return text if split_number(text) else "&nbsp;" * indent(text) + _escape(text)


def _bold(text: str) -> str:
    return f"**{_escape(text)}**" if text.strip() else ""


def paragraph(text: str) -> str:
    """Escape a line so that it opens no heading or list either."""
    return _BLOCK_START.sub(r"\g<0>\\", _escape(text), count=1)
