"""Seven more simulated machines, kept apart from those on which the solver is tuned.

    rig = HELD_OUT["oven"](seed=1)      # used as those of `rigs` are
    cd bench; python -m peers.held_out  # checks that each movement can be followed

Every trial starts at rest and in balance, under the command `rig.holding(q0)`. The numbers are
plausible round values for each kind of machine, not fits to one.
"""

import numba
import numpy as np
from peers.rigs import Rig, _delayed, rmse
from scipy import optimize


class HeldOut(Rig):
    def holding(self, q):
        """The (m,) command that keeps the machine still at (n,) positions."""
        raise NotImplementedError

    def late(self, q0, drive, steps):
        """What reaches the machine: the drive, within its limits and `steps` late."""
        return _delayed(np.clip(drive, *self.plant().command_limits), self.holding(q0), steps)


@numba.njit
def _piezo(x0, held, drive, dt):
    widths, shares = np.array([2.0, 6.0, 12.0, 20.0]), np.array([0.07, 0.06, 0.05, 0.04])
    h, w, out = dt / 20, 2 * np.pi * 380, np.full((len(drive) + 1, 1), x0)
    volts, play, fast, slow, x, v = held, np.full(4, held), x0, x0, x0, 0.0
    for t in range(len(drive)):
        for _ in range(20):
            volts += h * (drive[t] - volts) / 1.5e-4
            effective = 0.78 * volts
            for i in range(4):
                play[i] = min(max(play[i], volts - widths[i]), volts + widths[i])
                effective += shares[i] * play[i]
            free = effective * 1e-6 / 1.5
            fast += h * (free - fast) / 0.004
            slow += h * (free - slow) / 0.05
            v += h * (w * w * (0.95 * free + 0.02 * fast + 0.03 * slow - x) - 0.04 * w * v)
            x += h * v
        out[t + 1] = x
    return out


class Piezo(HeldOut):
    """A 100 micron stage, open loop on 0 to 150 V: play-operator hysteresis, creep, an amplifier's
    lag, and a 380 Hz mode with 2% damping. A movement takes 15 ms."""

    command, two_sided, unit, dt, steps = "signal", False, "m", 1e-4, 150
    home, joint_limits = np.array([50e-6]), np.array([[-5e-6], [105e-6]])
    span, tol, noise, command_limit, nudge = 40e-6, 4e-8, 4e-9, 150.0, np.array([2.0])

    def holding(self, q):
        return 1.5e6 * q

    def simulate(self, q0, drive):
        return _piezo(q0[0], self.holding(q0)[0], self.late(q0, drive, 1)[:, 0].copy(), self.dt)


@numba.njit
def _oven_loss(kelvin):
    return 3.0 * (kelvin - 295.0) + 4e-9 * (kelvin**4 - 295.0**4)


@numba.njit
def _oven(start, drive, dt):
    h, out = dt / 15, np.full((len(drive) + 1, 1), start)
    heat, air, wall, sensor = _oven_loss(start), start, start, start
    for t in range(len(drive)):
        for _ in range(15):
            heat += h * (drive[t] - heat) / 120.0
            stored = 6.0 * (air - wall)
            air += h * (heat - _oven_loss(air) - stored) / 6000.0
            wall += h * stored / 5000.0
            sensor += h * (air - sensor) / 40.0
        out[t + 1] = sensor
    return out


class Oven(HeldOut):
    """A 3 kW heater that cannot cool, 90 s of dead time, slow walls and radiation.
    A run takes an hour."""

    command, two_sided, unit, dt, steps = "signal", False, "K", 30.0, 120
    home, joint_limits = np.array([600.0]), np.array([[290.0], [720.0]])
    span, tol, noise, quantum, command_limit = 80.0, 0.15, 0.02, 0.01, 3000.0
    nudge = np.array([100.0])

    def plant(self):
        plant = super().plant()
        del plant.joint_types  # a temperature is neither an angle nor a length
        return plant

    def holding(self, q):
        return _oven_loss(q)

    def simulate(self, q0, drive):
        return _oven(q0[0], self.late(q0, drive, 3)[:, 0].copy(), self.dt)


@numba.njit
def _servo(q0, drive, dt, hertz):
    h, out = dt / 20, np.empty((len(drive) + 1, len(q0)))
    for j in range(len(q0)):
        q, v, w = q0[j], 0.0, 2 * np.pi * hertz[j]
        out[0, j] = q
        for t in range(len(drive)):
            for _ in range(20):
                wanted = 3.0 * np.tanh(w * (drive[t, j] - q) / 0.9 / 3.0)  # at most 3 rad/s
                v += h * 0.9 * w * (wanted - v)
                q += h * v
            out[t + 1, j] = q
    return out


class RemoteServo(HeldOut):
    """A pan-tilt head across a network: setpoints 150 ms late, into underdamped servos at 3 and
    4.5 Hz with a soft speed limit."""

    command, gains, steps = "position", (1, 0), 220
    home, joint_limits = np.array([0.4, -0.3]), np.array([[-2.5, -1.5], [2.5, 0.9]])
    noise, quantum, command_limit, nudge = 5e-5, 2 * np.pi / 2**16, 0.8, np.full(2, 0.01)

    def holding(self, q):
        return q

    def simulate(self, q0, drive):
        return _servo(q0, self.late(q0, drive, 15), self.dt, np.array([3.0, 4.5]))


