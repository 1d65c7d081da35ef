"""Machines with jobs other than following one whole path. None is simulated by gar.

A job counts the trials that its machine ran, and judges commands by replaying them without noise.
"""

import numba
import numpy as np
from scipy import signal

import gar


def smooth(s):
    s = np.clip(s, 0, 1)
    return s**3 * (10 - 15 * s + 6 * s**2)


class Job:
    dt, steps, command, periodic = 0.01, 100, "signal", False
    count, budget = 6, None  # movements, and the trials that gar may take for all of them
    tol: np.ndarray  # (n,)
    peak, weights = None, None
    noise = 0.05  # in tolerances
    bounds: np.ndarray  # (2, m)
    nudge: np.ndarray  # (m,): a command that an engineer would call small and safe

    def __init__(self, seed=0):
        self.rng, self.trials = np.random.default_rng([seed, 1]), 0
        drawing = np.random.default_rng([seed, 2])
        self.paths = np.array([self.movement(drawing) for _ in range(self.count)])

    def movement(self, rng):
        """One (T + 1, n) target."""
        raise NotImplementedError

    def simulate(self, q0, commands):
        """The true (T + 1, n) outputs."""
        raise NotImplementedError

    def rest(self, q0):
        return q0 if self.command == "position" else np.zeros(len(self.nudge))

    def start(self, path):
        """Where the machine stands before the next trial."""
        return path[0]

    def run(self, q0, commands, dt=None):
        self.trials += 1
        outputs = self.simulate(q0, np.clip(commands, *self.bounds))
        return outputs + self.noise * self.tol * self.rng.normal(size=outputs.shape)

    def plant(self):
        limits, rest = gar.Limits(command=self.bounds), self.rest
        return gar.FunctionPlant(self.run, command=self.command, limits=limits, rest_command=rest)

    def tasks(self):
        return gar.Tasks(self.paths, self.dt, weights=self.weights, periodic=self.periodic)

    def weight(self):
        """(T, n), of the samples after the start."""
        every = np.broadcast_to(1.0 if self.weights is None else self.weights, self.paths[0].shape)
        return every[1:]

    def miss(self, outputs, path):
        """The worst output's RMSE in tolerances, or its peak as a share of that allowed."""
        weight, error = self.weight(), (outputs - path)[1:]
        rmse = np.sqrt((weight * error**2).sum(axis=0) / weight.sum(axis=0))
        peaks = 0 if self.peak is None else (np.abs(error) * (weight > 0) / self.peak).max()
        return max((rmse / self.tol).max(), peaks)

    def replay(self, q0, commands):
        return self.simulate(q0, commands)


def _servo(hertz, damping, lag, delay, dt):
    """A lag and a resonance behind a hold and a delay, as a discrete (b, a)."""
    w = 2 * np.pi * hertz * dt
    slow = np.convolve([lag / dt, 1], [1, 2 * damping * w, w**2])
    b, a, _ = signal.cont2discrete(([w**2], slow), 1.0)
    return np.r_[np.zeros(delay), b[0]], a


def _answer(servo, start, setpoints):
    return start + signal.lfilter(*servo, np.vstack([setpoints, setpoints[-1:]]) - start, axis=0)


class ViaPoints(Job):
    """A servo that rings at 4 Hz must pass two points on time, and be still for the last 0.3 s.
    Its target is straight lines between them, which it cannot follow."""

    title, command, steps, count, budget = "Via points and a window", "position", 120, 5, 12
    tol, bounds, nudge = np.array([1e-3]), np.array([[-3.0], [3.0]]), np.array([0.02])
    servo = _servo(4.0, 0.04, 0.02, 2, Job.dt)
    weights = np.isin(np.arange(121), [30, 60, *range(90, 121)])[:, None] * 1.0

    def movement(self, rng):
        return np.interp(np.arange(121), [0, 30, 60, 90], rng.uniform(-0.5, 0.5, 4))[:, None]

    def simulate(self, q0, commands):
        return _answer(self.servo, q0, commands)


