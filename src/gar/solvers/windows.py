"""Smooth windows over a movement, within which noisy samples are averaged."""

from __future__ import annotations

import functools

import numpy as np

from gar._checks import Array

WINDOWS = 12


@functools.lru_cache(maxsize=4)
def windows(steps: int) -> Array:
    """(T, WINDOWS) overlapping bumps that each sum to one."""
    place = (np.arange(steps)[:, None] + 0.5) / steps * (WINDOWS + 1) - np.arange(1, WINDOWS + 1)
    bumps = np.cos(0.5 * np.pi * np.clip(place, -1, 1)) ** 2 + 1e-30
    return np.asfortranarray(bumps / bumps.sum(axis=0))
