"""The most probable parameters, given the equations of a log and the prior."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy import linalg

from gar._checks import Array
from gar.plants.rigid.identification.prior import Prior

_ROUNDS = 3  # of weighing the equations by how well the last fit met them
_OUTLIER = 3.0  # standard deviations, beyond which an error counts only linearly (Huber)
_FINEST = 1e-3  # of a torque's spread: filtering and differencing err by about this much
_BARRIERS = (1.0, 0.1, 0.01, 1e-3, 0.0)  # the least weight of the prior, on the way to its own
_NEWTON_STEPS = 60


class Fit(NamedTuple):
    parameters: Array
    information: Array  # R, for which R' R is the inverse of the log's own covariance of them


def fit(columns: Array, torques: Array, priors: Sequence[Prior]) -> Fit:
    """For (rows, n, parameters) columns and (rows, n) torques, in the order of time.

    The first prior, the loosest, serves while the errors are sized. The likeliest then decides.
    """
    size = np.sqrt(np.mean(torques**2, axis=0))
    floor = _FINEST * (torques.std(axis=0) + 0.01 * size.max()) + 1e-12
    weights = np.broadcast_to(1 / (0.05 * size + floor), torques.shape)

    def reduced() -> tuple[Array, Array]:
        both = np.concatenate([columns, torques[..., None]], axis=2) * weights[..., None]
        both = _triangular(both.reshape(-1, both.shape[2]))
        return both[:, :-1], both[:, -1]

    for _ in range(_ROUNDS):
        errors = columns @ _minimum(*reduced(), priors[0])[0] - torques
        deviation = np.hypot(_robust_deviation(errors), floor)
        trust = _OUTLIER / np.maximum(np.abs(errors) / deviation, _OUTLIER)
        weights = np.sqrt(trust / _correlation_length(trust * errors)) / deviation
    matrix, target = reduced()
    parameters, _ = min((_minimum(matrix, target, x) for x in priors), key=lambda found: found[1])
    return Fit(parameters, matrix)


def _triangular(matrix: Array) -> Array:
    return np.asarray(np.linalg.qr(matrix, mode="r"))


def _robust_deviation(errors: Array) -> Array:
    """From the 90th percentile, since a log may rest, with no error, for most of its length."""
    return np.quantile(np.abs(errors), 0.9, axis=0) / 1.645


def _correlation_length(errors: Array) -> Array:
    """How many rows count as one. A model's own errors last, and so tell less than noise would."""
    spectrum = np.abs(np.fft.rfft(errors, 2 * len(errors), axis=0)) ** 2
    covariance = np.fft.irfft(spectrum, axis=0)[: len(errors)]
    lasting = np.logical_and.accumulate(covariance > 0, axis=0)
    return np.maximum(2 * (covariance * lasting).sum(axis=0) / (covariance[0] + 1e-300) - 1, 1)


def _minimum(matrix: Array, target: Array, prior: Prior) -> tuple[Array, float]:
    """Of half the squared error plus the penalty, by Newton's method along the central path.

    Also returns minus the log of the prior's evidence, by Laplace's approximation.
    """
    unknowns = prior.scales * prior.weights(_BARRIERS[0])
    for least in _BARRIERS:

        def cost(x: Array, least: float = least) -> float:
            return prior.penalty(x, least) + np.sum((matrix @ prior.merged(x) - target) ** 2) / 2

        for _ in range(_NEWTON_STEPS):
            slope, root = prior.slope_and_root(unknowns, least)
            scaled = matrix @ prior.merged(root.T).T
            slope = slope @ root + (matrix @ prior.merged(unknowns) - target) @ scaled
            upper = _triangular(np.vstack([scaled, np.eye(len(root))]))
            step = -linalg.cho_solve((upper, False), slope)
            gain, step, now, share = -slope @ step, root @ step, cost(unknowns), 1.0
            if gain < 1e-3 * max(least, 1e-4):
                break
            # Stopping well short of the edge keeps the next steps long.
            while share > 1e-9 and not (
                cost(unknowns + share * step) < now - 0.1 * share * gain
                and np.isfinite(prior.penalty(unknowns + 1.2 * share * step, least))
            ):
                share *= 0.6
            if share <= 1e-9:
                break
            unknowns = unknowns + share * step
    surprise = cost(unknowns) - prior.penalty(prior.scales * prior.weights(), 0.0)
    return prior.merged(unknowns), surprise + np.log(np.abs(upper.diagonal())).sum()
