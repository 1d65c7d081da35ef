"""From a raw log to equations that are linear in a robot's parameters.

Positions and torques pass one low-pass filter, and the positions are then differenced. Each side
of ``torque = columns @ parameters`` is averaged over the same short windows, which keeps it exact
and removes most of the noise that is left (Gautier 1997).
"""

from __future__ import annotations

from typing import TYPE_CHECKING, NamedTuple

import numpy as np
from scipy import ndimage, signal

from gar._checks import Array

if TYPE_CHECKING:
    from gar.plants.rigid.robot import Robot

_NOISE_SHARE = 0.003  # of the accelerations' power in the band; it biases inertias by as much
_RIGID_BAND = 5.0  # Hz, above which flexibility and delays show; only a fast log goes higher
_CYCLES = 8  # of the band's frequency, that a log must last
_FILTER_MARGIN = 2.5  # the filter's cutoff, over the band
_SLOW = 0.03  # of a joint's RMS speed, below which it may be held by any force up to its friction
_SLOW_WEIGHT = 0.05
_CHUNK = 2**21  # values of the regressor at a time


class Equations(NamedTuple):
    columns: Array  # (rows, n, parameters): as `Robot.link_parameters`, then `SCALARS`
    torques: Array  # (rows, n), less those of fields and springs
    spread: Array  # (rows, n): the torques as they were logged, in the same windows
    activity: Array  # (rows,): how much the joints moved
    times: Array  # (rows,), s


SCALARS = ("armature", "damping", "friction", "payload")


def usable_band(logs: list[Array], dt: float) -> tuple[float, Array]:
    """The frequency (Hz) up to which positions give accelerations, and each joint's white noise."""
    shortest = min(map(len, logs))
    length = min(shortest - 2, max(256, round(4 / dt)))
    power = 0
    for q in logs:  # of the second difference, in which slow movement cannot leak over the noise
        f, each = signal.welch(np.diff(q, 2, axis=0), 1 / dt, nperseg=length, detrend=False, axis=0)
        power = power + each[1:] * len(q) / sum(map(len, logs))
    f = f[1:]
    gain = (2 * np.sin(np.pi * f * dt)[:, None]) ** 4
    floor = np.median((power / gain)[len(f) // 2 :], axis=0)
    clean = np.cumsum(gain * floor, axis=0) <= _NOISE_SHARE * np.cumsum(power, axis=0)
    moving = clean.any(axis=0)
    if not moving.any():
        raise ValueError("no joint moves by much more than its noise, so the log shows nothing")
    band, least = np.median((f[:, None] * clean).max(axis=0)[moving]), _CYCLES / (shortest * dt)
    if least > 2 * band:
        raise ValueError(
            f"a log of {shortest * dt:.3g} s is too short for the noise in its positions; record "
            f"{_CYCLES / band:.2g} s or more, or livelier movements"
        )
    speed = np.cumsum(((power - gain * floor) / np.sqrt(gain))[:, moving].sum(axis=1))
    band = min(band, max(_RIGID_BAND, 2 * f[(speed >= 0.8 * speed[-1]).argmax()]))
    band = min(max(band, least), 0.4 / (_FILTER_MARGIN * dt))
    return float(band), np.sqrt(floor / (2 * dt))


def equations(
    robot: Robot, commands: Array, positions: Array, dt: float, band: float, noise: Array
) -> Equations:
    """Of one log, whose (T, n) commands were each held between two of its (T + 1, n) positions."""
    cutoff = _FILTER_MARGIN * band
    sections, edge = signal.butter(4, cutoff, fs=1 / dt, output="sos"), round(1.5 / (cutoff * dt))

    def smooth(values: Array) -> Array:
        return signal.sosfiltfilt(sections, values, axis=0, padlen=min(4 * edge, len(values) - 1))

    q = smooth(positions)
    v, a, q = (q[2:] - q[:-2]) / (2 * dt), np.diff(q, 2, axis=0) / dt**2, q[1:-1]
    speed_noise = 2 * np.pi * cutoff * np.sqrt(2 * cutoff * dt / 3) * noise
    # Noise at rest, with no torque to match it, would count as evidence of lightness.
    stirring = np.abs(v) > 5 * speed_noise + 1e-12
    stirring[:edge] = stirring[-edge:] = False
    stirring = ndimage.maximum_filter1d(stirring, 4 * edge + 1, axis=0)
    v, a = v * stirring, a * stirring
    torques, heading = smooth((commands[1:] + commands[:-1]) / 2), smooth(np.sign(v))
    slow = np.maximum(_SLOW * np.sqrt((v**2).mean(axis=0)), 3 * speed_noise) + 1e-12
    weight = np.clip(smooth(1.0 * (np.abs(v) > slow)) ** 2, _SLOW_WEIGHT, 1)

    stride = max(int(1 / (8 * cutoff * dt)), 1)
    kept = slice(edge, len(q) - edge, stride)
    q, v, a, torques, heading, weight = (x[kept] for x in (q, v, a, torques, heading, weight))
    half = max(round(0.5 / (band * dt * stride)), 1)  # of a window, and from one to the next
    window = signal.windows.hann(2 * half + 1)[1:-1] / half

    def averaged(values: Array) -> Array:
        return np.lib.stride_tricks.sliding_window_view(values, len(window), 0)[::half] @ window

    n, columns, known = robot.n_joints, [], []
    length = max(_CHUNK // (10 * n * len(robot.link_names) * half), 1) * half
    for first in range(0, len(q) - len(window) + 1, length):
        part = slice(first, first + length + half - 1)
        each, other = columns_at(robot, q[part], v[part], a[part], heading[part])
        columns.append(averaged(weight[part, :, None] * each))
        known.append(averaged(weight[part] * other))
    return Equations(
        np.concatenate(columns),
        averaged(weight * torques) - np.concatenate(known),
        averaged(torques),
        averaged(np.linalg.norm(v, axis=1)),
        averaged(dt * (1 + np.arange(len(positions) - 2)[kept])),
    )


def columns_at(robot: Robot, q: Array, v: Array, a: Array, heading: Array) -> tuple[Array, Array]:
    """The (N, n, parameters) columns at these states, and the torques that no parameter scales.

    The robot must have no stops, friction or payload.
    """
    links, n = robot.regressor(q, v, a), robot.n_joints
    bare = robot.inverse_dynamics(q, v, a)
    kilogram = robot.with_payload(1.0).inverse_dynamics(q, v, a) - bare
    drives = [x[:, :, None] * np.eye(n) for x in (a, v, heading)]
    other = bare - links @ robot.link_parameters - robot.armature * a - robot.damping * v
    return np.concatenate([links, *drives, kilogram[..., None]], axis=2), other
