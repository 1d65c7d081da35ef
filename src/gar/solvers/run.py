"""The one loop of every method: propose, limit, run, judge, keep the best."""

from __future__ import annotations

import dataclasses
import functools
import threading
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from gar import _core
from gar._checks import Array
from gar.library import Library
from gar.plants.protocol import Runner
from gar.solvers.additive import Additive
from gar.solvers.base import Proposal, Solver
from gar.solvers.judge import Judge, stray_limits
from gar.solvers.newton import newton
from gar.solvers.options import Options
from gar.solvers.policy_gradient import PolicyGradient
from gar.solvers.primitives import nearest_coefficients
from gar.solvers.problem import Problem
from gar.solvers.result import STATUSES, Result, Status
from gar.trials import Record

METHODS: dict[str, Callable[[Problem, Library, Options, Array], Solver]] = {
    "newton": newton,
    "additive": Additive,
    "policy-gradient": PolicyGradient,
}
_PAST_A_LIMIT = 2.0**100  # times the cost: any trial within the limits ranks before such a one
_NOISY = 0.6  # the scatter, in tolerances, that explains an unsolved task


class Round(NamedTuple):
    """One trial of some tasks. Positions are NaN from where it was aborted."""

    tasks: Array
    proposal: Proposal
    positions: Array


