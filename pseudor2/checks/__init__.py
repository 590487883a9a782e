"""Is the model wrong, where, and what would mend it? Importing a file registers its tests."""

from . import binary, counts, extended, form, multinomial, ordinal, terms, thinness  # noqa: F401
from .layout import Layout
from .registry import (
    TESTS,
    Advice,
    Battery,
    NotTestable,
    Statistic,
    list_tests,
    register_test,
    select_tests,
)
from .rows import Residuals, residuals
from .verdict import Check, check

__all__ = [
    "TESTS",
    "Advice",
    "Battery",
    "Check",
    "Layout",
    "NotTestable",
    "Residuals",
    "Statistic",
    "check",
    "list_tests",
    "register_test",
    "residuals",
    "select_tests",
]
