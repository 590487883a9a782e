"""CSV and its relatives. Python's csv module judges the layout and pandas parses the body."""

import codecs
import csv
import gzip
import io
import re
import warnings
from collections.abc import Iterable, Iterator, Sequence
from itertools import islice
from pathlib import Path
from statistics import mode
from typing import Any

import pandas as pd

from ...core.errors import DataError, OptionError
from .cells import clean_column
from .layout import SAMPLE, Layout, Rows, check_last_row, check_sums, find_layout
from .options import MISSING, Options, tidy


def read_delimited(path: Path, options: Options) -> pd.DataFrame:
    """Read a text file with one observation a line."""
    data = _utf8(path, options.encoding)
    sep = options.sep
    if declared := re.match(rb'"?sep=([^\n])"?\1*\n', data, re.IGNORECASE):  # Excel's hint
        sep, data = sep or declared[1].decode(), data[declared.end() - 1 :]
    size = SAMPLE + (options.header or 0)
    sep = sep or _find_separator(data, size, spaces=".csv" not in path.name.lower())
    head = _sample(data, sep, size)
    layout = find_layout(head, options, "line")
    names = options.select(layout.names)

    start = min(line for line in head if line > layout.line)
    body = data[sum(map(len, islice(io.BytesIO(data), start - 1))) :]
    del data
    width = mode(len(row) for line, row in head.items() if line >= start)
    body, lines = _even_rows(body, sep, start, width, layout)
    tail = b"\n".join(body[-(2**18) :].split(b"\n")[-SAMPLE:])
    last = [row for *_, row in _records(io.BytesIO(tail), sep)][-2:] if b"\n" in tail else []
    ending = dict(zip(lines[::-1][:2], ([*map(tidy, row)] for row in last[::-1]), strict=False))
    check_last_row(
        head | {n: row for n, row in ending.items() if any(row)}, layout, options, "line"
    )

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


def _utf8(path: Path, encoding: str) -> bytes:
    """Return the file as UTF-8 with Unix line ends, of which one closes it."""
    opener: Any = gzip.open if path.suffix.lower() == ".gz" else open
    try:
        codec = "utf-8-sig" if codecs.lookup(encoding).name == "utf-8" else encoding
        with opener(path, "rt", encoding=codec) as file:
            data = file.read().encode()
    except LookupError:
        raise OptionError(f"Unknown --encoding {encoding!r}. Try cp1252 or utf-16.") from None
    except UnicodeError as error:
        raise DataError(
            f"The file is not {encoding} text ({error}). Name its encoding, such as "
            "--encoding cp1252 for Excel's CSV or --encoding utf-16 for its Unicode text."
        ) from None
    return data if data.endswith(b"\n") else data + b"\n"


def _records(lines: Iterable[bytes], sep: str) -> Iterator[tuple[int, int, list[str]]]:
    """Yield the span of lines, counted from 0, and the cells of each row that is not empty."""
    texts = (line.decode(errors="replace").strip(" \n" * (sep == " ")) for line in lines)
    reader, start = csv.reader(texts, delimiter=sep, skipinitialspace=True), 0
    try:
        for row in reader:
            if "".join(row).strip():
                yield start, reader.line_num, row
            start = reader.line_num
    except csv.Error:
        raise DataError(f"A quotation mark on line {start + 1} is never closed.") from None


def _sample(data: bytes, sep: str, size: int) -> Rows:
    records = islice(_records(io.BytesIO(data), sep), size)
    return {start + 1: [*map(tidy, row)] for start, _, row in records}


def _find_separator(data: bytes, size: int, *, spaces: bool) -> str:
    """Return the separator that splits most lines evenly; commas come last, as cells hold them."""
    lines = list(islice(io.BytesIO(data), size))
    even = {}
    for sep in "\t;|,":
        widths = [len(row) for *_, row in _records(lines, sep)] or [1]
        even[sep] = widths.count(mode(widths)) * (mode(widths) > 1)
    best = max(even, key=even.__getitem__)
    return best if even[best] else " " if spaces else ","


def _even_rows(
    body: bytes, sep: str, start: int, width: int, layout: Layout
) -> tuple[bytes, Sequence[int]]:
    """Drop empty rows, refuse ragged ones, and return the body with each row's line number.

    pandas would pad a short row and cut a long one in silence.
    """
    mark, named = sep.encode(), len(layout.names)
    # Most files prove even at the speed of a copy: all but separators and line ends is deleted.
    outline = body.translate(None, bytes(set(range(256)) - set(mark + b'"\n')))
    outline = (
        re.sub(rb'"[^"\n]*"', b"", outline.replace(b'""', b"")) if b'"' in outline else outline
    )
    count = len(outline) // named
    empty_row = re.compile(rb'\n[%s \t"\xc2\xa0]*\n' % re.escape(mark))
    if (
        sep != " "
        and outline == (mark * (named - 1) + b"\n") * count
        and not empty_row.search(body)
    ):
        return body, range(start, start + count)

    used = max(at + 1 for at, name in enumerate(layout.names) if name)
    lines, kept, numbers = body.splitlines(keepends=True), [], []
    for first, end, row in _records([b"\n"] * (start - 1) + lines, sep):
        text = lines[first + 1 - start : end + 1 - start]
        if len(text) > 1 and all(line.count(mark) == width - 1 > 0 for line in text):
            raise DataError(
                f"A quotation mark on line {first + 1} swallows the next line. Close it."
            )
        trailing = len(row) == width >= used and not "".join(row[used:]).strip()
        if len(row) != named and not trailing:
            raise DataError(
                f"Line {first + 1} ({tidy(text[0].decode())[:60]!r}) has {len(row)} fields, but "
                f"the header on line {layout.line} has {named}. Correct it, delete it if a note, "
                f"or pass --sep or --header if {sep!r} or line {layout.line} is the wrong choice."
            )
        kept += text
        numbers.append(first + 1)
    return b"".join(kept), numbers


def _parse(
    body: bytes, sep: str, names: dict[int, str], layout: Layout, options: Options, marks: set[str]
) -> pd.DataFrame:
    """Parse plain numbers at pandas' speed, and leave every other needed column as its cells."""
    decimal = options.decimal or ("," if marks == {","} else ".")
    trusted = "if" if options.decimal or len(marks) < 2 else "i"

    def parse(numeric: set[int], text: set[int]) -> pd.DataFrame:
        with warnings.catch_warnings(action="ignore", category=pd.errors.DtypeWarning):
            return pd.read_csv(
                io.BytesIO(body),
                sep=sep,
                decimal="." if decimal == sep else decimal,
                header=None,
                usecols=sorted(numeric | text) or [0],
                dtype=dict.fromkeys(text, object),
                na_values=dict.fromkeys(numeric, MISSING),
                keep_default_na=False,
                skipinitialspace=True,
            )

    plain = {at for at in layout.numeric if at in names and names[at] not in options.text}
    plain = set() if decimal == sep else plain
    frame = parse(plain, set(names) - plain)
    if others := {at for at in plain if frame[at].dtype.kind not in trusted + "u"}:
        frame[sorted(others)] = parse(set(), others)
    return frame
