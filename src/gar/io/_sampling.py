"""Putting recordings on one even time grid."""

import math
from dataclasses import dataclass, replace

import numpy as np

from gar import _checks
from gar._checks import Array
from gar.errors import InputError
from gar.tasks import step_count

# Times this close to a grid, as a fraction of its step, were on it before they were printed.
_ON_GRID = 1e-3
_ONSET_SECONDS = 0.05
_FINE_BEND = 2e-3  # of a column's range: the second difference at a finely sampled peak
# The anti-alias filter: run both ways, it passes 0.3% at the new Nyquist frequency.
_ALIAS_ORDER, _ALIAS_CUTOFF = 8, 0.7


@dataclass(frozen=True)
class Recording:
    """Samples (n, d) at `times` (n,), of which the `span` from start to stop is wanted."""

    origin: str
    times: Array
    values: Array
    span: tuple[float, float]
    weights: Array | None = None  # (n, 1 or d)

    @property
    def duration(self) -> float:
        return float(self.span[1] - self.span[0])


def trim(recording: Recording) -> Recording:
    """Move an even recording's span to the nearest samples, which then need no interpolation."""
    times, (start, stop) = recording.times, recording.span
    if not on_grid(times, np.linspace(times[0], times[-1], len(times))):
        return recording
    first, last = (times[np.abs(times - end).argmin()] for end in (start, stop))
    return replace(recording, span=(first, last)) if first < last else recording


def rescale(recording: Recording, duration: float) -> Recording:
    times = (recording.times - recording.span[0]) * (duration / recording.duration)
    return replace(recording, times=times, span=(0.0, duration))


def natural_step(recordings: list[Recording]) -> float:
    """The finest usual step of the recordings, adjusted to divide that one's span."""
    steps = []
    for recording in recordings:
        gaps = np.diff(recording.times)
        usual = gaps[gaps < 10 * np.median(gaps)].mean()
        steps.append(recording.duration / max(1, round(recording.duration / usual)))
    return tidy(min(steps))


def tidy(step: float) -> float:
    """0.01 for 0.010000000000000002: steps are compared with those of libraries."""
    # The tolerance is that of times stored in single precision.
    round_steps = float(f"{step:.4g}"), 1 / float(f"{1 / step:.4g}")
    return next((short for short in round_steps if math.isclose(short, step, rel_tol=2e-7)), step)


def resample(recording: Recording, grid: Array, waypoints: bool = False) -> Array:
    times, values = recording.times, recording.values
    if np.diff(times).min() <= 0:
        raise InputError(recording.origin, "has times that are too close together to tell apart")
    return interpolate(times, values, grid, waypoints)


def interpolate(times: Array, values: Array, grid: Array, waypoints: bool = False) -> Array:
    """By a cubic spline, whose accelerations are continuous, unless the samples are on the grid.

    A spline swings wide of `waypoints` and of samples that come in bursts. There its slopes are
    cut to three times the neighbouring secants, which makes each piece monotone (Hyman, 1983).
    """
    first = np.abs(times - grid[0]).argmin()
    if on_grid(times[first : first + len(grid)], grid):
        return values[first : first + len(grid)]
    from scipy.interpolate import CubicHermiteSpline, CubicSpline

    spline, steps = CubicSpline(times, values), np.diff(times)[:, None]
    bursts = steps.max() > 4.5 * steps.min()
    if not (waypoints or bursts):
        return np.asarray(spline(grid))
    slopes, rises = spline(times, 1), np.diff(values, axis=0)
    secants = np.pad(rises / steps, ((1, 1), (0, 0)), "edge")
    before, after = 3 * secants[:-1], 3 * secants[1:]
    low, high = np.minimum(np.maximum(before, after), 0), np.maximum(np.minimum(before, after), 0)
    # A finely sampled peak does lie between its samples, and cutting it would jolt the machine.
    fine = np.abs(np.diff(rises, axis=0)) < _FINE_BEND * np.ptp(values, axis=0) * (not bursts)
    peak = np.pad(fine & (rises[:-1] * rises[1:] < 0), ((2, 2), (0, 0)))
    slopes = np.where(peak[:-2] | peak[1:-1] | peak[2:], slopes, np.clip(slopes, low, high))
    curve = CubicHermiteSpline(times, values, slopes)(grid)
    return np.where(peak.any(axis=0), curve, curve.clip(values.min(axis=0), values.max(axis=0)))


def resample_weights(times: Array, weights: Array, grid: Array) -> Array:
    """Linear between weights above zero. A via point or a window's end takes the nearest step."""
    counted, dt = weights > 0, grid[1] - grid[0]
    inside = np.transpose([np.interp(grid, times, own) > 1 - _ON_GRID for own in counted.T])
    result = inside * np.transpose([np.interp(grid, times, own) for own in weights.T])
    around = np.pad(counted, ((1, 1), (0, 0)), "edge")
    rows, columns = np.nonzero(counted & ~(around[:-2] & around[2:]))
    steps = (times[rows] - grid[0]) / dt
    kept = (steps > -_ON_GRID) & (steps < len(grid))
    # No trial can change its start, so a weight that comes later must stay later.
    nearest = np.clip(steps.round(), steps > _ON_GRID, len(grid) - 1).astype(int)
    np.maximum.at(result, (nearest[kept], columns[kept]), weights[rows, columns][kept])
    return result


