"""Ideal points from roll calls, and tests of who controls the agenda."""

from . import choices  # noqa: F401  # registers the adapter
from .control import AgendaControl
from .fitting import fit_ideal_points
from .scale import IdealPoints

__all__ = ["AgendaControl", "IdealPoints", "fit_ideal_points"]
