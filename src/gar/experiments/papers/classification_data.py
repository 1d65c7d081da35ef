"""The data sets of the classification experiments, and the draws of labels from them."""

from collections.abc import Sequence
from os import PathLike
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from gar._extras import require

DataFolder = str | PathLike[str] | None

UCI_DATASETS = ("pima", "ionosphere", "wdbc")
FOLIATED_FIELDS = range(1, 11)  # the other landmine fields are bare earth or desert


def load_uci(dataset: str, data: DataFolder = None) -> tuple[NDArray, NDArray]:
    """Return features and 0/1 labels. WDBC ships with scikit-learn and needs no `data`.

    The others are read from ``<dataset>.csv``: a header, then the label and the features.
    """
    if dataset not in UCI_DATASETS:
        raise ValueError(f"dataset must be one of {UCI_DATASETS}, got {dataset!r}.")
    if dataset == "wdbc":
        return require("sklearn.datasets", extra="multitask").load_breast_cancer(return_X_y=True)
    table = _read_table(f"{dataset}.csv", data)
    return table[:, 1:], table[:, 0].astype(int)


def load_landmine(data: DataFolder) -> tuple[NDArray, NDArray, NDArray]:
    """Return features, 0/1 labels and field numbers.

    They are read from ``landmine19.csv.gz``: a header, then the field, the label and the features.
    """
    table = _read_table("landmine19.csv.gz", data)
    return table[:, 2:], table[:, 1].astype(int), table[:, 0].astype(int)


def draw_labels(
    truth: NDArray, n_labels: int, rng: np.random.Generator, tasks: NDArray | None = None
) -> NDArray:
    """Keep `n_labels` random labels of each task, with all its classes among them; -1 elsewhere."""
    tasks = np.zeros(len(truth)) if tasks is None else tasks
    y = np.full(len(truth), -1)
    for task in np.unique(tasks):
        rows = np.flatnonzero(tasks == task)
        n_classes = len(np.unique(truth[rows]))
        if not n_classes <= n_labels < len(rows):
            raise ValueError(
                f"n_labels must be from {n_classes} to {len(rows) - 1}, got {n_labels}."
            )
        kept = rows[:0]
        while len(np.unique(truth[kept])) < n_classes:
            kept = rng.choice(rows, n_labels, replace=False)
        y[kept] = truth[kept]
    return y


def make_parallel_bars(
    rng: np.random.Generator, n_rows: int = 200
) -> tuple[NDArray, NDArray, NDArray]:
    """Return rows on two long bars, one label for each at opposite ends, and all the labels."""
    truth = np.repeat([0, 1], n_rows)
    along = np.sort(rng.uniform(0, 10, (2, n_rows))).ravel()
    X = np.column_stack([along, rng.normal(truth, 0.1)])
    y = np.full(len(X), -1)
    y[[0, -1]] = truth[[0, -1]]
    return X, y, truth


def make_signed_tasks(
    signs: Sequence[int], rng: np.random.Generator, n_rows: int = 200, n_features: int = 9
) -> tuple[NDArray, NDArray, NDArray]:
    """Return normal rows, labels and task ids. One noisy linear rule, times `signs`, labels all."""
    tasks = np.repeat(np.arange(len(signs)), n_rows)
    X = rng.standard_normal((len(tasks), n_features))
    rule = rng.standard_normal(n_features)
    log_odds = 6 * np.take(signs, tasks) * (X @ rule) / np.linalg.norm(rule)
    return X, (log_odds > rng.logistic(size=len(X))).astype(int), tasks


def _read_table(name: str, data: DataFolder) -> NDArray:
    if data is None:
        raise FileNotFoundError(f"{name} does not ship with gar: give the folder that holds it.")
    for path in (Path(data, name), Path(data, "classification", name)):
        if path.is_file():
            return np.loadtxt(path, delimiter=",", skiprows=1)
    raise FileNotFoundError(f"{name} is in neither {data} nor its classification folder.")
