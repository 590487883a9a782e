"""Likelihood families, one file each. Importing a file registers its family."""

from ..core.family import CategoricalFamily, Family
from .binary import Binary
from .generalized_ordinal import GeneralizedOrdinal
from .heteroskedastic import HeteroskedasticBinary, HeteroskedasticOrdinal
from .linear import Linear
from .multinomial import Multinomial
from .negative_binomial import NegativeBinomial
from .ordinal import Ordinal
from .poisson import Poisson
from .registry import family_kinds, family_names, find_family, get_family, register_family
from .weibull import Weibull

CATEGORICAL = ("binary", "ordinal", "multinomial")
"""The three main families."""

__all__ = [
    "CATEGORICAL",
    "Binary",
    "CategoricalFamily",
    "Family",
    "GeneralizedOrdinal",
    "HeteroskedasticBinary",
    "HeteroskedasticOrdinal",
    "Linear",
    "Multinomial",
    "NegativeBinomial",
    "Ordinal",
    "Poisson",
    "Weibull",
    "family_kinds",
    "family_names",
    "find_family",
    "get_family",
    "register_family",
]
