"""Movements to be followed."""

from __future__ import annotations

import copy
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from gar import _checks
from gar._checks import Array
from gar._joint_names import joint_order

if TYPE_CHECKING:
    from numpy.typing import ArrayLike

# Over a pose's six errors, an RMSE of 0.4 mm keeps the distance within 1 mm and the turn 5 mrad.
DEFAULT_TOLERANCE = {"joint": 0.01, "cartesian": 0.002, "pose": 0.0004}
_CLOSURE = 1e-6  # of a cycle's travel: the gap that rounding may leave between its ends
_PER_TASK = ("targets", "steps", "v0", "start", "names", "moving", "weights")


class Tasks:
    """A batch of movements, each sampled every `dt` seconds.

    Parameters
    ----------
    targets : (B, T + 1, d) or (T + 1, d) array, or a list of such paths of unequal lengths
        Joint positions (rad; m for prismatic joints) or tip positions (m). Row 0 is the start.
    dt : float
        Seconds between rows.
    space : "joint", "cartesian" or "pose"
        A pose is the tip's x y z and its orientation as a quaternion x y z w, of any length.
    v0 : (B, n) or (n,) array, optional
        Joint velocities at the start. The default is rest.
    start : (B, n) or (n,) array, optional
        Starting joint positions of Cartesian and pose tasks. The default is inverse kinematics.
    names : sequence of B strings, optional
        What to call each movement in messages and exports.
    joint_names : sequence of d strings, optional
        What the columns of joint targets are called. Solving puts them in the order of a plant
        whose joints have these names.
    moving : bool or (B,) array, optional
        Whether a tip is already moving along its path at the start. Solving then finds `v0`.
    weights : array that broadcasts to (B, T + 1, d), optional
        Of each squared error. Zero leaves a sample free, as between via points. A pose has six
        errors: three of position, then three of orientation.
    periodic : bool
        Whether each movement is one cycle of a machine that never stops. Its last row must then
        equal its first.

    Attributes
    ----------
    steps : (B,) array
        Each movement's number of steps. In `targets`, shorter ones repeat their last row.

    Examples
    --------
    >>> tasks = Tasks(np.linspace([0.0, 1.0], [0.5, 1.5], 101), dt=0.007)
    >>> tasks.targets.shape
    (1, 101, 2)
    """

    def __init__(
        self,
        targets: ArrayLike | Sequence[ArrayLike],
        dt: float,
        *,
        space: str = "joint",
        v0: ArrayLike | None = None,
        start: ArrayLike | None = None,
        names: Sequence[str] | None = None,
        joint_names: Sequence[str] | None = None,
        moving: ArrayLike = False,
        weights: ArrayLike | None = None,
        periodic: bool = False,
    ) -> None:
        self.dt = _checks.time_step(dt)
        self.space = _checks.choice("space", space, DEFAULT_TOLERANCE)
        self.targets, self.steps = _stack(targets)
        width = self.targets.shape[2]
        if space == "cartesian" and width > 3:
            raise ValueError(f"Cartesian targets have at most 3 coordinates, got {width}")
        if space == "pose":
            self.targets = _unit_poses(self.targets)
        if space == "joint" and start is not None:
            raise ValueError("start= is for Cartesian tasks: joint tasks start at their row 0")
        if space == "joint":
            self.start: Array | None = self.targets[:, 0]
        else:
            self.start = self._per_task("start", start, None)
        self.v0 = self._per_task("v0", v0, None if self.start is None else self.start.shape[1])
        if self.v0 is not None and not self.v0.any():
            self.v0 = None
        self.names = None if names is None else np.array(names, dtype=str)
        if self.names is not None and self.names.shape != (len(self),):
            raise ValueError(f"names must list {len(self)} movements, got {self.names.size}")
        self.joint_names = None if joint_names is None else tuple(map(str, joint_names))
        if self.joint_names is not None and (space != "joint" or len(self.joint_names) != width):
            raise ValueError(f"joint_names must name the {width} columns of joint targets")
        flags = _checks.broadcast("moving", np.asarray(moving, bool), (len(self),))
        self.moving = _checks.frozen(flags) if flags.any() else None
        if self.moving is not None and (space == "joint" or v0 is not None):
            raise ValueError("moving= is for paths of the tip whose v0= is not known")
        self.weights = None if weights is None else self._checked_weights(weights)
        self.periodic = bool(periodic)
        if self.periodic:
            self._require_cycles()

    def _checked_weights(self, weights: ArrayLike) -> Array:
        batch, rows, width = self.targets.shape
        shape = batch, rows, 6 if self.space == "pose" else width
        full = _checks.broadcast("weights", _checks.finite_array("weights", weights), shape)
        if full.min() < 0:
            raise ValueError("weights must not be negative")
        counted = (np.arange(rows) <= self.steps[:, None]) & (np.arange(rows) > 0)
        for task in np.flatnonzero(~(full.any(axis=2) & counted).any(axis=1)):
            raise ValueError(f"the weights of movement {task} are all zero after its start")
        return _checks.frozen(full)

    def _require_cycles(self) -> None:
        if self.space != "joint" or self.v0 is not None:
            raise ValueError("periodic= is for paths of the measured outputs, and takes no v0=")
        gaps = np.abs(self.targets[:, -1] - self.targets[:, 0])
        for task, joint in np.argwhere(gaps > _CLOSURE * np.ptp(self.targets, axis=1)):
            raise ValueError(
                f"a periodic movement must end where it starts, but coordinate {joint} of movement "
                f"{task} ends {gaps[task, joint]:.3g} away; repeat its first row as its last"
            )

    def for_joints(self, names: Sequence[str] | None) -> Tasks:
        """These tasks with their columns in the order of a plant's joints.

        Columns that no joint matches are dropped once every joint has its own. Without
        `joint_names`, or if the two sets of names are unrelated, nothing changes.

        Parameters
        ----------
        names : sequence of str or None
            The plant's joints. Case and additions such as ``_pos`` or ``left_`` do not matter.

        Raises
        ------
        ValueError
            If only some names match, and one of those is out of place.
        """
        if self.joint_names is None or names is None:
            return self
        order = joint_order(self.joint_names, list(map(str, names)))
        if order in (None, list(range(len(self.joint_names)))):
            return self
        tasks = copy.copy(self)
        tasks.joint_names = tuple(map(str, names))
        tasks.targets = _checks.frozen(self.targets[:, :, order])
        tasks.start = tasks.targets[:, 0]
        tasks.v0 = None if self.v0 is None else _checks.frozen(self.v0[:, order])
        tasks.weights = None if self.weights is None else _checks.frozen(self.weights[:, :, order])
        return tasks

    def _per_task(self, name: str, value: ArrayLike | None, width: int | None) -> Array | None:
        if value is None:
            return None
        array = np.atleast_1d(_checks.finite_array(name, value))
        shape = (len(self), width or array.shape[-1])
        _checks.coordinates(name, array, shape[1])
        return _checks.frozen(_checks.broadcast(name, array, shape))

    @property
    def durations(self) -> Array:
        """Each movement's duration in seconds."""
        return self.steps * self.dt

    def __len__(self) -> int:
        return len(self.targets)

    def __getitem__(self, index: Any) -> Tasks:
        """The tasks that an integer, slice, mask or list of indices picks."""
        if isinstance(index, int | np.integer):
            index = [index]
        part = copy.copy(self)
        for name in _PER_TASK:
            if (values := getattr(self, name)) is not None:
                setattr(part, name, values[index])
        if part.steps.ndim != 1 or not len(part):
            raise IndexError(f"{index!r} picks no list of tasks")
        part.targets = part.targets[:, : part.steps.max() + 1]
        if part.weights is not None:
            part.weights = part.weights[:, : part.steps.max() + 1]
        return part

    def chunks(self, size: int) -> Iterator[Array]:
        """Indices of at most `size` equally long movements at a time, covering every task.

        Parameters
        ----------
        size : int
        """
        order = np.argsort(self.steps, kind="stable")
        for group in np.split(order, np.flatnonzero(np.diff(self.steps[order])) + 1):
            for first in range(0, len(group), size):
                yield group[first : first + size]

    def __repr__(self) -> str:
        batch, rows, width = self.targets.shape
        return f"<Tasks: {batch} in {self.space} space ({width}-d), {rows - 1} x {self.dt:g} s>"


