"""A robot's masses, inertias and friction, from a log of its torques and positions."""

from __future__ import annotations

import dataclasses
from typing import TYPE_CHECKING, Any

import numpy as np

from gar import _checks, _parallel
from gar._checks import Array
from gar.plants.rigid.links import Body, translation
from gar.plants.rigid.robot import Robot

if TYPE_CHECKING:
    from numpy.typing import ArrayLike

    from gar.plants.rigid.identification.prior import Prior

_FEWEST_STEPS = 100
_HELD_OUT = (0.6, 0.8)  # as shares of each log's movement


@dataclasses.dataclass(frozen=True)
class Identification:
    """How well a log determined a robot.

    Attributes
    ----------
    error, error_before : (n,) arrays
        Each joint's RMS torque error on a held-out fifth of the log, over the torque's standard
        deviation: of a fit to the rest, and of the robot that was given.
    held_out : (logs, 2) array
        When that part of each log begins and ends (s).
    band : float
        The frequency up to which the log was used (Hz).
    determined, determinable : int
        How many combinations of the parameters this log fixed, and how many any log could.
    undetermined : tuple of str
        Parameters that affect the torques, but on which this log says nothing. They stay near the
        given values.
    """

    error: Array
    error_before: Array
    held_out: Array
    band: float
    determined: int
    determinable: int
    undetermined: tuple[str, ...]


def identify(robot: Robot, commands: ArrayLike, positions: ArrayLike, dt: float) -> Robot:
    """The robot with the masses, inertias, armature, friction and payload that fit a raw log.

    Every link is physically possible, and stays near its given values where the log says nothing.
    Torques show only some combinations of the links' parameters, so trust the torques that the
    result predicts more than any one mass. Its `identification` says how well it fits.

    Parameters
    ----------
    robot : Robot
        Its geometry and gravity are taken as exact.
    commands : (T, n) array, or a sequence of them
        The joint torques, with any controller's, each held for a step (N m or N). One more row is
        taken as torques that were measured at the same moments as the positions.
    positions : (T + 1, n) array, or a sequence of them
        As measured, with no filtering (rad or m).
    dt : float
        The time step (s).

    Returns
    -------
    Robot
    """
    from gar.plants.rigid.identification import equations, fitting
    from gar.plants.rigid.identification.prior import FILE_WEIGHTS, Prior

    if not isinstance(robot, Robot):
        raise TypeError(f"identify needs a Robot, got {type(robot).__name__}")
    if robot.batch_size:
        raise ValueError("identify needs one robot, not a batch; choose it with select()")
    dt, logs = _checks.time_step(dt), _logs(robot, commands, positions)
    bare = robot.replace(stops=False, friction=0.0, payload=0.0)
    with _parallel.single_threaded_blas():
        band, noise = equations.usable_band([q for _, q in logs], dt)
        parts = [equations.equations(bare, u, q, dt, band, noise) for u, q in logs]
        tests = [_held_out(part.activity) for part in parts]
        columns, torques, logged = (np.concatenate([x[i] for x in parts]) for i in range(3))
        tested, spread = np.concatenate(tests), logged.std(axis=0) + 1e-12
        states = _lively_states(robot)
        lively = equations.columns_at(bare, *states, np.sign(states[1]))[0]
        large = _large_drives(robot, columns, logged, lively)
        priors = [Prior.of(robot, large, weight) for weight in FILE_WEIGHTS]

        def error(parameters: Array) -> Array:
            gaps = columns[tested] @ parameters - torques[tested]
            return np.sqrt(np.mean(gaps**2, axis=0)) / spread

        rest, whole = (fitting.fit(columns[k], torques[k], priors) for k in (~tested, slice(None)))
        given = np.hstack([robot.link_parameters, *(getattr(robot, k) for k in equations.SCALARS)])
        report = Identification(
            error(rest.parameters),
            error(given),
            np.array([part.times[test][[0, -1]] for part, test in zip(parts, tests, strict=True)]),
            band,
            *_coverage(robot, priors[-1], whole.information, lively),
        )
    found = _with_parameters(robot, whole.parameters)
    found._set(identification=report)
    return found


