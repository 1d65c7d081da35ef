"""The markers of a C3D file."""

import numpy as np

from gar._extras import require
from gar.errors import InputError
from gar.io._columns import Columns
from gar.io._units import parse_unit
from gar.io.formats._guarded import converted


def read(path: str) -> Columns:
    require("ezc3d", extra="c3d")
    content = converted(path)
    points, rate = content["points"], float(content["rate"])  # (3, markers, frames)
    markers = content["labels"].tolist()[: points.shape[1]]
    if not markers or not rate > 0:
        raise InputError(path, "holds no markers, or no frame rate for them")
    times = (content["first_frame"] + np.arange(points.shape[2])) / rate
    vectors = [points[axis, at] for at in range(len(markers)) for axis in range(3)]
    names, families = marker_columns(["time"], markers)
    table = Columns(path, names, [times, *vectors], families)
    units = [parse_unit(unit) or unit or None for unit in content["units"].tolist()]
    table.units = ["s", *(unit for unit in units[: len(markers)] for _ in "xyz")]
    return table


def marker_columns(first: list[str], markers: list[str]) -> tuple[list[str], list[str]]:
    """The names and families of the `first` columns, then of each marker's three."""
    names = [f"{marker}.{axis}" for marker in markers for axis in "xyz"]
    return first + names, [""] * len(first) + [name[:-2] for name in names]
