"""Equally long tasks, as movements in joint space."""

import dataclasses
import functools
from typing import Any

import numpy as np

from gar import _checks, _core
from gar._checks import Array
from gar.plants import kinematics as kin
from gar.tasks import Tasks

_PER_TASK = "wanted", "path", "v0", "weights", "rest"
_START_GAP = 0.005  # m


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


def _through_weighted(tasks: Tasks) -> Array:
    """The targets, with a cubic spline in place of the samples that are free."""
    if tasks.weights is None or tasks.space == "pose" or tasks.weights[:, 1:].all():
        return np.ascontiguousarray(tasks.targets)
    from scipy.interpolate import CubicSpline

    paths, rows = tasks.targets.copy(), np.arange(tasks.targets.shape[1])
    for task, j in np.argwhere(tasks.weights[:, 1:].any(axis=1)):
        path, knots = paths[task, :, j], 1 + np.flatnonzero(tasks.weights[task, 1:, j])
        if tasks.periodic:
            ends = np.append(knots, knots[0] + rows[-1]), path[np.append(knots, knots[0])]
            path[:] = CubicSpline(*ends, bc_type="periodic")(rows)
        else:
            moving = tasks.v0 is not None and tasks.space == "joint"
            slopes = (1, tasks.v0[task, j] * tasks.dt if moving else 0.0), (1, 0.0)  # type: ignore[index]
            knots = np.append(0, knots)
            path[:] = CubicSpline(knots, path[knots], bc_type=slopes)(rows.clip(max=knots[-1]))
    return paths


def rest_commands(rest: Any, starts: Array, m: int) -> Array | None:
    """The (B, m) commands that `rest_command`, an array or a function, gives for these starts."""
    if rest is None:
        return None
    values = [rest(start.copy()) for start in starts] if callable(rest) else [rest] * len(starts)
    checked = (np.atleast_1d(_checks.finite_array("rest_command", value)) for value in values)
    return np.array([_checks.broadcast("rest_command", value, (m,)) for value in checked])


@dataclasses.dataclass(frozen=True)
class Problem:
    """`wanted` holds the movements as the user gave them, and `path` in joint space.

    Where samples are free, `path` runs smoothly between the others.
    """

    wanted: Array
    path: Array
    v0: Array
    dt: float
    space: str = "joint"
    kinematics: Any = None
    weights: Array | None = None
    periodic: bool = False
    rest: Array | None = None  # (B, m): the stated commands in force at the starts
    joint_names: tuple[str, ...] = ()  # as the tasks call them

    @classmethod
    def of(cls, tasks: Tasks, kinematics: Any, rest: Any = None, n_commands: int = 0) -> Problem:
        path = _through_weighted(tasks)
        if tasks.space == "joint":
            kinematics = None
        else:
            path = np.ascontiguousarray(
                kin.joint_path(kinematics, path, _starts(tasks, kinematics))
            )
        return cls(
            np.ascontiguousarray(tasks.targets),
            path,
            np.zeros(path[:, 0].shape) if tasks.v0 is None else np.ascontiguousarray(tasks.v0),
            tasks.dt,
            tasks.space,
            kinematics,
            None if tasks.weights is None else np.ascontiguousarray(tasks.weights),
            tasks.periodic,
            rest_commands(rest, path[:, 0], n_commands),
            tasks.joint_names or (),
        )

    def tasks(self) -> Tasks:
        return Tasks(
            self.wanted,
            self.dt,
            space=self.space,
            v0=self.v0 if self.v0.any() else None,
            start=None if self.space == "joint" else self.path[:, 0],
            joint_names=self.joint_names or None,
            weights=self.weights,
            periodic=self.periodic,
        )

    def __len__(self) -> int:
        return len(self.path)

    @property
    def steps(self) -> int:
        return self.path.shape[1] - 1

    def __getitem__(self, rows: Any) -> Problem:
        parts = {k: x[rows] for k in _PER_TASK if (x := getattr(self, k)) is not None}
        return dataclasses.replace(self, **parts)

    @functools.cached_property
    def targets(self) -> Array:
        """What `points` should be. For poses those are misses, so it is zero."""
        return np.zeros((*self.path.shape[:2], 6)) if self.space == "pose" else self.wanted

    @functools.cached_property
    def box(self) -> Array:
        """The (2, B, n) least and greatest position of each joint."""
        return _core.filters.ranges(self.path)

    @functools.cached_property
    def travels(self) -> Array:
        """(B, n): how far each joint moves."""
        return self.box[1] - self.box[0]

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
