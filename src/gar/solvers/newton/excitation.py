"""The first trials of a plant that has no controller and no model: short, small, and growing."""

from __future__ import annotations

import numpy as np

from gar import signals
from gar._checks import Array
from gar.solvers.newton import settings
from gar.solvers.options import Options
from gar.solvers.problem import Problem

_LONGER = 3.0  # the most that one probe may outlast the last
_LOUDER = 4.0, 30.0, 1000.0  # its growth: within limits, without them, and if the last was heard
_HEARD = 6.0  # deviations of the noise
_MOST_SHARE = 0.5  # of a command's range


class Excitation:
    """Smooth random waves about a centre. Each probe is sized from what the last one did."""

    def __init__(self, problem: Problem, options: Options, stray: Array, tol: Array) -> None:
        self._problem, self._stray, self._tol = problem, stray.min(axis=0), float(tol.min())
        self._rng = np.random.default_rng(options.seed)
        low, high = options.bounds.command
        rest = np.clip(0, low, high)
        self._room = np.maximum(high - rest, rest - low)
        # A command that rests at one of its limits can only be pushed the other way.
        self._side = (rest == low) * 1.0 - (rest == high)
        self.centre = np.broadcast_to(rest, (len(problem), problem.steps, len(rest)))
        self._bounded = np.isfinite(self._room)
        self._amplitude = np.where(
            self._bounded, settings.first_share * self._room, settings.first_unbounded
        )
        self._steps = min(settings.first_steps, problem.steps)
        self._previous: Array | None = None
        self._heard_steps = self.count = 0
        self.heard = self.moved = False

    def start_from(self, commands: Array, positions: Array) -> None:
        """Probe about a trial that the user chose, which has shown how long the plant lasts."""
        self.centre, self._previous, self._side = commands, positions, 0 * self._side
        lasted = signals.first_true(np.isnan(positions).any(axis=2)).min() - 1
        self._steps = max(self._steps, int(lasted) // 3)
        size = np.abs(commands).max(axis=(0, 1))
        self._amplitude = np.where(
            self._bounded | (size == 0), self._amplitude, settings.first_share * size
        )

    @property
    def enough(self) -> bool:
        """Whether every joint has answered clearly, for long enough to fit a model."""
        wanted = min(settings.rows_per_command * len(self._room), 2 * self._problem.steps)
        return (self.heard and self._heard_steps >= wanted) or self.count >= settings.most_probes

    def commands(self, tasks: Array) -> Array:
        steps, m = self._steps, len(self._room)
        phase = (np.arange(steps) + 0.5) / steps
        # Second derivatives of bumps that start and end at rest, so that a free mass does not drift.
        # The quicker waves barely move the plant, but they show any delay.
        harmonics = np.arange(1, max(min(steps // 4, 12), 3))
        bumps = np.sin(np.pi * phase)[:, None] ** 3 * np.sin(np.pi * np.outer(phase, harmonics))
        waves = np.diff(np.pad(bumps, ((1, 1), (0, 0))), 2, axis=0) if steps > 2 else bumps
        waves = waves / (np.abs(waves).max(axis=0) + 1e-300) / np.sqrt(harmonics)
        mixed = waves @ self._rng.normal(size=(len(tasks), len(harmonics), m))
        mixed /= np.abs(mixed).max(axis=1, keepdims=True) + 1e-300
        return self.centre[tasks, :steps] + self._amplitude * (mixed + self._side)

    def observe(self, tasks: Array, positions: Array) -> None:
        steps, previous = self._steps, self._previous
        self.count += 1
        lasted = int(signals.first_true(np.isnan(positions).any(axis=2)).min()) - 1
        if lasted < 4 <= steps:
            self._amplitude, self._steps = self._amplitude / _LOUDER[0], max(steps // 2, 4)
            return
        seen = positions[:, : lasted + 1]
        noise = _HEARD * signals.noise_level(seen).max(axis=0)
        still = (
            seen[:, :1]
            + np.arange(lasted + 1)[:, None] * self._problem.dt * self._problem.v0[tasks, None]
        )
        drift = answer = np.abs(seen - still).max(axis=(0, 1))
        if previous is not None and len(previous) == len(seen):
            # What the plant does by itself is alike in both probes, and grows as time squared.
            common = min(int(signals.first_true(np.isnan(previous).any(axis=2)).min()), lasted + 1)
            change = (seen - seen[:, :1])[:, :common] - (previous - previous[:, :1])[:, :common]
            answer = np.minimum(
                np.abs(change).max(axis=(0, 1)) * (lasted / max(common - 1, 1)) ** 2, drift
            )
        wanted = settings.probe_travel * self._stray
        clear = answer > np.maximum(3 * noise, 0.02 * wanted)
        self.heard = previous is not None and bool(clear.all())
        self.moved |= bool((answer > noise).all())
        self._heard_steps += lasted * len(tasks) * bool((answer > noise).all())
        self._previous = seen

        allowed = settings.drift_allowed * self._stray
        longer = min(np.sqrt((allowed / (drift + noise + 1e-300)).min()), _LONGER)
        self._steps = int(
            np.clip(longer * lasted, min(steps, 6), max(self._problem.steps // 2, steps))
        )
        louder = wanted / (np.maximum(answer, noise) * (self._steps / lasted) ** 2 + 1e-300)
        most = np.where(answer > noise, _LOUDER[2], _LOUDER[1])
        if len(louder) != len(self._room):
            louder, most = louder.min(), most.min()
        louder = np.minimum(louder, np.where(self._bounded, _LOUDER[0], most))
        self._amplitude = np.minimum(self._amplitude * louder, _MOST_SHARE * self._room)