class Cycle(Job):
    """A servo that rings at 6 Hz follows a cam, against runout at 1, 3 and 5 times a turn."""

    title, command, periodic, count, budget = "A cycle with runout", "position", True, 1, 7
    tol, bounds, nudge = ViaPoints.tol, ViaPoints.bounds, ViaPoints.nudge
    servo = _servo(6.0, 0.05, 0.02, 2, Job.dt)
    SETTLING = 8  # cycles

    def movement(self, rng):
        angles = np.outer(np.linspace(0, 2 * np.pi, self.steps + 1), [1, 2, 3])
        cam = np.sin(angles + rng.uniform(0, 2 * np.pi, 3)) @ [0.3, 0.1, 0.03]
        return np.append(cam[:-1], cam[0])[:, None]

    def simulate(self, q0, commands):
        angles = np.outer(2 * np.pi * np.arange(len(commands) + 1) / self.steps, [1, 3, 5])
        return _answer(self.servo, q0, commands) + np.sin(angles) @ [[0.02], [-0.008], [0.004]]

    def replay(self, q0, commands):
        return self.simulate(q0, np.tile(commands, (self.SETTLING, 1)))[-self.steps - 1 :]


@numba.njit
def _integrate(slope, q0, commands, dt):
    """RK4 from rest, of a machine with two coordinates."""
    x, out, h = np.concatenate((q0, np.zeros(2))), np.empty((len(commands) + 1, 2)), dt / 2
    out[0] = q0
    for t, u in enumerate(commands):
        for _ in range(2):
            a = slope(x, u)
            b = slope(x + h / 2 * a, u)
            c = slope(x + h / 2 * b, u)
            x = x + h / 6 * (a + 2 * b + 2 * c + slope(x + h * c, u))
        out[t + 1] = x[:2]
    return out


@numba.njit
def _rates(x, m11, m12, m22, f1, f2):
    det = m11 * m22 - m12**2
    return np.array([x[2], x[3], (m22 * f1 - m12 * f2) / det, (m11 * f2 - m12 * f1) / det])


@numba.njit
def _cart_pole(x, u):
    cart, bob, length = 1.0, 0.3, 0.5
    sin, cos = np.sin(x[1]), np.cos(x[1])
    push = u[0] - 0.5 * x[2] + bob * length * sin * x[3] ** 2
    swing = -bob * 9.81 * length * sin - 0.002 * x[3]
    return _rates(x, cart + bob, bob * length * cos, bob * length**2, push, swing)


class CartPole(Job):
    """One force moves a cart and the pole that hangs from it. Both are measured."""

    title, dt, budget = "Cart and pole, one force", 0.02, 16
    tol, bounds, nudge = np.array([2e-3, 4e-3]), np.array([[-20.0], [20.0]]), np.array([0.5])

    def movement(self, rng):
        """Its own answer to a smooth force, so that it can be followed."""
        phase = np.pi * (np.arange(self.steps) + 0.5) / self.steps
        force = np.sin(phase) * (np.sin(np.outer(phase, [2, 3, 4])) @ rng.uniform(-2, 2, 3))
        return self.simulate(np.array([rng.uniform(-0.3, 0.3), 0]), force[:, None])

    def simulate(self, q0, commands):
        return _integrate(_cart_pole, q0, np.ascontiguousarray(commands), self.dt)


