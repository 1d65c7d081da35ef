"""The only writer of a status. It decides from evidence whether a task is solved, or why not."""

import numpy as np

from gar import signals
from gar._checks import Array
from gar.settings import SETTINGS
from gar.solvers import diagnosis, targets
from gar.solvers.base import Job
from gar.solvers.log import Proposal, Round
from gar.solvers.objective import COST, EXCESS, PASSED_LIMIT
from gar.solvers.repeats import Repeats
from gar.solvers.result import Status
from gar.trials import Role

RUNNING = Status.RUNNING.code


class Verdict:
    """`status` holds each task's code, and `due` marks those whose best trial must run again."""

    def __init__(self, job: Job) -> None:
        self._problem, library, self._options, self._objective, _, self._best, _ = job
        batch, options = len(self._problem), self._options
        self.status, self.due = np.zeros(batch, np.int8), np.zeros(batch, bool)
        self.culprit = np.full(batch, -1)
        self.repeats = Repeats(self._objective, self._best, library, options.plant.repeatable)
        # Trials in a row that gained little, or were aborted no later; short ones past a limit.
        self._stalls, self._trips, self._breaches, self._lasted = np.zeros((4, batch), int)
        self._setback = np.zeros(batch, bool)  # whether a trial near the tolerance gained little
        self._shortfall, self._growth = np.zeros((2, batch))
        plant = options.plant
        self._unsupported = not (plant.closed_loop or plant.simulated or library.primitives)
        self._moved = np.zeros(self._problem.travels.shape)

    def weigh(self, trial: Round, points: Array, scores: Array, before: Array) -> None:
        """Take a trial that `best` has seen. `before` holds the best scores until then."""
        tasks, best, options = trial.tasks, self._best, self._options
        if options.method != "newton" and options.plant.repeatable and scores[EXCESS].min() > 1:
            return self._end_spent()  # as in nearly all of such a method's many trials
        passes = (best.scores[EXCESS, tasks] <= 1) & (best.scores[PASSED_LIMIT, tasks] == 0)
        passes &= scores[COST] == best.cost[tasks]
        if options.method == "newton" and (options.effort or not passes.all()):
            rows = np.flatnonzero(~passes | bool(options.effort))
            self._review(trial, rows, scores[COST, rows], before[:, rows])
        if not options.plant.repeatable:
            self.repeats.note_best(tasks[scores[COST] == best.cost[tasks]])
        if options.effort:  # the search goes on until the cost settles
            passes[:] = False
        elif not options.plant.repeatable:
            for row in np.flatnonzero(passes).tolist():
                passes[row] = self._confirmed(trial, row)
        self.status[tasks[passes]] = Status.SOLVED.code
        return self._end_spent()

    def _confirmed(self, trial: Round, row: int) -> bool:
        """Whether luck cannot explain a pass. If it can, the trial is repeated."""
        task, repeats = int(trial.tasks[row]), self.repeats
        if trial.misses and trial.misses[row]:
            repeats.note_foreseen(task, min(trial.misses[row].values()))
        sure = repeats.would_pass(task, self._best.scores[EXCESS, task])
        if repeats.drifting[task] and not sure:
            self.status[task] = Status.DRIFT.code
        # What the library knows of the noise is out of date if this search has stumbled.
        sure &= not (self._setback[task] and repeats.count[task] < 1 and not repeats.quiet(task))
        self.due[task] = not (sure or self.status[task])
        return sure

    def weigh_repeat(self, trial: Round, positions: Array, points: Array, scores: Array) -> None:
        repeats = self.repeats
        for row, task in enumerate(trial.tasks.tolist()):
            excesses = repeats.add(task, positions[row], points[row], scores[:, row])
            usual = max(float(np.median(excesses)), float(signals.rms(excesses[1:])))
            self.due[task] = False
            if usual == np.inf:
                continue
            noise = repeats.scatter[task] / self._objective.tol[task] if usual > 1 else 0
            hopeless = noise > SETTINGS.hopeless_noise[int(repeats.count[task] > 1)]
            if np.median(excesses) <= 1 and repeats.would_pass(task, usual, len(excesses) - 1):
                self.status[task] = Status.SOLVED.code * (not self._best.scores[PASSED_LIMIT, task])
            elif repeats.drifting[task]:
                self._stalls[task] = 0
            elif (
                hopeless
                and usual < SETTINGS.at_noise_floor * noise
                and (len(excesses) > 2 or repeats.white(task))
            ):
                self.status[task] = Status.NOISE.code
            else:  # a third run is the first that can tell a drift from chance
                hopeful = excesses[0] <= 1 and usual <= SETTINGS.repeat_margin
                unclear = repeats.count[task] < 2 and not repeats.quiet(task)
                self.due[task] = (hopeful or unclear) and len(excesses) < SETTINGS.most_runs
            if not self.due[task]:
                repeats.close(task)
        self._end_spent()

    def _review(self, trial: Round, rows: Array, cost: Array, before: Array) -> None:
        """Follow the progress of tasks that missed, and end those that a known cause holds back."""
        tasks, proposal, options = trial.tasks[rows], trial.proposal, self._options
        for facts, given in (self._shortfall, proposal.shortfall), (self._growth, proposal.growth):
            if given is not None:
                facts[tasks] = given[rows]
        least_gain = SETTINGS.settled_gain if options.effort else SETTINGS.stalled_gain
        finished = cost < np.inf
        if proposal.roles is not None:
            finished &= proposal.has(Role.STEP)[rows]
        stalled = finished & (cost > (1 - least_gain) * before[COST])
        self._stalls[tasks] = np.where(
            finished, (self._stalls[tasks] + 1) * stalled, self._stalls[tasks]
        )
        if options.effort:
            level = np.abs(cost - before[COST]) < least_gain * cost
            settled = stalled & (level | (self._stalls[tasks] > SETTINGS.patience))
            if proposal.goal is not None:  # a trial that lands on its plan is as good as the next
                miss = signals.rms((trial.positions - proposal.goal)[rows], (1, 2))
                settled |= finished & (miss**2 < least_gain * cost) & (before[COST] < np.inf)
            self._best.exhausted[tasks[settled]] = True
        self._setback[tasks] |= stalled & (before[EXCESS] < SETTINGS.near_pass)
        troubled = stalled | ~finished | (before[EXCESS] == np.inf) & options.learning
        for row in rows[troubled].tolist():
            self._diagnose(
                int(trial.tasks[row]), proposal.of(np.array([row])), trial.positions[row]
            )

    def _diagnose(self, task: int, proposal: Proposal, positions: Array) -> None:
        problem, plant, best = self._problem, self._options.plant, self._best
        [lasted], precision = signals.steps_lasted(positions[None]), self._objective.precision[task]
        aborted, measured = lasted < proposal.commands.shape[1], positions[: max(lasted, 0) + 1]
        self._trips[task] = (self._trips[task] + (lasted <= self._lasted[task])) * aborted or (
            self._trips[task] * proposal.has(Role.PARTIAL)[0]
        )
        self._lasted[task] = max(self._lasted[task], lasted * aborted)
        self._moved[task] = np.fmax(self._moved[task], diagnosis.travel(measured))
        # Probes move a plant less than its own controller does, and it takes more of them.
        share, patience = SETTINGS.idle_share, 2 * SETTINGS.patience + 1
        if not plant.closed_loop:
            share, patience = SETTINGS.clear_answer / 10, SETTINGS.most_probes
        wanted, stalls = problem.travels[task], self._stalls[task]
        idle = (wanted > 3 * precision) & (self._moved[task] < share * wanted) & (lasted > 0)
        if idle.any() and best.trials[task] >= patience and not self._pinned(task):
            self.status[task] = Status.NO_RESPONSE.code
            self.culprit[task] = -1 if idle.all() and len(idle) > 1 else idle.argmax()
        elif self._trips[task] > 2 * SETTINGS.patience + 1:
            self.status[task] = Status.ABORTED.code
        elif proposal.has(Role.PROBE, Role.PARTIAL)[0] and self._unsupported:
            passed = diagnosis.limit_passed(
                self._options,
                problem.dt,
                precision[None],
                proposal,
                measured[None],
                SETTINGS.overspeed,
            )
            self._breaches[task] += bool(passed[0])
            if self._breaches[task] >= SETTINGS.patience:
                self.status[task] = Status.NO_SAFE_START.code
        elif stalls >= SETTINGS.patience and lasted == problem.steps and not self._options.effort:
            self._explain_stall(task, stalls, positions)

    def _explain_stall(self, task: int, stalls: int, positions: Array) -> None:
        best, repeats, tol = self._best, self.repeats, self._objective.tol[task]
        floor, precision = self._shortfall[task], self._objective.precision[task]
        if floor > tol and floor**2 > SETTINGS.explained_cost * best.cost[task]:
            self.status[task] = self._cause(task, self._obstacle(task) or Status.RUNNING)
        elif best.cost[task] < np.inf and self._problem.weights is None and not self._pinned(task):
            runs = np.array([self._problem.path[task], best.trajectories[task], positions])
            self.culprit[task] = diagnosis.saturated(runs, precision)
            self.status[task] = Status.SATURATED.code * (self.culprit[task] >= 0)
        if self.status[task] or self._options.plant.repeatable or self._options.combines_primitives:
            return
        if repeats.drifting[task]:
            self.status[task] = Status.DRIFT.code
        elif best.rmse[task] / SETTINGS.at_noise_floor < repeats.scatter[task] > 2 * tol:
            self.status[task] = Status.NOISE.code
        elif stalls % SETTINGS.patience == 0 and repeats.count[task] < 2:  # is noise the cause?
            calm = repeats.scatter[task] < SETTINGS.noisy * tol
            self.due[task] = not calm or (stalls > SETTINGS.patience and not repeats.count[task])

    def _pinned(self, task: int) -> bool:
        """Whether a plan fell short, and the best commands are at a limit."""
        commands, bounds = self._best.commands[task], self._options.bounds
        return bool(self._shortfall[task]) and diagnosis.pinned(bounds, self._problem.dt, commands)

    def _obstacle(self, task: int) -> Status | None:
        """What a plan that fell short was up against, if the best trial bears that out."""
        if self._options.combines_primitives and self._options.method == "newton":
            return Status.SPARSITY
        if self._pinned(task) or self._options.plant.feedback is not None:
            return Status.COMMAND_LIMIT
        return None

    def _end_spent(self) -> None:
        best, options = self._best, self._options
        spent = (best.trials >= options.max_trials) | best.exhausted
        for task in (spent & (self.status == RUNNING)).nonzero()[0].tolist():
            self.status[task], self.due[task] = self.final(task), False

    def final(self, task: int) -> int:
        """The code of a task that can have no more trials."""
        best, options, tol = self._best, self._options, self._objective.tol[task]
        _, rmse, excess, passed_limit = best.scores[:, task]
        scatter, status = self.repeats.scatter[task], Status.OUT_OF_TRIALS
        if best.exhausted[task] or self._stalls[task] > SETTINGS.patience:
            status = Status.SETTLED if options.effort else Status.STALLED
        if passed_limit:
            return int(passed_limit)
        if excess <= 1 and (options.effort or np.isnan(scatter) or self.repeats.quiet(task)):
            return Status.SOLVED.code if options.effort or options.plant.simulated else status.code
        if self.repeats.drifting[task]:
            status = Status.DRIFT
        elif scatter > SETTINGS.noisy * tol and rmse < SETTINGS.at_noise_floor * scatter:
            status = Status.NOISE
        elif options.method != "newton":
            limits = options.bounds.binds_commands and diagnosis.pinned(
                options.bounds, np.inf, best.commands[task], SETTINGS.idle_share
            )
            status = Status.COMMAND_LIMIT if limits and not options.effort else status
        elif self._shortfall[task] > max(tol, rmse / 2) and not options.effort:
            status = self._obstacle(task) or status
        elif self._growth[task] > SETTINGS.unstable_growth and (
            rmse == np.inf or diagnosis.runs_away(best.points[task] - self._problem.targets[task])
        ):
            status = Status.UNSTABLE
        if rmse == np.inf and status in (Status.OUT_OF_TRIALS, Status.STALLED):
            status = Status.ABORTED if self._trips[task] or options.method != "newton" else status
        return self._cause(task, status)

    def _cause(self, task: int, status: Status) -> int:
        """A leap in the target is behind any failure that has no cause of its own."""
        general = Status.OUT_OF_TRIALS, Status.STALLED, Status.COMMAND_LIMIT, Status.SPARSITY
        path, tol = self._problem.path[task, None], self._objective.tol[task, None]
        rough = (
            status in general and self._options.method == "newton" and targets.leaps(path, tol)[0]
        )
        return (Status.ROUGH_TARGET if rough else status).code
