"""Plants that other people modelled or identified, used as those of `rigs` are.

Each class says where its dynamics come from and whether that was checked. Noise, tolerances,
movements, and any controller or disturbance that is marked "ours", are ours. Every movement can be followed.

    pip install tclab casadi jax && pip install --no-deps pcgym
"""

# ruff: noqa: E501, B905, C408, RUF012, B019

import contextlib
import functools
import importlib.util
import io
import sys
import warnings
from pathlib import Path

import numba
import numpy as np
from peers.rigs import Rig
from scipy import optimize, signal


class Outside(Rig):
    """A rig whose commands may lie anywhere, such as between 295 and 305 K.

    gar sends whole commands. `trial`, which the rivals use, adds the holding command for free,
    so `plant()` states it too. An operator knows it: it is what the plant is being sent before a trial.
    """

    bounds = None  # (2, m), where the range is not +- command_limit
    dwell = 0  # steps of standing still before a movement, for plants that must be led
    joint_limits = property(
        lambda self: self.home + np.outer([-5, 5], np.full(len(self.home), self.span))
    )

    def plant(self, state_rest=True):
        plant = super().plant()
        if state_rest and self.gains is None:
            plant.rest_command = self.holding
        del plant.joint_types  # most of these are no joints
        if self.bounds is not None:
            plant.command_limits = np.array(self.bounds, float)
        return plant

    def holding(self, q0):
        return np.zeros(self.n_joints)

    def room(self, q0):
        """(2, m) bounds on the feedforward of `trial`."""
        if self.bounds is None:
            return np.outer([-1, 1], self.feedforward_limit)
        return np.array(self.bounds) - self.holding(q0)

    def trial(self, reference, feedforward):
        self.intended, q0 = reference, reference[0]
        return self._run(
            q0, np.clip(feedforward, *self.room(q0)), self.drive(reference) + self.holding(q0)
        )

    def movements(self, count, seed=0):
        self.steps -= self.dwell
        paths = super().movements(count, seed)
        self.steps += self.dwell
        return np.pad(paths, ((0, 0), (self.dwell, 0), (0, 0)), mode="edge")


class Process(Outside):
    """Open loop. Its movements are its own answers to smooth commands, so they are feasible."""

    command, unit = "signal", ""
    usual, swing = None, None  # the middle and the width of those commands
    command_limit = property(lambda self: np.ptp(self.bounds, axis=0))

    def resting(self, command):
        """The (n,) outputs at which a constant command leaves the plant."""
        raise NotImplementedError

    def recipes(self, count, seed):
        """(count, T, m) smooth commands. Each starts by holding the plant still."""
        shapes = Rig.movements(self, count, seed)[:, 1:]
        return self.usual + self.swing * (shapes - self.home) / self.span

    def movements(self, count, seed=0):
        return np.array([self.simulate(self.resting(u[0]), u) for u in self.recipes(count, seed)])


def _rk4(slope, x, h):
    a = slope(x)
    b = slope(x + h / 2 * a)
    c = slope(x + h / 2 * b)
    return x + h / 6 * (a + 2 * b + 2 * c + slope(x + h * c))


# ---------------------------------------------------------------- published linear models


class Filters(Outside):
    """One discrete (b, a) for each uncoupled axis, from the drive to the change of position."""

    def simulate(self, q0, drive):
        drive = drive - (0 if self.gains is None else self.gains[0] * q0)
        drive = np.vstack([drive, drive[-1]])
        return q0 + np.column_stack([signal.lfilter(*f, u) for f, u in zip(self.filters, drive.T)])


def _sampled(b, a, dt):
    """Behind a zero-order hold. Time is scaled to samples first, which keeps it well conditioned."""
    b, a = (np.asarray(p, float) * dt ** (len(a) - np.arange(len(p), 0, -1)) for p in (b, a))
    b, a, _ = signal.cont2discrete((b, a), 1.0)
    return b[0], a


