"""Columns of class labels and task ids, in which one value may be spelled in several ways."""

import dataclasses
import re
from collections import Counter
from collections.abc import Sequence
from decimal import Decimal

import numpy as np

from gar._checks import Array
from gar.io._columns import Columns, is_missing, listing
from gar.io._units import fold

_MOST_CLASSES = 20  # above this, each class needs two labels on average

Key = tuple[Decimal, str]


@dataclasses.dataclass(frozen=True)
class Categories:
    """Each row's index into `names`, or -1, and a sentence for each merging of spellings."""

    names: list[str]
    codes: Array
    merges: list[str]


def read_labels(
    table: Columns, column: int, classes: Sequence[str] | None, unlabelled: Sequence[str]
) -> Categories:
    """Class labels. A mark such as -1 or NA must be declared a class or unlabelled."""
    cells = table.cells(column)
    blank = set(map(_key, ["", *unlabelled]))
    declared = set(map(_key, classes or ()))
    for cell in dict.fromkeys(cells):
        if _key(cell) in blank or _key(cell) in declared:
            continue
        row = cells.index(cell)
        if classes:
            advice = "add it to {classes} or {unlabelled}"
            raise table.error(row, column, f"{cell!r} is not declared", advice)
        if _key(cell) == _key("-1") or is_missing(cell) or fold(cell) in ("nan", "unknown"):
            cause = f"{cell!r} often means unlabelled, but may be a class"
            advice = "give {unlabelled} if it is the former, else list all classes in {classes}"
            raise table.error(row, column, cause, advice, unlabelled=cell)
    labels = _encode(table, column, blank)
    found = len(labels.names)
    if found < 2:
        held = f"only the class {labels.names[0]!r}" if found else "no label"
        raise table.error(None, column, f"it has {held}", "label rows of at least two classes")
    if not classes and found > max(_MOST_CLASSES, (labels.codes >= 0).sum() / 2):
        raise table.error(None, column, f"{found} values are too many for classes", "check {label}")
    return labels


def read_task_ids(table: Columns, column: int) -> Categories:
    ids = _encode(table, column, {_key("")})
    if ids.codes.min() < 0:
        raise table.error(int(ids.codes.argmin()), column, "the task is empty")
    return ids


def _key(cell: str) -> Key:
    """What is left of a cell without case, padding, a full stop or a number's form."""
    text = fold(cell).replace("\u2212", "-")
    if re.fullmatch(r"[-+]?(\d+[.,]?\d*|[.,]\d+)(e[-+]?\d{1,3})?", text):
        return Decimal(text.replace(",", ".")), ""
    return Decimal("inf"), text.removesuffix(".") or text


def _encode(table: Columns, column: int, blank: set[Key]) -> Categories:
    cells = table.cells(column)
    spellings: dict[Key, list[str]] = {}
    for cell, _ in Counter(cells).most_common():
        if _key(cell) not in blank:
            spellings.setdefault(_key(cell), []).append(cell)
    groups = [spellings[key] for key in sorted(spellings)]
    code_of = {cell: code for code, group in enumerate(groups) for cell in group}
    merges = [
        f"in column {table.label(column)}, {listing(map(repr, others))} read as {usual!r}"
        for usual, *others in groups
        if others
    ]
    codes = np.array([code_of.get(cell, -1) for cell in cells])
    return Categories([group[0] for group in groups], codes, merges)
