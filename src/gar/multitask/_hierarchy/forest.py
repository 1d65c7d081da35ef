"""A random forest over all tasks, for thresholds and interactions that smooth terms miss."""

import numpy as np
from numpy.typing import NDArray
from sklearn.ensemble import RandomForestClassifier

_N_TREES = 50
_MIN_LEAF = 3
_MAX_ROWS_PER_TREE = 10_000  # so that time and memory grow no faster than the labels
_SMOOTHING = 0.05  # share of the base rate in a vote, which keeps its logarithm finite


class Forest:
    """`left_out` holds each label's log-probabilities, by the trees that never saw it."""

    def __init__(self, X: NDArray, codes: NDArray, weights: NDArray, seed: int) -> None:
        self._rates = np.bincount(codes, weights) / weights.sum()
        self._trees = RandomForestClassifier(
            _N_TREES,
            min_samples_leaf=_MIN_LEAF,
            max_features=max(round(np.sqrt(X.shape[1])), min(X.shape[1], 2)),
            max_samples=min(len(X), _MAX_ROWS_PER_TREE),
            random_state=seed,
        ).fit(X, codes, None if np.ptp(weights) == 0 else weights)
        # oob_score=True does this too, but gives 0 and a warning for a row that every tree saw.
        votes, voters = np.tile(1e-6 * self._rates, (len(X), 1)), np.full((len(X), 1), 1e-6)
        rows = np.ascontiguousarray(X, dtype=np.float32)
        for tree, seen in zip(self._trees, self._trees.estimators_samples_, strict=True):
            unseen = np.bincount(seen, minlength=len(X)) == 0
            votes[unseen] += tree.predict_proba(rows[unseen], check_input=False)
            voters[unseen] += 1
        self.left_out = self._smoothed_log(votes / voters)

    def log_probabilities(self, X: NDArray) -> NDArray:
        return self._smoothed_log(self._trees.predict_proba(X))

    def _smoothed_log(self, votes: NDArray) -> NDArray:
        return np.log(votes + _SMOOTHING * (self._rates - votes))
