"""What the two estimators share: input checks, scaling, the graphs and transduction."""

import warnings
from numbers import Integral, Real
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.exceptions import ConvergenceWarning
from sklearn.metrics import accuracy_score
from sklearn.utils import Tags
from sklearn.utils.validation import (
    _check_sample_weight,
    check_is_fitted,
    check_scalar,
    validate_data,
)

from gar.multitask._columns import Columns, Encoder
from gar.multitask._graph import Graph
from gar.multitask._labels import (
    UNLABELLED,
    encode_labels,
    refuse_a_lost_class,
    rows_by_task,
    split_labels,
    unlabelled_mark,
)
from gar.multitask._problem import Model, Problem, transduce

PAPER_SETTINGS = {
    "n_neighbors": 30,
    "bandwidth": "nearest",
    "weight_scale": 1.0,
    "intercept_scale": 1.0,
}


class WalkClassifier(ClassifierMixin, BaseEstimator):
    """A classifier for each task, fitted to the neighbourhoods of its labelled rows."""

    unlabelled: Any
    n_neighbors: int
    n_steps: int | str
    bandwidth: float | str
    weight_scale: float
    intercept_scale: float
    standardize: bool
    tol: float
    max_iter: int
    _distributions: NDArray | None

    @property
    def label_distributions_(self) -> NDArray:
        """Class probabilities of the training rows, (rows, classes), computed on first use."""
        check_is_fitted(self, "_model")
        if self._distributions is None:
            self._distributions = transduce(self._problem, self._model)
        return self._distributions

    @property
    def transduction_(self) -> NDArray:
        """The most probable class of each training row, computed on first use."""
        return self._most_probable(self.label_distributions_)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        return tags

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

    def _columns(self, X: ArrayLike, *, reset: bool) -> Columns:
        if reset:
            self._check_parameters()
            self.__dict__.pop("_model", None)  # a failed refit must not leave half of each fit
        else:
            check_is_fitted(self, "_model")
        columns = Columns(X)
        validate_data(self, columns.source, reset=reset, skip_check_array=True)
        return columns

    def _prepare(
        self,
        columns: Columns,
        features: list[int],
        y: ArrayLike,
        tasks: NDArray,
        sample_weight: ArrayLike | None,
        standardize: bool,
    ) -> Problem:
        self._encoder = Encoder()
        X = self._encoder.fit_transform(columns, features, standardize)
        self.encoded_features_ = np.array(self._encoder.names, dtype=object)
        self.unlabelled_ = unlabelled_mark(y, len(X), self.unlabelled)
        self.classes_, codes = encode_labels(y, len(X), self.unlabelled_)
        if self.unlabelled == "auto" and self.unlabelled_ == -1:
            refuse_a_lost_class(X, y, self.classes_, tasks)
        weights = _check_sample_weight(
            sample_weight, X, dtype=np.float64, copy=True, ensure_non_negative=True
        )
        codes[weights == 0] = UNLABELLED
        kept = np.unique(codes[codes != UNLABELLED])
        if len(kept) < 2:
            raise ValueError("sample_weight is zero for every label of all but one class, or all.")
        self.classes_ = self.classes_[kept]
        codes = np.where(codes == UNLABELLED, UNLABELLED, np.searchsorted(kept, codes))
        task_rows = rows_by_task(tasks, tasks.max() + 1)
        graphs = [self._graph(X if len(task_rows) == 1 else X[rows]) for rows in task_rows]
        return Problem(X, codes, weights, tasks, len(kept), task_rows, graphs)

    def _graph(self, X: NDArray) -> Graph:
        n_steps = len(X) // 2 if self.n_steps == "half" else int(self.n_steps)
        bandwidth = self.bandwidth
        if bandwidth == "auto":
            # One cautious step harms little where there is no manifold; a long walk must travel.
            bandwidth = min(np.sqrt(n_steps) / 3, 1.0)
        return Graph(X, self.n_neighbors, bandwidth, n_steps)

    def _prior_scales(self, problem: Problem) -> NDArray:
        return np.append(np.full(problem.X.shape[1], self.weight_scale), self.intercept_scale)

    def _adopt(self, problem: Problem, model: Model) -> tuple[NDArray, NDArray]:
        """Keep a fit. Return its weights, (tasks, outputs, features), and intercepts, unscaled."""
        if not model.converged:
            warnings.warn(
                f"The fit stopped at max_iter={self.max_iter} before it converged: raise max_iter.",
                ConvergenceWarning,
                stacklevel=3,
            )
        self._problem, self._model, self.n_iter_ = problem, model, model.n_iter
        self._distributions = None
        weights = np.swapaxes(model.theta[:, :-1], 1, 2) / self._encoder.spread
        return weights, model.theta[:, -1] - weights @ self._encoder.center

    def _most_probable(self, probabilities: NDArray) -> NDArray:
        return self.classes_[probabilities.argmax(axis=1)]

    @staticmethod
    def _decisions(probabilities: NDArray) -> NDArray:
        logs = np.log(np.maximum(probabilities, np.finfo(float).tiny))
        return logs[:, 1] - logs[:, 0] if logs.shape[1] == 2 else logs

    def _accuracy(self, y: ArrayLike, predicted: NDArray, sample_weight: ArrayLike | None) -> float:
        labelled, labels = split_labels(y, len(predicted), self.unlabelled_)
        weights = None if sample_weight is None else np.asarray(sample_weight)[labelled]
        return float(accuracy_score(labels, predicted[labelled], sample_weight=weights))
