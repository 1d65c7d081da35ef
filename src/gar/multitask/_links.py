"""Which tasks each task may be drawn near, and with what weight."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from sklearn.metrics import euclidean_distances
from sklearn.neighbors import NearestNeighbors

_ALL_PAIRS_MAX_TASKS = 100
_N_PARTNERS = 32  # beyond that many tasks, so that a fit's cost stays linear in them
_N_DIRECTIONS = 64
_N_BINS = 32
_MAX_SAMPLE = 2000
_SHARPNESS = 5.0


class Links(NamedTuple):
    """Task m is linked to tasks ``partners[m]`` with ``weights[m]``; both are (tasks, links)."""

    partners: NDArray
    weights: NDArray


def ordered_links(n_tasks: int) -> Links:
    """Link each task to those before it, or to an even sample that carries their weight."""
    slots = np.arange(_count_partners(n_tasks - 1, n_tasks))
    earlier = np.arange(n_tasks)[:, None]
    stride = np.maximum(earlier / len(slots), 1)
    return Links((slots * stride).astype(np.intp), stride * (slots < earlier))


def symmetric_links(n_tasks: int) -> Links:
    """Link each task to all others, or to a sample that carries their weight."""
    count = _count_partners(n_tasks - 1, n_tasks)
    offsets = 1 + np.random.default_rng(0).choice(n_tasks - 1, count, replace=False)
    partners = (np.arange(n_tasks)[:, None] + offsets) % n_tasks
    return Links(partners, np.full(partners.shape, (n_tasks - 1) / count))


def feature_links(summaries: NDArray, newcomers: NDArray | None = None) -> Links:
    """Link tasks with weight ``exp(-5 E / median E)``, where E is their energy distance.

    The links lead from each of `newcomers`, or else from each task of `summaries`, to the
    (other) tasks of `summaries`. A task's weights add up to the number of those.
    """
    n_tasks = len(summaries)
    n_others = n_tasks - (newcomers is None)
    search = NearestNeighbors(n_neighbors=_count_partners(n_others, n_tasks), algorithm="brute")
    distances, partners = search.fit(summaries).kneighbors(newcomers)
    sample = _sample(summaries, 2 * _ALL_PAIRS_MAX_TASKS)
    pairs = euclidean_distances(sample, squared=True)[np.triu_indices(len(sample), 1)]
    typical = max(np.median(pairs), 1e-12)
    weights = np.exp(-_SHARPNESS * (distances**2 - distances[:, :1] ** 2) / typical)
    return Links(partners, weights * (n_others / weights.sum(axis=1, keepdims=True)))


def summarize_tasks(tasks: Sequence[NDArray]) -> NDArray:
    """Return a vector per task; squared distances between them estimate the energy distance.

    On a line, the energy distance is twice the integral of the squared difference between two
    distribution functions, and in space it is proportional to the mean of that over directions.
    So each task is summarised once, by binned projections, and no pair of rows is compared.
    """
    samples = [_sample(X, _MAX_SAMPLE) for X in tasks]
    directions = _spread_directions(tasks[0].shape[1])
    pooled = _sample(np.concatenate(samples), 5 * _MAX_SAMPLE)
    low, high = np.quantile(pooled @ directions, [0.005, 0.995], axis=0)
    widths = np.maximum(high - low, 1e-12) / _N_BINS
    offsets = np.arange(_N_DIRECTIONS) * _N_BINS

    summaries = np.empty((len(tasks), _N_DIRECTIONS * _N_BINS))
    for summary, X in zip(summaries, samples, strict=True):
        bins = np.clip((X @ directions - low) / widths, 0, _N_BINS - 1).astype(np.intp)
        counts = np.bincount((bins + offsets).ravel(), minlength=len(summary))
        cumulative = counts.reshape(_N_DIRECTIONS, _N_BINS).cumsum(axis=1) / len(X)
        summary[:] = (cumulative * np.sqrt(2 * widths / _N_DIRECTIONS)[:, None]).ravel()
    summaries -= summaries.mean(axis=0)
    return summaries


def _count_partners(n_others: int, n_tasks: int) -> int:
    return n_others if n_tasks <= _ALL_PAIRS_MAX_TASKS else _N_PARTNERS


def _sample(rows: NDArray, size: int) -> NDArray:
    return rows if len(rows) <= size else np.random.default_rng(0).choice(rows, size, replace=False)


def _spread_directions(n_features: int) -> NDArray:
    """Return unit columns in orthogonal sets, which cover the sphere better than lone draws."""
    size = min(n_features, _N_DIRECTIONS)
    draws = np.random.default_rng(0).standard_normal((-(-_N_DIRECTIONS // size), n_features, size))
    return np.hstack(list(np.linalg.qr(draws)[0]))[:, :_N_DIRECTIONS]