def _product(*polynomials):
    return functools.reduce(np.convolve, polynomials)


class Landau(Filters):
    """The Grenoble flexible transmission, unloaded (Landau et al. 1995, Eur. J. Control 1(2)): the
    motor's setpoint to the third pulley, with modes at 2 and 5.3 Hz and a zero at -1.79.
    Checked against six public scripts that use it."""

    command, gains, dt, steps, dwell = "position", (1, 0), 0.05, 100, 5
    home, span, tol, noise, command_limit, nudge = (
        np.zeros(1),
        1.0,
        1e-3,
        1e-4,
        1.0,
        np.array([0.02]),
    )
    filters = [([0, 0, 0, 0.28261, 0.50666], [1, -1.41833, 1.58939, -1.31608, 0.88642])]


class SotonGantry(Filters):
    """The three axes of Southampton's gantry robot (Ratcliffe et al. 2006), at 100 Hz. Coefficients NOT
    checked against the paper. The sampled P loop, to which the commands are added, is ours."""

    command, gains, unit, dt, steps = "signal", (150.0, 0.0), "m", 0.01, 150
    home, span, tol, noise, command_limit, nudge = (
        np.zeros(3),
        0.05,
        1e-5,
        1e-6,
        10.0,
        np.full(3, 0.1),
    )
    axes = [
        (
            13077183.4436 * _product([1, 113.4], [1, 30.28, 2.13e4]),
            _product([1, 0], [1, 61.57, 1.125e4], [1, 227.9, 5.647e4], [1, 466.1, 6.142e5]),
        ),
        (23.7356 * np.array([1, 661.2]), [1, 426.7, 1.744e5, 0]),
        (15.8869 * np.array([1, 850.3]), [1, 707.6, 3.377e5, 0]),
    ]

    @functools.cached_property
    def filters(self):
        sampled = [_sampled(b, a, self.dt) for b, a in self.axes]
        return [(b, a + kp * b) for (b, a), kp in zip(sampled, self.gains[0])]


class DiskDrive(Outside):
    """A short seek of the IEEJ hard-disk benchmark 1.0 (Hirata et al.), in tracks, by coil current
    and with no servo. Checked against hdd_plantparam_v1.m in macs-lab/NSS-HDD-Benchmark."""

    command, unit, dt, steps = "torque", "tracks", 60 / 7200 / 220, 60
    home, span, tol, noise, command_limit, nudge = (
        np.zeros(1),
        20.0,
        0.02,
        0.003,
        0.2,
        np.array([0.003]),
    )
    gain, late = 0.9512 / 1e-3 / 2.54e-7, 10e-6
    modes = [(90, 0.5, 1), (4100, 0.02, -1), (8200, 0.02, 1), (12300, 0.02, -1), (16400, 0.02, 1),
             (3000, 0.005, 0.01), (5000, 0.001, 0.03)]  # fmt: skip

    @functools.cached_property
    def pulse(self):
        """The response to one sample of current, from each mode's exact step response."""
        t, steps = np.maximum(self.dt * np.arange(self.steps + 1) - self.late, 0), 0.0
        for hertz, zeta, share in self.modes:
            w, root = 2 * np.pi * hertz, np.sqrt(1 - zeta**2)
            ring = np.exp(-zeta * w * t) * (
                np.cos(w * root * t) + zeta / root * np.sin(w * root * t)
            )
            steps = steps + self.gain * share / w**2 * (1 - ring)
        return np.diff(steps, prepend=0)

    def simulate(self, q0, drive):
        return q0 + np.convolve(self.pulse, drive[:, 0])[: len(drive) + 1, None]


