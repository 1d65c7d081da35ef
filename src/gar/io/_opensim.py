"""OpenSim's motion and storage files, and TRC marker files."""

from __future__ import annotations

import re
from dataclasses import replace

import numpy as np

from gar._checks import Array
from gar.io._layout import Layout, find_dialect, find_layout
from gar.io._table import Table
from gar.io._text import read_lines
from gar.io._units import fold, parse_unit

_TRANSLATION = re.compile(r"_(t[xyz]|p[xyz]|translation\d?)(_[lr])?(/value)?$")
_NOT_A_COORDINATE = re.compile(
    r"moment|force|torque|activation|length|(speed|_u|_vel|_v[xyz]|[_.][xyz])$"
)


class Motion(Table):
    """A `.mot` or `.sto` file. Which columns are angles is told by their names alone."""


class Markers(Table):
    """A `.trc` file, whose columns are `frame`, `time` and each marker's `.x`, `.y` and `.z`."""

    rate = 0.0

    def times(self, column: int) -> Array:
        """Times from the frame rate, if they agree: rounded ones make velocities jitter."""
        printed = super().times(column)
        if self.rate > 0:
            frames = super().times(0)
            exact = printed[0] + (frames - frames[0]) / self.rate
            if np.abs(exact - printed).max() <= 1.001e-3:
                return exact
        return printed


def read_motion(path: str, decimal: str | None) -> Motion:
    lines = read_lines(path)
    end = next((at for at, line in enumerate(lines) if _starts(line, "endheader")), None)
    if end is None:
        raise ValueError(f"{path} has no 'endheader' line, so it is not an OpenSim file")
    header = "\n".join(map(fold, lines[:end]))
    table = Motion(path, lines, find_layout(path, lines, None, end + 1), decimal)
    if rows := re.search(r"(?m)^(?:nrows ?= ?|datarows )(\d{1,18})", header):
        _check_complete(table, int(rows[1]))
    flag = re.search(r"(?m)^indegrees ?= ?(yes|no)\b", header)
    flag = flag or re.search(r"(?m)^angles are in (degrees|radians)", header)
    angle = ("deg" if flag[1] in ("yes", "degrees") else "rad") if flag else None
    for column, stem in enumerate(table.stems):
        if table.units[column]:
            continue
        if stem == "time":
            table.units[column] = "s"
        elif _TRANSLATION.search(stem):
            table.units[column] = "m"
        elif not _NOT_A_COORDINATE.search(stem):
            table.units[column] = angle
    return table


def read_markers(path: str, decimal: str | None) -> Markers:
    lines = read_lines(path)
    at = next((at for at, line in enumerate(lines) if _starts(line, "frame#")), 0)
    dialect = find_dialect(lines, at + 2)
    head = [cells for _, cells in dialect.rows(path, lines[: at + 1], strict=False)]
    if len(head) < 3:
        raise ValueError(f"{path} lacks the DataRate and Frame# rows of a .trc file")
    facts = dict(zip(map(fold, head[-3]), map(str.strip, head[-2]), strict=False))
    markers = [name.strip() for name in head[-1][2:] if name.strip()]
    names = ["frame", "time", *(f"{marker}.{axis}" for marker in markers for axis in "xyz")]
    units = ["frames", "s", *[parse_unit(facts.get("units", ""))] * (3 * len(markers))]
    layout = Layout(dialect, names, units, at + 1)
    if lines[at + 1 :] and _starts(lines[at + 1].lstrip(',;\t "'), "x"):
        layout = replace(layout, skip=at + 2)
    # Exporters leave out the last cells of a row when those markers were not seen.
    table = Markers(path, lines, layout, decimal, ragged=True)
    if re.fullmatch(r"\d{1,18}", frames := facts.get("numframes", "")):
        _check_complete(table, int(frames))
    if re.fullmatch(r"\d{1,9}([.,]\d*)?", rate := facts.get("datarate", "")):
        table.rate = float(rate.replace(",", "."))
    return table


def _starts(line: str, word: str) -> bool:
    return line.lstrip(' \t"').lower().startswith(word)


def _check_complete(table: Table, declared: int) -> None:
    if len(table) < declared:
        raise ValueError(
            f"{table.path} has {len(table)} rows of data but its header declares {declared}: "
            "it is cut short, or the header needs correcting"
        )
