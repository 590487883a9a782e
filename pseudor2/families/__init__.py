"""Likelihood families, one file each. Importing a file registers its family."""

from ..core.family import CategoricalFamily, Family
from .binary import Binary
from .choice import Choice
from .conditional import Conditional
from .generalized_ordinal import GeneralizedOrdinal
from .heteroskedastic import HeteroskedasticBinary, HeteroskedasticOrdinal
from .linear import Linear
from .multinomial import Multinomial
from .negative_binomial import NegativeBinomial
from .nested_logit import NestedLogit
from .ordinal import Ordinal
from .poisson import Poisson
from .registry import family_kinds, family_names, find_family, get_family, register_family
from .stepwise import AdjacentCategory, ContinuationRatio
from .tobit import Tobit
from .two_part import Hurdle, ZeroInflated
from .weibull import Weibull

CATEGORICAL = ("binary", "ordinal", "multinomial")
"""The three main families."""

__all__ = [
    "CATEGORICAL",
    "AdjacentCategory",
    "Binary",
    "CategoricalFamily",
    "Choice",
    "Conditional",
    "ContinuationRatio",
    "Family",
    "GeneralizedOrdinal",
    "HeteroskedasticBinary",
    "HeteroskedasticOrdinal",
    "Hurdle",
    "Linear",
    "Multinomial",
    "NegativeBinomial",
    "NestedLogit",
    "Ordinal",
    "Poisson",
    "Tobit",
    "Weibull",
    "ZeroInflated",
    "family_kinds",
    "family_names",
    "find_family",
    "get_family",
    "register_family",
]
