"""The first trials of a plant that has no controller and no model: short, small, and growing."""

from __future__ import annotations

import itertools

import numpy as np

from gar import signals
from gar._checks import Array
from gar.models.settings import COUPLED_JOINTS
from gar.solvers.newton import settings
from gar.solvers.options import Options
from gar.solvers.problem import Problem

_LONGER = 3.0  # the most that one probe may outlast the last
_LOUDER = 4.0, 30.0, 1000.0  # its growth: within limits, without them, and if the last was heard
_HEARD = 5.0  # deviations of the noise
_CLEAR = 0.1  # of the travel that probes aim for: less may not have left a dead zone
_MOST_SHARE = 0.5  # of a command's range
_FALL = 0.5  # of the stray limit
_SHORTEST = 4  # steps


class Excitation:
    """Smooth random waves about a centre. Each probe is sized from what the last one did.

    While the plant falls by itself the probes stay short, and the centre moves toward the command
    that holds it.
    """

    first_steps = settings.FIRST_STEPS
    settles = False  # whether the plant, once held, is expected to stay so

    def __init__(self, problem: Problem, options: Options, stray: Array) -> None:
        self._problem, self._stray = problem, stray.min(axis=0)
        self._rng = np.random.default_rng(options.seed)
        self._bounds = low, high = options.bounds.command
        self._rest = rest = np.clip(0, low, high)
        self._room = np.maximum(high - rest, rest - low)
        self._centre = np.tile(rest, (len(problem), problem.steps, 1))
        self._bounded = np.isfinite(self._room)
        self._amplitude = np.where(
            self._bounded, settings.FIRST_SHARE * self._room, settings.FIRST_UNBOUNDED
        )
        self._steps = min(self.first_steps, problem.steps)
        self._probes: list[tuple[Array, Array]] = []  # commands, and departures from coasting
        self._coupled = len(low) == len(self._stray) >= COUPLED_JOINTS
        self._heard_steps = self.count = 0
        self._heard = self._falling = self.moved = False

    def return_to(self, commands: Array) -> None:
        """Probe about the start of trials that the model could not keep from falling."""
        self._centre[:] = commands[:, : settings.FIRST_STEPS].mean(axis=1, keepdims=True)
        self._steps = min(commands.shape[1], settings.FIRST_STEPS)
        self._falling, self.count = True, 1
        self._probes.clear()

    def once_more(self, commands: Array, positions: Array) -> None:
        """Probe about a trial whose commands have turned out too weak to matter."""
        steps = int(min(commands.shape[1], _LONGER * self._steps))
        self._centre[:] = commands[:, -1:]
        self._centre[:, : commands.shape[1]] = commands
        self._amplitude = self._amplitude * min(self._steps / steps, 1)
        self._probes = [(commands, self._departure(positions))]
        self._steps, self._heard = steps, False
        self.count = min(self.count, settings.MOST_PROBES - 3)

    def start_from(self, commands: Array, positions: Array) -> None:
        """Probe about a trial that the user chose, which has shown how long the plant lasts."""
        self._centre, lasted = commands.copy(), shared_steps(positions)
        self._probes.append((commands[:, :lasted], self._departure(positions[:, : lasted + 1])))
        self._steps = max(self._steps, lasted // 3)
        size = np.abs(commands).max(axis=(0, 1))
        guess = np.where(size > 0, settings.FIRST_SHARE * size, self._amplitude)
        self._amplitude = np.where(self._bounded, self._amplitude, guess)

    @property
    def enough(self) -> bool:
        """Whether every joint has answered clearly, for long enough to fit a model."""
        wanted = min(settings.ROWS_PER_COMMAND * len(self._room), 2 * self._problem.steps)
        ready = self._heard and self._heard_steps >= wanted and not self._falling
        return ready or self.count >= settings.MOST_PROBES

    @property
    def held(self) -> bool:
        """Whether the last probe held a plant that would have fallen."""
        return not self._falling and bool((self._centre != self._rest).any())

    def commands(self) -> Array:
        steps, (batch, _, m) = self._steps, self._centre.shape
        phase = (np.arange(steps) + 0.5) / steps
        # Second derivatives of bumps that start and end at rest, so that a free mass does not
        # drift. The quicker waves barely move the plant, but they show any delay.
        harmonics = np.arange(1, max(min(steps // 4, 12), 3))
        bumps = np.sin(np.pi * phase)[:, None] ** 3 * np.sin(np.pi * np.outer(phase, harmonics))
        waves = np.diff(np.pad(bumps, ((1, 1), (0, 0))), 2, axis=0)
        waves = waves / (np.abs(waves).max(axis=0) + 1e-300) / harmonics
        mixed = waves @ self._rng.normal(size=(batch, len(harmonics), m))
        mixed /= np.abs(mixed).max(axis=1, keepdims=True) + 1e-300
        if (shaped := self._shaped(mixed)) is not None:
            return np.clip(self._centre[:, :steps] + shaped, *self._bounds)
        if self._falling:  # a steady push shows best what would hold it
            mixed = 0.5 * mixed + 0.5 * self._rng.choice([-1, 1], (batch, 1, m))
        # A command at one of its limits can only be pushed the other way.
        low, high = self._bounds
        centre, amplitude = self._centre[:, :steps], self._amplitude
        return np.clip(centre, low + amplitude, high - amplitude) + amplitude * mixed

    def _shaped(self, waves: Array) -> Array | None:
        """Commands that would move each joint of a free mass by its own wave, if it is one.

        A wave on each command would move only an arm's lightest directions.
        """
        n = len(self._room)
        if self._falling or not self._coupled or len(self._probes) < 2:
            return None
        sent = np.vstack([(u[:, 2:] + u[:, 1:-1]).reshape(-1, n) / 2 for u, _ in self._probes])
        moved = np.vstack([np.diff(q, 2, axis=1).reshape(-1, n) for _, q in self._probes])
        mobility = np.linalg.lstsq(sent, moved, rcond=None)[0]
        mobility = (mobility + mobility.T) / 2
        left = np.square(moved - sent @ mobility).sum() / (np.square(moved).sum() + 1e-300)
        if left > 1 - settings.EXPLAINED_PROBES or np.linalg.eigvalsh(mobility)[0] <= 0:
            return None
        travel = np.abs(_integrated(waves)).max(axis=(0, 1))
        commands = waves * (settings.PROBE_TRAVEL * self._stray / travel) @ np.linalg.inv(mobility)
        most = np.minimum(_LOUDER[0] * np.abs(self._probes[-1][0]).max(), _MOST_SHARE * self._room)
        return commands / max((np.abs(commands) / most).max(), 1)

    def _departure(self, positions: Array) -> Array:
        times = np.arange(positions.shape[1])[:, None] * self._problem.dt
        return (positions - positions[:, :1] - times * self._problem.v0[:, None])[:, 1:]

    def observe(self, commands: Array, positions: Array) -> None:
        steps, lasted = self._steps, shared_steps(positions)
        self.count += 1
        if not lasted:
            self._amplitude, self._steps = self._amplitude / _LOUDER[0], max(steps // 2, _SHORTEST)
            return
        seen = self._departure(positions[:, : lasted + 1])
        noise = _HEARD * signals.noise_level(positions[:, : lasted + 1]).max(axis=0)
        drift = most = np.abs(seen).max(axis=(0, 1))
        least = 0 * drift  # the answer to the commands lies between `least` and `most`
        if self._probes:
            # What the plant does by itself is alike in both probes, and grows as time squared.
            earlier = self._probes[-1][1]
            common = min(earlier.shape[1], lasted)
            change = np.abs(seen[:, :common] - earlier[:, :common]).max(axis=(0, 1))
            stretch = (lasted / common) ** 2
            least = np.maximum(change, drift - stretch * np.abs(earlier).max(axis=(0, 1)))
            most = np.minimum(np.maximum(change * stretch, least), drift)
        self._probes.append((commands[:, :lasted], seen))
        wanted, allowed = settings.PROBE_TRAVEL * self._stray, settings.DRIFT_ALLOWED * self._stray
        self._heard = bool((least > np.maximum(2 * noise, _CLEAR * wanted)).all())
        self.moved |= bool((least > noise).all())

        longer = min(np.sqrt((allowed / (drift + noise + 1e-300)).min()), _LONGER)
        longest = max(
            self._problem.steps // (4 if self._coupled else 2),
            min(settings.FIRST_STEPS, self._problem.steps),
        )
        # A falling plant is let go far enough to show what its commands do, even after a delay.
        fallen = int(
            signals.first_true((np.abs(seen) > _FALL * self._stray).any(axis=(0, 2))[None])[0]
        )
        self._steps = int(
            np.clip(max(longer * lasted, fallen + 1), min(longest, _SHORTEST), longest)
        )
        if longer < 1:
            self._steps = min(self._steps, max(lasted, _SHORTEST))
        self._falling = longer < 1 and (
            self._falling or self.count == 1 or bool((drift > 2 * most).any())
        )
        # A fall shows little of how the plant answers about its hold.
        self._heard_steps += lasted * len(seen) * bool((drift > noise).all() and not self._falling)
        shift = self._move_centre() if self._falling else 0.0
        if np.any(shift):  # the answer was to the change of centre, and says little of the waves
            self._amplitude = np.minimum(
                self._amplitude, np.maximum(0.25 * shift, self._amplitude / 4)
            )
            return
        most = 0 * most if self._falling and self.count == 1 else most
        louder = np.maximum(wanted, 4 * noise) / (
            np.maximum(most, noise) * (self._steps / lasted) ** 2 + 1e-300
        )
        cap = np.where(most > noise, _LOUDER[2], _LOUDER[1])
        if len(louder) != len(self._room):
            louder, cap = louder.min(), cap.min()
        louder = np.where(cap > _LOUDER[1], louder, np.maximum(louder, _LOUDER[0]))
        louder = np.minimum(louder, np.where(self._bounded, _LOUDER[0], cap))
        if self._coupled and (most > noise).all():  # a push on any joint moves the lightest ones
            overall = max(float((allowed / 2 / (most * (self._steps / lasted) ** 2)).min()), 0.25)
            louder = np.minimum(louder, overall)
        self._amplitude = np.minimum(self._amplitude * louder, _MOST_SHARE * self._room)

    def _move_centre(self) -> Array:
        """Step toward the commands that would hold each task's start. Returns how far, at most."""
        recent = self._probes[-3 - len(self._room) :]
        steps = min(seen.shape[1] for _, seen in recent)
        sent, moved = (np.array([probe[k][:, :steps] for probe in recent]) for k in (0, 1))
        shifts = np.array([_to_hold(sent[:, b], moved[:, b]) for b in range(sent.shape[1])])
        tried = np.ptp(sent, axis=(0, 1, 2)) + 1e-300
        shifts /= np.maximum(np.abs(shifts / tried).max(axis=1, keepdims=True) / _LOUDER[0], 1)
        for b in np.flatnonzero(shifts.any(axis=1)):
            self._centre[b] = np.clip(sent[-1, b].mean(axis=0) + shifts[b], *self._bounds)
        return np.abs(shifts).max(axis=0)


def _integrated(commands: Array) -> Array:
    """How far (B, T, m) held accelerations move a mass from rest, in steps of unit length."""
    return (commands.cumsum(axis=1) - commands / 2).cumsum(axis=1)


def shared_steps(positions: Array) -> int:
    """The steps that every task's probe lasted."""
    return max(int(signals.steps_lasted(positions).min()), 0)


def _to_hold(sent: Array, moved: Array) -> Array:
    """What to add to the last of (P, S, m) probes' mean so as to cancel its (P, S, n) movement.

    The fit is movement = B (command - hold), after a delay and some integrations. B comes from the
    differences between probes, in which the hold cancels. It is zero if they do not show B.
    """
    count, steps, m = sent.shape
    best, shift = 1 - settings.EXPLAINED_PROBES, np.zeros(m)
    changes = (moved - moved.mean(axis=0)).reshape(-1, moved.shape[2])
    if count < 2 or (count - 1) * steps < m + 2:
        return shift
    inputs = np.concatenate([sent - sent[-1].mean(axis=0), np.ones((count, steps, 1))], axis=2)
    for order, delay in itertools.product(range(4), range(steps // 2 + 1)):
        acting = np.pad(inputs, ((0, 0), (delay, 0), (0, 0)))[:, :steps]
        for _ in range(order):
            acting = acting.cumsum(axis=1) - 0.5 * acting
        design = (acting - acting.mean(axis=0))[:, :, :m].reshape(-1, m)
        gains = np.linalg.lstsq(design, changes, rcond=None)[0]
        left = np.square(changes - design @ gains).sum(axis=0) / (
            np.square(changes).sum(axis=0) + 1e-300
        )
        if left.mean() < best:
            best, step = left.mean(), acting[-1, :, m]
            fall = step @ (moved[-1] - acting[-1, :, :m] @ gains) / (step @ step)
            shift = np.linalg.lstsq(gains.T, -fall, rcond=None)[0]
    return shift
