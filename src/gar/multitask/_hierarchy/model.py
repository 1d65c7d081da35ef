"""Fit the hierarchical regression and the forest, and blend them."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray
from sklearn.utils import gen_batches

from gar.multitask._hierarchy.blend import Blend
from gar.multitask._hierarchy.forest import Forest
from gar.multitask._hierarchy.propagation import (
    BATCH_ROWS,
    Sites,
    expected_probability,
)
from gar.multitask._hierarchy.terms import Settings, Terms
from gar.multitask._hierarchy.variances import OwnCovariance, SharedVariances
from gar.multitask._labels import UNLABELLED
from gar.multitask._problem import Problem

# The variances go on drifting along flat ridges of the evidence, to no benefit. So a fit ends when
# a pass changes the labels' left-out probabilities by this (RMS), or after a fixed number.
_SETTLED, _MAX_PASSES = 0.004, 12
_MAX_FEATURE = 1e6  # beyond this a scaled feature says no more, and its square could overflow
_LEAST_PROBABILITY = 1e-12


class HierarchicalModel:
    """One regression for two classes, or one for each class against the rest."""

    def __init__(self, problem: Problem, settings: Settings) -> None:
        labelled = problem.labelled
        X, codes, weights = (
            _walked_rows(problem),
            problem.codes[labelled],
            problem.weights[labelled],
        )
        self._terms = Terms(problem, X, settings)
        self._forest = Forest(X, codes, weights, settings.seed) if settings.nonlinear else None
        design = self._terms.design(X, problem.tasks[labelled])
        # The task after the last has no labels, and stands for the unseen ones.
        n_tasks = len(problem.task_rows) + 1
        outputs = [1] if problem.n_classes == 2 else range(problem.n_classes)
        sites = [Sites(design, codes == code, weights, n_tasks) for code in outputs]
        left_out = self._regress(sites, min(settings.max_iter, _MAX_PASSES))
        self.converged = self.n_iter < settings.max_iter
        forest = left_out if self._forest is None else self._forest.left_out
        self._blend = Blend.fit(left_out, forest, codes, weights)
        self.theta = np.stack(list(map(self._terms.linear_part, self._posteriors)), axis=-1)

    def task_spread(self) -> tuple[float, float]:
        """Return the standard deviation over the tasks of their slopes, and of their intercepts."""
        variances = self.theta.var(axis=0).mean(axis=1)
        return float(np.sqrt(variances[:-1].mean())), float(np.sqrt(variances[-1]))

    def probabilities(self, X: NDArray, tasks: NDArray) -> NDArray:
        X = np.clip(X, -_MAX_FEATURE, _MAX_FEATURE)
        parts = []
        for rows in gen_batches(len(X), BATCH_ROWS):
            design = self._terms.design(X[rows], tasks[rows])
            parts.append(_log_probabilities([p.log_odds(design) for p in self._posteriors]))
        regression = np.concatenate(parts)
        forest = regression if self._forest is None else self._forest.log_probabilities(X)
        return self._blend.probabilities(regression, forest)

    def _regress(self, outputs: Sequence[Sites], max_passes: int) -> NDArray:
        """Alternate between the posteriors, and the sites and variances that they imply.

        Returns each label's log-probabilities, given all the other labels.
        """
        shared = SharedVariances(self._terms.shared)
        own = OwnCovariance(self._terms.own_intercept, self._terms.own_slopes)
        previous: np.ndarray | float = np.inf
        for count in range(max_passes):
            self.n_iter = count + 1
            self._posteriors = [sites.posterior(shared.values, own.values) for sites in outputs]
            unseen = []
            for sites, posterior in zip(outputs, self._posteriors, strict=True):
                moments = posterior.log_odds(sites.design)
                unseen.append(sites.without(*moments, sites.weights))
                sites.update(*moments)
            left_out = _log_probabilities(unseen)
            if np.mean((np.exp(left_out) - previous) ** 2) < _SETTLED**2:
                break
            previous = np.exp(left_out)
            shared.update(self._posteriors)
            own.update(self._posteriors)
        return left_out


def _log_probabilities(log_odds: Sequence[tuple[NDArray, NDArray]]) -> NDArray:
    """Return (rows, classes), from the mean and variance of each regression's log-odds."""
    chances = np.column_stack([expected_probability(*moments) for moments in log_odds])
    if len(log_odds) == 1:
        chances = np.hstack([1 - chances, chances])
    chances = np.maximum(chances, _LEAST_PROBABILITY)
    return np.log(chances / chances.sum(axis=1, keepdims=True))


def _walked_rows(problem: Problem) -> NDArray:
    """Return the labelled rows, each moved to the mean of where its walk may end."""
    if not any(graph.n_steps for graph in problem.graphs):
        return problem.X[problem.labelled]
    parts = []
    for graph, rows in zip(problem.graphs, problem.task_rows, strict=True):
        if len(starts := np.flatnonzero(problem.codes[rows] != UNLABELLED)):
            neighborhoods, reached = graph.neighborhoods(starts)
            parts.append(neighborhoods @ graph.X[reached])
    return np.concatenate(parts)
