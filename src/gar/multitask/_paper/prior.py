"""Priors over the tasks' parameters. Each gives its negative log-density and gradient."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from gar.multitask._paper.links import Links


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
    ``alpha N(theta_m; 0, scales^2) + sum_l w_ml N(theta_m; theta_l, eta^2)``, summed over its
    links. Unit links to the earlier tasks give the paper's ordered prior (its equation 5), and
    to all other tasks its order-free prior (equation 6).

    Tasks that explain each other escape the base, and can drift together without bound when their
    labels are separable. `shrinkage` times the base's own loss holds them back.
    """

    scales: NDArray
    links: Links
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
        gaps = flat.take(self.links.partners, axis=0)
        gaps -= flat[:, None]
        near = self._log_weights - 0.5 / self.eta**2 * np.einsum("mld,mld->ml", gaps, gaps)
        peak = np.maximum(base, near.max(axis=1))
        base, near = np.exp(base - peak), np.exp(near - peak[:, None])
        total = base + near.sum(axis=1)
        near /= total[:, None]

        # Each link pulls both of its ends, in proportion to its share of the density.
        pulls = self._link_ends @ (gaps * near[..., None]).reshape(-1, flat.shape[1])
        gradient = (base / total + self.shrinkage)[:, None] * to_zero + pulls / self.eta**2
        loss = self.shrinkage * base_losses.sum() - (peak + np.log(total)).sum()
        return float(loss), gradient.reshape(theta.shape)

    @cached_property
    def _log_weights(self) -> NDArray:
        with np.errstate(divide="ignore"):
            return np.log(self.links.weights)

    @cached_property
    def _link_ends(self) -> sparse.csc_array:
        """The (tasks, links) incidence matrix: -1 where a link starts, +1 at the partner."""
        partners = self.links.partners
        ends = np.stack([np.indices(partners.shape)[0], partners], axis=-1).ravel()
        signs = np.tile([-1.0, 1.0], partners.size)
        columns = np.arange(0, len(ends) + 1, 2)
        return sparse.csc_array((signs, ends, columns), shape=(len(partners), partners.size))


Prior = IndependentPrior | SharingPrior
