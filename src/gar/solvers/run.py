"""The one loop of every method: propose, limit, run, judge, keep the best."""

from __future__ import annotations

import collections
import dataclasses
import functools
import threading
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from gar import _core
from gar._checks import Array
from gar.library import Library
from gar.plants.protocol import Runner, blank_after
from gar.solvers.additive import Additive
from gar.solvers.base import PAST_A_LIMIT, Proposal, Solver
from gar.solvers.judge import Judge, movement_sizes, stray_limits
from gar.solvers.measurements import Expectation, Sceptic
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
_WORTH_TEACHING = 0.7  # of the best cost: a usable task goes on only while it gets below this
_RESCUED_ROUNDS = 24  # the newest, which `rescued` can still give after an error
_REHEARSAL_TOL, _REHEARSAL_TRIALS = 0.1, 20  # of the tolerance: a model's trials are free


class Round(NamedTuple):
    """One trial of some tasks. Positions are NaN from where it was aborted."""

    tasks: Array
    proposal: Proposal
    positions: Array


class Inherited(NamedTuple):
    """All that is known of the trials of a search that kept no log."""

    best: Round
    errors: Array  # (B, trials): every RMSE, and NaN after a task's last
    statuses: Array  # (B,) names: "running", or why a task would have stopped if unsolved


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
        fallible = options.learning and not plant.repeatable and options.method == "newton"
        self._sceptic = Sceptic(problem, library, plant, self.tol) if fallible else None
        self.active = np.arange(batch)
        self.first_commands = first_commands
        if first_commands is not None and self.solver.combines_primitives:
            raise ValueError("first_commands= needs the newton method, without max_primitives")
        self.solver.given_start = first_commands is not None
        self._remaining = np.empty_like(self.active)
        # With a cost on effort, a small error does not end the search.
        self._enough = np.full(batch, -1.0) if options.effort else self.tol
        self._scores: list[tuple[Array, Array]] = []  # the tasks of each round, and their RMSEs
        self._short = np.zeros(batch, int)  # trials that were meant to end early, and got there
        self._recent: collections.deque[Round] = collections.deque(maxlen=_RESCUED_ROUNDS)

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

    def expectation(self, tasks: Array, proposal: Proposal) -> Expectation:
        problem, stray = self.problem, self.options.bounds.stray
        path = problem.path[tasks] if proposal.goal is None else proposal.goal
        sizes = np.maximum(movement_sizes(self.solver)[tasks], np.nan_to_num(stray, posinf=0))
        q0 = problem.path[tasks, 0]
        return Expectation(
            tasks, q0, proposal.commands, path, sizes, problem.dt, self.options.plant
        )

    def without_strays(self, tasks: Array, positions: Array) -> Array:
        """Make the positions NaN once a trial has left its path by more than `Limits.stray`."""
        room, (low, high) = stray_limits(self.solver)[tasks], self.problem.box[:, tasks]
        if self.solver.probing:  # nothing is expected of a probe, so only the joints' stops end it
            room, (low, high) = 0 * room, self.options.bounds.position
        inside = (positions >= (low - room)[:, None]) & (positions <= (high + room)[:, None])
        return blank_after(positions, ~inside.all(axis=2))

    def observe(self, tasks: Array, proposal: Proposal, positions: Array) -> None:
        """Score a trial, let the method learn from it, and decide which tasks go on."""
        solver, judge, best = self.solver, self.judge, self.solver.best
        believed = None
        if (doubted := self._doubted(tasks, proposal, positions)) is not None:
            # The method hears nothing of a doubted trial, and so asks for it again. One that was
            # aborted must not be repeated, so of that it hears the abort alone.
            believed = ~doubted | np.isnan(positions[:, -1]).any(axis=1)
            positions = np.where(doubted[:, None, None], np.nan, positions)
        whole, reached = proposal, positions
        if missing := self.problem.steps - proposal.commands.shape[1]:
            whole, reached = _padded(proposal, positions, missing)
            self._short[tasks] += np.isfinite(positions[:, -1]).all(axis=1)
        points = self.problem.points(reached, tasks)
        scores = np.empty((2, len(tasks)))
        solver.scoreboard.score(tasks, whole.commands, points, scores)
        cost, rmse = scores
        self._scores.append((tasks, rmse))
        if judge.repeats:
            best.trials[tasks] += 1
            for i, task in enumerate(tasks.tolist()):
                judge.add_repeat(task, reached[i], points[i], scores[:, i])
            solver.observe_repeat(tasks, proposal, positions)
            self._retire()
            return
        if believed is None:
            solver.observe(tasks, proposal, positions, points, scores)
        elif believed.any() and not solver.probing:  # probes are sized for all tasks together
            seen = positions[believed], points[believed], scores[:, believed]
            solver.observe(tasks[believed], proposal.of(believed), *seen)
        if self._usable is not None:
            usable = best.rmse[tasks] < self._usable[tasks]
            slowing = cost > _WORTH_TEACHING * best.cost[tasks]
            best.halted[tasks[usable & slowing]] = Status.SETTLED.code
        if not judge.trusts_any_pass or best.reference is not None:
            before = best.rmse[tasks]
            self._rank(tasks, whole, reached, cost)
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
            judge.weigh(tasks, before, rmse, None if missing else whole.goal)
            self._retire()
        elif len(self._scores) >= self.options.max_trials:
            self.active = self.active[:0]
        elif count < len(tasks):
            self.active = self._remaining[:count].copy()

    def _doubted(self, tasks: Array, proposal: Proposal, positions: Array) -> Array | None:
        """Which of these trials not to learn from, or None if there are none."""
        if self._sceptic is None or self.judge.repeats:
            return None
        given = self.solver.given_start and not self._scores
        goal = None if self.solver.probing or given else proposal.goal
        doubted = self._sceptic.doubts(tasks, goal, positions)
        return doubted if doubted.any() else None

    def _rank(self, tasks: Array, proposal: Proposal, positions: Array, cost: Array) -> None:
        """Raise the cost of trials that passed a limit. Of the best, keep what kernels do not."""
        best, judge = self.solver.best, self.judge
        passed = judge.limit_passed(proposal, positions, tasks)
        if not self.solver.combines_primitives:
            cost[passed > 0] *= PAST_A_LIMIT
        better = (cost < best.cost[tasks]) | (best.trials[tasks] == 0)
        judge.passed_limit[tasks[better]] = passed[better]
        if best.reference is not None and proposal.reference is not None:
            best.reference[tasks[better]] = proposal.reference[better]

    def _retire(self) -> None:
        best, judge, active = self.solver.best, self.judge, self.active
        spent = best.trials[active] >= self.options.max_trials
        for task in active[spent].tolist():
            judge.repeats.pop(task, None)
        going = ~(spent | judge.accepted[active] | (best.halted[active] > 0))
        if judge.repeats:
            going |= np.isin(active, list(judge.repeats))
        self.active = active[going]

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
            if not runner.description.repeatable:
                expectation = self.expectation(tasks, proposal)
                expectation.require_start(positions)
                positions = expectation.before_jumps(positions)
            if watched:
                positions = self.without_strays(tasks, positions)
            if self._usable is not None:
                self._recent.append(Round(tasks, proposal, positions))
            self.observe(tasks, proposal, positions)
        return self

    def rehearse_on(self, model: Runner, indices: Array, stop: threading.Event | None) -> Round:
        """Solve the tasks on a model, where rollouts are free, and start from what that finds."""
        if self.options.method != "newton":
            raise ValueError("model= works only with the newton method")
        options = dataclasses.replace(
            self.options,
            plant=dataclasses.replace(self.options.plant, repeatable=True),
            tol=_REHEARSAL_TOL * self.tol.min(),
            max_trials=_REHEARSAL_TRIALS,
            cautious=False,
            learning=False,
        )
        run = Run(self.problem, self.solver.library, options).finish_on(model, indices, stop)
        best = run.solver.best
        found = Proposal(best.commands, None, best.reference)
        rehearsal = Round(self.active, found, best.trajectories)
        self.solver.prime(*rehearsal)
        return rehearsal

    def inherit(self, past: Inherited) -> None:
        """Go on from each task's best trial."""
        best, tried = self.solver.best, ~np.isnan(past.errors)
        sceptic, self._sceptic = self._sceptic, None
        self.observe(*past.best)
        self._sceptic = sceptic
        self.judge.repeats.clear()
        self.judge.accepted[:] = best.rmse <= self.tol
        self._scores = [(np.flatnonzero(~np.isnan(e)), e[~np.isnan(e)]) for e in past.errors.T]
        best.trials[:] = tried.sum(axis=1)
        best.halted[:] = [Status(name).code for name in past.statuses]
        self.active = np.flatnonzero(best.halted == Status.RUNNING.code)

    def best_totals(self, rows: slice = slice(None)) -> Array:
        """These tasks' best commands, with whatever joint feedback added to them."""
        best = self.solver.best
        reference = None if best.reference is None else best.reference[rows]
        sent = Proposal(best.commands[rows], None, reference)
        return self.solver.totals(sent, best.trajectories[rows])

    def lessons(self, row: int, good: bool) -> list[Record]:
        """A task's logged trials. If it is `good`, the best is among them, as a primitive."""
        records, problem = [*self.solver.records.get(row, ())], self.problem
        if not good:
            return records
        path = self.solver.best.trajectories[row]
        places = [k for k, record in enumerate(records) if np.array_equal(record.movement, path)]
        if not places:
            [totals] = self.best_totals(slice(row, row + 1))
            records.append(Record(totals, path, problem.v0[row], problem.dt))
        place = places[-1] if places else -1
        records[place] = dataclasses.replace(records[place], response=path[1:] - path[0])
        return records

    def rescued(self, row: int) -> list[Record]:
        """The latest trials of a task that was being taught, as far as each got."""
        records: list[Record] = []
        for tasks, proposal, positions in self._recent:
            for k in np.flatnonzero(tasks == row):
                sent, moved = self.solver.totals(proposal, positions)[k], positions[k]
                moved = moved[np.logical_and.accumulate(np.isfinite(moved).all(axis=1))]
                if len(moved) > 1:
                    trial = sent[: len(moved) - 1], moved, self.problem.v0[row], self.problem.dt
                    records.append(Record(*trial, retry=bool(records)))
        return records

    def taught(self, library: Library) -> Library:
        """The library, with every trial logged, and each solved task's best as a primitive."""
        library.plant = self.options.plant.filled_from(library.plant)
        for row, code in enumerate(self._statuses()):
            library.extend(self.lessons(row, code == Status.SOLVED.code))
        scatter = self.judge.scatter
        if not (self.options.plant.repeatable or np.isnan(scatter).all()):
            library.scatter = float(np.sqrt(np.nanmean(scatter**2)))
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
        causes[(causes == Status.OUT_OF_TRIALS.code) & judge.at_noise_floor] = Status.NOISE.code
        causes = np.where(judge.passed_limit, judge.passed_limit, solver.explain(causes))
        unexplained = (causes == Status.OUT_OF_TRIALS.code) | (causes == Status.STALLED.code)
        causes[unexplained & (best.rmse == np.inf) & (self._short < best.trials)] = (
            Status.ABORTED.code
        )
        codes[~solved] = causes[~solved]
        codes[self.active] = Status.RUNNING.code
        return codes

    def result(self) -> Result:
        best, problem, plant = self.solver.best, self.problem, self.options.plant
        batch = len(problem)
        # An error may have come between scoring a trial and counting it.
        errors, counts = np.full((batch, best.trials.max() + 1), np.nan), np.zeros(batch, int)
        for tasks, rmse in self._scores:
            errors[tasks, counts[tasks]] = rmse
            counts[tasks] += 1
        if not best.trials.all():
            for values in best.commands, best.trajectories, best.points, best.reference:
                if values is not None:
                    values[best.trials == 0] = np.nan
        cost, coefficients = best.cost, best.coefficients
        nearest = None
        if not self.solver.combines_primitives:
            cost = cost / np.where(self.judge.passed_limit, PAST_A_LIMIT, 1)
            nearest = functools.partial(nearest_coefficients, self.solver.library)
        return Result(
            commands=best.commands,
            trajectories=best.trajectories,
            rmse=best.rmse,
            max_error=_core.trials.worst_misses(best.points, problem.targets),
            cost=cost,
            trials=best.trials,
            status=STATUSES[self._statuses()],
            steps=np.full(batch, problem.steps),
            tol=self.tol,
            errors=errors[:, :-1],
            noise_floor=self.judge.scatter,
            reference=best.reference,
            total_commands=None if best.reference is None else self.best_totals(),
            dt=problem.dt,
            space=problem.space,
            command=plant.command,
            unit=plant.unit if problem.space == "joint" else "m",
            joint_names=plant.joint_names or self.solver.library.joint_names,
            _coefficients=nearest or coefficients,
        )


def _padded(proposal: Proposal, positions: Array, missing: int) -> tuple[Proposal, Array]:
    """A short trial as one of full length that was aborted."""
    rows = (0, 0), (0, missing), (0, 0)
    whole = proposal._replace(commands=np.pad(proposal.commands, rows, "edge"))
    if proposal.reference is not None:
        whole = whole._replace(reference=np.pad(proposal.reference, rows, "edge"))
    return whole, np.pad(positions, rows, constant_values=np.nan)
