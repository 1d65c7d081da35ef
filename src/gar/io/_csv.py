"""The one CSV writer. Users' text stays text."""

import csv
import io
import re
from collections.abc import Iterable, Sequence
from itertools import batched, chain
from typing import Any

import numpy as np

from gar._checks import Array
from gar._files import PathLike, atomic_write

# A spreadsheet runs a cell that starts like a formula. A signed number is harmless.
_FORMULA = re.compile(r"(?![-+]\d*\.?\d+([eE][-+]?\d+)?\Z)\s*[-+=@]")
_ROWS_AT_ONCE = 1000


def csv_text(rows: Iterable[Iterable[Any]]) -> str:
    """Comma-separated rows, with numbers at full precision and formulas defused."""
    text = io.StringIO()
    csv.writer(text, lineterminator="\n").writerows(
        [_inert(cell) if isinstance(cell, str) else cell for cell in row] for row in rows
    )
    return text.getvalue()


def _inert(cell: str) -> str:
    one_line = " ".join(cell.splitlines())
    return "'" + one_line if _FORMULA.match(one_line) else one_line


def write_table(path: PathLike, header: Sequence[str], rows: Iterable[Iterable[Any]]) -> None:
    """Write a CSV file, whole or not at all. Text that starts like a formula gets a leading '.

    Parameters
    ----------
    path : path
        The file to write.
    header : sequence of str
        The columns' names.
    rows : iterable of rows
        Numbers and text; None is a blank cell. They are written as they come.
    """
    with atomic_write(path) as file:
        for block in batched(chain([header], rows), _ROWS_AT_ONCE, strict=False):
            file.write(csv_text(block).encode(errors="backslashreplace"))


def write_numbers(
    path: PathLike, head: str, blocks: Iterable[tuple[str, Array]], separator: str = ","
) -> None:
    """Write `head`, then each array's rows after its prefix, without a call for each cell."""
    with atomic_write(path) as file:
        file.write(head.encode(errors="backslashreplace"))
        for prefix, block in blocks:
            line = prefix + separator.join(["%r"] * block.shape[1]) + "\n"
            for part in np.split(block, range(_ROWS_AT_ONCE, len(block), _ROWS_AT_ONCE)):
                file.write((line * len(part) % tuple(part.ravel().tolist())).encode())
