"""The terms of a row's log-odds, as columns of a design with a guess of each one's size."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from sklearn.utils.extmath import randomized_svd

from gar.multitask._hierarchy.curves import Curves
from gar.multitask._hierarchy.propagation import Design, Posterior
from gar.multitask._hierarchy.resemblance import sample_rows, task_coordinates
from gar.multitask._hierarchy.variances import Term
from gar.multitask._labels import task_means
from gar.multitask._problem import Problem

# Guesses of the variance that each term adds to the log-odds. The labels revise them.
_SHARED_SLOPES = 2.5
_OWN_INTERCEPT, _OWN_SLOPES = 0.4, 0.1
_ALIKE_INTERCEPT, _ALIKE_SLOPES = 0.15, 0.3
_ABSENT = 1e-12

# Like tasks' intercepts follow this many of their coordinates, and their slopes the first few.
_INTERCEPT_COORDINATES, _SLOPE_COORDINATES = 12, 2
# Wider data is cut to its principal axes, since cost grows with the square of these.
_MAX_SHARED_SLOPES, _MAX_OWN_SLOPES = 512, 20


@dataclass(frozen=True)
class Settings:
    """The parameters of `MultitaskClassifier` that this model uses."""

    sharing: str
    eta: float | None
    intercept_eta: float | None
    nonlinear: bool
    weight_scale: float
    intercept_scale: float
    max_iter: int
    seed: int


class Terms:
    """Shared by all: an intercept, slopes and curves. Shared by like tasks, and each task's own:
    an intercept and slopes."""

    def __init__(self, problem: Problem, labelled: NDArray, settings: Settings) -> None:
        X, n_tasks = problem.X, len(problem.task_rows)
        has_own = n_tasks > 1 and settings.sharing in ("auto", "symmetric")
        has_alike = settings.sharing in ("auto", "features")
        self._shared_axes = _axes(labelled, np.ones(X.shape[1], bool), _MAX_SHARED_SLOPES)
        # A feature that is constant in each task has no slope within one.
        varies = np.ptp(X - task_means(X, problem.tasks)[problem.tasks], axis=0) > 1e-9
        self._own_axes = _axes(labelled, varies & (has_own or has_alike) & (n_tasks > 1))
        n_shared, n_own = self._shared_axes.shape[1], self._own_axes.shape[1]

        tasks = [graph.X for graph in problem.graphs]
        coordinates = task_coordinates(tasks, _INTERCEPT_COORDINATES) if has_alike else X[:0, :0]
        n_coordinates = coordinates.shape[1]
        self._coordinates = np.zeros((n_tasks + 1, n_coordinates))  # an unseen task is average
        self._coordinates[: len(coordinates)] = coordinates
        if settings.sharing == "features" and not n_coordinates:
            has_own = n_tasks > 1  # nothing tells which tasks are alike

        def departure(
            width: int, guess: float, eta: float | None, present: bool, size: float = 1.0
        ) -> Term:
            """A term whose columns' squares add up to `size`. A given `eta` fixes it."""
            if eta is not None:
                guess = eta**2 * max(width, 1) / max(has_own + (n_coordinates > 0), 1)
            variance = max(guess / max(size, _ABSENT) * present, _ABSENT)
            return Term(np.zeros(width, int), variance, learn=present and eta is None)

        intercept_eta = settings.intercept_eta
        self.own_intercept = departure(1, _OWN_INTERCEPT, intercept_eta, has_own)
        self.own_slopes = departure(n_own, _OWN_SLOPES, settings.eta, has_own, n_own)
        slopes = _SHARED_SLOPES * settings.weight_scale**2 / n_shared
        self.shared = [
            Term(np.zeros(1, int), settings.intercept_scale**2, learn=False),
            Term(np.arange(n_shared), slopes),
        ]
        if n_coordinates:
            sizes = (coordinates**2).mean(axis=0)
            leading = sizes[:_SLOPE_COORDINATES]
            alike = (
                departure(1, _ALIKE_INTERCEPT, intercept_eta, True, sizes.sum()),
                departure(n_own, _ALIKE_SLOPES, settings.eta, True, n_own * leading.sum()),
            )
            for term, width in zip(alike, (n_coordinates, n_own * len(leading)), strict=True):
                if width:
                    self.shared.append(term._replace(parts=np.zeros(width, int)))

        self._curves = None
        if settings.nonlinear:
            targets = np.identity(problem.n_classes)[problem.codes[problem.labelled]]
            sample = sample_rows(X, 10_000) @ self._shared_axes
            self._curves = Curves(sample, labelled @ self._shared_axes, targets, settings.seed)
            self.shared += self._curves.terms

    def design(self, X: NDArray, tasks: NDArray) -> Design:
        ones, linear, own = np.ones((len(X), 1)), X @ self._shared_axes, X @ self._own_axes
        coordinates = self._coordinates[tasks]
        alike = (coordinates[:, :_SLOPE_COORDINATES, None] * own[:, None]).reshape(len(X), -1)
        curves = [] if self._curves is None else [self._curves.transform(linear)]
        shared = np.hstack([ones, linear, coordinates, alike, *curves])
        return Design(shared, np.hstack([ones, own]), tasks)

    def linear_part(self, posterior: Posterior) -> NDArray:
        """Return each task's mean slopes and, last, intercept, as (tasks, features + 1)."""
        coordinates, own = self._coordinates[:-1], posterior.own_mean[:-1]
        leading, n_own = coordinates[:, :_SLOPE_COORDINATES], self._own_axes.shape[1]
        widths = 1, self._shared_axes.shape[1], coordinates.shape[1], leading.shape[1] * n_own
        intercept, slopes, alike_intercept, alike_slopes, _ = np.split(
            posterior.shared_mean, np.cumsum(widths)
        )
        departures = own[:, 1:] + leading @ alike_slopes.reshape(leading.shape[1], n_own)
        return np.column_stack(
            [
                self._shared_axes @ slopes + departures @ self._own_axes.T,
                intercept + coordinates @ alike_intercept + own[:, 0],
            ]
        )


def _axes(X: NDArray, chosen: NDArray, most: int = _MAX_OWN_SLOPES) -> NDArray:
    """Return unit columns along the `chosen` features, or along their `most` principal axes."""
    count = chosen.sum()
    if count <= most:
        within = np.identity(count)
    else:
        within = randomized_svd(sample_rows(X, 5000)[:, chosen], most, n_iter=2, random_state=0)[
            2
        ].T
    axes = np.zeros((len(chosen), within.shape[1]))
    axes[chosen] = within
    return axes
