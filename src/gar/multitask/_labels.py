"""Turn the user's labels and task ids into integer codes."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import column_or_1d

UNLABELLED = -1
# NumPy turns a -1 among strings into "-1".
_UNLABELLED_MARKS = (-1, "-1", "")


def split_labels(y: ArrayLike | None, n_rows: int) -> tuple[NDArray, NDArray]:
    """Return a mask of the labelled rows, and the labels of those rows."""
    if y is None:
        raise ValueError("The classifier requires y to be passed, but the target y is None.")
    values = _as_column(y, "y", n_rows)
    labelled = ~_missing(values)
    if values.dtype.kind in "OUT":
        labelled[labelled] = [mark not in _UNLABELLED_MARKS for mark in values[labelled].tolist()]
    elif values.dtype.kind in "if":
        labelled &= values != UNLABELLED
    if not labelled.any():
        raise ValueError("y has no labelled row: -1, None, NaN and '' all mean unlabelled.")
    labels = _narrow(values[labelled], "y")
    if labels.dtype.kind == "f" and np.isinf(labels).any():
        raise ValueError("y contains infinity, which is not a class label.")
    check_classification_targets(np.tile(labels, 2))  # twice, as few labels per class are normal
    return labelled, labels


def encode_labels(y: ArrayLike | None, n_rows: int) -> tuple[NDArray, NDArray]:
    """Return the classes, and each row's index into them or `UNLABELLED`."""
    labelled, labels = split_labels(y, n_rows)
    codes = np.full(n_rows, UNLABELLED)
    classes, codes[labelled] = np.unique(labels, return_inverse=True)
    if len(classes) < 2:
        hint = (
            " The label -1 means unlabelled: if your classes are -1 and +1, recode them as 0 and 1."
        )
        raise ValueError(
            f"The labelled rows hold only one class ({classes[0]}), and at least two are needed."
            + ("" if labelled.all() else hint)
        )
    return classes, codes


def encode_tasks(tasks: ArrayLike, n_rows: int) -> tuple[NDArray, NDArray]:
    """Return the sorted task ids, and each row's index into them."""
    values = _as_column(tasks, "tasks", n_rows)
    missing = np.flatnonzero(_missing(values))
    if len(missing):
        raise ValueError(f"Every row needs a task id, but tasks is missing at row {missing[0]}.")
    return np.unique(_narrow(values, "tasks"), return_inverse=True)


def rows_by_task(task_codes: NDArray, n_tasks: int) -> list[NDArray]:
    """Return the row numbers of each task, in ascending order."""
    ends = np.cumsum(np.bincount(task_codes, minlength=n_tasks))
    return np.split(np.argsort(task_codes, kind="stable"), ends[:-1])


def _as_column(values: ArrayLike, name: str, n_rows: int) -> NDArray:
    # Left to itself, NumPy would turn a list's NaN among strings into "nan".
    column = np.asarray(values, dtype=object if isinstance(values, list | tuple) else None)
    if column.shape == (n_rows, 1):
        column = column_or_1d(column, warn=name == "y")
    if column.shape != (n_rows,):
        raise ValueError(
            f"{name} should be a 1d array with one entry per row of X: "
            f"expected shape ({n_rows},), got {column.shape}."
        )
    return column


def _missing(values: NDArray) -> NDArray:
    if values.dtype.kind == "O":
        return np.fromiter(map(_is_missing, values), bool, len(values))
    return values != values


def _is_missing(value: Any) -> bool:
    try:
        return value is None or bool(value != value)
    except TypeError:  # pandas.NA has no truth value
        return True


def _narrow(values: NDArray, name: str) -> NDArray:
    """Give Python objects their natural dtype, which sorts faster and scikit-learn accepts."""
    if values.dtype.kind != "O":
        return values
    items = values.tolist()
    if len({isinstance(item, str) for item in items}) > 1:
        raise ValueError(f"{name} mixes strings and numbers: use one or the other.")
    narrowed = np.array(items)
    if narrowed.ndim != 1:
        raise ValueError(f"{name} should hold strings or numbers, got {items[0]!r}.")
    return narrowed
