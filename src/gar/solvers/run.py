"""The loop that all methods share: propose, score, keep the best, retire what is finished."""

from __future__ import annotations

import dataclasses
import threading
from typing import Any

import numpy as np

from gar._checks import Array
from gar.library import Library
from gar.plants.protocol import Runner
from gar.solvers.additive import Additive
from gar.solvers.base import Proposal, Solver
from gar.solvers.newton import Newton
from gar.solvers.policy_gradient import PolicyGradient
from gar.solvers.problem import Options, Problem
from gar.solvers.result import REASONS, Result, Stop

METHODS: dict[str, type[Solver]] = {
    "newton": Newton,
    "additive": Additive,
    "policy-gradient": PolicyGradient,
}


class Run:
    """A search on equally long tasks, which advance together."""

    def __init__(self, problem: Problem, library: Library, options: Options) -> None:
        if not len(library):
            raise ValueError("the library is empty: fill it with Learner.fit or Library.add")
        self.problem, self.options = problem, options
        self.solver = METHODS[options.method](problem, library, options)
        self.active = np.arange(len(problem.path))
        self._remaining = np.empty_like(self.active)
        # With a cost on effort, a small error is not the goal.
        self._tol = -1.0 if options.effort else options.tol
        self.rounds: list[tuple[Array, Array]] = []  # the tasks tried, and their RMSEs

    def propose(self) -> Proposal:
        return self.solver.propose(self.active)

    def observe(self, proposal: Proposal, positions: Array) -> None:
        solver, active, best = self.solver, self.active, self.solver.best
        torques, coefficients, reference = proposal
        points = self.problem.points(positions)
        scores = np.empty((2, len(active)))
        solver.scoreboard.score(active, torques, points, scores)
        solver.observe(active, proposal, positions, points, scores)
        if reference is not None:
            better = (scores[0] < best.cost[active]) | (not self.rounds)
            best.reference[active[better]] = reference[better]
        count = solver.scoreboard.record(
            active, torques, coefficients, positions, points, scores, self._tol, self._remaining
        )
        self.rounds.append((active, scores[1]))
        if len(self.rounds) >= self.options.max_trials:
            count = 0
        if count < len(active):
            self.active = self._remaining[:count].copy()

    def finish_on(self, runner: Runner, indices: Array, stop: threading.Event | None) -> Run:
        """Run every trial on a plant, of whose tasks these are `indices`."""
        problem, moving, size = self.problem, self.problem.v0.any(), 0
        while len(self.active) and not (stop and stop.is_set()):
            if size != len(active := self.active):
                size, v0 = len(active), problem.v0[active] if moving else None
                trial = runner.bind(indices[active], problem.path[active, 0], problem.dt, v0)
            proposal = self.propose()
            self.observe(proposal, trial(proposal.torques, proposal.reference))
        return self

    def rehearse_on(self, model: Runner, indices: Array, stop: threading.Event | None) -> None:
        """Solve the tasks on a model first, where rollouts are free."""
        if self.options.method != "newton":
            raise ValueError("model= works only with the newton method")
        options = dataclasses.replace(
            self.options, tol=0.1 * self.options.tol, max_trials=20, cautious=False
        )
        rehearsal = Run(self.problem, self.solver.library, options)
        self.solver.prime(rehearsal.finish_on(model, indices, stop).solver.best, self.active)

    def result(self) -> Result:
        best, problem = self.solver.best, self.problem
        stops = np.where(best.halted, best.halted, Stop.OUT_OF_TRIALS.value)
        if self.options.effort:
            stops[(stops == Stop.STALLED.value) | (stops == Stop.SETTLED.value)] = Stop.SETTLED
        else:
            stops[best.rmse <= self.options.tol] = Stop.SOLVED
        converged = (stops <= Stop.SETTLED.value) & (best.rmse < np.inf)
        if not converged.all():
            stops = self.solver.explain(stops)
            stops[best.rmse == np.inf] = Stop.DIVERGED
            stops[self.active] = Stop.RUNNING
        errors = np.full((len(stops), len(self.rounds)), np.nan)
        for trial, (tasks, rmse) in enumerate(self.rounds):
            errors[tasks, trial] = rmse
        points = best.trajectories if problem.kinematics is None else best.points
        # Time goes last, because NumPy reduces a short last axis slowly.
        misses = np.abs((points - problem.targets)[:, 1:].swapaxes(1, 2), order="C")
        return Result(
            best.torques,
            best.trajectories,
            best.coefficients,
            best.rmse,
            misses.max(axis=2),
            best.cost,
            best.trials,
            converged,
            REASONS[stops],
            np.full(len(stops), problem.shape[1]),
            errors,
            getattr(best, "reference", None),
            problem.dt,
            "joint" if problem.kinematics is None else "cartesian",
        )

    def to_arrays(self) -> dict[str, Any]:
        arrays = {f"best.{name}": value for name, value in vars(self.solver.best).items()}
        arrays |= {f"state.{name}": value for name, value in vars(self.solver.state).items()}
        return arrays | {"active": self.active, "errors": self.result().errors}

    def restore(self, arrays: dict[str, Array]) -> None:
        """Take up the progress in `to_arrays`, which must be of the same problem."""
        for group in "best", "state":
            for name, array in vars(getattr(self.solver, group)).items():
                saved = arrays[f"{group}.{name}"]
                if saved.shape != array.shape or saved.dtype != array.dtype:
                    raise ValueError(f"{group}.{name} does not fit the search")
                array[...] = saved
        self.active = self.active[arrays["active"]]
        self.rounds = [
            (np.flatnonzero(~np.isnan(rmse)), rmse[~np.isnan(rmse)]) for rmse in arrays["errors"].T
        ]
        self.solver.check_state()
