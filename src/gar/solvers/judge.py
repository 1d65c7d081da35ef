"""Whether a trial counts as solving its task: within the limits, and not by luck."""

from __future__ import annotations

import dataclasses

import numpy as np

from gar import _core, signals
from gar._checks import Array
from gar.solvers.base import Proposal, Solver
from gar.solvers.result import Status

_LEAST_STRAY = 20  # tolerances: the default for movements that are smaller than this
_TOTAL_SLACK = 0.01  # of a command's limit: the total is only estimated, from positions
_POSITION_SLACK, _SPEED_SLACK = 3.0, 0.05  # tolerances; of the limit. Targets may touch limits
_MARGIN = 1.1  # times the tolerance, that a repeat is expected to meet
_CLEAR_PASS = 0.25  # of the tolerance: chance seldom brings a miss this close
_NEGLIGIBLE = 0.1  # scatter, in tolerances
_NOISY = 0.6  # scatter, in tolerances, that explains an unsolved task
_MOST_RUNS = 6
_STALLS_BEFORE_A_REPEAT = 4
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
    """`accepted` marks the solved tasks, and `repeats` holds those whose best trial runs again."""

    def __init__(self, solver: Solver, scatter: float) -> None:
        self._solver, problem, options = solver, solver.problem, solver.options
        self.accepted = np.zeros(len(problem), bool)
        self.passed_limit = np.zeros(len(problem), np.int8)  # a status's code, for the best trial
        self.repeats: dict[int, _Repeats] = {}
        # `solve` may be given another plant than the library's, so it takes no comfort from that.
        comforting = not options.learning and scatter < _NEGLIGIBLE * solver.tol.min()
        self._known_scatter = 0.0 if options.plant.repeatable else np.nan if comforting else scatter
        self._squares, self._degrees, self._stalls, self._setbacks = np.zeros((4, len(problem)))
        self._binds_total = options.plant.feedback is not None and options.bounds.binds_commands
        watches_limits = self._binds_total or options.bounds.binds_motion
        self.trusts_any_pass = options.plant.repeatable and not watches_limits

    @property
    def scatter(self) -> Array:
        """(B,): how far a trial lies from the mean of its repeats, or NaN if that is not known."""
        own = np.sqrt(self._squares / np.maximum(self._degrees, 1))
        return np.where(self._degrees > 0, own, self._known_scatter)

    @property
    def at_noise_floor(self) -> Array:
        """(B,): whether chance, as measured, can explain what is left of each task's error."""
        scatter = self.scatter
        return (scatter > _NOISY * self._solver.tol) & (self._solver.best.rmse < 3 * scatter)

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
        return values if self._solver.options.plant.repeatable else signals.smooth(values, 1.5)

    def weigh(self, active: Array, before: Array, rmse: Array, goal: Array | None) -> None:
        """Accept or doubt each best trial that passes. `before` is the best earlier RMSE."""
        solver, best = self._solver, self._solver.best
        tol, scatter = solver.tol[active], self.scatter[active]
        passes = (rmse == best.rmse[active]) & (rmse <= tol) & (self.passed_limit[active] == 0)
        if solver.options.effort:
            passes &= best.halted[active] > 0
        doubted = np.zeros(len(active), bool)
        if not solver.options.plant.repeatable:
            # Near the tolerance, a trial that fails to gain suggests that chance is at work.
            stalled = (rmse > 0.9 * before) & (rmse < np.inf)
            self._setbacks[active] += stalled & (before < 4 * tol)
            self._stalls[active] = (self._stalls[active] + 1) * stalled
            doubted = passes & np.isnan(scatter) & (self._setbacks[active] > 0)
            if goal is not None and passes.any():
                unheard = passes & np.isnan(scatter)
                doubted[unheard] |= self._shaky(active[unheard], goal[unheard])
            doubted &= rmse > _CLEAR_PASS * tol
            doubted |= passes & (rmse**2 + scatter**2 > (_MARGIN * tol) ** 2)
            if not solver.combines_primitives:
                stuck = self._stalls[active] == _STALLS_BEFORE_A_REPEAT
                doubted |= stuck & ~passes & ~(scatter < _NEGLIGIBLE * tol)
        self.accepted[active] = passes & ~doubted
        for b in active[doubted].tolist():
            scores = np.array([best.cost[b], best.rmse[b]])
            self.repeats[b] = _Repeats(
                [best.trajectories[b].copy()], [best.points[b].copy()], [scores]
            )

    def _shaky(self, tasks: Array, goal: Array) -> Array:
        """Whether a trial shivers as under a noisy force that is strong enough to matter."""
        solver = self._solver
        gaps = solver.best.trajectories[tasks] - goal
        powers = _core.filters.difference_powers(gaps, 3)
        # Such a force drifts a free mass as time to the power 1.5, and a controller soon stops it.
        steps = 10 if solver.options.plant.closed_loop else solver.problem.steps
        typical = (
            np.median(np.abs(np.diff(gaps, 6, axis=1)), axis=1).max(axis=1)
            if steps > 8 and gaps.shape[1] > 8
            else 0
        )
        drift = 0.56 * typical * np.sqrt(steps**3 / 12)
        return (drift > 0.04 * solver.tol[tasks]) & (powers[:, 2] < _SENSOR_RATIO * powers[:, 1])

    def add_repeat(self, b: int, positions: Array, points: Array, scores: Array) -> None:
        """Take a repeat of a task's best trial, and decide once the runs are enough."""
        best, runs, tol = self._solver.best, self.repeats[b], self._solver.tol[b]
        if scores[1] == np.inf:  # it did not finish, so the commands cannot be relied on
            best.cost[b] = best.rmse[b] = np.inf
            del self.repeats[b]
            return
        count = len(runs.points) + 1
        departure = signals.rms((points - np.mean(runs.points, axis=0))[1:])
        self._squares[b] += departure**2 * (count - 1) / count
        self._degrees[b] += 1
        runs.positions.append(positions.copy())
        runs.points.append(points.copy())
        runs.scores.append(scores)
        errors, scatter = np.array(runs.scores)[:, 1], self.scatter[b]
        middle = np.argsort(errors)[count // 2]
        best.trajectories[b], best.points[b] = runs.positions[middle], runs.points[middle]
        best.cost[b], best.rmse[b] = runs.scores[middle]
        sure = count > 2 or scatter < 2 * _NEGLIGIBLE * tol
        expected = np.mean(errors**2) + scatter**2 / (count - 1)
        if sure and errors[middle] <= tol and expected <= (_MARGIN * tol) ** 2:
            self.accepted[b] = not self.passed_limit[b]
        elif (
            count < _MOST_RUNS
            and errors[0] <= tol
            and signals.rms(errors[1:]) <= (1 + 0.4 * (not sure)) * tol
        ):
            return
        elif scatter > tol and self._degrees[b] > 1:
            best.halted[b] = Status.NOISE.code
        del self.repeats[b]


def stray_limits(solver: Solver) -> Array:
    """(B, n): how far each task's trials may leave the box around its path."""
    given = solver.options.bounds.stray
    return np.where(np.isnan(given), movement_sizes(solver), given)


def movement_sizes(solver: Solver) -> Array:
    """(B, 1): the scale of each task, which is also its default stray limit."""
    return np.maximum(solver.problem.sizes, _LEAST_STRAY * solver.tol)[:, None]
