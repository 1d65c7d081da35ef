"""Sharing efforts out among more commands than there are joints."""

import numpy as np

from gar import _core
from gar._checks import Array
from gar.limits import Bounds
from gar.models.inverse.mixing import lingering
from gar.models.inverse.model import InverseModel, across_dead_zone, retention

_EXACTNESS = 1e4  # the weight of a missed effort, over that of the commands' size
_ACCURACY = 1e-9


def allocate(
    model: InverseModel,
    efforts: Array,
    paths: Array,
    dt: float,
    bounds: Bounds,
    tone: float = 0.0,
    near: Array | None = None,
) -> Array:
    """The (B, T, m) least commands within the bounds that give (B, T, n) efforts, or come nearest.

    Commands are measured in their ranges, from the share `tone` of the way up them, or
    from the commands `near` wherever those are not NaN.
    """
    if not model.redundant:
        return across_dead_zone(efforts, model.dead_zone)
    (n, m), (low, high) = model.mixing.shape, bounds.command
    bounded = np.isfinite(high - low)
    unit = np.where(bounded & (high > low), high - low, 1.0)
    rest = np.clip(np.where(bounded, low, 0) + tone * unit, low, high) if tone else np.zeros(m)
    kept = retention(model.release, dt)
    rest = np.broadcast_to(rest, (*efforts.shape[:2], m))
    if near is not None:
        rest = np.where(np.isnan(near), rest, lingering(near, kept))
    strength = np.linalg.norm(model.mixing * unit, axis=1) + 1e-300
    mixing = model.mixing_along(paths, dt) * unit / strength[:, None]

    def least(mixing: Array, efforts: Array, rest: Array, floor: Array) -> Array:
        def each(commands: Array, others: Array | float) -> Array:
            values = np.empty((len(efforts), m + n))
            values[:, :m], values[:, m:] = commands, others
            return values

        shares = _core.planning.bounded_least_squares(
            np.concatenate([np.broadcast_to(np.eye(m), (len(mixing), m, m)), mixing], axis=1),
            np.zeros(m + n, np.intp),
            each(np.ones(m), _EXACTNESS),
            each(rest / unit, efforts / strength),
            each(floor / unit, -np.inf),
            each(high / unit, np.inf),
            m,
            _ACCURACY,
        )
        return np.clip(shares * unit, floor, high)

    levels = least(mixing.reshape(-1, n, m), efforts.reshape(-1, n), rest.reshape(-1, m), low)
    levels = levels.reshape(*efforts.shape[:2], m)
    if not kept:
        return levels
    # What cannot let go in time is opposed by the others.
    for t in range(1, levels.shape[1]):
        floor = kept * levels[:, t - 1] + (1 - kept) * low
        if (rows := np.flatnonzero((levels[:, t] < floor).any(axis=1))).size:
            levels[rows, t] = least(mixing[rows, t], efforts[rows, t], rest[rows, t], floor[rows])
    falls = np.minimum(np.diff(levels, axis=1, prepend=levels[:, :1]), 0)
    return np.clip(levels + kept / (1 - kept) * falls, low, high)
