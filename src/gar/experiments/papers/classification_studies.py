"""The experiments of Liu, Liao and Carin (2007), as seeded, independent jobs.

A job is one draw of labels, on which every method is run. It returns tidy rows.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from gar.experiments.papers import classification_rivals as rivals
from gar.experiments.papers.classification_data import (
    DataFolder,
    draw_labels,
    load_landmine,
    load_uci,
)
from gar.multitask import MultitaskClassifier, NeighborhoodClassifier

# isort: split
from sklearn.metrics import roc_auc_score
from sklearn.preprocessing import StandardScaler

Rows = list[dict[str, Any]]

UCI_LABELS = (10, 20, 40)
INDUCTIVE_LABELS = (10, 20, 30)
INDUCTIVE_UNLABELLED = (0, 40, 80, 120)
INDUCTIVE_TEST_ROWS = 200
LANDMINE_LABELS = (20, 40, 80, 140)

DEFAULT = "gar default"
DEFAULT_LABELLED_ONLY = "gar default, labelled rows only"
SHARED_LOGISTIC = "logistic regression, shared and per-task terms"
# The paper's six systems, as changes to its settings.
LANDMINE_SYSTEMS = {
    f"{supervision} {structure}": {"n_steps": n_steps, "sharing": sharing}
    for supervision, n_steps in (("semi-supervised", "half"), ("supervised", 0))
    for structure, sharing in (
        ("multitask", "ordered"),
        ("pooled", "pooled"),
        ("single-task", "none"),
    )
}


def uci_job(dataset: str, n_labels: int, seed: int, data: DataFolder = None) -> Rows:
    """Transductive accuracy: train on every row, and test on the unlabelled ones.

    Columns: dataset, n_labels, seed, method, accuracy.
    """
    X, truth = load_uci(dataset, data)
    X = StandardScaler().fit_transform(X)
    y = draw_labels(truth, n_labels, np.random.default_rng([seed, n_labels]))
    pnbc = NeighborhoodClassifier.paper().fit(X, y)
    predictions = {
        DEFAULT: NeighborhoodClassifier().fit(X, y).transduction_,
        "gar default, no walk": NeighborhoodClassifier(n_steps=0).fit(X, y).transduction_,
        "PNBC, mixture": pnbc.transduction_,
        "PNBC, base classifier": pnbc.predict(X),
        "PNBC, no walk": NeighborhoodClassifier.paper(n_steps=0).fit(X, y).transduction_,
        "Szummer-Jaakkola": rivals.markov_walk(X, y),
        "GRF": rivals.gaussian_field(X, y),
        "logistic GRF": rivals.logistic_gaussian_field(X, y, X),
        "self-trained linear SVM (TSVM substitute)": rivals.self_trained_svm(X, y, "linear"),
        "self-trained rbf SVM (TSVM substitute)": rivals.self_trained_svm(X, y, "rbf"),
        "logistic regression": rivals.logistic_regression(X, y, X),
        "LabelSpreading, knn": rivals.label_spreading(X, y, "knn"),
        "LabelSpreading, rbf": rivals.label_spreading(X, y, "rbf"),
    }
    job = {"dataset": dataset, "n_labels": n_labels, "seed": seed}
    return [
        {**job, "method": method, "accuracy": float(np.mean((predicted == truth)[y < 0]))}
        for method, predicted in predictions.items()
    ]


def uci_inductive_job(dataset: str, n_labels: int, seed: int, data: DataFolder = None) -> Rows:
    """Inductive accuracy on 200 held-out rows, as unlabelled rows are added to the training set.

    Columns: dataset, n_labels, seed, n_unlabelled, method, accuracy.
    """
    X, truth = load_uci(dataset, data)
    rng = np.random.default_rng([seed, n_labels])
    y = draw_labels(truth, n_labels, rng)
    test, spare = np.split(rng.permutation(np.flatnonzero(y < 0)), [INDUCTIVE_TEST_ROWS])
    if len(spare) < max(INDUCTIVE_UNLABELLED):
        raise ValueError(f"{dataset} has too few rows for an inductive test of {n_labels} labels.")
    job, rows = {"dataset": dataset, "n_labels": n_labels, "seed": seed}, []
    for n_unlabelled in INDUCTIVE_UNLABELLED:
        train = np.append(np.flatnonzero(y >= 0), spare[:n_unlabelled])
        scaled = StandardScaler().fit(X[train]).transform(X)
        known, new = (scaled[train], y[train]), scaled[test]
        predictions = {
            DEFAULT: NeighborhoodClassifier().fit(*known).predict(new),
            "PNBC, base classifier": NeighborhoodClassifier.paper().fit(*known).predict(new),
            "PNBC, no walk": NeighborhoodClassifier.paper(n_steps=0).fit(*known).predict(new),
            "logistic GRF": rivals.logistic_gaussian_field(*known, new),
            "logistic regression": rivals.logistic_regression(*known, new),
        }
        for method, predicted in predictions.items():
            accuracy = float(np.mean(predicted == truth[test]))
            rows.append(
                {**job, "n_unlabelled": n_unlabelled, "method": method, "accuracy": accuracy}
            )
    return rows


def landmine_job(n_labels: int, seed: int, data: DataFolder) -> Rows:
    """Mean AUC over the 19 fields, on their unlabelled rows, with `n_labels` labels in each.

    Columns: n_labels, seed, method, auc.
    """
    X, y, fields, truth = draw_landmine(n_labels, seed, data)
    models = {
        DEFAULT: MultitaskClassifier(),
        **{name: MultitaskClassifier.paper(**change) for name, change in LANDMINE_SYSTEMS.items()},
    }
    scores = {
        name: model.fit(X, y, fields).predict_proba(X, fields)[:, 1]
        for name, model in models.items()
    }
    known = y >= 0
    alone = MultitaskClassifier().fit(X[known], y[known], fields[known])
    scores[DEFAULT_LABELLED_ONLY] = alone.predict_proba(X, fields)[:, 1]
    scores[SHARED_LOGISTIC] = rivals.shared_logistic_regression(X, y, fields)
    return [
        {
            "n_labels": n_labels,
            "seed": seed,
            "method": method,
            "auc": mean_auc(score, y, fields, truth),
        }
        for method, score in scores.items()
    ]


def landmine_similarity_job(n_labels: int, seed: int, data: DataFolder) -> Rows:
    """The similarity of each pair of fields. Its mean over seeds is the Hinton diagram.

    Columns: n_labels, seed, method, field, other_field, similarity.
    """
    X, y, fields, _ = draw_landmine(n_labels, seed, data)
    models = {
        "semi-supervised multitask": MultitaskClassifier.paper(),
        DEFAULT: MultitaskClassifier(),
    }
    rows = []
    for method, model in models.items():
        ids = model.fit(X, y, fields).tasks_.tolist()
        job = {"n_labels": n_labels, "seed": seed, "method": method}
        rows += [
            {**job, "field": ids[m], "other_field": ids[other], "similarity": float(similarity)}
            for (m, other), similarity in np.ndenumerate(model.task_similarity_)
        ]
    return rows


def draw_landmine(
    n_labels: int, seed: int, data: DataFolder
) -> tuple[NDArray, NDArray, NDArray, NDArray]:
    """Return the features, one draw of labels, the field of each row, and all the labels."""
    X, truth, fields = load_landmine(data)
    y = draw_labels(truth, n_labels, np.random.default_rng([seed, n_labels]), fields)
    return X, y, fields, truth


def mean_auc(scores: NDArray, y: NDArray, tasks: NDArray, truth: NDArray) -> float:
    """Return the mean over tasks of the AUC on the rows that `y` leaves unlabelled."""
    tests = [(tasks == task) & (y < 0) for task in np.unique(tasks)]
    return float(np.mean([roc_auc_score(truth[rows], scores[rows]) for rows in tests]))
