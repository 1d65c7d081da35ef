"""The one loop of every method: propose, limit, run, screen, score, and give a verdict."""

import dataclasses
import functools
import threading
from collections.abc import Callable
from typing import Any

import numpy as np

from gar import _core, signals
from gar._checks import Array
from gar.library import Library
from gar.paper.additive import Additive
from gar.paper.policy_gradient import PolicyGradient
from gar.paper.primitives import nearest_coefficients
from gar.plants.protocol import Runner
from gar.settings import SETTINGS
from gar.solvers import diagnosis
from gar.solvers.base import Best, Job, Method
from gar.solvers.batch import newton
from gar.solvers.envelope import Envelope
from gar.solvers.learning import Learning
from gar.solvers.log import Log, Proposal, Round, totals
from gar.solvers.objective import COST, PASSED_LIMIT, RMSE, Objective
from gar.solvers.options import Options
from gar.solvers.problem import Problem
from gar.solvers.result import STATUSES, Result, Status
from gar.solvers.screen import Screen, likeness
from gar.solvers.verdict import RUNNING, Verdict
from gar.trials import Record, Role

METHODS: dict[str, Callable[[Job], Method]] = {
    "newton": newton,
    "additive": Additive,
    "policy-gradient": PolicyGradient,
}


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
        self.problem, self.library, self.options = problem, library, options
        self.objective = objective = Objective(problem, options, tol)
        self.envelope = Envelope(problem, options, library, objective.sizes)
        self.best = best = Best.blank(problem, options, len(library))
        self.log = Log(problem, options.plant)
        by_cost = options.method != "newton"  # their line searches follow the cost alone
        self._scoreboard = _core.trials.Scoreboard(problem.targets, best, options.effort, by_cost)
        job = Job(problem, library, options, objective, self.envelope, best, self.log)
        self.method, self.verdict = METHODS[options.method](job), Verdict(job)
        self.screen = Screen(job)
        if first_commands is not None and options.combines_primitives:
            raise ValueError("first_commands= needs the newton method, without max_primitives")
        self._first_commands, self._usable = first_commands, usable
        # A batch's trials would fill the memory, and only teaching has any use for them.
        self._logged = options.learning or usable is not None or not self.method.stateful
        self.active = np.arange(len(problem))
        self.errors: list[tuple[Array, Array]] = []  # the tasks of each round, and their RMSEs

    def propose(self, start: Array | None = None, rest: Any = None) -> tuple[Array, Proposal]:
        """The tasks to try next, and their trial. Repeats go first, in rounds of their own.

        `start` holds where every task really stands, and `rest` is `rest_command`.
        """
        best, tasks, problem = self.best, self.active, self.problem
        if self.verdict.due.any() and start is None:
            tasks = np.flatnonzero(self.verdict.due)
            reference = None if best.reference is None else best.reference[tasks]
            proposal = Proposal(best.commands[tasks], None, reference, best.trajectories[tasks])
            return tasks, proposal._replace(roles=np.full(len(tasks), Role.REPEAT))
        if self._first_commands is not None and not self.errors:
            reference, roles = None if best.reference is None else problem.path, [Role.GIVEN]
            proposal = Proposal(self._first_commands.copy(), None, reference, problem.path)
            proposal = proposal._replace(roles=np.repeat(roles, len(tasks)), start=start)
        elif start is None:
            proposal = self.method.propose(tasks)
        elif isinstance(self.method, Learning) and not problem.periodic:
            proposal = self.method.propose(tasks, start[tasks], rest)
        else:
            raise ValueError(
                "q0= needs the newton method, without max_primitives or periodic tasks"
            )
        if self.options.bounds.binds_commands or self.options.method == "newton":
            self.envelope.enforce(tasks, proposal)
        return tasks, proposal

    def assess(self, tasks: Array, proposal: Proposal, positions: Array) -> Round:
        """A screened trial, with the facts that take models to work out."""
        trial = Round(tasks, proposal, positions)
        if not self.method.stateful:
            trial = trial._replace(misses=self.method.misses(trial))
            trial = trial._replace(doubted=self.screen.doubts(trial))
        return trial

    def enter(self, trial: Round) -> None:
        """Score a trial, let the method learn from it, and decide which tasks go on."""
        (tasks, proposal, positions), problem, best = trial[:3], self.problem, self.best
        if trial.doubted is not None:
            positions = np.where(trial.doubted[:, None, None], np.nan, positions)
        if missing := problem.steps - proposal.commands.shape[1]:
            rows = (0, 0), (0, missing), (0, 0)
            positions = np.pad(positions, rows, constant_values=np.nan)
            proposal = proposal._replace(commands=np.pad(proposal.commands, rows, "edge"))
            if proposal.reference is not None:
                proposal = proposal._replace(reference=np.pad(proposal.reference, rows, "edge"))
        points = problem.points(positions, tasks)
        scores = self.objective.score(tasks, proposal.commands, points)
        if self.options.bounds.binds_motion or proposal.reference is not None:
            precision = self.objective.precision[tasks]
            scores[PASSED_LIMIT] = diagnosis.limit_passed(
                self.options, problem.dt, precision, proposal, positions
            )
        self.errors.append((tasks, scores[RMSE]))
        if self._logged:
            self.log.rounds.append((trial, scores[COST]))
        self.envelope.observe(trial)
        if proposal.roles is not None and proposal.roles[0] == Role.REPEAT:
            best.trials[tasks] += 1
            self.verdict.weigh_repeat(trial, positions, points, scores)
        else:
            self.verdict.due[tasks], before = False, best.scores.take(tasks, axis=1)
            self.method.observe(trial, points, scores)
            if self._usable is not None:
                slowing = scores[COST] > SETTINGS.worth_teaching * before[COST]
                best.exhausted[tasks] |= slowing & (before[RMSE] < self._usable[tasks])
            sent = proposal.commands, proposal.coefficients, proposal.reference
            self._scoreboard.record(tasks, *sent, positions, points, scores)
            self.verdict.weigh(trial, points, scores, before)
        self.refresh()

    @property
    def surprised(self) -> bool:
        """Whether the first planned trial of the first task missed by more than it was to move."""
        for attempt in self.log.attempts(0):
            if attempt.role in (Role.STEP, Role.PARTIAL) and attempt.expected is not None:
                if attempt.record is None or attempt.aborted:
                    return True
                precision = self.objective.precision[0]
                return likeness(attempt.expected, attempt.record.movement, precision)[1] > 1
        return not self.log.records(0) or self.verdict.status[0] != Status.SOLVED.code

    def refresh(self) -> None:
        if len(active := (self.verdict.status == RUNNING).nonzero()[0]) != len(self.active):
            self.active = active

    def finish_on(self, runner: Runner, indices: Array, stop: threading.Event | None = None) -> Run:
        """Run every trial on a plant, of whose tasks these are `indices`."""
        problem, moving, bound = self.problem, self.problem.v0.any(), None
        plant, stray = runner.description, self.options.bounds.stray
        watched = (self._logged and self.options.learning) or not (
            plant.simulated and np.isnan(stray).all()
        )
        while len(self.active) and not (stop and stop.is_set()):
            tasks, proposal = self.propose()
            if tasks is not bound:
                bound, v0 = tasks, problem.v0[tasks] if moving else None
                run = runner.bind(indices[tasks], problem.path[tasks, 0], problem.dt, v0)
            if problem.periodic:
                positions = _last_cycle(run, proposal, problem.path[tasks])
            else:
                positions = run(proposal.commands, proposal.reference)
            if not (plant.simulated and plant.repeatable):
                positions = self.screen.passed(tasks, proposal, positions, strict=False)
            if watched:
                positions = self.envelope.without_strays(tasks, proposal, positions)
            self.enter(self.assess(tasks, proposal, positions))
        return self

    def best_totals(self, rows: slice = slice(None)) -> Array:
        """These tasks' best commands, with whatever joint feedback added to them."""
        best = self.best
        reference = None if best.reference is None else best.reference[rows]
        sent = Proposal(best.commands[rows], None, reference)
        return totals(self.options.plant, sent, best.trajectories[rows], self.problem.dt)

    def lessons(self, row: int, good: bool) -> list[Record]:
        """A task's trials. If it is `good`, the best is among them, as a primitive."""
        problem, path = self.problem, self.best.trajectories[row]
        records = self.log.records(row) if not self.method.stateful or row in self.active else []
        places = [k for k, record in enumerate(records) if np.array_equal(record.movement, path)]
        if good and not places:
            [sent] = self.best_totals(slice(row, row + 1))
            records.append(Record(sent, path, problem.v0[row], problem.dt))
        if good:
            place = places[-1] if places else -1
            records[place] = dataclasses.replace(records[place], response=path[1:] - path[0])
        verdict = Status.SOLVED if good else STATUSES[self.verdict.status[row]]
        return [dataclasses.replace(record, verdict=verdict) for record in records]

    def taught(self, library: Library) -> Library:
        """The library, with every trial logged, and each solved task's best as a primitive."""
        library.plant = self.options.plant.filled_from(library.plant)
        for row, code in enumerate(self.verdict.status):
            library.extend(self.lessons(row, code == Status.SOLVED.code))
        scatter, wander, count = self.verdict.repeats.pooled()
        if not self.options.plant.repeatable and (known := ~np.isnan(wander)).any():
            library.scatter, library.wander = (
                float(signals.rms(x[known])) for x in (scatter, wander)
            )
            library.repeats = round(count.max())
            if np.isin(self.verdict.status, [Status.NOISE.code, Status.DRIFT.code]).any():
                library.wander = np.nan  # the machine may be mended, so it is measured afresh
        library.trim()
        return library

    def result(self) -> Result:
        best, problem, plant = self.best, self.problem, self.options.plant
        batch = len(problem)
        # An error may have come between scoring a trial and counting it.
        errors, counts = np.full((batch, best.trials.max() + 1), np.nan), np.zeros(batch, int)
        for tasks, rmse in self.errors:
            errors[tasks, counts[tasks]] = rmse
            counts[tasks] += 1
        if not best.trials.all():
            for values in best.commands, best.trajectories, best.points, best.reference:
                if values is not None:
                    values[best.trials == 0] = np.nan
        nearest = functools.partial(nearest_coefficients, self.library)
        return Result(
            commands=best.commands,
            trajectories=best.trajectories,
            rmse=best.rmse,
            max_error=self.objective.worst_errors(best.points),
            cost=best.cost,
            trials=best.trials,
            status=STATUSES[self.verdict.status],
            steps=np.full(batch, problem.steps),
            tol=self.objective.tol,
            tolerances=self.objective.tolerances,
            culprit=self.verdict.culprit,
            errors=errors[:, :-1],
            noise_floor=self.verdict.repeats.scatter,
            reference=best.reference,
            total_commands=None if plant.feedback is None else self.best_totals(),
            dt=problem.dt,
            space=problem.space,
            command=plant.command,
            unit=plant.unit if problem.space == "joint" else "m",
            joint_names=plant.joint_names or self.library.joint_names or problem.joint_names,
            _coefficients=best.coefficients if self.options.combines_primitives else nearest,
        )


def _last_cycle(
    run: Callable[[Array, Array | None], Array], proposal: Proposal, path: Array
) -> Array:
    """Loop the commands for long enough that the start from rest has died away."""
    steps, reference = proposal.commands.shape[1], proposal.reference
    cycles = max(SETTINGS.cycles[0], -(-SETTINGS.cycles[1] // steps))
    if reference is not None:
        reference = np.concatenate(
            [np.tile(reference[:, :-1], (1, cycles, 1)), reference[:, -1:]], 1
        )
    return run(np.tile(proposal.commands, (1, cycles, 1)), reference)[:, -steps - 1 :].copy()
