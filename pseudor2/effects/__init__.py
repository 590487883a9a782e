"""What a model means in its outcome's own units, by simulation and by the delta method.

`scenarios` reads what the user asks for, and `coding` and `population` turn that into designs.
For `simulate` (King, Tomz and Wittenberg 2000), `draws` simulates the parameters and `averages`
applies them. For `marginal_effects`, `gradients` and `delta` do the same work without draws.
"""

from .marginal import marginal_effects
from .marginal_results import MarginalEffects
from .results import Quantities
from .simulation import Simulation, simulate

__all__ = ["MarginalEffects", "Quantities", "Simulation", "marginal_effects", "simulate"]
