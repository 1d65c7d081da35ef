"""The default method's step, with a model that no trial changes.

A model F gives the command for any movement. With goal g, and trials h that sent u_h and moved as
y_h, the next command is

    F(g) + C(g) + sum_h w_h (u_h - F(y_h) - C(y_h))

where C is this task's own correction of F, and the weights w best cancel the trials' errors.
"""

from __future__ import annotations

import weakref

import numpy as np

from gar._checks import Array
from gar.library import Library
from gar.models import InverseModel
from gar.solvers.allocation import allocate
from gar.solvers.base import PAST_A_LIMIT, Proposal, Solver
from gar.solvers.newton import settings, targets
from gar.solvers.newton.compromise import Compromise
from gar.solvers.newton.evidence import Evidence
from gar.solvers.newton.planning import Linear
from gar.solvers.options import Options
from gar.solvers.problem import Problem
from gar.solvers.result import Status

_NOTHING = 1e-30  # a movement smaller than this in any unit is none
_LOST = 1e4  # sizes of the movement, at which a trial counts as diverged


class Newton(Solver):
    refits = False  # the model, after each trial

    def __init__(self, problem: Problem, library: Library, options: Options, tol: Array) -> None:
        self.combines_primitives = options.max_primitives is not None
        super().__init__(problem, library, options, tol)
        # For its parts: a cycle would keep each chunk's arrays until the garbage collector ran.
        self._unowned: Solver = weakref.proxy(self)
        self._model = self._first_model()
        self._target = targets.smoothed(problem.path, tol)
        self._sizes = np.maximum(problem.sizes, 20 * tol + _NOTHING)
        self._compromise = Compromise(self._unowned, self._target, self._sizes)
        self._evidence: Evidence | None = None
        self._primed = False
        self._growth = np.zeros(len(problem))  # of a disturbance, once a task has been slow

    def _first_model(self) -> InverseModel | None:
        if (model := self.library.model) is None:
            raise ValueError(
                "the library is empty: use Learner.solve, or fill it with Learner.fit or "
                "Library.add"
            )
        return model

    @property
    def model(self) -> InverseModel:
        assert self._model is not None
        return self._model

    def expected(self, active: Array, proposal: Proposal) -> Array:
        assert proposal.goal is not None
        return proposal.goal

    def propose(self, active: Array) -> Proposal:
        goal = self._compromise.goals(active)
        return self._proposal(active, *self._aim(active, goal, self._target[self.rows(active)]))

    def _aim(
        self, active: Array, goal: Array, target: Array, whole: Array | bool = True
    ) -> tuple[Array, Array, Array | None]:
        """The goals that the limits allow, their efforts, and each task's correction."""
        efforts, correction = self._efforts(active, goal)
        if self.options.effort or self.options.bounds.binds_commands:
            goal, efforts = self._compromise.plan(
                active, self.model, goal, target, efforts, correction, self._efforts, whole
            )
        return goal, efforts, correction

    def _efforts(self, tasks: Array, goal: Array) -> tuple[Array, Array | None]:
        efforts = self.model.efforts(goal, self.problem.v0[self.rows(tasks)], self.problem.dt)
        if self._evidence is None:
            return efforts, None
        added, correction = self._evidence.step(tasks, goal, efforts, self._falls(tasks))
        return np.add(efforts, added, out=added), correction

    def _falls(self, tasks: Array) -> Array:
        return self._growth[tasks] > settings.FALLING_GROWTH

    def _proposal(
        self, active: Array, goal: Array, efforts: Array, correction: Array | None
    ) -> Proposal:
        coefficients = None
        if self.combines_primitives:
            commands, coefficients = self._compromise.combination(
                active, self.model, goal, efforts, correction
            )
        else:
            commands = self._commands(active, efforts, goal)
        return self._trial(commands, goal, coefficients)

    def _commands(self, tasks: Array, efforts: Array, goal: Array) -> Array:
        options, dt = self.options, self.problem.dt
        near = None
        if self.model.redundant:
            # The mixing is never exact, so sharing the same efforts out anew would undo progress.
            close = self.best.rmse[tasks] < settings.SETTLED_SHARING * self._sizes[tasks]
            near = np.where(close[:, None, None], self.best.commands[tasks], np.nan)
        return allocate(self.model, efforts, goal, dt, options.bounds, options.co_contraction, near)

    def _trial(self, commands: Array, goal: Array, coefficients: Array | None = None) -> Proposal:
        reference = None if self.options.plant.feedback is None else goal
        return Proposal(commands, coefficients, reference, goal)

    def observe(
        self, active: Array, proposal: Proposal, positions: Array, points: Array, scores: Array
    ) -> None:
        cost, rmse = scores
        if self._a_pass_is_final():
            going = rmse > self.tol[active]
            if not going.any():
                return
            if not going.all():
                active, positions, cost, rmse = (x[going] for x in (active, positions, cost, rmse))
                proposal = proposal.of(going)
        if self._primed and self._evidence is not None:
            # Its difference from a trial may be that of two plants, not of two movements.
            self._evidence.forget(active)
        self._primed = False
        if rmse.max() > _LOST * self._sizes[active].min():
            far = np.abs(positions - positions[:, :1]) > _LOST * self._sizes[active, None, None]
            positions = np.where(np.logical_or.accumulate(far, axis=1), np.nan, positions)
        self._learn(active, proposal, positions)
        if positions.shape[1] > self.problem.steps:
            self._adapt(active, proposal, positions, cost, self._cost_to_beat(active))

    def _a_pass_is_final(self) -> bool:
        """Whether a trial within the tolerance has nothing left to teach."""
        options = self.options
        limited = options.bounds.binds_commands or options.bounds.binds_motion
        return options.plant.repeatable and not (options.learning or options.effort or limited)

    def _cost_to_beat(self, tasks: Array) -> Array:
        """That of each task's best trial; infinite if it was marked up for passing a limit."""
        cost = self.best.cost[tasks]
        if self.options.effort:
            return cost
        return np.where(cost > 0.5 * PAST_A_LIMIT * self.best.rmse[tasks] ** 2, np.inf, cost)

    def observe_repeat(self, active: Array, proposal: Proposal, positions: Array) -> None:
        self._learn(active, proposal, positions)

    def prime(self, active: Array, proposal: Proposal, positions: Array) -> None:
        self._digest(active, self.totals(proposal, positions), positions, self._target)
        self._primed = True

    def _learn(self, tasks: Array, proposal: Proposal, positions: Array) -> None:
        near = self._path_near(tasks, proposal, self._compromise.planned[tasks])
        self._digest(tasks, self.totals(proposal, positions), positions, near)

    def _path_near(self, tasks: Array, proposal: Proposal, aimed_elsewhere: Array) -> Array:
        """The path that a trial should be near. Noise is smoothed out of its departure from it."""
        target, goal = self._target[self.rows(tasks)], proposal.goal
        if goal is None or goal.shape != target.shape or not aimed_elsewhere.any():
            return target
        return np.where(aimed_elsewhere[:, None, None], goal, target)

    def _digest(self, tasks: Array, totals: Array, positions: Array, near: Array) -> None:
        if self._evidence is None:
            self._evidence = Evidence(
                self.problem, self.options, self.model, self._sizes, self.refits
            )
        self._evidence.add(tasks, totals, positions, near)

    def _adapt(
        self, tasks: Array, proposal: Proposal, positions: Array, cost: Array, before: Array
    ) -> None:
        """After a trial of full length, choose each task's kind of mixing, or give it up."""
        self._test_stability(tasks, cost, before)
        self._compromise.review(tasks, positions, cost, before)

    def _test_stability(self, tasks: Array, cost: Array, before: Array) -> None:
        model = self._model
        if model is None or not model.holds or self.options.plant.closed_loop:
            return
        slow = tasks[((cost > settings.GOOD_GAIN * before) | (before == np.inf))]
        if (slow := slow[~self._falls(slow)]).size:
            linear = Linear.about(model, self.problem[slow], self._target[slow])
            self._growth[slow] = linear.growth()

    def explain(self, codes: Array) -> Array:
        unexplained, rmse = codes == Status.OUT_OF_TRIALS.code, self.best.rmse
        unstable = self._growth > settings.UNSTABLE_GROWTH
        codes = np.where(unexplained & unstable, Status.UNSTABLE.code, codes)
        obstacle = self._compromise.obstacle.code
        if not self.options.effort:
            blocked = self._compromise.shortfall > np.maximum(self.tol, 0.5 * rmse)
            codes[unexplained & blocked] = obstacle
        jumps = targets.leaps(self.problem.path, self.tol)
        return np.where(
            jumps & (unexplained | (codes == obstacle)), Status.ROUGH_TARGET.code, codes
        )
