"""Where a text table's header and data are.

The data begin at the first full row of numbers. The header is the last row of names above it,
apart from a row of units. Whatever comes before is a title.
"""

import csv
import re
from collections.abc import Iterable, Iterator, Sequence
from itertools import islice
from statistics import mode
from typing import Any, NamedTuple

from gar._extras import require
from gar.errors import InputError
from gar.io._columns import is_missing
from gar.io._units import parse_unit

_HEAD_ROWS, _SAMPLE_ROWS, _SAMPLE_CHARACTERS = 500, 20, 8000

is_number = re.compile(
    r"(?i)[-+\u2212]?([.,]?\d[\d.,\xa0\u202f]*(e[-+\u2212]?\d+)?|nan|inf(inity)?)"
    r"|[\d-]*[t ]?\d+:\d+:\S+"
).fullmatch
Row = list[str]


class Header(NamedTuple):
    """The columns' names and units, and how many lines lie above the data."""

    dialect: type[csv.Dialect]
    names: list[str]
    units: list[str | None]
    skip: int
    families: Sequence[str] = ()
    ragged: bool = False  # whether a row may leave out its last cells


def split_rows(
    path: str, lines: Iterable[str], dialect: type[csv.Dialect], skip: int = 0, strict: bool = True
) -> Iterator[tuple[int, Row]]:
    """The number and cells of each row that is not blank, after `skip` lines."""
    lines = islice(lines, skip, None)
    if dialect.delimiter == " ":
        lines = (" ".join(line.split()) for line in lines)
    reader = csv.reader(lines, dialect, skipinitialspace=True, strict=strict)
    number = skip + 1
    try:
        for cells in reader:
            if cells and (cells[0].strip() or "".join(cells).strip()):
                yield number, cells
            number = skip + reader.line_num + 1
    except csv.Error as error:
        cause = f"a quote is misplaced or a cell is too long ({error})"
        raise InputError(path, cause, row=f"row {number}") from None


def find_dialect(lines: list[str], skip: int) -> type[csv.Dialect]:
    """Ask CleverCSV about the later rows of the head, where titles have ended."""
    head = [line for line in lines[skip : skip + _HEAD_ROWS] if line.strip(",;|\t \n")]
    head = [line for line in head if not re.match(r"[#%]+\s|```|sep=.$", line)] or head
    count = min(_SAMPLE_ROWS, max(3, len(head) // 2 + 1))
    sample = [line[: _SAMPLE_CHARACTERS // 4].rstrip("\n") for line in head[-count:]]
    detector = require("clevercsv", extra="io").Detector()
    found = detector.detect("\n".join(sample), delimiters=",;\t|") if sample else None

    class Found(csv.excel):
        spaced = bool(sample) and any(map(is_number, sample[-1].split()))
        delimiter = (found and found.delimiter) or (" " if spaced else ",")
        quotechar = "'" if found and found.quotechar == "'" else '"'
        escapechar = "\\" if found and found.escapechar == "\\" else None

    return Found


def find_header(
    path: str, lines: list[str], header: int | None, skip: int = 0, dialect: Any = None
) -> Header:
    """Lay out the table that begins after `skip` lines. `header` is as in `read_table`."""
    skip = header - 1 if header else skip
    dialect = dialect or find_dialect(lines, skip)
    head = list(islice(split_rows(path, lines, dialect, skip, strict=False), _HEAD_ROWS))
    if not head:
        raise InputError(path, "is empty" + (f" from row {skip + 1} on" if skip else ""))
    rows = [[cell.strip() for cell in cells] for _, cells in head]
    data = ([row for row in rows if any(map(is_number, row))] or rows)[-_SAMPLE_ROWS:]
    width = mode(map(len, reversed(data)))
    counts = [sum(1 for row in data if row[at:] and is_number(row[at])) for at in range(width)]
    numeric = [at for at in range(width) if 2 * counts[at] > len(data)]

    first, named = _rows_of_names(rows, numeric, width) if header is None else (0, [0][:header])
    if not named:
        counted = rows[first][not rows[first][0] :]  # pandas heads an unnamed table with 0, 1, 2...
        if header is None and width > 1 and counted == list(map(str, range(len(counted)))):
            row, advice = head[first][0], "give {header} if it is a header, else {header:0}"
            raise InputError(path, f"may number its columns in row {row}", advice, header=row)
        return Header(dialect, [""] * width, [None] * width, head[first][0] - 1)
    at = max(named, key=lambda at: (_rank_as_header(rows[at], width), at))
    names = _names(rows[at], dialect, width)
    units: list[str | None] = [None] * len(names)
    if rows[at + 1 :] and _is_units(rows[at + 1]):
        at += 1
        stated = _names(rows[at], dialect, width)[: len(names)]
        units[: len(stated)] = map(parse_unit, stated)
    if not rows[at + 1 :]:
        raise InputError(path, f"has no rows of data below row {head[at][0]}")
    return Header(dialect, names, units, head[at + 1][0] - 1)


def _rows_of_names(rows: list[Row], numeric: list[int], width: int) -> tuple[int, list[int]]:
    """The first row of data, and the rows above it that have words where it has numbers."""
    if not numeric:
        return 0, [[len(row) for row in rows].index(width)]
    named: list[int] = []
    for at, row in enumerate(rows):
        cells = [row[column] for column in numeric if row[column:] and not is_missing(row[column])]
        numbers = sum(map(bool, map(is_number, cells)))
        if 2 * numbers > len(cells) and (len(row) == width or is_number(row[0])):
            return at, named
        if not numbers and 2 * len(cells) >= len(numeric) and len(row) >= min(2, width):
            named.append(at)
    return 0, named


def _rank_as_header(row: Row, width: int) -> tuple[bool, ...]:
    """A header fills the table, and is neither units nor, if there is a choice, a remark."""
    return len(row) >= width, not _is_units(row), not re.match(r"[#%]+(\s|$)", row[0])


def _names(cells: Row, dialect: type[csv.Dialect], width: int) -> list[str]:
    if dialect.delimiter == " " and len(cells) > width:
        return re.findall(r"\S+(?: [\[(][^\])]*[\])])?", " ".join(cells).lstrip("#% "))
    return [re.sub(r"^[#%]+\s+", "", cells[0]), *cells[1:]]


def _is_units(cells: Row) -> bool:
    filled = [cell for cell in cells if cell not in ("", "-")]
    known = sum(bool(parse_unit(cell) or re.fullmatch(r"\[.*\]|\(.*\)", cell)) for cell in filled)
    return 2 * known >= len(filled) and not any(map(is_number, cells))
