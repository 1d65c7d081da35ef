"""Bayesian logistic regression with shared and per-task weights, by expectation propagation.

A row's log-odds are ``f = shared . w + own . u[task]``, with normal priors on w and on each u.
Each label's likelihood is replaced by a normal "site" in f, chosen so that the posterior's mean
and variance are right (Rasmussen and Williams, Gaussian Processes for Machine Learning, 3.6).
The tasks are eliminated block by block, so a pass is linear in the labels and in the tasks.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy import linalg, sparse
from scipy.special import logit, ndtr
from sklearn.utils import gen_batches

BATCH_ROWS = 4096

# The logistic function as a mixture of normal distribution functions, good to 5e-5. Its
# integrals against a normal then have closed forms.
_MIXTURE_WEIGHTS = np.array([0.252201578098282, 0.585225059235736, 0.162573362665982])
_MIXTURE_SLOPES = np.array([0.907930837449693, 0.577787276140136, 0.364037729479770])
_DAMPING = 0.8  # all sites move at once, which overshoots at a full step


class Design(NamedTuple):
    """Each row's shared features, own features and task code."""

    shared: NDArray
    own: NDArray
    tasks: NDArray

    def spread(self, n_tasks: int) -> sparse.csr_array:
        """Return `own` with a block of columns for each task."""
        n_rows, width = self.own.shape
        columns = self.tasks[:, None] * width + np.arange(width)
        return sparse.csr_array(
            (self.own.ravel(), columns.ravel(), np.arange(n_rows + 1) * width),
            shape=(n_rows, n_tasks * width),
        )


@dataclass(frozen=True)
class Posterior:
    """``w ~ N(shared_mean, root' root)``, and ``u ~ N(own_mean - coupling dw, own_covariance)``.

    dw is w less its mean. The last three fields have a leading axis of tasks.
    """

    shared_mean: NDArray
    root: NDArray
    own_mean: NDArray
    coupling: NDArray
    own_covariance: NDArray

    def log_odds(self, design: Design) -> tuple[NDArray, NDArray]:
        """Return the mean and variance of each row's log-odds."""
        n_tasks, width, n_shared = self.coupling.shape
        mean, variance = np.empty((2, len(design.tasks)))
        for rows in gen_batches(len(mean), BATCH_ROWS):
            part = Design(*(field[rows] for field in design))
            own = part.spread(n_tasks)
            mean[rows] = part.shared @ self.shared_mean + own @ self.own_mean.ravel()
            free = (part.shared - own @ self.coupling.reshape(-1, n_shared)) @ self.root.T
            local = own @ self.own_covariance.reshape(-1, width)
            variance[rows] = np.einsum("ij,ij->i", free, free) + (local * part.own).sum(axis=1)
        return mean, variance

    def summed_own_covariance(self) -> NDArray:
        """Return the sum over the tasks of the covariance of u, with w unknown too."""
        via_shared = self.coupling.reshape(-1, len(self.root)) @ self.root.T
        via_shared = via_shared.reshape(self.coupling.shape)
        return (self.own_covariance + via_shared @ via_shared.transpose(0, 2, 1)).sum(axis=0)


class Sites:
    """The labels' normal factors ``exp(shift f - precision f^2 / 2)``.

    A label of weight k counts as k copies of its site.
    """

    def __init__(self, design: Design, positive: NDArray, weights: NDArray, n_tasks: int) -> None:
        self.design, self.weights, self.n_tasks = design, weights, n_tasks
        self.signs = np.where(positive, 1.0, -1.0)
        self._own_transposed = design.spread(n_tasks).T.tocsr()
        # Start from the likelihood's expansion about the base rate.
        rate = (weights @ positive + 1) / (weights.sum() + 2)
        self.precision = np.full(len(weights), rate * (1 - rate))
        self.shift = positive - rate + self.precision * logit(rate)

    def posterior(self, shared_variances: NDArray, own_covariance: NDArray) -> Posterior:
        """Combine the sites with the priors ``N(0, diag(shared_variances))`` and ``N(0, own)``."""
        shared, own, _ = self.design
        precision, shift = self.weights * self.precision, self.weights * self.shift
        blocks = (self.n_tasks, own.shape[1], -1)
        weighted = self._own_transposed.copy()
        weighted.data *= precision[weighted.indices]
        local = np.linalg.inv(np.linalg.inv(own_covariance) + (weighted @ own).reshape(blocks))
        cross = weighted @ shared
        coupling = local @ cross.reshape(blocks)
        own_alone = local @ (self._own_transposed @ shift).reshape(blocks)

        schur = np.diag(1 / shared_variances) - cross.T @ coupling.reshape(cross.shape)
        for rows in gen_batches(len(shared), BATCH_ROWS):
            scaled = shared[rows] * np.sqrt(precision[rows, None])
            schur += scaled.T @ scaled
        root = linalg.lapack.dtrtri(linalg.cholesky(schur, lower=True), lower=True)[0]
        mean = root.T @ (root @ (shift @ shared - own_alone.ravel() @ cross))
        return Posterior(mean, root, own_alone[..., 0] - coupling @ mean, coupling, local)

    def without(self, mean: NDArray, variance: NDArray, copies: NDArray) -> tuple[NDArray, NDArray]:
        """Return the moments of each row's log-odds with `copies` of its own site taken out."""
        variance = variance / np.maximum(1 - copies * self.precision * variance, 1e-9)
        return mean + variance * copies * (self.precision * mean - self.shift), variance

    def update(self, mean: NDArray, variance: NDArray) -> None:
        """Move each site toward the one that matches its label's exact likelihood."""
        mean, variance = self.without(mean, variance, np.minimum(self.weights, 1))
        slopes = _flattened_slopes(variance)
        z = np.maximum((self.signs * mean)[:, None] * slopes, -30)  # ndtr underflows at -38
        evidence = ndtr(z) @ _MIXTURE_WEIGHTS
        density = np.exp(-0.5 * z**2) * slopes / np.sqrt(2 * np.pi)
        # The first and (negated) second derivative of the log evidence in the signed mean.
        gradient = density @ _MIXTURE_WEIGHTS / evidence
        curvature = gradient**2 + (density * slopes * z) @ _MIXTURE_WEIGHTS / evidence
        curvature = np.maximum(curvature, 0)
        remaining = np.maximum(1 - curvature * variance, 1e-9)
        self.precision += _DAMPING * (curvature / remaining - self.precision)
        shift = (self.signs * gradient + mean * curvature) / remaining
        self.shift += _DAMPING * (shift - self.shift)


def expected_probability(mean: NDArray, variance: NDArray) -> NDArray:
    """Return the mean of the logistic function over normal log-odds."""
    return ndtr(mean[:, None] * _flattened_slopes(variance)) @ _MIXTURE_WEIGHTS


def _flattened_slopes(variance: NDArray) -> NDArray:
    return _MIXTURE_SLOPES / np.sqrt(1 + variance[:, None] * _MIXTURE_SLOPES**2)
