"""CSV and its relatives. Python's csv module judges the layout and pandas parses the body."""

import csv
import gzip
import io
import re
import warnings
from collections.abc import Iterable, Iterator, Sequence
from itertools import dropwhile, islice
from pathlib import Path
from statistics import mode

import numpy as np
import pandas as pd

from ..errors import DataError
from .cells import clean_column
from .layout import SAMPLE, Layout, Rows, check_last_row, check_sums, find_layout
from .numerals import read_numeral
from .options import Options
from .precision import WHOLE
from .spelling import MISSING, tidy


def read_delimited(path: Path, options: Options) -> pd.DataFrame:
    """Read a text file with one observation a line."""
    text = _read_text(path, options.encoding or "utf-8")
    sep = options.sep
    if declared := re.match(r'"?sep=([^\n])"?\1*\n', text, re.IGNORECASE):  # Excel's hint
        sep, text = sep or declared[1], text[declared.end() - 1 :]
    size = SAMPLE + (options.header or 0)
    sep = sep or _find_separator(text, size, spaces=".csv" not in path.name.lower())
    text = text.replace("\t", " ") if sep == " " else text
    records = islice(_records(_lines(text), sep), size)
    head = {start + 1: [*map(tidy, row)] for start, _, row in records}
    _name_row_names(head, text, sep, options)
    layout = find_layout(head, options, "line")
    names = options.select(layout.names)

    start = min(line for line in head if line > layout.line)
    body = text[sum(map(len, islice(_lines(text), start - 1))) :].encode()
    lines: Sequence[int] = range(start, start + _count_even(body, sep, len(layout.names)))
    if not lines:
        width = mode(len(row) for line, row in head.items() if line >= start)
        text, lines = _make_even(text, sep, start, width, layout)
        body = text.encode()
    ending = text[-(2**18) : -1].rsplit("\n", 2)
    for line, last in zip(reversed(lines[-2:]), reversed(ending), strict=False):
        row = next((row for *_, row in _records([last], sep)), None)
        if row and not last.count('"') % 2:  # else part of a cell of several lines
            head[line] = [*map(tidy, row)]
    del text
    check_last_row(head, layout, options, "line")

    # With no evidence, 1.234 is a fraction, except among semicolons. Commas part fields in files
    # whose decimal mark is the point, so there a decimal comma is never the only candidate.
    marks = layout.marks or ({".", ","} if sep == ";" else set())
    marks = marks | {"."} if sep == "," and marks else marks
    frame = _parse(body, sep, names, layout, options, marks)
    frame.index = pd.Index(lines, name="line")
    cleaned = {
        name: clean_column(frame[at].rename(name), options, marks) for at, name in names.items()
    }
    frame = pd.DataFrame(cleaned, index=frame.index, copy=False)
    check_sums(frame)
    return frame


def _read_text(path: Path, encoding: str) -> str:
    """Return the file's text with Unix line ends, of which one closes it."""
    opener = gzip.open if path.suffix.lower() == ".gz" else open
    try:
        with opener(path, "rt", encoding=encoding) as file:
            text = file.read()
    except UnicodeError as error:
        raise DataError(
            f"The file is not {encoding} text ({error}). Name its encoding, such as "
            "--encoding cp1252 for Excel's CSV or --encoding utf-16 for its Unicode text."
        ) from None
    if "\0" in text:  # pandas would cut the cell short there
        line = text.count("\n", 0, text.index("\0")) + 1
        raise DataError(
            f"Line {line} holds a zero character. Remove it, or check the file's --encoding."
        )
    text = text.removeprefix("\ufeff")
    return text if re.fullmatch(r"[^\n]\n", text[-2:]) else text.rstrip("\n") + "\n"


def _lines(text: str) -> Iterator[str]:
    """Yield the lines lazily, so that looking at the first few costs nothing."""
    return (match[0] for match in re.finditer(r".*\n", text))


def _records(lines: Iterable[str], sep: str) -> Iterator[tuple[int, int, list[str]]]:
    """Yield the span of lines, counted from 0, and the cells of each row that is not empty."""
    texts = map(str.strip, lines) if sep == " " else lines
    reader, start = csv.reader(texts, delimiter=sep, skipinitialspace=True), 0
    try:
        for row in reader:
            if "".join(row).strip():
                yield start, reader.line_num, row
            start = reader.line_num
    except csv.Error:
        raise DataError(f"A quotation mark on line {start + 1} is never closed.") from None


def _find_separator(text: str, size: int, *, spaces: bool) -> str:
    """Return the separator that splits most lines evenly; commas come last, as cells hold them."""
    lines = list(islice(_lines(text), size))

    def split(sep: str) -> list[list[str]]:
        texts = (line.replace("\t", " ") for line in lines) if sep == " " else lines
        return [row for *_, row in _records(texts, sep)]

    def even_rows(sep: str) -> int:
        widths = [len(row) for row in split(sep)] or [1]
        return widths.count(mode(widths)) if mode(widths) > 1 else 0

    def numbers(sep: str) -> int:
        return sum(bool(read_numeral(tidy(cell))) for row in split(sep) for cell in row)

    best = max("\t;|,", key=even_rows)
    if not even_rows(best):
        return " " if spaces else ","
    # Blanks of both kinds part the columns if that explains every line, and tabs alone do less.
    if best == "\t" and even_rows(" ") == len(split(" ")):
        rows = split("\t")
        table = list(dropwhile(lambda row: len(row) == 1, rows))  # without its titles
        lost_header = len(table) < len(rows) and any(map(read_numeral, table[0]))
        is_ragged = len({len(row) for row in table}) > 1
        return " " if lost_header or is_ragged or numbers(" ") > numbers("\t") else best
    return best


