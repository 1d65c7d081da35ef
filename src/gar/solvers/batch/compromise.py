"""Goals that give up some of the target: for less effort, for the limits, or for few primitives."""

from collections.abc import Callable

import numpy as np

from gar import signals
from gar._checks import Array
from gar.models.inverse.allocation import allocate
from gar.models.inverse.model import InverseModel
from gar.models.inverse.response import Response
from gar.paper.primitives import Atoms, holding
from gar.settings import SETTINGS
from gar.solvers.base import Job
from gar.solvers.batch import planning

_CACHED_VALUES = 400_000  # planned at a time


class Compromise:
    """`planned` marks the tasks that have such a goal, and `shortfall` is the RMSE given up."""

    def __init__(self, job: Job, model: InverseModel, target: Array, sizes: Array) -> None:
        self._problem, self._library, self._options, self._objective, self._envelope = job[:5]
        self._model, self._target, self._sizes = model, target, sizes
        self._plans = np.empty(target.shape)
        self.planned, self.shortfall = np.zeros(len(target), bool), np.zeros(len(target))

    def goals(self, tasks: Array) -> Array:
        rows = slice(None) if len(tasks) == len(self.planned) else tasks
        if not self.planned.any():
            return self._target[rows]
        return np.where(self.planned[rows, None, None], self._plans[rows], self._target[rows])

    def plan(
        self,
        active: Array,
        goal: Array,
        efforts: Array,
        correction: Array | None,
        efforts_for: Callable[[Array, Array], tuple[Array, Array | None]],
    ) -> tuple[Array, Array]:
        """The best goals and efforts within the limits. The goals are kept for next time."""
        options, model, before = self._options, self._model, self._envelope.before(active)
        if model.redundant:
            return goal, efforts
        commands = allocate(model, efforts, goal, self._problem.dt, options.bounds)
        needed = self.planned[active] | bool(options.effort)
        needed |= options.bounds.exceeded(commands, self._problem.dt, before)
        if not needed.any():
            return goal, efforts
        goal, limits = goal.copy(), model.efforts_of(options.bounds.command)
        for rows in _parts(np.flatnonzero(needed), 12 * SETTINGS.batch_nodes * goal.shape[2] ** 2):
            gains = None if correction is None else correction[rows]
            for left in reversed(range(SETTINGS.replans)):
                tasks = active[rows]
                problem, sizes = self._problem[tasks], self._sizes[tasks]
                moves, pushes = planning.plan(
                    Response.about(model, goal[rows], problem.v0, problem.dt, gains),
                    self._objective.metric(tasks, min(problem.steps, SETTINGS.batch_nodes)),
                    problem,
                    options,
                    limits,
                    goal[rows] - self._target[tasks],
                    efforts[rows],
                    before[rows, 1],
                    np.maximum(self._objective.tol[tasks], self.shortfall[tasks]) + 1e-6 * sizes,
                )
                # Far from the target, the model that a plan rests on no longer holds. A price on
                # effort keeps a plan tame, and may rightly let a loaded joint sag a long way.
                furthest = np.abs(goal[rows] + moves - self._target[tasks]).max(axis=(1, 2))
                wild = (furthest > SETTINGS.furthest_plan * sizes) & (not options.effort)
                moves[wild] = pushes[wild] = 0
                goal[rows] += moves
                efforts[rows] += pushes
                self.shortfall[tasks] = problem.rmse(
                    goal[rows] - self._target[tasks] + problem.path
                )
                rows = rows[signals.rms(moves, (1, 2)) > SETTINGS.replanned_move * sizes]
                if not (left and rows.size):
                    break
                efforts[rows], gains = efforts_for(active[rows], goal[rows])
        self._plans[active[needed]], self.planned[active[needed]] = goal[needed], True
        return goal, efforts

    def combination(
        self,
        active: Array,
        goal: Array,
        efforts: Array,
        correction: Array | None,
    ) -> tuple[Array, Array]:
        """The commands of the few primitives that come nearest these efforts, and their weights."""
        model, problem = self._model, self._problem
        sequences = Atoms.of(self._library, problem.steps, problem.dt).sequences
        base = holding(self._library, goal)
        wanted = efforts - model.efforts_of(np.zeros(sequences.shape[1:]) + base)
        coefficients = np.empty((len(active), len(sequences)))
        nodes = max(SETTINGS.batch_nodes // 2, self._options.max_primitives or 0)
        for rows in _parts(np.arange(len(active)), nodes * sequences[:, 0].size):
            part, gains = problem[active[rows]], None if correction is None else correction[rows]
            linear = Response.about(model, goal[rows], part.v0, part.dt, gains, nodes)
            coefficients[rows], self.shortfall[active[rows]] = planning.sparse_combination(
                linear,
                self._objective.metric(active[rows], linear.impedance.shape[1])
                if part.space != "joint"
                else None,
                self._options,
                model.efforts_of(sequences),
                wanted[rows],
            )
        commands = coefficients[:, None] @ sequences.reshape(len(sequences), -1)
        return commands.reshape(-1, *sequences.shape[1:]) + base, coefficients


def _parts(rows: Array, values_each: int) -> list[Array]:
    size = max(_CACHED_VALUES // values_each, 1)
    return [rows[first : first + size] for first in range(0, len(rows), size)]
