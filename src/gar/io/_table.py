"""The one reader of text tables."""

from __future__ import annotations

import math
import os
import re
from array import array
from collections.abc import Iterable, Iterator
from functools import cached_property
from itertools import islice

import numpy as np

from gar import _checks
from gar._checks import Array
from gar._files import PathLike
from gar.io import _text
from gar.io._columns import Column, Columns, as_list
from gar.io._layout import Layout, find_layout, is_comment

# Each column is one string, far smaller than a list of cells. Text files hold no NUL.
_JOINT = "\0"
_CELLS_AT_ONCE = 20_000


def _decimal_pattern(mark: str) -> re.Pattern[str]:
    """Finds a cell in which `mark` cannot separate thousands, as it can in 1,234."""
    sign = r"\s*[-+\u2212]?"
    return re.compile(
        rf"(?:^|\0){sign}(?![1-9]\d{{0,2}}[{mark}]\d{{3}}\s*(?:\0|$))"
        rf"\d*[{mark}]\d+(?:[eE][-+]?\d+)?\s*(?:\0|$)"
    )


_SURELY_DECIMAL = {mark: _decimal_pattern(mark) for mark in ".,"}


class Table(Columns):
    """The cells of a text table, as `read_table` returns them.

    Attributes
    ----------
    names : list of str
        The header without padding; "" for each column if there is none.
    units : list of str or None
        The unit that the file states for each column.
    rows : (N,) array
        The file's row, counted from 1 as editors do, of each row of data.
    """

    def __init__(
        self,
        path: str,
        lines: list[str],
        layout: Layout,
        decimal: str | None = None,
        *,
        ragged: bool = False,
    ) -> None:
        _text.within_limit(path, len(layout.names), _text.MAX_COLUMNS, "columns")
        super().__init__(path, layout.names)
        self.units = [below or own for below, own in zip(layout.units, self.units, strict=True)]
        self._decimal = None if decimal is None else _checks.choice("decimal", decimal, (".", ","))
        numbers = array("q")
        rows = self._full_rows(layout.dialect.rows(path, lines, layout.skip), numbers, ragged)
        pieces = []
        while block := list(islice(rows, max(16, _CELLS_AT_ONCE // len(self.names)))):
            pieces.append([_JOINT.join(column) for column in zip(*block, strict=True)])
        if not pieces:
            raise ValueError(f"{path} has no rows of data")
        self.rows = np.array(numbers)
        self._columns = [_JOINT.join(column) for column in zip(*pieces, strict=True)]
        while not self.names[-1] and not self._columns[-1].strip("\0 \t") and self.names[1:]:
            for per_column in (self.names, self.stems, self.units, self._columns):
                per_column.pop()
        self._refuse_total()

    def _refuse_total(self) -> None:
        """A spreadsheet's last row of sums would otherwise pass for one more sample."""
        above, _, last = self._columns[0].rpartition(_JOINT)
        if re.fullmatch(r"(?i)\s*(grand )?totals?:?\s*", last) and last not in above:
            raise ValueError(f"{self.path}, {self.place(-1)} is a row of totals; delete it")

    def _full_rows(
        self, rows: Iterable[tuple[int, list[str]]], numbers: array[int], ragged: bool
    ) -> Iterator[list[str]]:
        """Rows of exactly one cell a column. Their numbers are appended to `numbers`."""
        width = len(self.names)
        needed = max((at + 1 for at, name in enumerate(self.names) if name), default=width)
        for number, cells in rows:
            if len(cells) != width:
                if is_comment(cells, width):
                    continue
                if (len(cells) < needed and not ragged) or "".join(cells[width:]).strip():
                    raise ValueError(
                        f"{self.path}, row {number} has {len(cells)} cells, but the table has "
                        f"{needed} columns: it is cut short, or has a stray separator or remark"
                    )
                cells = cells[:width] + [""] * (width - len(cells))
            numbers.append(number)
            yield cells

    def __len__(self) -> int:
        return len(self.rows)

    def place(self, row: int) -> str:
        return f"row {self.rows[row]}"

    def cells(self, column: Column) -> list[str]:
        return [cell.strip() for cell in self._columns[self.index(column)].split(_JOINT)]

    def numbers(self, columns: Iterable[Column], rows: Array | None = None) -> Array:
        chosen = [self.index(column) for column in as_list(columns)]
        picked = np.arange(len(self)) if rows is None else np.arange(len(self))[rows]
        values = np.empty((len(picked), len(chosen)))
        for at, column in enumerate(chosen):
            values[:, at] = self._convert(column)[picked]
        if not (good := np.isfinite(values)).all():
            at_row, at = np.unravel_index(good.argmin(), good.shape)  # type: ignore[assignment]
            row, column = int(picked[at_row]), chosen[at]
            cell = self.cells(column)[row]
            fault = f"{cell[:40]!r} is not a finite number" if cell else "the cell is empty"
            raise ValueError(f"{self.where(row, column)}: {fault}")
        return values

    def _convert(self, column: int) -> Array:
        """A column as numbers, with NaN for each cell that is not one."""
        # Python would read 1_0 as 10.
        text = self._columns[column].replace("\u2212", "-").replace("_", "?")
        if self._decimal:
            text = _without_thousands(text, self._decimal)
        else:
            self._refuse_ambiguous_marks(column)
        cells = text.replace(",", ".").split(_JOINT)
        try:
            return np.fromiter(map(float, cells), float, len(cells))
        except ValueError:
            return np.fromiter(map(_float_or_nan, cells), float, len(cells))

    @cached_property
    def _has_decimal_commas(self) -> bool:
        return any("," in text and _SURELY_DECIMAL[","].search(text) for text in self._columns)

    def _refuse_ambiguous_marks(self, column: int) -> None:
        text = self._columns[column]
        if "," in text:
            doubtful = "," if not self._has_decimal_commas else "." if "." in text else None
        else:
            unsure = self._has_decimal_commas and not _SURELY_DECIMAL["."].search(text)
            doubtful = "." if unsure else None
        if doubtful is None or doubtful not in text:
            return
        for row, cell in enumerate(self.cells(column)):
            if doubtful in cell and re.fullmatch(r"[-+\u2212\d.,eE]+", cell):
                raise ValueError(
                    f"{self.where(row, column)}: the {doubtful!r} in {cell[:40]!r} may mark "
                    "decimals or thousands; give decimal='.' or decimal=','"
                )


def _without_thousands(text: str, decimal: str) -> str:
    """Drop well-placed thousands marks, and spoil the cells that have any other."""
    mark = "," if decimal == "." else "."
    grouped = rf"(?<![\d.,])[1-9]\d{{0,2}}(?:[{mark}]\d{{3}})+(?!\d)"
    return re.sub(grouped, lambda match: match[0].replace(mark, ""), text).replace(mark, "?")


def _float_or_nan(cell: str) -> float:
    try:
        return float(cell)
    except ValueError:
        return math.nan


def read_table(path: PathLike, *, header: int | None = None, decimal: str | None = None) -> Table:
    """Read a delimited text file, which may be compressed with gzip (`.gz`).

    Parameters
    ----------
    header : int, optional
        The row of the column names, counted from 1, or 0 if there is none. By default it is
        the last row of words above the numbers.
    decimal : "." or ",", optional
        The decimal mark, where the numbers leave it in doubt.

    Returns
    -------
    Table
        Use its `index`, `cells` and `numbers`.
    """
    name = os.fspath(path)
    if header is not None:
        header = _checks.count("header", header, least=0)
    lines = _text.read_lines(name)
    return Table(name, lines, find_layout(name, lines, header), decimal)
