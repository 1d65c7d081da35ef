"""Where a trial may go, and what it may be sent."""

import functools

import numpy as np

from gar._checks import Array
from gar.library import Library
from gar.plants.protocol import blank_after
from gar.settings import SETTINGS
from gar.solvers.log import Proposal, Round
from gar.solvers.options import Options
from gar.solvers.problem import Problem
from gar.trials import Role


class Envelope:
    """`room` is the (B, n) distance by which a trial may leave the box around its path.

    By default that is the movement's size, or twice what the machine does if left to itself.
    """

    def __init__(self, problem: Problem, options: Options, library: Library, sizes: Array) -> None:
        self._problem, self._plant, self._bounds = problem, options.plant, options.bounds
        self._default = np.isnan(options.bounds.stray)
        self.room = np.where(self._default, sizes, options.bounds.stray)
        self._widen(slice(None), library.unaided_stray)

    def _widen(self, tasks: Array | slice, strays: Array | float) -> None:
        self.room[tasks] = np.fmax(self.room[tasks], 2 * strays * self._default)

    def observe(self, trial: Round) -> None:
        if trial.proposal.roles is not None and (rows := self._unaided(trial.proposal)).any():
            strays = np.fmax.reduce(self.outside(trial.tasks, trial.positions), axis=1)
            self._widen(trial.tasks[rows], strays[rows])

    def _unaided(self, proposal: Proposal) -> Array:
        held = self._plant.closed_loop or self._problem.rest is not None
        return proposal.has(Role.PLAIN, Role.PROBE) & held

    def outside(self, tasks: Array | int, positions: Array) -> Array:
        """How far each sample lies outside its task's box."""
        low, high = self._problem.box[:, tasks, None]
        return np.abs(positions - positions.clip(low, high))

    def without_strays(self, tasks: Array, proposal: Proposal, positions: Array) -> Array:
        """Make the positions NaN once a trial has left its box by more than its room.

        Nothing is expected of a probe or of the plant's own controller, so no default ends those.
        """
        free = proposal.has(Role.PLAIN, Role.PROBE)[:, None] & self._default
        room = np.where(free, np.inf, self.room[tasks])[:, None]
        return blank_after(positions, (self.outside(tasks, positions) > room).any(axis=2))

    @functools.cached_property
    def idle(self) -> Array:
        """The (B, m) commands that are in force at the start or, if unknown, likeliest to be safe.

        That is none at all or, where the range of the commands does not reach zero, its middle.
        """
        if self._problem.rest is not None:
            return self._problem.rest
        low, high = self._bounds.command
        apart = ((low > 0) | (high < 0)) & np.isfinite(low) & np.isfinite(high)
        idle = np.where(apart, np.where(apart, low, 0) / 2 + high / 2, np.clip(0, low, high))
        return np.tile(idle, (len(self._problem), 1))

    def before(self, tasks: Array, start: Array | None = None, rest: Array | None = None) -> Array:
        """The (A, 2, m) two commands before a trial's first, or NaN where they are not known."""
        problem, plant = self._problem, self._plant
        before = np.full((len(tasks), 2, plant.n_commands), 0.0 if plant.unloaded else np.nan)
        if problem.periodic:
            before[:] = np.nan
        elif problem.rest is not None:
            before[:] = (problem.rest[tasks] if rest is None else rest)[:, None]
        elif plant.command == "velocity":
            before[:] = problem.v0[tasks, None]
        elif plant.command == "position":
            before[:] = (problem.path[tasks, 0] if start is None else start)[:, None]
            before[:, 0] -= problem.dt * problem.v0[tasks]
        return before

    def setpoint_range(self, tasks: Array | int, share: float = 1.0) -> Array:
        """The (2, A, n) bounds of setpoints that keep within this share of the room."""
        room = share * self.room[tasks]
        return self._problem.box[:, tasks] + [-room, room]

    def plan_limits(self, task: int, step: float) -> Array:
        """The (3, 2, m) bounds of commands `step` seconds apart, and of their two differences."""
        bounds, sides = self._bounds, np.array([[-1], [1]])
        level = bounds.command
        if self._plant.command == "position":
            level = self.setpoint_range(task).clip(*level)
        elif self._plant.feedback is not None:
            level = level - sides * SETTINGS.feedback_room * np.abs(np.nan_to_num(level))
        changes = bounds.command_rate * step, bounds.command_acceleration * step**2
        return np.array([level, *(sides * most for most in changes)])

    def enforce(self, tasks: Array, proposal: Proposal) -> None:
        """Bring the commands within every limit, in place."""
        commands, dt = proposal.commands, self._problem.dt
        if self._plant.command == "position" and not proposal.has(Role.GIVEN).any():
            commands.clip(*self.setpoint_range(tasks)[:, :, None], out=commands)
        before = self.before(tasks, proposal.start, proposal.rest)
        if not (self._problem.periodic and self._bounds.binds_changes):
            return self._bounds.enforce(commands, dt, before)
        # Shrinking a cycle about its mean keeps its ends joined, which clipping would not.
        commands.clip(*self._bounds.command, out=commands)
        for order, most in enumerate(
            (self._bounds.command_rate, self._bounds.command_acceleration)
        ):
            changes = np.diff(commands, order + 1, axis=1, prepend=commands[:, -order - 1 :])
            excess = np.abs(changes).max(axis=1, keepdims=True) / (most * dt ** (order + 1))
            mean = commands.mean(axis=1, keepdims=True)
            commands -= (commands - mean) * (1 - 1 / np.maximum(excess * (1 + 1e-7), 1))
        return None
