"""The Markov random walk over one task's rows."""

from functools import cached_property

import numpy as np
from numpy.typing import NDArray
from scipy import sparse
from scipy.sparse.linalg import LinearOperator
from scipy.spatial import KDTree
from scipy.stats import binom
from sklearn.neighbors import NearestNeighbors

type Matrix = NDArray | sparse.csr_array | LinearOperator

_ROUNDING = np.finfo(float).eps
_TREE_MAX_FEATURES = 15
_TREE_MIN_QUERIES = 250  # building a tree costs about as much as this many scans of every row
_SMALL_TASK = 2000
_EXACT_MAX_ROWS = 10_000
_SLACK_PER_DECADE = 0.5
_CHUNK_VALUES = 1 << 20
_MAX_STORED_STARTS = 200  # beyond this, storing B costs more than walking at each evaluation
_MAX_STORED_VALUES = 1 << 22


class Graph:
    """The nearest-neighbour graph of `X`, searched only where a walk goes.

    Row i is joined to itself and its `n_neighbors` nearest rows with weight
    ``exp(-|x_i - x_j|^2 / (2 sigma_i^2))``. Normalising the rows gives the transition
    matrix A, and the neighbourhoods are the rows of ``B = A^n_steps``.
    """

    def __init__(self, X: NDArray, n_neighbors: int, bandwidth: float | str, n_steps: int) -> None:
        self.X = X
        self.width = min(n_neighbors + 1, len(X))
        self.bandwidth = bandwidth
        self.n_steps = n_steps if len(X) > 1 else 0

    def neighborhoods(self, starts: NDArray) -> tuple[Matrix, NDArray]:
        """Return rows `starts` of B, cut to the columns they can reach, and those columns."""
        if self.n_steps == 0:
            return sparse.csr_array(sparse.identity(len(starts))), starts
        if self.n_steps == 1:
            neighbors, weights = self._edges(starts)
            reached, columns = np.unique(neighbors.ravel(), return_inverse=True)
            return _rows_to_csr(columns, weights, len(reached)), reached
        step, reached = self._explore(starts)
        walk = _Walk(step, np.searchsorted(reached, starts), self.n_steps)
        few = len(starts) <= min(_MAX_STORED_STARTS, len(reached) // 2)
        if few and len(starts) * len(reached) <= _MAX_STORED_VALUES:
            return (walk.T @ np.identity(len(starts))).T, reached
        return walk, reached

    def smooth(self, values: NDArray) -> NDArray:
        """Return ``B @ values``: each row's average of `values` over its neighbourhood."""
        if self.n_steps == 0:
            return values
        if self.n_steps == 1:
            return self.transitions() @ values
        return _Walk(self.transitions(), np.arange(len(self.X)), self.n_steps) @ values

    def transitions(self) -> sparse.csr_array:
        """Return the whole of A."""
        return _rows_to_csr(*self._edges(np.arange(len(self.X))), len(self.X))

    def _explore(self, starts: NDArray) -> tuple[sparse.csr_array, NDArray]:
        """Return A over the rows within `n_steps` of `starts`, and those rows."""
        seen = np.zeros(len(self.X), bool)
        seen[starts] = True
        # The outermost rows are never left, so a loop stands in for their edges.
        neighbors = np.repeat(np.arange(len(self.X))[:, None], self.width, axis=1)
        weights = np.full(neighbors.shape, 1 / self.width)
        frontier = starts
        for _ in range(self.n_steps):
            neighbors[frontier], weights[frontier] = self._edges(frontier)
            found = np.unique(neighbors[frontier])
            frontier = found[~seen[found]]
            seen[frontier] = True
            if len(frontier) == 0:
                break
        columns = (np.cumsum(seen) - 1)[neighbors[seen]]
        return _rows_to_csr(columns, weights[seen], len(columns)), np.flatnonzero(seen)

    def _edges(self, rows: NDArray) -> tuple[NDArray, NDArray]:
        """Return where one step from each of `rows` can land, and with what probability."""
        n_rows, n_features = self.X.shape
        use_tree = n_features <= _TREE_MAX_FEATURES and (
            n_rows <= _SMALL_TASK or len(rows) >= _TREE_MIN_QUERIES
        )
        neighbors = np.empty((len(rows), self.width), np.int32)
        weights = np.empty(neighbors.shape)
        order = np.argsort(self._tree_rank[rows]) if use_tree else np.arange(len(rows))
        size = max(1, _CHUNK_VALUES // (self.width * n_features))
        for first in range(0, len(rows), size):
            chunk = order[first : first + size]
            search = self._search_tree if use_tree else self._search_all
            distances, neighbors[chunk] = search(self.X[rows[chunk]])
            weights[chunk] = self._probabilities(distances)
        return neighbors, weights

    def _probabilities(self, distances: NDArray) -> NDArray:
        if self.bandwidth == "nearest":  # duplicates are skipped, or sigma would be zero
            sigma = np.where(distances > 0, distances, np.inf).min(axis=1, keepdims=True) / 3
        else:
            sigma = distances.max(axis=1, keepdims=True) * float(self.bandwidth)
            sigma[sigma == 0] = np.inf
        weights = np.exp(-0.5 * np.minimum(distances / sigma, 1e3) ** 2)
        return weights / weights.sum(axis=1, keepdims=True)

    def _search_tree(self, points: NDArray) -> tuple[NDArray, NDArray]:
        # An exact search slows as the tree grows. Accepting neighbours up to 1 + slack times as
        # far as the true ones keeps the cost of a row level.
        slack = _SLACK_PER_DECADE * max(np.log10(len(self.X) / _EXACT_MAX_ROWS), 0)
        # A tree cannot split duplicates, so searching for each of them would take quadratic time.
        fresh = np.append(True, (points[1:] != points[:-1]).any(axis=1))
        distances, neighbors = self._tree.query(points[fresh], self.width, eps=slack)
        repeat = np.cumsum(fresh) - 1
        return distances[repeat], self._tree_order[neighbors[repeat]]

    def _search_all(self, points: NDArray) -> tuple[NDArray, NDArray]:
        neighbors = self._scan.kneighbors(points, return_distance=False)
        # The scan's own distances lose half their digits, which hides duplicates.
        return np.linalg.norm(self.X[neighbors] - points[:, None], axis=2), neighbors

    @cached_property
    def _tree_order(self) -> NDArray:
        """The rows, leaf by leaf. Stored and queried in this order, near rows share the cache."""
        return _build_tree(self.X).indices

    @cached_property
    def _tree(self) -> KDTree:
        return _build_tree(self.X[self._tree_order])

    @cached_property
    def _tree_rank(self) -> NDArray:
        return np.argsort(self._tree_order)

    @cached_property
    def _scan(self) -> NearestNeighbors:
        return NearestNeighbors(n_neighbors=self.width, algorithm="brute").fit(self.X)


class _Walk(LinearOperator):
    """Rows `starts` of ``step^n_steps``, applied without forming the power.

    Write ``step = (1 - q) I + q move``, with q the largest chance of leaving a row. The number
    of moves in the walk is then binomial, and its tail below rounding error can be dropped. The
    paper's graph is nearly all self-loops, so this saves most of its steps.
    """

    def __init__(self, step: sparse.csr_array, starts: NDArray, n_steps: int) -> None:
        super().__init__(float, (len(starts), step.shape[0]))
        self.starts = starts
        leave = max(1 - step.diagonal().min(), 1e-3)
        self.move = (step - (1 - leave) * sparse.identity(step.shape[0], format="csr")) / leave
        self.move.data[self.move.data < _ROUNDING] = 0
        self.move.eliminate_zeros()
        chances = binom.pmf(np.arange(n_steps + 1), n_steps, leave)
        self.chances = chances[: np.flatnonzero(chances > _ROUNDING)[-1] + 1]

    def _matmat(self, values: NDArray) -> NDArray:
        return self._average(self.move, values)[self.starts]

    def _rmatmat(self, values: NDArray) -> NDArray:
        spread = np.zeros((self.shape[1], values.shape[1]))
        spread[self.starts] = values
        return self._average(self.move.T, spread)

    def _rmatvec(self, values: NDArray) -> NDArray:
        return self._rmatmat(values.reshape(-1, 1))

    def _average(self, move: sparse.csr_array, values: NDArray) -> NDArray:
        total = self.chances[0] * values
        for chance in self.chances[1:]:
            values = move @ values
            if chance > _ROUNDING:
                total += chance * values
        return total


def _build_tree(X: NDArray) -> KDTree:
    return KDTree(X, leafsize=32, balanced_tree=False)


def _rows_to_csr(columns: NDArray, weights: NDArray, n_columns: int) -> sparse.csr_array:
    index_type = columns.dtype if weights.size < 2**31 else np.int64  # a mixed pair is copied
    row_starts = np.arange(0, weights.size + 1, weights.shape[1], dtype=index_type)
    return sparse.csr_array(
        (weights.ravel(), columns.ravel(), row_starts), shape=(len(weights), n_columns)
    )
