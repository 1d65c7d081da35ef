"""The semi-supervised classifier for one task."""

from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray

from gar.multitask._base import PAPER_SETTINGS, WalkClassifier
from gar.multitask._paper.model import PaperModel


class NeighborhoodClassifier(WalkClassifier):
    """Logistic regression in which a label also speaks for the rows around it.

    This is the parameterized neighborhood-based classifier (PNBC) of Liu, Liao and Carin (2007).
    A label's probability is the logistic model's, averaged over the rows where a random walk
    from the labelled row may end.

    Parameters
    ----------
    unlabelled : label, None or "auto"
        The label that marks an unlabelled row; None, NaN and "" always do. "auto" is -1, unless
        numeric labels also hold blanks or other negative numbers: then -1 is a class.
    n_neighbors : int
        How many of its nearest rows each row is joined to.
    n_steps : int or "half"
        Length of the walk. 0 gives plain logistic regression; "half" is half the number of rows.
    bandwidth : float, "auto" or "nearest"
        A row's step size, as a fraction of the distance to the farthest of its neighbours. "auto"
        is ``min(sqrt(n_steps) / 3, 1)``. "nearest" is the paper's rule: a third of the distance
        to the nearest row that is not a duplicate.
    weight_scale, intercept_scale : float
        Standard deviations of the normal prior on each weight and on the intercept.
    standardize : bool
        Give each feature zero mean and unit variance over all rows, labelled or not.
    tol : float
        The fit ends when no component of the gradient per label exceeds this.
    max_iter : int
        The most L-BFGS iterations.

    Attributes
    ----------
    classes_ : (classes,) array
    coef_, intercept_ : (outputs, features) and (outputs,) arrays
        The logistic model, in the units of `X`. Two classes have one output.
    label_distributions_, transduction_ : (rows, classes) and (rows,) arrays
        Probabilities and classes of the training rows, computed on first use.
    encoded_features_ : (features,) array
        The names of the features after text is one-hot encoded and gaps are marked.
    unlabelled_ : label or None
        What `unlabelled` came to.
    n_iter_ : int

    Examples
    --------
    >>> X = [[0.0], [0.1], [0.2], [1.0], [1.1], [1.2]]
    >>> NeighborhoodClassifier(n_neighbors=2).fit(X, [0, -1, -1, -1, -1, 1]).transduction_
    array([0, 0, 0, 1, 1, 1])
    """

    def __init__(
        self,
        *,
        unlabelled: Any = "auto",
        n_neighbors: int = 10,
        n_steps: int | str = 1,
        bandwidth: float | str = "auto",
        weight_scale: float = 1.0,
        intercept_scale: float = 2.0,
        standardize: bool = True,
        tol: float = 1e-5,
        max_iter: int = 2000,
    ) -> None:
        self.unlabelled = unlabelled
        self.n_neighbors = n_neighbors
        self.n_steps = n_steps
        self.bandwidth = bandwidth
        self.weight_scale = weight_scale
        self.intercept_scale = intercept_scale
        self.standardize = standardize
        self.tol = tol
        self.max_iter = max_iter

    @classmethod
    def paper(cls, **changes: Any) -> Self:
        """Return a classifier with the settings of the paper's UCI experiments.

        Parameters
        ----------
        **changes
            Parameters to set otherwise.
        """
        return cls().set_params(**{**PAPER_SETTINGS, "n_steps": 100, **changes})

    def fit(self, X: ArrayLike, y: ArrayLike, sample_weight: ArrayLike | None = None) -> Self:
        """Fit to labelled and unlabelled rows.

        Parameters
        ----------
        X : (rows, columns) array or data frame
            Numbers, text, categories or dates. Values may be missing.
        y : (rows,) array
            The classes, as numbers or strings. See `unlabelled`.
        sample_weight : (rows,) array, optional
            How many labels each row counts as. A row of weight 0 is unlabelled.
        """
        columns = self._columns(X, reset=True)
        features, tasks = list(range(self.n_features_in_)), np.zeros(columns.n_rows, int)
        problem = self._prepare(columns, features, y, tasks, sample_weight, self.standardize)
        model = PaperModel(
            problem, self._prior_scales(problem), tol=self.tol, max_iter=self.max_iter
        )
        (self.coef_,), (self.intercept_,) = self._adopt(problem, model)
        return self

    def predict_proba(self, X: ArrayLike) -> NDArray:
        """Return the logistic model's class probabilities, (rows, classes).

        Parameters
        ----------
        X : (rows, columns) array or data frame
            As in `fit`.
        """
        columns = self._columns(X, reset=False)
        tasks = np.zeros(columns.n_rows, int)
        return self._model.probabilities(self._encoder.transform(columns), tasks)

    def predict(self, X: ArrayLike) -> NDArray:
        """Return the most probable class of each row.

        Parameters
        ----------
        X : (rows, columns) array or data frame
            As in `fit`.
        """
        return self._most_probable(self.predict_proba(X))

    def decision_function(self, X: ArrayLike) -> NDArray:
        """Return the log-odds of the second of two classes, or else each log-probability.

        Parameters
        ----------
        X : (rows, columns) array or data frame
            As in `fit`.
        """
        return self._decisions(self.predict_proba(X))

    def score(self, X: ArrayLike, y: ArrayLike, sample_weight: ArrayLike | None = None) -> float:
        """Return the accuracy on the labelled rows.

        Parameters
        ----------
        X : (rows, columns) array or data frame
            As in `fit`.
        y : (rows,) array
            The true classes, where known.
        sample_weight : (rows,) array, optional
            The weight of each row in the mean.
        """
        return self._accuracy(y, self.predict(X), sample_weight)
