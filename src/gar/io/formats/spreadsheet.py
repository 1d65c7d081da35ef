"""Excel and OpenDocument workbooks, whose sheets are laid out as text tables are."""

import csv
import io
from dataclasses import replace
from typing import Any

from gar._extras import require
from gar.errors import InputError
from gar.io import _text
from gar.io._columns import listing
from gar.io._header import find_header, is_number
from gar.io._options import Options
from gar.io._table import Table
from gar.io._units import fold
from gar.io.formats._guarded import reading

SUFFIXES = (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods")


def read(path: str, options: Options) -> Table:
    calamine = require("python_calamine", extra="xlsx")
    with reading(path, "a workbook"), calamine.CalamineWorkbook.from_path(path) as book:
        names = book.sheet_names
        wanted = [n for n in names if options.sheet is None or fold(n) == fold(str(options.sheet))]
        found = {name: book.get_sheet_by_name(name, load_merged_cells=False) for name in wanted}
        sheets = {name: sheet.to_python(skip_empty_area=False) for name, sheet in found.items()}
    filled = [name for name, rows in sheets.items() if sum(map(_has_number, rows[:500])) > 1]
    if len(chosen := filled or list(sheets)) != 1:
        raise InputError(path, f"has the sheets {listing(map(repr, names))}", "name one by {sheet}")
    rows = sheets[chosen[0]]
    used = [at for at, column in enumerate(zip(*rows, strict=True)) if set(column) != {""}]
    text = io.StringIO()
    csv.writer(text).writerows([_as_text(row[at]) for at in used] for row in rows)
    lines = _text.without_footer(path, list(io.StringIO(text.getvalue(), None)), options.footer)
    header = find_header(path, lines, options.header, dialect=csv.excel)
    # A cell that is a number has no decimal mark to doubt; one that is text may.
    typed = any(isinstance(cell, float) and not cell.is_integer() for row in rows for cell in row)
    commas = any(isinstance(c, str) and "," in c and is_number(c) for row in rows for c in row)
    if typed and not commas:
        options = replace(options, decimal=".")
    return Table(path, lines, header, options)


def _as_text(cell: Any) -> str:
    return str(cell).removesuffix(".0") if isinstance(cell, float) else str(cell)


def _has_number(row: list[Any]) -> bool:
    return any(is_number(str(cell)) for cell in row)
