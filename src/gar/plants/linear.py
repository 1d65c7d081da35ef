"""Linear plants."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np

from gar import _checks
from gar._checks import Array
from gar.plants.protocol import blank_after, checked_rollout_arguments

if TYPE_CHECKING:
    from numpy.typing import ArrayLike


class LinearPlant:
    """``mass q'' + damping q' + stiffness q = force``, integrated exactly for held forces.

    Parameters
    ----------
    mass : (n, n) or (n,) array
        The matrix or its diagonal (kg).
    damping, stiffness : float, (n,) or (n, n) array
        In N s/m and N/m.

    Examples
    --------
    >>> plant = LinearPlant(mass=[2.0])
    >>> plant.rollout([0.0], np.ones((10, 1)), 0.1)[-1].round(6)
    array([0.25])
    """

    thread_safe = simulated = repeatable = True
    gravity = "none"

    def __init__(
        self, mass: ArrayLike, damping: ArrayLike = 0.0, stiffness: ArrayLike = 0.0
    ) -> None:
        n = self.n_joints = _checks.count(
            "the size of mass", len(np.atleast_1d(_checks.real_array("mass", mass))), most=1000
        )
        self.joint_types = ("prismatic",) * n
        self.mass = _matrix("mass", mass, n)
        self.damping = _matrix("damping", damping, n)
        self.stiffness = _matrix("stiffness", stiffness, n)
        if np.linalg.matrix_rank(self.mass) < n:
            raise ValueError("mass must be invertible")

    def transition(self, dt: float) -> Array:
        """The (2n, 3n) matrix that maps [q, v, force] to the next [q, v].

        Parameters
        ----------
        dt : float
            The time for which the force is held (s).
        """
        from scipy.linalg import expm

        n = self.n_joints
        rates = np.eye(3 * n, k=n)
        rates[n : 2 * n] = np.linalg.solve(
            self.mass, np.hstack([-self.stiffness, -self.damping, np.eye(n)])
        )
        return expm(rates * dt)[: 2 * n]

    def rollout(
        self, q0: ArrayLike, torques: ArrayLike, dt: float, *, v0: ArrayLike | None = None
    ) -> Array:
        """(B, T + 1, n) positions, or (T + 1, n) if no input is a batch.

        Parameters
        ----------
        q0, v0 : (B, n) or (n,) arrays
            Starting positions and velocities (default: rest).
        torques : (B, T, n) or (T, n) array
            The forces (N).
        dt : float
            The time for which each is held (s).
        """
        n = self.n_joints
        q0, forces, dt, v0, batched = checked_rollout_arguments(n, q0, torques, dt, v0)
        batch, steps, _ = forces.shape
        states = np.zeros((steps + 1, batch, 3 * n))
        states[0, :, :n] = q0
        states[0, :, n : 2 * n] = 0 if v0 is None else v0
        states[:-1, :, 2 * n :] = forces.swapaxes(0, 1)
        with np.errstate(all="ignore"):
            step = self.transition(dt)
            for t in range(steps):
                # Unlike BLAS, einsum rounds a row the same way in any batch.
                np.einsum("ij,bj->bi", step, states[t], out=states[t + 1, :, : 2 * n])
        q = np.ascontiguousarray(states[:, :, :n].swapaxes(0, 1))
        q = blank_after(q, ~np.isfinite(q).all(axis=2))
        return q if batched else q[0]


def _matrix(name: str, value: ArrayLike, n: int) -> Array:
    array = _checks.finite_array(name, value)
    if array.ndim < 2:
        array = np.diag(_checks.broadcast(name, array, (n,)))
    if array.shape != (n, n):
        raise ValueError(f"{name} must have shape {(n, n)}, got {array.shape}")
    return _checks.frozen(array)
