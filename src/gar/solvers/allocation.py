"""Sharing efforts out among more commands than there are joints."""

from __future__ import annotations

import numpy as np

from gar import _core
from gar._checks import Array
from gar.limits import Bounds
from gar.models import InverseModel
from gar.models.inverse import across_dead_zone

_EXACTNESS = 1e4  # the weight of a missed effort, over that of the commands' size
_ACCURACY = 1e-9


def allocate(model: InverseModel, efforts: Array, bounds: Bounds, tone: float = 0.0) -> Array:
    """The (B, T, m) least commands within the bounds that give (B, T, n) efforts, or come nearest.

    Commands are measured in their ranges, from the share `tone` of the way up them.
    """
    if not model.redundant:
        return across_dead_zone(efforts, model.dead_zone)
    (n, m), (low, high) = model.mixing.shape, bounds.command
    bounded = np.isfinite(high - low)
    unit = np.where(bounded & (high > low), high - low, 1.0)
    rest = np.clip(np.where(bounded, low, 0) + tone * unit, low, high) if tone else np.zeros(m)
    strength = np.linalg.norm(model.mixing * unit, axis=1) + 1e-300
    rows = np.vstack([np.eye(m), model.mixing * unit / strength[:, None]])
    flat = efforts.reshape(-1, n) / strength
    targets = np.hstack([np.broadcast_to(rest / unit, (len(flat), m)), flat])

    def each(commands: Array, others: float) -> Array:
        return np.broadcast_to(np.append(commands, np.full(n, others)), targets.shape)

    shares = _core.planning.bounded_least_squares(
        np.broadcast_to(rows, (len(flat), m + n, m)),
        np.zeros(m + n, np.intp),
        each(np.ones(m), _EXACTNESS),
        targets,
        each(low / unit, -np.inf),
        each(high / unit, np.inf),
        m,
        _ACCURACY,
    )
    return np.clip(shares * unit, low, high).reshape(*efforts.shape[:2], m)
