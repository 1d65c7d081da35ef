"""Joint positions for tip positions and poses, on any plant that has `tip` or `pose`.

Targets with 7 columns are poses: x y z, then a quaternion x y z w. Narrower ones are positions.
"""

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from gar import _checks
from gar._checks import Array
from gar.errors import InputError, UnreachableError

LEVER = 0.2  # m, by which a turn counts as a distance: 5 mrad weighs as much as 1 mm
REACHED = 1e-6  # m
_NEARLY_REACHED = 1e-3  # m; fewer than six joints cannot meet a pose that was rounded or measured
_POSE_WIDTH = 7
_NUDGE = 1e-7
_LARGEST_STEP = 0.3  # rad or m
_STAGES = 16
_CATCH_UP_STEPS = 8
_WIDEST_STRIDE = 8  # samples between the knots at which a path is first solved
_RESTARTS = 32
_JUMP = 0.3  # rad or m in one sample, while the tool moves less than a hundredth of it


def tips(kinematics: Any, q: Array) -> Array:
    """`kinematics.tip` on any leading shape, though a user's may take only (B, T, n)."""
    return _call(kinematics.tip, "tip", q)


def poses(kinematics: Any, q: Array) -> Array:
    """`kinematics.pose` on any leading shape."""
    return _checks.coordinates("what pose() returned", _call(kinematics.pose, "pose", q), 7)


def _call(method: Callable[[Array], Any], name: str, q: Array) -> Array:
    batch = q if q.ndim == 3 else q.reshape(1, -1, q.shape[-1])
    points = _checks.real_array(f"what {name}() returned", method(batch))
    if points.ndim == 4 and points.shape[2] > 1:
        raise ValueError(
            f"this robot has {points.shape[2]} tips, and a path or inverse kinematics is for one; "
            "load it with that tip alone, or give joint positions"
        )
    return np.ascontiguousarray(points.reshape(*q.shape[:-1], points.shape[-1]))


def _are_poses(targets: Array) -> bool:
    return targets.shape[-1] == _POSE_WIDTH


def _locate(kinematics: Any, q: Array, like: Array) -> Array:
    return poses(kinematics, q) if _are_poses(like) else tips(kinematics, q)


def difference(reached: Array, targets: Array) -> Array:
    """How far positions (..., d) or poses (..., 6) are from their targets, in m.

    For poses it is p - p*, then `LEVER` times the rotation vector of R R*^T, in the root's frame.
    """
    if not _are_poses(targets):
        return reached - targets
    x, y, z, w = np.moveaxis(reached[..., 3:], -1, 0)
    a, b, c, d = np.moveaxis(targets[..., 3:], -1, 0)
    # The quaternion product with the target's conjugate. Neither's length matters below.
    cosine = w * d + x * a + y * b + z * c
    axis = (
        x * d - w * a - y * c + z * b,
        y * d - w * b - z * a + x * c,
        z * d - w * c - x * b + y * a,
    )
    sine = np.sqrt(sum(part * part for part in axis))
    scale = np.copysign(2 * LEVER * np.arctan2(sine, np.abs(cosine)) / (sine + 1e-300), cosine)
    turn = np.stack([scale * part for part in axis], axis=-1)
    return np.concatenate([reached[..., :3] - targets[..., :3], turn], axis=-1)


def miss(kinematics: Any, q: Array, targets: Array) -> Array:
    """The `difference` between the tip at (..., n) joint positions and its targets."""
    return difference(_locate(kinematics, q, targets), targets)


def miss_and_jacobian(kinematics: Any, q: Array, targets: Array) -> tuple[Array, Array]:
    """The (..., d) `miss` and its (..., d, n) Jacobian, by finite differences."""
    n = q.shape[-1]
    nudged = q[..., None, :] + _NUDGE * np.eye(n + 1, n, -1)
    misses = miss(kinematics, nudged, targets[..., None, :])
    return misses[..., 0, :], (misses[..., 1:, :] - misses[..., :1, :]).swapaxes(-1, -2) / _NUDGE


