"""Documents of headings, prose, tables and pictures, as one HTML page, a Word file or text."""

import base64
import io
import textwrap
from collections.abc import Sequence
from html import escape
from typing import NamedTuple

from . import html, text, word
from .pages import UPRIGHT
from .parts import Grid, one_line

_POLICY = "default-src 'none'; img-src data:; style-src 'unsafe-inline'"
_RULES = {
    "": "max-width:50em;margin:0 auto;font:16px/1.5 Georgia,'Times New Roman',serif",
    ":is(h1,h2,h3)": "font-family:system-ui,sans-serif;line-height:1.2;break-after:avoid;"
    "overflow-wrap:anywhere",
    "h1": "font-size:1.7em;margin:.6em 0",
    "h2": "font-size:1.25em;margin:1.8em 0 .5em;padding-bottom:.2em;border-bottom:1px solid #8886",
    "h3": "font-size:1em;margin:1.4em 0 .3em",
    ">:is(p,ul)": "margin:.6em 0;overflow-wrap:anywhere",
    ".wide": "overflow-x:auto;font-size:.92em",
    "div.pseudor2": "min-width:min(100%,34em)",
    ":is(figure,tr)": "break-inside:avoid",
    "figure": "margin:1.2em 0",
    "img": "max-width:100%;height:auto;background:#fff",
    "figcaption": "font-size:.85em",
}
_STYLE = "".join(f"article.pseudor2 {part}{{{rule}}}" for part, rule in _RULES.items())
_PRINT = (
    "@page{margin:2cm}@media print{article.pseudor2{max-width:none;font-size:10.5pt}"
    "article.pseudor2 .wide{overflow:visible}}"
)


class Heading(NamedTuple):
    text: str
    level: int = 2


class Bullets(NamedTuple):
    items: Sequence[str]


class Picture(NamedTuple):
    png: bytes
    inches: float
    caption: str


Part = str | Heading | Bullets | Picture | Grid
"""A plain string is a paragraph. No text is ever read as markup."""


def to_html(parts: Sequence[Part]) -> str:
    """Render a fragment that carries its own style and pictures."""
    body = "\n".join(map(_html, parts))
    kinds = "pseudor2 tex2jax_ignore mathjax_ignore"
    return f'<article class="{kinds}"><style>{_STYLE}</style>\n{body}\n</article>'


def to_page(parts: Sequence[Part], title: str) -> str:
    """Render a whole page, which forbids itself to load or run anything."""
    return (
        '<!DOCTYPE html>\n<html lang="en">\n<head>\n<meta charset="utf-8">\n'
        f'<meta http-equiv="Content-Security-Policy" content="{_POLICY}">\n'
        '<meta name="viewport" content="width=device-width, initial-scale=1">\n'
        f'<link rel="icon" href="data:,">\n<title>{escape(title)}</title>\n</head>\n'
        f'<body style="margin:1.5em">\n{to_html(parts)}\n<style>{_PRINT}</style>\n'
        "</body>\n</html>\n"
    )


def to_docx(parts: Sequence[Part]) -> bytes:
    from_points, document = word.length, word.new_document(UPRIGHT, 10)
    for part in parts:
        if isinstance(part, Heading):
            document.add_heading(one_line(part.text), part.level - 1)
        elif isinstance(part, Bullets):
            for item in part.items:
                document.add_paragraph(one_line(item), "List Bullet")
        elif isinstance(part, Picture):
            document.add_picture(io.BytesIO(part.png), from_points(min(72 * part.inches, 432)))
            document.paragraphs[-1].paragraph_format.keep_with_next = True
            document.add_paragraph(one_line(part.caption), "Caption")
        elif isinstance(part, Grid):
            word.add_table(document, part, UPRIGHT)
            document.add_paragraph()
        else:
            document.add_paragraph(one_line(part)).paragraph_format.space_after = from_points(6)
    return word.to_bytes(document)


def to_text(parts: Sequence[Part]) -> str:
    """Render without the pictures."""
    return "\n\n".join(_text(part) for part in parts if not isinstance(part, Picture))


def _html(part: Part) -> str:
    if isinstance(part, Heading):
        return f"<h{part.level}>{html.as_text(part.text)}</h{part.level}>"
    if isinstance(part, Bullets):
        return f"<ul>{''.join(f'<li>{html.as_text(item)}</li>' for item in part.items)}</ul>"
    if isinstance(part, Picture):
        source = "data:image/png;base64," + base64.b64encode(part.png).decode()
        image = f'<img src="{source}" width="{96 * part.inches:.0f}" alt="{escape(part.caption)}">'
        return f"<figure>{image}<figcaption>{html.as_text(part.caption)}</figcaption></figure>"
    if isinstance(part, Grid):
        return f'<div class="wide">{html.to_html(part)}</div>'
    return f"<p>{html.as_text(part)}</p>"


def _text(part: Part) -> str:
    if isinstance(part, Heading):
        return f"{part.text}\n{'=-.'[part.level - 1] * len(part.text)}"
    if isinstance(part, Bullets):
        return "\n".join(
            textwrap.fill(f"- {item}", 88, subsequent_indent="  ") for item in part.items
        )
    return text.to_text(part) if isinstance(part, Grid) else textwrap.fill(str(part), 88)
