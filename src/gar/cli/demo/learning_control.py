"""The demo's rival: PD-type iterative learning control.

With r the wanted path, e the last trial's error and u the setpoints::

    L x = x(t + lead) + derivative * x'(t + lead)
    first trial:  u = L r
    later ones:   u <- u + gain * Q L e

Q is a zero-phase low-pass filter. Starting from L r, and not r, cancels most of the servos' lag.
"""

import itertools
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy import signal

from gar._checks import Array
from gar.plants import Plant
from gar.tasks import Tasks


class Settings(NamedTuple):
    gain: float
    lead: int  # steps
    derivative: float  # s
    cutoff: float  # Hz


_GAINS, _LEADS = (0.7, 1.0, 1.2), range(2, 7)
_DERIVATIVES, _CUTOFFS = (0.01, 0.02, 0.035, 0.05), (4, 8, 16, 32, 48)
GRID = [Settings(*values) for values in itertools.product(_GAINS, _LEADS, _DERIVATIVES, _CUTOFFS)]
_DIVERGED = 10  # times the first trial's error


def errors_by_trial(
    plant: Plant, tasks: Tasks, settings: Settings, tol: float, max_trials: int
) -> Array:
    """The (B, max_trials) RMSE of each trial: NaN once a movement is solved, or has diverged."""
    wanted, dt = tasks.targets, tasks.dt
    later = np.minimum(np.arange(1, wanted.shape[1]) + settings.lead, wanted.shape[1] - 1)
    low_pass = signal.butter(2, settings.cutoff, fs=1 / dt)

    def ahead(x: Array) -> Array:
        return (x + settings.derivative * np.gradient(x, dt, axis=1))[:, later]

    errors = np.full((len(tasks), max_trials), np.nan)
    active, setpoints = np.arange(len(tasks)), ahead(wanted)
    for trial in range(max_trials):
        error = wanted[active] - plant.rollout(wanted[active, 0], setpoints[active], dt)
        rmse = np.sqrt(np.mean(error[:, 1:] ** 2, axis=(1, 2)))
        errors[active, trial] = np.where(np.isnan(rmse), np.inf, rmse)
        setpoints[active] += settings.gain * signal.filtfilt(*low_pass, ahead(error), axis=1)
        active = active[(rmse > tol) & (rmse < _DIVERGED * errors[active, 0])]
        if not len(active):
            break
    return errors


def tune(
    plant: Plant, tasks: Tasks, tol: float, max_trials: int, grid: Sequence[Settings] = ()
) -> tuple[Settings, int]:
    """The settings that do best on these very tasks, and the trials that it took to find them.

    The best come nearest to `tol`; of those that reach it, the best take the fewest trials.
    """
    grid = grid or GRID
    runs = [errors_by_trial(plant, tasks, settings, tol, max_trials) for settings in grid]
    reached = [np.maximum(np.nanmin(errors, axis=1), tol).prod() for errors in runs]
    trials = [np.sum(~np.isnan(errors)) for errors in runs]
    worst = [np.nanmin(errors, axis=1).max() for errors in runs]
    return grid[np.lexsort((worst, trials, reached))[0]], int(sum(trials))
