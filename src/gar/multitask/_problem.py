"""What a model is fitted to, and what it must offer."""

from dataclasses import dataclass
from functools import cached_property
from typing import Protocol

import numpy as np
from numpy.typing import NDArray

from gar.multitask._graph import Graph
from gar.multitask._labels import UNLABELLED


@dataclass(frozen=True)
class Problem:
    """Scaled training rows, with each row's label code, weight and task code."""

    X: NDArray
    codes: NDArray
    weights: NDArray
    tasks: NDArray
    n_classes: int
    task_rows: list[NDArray]
    graphs: list[Graph]

    @cached_property
    def labelled(self) -> NDArray:
        """The numbers of the labelled rows, task by task."""
        rows = np.concatenate(self.task_rows)
        return rows[self.codes[rows] != UNLABELLED]


class Model(Protocol):
    theta: NDArray  # (tasks, features + 1, outputs): linear terms, the intercept last
    n_iter: int
    converged: bool

    def probabilities(self, X: NDArray, tasks: NDArray) -> NDArray:
        """Return (rows, classes). The code after the last task's stands for any unseen task."""


def transduce(problem: Problem, model: Model) -> NDArray:
    """Average the model over each unlabelled row's neighbourhood; given labels are kept."""
    result = model.probabilities(problem.X, problem.tasks)
    for graph, rows in zip(problem.graphs, problem.task_rows, strict=True):
        if (problem.codes[rows] == UNLABELLED).any():
            result[rows] = graph.smooth(result[rows])
    result[problem.labelled] = np.identity(problem.n_classes)[problem.codes[problem.labelled]]
    return result / result.sum(axis=1, keepdims=True)
