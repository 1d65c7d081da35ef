"""The methods that the classifiers of `gar.multitask` are compared with.

Each takes standardised rows and 0/1 labels, with -1 for unlabelled. They are sized for the
experiments' few hundred rows, and the graph methods use dense matrices. Where the paper gives no
setting, the default is at or near the best of a small grid on the experiments' own data.
"""

import numpy as np
from numpy.typing import NDArray
from scipy import linalg, sparse
from scipy.sparse.csgraph import laplacian

from gar.multitask._graph import Graph

# isort: split
# After gar.multitask, which says what to install if scikit-learn is missing.
from sklearn.linear_model import LogisticRegression
from sklearn.semi_supervised import LabelSpreading
from sklearn.svm import SVC

_WALK_STEPS = 100
_EM_ITERATIONS = 100
_SELF_TRAINING_ROUNDS = 10


def logistic_regression(X: NDArray, y: NDArray, X_test: NDArray) -> NDArray:
    """Predict the classes of `X_test` from the labelled rows alone."""
    return LogisticRegression().fit(X[y >= 0], y[y >= 0]).predict(X_test)


def label_spreading(X: NDArray, y: NDArray, kernel: str = "knn") -> NDArray:
    """Label the rows with scikit-learn's `LabelSpreading`."""
    return LabelSpreading(kernel=kernel, max_iter=1000).fit(X, y).transduction_


def markov_walk(X: NDArray, y: NDArray) -> NDArray:
    """Label the rows by Szummer and Jaakkola's walk, on the same graph as the paper's PNBC.

    Each row has a class distribution of its own. A row's label is drawn from that of the row
    where a walk that ended on it began, and EM fits the distributions to the labels.
    """
    step = Graph(X, 30, "nearest", 1).transitions().toarray()
    origins = np.linalg.matrix_power(step, _WALK_STEPS).T
    origins /= origins.sum(axis=1, keepdims=True)
    labelled, classes = origins[y >= 0], np.identity(2)[y[y >= 0]]
    own = np.tile(classes.mean(axis=0), (len(X), 1))
    reached = labelled.sum(axis=0) > 1e-100
    for _ in range(_EM_ITERATIONS):
        counts = (own * (labelled.T @ (classes / np.maximum(labelled @ own, 1e-100))))[reached]
        own[reached] = counts / counts.sum(axis=1, keepdims=True)
    return (origins @ own).argmax(axis=1)


def gaussian_field(X: NDArray, y: NDArray, bandwidth: float = 0.2) -> NDArray:
    """Label the rows by the harmonic function of Zhu, Ghahramani and Lafferty.

    As they advise, each class's mass is scaled to its smoothed share of the labels.
    """
    graph, free = _laplacian(X, bandwidth), y < 0
    classes = np.identity(2)[y[~free]]
    # The ridge keeps a component with no label from making the system singular.
    system = graph[np.ix_(free, free)] + 1e-9 * np.identity(int(free.sum()))
    field = linalg.solve(system, -graph[np.ix_(free, ~free)] @ classes, assume_a="pos")
    labels = y.copy()
    labels[free] = (field * (classes.sum(axis=0) + 1) / field.sum(axis=0)).argmax(axis=1)
    return labels


def logistic_gaussian_field(
    X: NDArray, y: NDArray, X_test: NDArray, smoothness: float = 1.0
) -> NDArray:
    """Predict by logistic regression whose prior penalises change along the graph's edges."""
    roughness = X.T @ _laplacian(X, 0.5) @ X / len(X)
    precision = np.identity(X.shape[1]) + smoothness * roughness
    # In these coordinates that prior is the usual ridge penalty.
    whiten = linalg.inv(linalg.cholesky(precision))
    return logistic_regression(X @ whiten, y, X_test @ whiten)


def self_trained_svm(X: NDArray, y: NDArray, kernel: str = "linear") -> NDArray:
    """Label the rows by a self-trained SVM, a substitute for the transductive SVM.

    Like that, it holds the classes to their shares of the labels. Each round adopts more of the
    unlabelled rows, from the two ends of the ranking.
    """
    free, share = np.flatnonzero(y < 0), y[y >= 0].mean()
    # The guesses together weigh as much as the labels.
    weights = np.where(y < 0, (len(y) - len(free)) / len(free), 1.0)
    labels = y
    for adopted in np.linspace(0, len(free), _SELF_TRAINING_ROUNDS + 1)[1:]:
        known = labels >= 0
        svm = SVC(kernel=kernel).fit(X[known], labels[known], sample_weight=weights[known])
        ranked = free[np.argsort(svm.decision_function(X[free]))]
        labels = y.copy()
        labels[ranked[: round(adopted * (1 - share))]] = 0
        labels[ranked[len(free) - round(adopted * share) :]] = 1
    return svm.predict(X)


def shared_logistic_regression(
    X: NDArray, y: NDArray, tasks: NDArray, own_scale: float = 0.4
) -> NDArray:
    """Return P(class 1) from logistic regression with shared and per-task terms.

    `own_scale` is the prior SD of a task's own terms, where that of the shared ones is 1.
    """
    own = own_scale * np.column_stack([X, np.ones(len(X))])
    blocks = [X, *(own * (tasks == task)[:, None] for task in np.unique(tasks))]
    design = sparse.hstack(list(map(sparse.csr_array, blocks)), format="csr")
    model = LogisticRegression(max_iter=1000).fit(design[y >= 0], y[y >= 0])
    return model.predict_proba(design)[:, 1]


def _laplacian(X: NDArray, bandwidth: float) -> NDArray:
    step = Graph(X, 10, bandwidth, 1).transitions().toarray()
    return laplacian(step + step.T)
