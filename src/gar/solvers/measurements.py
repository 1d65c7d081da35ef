"""Checks of what a user, or a user's plant, says that a machine did."""

from __future__ import annotations

import dataclasses
import itertools

import numpy as np

from gar import signals
from gar._checks import Array
from gar.errors import MeasurementError
from gar.library import Library
from gar.plants.description import Description
from gar.plants.protocol import blank_after
from gar.solvers.problem import Problem

_START_SHARE = 0.15  # of the movement's size, that a trial may start away from its task
_START_NOISE = 6.0  # deviations of the sensor's noise, which are allowed on top of that
_JUMP_SHARE = 0.05  # of the movement's size, that a jump must span
_JUMP_RATIO = 12.0  # times the changes of speed that are usual in that trial
_USUAL = 0.8  # the quantile of those changes that counts as usual
_KINKS_OF_A_SPIKE = 3
_KICK_SHARE = 0.3  # of a command's range in a trial, that it must change by to explain a jump
_KICK_ROWS = 5  # for which it then does
_SETTLING = 0.2  # of a trial, in which a quick actuator may snap to its first signal
_WEAK, _SOUND = 0.2, 0.5  # a trial's travel along the expected path, over that path's
_TOO_FAR = 1.5  # times the expected travel, in any direction
_LEAST_TRAVEL = 3.0  # tolerances, that the path must have for that ratio to count
_EXACT, _GROSS = 0.05, 0.5  # misses, over the expected travel: the second contradicts the first
_ABRUPT = 0.2  # of a trial's top speed, from which no machine stops dead in every joint
_LATE = 0.04, 0.08, 0.12, 0.18, 0.25  # of a trial: the shifts that are tried
_LATE_FIT = 0.4  # of the miss that is left with no shift
_NOISIER, _LOUD = 10.0, 0.1  # sensor noise, over the last trial's and over the tolerance


