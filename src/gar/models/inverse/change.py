"""Finding where in its log a plant changed."""

import numpy as np

from gar._checks import Array
from gar.models.inverse.samples import Samples
from gar.settings import SETTINGS


def since_last_change(samples: Samples, targets: Array, fitted: Array) -> Array:
    """The rows from the plant as it now is, given the (rows, n) efforts and their fit.

    A change shows as a step in the ratio of the efforts sent to those that the fit expects. A piece
    with little of either, such as an idle one, has little say.
    """
    sent, expected = (
        np.transpose([samples.mean_by_piece(column**2) for column in values.T])
        for values in (targets, fitted)
    )
    balance = (sent - expected) / (sent + expected + 0.1 * sent.mean(axis=0) + 1e-300)
    sound, start = np.flatnonzero(samples.mean_by_piece(samples.suspect) == 0), 0
    while split := _last_step(balance[sound[start:]]):
        start += split
    current = samples.owners >= (start and sound[start])
    # Until the changed plant can be fitted by itself, the old one is the better model of it.
    fewest = SETTINGS.movements_per_joint * (targets.shape[1] - 1)
    if start and len(np.unique(samples.movements[current])) < fewest:
        old = len(np.unique(samples.movements[~current]))
        current = ~current if old >= fewest else current
    return current


def _last_step(balance: Array) -> int:
    """Where (P, n) values step to another level, or zero.

    Ever shorter stretches up to the newest are tried, since a change and its undoing cancel in a
    long one.
    """
    count = len(balance)
    while count >= SETTINGS.fewest_compared:
        recent = balance[-count:] - balance[-count:].mean(axis=0)
        before = np.arange(1, count)[:, None]
        between = np.cumsum(recent, axis=0)[:-1] ** 2 * count / (before * (count - before))
        within = ((recent**2).sum(axis=0) - between) / (count - 2) + SETTINGS.least_scatter**2
        # Two are too few to tell a change from an unusual movement.
        evidence = (between / within).max(axis=1)[:-2] * (before[:-2, 0] > 2)
        if evidence.max() >= SETTINGS.change_evidence:
            return len(balance) - count + 1 + int(evidence.argmax())
        count //= 2
    return 0
