"""Machines of other kinds, on which the default method was tuned beside those of `rigs.py`.

Their numbers are round values chosen to be awkward, not fits to any machine.
"""

import numba
import numpy as np
from peers.rigs import Linear, Rig, _delayed, _sprung


@numba.njit
def _stage(start, drive, dt, hertz, zeta, hysteresis, span):
    w, h, out = 2 * np.pi * hertz, dt / 40, np.full((len(drive) + 1, 1), start)
    x, before, v, state, creep = start, start, 0.0, 0.0, 0.0
    for t, setpoint in enumerate(drive):
        change, before = (setpoint - before) / span / 10, setpoint
        for _ in range(10):  # Bouc-Wen
            state += hysteresis * change - 3 * abs(change) * state - 2 * change * abs(state)
        for _ in range(40):
            creep += h * (0.03 * (setpoint - start) - creep) / (30 * dt)
            v += h * (w * w * (setpoint - state * span + creep - x) - 2 * zeta * w * v)
            x += h * v
        out[t + 1] = x
    return out


class Stage(Rig):
    """A piezo stage that rings at 300 Hz, with hysteresis and creep. It moves microns."""

    command, gains, unit, dt, steps = "position", (1, 0), "m", 1e-4, 200
    home, joint_limits = np.array([5e-5]), np.array([[0], [1e-4]])
    span, tol, noise, command_limit, nudge = 4e-5, 2e-8, 2e-9, 2e-5, np.array([4e-7])
    hertz, zeta, hysteresis = 300, 0.015, 0.3

    def simulate(self, q0, drive):
        late = _delayed(drive, q0, 1)[:, 0].copy()
        return _stage(q0[0], late, self.dt, self.hertz, self.zeta, self.hysteresis, self.span)


class StiffStage(Stage):
    """The same with eight samples in a period, less damping and more hysteresis."""

    hertz, zeta, hysteresis, tol = 1200, 0.01, 0.4, 4e-8


@numba.njit
def _loss(celsius):
    return (celsius - 20) / 400 + ((celsius + 273) ** 4 - 293**4) * 1e-12


@numba.njit
def _kiln(celsius, drive, dt):
    heat, out = _loss(celsius), np.full((len(drive) + 1, 1), celsius)
    for t, power in enumerate(drive):
        for _ in range(10):
            heat += dt / 10 * (power - heat) / 90
            celsius += dt / 10 * (heat - _loss(celsius)) * 400 / 900
        out[t + 1] = celsius
    return out


class Kiln(Rig):
    """A heater that acts a minute late, and cannot cool. A run takes an hour."""

    command, two_sided, unit, dt, steps = "signal", False, "m", 30.0, 120
    home, joint_limits = np.array([180.0]), np.array([[0.0], [400]])
    span, tol, noise, command_limit, nudge = 80, 0.2, 0.02, 1.0, np.array([0.03])

    def simulate(self, q0, drive):
        return _kiln(q0[0], _delayed(drive.clip(0, 1), _loss(q0[0]), 2)[:, 0].copy(), self.dt)


class LateServo(Linear):
    """Two position servos that get their setpoints 12 samples late."""

    command, gains, steps, delay = "position", (1, 0), 150, 12
    home, joint_limits = np.zeros(2), np.array([[-2.0, -2], [2, 2]])
    tol, noise, command_limit, nudge = 2e-3, 1e-4, 1.0, np.full(2, 0.02)

    def axes(self):
        return [_sprung(6, 0.3, 0.05), _sprung(9, 0.5, 0.08)]


@numba.njit
def _cables(q0, drive, dt, torques, lag):
    q, v, pull = q0.copy(), np.zeros(2), np.zeros(drive.shape[1])
    h, out = dt / 20, np.empty((len(drive) + 1, 2))
    out[0] = q
    for t in range(len(drive)):
        for _ in range(20):
            pull += h * (drive[t] - pull) / lag
            tau = (torques * pull).sum(axis=1) - 0.1 * v
            c, s = 0.05 * np.cos(q[1]), 0.05 * np.sin(q[1])
            m00, m01, m11 = 0.2 + 2 * c, 0.05 + c, 0.05
            f0, f1 = tau[0] + s * v[1] * (2 * v[0] + v[1]), tau[1] - s * v[0] ** 2
            v[0] += h * (m11 * f0 - m01 * f1) / (m00 * m11 - m01**2)
            v[1] += h * (m00 * f1 - m01 * f0) / (m00 * m11 - m01**2)
            q += h * v
        out[t + 1] = q
    return out


class SixCables(Rig):
    """A two-link arm, pulled by cables whose tension lags by 40 ms."""

    command, two_sided = "signal", False
    home, joint_limits = np.array([0.5, 1.4]), np.array([[-1.5, -0.2], [2.5, 2.8]])
    tol, command_limit, lag = 1e-2, 1.0, 0.04
    torques = np.array([[12, -12, 0, 0, 8.4, -10.5], [0, 0, 7.5, -7.5, 8.4, -10.5]])

    def plant(self):
        plant = super().plant()
        plant.command_limits = np.outer([0, 1], np.ones(self.torques.shape[1]))
        return plant

    def rollout(self, q0, commands, dt):
        return np.array([self._run(q, u, 0.0) for q, u in zip(q0, commands, strict=True)])

    def simulate(self, q0, drive):
        return _cables(q0, drive.clip(0, 1), self.dt, self.torques, self.lag)


class FiveCables(SixCables):
    """With five, none of which has a direct opponent, and a tighter tolerance."""

    torques = np.array([[10.0, -8, 2, -4, 4], [1, 2, 6, -6, -4]])
    tol, lag = 2e-3, 0.03


TUNING = {
    "stage": Stage,
    "stiff_stage": StiffStage,
    "kiln": Kiln,
    "late_servo": LateServo,
    "six_cables": SixCables,
    "five_cables": FiveCables,
}
