"""Extreme bounds analysis: does a finding survive other choices of controls?"""

from .analysis import extreme_bounds
from .result import ExtremeBounds

__all__ = ["ExtremeBounds", "extreme_bounds"]
