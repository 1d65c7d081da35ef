"""The markers of a C3D file."""

from __future__ import annotations

import numpy as np

from gar._extras import require
from gar.errors import InputError
from gar.io._columns import Arrays, Columns
from gar.io._units import parse_unit
from gar.io.formats._guarded import converted


def read(path: str) -> Arrays:
    require("ezc3d", extra="c3d")
    content = converted(path)
    points, rate = content["points"], float(content["rate"])  # (3, markers, frames)
    markers = content["labels"].tolist()[: points.shape[1]]
    if not markers or not rate > 0:
        raise InputError(path, "holds no markers, or no frame rate for them")
    times = (content["first_frame"] + np.arange(points.shape[2])) / rate
    vectors = [points[axis, at] for at in range(len(markers)) for axis in range(3)]
    table = Arrays(path, ["time", *marker_columns(markers)], [times, *vectors])
    units = [parse_unit(unit) or unit or None for unit in content["units"].tolist()]
    table.units = ["s", *(unit for unit in units[: len(markers)] for _ in "xyz")]
    name_markers(table, markers, first=1)
    return table


def marker_columns(markers: list[str]) -> list[str]:
    return [f"{marker}.{axis}" for marker in markers for axis in "xyz"]


def name_markers(table: Columns, markers: list[str], first: int) -> None:
    """Let each marker's name stand for its three columns, unless two markers share it."""
    for at, marker in enumerate(markers):
        if markers.count(marker) == 1:
            table.families[marker] = [first + 3 * at + axis for axis in range(3)]
