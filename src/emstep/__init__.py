"""Expectation-maximisation: one engine, and the models built on it."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from emstep.registry import Job

__version__ = "0.3.0"

_FOLDERS = ["mixture", "imputation", "hmm", "motifs", "genetics", "ancestry", "demo"]
_SHARED = Job(
    __name__,
    names={
        "Fit": "engine.Fit",
        "InputError": "errors.InputError",
        "fit": "engine.fit",
        "load": "saved.load",
        "predict": "saved.predict",
        "standard_errors": "engine.standard_errors",
    },
    commands={"predict": "predict_command.command"},
    loaders={"groups": "saved.load_groups"},
    predictors={"groups": "saved.predict_groups"},
)
JOBS: list[Job] = [*(import_module(f"{__name__}.{folder}").JOB for folder in _FOLDERS), _SHARED]
_HOMES = {name: job for job in JOBS for name in job.names}
__all__ = sorted(_HOMES)

if TYPE_CHECKING:
    from emstep.ancestry import *  # noqa: F403
    from emstep.engine import Fit as Fit
    from emstep.engine import fit as fit
    from emstep.engine import standard_errors as standard_errors
    from emstep.errors import InputError as InputError
    from emstep.genetics import *  # noqa: F403
    from emstep.hmm import *  # noqa: F403
    from emstep.imputation import *  # noqa: F403
    from emstep.mixture import *  # noqa: F403
    from emstep.motifs import *  # noqa: F403
    from emstep.saved import load as load
    from emstep.saved import predict as predict


def __getattr__(name: str) -> Any:
    return import_module("emstep.families") if name == "families" else _HOMES.get(name, _SHARED).attribute(name)


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
