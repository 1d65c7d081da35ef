"""A step that needs no model, for when the model's steps have stopped gaining.

If a change of commands made a change of movement, then a time-invariant plant answers the same
change made later with the same movement later. So every difference between two trials, at every
delay, is a measured direction, and least squares picks the mix that best cancels the error. This
is what settles a lightly damped resonance, near which the model's inverse is least exact.
"""

from __future__ import annotations

import numpy as np

from gar import signals
from gar._checks import Array

_DELAYS = 24
_DIFFERENCES = 4
_RIDGE = 0.01  # of each direction's power: how far from linear the plant is taken to be


def step(efforts: Array, errors: Array, best: int) -> tuple[Array, float]:
    """From (H, T, n) efforts and errors: the next efforts, and the share of the error left."""
    steps, sizes = efforts.shape[1], signals.rms(errors, (1, 2))
    others = [h for h in np.argsort(sizes) if h != best][:_DIFFERENCES]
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
