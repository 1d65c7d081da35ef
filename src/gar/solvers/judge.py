"""Whether a trial counts as solving its task: within the limits, and not by luck."""

from __future__ import annotations

import dataclasses

import numpy as np

from gar import _core, signals
from gar._checks import Array
from gar.solvers.base import Proposal, Solver
from gar.solvers.result import Status

_LEAST_STRAY = 20  # tolerances: the default for movements that are smaller than this

# Limits. Targets may touch them, and speeds and totals are only estimated, from positions.
_POSITION_SLACK = 3.0  # tolerances
_SPEED_SLACK, _TOTAL_SLACK = 0.05, 0.01  # of the limit
_QUIETING = 1.5  # samples of smoothing, before measured positions are differenced

# Luck, in tolerances where no other unit is given
_MARGIN = 1.1  # that the median repeat is expected to meet
_HOPE = 1.2  # repeats that miss by more end the confirmation
_NEGLIGIBLE = 0.2  # drift that cannot turn a miss into a pass
_NOISY = 0.6  # scatter that explains an unsolved task, if its error is within
_AT_FLOOR = 3.0  # this many times the scatter
_HOPELESS = 2.5, 1.0  # scatter that ends a task: after one repeat, and after more
_MEDIAN_POWER = 0.7  # median over mean of a drift's square, which has few degrees of freedom
_DOUBT = 2.5  # an estimate of drift from d repeats is taken 1 + this / d times larger
_LIBRARY_REPEATS = 3  # that a library's scatter counts as
_CONTRADICTION = 3.0  # times a library's scatter: a task that shows more is on another plant
_MOST_RUNS = 7  # of the same commands

# Signs that chance is at work
_STALL = 0.9  # of the best RMSE: a trial that stays above it has not gained
_NEAR = 4.0  # a stall this near is a setback, after which a pass is doubted
_STALLS_BEFORE_A_REPEAT = 4
_SHIVER = 0.04, 0.5  # the predicted drift that calls for a repeat: of an unheard plant; a quiet one
_CLEAR_PASS = 0.3  # of error beside the sensor's noise: drift seldom leaves so little
_HELD_STEPS = 10  # after which a controller has stopped a drift
# Sixth differences of white sensor noise have 13.2 times the power of its fourth differences, and
# those of the drift from a noisy force 7 times or less.
_SENSOR_RATIO = 11.0


@dataclasses.dataclass
class _Repeats:
    """The runs of one task's best commands, the first of which was picked for being the best."""

    positions: list[Array]
    points: list[Array]
    scores: list[Array]