@numba.njit
def _lead_screw(x, drive, dt):
    h, nut, v, out = dt / 20, x, 0.0, np.full((len(drive) + 1, 1), x)
    for t in range(len(drive)):
        wanted = 0.93 * np.sign(drive[t]) * max(abs(drive[t]) - 0.012, 0.0)
        for _ in range(20):
            v += h * (wanted - v) / 0.035
            nut += h * v * (1 + 0.01 * np.sin(2 * np.pi * nut / 0.02))  # the pitch varies
            x = min(max(x, nut - 1.5e-4), nut + 1.5e-4)
        out[t + 1] = x
    return out


class LeadScrew(HeldOut):
    """Speed commands with a 12 mm/s dead zone, a 7% gain error, 20 ms of delay and 35 ms of lag.
    The table, which is measured, has 0.3 mm of backlash."""

    command, gains, unit, steps = "velocity", (0, 1), "m", 150
    home, joint_limits = np.array([0.3]), np.array([[0.0], [0.6]])
    span, tol, noise, quantum, command_limit = 0.2, 1.5e-4, 3e-6, 5e-6, 0.5
    nudge = np.array([0.025])

    def holding(self, q):
        return np.zeros(1)

    def simulate(self, q0, drive):
        return _lead_screw(q0[0], self.late(q0, drive, 2)[:, 0].copy(), self.dt)


_OUTLET = 1.8e-5 * np.sqrt(2 * 9.81)  # m^3/s for each root metre of head
_PUMP, _PUMP_THRESHOLD = 7e-6, 1.5  # m^3/s for each volt above the threshold


@numba.njit
def _tanks(level, drive, dt):
    h, upper, out = dt / 20, level, np.full((len(drive) + 1, 1), level)
    flow = _OUTLET * np.sqrt(level)
    for t in range(len(drive)):
        for _ in range(20):
            flow += h * (_PUMP * max(drive[t] - _PUMP_THRESHOLD, 0.0) - flow) / 1.5
            between = _OUTLET * np.sqrt(upper)
            upper = min(max(upper + h * (flow - between) / 1.6e-3, 0.0), 0.45)  # it overflows
            level = max(level + h * (between - _OUTLET * np.sqrt(level)) / 2.4e-3, 0.0)
        out[t + 1] = level
    return out


class Tanks(HeldOut):
    """A pump on 0 to 12 V fills one tank, which drains into the one that is measured. The pump
    cannot draw water back, and does nothing below 1.5 V."""

    command, two_sided, unit, dt, steps = "signal", False, "m", 2.0, 130
    home, joint_limits = np.array([0.16]), np.array([[0.01], [0.35]])
    span, tol, noise, command_limit, nudge = 0.12, 6e-4, 1.5e-4, 12.0, np.array([0.4])

    def holding(self, q):
        return _PUMP_THRESHOLD + _OUTLET * np.sqrt(q) / _PUMP

    def simulate(self, q0, drive):
        return _tanks(q0[0], self.late(q0, drive, 1)[:, 0].copy(), self.dt)


_PULLEYS = np.array([[0.04, -0.04, 0.0, 0.025, -0.02], [0.0, 0.0, 0.03, 0.02, -0.03]])  # m


@numba.njit
def _joint_springs(shoulder, elbow):
    return 1.2 * (shoulder - 0.6), 0.8 * (elbow - 1.3)


@numba.njit
def _cable_arm(q0, held, drive, dt):
    h, out = dt / 20, np.empty((len(drive) + 1, 2))
    a, b, va, vb, tension = q0[0], q0[1], 0.0, 0.0, held.copy()
    out[0] = q0
    for t in range(len(drive)):
        for _ in range(20):
            fa, fb = _joint_springs(a, b)
            fa, fb = -fa - 0.25 * va, -fb - 0.12 * vb
            for i in range(5):
                lag = 0.04 if drive[t, i] > tension[i] else 0.06
                tension[i] += h * (drive[t, i] - tension[i]) / lag
                speed = _PULLEYS[0, i] * va + _PULLEYS[1, i] * vb
                pull = tension[i] * (1 - 0.08 * np.tanh(speed / 0.01))  # friction in the sheath
                fa, fb = fa + _PULLEYS[0, i] * pull, fb + _PULLEYS[1, i] * pull
            c, s = 0.025 * np.cos(b), 0.025 * np.sin(b)
            m00, m01, m11 = 0.11 + 2 * c, 0.02 + c, 0.02
            fa, fb = fa + s * vb * (2 * va + vb), fb - s * va**2
            det = m00 * m11 - m01**2
            va, vb = va + h * (m11 * fa - m01 * fb) / det, vb + h * (m00 * fb - m01 * fa) / det
            a, b = a + h * va, b + h * vb
        out[t + 1, 0], out[t + 1, 1] = a, b
    return out


