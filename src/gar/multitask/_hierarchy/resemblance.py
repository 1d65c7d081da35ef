"""Which tasks look alike, judged from all their rows, labelled or not."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray
from scipy.spatial.distance import pdist
from sklearn.decomposition import KernelPCA

_N_DIRECTIONS = 32
_N_BINS = 16
_MAX_SAMPLE = 2000  # rows that describe a task
_MAX_LANDMARKS = 100  # tasks that define the coordinates, so that cost stays linear in the rest


def task_coordinates(tasks: Sequence[NDArray], count: int) -> NDArray:
    """Return up to `count` coordinates of each task, (tasks, coordinates), the main one first.

    They are principal components of the kernel ``exp(-E / (2 median E))``, where E is the energy
    distance between two tasks' rows. A term that is linear in them is alike for like tasks.
    """
    if len(tasks) > 2:
        summaries = summarize_tasks(tasks)
        landmarks = sample_rows(summaries, _MAX_LANDMARKS)
        distances = pdist(landmarks, "sqeuclidean")
        if (distances := distances[distances > 1e-9]).size:
            components = KernelPCA(
                count, kernel="rbf", gamma=0.5 / np.median(distances), eigen_solver="dense"
            ).set_output(transform="default")
            coordinates = components.fit(landmarks).transform(summaries)
            return coordinates[:, components.eigenvalues_ > 1e-6]
    return np.empty((len(tasks), 0))


def summarize_tasks(tasks: Sequence[NDArray]) -> NDArray:
    """Return a vector per task; squared distances between them estimate the energy distance.

    On a line, the energy distance is twice the integral of the squared difference between two
    distribution functions, and in space it is proportional to the mean of that over directions.
    So each task is summarised once, by binned projections, and no pair of rows is compared.
    """
    samples = [sample_rows(X, _MAX_SAMPLE) for X in tasks]
    directions = _spread_directions(tasks[0].shape[1])
    pooled = sample_rows(np.concatenate(samples), _MAX_SAMPLE)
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


def sample_rows(rows: NDArray, size: int) -> NDArray:
    """Return `rows`, or a fixed sample of `size` of them."""
    return rows if len(rows) <= size else np.random.default_rng(0).choice(rows, size, replace=False)


def _spread_directions(n_features: int) -> NDArray:
    """Return unit columns in orthogonal sets, which cover the sphere better than lone draws."""
    size = min(n_features, _N_DIRECTIONS)
    draws = np.random.default_rng(0).standard_normal((-(-_N_DIRECTIONS // size), n_features, size))
    return np.hstack(list(np.linalg.qr(draws)[0]))[:, :_N_DIRECTIONS]
