"""Greedy additive regression (Chhabra and Jacobs 2008), `method="additive"`.

Each iteration adds the sequence whose response correlates most with the gradient of the cost, as
in the paper. The rest is ours: the line search is a predicted step and one secant step, and when
a sequence gains under 1% the next best are tried before giving up.
"""

import numpy as np

from gar import _core
from gar._checks import Array
from gar.paper.primitives import Combiner
from gar.solvers.base import Job
from gar.solvers.log import Proposal, Round

PATIENCE = 16
LEAST_GAIN = 0.01


class Additive(Combiner):
    def __init__(self, job: Job) -> None:
        super().__init__(job)
        problem, library, options = job[:3]
        kernel, n = _core.trials, options.plant.n_joints
        lines = np.zeros((len(problem), kernel.LINE_COLUMNS))
        lines[:, kernel.REACH_COLUMN] = self.reach
        blocks, _, span = self.atoms.response_table.shape
        self._pullback = problem.jacobians()
        if self._pullback is not None:
            # Scaled so that a predicted step is of the right size in joint space.
            power = np.square(self._pullback).sum(axis=(2, 3)).mean(axis=1) / n
            self._pullback = np.ascontiguousarray(self._pullback / power[:, None, None, None])
        self._lines = kernel.LineSearches(
            kernel.Scoreboard(problem.targets, self.best, options.effort, True),
            self.atoms,
            lines,
            np.zeros((len(problem), blocks * span), np.float32),
            np.empty(problem.steps * n),
            options.max_primitives or len(library),
            PATIENCE,
            LEAST_GAIN,
        )

    def propose(self, active: Array) -> Proposal:
        commands = np.empty((len(active), *self.best.commands.shape[1:]))
        coefficients = np.empty((len(active), self.best.coefficients.shape[1]))
        self._lines.propose(active, commands, coefficients)
        return self.proposal(active, commands, coefficients)

    def observe(self, trial: Round, points: Array, scores: Array) -> None:
        active, proposal = trial[:2]
        self._lines.observe(
            active, proposal.commands, proposal.coefficients, points, scores, self._pullback
        )
