"""Anderson mixing: the weights on recent trials that best cancel their errors.

`doubt`, from 0 to 1, is how little the fitted model can be trusted far from the target.
"""

from __future__ import annotations

import numpy as np

from gar._checks import Array
from gar.solvers.windows import WINDOWS, windows


def overall_weights(gaps: Array, filled: Array, doubt: float) -> Array:
    """(B, H) weights that sum to one, from (B, H, T, n) errors in the slots marked `filled`."""
    if gaps.shape[1] == 1:
        return filled.astype(float)
    flat = gaps.reshape(*gaps.shape[:2], -1)
    precision = _precision(flat @ flat.swapaxes(1, 2) / gaps.shape[2], filled, doubt)
    return precision / (precision.sum(axis=1, keepdims=True) + 1e-300)


def causal_weights(gaps: Array, filled: Array, doubt: float) -> Array:
    """(B, H, T) weights, each moment's chosen from the errors up to that moment.

    On an unstable plant a trial holds for a while and then falls. Its early part is still good
    evidence, so the solved part grows from the start. Where every trial has strayed the weights
    sum to less than one, and the rest is left to the model.
    """
    batch, slots, steps, n = gaps.shape
    products = (gaps[:, :, None] * gaps[:, None]).reshape(batch, slots**2, -1)
    gram = (products @ np.repeat(windows(steps), n, axis=0)).swapaxes(1, 2).cumsum(axis=1) / WINDOWS
    precision = _precision(gram.reshape(batch, -1, slots, slots), filled[:, None], doubt)
    precision /= precision.sum(axis=2, keepdims=True) + 5 * doubt**2
    spread = windows(steps) / windows(steps).sum(axis=1, keepdims=True)
    return precision.swapaxes(1, 2) @ spread.T


def _precision(gram: Array, filled: Array, doubt: float) -> Array:
    # A mix is only as good as the plant is linear between the trials, so each weight is held back
    # in proportion to its trial's error, and more when that error is large.
    diagonal = np.einsum("...ii->...i", gram)
    diagonal += diagonal * (0.03 + (10 + 400 * doubt**2) * diagonal) + ~filled + 1e-20
    ones = np.broadcast_to(filled[..., None], (*diagonal.shape, 1)).astype(float)
    return (ones / gram if gram.shape[-1] == 1 else np.linalg.solve(gram, ones))[..., 0]
