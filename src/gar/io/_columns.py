"""What files of every format have in common: columns, found by name or position."""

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

_MISSING = re.compile(r"(?i)|n/?a|null|none|[-?.]+|#[a-z/0]+[!?]|#n/a")
_NUMERAL = re.compile(r"(?i)[-+\u2212]?([\d.,]+(e[-+]?\d+)?|nan|nat|inf(inity)?)")


class Columns(ABC):
    """Columns of equal length from the file `path`. A column without a name has the name ""."""

    def __init__(self, path: str, names: Sequence[str]) -> None:
        self.path = path
        self.names = list(names)
        parts = [split_name(name) for name in names]
        self.stems = [stem for stem, _ in parts]
        self.units = [unit for _, unit in parts]
        # What only some formats know:
        self.families: dict[str, list[int]] = {}  # columns that go by one name, as a marker's do
        self.roles: dict[str, list[int]] = {}  # the defaults of time=, columns= and the like
        self.usual_unit: str | None = None  # of positions, unless unit= says otherwise
        self.unit_doubt: str | None = None  # why a unit is unknown, if not just unstated
        self.splits: list[int] = []  # the rows at which further movements begin
        self.dt: float | None = None
        self.counts_from_first_row = False  # its times are dates, so their zero means nothing

    @abstractmethod
    def __len__(self) -> int:
        """The number of rows of data."""

    @abstractmethod
    def cells(self, column: Column) -> list[str]:
        """A column as text, without padding. A blank cell is ""."""

    @abstractmethod
    def floats(self, column: int) -> Array:
        """A column as numbers, with NaN for each cell that is not one."""

    @abstractmethod
    def place(self, row: int) -> str:
        """How the user finds a row of data in the file."""

    def numbers(self, columns: Iterable[Column], rows: Array | None = None) -> Array:
        """The (rows, columns) array of finite numbers, or an error that gives the cell.

        Parameters
        ----------
        columns : names or positions (from 0)
        rows : array of positions or a mask, optional
            The default is every row.
        """
        chosen = [self.index(column) for column in as_list(columns)]
        picked = np.arange(len(self))[slice(None) if rows is None else rows]
        values = np.empty((len(picked), len(chosen)))
        for at, column in enumerate(chosen):
            values[:, at] = self.floats(column)[picked]
        if len(bad := np.argwhere(~np.isfinite(values))):
            raise ValueError(self.fault(picked[bad[0, 0]], chosen[bad[0, 1]]))
        return values

    def fault(self, row: int, column: int) -> str:
        cell = self.cells(column)[row]
        fault = f"{cell[:40]!r} is not a finite number" if cell else "the cell is empty"
        return f"{self.where(row, column)}: {fault}"

    def check_blank(self, column: int, rows: Array) -> None:
        """Refuse a cell among these that is mistyped, and not just missing or a number."""
        cells = self.cells(column) if len(rows) else []
        for row in rows:
            if not is_missing(cells[row]) and not _NUMERAL.fullmatch(cells[row]):
                raise ValueError(f"{self.fault(row, column)}; correct it, or leave it blank")

    def index(self, column: Column, option: str = "columns") -> int:
        """The position of a column, given by position (from 0) or by name.

        Parameters
        ----------
        column : name or position
            Names match whatever their case and padding, with or without their unit.
        option : str
            Errors name it as the one to correct.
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

    def indices(self, columns: Any, option: str) -> list[int]:
        """The positions of one column or several. A family's name stands for its members."""
        families = {fold(name): members for name, members in self.families.items()}
        return [
            at
            for column in as_list(columns)
            for at in families.get(fold(str(column))) or [self.index(column, option)]
        ]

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


class Arrays(Columns):
    """The columns of a binary file, each a vector of numbers, text or dates."""

    def __init__(self, path: str, names: Sequence[str], vectors: Sequence[Array]) -> None:
        super().__init__(path, names)
        if not len(vectors) or not len(vectors[0]):
            raise ValueError(f"{path} has no rows of data")
        self.vectors = list(vectors)

    def __len__(self) -> int:
        return len(self.vectors[0])

    def place(self, row: int) -> str:
        movement = int(np.searchsorted(self.splits, row, "right"))
        sample = f"row {row - [0, *self.splits][movement]} (from 0)"
        return f"movement {movement}, {sample}" if self.splits else sample

    def cells(self, column: Column) -> list[str]:
        return [cell.removesuffix(".0") for cell in map(str, self.vectors[self.index(column)])]

    def floats(self, column: int) -> Array:
        vector = self.vectors[column]
        with np.errstate(all="ignore"):
            return (
                vector.astype(float) if vector.dtype.kind in "fiub" else np.full(len(self), np.nan)
            )


def is_missing(cell: str) -> bool:
    return bool(_MISSING.fullmatch(cell))


def listing(items: Iterable[str], most: int = 20) -> str:
    texts = list(items)
    return ", ".join(texts[:most]) + (f" and {len(texts) - most} more" if texts[most:] else "")


def as_list(value: Any) -> list[Any]:
    """An option that takes one value or several, as a list."""
    return list(value) if isinstance(value, Iterable) and not isinstance(value, str) else [value]
