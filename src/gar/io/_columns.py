"""What tables and arrays have in common: columns, found by name or position."""

from __future__ import annotations

import difflib
import numbers
import re
from abc import ABC, abstractmethod
from collections.abc import Iterable, Sequence
from functools import cached_property
from typing import Any, TypeAlias

import numpy as np

from gar._checks import Array
from gar.io._units import fold, split_name

Column: TypeAlias = "str | int"

LARGEST_NUMBER = 1e30


class Columns(ABC):
    """Columns of equal length from the file `path`. A column without a name has the name ""."""

    def __init__(self, path: str, names: Sequence[str]) -> None:
        self.path = path
        self.names = list(names)
        parts = [split_name(name) for name in names]
        self.stems = [stem for stem, _ in parts]
        self.units = [unit for _, unit in parts]

    @abstractmethod
    def __len__(self) -> int:
        """The number of rows of data."""

    @abstractmethod
    def cells(self, column: Column) -> list[str]:
        """A column as text, without padding. A blank cell is ""."""

    @abstractmethod
    def numbers(self, columns: Iterable[Column], rows: Array | None = None) -> Array:
        """The (rows, columns) array of finite numbers, or an error that gives the cell."""

    @abstractmethod
    def place(self, row: int) -> str:
        """How the user finds a row of data in the file."""

    def measurements(self, columns: list[int], rows: Array | None = None) -> Array:
        """Like `numbers`, but small enough that arithmetic on them cannot overflow."""
        values = self.numbers(columns, rows)
        if len(huge := np.argwhere(np.abs(values) > LARGEST_NUMBER)):
            row, at = huge[0]
            where = self.where(row if rows is None else rows[row], columns[at])
            raise ValueError(f"{where}: {values[row, at]:g} is too large to be a measurement")
        return values

    def times(self, column: int) -> Array:
        return self.measurements([column])[:, 0]

    def index(self, column: Column, option: str = "columns") -> int:
        """The position of a column, given by position (from 0) or by name.

        Names match whatever their case and padding, with or without their unit.
        Errors name `option` as the one to correct.
        """
        if isinstance(column, str):
            found = self.named(column)
            if len(found) > 1:
                raise ValueError(
                    f"{self.path}: columns {found} are all named {column!r}; "
                    f"give {option}= by position"
                )
            if found:
                return found[0]
            if re.fullmatch(r"\s*-?\d{1,9}\s*", column):
                column = int(column)
        elif isinstance(column, bool) or not isinstance(column, numbers.Integral):
            raise ValueError(f"{option}= takes column names or positions, got {column!r}")
        if not isinstance(column, str) and -len(self.names) <= column < len(self.names):
            return int(column) % len(self.names)
        close = difflib.get_close_matches(fold(str(column)), self.stems, 1, 0.8)
        hint = f" (is it {self.label(self.stems.index(close[0]))}?)" if close else ""
        raise ValueError(
            f"{self.path} has no column {column!r}{hint} for {option}=; {self.describe()}"
        )

    def named(self, name: str) -> list[int]:
        """The positions of the columns that match `name` best."""
        exact, folded, bare = self._positions
        return exact.get(name.strip()) or folded.get(fold(name)) or bare.get(fold(name), [])

    @cached_property
    def _positions(self) -> list[dict[str, list[int]]]:
        lookups: list[dict[str, list[int]]] = [{}, {}, {}]
        for position, (name, stem) in enumerate(zip(self.names, self.stems, strict=True)):
            for lookup, key in zip(lookups, (name, fold(name), stem), strict=True):
                if key:
                    lookup.setdefault(key, []).append(position)
        return lookups

    def label(self, column: int) -> str:
        return repr(self.names[column][:80]) if self.names[column] else str(column)

    def where(self, row: int, column: int) -> str:
        """The file, row and column of a cell, to begin a message with."""
        return f"{self.path}, {self.place(row)}, column {self.label(column)}"

    def describe(self) -> str:
        width = len(self.names)
        if not any(self.names):
            return f"it has no header, and its columns are numbered 0 to {width - 1}"
        return f"its columns are {listing(map(self.label, range(width)))}"


def listing(items: Iterable[str], most: int = 20) -> str:
    texts = list(items)
    return ", ".join(texts[:most]) + (f" and {len(texts) - most} more" if texts[most:] else "")


def as_list(value: Any) -> list[Any]:
    """An option that takes one value or several, as a list."""
    return list(value) if isinstance(value, Iterable) and not isinstance(value, str) else [value]
