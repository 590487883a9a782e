"""Is the model wrong, where, and what would mend it?"""

from . import form as form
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

__all__ = [
    "TESTS",
    "Advice",
    "Battery",
    "Layout",
    "NotTestable",
    "Statistic",
    "list_tests",
    "register_test",
    "select_tests",
]