class CableArm(HeldOut):
    """Two sprung joints, pulled by five cables of 0 to 120 N, two of which cross both. Tension
    rises in 40 ms and falls in 60, and friction grows with it. Open loop."""

    command, two_sided, dt, steps = "signal", False, 0.015, 100
    home, joint_limits = np.array([0.6, 1.3]), np.array([[-0.8, 0.0], [2.0, 2.6]])
    span, tol, noise, command_limit, nudge = 0.8, 3e-3, 1e-4, 120.0, np.full(5, 2.0)

    def __init__(self, seed: int = 0):
        super().__init__(seed)
        self.feedforward_limit = np.full(5, self.command_limit)

    def drive(self, reference):
        return np.zeros((len(reference) - 1, 5))

    def holding(self, q):
        """The tensions nearest 20 N that balance the springs."""
        taut = np.full(5, 20.0)
        return taut + np.linalg.pinv(_PULLEYS) @ (_joint_springs(*q) - _PULLEYS @ taut)

    def simulate(self, q0, drive):
        return _cable_arm(q0, self.holding(q0), self.late(q0, drive, 0), self.dt)


@numba.njit
def _force_constant(x):
    return 8.0 * (1 - 0.25 * (x / 2e-3) ** 2)  # N/A; the coil leaves the gap


@numba.njit
def _flexure(x):
    return 1800.0 * x * (1 + 0.3 * (x / 2e-3) ** 2)


@numba.njit
def _voice_coil(x0, current, drive, dt):
    h, out = dt / 40, np.full((len(drive) + 1, 1), x0)
    coil, v, mirror, w = x0, 0.0, x0, 0.0
    for t in range(len(drive)):
        for _ in range(40):
            current += h * (drive[t] - current) / 6e-4
            mount = 2.4e4 * (coil - mirror) + 0.8 * (v - w)
            v += h * (_force_constant(coil) * current - _flexure(coil) - 1.2 * v - mount) / 0.04
            w += h * mount / 0.02
            coil, mirror = coil + h * v, mirror + h * w
        out[t + 1] = mirror
    return out


class VoiceCoil(HeldOut):
    """Current into a coil on a hardening flexure (28 Hz, 6% damping), open loop. The force constant
    falls off centre, and the mirror that is measured rings on its mount at 215 Hz."""

    command, unit, dt, steps = "signal", "m", 5e-4, 140
    home, joint_limits = np.zeros(1), np.array([[-2.2e-3], [2.2e-3]])
    span, tol, noise, command_limit, nudge = 2e-3, 2e-6, 1e-7, 1.0, np.array([0.01])

    def holding(self, q):
        return _flexure(q) / _force_constant(q)

    def simulate(self, q0, drive):
        late = self.late(q0, drive, 1)[:, 0].copy()
        return _voice_coil(q0[0], self.holding(q0)[0], late, self.dt)


HELD_OUT = {
    "piezo": Piezo,
    "oven": Oven,
    "remote_servo": RemoteServo,
    "lead_screw": LeadScrew,
    "tanks": Tanks,
    "cable_arm": CableArm,
    "voice_coil": VoiceCoil,
}


def best_commands(rig, reference, knots=40):
    """Commands within the limits that follow the reference, by least squares on the true model."""
    lower, upper = rig.plant().command_limits
    guess = np.array([rig.holding(q) for q in reference[1:]])
    if rig.command == "velocity":
        guess = rig.drive(reference)
        guess += 0.5 * rig.nudge * np.sign(guess)  # within the dead zone there is no gradient
    times = np.linspace(0, knots - 1, len(guess))
    hats = np.maximum(1 - np.abs(times[:, None] - np.arange(knots)), 0)

    def commands(nudges):
        return np.clip(guess + hats @ nudges.reshape(knots, -1) * rig.nudge, lower, upper)

    def residuals(nudges):
        error = (rig.simulate(reference[0], commands(nudges)) - reference)[1:] / rig.tol
        return np.r_[error.ravel(), 0.03 * nudges]

    return commands(optimize.least_squares(residuals, np.zeros(knots * len(lower)), max_nfev=25).x)


if __name__ == "__main__":
    print("Over 13 movements for each of 3 seeds; errors are in tolerances.\n")
    print("| Machine | Best commands, worst error | Noise | Holding the start, median error |")
    print("|---|---|---|---|")
    for name, make in HELD_OUT.items():
        rig, best, still = make(), [], []
        for reference in np.concatenate([rig.movements(13, seed) for seed in range(3)]):
            held = np.tile(rig.holding(reference[0]), (rig.steps, 1))
            sent = np.array([best_commands(rig, reference), held])
            moved, stayed = rig.plant().rollout(reference[[0, 0]], sent, rig.dt)
            best.append(rmse(moved, reference))
            still.append((rmse(stayed, reference), rmse(stayed, 0 * stayed + reference[0])))
        assert not any(record.hit_stop for record in rig.log)
        idle, noise = np.median(still, axis=0) / rig.tol
        print(f"| {name} | {max(best) / rig.tol:.2f} | {noise:.2f} | {idle:.0f} |", flush=True)
