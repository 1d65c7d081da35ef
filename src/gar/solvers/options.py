"""The checked settings of a search."""

from __future__ import annotations

import dataclasses
from typing import Any

from gar import _checks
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
    tol: float | None  # None for a default that suits each task
    max_trials: int
    max_primitives: int | None = None
    effort: float = 0.0
    seed: int = 0
    co_contraction: float = 0.0  # the share of their range that spare commands rest at
    learning: bool = False  # refit the model after every trial, and take no chance with the plant
    cautious: bool = False  # begin with a part of the movement
    trusting: bool = False  # run whole trials, however unsure the library's model is


def check_options(
    tasks: Tasks,
    library: Library,
    plant: Description,
    limits: Limits,
    kinematics: Any,
    *,
    method: str = "newton",
    tol: float | None = None,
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
    m = plant.n_commands or limits.command_count() or library.plant.n_commands or n
    plant = plant.sized(n, m)
    library.plant.require_fit(plant, "the task")
    method = _checks.choice("method", method, DEFAULT_TRIALS)
    if max_primitives is not None:
        max_primitives = _checks.count("max_primitives", max_primitives)
    if plant.feedback is not None and cautious and method != "newton":
        raise ValueError("only the newton method can start cautiously under joint feedback")
    if co_contraction and not (m > n and co_contraction < 1):
        raise ValueError("co_contraction must be below 1, and needs more commands than joints")
    return Options(
        plant,
        Bounds.of(limits, plant.command, n, m),
        method,
        None if tol is None else _checks.positive("tol", tol, zero=True),
        _checks.count("max_trials", DEFAULT_TRIALS[method] if max_trials is None else max_trials),
        max_primitives,
        _checks.positive("effort", effort, zero=True),
        _checks.count("seed", seed, 0, 2**63 - 1),
        _checks.positive("co_contraction", co_contraction, zero=True),
        learning,
        bool(cautious),
        trusting,
    )
