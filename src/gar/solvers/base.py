"""What every method is given, and what it must provide."""

from __future__ import annotations

import abc
from types import SimpleNamespace
from typing import NamedTuple

import numpy as np

from gar import _core
from gar._checks import Array
from gar.library import Library
from gar.solvers.problem import Options, Problem
from gar.solvers.result import Stop

CAUTIOUS_REACH = 0.2


class Proposal(NamedTuple):
    """One trial of each unfinished task."""

    torques: Array
    coefficients: Array
    reference: Array | None = None  # for the plant's own feedback, if it has any


class Solver(abc.ABC):
    """A method. All that changes is held as arrays in `state` and `best`, so it can be saved.

    It gives up on a task by writing the reason into `best.halted`.
    """

    def __init__(self, problem: Problem, library: Library, options: Options) -> None:
        self.problem, self.library, self.options = problem, library, options
        batch, steps, n = problem.shape
        self.state = SimpleNamespace()
        self.best = SimpleNamespace(
            torques=np.zeros((batch, steps, n)),
            trajectories=np.zeros((batch, steps + 1, n)),
            coefficients=np.zeros((batch, self.coefficient_count())),
            cost=np.full(batch, np.inf),
            rmse=np.full(batch, np.inf),
            trials=np.zeros(batch, np.intp),
            halted=np.zeros(batch, np.int8),
        )
        cartesian = problem.kinematics is not None
        if cartesian:
            self.best.points = np.zeros(problem.targets.shape)
        if options.feedback is not None:
            self.best.reference = np.zeros(problem.path.shape)
        self.scoreboard = _core.trials.Scoreboard(
            problem.targets, self.best, options.effort, cartesian
        )

    def coefficient_count(self) -> int:
        return len(self.library)

    @abc.abstractmethod
    def propose(self, active: Array) -> Proposal:
        """The next trial of these tasks, within the torque limit."""

    @abc.abstractmethod
    def expected(self, active: Array, proposal: Proposal) -> Array:
        """The joint positions that the latest proposal is expected to produce."""

    @abc.abstractmethod
    def observe(
        self, active: Array, proposal: Proposal, positions: Array, points: Array, scores: Array
    ) -> None:
        """Learn from a trial before it enters `best`. `scores` holds its costs and RMSEs."""

    def prime(self, best: SimpleNamespace, rows: Array) -> None:  # noqa: B027
        """Start from these rows of the best trials of an earlier search, if that helps."""

    def check_state(self) -> None:  # noqa: B027
        """Refuse a restored state that a kernel could not safely use."""

    def explain(self, stops: Array) -> Array:
        """Replace any general reason for failing with a more particular one."""
        at_limit = (np.abs(self.best.torques) >= 0.99 * self.options.limit).any(axis=(1, 2))
        return np.where(at_limit & (stops >= Stop.OUT_OF_TRIALS), Stop.TORQUE_LIMIT, stops)
