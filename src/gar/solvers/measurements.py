"""Checks of what a user says that a machine did."""

from __future__ import annotations

import itertools

import numpy as np

from gar import signals
from gar._checks import Array
from gar.errors import MeasurementError

_START_SHARE = 0.15  # of the stray limit, that a trial may start away from its task
_JUMP_SHARE = 0.05  # of the stray limit, that a jump must span
_JUMP_RATIO = 12.0  # times the changes of speed that are usual in that trial


def misplaced(positions: Array, q0: Array, stray: Array) -> Array:
    """(A, n): the joints that did not start where they should."""
    return np.abs(positions[:, 0] - q0) > _START_SHARE * stray


def jumps(positions: Array, expected: Array, stray: Array) -> Array:
    """(A, T + 1, n): the samples at which a joint leaps as no machine can."""
    found = np.zeros(positions.shape, bool)
    if positions.shape[1] > 8:
        kinks = np.nan_to_num(np.abs(np.diff(positions, 2, axis=1)))
        planned = np.abs(np.diff(expected, 2, axis=1)).max(axis=1, keepdims=True)
        usual = np.maximum(np.quantile(kinks, 0.8, axis=1, keepdims=True), planned)
        found[:, 2:] = kinks > np.maximum(_JUMP_RATIO * usual, _JUMP_SHARE * stray[:, None])
    return found


def require_plausible(
    positions: Array, expected: Array, stray: Array, tasks: Array, dt: float, names: tuple[str, ...]
) -> None:
    """Refuse (A, T + 1, n) positions that are plainly a mistake, naming it."""
    q0, unchanged = expected[:, 0], "The search is unchanged"
    for row in np.flatnonzero(misplaced(positions, q0, stray).any(axis=1)):
        start = positions[row, 0]
        cause = _cause(start, q0[row], _START_SHARE * stray[row])
        raise MeasurementError(
            f"task {tasks[row]} should start at {q0[row].round(6).tolist()}, but its positions "
            f"start at {start.round(6).tolist()}: {cause}. {unchanged}"
        )
    for row, sample, joint in np.argwhere(jumps(positions, expected, stray)):
        before, after = positions[row, sample - 1 : sample + 1, joint]
        raise MeasurementError(
            f"in task {tasks[row]}, joint {names[joint] if names else int(joint)!r} jumps from "
            f"{before:.6g} to {after:.6g} at row {sample} ({sample * dt:.4g} s): a dropout, or a "
            f"wrapped angle? Mend the sample, or put NaN from there on to abort. {unchanged}"
        )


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


def before_abort(positions: Array, expected: Array, stray: Array) -> Array:
    """The positions of aborted trials, with NaN from where they can no longer be believed.

    That is the first NaN, jump or frozen sample, or the moment furthest from what was expected.
    A trial that shows none of these tells nothing of when it was stopped.
    """
    lost = np.isnan(positions).any(axis=2)
    frozen = np.logical_and.accumulate(
        (positions == positions[:, -1:]).all(axis=2)[:, ::-1], axis=1
    )[:, ::-1]
    frozen[:, -1] = False
    misses = np.nan_to_num(np.abs(positions - expected) / stray[:, None]).max(axis=2)
    far = (misses > _START_SHARE) & (misses >= misses.max(axis=1, keepdims=True))
    ends = signals.first_true(lost | frozen | far | jumps(positions, expected, stray).any(axis=2))
    ends[(ends == positions.shape[1]) | misplaced(positions, expected[:, 0], stray).any(axis=1)] = 0
    return np.where((np.arange(positions.shape[1]) < ends[:, None])[:, :, None], positions, np.nan)
