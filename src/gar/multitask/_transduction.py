"""Predictions for the training rows, which need the whole graph and so wait for first use."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from gar.multitask._graph import Graph
from gar.multitask._labels import UNLABELLED
from gar.multitask._likelihood import base_probabilities


@dataclass
class Transduction:
    """Each task's graph, row numbers and parameters, and the label code of every row."""

    graphs: Sequence[Graph]
    task_rows: Sequence[NDArray]
    theta: NDArray
    codes: NDArray

    @cached_property
    def distributions(self) -> NDArray:
        """The neighbourhood mixture at unlabelled rows; labelled rows keep their label."""
        result = np.zeros((len(self.codes), max(2, self.theta.shape[2])))
        for graph, rows, theta in zip(self.graphs, self.task_rows, self.theta, strict=True):
            if (self.codes[rows] == UNLABELLED).any():
                result[rows] = graph.smooth(base_probabilities(graph.X, theta))
        labelled = np.flatnonzero(self.codes != UNLABELLED)
        result[labelled] = 0
        result[labelled, self.codes[labelled]] = 1
        return result / result.sum(axis=1, keepdims=True)
