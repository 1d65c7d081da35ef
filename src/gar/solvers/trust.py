"""How much of a planned trial may be run.

What the model expects, widened by its uncertainty and by how far it has lately been wrong, must stay
within the limits. A trial that would not is scaled back toward the best one so far, or cut short.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from gar import signals
from gar._checks import Array
from gar.models.protocol import Experience, Linearisation, Point
from gar.settings import SETTINGS
from gar.solvers.log import Attempt
from gar.trials import Role


_FEWEST_STEPS = 4


class Allowance(NamedTuple):
    share: float  # of the change from the anchor
    steps: int
    growth: float  # of the response to a steady push, from the middle to the end


def efforts_seen(known: Experience, idle: Array) -> Array:
    """(m,): the furthest that each command has been from doing nothing extra."""
    plant, seen = known.plant, np.zeros(known.plant.n_commands)
    for record in known.log[-SETTINGS.logged_misses :]:
        if plant.closed_loop:
            base = plant.setpoints(record.movement[None], record.dt)
        else:
            base = idle if record.rest is None else record.rest
        seen = np.maximum(seen, np.abs(record.commands - base).reshape(-1, len(seen)).max(axis=0))
    if (
        plant.closed_loop and plant.invertible
    ):  # a joint that has kept still is much like the others
        gains = np.ones(len(seen)) if plant.feedback is None else np.abs(np.diag(plant.feedback[0]))
        units = gains * known.tolerances + 1e-300
        seen = np.maximum(seen, units * (seen / units).max() * (gains > 0).all())
    return seen


def _tested(attempts: Sequence[Attempt]) -> list[int]:
    """The trials that had something expected of them, and were measured."""
    roles = Role.STEP, Role.PARTIAL
    return [
        k for k, x in enumerate(attempts) if x.record and x.role in roles and x.expected is not None
    ]


def miss(attempt: Attempt) -> Array:
    """Of what was expected, but for the last step: a short trial returns to rest in that."""
    assert attempt.record is not None and attempt.expected is not None
    return attempt.record.movement[:-1] - attempt.expected[: attempt.lasted]


def amplitude_share(
    known: Experience,
    attempts: Sequence[Attempt],
    anchor: Point,
    planned: Point,
    error: float,
    seen: Array,
) -> float:
    """Commands may outgrow all that were tried by as much as the last prediction was exact."""
    for k in _tested(attempts)[-1:]:
        expected = attempts[k].expected[: attempts[k].lasted + 1]  # type: ignore[index]
        travel = signals.rms((expected - expected[0]) / known.tolerances) + 1
        error = signals.rms(miss(attempts[k]) / known.tolerances) / travel
    least, most = SETTINGS.amplitude_growth
    if not (known.plant.closed_loop or known.plant.unloaded or known.wanted.rest is not None):
        most = SETTINGS.unheld_growth
    allowed = np.clip(1 / (error + 1e-9), least, most) * np.where(seen, seen, np.inf)
    change, base = planned.commands - anchor.commands, Point.of(known.wanted).commands
    spare = np.maximum(allowed - np.sign(change) * (anchor.commands - base), 0)
    return float(min((spare / (np.abs(change) + 1e-300)).min(), 1))


def allowance(
    known: Experience,
    attempts: Sequence[Attempt],
    anchor: Point,
    planned: Point,
    linear: Linearisation,
    room: Array,
    unchecked: bool,
) -> Allowance:
    """For a plant with no controller, on which an error may go on growing."""
    goal, idle = known.wanted.movement, known.wanted.commands
    steps, nodes, m = len(idle), known.nodes, idle.shape[1]
    margins = np.abs(known.bounds.position - [goal.min(axis=0), goal.max(axis=0)]).min(axis=0)
    room = np.minimum(room, margins / SETTINGS.risk_allowed + SETTINGS.idle_share * room)
    tested, changes = _tested(attempts), [planned.commands - anchor.commands]
    for k in tested[-1:]:
        earlier = [x for x in attempts[:k] if x.record and x.role != Role.PROBE]
        change = attempts[k].commands - idle[: len(attempts[k].commands)]
        if earlier:
            rows = min(earlier[-1].lasted, len(change))
            change[:rows] = attempts[k].commands[:rows] - earlier[-1].commands[:rows]
        changes.append(np.pad(change, ((0, steps - len(change)), (0, 0))))
    # What a model gets wrong is taken to act as a push that is a share of the new commands' size.
    sizes = signals.resample_held(np.maximum.accumulate(np.abs(changes), axis=1), nodes)
    pushes = np.concatenate(
        [*(x[:, None] * np.eye(m) for x in sizes), np.ones((nodes, 1, 1)) * np.diag(sizes[0, -1])],
        axis=2,
    )
    moved = linear.respond(pushes)[0].reshape(nodes, len(room), -1, m)
    reach = np.maximum.accumulate(np.linalg.norm(moved, axis=3) / room[:, None], axis=0) + 1e-100
    growth = float(reach[-1, :, -1].max() / (reach[nodes // 2, :, -1].max() + 1e-300))
    if tested:
        last = attempts[tested[-1]]
        end = min(int(last.lasted / known.stride), nodes - 1)
        surprise = (np.abs(miss(last)) / room).max() / (reach[end, :, 1].max() + 1e-100)
        surprise = min(surprise, SETTINGS.changed_load) if last.lasted == steps else surprise
    elif unchecked:
        loaded = known.plant.command == "torque" or growth > SETTINGS.self_regulating
        surprise = SETTINGS.changed_load * loaded
    else:
        solved = any(record.response is not None for record in known.log)
        surprise = SETTINGS.first_surprise * (not solved)
    risk = surprise * reach[:, :, 0]
    if not tested:  # then the model's own uncertainty is all that is known of its error
        doubts = linear.respond(np.zeros((nodes, m, 1)), forced=True, draws=True)[1:, :, :, 0]
        doubt = SETTINGS.deviations * signals.rms(doubts, 0) / room
        if growth < SETTINGS.falling_growth:  # it cannot be further off than its commands push it
            doubt = np.minimum(doubt, SETTINGS.first_surprise / 2 * reach[:, :, 0])
        risk = np.maximum(risk, doubt)

    low, high = goal.min(axis=0), goal.max(axis=0)

    def outside(outputs: Array) -> Array:
        return np.abs(outputs - outputs.clip(low, high)) / room

    stayed = [
        int(
            signals.first_true(
                (outside(x.record.movement) > SETTINGS.drift_allowed).any(axis=1)[None]
            )[0]
        )
        - 1
        for x in attempts
        if x.record
    ]
    expected = signals.resample(planned.outputs[None], nodes)[0]
    if (
        any(x.cost < np.inf and x.role != Role.PROBE for x in attempts)
        and attempts[-1].lasted == steps
    ):
        return Allowance(min(SETTINGS.risk_allowed / (risk.max() + 1e-300), 1), steps, growth)
    unsafe = risk + outside(expected[1:]) > SETTINGS.risk_allowed
    speeds = np.abs(np.diff(expected, axis=0)) + np.diff(risk, axis=0, prepend=0) * room
    unsafe |= speeds > SETTINGS.overspeed * known.bounds.velocity * known.stride * known.wanted.dt
    horizon = signals.first_true(unsafe.any(axis=1)[None])[0] * known.stride
    if stayed:
        least = SETTINGS.least_leap * stayed[-1] + 2 if tested or known.wanted.rest is None else 0
        horizon = max(min(horizon, SETTINGS.longest_leap * max(stayed)), least)
    horizon = int(max(horizon, min(_FEWEST_STEPS, steps)))
    horizon = steps if horizon > SETTINGS.nearly_all * steps else horizon
    if len(room) >= SETTINGS.coupled_joints and known.plant.command == "torque":
        horizon = min(horizon, _frontier(known, [attempts[k] for k in tested], room))
    astray = (outside(planned.outputs) > SETTINGS.risk_allowed).any(axis=1)
    fastest = known.bounds.velocity * known.wanted.dt * SETTINGS.overspeed
    astray[1:] |= (np.abs(np.diff(planned.outputs, axis=0)) > fastest).any(axis=1)
    return Allowance(1.0, max(min(horizon, signals.first_true(astray[None])[0]), min(steps, _FEWEST_STEPS)), growth)


def _frontier(known: Experience, tested: Sequence[Attempt], room: Array) -> int:
    """How far a chain may go beyond the part that has gone as planned, while its model is young.

    Where two of its axes line up it can double an error in three steps, which no earlier step foretells.
    """
    steps, solved = len(known.wanted.commands), sum(x.response is not None for x in known.log)
    (tiny, large), (shortest, longest) = SETTINGS.chain_misses, SETTINGS.chain_strides
    pace = 1 + solved
    if not tested:
        return round(pace * SETTINGS.first_steps + pace * longest * steps * bool(solved))
    misses = (np.abs(miss(tested[-1])) / room).max(axis=1)
    end = min(signals.first_true(misses[None] > large)[0], len(misses) - 1)
    spare = np.log(large / (misses[end] + tiny)) / np.log(large / tiny)
    return int(end + 1 + pace * steps * max(longest * spare, shortest))
