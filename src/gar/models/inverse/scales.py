"""The sizes, noise and pace of a log's movements, from which the model takes all its units."""

import itertools
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from gar import _core, signals
from gar._checks import Array
from gar.settings import SETTINGS
from gar.trials import Record, Role, groups

_NOTHING = 1e-30  # in any unit; the products of smaller sizes would underflow


class Scales(NamedTuple):
    """The sizes of the movements, for each joint, and their times in seconds."""

    centre: Array
    span: Array
    speed: Array
    acceleration: Array
    smoothing: float  # the width of the filter that quiets the noise
    resolution: float  # the shortest time that the model tells apart


def informative(records: Sequence[Record]) -> list[Record]:
    """Without idle records far noisier than the rest, whose noise would pass for motion."""
    noise, travel = np.empty((2, len(records)))
    for group in groups(records):
        movements = group.stack("movement")
        noise[group.indices] = signals.noise_level(movements).max(axis=1)
        travel[group.indices] = np.ptp(movements, axis=1).max(axis=1)
    idle = (noise > SETTINGS.noisier * np.median(noise)) & (travel < SETTINGS.noisier * noise)
    return list(itertools.compress(records, ~idle))


def measure(records: Sequence[Record], wanted: Sequence[Record], shared_unit: bool) -> Scales:
    """Scales of what was seen, widened to those of the `wanted` movements that are to come."""
    stacks = [(g.stack("movement"), g.dt) for g in groups(records)]
    goals = [(g.stack("movement"), g.dt) for g in groups(wanted)]
    levels = np.vstack([signals.noise_level(q) for q, _ in stacks])
    noise = np.median(levels, axis=0)
    finest = min(dt for _, dt in stacks)
    ends = np.hstack([_core.filters.ranges(q) for q, _ in stacks + goals])
    low, high = ends[0].min(axis=0), ends[1].max(axis=0)
    # A joint that clearly moves, and yet far less than another, is taken to be in another unit.
    apart = (
        (high - low < (high - low).max() / SETTINGS.other_unit**2)
        & (high - low > SETTINGS.other_unit**2 * noise)
        & (high > low)
        & (not shared_unit)
    )

    def sizes(parts: list[tuple[Array, float]], order: int, smoothing: float) -> Array:
        changes = [
            np.diff(signals.smooth(q, smoothing / dt), order, axis=1) / dt**order for q, dt in parts
        ]
        power = sum(np.square(change).sum(axis=(0, 1)) for change in changes)
        return _raised(
            np.sqrt(power / max(sum(change[..., 0].size for change in changes), 1)), apart
        )

    # Noise inflates the accelerations that it is judged against, so the width is found in rounds.
    smoothing = 0.0
    for _ in range(8):
        acceleration = sizes(stacks, 2, smoothing)
        allowed = SETTINGS.noise_share * acceleration * finest**2
        width = finest * float(signals.quieting_width(noise, allowed).max())
        width = min(width, max(q.shape[1] * dt for q, dt in stacks) / 12)
        if width <= 1.1 * smoothing:
            break
        smoothing = width
    speed = sizes(stacks, 1, smoothing)
    if goals:
        speed = np.maximum(speed, sizes(goals, 1, smoothing))
        acceleration = np.maximum(acceleration, sizes(goals, 2, smoothing))
    pace = float(np.median(speed / acceleration))
    longest = max(q.shape[1] * dt for q, dt in stacks + goals)
    resolution = max(
        finest, 0.7 * smoothing, min(pace, longest) / SETTINGS.resolutions_in_a_movement
    )
    return Scales(
        (low + high) / 2, _raised(high - low, apart), speed, acceleration, smoothing, resolution
    )


def has_raw_log(records: Sequence[Record], scales: Scales) -> bool:
    return any(record.role == Role.RECORDED and is_long(record, scales) for record in records)


def rows_each(pieces: int) -> int:
    return min(
        max(SETTINGS.most_rows // pieces, SETTINGS.fewest_rows_each), SETTINGS.most_rows_each
    )


def within_rows(records: Sequence[Record], scales: Scales) -> Scales:
    """With no finer a resolution than the rows of whole records can check.

    A term far narrower than a row is all but averaged away, and so could get any weight.
    """
    whole = [record for record in records if not is_long(record, scales)]
    longest = max((len(record.commands) * record.dt for record in whole), default=0)
    most = max(SETTINGS.widest_row * rows_each(len(records)), SETTINGS.piece)
    return scales._replace(resolution=max(scales.resolution, longest / most))


def _raised(sizes: Array, apart: Array) -> Array:
    """A joint that kept nearly still is expected to move later, unless it is in another unit."""
    most = sizes.max()
    raised = np.maximum(sizes, SETTINGS.least_scale * most if most > _NOTHING else 1.0)
    return np.where(apart, np.maximum(sizes, _NOTHING), raised)


def is_long(record: Record, scales: Scales) -> bool:
    """Whether it holds many movements, however finely it is sampled."""
    steps = len(record.commands)
    if steps * record.dt < 3 * SETTINGS.piece * scales.resolution:
        return False
    # Smoothed so that only the movements count, and not a start's jolt or a servo's ringing.
    width = max(scales.smoothing / record.dt, steps / SETTINGS.finest_stroke)
    speeds = np.diff(signals.smooth(record.movement[None], width)[0], axis=0)
    paces = steps * signals.rms(np.diff(speeds, axis=0)) / (signals.rms(speeds) + 1e-300)
    return bool(paces > SETTINGS.paces_in_a_log)
