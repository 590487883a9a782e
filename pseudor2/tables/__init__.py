"""One table of text cells, and its renderers."""

from .csv import safe_csv, safe_text
from .files import write_file
from .numbers import format_number, format_p
from .table import FORMATS, SUFFIXES, Result, Section, Spanner, Table

__all__ = [
    "FORMATS",
    "SUFFIXES",
    "Result",
    "Section",
    "Spanner",
    "Table",
    "format_number",
    "format_p",
    "safe_csv",
    "safe_text",
    "write_file",
]
