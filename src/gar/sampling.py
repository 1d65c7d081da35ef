"""Random smooth movements, for training and testing."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import numpy as np

from gar import _checks
from gar._checks import Array
from gar.plants import Robot, TwoLinkArm
from gar.plants.kinematics import tips
from gar.tasks import DEFAULT_TOLERANCE, Tasks, step_count

if TYPE_CHECKING:
    from numpy.typing import ArrayLike

_DRAWS = 64  # at a time, so that the first tasks do not depend on how many are asked for
_VIA = np.array([1 / 3, 2 / 3])
_MARGIN = 0.9  # share of a robot's speed and torque limits that a task may use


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

    Starts and ends are uniform within `span` / 2 of `centre`, which defaults to the plant's
    `home`. The two-link arm's paths are drawn for its tip, and any other plant's for its joints,
    within the limits that it states.

    Any two of `duration`, `dt` and `steps` set the timing. The defaults are the plant's time
    step, and 0.7 s for the two-link arm or 1 s for others.

    Examples
    --------
    >>> random_tasks(TwoLinkArm(), 3, seed=0).targets.shape
    (3, 101, 2)
    """
    count = _checks.count("count", count)
    _checks.choice("space", space, DEFAULT_TOLERANCE)
    steps, dt = _timing(plant, duration, dt, steps)
    if centre is None and not (hasattr(plant, "home") or hasattr(plant, "n_joints")):
        raise TypeError("the plant states neither home nor n_joints; pass a posture as centre=")
    if centre is None:
        centre = plant.home if hasattr(plant, "home") else np.zeros(plant.n_joints)
    middle = np.atleast_1d(_checks.finite_array("centre", centre))
    n = getattr(plant, "n_joints", middle.size)
    middle = _checks.broadcast("centre", middle, (n,))
    half = _checks.per_joint("span", span, n) / 2
    _checks.size_within_limit("the tasks", (max(count, _DRAWS), steps + 1, n))
    limits = getattr(plant, "joint_limits", np.outer([-np.inf, np.inf], np.ones(n)))
    window = np.clip([middle - half, middle + half], *limits)

    rng = np.random.default_rng(seed)
    spline = _minimum_jerk(np.linspace(0, 1, steps + 1))
    if isinstance(plant, TwoLinkArm):
        q = _collect(lambda: _tip_paths(plant, rng, window, spline), count)
    else:
        q = _collect(lambda: _joint_paths(plant, rng, window, limits, spline, dt), count)
    if space == "joint":
        return Tasks(q, dt)
    if not hasattr(plant, "tip"):
        raise TypeError("Cartesian tasks need a plant with a tip method")
    return Tasks(tips(plant, q), dt, space=space, start=q[:, 0])


def _timing(
    plant: Any, duration: float | None, dt: float | None, steps: int | None
) -> tuple[int, float]:
    if steps is not None:
        steps = _checks.count("steps", steps, most=_checks.MAX_STEPS)
        if duration is not None:
            if dt is not None:
                raise ValueError("give at most two of duration, dt and steps")
            dt = _checks.positive("duration", duration) / steps
    dt = _checks.positive("dt", getattr(plant, "dt", 0.01) if dt is None else dt)
    if duration is None:
        duration = 0.7 if isinstance(plant, TwoLinkArm) else 1.0
    return steps or step_count(duration, dt), dt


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
            raise ValueError(
                "no movement near this posture stays within the plant's reach and torque limits; "
                "choose another centre=, a smaller span= or a longer duration="
            )
        paths = draw()


def _tip_paths(arm: TwoLinkArm, rng: np.random.Generator, window: Array, spline: Array) -> Array:
    l1, l2 = arm.lengths
    ends = rng.uniform(window[0], window[1], (_DRAWS, 2, 2))
    detours = rng.uniform(-0.1, 0.1, (_DRAWS, 2, 2)) * (l1 + l2) / 0.63
    paths = _curve(arm.tip(ends), detours, spline)
    elbow_cosine = (np.einsum("btd,btd->bt", paths, paths) - l1**2 - l2**2) / (2 * l1 * l2)
    keep = np.abs(elbow_cosine).max(axis=1) <= 0.97
    return arm.joint_path(paths[keep], ends[keep, 0])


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
    fits: Any = np.ones(_DRAWS, bool)
    if isinstance(plant, Robot) and plant.torque_limit is not None and len(spline) > 2:
        robot = plant.with_payload(0)
        strongest = _MARGIN * np.where(plant.torque_limit > 0, plant.torque_limit, np.inf)
        for _ in range(6):
            v = np.gradient(travel, dt, axis=1)
            torques = robot.inverse_dynamics(start + travel, v, np.gradient(v, dt, axis=1))
            fits = (np.abs(torques) <= strongest).all(axis=(1, 2))
            if fits.all():
                break
            travel[~fits] *= 0.7
    return np.clip(start + travel, *limits)[fits]
