"""How commands reach the joints: their delay, their lag, and how they mix."""

from __future__ import annotations

import functools
from typing import NamedTuple

import numpy as np

from gar._checks import Array
from gar.models.samples import Samples
from gar.models.terms import Family, Vocabulary, factor_table

_MOVES = (0, 0), (1, 0), (0, 1), (-1, 0), (0, -1), (1, -1), (-1, 1)
_DELAYS = 0, 1, 2, 4, 6, 8, 11, 14, 18, 22, 27, 32  # resolutions at which the search may start
_LONGEST_LAG = 16
_CLEAR_GAIN = 0.8  # the share of the misfit that a delay or a lag may leave, to be believed


class Actuator(NamedTuple):
    delay: float  # s
    lag: float  # s
    mobility: Array  # (n, m): the acceleration that each command gives
    misfit: float  # the share of the accelerations that the commands leave unexplained


def candidates(samples: Samples, vocabulary: Vocabulary, weights: Array) -> list[Actuator]:
    """An actuator that acts at once, and a slower one if that clearly explains more.

    They come from a rough forward fit: of acceleration on commands, speeds and posture.
    """
    others = vocabulary.singles(Family.CONSTANT, Family.POSTURE, Family.POSITION, Family.VELOCITY)
    terms = vocabulary.singles(Family.ACCELERATION) + others
    factors = factor_table(terms)
    sizes = vocabulary.sizes[factors].prod(axis=1)
    values = (samples.terms(vocabulary.variables, factors) * weights).T / sizes
    n, unit = vocabulary.n, samples.scales.resolution
    projection = _least_squares(values[:, n:])

    def remainder(rows: Array) -> Array:
        return rows - values[:, n:] @ (projection @ rows)

    acceleration = remainder(values[:, :n])

    @functools.cache
    def actuator(steps: tuple[float, float]) -> Actuator:
        timing = steps[0] * unit, steps[1] * unit
        commands = samples.commands(*timing)
        design = remainder(np.hstack([commands, samples.transients(*timing)]) * weights[:, None])
        mobility = _least_squares(design) @ acceleration
        left = np.square(acceleration - design @ mobility).sum(axis=0)
        misfit = np.mean((left + 1e-300) / (np.square(acceleration).sum(axis=0) + 1e-300))
        return Actuator(
            steps[0] * unit,
            steps[1] * unit,
            (mobility[: commands.shape[1]] * sizes[:n]).T,
            float(misfit),
        )

    def misfit(steps: tuple[float, float]) -> float:
        return actuator(steps).misfit

    best = min(((float(delay), 0.0) for delay in _DELAYS), key=misfit)
    for stride in 2, 1, 0.5:
        for _ in range(12):
            moves = [(best[0] + stride * i, best[1] + stride * j) for i, j in _MOVES]
            found = min((m for m in moves if min(m) >= 0 and m[1] <= _LONGEST_LAG), key=misfit)
            if found == best:
                break
            best = found
    prompt = actuator((0.0, 0.0))
    return [prompt, actuator(best)] if misfit(best) < _CLEAR_GAIN * prompt.misfit else [prompt]


def _least_squares(design: Array) -> Array:
    gram = design.T @ design
    return np.linalg.solve(gram + np.diag(1e-10 * np.diag(gram) + 1e-200), design.T)
