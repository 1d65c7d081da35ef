"""Finding when a trial began, from the commands that a logger saw."""

import numpy as np

from gar._checks import Array
from gar.errors import InputError

_MISMATCH = 0.1  # the largest RMS difference from what was sent, over that of its changes
_CANDIDATES, _ZOOMS = 33, 6


def start_of_commands(path: str, seconds: Array, logged: Array, sent: Array, dt: float) -> float:
    """The time at which the (N, m) `logged` commands begin to follow the (T, m) `sent`.

    It minimises their squared difference, with `sent` either held over each step or joined by
    straight lines. Where a range of times fits alike the latest is taken, which is exact for a
    logger that runs in step with the controller.
    """
    remedy = "give the trial's beginning with {start} or {trigger}"
    if logged.shape[1] != sent.shape[1]:
        cause = f"has {logged.shape[1]} columns of commands, but {sent.shape[1]} were sent"
        raise InputError(path, cause, f"check {{commands}}, or {remedy}")
    if not np.ptp(sent, axis=0).any():
        # While one command is held throughout, any part of the file is the trial.
        spare = seconds[-1] - seconds[0] - len(sent) * dt
        if np.allclose(logged, sent[0], 1e-4, 1e-9):
            return float(seconds[0] + max(spare / 2, 0))
        raise InputError(path, "cannot be timed by commands that never change", remedy)
    if seconds[-1] - seconds[0] > (100 * len(seconds) + len(sent)) * dt:
        raise InputError(path, "has too few samples to match its commands", remedy)
    logged, sent = logged - sent[0], sent - sent[0]
    misfit = _misfit_by_step(seconds, logged, sent, dt)
    best = int(misfit.argmin())
    if misfit[best] < 0.5:
        reach = 2 * max(dt, np.median(np.diff(seconds)))
        rough = seconds[0] + best * dt
        fits = [_refine(seconds, logged, sent, dt, rough, reach, held) for held in (True, False)]
        error, begin = min(fits)
        if error < _MISMATCH**2:
            apart = np.abs(np.arange(len(misfit)) - best) >= len(sent) / 2
            if (misfit[apart] < max(2 * misfit[best], _MISMATCH**2)).any():
                raise InputError(path, "holds this trial's commands more than once", remedy)
            return begin
    advice = f"if it is this trial's file, check {{commands}} and their unit, or {remedy}"
    raise InputError(path, "does not hold the commands that were sent", advice)


def _misfit_by_step(seconds: Array, logged: Array, sent: Array, dt: float) -> Array:
    """For a start at each multiple of dt: the squared difference, over the squares of `sent`."""
    from scipy.signal import fftconvolve

    count = int((seconds[-1] - seconds[0]) / dt) + 1
    grid = seconds[0] + (np.arange(count) + 0.5) * dt
    even = logged[np.searchsorted(seconds, grid, "right") - 1]
    overlap = np.minimum(count - np.arange(count), len(sent))
    own = np.r_[0, np.cumsum((sent**2).sum(axis=1))]
    theirs = np.r_[0, np.cumsum((even**2).sum(axis=1))]
    cross = fftconvolve(even, sent[::-1], axes=0)[len(sent) - 1 :].sum(axis=1)
    squares = own[overlap] + theirs[np.arange(count) + overlap] - theirs[:-1] - 2 * cross
    # An aborted trial overlaps in part, but a part in which almost nothing happens fits anywhere.
    floor = 1e-6 * own[-1]
    return np.where(own[overlap] > floor, squares / np.maximum(own[overlap], floor), 1.0)


def _refine(
    seconds: Array, logged: Array, sent: Array, dt: float, begin: float, reach: float, held: bool
) -> tuple[float, float]:
    """The relative squared difference at the best start within `reach` of `begin`, and that."""
    inside = (seconds >= begin + reach) & (seconds < begin + (len(sent) - 1) * dt - reach)
    seconds, logged = seconds[inside], logged[inside]
    if not logged.any():
        return np.inf, begin
    slopes = np.diff(sent, axis=0, append=sent[-1:]) * (not held)

    def error(start: float) -> float:
        part, whole = np.modf(np.clip((seconds - start) / dt, 0, len(sent) - 1))
        model = sent[whole.astype(int)] + part[:, None] * slopes[whole.astype(int)]
        return float(((logged - model) ** 2).sum() / (logged**2).sum())

    for _ in range(_ZOOMS):
        starts = begin + np.linspace(reach, -reach, _CANDIDATES)
        begin = starts[np.argmin([error(start) for start in starts])]
        reach *= 2 / (_CANDIDATES - 1)
    return error(begin), float(begin)
