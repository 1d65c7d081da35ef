"""What every method is given, and what it must provide."""

import abc
import dataclasses
from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from gar._checks import Array
from gar.library import Library
from gar.solvers.envelope import Envelope
from gar.solvers.log import Log, Proposal, Round
from gar.solvers.objective import COST, RMSE, Objective
from gar.solvers.options import Options
from gar.solvers.problem import Problem


@dataclasses.dataclass
class Best:
    """Each task's best trial so far, and its scores."""

    commands: Array
    trajectories: Array
    points: Array  # the trajectories, in the space of the targets
    reference: Array | None
    coefficients: Array
    scores: Array
    trials: Array
    exhausted: Array  # whether the method has reported that it has nothing left to try

    @classmethod
    def blank(cls, problem: Problem, options: Options, primitives: int) -> Best:
        batch, trajectories = len(problem), np.empty(problem.path.shape)
        return cls(
            np.empty((batch, problem.steps, options.plant.n_commands)),
            trajectories,
            trajectories if problem.space == "joint" else np.empty(problem.targets.shape),
            np.empty(problem.path.shape) if options.plant.controlled else None,
            np.zeros((batch, primitives * options.combines_primitives)),
            np.repeat([[np.inf], [np.inf], [np.inf], [0]], batch, axis=1),
            np.zeros(batch, np.intp),
            np.zeros(batch, bool),
        )

    @property
    def cost(self) -> Array:
        return self.scores[COST]

    @property
    def rmse(self) -> Array:
        return self.scores[RMSE]


class Job(NamedTuple):
    """What a method works from. `Run` keeps `best` and `log` up to date."""

    problem: Problem
    library: Library
    options: Options
    objective: Objective
    envelope: Envelope
    best: Best
    log: Log


class Method(abc.ABC):
    """It proposes trials. Any state follows from those that it has observed, so none is saved."""

    stateful = True  # whether it must propose and observe a logged trial again, to resume

    def __init__(self, job: Job) -> None:
        self.problem, self.library, self.options, self.objective, self.envelope = job[:5]
        self.best, self.log = job.best, job.log
        if self.options.combines_primitives and not len(self.library):
            raise ValueError("the library is empty: fill it with Learner.fit or Library.add")

    def rows(self, tasks: Array) -> Array | slice:
        """An index of these tasks that spares a copy if they are all of them."""
        return slice(None) if len(tasks) == len(self.problem) else tasks

    @abc.abstractmethod
    def propose(self, active: Array) -> Proposal:
        """The next trial of these tasks."""

    def expected(self, active: Array, proposal: Proposal) -> Array:
        """The joint positions that a proposal is expected to produce."""
        return self.problem.path[active] if proposal.goal is None else proposal.goal

    def misses(self, trial: Round) -> tuple[Mapping[str, float], ...]:
        """How far each of its models, before it learns from a trial, is from predicting it."""
        return ()

    def observe(self, trial: Round, points: Array, scores: Array) -> None:  # noqa: B027
        """Learn from a trial before it enters `best`."""

    def prime(self, rehearsal: Round) -> None:  # noqa: B027
        """Start from trials on a model of the plant."""
