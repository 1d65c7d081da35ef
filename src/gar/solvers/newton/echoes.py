"""A step that needs no model, for when the model's steps have stopped gaining.

If a change of commands made a change of movement, then a time-invariant plant answers the same
change made later with the same movement later. So every difference between two trials, at every
delay, is a measured direction, and least squares picks the mix that best cancels the error. This
is what settles a lightly damped resonance, near which the model's inverse is least exact.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator

import numpy as np

from gar import signals
from gar._checks import Array
from gar.solvers.newton import settings

_DELAYS = 24
_FEWEST_TRIALS, _DIFFERENCES = 3, 4
_RIDGE = 0.01  # of each direction's power: how far from linear the plant is taken to be


class Echoes:
    """Keeps each task's whole trials, and whether its next step should come from them alone."""

    def __init__(self, batch: int) -> None:
        self._trials: dict[int, list[tuple[Array, Array]]] = {}  # commands and errors
        self._wanted, self._taken = np.zeros((2, batch), bool)

    def observe(
        self, tasks: Array, commands: Array, errors: Array, cost: Array, before: Array, whole: Array
    ) -> None:
        worked, stuck = cost < settings.GOOD_GAIN * before, cost > settings.STUCK_GAIN * before
        self._wanted[tasks] = np.where(self._taken[tasks], worked, stuck)
        for row in np.flatnonzero(whole & (cost < np.inf)):
            self._trials.setdefault(tasks[row], []).append((commands[row], errors[row]))

    def steps(
        self, tasks: Array, free: Array, efforts_of: Callable[[int, Array], Array]
    ) -> Iterator[tuple[int, Array]]:
        """The rows of the `free` tasks for which such a step promises much, with its efforts."""
        self._taken[tasks] = False
        for row in np.flatnonzero(self._wanted[tasks] & free).tolist():
            if len(trials := self._trials.get(tasks[row], [])) >= _FEWEST_TRIALS:
                sent, errors = map(np.array, zip(*trials, strict=True))
                efforts, left = _step(efforts_of(tasks[row], sent), errors)
                if left < settings.ECHO_PROMISE:
                    self._taken[tasks[row]] = True
                    yield row, efforts


def _step(efforts: Array, errors: Array) -> tuple[Array, float]:
    """From (H, T, n) efforts and errors: the next efforts, and the share of the error left."""
    steps, sizes = efforts.shape[1], signals.rms(errors, (1, 2))
    best, *others = np.argsort(sizes)[: _DIFFERENCES + 1]
    stride = max(steps // 150, 1)
    delays = np.arange(0, min(_DELAYS * stride, steps // 2 + 1), stride)

    def delayed(values: Array) -> Array:
        changes = np.pad(values[others] - values[best], ((0, 0), (delays[-1], 0), (0, 0)))
        return np.array([changes[:, delays[-1] - d :][:, :steps] for d in delays]).reshape(
            len(delays) * len(others), -1
        )

    moves, error = delayed(errors), errors[best].ravel()
    gram = moves @ moves.T
    noise = np.square(signals.noise_level(errors[[best]])).sum() * steps
    gram[np.diag_indices_from(gram)] += _RIDGE * np.diag(gram) + 4 * noise + 1e-300
    weights = -np.linalg.solve(gram, moves @ error)
    left = signals.rms(error + weights @ moves) / (sizes[best] + 1e-300)
    return efforts[best] + (weights @ delayed(efforts)).reshape(efforts.shape[1:]), float(left)
