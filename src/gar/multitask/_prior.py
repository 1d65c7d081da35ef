"""Priors over the tasks' parameters. Each gives its negative log-density and gradient."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray


@dataclass(frozen=True)
class IndependentPrior:
    """A zero-mean normal for each task; `scales` holds the SD of each feature's weight."""

    scales: NDArray

    def loss_and_gradient(self, theta: NDArray) -> tuple[float, NDArray]:
        gradient = theta / self.scales[:, None] ** 2
        return 0.5 * float(np.vdot(theta, gradient)), gradient


@dataclass(frozen=True)
class SharingPrior:
    """The soft Dirichlet process: each task is drawn from the base or near another task.

    Up to a constant, task m has density
    ``alpha N(theta_m; 0, scales^2) + sum_l links[m, l] N(theta_m; theta_l, eta^2)``.
    A strictly lower triangle of ones in `links` gives the paper's ordered prior (its equation 5),
    and ones off the diagonal give its order-free prior (equation 6).

    Tasks that explain each other escape the base, and can drift together without bound when their
    labels are separable. `shrinkage` times the base's own loss holds them back.
    """

    scales: NDArray
    links: NDArray
    alpha: float
    eta: float
    shrinkage: float = 0.0

    def loss_and_gradient(self, theta: NDArray) -> tuple[float, NDArray]:
        flat = theta.reshape(len(theta), -1)
        scales = np.repeat(self.scales, theta.shape[2])
        to_zero = flat / scales**2
        base_losses = 0.5 * np.einsum("ij,ij->i", flat, to_zero)
        # Log-densities, both without the factor that normalises N(., eta^2).
        base = np.log(self.alpha) - np.log(scales / self.eta).sum() - base_losses
        near = squared_distances(flat)
        near *= -0.5 / self.eta**2
        near[self.links == 0] = -np.inf
        peak = np.maximum(base, near.max(axis=1))
        near -= peak[:, None]
        np.exp(np.maximum(near, -600.0, out=near), out=near)  # underflow is slow
        near *= self.links
        base = np.exp(base - peak)
        total = base + near.sum(axis=1)
        near /= total[:, None]

        attraction = (near.sum(axis=0) + near.sum(axis=1))[:, None] * flat
        attraction -= near @ flat + near.T @ flat
        gradient = (base / total + self.shrinkage)[:, None] * to_zero + attraction / self.eta**2
        loss = self.shrinkage * base_losses.sum() - (peak + np.log(total)).sum()
        return float(loss), gradient.reshape(theta.shape)


Prior = IndependentPrior | SharingPrior


def squared_distances(points: NDArray) -> NDArray:
    """Return the squared distance between each pair of rows."""
    # scikit-learn's version spends longer on validation than a whole step of the optimiser takes.
    squares = points @ points.T
    norms = squares.diagonal().copy()
    squares *= -2
    squares += norms
    squares += norms[:, None]
    return np.maximum(squares, 0, out=squares)
