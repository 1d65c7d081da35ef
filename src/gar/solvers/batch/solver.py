"""The step of `Evidence` for a batch of tasks, with a model that no trial changes."""

import numpy as np

from gar._checks import Array
from gar.models.inverse.allocation import allocate
from gar.models.inverse.evidence import Evidence
from gar.settings import SETTINGS
from gar.solvers import targets
from gar.solvers.base import Job, Method
from gar.solvers.batch.compromise import Compromise
from gar.solvers.learning import EMPTY
from gar.solvers.log import Proposal, Round, totals
from gar.solvers.objective import COST, EXCESS, PASSED_LIMIT

_LOST = 1e4  # sizes of the movement, at which a trial counts as diverged


class ClosedForm(Method):
    def __init__(self, job: Job) -> None:
        super().__init__(job)
        if (model := self.library.model) is None:
            raise ValueError(EMPTY)
        problem, self._model = self.problem, model
        self._target = targets.smoothed(problem.path, self.objective.tol)
        self._sizes = np.ascontiguousarray(self.objective.sizes[:, 0])
        given = self._target, problem.v0, problem.dt, self.options.plant
        self._evidence = Evidence(*given, model, self._sizes)
        self._compromise = Compromise(job, model, self._target, self._sizes)

    def propose(self, active: Array) -> Proposal:
        options, compromise, dt = self.options, self._compromise, self.problem.dt
        goal, coefficients = compromise.goals(active), None
        if options.cautious and options.combines_primitives and not self.best.trials.any():
            goal = goal[:, :1] + SETTINGS.cautious_reach * (goal - goal[:, :1])
        efforts, correction = self._evidence.efforts(active, goal)
        if options.effort or options.bounds.binds_commands:
            goal, efforts = compromise.plan(
                active, goal, efforts, correction, self._evidence.efforts
            )
        if options.combines_primitives:
            commands, coefficients = compromise.combination(active, goal, efforts, correction)
        else:
            near = None
            if self._model.redundant:
                close = self.best.rmse[active] < SETTINGS.settled_sharing * self._sizes[active]
                near = np.where(close[:, None, None], self.best.commands[active], np.nan)
            tone = options.co_contraction
            commands = allocate(self._model, efforts, goal, dt, options.bounds, tone, near)
        reference = goal if options.plant.controlled else None
        facts = compromise.shortfall[active], self._evidence.growth[active]
        return Proposal(commands, coefficients, reference, goal, None, *facts)

    def observe(self, trial: Round, points: Array, scores: Array) -> None:
        (tasks, proposal, positions), cost = trial[:3], scores[COST]
        if self.options.plant.repeatable and not self.options.effort:  # a pass has nothing to teach
            going = (scores[EXCESS] > 1) | (scores[PASSED_LIMIT] > 0)
            if not going.any():
                return
            if not going.all():
                tasks, positions, cost = tasks[going], positions[going], cost[going]
                proposal = proposal.of(going)
        if cost.max() > (_LOST * self._sizes[tasks].min()) ** 2:
            far = np.abs(positions - positions[:, :1]) > _LOST * self._sizes[tasks, None, None]
            positions = np.where(np.logical_or.accumulate(far, axis=1), np.nan, positions)
        sent = totals(self.options.plant, proposal, positions, self.problem.dt)
        self._evidence.offsets = None  # a real trial shows all that a rehearsal did
        self._evidence.add(tasks, sent, positions, self._compromise.goals(tasks))
        if self._model.holds:
            before = self.best.cost[tasks]
            slow = tasks[(cost > SETTINGS.good_gain * before) | (before == np.inf)]
            slow = slow[self._evidence.growth[slow] <= SETTINGS.falling_growth]
            self._evidence.test_stability(slow, self._target[slow])

    def prime(self, rehearsal: Round) -> None:
        tasks, proposal, positions = rehearsal[:3]
        sent = totals(self.options.plant, proposal, positions, self.problem.dt)
        self._evidence.prime(tasks, sent, positions)