class Run:
    """A search on equally long tasks, which advance together. `active` lists the unfinished.

    `tol` replaces that of the options. A task whose RMSE is `usable` ends once it stops gaining.
    """

    def __init__(
        self,
        problem: Problem,
        library: Library,
        options: Options,
        first_commands: Array | None = None,
        *,
        tol: Array | None = None,
        usable: Array | None = None,
    ) -> None:
        self.problem, self.options, batch = problem, options, len(problem)
        plant = options.plant
        if tol is None:
            given = options.tol
            tol = problem.default_tolerance(plant) if given is None else np.full(batch, given)
        self.tol, self._usable = tol, usable
        self.solver = METHODS[options.method](problem, library, options, self.tol)
        self.judge = Judge(self.solver, library.scatter)
        self.active = np.arange(batch)
        self.first_commands = first_commands
        if first_commands is not None and self.solver.combines_primitives:
            raise ValueError("first_commands= needs the newton method, without max_primitives")
        self.solver.given_start = first_commands is not None
        self._remaining = np.empty_like(self.active)
        # With a cost on effort, a small error does not end the search.
        self._enough = np.full(batch, -1.0) if options.effort else self.tol
        self._scores: list[tuple[Array, Array]] = []  # the tasks of each round, and their RMSEs

    def propose(self) -> tuple[Array, Proposal]:
        """The tasks to try next, and their trial. Repeats go first, in rounds of their own."""
        best, tasks = self.solver.best, self.active
        if self.judge.repeats:
            tasks = np.array(sorted(self.judge.repeats))
            reference = None if best.reference is None else best.reference[tasks]
            proposal = Proposal(best.commands[tasks], None, reference, best.trajectories[tasks])
        elif self.first_commands is not None and not self._scores:
            path = self.problem.path
            reference = None if best.reference is None else path
            proposal = Proposal(self.first_commands.copy(), None, reference, path)
        else:
            proposal = self.solver.propose(tasks)
        if self.options.bounds.binds_commands or not self.solver.combines_primitives:
            before = self.solver.commands_before[self.solver.rows(tasks)]
            self.options.bounds.enforce(proposal.commands, self.problem.dt, before)
        return tasks, proposal

    def resume(self, tasks: Array) -> None:
        """Prepare for a logged trial of these tasks, whatever this version would have tried."""
        judge = self.judge
        if sorted(judge.repeats) != tasks.tolist():
            judge.repeats.clear()
            self.active = tasks
        self.propose()

    def expected(self, tasks: Array, proposal: Proposal) -> Array:
        return self.solver.expected(tasks, proposal) if proposal.goal is None else proposal.goal

    def without_strays(self, tasks: Array, positions: Array) -> Array:
        """The positions, with NaN once a trial has left its path by more than `Limits.stray`."""
        room, (low, high) = stray_limits(self.solver)[tasks], self.problem.box[:, tasks]
        if self.solver.probing:  # nothing is expected of a probe, so only the joints' stops end it
            room, (low, high) = 0 * room, self.options.bounds.position
        inside = (positions >= (low - room)[:, None]) & (positions <= (high + room)[:, None])
        sound = np.logical_and.accumulate(inside.all(axis=2), axis=1)
        return np.where(sound[:, :, None], positions, np.nan)

    def observe(self, tasks: Array, proposal: Proposal, positions: Array) -> None:
        solver, judge, best = self.solver, self.judge, self.solver.best
        whole, reached = proposal, positions
        if missing := self.problem.steps - proposal.commands.shape[1]:
            whole, reached = _padded(proposal, positions, missing)
        points = self.problem.points(reached, tasks)
        scores = np.empty((2, len(tasks)))
        solver.scoreboard.score(tasks, whole.commands, points, scores)
        self._scores.append((tasks, scores[1]))
        if judge.repeats:
            best.trials[tasks] += 1
            for i, task in enumerate(tasks.tolist()):
                judge.add_repeat(task, reached[i], points[i], scores[:, i])
            solver.observe_repeat(tasks, proposal, positions)
            self._retire()
            return
        solver.observe(tasks, proposal, positions, points, scores)
        if self._usable is not None:
            near = (best.rmse[tasks] < self._usable[tasks]) & (scores[0] > 0.7 * best.cost[tasks])
            best.halted[tasks[near]] = Status.SETTLED.code
        if not judge.trusts_any_pass or best.reference is not None:
            before = best.rmse[tasks]
            passed = (
                judge.limit_passed(whole, reached, tasks) if judge.watches_limits else 0 * tasks
            )
            if not solver.combines_primitives:
                scores[0] *= np.where(passed, _PAST_A_LIMIT, 1)
            better = (scores[0] < best.cost[tasks]) | (best.trials[tasks] == 0)
            judge.passed_limit[tasks[better]] = passed[better]
            if best.reference is not None and whole.reference is not None:
                best.reference[tasks[better]] = whole.reference[better]
        count = solver.scoreboard.record(
            tasks,
            whole.commands,
            whole.coefficients,
            reached,
            points,
            scores,
            self._enough,
            self._remaining,
        )
        if not judge.trusts_any_pass:
            judge.weigh(tasks, before, scores[1], None if missing else whole.goal)
            self._retire()
        elif len(self._scores) >= self.options.max_trials:
            self.active = self.active[:0]
        elif count < len(tasks):
            self.active = self._remaining[:count].copy()

    def _retire(self) -> None:
        best, judge, active = self.solver.best, self.judge, self.active
        spent = best.trials[active] >= self.options.max_trials
        for task in active[spent].tolist():
            judge.repeats.pop(task, None)
        going = ~(spent | judge.accepted[active] | (best.halted[active] > 0))
        self.active = (
            active[going | np.isin(active, list(judge.repeats))] if judge.repeats else active[going]
        )

    def finish_on(self, runner: Runner, indices: Array, stop: threading.Event | None = None) -> Run:
        """Run every trial on a plant, of whose tasks these are `indices`."""
        problem, moving, bound = self.problem, self.problem.v0.any(), None
        watched = self.options.learning or not np.isnan(self.options.bounds.stray).all()
        while len(self.active) and not (stop and stop.is_set()):
            tasks, proposal = self.propose()
            if tasks is not bound:
                bound, v0 = tasks, problem.v0[tasks] if moving else None
                trial = runner.bind(indices[tasks], problem.path[tasks, 0], problem.dt, v0)
            positions = trial(proposal.commands, proposal.reference)
            self.observe(
                tasks, proposal, self.without_strays(tasks, positions) if watched else positions
            )
        return self

    def rehearse_on(self, model: Runner, indices: Array, stop: threading.Event | None) -> Round:
        """Solve the tasks on a model, where rollouts are free, and start from what that finds."""
        if self.options.method != "newton":
            raise ValueError("model= works only with the newton method")
        changes = {
            "tol": 0.1 * self.tol.min(),
            "max_trials": 20,
            "cautious": False,
            "learning": False,
        }
        plant = dataclasses.replace(self.options.plant, repeatable=True)
        options = dataclasses.replace(self.options, plant=plant, **changes)
        best = (
            Run(self.problem, self.solver.library, options)
            .finish_on(model, indices, stop)
            .solver.best
        )
        rehearsal = Round(
            self.active, Proposal(best.commands, None, best.reference), best.trajectories
        )
        self.solver.prime(*rehearsal)
        return rehearsal

    def inherit(self, best: Round, errors: Array, active: Array) -> None:
        """Go on from a search of which only each task's best trial and its RMSEs are known."""
        self.observe(*best)
        self.judge.repeats.clear()
        self.judge.accepted[:] = self.solver.best.rmse <= self.tol
        self._scores = [(np.flatnonzero(~np.isnan(e)), e[~np.isnan(e)]) for e in errors.T]
        self.solver.best.trials[:] = (~np.isnan(errors)).sum(axis=1)
        self.solver.best.halted[active] = 0
        self.active = active

    def best_totals(self) -> Array:
        """Each task's best commands, with whatever joint feedback added to them."""
        best = self.solver.best
        return self.solver.totals(Proposal(best.commands, None, best.reference), best.trajectories)

    def lessons(self, row: int, good: bool) -> list[Record]:
        """A task's logged trials. If it is `good`, the best is among them, as a primitive."""
        records, problem = [*self.solver.records.get(row, ())], self.problem
        if good:
            path = self.solver.best.trajectories[row]
            places = [
                k for k, record in enumerate(records) if np.array_equal(record.movement, path)
            ]
            if not places:
                best = self.solver.best
                rows = slice(row, row + 1)
                sent = Proposal(
                    best.commands[rows],
                    None,
                    None if best.reference is None else best.reference[rows],
                )
                records.append(
                    Record(
                        self.solver.totals(sent, path[None])[0], path, problem.v0[row], problem.dt
                    )
                )
            place = places[-1] if places else -1
            records[place] = dataclasses.replace(records[place], response=path[1:] - path[0])
        return records

    def taught(self, library: Library) -> Library:
        """The library, with every trial logged, and each solved task's best as a primitive."""
        library.plant = self.options.plant.filled_from(library.plant)
        for row, code in enumerate(self._statuses()):
            library.extend(self.lessons(row, code == Status.SOLVED.code))
        scatter = self.judge.scatter
        if not (self.options.plant.repeatable or np.isnan(scatter).all()):
            library.scatter = float(np.sqrt(np.nanmean(np.append(scatter, library.scatter) ** 2)))
        library.trim()
        return library

    def _statuses(self) -> Array:
        best, judge, solver = self.solver.best, self.judge, self.solver
        solved = judge.accepted
        if judge.trusts_any_pass or self.options.effort:
            solved = (best.rmse <= self.tol) & (judge.passed_limit == 0)
        codes = np.full(len(solved), Status.SOLVED.code)
        if solved.all() and not len(self.active):
            return codes
        causes = np.where(best.halted, best.halted, Status.OUT_OF_TRIALS.code)
        if self.options.effort:
            causes[causes == Status.STALLED.code] = Status.SETTLED.code
        open_ended = causes == Status.OUT_OF_TRIALS.code
        causes[
            open_ended & (judge.scatter > _NOISY * self.tol) & (best.rmse < 3 * judge.scatter)
        ] = Status.NOISE.code
        causes = np.where(judge.passed_limit, judge.passed_limit, solver.explain(causes))
        causes[(best.rmse == np.inf) & (causes == Status.OUT_OF_TRIALS.code)] = Status.ABORTED.code
        causes[(best.rmse == np.inf) & (causes == Status.STALLED.code)] = Status.ABORTED.code
        codes[~solved] = causes[~solved]
        codes[self.active] = Status.RUNNING.code
        return codes

    def result(self) -> Result:
        best, problem, plant = self.solver.best, self.problem, self.options.plant
        batch = len(problem)
        errors, counts = np.full((batch, best.trials.max()), np.nan), np.zeros(batch, int)
        for tasks, rmse in self._scores:
            errors[tasks, counts[tasks]] = rmse
            counts[tasks] += 1
        if not best.trials.all():
            for values in best.commands, best.trajectories, best.points, best.reference:
                if values is not None:
                    values[best.trials == 0] = np.nan
        combined = self.solver.combines_primitives
        return Result(
            best.commands,
            best.trajectories,
            best.rmse,
            _core.trials.worst_misses(best.points, problem.targets),
            best.cost
            if combined
            else best.cost / np.where(self.judge.passed_limit, _PAST_A_LIMIT, 1),
            best.trials,
            STATUSES[self._statuses()],
            np.full(batch, problem.steps),
            self.tol,
            errors,
            self.judge.scatter,
            best.reference,
            None if best.reference is None else self.best_totals(),
            problem.dt,
            problem.space,
            plant.command,
            plant.unit if problem.space == "joint" else "m",
            best.coefficients
            if combined
            else functools.partial(nearest_coefficients, self.solver.library),
        )


def _padded(proposal: Proposal, positions: Array, missing: int) -> tuple[Proposal, Array]:
    """A short trial as one of full length that was aborted."""

    def held(values: Array | None) -> Array | None:
        return None if values is None else np.pad(values, ((0, 0), (0, missing), (0, 0)), "edge")

    whole = proposal._replace(commands=held(proposal.commands), reference=held(proposal.reference))
    return whole, np.pad(positions, ((0, 0), (0, missing), (0, 0)), constant_values=np.nan)
