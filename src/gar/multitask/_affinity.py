"""How alike the tasks' features are, which needs no labels."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from gar.multitask._prior import squared_distances

_N_DIRECTIONS = 64
_N_BINS = 32
_MAX_ROWS = 2000
_SHARPNESS = 5.0


def energy_distances(tasks: Sequence[NDArray]) -> NDArray:
    """Estimate the energy distance between each pair of tasks' rows, up to a common factor.

    On a line, the energy distance is twice the integral of the squared difference between two
    distribution functions, and in space it is proportional to the mean of that over directions.
    So each task is summarised once, by binned projections, and no pair of rows is compared.
    """
    rng = np.random.default_rng(0)  # a quadrature rule: the same for every fit
    samples = [X if len(X) <= _MAX_ROWS else rng.choice(X, _MAX_ROWS, False) for X in tasks]
    directions = _spread_directions(tasks[0].shape[1], rng)
    pooled = np.concatenate(samples)
    if len(pooled) > _MAX_ROWS:
        pooled = rng.choice(pooled, _MAX_ROWS, replace=False)
    low, high = np.quantile(pooled @ directions, [0.005, 0.995], axis=0)
    widths = np.maximum(high - low, 1e-12) / _N_BINS
    offsets = np.arange(_N_DIRECTIONS) * _N_BINS

    summaries = np.empty((len(tasks), _N_DIRECTIONS * _N_BINS))
    for summary, X in zip(summaries, samples, strict=True):
        bins = np.clip((X @ directions - low) / widths, 0, _N_BINS - 1).astype(np.intp)
        counts = np.bincount((bins + offsets).ravel(), minlength=len(summary))
        cumulative = counts.reshape(_N_DIRECTIONS, _N_BINS).cumsum(axis=1) / len(X)
        summary[:] = (cumulative * np.sqrt(widths)[:, None]).ravel()
    return squared_distances(summaries - summaries[0]) * (2 / _N_DIRECTIONS)


def feature_links(distances: NDArray) -> NDArray:
    """Weigh each other task by ``exp(-5 E / median E)``, scaled to a mean of one per row."""
    others = ~np.identity(len(distances), bool)
    typical = np.median(distances[others]) or 1.0
    exponents = np.where(others, -_SHARPNESS * distances / typical, -np.inf)
    links = np.exp(exponents - exponents.max(axis=1, keepdims=True))
    return links * ((len(links) - 1) / links.sum(axis=1, keepdims=True))


def _spread_directions(n_features: int, rng: np.random.Generator) -> NDArray:
    """Return unit columns in orthogonal sets, which cover the sphere better than lone draws."""
    size = min(n_features, _N_DIRECTIONS)
    draws = rng.standard_normal((-(-_N_DIRECTIONS // size), n_features, size))
    return np.hstack(list(np.linalg.qr(draws)[0]))[:, :_N_DIRECTIONS]
