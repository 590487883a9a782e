"""HTML that needs no other file, for browsers and notebooks."""

from collections.abc import Sequence
from html import escape

from .numbers import true_minus
from .parts import Grid, Section, body, continues, indent, top_row
from .widths import LONG_LABEL, Sides, fillers

# Colours are inherited, so light and dark themes both work. The resets undo Jupyter's own style.
# Numbers align through hidden fillers, which are not part of the text that is copied or parsed.
_RULES = {
    "": "display:table;margin:.5em 0;line-height:1.3",
    "table": "width:100%;margin:0;border:solid;border-width:2px 0;border-collapse:collapse;"
    "table-layout:auto;color:inherit;font:inherit;font-variant-numeric:lining-nums tabular-nums",
    "caption": "caption-side:top;padding:0 0 .4em;color:inherit",
    "p": "width:0;min-width:100%;margin:.2em 0 0;text-align:left;overflow-wrap:anywhere",
    "thead": "border-bottom:1px solid",
    "tr": "border:0;background:none!important",
    "tr>*": "max-width:none;padding:.25em .6em .1em;border:0;font-weight:normal;font-kerning:none;"
    "text-align:center;vertical-align:baseline;white-space:nowrap",
    "tr.rule": "border-top:1px solid",
    "tr.more>*": "padding-top:0",
    ":is(thead tr:last-child,tr.last)>*": "padding-bottom:.3em",
    "th div": "padding-bottom:.2em;border-bottom:1px solid",
    "td::before": "content:attr(data-left);visibility:hidden;white-space:pre",
    "td::after": "content:attr(data-right);visibility:hidden;white-space:pre",
    ".words": "text-align:left",
    ".long": "min-width:18em;max-width:32em;white-space:normal",
    ".heading": "font-style:italic;text-align:left;white-space:normal",
    ".notes": "min-width:24em;margin-top:.4em;font-size:.88em",
}
_STYLE = "".join(f"div.pseudor2 {part}{{{rule}}}" for part, rule in _RULES.items())

_PAGE = """\
<!DOCTYPE html>
<html>
<head>
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta name="color-scheme" content="light dark">
<title>{title}</title>
</head>
<body style="margin:2em;font-family:'Times New Roman',Times,serif">
{table}
</body>
</html>
"""


def to_html(grid: Grid) -> str:
    """Render a fragment that carries its own style."""
    lines = ['<div class="pseudor2 tex2jax_ignore mathjax_ignore">', _tag("style", _STYLE)]
    lines.append("<table>")
    above = [f"<strong>{as_text(grid.title)}</strong>"] if grid.title else []
    above += map(as_text, grid.lead)
    if above:
        lines.append(f"<caption>{_paragraphs(above)}</caption>")
    if head := _head(grid):
        lines += ["<thead>", *head, "</thead>"]
    lines += ["<tbody>", *_body(grid), "</tbody>", "</table>"]
    if grid.notes:
        lines.append(_tag("div", _paragraphs([*map(as_text, grid.notes)]), kind="notes"))
    return "\n".join([*lines, "</div>"])


def to_page(grid: Grid) -> str:
    """Render a whole document."""
    return _PAGE.format(title=escape(grid.title or "Table"), table=to_html(grid))


def _head(grid: Grid) -> list[str]:
    spanners = [
        _tag("th", _tag("div", as_text(s.label)), scope="colgroup", colspan=s.stop - s.start)
        if s.label
        else _tag("th", "", colspan=s.stop - s.start)
        for s in top_row(grid)
    ]
    names = [
        _tag("th", as_text(name), scope="col", kind="words" if index in grid.text_columns else "")
        for index, name in enumerate(grid.columns)
    ]
    rows = [spanners, names] if any(grid.columns) else [spanners]
    return [_tag("tr", "".join(cells)) for cells in rows if cells]


def _body(grid: Grid) -> list[str]:
    room = [fillers(grid, index) for index in range(len(grid.columns))]
    rows, lines = list(body(grid)), []
    for (ruled, row), (closed, _) in zip(rows, [*rows[1:], (True, ())], strict=False):
        if isinstance(row, Section):
            cells = [_tag("th", as_text(row.title), kind="heading", colspan=len(grid.columns))]
        else:
            cells = [
                _label(cell) if index in grid.text_columns else _number(cell, room[index])
                for index, cell in enumerate(row)
            ]
        kinds = {"rule": ruled, "more": continues(row) and not ruled, "last": closed}
        lines.append(_tag("tr", "".join(cells), kind=" ".join(k for k in kinds if kinds[k])))
    return lines


def _label(cell: str) -> str:
    kind = "words long" if len(cell) > LONG_LABEL else "words"
    return _tag("td", "&ensp;" * indent(cell) + as_text(cell.lstrip(" ")), kind=kind)


def _number(cell: str, room: Sides) -> str:
    if cell not in room:
        return _tag("td", as_text(cell))
    left, right = room[cell]
    return _tag("td", escape(true_minus(cell)), data_left=left, data_right=right)


def _paragraphs(texts: Sequence[str]) -> str:
    return "".join(_tag("p", text) for text in texts)


def as_text(text: str) -> str:
    """Escape text. MathJax pairs no dollar signs that stand in different elements."""
    return escape(text, quote=False).replace("$", "<span>$</span>")


def _tag(name: str, content: str, kind: str = "", **attributes: str | int) -> str:
    written = "".join(
        f' {key.replace("_", "-")}="{escape(str(value))}"'
        for key, value in {"class": kind, **attributes}.items()
        if value
    )
    return f"<{name}{written}>{content}</{name}>"
