"""Opening a file of any format as columns. Each format's module knows what is particular to it."""

import os
from collections.abc import Sequence
from pathlib import Path

from gar._files import PathLike
from gar.errors import InputError
from gar.io import _text
from gar.io._columns import Column, Columns
from gar.io._header import find_header
from gar.io._layouts import with_layout
from gar.io._options import Options
from gar.io._table import Table
from gar.io.formats import arrays, c3d, opensim, parquet, ros, spreadsheet


def open_columns(path: str, options: Options, wanted: Sequence[Column]) -> Columns:
    """The columns of a file. Of one that holds many variables, only the `wanted` are taken."""
    suffix = _checked_suffix(path)
    if suffix in arrays.SUFFIXES:
        return arrays.read(path, options, wanted)
    if options.variable is not None or options.transpose or options.axes:
        raise InputError(path, "holds no arrays", "leave out {variable}, {transpose} and {axes}")
    if suffix in ros.SUFFIXES:
        return ros.read(path, options.topic)
    if suffix == ".c3d":
        return c3d.read(path)
    if suffix == ".parquet":
        return with_layout(parquet.read(path))
    if suffix in (".mot", ".sto"):
        return opensim.read_motion(path, options)
    if suffix == ".trc":
        return opensim.read_markers(path, options)
    return with_layout(_open_table(path, suffix, options))


def read_table(
    path: PathLike,
    *,
    header: int | None = None,
    footer: int = 0,
    decimal: str | None = None,
    sheet: str | None = None,
) -> Table:
    """Read a spreadsheet, or a delimited text file, which may be compressed with gzip (`.gz`).

    Parameters
    ----------
    path : path
        The file.
    header : int, optional
        The row of the column names, counted from 1, or 0 if there is none. By default it is
        the last row of words above the numbers.
    footer : int
        How many rows at the end to leave out, such as totals or a line that is cut short.
    decimal : "." or ",", optional
        The decimal mark, where the numbers leave it in doubt.
    sheet : str, optional
        The sheet of a workbook. The default is the only one that holds numbers.

    Returns
    -------
    Table
        Use its `index`, `cells` and `numbers`.
    """
    options = Options(False, header=header, footer=footer, decimal=decimal, sheet=sheet)
    return _open_table(name := os.fspath(path), _checked_suffix(name), options)


def _open_table(path: str, suffix: str, options: Options) -> Table:
    if suffix in spreadsheet.SUFFIXES:
        return spreadsheet.read(path, options)
    lines = _text.read_lines(path, options.footer)
    return Table(path, lines, find_header(path, lines, options.header), options)


def _checked_suffix(path: str) -> str:
    """That of a regular file that is neither empty nor past the limit, or of a bag's folder."""
    if Path(path, "metadata.yaml").is_file():
        return ".bag"
    size, suffix = os.path.getsize(path), Path(path.lower().removesuffix(".gz")).suffix
    if not os.path.isfile(path):
        raise OSError(f"{path} is not a regular file")
    if not size:
        raise InputError(path, "is empty")
    if suffix not in (*ros.SUFFIXES, *arrays.HDF5, ".parquet"):  # which are read in parts
        _text.within_limit(path, size, _text.MAX_FILE_BYTES, "bytes")
    return suffix
