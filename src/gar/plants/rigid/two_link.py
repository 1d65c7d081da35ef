"""The planar two-link arm of Li and Todorov (2004)."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np

from gar import _checks
from gar._checks import Array
from gar.plants.rigid.simulated import SimulatedArm

if TYPE_CHECKING:
    from numpy.typing import ArrayLike


class TwoLinkArm(SimulatedArm):
    """A shoulder and an elbow in a horizontal plane: ``M(q) q'' + C(q, q') + B q' = torque``.

    Parameters
    ----------
    payload : float or (B,) array
        Point mass at the tip (kg), for all rollouts or for each.
    lengths, masses : pairs
        Of the upper arm and the forearm (m, kg).
    centres : pair
        Distance from each joint to its link's centre of mass (m).
    inertias : pair
        Of each link about its joint (kg m^2).
    damping : float or (2, 2) array
        The viscous friction B (N m s/rad).

    Examples
    --------
    >>> arm = TwoLinkArm()
    >>> q = arm.rollout([0.0, 1.0], np.zeros((100, 2)), 0.007)
    >>> q.shape, arm.tip(q).shape
    ((101, 2), (101, 2))
    """

    joint_names = ("shoulder", "elbow")
    joint_types = ("revolute", "revolute")
    gravity = "none"
    home = _checks.frozen(np.array([np.pi / 4, np.pi / 2]))
    dt = 0.007

    lengths: Array
    masses: Array
    centres: Array
    inertias: Array

    def __init__(
        self,
        payload: ArrayLike = 0.0,
        *,
        lengths: ArrayLike = (0.30, 0.33),
        masses: ArrayLike = (1.4, 1.0),
        centres: ArrayLike = (0.11, 0.16),
        inertias: ArrayLike = (0.025, 0.045),
        damping: ArrayLike = ((0.05, 0.025), (0.025, 0.05)),
    ) -> None:
        friction = _checks.finite_array("damping", damping)
        if friction.ndim < 2:
            friction = np.diag(_checks.per_joint("damping", friction, 2))
        self._set(
            lengths=_checks.per_joint("lengths", lengths, 2),
            masses=_checks.per_joint("masses", masses, 2),
            centres=_checks.per_joint("centres", centres, 2),
            inertias=_checks.per_joint("inertias", inertias, 2),
            damping=_checks.frozen(_checks.broadcast("damping", friction, (2, 2))),
        )
        l1, l2 = (_checks.positive("lengths", length) for length in self.lengths)
        upper = self.inertias[0] + self.masses[1] * l1**2
        coupling = self.masses[1] * l1 * self.centres[1]
        if not upper * self.inertias[1] > coupling**2:
            raise ValueError(
                "these inertias make the mass matrix singular: each is about its joint, so it "
                "must exceed mass * centre**2"
            )
        constants = [upper, coupling, self.inertias[1], l1, l2, *self.damping.flat]
        self._set(_constants=np.array(constants))
        self._set_payload(payload)

    def joint_positions(self, q: ArrayLike) -> Array:
        """The (..., 3, 2) positions of the shoulder, elbow and tip (m), for drawing."""
        angles = np.cumsum(_checks.coordinates("q", q, 2), axis=-1)
        with np.errstate(invalid="ignore"):
            links = np.stack([np.cos(angles), np.sin(angles)], axis=-1) * self.lengths[:, None]
        return np.cumsum(np.insert(links, 0, 0, axis=-2), axis=-2)

    def tip(self, q: ArrayLike) -> Array:
        """The (..., 2) position of the tip (m)."""
        return self._tip(_checks.coordinates("q", q, 2), self._constants, 2)

    def inverse_kinematics(self, points: ArrayLike) -> Array:
        """The (..., 2) joint angles, with the elbow positive, that put the tip at `points`."""
        points = _checks.finite("points", _checks.coordinates("points", points, 2))
        x, y = points[..., 0], points[..., 1]
        l1, l2 = self.lengths
        with np.errstate(over="ignore"):
            cosine = (x * x + y * y - (l1**2 + l2**2)) / (2 * l1 * l2)
        outside = np.abs(cosine) > 1 + 1e-12
        if outside.any():
            index = tuple(int(i) for i in np.argwhere(outside)[0])
            raise ValueError(
                f"unreachable point {points[index].round(4).tolist()} at index {index}: it is "
                f"{np.hypot(*points[index]):.4g} m from the shoulder, and the arm can reach from "
                f"{abs(l1 - l2):.4g} to {l1 + l2:.4g} m; check the units and the path's position"
            )
        cosine = np.clip(cosine, -1, 1)
        along, across = l1 + l2 * cosine, l2 * np.sqrt(1 - cosine**2)
        shoulder = np.arctan2(y * along - x * across, x * along + y * across)
        return np.stack([shoulder, np.arccos(cosine)], axis=-1)

    def joint_path(self, paths: Array, start: Array) -> Array:
        """Continuous (B, T + 1, 2) angles along tip paths, on the branch of each start."""
        q = self.inverse_kinematics(paths)
        flipped = np.sin(start[:, 1]) < 0
        if flipped.any():
            direction = np.arctan2(paths[flipped, :, 1], paths[flipped, :, 0])
            q[flipped, :, 0] = 2 * direction - q[flipped, :, 0]
            q[flipped, :, 1] *= -1
        q[:, 0] = start
        q[:, 1:] -= 2 * np.pi * np.cumsum(np.rint(np.diff(q, axis=1) / (2 * np.pi)), axis=1)
        return q

    def __repr__(self) -> str:
        return f"<TwoLinkArm: links of {self.lengths.tolist()} m, payload {self.payload} kg>"
