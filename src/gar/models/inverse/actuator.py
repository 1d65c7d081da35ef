"""How commands reach the joints: their delay, their lag, and how they mix."""

import functools
import itertools
from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from gar._checks import Array
from gar.models.inverse import mixing
from gar.models.inverse.samples import Samples
from gar.models.inverse.terms import Family, Vocabulary, factor_table
from gar.settings import SETTINGS

_DELAYS = 0, 1, 2, 4, 6, 8, 11, 14, 18, 22, 27, 32  # resolutions at which the search may start
_LONGEST_LAG = 16
_RELEASES = 0, 2, 4, 7, 12  # resolutions
_CLEAR_GAIN = 0.8  # the share of the misfit that a delay or a lag may leave, to be believed
_MOVES = (0, 0), (1, 0), (0, 1), (-1, 0), (0, -1), (1, -1), (-1, 1)


class Actuator(NamedTuple):
    delay: float  # s
    lag: float  # s
    release: float  # s
    mobility: Array  # (n, m): the acceleration that each command gives
    slopes: Array  # of that by the features of `frame`, with more commands than joints
    frame: Array
    misfit: float  # the share of the accelerations that the commands leave unexplained


def candidates(samples: Samples, vocabulary: Vocabulary, weights: Array) -> list[Actuator]:
    """An actuator that acts at once, and a slower one if that clearly explains more.

    They come from a rough forward fit: of acceleration on commands, speeds and posture.
    """
    n, m, scales = vocabulary.n, samples.n_commands, samples.scales
    others = vocabulary.singles(Family.CONSTANT, Family.POSTURE, Family.POSITION, Family.VELOCITY)
    frame = np.empty((0, 2 * n + 1))
    if n < m:
        others += itertools.combinations_with_replacement(vocabulary.of(Family.VELOCITY), 2)
        frame = mixing.frame_for(scales.centre, scales.span, scales.speed)
    factors = factor_table(vocabulary.singles(Family.ACCELERATION) + others)
    sizes = vocabulary.sizes[factors].prod(axis=1)
    values = (samples.terms(vocabulary.variables, factors) * weights).T / sizes
    projection = _least_squares(values[:, n:], 0.0)

    def remainder(rows: Array) -> Array:
        return rows - values[:, n:] @ (projection @ rows)

    acceleration = remainder(values[:, :n])
    features = samples.features(frame) if n < m else np.empty((len(samples), 0))

    @functools.cache
    def actuator(*resolutions: float) -> Actuator:
        delay, lag, release = (scales.resolution * count for count in resolutions)
        commands, transients = samples.commands(delay, lag, release), samples.transients(delay, lag)
        varied = (features[:, :, None] * commands[:, None]).reshape(len(samples), -1)
        design = remainder(np.hstack([commands, varied, transients]) * weights[:, None])
        ridge = np.zeros(design.shape[1])
        if n < m:
            power = np.square(commands).mean(axis=0)
            shares = np.append(SETTINGS.mixing_prior, np.full(len(frame), SETTINGS.slope_prior))
            ridge[: m * len(shares)] = np.outer(shares, power).ravel()
        fitted = _least_squares(design, ridge) @ acceleration
        left = np.square(acceleration - design @ fitted).sum(axis=0)
        misfit = np.mean((left + 1e-300) / (np.square(acceleration).sum(axis=0) + 1e-300))
        gains = (fitted[: m * (1 + len(frame))] * sizes[:n]).reshape(-1, m, n).swapaxes(1, 2)
        return Actuator(delay, lag, release, gains[0], gains[1:], frame, float(misfit))

    def best_of(timings: Iterable[tuple[float, ...]]) -> tuple[float, ...]:
        allowed = (timing for timing in timings if min(timing) >= 0 and timing[1] <= _LONGEST_LAG)
        return min(allowed, key=lambda timing: actuator(*timing).misfit)

    best = best_of((delay, 0, 0) for delay in _DELAYS)
    for stride in 2, 1, 0.5:
        for _ in range(12):
            found = best_of((*best[:2], release) for release in _RELEASES) if n < m else best
            delay, lag, release = found
            found = best_of((delay + stride * i, lag + stride * j, release) for i, j in _MOVES)
            if found == best:
                break
            best = found
    prompt, slow = actuator(0, 0, 0), actuator(*best)
    if slow.misfit > _CLEAR_GAIN * prompt.misfit:
        return [prompt]
    return [slow] if n < m else [prompt, slow]


def _least_squares(design: Array, ridge: Array | float) -> Array:
    gram = design.T @ design
    return np.linalg.solve(gram + np.diag(ridge + 1e-10 * np.diag(gram) + 1e-200), design.T)
