"""How large each kind of term is, learned from the labels.

Every update is MacKay's for the evidence, with a guess that counts as a few observed weights:
``variance = (sum of squared weights + k guess) / (number of well-determined weights + k)``.
The guess keeps a variance from collapsing to zero on a handful of labels. With more than two
classes, their regressions have the same variances.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from gar.multitask._hierarchy.propagation import Posterior

_TERM_GUESS_WEIGHT = 0.5
_PART_GUESS_WEIGHT = 6.0  # toward the variance of the part's term
_OWN_GUESS_WEIGHT = 2.0
_ROUNDNESS_WEIGHT = 0.3  # for each slope, toward slopes that vary alike in all directions


class Term(NamedTuple):
    """Columns of the shared design with a common prior variance.

    `parts` numbers each column's part from 0. Where there are several, such as one for each
    feature, each may depart from the term's variance.
    """

    parts: NDArray
    variance: float
    learn: bool = True


class SharedVariances:
    """The prior variance of each shared weight."""

    def __init__(self, terms: Sequence[Term]) -> None:
        counts = [term.parts.max() + 1 for term in terms]
        firsts = np.cumsum([0, *counts[:-1]])
        self._part = np.concatenate([t.parts + at for t, at in zip(terms, firsts, strict=True)])
        self._term = np.repeat(np.arange(len(terms)), counts)
        self._divided = np.repeat(counts, counts) > 1
        self._guesses = np.array([term.variance for term in terms])
        self._learn = np.array([term.learn for term in terms])[self._term[self._part]]
        self.values = self._guesses[self._term[self._part]]

    def update(self, posteriors: Sequence[Posterior]) -> None:
        squares = np.bincount(self._part, sum(p.shared_mean**2 for p in posteriors))
        unknown = sum((p.root**2).sum(axis=0) for p in posteriors)
        determined = np.bincount(self._part, len(posteriors) - unknown / self.values)
        of_term = _estimate(
            np.bincount(self._term, squares),
            np.bincount(self._term, determined),
            self._guesses,
            _TERM_GUESS_WEIGHT,
        )[self._term]
        of_part = _estimate(squares, determined, of_term, _PART_GUESS_WEIGHT)
        learned = np.where(self._divided, of_part, of_term)[self._part]
        self.values = np.where(self._learn, learned, self.values)


class OwnCovariance:
    """The prior covariance of a task's own intercept (first) and slopes.

    The slopes' covariance is a full matrix. If some tasks depart from the rest in one direction,
    as tasks with opposite labels do, it stretches that way, and each needs few labels to follow.
    """

    def __init__(self, intercept: Term, slopes: Term) -> None:
        self._intercept, self._slopes = intercept, slopes
        self.values = np.diag([intercept.variance] + [slopes.variance] * len(slopes.parts))

    def update(self, posteriors: Sequence[Posterior]) -> None:
        means = np.concatenate([posterior.own_mean for posterior in posteriors])
        n_tasks, squares = len(means), means.T @ means
        unknown = np.sum([posterior.summed_own_covariance() for posterior in posteriors], axis=0)
        if self._intercept.learn:
            determined = n_tasks - unknown[0, 0] / self.values[0, 0]
            self.values[0, 0] = _estimate(
                squares[0, 0], determined, self._intercept.variance, _OWN_GUESS_WEIGHT
            )
        if self._slopes.learn and len(squares) > 1:
            self.values[1:, 1:] = self._slope_covariance(squares[1:, 1:], unknown[1:, 1:], n_tasks)

    def _slope_covariance(self, squares: NDArray, unknown: NDArray, n_tasks: int) -> NDArray:
        """The same update for a matrix, made in coordinates in which the prior is round."""
        identity = np.identity(len(squares))
        whiten = _power(self.values[1:, 1:], -0.5)
        determined = n_tasks * identity - whiten @ unknown @ whiten
        typical = _estimate(
            squares.trace(), determined.trace(), self._slopes.variance, _OWN_GUESS_WEIGHT
        )
        weight = _ROUNDNESS_WEIGHT * len(squares)
        divide = np.linalg.solve(whiten, _power(determined + weight * identity, -0.5) @ whiten)
        return divide @ (squares + weight * typical * identity) @ divide.T


def _estimate(
    squares: NDArray, determined: NDArray, guess: NDArray | float, weight: float
) -> NDArray:
    return (squares + weight * guess) / (np.maximum(determined, 0) + weight)


def _power(matrix: NDArray, exponent: float) -> NDArray:
    values, vectors = np.linalg.eigh(matrix)
    return (vectors * values**exponent) @ vectors.T
