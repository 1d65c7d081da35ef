"""Trials that only ask how the plant answers. Each is sized from what the last one did."""

from collections.abc import Sequence

import numpy as np

from gar import signals
from gar._checks import Array
from gar.limits import Bounds
from gar.models.protocol import Experience, Point
from gar.plants.description import Description
from gar.settings import SETTINGS
from gar.solvers.log import Attempt
from gar.trials import Record, Role

_FREE_FALL = 30.0  # rad/s^2 or m/s^2: more than gravity gives an arm's link


def _travel(record: Record) -> Array:
    times = record.dt * np.arange(len(record.movement))[:, None]
    return record.movement - record.movement[0] - times * record.v0


def _answer(log: Sequence[Record], k: int, plant: Description) -> Array:
    """(n,): how far commands alone moved each output in record k."""
    record, answer = log[k], np.zeros(plant.n_joints)
    sent, _, reference = Point.of(record)
    if record.retry and k:  # what the plant does by itself is alike in both
        rows = min(len(record.movement), len(log[k - 1].movement))
        answer = np.abs(_travel(record)[:rows] - _travel(log[k - 1])[:rows]).max(axis=0)
    # A plant that seems to be at rest may not be, which only a second trial can show.
    alone = k == len(log) - 1 and not record.retry
    held = plant.closed_loop or (alone and (plant.unloaded or record.rest is not None))
    driven = np.ptp(sent, axis=0).any()
    driven |= plant.feedback is not None and reference is not None and np.ptp(reference, 0).any()
    if driven and (record.response is not None or held) and not record.periodic:
        answer = np.maximum(answer, np.abs(_travel(record)).max(axis=0))
    return answer


def unheard(known: Experience) -> Array:
    """(n,): the outputs that must move, and have not yet clearly answered a command."""
    log, travels = known.log[-SETTINGS.recent_trials :], np.ptp(known.wanted.movement, axis=0)
    needed = travels > 3 * known.tolerances
    heard, rows = np.zeros(len(travels), bool), 0
    for k in reversed(range(len(log))):
        # Few samples may well look quiet, so the trial before has a say too.
        noise = np.max(
            [signals.noise_level(x.movement[None])[0] for x in log[max(k - 1, 0) : k + 1]], 0
        )
        least = SETTINGS.clear_answer * np.where(needed, travels, known.size)
        least *= len(log) < SETTINGS.enough_probes or known.plant.closed_loop  # or any will do
        heard |= _answer(log, k, known.plant) > np.maximum(SETTINGS.clear_signal * noise, least)
        rows += len(log[k].commands)
        enough = min(SETTINGS.rows_per_command * known.plant.n_commands, len(known.wanted.commands))
        enough *= len(log) - k < SETTINGS.enough_probes
        if rows >= enough and heard[needed].all() and heard.any():
            return ~heard & needed
    return ~heard & needed if (~heard & needed).any() else np.ones(len(heard), bool)


def hold(known: Experience) -> Array | None:
    """While probes drift too fast to be long: the (m,) command that their secant says would not.

    A secant needs too many probes on a plant of many commands, whose models must do this instead.
    """
    log, (low, high), most = known.trials, known.bounds.command, SETTINGS.rows_per_command
    short = all(x.role == Role.PROBE and len(x.commands) <= most for x in known.log)
    short &= bool(np.isfinite(high - low).all())
    few = len(low) < SETTINGS.coupled_joints and len(low) < len(log) < SETTINGS.hold_probes
    if not (short and few) or known.wanted.rest is not None or known.plant.closed_loop:
        return None
    log = log[-len(low) - 1 :]
    rows = min(len(x.commands) for x in log)
    sent = np.array([x.commands[:rows].mean(axis=0) for x in log])
    drifts = np.array([_travel(x)[rows] for x in log]) / known.tolerances
    weights = np.linalg.lstsq((drifts[:-1] - drifts[-1]).T, -drifts[-1])[0]
    weights /= max(np.abs(weights).max() / SETTINGS.louder[0], 1)
    return np.clip(sent[-1] + weights @ (sent[:-1] - sent[-1]), low, high)


