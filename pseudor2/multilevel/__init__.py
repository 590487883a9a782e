"""Multilevel models: pooled, fixed-effect and hierarchical fits of clustered data."""

from .bayes.priors import Priors
from .fitting import fit_multilevel
from .model import MultilevelModel

__all__ = ["MultilevelModel", "Priors", "fit_multilevel"]