def _logs(robot: Robot, commands: Any, positions: Any) -> list[tuple[Array, Array]]:
    several = isinstance(positions, list | tuple) and any(np.ndim(x) == 2 for x in positions[:1])
    several = several or getattr(positions, "ndim", 0) == 3
    if several and (not hasattr(commands, "__len__") or len(commands) != len(positions)):
        raise ValueError(f"there are {len(positions)} logs of positions; give commands for each")
    logs, n = [], robot.n_joints
    turning = np.array(robot.joint_types) == "revolute"
    for u, q in zip(commands, positions, strict=True) if several else [(commands, positions)]:
        u, q = _checks.finite_array("commands", u), _checks.finite_array("positions", q)
        if u.shape[1:] != (n,) or q.shape not in ((len(u) + 1, n), u.shape):
            raise ValueError(
                f"for the joints {', '.join(robot.joint_names)}, commands must have shape (T, {n}) "
                f"and positions (T + 1, {n}); got {u.shape} and {q.shape}"
            )
        if len(u) < _FEWEST_STEPS:
            raise ValueError(f"a log has {len(u)} steps; identification needs {_FEWEST_STEPS}")
        q = np.where(turning, np.unwrap(q, axis=0), q)
        logs.append((u if len(u) < len(q) else (u[1:] + u[:-1]) / 2, q))
    if not any(np.ptp(q, axis=0).any() for _, q in logs):
        raise ValueError("no joint moves in the log, so it shows nothing of the robot")
    return logs


def _held_out(activity: Array) -> Array:
    """Which rows are tested. Idle parts would test nothing."""
    total = np.cumsum(activity)
    first, last = np.searchsorted(total, np.multiply(_HELD_OUT, total[-1]))
    return (np.arange(len(total)) >= first) & (np.arange(len(total)) <= last)


def _lively_states(robot: Robot) -> tuple[Array, Array, Array]:
    q = robot._postures(60)
    v, a = np.random.default_rng(1).normal(size=(2, *q.shape))
    return q, v, 3 * a


def _large_drives(robot: Robot, columns: Array, torques: Array, lively: Array) -> Array:
    """Each armature, damping and friction that would alone give its joint's torques.

    A joint that hardly moved is judged as if it had, or any value would seem plausible.
    """
    first, n = 10 * len(robot.link_names), robot.n_joints
    seen, usual = (
        np.sqrt(np.mean(x[:, :, first:-1] ** 2, axis=0).sum(axis=0)) for x in (columns, lively)
    )
    size = np.sqrt(np.mean(torques**2, axis=0))
    size = np.tile(size + 1e-3 * size.max() + 1e-12, 3)
    return size / np.maximum(seen, 0.1 * usual[: 3 * n])


def _coverage(
    robot: Robot, prior: Prior, information: Array, lively: Array
) -> tuple[int, int, tuple[str, ...]]:
    """What the log says more about than the prior does, beside what any log could."""
    weights = prior.weights(1.0)
    root = prior.merged(prior.slope_and_root(prior.scales * weights, 1.0)[1].T).T
    lively = lively.reshape(-1, lively.shape[2])
    possible = np.linalg.svd(lively @ root, compute_uv=False)
    determinable = int((possible > 1e-9 * possible[0]).sum())
    determined = int((np.linalg.svd(information @ root, compute_uv=False) > 1).sum())
    doubt = np.linalg.norm(root, axis=1)
    effect, seen = (np.linalg.norm(x, axis=0) * doubt for x in (lively, information))
    kinds = ["mass", *["centre"] * 3, *["inertia"] * 6]
    names = [f"{kind} of {link}" for link in robot.link_names for kind in kinds]
    names += [f"{x} of {j}" for x in ("armature", "damping", "friction") for j in robot.joint_names]
    missed = (effect > 1e-9 * effect.max()) & (seen < 1)
    undetermined = tuple(dict.fromkeys(np.array([*names, "payload"])[missed].tolist()))
    return min(determined, determinable), determinable, undetermined


def _with_parameters(robot: Robot, parameters: Array) -> Robot:
    links, n = len(robot.link_names), robot.n_joints
    each, drives = parameters[: 10 * links].reshape(links, 10), parameters[10 * links : -1]
    inertias = each[:, 4:][:, [[0, 1, 3], [1, 2, 4], [3, 4, 5]]]
    centres = each[:, 1:4] / each[:, :1]
    central = Body(each[:, 0], each[:, 1:4], inertias).placed(translation(-centres))
    return robot.replace(
        masses=each[:, 0],
        centres=centres,
        inertias=central.inertia,
        armature=drives[:n],
        damping=drives[n : 2 * n],
        friction=drives[2 * n :],
        payload=parameters[-1],
    )
