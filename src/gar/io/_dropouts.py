"""Samples that a sensor missed, whether left blank or written as a number that stands for none."""

import numpy as np

from gar._checks import Array

_PLACEHOLDERS = np.array([0.0, 99, 999, 9999, 99_999, 999_999, 9_999_999])
_NO_POSITION = 1e15  # Optotrak, for one, writes -3.7e28
# A placeholder is told from a real sample by a leap this many times the largest ordinary step,
# of which there must be enough to judge by.
_LEAP, _FEWEST_STEPS = 4, 8


def placeholders(values: Array) -> Array:
    """Which of the (samples, d) values are runs of 0, -999 or the like, reached by a leap."""
    found = np.abs(values) > _NO_POSITION
    suspect = (np.abs(values) == _PLACEHOLDERS[:, None, None]).any(axis=0) | found
    # Even a point at rest does not visit the origin in all its coordinates, and come back.
    whole = suspect.all(axis=1) & (values.shape[1] > 1)
    for at in np.flatnonzero(suspect.any(axis=0)):
        rows = np.flatnonzero(np.isfinite(values[:, at]))
        marks, steps = suspect[rows, at], np.abs(np.diff(values[rows, at])) / np.diff(rows)
        ordinary = steps[~marks[1:] & ~marks[:-1]]
        if len(ordinary) < _FEWEST_STEPS:
            continue
        leaps = np.r_[False, steps > _LEAP * ordinary.max(), False]
        for first, end in np.flatnonzero(np.diff(np.r_[False, marks, False])).reshape(-1, 2):
            returns = leaps[first] and leaps[end] and whole[rows[first]]
            if returns or (ordinary.any() and leaps[first : end + 1].any()):
                found[rows[first:end], at] = True
    # One coordinate may be near zero anyway, so that its own leap does not show.
    return found | (whole & found.any(axis=1))[:, None]
