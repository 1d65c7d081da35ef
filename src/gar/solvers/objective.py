"""What counts as a good trial: weights, tolerances, peaks and effort."""

import functools

import numpy as np

from gar import _core, signals
from gar._checks import Array
from gar.plants.description import Description
from gar.settings import SETTINGS
from gar.solvers.options import Options
from gar.solvers.problem import Problem
from gar.tasks import DEFAULT_TOLERANCE

COST, RMSE, EXCESS, PASSED_LIMIT = range(4)  # the rows of scores; an excess of at most 1 passes


def default_tolerances(problem: Problem, plant: Description) -> Array:
    """(B, d): the usual one for the unit, or less for a small movement, or a small part in it."""
    width, most = problem.targets.shape[2], DEFAULT_TOLERANCE[problem.space]
    travels = np.ptp(problem.wanted, axis=1) if problem.space == "cartesian" else problem.travels
    sizes = functools.reduce(np.maximum, travels.T)[:, None]
    if problem.space == "joint" and "prismatic" in plant.joint_types:
        most = np.where(  # type: ignore[assignment]
            np.equal(plant.joint_types, "prismatic"), DEFAULT_TOLERANCE["cartesian"], most
        )
    common = np.where(sizes > 0, np.minimum(most, SETTINGS.tolerated_share * sizes), most)
    if problem.space != "joint" or len(set(plant.joint_types)) == 1:
        return common.repeat(width // common.shape[1], axis=1)
    # Its unit may be another than the others', and then its whole travel could pass for an error.
    own = SETTINGS.tolerated_part * travels
    return np.where(own > SETTINGS.negligible_travel * common, np.minimum(own, common), common)


class Objective:
    """`tolerances` bounds each output's RMSE or, if `pooled`, that of them all.

    The cost is ``sum(w * emphasis * e**2) / sum(w) + effort * sum(u**2) / (T * d)``, where the
    emphasis evens out unequal tolerances.
    """

    def __init__(self, problem: Problem, options: Options, tol: Array | None = None) -> None:
        self._problem, self.effort, self.peak = problem, options.effort, options.peak
        self.targets, self.weights = problem.targets, problem.weights
        batch, rows, width = self.targets.shape
        given = options.tol if tol is None else tol[:, None]
        self.pooled = tol is not None or isinstance(given, float)
        self.pooled |= given is None and problem.space != "joint"
        self.tolerances = np.empty((batch, width))
        self.tolerances[:] = default_tolerances(problem, options.plant) if given is None else given
        self.tol, self.emphasis = self.tolerances[:, 0].copy(), np.ones((batch, width))
        if not (self.pooled or (self.tolerances == self.tol[:, None]).all()):
            self.tol = signals.rms(self.tolerances, 1)
            if not (self.effort or options.combines_primitives):
                self.emphasis = (self.tol[:, None] / self.tolerances) ** 2
        self.totals = np.full((batch, width), rows - 1.0)
        if self.weights is not None:
            self.totals = self.weights[:, 1:].sum(axis=1)
        self.score = _core.trials.Scorer(self).score
        # Tolerances that the user gave for each output are the only sign of their units.
        stated = problem.space == "joint" and isinstance(options.tol, np.ndarray) and tol is None
        units = self.tolerances if stated else np.ones((batch, 1))
        sizes = functools.reduce(np.maximum, (problem.travels / units).T)[:, None] * units
        least = SETTINGS.least_size * (self.tolerances if stated else self.tol[:, None]) + 1e-30
        self.sizes = np.broadcast_to(np.maximum(sizes, least), problem.travels.shape)

    @functools.cached_property
    def precision(self) -> Array:
        """(B, n): the error of each joint that matters. It is never zero."""
        each = self.tolerances if self._problem.space == "joint" else self.tol[:, None]
        if self.peak is not None:
            each = np.minimum(each, self.peak.min() / 3 if each.shape[1] == 1 else self.peak / 3)
        return np.maximum(each, SETTINGS.finest_precision * self.sizes)

    def norm(self, task: int, errors: Array) -> float:
        """The RMS of a task's (T + 1, d) errors, with the weights and emphasis of the cost."""
        weights = 1.0 if self.weights is None else self.weights[task, 1:]
        squares = (weights * errors[1:] ** 2).sum(axis=0)
        return float(np.sqrt(squares @ self.emphasis[task] / self.totals[task].sum()))

    def worst_errors(self, points: Array) -> Array:
        if self.weights is not None:
            points = np.where(np.isnan(points) | (self.weights > 0), points, self.targets)
        return _core.trials.worst_misses(points, self.targets)

    def metric(self, tasks: Array, nodes: int) -> Array:
        """(A, S, k, n) maps from joint errors at the nodes to errors whose squares sum to the cost.

        A trace of every joint's own error keeps what is free, or redundant, near its path.
        """
        problem, n = self._problem[tasks], self._problem.path.shape[2]
        weights = np.ones((1, nodes, 1))
        if problem.weights is not None:  # a sample between two nodes weighs on both
            coarse = signals.resample_held(problem.weights[:, 1:], nodes)
            early = np.arange(nodes - 1) * (nodes < problem.steps)
            coarse[:, early] = np.maximum(
                coarse[:, early], coarse[:, early + (nodes < problem.steps)]
            )
            weights = coarse
        totals = self.totals[tasks] * (nodes / problem.steps)
        shares = self.emphasis[tasks] / totals.sum(axis=1, keepdims=True)
        if problem.weights is not None and not self.pooled:  # each output must pass by itself
            shares = self.emphasis[tasks] / np.where(totals, totals * totals.shape[1], totals.max())
        roots = np.sqrt(shares[:, None] * (weights + SETTINGS.free_weight * weights.mean()))[
            ..., None
        ]
        if problem.space == "joint":
            return roots * np.eye(n)
        rows = np.rint(np.linspace(0, problem.steps, nodes + 1)[1:]).astype(int)
        trace = SETTINGS.joint_trace * signals.rms(roots, 2)[..., None] * np.eye(n)
        return np.concatenate([roots * problem.jacobians(rows), trace], axis=2)

    def effort_price(self, nodes: int) -> float:
        """Of a squared command at one node."""
        return self.effort / (nodes * self.targets.shape[2])
