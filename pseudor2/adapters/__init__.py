"""Other libraries' fits, turned into our one fitted model. Importing an adapter registers it."""

from . import classifiers, glum_fits, pyfixest_fits, statsmodels_results, xlogit_fits

__all__ = ["classifiers", "glum_fits", "pyfixest_fits", "statsmodels_results", "xlogit_fits"]
