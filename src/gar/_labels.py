"""The names and units under which a result is exported and drawn."""

from __future__ import annotations

import dataclasses
from typing import Any

import numpy as np

from gar.solvers import Result
from gar.tasks import Tasks


@dataclasses.dataclass(frozen=True)
class Labels:
    """`coordinates` are those of the targets: the joints, or the tip's axes and quaternion."""

    tasks: list[str]
    joints: list[str]
    position_units: list[str]
    torque_units: list[str]
    coordinates: list[str]
    coordinate_units: list[str]
    torque: str  # what the torques are, and what they leave out

    @classmethod
    def of(cls, result: Result, tasks: Tasks, plant: Any) -> Labels:
        """Check that the three belong together, and take whatever the plant states."""
        if not isinstance(result, Result) or not isinstance(tasks, Tasks):
            given = f"{type(result).__name__} and {type(tasks).__name__}"
            raise TypeError(f"expected a gar.Result and its gar.Tasks, got {given}")
        timing = np.array_equal(result.steps, tasks.steps) and result.dt == tasks.dt
        if not timing or (result.space == "joint") != (tasks.space == "joint"):
            raise ValueError(f"{result} is not the result of {tasks}")
        n = result.torques.shape[2]
        joints = list(
            map(str, getattr(plant, "joint_names", ()) or (f"joint{j + 1}" for j in range(n)))
        )
        if len(joints) != n:
            raise ValueError(f"the result has {n} joints, but the plant has {len(joints)}")
        sliding = [kind == "prismatic" for kind in getattr(plant, "joint_types", ()) or [""] * n]
        units = ["m" if slides else "rad" for slides in sliding]
        axes = ["x", "y", "z", "qx", "qy", "qz", "qw"][: tasks.targets.shape[2]]
        torque = "torque" if result.reference is None else "feedforward torque"
        if getattr(plant, "gravity", None) == "compensated":
            torque += " excluding own weight"
        return cls(
            task_names(tasks),
            joints,
            units,
            ["N" if slides else "N m" for slides in sliding],
            joints if tasks.space == "joint" else axes,
            units if tasks.space == "joint" else ["1" if axis[1:] else "m" for axis in axes],
            torque,
        )

    @property
    def error_unit(self) -> str:
        return either([unit for unit in self.coordinate_units if unit != "1"])


def either(units: list[str]) -> str:
    """The unit of an axis that several quantities share."""
    return " or ".join(dict.fromkeys(units))


def task_names(tasks: Tasks) -> list[str]:
    return list(map(str, range(len(tasks)))) if tasks.names is None else tasks.names.tolist()
