"""What the two estimators share: input checks, scaling, the graphs and prediction."""

import warnings
from numbers import Integral, Real

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy import linalg
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.exceptions import ConvergenceWarning
from sklearn.metrics import accuracy_score
from sklearn.utils.validation import check_is_fitted, check_scalar, validate_data

from gar.multitask._graph import Graph
from gar.multitask._labels import encode_labels, split_labels
from gar.multitask._likelihood import Likelihood, TaskEvidence
from gar.multitask._posterior import maximize
from gar.multitask._prior import Prior
from gar.multitask._transduction import Transduction

PAPER_SETTINGS = {
    "n_neighbors": 30,
    "bandwidth": "nearest",
    "weight_scale": 1.0,
    "intercept_scale": 1.0,
}


class WalkClassifier(ClassifierMixin, BaseEstimator):
    """A logistic classifier for each task, fitted to the neighbourhoods of its labelled rows."""

    def __init__(
        self,
        *,
        n_neighbors: int = 10,
        n_steps: int | str = 1,
        bandwidth: float | str = "auto",
        weight_scale: float = 1.0,
        intercept_scale: float = 2.0,
        standardize: bool = True,
        tol: float = 1e-5,
        max_iter: int = 2000,
    ) -> None:
        self.n_neighbors = n_neighbors
        self.n_steps = n_steps
        self.bandwidth = bandwidth
        self.weight_scale = weight_scale
        self.intercept_scale = intercept_scale
        self.standardize = standardize
        self.tol = tol
        self.max_iter = max_iter

    _transduction: Transduction

    @property
    def label_distributions_(self) -> NDArray:
        """Class probabilities of the training rows, (rows, classes), computed on first use."""
        check_is_fitted(self)
        return self._transduction.distributions

    @property
    def transduction_(self) -> NDArray:
        """The most probable class of each training row, computed on first use."""
        distributions = self.label_distributions_
        return self.classes_[distributions.argmax(axis=1)]

    def __dir__(self) -> list[str]:
        # scikit-learn reads every listed attribute to show a model in a notebook, which would
        # start the transduction.
        lazy = ("label_distributions_", "transduction_")
        return [name for name in object.__dir__(self) if name not in lazy]

    def _check_parameters(self) -> None:
        check_scalar(self.n_neighbors, "n_neighbors", Integral, min_val=1)
        check_scalar(self.max_iter, "max_iter", Integral, min_val=1)
        check_scalar(self.standardize, "standardize", (bool, np.bool_))
        if self.n_steps != "half" and not (
            isinstance(self.n_steps, Integral) and int(self.n_steps) >= 0
        ):
            raise ValueError(f"n_steps must be an integer >= 0 or 'half', got {self.n_steps!r}.")
        if isinstance(self.bandwidth, str):
            self._check_choice("bandwidth", ("auto", "nearest"))
        else:
            self._check_positive("bandwidth")
        self._check_positive("weight_scale", "intercept_scale", "tol")

    def _check_choice(self, name: str, choices: tuple[str, ...]) -> None:
        if getattr(self, name) not in choices:
            raise ValueError(f"{name} must be one of {choices}, got {getattr(self, name)!r}.")

    def _check_positive(self, *names: str) -> None:
        for name in names:
            value = getattr(self, name)
            if not (isinstance(value, Real) and 0 < float(value) < np.inf):
                raise ValueError(f"{name} must be a positive, finite number, got {value!r}.")

    def _prepare(self, X: ArrayLike, y: ArrayLike) -> tuple[NDArray, NDArray]:
        """Return a scaled copy of the training rows, and their label codes."""
        self._check_parameters()
        rows = validate_data(self, X, dtype=np.float64, order="C", copy=True)
        self.classes_, codes = encode_labels(y, len(rows))
        self._center, self._spread = np.zeros(rows.shape[1]), np.ones(rows.shape[1])
        if self.standardize:
            self._center = rows.mean(axis=0)
            rows -= self._center
            # BLAS's norm survives values whose squares would overflow.
            self._spread = np.array([linalg.norm(column) for column in rows.T]) / np.sqrt(len(rows))
            # A constant feature's spread is rounding error, which must not be magnified.
            rounding = len(rows) * np.finfo(float).eps * np.abs(self._center)
            self._spread[self._spread <= rounding] = np.inf
            rows /= self._spread
        return rows, codes

    def _graph(self, X: NDArray) -> Graph:
        n_steps = len(X) // 2 if self.n_steps == "half" else int(self.n_steps)
        bandwidth = self.bandwidth
        if bandwidth == "auto":
            # One cautious step harms little where there is no manifold; a long walk must travel.
            bandwidth = min(np.sqrt(n_steps) / 3, 1.0)
        return Graph(X, self.n_neighbors, bandwidth, n_steps)

    def _likelihood(self, graphs: list[Graph], codes: list[NDArray]) -> Likelihood:
        evidence = list(map(TaskEvidence.gather, graphs, codes))
        return Likelihood(evidence, len(self.classes_))

    def _prior_scales(self) -> NDArray:
        return np.append(np.full(self.n_features_in_, self.weight_scale), self.intercept_scale)

    def _maximize(self, likelihood: Likelihood, prior: Prior) -> NDArray:
        estimate = maximize(likelihood, prior, tol=self.tol, max_iter=self.max_iter)
        if not estimate.converged:
            warnings.warn(
                f"The fit stopped at max_iter={self.max_iter} before it converged: "
                "raise max_iter or tol.",
                ConvergenceWarning,
                stacklevel=3,
            )
        self.n_iter_ = estimate.n_iter
        return estimate.theta

    def _in_original_units(self, theta: NDArray) -> tuple[NDArray, NDArray]:
        """Return weights, (..., outputs, features), and intercepts for unscaled rows."""
        weights = np.swapaxes(theta[..., :-1, :], -1, -2) / self._spread
        return weights, theta[..., -1, :] - weights @ self._center

    def _scaled(self, X: ArrayLike) -> NDArray:
        check_is_fitted(self)
        rows = validate_data(self, X, dtype=np.float64, reset=False)
        return (rows - self._center) / self._spread

    @staticmethod
    def _accuracy(y: ArrayLike, predicted: NDArray, sample_weight: ArrayLike | None) -> float:
        labelled, labels = split_labels(y, len(predicted))
        weights = None if sample_weight is None else np.asarray(sample_weight)[labelled]
        return float(accuracy_score(labels, predicted[labelled], sample_weight=weights))
