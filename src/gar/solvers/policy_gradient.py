"""Policy gradient over all coefficients at once, `method="policy-gradient"`: the paper's baseline.

The policy is a Gaussian over coefficients, and its mean follows the likelihood-ratio gradient of
the cost (Williams 1992). The rest is ours: perturbations come in mirrored pairs, which removes the
baseline; steps follow Adam; and both steps and perturbations shrink with the error.
"""

from __future__ import annotations

import numpy as np

from gar._checks import Array
from gar.library import Library
from gar.solvers.additive import Atoms, holding_torques, shifted_best
from gar.solvers.base import CAUTIOUS_REACH, Proposal, Solver
from gar.solvers.problem import Options, Problem
from gar.solvers.result import Stop

RATE = 0.3
SPREAD = 0.02
MOMENTUM = 0.95
AVERAGING = 0.99
SETTLING_TRIALS = 500


class PolicyGradient(Solver):
    def __init__(self, problem: Problem, library: Library, options: Options) -> None:
        super().__init__(problem, library, options)
        if options.max_primitives is not None:
            raise ValueError("policy gradient uses every primitive, so it takes no max_primitives")
        batch, steps, _ = problem.shape
        self._atoms = Atoms.of(library, steps, problem.dt, options.effort)
        self._base = np.broadcast_to(holding_torques(library, problem, options), problem.shape)
        state = self.state
        # The policy's coordinates weigh sequences whose responses have unit norm.
        state.mean, state.momentum = np.zeros((2, batch, len(library)))
        state.power, state.first_cost = np.zeros((2, batch))
        state.size = np.linalg.norm(problem.path - problem.path[:, :1], axis=(1, 2)) + 1e-3
        state.size *= CAUTIOUS_REACH if options.cautious else 1.0
        state.size_per_error = np.full(batch, np.nan)
        state.checkpoint = np.full(batch, np.inf)

    def _direction(self, active: Array) -> tuple[int, Array]:
        """The number of the coming trial, and its pair's unit perturbation, shared by all tasks."""
        trial = int(self.best.trials[active[0]])
        direction = np.random.default_rng([self.options.seed, trial // 2]).standard_normal(
            len(self.library)
        )
        return trial, direction / np.sqrt(len(direction))

    def propose(self, active: Array) -> Proposal:
        trial, direction = self._direction(active)
        spread = (-1) ** trial * SPREAD * self.state.size[active, None]
        coefficients = (self.state.mean[active] + spread * direction) / self._atoms.norms
        sequences = self._atoms.sequences
        combined = coefficients[:, None] @ sequences.reshape(len(sequences), -1)
        torques = self._base[active] + combined.reshape(-1, *sequences.shape[1:])
        reference = None if self.options.feedback is None else self.problem.path[active]
        limit = self.options.limit
        return Proposal(np.clip(torques, -limit, limit), coefficients, reference)

    def expected(self, active: Array, proposal: Proposal) -> Array:
        return shifted_best(self, self._atoms, active, proposal)

    def observe(
        self, active: Array, proposal: Proposal, positions: Array, points: Array, scores: Array
    ) -> None:
        state, best = self.state, self.best
        trial, direction = self._direction(active)
        failed = active[scores[0] == np.inf]
        state.mean[failed] = 0.5 * (state.mean[failed] + best.coefficients[failed] * self._norms())
        state.momentum[failed] = 0
        if trial % 2 == 0:
            state.first_cost[active] = scores[0]
            return
        usable = (scores[0] < np.inf) & (state.first_cost[active] < np.inf)
        rows, second = active[usable], scores[0, usable]
        first = state.first_cost[rows]
        error = np.sqrt(np.minimum(best.cost[rows], second)) + 1e-300
        slope = (first - second) / (state.size[rows] * error)
        state.momentum[rows] += (1 - MOMENTUM) * (slope[:, None] * direction - state.momentum[rows])
        state.power[rows] += (1 - AVERAGING) * (slope**2 - state.power[rows])
        typical = np.sqrt(state.power[rows] / (1 - AVERAGING ** (trial // 2 + 1))) + 1e-300
        state.mean[rows] -= (RATE * state.size[rows] / typical)[:, None] * state.momentum[rows]
        state.size_per_error[rows] = np.fmin(state.size_per_error[rows], state.size[rows] / error)
        state.size[rows] = state.size_per_error[rows] * error
        if self.options.effort and trial % SETTLING_TRIALS == SETTLING_TRIALS - 1:
            best.halted[active[best.cost[active] > 0.999 * state.checkpoint[active]]] = Stop.SETTLED
            state.checkpoint[active] = best.cost[active]

    def _norms(self) -> Array:
        return np.where(np.isfinite(self._atoms.norms), self._atoms.norms, 0)
