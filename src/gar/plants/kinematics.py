"""Joint paths for tip paths, on any plant that has `tip`."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from gar import _checks
from gar._checks import Array

REACHED = 1e-6  # m
_NUDGE = 1e-7
_LARGEST_STEP = 0.3  # rad or m
_STAGES = 16


def tips(kinematics: Any, q: Array) -> Array:
    """`kinematics.tip` on any leading shape, though a user's may take only (B, T, n)."""
    batch = q if q.ndim == 3 else q.reshape(1, -1, q.shape[-1])
    points = _checks.real_array("what tip() returned", kinematics.tip(batch))
    return np.ascontiguousarray(points.reshape(*q.shape[:-1], points.shape[-1]))


def tip_and_jacobian(kinematics: Any, q: Array) -> tuple[Array, Array]:
    """The (..., d) tip and its (..., d, n) Jacobian, by finite differences."""
    n = q.shape[-1]
    points = tips(kinematics, q[..., None, :] + _NUDGE * np.eye(n + 1, n, -1))
    return points[..., 0, :], (points[..., 1:, :] - points[..., :1, :]).swapaxes(-1, -2) / _NUDGE


def reach_toward(
    kinematics: Any, goal_at: Callable[[float], Array], start: Array
) -> tuple[Array, Array]:
    """Postures nearest `start` whose tips are at `goal_at(1)`, and the distances left.

    The goals move there in stages from `goal_at(0)`, the start's own tip, so that every posture
    stays on the start's branch. Steps are damped least squares, within any `joint_limits`.
    """
    lower, upper = getattr(kinematics, "joint_limits", (-np.inf, np.inf))
    lower, upper = np.minimum(lower, start), np.maximum(upper, start)
    q = np.broadcast_to(start, (*goal_at(1.0).shape[:-1], start.shape[-1]))
    for iteration in range(1, 8 * _STAGES):
        points, jacobian = tip_and_jacobian(kinematics, q)
        error = goal_at(min(iteration / _STAGES, 1.0)) - points
        distance = np.linalg.norm(error, axis=-1)
        settling = iteration > 1.5 * _STAGES
        moving = distance > (1e-4 * REACHED if settling else -1)
        if not moving.any():
            break
        pull = (0.0 if settling else 0.5) * (start - q)
        damping = 1e-12 + 0.1 * distance[..., None, None] ** 2
        step = _damped_step(jacobian, error, pull, damping)
        free = ~(((q <= lower) & (step < 0)) | ((q >= upper) & (step > 0)))
        if not free.all():
            step = _damped_step(jacobian * free[..., None, :], error, pull * free, damping)
        step /= np.maximum(np.abs(step).max(axis=-1, keepdims=True) / _LARGEST_STEP, 1)
        q = np.clip(q + step * moving[..., None], lower, upper)
    return q, distance


def _damped_step(jacobian: Array, error: Array, pull: Array, damping: Array) -> Array:
    transposed = jacobian.swapaxes(-1, -2)
    normal = jacobian @ transposed + damping * np.eye(error.shape[-1])
    left = error[..., None] - jacobian @ pull[..., None]
    return pull + (transposed @ np.linalg.solve(normal, left))[..., 0]


def require_reached(points: Array, distance: Array) -> None:
    missed = ~(distance <= REACHED)
    if missed.any():
        index = tuple(int(i) for i in np.argwhere(missed)[0])
        raise ValueError(
            f"unreachable point {points[index].round(4).tolist()} at index {index}: within its "
            f"joint limits the tip can reach no nearer than {distance[index]:.3g} m; check the "
            "units and the path's position"
        )


def joint_path(kinematics: Any, paths: Array, start: Array) -> Array:
    """(B, T + 1, n) joint positions along (B, T + 1, d) tip paths, from (B, n) starts."""
    if hasattr(kinematics, "joint_path"):
        return kinematics.joint_path(paths, start)
    samples = np.arange(paths.shape[1])
    q, distance = reach_toward(
        kinematics,
        lambda share: paths[:, np.rint(share * samples).astype(int)],
        start[:, None],
    )
    require_reached(paths, distance)
    q[:, 0] = start
    return q
