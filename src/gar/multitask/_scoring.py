"""scikit-learn's scorers, on the labelled rows alone."""

from collections.abc import Callable
from dataclasses import dataclass
from inspect import signature
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from sklearn.metrics import get_scorer
from sklearn.pipeline import Pipeline
from sklearn.utils import _safe_indexing

from gar.multitask._labels import split_labels


def labelled_scorer(scoring: str | Callable[..., float]) -> Callable[..., float]:
    """Return a scorer that skips unlabelled rows, for the `scoring` of a search.

    A scorer is given only `X` and `y`, so several tasks need the model's `task_column`.

    Parameters
    ----------
    scoring : str or callable
        A name such as "roc_auc" or "neg_log_loss", or the result of `make_scorer`.

    Examples
    --------
    >>> from gar.multitask import NeighborhoodClassifier
    >>> X, y = [[0.0], [0.1], [1.0], [1.1]], [0, -1, -1, 1]
    >>> labelled_scorer("roc_auc")(NeighborhoodClassifier().fit(X, y), X, y)
    1.0
    """
    return _LabelledScorer(get_scorer(scoring))


@dataclass(frozen=True)
class _LabelledScorer:
    scorer: Any

    def __call__(
        self, estimator: Any, X: Any, y: ArrayLike, sample_weight: ArrayLike | None = None
    ) -> float:
        model = getattr(estimator, "best_estimator_", estimator)
        model = model[-1] if isinstance(model, Pipeline) else model
        labelled, labels = split_labels(y, np.shape(y)[0], getattr(model, "unlabelled_", -1))
        rows, weights = np.flatnonzero(labelled), {}
        if sample_weight is not None and self._accept_sample_weight():
            weights["sample_weight"] = np.asarray(sample_weight)[rows]
        return float(self.scorer(estimator, _safe_indexing(X, rows), labels, **weights))

    def _accept_sample_weight(self) -> bool:
        """A weighted search asks this of each of its scorers."""
        metric = getattr(self.scorer, "_score_func", self.scorer)
        return "sample_weight" in signature(metric).parameters
