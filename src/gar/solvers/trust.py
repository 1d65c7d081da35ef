"""How much of a planned trial may be run.

What the model expects, widened by its uncertainty and by how far it has lately been wrong, must
stay within the limits. A trial that would not is scaled back toward the best so far, or cut short.
"""

import dataclasses
import functools
from collections.abc import Sequence

import numpy as np

from gar import signals
from gar._checks import Array
from gar.models.protocol import Experience, Linearisation, Model, Point
from gar.settings import SETTINGS
from gar.solvers.log import Attempt
from gar.trials import Role

_FEWEST_STEPS = 4


def attempted_share(attempts: Sequence[Attempt]) -> float:
    """Of the movement. An abort that came no later than before halves it."""
    share, furthest = 1.0, 0
    for attempt in attempts:
        if attempt.cost < np.inf and attempt.role in (Role.STEP, Role.PLAIN, Role.GIVEN):
            return 1.0
        if attempt.role == Role.PROBE:
            continue
        if not attempt.aborted:
            share = min(SETTINGS.longest_leap * share, 1)
        elif attempt.lasted <= furthest:
            share *= SETTINGS.step_back
        furthest = max(furthest, attempt.lasted * attempt.aborted)
    return share


@dataclasses.dataclass(frozen=True)
class Trust:
    known: Experience
    attempts: Sequence[Attempt]
    room: Array  # (n,): how far a trial may leave the box around its path
    unchecked: bool  # whether the library may be of another load

    @functools.cached_property
    def seen(self) -> Array:
        """(m,): the furthest that each command has been from doing nothing extra."""
        known, plant = self.known, self.known.plant
        seen = np.zeros(plant.n_commands)
        for record in known.log[-SETTINGS.recent_trials :]:
            base = known.wanted.commands[0] if record.rest is None else record.rest
            if plant.closed_loop:
                base = np.asarray(plant.setpoints(record.movement[None], record.dt))
            efforts = np.abs(record.commands - base).reshape(-1, len(seen))
            seen = np.maximum(seen, efforts.max(axis=0))
        if plant.closed_loop and plant.invertible:  # a joint that kept still is like the others
            gains = 1.0 if plant.feedback is None else np.abs(np.diag(plant.feedback[0]))
            units = gains * known.tolerances + 1e-300
            seen = np.maximum(seen, units * (seen / units).max() * np.all(gains))
        return seen

    @functools.cached_property
    def _tested(self) -> list[Attempt]:
        """The trials that had something expected of them, and were measured."""
        planned = (x for x in self.attempts if x.role in (Role.STEP, Role.PARTIAL))
        return [x for x in planned if x.record and x.expected is not None]

    @functools.cached_property
    def _anchor(self) -> Point:
        """The trial that guides the next, continued by doing nothing extra."""
        known, base = self.known, Point.of(self.known.wanted)
        guide = known.guide
        if guide and guide.role == Role.PROBE and known.wanted.rest is not None:
            guide = None
        if not known.plant.closed_loop:
            outputs = np.tile(guide.movement[-1] if guide else base.outputs[0], (len(base[1]), 1))
            base = base._replace(outputs=np.vstack([base.outputs[:1], outputs[1:]]))
        return base.beginning_with(guide) if guide else base

    def trial(self, model: Model, planned: Point, whole: bool) -> tuple[Point, bool, float]:
        """The trial to run, whether it is all of the plan, and how the model amplifies a push.

        It is `whole` if it need not be cut short: a controller holds it, or it cannot break.
        """
        share = min(self.amplitude_share(planned, model.error), self._back_off(model, planned))
        steps, growth = len(planned.commands), 0.0
        if not whole:
            scaled = self._anchor.toward(planned, share)
            risk, growth = self._risk(scaled, model.linearise(scaled))
            if self.attempts and self.attempts[-1].lasted == steps and self._has_run_whole:
                share *= min(SETTINGS.risk_allowed / (risk.max() + 1e-300), 1)
            else:
                steps = self._horizon(scaled, risk)
        commands, outputs, reference = self._anchor.toward(planned, share)
        return Point(commands[:steps], outputs[: steps + 1], reference), share == 1, growth

    @property
    def _has_run_whole(self) -> bool:
        return any(x.cost < np.inf and x.role != Role.PROBE for x in self.attempts)

    def amplitude_share(self, planned: Point, error: float) -> float:
        """Commands may outgrow all that were tried by as much as the last prediction was exact."""
        known, plant, anchor = self.known, self.known.plant, self._anchor
        if known.prior is not None or (known.stored is not None and not known.trials):
            return 1.0
        for last in self._tested[-1:]:
            travel = signals.rms((last.expectation - last.expectation[0]) / known.tolerances)
            error = signals.rms(last.miss / known.tolerances) / (travel + 1)
        least, most = SETTINGS.amplitude_growth
        if not (plant.closed_loop or plant.unloaded or known.wanted.rest is not None):
            most = SETTINGS.longest_leap  # much of what was seen only held the plant
        allowed = np.clip(1 / (error + 1e-9), least, most) * np.where(self.seen, self.seen, np.inf)
        change = planned.commands - anchor.commands
        spare = allowed - np.sign(change) * (anchor.commands - known.wanted.commands)
        return float(min((spare.clip(0) / (np.abs(change) + 1e-300)).min(), 1))

    def _back_off(self, model: Model, planned: Point) -> float:
        """After a worse trial a step is shorter. After an abort it is shorter than that one."""
        if not self._has_run_whole:
            return 1.0
        last, anchor = self.attempts[-1], self._anchor.commands
        if last.aborted:
            rows = slice(len(last.commands))
            before, now = (signals.rms(x[rows] - anchor[rows]) for x in (last.commands, planned[0]))
            return float(SETTINGS.step_back * before / (now + 1e-300))
        worse = last.role == Role.STEP and last.cost > min(x.cost for x in self.attempts)
        return SETTINGS.step_back if worse and not model.closed_form else 1.0

    @functools.cached_property
    def _clearance(self) -> Array:
        """(n,): the room, or less where the path runs near a limit."""
        goal = self.known.wanted.movement
        margins = np.abs(self.known.bounds.position - [goal.min(axis=0), goal.max(axis=0)])
        near = margins.min(axis=0) / SETTINGS.risk_allowed + SETTINGS.idle_share * self.room
        return np.minimum(self.room, near)

    def _outside(self, outputs: Array) -> Array:
        goal = self.known.wanted.movement
        return np.abs(outputs - outputs.clip(goal.min(axis=0), goal.max(axis=0))) / self._clearance

    def _risk(self, planned: Point, linear: Linearisation) -> tuple[Array, float]:
        """The (S, n) shares of the clearance that the plan may miss by, and the model's growth.

        A model's error is taken to act as a push, which is some share of the new commands' size.
        The last trial shows that share, and until there is one it is assumed.
        """
        known, idle, clearance = self.known, self.known.wanted.commands, self._clearance
        nodes, m = known.nodes, idle.shape[1]
        changes = [planned.commands - self._anchor.commands, np.zeros(idle.shape)]
        for last in self._tested[-1:]:
            before = idle.copy()
            for earlier in self._tested[-2:-1]:
                before[: earlier.lasted] = earlier.commands[: earlier.lasted]
            changes[1][: len(last.commands)] = last.commands - before[: len(last.commands)]
        new, old = signals.resample_held(np.maximum.accumulate(np.abs(changes), axis=1), nodes)
        pushes = [x[:, None] * np.eye(m) for x in (new, old, 0 * new + new[-1])]
        moved = linear.respond(np.concatenate(pushes, axis=2))[0].reshape(nodes, -1, 3, m)
        reaches = np.maximum.accumulate(np.linalg.norm(moved, axis=3), axis=0) + 1e-100
        reach, last_reach, steady = np.moveaxis(reaches, 2, 0) / clearance
        growth = float(steady[-1].max() / steady[nodes // 2].max())

        share = SETTINGS.first_surprise * (not known.solved)
        if self.unchecked:
            loaded = known.plant.command == "torque" or growth > SETTINGS.self_regulating
            share = SETTINGS.changed_load * loaded
        for last in self._tested[-1:]:
            pushed = last_reach[min(int(last.lasted / known.stride), nodes - 1)].max()
            prior = SETTINGS.telling_push * (share or SETTINGS.first_surprise)
            share = ((np.abs(last.miss) / clearance).max() + prior) / (
                pushed + SETTINGS.telling_push
            )
            return share * reach, growth
        draws = linear.respond(np.zeros((nodes, m, 1)), forced=True, draws=True)[1:, :, :, 0]
        doubt = SETTINGS.deviations * signals.rms(draws, 0) / clearance
        if growth < SETTINGS.falling_growth:  # it cannot be further off than its commands push it
            doubt = np.minimum(doubt, SETTINGS.first_surprise / 2 * reach)
        return np.maximum(share * reach, doubt), growth

    def _horizon(self, planned: Point, risk: Array) -> int:
        """The steps for which a plant with no controller can be trusted to keep near its path."""
        known, steps = self.known, len(planned.commands)
        fastest = SETTINGS.overspeed * known.bounds.velocity * known.wanted.dt
        expected = signals.resample(planned.outputs[None], known.nodes)[0]
        speeds = np.abs(np.diff(expected, axis=0))
        speeds += np.diff(risk, axis=0, prepend=0) * self._clearance
        unsafe = risk + self._outside(expected[1:]) > SETTINGS.risk_allowed
        horizon = _until(unsafe | (speeds > fastest * known.stride)) * known.stride
        stayed = [self._stayed(x) for x in self.attempts if x.record]
        if stayed:
            horizon = min(horizon, self._leap() * max(stayed))
            if self._tested or known.wanted.rest is None:
                horizon = max(horizon, SETTINGS.least_leap * stayed[-1] + 2)
        if horizon * SETTINGS.least_leap > steps:  # stopping so little short would waste a trial
            horizon = steps
        chain = len(self.room) >= SETTINGS.coupled_joints and known.plant.command == "torque"
        if chain and known.prior is None:
            horizon = min(horizon, self._frontier())
        if known.plant.command == "torque" and not (known.solved or known.prior):
            horizon = min(horizon, self._within_tried_pushes(planned))
        astray = self._outside(planned.outputs[1:]) > SETTINGS.risk_allowed
        horizon = min(
            horizon, _until(astray | (np.abs(np.diff(planned.outputs, axis=0)) > fastest))
        )
        return min(max(int(horizon), _FEWEST_STEPS), steps)

    def _stayed(self, attempt: Attempt) -> int:
        """The steps for which a trial kept near its path, and near what a library expected."""
        assert attempt.record is not None
        gaps = self._outside(attempt.record.movement)
        if self.known.solved and attempt.expected is not None:
            gaps[:-1] = np.maximum(gaps[:-1], np.abs(attempt.miss) / self._clearance)
        return _until(gaps > SETTINGS.drift_allowed) - 1

    def _leap(self) -> float:
        """Of a trial's length. A model's miss grows as time squared, and a young one's faster."""
        if not self._tested:
            return SETTINGS.longest_leap
        miss = (np.abs(self._tested[-1].miss) / self._clearance).max() + 1e-9
        spare, founded = SETTINGS.risk_allowed / miss, self.known.solved or self.known.prior
        for x in self._tested:  # a movement starts slowly, so a changed load first shows as a ratio
            travel = np.abs(x.expectation - x.expectation[0]).max()
            founded = founded and np.abs(x.miss).max() < SETTINGS.first_surprise * travel
        return spare**0.5 if founded else min(spare**0.25, SETTINGS.longest_leap)

    def _within_tried_pushes(self, planned: Point) -> int:
        """The steps for which new forces would move a free mass not far beyond any tried.

        No model has a say in this, so it holds even after a false measurement.
        """
        idle, tried = self.known.wanted.commands, self.known.trials
        if not any(x.role == Role.PROBE and len(x.commands) > SETTINGS.first_steps for x in tried):
            return len(idle)  # it falls, and the forces that hold it move nothing

        def carried(forces: Array) -> Array:
            return np.abs(forces.cumsum(axis=0).cumsum(axis=0))

        furthest = np.max([carried(x.commands - idle[: len(x.commands)]).max(0) for x in tried], 0)
        return _until(
            carried(planned.commands - self._anchor.commands) > SETTINGS.push_growth * furthest
        )

    def _frontier(self) -> float:
        """How far a chain may go beyond what has gone as planned, while its model is young.

        Where two of its axes line up it can double an error in three steps, and no earlier step
        foretells that.
        """
        solved, (shortest, longest) = self.known.solved, SETTINGS.chain_strides
        stride = (1 + solved) * len(self.known.wanted.commands)
        if not self._tested:
            return (1 + solved) * SETTINGS.first_steps + stride * longest * bool(solved)
        tiny, large = SETTINGS.chain_misses
        misses = np.abs(self._tested[-1].miss) / self._clearance
        end = min(_until(misses > large), len(misses) - 1)
        spare = np.log(large / (misses[end].max() + tiny)) / np.log(large / tiny)
        return end + 1 + stride * max(longest * spare, shortest)


def _until(mask: Array) -> int:
    """The first row that has any, or the number of rows."""
    return int(signals.first_true(mask.any(axis=1)[None])[0])
