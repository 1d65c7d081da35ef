"""A new plant for every seed, so that no method can be tuned to them:  RandomPlant(seed)

One to three coupled axes, each a lag with perhaps a resonance, a right-half-plane zero, an integrator and a delay.
A plant takes setpoints, or signals that are bounded on one side and listed in any order. Some have a curved gain
or a disturbance that repeats. Units and time steps span seven and five decades.
"""

# ruff: noqa: E501, B905

import numpy as np
from peers.outside_plants import Process
from scipy import signal


class RandomPlant(Process):
    def __init__(self, seed=0):
        rng = np.random.default_rng([seed, 7])
        n, self.steps, self.dt = (
            rng.integers(1, 4),
            int(rng.integers(60, 160)),
            10 ** rng.uniform(-4, 1),
        )
        self.span = 10 ** rng.uniform(-4, 3)
        self.home, self.tol = (
            self.span * rng.uniform(-20, 20, n),
            self.span * 10 ** rng.uniform(-2.8, -2.1),
        )
        self.noise = self.tol * rng.choice([0, 0.03, 0.2])
        servo = rng.random() < 0.35
        self.drifts = (rng.random(n) < 0.25) & (not servo)
        self.filters = [self._axis(rng, drifts, servo) for drifts in self.drifts]
        if servo:
            self.command, self.gains = "position", (1, 0)
            self.usual, self.swing, self.mixing, self.curve = self.home, self.span, np.eye(n), 0.0
            self.bounds = self.home + np.outer([-5, 5], np.full(n, self.span))
        else:
            self.swing = 10 ** rng.uniform(-2, 2, n)
            self.usual, self.curve = self.swing * rng.uniform(1.5, 4, n), rng.choice([0, 0.15])
            self.mixing = (np.eye(n) + rng.uniform(-0.3, 0.3, (n, n)))[
                :, rng.permutation(n)
            ] * rng.choice([-1, 1], n)
            self.bounds = [0 * self.usual, self.usual + self.swing * rng.uniform(1.5, 4, n)]
        self.nudge = np.full(n, 0.05 if servo else 0.15) * self.swing
        angle = np.outer(np.arange(self.steps + 1), rng.uniform(0.05, 0.3, n))
        self.disturbance = rng.choice([0, 0, 0.03]) * (1 - np.cos(angle))
        super().__init__(seed)

    def _axis(self, rng, drifts, servo):
        b, a = (
            np.ones(1),
            np.poly(np.exp(-1 / rng.uniform(1, 6 if servo else 25, rng.integers(1, 3)))),
        )
        if rng.random() < 0.4:
            pole = np.exp(rng.uniform(0.2, 1.2) * (1j - rng.uniform(0.02, 0.2)))
            a = np.convolve(a, np.poly([pole, pole.conjugate()]).real)
        if rng.random() < 0.25:
            b = np.poly([rng.uniform(1.2, 2)])
        b = np.r_[np.zeros(1 + rng.integers(0, 5)), b * a.sum() / b.sum()]
        return (4 * b / self.steps, np.convolve(a, [1, -1])) if drifts else (b, a)

    def _effort(self, commands):
        x = (commands - self.usual) / self.swing
        return (x + self.curve * np.sin(1.5 * x) ** 2) @ self.mixing.T

    def holding(self, q0):
        if self.gains is not None:
            return np.zeros(self.n_joints)
        x, grid = (
            np.linalg.solve(self.mixing, (q0 - self.home) / self.span * ~self.drifts),
            np.linspace(-4, 4, 80001),
        )
        return self.usual + self.swing * np.interp(
            x, grid + self.curve * np.sin(1.5 * grid) ** 2, grid
        )

    def room(self, q0):
        return (
            np.outer([-3, 3], np.full(self.n_joints, self.span))
            if self.gains is not None
            else super().room(q0)
        )

    def resting(self, command):
        return self.home + self.span * self._effort(command)

    def simulate(self, q0, drive, disturbed=True):
        rest = (q0 - self.home) / self.span * ~self.drifts
        push = (
            self._effort(np.vstack([drive, drive[-1]]))
            - rest
            + disturbed * self.disturbance[: len(drive) + 1]
        )
        return q0 + self.span * np.column_stack(
            [signal.lfilter(*f, u) for f, u in zip(self.filters, push.T)]
        )

    def movements(self, count, seed=0):
        """Its own answers to smooth commands that begin at rest, without the disturbance."""
        starts, recipes = (
            [self.resting(u[0]) for u in self.recipes(count, seed)],
            self.recipes(count, seed),
        )
        rests = [
            u[0] if self.gains is not None else self.holding(q0) for q0, u in zip(starts, recipes)
        ]
        return np.array(
            [
                self.simulate(q0, u - u[0] + rest, False)
                for q0, u, rest in zip(starts, recipes, rests)
            ]
        )
