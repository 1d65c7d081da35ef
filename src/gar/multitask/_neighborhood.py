"""The semi-supervised classifier for one task."""

from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray

from gar.multitask._base import PAPER_SETTINGS, WalkClassifier
from gar.multitask._likelihood import base_probabilities
from gar.multitask._prior import IndependentPrior
from gar.multitask._transduction import Transduction


class NeighborhoodClassifier(WalkClassifier):
    """Logistic regression in which a label also speaks for the rows around it.

    This is the parameterized neighborhood-based classifier (PNBC) of Liu, Liao and Carin (2007).
    A label's probability is the logistic model's, averaged over the rows where a random walk
    from the labelled row may end.

    Parameters
    ----------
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
    n_iter_ : int

    Examples
    --------
    >>> X = [[0.0], [0.1], [0.2], [1.0], [1.1], [1.2]]
    >>> NeighborhoodClassifier(n_neighbors=2).fit(X, [0, -1, -1, -1, -1, 1]).transduction_
    array([0, 0, 0, 1, 1, 1])
    """

    @classmethod
    def paper(cls, **changes: Any) -> Self:
        """Return a classifier with the settings of the paper's UCI experiments."""
        return cls().set_params(**{**PAPER_SETTINGS, "n_steps": 100, **changes})

    def fit(self, X: ArrayLike, y: ArrayLike) -> Self:
        """Fit to `X`, (rows, features). In `y`, -1, None and NaN mark unlabelled rows."""
        rows, codes = self._prepare(X, y)
        graph = self._graph(rows)
        likelihood = self._likelihood([graph], [codes])
        theta = self._maximize(likelihood, IndependentPrior(self._prior_scales()))
        self._theta = theta[0]
        self.coef_, self.intercept_ = self._in_original_units(self._theta)
        self._transduction = Transduction([graph], [np.arange(len(rows))], theta, codes)
        return self

    def predict_proba(self, X: ArrayLike) -> NDArray:
        """Return the logistic model's class probabilities, (rows, classes)."""
        return base_probabilities(self._scaled(X), self._theta)

    def predict(self, X: ArrayLike) -> NDArray:
        """Return the most probable class of each row."""
        probabilities = self.predict_proba(X)
        return self.classes_[probabilities.argmax(axis=1)]

    def score(self, X: ArrayLike, y: ArrayLike, sample_weight: ArrayLike | None = None) -> float:
        """Return the accuracy on the labelled rows."""
        return self._accuracy(y, self.predict(X), sample_weight)
