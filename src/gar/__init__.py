"""Get a machine to follow a new movement in a few trials."""

import importlib
from typing import TYPE_CHECKING, Any

from gar._core import INSTRUCTION_SET
from gar.errors import InputError, MeasurementError, PlantMismatchError, TargetError
from gar.learning import Learner
from gar.library import Library
from gar.limits import Limits
from gar.paper.pca import pca_library
from gar.plants import FunctionPlant, LinearPlant, MujocoPlant, MuscleArm, Plant, Robot, TwoLinkArm
from gar.plants.rigid.identification import identify
from gar.prefilter import Prefilter
from gar.sampling import centre_out_tasks, random_tasks
from gar.solvers import Result, Search, Status, solve
from gar.tasks import Tasks
from gar.trials import Trial

if TYPE_CHECKING:
    from gar.io import read_tasks

__version__ = "0.3.0"
__all__ = [
    "INSTRUCTION_SET",
    "FunctionPlant",
    "InputError",
    "Learner",
    "Library",
    "Limits",
    "LinearPlant",
    "MeasurementError",
    "MujocoPlant",
    "MuscleArm",
    "Plant",
    "PlantMismatchError",
    "Prefilter",
    "Result",
    "Robot",
    "Search",
    "Status",
    "TargetError",
    "Tasks",
    "Trial",
    "TwoLinkArm",
    "centre_out_tasks",
    "identify",
    "pca_library",
    "random_tasks",
    "read_tasks",
    "solve",
]


def __getattr__(name: str) -> Any:
    """Import the parts with heavy or optional dependencies on first use."""
    if name == "read_tasks":
        return importlib.import_module("gar.io").read_tasks
    if name in ("autodiff", "experiments", "io", "multitask", "plot"):
        return importlib.import_module(f"gar.{name}")
    raise AttributeError(f"module 'gar' has no attribute {name!r}")
