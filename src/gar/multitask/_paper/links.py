"""Which tasks each task may be drawn near, and with what weight."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

_ALL_PAIRS_MAX_TASKS = 100
_N_PARTNERS = 32  # beyond that many tasks, so that a fit's cost stays linear in them


class Links(NamedTuple):
    """Task m is linked to tasks ``partners[m]`` with ``weights[m]``; both are (tasks, links)."""

    partners: NDArray
    weights: NDArray


def ordered_links(n_tasks: int) -> Links:
    """Link each task to those before it, or to an even sample that carries their weight."""
    slots = np.arange(_count_partners(n_tasks))
    earlier = np.arange(n_tasks)[:, None]
    stride = np.maximum(earlier / len(slots), 1)
    return Links((slots * stride).astype(np.intp), stride * (slots < earlier))


def symmetric_links(n_tasks: int) -> Links:
    """Link each task to all others, or to a sample that carries their weight."""
    count = _count_partners(n_tasks)
    offsets = 1 + np.random.default_rng(0).choice(n_tasks - 1, count, replace=False)
    partners = (np.arange(n_tasks)[:, None] + offsets) % n_tasks
    return Links(partners, np.full(partners.shape, (n_tasks - 1) / count))


def _count_partners(n_tasks: int) -> int:
    return n_tasks - 1 if n_tasks <= _ALL_PAIRS_MAX_TASKS else _N_PARTNERS
