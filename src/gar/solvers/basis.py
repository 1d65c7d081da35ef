"""The span of a library at a task's timing, in coordinates that make steps cheap."""

from __future__ import annotations

import dataclasses

import numpy as np

from gar import _core
from gar._checks import Array
from gar.library import Library
from gar.solvers.identification import Fit, identify, well_conditioned

_RANK_CUTOFF = 1e-7
_MOST_SPLINES = 1200


@dataclasses.dataclass(frozen=True)
class Basis:
    """R torque sequences that are orthonormal, and whose responses are orthogonal.

    The response used here is that of a free mass with the plant's mean inertia. It is the same for
    every task, so projecting onto the span in the *position* error is one matrix product.
    """

    sequences: Array  # (R, T * n) held torques, of unit mean square in units of the torque scale
    knots: Array  # (T, n, R): the same as knot torques
    analysis: Array  # (T * n, R): knot torques to the coordinates with the nearest response
    gains: Array  # (R,): the RMS response of each sequence
    mobility: Array  # (n, n): of the free mass, per step squared
    to_coefficients: Array  # (R, K)
    primitives: Array  # (K, R): each primitive's coordinates

    @classmethod
    def of(cls, library: Library, steps: int, dt: float, teaching: bool) -> Basis:
        build = _from_splines if teaching else _from_library
        return library.derived(
            ("basis", steps, dt, teaching), lambda: build(library, identify(library), steps, dt)
        )

    def shortfall(self, knot_torques: Array, coordinates: Array) -> Array:
        """The mean squared response of what the span leaves of each (T, n) sequence."""
        reached = coordinates[:, 0] * self.gains
        whole = _core.response.drift_power(knot_torques, self.mobility)
        return whole - np.einsum("br,br->b", reached, reached)


def _from_library(library: Library, fit: Fit, steps: int, dt: float) -> Basis:
    parts, mixing = [], []
    for group in library.groups():
        torques = group.stack("torques")
        if fit.holds:
            torques -= fit.model.holding(group.stack("movement"))
        # The rank is found at the stored length, so a longer task adds little work.
        left, sizes, right = _ranked_svd((torques / fit.torque_scale).reshape(len(torques), -1))
        shapes = (sizes[:, None] * right).reshape(len(sizes), *torques.shape[1:])
        parts.append(group.retime(shapes, steps, dt))
        mixing.append(np.zeros((len(library), len(sizes))))
        mixing[-1][group.indices] = left
    return _diagonalise(np.concatenate(parts), np.hstack(mixing), fit, dt)


def _from_splines(library: Library, fit: Fit, steps: int, dt: float) -> Basis:
    """Quadratic B-splines for each joint: as many as can tell a movement from noise."""
    n = library.n_joints
    pieces = max(1, min(steps // 2, _MOST_SPLINES // n))
    distance = np.abs(
        (np.arange(steps) + 0.5) * pieces / steps - np.arange(-1, pieces + 1)[:, None] - 0.5
    )
    bumps = np.where(distance < 0.5, 0.75 - distance**2, 0.5 * np.maximum(1.5 - distance, 0) ** 2)
    shapes = np.einsum("kt,ij->kitj", bumps, np.eye(n)).reshape(-1, steps, n)
    return _diagonalise(shapes, np.eye(len(shapes)), fit, dt)


def _ranked_svd(matrix: Array) -> tuple[Array, Array, Array]:
    left, sizes, right = np.linalg.svd(matrix, full_matrices=False)
    rank = max(1, int(np.sum(sizes > _RANK_CUTOFF * sizes[0])))
    return left[:, :rank], np.maximum(sizes[:rank], 1e-100), right[:rank]


def mean_inertia(fit: Fit, dt: float) -> Array:
    """An invertible (n, n) mass, to which damping adds so that a massless plant has one too."""
    return well_conditioned(fit.impedance[2] + 0.5 * dt * fit.impedance[1], fit.torque_scale)


def _diagonalise(shapes: Array, mixing: Array, fit: Fit, dt: float) -> Basis:
    """`mixing @ shapes` are the primitives, in units of the torque scale."""
    _, steps, n = shapes.shape
    root = np.sqrt(steps * n)
    left, sizes, right = _ranked_svd(shapes.reshape(len(shapes), -1))
    sequences = right.reshape(-1, steps, n) * (root * fit.torque_scale)
    mobility = np.linalg.inv(mean_inertia(fit, dt)) * dt**2
    durations = np.ones((steps, 1))
    durations[0] = 0.5
    responses = (fit.actuator.knots(sequences, dt) * durations).cumsum(axis=1).cumsum(
        axis=1
    ) @ mobility.T
    turn, gains, patterns = np.linalg.svd(responses.reshape(len(sizes), -1), full_matrices=False)
    gains = np.maximum(gains, 1e-12 * gains[0])
    sequences = np.tensordot(turn.T, sequences, 1)
    # The adjoint of the response sums backward in time.
    pulled = (patterns.reshape(-1, steps, n) @ mobility)[:, ::-1].cumsum(axis=1).cumsum(axis=1)
    analysis = (pulled[:, ::-1] * durations).reshape(len(gains), -1) / gains[:, None]
    left = mixing @ left
    return Basis(
        sequences.reshape(len(gains), -1),
        np.ascontiguousarray(fit.actuator.knots(sequences, dt).transpose(1, 2, 0)),
        np.ascontiguousarray(analysis.T),
        gains / root,
        mobility,
        turn.T @ (left * (root / sizes)).T,
        left * (sizes / root) @ turn,
    )
