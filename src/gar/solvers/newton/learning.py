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
from gar.solvers.newton.dead_zone import DeadZone
from gar.solvers.newton.echoes import Echoes
from gar.solvers.newton.excitation import Excitation
from gar.solvers.newton.one_way import OneWay, pushes_one_way
from gar.solvers.newton.solver import Newton
from gar.solvers.newton.step_length import StepLength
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
        self._caution, self._echoes = Caution(self._unowned, self._model), Echoes(batch)
        self._step_length, self._dead_zone = StepLength(self._unowned), DeadZone(self._unowned)
        self._plain_tried = np.zeros(batch, bool)
        trusted = self.combines_primitives or (options.trusting and len(library))
        self._short_trials = not (plant.closed_loop or trusted)
        rows = sum(len(record.commands) for record in library.log)
        known = len(library) or rows >= 4 * settings.ROWS_PER_COMMAND * plant.n_commands
        self._excitation: Excitation | None = None
        if not (plant.closed_loop or known):
            self._probes()

    def _first_model(self) -> InverseModel | None:
        # A young model is fitted afresh, since its priors depend on what is asked of it.
        young = len(self.library) < settings.YOUNG_LIBRARY and not self.options.cautious
        return None if young else self.library.model

    def _probes(self) -> Excitation:
        if self._excitation is None:
            kind = OneWay if pushes_one_way(self.options) else Excitation
            self._excitation = kind(self.problem, self.options, stray_limits(self))
        return self._excitation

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
        self._dead_zone.push(active, proposal)
        return proposal

    def _learned(self, active: Array) -> Proposal:
        caution = self._caution
        goal = caution.part_of(active, self._compromise.goals(active))
        target = caution.part_of(active, self._target[active])
        goal, efforts, correction = self._aim(active, goal, target, ~caution.partial[active])
        if not self.combines_primitives:
            goal, efforts = caution.bound(active, self.model, goal, efforts)
        proposal = self._step_length.shorten(
            active, self._proposal(active, goal, efforts, correction)
        )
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

    def observe(
        self, active: Array, proposal: Proposal, positions: Array, points: Array, scores: Array
    ) -> None:
        if self._excitation is not None and self.probing:
            self._observe_probe(self._excitation, active, proposal, positions)
            return
        self._caution.observe(active, self._model, proposal, positions)
        everywhere = len(active) == len(self.problem)
        if self.refits and everywhere and self._keeps_falling(proposal.commands.shape[1]):
            self._probes().return_to(proposal.commands)
            self._caution.setbacks[:] = 0
        super().observe(active, proposal, positions, points, scores)
        if not self.refits or self.combines_primitives:
            return
        if self.options.plant.closed_loop:
            self._dead_zone.observe(active, proposal, positions)
        elif (
            everywhere
            and not self._caution.creeping(self._model)
            and self._dead_zone.unchanged(positions, self.expected(active, proposal))
        ):
            self._probes().once_more(proposal.commands, positions)

    def _keeps_falling(self, steps: int) -> bool:
        # A creeping arm that has got past its first steps is held, so probes have nothing to find.
        creeping = self._caution.creeping(self._model)
        short = steps <= settings.FIRST_STEPS if creeping else steps < self.problem.steps / 2
        return bool(short and self._caution.setbacks.min() >= settings.SETBACKS)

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
        lasted = signals.steps_lasted(positions)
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
        excused[tried] |= self._dead_zone.hardly_moved(
            known, self.best.trajectories[known], self._target[known]
        )
        worse = (cost > settings.CLEARLY_WORSE * before) & ~excused
        self._step_length.observe(tasks, proposal.commands, worse, aborted)
        self._compromise.review(tasks, positions, cost, before, whole)
