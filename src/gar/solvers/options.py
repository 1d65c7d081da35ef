"""The checked settings of a search."""

import dataclasses
from typing import Any

import numpy as np

from gar import _checks
from gar._checks import Array
from gar.library import Library
from gar.limits import Bounds, Limits
from gar.plants.description import Description
from gar.solvers.problem import joint_count
from gar.tasks import Tasks

DEFAULT_TRIALS = {"newton": 20, "additive": 1500, "policy-gradient": 5000}


@dataclasses.dataclass(frozen=True)
class Options:
    plant: Description
    bounds: Bounds
    method: str
    tol: float | Array | None  # of all outputs together, of each, or by default
    max_trials: int
    peak: Array | None = None
    max_primitives: int | None = None
    effort: float = 0.0
    seed: int = 0
    co_contraction: float = 0.0  # the share of their range that spare commands rest at
    learning: bool = False  # refit the models after every trial
    cautious: bool = False  # the library has not yet been checked against this plant
    trusting: bool = False  # run whole trials, however unsure the library's model is

    @property
    def combines_primitives(self) -> bool:
        return self.method != "newton" or self.max_primitives is not None


def check_options(
    tasks: Tasks,
    library: Library,
    plant: Description,
    limits: Limits,
    kinematics: Any,
    *,
    rest_command: Any = None,
    method: str = "newton",
    tol: Any = None,
    peak: Any = None,
    max_trials: int | None = None,
    max_primitives: int | None = None,
    effort: float = 0.0,
    seed: int = 0,
    co_contraction: float = 0.0,
    learning: bool = False,
    cautious: bool = False,
    trusting: bool = False,
) -> Options:
    """Validate a search once: the tasks, the library and the plant must agree."""
    if not isinstance(library, Library):
        raise TypeError(f"library must be a gar.Library, got {type(library).__name__}")
    library.plant.require_fit(plant)
    n = joint_count(tasks, plant.n_joints, library.n_joints, kinematics)
    m = plant.n_commands or limits.command_count() or library.plant.n_commands
    if not m and rest_command is not None and tasks.start is not None:
        rest = rest_command(tasks.start[0].copy()) if callable(rest_command) else rest_command
        m = np.size(rest) if np.ndim(rest) else 0
    plant = plant.sized(n, m := m or n)
    library.plant.require_fit(plant, "the task")
    library.require_one_unit()
    method = _checks.choice("method", method, DEFAULT_TRIALS)
    if max_primitives is not None:
        max_primitives = _checks.count("max_primitives", max_primitives)
    if plant.controlled and cautious and method != "newton":
        raise ValueError("only the newton method can start cautiously under joint feedback")
    if co_contraction and not (m > n and co_contraction < 1):
        raise ValueError("co_contraction must be below 1, and needs more commands than joints")
    outputs = 6 if tasks.space == "pose" else tasks.targets.shape[2]
    if tol is not None:
        tol = (
            _each("tol", tol, outputs) if np.ndim(tol) else _checks.positive("tol", tol, zero=True)
        )
    options = Options(
        plant,
        Bounds.of(limits, plant.command, n, m),
        method,
        tol,
        _checks.count("max_trials", DEFAULT_TRIALS[method] if max_trials is None else max_trials),
        None if peak is None else _each("peak", peak, outputs),
        max_primitives,
        _checks.positive("effort", effort, zero=True),
        _checks.count("seed", seed, 0, 2**63 - 1),
        _checks.positive("co_contraction", co_contraction, zero=True),
        learning,
        bool(cautious),
        trusting,
    )
    if options.combines_primitives and (tasks.periodic or tasks.weights is not None or m < n):
        raise ValueError(
            "weights, periodic tasks and fewer commands than outputs need the newton method, "
            "without max_primitives"
        )
    return options


def _each(name: str, value: Any, outputs: int) -> Array:
    sizes = _checks.broadcast(name, _checks.real_array(name, value), (outputs,))
    if not (sizes > 0).all() or (name == "tol" and np.isinf(sizes).any()):
        raise ValueError(f"{name} must be a positive number, or one for each output; got {value}")
    return _checks.frozen(sizes)
