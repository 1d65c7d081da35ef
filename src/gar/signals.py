"""Resampling, smoothing and noise of (B, T, n) signals, in whatever units they have."""

from typing import Any

import numpy as np

from gar import _core
from gar._checks import Array

# The standard deviation of white noise over the median size of its eighth difference.
_NOISE_PER_EIGHTH_DIFFERENCE = 1 / (113.4 * 0.6745)
# The second derivative of white noise under a Gaussian filter of w samples is this over w**2.5.
_CURVATURE_OF_NOISE = 0.46


def resample(paths: Array, steps: int) -> Array:
    """(K, T + 1, n) paths at `steps` + 1 even samples."""
    return interpolate(paths, np.linspace(0, paths.shape[1] - 1, steps + 1))


def interpolate(values: Array, rows: Array) -> Array:
    """Linearly, at fractional `rows` of the second axis."""
    below = rows.astype(int)
    above = np.minimum(np.ceil(rows).astype(int), values.shape[1] - 1)
    share = (rows - below).reshape(-1, *[1] * (values.ndim - 2))
    lower, upper = values.take(below, axis=1), values.take(above, axis=1)
    return lower + share * (upper - lower)


def resample_held(commands: Array, steps: int) -> Array:
    """(K, T, m) held commands over `steps` steps of the same whole duration."""
    count = commands.shape[1]
    if steps == count:
        return commands
    if steps > count:
        centres = (np.arange(steps) + 0.5) * count / steps - 0.5
        return interpolate(commands, np.clip(centres, 0, count - 1))
    # Longer steps take the mean of those that they cover, which keeps every impulse.
    impulse = np.insert(np.cumsum(commands, axis=1), 0, 0, axis=1)
    return np.diff(resample(impulse, steps), axis=1) * (steps / count)


def spread_held(commands: Array, steps: int) -> Array:
    """Smooth (T, m) held commands over more `steps`, whose means are the given ones."""
    if steps == len(commands):
        return commands
    from scipy.interpolate import make_interp_spline

    impulse = np.insert(np.cumsum(commands, axis=0), 0, 0, axis=0)
    spline = make_interp_spline(np.linspace(0, 1, len(impulse)), impulse, min(5, len(commands)))
    return np.diff(spline(np.linspace(0, 1, steps + 1)), axis=0) * (steps / len(commands))


def spread(path: Array, steps: int) -> Array:
    """A smooth (T + 1, n) path through the given one's rows, over more `steps`."""
    if steps == len(path) - 1:
        return path
    slopes = spread_held(np.diff(path, axis=0), steps) * ((len(path) - 1) / steps)
    return np.cumsum(np.vstack([path[0], slopes]), axis=0)


def smooth(values: Array, width: float | Array) -> Array:
    """A Gaussian filter of `width` samples, one width for all signals or one for each."""
    widths = np.broadcast_to(np.asarray(width, float), len(values))
    return _core.filters.smooth(np.ascontiguousarray(values), widths)


def low_pass(values: Array, width: float | Array) -> Array:
    """`smooth`, and then again on what that removed, which leaves slow content all but whole."""
    once = smooth(values, width)
    return once + smooth(values - once, width)


def noise_level(values: Array) -> Array:
    """The (B, n) deviation of white noise. An eighth difference leaves little of any movement."""
    if values.shape[1] < 10:
        return np.zeros(values[:, 0].shape)
    rough = np.abs(np.diff(values, 8, axis=1))
    # A coarse encoder stands still for most samples, which a median would take for no noise.
    return _NOISE_PER_EIGHTH_DIFFERENCE * np.maximum(np.median(rough, 1), 0.3 * rough.mean(1))


def quieting_width(noise: Array | float, curvature: Array | float) -> Array:
    """The filter width, in samples, that brings noise's second difference down to `curvature`."""
    ratio = noise / (curvature + 1e-300)
    return np.where(np.sqrt(6) * ratio > 1, (_CURVATURE_OF_NOISE * ratio) ** 0.4, 0.0)


def rms(values: Array, axis: int | tuple[int, ...] | None = None) -> Array:
    return np.sqrt(np.mean(np.square(values), axis))


def first_true(mask: Any) -> Array:
    """For each row, the index of its first True, or its length."""
    return np.where(mask.any(axis=1), mask.argmax(axis=1), mask.shape[1])


def steps_lasted(positions: Array) -> Array:
    """(B,): the steps of each trial before its first NaN; -1 if even its start is one."""
    return first_true(np.isnan(positions).any(axis=2)) - 1
