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

import numpy as np
import pandas as pd

from ..errors import DataError, OptionError
from .cells import clean_column
from .layout import SAMPLE, Layout, Rows, check_last_row, check_sums, find_layout
from .options import Options
from .spelling import MISSING, tidy


def read_delimited(path: Path, options: Options) -> pd.DataFrame:
    """Read a text file with one observation a line."""
    data = _utf8(path, options.encoding or "utf-8")
    sep = options.sep
    if declared := re.match(rb'"?sep=([^\n])"?\1*\n', data, re.IGNORECASE):  # Excel's hint
        sep, data = sep or declared[1].decode(), data[declared.end() - 1 :]
    size = SAMPLE + (options.header or 0)
    sep = sep or _find_separator(data, size, spaces=".csv" not in path.name.lower())
    head = _sample(data, sep, size)
    layout = find_layout(head, options, "line")
    names = options.select(layout.names)

    start = min(line for line in head if line > layout.line)
    offset = sum(map(len, islice(io.BytesIO(data), start - 1)))
    lines: Sequence[int] = range(start, start + _count_even(data, offset, sep, len(layout.names)))
    if not lines:
        width = mode(len(row) for line, row in head.items() if line >= start)
        (data, lines), offset = _make_even(data, sep, start, width, layout), 0
    ending = data[max(offset, len(data) - 2**18) :].splitlines()[-2:]
    for line, text in zip(lines[-2:], ending, strict=False):
        row = next((row for *_, row in _records([text], sep)), None)
        if row and not text.count(b'"') % 2:  # else part of a cell of several lines
            head[line] = [*map(tidy, row)]
    check_last_row(head, layout, options, "line")

    # With no evidence, 1.234 is a fraction, except among semicolons. Commas part fields in files
    # whose decimal mark is the point, so there a decimal comma is never the only candidate.
    marks = layout.marks or ({".", ","} if sep == ";" else set())
    marks = marks | {"."} if sep == "," and marks else marks
    frame = _parse(data, offset, sep, names, layout, options, marks)
    frame.index = pd.Index(lines, name="line")
    cleaned = {
        name: clean_column(frame[at].rename(name), options, marks) for at, name in names.items()
    }
    frame = pd.DataFrame(cleaned, index=frame.index, copy=False)
    check_sums(frame)
    return frame


def _utf8(path: Path, encoding: str) -> bytes:
    """Return the file as UTF-8 with Unix line ends, of which one closes it."""
    data = path.read_bytes()
    data = gzip.decompress(data) if path.suffix.lower() == ".gz" else data
    try:
        is_utf8 = codecs.lookup(encoding).name == "utf-8"
        if not (is_utf8 and data.isascii()):
            data = data.decode("utf-8-sig" if is_utf8 else encoding).encode()
        if b"\0" in data[:8]:
            raise UnicodeError("it starts with zero bytes")
    except LookupError:
        raise OptionError(f"Unknown --encoding {encoding!r}. Try cp1252 or utf-16.") from None
    except UnicodeError as error:
        raise DataError(
            f"The file is not {encoding} text ({error}). Name its encoding, such as "
            "--encoding cp1252 for Excel's CSV or --encoding utf-16 for its Unicode text."
        ) from None
    if b"\r" in data:
        data = re.sub(rb"\r(?!\n)", b"\n", data).replace(b"\r", b"")
    return data if re.fullmatch(rb"[^\n]\n", data[-2:]) else data.rstrip(b"\n") + b"\n"


def _records(lines: Iterable[bytes], sep: str) -> Iterator[tuple[int, int, list[str]]]:
    """Yield the span of lines, counted from 0, and the cells of each row that is not empty."""
    texts = (
        line.decode(errors="replace") for line in (map(bytes.strip, lines) if sep == " " else lines)
    )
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


def _count_even(data: bytes, offset: int, sep: str, width: int) -> int:
    """Count the lines from `offset` if each is a filled row of `width` fields, else return 0.

    pandas would pad a short row and cut a long one in silence. This clears most files at a small
    part of the cost of `_make_even`.
    """
    blank = f'{sep} \t"\xa0'.encode()
    count, empty_row = 0, re.compile(rb"\n[%s]*\n" % re.escape(blank))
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
        if may_be_empty.any() and empty_row.search(data, offset - 1, end):
            return 0
        count, offset = count + len(starts), end
    return count


def _make_even(
    data: bytes, sep: str, start: int, width: int, layout: Layout
) -> tuple[bytes, list[int]]:
    """Drop empty rows, refuse ragged ones, and return the body with each row's line number."""
    mark, named = sep.encode(), len(layout.names)
    used = max(at + 1 for at, name in enumerate(layout.names) if name)
    lines, kept, numbers = data.splitlines(keepends=True), [], []
    lines[: start - 1] = [b"\n"] * (start - 1)
    for first, end, row in _records(lines, sep):
        text = lines[first:end]
        if len(text) > 1 and all(line.count(mark) == width - 1 > 0 for line in text):
            raise DataError(
                f"A quotation mark on line {first + 1} swallows the next line. Close it."
            )
        if len(row) != named and (not len(row) == width >= used or "".join(row[used:]).strip()):
            raise DataError(
                f"Line {first + 1} ({tidy(text[0].decode())[:60]!r}) has {len(row)} "
                f"field{'s' * (len(row) > 1)}, but the header on line {layout.line} has {named}. "
                f"Correct or delete it, or pass --sep or --header if {sep!r} or line "
                f"{layout.line} is the wrong choice."
            )
        kept += text
        numbers.append(first + 1)
    return b"".join(kept), numbers


def _parse(
    data: bytes,
    offset: int,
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
    padded = sep == " " or all(data.find(part, offset) >= 0 for part in (b" ", b'"', b' "'))

    def parse(numeric: set[int], text: set[int]) -> pd.DataFrame:
        body = io.BytesIO(data)
        body.seek(offset)
        with warnings.catch_warnings(action="ignore", category=pd.errors.DtypeWarning):
            return pd.read_csv(
                body,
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
    if others := {at for at in plain if frame[at].dtype.kind not in trusted + "u"}:
        frame[sorted(others)] = parse(set(), others)
    return frame
