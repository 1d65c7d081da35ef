"""Goals that give up some of the target: for less effort, for the limits, or for few primitives."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from gar import signals
from gar._checks import Array
from gar.models import InverseModel
from gar.solvers.allocation import allocate
from gar.solvers.base import Solver
from gar.solvers.newton import planning, settings
from gar.solvers.newton.planning import Linear
from gar.solvers.primitives import Atoms, holding
from gar.solvers.result import Status

_CACHED_VALUES = 400_000  # planned at a time


class Compromise:
    """`planned` marks the tasks that have such a goal, and `shortfall` is the RMSE given up."""

    def __init__(self, solver: Solver, target: Array, sizes: Array) -> None:
        self._solver, self._target, self._sizes = solver, target, sizes
        self._plans = np.empty(target.shape)
        self.planned = np.zeros(len(target), bool)
        self.shortfall, self._stalls = np.zeros((2, len(target)))
        self.obstacle = Status.SPARSITY if solver.combines_primitives else Status.COMMAND_LIMIT

    def goals(self, tasks: Array) -> Array:
        rows = self._solver.rows(tasks)
        if not self.planned.any():
            return self._target[rows]
        return np.where(self.planned[rows, None, None], self._plans[rows], self._target[rows])

    def plan(
        self,
        active: Array,
        model: InverseModel,
        goal: Array,
        target: Array,
        efforts: Array,
        correction: Array | None,
        efforts_for: Callable[[Array, Array], tuple[Array, Array | None]],
        whole: Array | bool,
    ) -> tuple[Array, Array]:
        """The best goals and efforts. Those that are `whole` movements are kept for next time."""
        solver = self._solver
        options, before = solver.options, solver.commands_before[active]
        if model.redundant:
            return goal, efforts
        commands = allocate(model, efforts, goal, solver.problem.dt, options.bounds)
        needed = self.planned[active] | bool(options.effort)
        needed |= options.bounds.exceeded(commands, solver.problem.dt, before)
        if not needed.any():
            return goal, efforts
        goal, limits = goal.copy(), model.efforts_of(options.bounds.command)
        for rows in _parts(np.flatnonzero(needed), 12 * settings.NODES * goal.shape[2] ** 2):
            gains = None if correction is None else correction[rows]
            for left in reversed(range(settings.REPLANS)):
                tasks = active[rows]
                problem, sizes = solver.problem[tasks], self._sizes[tasks]
                moves, pushes = planning.plan(
                    Linear.about(model, problem, goal[rows], gains),
                    problem,
                    options,
                    limits,
                    goal[rows] - target[rows],
                    efforts[rows],
                    before[rows],
                    np.maximum(solver.tol[tasks], self.shortfall[tasks]) + 1e-6 * sizes,
                )
                # Far from the target, the model that a plan rests on no longer holds. A price on
                # effort keeps a plan tame, and may rightly let a loaded joint sag a long way.
                furthest = np.abs(goal[rows] + moves - target[rows]).max(axis=(1, 2))
                wild = (furthest > settings.FURTHEST_PLAN * sizes) & (not options.effort)
                moves[wild] = pushes[wild] = 0
                goal[rows] += moves
                efforts[rows] += pushes
                self.shortfall[tasks] = problem.rmse(goal[rows] - target[rows] + problem.path)
                rows = rows[signals.rms(moves, (1, 2)) > settings.REPLANNED_MOVE * sizes]
                if not (left and rows.size):
                    break
                efforts[rows], gains = efforts_for(active[rows], goal[rows])
        kept = needed & whole
        self._plans[active[kept]], self.planned[active[kept]] = goal[kept], True
        return goal, efforts

    def combination(
        self,
        active: Array,
        model: InverseModel,
        goal: Array,
        efforts: Array,
        correction: Array | None,
    ) -> tuple[Array, Array]:
        """The commands of the few primitives that come nearest these efforts, and their weights."""
        solver, problem = self._solver, self._solver.problem
        sequences = Atoms.of(solver.library, problem.steps, problem.dt).sequences
        base = holding(solver.library, goal)
        wanted = efforts - model.efforts_of(np.zeros(sequences.shape[1:]) + base)
        coefficients = np.empty((len(active), len(sequences)))
        nodes = max(settings.SPARSE_NODES, solver.options.max_primitives or 0)
        for rows in _parts(np.arange(len(active)), nodes * sequences[:, 0].size):
            part, gains = problem[active[rows]], None if correction is None else correction[rows]
            linear = Linear.about(model, part, goal[rows], gains, nodes)
            coefficients[rows], self.shortfall[active[rows]] = planning.sparse_combination(
                linear, part, solver.options, model.efforts_of(sequences), wanted[rows]
            )
        commands = coefficients[:, None] @ sequences.reshape(len(sequences), -1)
        return commands.reshape(-1, *sequences.shape[1:]) + base, coefficients

    def review(
        self, tasks: Array, positions: Array, cost: Array, before: Array, whole: Array | bool = True
    ) -> None:
        """End the tasks whose trials have reached their compromise."""
        solver, effort = self._solver, self._solver.options.effort
        if not (self.planned[tasks].any() or solver.combines_primitives):
            return
        least_gain = settings.SETTLED_GAIN if effort else settings.STALLED_GAIN
        stalled = whole & (cost > (1 - least_gain) * before)
        self._stalls[tasks] = stalls = (self._stalls[tasks] + 1) * stalled
        if effort:
            level = np.abs(cost - before) < least_gain * cost
            # A trial that lands on its plan is as good as the next would be.
            landed = signals.rms(positions - self._plans[tasks], (1, 2)) ** 2 < least_gain * cost
            landed &= whole & self.planned[tasks] & (before < np.inf)
            settled = landed | (stalled & (level | (stalls >= 3)))
            solver.best.halted[tasks[settled]] = Status.SETTLED.code
            return
        floor = self.shortfall[tasks]
        explained = floor**2 > settings.EXPLAINED_COST * np.minimum(cost, before)
        blocked = (floor > solver.tol[tasks]) & explained & (stalls >= 2)
        solver.best.halted[tasks[blocked]] = self.obstacle.code


def _parts(rows: Array, values_each: int) -> list[Array]:
    size = max(_CACHED_VALUES // values_each, 1)
    return [rows[first : first + size] for first in range(0, len(rows), size)]
