"""Maximum a posteriori estimation, and the choice of a prior by cross-validation."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.optimize import minimize

from gar.multitask._likelihood import Likelihood
from gar.multitask._prior import Prior, SharingPrior

_N_FOLDS = 3
_ENOUGH_HELD_OUT = 2000
_ROUGH_TOLERANCE = 1e-3


class Estimate(NamedTuple):
    theta: NDArray
    n_iter: int
    converged: bool


def maximize(
    likelihood: Likelihood,
    prior: Prior,
    *,
    tol: float,
    max_iter: int,
    weights: NDArray | None = None,
) -> Estimate:
    """Run L-BFGS until the gradient per label of a task is below `tol`."""
    start = np.zeros(likelihood.shape)
    if isinstance(prior, SharingPrior) and prior.start_eta is not None:
        looser = replace(prior, eta=prior.start_eta, start_eta=None)
        start = maximize(
            likelihood, looser, tol=_ROUGH_TOLERANCE, max_iter=max_iter, weights=weights
        ).theta
    label_weights = np.ones(len(likelihood.labels)) if weights is None else weights
    labels_per_task = len(label_weights) / likelihood.shape[0]

    def objective(flat: NDArray) -> tuple[float, NDArray]:
        theta = flat.reshape(likelihood.shape)
        loss, gradient = likelihood.loss_and_gradient(theta, label_weights)
        penalty, pull = prior.loss_and_gradient(theta)
        return (loss + penalty) / labels_per_task, (gradient + pull).ravel() / labels_per_task

    result = minimize(
        objective,
        start.ravel(),
        jac=True,
        method="L-BFGS-B",
        options={"gtol": tol, "ftol": 1e-14, "maxiter": max_iter, "maxls": 50},
    )
    return Estimate(result.x.reshape(likelihood.shape), result.nit, result.status != 1)


def cross_validate(
    likelihood: Likelihood, priors: Sequence[Prior], *, max_iter: int, rng: np.random.RandomState
) -> NDArray:
    """Return the held-out log-loss of labels under each prior, as (priors, labels).

    When labels are plentiful, one or two folds tell the priors apart, and the rest are skipped.
    """
    n_labels = len(likelihood.labels)
    # Dealing the labels out in turn spreads every task and class evenly over the folds.
    order = np.lexsort((rng.permutation(n_labels), likelihood.labels, likelihood.task_of_label))
    folds = np.argsort(order) % _N_FOLDS
    losses = np.empty((len(priors), n_labels))
    n_folds = min(_N_FOLDS, -(-_ENOUGH_HELD_OUT * _N_FOLDS // n_labels))
    for fold in range(n_folds):
        held_out = folds == fold
        for loss, prior in zip(losses, priors, strict=True):
            estimate = maximize(
                likelihood, prior, tol=_ROUGH_TOLERANCE, max_iter=max_iter, weights=1.0 - held_out
            )
            loss[held_out] = likelihood.label_losses(estimate.theta)[held_out]
    return losses[:, folds < n_folds]


def first_unless_beaten(losses: NDArray) -> int:
    """Return the row of least loss, or row 0 if that is within a standard error of it."""
    best = int(losses.sum(axis=1).argmin())
    excess = losses[0] - losses[best]
    return best if excess.mean() > excess.std() / np.sqrt(len(excess)) else 0
