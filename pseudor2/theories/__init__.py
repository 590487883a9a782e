"""Competing theories: finite mixtures of regressions, and tests between non-nested models."""

from .consistency import Consistency
from .fitting import fit_mixture
from .mixture import Mixture
from .nonnested import nonnested_test
from .verdict import NonNestedTest

__all__ = ["Consistency", "Mixture", "NonNestedTest", "fit_mixture", "nonnested_test"]
