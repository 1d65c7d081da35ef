"""The words on a picture."""

from __future__ import annotations

from typing import Any

import numpy as np

from gar.plot._style import shorten
from gar.solvers import Result
from gar.tasks import Tasks


def task_name(tasks: Tasks, task: int) -> str:
    name = shorten(str(task if tasks.names is None else tasks.names[task]), 32)
    return f"task {name}" if name.isdecimal() else name


def joint_unit(plant: Any, turning: str, sliding: str) -> str:
    """The unit of an axis that all joints share."""
    kinds = getattr(plant, "joint_types", ()) or ["revolute"]
    units = {"revolute": turning, "prismatic": sliding}
    return " or ".join(unit for kind, unit in units.items() if kind in kinds)


def error_unit(result: Result, plant: Any) -> str:
    return "m" if result.space == "cartesian" else joint_unit(plant, "rad", "m")


def torque_title(result: Result, plant: Any) -> str:
    title = "Torques" if result.reference is None else "Feedforward torques"
    return title + ", less own weight" * (getattr(plant, "gravity", None) == "compensated")


def title(result: Result, tasks: Tasks, plant: Any, shown: int) -> str:
    """How the task that is shown went, after how the batch did."""
    rmse, trials, unit = result.rmse[shown], int(result.trials[shown]), error_unit(result, plant)
    error = f"{1000 * rmse:.3g} mm" if unit == "m" and rmse < 1 else f"{rmse:.3g} {unit}"
    outcome = "solved" if result.converged[shown] else "not solved"
    own = (
        f"{task_name(tasks, shown)}: {outcome} in {trials} trial{'s' * (trials > 1)}, RMSE {error}"
    )
    if len(result) == 1:
        return own
    which = "The worst is" if shown == np.argmax(result.rmse) else "Shown is"
    return f"{result.converged.sum()} of {len(result)} solved. {which} {own}"
