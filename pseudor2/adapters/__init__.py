"""Other libraries' fits, turned into our one fitted model. Importing an adapter registers it."""

from . import classifiers, statsmodels_results

__all__ = ["classifiers", "statsmodels_results"]
