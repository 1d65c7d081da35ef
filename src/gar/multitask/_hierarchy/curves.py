"""Nonlinear features that all tasks share."""

import numpy as np
from numpy.typing import NDArray
from sklearn.kernel_approximation import Nystroem
from sklearn.preprocessing import QuantileTransformer

from gar.multitask._hierarchy.resemblance import sample_rows
from gar.multitask._hierarchy.variances import Term

# Guesses of the variance that each term adds to the log-odds.
_RANK_VARIANCE, _WAVE_VARIANCE, _KERNEL_VARIANCE = 0.05, 0.04, 0.02
_N_WAVES = 5
_MAX_CURVED_FEATURES = 12
_N_LANDMARKS = 48
_N_QUANTILES = 64
_MAX_SAMPLE = 2000  # rows that set quantiles and scales


class Curves:
    """Three terms: features' ranks, a smooth curve in each rank, and a Gaussian kernel in all.

    Ranks tame skewed features and outliers. The kernel gives interactions, and stresses the
    features that a linear fit to `targets`, (labels, classes), finds useful.
    """

    def __init__(self, X: NDArray, labelled: NDArray, targets: NDArray, seed: int) -> None:
        sample = sample_rows(X, _MAX_SAMPLE)
        self._graded = np.flatnonzero((np.diff(np.sort(sample, axis=0), axis=0) > 0).sum(0) > 1)
        self._center, self._spread = sample.mean(axis=0), sample.std(axis=0)
        self._spread[self._spread < 1e-12] = np.inf
        self._quantiles = QuantileTransformer(n_quantiles=min(_N_QUANTILES, len(sample)))
        if len(self._graded):
            self._quantiles.set_output(transform="default").fit(sample[:, self._graded])

        known = self._tamed(labelled)
        relevance = _relevance(known, targets)
        self._curved = self._graded[np.argsort(-relevance[self._graded])[:_MAX_CURVED_FEATURES]]
        self._stress = relevance / np.linalg.norm(relevance)
        landmarks = np.unique(sample_rows(known, _MAX_SAMPLE), axis=0) * self._stress
        self._kernel = Nystroem(
            gamma=0.5, n_components=min(_N_LANDMARKS, len(landmarks)), random_state=seed
        )
        self._kernel.set_output(transform="default").fit(landmarks)

        # The kernel keeps only what a plane cannot do, so its variance measures curvature.
        tamed = self._tamed(sample)
        plane = np.column_stack([tamed, np.ones(len(tamed))])
        ridge = plane.T @ plane + 1e-3 * np.identity(plane.shape[1])
        self._plane = np.linalg.solve(ridge, plane.T @ self._kernel.transform(tamed * self._stress))

        blocks = self._blocks(tamed)
        self._means = np.hstack(blocks).mean(axis=0)
        each = np.arange(len(self._curved))
        parts = each, np.repeat(each, _N_WAVES), np.zeros(blocks[2].shape[1], int)
        guesses = _RANK_VARIANCE, _WAVE_VARIANCE, _KERNEL_VARIANCE
        self.terms = [
            Term(part, guess / max(block.var(axis=0).sum(), 0.01))
            for block, part, guess in zip(blocks, parts, guesses, strict=True)
            if len(part)
        ]

    def transform(self, X: NDArray) -> NDArray:
        return np.hstack(self._blocks(self._tamed(X))) - self._means

    def _tamed(self, X: NDArray) -> NDArray:
        """Ranks, of unit variance; features of two values are only scaled and bounded."""
        tamed = np.clip((X - self._center) / self._spread, -2, 2)
        if len(self._graded):
            ranks = self._quantiles.transform(X[:, self._graded])
            tamed[:, self._graded] = (ranks - 0.5) * np.sqrt(12)
        return tamed

    def _blocks(self, tamed: NDArray) -> list[NDArray]:
        ranks, orders = tamed[:, self._curved], np.arange(1, _N_WAVES + 1)
        # cos(k angle) is Chebyshev's polynomial k of cos(angle). Amplitudes fall as 1 / k, as
        # those of a random walk do.
        cosines = np.cos(np.pi * (ranks / np.sqrt(12) + 0.5))
        waves = np.polynomial.chebyshev.chebvander(cosines, _N_WAVES)[..., 1:] / orders
        kernel = self._kernel.transform(tamed * self._stress)
        kernel -= tamed @ self._plane[:-1] + self._plane[-1]
        return [ranks, waves.reshape(len(tamed), -1), kernel]


def _relevance(X: NDArray, targets: NDArray) -> NDArray:
    """Return the size of each feature's ridge-regression weight, plus its standard error."""
    targets = targets - targets.mean(axis=0)
    weights = np.linalg.solve(X.T @ X + 10 * np.identity(X.shape[1]), X.T @ targets)
    return np.sqrt((weights**2).mean(axis=1)) + targets.std() / np.sqrt(len(X))
