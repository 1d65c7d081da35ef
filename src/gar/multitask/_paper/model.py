"""Maximum a posteriori estimation of each task's logistic model."""

import numpy as np
from numpy.typing import NDArray
from scipy.optimize import minimize

from gar.multitask._labels import UNLABELLED, rows_by_task
from gar.multitask._paper.likelihood import Likelihood, TaskEvidence, from_logits
from gar.multitask._paper.links import ordered_links, symmetric_links
from gar.multitask._paper.prior import IndependentPrior, Prior, SharingPrior
from gar.multitask._problem import Problem


class PaperModel:
    """L-BFGS from zero, until the gradient per label of a task is below `tol`.

    `scales` holds the base prior's SD of each weight and of the intercept. The other arguments
    are those of `MultitaskClassifier`.
    """

    def __init__(
        self,
        problem: Problem,
        scales: NDArray,
        *,
        tol: float,
        max_iter: int,
        sharing: str = "none",
        eta: float = 1.0,
        alpha: float = 0.0,
        shrink: bool = False,
    ) -> None:
        codes = [problem.codes[rows] for rows in problem.task_rows]
        taught = np.flatnonzero([(own != UNLABELLED).any() for own in codes])
        evidence = [TaskEvidence.gather(problem.graphs[task], codes[task]) for task in taught]
        likelihood = Likelihood(evidence, problem.n_classes)
        prior: Prior = IndependentPrior(scales)
        if sharing == "pooled":
            likelihood, alpha = likelihood.pooled(), 0.0
        elif sharing != "none" and len(taught) > 1:
            links = (ordered_links if sharing == "ordered" else symmetric_links)(len(taught))
            prior = SharingPrior(scales, links, alpha, eta, shrink / len(taught))
        weights = problem.weights[problem.labelled]
        labels_per_task = weights.sum() / likelihood.shape[0]

        def objective(flat: NDArray) -> tuple[float, NDArray]:
            theta = flat.reshape(likelihood.shape)
            loss, gradient = likelihood.loss_and_gradient(theta, weights)
            penalty, pull = prior.loss_and_gradient(theta)
            return (loss + penalty) / labels_per_task, (gradient + pull).ravel() / labels_per_task

        result = minimize(
            objective,
            np.zeros(likelihood.shape).ravel(),
            jac=True,
            method="L-BFGS-B",
            options={"gtol": tol, "ftol": 1e-14, "maxiter": max_iter, "maxls": 50},
        )
        self.n_iter, self.converged = result.nit, result.status != 1
        fitted = result.x.reshape(likelihood.shape)
        # Without labels, a task's posterior is its prior, whose mean stands for it.
        self._with_unseen = np.tile(
            fitted.sum(axis=0) / (len(fitted) + alpha), (len(codes) + 1, 1, 1)
        )
        self._with_unseen[taught] = fitted
        self.theta = self._with_unseen[:-1]

    def probabilities(self, X: NDArray, tasks: NDArray) -> NDArray:
        logits = np.empty((len(X), self.theta.shape[2]))
        present, codes = np.unique(tasks, return_inverse=True)
        for task, rows in zip(present, rows_by_task(codes, len(present)), strict=True):
            logits[rows] = X[rows] @ self._with_unseen[task, :-1] + self._with_unseen[task, -1]
        return from_logits(logits)
