"""A library's primitives as samples of torque and movement, ready for regression."""

from __future__ import annotations

import dataclasses

import numpy as np

from gar import _core
from gar._checks import Array
from gar.library import Group, Library
from gar.solvers.actuator import Actuator
from gar.solvers.torque_model import Term, factor_table

_FEWEST_EACH = 16
_MOST = 6000
_NOISE_SHARE = 0.03  # of the accelerations, that smoothing may leave


@dataclasses.dataclass(frozen=True)
class Samples:
    states: Array  # (3, K, S, n), for K primitives in order of age
    q0: Array
    torques: Array  # (K, S, n)

    def __len__(self) -> int:
        return len(self.q0)

    def __getitem__(self, primitives: slice) -> Samples:
        return Samples(self.states[:, primitives], self.q0[primitives], self.torques[primitives])

    def terms(self, terms: list[Term]) -> Array:
        """(F, K * S) values."""
        values = np.empty((len(terms), *self.torques.shape[:2]))
        _core.response.terms(self.states, self.q0, factor_table(terms), values.swapaxes(0, 1))
        return values.reshape(len(terms), -1)


class Sampler:
    """Picks the moments once, and gives their torques under any actuator."""

    def __init__(self, library: Library) -> None:
        each = max(_FEWEST_EACH, min(100, 1000 // len(library)))
        self._newest = slice(-(_MOST // each), None)
        self._q0 = library.starts[self._newest]
        self._states = np.empty((3, len(library), each, library.n_joints))
        self._groups = []
        for group in library.groups():
            q, passes = _smoothed(group)
            steps = q.shape[1] - 1
            # Each primitive is sampled at other moments, and not at its first step if it has more.
            first = min(1, steps - 1)
            phase = (np.arange(each) + (0.618 * group.indices % 1)[:, None]) / each
            at = np.arange(len(q))[:, None], first + (phase * (steps - first)).astype(int)
            motion = _core.response.differentiate(q, group.stack("v0"), group.dt)
            self._states[:, group.indices] = motion[:, at[0], at[1]]
            self._groups.append((group, group.stack("torques"), passes, at))

    def __call__(self, actuator: Actuator) -> Samples:
        torques = np.empty(self._states.shape[1:])
        for group, held, passes, at in self._groups:
            knots = actuator.knots(held, group.dt)
            for done in range(passes):
                knots = _smooth(knots, done)
            torques[group.indices] = knots[at]
        return Samples(self._states[:, self._newest], self._q0, torques[self._newest])


def _smoothed(group: Group) -> tuple[Array, int]:
    """Movements through a binomial filter, and how many passes of it their noise demanded."""
    q, passes = group.stack("movement"), 0
    if group.steps < 16:
        return q, passes
    # An eighth difference leaves little of any movement, and 113 deviations of white noise.
    noise = np.median(np.abs(np.diff(q, 8, axis=1))) / 113 / 0.6745
    pulse = np.zeros((1, 2 * q.shape[1] + 1))
    pulse[0, q.shape[1]] = noise
    while q.shape[1] > 0.6 * group.steps:
        curvature = np.sqrt(np.mean(np.diff(q, 2, axis=1) ** 2))
        if np.linalg.norm(np.diff(pulse, 2)) <= _NOISE_SHARE * curvature:
            break
        q, pulse, passes = _smooth(q, passes), _smooth(pulse, passes), passes + 1
    return q, passes


def _spacing(passes: int) -> int:
    """Later passes reach further, so that a wide filter trims little from the ends."""
    return 1 + passes // 3


def _smooth(values: Array, passes: int) -> Array:
    gap = _spacing(passes)
    return 0.25 * (values[:, 2 * gap :] + values[:, : -2 * gap]) + 0.5 * values[:, gap:-gap]
