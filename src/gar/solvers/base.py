"""What every method is given, and what it must provide."""

from __future__ import annotations

import abc
import dataclasses
import functools
from typing import NamedTuple

import numpy as np

from gar import _core
from gar._checks import Array
from gar.library import Library
from gar.solvers.options import Options
from gar.solvers.problem import Problem
from gar.trials import Record

CAUTIOUS_REACH = 0.2  # the share of the movement that a cautious first trial attempts
PAST_A_LIMIT = 2.0**100  # times the cost: any trial within the limits ranks before such a one


class Proposal(NamedTuple):
    """One trial of some tasks. It may end before they do."""

    commands: Array
    coefficients: Array | None = None
    reference: Array | None = None  # for the plant's own feedback, if it has any
    goal: Array | None = None  # the movement that it is meant to make

    def of(self, rows: Array) -> Proposal:
        return Proposal(self.commands[rows], *(x if x is None else x[rows] for x in self[1:]))


@dataclasses.dataclass
class Best:
    """Each task's best trial so far. A method gives up on a task by writing a status's code."""

    commands: Array
    trajectories: Array
    points: Array  # the trajectories, in the space of the targets
    reference: Array | None
    coefficients: Array
    cost: Array
    rmse: Array
    trials: Array
    halted: Array


class Solver(abc.ABC):
    """A method. Its state follows from the trials that it has observed, so none of it is saved."""

    combines_primitives = True
    given_start = False  # whether the first trial is the user's

    def __init__(self, problem: Problem, library: Library, options: Options, tol: Array) -> None:
        self.problem, self.library, self.options, self.tol = problem, library, options, tol
        if self.combines_primitives and not len(library):
            raise ValueError("the library is empty: fill it with Learner.fit or Library.add")
        batch, plant = len(problem), options.plant
        trajectories = np.empty(problem.path.shape)
        self.best = Best(
            np.empty((batch, problem.steps, plant.n_commands)),
            trajectories,
            trajectories if problem.space == "joint" else np.empty(problem.targets.shape),
            None if plant.feedback is None else np.empty(problem.path.shape),
            np.zeros((batch, len(library) * self.combines_primitives)),
            np.full(batch, np.inf),
            np.full(batch, np.inf),
            np.zeros(batch, np.intp),
            np.zeros(batch, np.int8),
        )
        self.records: dict[int, list[Record]] = {}  # by task, in a search that learns
        self.scoreboard = _core.trials.Scoreboard(
            problem.targets, self.best, options.effort, problem.space != "joint"
        )

    @functools.cached_property
    def commands_before(self) -> Array:
        """The (B, m) commands in force when a trial starts, or NaN where they are not known."""
        plant, problem = self.options.plant, self.problem
        if plant.command in ("position", "velocity"):
            return problem.path[:, 0] if plant.command == "position" else problem.v0
        unloaded = plant.command == "torque" and plant.gravity in ("none", "compensated")
        return np.full((len(problem), plant.n_commands), 0.0 if unloaded else np.nan)

    @property
    def probing(self) -> bool:
        """Whether its trials only explore the plant."""
        return False

    def rows(self, tasks: Array) -> Array | slice:
        """An index of these tasks that spares a copy if they are all of them."""
        return slice(None) if len(tasks) == len(self.best.cost) else tasks

    def totals(self, proposal: Proposal, positions: Array) -> Array:
        """A trial's commands, with whatever joint feedback added to them."""
        if proposal.reference is None:
            return proposal.commands
        lag = proposal.reference - positions
        return proposal.commands + self.options.plant.feedback_effort(lag, self.problem.dt)

    @abc.abstractmethod
    def propose(self, active: Array) -> Proposal:
        """The next trial of these tasks."""

    @abc.abstractmethod
    def expected(self, active: Array, proposal: Proposal) -> Array:
        """The joint positions that the latest proposal is expected to produce."""

    @abc.abstractmethod
    def observe(
        self, active: Array, proposal: Proposal, positions: Array, points: Array, scores: Array
    ) -> None:
        """Learn from a trial before it enters `best`. `scores` holds its costs and RMSEs."""

    def observe_repeat(self, active: Array, proposal: Proposal, positions: Array) -> None:  # noqa: B027
        """Learn from a repeat of the best trial, if that helps."""

    def prime(self, active: Array, proposal: Proposal, positions: Array) -> None:  # noqa: B027
        """Start from a trial on a model of the plant, if that helps."""

    def explain(self, codes: Array) -> Array:
        """Replace the status "out of trials" with a cause, where there is evidence of one."""
        return codes
