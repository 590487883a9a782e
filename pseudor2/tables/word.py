"""Word documents with an editable table, ruled as journals rule theirs."""

import io
from collections.abc import Sequence
from typing import Any

from ..errors import require
from .pages import GAP, SIDEWAYS, SMALLEST, UPRIGHT, panels, points
from .parts import Grid, Section, Spanner, body, continues, top_row
from .widths import column_ems, ems, halves, widest

# Indents worked out from this font's widths align the numbers. A decimal tab would look for the
# decimal sign of the reader's locale, which is often the comma.
_FONT = "Times New Roman"
_MARGIN, _CELL_MARGIN = 72, 4  # lengths are in points
_NARROWEST = 260  # so that the notes have room
_SIZES = (10, 9, SMALLEST)
_HEAVY, _LIGHT = 8, 4  # rules, in eighths of a point


def to_docx(grid: Grid) -> bytes:
    """Render a document. A wide table gets smaller type, then a landscape page, then panels."""
    room = UPRIGHT if points(grid, SMALLEST) <= UPRIGHT else SIDEWAYS
    document = new_document(room, _size(panels(grid, room), room))
    add_table(document, grid, room)
    return to_bytes(document)


def new_document(room: float, size: int) -> Any:
    """An empty document with so much room between its margins, and type of this size."""
    document = require("docx", "office", "Saving for Word").Document()
    from docx.enum.section import WD_ORIENT

    document.core_properties.author = document.core_properties.comments = ""
    page = document.sections[0]
    page.left_margin = page.right_margin = length(_MARGIN)
    if room == SIDEWAYS:
        page.orientation = WD_ORIENT.LANDSCAPE
        page.page_width, page.page_height = page.page_height, page.page_width
    normal = document.styles["Normal"]
    normal.font.name, normal.font.size = _FONT, length(size)
    normal.paragraph_format.space_after = 0
    normal.paragraph_format.line_spacing = 1
    return document


def add_table(document: Any, grid: Grid, room: float) -> None:
    grids = panels(grid, room)
    for panel in grids:
        _Panel(document, panel, room, _size(grids, room)).fill(new_page=panel is not grids[0])


def to_bytes(document: Any) -> bytes:
    stream = io.BytesIO()
    document.save(stream)
    return stream.getvalue()


def _size(grids: Sequence[Grid], room: float) -> int:
    return next((s for s in _SIZES if all(points(g, s) <= room for g in grids)), SMALLEST)


def length(size: float) -> Any:
    from docx.shared import Pt

    return Pt(size)


def _add(parent: Any, tag: str, **attributes: Any) -> Any:
    """Append a WordprocessingML element for which python-docx has no setter."""
    from docx.oxml import OxmlElement
    from docx.oxml.ns import qn

    element = OxmlElement(f"w:{tag}", {qn(f"w:{key}"): str(v) for key, v in attributes.items()})
    parent.append(element)
    return element


