"""OpenSim's motion and storage files, and TRC marker files.

Their headers' counts of rows are ignored: trimming a file commonly leaves them as they were.
"""

import re

import numpy as np

from gar.errors import InputError
from gar.io._header import Header, find_dialect, find_header, split_rows
from gar.io._options import Options
from gar.io._table import Table
from gar.io._text import read_lines
from gar.io._units import fold, parse_unit
from gar.io.formats.c3d import marker_columns

_NOT_A_COORDINATE = re.compile(
    r"moment|force|torque|activation|length|(speed|_u|_vel|_v[xyz]|[_.][xyz])$"
)
# The coordinates of OpenSim's gait models, which many others have adopted.
_NAMED_UNITS = {
    "s": "^time$",
    "m": r"_(t[xyz]|p[xyz]|translation\d?)(_[lr])?(/value)?$",
    "rad": r"knee_angle_[lr]_beta(/value)?$",
}
_ROTATION = re.compile(
    r"(^|/)(pelvis_(tilt|list|rotation)|lumbar_(extension|bending|rotation)"
    r"|(hip_(flexion|adduction|rotation)|(knee|ankle|subtalar|mtp)_angle)_[lr])(/value)?$"
)


def read_motion(path: str, options: Options) -> Table:
    lines = read_lines(path, options.footer)
    end = next((at for at, line in enumerate(lines) if _starts(line, "endheader")), None)
    if end is None:
        raise InputError(path, "has no 'endheader' line, so it is not an OpenSim file")
    table = Table(path, lines, find_header(path, lines, None, end + 1), options)
    header = "\n".join(map(fold, lines[:end]))
    flag = re.search(r"(?m)^(?:indegrees ?= ?|angles are in )(yes|no|degrees|radians)\b", header)
    degrees = flag and flag[1] in ("yes", "degrees")
    table.unit_doubt = "it states no unit, as the file has no inDegrees line"
    if degrees:
        table.unit_doubt = "it is in deg, rad or m: OpenSim puts only pure rotations in degrees"
    for column, stem in enumerate(table.stems):
        unit = next((unit for unit, names in _NAMED_UNITS.items() if re.search(names, stem)), None)
        if flag and stem != "time" and not _NOT_A_COORDINATE.search(stem):
            table.roles.setdefault("columns", []).append(column)
            unit = unit or (_unit_among_degrees(table, column) if degrees else "rad")
        table.units[column] = table.units[column] or unit
    return table


def _unit_among_degrees(table: Table, column: int) -> str | None:
    """A file does not say which coordinates are pure rotations; the others stay in SI units."""
    largest = np.abs(np.nan_to_num(table.floats(column))).max()
    certain = _ROTATION.search(table.stems[column]) or largest > 2 * np.pi or not largest
    return "deg" if certain else None


def read_markers(path: str, options: Options) -> Table:
    """The columns are `frame`, `time` and each marker's `.x`, `.y` and `.z`."""
    lines = read_lines(path, options.footer)
    at = next((at for at, line in enumerate(lines) if _starts(line, "frame#")), 0)
    dialect = find_dialect(lines, at + 2)
    head = [cells for _, cells in split_rows(path, lines[: at + 1], dialect, strict=False)]
    if len(head) < 3:
        raise InputError(path, "lacks the DataRate and Frame# rows of a .trc file")
    facts = dict(zip(map(fold, head[-3]), map(str.strip, head[-2]), strict=False))
    markers = [name.strip() for name in head[-1][2:] if name.strip()]
    names, families = marker_columns(["frame", "time"], markers)
    units = ["frames", "s", *[parse_unit(facts.get("units", ""))] * (3 * len(markers))]
    axes = any(_starts(line.lstrip(',;\t "'), "x") for line in lines[at + 1 : at + 2])
    # Exporters leave out the last cells of a row when those markers were not seen.
    header = Header(dialect, names, units, at + 1 + axes, families, ragged=True)
    table = Table(path, lines, header, options)
    if re.fullmatch(r"\d{1,9}([.,]\d*)?", rate := facts.get("datarate", "")):
        # Times follow the frame rate, if they agree: rounded ones make velocities jitter.
        frames, printed = table.floats(0), table.floats(1)
        with np.errstate(all="ignore"):
            exact = printed[0] + (frames - frames[0]) / float(rate.replace(",", "."))
            if np.abs(exact - printed).max() <= 1.001e-3:
                table.parsed[1] = exact
    return table


def _starts(line: str, word: str) -> bool:
    return line.lstrip(' \t"').lower().startswith(word)
