"""What is believed of a robot's parameters before its log is read.

A body is physically possible if its 4 x 4 pseudo-inertia J, the integral of [r 1]' [r 1] dm, is
positive definite (Wensing, Kim and Slotine 2018). Each unknown here is such a matrix, or a positive
number, and has the penalty ``trace(inverse(S) J) - weight * log det J``. That is convex, least at
``weight * S``, and infinite where J stops being possible (Lee, Wensing and Park 2020).

Each link has two matrices. One is the file's body, held as firmly as the log bears out. The other
is what the file may have left out, such as a tool or a motor, and is expected to be nothing.
"""

from __future__ import annotations

import dataclasses
from typing import TYPE_CHECKING

import numpy as np
from scipy import linalg

from gar._checks import Array
from gar.plants.rigid.links import Body, translation

if TYPE_CHECKING:
    from gar.plants.rigid.robot import Robot

FILE_WEIGHTS = (0.1, 1.0, 10.0)  # at the last, a file's masses are trusted to about 30%
_FAINT = 1e-4  # the weight of what is expected to be nothing
_OMITTED = 0.05  # the mass that a link may lack, as a share of its own and of the mean link's


def _basis() -> Array:
    """(10, 4, 4): the pseudo-inertia of each of a link's parameters."""
    basis = np.zeros((10, 4, 4))
    basis[0, 3, 3] = 1
    for i in range(3):
        basis[1 + i, i, 3] = basis[1 + i, 3, i] = 1
    for k, (i, j) in enumerate(np.transpose(np.tril_indices(3)).tolist(), 4):
        basis[k, :3, :3] = (i == j) * np.eye(3) / 2
        basis[k, i, j] = basis[k, j, i] = basis[k, i, j] - 1
    return basis


_BASIS = _basis()


def _matrices(parameters: Array) -> Array:
    return np.tensordot(parameters.reshape(-1, 10), _BASIS, 1)


def _bodies(masses: Array, centres: Array, spreads: Array) -> Array:
    """(links, 10) parameters, from the second moments of mass about each centre."""
    inertias = np.trace(spreads, axis1=1, axis2=2)[:, None, None] * np.eye(3) - spreads
    return Body(masses, inertia=inertias).placed(translation(centres)).parameters()


@dataclasses.dataclass(frozen=True)
class Prior:
    """Over the file's bodies, the omitted ones, then the scalars, all end to end."""

    scales: Array  # S, as such parameters
    body_weights: Array
    scalar_weights: Array

    @classmethod
    def of(cls, robot: Robot, sizes: Array, file_weight: float) -> Prior:
        """`sizes` are values of the armatures, dampings and frictions that would be large."""
        masses, centres, inertias = robot.masses, robot.centres, robot.inertias
        tip, carriers = robot._tip_frames[:, :3, 3], list(robot._structure.tips)
        lengths = np.linalg.norm([*robot.origins[1:], *centres, *tip], axis=1)
        size, mean = np.sqrt(np.mean(lengths**2)) or 0.1, masses.mean() or 1.0
        # A file may hold bodies that are impossible, or on the edge of it.
        masses = np.where(masses > 0, masses, 1e-6 * mean)
        spreads = np.trace(inertias, axis1=1, axis2=2)[:, None, None] * np.eye(3) / 2 - inertias
        values, axes = np.linalg.eigh(spreads)
        values = np.maximum(values, masses[:, None] * (2e-3 * size) ** 2)
        stated = _bodies(masses, centres, axes * values[:, None] @ axes.swapaxes(1, 2))

        omitted, places = _OMITTED * (masses + mean), centres.copy()
        omitted[carriers], places[carriers] = mean / 2, tip
        extra = _bodies(omitted, places, omitted[:, None, None] * size**2 / 4 * np.eye(3))
        scalars = np.hstack([robot.armature, robot.damping, robot.friction, robot.payload])
        sizes = np.maximum(np.append(sizes, mean), scalars)
        return cls(
            np.concatenate([stated.ravel() / file_weight, extra.ravel(), sizes]),
            np.repeat([file_weight, _FAINT], len(masses)),
            np.maximum(scalars / sizes, _FAINT),
        )

    @property
    def _split(self) -> int:
        return 10 * len(self.body_weights)

    def weights(self, least: float = 0.0) -> Array:
        return np.maximum(np.append(np.repeat(self.body_weights, 10), self.scalar_weights), least)

    def merged(self, unknowns: Array) -> Array:
        """(..., parameters) of the robot, with each link's two bodies as one."""
        half = self._split // 2
        stated, extra, scalars = np.split(unknowns, [half, 2 * half], axis=-1)
        return np.concatenate([stated + extra, scalars], axis=-1)

    def penalty(self, unknowns: Array, least: float) -> float:
        """With every weight raised to `least`."""
        k, weights = self._split, self.weights(least)
        matrices, scalars = _matrices(unknowns[:k]), unknowns[k:]
        try:
            roots = np.linalg.cholesky(matrices).diagonal(0, 1, 2)
        except np.linalg.LinAlgError:
            return np.inf
        if scalars.min() <= 0:
            return np.inf
        linear = np.vdot(np.linalg.inv(_matrices(self.scales[:k])), matrices)
        logs = 2 * weights[:k:10] @ np.log(roots).sum(axis=1) + weights[k:] @ np.log(scalars)
        return float(linear + np.sum(scalars / self.scales[k:]) - logs)

    def slope_and_root(self, unknowns: Array, least: float) -> tuple[Array, Array]:
        """The penalty's gradient, and a matrix R for which R R' is the inverse of its Hessian."""
        k, weights = self._split, self.weights(least)
        matrices, scalars = _matrices(unknowns[:k]), unknowns[k:]
        inverses = np.linalg.inv(_matrices(self.scales[:k]))
        inverses -= weights[:k:10, None, None] * np.linalg.inv(matrices)
        slope = np.einsum("bij,kij->bk", inverses, _BASIS).ravel()
        # With J = L L', the changes L E L' are orthonormal in the Hessian for orthonormal E.
        lower = np.linalg.cholesky(matrices)[:, None]
        changes = (lower @ _ORTHONORMAL @ lower.swapaxes(2, 3)).reshape(-1, 10, 16) @ _FROM_MATRIX
        root = linalg.block_diag(*changes.swapaxes(1, 2), np.diag(scalars)) / np.sqrt(weights)
        return np.append(slope, 1 / self.scales[k:] - weights[k:] / scalars), root


_FROM_MATRIX = np.linalg.pinv(_BASIS.reshape(10, 16))
_ORTHONORMAL = np.linalg.qr(_BASIS.reshape(10, 16).T)[0].T.reshape(10, 4, 4)
