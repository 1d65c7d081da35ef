"""The demo's machine: the flexible transmission of Landau et al. (1995, Eur. J. Control 1(2)).

A motor turns the first of three pulleys, which two elastic belts join. The published model, with no
load, runs from the motor's setpoint to the third pulley. It rings at 1.9 and 5.3 Hz, acts
late, and has a zero outside the unit circle, so its plain inverse is unstable. The noise is ours.
"""

import numpy as np
from scipy import signal

from gar._checks import Array
from gar.limits import Limits
from gar.tasks import Tasks

NUMERATOR = 0, 0, 0, 0.28261, 0.50666
DENOMINATOR = 1, -1.41833, 1.58939, -1.31608, 0.88642
_NOISE = 1e-4  # rad
_STEPS = 100


class Transmission:
    command, dt, joint_names, joint_types = "position", 0.05, ("pulley",), ("revolute",)
    limits = Limits(position=(-3.0, 3.0))

    def __init__(self, seed: int) -> None:
        self._rng = np.random.default_rng([seed, 1])

    def rollout(self, q0: Array, setpoints: Array, dt: float) -> Array:
        """Start at rest, and follow (B, T, 1) setpoints."""
        sent = np.concatenate([setpoints, setpoints[:, -1:]], axis=1) - q0[:, None]
        moved = q0[:, None] + signal.lfilter(NUMERATOR, DENOMINATOR, sent, axis=1)
        return moved + self._rng.normal(0, _NOISE, moved.shape)


def indexing_moves(count: int, seed: int) -> Tasks:
    """Each turns to one angle and then to another, with minimum jerk, in 0.7 to 1.1 s a move."""
    rng, times = np.random.default_rng(seed), Transmission.dt * np.arange(_STEPS + 1)
    starts, lengths = rng.uniform(
        [[[0.4, 2.2]], [[0.7, 0.7]]], [[[0.7, 2.8]], [[1.1, 1.1]]], (2, count, 2)
    )
    turns = rng.uniform(0.4, 1.0, (count, 2)) * rng.choice([-1, 1], (count, 1)) * [1, -1]
    s = np.clip((times[:, None, None] - starts) / lengths, 0, 1)
    paths = (turns * s**3 * (10 - 15 * s + 6 * s**2)).sum(axis=2).T[:, :, None]
    return Tasks(paths, Transmission.dt, names=[str(k + 1) for k in range(count)])
