"""Writing tables in which users' text stays text."""

from __future__ import annotations

import csv
import io
import re
from collections.abc import Iterable, Sequence
from typing import Any

from gar._files import PathLike, atomic_write

# A spreadsheet runs a cell that starts like a formula. A signed number is harmless.
_FORMULA = re.compile(r"(?![-+]\d*\.?\d+([eE][-+]?\d+)?\Z)\s*[-+=@]")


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
    """Write a CSV file, whole or not at all. Text that starts like a formula gets a leading '."""
    with atomic_write(path) as file:
        file.write((csv_text([header]) + csv_text(rows)).encode(errors="backslashreplace"))
