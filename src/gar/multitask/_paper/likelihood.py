"""The likelihood of the labels under the neighbourhood mixture.

Parameters have shape (tasks, features + 1, outputs), the intercept last. Two classes have one
output, the log-odds of the second; more classes have one each, under a softmax.
"""

from collections.abc import Sequence
from copy import copy
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy import sparse
from scipy.special import softmax

from gar.multitask._graph import Graph, Matrix
from gar.multitask._labels import UNLABELLED

_LEAST_PROBABILITY = 1e-300
_DENSE_MIN_VALUES = 20_000  # per task; above this, BLAS repays a Python loop over the tasks


class TaskEvidence(NamedTuple):
    """All that fitting needs from one task: its labels and the rows that they reach."""

    labels: NDArray
    neighborhoods: Matrix
    X: NDArray

    @classmethod
    def gather(cls, graph: Graph, codes: NDArray) -> TaskEvidence:
        labelled = np.flatnonzero(codes != UNLABELLED)
        neighborhoods, reached = graph.neighborhoods(labelled)
        return cls(codes[labelled], neighborhoods, graph.X[reached])


def from_logits(logits: NDArray) -> NDArray:
    """Return the class probabilities, (rows, classes), of `logits`, (rows, outputs)."""
    if logits.shape[1] > 1:
        return softmax(logits, axis=1)
    # One vectorised exponential serves both classes, each to full relative precision.
    odds = np.exp(np.minimum(logits[:, 0], 700))
    first = 1 / (1 + odds)
    return np.column_stack([first, np.minimum(odds * first, 1)])


class Likelihood:
    """``p(y_i) = sum_j b_ij p*(y_i | x_j, theta)`` for the labelled rows of every task."""

    def __init__(self, tasks: Sequence[TaskEvidence], n_classes: int) -> None:
        self.shape = (len(tasks), tasks[0].X.shape[1] + 1, 1 if n_classes == 2 else n_classes)
        self.n_classes = n_classes
        self.labels = np.concatenate([task.labels for task in tasks])
        self._own_class = np.arange(len(self.labels)), self.labels
        self._mix = _BlockDiagonal([task.neighborhoods for task in tasks])
        self._designs = [np.column_stack([task.X, np.ones(len(task.X))]) for task in tasks]
        self._design = _BlockDiagonal(self._designs)

    def pooled(self) -> Likelihood:
        """Return the likelihood of one model for all tasks, which keep their own graphs."""
        pooled = copy(self)
        pooled.shape = (1, *self.shape[1:])
        pooled._design = _BlockDiagonal([np.concatenate(self._designs)])
        return pooled

    def loss_and_gradient(self, theta: NDArray, weights: NDArray) -> tuple[float, NDArray]:
        """Return the weighted negative log-probability of the labels, and its gradient."""
        base = from_logits(self._design.apply(theta.reshape(-1, self.shape[2])))
        mixed = np.maximum(self._mix.apply(base)[self._own_class], _LEAST_PROBABILITY)
        pull = np.zeros((len(mixed), self.n_classes))
        pull[self._own_class] = weights / mixed
        # The expected count of each class at each reached row.
        counts = self._mix.apply_transposed(pull) * base
        if self.n_classes == 2:
            slope = counts[:, :1] * base[:, 1:] - counts[:, 1:] * base[:, :1]
        else:
            slope = base * counts.sum(axis=1, keepdims=True) - counts
        return -weights @ np.log(mixed), self._design.apply_transposed(slope).reshape(self.shape)


class _BlockDiagonal:
    """One block per task. Sparse or small blocks are merged, so many tasks cost one product."""

    def __init__(self, blocks: Sequence[Matrix]) -> None:
        small = all(isinstance(block, np.ndarray) for block in blocks) and (
            np.mean([np.prod(block.shape) for block in blocks]) < _DENSE_MIN_VALUES
        )
        if len(blocks) > 1 and (small or all(map(sparse.issparse, blocks))):
            blocks = [sparse.csr_array(sparse.block_diag(list(map(sparse.coo_array, blocks))))]
        self._blocks = blocks
        self._transposes = [block.T for block in blocks]

    def apply(self, values: NDArray) -> NDArray:
        return _apply_blocks(self._blocks, values)

    def apply_transposed(self, values: NDArray) -> NDArray:
        return _apply_blocks(self._transposes, values)


def _apply_blocks(blocks: Sequence[Matrix], values: NDArray) -> NDArray:
    if len(blocks) == 1:
        return blocks[0] @ values
    parts = np.split(values, np.cumsum([block.shape[1] for block in blocks[:-1]]))
    return np.concatenate([block @ part for block, part in zip(blocks, parts, strict=True)])