@dataclasses.dataclass(frozen=True)
class Expectation:
    """What a trial of some tasks should look like. Its methods take (A, T + 1, n) positions."""

    tasks: Array
    q0: Array
    commands: Array
    path: Array
    sizes: Array  # (A, n): the scale of each movement
    dt: float
    plant: Description

    def require_start(self, positions: Array) -> None:
        """Refuse positions that begin elsewhere than their task, naming the likely cause."""
        misplaced, slack = self._misplaced(positions)
        for row in np.flatnonzero(misplaced):
            start, q0 = positions[row, 0], self.q0[row]
            raise MeasurementError(
                f"task {self.tasks[row]} should start at {q0.round(6).tolist()}, but its positions "
                f"start at {start.round(6).tolist()}: {_cause(start, q0, slack[row])}"
            )

    def require_no_jump(self, positions: Array) -> None:
        names = self.plant.joint_names
        for row, sample, joint in np.argwhere(self._jumps(positions)).tolist():
            before, after = positions[row, sample - 1 : sample + 1, joint]
            raise MeasurementError(
                f"in task {self.tasks[row]}, joint {names[joint] if names else joint!r} jumps from "
                f"{before:.6g} to {after:.6g} at row {sample} ({sample * self.dt:.4g} s): a "
                "dropout, or a wrapped angle? Mend the sample, or put NaN from there on to abort"
            )

    def before_jumps(self, positions: Array) -> Array:
        """Make the positions NaN from the first jump on."""
        return blank_after(positions, self._jumps(positions).any(axis=2))

    def before_abort(self, positions: Array) -> Array:
        """Make the positions of aborted trials NaN from where they can no longer be believed.

        That is the first NaN, jump or frozen sample, or the moment furthest from what was expected.
        A trial that shows none of these tells nothing of when it was stopped.
        """
        frozen = _frozen(positions)
        misses = np.nan_to_num(np.abs(positions - self.path) / self.sizes[:, None]).max(axis=2)
        furthest = (misses > _START_SHARE) & (misses >= misses.max(axis=1, keepdims=True))
        ends = (np.isnan(positions) | self._jumps(positions)).any(axis=2) | frozen | furthest
        ends[:, 0] |= ~ends.any(axis=1) | self._misplaced(positions)[0]
        return blank_after(positions, ends)

    def _misplaced(self, positions: Array) -> tuple[Array, Array]:
        """Whether each trial started too far from its task, and the (A, n) slack that it had."""
        gaps, slack = np.abs(positions[:, 0] - self.q0), _START_SHARE * self.sizes
        if (gaps > slack).any():
            slack = slack + _START_NOISE * np.nan_to_num(signals.noise_level(positions))
        return np.any(gaps > slack, axis=1), slack

    def _jumps(self, positions: Array) -> Array:
        """(A, T + 1, n): the samples at which a joint leaps as no machine can."""
        found, rows = np.zeros(positions.shape, bool), positions.shape[1]
        kinks = np.diff(positions, 2, axis=1, prepend=positions[:, :1])
        large = np.abs(kinks) > _JUMP_SHARE * self.sizes[:, None]
        if rows <= _KINKS_OF_A_SPIKE + 1 or not large.any():
            return found
        # An impact or a runaway changes the speed for good, and a jump for one sample only.
        large[:, :-1] &= kinks[:, :-1] * kinks[:, 1:] < -0.5 * kinks[:, :-1] ** 2
        planned = np.abs(np.diff(self.path, 2, axis=1, prepend=self.path[:, :1])).max(axis=1)
        for row in np.flatnonzero(large.any(axis=(1, 2))):
            sizes = np.abs(kinks[row])
            count = np.isfinite(sizes).all(axis=1).sum()
            rank = max(min(int(_USUAL * count), count - _KINKS_OF_A_SPIKE - 1), 0)
            usual = np.maximum(np.sort(sizes, axis=0)[rank], planned[row])
            found[row, 1:] = large[row] & (sizes > _JUMP_RATIO * usual)
        if self.plant.command == "signal":
            found[:, : 4 + int(_SETTLING * rows)] = False
        return found & ~self._kicked()[:, :, None]

    def _kicked(self) -> Array:
        """(A, T + 1): the samples just after a command leaps, which a light joint may follow."""
        changes = np.abs(np.diff(self.commands, axis=1))
        usual = _JUMP_RATIO * np.quantile(changes, _USUAL, axis=1, keepdims=True)
        least = _KICK_SHARE * np.ptp(self.commands, axis=1, keepdims=True)
        kicks = np.pad((changes > np.maximum(usual, least)).any(axis=2), ((0, 0), (2, 0)))
        counts = np.pad(kicks.cumsum(axis=1), ((0, 0), (_KICK_ROWS, 0)))
        return counts[:, _KICK_ROWS:] > counts[:, :-_KICK_ROWS]


class Sceptic:
    """Asks to see twice what a sensor's fault could explain, and would make the commands wild.

    That is a trial that moves far less than expected or the other way, stops dead, runs late, is
    far noisier than the last, or misses grossly just after one that was exact.
    """

    def __init__(self, problem: Problem, library: Library, plant: Description, tol: Array) -> None:
        self._problem, self._tol, self._held = problem, tol, plant.closed_loop
        batch = len(problem)
        self._was_sound, self._doubted = np.ones(batch, bool), np.zeros(batch, bool)
        self._exact_rows = np.zeros(batch, int)  # of the last trial, if it was exact
        last = _noise(library.log[-1].movement[None]) if library.log else np.inf
        self._noise = np.full(batch, last)

    def doubts(self, tasks: Array, goal: Array | None, positions: Array) -> Array:
        """Which of these trials to pass over. `goal` is None if nothing was expected of them."""
        tol, noise, rows = self._tol[tasks], _noise(positions), positions.shape[1]
        doubted = noise > np.maximum(_NOISIER * self._noise[tasks], _LOUD * tol)
        sound, exact = self._was_sound[tasks], np.zeros(len(tasks), bool)
        if goal is not None:
            times = self._problem.dt * np.arange(rows)[:, None]
            coasting = goal[:, :1] + times * self._problem.v0[tasks, None]
            seen = ~np.isnan(positions)
            meant, made = (np.where(seen, q - coasting, 0) for q in (goal, positions))
            travel, miss = signals.rms(meant, (1, 2)), signals.rms(made - meant, (1, 2))
            gain, telling = _gain(meant, made), travel > _LEAST_TRAVEL * tol
            odd = (gain < _WEAK) & (signals.rms(made, (1, 2)) < _TOO_FAR * travel)
            odd |= (self._exact_rows[tasks] >= rows) & (miss > _GROSS * travel)
            if not self._held:  # a controller lags by itself, and keeps the machine near its path
                off = (miss > _EXACT * travel) & seen.all(axis=(1, 2))
                odd |= off & (_stops_dead(positions) | _runs_late(meant, made))
            doubted |= sound & telling & odd
            sound = ~telling | (gain > _SOUND)
            exact = telling & seen.all(axis=(1, 2)) & (miss < _EXACT * travel)
        self._doubted[tasks] = doubted = doubted & ~self._doubted[tasks]
        self._was_sound[tasks[~doubted]] = sound[~doubted]
        self._exact_rows[tasks] = rows * exact
        heard = ~doubted & np.isfinite(noise)
        self._noise[tasks[heard]] = noise[heard]
        return doubted


