"""How far a trial of a real machine may go beyond what has been seen to work."""

from __future__ import annotations

import numpy as np

from gar import signals
from gar._checks import Array
from gar.models import InverseModel
from gar.models.settings import COUPLED_JOINTS
from gar.solvers.base import CAUTIOUS_REACH, Proposal, Solver
from gar.solvers.judge import stray_limits
from gar.solvers.newton import planning, settings
from gar.solvers.newton.creep import Creep

_NEARLY_ALL = 0.8  # of a movement's steps: stopping short of the rest would waste a trial
_LEAST_PROGRESS = 1.25  # of a trial's length over the part that is known


class Caution:
    """Three bounds on each task: the share of its movement, its commands' size, and its length."""

    def __init__(self, solver: Solver, prior: InverseModel | None) -> None:
        self._solver, problem = solver, solver.problem
        batch, plant = len(problem), solver.options.plant
        self._prior = prior
        self._stray = stray_limits(solver)
        # A small movement of a machine that has made larger ones has their room, by default.
        made = max(
            (np.ptp(p.movement, axis=0).max() for p in solver.library.primitives[-8:]), default=0
        )
        self._room = np.where(
            np.isnan(solver.options.bounds.stray), np.maximum(self._stray, made), self._stray
        )
        start = solver.options.cautious and self._prior is not None
        self.reach = np.full(batch, CAUTIOUS_REACH if start else 1.0)
        self.partial = self.reach < 1  # whether the last proposal aimed short of the target
        self._amplitude = np.zeros((batch, plant.n_joints))  # of the efforts seen to work
        self._growth = np.full(batch, settings.AMPLITUDE_GROWTH[0])
        if plant.closed_loop and prior is None:
            for record in solver.library.log:
                extra = record.commands[None] - plant.setpoints(record.movement[None], record.dt)
                self._amplitude[:] = np.maximum(self._amplitude, np.abs(extra).max(axis=1))
            self._growth[:] = settings.YOUNG_GROWTH
        self._seen = np.zeros(batch, int)  # steps that have run and kept near their goal
        self._leap = np.ones(batch)  # how many times that long the next trial may be
        self._surprised = np.zeros(batch, bool)  # whether the library has been shown wrong
        self._settles = False  # whether the plant is expected to stay where it is held
        self._stayed = np.zeros(batch, int)  # steps that have kept near the path as a whole
        self.setbacks = np.zeros(batch, int)  # trials in a row that strayed no later than the last
        self._lasted = np.zeros(batch, int)
        self._coupled = plant.n_joints >= COUPLED_JOINTS
        free = (
            not plant.closed_loop and plant.gravity != "on" and plant.n_joints == plant.n_commands
        )
        young = len(solver.library) < settings.CREEPING_LIBRARY
        self.creep = None
        if free and young and (self._coupled or plant.command == "torque"):
            self.creep = Creep(problem.steps, self._stray, plant.n_commands, solver.library)
        # The nearest thing to holding still: any starting speed dies away.
        coasting = (
            -0.2 * problem.steps * problem.dt * np.expm1(-5 * np.linspace(0, 1, problem.steps + 1))
        )
        self._still = problem.path[:, :1] + coasting[:, None] * problem.v0[:, None]

    def creeping(self, model: InverseModel | None) -> Creep | None:
        """Arms of few joints creep only while their trials contradict each other."""
        unsound = model is not None and model.error > settings.UNSOUND_ERROR
        return self.creep if self._coupled or unsound else None

    def start_at(self, tasks: Array, steps: int, settles: bool) -> None:
        """A probe has held the plant for this long."""
        self._stayed[tasks], self._settles = np.maximum(self._stayed[tasks], steps), settles

    def part_of(self, tasks: Array, goal: Array) -> Array:
        self.partial[tasks] = self.reach[tasks] < 1
        return goal - (1 - self.reach[tasks, None, None]) * (goal - self._still[tasks])

    def _base(self, model: InverseModel, tasks: Array, goal: Array) -> Array:
        """The efforts of doing nothing extra, from which sizes are measured."""
        plant, problem = self._solver.options.plant, self._solver.problem
        if plant.command in ("position", "velocity"):
            return np.asarray(plant.setpoints(goal, problem.dt))
        return model.holding(goal) if model.holds else np.zeros(goal[:, 1:].shape)

    def bound(
        self, tasks: Array, model: InverseModel, goal: Array, efforts: Array
    ) -> tuple[Array, Array]:
        """Scale back efforts that are far larger than those seen, and than the library expects."""
        problem, seen = self._solver.problem, self._amplitude[tasks]
        if creep := self.creeping(model):
            share = creep.share(tasks, efforts)[:, None, None]
            self.partial[tasks] |= share[:, 0, 0] < 1
            return goal - (1 - share) * (goal - self._still[tasks]), share * efforts
        if not seen.any():
            return goal, efforts
        base = self._base(model, tasks, goal)
        wanted = np.abs(efforts - base).max(axis=1) / model.effort_scale
        allowed = self._growth[tasks] * (seen / model.effort_scale).max(axis=1)
        if self._prior is not None and not model.redundant:
            expected = self._prior.efforts(goal, problem.v0[tasks], problem.dt) - base
            allowed = np.maximum(
                allowed, (np.abs(expected).max(axis=1) / model.effort_scale).max(axis=1)
            )
        share = np.where(allowed > 0, np.minimum(allowed / (wanted.max(axis=1) + 1e-300), 1), 1)[
            :, None, None
        ]
        if share.min() == 1:
            return goal, efforts
        efforts = share * (efforts - base)
        if not self._solver.options.plant.closed_loop:
            goal = goal - (1 - share) * (goal - self._still[tasks])
            base = self._base(model, tasks, goal)
            self.partial[tasks] |= share[:, 0, 0] < 1
        return goal, base + efforts

    def horizon(self, tasks: Array, model: InverseModel, goal: Array) -> int:
        """The steps for which a plant with no controller can be trusted to keep near its goal."""
        problem, seen = self._solver.problem, self._seen[tasks]
        safe = planning.safe_steps(model, problem[tasks], goal, seen, self._room[tasks])
        # A library's hold would fling a machine that turns out not to need it.
        unproven = (seen > 0) | (self._solver.options.cautious and model.holds)
        safe = np.where(unproven, np.minimum(safe, self._leap[tasks] * seen), safe)
        progress = np.maximum(
            self._leap[tasks] ** settings.EARNED_LEAP[self._settles], _LEAST_PROGRESS
        )
        least = progress * self._stayed[tasks] + settings.FIRST_STEPS / 2
        steps = int(np.maximum(safe, least).min())
        steps = max(steps, settings.FIRST_STEPS)
        steps = problem.steps if steps > _NEARLY_ALL * problem.steps else steps
        creep = self.creeping(model)
        return min(steps, int(creep.frontier[tasks].min())) if creep else steps

    def observe(
        self, tasks: Array, model: InverseModel | None, proposal: Proposal, positions: Array
    ) -> None:
        solver, goal, steps = self._solver, proposal.goal, proposal.commands.shape[1]
        assert goal is not None
        lasted = signals.steps_lasted(positions)
        misses = np.nan_to_num(np.abs(positions - goal), nan=np.inf)
        near = (misses <= settings.DRIFT_ALLOWED * self._stray[tasks, None]).all(axis=2)
        self._seen[tasks] = np.maximum(self._seen[tasks], signals.first_true(~near) - 1)
        if self.creep:
            self.creep.hear(tasks, proposal.commands)
            self.creep.observe(tasks, misses)
        # A miss that goes uncorrected grows as time squared.
        worst = (misses / self._stray[tasks, None]).max(axis=(1, 2))
        leap = np.sqrt(settings.LEAP_STRAY / (np.minimum(worst, settings.DRIFT_ALLOWED) + 1e-300))
        self._surprised[tasks] |= (self._prior is not None) & (worst > settings.DRIFT_ALLOWED)
        most = np.where(self._surprised[tasks], settings.SURPRISED_LEAP, settings.LONGEST_LEAP)
        self._leap[tasks] = np.minimum(leap, most)

        room, (low, high) = (
            settings.DRIFT_ALLOWED * self._stray[tasks],
            solver.problem.box[:, tasks],
        )
        inside = (positions >= (low - room)[:, None]) & (positions <= (high + room)[:, None])
        stayed = signals.first_true(~inside.all(axis=2)) - 1
        self.setbacks[tasks] = (self.setbacks[tasks] + 1) * (
            stayed <= np.minimum(1.1 * self._stayed[tasks], steps - 1)
        )
        self._stayed[tasks] = stayed

        finished = lasted == steps
        surprise = signals.rms(np.where(finished[:, None, None], misses, 0), (1, 2))
        travel = signals.rms(goal - self._still[tasks, : steps + 1], (1, 2)) + solver.tol[tasks]
        outcomes = [
            surprise < settings.AS_EXPECTED * travel,
            surprise < settings.ROUGHLY_AS_EXPECTED * travel,
        ]
        growth = np.select(outcomes, settings.REACH_GROWTH[:2], settings.REACH_GROWTH[2])
        # An abort that comes no later than before has taught nothing, so less is attempted.
        stuck = ~finished & (lasted <= self._lasted[tasks]) & (solver.best.rmse[tasks] == np.inf)
        growth = np.where(finished, growth, np.where(stuck, settings.AFTER_ABORT, 1))
        self.reach[tasks] = np.minimum(self.reach[tasks] * growth, 1)
        self._lasted[tasks] = np.maximum(self._lasted[tasks], lasted)
        self._growth[tasks] = np.where(finished & outcomes[0], *settings.AMPLITUDE_GROWTH)
        if model is not None and steps == solver.problem.steps:
            sent = model.efforts_along(proposal.commands, goal, solver.problem.dt)
            extra = np.abs(sent - self._base(model, tasks, goal))
            extra *= (np.arange(steps) < lasted[:, None])[:, :, None]
            self._amplitude[tasks] = np.maximum(self._amplitude[tasks], extra.max(axis=1))
        elif (
            model is None and solver.options.plant.closed_loop
        ):  # what its own controller had to add is the only size that is known
            own = solver.options.plant.setpoints(positions, solver.problem.dt)
            extra = np.nan_to_num(np.abs(solver.totals(proposal, positions) - own))
            self._growth[tasks] = settings.AMPLITUDE_GROWTH[1]
            self._amplitude[tasks] = np.maximum(self._amplitude[tasks], extra.max(axis=1))