class WoodBerry(Process):
    """Top and bottom composition (mol %) of a methanol column, by reflux and steam (lb/min), with
    dead times of 1 to 7 min (Wood and Berry 1973). Checked against public scripts."""

    dt, steps, span, tol, noise = 1.0, 100, 1.0, 0.01, 0.002
    home, usual, swing = np.array([96.25, 0.5]), np.array([1.95, 1.71]), 0.04
    bounds, nudge = [[1.45, 1.21], [2.45, 2.21]], np.full(2, 0.01)
    gain, lag, dead = np.array(
        [[[12.8, -18.9], [6.6, -19.4]], [[16.7, 21], [10.9, 14.4]], [[1, 3], [7, 3]]]
    )

    def holding(self, q0):
        return self.usual + np.linalg.solve(self.gain, q0 - self.home)

    def resting(self, command):
        return self.home + self.gain @ (command - self.usual)

    def simulate(self, q0, drive):
        drive, out = (
            np.vstack([drive, drive[-1]]) - self.holding(q0),
            np.tile(q0, (len(drive) + 1, 1)),
        )
        for i, j in np.ndindex(2, 2):
            pole = np.exp(-self.dt / self.lag[i, j])
            b = np.r_[np.zeros(int(self.dead[i, j]) + 1), self.gain[i, j] * (1 - pole)]
            out[:, i] += signal.lfilter(b, [1, -pole], drive[:, j])
        return out


# ---------------------------------------------------------------- published nonlinear models


@numba.njit
def _emps(x, setpoints, dt):
    mass, viscous, coulomb, offset, kp, kv, newtons = (
        95.1089,
        203.5034,
        20.3935,
        -3.1648,
        160.18,
        243.45,
        35.15,
    )
    h, v, before, out = 1e-4, 0.0, x, np.full((len(setpoints) + 1, 1), x)
    for t in range(len(setpoints)):
        for _ in range(round(dt / 1e-3)):  # its controller runs at 1 kHz
            volts = min(max(kv * (kp * (setpoints[t] - x) - (x - before) / 1e-3), -10.0), 10.0)
            before = x
            for _ in range(10):
                free = v + h * (newtons * volts - viscous * v - offset) / mass
                v = np.sign(free) * max(abs(free) - h * coulomb / mass, 0.0)
                x += h * v
        out[t + 1] = x
    return out


class EMPS(Outside):
    """The EMPS ball-screw axis under its own cascade, as identified by Janot, Gautier and Brunot
    (2019), with Coulomb friction and a 50 nm encoder. Checked against three public scripts."""

    command, gains, unit, dt, steps = "position", (1, 0), "m", 0.005, 200
    home, span, tol, command_limit, nudge = np.array([0.12]), 0.06, 2e-6, 0.01, np.array([5e-5])
    noise, quantum = 5e-8, 5e-8

    def simulate(self, q0, drive):
        return _emps(q0[0], drive[:, 0].copy(), self.dt)


# ---------------------------------------------------------------- other people's packages


class TCLab(Process):
    """tclab's TCLabModel: two coupled heaters (0 to 100 %), warmed from room temperature for ten
    minutes. The sensor's noise and step are the package's."""

    dt, steps, span, tol, noise, quantum = 6.0, 100, 20.0, 0.2, 0.043, 0.3223
    home, bounds, nudge = np.full(2, 21.0), [[0, 0], [100, 100]], np.full(2, 30.0)

    def resting(self, command):
        return self.home

    def recipes(self, count, seed):
        knots = (
            np.random.default_rng(seed).uniform(15, 80, (count, 5, 2)) * (np.arange(5) > 0)[:, None]
        )
        at = np.linspace(0, 4, self.steps, endpoint=False)
        k, blend = at.astype(int), np.sin(np.pi / 2 * (at % 1))[:, None] ** 2
        return knots[:, k] * (1 - blend) + knots[:, k + 1] * blend

    def simulate(self, q0, drive):
        import tclab

        with contextlib.redirect_stdout(io.StringIO()):
            lab = tclab.TCLabModel(synced=False)
        lab.tlast, out = 0.0, [q0]
        for t, (first, second) in enumerate(drive, 1):
            lab.Q1(float(first)), lab.Q2(float(second)), lab.update(t * self.dt)
            out.append((lab._T1, lab._T2))  # before the sensor, so that `rng` seeds its noise
        return np.array(out)


