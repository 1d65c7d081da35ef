"""Where a table's header and data are, among titles, comments and rows of units."""

from __future__ import annotations

import csv
import re
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import islice
from typing import NamedTuple

from gar._extras import require
from gar.io._units import parse_unit

_HEAD_ROWS = 500
_HEAD_CHARACTERS = 2**20
_SAMPLE_ROWS = 40
_SAMPLE_CHARACTERS = 8000

_NUMBER = re.compile(r"(?i)[-+\u2212]?([.,]?\d[\d.,]*(e[-+\u2212]?\d+)?|nan|inf(inity)?)")
_MISSING = re.compile(r"(?i)|n/?a|null|none|[-?.]+|#[a-z/0]+[!?]|#n/a")
_COMMENT = re.compile(r"[#%]+\s|```|sep=.$")


class Row(NamedTuple):
    number: int
    cells: list[str]


@dataclass(frozen=True)
class Dialect:
    delimiter: str
    quotechar: str = '"'
    escapechar: str | None = None

    def rows(
        self, path: str, lines: Iterable[str], skip: int = 0, *, strict: bool = True
    ) -> Iterator[tuple[int, list[str]]]:
        """The number and cells of each row that is not blank, after `skip` lines."""
        lines = islice(lines, skip, None)
        if self.delimiter == " ":
            lines = (" ".join(line.split()) for line in lines)
        reader = csv.reader(
            lines,
            delimiter=self.delimiter,
            quotechar=self.quotechar,
            escapechar=self.escapechar,
            skipinitialspace=True,
            strict=strict,
        )
        number = skip + 1
        try:
            for cells in reader:
                if cells and (cells[0].strip() or "".join(cells).strip()):
                    yield number, cells
                number = skip + reader.line_num + 1
        except csv.Error as error:
            raise ValueError(
                f"{path}, row {number}: a quote is misplaced or a cell is too long ({error})"
            ) from None


@dataclass(frozen=True)
class Layout:
    """The columns' names and units, and how many lines lie above the data."""

    dialect: Dialect
    names: list[str]
    units: list[str | None]
    skip: int


def is_comment(cells: list[str], width: int) -> bool:
    """Whether a row is a remark. One that fills the table may be data, such as `#N/A,1,2`."""
    return cells[0].startswith(("#", "%", "```")) and len(cells) != width


