"""Multilevel models: pooled, fixed-effect and hierarchical fits of clustered data."""

from .fitting import fit_multilevel
from .model import MultilevelModel
from .priors import Priors

__all__ = ["MultilevelModel", "Priors", "fit_multilevel"]
