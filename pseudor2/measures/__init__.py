"""The registry of measures and the built-in ones."""

# Importing these registers their measures, in the order in which results list them.
from . import latent, likelihood, prediction, criteria, design  # noqa: F401, I001
from . import concordance, choices, limited, absorbed, multilevel, votes  # noqa: F401
