"""The default method on a real machine: each trial refits the model, and none takes a chance."""

from __future__ import annotations

import numpy as np

from gar import models, signals
from gar._checks import Array
from gar.library import Library
from gar.models import InverseModel
from gar.solvers.base import Proposal
from gar.solvers.judge import stray_limits
from gar.solvers.newton import settings
from gar.solvers.newton.caution import Caution
from gar.solvers.newton.echoes import Echoes
from gar.solvers.newton.excitation import Excitation
from gar.solvers.newton.one_way import OneWay, pushes_one_way
from gar.solvers.newton.solver import Newton
from gar.solvers.options import Options
from gar.solvers.problem import Problem
from gar.solvers.result import Status
from gar.trials import Record

_WANTED_PATHS = 64  # enough to show the sizes of a batch
_FEWEST_STEPS = 4  # of a trial that is worth logging


class LearningNewton(Newton):
    def __init__(self, problem: Problem, library: Library, options: Options, tol: Array) -> None:
        super().__init__(problem, library, options, tol)
        plant, batch = options.plant, len(problem)
        self._stale = self._model is None
        # What surprises a well-founded model is a change of the plant. A task's own correction
        # follows that better than a refit, in which the old trials would outvote the new.
        founded = 0 if self._model is None else min(self._model.movements, len(library))
        self.refits = founded < settings.WELL_FOUNDED
        self._trials: list[tuple[Array, Array, Array, Array]] = []  # for a new model's evidence
        self._caution, self._echoes = Caution(self, self._model), Echoes(batch)
        self._step_length, self._plain_tried = np.ones(batch), np.zeros(batch, bool)
        self._longest_step = np.full(batch, np.inf)
        self._idle = np.zeros(batch, int)  # trials in a row that did not move the plant
        self._pushes: dict[int, Array] = {}  # what is added to its controller's commands after one
        self._last_positions: Array = np.full(problem.path.shape, np.nan)
        trusted = self.combines_primitives or (options.trusting and len(library))
        self._short_trials = not (plant.closed_loop or trusted)
        rows = sum(len(record.commands) for record in library.log)
        known = len(library) or rows >= 4 * settings.ROWS_PER_COMMAND * plant.n_commands
        self._excitation = None if plant.closed_loop or known else self._new_excitation()

    def _first_model(self) -> InverseModel | None:
        # A young model is fitted afresh, since its priors depend on what is asked of it.
        young = len(self.library) < settings.YOUNG_LIBRARY and not self.options.cautious
        return None if young else self.library.model

    def _new_excitation(self) -> Excitation:
        kind = OneWay if pushes_one_way(self.options) else Excitation
        return kind(self.problem, self.options, stray_limits(self))

    @property
    def probing(self) -> bool:
        return self._excitation is not None and not self._excitation.enough

    def propose(self, active: Array) -> Proposal:
        if self._excitation is not None and self.probing:
            commands = self._excitation.commands()[active]
            still = np.repeat(self.problem.path[active, :1], commands.shape[1] + 1, axis=1)
            return Proposal(commands, goal=still)
        if self._stale:
            self._refit()
        proposal = self._plain(active) if self._model is None else self._learned(active)
        for row in np.flatnonzero(np.isin(active, list(self._pushes))):
            path = self.expected(active, proposal)[row, None]
            own = self.options.plant.setpoints(path, self.problem.dt)
            proposal.commands[row] = own + self._pushes[active[row]]
        return proposal

    def _learned(self, active: Array) -> Proposal:
        caution = self._caution
        goal = caution.part_of(active, self._compromise.goals(active))
        target = caution.part_of(active, self._target[active])
        goal, efforts, correction = self._aim(active, goal, target, ~caution.partial[active])
        if not self.combines_primitives:
            goal, efforts = caution.bound(active, self.model, goal, efforts)
        proposal = self._shortened(active, self._proposal(active, goal, efforts, correction))
        if not self.combines_primitives:
            free = ~self._compromise.planned[active] & ~self._falls(active)
            for row, efforts in self._echoes.steps(active, free, self._efforts_sent):
                task, path = active[row, None], goal[row, None]
                path, efforts = caution.bound(task, self.model, path, efforts[None])
                proposal.commands[row] = self._commands(task, efforts, path)[0]
            if self.options.plant.closed_loop:
                return self._with_last_resort(active, proposal)
        if not self._short_trials:
            return proposal
        goal = self.expected(active, proposal)
        steps = caution.horizon(active, self.model, goal)
        return self._trial(np.ascontiguousarray(proposal.commands[:, :steps]), goal[:, : steps + 1])

    def _efforts_sent(self, task: int, commands: Array) -> Array:
        return self.model.efforts_along(commands, self._target[task, None], self.problem.dt)

    def _refit(self) -> None:
        problem = self.problem
        records = [*self.library.log, *(x for task in self.records.values() for x in task)]
        paths = problem.path[:_WANTED_PATHS]
        wanted = [Record(path[1:], path, path[0], problem.dt) for path in paths]
        self._model = models.fit(records, self.options.plant, wanted) if records else None
        self._evidence, self._stale = None, False
        for trial in self._trials if self._model else ():
            self._digest(*trial)

    def _plain(self, active: Array) -> Proposal:
        """The plant's own controller on the wanted path, with nothing added."""
        plant, path = self.options.plant, self.problem.path[active]
        self._plain_tried[active] = True
        nothing = np.zeros((len(active), self.problem.steps, plant.n_commands))
        return self._trial(nothing + plant.setpoints(path, self.problem.dt), path)

    def _with_last_resort(self, active: Array, proposal: Proposal) -> Proposal:
        """Spend the last trial on doing nothing extra, so that no result is worse than that."""
        most = self.options.max_trials
        last = (self.best.trials[active] == most - 1) & ~self._plain_tried[active]
        if most == 1 or not last.any():
            return proposal
        plain, goal = self._plain(active[last]), self.expected(active, proposal).copy()
        proposal.commands[last], goal[last] = plain.commands, plain.goal
        return self._trial(proposal.commands, goal)

    def _shortened(self, active: Array, proposal: Proposal) -> Proposal:
        """The step from each task's best trial, at its present length."""
        best, (commands, coefficients, _, _) = self.best, proposal
        rows = np.flatnonzero((self._step_length[active] < 1) & (best.rmse[active] < np.inf))
        tasks, goal = active[rows], self.expected(active, proposal).copy()
        # After an abort the step is shorter than the aborted one, whatever the model has learned.
        wanted = signals.rms(commands[rows] - best.commands[tasks], (1, 2)) + 1e-300
        allowed = np.minimum(self._longest_step[tasks], wanted) / wanted
        back = 1 - np.minimum(self._step_length[tasks], allowed)[:, None, None]
        commands[rows] += back * (best.commands[tasks] - commands[rows])
        if coefficients is not None:
            coefficients[rows] += back[:, 0] * (best.coefficients[tasks] - coefficients[rows])
        anchor = best.trajectories if best.reference is None else best.reference
        goal[rows] += back * (anchor[tasks] - goal[rows])
        goal[rows, 0] = self.problem.path[tasks, 0]
        return self._trial(commands, goal, coefficients)

    def observe(
        self, active: Array, proposal: Proposal, positions: Array, points: Array, scores: Array
    ) -> None:
        if self._excitation is not None and self.probing:
            self._observe_probe(self._excitation, active, proposal, positions)
            return
        self._caution.observe(active, self._model, proposal, positions)
        # A creeping arm that has got past its first steps is held, so probes have nothing to find.
        most = (
            settings.FIRST_STEPS + 1
            if self._caution.creeping(self._model)
            else self.problem.steps / 2
        )
        short = proposal.commands.shape[1] < most
        everywhere = len(active) == len(self.problem)
        if (
            short
            and everywhere
            and self.refits
            and self._caution.setbacks.min() >= settings.SETBACKS
        ):
            self._excitation = self._excitation or self._new_excitation()
            self._excitation.return_to(proposal.commands)
            self._caution.setbacks[:] = 0
        super().observe(active, proposal, positions, points, scores)
        if self.refits and not self.combines_primitives:
            self._watch_for_dead_zone(active, proposal, positions)

    def _watch_for_dead_zone(self, active: Array, proposal: Proposal, positions: Array) -> None:
        """A plant that does not answer has taught the model nothing, so it is pushed harder."""
        plant, goal = self.options.plant, self.expected(active, proposal)
        if plant.closed_loop:
            idle = self._hardly_moved(active, positions, goal)
            self._idle[active] = (self._idle[active] + 1) * idle
            given_up = active[self._idle[active] > settings.MOST_PUSHES]
            self.best.halted[given_up] = Status.NO_RESPONSE.code
            extra = self.totals(proposal, positions) - plant.setpoints(positions, self.problem.dt)
            self._pushes = dict(zip(active[idle], settings.PUSH_GROWTH * extra[idle], strict=True))
        elif len(active) == len(self.problem) and not self._caution.creeping(self._model):
            earlier, self._last_positions = self._last_positions, positions
            steps = min(earlier.shape[1], positions.shape[1])
            change = signals.rms(positions[:, :steps] - earlier[:, :steps])
            miss = signals.rms((positions - goal)[:, :steps])
            clear = miss > settings.CLEAR_MISS * self.tol.max() and np.isfinite(positions).all()
            if clear and change < settings.IDLE_SHARE * miss:
                self._excitation = self._excitation or self._new_excitation()
                self._excitation.once_more(proposal.commands, positions)

    def _hardly_moved(self, tasks: Array, positions: Array, goal: Array) -> Array:
        wanted, made = (np.ptp(path, axis=1).max(axis=1) for path in (goal, positions))
        clear = wanted > settings.CLEAR_MISS * self.tol[tasks]
        return clear & (made < settings.IDLE_SHARE * wanted)

    def _observe_probe(
        self, excitation: Excitation, active: Array, proposal: Proposal, positions: Array
    ) -> None:
        if self.given_start and not excitation.count and positions.shape[1] > self.problem.steps:
            excitation.start_from(proposal.commands, positions)
        else:
            excitation.observe(proposal.commands, positions)
            if excitation.enough and not excitation.moved:
                self.best.halted[active] = Status.NO_RESPONSE.code
        if creep := self._caution.creep:
            creep.hear_probe(active, proposal.commands, positions)
        if excitation.enough and excitation.held and not self.given_start:
            # A model of a few falls may miss the hold, so its first steps start from this probe.
            self._trials.append((active, proposal.commands, positions, self._target[active]))
            self._caution.start_at(active, positions.shape[1] - 1, excitation.settles)
        self._log(active, proposal.commands, positions)
        self._stale = True

    def _learn(self, tasks: Array, proposal: Proposal, positions: Array) -> None:
        totals = self.totals(proposal, positions)
        elsewhere = self._compromise.planned[tasks] | self._caution.partial[tasks]
        trial = tasks, totals, positions, self._path_near(tasks, proposal, elsewhere)
        if self.refits:
            self._trials.append(trial)
            self._stale = True
        else:
            self._digest(*trial)
        self._log(tasks, totals, positions)

    def _log(self, tasks: Array, totals: Array, positions: Array) -> None:
        problem = self.problem
        lasted = signals.first_true(np.isnan(positions).any(axis=2)) - 1
        for task, steps, sent, moved in zip(tasks, lasted, totals, positions, strict=True):
            if steps >= min(_FEWEST_STEPS, problem.steps):
                earlier = self.records.setdefault(int(task), [])
                trial = sent[:steps], moved[: steps + 1], problem.v0[task], problem.dt
                earlier.append(Record(*trial, retry=bool(earlier)))

    def _adapt(
        self, tasks: Array, proposal: Proposal, positions: Array, cost: Array, before: Array
    ) -> None:
        whole = ~self._caution.partial[tasks]
        errors = (positions - self._target[tasks])[:, 1:]
        self._echoes.observe(tasks, proposal.commands, errors, cost, before, whole)
        self._test_stability(tasks, cost, before)
        # A falling or a limited task is expected to do worse at times, on its way to doing better.
        # So is one whose aborted trial has shown a well-founded model how the plant has changed.
        aborted = cost == np.inf
        telling = np.isfinite(positions[:, min(settings.FIRST_STEPS, self.problem.steps), 0])
        telling &= aborted & (self._short_trials and not self.refits)
        excused = telling | self._falls(tasks) | self._compromise.planned[tasks]
        # Nor is there any use in going back toward a trial that did not move the plant.
        tried = np.flatnonzero(before < np.inf)
        known = tasks[tried]
        excused[tried] |= self._hardly_moved(
            known, self.best.trajectories[known], self._target[known]
        )
        backs_off = (cost > settings.CLEARLY_WORSE * before) & ~excused
        self._longest_step[tasks] = np.inf
        if (rows := np.flatnonzero(backs_off & aborted)).size:
            taken = signals.rms(proposal.commands[rows] - self.best.commands[tasks[rows]], (1, 2))
            self._longest_step[tasks[rows]] = settings.AFTER_ABORT * taken
        length = self._step_length[tasks]
        shorter = np.maximum(settings.SHORTER * length, settings.SHORTEST)
        shorter[aborted] = settings.AFTER_ABORT * length[aborted]
        longer = np.minimum(settings.LONGER * length, 1)
        self._step_length[tasks] = np.where(backs_off, shorter, longer)
        self._compromise.review(tasks, positions, cost, before, whole)
