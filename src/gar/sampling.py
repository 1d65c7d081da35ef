"""Smooth movements for training and testing: random ones, and centre-out reaches."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import numpy as np

from gar import _checks
from gar._checks import Array
from gar.errors import InputError
from gar.plants import MujocoPlant, MuscleArm, Robot, TwoLinkArm
from gar.plants.kinematics import joint_path, poses, tips
from gar.plants.rigid.batched import BatchedArm
from gar.plants.rigid.planar import TwoLinkSkeleton
from gar.tasks import DEFAULT_TOLERANCE, Tasks, step_count

if TYPE_CHECKING:
    from numpy.typing import ArrayLike

_DRAWS = 64  # at a time, so that the first tasks do not depend on how many are asked for
_VIA = np.array([1 / 3, 2 / 3])
_MARGIN = 0.9  # share of a robot's speed and torque limits that a task may use
_CHECKED_SAMPLES = 34  # of a path, for MuJoCo, which takes them one at a time
_MUSCLE_MARGIN = 0.5  # share of the muscles' strength; the rest makes up for their slow activation


def random_tasks(
    plant: Any,
    count: int,
    seed: Any = None,
    *,
    duration: float | None = None,
    dt: float | None = None,
    steps: int | None = None,
    space: str = "joint",
    centre: ArrayLike | None = None,
    span: ArrayLike = np.pi / 2,
) -> Tasks:
    """Minimum-jerk movements from rest to rest, through two random via points.

    The paths of `TwoLinkArm` and `MuscleArm` are drawn for the tip, and any other plant's for its
    joints. They keep within the limits that the plant states, and within its muscles' strength.

    Parameters
    ----------
    plant
        If its rollouts have their own parameters, paths are drawn for the first.
    count : int
    seed : int or Generator, optional
    duration, dt, steps : optional
        Any two set the timing. The defaults are the plant's time step, and 0.7 s for `TwoLinkArm`
        or 1 s for others.
    space : "joint" or "cartesian"
        Of the targets.
    centre, span : (n,) arrays
        Starts and ends are uniform within `span` / 2 of `centre`, by default the plant's `home`.

    Examples
    --------
    >>> random_tasks(TwoLinkArm(), 3, seed=0).targets.shape
    (3, 101, 2)
    """
    count = _checks.count("count", count)
    _checks.choice("space", space, DEFAULT_TOLERANCE)
    steps, dt = _timing(plant, duration, dt, steps, 0.7 if isinstance(plant, TwoLinkArm) else 1.0)
    middle = _posture(plant, centre)
    n = len(middle)
    half = _checks.per_joint("span", span, n) / 2
    _checks.size_within_limit("the tasks", (max(count, _DRAWS), steps + 1, n))
    limits = getattr(plant, "joint_limits", np.outer([-np.inf, np.inf], np.ones(n)))
    window = np.clip([middle - half, middle + half], *limits)

    rng = np.random.default_rng(seed)
    spline = _minimum_jerk(np.linspace(0, 1, steps + 1))
    arm = plant.select(0) if isinstance(plant, BatchedArm) else plant
    if isinstance(arm, MuscleArm):
        q = _collect(lambda: _within_strength(arm, _tip_paths(arm, rng, window, spline), dt), count)
    elif isinstance(arm, TwoLinkArm):
        q = _collect(lambda: _tip_paths(arm, rng, window, spline), count)
    else:

        def draw() -> Array:
            paths = _joint_paths(arm, rng, window, limits, spline, dt)
            return paths if space == "joint" else _within_speed(arm, paths, dt, space)

        q = _collect(draw, count)
    if space == "joint":
        return Tasks(q, dt)
    return Tasks(_in_space(plant, q, space), dt, space=space, start=q[:, 0])


def _in_space(plant: Any, q: Array, space: str) -> Array:
    method = "pose" if space == "pose" else "tip"
    if not hasattr(plant, method):
        raise TypeError(f"{space} tasks need a plant with a {method} method")
    return poses(plant, q) if space == "pose" else tips(plant, q)


def _within_speed(plant: Any, q: Array, dt: float, space: str) -> Array:
    """The paths whose tips a solver can follow in time, perhaps by turning other joints."""
    fastest = getattr(plant, "velocity_limit", None)
    if fastest is None or not len(q):
        return q
    steps = np.abs(np.diff(joint_path(plant, _in_space(plant, q, space), q[:, 0]), axis=1))
    return q[(steps <= np.where(fastest > 0, fastest, np.inf) * dt).all(axis=(1, 2))]


def centre_out_tasks(
    plant: Any,
    count: int = 8,
    *,
    distance: float = 0.1,
    duration: float | None = None,
    dt: float | None = None,
    steps: int | None = None,
    space: str = "joint",
    centre: ArrayLike | None = None,
) -> Tasks:
    """Straight minimum-jerk reaches of the tip, from one posture to targets on a circle.

    The circle lies in the x-y plane. The first target is along +x, and the rest follow evenly
    counter-clockwise. Each task is named by its direction in degrees.

    Parameters
    ----------
    plant
        It needs a `tip` method.
    count : int
    distance : float
        The circle's radius (m).
    duration, dt, steps : optional
        Any two set the timing. The defaults are 0.5 s and the plant's time step.
    space : "joint" or "cartesian"
        Of the targets.
    centre : (n,) array, optional
        The starting posture. The default is the plant's `home`.

    Examples
    --------
    >>> centre_out_tasks(TwoLinkArm(), dt=0.01).targets.shape
    (8, 51, 2)
    """
    count = _checks.count("count", count)
    _checks.choice("space", space, ("joint", "cartesian"))
    steps, dt = _timing(plant, duration, dt, steps, 0.5)
    if not hasattr(plant, "tip"):
        raise TypeError("centre-out reaches need a plant with a tip method")
    posture = _posture(plant, centre)
    _checks.size_within_limit("the tasks", (count, steps + 1, len(posture)))
    start = np.tile(posture, (count, 1))
    angles, phase = 2 * np.pi * np.arange(count) / count, np.linspace(0, 1, steps + 1)[:, None]
    travel = _checks.positive("distance", distance) * phase**3 * (10 - 15 * phase + 6 * phase**2)
    paths = np.repeat(tips(plant, start[:, None]), steps + 1, axis=1)
    paths[..., :2] += travel * np.column_stack([np.cos(angles), np.sin(angles)])[:, None]
    names = [f"{angle:.6g} deg" for angle in np.degrees(angles)]
    q = joint_path(plant, paths, start)
    if space == "joint":
        return Tasks(q, dt, names=names)
    return Tasks(paths, dt, space=space, start=start, names=names)


def _posture(plant: Any, centre: ArrayLike | None) -> Array:
    if centre is None and not (hasattr(plant, "home") or hasattr(plant, "n_joints")):
        raise TypeError("the plant states neither home nor n_joints; pass a posture as centre=")
    if centre is None:
        centre = plant.home if hasattr(plant, "home") else np.zeros(plant.n_joints)
    middle = np.atleast_1d(_checks.finite_array("centre", centre))
    return _checks.broadcast("centre", middle, (getattr(plant, "n_joints", middle.size),))


def _timing(
    plant: Any, duration: float | None, dt: float | None, steps: int | None, usual: float
) -> tuple[int, float]:
    if steps is not None:
        steps = _checks.count("steps", steps, most=_checks.MAX_STEPS)
        if duration is not None:
            if dt is not None:
                raise InputError(None, "", "give at most two of {duration}, {dt} and {steps}")
            dt = _checks.positive("duration", duration) / steps
    dt = _checks.positive("dt", getattr(plant, "dt", 0.01) if dt is None else dt)
    return steps or step_count(usual if duration is None else duration, dt), dt


def _minimum_jerk(phase: Array) -> Array:
    """(len(phase), 4) weights of a start, two via points and an end in the quintic spline."""

    def pieces(t: Array, order: int = 0) -> Array:
        # The spline leaves rest, so it has no term in t or t**2.
        powers = np.array([3, 4, 5, 5, 5])
        lead = np.prod([powers - k for k in range(order)], axis=0)
        return lead * np.maximum(t[:, None] - [0, 0, 0, *_VIA], 0) ** (powers - order)

    end = np.ones(1)
    conditions = np.vstack([pieces(np.append(_VIA, 1)), pieces(end, 1), pieces(end, 2)])
    weights = pieces(phase) @ np.linalg.inv(conditions)[:, :3]
    return np.column_stack([1 - weights.sum(axis=1), weights])


def _curve(ends: Array, detours: Array, spline: Array) -> Array:
    start, end = ends[:, :1], ends[:, 1:]
    via = start + _VIA[:, None] * (end - start) + detours
    return spline @ np.concatenate([start, via, end], axis=1)


def _collect(draw: Callable[[], Array], count: int) -> Array:
    first = draw()
    q = np.empty((count, *first.shape[1:]))
    filled = barren = 0
    paths = first
    while True:
        paths = paths[: count - filled]
        q[filled : filled + len(paths)] = paths
        filled += len(paths)
        if filled == count:
            return q
        barren = 0 if len(paths) else barren + 1
        if barren == 20:
            raise InputError(
                None,
                "no movement near this posture stays within the plant's reach and torque limits",
                "choose another {centre}, a smaller {span} or a longer {duration}",
            )
        paths = draw()


def _tip_paths(
    arm: TwoLinkSkeleton, rng: np.random.Generator, window: Array, spline: Array
) -> Array:
    l1, l2 = arm.lengths
    ends = rng.uniform(window[0], window[1], (_DRAWS, 2, 2))
    detours = rng.uniform(-0.1, 0.1, (_DRAWS, 2, 2)) * (l1 + l2) / 0.63
    paths = _curve(arm.tip(ends), detours, spline)
    elbow_cosine = (np.einsum("btd,btd->bt", paths, paths) - l1**2 - l2**2) / (2 * l1 * l2)
    keep = np.abs(elbow_cosine).max(axis=1) <= 0.97
    return arm.joint_path(paths[keep], ends[keep, 0])


def _strong_enough(plant: Any, q: Array, dt: float) -> Array | bool:
    """Whether the plant's motors can make each path, as far as is known."""
    limited = isinstance(plant, MujocoPlant) or (
        isinstance(plant, Robot) and plant.torque_limit is not None
    )
    if not (limited and len(q) and q.shape[1] > 2):
        return True
    v = np.gradient(q, dt, axis=1)
    a = np.gradient(v, dt, axis=1)
    if isinstance(plant, MujocoPlant):
        stride = -(-q.shape[1] // _CHECKED_SAMPLES)
        return plant.within_strength(q[:, ::stride], v[:, ::stride], a[:, ::stride], _MARGIN)
    strongest = _MARGIN * np.where(plant.torque_limit > 0, plant.torque_limit, np.inf)
    return (np.abs(plant.with_payload(0).inverse_dynamics(q, v, a)) <= strongest).all(axis=(1, 2))


def _within_strength(arm: MuscleArm, q: Array, dt: float) -> Array:
    """The paths that keep within the joint limits, and need only a share of the muscles' force."""
    q = q[(q == np.clip(q, *arm.joint_limits)).all(axis=(1, 2))]
    v = np.gradient(q, dt, axis=1)
    links = {name: getattr(arm, name) for name in ("lengths", "masses", "centres", "inertias")}
    needed = TwoLinkArm(damping=arm.damping, **links).inverse_dynamics(
        q, v, np.gradient(v, dt, axis=1)
    )
    arms, passive = arm.moment_arms(q), arm.muscle_forces(q, v, np.zeros(6))
    pulls = arms * (_MUSCLE_MARGIN * (arm.muscle_forces(q, v, np.ones(6)) - passive))[..., None, :]
    # The torques within reach form a polygon, whose sides are parallel to the muscles' pulls.
    normals = arms[..., ::-1, :].swapaxes(-1, -2) * [1, -1]
    normals = np.concatenate([normals, -normals], axis=-2)
    demand = normals @ (needed[..., None] - arms @ passive[..., None])
    return q[(demand[..., 0] <= np.maximum(normals @ pulls, 0).sum(axis=-1)).all(axis=(1, 2))]


def _joint_paths(
    plant: Any, rng: np.random.Generator, window: Array, limits: Array, spline: Array, dt: float
) -> Array:
    shape = (_DRAWS, 2, window.shape[1])
    detours = rng.uniform(-0.125, 0.125, shape) * (window[1] - window[0])
    q = _curve(rng.uniform(window[0], window[1], shape), detours, spline)
    start, travel = q[:, :1], q - q[:, :1]
    # Each joint's travel shrinks just enough to fit its range and speed.
    fastest = _MARGIN * getattr(plant, "velocity_limit", np.inf) * dt
    with np.errstate(divide="ignore", invalid="ignore"):
        room = np.abs((np.where(travel > 0, limits[1], limits[0]) - start) / travel)
        pace = fastest / np.abs(np.diff(travel, axis=1))
    travel *= np.fmin.reduce(np.hstack([room, pace]), axis=1, keepdims=True, initial=1)
    fits = np.zeros(_DRAWS, bool)
    for _ in range(6):
        fits[~fits] = _strong_enough(plant, (start + travel)[~fits], dt)
        travel[~fits] *= 0.7
    return np.clip(start + travel, *limits)[fits]
