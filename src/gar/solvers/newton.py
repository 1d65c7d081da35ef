"""The few-trial solver, `method="newton"`.

The library's own torques and movements give a regression of torque on movement (`identify`).
Each trial then measures that model's *residual*: the torque sent, less the torque that the model
assigns to the movement seen. One step is:

1. Mix the recent trials into the one nearest the target that they imply (`mixing`).
2. Explain what can be explained of the residuals, for this task alone (`correction`).
3. Want the model's torque for the target, plus the mixed residual carried over to the target.
4. Take the combination of primitives whose predicted *movement* is nearest that of this torque
   (`basis`, or `projection` for tasks that need care).
"""

from __future__ import annotations

import functools
from types import SimpleNamespace
from typing import NamedTuple

import numpy as np

from gar import _core
from gar._checks import Array
from gar.library import Library
from gar.solvers import mixing, projection
from gar.solvers.base import CAUTIOUS_REACH, Proposal, Solver
from gar.solvers.basis import Basis
from gar.solvers.correction import Corrector
from gar.solvers.identification import identify
from gar.solvers.problem import Options, Problem
from gar.solvers.result import Stop
from gar.solvers.torque_model import linearise
from gar.tasks import DEFAULT_TOLERANCE

MEMORY = 8  # trials
_CAREFUL_VALUES = 1_000_000  # responses held at a time
_UNSTABLE_GROWTH = 3.0
_LINEAR = 0.15  # an RMSE up to which whole trials can be mixed
_SLOW = 0.6  # a trial that leaves this share of the error calls for careful steps
_RETRIES = 3
_LOST = 1e4  # an RMSE at which a trial counts as diverged


class _Aim(NamedTuple):
    """What a step is after, with a row for each of its tasks."""

    goal: Array  # the movement: the target, or part of the way there
    pivot: Array  # the movement about which the plant is linearised
    states: Array  # of the pivot, (3, A, T, n)
    torques: Array  # the knot torques that would produce it, less the base
    base: Array | None  # the holding torque
    correction: Array | None

    def select(self, rows: Array) -> _Aim:
        picked = {k: x[rows] for k, x in self._asdict().items() if x is not None and k != "states"}
        return self._replace(states=self.states[:, rows], **picked)


