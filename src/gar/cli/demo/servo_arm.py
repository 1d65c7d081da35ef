"""The demo's machine: an arm that takes position setpoints, as most industrial robots do."""

from types import SimpleNamespace
from typing import Any

import numpy as np

from gar._checks import Array
from gar.plants import Robot

_CYCLES = 5  # of the servos, for each setpoint
_DELAY = 2  # setpoints
_KP, _KD = np.array([2000.0, 1000.0, 200.0]), np.array([100.0, 50.0, 10.0])
_NOISE = 2e-5  # rad


class ServoArm:
    """Three links under gravity, with dry friction, PD servos that act late, and noisy encoders."""

    command, dt, n_joints = "position", 0.01, 3
    joint_types = ("revolute",) * 3
    home = np.array([1.0, -1.2, -0.4])
    joint_limits = home + np.array([[-1.5], [1.5]])

    def __init__(self, payload: float, seed: int) -> None:
        self._rng = np.random.default_rng(seed)
        self.body = Robot.planar(
            [0.4, 0.35, 0.15],
            [5.0, 3.0, 1.0],
            gravity="on",
            payload=payload,
            armature=[0.8, 0.4, 0.1],
            friction=[4.0, 2.0, 0.5],
            feedback=(_KP, _KD),
        )

    def black_box(self) -> Any:
        """What a data sheet says and a way to run trials, which gar takes for a user's machine."""
        stated = ("command", "dt", "n_joints", "joint_types", "home", "joint_limits")
        return SimpleNamespace(
            **{name: getattr(self, name) for name in stated},
            rollout=lambda q0, setpoints, dt: self.rollout(q0, setpoints, dt),
        )

    def rollout(self, q0: Array, setpoints: Array, dt: float) -> Array:
        """Start at rest and in balance, as after homing, and follow (B, T, 3) setpoints."""
        start = q0[:, None]
        late = np.concatenate([start.repeat(_DELAY, axis=1), setpoints], axis=1)[:, :-_DELAY]
        # The body's controller holds the start, so this torque moves its setpoint.
        torques = _KP * (late - start) + self.body.inverse_dynamics(start, 0 * start, 0 * start)
        q = self.body.rollout(q0, torques.repeat(_CYCLES, axis=1), dt / _CYCLES)[:, ::_CYCLES]
        return q + self._rng.normal(0, _NOISE, q.shape)
