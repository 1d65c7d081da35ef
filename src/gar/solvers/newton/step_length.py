"""How far a step goes from a task's best trial toward what the model asks for."""

from __future__ import annotations

import numpy as np

from gar import signals
from gar._checks import Array
from gar.solvers.base import Proposal, Solver
from gar.solvers.newton import settings


class StepLength:
    def __init__(self, solver: Solver) -> None:
        self._solver = solver
        self._share = np.ones(len(solver.problem))
        self._longest = np.full(len(solver.problem), np.inf)  # in the commands' RMS

    def shorten(self, active: Array, proposal: Proposal) -> Proposal:
        best, (commands, coefficients, reference, _) = self._solver.best, proposal
        rows = np.flatnonzero((self._share[active] < 1) & (best.rmse[active] < np.inf))
        tasks, goal = active[rows], self._solver.expected(active, proposal).copy()
        wanted = signals.rms(commands[rows] - best.commands[tasks], (1, 2)) + 1e-300
        allowed = np.minimum(self._longest[tasks], wanted) / wanted
        back = 1 - np.minimum(self._share[tasks], allowed)[:, None, None]
        commands[rows] += back * (best.commands[tasks] - commands[rows])
        if coefficients is not None:
            coefficients[rows] += back[:, 0] * (best.coefficients[tasks] - coefficients[rows])
        anchor = best.trajectories if best.reference is None else best.reference
        goal[rows] += back * (anchor[tasks] - goal[rows])
        goal[rows, 0] = self._solver.problem.path[tasks, 0]
        return Proposal(commands, coefficients, None if reference is None else goal, goal)

    def observe(self, tasks: Array, commands: Array, worse: Array, aborted: Array) -> None:
        """Shorten the next step of the tasks that did `worse`, and lengthen the others'."""
        # After an abort the step is shorter than the aborted one, whatever the model has learned.
        self._longest[tasks] = np.inf
        if (rows := np.flatnonzero(worse & aborted)).size:
            taken = signals.rms(commands[rows] - self._solver.best.commands[tasks[rows]], (1, 2))
            self._longest[tasks[rows]] = settings.AFTER_ABORT * taken
        share = self._share[tasks]
        shorter = np.maximum(settings.SHORTER * share, settings.SHORTEST)
        shorter[aborted] = settings.AFTER_ABORT * share[aborted]
        self._share[tasks] = np.where(worse, shorter, np.minimum(settings.LONGER * share, 1))
