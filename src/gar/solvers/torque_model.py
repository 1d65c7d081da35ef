"""A regression of torque on movement, as a sum of products of simple variables.

Torques here are knot torques: see `Actuator.knots`.
"""

from __future__ import annotations

import dataclasses
from collections.abc import Callable, Sequence

import numpy as np

from gar import _core
from gar._checks import Array

Kind = _core.response.Kind
Term = tuple[int, ...]  # the sorted variables of a product; see _core/response.pyx

_NUDGES = np.array([1e-3, 0.3, 1.0])  # wide in velocity, to average over friction's corner


def variable(kind: int, joint: int, n: int) -> int:
    return 1 + kind * n + joint


def factor_table(terms: Sequence[Term]) -> Array:
    table = np.zeros((len(terms), max([1, *map(len, terms)])), np.intc)
    for row, term in zip(table, terms, strict=True):
        row[: len(term)] = term
    return table


@dataclasses.dataclass(frozen=True)
class TorqueModel:
    """`states` are (3, B, S, n) positions, velocities and accelerations; `q0` is (B, n)."""

    factors: Array  # (F, depth)
    weights: Array  # (F, n)

    @classmethod
    def of(cls, terms: Sequence[Term], weights: Array) -> TorqueModel:
        return cls(factor_table(terms), np.ascontiguousarray(weights))

    def __call__(self, states: Array, q0: Array) -> Array:
        return _core.response.torques(states, q0, self.factors, self.weights)

    def holding(self, paths: Array) -> Array:
        """The (B, T, n) held torques that would keep the plant still along (B, T + 1, n) paths."""
        states = np.zeros((3, *paths.shape))
        states[0] = paths
        torques = self(states, paths[:, 0])
        return 0.5 * (torques[:, 1:] + torques[:, :-1])


def linearise(model: Callable[[Array, Array], Array], states: Array, q0: Array) -> Array:
    """The (3, B, S, n, n) stiffness, damping and mass of a model at each state."""
    _, batch, samples, n = states.shape
    shifts = np.eye(3 * n).reshape(3 * n, 3, n).swapaxes(0, 1) * _NUDGES[:, None, None]
    nudged = states[:, :, :, None] + np.hstack([shifts, -shifts])[:, None, None]
    torques = model(nudged.reshape(3, batch, -1, n), q0).reshape(batch, samples, 2, 3, n, n)
    slopes = (torques[:, :, 0] - torques[:, :, 1]) / (2 * _NUDGES[:, None, None])
    return slopes.transpose(2, 0, 1, 4, 3)
