"""The trials of a search, as facts: what was sent, what was measured, and what it was for."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from gar import signals
from gar._checks import Array
from gar.plants.description import Description
from gar.solvers.problem import Problem
from gar.trials import Record, Role

_FEWEST_STEPS = 2  # of a trial that a model can use


class Proposal(NamedTuple):
    """One trial of some tasks. It may end before they do."""

    commands: Array
    coefficients: Array | None = None
    reference: Array | None = None  # for the plant's own controller, if it has one
    goal: Array | None = None  # the movement that it is expected to make
    roles: Array | None = None  # (A,) names; None if all are steps
    shortfall: Array | None = None  # (A,): the RMSE that its plan gives up to a limit or a price
    growth: Array | None = None  # (A,): how much its model amplifies a disturbance
    models: Array | None = None  # (A,): the name of the model that planned it, if one did
    start: Array | None = None  # (A, n), if it is not the tasks' own
    rest: Array | None = None  # (A, m): the stated commands in force there

    def of(self, rows: Array) -> Proposal:
        return Proposal(self.commands[rows], *(x if x is None else x[rows] for x in self[1:]))

    def has(self, *roles: Role) -> Array:
        """(A,): whether each task's trial has one of these roles."""
        if self.roles is None:
            return np.full(len(self.commands), Role.STEP in roles)
        return np.array([role in roles for role in self.roles.tolist()])


class Round(NamedTuple):
    """One trial of some tasks. Positions are NaN from where it was aborted."""

    tasks: Array
    proposal: Proposal
    positions: Array
    doubted: Array | None = None  # (A,): whether the screen set it aside
    misses: tuple[Mapping[str, float], ...] = ()  # of each task, as in `Record`


class Attempt(NamedTuple):
    """One task's part in a round."""

    record: Record | None  # None if it was doubted, or too little was measured
    role: str
    commands: Array
    expected: Array | None
    lasted: int  # steps
    cost: float

    @property
    def aborted(self) -> bool:
        return self.lasted < len(self.commands)

    @property
    def expectation(self) -> Array:
        """Of the rows that were measured, but for the last: a short trial returns to rest there."""
        assert self.expected is not None
        return self.expected[: self.lasted]

    @property
    def miss(self) -> Array:
        assert self.record is not None
        return self.record.movement[:-1] - self.expectation


def totals(plant: Description, proposal: Proposal, positions: Array, dt: float) -> Array:
    """A trial's commands, with whatever stated joint feedback added to them."""
    if proposal.reference is None or plant.feedback is None:
        return proposal.commands
    return proposal.commands + plant.feedback_effort(proposal.reference - positions, dt)


class Log:
    """The rounds of a search, each with its costs."""

    def __init__(self, problem: Problem, plant: Description) -> None:
        self._problem, self._plant = problem, plant
        self.rounds: list[tuple[Round, Array]] = []

    def attempts(self, task: int) -> list[Attempt]:
        found: list[Attempt] = []
        for trial, costs in self.rounds:
            for row in np.flatnonzero(trial.tasks == task).tolist():
                if trial.proposal.has(Role.PLAIN)[row]:  # it replaces any that it was run to check
                    found = [x._replace(record=None) if x.role == Role.PLAIN else x for x in found]
                retry = any(attempt.record for attempt in found)
                found.append(self.attempt(trial, row, retry, costs[row]))
        return found

    def records(self, task: int) -> list[Record]:
        return [attempt.record for attempt in self.attempts(task) if attempt.record]

    def attempt(self, trial: Round, row: int, retry: bool = False, cost: float = np.inf) -> Attempt:
        problem, task, one = self._problem, trial.tasks[row], trial.proposal.of(np.array([row]))
        positions = trial.positions[row, None]
        [steps], role = signals.steps_lasted(positions), Role.STEP
        if one.roles is not None:
            role = Role(one.roles[0])
        expected, record = None if one.goal is None else one.goal[0], None
        believed = trial.doubted is None or not trial.doubted[row]
        if believed and steps >= min(_FEWEST_STEPS, problem.steps):
            rest = problem.rest[task] if problem.rest is not None else None
            record = Record(
                totals(self._plant, one, positions, problem.dt)[0, :steps],
                positions[0, : steps + 1],
                problem.v0[task],
                problem.dt,
                retry,
                role=role,
                periodic=problem.periodic,
                start=problem.path[task, 0] if one.start is None else one.start[0],
                rest=rest if one.rest is None else one.rest[0],
                reference=None if one.reference is None else one.reference[0, : steps + 1],
                feedforward=None if one.reference is None else one.commands[0, :steps],
                misses=trial.misses[row] if trial.misses else {},
            )
        return Attempt(record, role, one.commands[0], expected, max(int(steps), 0), cost)
