"""Targets that are rougher than any machine can follow."""

import numpy as np

from gar import _core, signals
from gar._checks import Array
from gar.models.protocol import Experience
from gar.settings import SETTINGS


def smoothed(paths: Array, tol: Array) -> Array:
    """Rough paths, smoothed as far as a share of the tolerance allows. Noise only costs effort."""
    rough = np.flatnonzero(_is_rough(paths))
    goals, width = paths.copy() if rough.size else paths, 0.7
    while rough.size and width < paths.shape[1] / 20:
        smoother = signals.low_pass(paths[rough], width)
        near = (
            signals.rms(smoother - paths[rough], (1, 2)) <= SETTINGS.target_smoothing * tol[rough]
        )
        goals[rough[near]] = smoother[near]
        rough, width = rough[near & _is_rough(smoother, 0.1 / width**2)], 1.5 * width
    return goals


def _is_rough(paths: Array, level: float = 1.0) -> Array:
    powers = _core.filters.difference_powers(paths, 2)
    return powers[:, 1] > level * SETTINGS.roughness * powers[:, 0]


def leaps(paths: Array, tol: Array) -> Array:
    """(B,): whether a path jumps, between two samples, by several tolerances."""
    if paths.shape[1] < 8:
        return np.zeros(len(paths), bool)
    kinks = np.abs(np.diff(paths, 2, axis=1)).max(axis=2)
    return kinks.max(axis=1) > np.maximum(
        SETTINGS.target_leap * np.quantile(kinks, 0.9, axis=1), 2 * tol
    )


def shrunk(path: Array, share: float, speed: Array) -> Array:
    """Toward the nearest thing to holding still: the (n,) first step's `speed` dies away."""
    phase = np.linspace(0, 1, len(path))[:, None]
    still = path[0] - 0.2 * (len(path) - 1) * np.expm1(-5 * phase) * speed
    return still + share * (path - still)


def rejoined(path: Array, start: Array, tolerances: Array, weights: Array | None) -> Array:
    """From another start, back onto the path as gently as most of the tolerance allows."""
    weights = np.ones(path.shape) if weights is None else weights + 1e-300
    for steps in np.geomspace(max(len(path) / 2, 4), 4, 12):
        left = np.clip(1 - np.arange(len(path)) / steps, 0, 1)[:, None]
        gaps = (start - path[0]) * left**3 * (10 - 15 * left + 6 * left**2)
        squares = np.average((gaps / tolerances)[1:] ** 2, 0, weights[1:])
        if squares.max() < SETTINGS.rejoining**2:
            break
    return path + gaps


def as_smooth_as(commands: Array, known: Experience) -> Array:
    """(T, m) commands without what is too quick for the goal to need: that is amplified noise.

    A filter on a linear plant's commands does the same to its outputs, so the goal shows its cost.
    """
    goal, width = known.wanted.movement[None], known.stride
    while width > 1:
        change = (signals.low_pass(goal, width) - goal) / known.tolerances
        if signals.rms(change) < SETTINGS.noise_floor:
            return signals.low_pass(commands[None], width)[0]
        width /= 2
    return commands
