"""One table of text cells, and its renderers."""

from .numbers import format_number, format_p
from .table import FORMATS, Result, Section, Spanner, Table

__all__ = ["FORMATS", "Result", "Section", "Spanner", "Table", "format_number", "format_p"]
