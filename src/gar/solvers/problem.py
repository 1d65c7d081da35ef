"""Equally long tasks, as movements in joint space."""

from __future__ import annotations

import dataclasses
import functools
from typing import Any

import numpy as np

from gar import _checks, _core
from gar._checks import Array
from gar.plants import kinematics as kin
from gar.plants.description import Description
from gar.tasks import DEFAULT_TOLERANCE, Tasks

_START_GAP = 0.005  # m
_TOLERATED_SHARE = 0.05  # of a movement: the default tolerance is never more, whatever the unit


def joint_count(tasks: Tasks, stated: int, fallback: int, kinematics: Any) -> int:
    """The number of joints, after a check that the plant has what the tasks need."""
    if not isinstance(tasks, Tasks):
        raise TypeError(f"tasks must be gar.Tasks(targets, dt), got {type(tasks).__name__}")
    if tasks.space != "joint":
        method = "pose" if tasks.space == "pose" else "tip"
        if not hasattr(kinematics, method):
            raise TypeError(
                f"{tasks.space} tasks need a {method} method, on the plant or on Search's "
                "kinematics="
            )
        can_start = tasks.start is not None or hasattr(kinematics, "inverse_kinematics")
        if method == "tip" and not can_start:
            raise TypeError("Cartesian tasks need start=, or an inverse_kinematics method")
    if tasks.start is None:
        n = stated or fallback or _starts(tasks[:1], kinematics).shape[1]
    elif stated not in (0, n := tasks.start.shape[1]):
        raise ValueError(f"the tasks have {n} joints, but the plant has {stated}")
    if tasks.v0 is not None:
        _checks.coordinates("v0", tasks.v0, n)
    if tasks.space == "cartesian":
        width = kin.tips(kinematics, np.zeros((1, 1, n))).shape[2]
        if width != tasks.targets.shape[2]:
            raise ValueError(
                f"the targets have {tasks.targets.shape[2]} coordinates, but the tip has {width}"
            )
    return n


def _starts(tasks: Tasks, kinematics: Any) -> Array:
    points = tasks.targets[:, 0]
    if tasks.start is None and tasks.space == "pose":
        return kin.start_for_poses(kinematics, tasks.targets)
    if tasks.start is None:
        found = kinematics.inverse_kinematics(points)
        return _checks.finite_array("the inverse kinematics", found).reshape(len(points), -1)
    gap = np.linalg.norm(kin.miss(kinematics, tasks.start, points), axis=1).max()
    if gap > _START_GAP:
        raise ValueError(f"start= puts the tip {gap:.3g} m from the first point of its path")
    return tasks.start


@dataclasses.dataclass(frozen=True)
class Problem:
    """`wanted` holds the movements as the user gave them, and `path` in joint space."""

    wanted: Array
    path: Array
    v0: Array
    dt: float
    space: str = "joint"
    kinematics: Any = None

    @classmethod
    def of(cls, tasks: Tasks, kinematics: Any) -> Problem:
        path = wanted = np.ascontiguousarray(tasks.targets)
        if tasks.space != "joint":
            path = np.ascontiguousarray(
                kin.joint_path(kinematics, wanted, _starts(tasks, kinematics))
            )
        v0 = np.zeros(path[:, 0].shape) if tasks.v0 is None else np.ascontiguousarray(tasks.v0)
        return cls(wanted, path, v0, tasks.dt, tasks.space, None if path is wanted else kinematics)

    def tasks(self) -> Tasks:
        start = None if self.space == "joint" else self.path[:, 0]
        return Tasks(self.wanted, self.dt, space=self.space, v0=self.v0, start=start)

    def __len__(self) -> int:
        return len(self.path)

    @property
    def steps(self) -> int:
        return self.path.shape[1] - 1

    def __getitem__(self, rows: Any) -> Problem:
        path = self.path[rows]
        wanted = path if self.space == "joint" else self.wanted[rows]
        return Problem(wanted, path, self.v0[rows], self.dt, self.space, self.kinematics)

    @functools.cached_property
    def targets(self) -> Array:
        """What `points` should be. For poses those are misses, so it is zero."""
        return np.zeros((*self.path.shape[:2], 6)) if self.space == "pose" else self.wanted

    @functools.cached_property
    def box(self) -> Array:
        """The (2, B, n) least and greatest position of each joint."""
        return _core.filters.ranges(self.path)

    @functools.cached_property
    def sizes(self) -> Array:
        """(B,): how far each movement's liveliest joint travels."""
        return functools.reduce(np.maximum, (self.box[1] - self.box[0]).T)

    def default_tolerance(self, plant: Description) -> Array:
        sliding = self.space == "joint" and "prismatic" in plant.joint_types
        most, sizes = DEFAULT_TOLERANCE["cartesian" if sliding else self.space], self.sizes
        if self.space == "cartesian":
            sizes = np.ptp(self.wanted, axis=1).max(axis=1)
        return np.where(sizes > 0, np.minimum(most, _TOLERATED_SHARE * sizes), most)

    def points(self, q: Array, rows: Array | slice = slice(None)) -> Array:
        """These tasks' joint positions in the space of the targets."""
        if self.space == "joint":
            return q
        good = np.isfinite(q).all(axis=2, keepdims=True)
        q = np.where(good, q, 0)
        if self.space == "pose":
            return np.where(good, kin.miss(self.kinematics, q, self.wanted[rows]), np.nan)
        return np.where(good, kin.tips(self.kinematics, q), np.nan)

    def rmse(self, q: Array) -> Array:
        return np.sqrt(np.square(self.points(q) - self.targets)[:, 1:].mean(axis=(1, 2)))

    def jacobians(self, rows: Array | slice = slice(1, None)) -> Array | None:
        """The (B, T, d, n) Jacobians of `points` at these rows of the path; None in joint space."""
        if self.space == "joint":
            return None
        return kin.miss_and_jacobian(self.kinematics, self.path[:, rows], self.wanted[:, rows])[1]
