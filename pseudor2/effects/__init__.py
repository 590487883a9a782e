"""Quantities of interest by simulation (King, Tomz and Wittenberg 2000).

`draws` simulates parameters, `scenarios` reads what the user asks for, `population` turns that
into designs, `averages` joins the two, and `results` reports.
"""

from .results import Quantities
from .simulation import Simulation, simulate

__all__ = ["Quantities", "Simulation", "simulate"]
