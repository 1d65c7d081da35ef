"""Turn the user's labels and task ids into integer codes."""

from numbers import Real
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy import sparse
from scipy.stats import beta
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import column_or_1d

UNLABELLED = -1
_ADVICE = "Pass unlabelled=None if -1 is a class, or unlabelled=-1 if it marks unlabelled rows."
_CLASSLIKE_SHARE = 0.5  # of the rows; unlabelled ones are usually more
_CLASSLIKE_FIT = 0.2  # share of the variance of "is -1" that the features must explain


def unlabelled_mark(y: ArrayLike | None, n_rows: int, unlabelled: Any) -> Any:
    """Return the label that means unlabelled besides blanks, or None.

    "auto" is -1, unless the labels are numbers that have blanks or other negative values too.
    """
    if not (isinstance(unlabelled, str) and unlabelled == "auto"):
        if np.ndim(unlabelled):
            raise ValueError(f"unlabelled must be one label, None or 'auto', got {unlabelled!r}.")
        return unlabelled
    values = _label_column(y, n_rows)
    blank = is_blank(values)
    seen = set(values[~blank].tolist())
    if -1 in seen and all(isinstance(label, Real) for label in seen):
        return None if blank.any() or min(seen) < -1 else -1
    return -1


def split_labels(y: ArrayLike | None, n_rows: int, mark: Any) -> tuple[NDArray, NDArray]:
    """Return a mask of the rows that hold neither a blank nor `mark`, and their labels."""
    values = _label_column(y, n_rows)
    labelled = ~is_blank(values)
    if mark is not None and values.dtype.kind in "OUT":
        # NumPy turns a -1 among strings into "-1".
        labelled[labelled] = [label not in (mark, str(mark)) for label in values[labelled].tolist()]
    elif isinstance(mark, Real):
        labelled &= values != mark
    if not labelled.any():
        marks = "" if mark is None else f"{mark!r}, "
        raise ValueError(f"y has no labelled row: {marks}None, NaN and '' all mean unlabelled.")
    labels = _narrow(values[labelled], "y")
    if labels.dtype.kind == "f" and np.isinf(labels).any():
        raise ValueError("y contains infinity, which is not a class label.")
    check_classification_targets(np.tile(labels, 2))  # twice, as few labels per class are normal
    return labelled, labels


def encode_labels(y: ArrayLike | None, n_rows: int, mark: Any) -> tuple[NDArray, NDArray]:
    """Return the classes, and each row's index into them or `UNLABELLED`."""
    labelled, labels = split_labels(y, n_rows, mark)
    codes = np.full(n_rows, UNLABELLED)
    classes, codes[labelled] = np.unique(labels, return_inverse=True)
    if len(classes) < 2:
        hint = " The label -1 means unlabelled: pass unlabelled=None if it is a class."
        raise ValueError(
            f"The labelled rows hold only one class ({classes[0]}), and at least two are needed."
            + (hint if mark == -1 and not labelled.all() else "")
        )
    return classes, codes


def refuse_a_lost_class(X: NDArray, y: ArrayLike, classes: NDArray, tasks: NDArray) -> None:
    """Refuse labels -1, 0 and 1 where -1 behaves as a class.

    Rows that merely lack a label look like the other rows of their task. A class does not.
    """
    if classes.tolist() != [0, 1]:
        return
    values = _label_column(y, len(X))
    if is_blank(values).any() or not 0 < (marked := values == -1).mean() <= _CLASSLIKE_SHARE:
        return
    within = np.column_stack([X, marked])
    within -= task_means(within, tasks)[tasks]
    features, target = within[:, :-1], within[:, -1]
    weights, _, rank, _ = np.linalg.lstsq(features.T @ features, features.T @ target, rcond=1e-10)
    spare = len(X) - rank - tasks.max() - 1
    if rank and spare > 0 and target.any():
        explained = target @ features @ weights / (target @ target)
        if explained > max(_CLASSLIKE_FIT, beta.isf(1e-6, rank / 2, spare / 2)):
            raise ValueError(
                f"y holds -1, 0 and 1, and the features set the rows of -1 apart. {_ADVICE}"
            )


def encode_tasks(tasks: ArrayLike, n_rows: int) -> tuple[NDArray, NDArray]:
    """Return the sorted task ids, and each row's index into them."""
    values = _as_column(tasks, "tasks", n_rows)
    missing = np.flatnonzero(is_blank(values))
    if len(missing):
        raise ValueError(f"Every row needs a task id, but tasks is missing at row {missing[0]}.")
    return np.unique(_narrow(values, "tasks"), return_inverse=True)


def rows_by_task(task_codes: NDArray, n_tasks: int) -> list[NDArray]:
    """Return the row numbers of each task, in ascending order."""
    ends = np.cumsum(np.bincount(task_codes, minlength=n_tasks))
    return np.split(np.argsort(task_codes, kind="stable"), ends[:-1])


def task_means(values: NDArray, tasks: NDArray) -> NDArray:
    """Return the mean of `values`, (rows, columns), over each task's rows."""
    shares = 1 / np.bincount(tasks)[tasks]
    return sparse.csr_array((shares, (tasks, np.arange(len(tasks))))) @ values


def is_blank(values: NDArray) -> NDArray:
    """Return a mask of None, NaN, pandas' NA and empty strings."""
    if values.dtype.kind == "O":
        return np.fromiter(map(_is_blank, values), bool, len(values))
    return values == "" if values.dtype.kind in "UT" else values != values


def _label_column(y: ArrayLike | None, n_rows: int) -> NDArray:
    if y is None:
        raise ValueError("The classifier requires y to be passed, but the target y is None.")
    return _as_column(y, "y", n_rows)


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


def _is_blank(value: Any) -> bool:
    try:
        return value is None or bool(value != value or value == "")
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
