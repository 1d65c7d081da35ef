"""The names and units under which trials and results are exported and drawn."""

import dataclasses
from typing import Any

import numpy as np

from gar._checks import Array
from gar.solvers import Result
from gar.tasks import Tasks

_POSITION_UNITS = {"revolute": "rad", "prismatic": "m"}
_COMMAND_UNITS = {
    "torque": {"rad": "N m", "m": "N"},
    "position": {"rad": "rad", "m": "m"},
    "velocity": {"rad": "rad/s", "m": "m/s"},
    "signal": {},
}


@dataclasses.dataclass(frozen=True)
class Channels:
    """What a plant is sent and what it reports. A unit that it does not state is empty."""

    joints: list[str]
    position_units: list[str]
    commands: list[str]  # the joints, where each has one command
    command_units: list[str]
    kind: str  # "torque", "position", "velocity" or "signal"
    meaning: str  # what the commands are, and what they leave out

    @classmethod
    def of(
        cls,
        plant: Any,
        kind: str,
        n: int,
        m: int,
        feedback: bool,
        unit: str = "",
        names: Any = None,
    ) -> Channels:
        """`unit` and `names` are those of the n joints, for a plant that does not state them."""
        joints = list(map(str, _stated(plant, "joint_names") or names or _numbered("joint", n)))
        if len(joints) != n:
            raise ValueError(f"the result has {n} joints, but the plant has {len(joints)}")
        units = [_POSITION_UNITS[type_] for type_ in _stated(plant, "joint_types")] or [unit] * n
        commands, command_units = joints, [_COMMAND_UNITS[kind].get(u, "") for u in units]
        named = _stated(plant, "command_names") or _stated(plant, "muscle_names")
        if m != n or (kind == "signal" and len(named) == m):
            commands, command_units = named if len(named) == m else _numbered("u", m), [""] * m
        meaning = "feedforward " * feedback + (kind if kind == "torque" else f"{kind} command")
        if kind == "torque" and getattr(plant, "gravity", None) == "compensated":
            meaning += " excluding own weight"
        return cls(joints, units, commands, command_units, kind, meaning)

    @property
    def total_meaning(self) -> str:
        """What the commands are once joint feedback is added."""
        return self.meaning.replace("feedforward", "total")


@dataclasses.dataclass(frozen=True)
class Labels(Channels):
    """`coordinates` are those of the targets: the joints, or the tip's axes and quaternion."""

    tasks: list[str]
    coordinates: list[str]
    coordinate_units: list[str]

    @classmethod
    def of_result(cls, result: Result, tasks: Tasks, plant: Any) -> Labels:
        """Check that the three belong together, and take whatever the plant states."""
        if not isinstance(result, Result) or not isinstance(tasks, Tasks):
            given = f"{type(result).__name__} and {type(tasks).__name__}"
            raise TypeError(f"expected a gar.Result and its gar.Tasks, got {given}")
        timing = np.array_equal(result.steps, tasks.steps) and result.dt == tasks.dt
        in_joints = tasks.space == "joint"
        if not timing or (result.space == "joint") != in_joints:
            raise ValueError(f"{result} is not the result of {tasks}")
        n, m = result.trajectories.shape[2], result.commands.shape[2]
        unit = result.unit if in_joints else ""
        names = result.joint_names or tasks.joint_names
        own = Channels.of(plant, result.command, n, m, result.reference is not None, unit, names)
        axes = ["x", "y", "z", "qx", "qy", "qz", "qw"][: tasks.targets.shape[2]]
        return cls(
            **vars(own),
            tasks=list(map(str, range(len(tasks)) if tasks.names is None else tasks.names)),
            coordinates=own.joints if in_joints else axes,
            coordinate_units=(
                own.position_units if in_joints else ["1" if axis[1:] else "m" for axis in axes]
            ),
        )

    @property
    def error_unit(self) -> str:
        return either([unit for unit in self.coordinate_units if unit != "1"])


def has_own_tolerances(result: Result) -> bool:
    """Whether the joints' tolerances differ, so that one RMSE of them all says little."""
    return result.space == "joint" and bool(np.ptp(result.tolerances, axis=1).any())


def rmse_by_output(result: Result, tasks: Tasks) -> Array:
    """The (B, n) weighted RMSE of each joint in a joint task's best trial."""
    rows = np.arange(tasks.targets.shape[1])[:, None]
    counted = (rows > 0) & (rows <= tasks.steps[:, None, None])
    weights = counted * (np.ones(tasks.targets.shape) if tasks.weights is None else tasks.weights)
    errors = np.where(weights > 0, result.trajectories - tasks.targets, 0)
    return np.sqrt((weights * errors**2).sum(axis=1) / weights.sum(axis=1).clip(1e-300))


def either(units: list[str]) -> str:
    """The unit of an axis that several quantities share."""
    return " or ".join(dict.fromkeys(units))


def with_unit(name: str, unit: str, brackets: str = "[]") -> str:
    return f"{name} {brackets[0]}{unit}{brackets[1]}" if unit else name


def _stated(plant: Any, name: str) -> list[str]:
    values = getattr(plant, name, None)
    return [] if values is None else list(values)


def _numbered(stem: str, count: int) -> list[str]:
    return [f"{stem}{k + 1}" for k in range(count)]
