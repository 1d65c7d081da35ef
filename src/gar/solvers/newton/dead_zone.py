"""Trials that a plant does not answer. They teach the model nothing, so it cannot escape them."""

from __future__ import annotations

import numpy as np

from gar import signals
from gar._checks import Array
from gar.solvers.base import Proposal, Solver
from gar.solvers.newton import settings
from gar.solvers.result import Status


class DeadZone:
    def __init__(self, solver: Solver) -> None:
        self._solver = solver
        self._idle = np.zeros(len(solver.problem), int)  # trials in a row that moved nothing
        self._pushes: dict[int, Array] = {}  # what is added to the controller's commands after one
        self._last: Array = np.full(solver.problem.path.shape, np.nan)

    def hardly_moved(self, tasks: Array, positions: Array, goal: Array) -> Array:
        wanted, made = (np.ptp(path, axis=1).max(axis=1) for path in (goal, positions))
        clear = wanted > settings.CLEAR_MISS * self._solver.tol[tasks]
        return clear & (made < settings.IDLE_SHARE * wanted)

    def observe(self, tasks: Array, proposal: Proposal, positions: Array) -> None:
        """Take a trial of a plant with a controller, and give it up if pushes do not help."""
        solver = self._solver
        idle = self.hardly_moved(tasks, positions, solver.expected(tasks, proposal))
        self._idle[tasks] = (self._idle[tasks] + 1) * idle
        solver.best.halted[tasks[self._idle[tasks] > settings.MOST_PUSHES]] = (
            Status.NO_RESPONSE.code
        )
        own = solver.options.plant.setpoints(positions, solver.problem.dt)
        unanswered = (solver.totals(proposal, positions) - own)[idle]
        self._pushes = dict(zip(tasks[idle], settings.PUSH_GROWTH * unanswered, strict=True))

    def push(self, tasks: Array, proposal: Proposal) -> None:
        """Replace the commands of the tasks whose last trial moved nothing with harder ones."""
        solver = self._solver
        for row in np.flatnonzero(np.isin(tasks, list(self._pushes))):
            path = solver.expected(tasks, proposal)[row, None]
            own = solver.options.plant.setpoints(path, solver.problem.dt)
            proposal.commands[row] = own + self._pushes[tasks[row]]

    def unchanged(self, positions: Array, goal: Array) -> bool:
        """Whether a plant with no controller has missed just as it did in the trial before."""
        earlier, self._last = self._last, positions
        steps = min(earlier.shape[1], positions.shape[1])
        change = signals.rms(positions[:, :steps] - earlier[:, :steps])
        miss = signals.rms((positions - goal)[:, :steps])
        clear = miss > settings.CLEAR_MISS * self._solver.tol.max() and np.isfinite(positions).all()
        return bool(clear and change < settings.IDLE_SHARE * miss)
