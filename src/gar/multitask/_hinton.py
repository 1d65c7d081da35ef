"""The Hinton diagram of task similarity."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import ArrayLike

from gar._extras import require

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_MAX_TICKS = 30


def plot_hinton(
    similarity: ArrayLike, tasks: ArrayLike | None = None, *, ax: Axes | None = None
) -> Axes:
    """Draw one square for each pair of tasks, with an area proportional to their similarity.

    Parameters
    ----------
    similarity : (n_tasks, n_tasks) array
        Such as a fitted model's `task_similarity_`.
    tasks : (n_tasks,) array, optional
        Their names, such as its `tasks_`.
    ax : matplotlib.axes.Axes, optional
        The axes to draw on, which are returned. The default is a new figure's.
    """
    collections = require("matplotlib.collections", extra="cli")
    matrix = np.asarray(similarity, dtype=float)
    if matrix.ndim != 2 or matrix.shape[0] != matrix.shape[1] or matrix.size == 0:
        raise ValueError(f"similarity should be a square matrix, got shape {matrix.shape}.")
    if not (np.isfinite(matrix).all() and matrix.min() >= 0):
        raise ValueError("similarity should be finite and not negative.")
    n_tasks = len(matrix)
    names = np.arange(n_tasks) if tasks is None else np.asarray(tasks)
    if names.shape != (n_tasks,):
        raise ValueError(f"tasks should have shape ({n_tasks},), got {names.shape}.")
    if ax is None:
        ax = require("matplotlib.pyplot", extra="cli").subplots(layout="constrained")[1]

    centers = np.indices(matrix.shape)[::-1].reshape(2, -1).T
    half_sides = 0.45 * np.sqrt(matrix.ravel() / (matrix.max() or 1.0))
    corners = np.array([(-1, -1), (1, -1), (1, 1), (-1, 1)])
    squares = centers[:, None] + half_sides[:, None, None] * corners
    ax.add_collection(collections.PolyCollection(squares, facecolors="#1f3a5f", linewidths=0))

    ticks = np.arange(0, n_tasks, -(-n_tasks // _MAX_TICKS))
    labels = [str(name) for name in names[ticks]]
    ax.set_xticks(ticks, labels, rotation=90 if max(map(len, labels)) > 2 else 0)
    ax.set_yticks(ticks, labels)
    ax.tick_params(length=0)
    ax.set(xlim=(-0.6, n_tasks - 0.4), ylim=(n_tasks - 0.4, -0.6), aspect="equal")
    ax.set(xlabel="Task", ylabel="Task")
    return ax