def _gain(meant: Array, made: Array) -> Array:
    """(A,): the multiple of each meant movement that comes nearest the one made."""
    return np.sum(meant * made, axis=(1, 2)) / (np.sum(meant**2, axis=(1, 2)) + 1e-300)


def _runs_late(meant: Array, made: Array) -> Array:
    def left(share: float) -> Array:
        rows = meant.shape[1]
        late = meant[:, np.maximum(np.arange(rows) - round(share * rows), 0)]
        return signals.rms(made - _gain(late, made)[:, None, None] * late, (1, 2))

    return np.min([left(share) for share in _LATE], axis=0) < _LATE_FIT * left(0)


def _stops_dead(positions: Array) -> Array:
    speeds = np.abs(np.diff(positions, axis=1)).max(axis=2)
    first = signals.first_true(_frozen(positions))
    last_speed = speeds[np.arange(len(speeds)), np.clip(first - 1, 0, speeds.shape[1] - 1)]
    return (first < positions.shape[1]) & (last_speed > _ABRUPT * speeds.max(axis=1))


def _frozen(positions: Array) -> Array:
    """(A, T + 1): the samples that every later one repeats exactly, but for the last."""
    as_last = (positions == positions[:, -1:]).all(axis=2)
    frozen = np.logical_and.accumulate(as_last[:, ::-1], axis=1)[:, ::-1]
    frozen[:, -1] = False
    return frozen


def _noise(positions: Array) -> Array:
    """(A,): each trial's sensor noise, or NaN if it was aborted."""
    return signals.noise_level(positions).max(axis=1)


def _cause(start: Array, q0: Array, slack: Array) -> str:
    def fits(values: Array) -> bool:
        return bool((np.abs(values - q0) <= slack).all())

    turns = np.rint((start - q0) / (2 * np.pi))
    guesses = {
        "they seem to be in degrees, not radians": np.radians(start),
        "they seem to be in radians, not degrees": np.degrees(start),
        "they seem to be in a unit a thousand times smaller, such as mm": start / 1000,
        "they seem to be in a unit a thousand times larger": start * 1000,
        "they seem to be relative to the start": start + q0,
        "they seem to be off by whole turns of 2 pi": start - 2 * np.pi * turns,
        "their signs seem to be reversed": np.copysign(start, q0),
    }
    for first, second in itertools.combinations(range(len(q0)), 2):
        swapped = start.copy()
        swapped[[first, second]] = start[[second, first]]
        guesses[f"joints {first} and {second} seem to be swapped"] = swapped
    guesses["the joints seem to be in another order"] = np.sort(start)[q0.argsort().argsort()]
    default = "bring the machine to the trial's q0 first, and give the start as row 0"
    return next((cause for cause, values in guesses.items() if fits(values)), default)
