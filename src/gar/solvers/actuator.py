"""How held torques reach the joints: at once, or after a delay and a first-order lag."""

from __future__ import annotations

import dataclasses

import numpy as np

from gar import _core
from gar._checks import Array


@dataclasses.dataclass(frozen=True)
class Actuator:
    delay: float = 0.0  # s
    lag: float = 0.0  # s

    def knots(self, held: Array, dt: float) -> Array:
        """The *knot torques* that act when (B, T, n) torques are sent.

        A knot torque is the mean of the two torques held around the start of a step, which is
        what a second difference of positions reflects.
        """
        keep = np.exp(-dt / self.lag) if self.lag else 0.0
        return _core.response.knot_torques(np.ascontiguousarray(held), self.delay / dt, keep)
