"""The checked options that all readers of recordings share."""

import contextlib
import math
from dataclasses import dataclass
from typing import Any

from gar import _checks
from gar.errors import InputError
from gar.io._columns import Column, as_list
from gar.io._units import TIMES, known_unit

Window = tuple[float, float]
WHOLE = (-math.inf, math.inf)


@dataclass
class Options:
    """How to read each file. `read_tasks` documents all but the first.

    A `raw` file is as a logger left it: it may end in mid-line, repeat a time or miss a few
    samples, and is in SI units unless it says otherwise.
    """

    raw: bool
    time: Column | None = None
    joint_names: Any = ()
    joint_types: Any = ()
    unit: Any = None
    time_unit: str | None = None
    group: Any = None
    unwrap: bool | None = None
    max_gap: float | None = None
    large_values: bool = False
    keep_leaps: bool = False
    drop_repeats: bool = False
    variable: str | None = None
    transpose: bool | None = None
    axes: Any = None
    sheet: str | None = None
    topic: str | None = None
    header: int | None = None
    footer: int = 0
    decimal: str | None = None

    def __post_init__(self) -> None:
        self.joint_names = list(map(str, as_list(self.joint_names)))
        self.max_gap = optional_positive("max_gap", self.max_gap)
        self.footer = _checks.count("footer", self.footer, least=0)
        if self.time_unit is not None:
            self.time_unit = known_unit("time_unit", self.time_unit, TIMES)
        if self.header is not None:
            self.header = _checks.count("header", self.header, least=0)
        if self.decimal is not None:
            _checks.choice("decimal", self.decimal, (".", ","))


def optional_positive(name: str, value: float | None) -> float | None:
    return None if value is None else _checks.positive(name, value)


def checked_window(window: Any) -> Window:
    ends = zip(WHOLE if window is None else as_list(window), WHOLE, strict=True)
    with contextlib.suppress(TypeError, ValueError):
        start, stop = (open_end if end is None else float(end) for end, open_end in ends)
        if start < stop:
            return start, stop
    raise InputError(None, f"got {window!r}", "{window} must be a start and a later stop, in s")