def _name_row_names(head: Rows, text: str, sep: str, options: Options) -> None:
    """Complete a header that is one name short, as R's `write.table` leaves it for row names."""
    line = options.header or min(head, default=0)
    rows = [row for number, row in head.items() if number > line]
    if line + 1 not in head or {len(row) for row in rows} != {len(head.get(line, ())) + 1}:
        return
    is_title = len(rows) > 1 and any(
        read_numeral(below) and not read_numeral(cell) and not options.is_missing(cell)
        for cell, below in zip(rows[0], rows[1], strict=True)
    )
    first = [row[0] for row in rows]
    if is_title or len(set(first)) < len(first) or not any(row[-1] for row in rows):
        return
    if next(islice(_lines(text), line, None)).lstrip().startswith('"'):
        head[line].insert(0, "")
    elif sep.isspace() and not any(read_numeral(c) and not c.isdigit() for c in first):
        head[line].insert(0, "")
        options.notes.append(
            f"Line {line} has one name fewer than the rows have fields, so the first field of each "
            "row is read as its name, as R does. If another name is lacking, add it."
        )


def _count_even(data: bytes, sep: str, width: int) -> int:
    """Count the lines if each is a filled row of `width` fields, else return 0.

    pandas would pad a short row and cut a long one in silence. This clears most files at a small
    part of the cost of `_make_even`.
    """
    blank = f'{sep} \t"\xa0'.encode()
    count, offset, empty_row = 0, 0, re.compile(rb"\n[%s]*\n" % re.escape(blank))
    is_blank = np.isin(np.arange(256), [*blank, ord("\n")])
    while offset < len(data):
        end = data.find(b"\n", offset + 2**18) + 1 or len(data)
        block = np.frombuffer(data, np.uint8, end - offset, offset)
        starts = np.r_[0, np.flatnonzero(block[:-1] == ord("\n")) + 1]
        parts = block == ord(sep)
        if data.find(b'"', offset, end) >= 0:
            quoted = np.logical_xor.accumulate(block == ord('"'))
            if quoted[starts - 1].any():
                return 0
            parts &= ~quoted
        counts = np.add.reduceat(parts.view(np.uint8), starts, dtype=np.uint8)
        if sep == " " or (counts != (width - 1) % 256).any():
            return 0
        may_be_empty = (
            is_blank[block[starts]] & is_blank[block.take(starts + (width > 1), mode="clip")]
        )
        if may_be_empty.any() and empty_row.search(data, max(offset - 1, 0), end):
            return 0
        count, offset = count + len(starts), end
    return count


def _make_even(
    text: str, sep: str, start: int, width: int, layout: Layout
) -> tuple[str, list[int]]:
    """Drop empty rows, refuse ragged ones, and return the body with each row's line number."""
    named = len(layout.names)
    used = max(at + 1 for at, name in enumerate(layout.names) if name)
    lines, kept, numbers = list(_lines(text)), [], []
    lines[: start - 1] = ["\n"] * (start - 1)
    for first, end, row in _records(lines, sep):
        span = lines[first:end]
        if len(span) > 1 and all(line.count(sep) == width - 1 > 0 for line in span):
            raise DataError(
                f"A quotation mark on line {first + 1} swallows the next line. Close it."
            )
        if len(row) != named and (not len(row) == width >= used or "".join(row[used:]).strip()):
            raise DataError(
                f"Line {first + 1} ({tidy(span[0])[:60]!r}) has {len(row)} "
                f"{'field' if len(row) == 1 else 'fields'}, but the header on line "
                f"{layout.line} has {named}. "
                f"Correct or delete it, or pass --sep or --header if {sep!r} or line "
                f"{layout.line} is the wrong choice."
            )
        kept += span
        numbers.append(first + 1)
    return "".join(kept), numbers


def _parse(
    data: bytes,
    sep: str,
    names: dict[int, str],
    layout: Layout,
    options: Options,
    marks: set[str],
) -> pd.DataFrame:
    """Parse plain numbers at pandas' speed, and leave every other needed column as its cells."""
    decimal = options.decimal or ("," if marks == {","} else ".")
    trusted = "if" if options.decimal or len(marks) < 2 else "i"
    # Skipping spaces is slow, and matters only before a quotation mark.
    padded = sep == " " or all(part in data for part in (b" ", b'"', b' "'))

    def parse(numeric: set[int], text: set[int]) -> pd.DataFrame:
        with warnings.catch_warnings(action="ignore", category=pd.errors.DtypeWarning):
            return pd.read_csv(
                io.BytesIO(data),
                sep=sep,
                decimal="." if decimal == sep else decimal,
                header=None,
                usecols=sorted(numeric | text) or [0],
                dtype={at: "category" if at in layout.repetitive else object for at in text},
                na_values=dict.fromkeys(numeric, MISSING),
                keep_default_na=False,
                skipinitialspace=padded,
            )

    plain = {at for at in layout.numeric if at in names and names[at] not in options.text}
    plain = set() if decimal == sep else plain
    frame = parse(plain, set(names) - plain)
    others = {at for at in plain if frame[at].dtype.kind not in trusted + "u"}
    others |= {at for at in plain if frame[at].dtype.kind == "f" and frame[at].max() >= WHOLE}
    if others:
        frame[sorted(others)] = parse(set(), others)
    return frame
