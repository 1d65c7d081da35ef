"""What a practitioner would try on grouped data, in place of gar.multitask.

Each method maps (X, y, groups, known) to P(y = 1) of the rows that are not known.
"""

import gpboost
import numpy as np
from scipy import linalg, sparse
from sklearn.ensemble import HistGradientBoostingClassifier, RandomForestClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import log_loss
from sklearn.model_selection import StratifiedKFold


def per_group(X, y, groups, known):
    p = np.empty(len(y))
    for group in range(groups.max() + 1):
        rows = groups == group
        seen = y[rows & known]
        if len(set(seen)) == 2:
            p[rows] = LogisticRegression().fit(X[rows & known], seen).predict_proba(X[rows])[:, 1]
        else:
            p[rows] = (seen.sum() + 1) / (len(seen) + 2)
    return p[~known]


def logistic(design, y, known):
    return (
        LogisticRegression(max_iter=500)
        .fit(design[known], y[known])
        .predict_proba(design[~known])[:, 1]
    )


def one_hot(groups):
    return np.eye(groups.max() + 1)[groups]


def pooled(X, y, groups, known):
    return logistic(X, y, known)


def pooled_one_hot(X, y, groups, known):
    return logistic(np.c_[X, one_hot(groups)], y, known)


def shared_and_own(X, y, groups, known):
    """Ridge logistic with shared terms and each group's own, scaled by 3-fold CV."""
    hot = sparse.csr_array(one_hot(groups))
    slopes = sparse.hstack([hot * X[:, [j]] for j in range(X.shape[1])])
    designs = [
        sparse.hstack([X, a * hot, b * slopes]).tocsr() for a in (0.2, 0.5, 1.2) for b in (0, 0.2)
    ]
    folds = list(StratifiedKFold(3, shuffle=True, random_state=0).split(X[known], y[known]))

    def loss(design):
        design, labels = design[known], y[known]
        masks = [np.isin(np.arange(len(labels)), train) for train, _ in folds]
        return sum(log_loss(labels[~mask], logistic(design, labels, mask)) for mask in masks)

    return logistic(min(designs, key=loss), y, known)


def mixed(X, y, groups, known):
    """Random-intercept logistic regression, by Laplace's approximation."""
    design = np.c_[np.ones(len(X)), X[:, X[known].std(0) > 0]]
    # GPBoost fails on collinear columns, so it gets an independent set of them.
    _, triangle, order = linalg.qr(design[known], mode="economic", pivoting=True)
    design = design[:, np.sort(order[: (np.abs(triangle.diagonal()) > 1e-8).sum()])]
    model = gpboost.GPModel(
        group_data=groups[known], likelihood="bernoulli_logit", num_parallel_threads=1
    )
    model.fit(y=y[known], X=design[known])
    return model.predict(
        group_data_pred=groups[~known], X_pred=design[~known], predict_response=True
    )["mu"]


def boosting(X, y, groups, known):
    design = np.c_[groups, X]
    model = HistGradientBoostingClassifier(
        learning_rate=0.05,
        max_depth=3,
        max_iter=300,
        min_samples_leaf=10,
        l2_regularization=1,
        early_stopping=True,
        validation_fraction=0.2,
        categorical_features=[0],
        random_state=0,
    )
    return model.fit(design[known], y[known]).predict_proba(design[~known])[:, 1]


def forest(X, y, groups, known):
    design = np.c_[X, one_hot(groups)]
    model = RandomForestClassifier(100, min_samples_leaf=3, random_state=0)
    return model.fit(design[known], y[known]).predict_proba(design[~known])[:, 1]


def forest_and_logistic(*problem):
    return (forest(*problem) + shared_and_own(*problem)) / 2


def base_rate(X, y, groups, known):
    return np.full((~known).sum(), y[known].mean())


PEERS = {
    "Mean of the next two": forest_and_logistic,
    "Logistic, shared and own terms, scales by cross-validation": shared_and_own,
    "Random forest, group one-hot": forest,
    "Mixed-effects logistic (GPBoost)": mixed,
    "Logistic, group one-hot": pooled_one_hot,
    "Gradient boosting": boosting,
    "Logistic, pooled": pooled,
    "Logistic for each group": per_group,
    "Base rate": base_rate,
}