class _Reacher:
    """Damped least squares toward targets, within any `joint_limits`, for (N, n) postures."""

    def __init__(self, kinematics: Any, anchor: Array) -> None:
        lower, upper = getattr(kinematics, "joint_limits", (-np.inf, np.inf))
        self._kinematics, self._anchor = kinematics, anchor
        self._lower, self._upper = np.minimum(lower, anchor), np.maximum(upper, anchor)

    def approach(self, q: Array, goal_at: Callable[[float], Array]) -> Array:
        """Postures nearest the anchor for `goal_at(1)`, from `q`, which meets `goal_at(0)`.

        The goals move in stages, so that every posture stays on the branch of `q`.
        """
        q = q.copy()
        for stage in range(1, _STAGES + _STAGES // 2 + 1):
            goals, rows = goal_at(min(stage / _STAGES, 1.0)), np.arange(len(q))
            # A posture whose step was cut short catches up before the goals move on.
            for _ in range(_CATCH_UP_STEPS):
                before = q[rows]
                q[rows] = self._step(before, goals[rows], rows, pull=0.5)
                rows = rows[np.abs(q[rows] - before).max(axis=-1) > 0.99 * _LARGEST_STEP]
                if not rows.size:
                    break
        return q

    def _step(self, q: Array, goals: Array, rows: Array, pull: float) -> Array:
        """One step, in which spare joints move this share of the way to the anchor."""
        lower, upper = self._lower[rows], self._upper[rows]
        error, jacobian = miss_and_jacobian(self._kinematics, q, goals)
        drift = pull * (self._anchor[rows] - q)
        damping = 1e-12 + 0.1 * np.square(error).sum(axis=-1)[:, None, None]
        step = _damped_step(jacobian, -error, drift, damping)
        free = ~(((q <= lower) & (step < 0)) | ((q >= upper) & (step > 0)))
        if not free.all():
            step = _damped_step(jacobian * free[:, None], -error, drift * free, damping)
        step /= np.maximum(np.abs(step).max(axis=-1, keepdims=True) / _LARGEST_STEP, 1)
        return np.clip(q + step, lower, upper)

    def settle(self, q: Array, goals: Array) -> tuple[Array, Array]:
        """Postures that meet the goals as well as they can, and the distances left."""
        q, rows = np.clip(q, self._lower, self._upper), np.arange(len(q))
        distance = np.linalg.norm(miss(self._kinematics, q, goals), axis=-1)
        for _ in range(6 * _STAGES):
            rows = rows[distance[rows] > 1e-4 * REACHED]
            if not rows.size:
                break
            before = q[rows]
            q[rows] = after = self._step(before, goals[rows], rows, pull=0.0)
            distance[rows] = np.linalg.norm(miss(self._kinematics, after, goals[rows]), axis=-1)
            rows = rows[np.abs(after - before).max(axis=-1) > 1e-10]
        return q, distance


def _damped_step(jacobian: Array, error: Array, pull: Array, damping: Array) -> Array:
    transposed = jacobian.swapaxes(-1, -2)
    normal = jacobian @ transposed + damping * np.eye(error.shape[-1])
    left = error[..., None] - jacobian @ pull[..., None]
    return pull + (transposed @ np.linalg.solve(normal, left))[..., 0]


def _reach(kinematics: Any, goals: Array, start: Array) -> tuple[Array, Array]:
    """(N, n) postures for the goals, on the branch of `start`, and the distances left."""
    origin = _locate(kinematics, start, goals)
    if _are_poses(goals):  # turn the short way round
        origin[:, 3:] *= np.copysign(1, (origin[:, 3:] * goals[:, 3:]).sum(axis=1, keepdims=True))
    reacher = _Reacher(kinematics, start)
    q = reacher.approach(start, lambda share: origin + share * (goals - origin))
    return reacher.settle(q, goals)


def _starting_guesses(kinematics: Any, near: Array) -> Iterator[Array]:
    """(N, n) `near`, then other postures: one that is singular, or cornered, can miss a target."""
    yield near
    n = near.shape[1]
    limits = getattr(kinematics, "joint_limits", (-np.inf, np.inf))
    sliding = np.array(getattr(kinematics, "joint_types", ["revolute"] * n)) == "prismatic"
    reach = np.where(sliding, 0.5, np.pi)
    lower, upper = np.clip([near - reach, near + reach], *limits)
    shares = np.random.default_rng(0).uniform(size=(_RESTARTS, n))
    for share in sorted(shares, key=lambda share: np.square(share - 0.5).sum()):
        yield lower + share * (upper - lower)


def _home(kinematics: Any) -> Array:
    if hasattr(kinematics, "home"):
        return _checks.finite_array("home", kinematics.home)
    if hasattr(kinematics, "n_joints"):
        return np.zeros(kinematics.n_joints)
    raise TypeError("inverse kinematics needs home or n_joints on the plant; or give start=")


def _allowance(targets: Array, n_joints: int) -> float:
    return _NEARLY_REACHED if _are_poses(targets) and n_joints < 6 else REACHED


def inverse_kinematics(kinematics: Any, targets: Any, near: Any = None) -> Array:
    """(..., n) joint positions within the limits, near `near`, for tip positions or poses."""
    home = _home(kinematics)
    targets = np.atleast_1d(_checks.finite("targets", _checks.real_array("targets", targets)))
    if not _are_poses(targets):
        _checks.coordinates("points", targets, tips(kinematics, home).shape[-1])
    elif not targets[..., 3:].any(axis=-1).all():
        raise ValueError("a pose's quaternion (x y z w) must not be zero")
    goals = np.clip(targets.reshape(-1, targets.shape[-1]), -1e6, 1e6)
    near = home if near is None else _checks.finite_array("near", near)
    near = _checks.broadcast("near", near, (*targets.shape[:-1], len(home)))
    q, distance = np.empty((len(goals), len(home))), np.full(len(goals), np.inf)
    allowance = _allowance(targets, len(home))
    for guess in _starting_guesses(kinematics, near.reshape(q.shape)):
        missed = np.flatnonzero(~(distance <= allowance))
        if not missed.size:
            break
        q[missed], left = _reach(kinematics, goals[missed], guess[missed])
        distance[missed] = np.fmin(left, distance[missed])
    require_reached(targets, distance.reshape(targets.shape[:-1]), allowance)
    return q.reshape(near.shape)


def require_reached(targets: Array, distance: Array, allowance: float = REACHED) -> None:
    missed = ~(distance <= allowance)
    if missed.any():
        index = tuple(int(i) for i in np.argwhere(missed)[0])
        nearest = float(distance[index])
        why = f"within its joint limits the tip can reach no nearer than {nearest:.3g} m"
        raise unreachable(targets, index, nearest, why)


def unreachable(targets: Array, index: tuple[int, ...], distance: float, why: str) -> ValueError:
    """The error for one of these points or poses, which the tip misses by `distance`."""
    kind, advice = "point", "check the units and the path's position"
    if _are_poses(targets):
        kind, advice = "pose", f"{advice}, and that quaternions are x y z w"
    target = targets[index]
    message = f"unreachable {kind} {target.round(4).tolist()} at index {index}: {why}; {advice}"
    return UnreachableError(message, tuple(target.tolist()), index, distance)


def _follow(kinematics: Any, paths: Array, start: Array) -> tuple[Array, Array]:
    """Joint paths and the distances left: solved at knots, then interpolated and polished."""
    from scipy.interpolate import CubicSpline

    (batch, rows, width), n = paths.shape, start.shape[1]
    stride = np.clip((rows - 1) / _STAGES, 1, _WIDEST_STRIDE)
    knots = np.rint(np.linspace(0, rows - 1, int(np.ceil((rows - 1) / stride)) + 1)).astype(int)
    coarse = np.repeat(start[:, None], len(knots), axis=1)
    for first in range(0, len(knots) - 1, _STAGES):
        window = paths[:, knots[first : first + _STAGES + 1]]
        coarse[:, first + 1 : first + _STAGES + 1] = _walk(
            kinematics, window, coarse[:, first], start
        )
    q = CubicSpline(knots, coarse, axis=1)(np.arange(rows)).reshape(-1, n)
    reacher = _Reacher(kinematics, np.repeat(start, rows, axis=0))
    q, distance = reacher.settle(q, paths.reshape(-1, width))
    q, distance = q.reshape(batch, rows, n), distance.reshape(batch, rows)
    q[:, 0] = start
    return q, distance


def _walk(kinematics: Any, window: Array, posture: Array, anchor: Array) -> Array:
    """Postures for all but the first of a few targets, each led there along those before it."""
    batch, count, width = window[:, 1:].shape
    places = np.arange(1, count + 1)
    reacher = _Reacher(kinematics, np.repeat(anchor, count, axis=0))
    q = reacher.approach(
        np.repeat(posture, count, axis=0),
        lambda share: window[:, np.rint(share * places).astype(int)].reshape(-1, width),
    )
    return reacher.settle(q, window[:, 1:].reshape(-1, width))[0].reshape(batch, count, -1)


def _jumps(q: Array, paths: Array) -> Array:
    """(B, T): where the joints leap to another branch, or whirl past a singularity."""
    leap = np.abs(np.diff(q, axis=1)).max(axis=2)
    travel = np.linalg.norm(difference(paths[:, 1:], paths[:, :-1]), axis=2)
    return leap > np.maximum(_JUMP, 100 * travel)


def joint_path(kinematics: Any, paths: Array, start: Array) -> Array:
    """(B, T + 1, n) joint positions along (B, T + 1, d) positions or poses, from (B, n) starts.

    A redundant arm stays nearest its start.
    """
    if hasattr(kinematics, "joint_path") and not _are_poses(paths):
        return kinematics.joint_path(paths, start)
    q, distance = _follow(kinematics, paths, start)
    require_reached(paths, distance, _allowance(paths, start.shape[1]))
    if _are_poses(paths):
        for task, step in np.argwhere(_jumps(q, paths)):
            raise InputError(
                None,
                f"the joints would have to jump at index ({task}, {step + 1}), where the pose path "
                "meets a singularity or a joint limit",
                "move the path, or give another {start}",
            )
    return q


def start_for_poses(kinematics: Any, paths: Array) -> Array:
    """(B, n) starts, near home, from which the whole of each pose path can be followed.

    An arm meets a pose in several ways, and some lead into a limit or a singularity. Where all
    do, the first is returned, so that `joint_path` names the place.
    """
    first = inverse_kinematics(kinematics, paths[:, 0])
    starts, pending = first.copy(), np.ones(len(paths), bool)
    allowance = _allowance(paths, first.shape[1])
    for guess in _starting_guesses(kinematics, first):
        rows = np.flatnonzero(pending)
        if not rows.size:
            break
        start, distance = _reach(kinematics, paths[rows, 0], guess[rows])
        rows, start = rows[distance <= allowance], start[distance <= allowance]
        if rows.size:
            q, distance = _follow(kinematics, paths[rows], start)
            good = (distance <= allowance).all(axis=1) & ~_jumps(q, paths[rows]).any(axis=1)
            starts[rows[good]], pending[rows[good]] = start[good], False
    return starts