class Judge:
    """`accepted` marks the solved tasks, and `repeats` holds those whose best trial runs again.

    Scatter between repeats has two parts. White sensor noise adds the same to every trial's RMSE.
    The rest, drift, varies slowly within a trial, so it can make one trial lucky.
    """

    def __init__(self, solver: Solver, scatter: float) -> None:
        self._solver, problem, options = solver, solver.problem, solver.options
        self.accepted = np.zeros(len(problem), bool)
        self.passed_limit = np.zeros(len(problem), np.int8)  # a status's code, for the best trial
        self.repeats: dict[int, _Repeats] = {}
        self._heard = not np.isnan(scatter)  # whether a trial of the library was repeated
        if options.plant.repeatable:
            scatter = 0.0
        elif not options.learning and scatter < _NEGLIGIBLE * solver.tol.min():
            scatter = np.nan  # `solve` may well be given another plant than the library's
        self._prior = scatter
        self._squares, self._repeated, self._stalls, self._setbacks = np.zeros((4, len(problem)))
        self._binds_total = options.plant.feedback is not None and options.bounds.binds_commands
        watches_limits = self._binds_total or options.bounds.binds_motion
        self.trusts_any_pass = options.plant.repeatable and not watches_limits

    @property
    def scatter(self) -> Array:
        """(B,): how far a trial lies from the mean of its repeats, or NaN if that is not known."""
        if not self._repeated.any():
            return np.full(len(self._repeated), self._prior)
        return self._pooled(slice(None))[0]

    def _pooled(self, tasks: Array | slice) -> tuple[Array, Array]:
        """These tasks' scatter, from their own repeats and the library's; and their number."""
        squares, count = self._squares[tasks], self._repeated[tasks]
        agrees = squares <= count * (_CONTRADICTION * self._prior) ** 2
        squares = squares + np.where(agrees, _LIBRARY_REPEATS * self._prior**2, 0)
        count = count + _LIBRARY_REPEATS * agrees
        return np.sqrt(squares / np.where(count, count, np.nan)), count

    def _noises(self, tasks: Array) -> tuple[Array, Array]:
        """The sensor noise of these tasks' best trials, and the most that their drift may be."""
        scatter, count = self._pooled(tasks)
        if np.isnan(scatter).all():
            return scatter, scatter
        sensor = np.minimum(self._sensor_noise(tasks), scatter)
        return sensor, np.sqrt(scatter**2 - sensor**2) * (1 + _DOUBT / np.maximum(count, 1))

    def _sensor_noise(self, tasks: Array) -> Array:
        return signals.rms(signals.noise_level(self._solver.best.points[tasks]), 1)

    @property
    def at_noise_floor(self) -> Array:
        """(B,): whether chance, as measured, can explain what is left of each task's error."""
        scatter, solver = self.scatter, self._solver
        return (scatter > _NOISY * solver.tol) & (solver.best.rmse < _AT_FLOOR * scatter)

    def limit_passed(self, proposal: Proposal, positions: Array, active: Array) -> Array:
        """For each trial, the code of the kind of limit that it passed, or zero."""
        solver, bounds = self._solver, self._solver.options.bounds
        codes, dt = np.zeros(len(active), np.int8), solver.problem.dt
        if bounds.binds_motion:
            slack = _POSITION_SLACK * solver.tol[active, None]
            low, high = _core.filters.ranges(positions)
            past = (low < bounds.position[0] - slack) | (high > bounds.position[1] + slack)
            if np.isfinite(bounds.velocity).any():
                steps = _core.filters.ranges(np.diff(self._quiet(positions), axis=1))
                past |= np.abs(steps).max(axis=0) > (1 + _SPEED_SLACK) * bounds.velocity * dt
            codes[past.any(axis=1)] = Status.MOTION_LIMIT.code
        if self._binds_total:
            lag = self._quiet(proposal.reference - positions)
            totals = proposal.commands + solver.options.plant.feedback_effort(lag, dt)
            low, high = _core.filters.ranges(totals)
            least, most = bounds.command + _TOTAL_SLACK * np.abs(bounds.command) * [[-1], [1]]
            codes[((low < least) | (high > most)).any(axis=1)] = Status.COMMAND_LIMIT.code
        return codes

    def _quiet(self, values: Array) -> Array:
        return (
            values if self._solver.options.plant.repeatable else signals.smooth(values, _QUIETING)
        )

    def weigh(self, active: Array, before: Array, rmse: Array, goal: Array | None) -> None:
        """Accept or doubt each best trial that passes. `before` is the best earlier RMSE."""
        solver, best = self._solver, self._solver.best
        passes = (rmse == best.rmse[active]) & (rmse <= solver.tol[active])
        passes &= self.passed_limit[active] == 0
        if solver.options.effort:
            passes &= best.halted[active] > 0
        doubted = np.zeros(len(active), bool)
        if not solver.options.plant.repeatable:
            doubted = self._stuck(active, before, rmse) & ~passes
            if passes.any():
                aim = None if goal is None else goal[passes]
                doubted[passes] = self._lucky(active[passes], aim)
        self.accepted[active] = passes & ~doubted
        for b in active[doubted].tolist():
            scores = np.array([best.cost[b], best.rmse[b]])
            self.repeats[b] = _Repeats(
                [best.trajectories[b].copy()], [best.points[b].copy()], [scores]
            )

    def _stuck(self, tasks: Array, before: Array, rmse: Array) -> Array:
        """Count stalls, and say where a repeat should tell whether noise is their cause."""
        tol = self._solver.tol[tasks]
        stalled = (rmse > _STALL * before) & (rmse < np.inf)
        self._setbacks[tasks] += stalled & (before < _NEAR * tol)
        self._stalls[tasks] = stalls = (self._stalls[tasks] + 1) * stalled
        due = stalled & (stalls % _STALLS_BEFORE_A_REPEAT == 0) & (self._repeated[tasks] < 2)
        if self._solver.combines_primitives or not due.any():
            return np.zeros(len(tasks), bool)
        return due & ~(self._pooled(tasks)[0] < _NOISY * tol)

    def _lucky(self, tasks: Array, goal: Array | None) -> Array:
        """Whether luck could explain the pass of each task's best trial."""
        solver = self._solver
        tol, rmse, drift = solver.tol[tasks], solver.best.rmse[tasks], self._noises(tasks)[1]
        lucky = rmse**2 + drift**2 > (_MARGIN * tol) ** 2
        lucky |= (self._setbacks[tasks] > 0) & ~(drift < _NEGLIGIBLE * tol)
        held = solver.options.plant.closed_loop
        # Friction shivers too, so a controlled machine is asked only once.
        if goal is None or solver.problem.steps <= _HELD_STEPS or (held and self._heard):
            return lucky
        shiver, from_sensor = self._shiver(tasks, goal)
        suspect = shiver > np.where(np.isnan(drift), *_SHIVER) * tol
        if not suspect.any():
            return lucky
        sensor = self._sensor_noise(tasks)
        suspect &= ~(sensor <= _CONTRADICTION * self._pooled(tasks)[0])  # it is rougher than known
        lucky |= suspect & ~from_sensor
        # A noisy sensor hides the shiver, and where no controller stops a drift it may be large.
        if not (held or self._heard):
            lucky |= suspect & (rmse**2 - sensor**2 > (_CLEAR_PASS * tol) ** 2)
        return lucky

    def _shiver(self, tasks: Array, goal: Array) -> tuple[Array, Array]:
        """The drift that each best trial's roughness implies, unless it is the sensor's."""
        solver = self._solver
        gaps = solver.best.trajectories[tasks] - goal
        powers = _core.filters.difference_powers(gaps, 3)
        # Random kicks of k to the second difference give sixth differences of median size
        # k / 0.56, and over T steps move a free mass by an RMS of k sqrt(T**3 / 12).
        kicks = 0.56 * np.median(np.abs(np.diff(gaps, 6, axis=1)), axis=1).max(axis=1)
        steps = _HELD_STEPS if solver.options.plant.closed_loop else solver.problem.steps
        return kicks * np.sqrt(steps**3 / 12), powers[:, 2] >= _SENSOR_RATIO * powers[:, 1]

    def add_repeat(self, b: int, positions: Array, points: Array, scores: Array) -> None:
        """Take a repeat of a task's best trial, and decide once the runs are enough."""
        best, runs, tol = self._solver.best, self.repeats.pop(b), self._solver.tol[b]
        if scores[1] == np.inf:  # it did not finish, so the commands cannot be relied on
            best.cost[b] = best.rmse[b] = np.inf
            return
        count = len(runs.points) + 1
        departure = signals.rms((points - np.mean(runs.points, axis=0))[1:])
        self._squares[b] += departure**2 * (count - 1) / count
        self._repeated[b] += 1
        runs.positions.append(positions.copy())
        runs.points.append(points.copy())
        runs.scores.append(scores)
        errors = np.array(runs.scores)[:, 1]
        middle = np.argsort(errors)[count // 2]
        best.trajectories[b], best.points[b] = runs.positions[middle], runs.points[middle]
        best.cost[b], best.rmse[b] = runs.scores[middle]

        [sensor], [drift] = self._noises(np.array([b]))
        # The first run was picked for its luck, so only the others show what a repeat will do.
        bias = signals.rms((np.mean(runs.points[1:], axis=0) - self._solver.problem.targets[b])[1:])
        expected = bias**2 + sensor**2 * (1 - 1 / (count - 1)) + _MEDIAN_POWER * drift**2
        scatter = self._pooled(np.array([b]))[0][0]
        hopeless = scatter > _HOPELESS[int(self._repeated[b] > 1)] * tol
        if errors[middle] <= tol and expected <= (_MARGIN * tol) ** 2:
            self.accepted[b] = not self.passed_limit[b]
        elif hopeless and errors[middle] < _AT_FLOOR * scatter:
            best.halted[b] = Status.NOISE.code
        elif count < _MOST_RUNS and errors[0] <= tol and signals.rms(errors[1:]) <= _HOPE * tol:
            self.repeats[b] = runs


def stray_limits(solver: Solver) -> Array:
    """(B, n): how far each task's trials may leave the box around its path."""
    given = solver.options.bounds.stray
    return np.where(np.isnan(given), movement_sizes(solver), given)


def movement_sizes(solver: Solver) -> Array:
    """(B, 1): the scale of each task, which is also its default stray limit."""
    return np.maximum(solver.problem.sizes, _LEAST_STRAY * solver.tol)[:, None]
