"""The one reader of text tables."""

import math
import re
from array import array
from collections.abc import Iterator
from functools import cached_property
from itertools import batched

import numpy as np

from gar._checks import Array
from gar.errors import InputError
from gar.io import _text
from gar.io._columns import Column, Columns
from gar.io._header import Header, Row, split_rows
from gar.io._options import Options

# Each column is one string, far smaller than a list of cells. Text files hold no NUL.
_JOINT = "\0"
_CELLS_AT_ONCE = 20_000
# Finds a cell in which a mark cannot separate thousands, as it can in 1,234.
_SURELY_DECIMAL = {
    mark: re.compile(
        rf"(?:^|\0)\s*[-+\u2212]?(?![1-9]\d{{0,2}}[{mark}]\d{{3}}\s*(?:\0|$))"
        rf"\d*[{mark}]\d+(?:[eE][-+]?\d+)?\s*(?:\0|$)"
    )
    for mark in ".,"
}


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

    def __init__(self, path: str, lines: list[str], header: Header, options: Options) -> None:
        _text.within_limit(path, len(names := header.names), _text.MAX_COLUMNS, "columns")
        self.path, self._options = path, options
        self._open_ended = not lines[-1].endswith("\n")  # as a file that is cut short ends
        numbers = array("q")
        rows = self._full_rows(lines, header, numbers)
        blocks = batched(rows, max(16, _CELLS_AT_ONCE // len(names)), strict=False)
        pieces = [[_JOINT.join(column) for column in zip(*block, strict=True)] for block in blocks]
        texts = [_JOINT.join(column) for column in zip(*pieces, strict=True)]
        while texts[1:] and not names[-1] and not texts[-1].strip("\0 \t"):
            names, texts, self._open_ended = names[:-1], texts[:-1], False
        self.rows = np.array(numbers)
        super().__init__(path, names, texts, header.families)
        self.units = [below or own for below, own in zip(header.units, self.units, strict=False)]
        # A spreadsheet's last row of sums would otherwise pass for one more sample.
        above, _, last = self.vectors[0].rpartition(_JOINT)
        if re.fullmatch(r"(?i)\s*(grand )?totals?:?\s*", last) and last not in above:
            raise InputError(path, "it is a row of totals", "give {footer:1}", row=self.place(-1))

    def _full_rows(self, lines: list[str], header: Header, numbers: array[int]) -> Iterator[Row]:
        """Rows of exactly one cell a column. Their numbers are appended to `numbers`."""
        width = len(header.names)
        needed = max((at + 1 for at, name in enumerate(header.names) if name), default=width)
        for number, cells in split_rows(self.path, lines, header.dialect, header.skip):
            if len(cells) != width:
                # A remark that fills the table may be data, such as #N/A,1,2.
                if cells[0].startswith(("#", "%", "```")):
                    continue
                last = number == len(lines)
                short = len(cells) < needed and (not header.ragged or (last and self._open_ended))
                if short or "".join(cells[width:]).strip():
                    if last and self._options.raw:
                        self._open_ended = False
                        return
                    advice = "correct its separators, start a remark with #, or give {footer}"
                    advice = "if it is cut short or a remark, give {footer:1}" if last else advice
                    cause = f"it has {len(cells)} cells, not {needed}"
                    raise InputError(self.path, cause, advice, row=f"row {number}")
                cells = cells[:width] + [""] * (width - len(cells))
            numbers.append(number)
            yield cells

    def check_last_cell(self) -> int:
        """The count of whole rows. A last number that is short and off its course was cut."""
        if not self._open_ended or len(self) < 5:
            return len(self)
        cells, values = self.cells(-1)[-20:], self.floats(len(self.names) - 1)[-20:]
        with np.errstate(all="ignore"):
            bends = np.abs(np.diff(values, 2))
        usual, last = np.nan_to_num(bends[:-1]).max(), bends[-1]
        cut = len(cells[-1]) < np.median(list(map(len, cells))) and not last <= 4 * usual + 1e-9
        if cut and not self._options.raw:
            cause = f"the file seems cut short within {cells[-1]!r}, which follows {cells[-2]!r}"
            raise self.error(-1, -1, cause, "give {footer:1}, or end the line if it is right")
        return len(self) - bool(cut)

    def __len__(self) -> int:
        return len(self.rows)

    def place(self, row: int) -> str:
        return f"row {self.rows[row]}"

    def cells(self, column: Column) -> list[str]:
        """The text of a column's cells, without padding.

        Parameters
        ----------
        column : name or position (from 0)
        """
        return [cell.strip() for cell in self.vectors[self.index(column)].split(_JOINT)]

    def _parse(self, column: int) -> Array:
        # Python would read 1_0 as 10.
        text = self.vectors[column].replace("\u2212", "-").replace("_", "?")
        if not text.isascii():
            text = re.sub(r"(?<=\d)[\xa0\u202f](?=\d{3})", "", text)  # between thousands
        if self._options.decimal:
            text = _without_thousands(text, self._options.decimal)
        else:
            self._refuse_ambiguous_marks(column)
        cells = text.replace(",", ".").split(_JOINT)
        try:
            return np.fromiter(map(float, cells), float, len(cells))
        except ValueError:
            return np.fromiter(map(_float_or_nan, cells), float, len(cells))

    @cached_property
    def _has_decimal_commas(self) -> bool:
        return any("," in text and _SURELY_DECIMAL[","].search(text) for text in self.vectors)

    def _refuse_ambiguous_marks(self, column: int) -> None:
        text = self.vectors[column]
        if "," in text:
            doubtful = "," if not self._has_decimal_commas else "." if "." in text else None
        else:
            unsure = self._has_decimal_commas and not _SURELY_DECIMAL["."].search(text)
            doubtful = "." if unsure else None
        if doubtful is None or doubtful not in text:
            return
        for row, cell in enumerate(self.cells(column)):
            if doubtful in cell and re.fullmatch(r"[-+\u2212\d.,eE]+", cell):
                cause = f"the {doubtful!r} in {cell[:40]!r} may mark decimals or thousands"
                raise self.error(row, column, cause, "give {decimal:'.'} or {decimal:','}")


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