class _Panel:
    """Writes a table into a document."""

    def __init__(self, document: Any, grid: Grid, room: float, size: int) -> None:
        self.document, self.grid, self.size = document, grid, size
        self.smaller = length(size) < document.styles["Normal"].font.size
        self.numbers = [halves(grid, index) for index in range(len(grid.columns))]
        self.widest = [widest(numbers) for numbers in self.numbers]
        widths = [em * size + GAP for em in column_ems(grid)]
        total = min(max(1.15 * sum(widths), _NARROWEST), room)
        self.widths = [width * total / sum(widths) for width in widths]
        self.spare = max(document.sections[0].page_width.pt - 2 * _MARGIN - total, 0)

    def fill(self, new_page: bool) -> None:
        grid = self.grid
        for number, line in enumerate(filter(None, [grid.title, *grid.lead])):
            paragraph = self.prose(line)
            paragraph.runs[0].bold = (bool(grid.title) and not number) or None
            paragraph.paragraph_format.keep_with_next = True
            paragraph.paragraph_format.page_break_before = (new_page and not number) or None
            paragraph.paragraph_format.space_after = length(4)
        self.table()
        for number, line in enumerate(grid.notes):
            paragraph = self.prose(line)
            paragraph.runs[0].font.size = length(self.size - 1)
            paragraph.paragraph_format.space_before = length(1 if number else 4)

    def prose(self, text: str) -> Any:
        paragraph = self.document.add_paragraph(text)
        paragraph.paragraph_format.right_indent = length(self.spare)
        return paragraph

    def table(self) -> None:
        grid, count = self.grid, len(self.widths)
        table = self.document.add_table(0, count)
        table.autofit = False
        for strip, width in zip(table.columns, self.widths, strict=True):
            strip.width = length(width)
        look = table._tbl.tblPr[-1]
        margins = _add(table._tbl.tblPr, "tblCellMar")
        look.addprevious(margins)  # the schema fixes the order
        for side in ("left", "right"):
            _add(margins, side, w=20 * _CELL_MARGIN, type="dxa")

        head = [row for row in (top_row(grid), grid.columns) if any(row)]
        rows: list[tuple[bool, Any]] = [(False, row) for row in head]
        rows += [(ruled or not n, row) for n, (ruled, row) in enumerate(body(grid))]
        for number, (ruled, content) in enumerate(rows or [(False, grid.columns)]):
            row, below = table.add_row(), rows[number + 1 : number + 2]
            _add(row._tr.get_or_add_trPr(), "cantSplit")
            if number < len(head):
                _add(row._tr.trPr, "tblHeader")
            cells: Sequence[Any] = row.cells
            if isinstance(content, Section):
                cells = [self.write(cells, 0, count, content.title, left=True)]
                cells[0].paragraphs[0].runs[0].italic = True
            elif grid.spanners and not number:
                cells = [self.spanner(cells, spanner) for spanner in top_row(grid)]
            else:
                self.cells(cells, content, aligned=number >= len(head))
            rules = {"top": _LIGHT if ruled else 0, "bottom": 0 if below else _HEAVY}
            if not number:
                rules["top"] = _HEAVY
            paired = bool(below) and not below[0][0] and continues(below[0][1])
            for cell in cells:
                self.rule(cell._tc.get_or_add_tcPr(), "tcBorders", rules)
                if paired:  # an estimate stays with its error, however its label wraps
                    _add(cell._tc.tcPr, "vAlign", val="bottom")
                layout = cell.paragraphs[0].paragraph_format
                layout.space_before = length(2 if rules["top"] or not continues(content) else 0)
                layout.space_after = length(0 if paired else 2)
                layout.keep_with_next = paired or isinstance(content, Section) or None

    def cells(self, cells: Sequence[Any], row: Sequence[str], aligned: bool) -> None:
        for index, text in enumerate(row):
            parts = self.numbers[index].get(text) if aligned else None
            shown = "".join(parts) if parts else text
            cell = self.write(cells, index, index + 1, shown, index in self.grid.text_columns)
            if parts:
                layout = cell.paragraphs[0].paragraph_format
                layout.left_indent, layout.right_indent = (
                    length((ems(most) - ems(own)) * self.size)
                    for most, own in zip(self.widest[index], parts, strict=True)
                )

    def spanner(self, cells: Sequence[Any], spanner: Spanner) -> Any:
        cell = self.write(cells, spanner.start, spanner.stop, spanner.label, left=False)
        if spanner.label:  # a paragraph's rule stops short of the cell's edges, leaving a gap
            properties = cell.paragraphs[0]._p.pPr
            properties.insert(0, self.rule(properties, "pBdr", {"bottom": _LIGHT}, space=2))
        return cell

    def write(self, cells: Sequence[Any], start: int, stop: int, text: str, left: bool) -> Any:
        from docx.enum.text import WD_ALIGN_PARAGRAPH

        cell = cells[start].merge(cells[stop - 1]) if stop - start > 1 else cells[start]
        paragraph = cell.paragraphs[0]
        run = paragraph.add_run(text)
        if self.smaller:
            run.font.size = length(self.size)
        paragraph.alignment = WD_ALIGN_PARAGRAPH.LEFT if left else WD_ALIGN_PARAGRAPH.CENTER
        return cell

    def rule(self, properties: Any, tag: str, weights: dict[str, int], space: int = 0) -> Any:
        borders = _add(properties, tag)
        for edge, weight in weights.items():
            if weight:
                _add(borders, edge, val="single", sz=weight, space=space, color="auto")
        return borders
