"""Bayesian ridge regression, with a prior variance for each family of terms.

The variances follow the evidence (MacKay 1992): a family's becomes the mean square of its weights,
over the number of them that the data determine. Terms and targets must be of order one.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from gar._checks import Array
from gar.models.inverse.terms import Family
from gar.settings import SETTINGS

_PRIORS = np.full(len(Family), 0.03)
_PRIORS[: Family.TRAVEL] = 1.0
_PRIORS[Family.POSTURE] = 1.0
_PRIORS[[Family.CONSTANT, Family.TRANSIENT]] = 10.0
_EXPECTED = Family.POSTURE, Family.OTHER_ACCELERATION, Family.VELOCITY, Family.DIRECTION
_FIRST_NOISE = 0.1**2
_LEAST_NOISE = 1e-10

# From the posterior's covariance, weights and families, the squared error, and a loss that is
# always negligible, to the terms that stay.
Pruning = Callable[[Array, Array, Array, float, float], Array]


class Posterior(NamedTuple):
    weights: Array  # (F, n)
    draws: Array  # (F, draws, n)
    variances: Array  # (n, families)
    noise: Array  # (n,): the mean squared residual
    leftover: Array | float = 0.0  # what is put down to terms that the model leaves out


def regress(
    design: Array,
    targets: Array,
    families: Array,
    share: float,
    independent: float,
    start: Posterior | None = None,
    prune: Pruning | None = None,
) -> Posterior:
    """Fit (rows, n) targets on an (F, rows) design. A row is worth `share` of a sample."""
    count, n = design.shape[0], targets.shape[1]
    gram, moment = design @ design.T * share, design @ targets * share
    totals = np.square(targets).sum(axis=0) * share
    fit = Posterior(
        np.zeros((count, n)),
        np.zeros((count, SETTINGS.draws, n)),
        np.tile(_PRIORS, (n, 1)) if start is None else start.variances.copy(),
        np.full(n, _FIRST_NOISE) if start is None else start.noise.copy(),
    )
    strength = SETTINGS.prior_strength * min(1, 10 / independent)
    # On smooth movements a window is next to zero, so a fit would not mind its being huge.
    least_ridge = np.zeros(len(Family))
    least_ridge[[Family.NARROW, Family.WIDE]] = independent * SETTINGS.window_doubt**2
    ample = start is not None and independent > SETTINGS.ample_samples
    updates = 1 if ample else SETTINGS.evidence_updates
    rng = np.random.default_rng(0)
    for j in range(n):
        terms = np.flatnonzero(families[:, j] >= 0)
        kinds, own, pull = families[terms, j], gram[np.ix_(terms, terms)], moment[terms, j]
        for _ in range(updates):
            ridge = np.maximum(fit.noise[j] / fit.variances[j, kinds], least_ridge[kinds])
            precision = own + np.diag(ridge + 1e-13 * np.diag(own))
            inverse = np.linalg.inv(precision)
            weights = inverse @ pull
            determined = np.bincount(kinds, 1 - ridge * np.diag(inverse), len(Family)).clip(0)
            left = max(totals[j] - weights @ (2 * pull - own @ weights), 0)
            free = max(independent - determined.sum(), 0.25 * independent)
            fit.noise[j] = max(left / free, _LEAST_NOISE)
            power = np.bincount(kinds, weights**2, len(Family))
            fit.variances[j] = (power + strength * _PRIORS) / (determined + strength)
        kept = np.ones(len(terms), bool)
        if prune:
            kept = prune(inverse, weights, kinds, left, SETTINGS.explained**2 * totals[j] / 4)
            precision = precision[np.ix_(kept, kept)]
            inverse = np.linalg.inv(precision)
        fit.weights[terms[kept], j] = inverse @ pull[kept]
        normal = np.linalg.cholesky(precision) @ rng.standard_normal((kept.sum(), SETTINGS.draws))
        fit.draws[terms[kept], :, j] = np.sqrt(fit.noise[j]) * inverse @ normal
    return fit


def useful_families(
    inverse: Array, weights: Array, kinds: Array, left: float, floor: float
) -> Array:
    """Drop, in turn, the families that explain next to nothing."""
    kept = np.ones(len(weights), bool)
    for family in (*range(Family.TRAVEL, Family.POSTURE), Family.POSITION, Family.CONSTANT):
        members = np.flatnonzero(kinds == family)
        without = _without(inverse, weights, members)
        if without[2] < SETTINGS.family_gain * left + floor:
            (inverse, weights, _), kept[members] = without, False
    return kept


def few_terms(inverse: Array, weights: Array, kinds: Array, left: float, floor: float) -> Array:
    """Drop the weakest term until each that is left explains much. Few terms travel best."""
    kept = np.ones(len(weights), bool)
    prices = np.where(np.isin(kinds, _EXPECTED), 1, SETTINGS.unusual_price)
    while (rows := np.flatnonzero(kept & (kinds != Family.ACCELERATION))).size:
        gains = weights[rows] ** 2 / np.diag(inverse)[rows] / prices[rows]
        if gains.min() > SETTINGS.term_gain * left + floor:
            break
        weakest = rows[[gains.argmin()]]
        inverse, weights, loss = _without(inverse, weights, weakest)
        kept[weakest], left = False, left + loss
    return kept


def _without(inverse: Array, weights: Array, members: Array) -> tuple[Array, Array, float]:
    """The fit with these weights held at zero, and what that adds to the squared error."""
    block = np.linalg.inv(inverse[np.ix_(members, members)])
    shares = block @ inverse[members]
    loss = weights[members] @ block @ weights[members]
    return inverse - inverse[:, members] @ shares, weights - weights[members] @ shares, loss
