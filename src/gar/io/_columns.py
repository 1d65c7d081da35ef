"""What files of every format have in common: columns, found by name or position."""

import difflib
import logging
import re
from collections.abc import Iterable, Mapping, Sequence
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from gar._checks import Array
from gar.errors import InputError
from gar.io._units import fold, split_name

type Column = str | int

LARGEST_NUMBER = 1e30

_MISSING = re.compile(r"(?i)|n/?a|null|none|[-?.]+|#[a-z/0]+[!?]|#n/a")
_NUMERAL = re.compile(r"(?i)[-+\u2212]?([\d.,]+(e[-+]?\d+)?|nan|nat|inf(inity)?)")


class Meaning(NamedTuple):
    """What a column holds, or "" if that is unknown, and the words that tell of which joint."""

    quantity: str
    joint: tuple[str, ...]


class Columns:
    """The columns of the file `path`, as vectors of one length: of numbers, text or dates.

    A column without a name has the name "". It may also go by that of its family, as a marker's do.
    """

    def __init__(
        self, path: str, names: Sequence[str], vectors: Sequence[Any], families: Sequence[str] = ()
    ) -> None:
        self.path, self.names, self.vectors, self.families = path, list(names), vectors, families
        if not len(vectors) or not len(self):
            raise InputError(path, "has no rows of data")
        self.bare = [split_name(name)[0] for name in names]  # without their units
        self.units = [split_name(name)[1] for name in names]
        self.parsed: dict[int, Array] = {}
        # What only some formats and layouts state:
        self.roles: dict[str, list[int]] = {}  # the defaults of time=, group= and columns=
        self.meanings: dict[int, Meaning] = {}
        self.usual_unit: str | None = None  # of positions, unless unit= says otherwise
        self.unit_doubt: str | None = None  # why a unit is unknown, if not just unstated
        self.splits: list[int] = []  # the rows at which further movements begin
        self.dt: float | None = None
        self.epoch = 0.0  # the ROS time at which a bag's own clock reads zero
        self.sparse = False  # a blank cell is a row of another publisher, and no dropout
        self.commands_precede = False  # a row's command is the one that led to its positions

    @cached_property
    def stems(self) -> list[str]:
        """The names in lower case, without their units."""
        return list(map(fold, self.bare))

    def __len__(self) -> int:
        return len(self.vectors[0])

    def place(self, row: int) -> str:
        """How the user finds a row of data in the file."""
        movement = int(np.searchsorted(self.splits, row, "right"))
        sample = f"row {row - [0, *self.splits][movement]} (from 0)"
        return f"movement {movement}, {sample}" if self.splits else sample

    def cells(self, column: Column) -> list[str]:
        return [cell.removesuffix(".0") for cell in map(str, self.vectors[self.index(column)])]

    def floats(self, column: int) -> Array:
        """A column as numbers, with NaN for each cell that is not one."""
        if column not in self.parsed:
            with np.errstate(all="ignore"):
                self.parsed[column] = self._parse(column)
        return self.parsed[column]

    def _parse(self, column: int) -> Array:
        vector = self.vectors[column]
        return vector.astype(float) if vector.dtype.kind in "fiub" else np.full(len(self), np.nan)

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
            raise self.fault(picked[bad[0, 0]], chosen[bad[0, 1]])
        return values

    def error(
        self, row: int | None, column: int, cause: str, advice: str = "", **values: Any
    ) -> InputError:
        """One that is about a cell, or a whole column."""
        place = None if row is None else self.place(row)
        return InputError(self.path, cause, advice, row=place, column=self.label(column), **values)

    def doubt(self, cause: str, advice: str, **values: Any) -> InputError:
        """An error about the choice of columns, which lists them."""
        listed = f"its columns are {listing(map(self.label, range(len(self.names))), 60)}"
        if not any(self.names):
            listed = f"it has no header, and its columns are numbered 0 to {len(self.names) - 1}"
        return InputError(self.path, f"{cause} ({listed})", advice, names=self.names, **values)

    def fault(self, row: int, column: int, advice: str = "", **values: Any) -> InputError:
        cell = self.cells(column)[row]
        cause = f"{cell[:40]!r} is not a finite number" if cell else "the cell is empty"
        return self.error(row, column, cause, advice, **values)

    def check_blank(self, column: int, rows: Array) -> None:
        """Refuse a cell among these that is mistyped, and not just missing or a number."""
        cells = self.cells(column) if len(rows) else []
        for row in rows:
            if not is_missing(cells[row]) and not _NUMERAL.fullmatch(cells[row]):
                raise self.fault(row, column, "correct it, or leave it blank")

    def index(self, column: Column, option: str = "columns") -> int:
        """The position of a column, given by position (from 0) or by name.

        Parameters
        ----------
        column : name or position
            Names match whatever their case and padding, with or without their unit.
        option : str
            Errors name it as the one to correct.
        """
        found = self.named(column) if isinstance(column, str) else []
        if len(found) > 1:
            raise self.doubt(f"names columns {found} {column!r}", f"give {{{option}}} by position")
        if found:
            return found[0]
        width = len(self.names)
        if re.fullmatch(r"\s*-?\d{1,9}\s*", str(column)) and -width <= int(column) < width:
            return int(column) % width
        close = difflib.get_close_matches(fold(str(column)), self.stems, 1, 0.8)
        hint = f": is it {self.label(self.stems.index(close[0]))}?" if close else ""
        raise self.doubt(f"has no column {column!r}{hint}", f"choose another for {{{option}}}")

    def indices(self, columns: Any, option: str) -> list[int]:
        """The positions of one column or several. A family's name stands for its members."""
        found = []
        for column in as_list(columns):
            members = self._positions[-1].get(fold(str(column)), ())
            found += [self.names[at] or at for at in members] or [column]
        return [self.index(column, option) for column in found]

    def named(self, name: str) -> list[int]:
        """The positions of the columns that match `name` best."""
        exact, folded, bare, _ = self._positions
        return exact.get(name.strip()) or folded.get(fold(name)) or bare.get(fold(name), [])

    @cached_property
    def _positions(self) -> list[dict[str, list[int]]]:
        spellings = self.names, map(fold, self.names), self.stems, map(fold, self.families)
        lookups: list[dict[str, list[int]]] = [{} for _ in spellings]
        for lookup, keys in zip(lookups, spellings, strict=True):
            for position, key in enumerate(keys):
                if key:
                    lookup.setdefault(key, []).append(position)
        return lookups

    def label(self, column: int) -> str:
        return repr(self.names[column][:80]) if self.names[column] else str(column)

    def report(self, roles: Mapping[str, Mapping[int, str | None]]) -> None:
        """Log what was read as what, from each role's columns and their units."""
        read = {
            role: [{"column": self.bare[at] or at, "unit": u or None} for at, u in units.items()]
            for role, units in roles.items()
            if units
        }
        logging.getLogger("gar.io").info("read %s: %s", self.path, read)

    def bare_of(self, columns: Iterable[int]) -> list[str]:
        return [self.bare[at] for at in columns]

    def varies(self, column: int) -> bool:
        return len(np.unique(np.nan_to_num(self.floats(column)))) > 1

    def keys(self, columns: Iterable[int]) -> list[Column]:
        """What a user would type to choose these columns."""
        return [self.bare[at] if self.named(self.bare[at]) == [at] else at for at in columns]


def columns_of(path: str, columns: Sequence[tuple[str, Array, str]]) -> Columns:
    """From the name, vector and family of each."""
    return Columns(path, *zip(*columns, strict=True)) if columns else Columns(path, (), ())


def is_missing(cell: str) -> bool:
    return bool(_MISSING.fullmatch(cell))


def listing(items: Iterable[str], most: int = 20) -> str:
    texts = list(items)
    return ", ".join(texts[:most]) + (f" and {len(texts) - most} more" if texts[most:] else "")


def as_list(value: Any) -> list[Any]:
    """An option that takes one value or several or None, as a list."""
    if value is None:
        return []
    return list(value) if isinstance(value, Iterable) and not isinstance(value, str) else [value]
