"""Signs, in one trial, of a limit that was passed or of what holds a machine back."""

import numpy as np

from gar import _core, signals
from gar._checks import Array
from gar.limits import Bounds
from gar.settings import SETTINGS
from gar.solvers.log import Proposal
from gar.solvers.options import Options
from gar.solvers.result import Status


def limit_passed(
    options: Options,
    dt: float,
    precision: Array,
    proposal: Proposal,
    positions: Array,
    overspeed: float = 1 + SETTINGS.speed_slack,
) -> Array:
    """(A,): the code of the kind of limit that each trial passed, or zero.

    Targets may touch a limit, and speeds and totals are only estimated, so each has some slack.
    """
    bounds, plant, codes = options.bounds, options.plant, np.zeros(len(positions))

    def quiet(values: Array) -> Array:
        return values if plant.repeatable else signals.smooth(values, SETTINGS.quieting)

    if bounds.binds_motion:
        low, high = _core.filters.ranges(positions)
        slack = SETTINGS.clear_error * precision
        past = (low < bounds.position[0] - slack) | (high > bounds.position[1] + slack)
        if np.isfinite(bounds.velocity).any() and positions.shape[1] > 1:
            steps = np.abs(_core.filters.ranges(np.diff(quiet(positions), axis=1))).max(axis=0)
            past |= steps > overspeed * bounds.velocity * dt
        codes[past.any(axis=1)] = Status.MOTION_LIMIT.code
    if plant.feedback is not None and bounds.binds_commands:
        totals = proposal.commands + plant.feedback_effort(
            quiet(proposal.reference - positions), dt
        )
        low, high = _core.filters.ranges(totals)
        least, most = bounds.command + SETTINGS.total_slack * np.abs(bounds.command) * [[-1], [1]]
        codes[((low < least) | (high > most)).any(axis=1)] = Status.COMMAND_LIMIT.code
    return codes


def travel(positions: Array) -> Array:
    """(n,): how far each joint moved, beyond what its sensor's noise would show."""
    noise = signals.noise_level(positions[None])[0]
    return np.ptp(positions, axis=0) - SETTINGS.clear_signal * noise


def saturated(runs: Array, precision: Array) -> int:
    """The joint whose speed or acceleration sits at one cap below what it needs, or -1.

    `runs` stacks the wanted path, the best trial and a later one that pushed harder.
    """
    misses = signals.rms(runs[1] - runs[0], 0) / precision
    runs = signals.smooth(runs, max(SETTINGS.quieting, runs.shape[1] / 100))
    for order in range(1, min(3, runs.shape[1])):
        rates = np.abs(np.diff(runs, order, axis=1))
        cap = np.quantile(rates[1], 1 - SETTINGS.idle_share / 2, axis=0)
        near = order * SETTINGS.plateau * cap
        level = (np.abs(rates[1:] - cap) < near).mean(axis=1).min(axis=0) > SETTINGS.idle_share
        short = rates[0].max(axis=0) > cap + 2 * near
        capped = level & short & (rates[2].max(axis=0) < cap + 2 * near) & (misses > 1)
        if capped.any():
            return int((misses * capped).argmax())
    return -1


def pinned(bounds: Bounds, dt: float, commands: Array, share: float = 0.0) -> bool:
    """Whether more than this share of (T, m) commands lies at a limit, or next to one."""
    low, high = bounds.command
    near = SETTINGS.plateau * np.ptp(commands, axis=0) * (not share)
    # Letting go is no limit on commands that only push.
    pins = (commands >= high - near) | ((commands <= low + near) & ((low != 0) | (not share)))
    for order, most in enumerate((bounds.command_rate, bounds.command_acceleration), 1):
        pins[order:] |= np.abs(np.diff(commands, order, axis=0)) >= 0.9 * most * dt**order
    return bool(pins.any(axis=1).mean() > share)


def runs_away(errors: Array) -> bool:
    """Whether (T + 1, d) errors are far larger at the end than in the first half."""
    return bool(
        signals.rms(errors[-1]) > SETTINGS.falling_growth * signals.rms(errors[: len(errors) // 2])
    )
