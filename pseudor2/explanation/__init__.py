"""Which predictors matter: shares of the fit, and coefficients that can be compared."""

from .dominance import importance
from .mediation import Mediation, khb
from .shares import Importance
from .standardization import Standardized, standardized

__all__ = ["Importance", "Mediation", "Standardized", "importance", "khb", "standardized"]