def find_dialect(lines: list[str], skip: int = 0) -> Dialect:
    """Ask CleverCSV about a sample from the end of the head, where titles have ended."""
    head = [line for line in _head(lines, skip) if line.strip(",;|\t \n")]
    head = [line for line in head if not _COMMENT.match(line)] or head
    sample = [line[:_SAMPLE_CHARACTERS].rstrip("\n") for line in head[-_SAMPLE_ROWS:]]
    while len(sample) > 3 and sum(map(len, sample)) > _SAMPLE_CHARACTERS:
        del sample[0]
    # In a short file, titles would outvote the rows that hold numbers.
    data = [line for line in sample if any(map(_is_number, re.split(r"[\s,;|\"']+", line)))]
    if len(data) > 3:
        sample = data[len(data) // 2 - 1 :]
    detector = require("clevercsv", extra="io").Detector()
    found = detector.detect("\n".join(sample), delimiters=",;\t|") if sample else None
    if found is None or not found.delimiter:
        return Dialect(" " if data and len(data[-1].split()) > 1 else ",")
    return Dialect(
        found.delimiter,
        "'" if found.quotechar == "'" else '"',
        "\\" if found.escapechar == "\\" else None,
    )


def find_layout(path: str, lines: list[str], header: int | None, skip: int = 0) -> Layout:
    """Lay out the table that begins after `skip` lines. `header` is as in `read_table`."""
    skip = header - 1 if header else skip
    dialect = find_dialect(lines, skip)
    rows = [
        Row(skip + number, [cell.strip() for cell in cells])
        for number, cells in dialect.rows(path, _head(lines, skip), strict=False)
    ]
    if not rows:
        raise ValueError(f"{path} is empty" + (f" from row {skip + 1} on" if skip else ""))
    sample = ([row for row in rows if any(map(_is_number, row.cells))] or rows)[-_SAMPLE_ROWS:]
    width = Counter(len(row.cells) for row in reversed(sample)).most_common(1)[0][0]
    sample = [row for row in sample if len(row.cells) == width]
    numeric = [
        column
        for column in range(width)
        if 2 * sum(_is_number(row.cells[column]) for row in sample) > len(sample)
    ]
    if header is None:
        at = _find_header(rows, numeric, width) if numeric else rows.index(sample[0])
    else:
        at = 0 if header else None
    if at is None:
        first = next((row for row in rows if not _is_title(row.cells, width)), rows[0])
        if header is None and width > 1 and _counts_columns(first.cells):
            raise ValueError(
                f"{path}, row {first.number} may number the columns or hold data; "
                f"give header={first.number} if it is a header, else header=0"
            )
        return Layout(dialect, [""] * width, [None] * width, first.number - 1)
    names = _names(rows[at].cells, dialect, width)
    units: list[str | None] = [None] * len(names)
    if rows[at + 1 :] and _is_units(rows[at + 1].cells):
        at += 1
        stated = _names(rows[at].cells, dialect, width)[: len(names)]
        units[: len(stated)] = map(parse_unit, stated)
    if not rows[at + 1 :]:
        raise ValueError(f"{path} has no rows of data below row {rows[at].number}")
    return Layout(dialect, names, units, rows[at + 1].number - 1)


def _head(lines: list[str], skip: int) -> list[str]:
    head: list[str] = []
    size = filled = 0
    for line in islice(lines, skip, None):
        head.append(line)
        size += len(line)
        filled += not line.isspace()
        if filled >= _HEAD_ROWS or (size > _HEAD_CHARACTERS and filled > 5):
            break
    return head


def _find_header(rows: list[Row], numeric: list[int], width: int) -> int | None:
    """The last row above the data that has words where the data has numbers."""
    candidates: list[int] = []
    for at, (_, cells) in enumerate(rows):
        over_numbers = [cells[column] for column in numeric if column < len(cells)]
        numbers = sum(map(_is_number, over_numbers))
        words = sum(not is_missing(cell) for cell in over_numbers) - numbers
        if 2 * numbers > len(numeric) and not _is_title(cells, width):
            break
        if not numbers and 2 * words >= len(numeric):
            candidates.append(at)
    if len(candidates) > 1 and _is_units(rows[candidates[-1]].cells):
        candidates.pop()
    # A remark does not displace a header; only NumPy's kind, alone, is one itself.
    plain = [at for at in candidates if not _COMMENT.match(" ".join(rows[at].cells))]
    full = [at for at in candidates if len(rows[at].cells) >= width]
    for choice in ([at for at in plain if at in full], full, plain):
        if choice and (choice is not plain or len(rows[choice[-1]].cells) > 1):
            return choice[-1]
    return None


def _names(cells: list[str], dialect: Dialect, width: int) -> list[str]:
    if dialect.delimiter == " " and len(cells) > width:
        return re.findall(r"\S+(?: [\[(][^\])]*[\])])?", " ".join(cells).lstrip("#% "))
    return [re.sub(r"^[#%]+\s+", "", cells[0]), *cells[1:]]


def is_missing(cell: str) -> bool:
    return bool(_MISSING.fullmatch(cell))


def _is_number(cell: str) -> bool:
    return bool(_NUMBER.fullmatch(cell))


def _is_title(cells: list[str], width: int) -> bool:
    if _is_number(cells[0]) or all(map(is_missing, cells)):
        return False
    return len(cells) != width or not any(map(_is_number, cells))


def _is_units(cells: list[str]) -> bool:
    filled = [cell for cell in cells if cell not in ("", "-")]
    known = sum(bool(parse_unit(cell) or re.fullmatch(r"\[.*\]|\(.*\)", cell)) for cell in filled)
    return 2 * known >= len(filled) > 0 and not any(map(_is_number, cells))


def _counts_columns(cells: list[str]) -> bool:
    """Whether a row reads 0, 1, 2..., as the header that pandas gives an unnamed table does."""
    counted = cells if cells[0] else cells[1:]
    return counted == [str(position) for position in range(len(counted))]
