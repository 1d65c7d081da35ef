"""How stiff a spring RK4 can integrate on an arm, judged from its inertia at sample postures."""

from __future__ import annotations

from collections.abc import Iterator
from typing import TYPE_CHECKING

import numpy as np

from gar._checks import Array
from gar.plants.rigid.parameters import by_rollout

if TYPE_CHECKING:
    from gar.plants.rigid.batched import BatchedArm

STOP_STEP = 0.0025  # s, the longest RK4 step of an arm with stops
# A stop's natural frequency and damping rate, at most, times that step. RK4 fails at 2.8, and a
# stop may push with four times its spring's force, which doubles the frequency.
_STOP_FREQUENCY = 1.1
_STOP_DAMPING = 2.5
_SPRING_TURN = 0.5  # rad of a tip spring's oscillation in one RK4 step, which then errs by 0.03%
_MATRICES = 16_384  # that are sampled at a time


def _parts(arm: BatchedArm, postures: Array) -> Iterator[tuple[BatchedArm, Array]]:
    """Some of the rollouts at a time, each with its (R, postures, n, n) mass matrices."""
    rows = _MATRICES // len(postures)
    for first in range(0, arm.batch_size or 1, rows):
        part = arm.select(slice(first, first + rows))
        yield part, part._evaluate("mass_matrix", {"q": postures[None]}, (arm.n_joints,) * 2)


def safe_inertia(arm: BatchedArm, postures: Array, damping_time: float = 0.0) -> Array:
    """(R, n) inertias whose diagonal matrix is nowhere more than the mass matrix.

    A gain that is safe for each of them alone is then safe for all joints together. Damping
    counts as the inertia that it would be over `damping_time`.
    """
    rows = []
    for part, mass in _parts(arm, postures):
        if damping_time:
            damping = by_rollout(vars(part)["damping"], 1)[:, None, None]
            mass = mass + damping_time * damping * np.eye(arm.n_joints)
        mobility = np.linalg.inv(mass)
        lightest = 1 / mobility.diagonal(0, 2, 3).max(axis=1)  # with the other joints free
        root = np.sqrt(lightest)[:, None, None]
        coupling = np.linalg.eigvalsh(root.swapaxes(2, 3) * mobility * root).max(axis=(1, 2))
        rows.append(lightest / coupling[:, None])
    return np.concatenate(rows)


def stops(arm: BatchedArm, postures: Array, limits: Array) -> Array:
    """(R, n, 4): each joint's `Stop`, as in _core/stops.pxd."""
    # In steps, so that a small change of mass leaves the stops alone, as its gradient assumes.
    inertia = 2 ** (np.floor(16 * np.log2(safe_inertia(arm, postures)) + 0.37) / 16)
    spring = inertia * (_STOP_FREQUENCY / STOP_STEP) ** 2
    damper = inertia * _STOP_DAMPING / STOP_STEP
    return np.stack(np.broadcast_arrays(*limits, spring, damper), axis=-1)


def step_for_spring(arm: BatchedArm, postures: Array) -> Array:
    """(R,) longest steps for the spring on the tip."""
    rows = []
    for part, mass in _parts(arm, postures):
        assert part.stiffness is not None
        jacobian = part.jacobian(postures[None])
        jacobian = jacobian[:, :, 0] if arm._tip_axes else jacobian
        mobility = jacobian @ np.linalg.solve(mass, jacobian.swapaxes(2, 3))
        squares = mobility @ by_rollout(part.stiffness, 2)[:, None]
        rows.append(np.linalg.norm(squares, axis=(2, 3)).max(axis=1))  # bounds its eigenvalues
    return _SPRING_TURN / np.sqrt(np.concatenate(rows) + 1e-30)
