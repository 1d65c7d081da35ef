"""Bayesian ridge regression, with a prior variance for each family of terms.

The variances follow the evidence (MacKay 1992): a family's becomes the mean square of its weights,
over the number of them that the data determine. Terms and targets must be of order one.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from gar._checks import Array
from gar.models import settings
from gar.models.terms import Family

_PRIORS = np.full(len(Family), 0.03)
_PRIORS[: Family.TRAVEL] = 1.0
_PRIORS[Family.POSTURE] = 1.0
_PRIORS[[Family.CONSTANT, Family.TRANSIENT]] = 10.0
_FIRST_NOISE = 0.1**2
_LEAST_NOISE = 1e-10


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
    prune: bool = False,
) -> Posterior:
    """Fit (rows, n) targets on an (F, rows) design, each row worth `share` of an independent sample."""
    count, n = design.shape[0], targets.shape[1]
    gram, moment = design @ design.T * share, design @ targets * share
    totals = np.square(targets).sum(axis=0) * share
    fit = Posterior(
        np.zeros((count, n)),
        np.zeros((count, settings.DRAWS, n)),
        np.tile(_PRIORS, (n, 1)) if start is None else start.variances.copy(),
        np.full(n, _FIRST_NOISE) if start is None else start.noise.copy(),
    )
    strength = settings.PRIOR_STRENGTH * min(1, 10 / independent)
    rng = np.random.default_rng(0)
    for j in range(n):
        terms = np.flatnonzero(families[:, j] >= 0)
        kinds, own, pull = families[terms, j], gram[np.ix_(terms, terms)], moment[terms, j]
        for _ in range(settings.EVIDENCE_UPDATES):
            ridge = fit.noise[j] / fit.variances[j, kinds]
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
            kept = _worth_keeping(
                inverse, weights, kinds, 0.02 * left + settings.EXPLAINED**2 * totals[j] / 4
            )
            precision = precision[np.ix_(kept, kept)]
            inverse = np.linalg.inv(precision)
        fit.weights[terms[kept], j] = inverse @ pull[kept]
        normal = np.linalg.cholesky(precision) @ rng.standard_normal((kept.sum(), settings.DRAWS))
        fit.draws[terms[kept], :, j] = np.sqrt(fit.noise[j]) * inverse @ normal
    return fit


def _worth_keeping(inverse: Array, weights: Array, kinds: Array, least_loss: float) -> Array:
    """Drop, in turn, the families that add less than `least_loss` to the squared error."""
    kept = np.ones(len(weights), bool)
    for family in (*range(Family.TRAVEL, Family.POSTURE), Family.POSITION, Family.CONSTANT):
        members = np.flatnonzero(kinds == family)
        block = np.linalg.inv(inverse[np.ix_(members, members)])
        if weights[members] @ block @ weights[members] < least_loss:
            shares = block @ inverse[members]
            weights = weights - weights[members] @ shares
            inverse = inverse - inverse[:, members] @ shares
            kept[members] = False
    return kept