@functools.cache
def _pcgym_models():
    """pcgym's models alone: the package itself would import do-mpc and diffrax."""
    path = Path(importlib.util.find_spec("pcgym").origin).with_name("model_classes.py")
    spec = importlib.util.spec_from_file_location("pcgym_models", path)
    sys.modules[spec.name] = module = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module


class PCGym(Process):
    """A model of pcgym 0.1.8 (Bloor et al. 2024), which starts in a steady state."""

    settings, substeps = {}, 2

    def inputs(self, u):
        return u

    @functools.cached_property
    def stepper(self):
        import casadi

        model = getattr(_pcgym_models(), self.model)(int_method="casadi", **self.settings)
        x, u = casadi.SX.sym("x", len(self.state)), casadi.SX.sym("u", self.n_joints)

        def slope(x):  # no state can be negative: a tank may run dry
            return casadi.vertcat(*model(casadi.fmax(x, 0), self.inputs(u))[: len(self.state)])

        after = x
        with warnings.catch_warnings(
            action="ignore", category=FutureWarning
        ):  # casadi's, about pcgym
            for _ in range(self.substeps):
                after = casadi.fmax(_rk4(slope, after, self.dt / self.substeps), 0)
        return casadi.Function("step", [x, u], [after])

    def states(self, x, drive):
        return np.vstack([x, self.stepper.mapaccum(len(drive))(x, drive.T).full().T])

    def resting(self, command):
        return self.states(self.state, np.tile(command, (3000, 1)))[-1, self.measured]

    @functools.cache
    def balance(self, *q0):
        """The steady state with these outputs, and its command."""

        def drift(both):
            x, u = np.split(both, [len(self.state)])
            return np.r_[self.stepper(x, u).full()[:, 0] - x, x[self.measured] - q0]

        near = self.states(self.state, np.tile(self.usual, (3000, 1)))[-1]
        return np.split(
            optimize.fsolve(drift, np.r_[near, self.usual], xtol=1e-11), [len(self.state)]
        )

    def holding(self, q0):
        return self.balance(*q0)[1]

    def simulate(self, q0, drive):
        states = self.states(self.balance(*q0)[0], np.clip(drive, *self.bounds))
        return np.clip(np.nan_to_num(states[:, self.measured]), *self.joint_limits)


class FourTank(PCGym):
    """The two lower levels by two pumps, as pcgym ships it: a fifth of each flow goes straight
    down, which makes it non-minimum-phase."""

    model, state, measured, dt = "four_tank", [0.1, 0.1, 0.2, 0.1], [0, 1], 15.0
    home, span, tol, noise = np.array([0.09, 0.1]), 0.06, 5e-4, 1e-4
    bounds, usual, swing, nudge = [[0.1, 0.1], [10, 10]], np.full(2, 5.0), 3.0, np.full(2, 0.7)


class FourTankMP(FourTank):
    """The same with the valves of Johansson's (2000) minimum-phase setting."""

    settings = dict(gamma_1=0.7, gamma_2=0.6)


class Crystalliser(PCGym):
    """A seeded batch of K2SO4: concentration by temperature. It is never at rest. The seeds and
    the range are those of pcgym's tests. The model runs away if it is heated past saturation."""

    model, measured, dt, steps = "crystallization", [4], 0.5, 60
    state = [1478.00986666666, 22995.8230590611, 1800863.24079725, 248516167.940593, 0.15861523304]
    home, span, tol, noise = np.array(state[4:]), 0.03, 1e-4, 2e-5
    bounds, usual, nudge = [[10], [40]], np.array([35.0]), np.array([3.0])

    def resting(self, command):
        return self.home

    def balance(self, *q0):
        return self.state, self.usual

    def recipes(self, count, seed):
        rng, t = np.random.default_rng(seed), np.linspace(0, 1, self.steps)[:, None]
        return np.array([35 - rng.uniform(10, 20) * t ** rng.uniform(0.7, 2) for _ in range(count)])


