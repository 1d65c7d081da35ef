"""How more commands than joints, such as muscles or cables, combine into efforts.

``effort = (B + sum_k feature_k(q, v) B_k) @ command``: a muscle's pull depends on its length and on
its speed. It also lets go more slowly than it takes hold.
"""

import itertools

import numpy as np

from gar import _core, signals
from gar._checks import Array

_PAIRED_JOINTS = 3  # with more, there are too many pairs for the trials to tell apart
_LEAST_STRENGTH = 0.2  # of its usual: a fit must not talk a command into doing nothing


def frame_for(centre: Array, span: Array, speed: Array) -> Array:
    """The (K, 2 n + 1) maps from (q, v, 1) whose tanh are the features."""
    n = len(span)
    postures = np.column_stack([np.diag(2 / span), np.zeros((n, n)), -2 * centre / span])
    directions = [*np.eye(n)]
    if n <= _PAIRED_JOINTS:  # for what crosses two joints
        directions += [a + b for a, b in itertools.combinations(np.eye(n), 2)]
    rates = np.array(directions) / signals.rms(speed)
    return np.vstack([postures, np.pad(np.vstack([0.5 * rates, 2 * rates]), ((0, 0), (n, 1)))])


def features(frame: Array, paths: Array, dt: float) -> Array:
    """(B, T, K), in the middle of each step of (B, T + 1, n) paths."""
    state = np.concatenate([(paths[:, 1:] + paths[:, :-1]) / 2, np.diff(paths, axis=1) / dt], 2)
    return np.tanh(state @ frame[:, :-1].T + frame[:, -1])


def matrices(usual: Array, slopes: Array, values: Array) -> Array:
    """The (..., n, m) mixing, for (K, n, m) slopes and (..., K) values of the features."""
    change = np.tensordot(values, slopes, 1)
    loss = -(change * usual).sum(axis=-2) / (np.square(usual).sum(axis=0) + 1e-300)
    return usual + change / np.maximum(loss / (1 - _LEAST_STRENGTH), 1)[..., None, :]


def lingering(commands: Array, kept: float) -> Array:
    """(B, T, m) commands that rise at once, but keep the share `kept` of any fall for a step."""
    return _core.filters.linger(np.ascontiguousarray(commands), kept) if kept else commands