def waves(rng: np.random.Generator, steps: int, known: Experience) -> Array:
    """(steps, m) smooth random waves of unit peak. Those of a force leave a free mass at rest."""
    phase = (np.arange(steps) + 0.5) / steps
    count = max(min(steps, known.nodes, SETTINGS.nodes[1]) // 3, 3)
    harmonics = np.arange(1, count)
    if known.wanted.periodic:
        harmonics = np.arange(2, 2 * count) // 2
        shapes = np.sin(2 * np.pi * np.outer(phase, harmonics) + rng.uniform(0, 7, len(harmonics)))
    else:
        shapes = np.sin(np.pi * np.outer(phase, harmonics))
    if known.plant.command == "torque" and not (known.plant.closed_loop or known.wanted.periodic):
        bumps = np.pad(np.sin(np.pi * phase)[:, None] ** 3 * shapes, ((1, 1), (0, 0)))
        shapes = np.diff(bumps, 2, axis=0)
        shapes /= np.abs(shapes).max(axis=0) + 1e-300
    weights = 1 / (1 + harmonics / min(SETTINGS.probe_harmonics, count / 6))
    mixed = shapes * weights @ rng.normal(size=(len(harmonics), known.plant.n_commands))
    return mixed / (np.abs(mixed).max(axis=0) + 1e-300)


def probe(
    known: Experience, attempts: Sequence[Attempt], room: Array, rng: np.random.Generator
) -> Point:
    """Waves about doing nothing extra, or about a trial that the user chose."""
    plant, bounds, (centre, goal, reference) = known.plant, known.bounds, Point.of(known.wanted)
    low, high = bounds.command
    bounded = np.isfinite(high - low)
    width = np.where(bounded, high - low, np.abs(centre).max(axis=0))
    amplitude = np.where(width > 0, SETTINGS.first_probe * width, SETTINGS.first_unbounded)
    whole = plant.closed_loop or known.wanted.rest is not None or known.wanted.periodic
    steps = len(centre) if whole else _first_steps(known, bounds)
    if attempts and attempts[0].role == Role.GIVEN:
        centre, steps = attempts[0].commands, max(steps, attempts[0].lasted // 3)
        amplitude = np.maximum(amplitude, SETTINGS.first_probe * np.abs(centre).max(axis=0))
    elif whole and plant.command == "torque" and not plant.closed_loop:
        amplitude = amplitude * SETTINGS.gentler_force
    probes = [attempt for attempt in attempts if attempt.role == Role.PROBE]
    if plant.invertible and plant.closed_loop and known.trials:
        # What its own controller had to add is the one size that is known. Doing more of that
        # also takes a plant out of a dead zone.
        last = known.trials[-1]
        effort = last.commands - plant.setpoints(last.movement[None], last.dt)
        effort = np.reshape(effort, last.commands.shape)
        amplitude = signals.rms(effort, 0)
        centre = centre.copy()
        centre[: len(effort)] += (
            effort * unheard(known) * (np.ptp(goal, axis=0) > 0) * (not last.periodic)
        )
    elif (holding := hold(known)) is not None:
        last, centre = known.trials[-1], np.broadcast_to(holding, centre.shape)
        drift = np.abs(_travel(last)).max(axis=0) + 1e-300
        steps = _next_steps(known, last, drift, room, len(last.commands))
    elif probes:
        amplitude, steps = _next_size(known, probes[-1], centre, room, whole)
        amplitude = np.minimum(amplitude, np.where(bounded, width / 4, np.inf))
    # A command at one of its limits can only be pushed the other way.
    middle = (
        np.clip(centre[:steps], low + amplitude, high - amplitude)
        if bounded.all()
        else centre[:steps]
    )
    commands = middle + amplitude * waves(rng, steps, known)
    if plant.closed_loop:
        return Point(commands, goal, reference)
    return Point(commands, np.tile(goal[0], (steps + 1, 1)), None)


def _first_steps(known: Experience, bounds: Bounds) -> int:
    """So few that a plant which falls keeps within its stated limits."""
    low, high = bounds.command
    steps = SETTINGS.first_steps / (2 if ((low >= 0) | (high <= 0)).all() else 1)
    if known.plant.command == "torque" and not known.plant.unloaded:
        drop = np.abs(bounds.position - known.wanted.movement[0]).min()
        time = min(np.sqrt(2 * drop / _FREE_FALL), bounds.velocity.min() / _FREE_FALL)
        steps = min(steps, max(time / known.wanted.dt, 2))
    return min(int(steps), len(known.wanted.commands))


def _next_size(
    known: Experience, last: Attempt, centre: Array, room: Array, whole: bool
) -> tuple[Array, int]:
    """The amplitude and the steps of the probe after `last`."""
    steps, (low, high) = len(last.commands), known.bounds.command
    offsets = np.abs(last.commands - centre[:steps]).max(axis=0)
    amplitude = offsets / np.where((centre[0] <= low) | (centre[0] >= high), 2, 1)
    if last.record is None:
        return amplitude / SETTINGS.louder[0], steps if whole else max(steps // 2, 2)
    if whole and last.aborted:
        return amplitude / SETTINGS.louder[0], steps
    log, drift = known.trials, np.abs(_travel(last.record)).max(axis=0) + 1e-300
    answer = np.minimum(_answer(log, len(log) - 1, known.plant), drift)
    if not whole:
        # Where the commands made the movement, it is they that must be smaller, not the probe.
        driven = known.plant.unloaded or (answer > drift / 2).all()
        steps = max(_next_steps(known, last.record, drift, room, steps), steps * driven)
        if len(log) > 1:  # the trials differ by an answer only for as long as both ran
            shared = np.abs(_travel(last.record)[: len(log[-2].movement)]).max(axis=0)
            answer = drift * np.minimum(answer / (shared + 1e-300), 1)
        elif steps >= 2 * last.lasted:  # it does not fall, so all of its movement may be an answer
            answer = drift
    noise = SETTINGS.clear_signal * signals.noise_level(last.record.movement[None])[0]
    heard, stretch = answer > noise / 2, max(steps / last.lasted, 1) ** 2
    aim = np.maximum(SETTINGS.probe_travel * room, 2 * noise)
    louder = aim / (np.maximum(answer, noise / 2) * stretch + 1e-300)
    bounded, unheard_most, heard_most = SETTINGS.louder
    louder = np.where(heard, louder.clip(max=heard_most), louder.clip(bounded, unheard_most))
    if known.plant.command != "torque" or len(louder) != len(amplitude):
        louder = louder[unheard(known)].max(initial=0) or louder.min()
    # On an arm, a push on any joint moves the lightest ones.
    overall = (SETTINGS.drift_allowed * room / (answer * stretch + 1e-300)).min()
    speeds = np.abs(np.diff(last.record.movement, axis=0)).max(axis=0) / last.record.dt + 1e-300
    if len(log) > 1 or steps > last.lasted:
        overall = min(
            overall, (SETTINGS.risk_allowed * known.bounds.velocity / speeds).min() / stretch**0.5
        )
    louder = np.minimum(louder, max(overall, 1 / bounded))
    return amplitude * np.where(np.isfinite(high - low), np.minimum(louder, bounded), louder), steps


def _next_steps(known: Experience, last: Record, drift: Array, room: Array, steps: int) -> int:
    """A drift grows as time squared. A fall may go further, or a delay would hide every answer."""
    edge = np.abs(known.bounds.position - last.movement[0]).min(axis=0)
    allowed = np.outer([SETTINGS.drift_allowed, SETTINGS.risk_allowed], room)
    allowed = np.minimum(allowed, np.maximum(edge / 2, known.tolerances))
    calm, falling = np.sqrt((allowed / drift).min(axis=1)) * len(last.commands)
    speed = np.abs(np.diff(last.movement, axis=0)).max(axis=0) / last.dt + 1e-300
    slow = (0.5 * known.bounds.velocity / speed).min() * len(last.commands)
    most = len(known.wanted.commands) // (2 if len(room) < SETTINGS.coupled_joints else 4)
    wanted = min(
        max(calm, min(falling, SETTINGS.first_steps)), slow, (SETTINGS.longest_leap - 1) * steps
    )
    return int(np.clip(wanted, min(steps, 4), max(most, steps)))