class Tool(Job):
    """Seven servos with a Panda's geometry. A tracker sees the tool, and not the joints."""

    title, budget = "Seven joints, seen at the tool", 24
    home = np.array([0.0, -0.4, 0.0, -2.2, 0.0, 1.9, 0.785])
    tol, bounds, nudge = np.full(3, 5e-4), home + np.array([[-1.5], [1.5]]), np.full(7, 0.02)
    servos = tuple(_servo(hertz, 0.5, 0.01, 1, Job.dt) for hertz in (6, 6, 7, 7, 9, 9, 10))
    # Craig's (a, d, alpha in right angles)
    links = (
        (0, 0.333, 0),
        (0, 0, -1),
        (0, 0.316, 1),
        (0.0825, 0, 1),
        (-0.0825, 0.384, -1),
        (0, 0, 1),
        (0.088, 0, 1),
    )
    wander = 0.0  # the furthest that any joint has been from home

    def tool(self, joints):
        x, y, z = np.outer([0.05, 0.0, 0.21], np.ones(len(joints)))
        for (a, d, twist), q in zip(self.links[::-1], joints.T[::-1], strict=True):
            x, y, z = x * np.cos(q) - y * np.sin(q) + a, x * np.sin(q) + y * np.cos(q), z + d
            y, z = (-twist * z, twist * y) if twist else (y, z)
        return np.column_stack([x, y, z])

    def movement(self, rng):
        s = np.linspace(0, 1, self.steps + 1)[:, None]
        reach, bow = rng.uniform(-1, 1, (2, 3)) * [[0.1], [0.03]]
        return self.tool(self.home[None]) + reach * smooth(s) + bow * 64 * (s * (1 - s)) ** 3

    def rest(self, q0):
        return self.home

    def simulate(self, q0, commands):
        each = zip(self.servos, self.home, commands.T[:, :, None], strict=True)
        joints = np.hstack([_answer(*axis) for axis in each])
        self.wander = max(self.wander, np.abs(joints - self.home).max())
        return self.tool(joints)


@numba.njit
def _two_link(x, u):
    near, far, coupling = 0.36, 0.09, 0.075  # kg m^2
    cos, bend = coupling * np.cos(x[1]), coupling * np.sin(x[1])
    shoulder = u[0] + bend * x[3] * (2 * x[2] + x[3]) - 0.2 * x[2]
    return _rates(x, near + 2 * cos, far + cos, far, shoulder, u[1] - bend * x[2] ** 2 - 0.1 * x[3])


class Arm(Job):
    """Two links in a level plane, driven by torques, with no controller."""

    command, units = "torque", np.ones(2)
    bounds, nudge = np.outer([-1, 1], [20.0, 10.0]), np.array([0.3, 0.1])

    def movement(self, rng):
        s = np.linspace(0, 1, self.steps + 1)[:, None]
        first, last = np.array([0.5, 1.4]) + rng.uniform(-0.5, 0.5, (2, 2))
        bow = rng.uniform(-0.1, 0.1, 2) * 64 * (s * (1 - s)) ** 3
        return self.units * (first + (last - first) * smooth(s) + bow)

    def simulate(self, q0, commands):
        commands = np.ascontiguousarray(commands)
        return self.units * _integrate(_two_link, q0 / self.units, commands, self.dt)


class MixedUnits(Arm):
    """The shoulder reads in mrad and the elbow in rad. Each has its own tolerance and peak."""

    title, command, units = "Outputs in mrad and rad, with peaks", "signal", np.array([1000.0, 1])
    tol, peak = np.array([2.0, 5e-3]), np.array([3.0, 7.5e-3])


class VaryingStart(Arm):
    """Before each trial the arm stands four tolerances off, in a new direction. Only the second
    half of each movement counts."""

    title, budget, tol, noise = "Starts four tolerances off", 30, np.full(2, 0.01), 0.0
    weights = (np.arange(101) >= 50)[:, None] * 1.0

    def start(self, path):
        direction = self.rng.normal(size=2)
        return path[0] + 4 * self.tol * direction / np.sqrt(np.mean(direction**2))


JOBS = {
    "via": ViaPoints, "cart": CartPole, "tool": Tool, "cycle": Cycle, "units": MixedUnits,
    "starts": VaryingStart,
}  # fmt: skip
