"""The EM loop and all that every model shares: stopping, acceleration, racing starts, threads, standard errors."""

from emstep.engine.fitting import climb_each, fit, solve
from emstep.engine.information import StandardErrors, standard_errors
from emstep.engine.model import Model
from emstep.engine.results import Fit, Starts, Step
from emstep.engine.settings import Settings

__all__ = [
    "Fit",
    "Model",
    "Settings",
    "StandardErrors",
    "Starts",
    "Step",
    "climb_each",
    "fit",
    "solve",
    "standard_errors",
]