class Newton(Solver):
    def __init__(self, problem: Problem, library: Library, options: Options) -> None:
        batch, steps, n = problem.shape
        self._fit = identify(library)
        self._basis = Basis.of(library, steps, problem.dt, options.teaching)
        super().__init__(problem, library, options)
        state = self.state
        # The positions, velocities, accelerations and residual of recent trials. Slot 0 holds
        # whatever primed the search, and a slot whose cost is infinite is empty.
        slots = 1 + min(MEMORY, options.max_trials)
        state.evidence = np.zeros((slots, 4, batch, steps, n))
        state.costs = np.full((slots, batch), np.inf)
        self._corrector = Corrector(self._fit, state, batch)
        state.expected = np.zeros((batch, steps + 1, n))
        state.reach = np.full(batch, CAUTIOUS_REACH if options.cautious else 1.0)
        particular = options.cautious or options.effort or options.max_primitives
        state.careful = np.full(batch, bool(particular))
        # Tasks whose best movement is off the target, so that they step from their best trial.
        state.compromising = np.full(batch, bool(options.effort))
        state.floor, state.growth, state.stalls = np.zeros((3, batch))

    def coefficient_count(self) -> int:
        return len(self._basis.primitives)

    def _rows(self, tasks: Array) -> Array | slice:
        return slice(None) if len(tasks) == len(self.best.cost) else tasks

    def _states(self, paths: Array, rows: Array | slice) -> Array:
        return _core.response.differentiate(paths, self.problem.v0[rows], self.problem.dt)

    def propose(self, active: Array) -> Proposal:
        state, options, basis, rows = self.state, self.options, self._basis, self._rows(active)
        trial = int(self.best.trials[active[0]])
        aim = self._aim(active, trial)
        wanted, base = aim.torques, aim.base

        # Torque is spent only where it buys accuracy that matters, most of all at first.
        thrift = 0.2 if options.teaching else 0.03 * 0.3 ** min(trial, 2)
        ridge = (thrift * options.tol) ** 2 + 1e-18
        coordinates = wanted.reshape(len(active), 1, -1) @ basis.analysis
        state.careful[rows] |= basis.shortfall(wanted, coordinates) > options.tol**2
        coordinates *= basis.gains**2 / (basis.gains**2 + ridge)
        torques = self._combine(coordinates, base)
        coefficients = (coordinates @ basis.to_coefficients)[:, 0]
        limited = options.limit.min() < np.inf
        if limited:
            state.careful[rows] |= (np.abs(torques) > options.limit).any(axis=(1, 2))
        careful = np.flatnonzero(state.careful[rows])
        size = max(_CAREFUL_VALUES // basis.knots.size, 1)
        for part in (careful[i : i + size] for i in range(0, len(careful), size)):
            chosen = aim.select(part)
            step = self._careful_step(active[part], chosen, ridge, _RETRIES)
            torques[part] = self._combine(step.coordinates[:, None], chosen.base)
            coefficients[part] = step.coefficients
        if not np.isfinite(torques).all():
            # Only movements far beyond any machine overflow. They get no torque.
            lost = ~np.isfinite(torques).all(axis=(1, 2))
            torques[lost] = coefficients[lost] = 0
        if limited:
            np.clip(torques, -options.limit, options.limit, out=torques)
        if len(careful) < len(active):
            plain = slice(None) if not careful.size else ~state.careful[rows]
            state.expected[self._rows(active[plain])] = aim.goal[plain]
        reference = None if options.feedback is None else aim.goal.copy()
        return Proposal(torques, coefficients, reference)

    def _combine(self, coordinates: Array, base: Array | None) -> Array:
        torques = (coordinates @ self._basis.sequences).reshape(-1, *self.problem.shape[1:])
        return torques if base is None else torques + base

    def _aim(self, active: Array, trial: int) -> _Aim:
        state, model, rows = self.state, self._fit.model, self._rows(active)
        goal, reach = self.problem.path[rows], state.reach[rows, None, None]
        q0, tried = goal[:, 0], self.best.rmse[rows] < _LOST
        if reach.min() < 1:
            origin = np.where(tried[:, None, None], self.best.trajectories[rows], self._still(rows))
            origin[:, 0] = q0
            goal = goal - (1 - reach) * (goal - origin)
        states = self._states(goal, rows)
        base = model.holding(goal) if self._fit.holds else None
        held = 0.0 if base is None else self._fit.actuator.knots(base, self.problem.dt)
        if not trial and state.costs[0].min() == np.inf:
            return _Aim(goal, goal, states, model(states, q0) - held, base, None)

        # Mixed as departures from the goal, where the weights may leave a share to the model.
        mixed, share = self._mix(active, trial, states)
        there, residual = states + mixed[:3], mixed[3]
        local = state.compromising[rows] & tried
        pivot = goal
        if local.any():
            states[:, local] = there[:, local]
            pivot = np.where(local[:, None, None], self.best.trajectories[rows], goal)
            held = held + self._feedback_change(mixed) * local[:, None, None]
        weights = self._corrector.weights(active)
        wanted = model(states, q0)
        here = _core.correction.torques(weights, states, q0, wanted)
        wanted += residual + (2 - share) * here - held
        wanted -= _core.correction.torques(weights, there, q0, model(there, q0))
        return _Aim(goal, pivot, states, wanted, base, weights)

    def _mix(self, active: Array, trial: int, goal: Array) -> tuple[Array, Array]:
        """The (4, A, T, n) weighted sum of the evidence less the goal's, and the weights' sum."""
        state, doubt, rows = self.state, self._fit.doubt, self._rows(active)
        slots = slice(int(state.costs[0, rows].min() == np.inf), max(trial, 1) + 1)
        costs = state.costs[slots, rows].T.copy()
        if slots.start == 0:
            # What primed the search serves only until the plant itself has answered.
            costs[costs[:, 1:].min(axis=1) < np.inf, 0] = np.inf
        filled, least = costs < np.inf, costs.min(axis=1)
        gaps = np.subtract(
            state.evidence[slots, 0][:, rows].swapaxes(0, 1), goal[0][:, None], order="C"
        )
        if not filled.all():
            gaps[~filled] = 0
        weights = mixing.overall_weights(gaps, filled, doubt)
        single = (
            (state.reach[rows] < 1) | state.compromising[rows] | (self.best.rmse[rows] >= _LOST)
        )
        if single.any():
            weights[single] = (np.eye(costs.shape[1])[costs.argmin(axis=1)] * filled)[single]
            # A primed residual belongs to the whole movement.
            untried = single & (self.best.rmse[rows] >= _LOST)
            weights[untried] *= state.reach[rows][untried, None] ** 2
        in_time = np.repeat(weights[:, :, None], gaps.shape[2], axis=2)
        wild = ~single & ((least > _LINEAR**2) | (state.growth[rows] > _UNSTABLE_GROWTH))
        if wild.any():
            in_time[wild] = mixing.causal_weights(gaps[wild], filled[wild], doubt)
        mixed = _core.response.blend(state.evidence[slots], active, in_time, goal)
        return mixed, in_time.sum(axis=1)[:, :, None]

    def _still(self, rows: Array | slice) -> Array:
        """The nearest thing to holding still: any starting speed dies away."""
        _, steps, _ = self.problem.shape
        coasting = 0.2 * steps * self.problem.dt * -np.expm1(-5 * np.linspace(0, 1, steps + 1))
        return self.problem.path[rows, :1] + coasting[:, None] * self.problem.v0[rows, None]

    def _careful_step(self, tasks: Array, aim: _Aim, ridge: float, retries: int) -> projection.Step:
        state, options, problem = self.state, self.options, self.problem[tasks]
        local = state.compromising[tasks] & (self.best.rmse[tasks] < _LOST)
        # Only a compromise needs the true size of responses, and not just their shape.
        weights = None if aim.correction is None else aim.correction * local[:, None, None]
        model = functools.partial(self._corrected, weights if local.any() else None)
        impedance = linearise(model, projection.node_states(aim.states), aim.goal[:, 0])
        step = projection.project(
            self._basis,
            projection.transitions(impedance, self._fit, problem.dt, options.feedback),
            aim.torques,
            (aim.goal - aim.pivot)[:, 1:],
            np.zeros(aim.torques.shape) if aim.base is None else aim.base,
            problem.jacobians(),
            ridge,
            options,
        )
        expected = aim.goal.copy()
        expected[:, 1:] += step.miss
        state.expected[tasks] = expected
        state.floor[tasks], state.growth[tasks] = step.floor, step.growth

        # Torques for a goal that is out of reach are wrong for the movement that will happen
        # instead, so start again from that movement.
        again = ~local & (step.floor > options.tol) & (step.growth < _UNSTABLE_GROWTH)
        if retries and again.any():
            aim, tasks, pivot = aim.select(again), tasks[again], expected[again]
            states, q0 = self._states(pivot, tasks), pivot[:, 0]
            torques = aim.torques + self._corrected(aim.correction, states, q0)
            torques -= self._corrected(aim.correction, aim.states, q0)
            torques -= self._feedback_change(states - aim.states)
            aim = aim._replace(pivot=pivot, states=states, torques=torques)
            better = self._careful_step(tasks, aim, ridge, retries - 1)
            step.coordinates[again], step.coefficients[again] = better[:2]
        return step

    def _corrected(self, weights: Array | None, states: Array, q0: Array) -> Array:
        torques = self._fit.model(states, q0)
        if weights is not None:
            torques += _core.correction.torques(weights, states, q0, torques)
        return torques

    def _feedback_change(self, moved: Array) -> Array | float:
        """What the plant's controller adds to the torque when the states move by this much."""
        gains = self.options.feedback
        return 0.0 if gains is None else -(gains[0] * moved[0] + gains[1] * moved[1])

    def expected(self, active: Array, proposal: Proposal) -> Array:
        return self.state.expected[active]

    def observe(
        self, active: Array, proposal: Proposal, positions: Array, points: Array, scores: Array
    ) -> None:
        state, options, (cost, rmse) = self.state, self.options, scores
        # A trial that ends its task has nothing left to teach.
        going = rmse > (-1 if options.effort else options.tol)
        if not going.any():
            return
        state.reach[active[rmse >= _LOST]] *= 0.5
        going &= rmse < _LOST
        if not going.any():
            return
        trial, tasks = int(self.best.trials[active[0]]), active[going]
        picked = slice(None) if going.all() else going
        reference = None if proposal.reference is None else proposal.reference[picked]
        evidence = self._learn(tasks, proposal.torques[picked], positions[picked], reference)
        if trial + 1 < len(state.costs):
            state.evidence[trial + 1][:, self._rows(tasks)] = evidence
            state.costs[trial + 1, tasks] = cost[picked]
        else:
            worst = 1 + state.costs[1:, tasks].argmax(axis=0)
            state.evidence[worst, :, tasks] = evidence.swapaxes(0, 1)
            state.costs[worst, tasks] = cost[picked]
        self._judge(tasks, positions, picked, cost[picked])

    def _learn(
        self, tasks: Array, torques: Array, positions: Array, reference: Array | None
    ) -> Array:
        """A trial's (4, A, T, n) evidence, which also goes into each task's correction."""
        rows = self._rows(tasks)
        problem = self.problem[rows]
        movement = _core.response.denoise(positions, problem.path, problem.dt)
        evidence = np.empty((4, *torques.shape))
        evidence[:3] = self._states(movement, rows)
        modelled = self._fit.model(evidence[:3], problem.path[:, 0])
        applied = with_feedback(torques, movement, reference, problem, self.options)
        np.subtract(self._fit.actuator.knots(applied, problem.dt), modelled, out=evidence[3])
        self._corrector.update(tasks, evidence, modelled, problem.path)
        return evidence

    def _judge(self, tasks: Array, positions: Array, picked: Array | slice, cost: Array) -> None:
        """Set each task's next reach and kind of step, or give it up."""
        state, options = self.state, self.options
        before, reach, floor = self.best.cost[tasks], state.reach[tasks], state.floor[tasks]
        full = reach == 1
        if not full.all():
            expected = state.expected[tasks]
            surprise = np.linalg.norm((positions[picked] - expected)[:, 1:], axis=(1, 2))
            travel = np.linalg.norm(expected - self._still(tasks), axis=(1, 2)) + 1e-12
            growth = np.select([surprise < 0.25 * travel, surprise < 1.5 * travel], [5, 2.5], 1.25)
            state.reach[tasks] = np.minimum(reach * growth, 1)
        if options.teaching:
            # Good enough to keep, and near the noise: more trials would be wasted.
            usable = DEFAULT_TOLERANCE["joint" if self.problem.kinematics is None else "cartesian"]
            self.best.halted[tasks[(before < usable**2) & (cost > 0.7 * before)]] = Stop.STALLED
        was_careful = state.careful[tasks]
        state.careful[tasks] |= cost > _SLOW**2 * before
        if not was_careful.any():
            return
        stalled = full & was_careful & (cost > (0.999 if options.effort else 0.95) * before)
        state.stalls[tasks] = stalls = (state.stalls[tasks] + 1) * stalled
        if options.effort:
            level = np.abs(cost - before) < 1e-3 * cost
            self.best.halted[tasks[stalled & (level | (stalls >= 3))]] = Stop.SETTLED
            return
        least = np.minimum(cost, before)
        blocked = full & (floor > options.tol) & (floor**2 > 0.25 * least)
        state.compromising[tasks] = blocked & (state.growth[tasks] < _UNSTABLE_GROWTH)
        self.best.halted[tasks[blocked & (floor**2 > 0.7 * least) & (stalls >= 2)]] = Stop.SPAN

    def prime(self, best: SimpleNamespace, rows: Array) -> None:
        state = self.state
        tasks = np.flatnonzero(best.rmse[rows] < _LOST)
        if tasks.size:
            rows = rows[tasks]
            reference = None if self.options.feedback is None else best.reference[rows]
            evidence = self._learn(tasks, best.torques[rows], best.trajectories[rows], reference)
            state.evidence[0][:, tasks], state.costs[0, tasks] = evidence, best.cost[rows]
            # Its difference from a trial may be that of two plants, not of two movements.
            state.latest[tasks] = 0

    def explain(self, stops: Array) -> Array:
        state, options = self.state, self.options
        out = stops == Stop.OUT_OF_TRIALS
        if not options.effort:
            stops[out & (state.floor > np.maximum(options.tol, 0.5 * self.best.rmse))] = Stop.SPAN
        stops[out & (stops != Stop.SPAN) & (state.growth > _UNSTABLE_GROWTH)] = Stop.UNSTABLE
        if (options.max_primitives or np.inf) < len(self.library):
            stops[stops == Stop.SPAN] = Stop.SPARSITY
        return super().explain(stops)


def with_feedback(
    torques: Array, movement: Array, reference: Array | None, problem: Problem, options: Options
) -> Array:
    """The torques, plus what any joint controller of the plant added during this movement."""
    if options.feedback is None or reference is None:
        return torques
    lag = _core.response.differentiate(reference - movement, 0 * problem.v0, problem.dt)
    return torques + options.feedback[0] * lag[0] + options.feedback[1] * lag[1]
