"""The registry of measures, the built-in ones, and `fitstat`."""

# Importing these registers their measures, in the order in which results list them.
from . import latent, likelihood, prediction, inference, multilevel  # noqa: F401, I001
