"""The checked inputs of a search."""

from __future__ import annotations

import dataclasses
from typing import Any

import numpy as np

from gar import _checks
from gar._checks import Array
from gar.library import Library
from gar.plants import kinematics as kin
from gar.plants.protocol import feedback_gains
from gar.tasks import DEFAULT_TOLERANCE, Tasks

DEFAULT_TRIALS = {"newton": 20, "additive": 1500, "policy-gradient": 5000}
_START_GAP = 0.005  # m


@dataclasses.dataclass(frozen=True)
class Options:
    method: str
    tol: float
    max_trials: int
    limit: Array
    max_primitives: int | None = None
    effort: float = 0.0
    feedback: Array | None = None
    cautious: bool = False
    seed: int = 0
    teaching: bool = False  # combine splines instead of the library's sequences


def check_options(
    tasks: Tasks,
    library: Library,
    plant: Any,
    *,
    method: str,
    tol: float | None,
    max_trials: int | None,
    torque_limit: Any,
    max_primitives: int | None = None,
    effort: float = 0.0,
    feedback: Any = None,
    cautious: bool = False,
    seed: int = 0,
) -> Options:
    """Validate a search once. `plant` is whatever is known of it, and may be None."""
    n = check_structure(tasks, library, plant)
    method = _checks.choice("method", method, DEFAULT_TRIALS)
    if max_trials is None:
        max_trials = DEFAULT_TRIALS[method]
    if max_primitives is not None:
        max_primitives = _checks.count("max_primitives", max_primitives)
    if feedback is None and hasattr(plant, "rollout"):
        feedback = feedback_gains(plant)
    if feedback is not None and cautious and method != "newton":
        raise ValueError("only the newton method can start cautiously under joint feedback")
    return Options(
        method,
        DEFAULT_TOLERANCE[tasks.space] if tol is None else _checks.positive("tol", tol, zero=True),
        _checks.count("max_trials", max_trials),
        _check_limit(plant, torque_limit, n),
        max_primitives,
        _checks.positive("effort", effort, zero=True),
        None if feedback is None else _checks.gains("feedback", feedback, n),
        bool(cautious),
        _checks.count("seed", seed, 0, 2**63 - 1),
    )


def check_structure(tasks: Tasks, library: Library, plant: Any) -> int:
    """The number of joints, on which the tasks, the library and the plant must agree."""
    if not isinstance(tasks, Tasks):
        raise TypeError(f"tasks must be gar.Tasks(targets, dt), got {type(tasks).__name__}")
    if not isinstance(library, Library):
        raise TypeError(f"library must be a gar.Library, got {type(library).__name__}")
    if tasks.space == "cartesian":
        if not hasattr(plant, "tip"):
            raise TypeError(
                "Cartesian tasks need a tip method, on the plant or on Search's kinematics="
            )
        if tasks.start is None and not hasattr(plant, "inverse_kinematics"):
            raise TypeError("Cartesian tasks need start=, or an inverse_kinematics method")
    if tasks.space == "pose" and not hasattr(plant, "pose"):
        raise TypeError("pose tasks need a pose method, on the plant or on Search's kinematics=")
    stated = getattr(plant, "n_joints", None)
    if stated is not None:
        library.require_joints(stated, "the plant has", plant)
    if tasks.start is not None:
        n = tasks.start.shape[1]
        if stated not in (None, n):
            raise ValueError(f"the tasks have {n} joints, but the plant has {stated}")
        library.require_joints(n, "the tasks have")
    else:
        n = stated or library.n_joints or _starts(tasks[:1], plant).shape[1]
    if tasks.v0 is not None:
        _checks.coordinates("v0", tasks.v0, n)
    if tasks.space == "cartesian":
        width = kin.tips(plant, np.zeros((1, 1, n))).shape[2]
        if width != tasks.targets.shape[2]:
            raise ValueError(
                f"the targets have {tasks.targets.shape[2]} coordinates, but the tip has {width}"
            )
    return n


def _check_limit(plant: Any, given: Any, n: int) -> Array:
    if given is None:
        given = getattr(plant, "torque_limit", None)
        if given is None:
            return np.full(n, np.inf)
        zero = np.flatnonzero(_checks.per_joint("torque_limit", given, n, infinite=True) == 0)
        if zero.size:
            name = getattr(plant, "joint_names", range(n))[zero[0]]
            raise ValueError(
                f"the plant states an effort limit of zero for joint {name!r}; pass torque_limit="
            )
    limit = _checks.per_joint("torque_limit", given, n, infinite=True)
    if not limit.any():
        raise ValueError("torque_limit must be positive for at least one joint")
    return limit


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
    """Equally long tasks. `path` is each one's movement in joint space."""

    targets: Array
    path: Array
    v0: Array
    dt: float
    kinematics: Any = None  # None for joint-space tasks
    poses: Array | None = None  # if given, `points` are misses, and `targets` zero

    @classmethod
    def of(cls, tasks: Tasks, kinematics: Any) -> Problem:
        path = targets = np.ascontiguousarray(tasks.targets)
        if tasks.space == "joint":
            kinematics = None
        else:
            path = kin.joint_path(kinematics, targets, _starts(tasks, kinematics))
        v0 = np.zeros(path[:, 0].shape) if tasks.v0 is None else tasks.v0
        if tasks.space == "pose":
            return cls(np.zeros((*path.shape[:2], 6)), path, v0, tasks.dt, kinematics, targets)
        return cls(targets, path, v0, tasks.dt, kinematics)

    @property
    def shape(self) -> tuple[int, int, int]:
        """That of the torques."""
        batch, rows, n = self.path.shape
        return batch, rows - 1, n

    def __getitem__(self, rows: Any) -> Problem:
        path = self.path[rows]
        targets = path if self.kinematics is None else self.targets[rows]
        poses = None if self.poses is None else self.poses[rows]
        return Problem(targets, path, self.v0[rows], self.dt, self.kinematics, poses)

    def points(self, q: Array) -> Array:
        """Joint positions in the space of the targets."""
        if self.kinematics is None:
            return q
        good = np.isfinite(q).all(axis=2, keepdims=True)
        if self.poses is not None:
            misses = kin.miss(self.kinematics, np.where(good, q, 0), self.poses)
            return np.where(good, misses, np.nan)
        return np.where(good, kin.tips(self.kinematics, np.where(good, q, 0)), np.nan)

    def rmse(self, q: Array) -> Array:
        return np.sqrt(np.square(self.points(q) - self.targets)[:, 1:].mean(axis=(1, 2)))

    def jacobians(self) -> Array | None:
        """The (B, T, d, n) tip Jacobians after each step of a Cartesian task."""
        if self.kinematics is None:
            return None
        targets = self.targets if self.poses is None else self.poses
        return kin.miss_and_jacobian(self.kinematics, self.path[:, 1:], targets[:, 1:])[1]