def step_count(duration: float, dt: float) -> int:
    """The whole number of steps nearest to `duration`, and at least one.

    >>> step_count(0.29, 0.01)
    29
    """
    steps = _checks.positive("duration", duration) / _checks.positive("dt", dt)
    if steps > _checks.MAX_STEPS:
        raise ValueError(
            f"{duration:g} s at dt={dt:g} is past the limit of {_checks.MAX_STEPS} steps"
        )
    return max(1, round(steps))


def _unit_poses(targets: Array) -> Array:
    """Poses whose quaternions have unit length, and never flip sign along a path."""
    if targets.shape[2] != 7:
        raise ValueError(
            f"poses have 7 columns, x y z and a quaternion x y z w; got {targets.shape[2]}"
        )
    turns = targets[..., 3:]
    lengths = np.linalg.norm(turns, axis=2, keepdims=True)
    for task, row, _ in np.argwhere(lengths < 1e-6):
        raise ValueError(f"the quaternion in row {row} of movement {task} is zero")
    flips = np.copysign(1, (turns[:, 1:] * turns[:, :-1]).sum(axis=2, keepdims=True))
    lengths[:, 1:] *= flips.cumprod(axis=1)
    return _checks.frozen(np.concatenate([targets[..., :3], turns / lengths], axis=2))


def _stack(targets: Any) -> tuple[Array, Array]:
    """Targets as one read-only (B, T + 1, d) array, and each movement's steps."""
    rows = None
    if isinstance(targets, list | tuple) and targets and np.ndim(targets[0]) == 2:
        paths = [_checks.real_array(f"targets[{i}]", path) for i, path in enumerate(targets)]
        for i, path in enumerate(paths):
            if path.shape[1:] != paths[0].shape[1:] or len(path) < 2:
                raise ValueError(
                    f"targets[{i}] must have shape (T + 1, {paths[0].shape[1]}) with T >= 1, "
                    f"got {path.shape}"
                )
        rows = np.array([len(path) for path in paths])
        _checks.size_within_limit("targets", (len(paths), int(rows.max()), paths[0].shape[1]))
        targets = [path[np.minimum(np.arange(rows.max()), len(path) - 1)] for path in paths]
    given = _checks.finite_array("targets", targets)
    array = given[None] if given.ndim == 2 else given
    if array.ndim != 3 or array.shape[1] < 2 or not array.size:
        raise ValueError(
            f"targets must have shape (tasks, T + 1, coordinates) with T >= 1, got {given.shape}"
        )
    _checks.count("the number of steps", array.shape[1] - 1, most=_checks.MAX_STEPS)
    if rows is None:
        rows = np.full(len(array), array.shape[1])
    return _checks.frozen(array), _checks.frozen(rows - 1)