def looped(recording: Recording, dt: float) -> Recording:
    """A cycle between two more, so that no filter or spline meets an end."""
    (start, stop), period = recording.span, recording.duration
    first, last = resample(recording, np.array(recording.span))
    if (np.abs(last - first) > 1e-6 * np.ptp(recording.values, axis=0)).any():
        advice = "with {periodic:True}, repeat the first row as the last"
        raise InputError(recording.origin, "does not end where it starts", advice)
    if abs((count := step_count(period, dt)) * dt - period) > _ON_GRID * dt:
        cause = f"has a cycle of {period:g} s, which is no whole number of steps"
        raise InputError(recording.origin, cause, "give {steps} in place of {dt}", steps=count)
    inner = np.abs(recording.times - (start + stop) / 2) < period / 2 - _ON_GRID * dt
    values = np.vstack([first, recording.values[inner]])
    times = (np.r_[start, recording.times[inner]] + period * np.arange(-1, 2)[:, None]).ravel()
    return replace(recording, times=times, values=np.tile(values, (3, 1)))


def on_grid(times: Array, grid: Array) -> bool:
    return len(times) == len(grid) and np.abs(times - grid).max() <= _ON_GRID * (grid[1] - grid[0])


def low_pass(recording: Recording, cutoff: float, order: int = 2) -> Recording:
    """Filter forward and backward, so without lag, by a Butterworth filter."""
    from scipy.signal import butter, sosfiltfilt

    grid = np.linspace(recording.times[0], recording.times[-1], len(recording.times))
    rate = 1 / (grid[1] - grid[0])
    if not 1e-6 * rate < cutoff < rate / 2:
        advice = f"{{smooth}} must lie between {1e-6 * rate:.3g} and {rate / 2:.4g} Hz"
        raise InputError(recording.origin, f"is sampled at {rate:.4g} Hz", advice)
    values = resample(recording, grid)
    # The filter starts from rest, so it is given the departure from a steady drift.
    drift = np.linspace(values[0], values[-1], len(grid))
    padding = min(len(grid) - 1, math.ceil(1.5 * order * rate / cutoff))
    sections = butter(order, cutoff, fs=rate, output="sos")
    values = drift + sosfiltfilt(sections, values - drift, axis=0, padlen=padding)
    return replace(recording, times=grid, values=values)


def without_aliases(recording: Recording, dt: float) -> Recording:
    """Remove what is too fast for steps of `dt`, and would pass for a slow movement."""
    times = recording.times
    step = (times[-1] - times[0]) / (len(times) - 1)
    if not 1.1 * step < dt < 1e5 * step:
        return recording
    filtered = low_pass(recording, _ALIAS_CUTOFF / (2 * dt), _ALIAS_ORDER)
    even = resample(recording, filtered.times)
    # The filter bends the ends a little, so a column with nothing to remove is left as it is.
    change = np.abs(filtered.values - even)
    margin = min(round(12 * dt / step), len(times) // 3)
    needed = change[margin : len(times) - margin].max(axis=0) > 0.2 * change.max(axis=0)
    return replace(filtered, values=np.where(needed, filtered.values, even))


def initial_velocity(recording: Recording) -> tuple[Array, bool]:
    """The slope of a polynomial through the first samples, and whether it is clearly not zero."""
    times = recording.times - recording.span[0]
    count = min(len(times), max(8, int(np.searchsorted(times, _ONSET_SECONDS)) + 1))
    reach, values = times[count - 1], recording.values[:count] - recording.values[0]
    degree = int(np.clip(count - 3, 1, 3))
    basis = np.vander(times[:count] / reach, degree + 1, increasing=True)
    inverse = np.linalg.pinv(basis)
    fit = inverse @ values
    if count == degree + 1:
        return fit[1] / reach, False
    noise = np.linalg.norm(values - basis @ fit, axis=0) / math.sqrt(count - degree - 1)
    clear = np.abs(fit[1]) > 5 * noise * np.linalg.norm(inverse[1])
    # A smooth start from rest leaves a small slope too, but one that explains little travel.
    clear &= np.abs(fit[1]) > 0.25 * np.abs(values).max(axis=0)
    clear &= fit[1] * values[1] >= 0
    clear &= np.abs(fit[1]) > 0.01 * reach
    return fit[1] / reach, bool(clear.any())


def grids(recordings: list[Recording], dt: float) -> list[Array]:
    """The times of the whole steps that fit: no movement is stretched or continued to fill one."""
    steps = []
    for recording in recordings:
        count = step_count(recording.duration, dt)
        steps.append(count - (count * dt > recording.duration + 0.01 * dt))
        if not steps[-1]:
            raise InputError(recording.origin, f"lasts under one step of {dt:g} s", "check {dt}")
    shape = (len(recordings), max(steps) + 1, recordings[0].values.shape[1])
    _checks.size_within_limit("the batch", shape)
    return [r.span[0] + np.arange(n + 1) * dt for r, n in zip(recordings, steps, strict=True)]