# ---------------------------------------------------------------- the same, as they are really used


class GantryRunout(SotonGantry):
    """With a disturbance of ours that is the same in every trial."""

    def simulate(self, q0, drive):
        angle = 2 * np.pi * self.dt * np.arange(len(drive))[:, None]
        return super().simulate(q0, drive + 0.05 * np.sin(3 * angle) + 0.03 * np.sin(7 * angle))


class GantryStill(GantryRunout):
    """The task is only to stand still against that disturbance."""

    def movements(self, count, seed=0):
        return np.repeat(super().movements(count, seed)[:, :1], self.steps + 1, axis=1)


class GantryPI(SotonGantry):
    """Under a PI loop with a low-pass (ours), of which `feedback` can state only the P gain."""

    controller = np.array([78.0, -75.0, 0.0]), np.array([1, -1.5, 0.5])

    @functools.cached_property
    def filters(self):
        (over, under), sampled = self.controller, [_sampled(b, a, self.dt) for b, a in self.axes]
        return [(_product(b, under), _product(a, under) + _product(b, over)) for b, a in sampled]

    def drive(self, reference):
        return self.gains[0] * reference[0] + signal.lfilter(
            *self.controller, reference[:-1] - reference[0], axis=0
        )


class WoodBerryUpset(WoodBerry):
    """The feed rises by 0.03 lb/min at minute 20 of every trial, through the published model."""

    def movements(self, count, seed=0):
        return WoodBerry().movements(count, seed)

    def simulate(self, q0, drive):
        since = np.maximum(
            self.dt * np.arange(len(drive) + 1)[:, None] - 20 - np.array([8.1, 3.4]), 0
        )
        return super().simulate(q0, drive) + 0.03 * np.array([3.8, 4.9]) * (
            1 - np.exp(-since / [14.9, 13.2])
        )


class WoodBerrySwapped(WoodBerry):
    """Steam is listed before reflux."""

    usual, bounds = WoodBerry.usual[::-1], np.fliplr(WoodBerry.bounds)
    gain, lag, dead = map(np.fliplr, (WoodBerry.gain, WoodBerry.lag, WoodBerry.dead))


class TanksTripping(FourTankMP):
    """An interlock ends the trial, with NaN, when a level is under 5 cm."""

    def simulate(self, q0, drive):
        levels = super().simulate(q0, drive)
        levels[np.maximum.accumulate((levels < 0.05).any(axis=1))] = np.nan
        return levels

    def movements(self, count, seed=0):
        paths = FourTankMP().movements(3 * count, seed)
        return paths[paths.min(axis=(1, 2)) > 0.06][:count]


class DiskSettle(DiskDrive):
    """A seek of 20 samples, which rings the 4.1 kHz mode, and then 55 of standing still."""

    steps, span, tol, command_limit = 80, 5.0, 0.01, 0.5

    def movements(self, count, seed=0):
        seek = DiskDrive()
        seek.steps, seek.span = 20, self.span
        return np.pad(seek.movements(count, seed), ((0, 0), (5, 55), (0, 0)), mode="edge")


PLANTS = {
    "landau": Landau, "soton_gantry": SotonGantry, "emps": EMPS, "disk": DiskDrive, "tclab": TCLab,
    "wood_berry": WoodBerry, "tanks_mp": FourTankMP, "tanks_nmp": FourTank, "crystalliser": Crystalliser,
    "runout": GantryRunout, "still": GantryStill, "gantry_pi": GantryPI, "upset": WoodBerryUpset,
    "swapped": WoodBerrySwapped, "tripping": TanksTripping, "disk_settle": DiskSettle,
}  # fmt: skip
