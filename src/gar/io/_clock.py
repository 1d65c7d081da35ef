"""A file's times, in seconds."""

from __future__ import annotations

import re
from datetime import UTC, datetime
from typing import NamedTuple

import numpy as np

from gar._checks import Array
from gar.io._columns import LARGEST_NUMBER, Columns, listing
from gar.io._options import Options
from gar.io._units import TIMES


class Times(NamedTuple):
    """The table's `rows` were sampled `seconds` after the first, when its clock read `zero`."""

    rows: Array
    seconds: Array
    zero: float = 0.0


class Clock:
    """A column of times. Dates and times of day count from the first row."""

    def __init__(self, table: Columns, column: int, options: Options) -> None:
        self.table, self.column, self.options = table, column, options
        stated, said = table.units[column], options.time_unit
        self.name = f"{table.path}: column {table.label(column)}"
        self.stamps, self.unit = table.floats(column), stated or said
        self.first_date = None
        if np.isnan(self.stamps[0]) and (first := parse_date(table.cells(column)[0])):
            self.first_date, self.unit = first, "s"
            dates = map(parse_date, table.cells(column))
            self.stamps = np.array([(d - first).total_seconds() if d else np.nan for d in dates])
        elif stated in TIMES and said and stated != said:
            raise ValueError(f"{self.name} is in {stated}, not {said}; leave out time_unit=")
        elif said:
            self.unit = said
        if len(bad := np.flatnonzero(~(np.abs(self.stamps) < LARGEST_NUMBER))):
            raise ValueError(
                f"{table.fault(bad[0], column)}; times are numbers or like 2026-01-31T12:00:00.5, "
                "and time=False with dt= does without them"
            )

    def times(self, rows: Array, any_unit: bool = False) -> Times:
        """With `any_unit` the times will be rescaled, so they may count frames."""
        if self.options.drop_repeats:
            rows = rows[np.r_[True, np.diff(self.stamps[rows]) != 0]]
        stamps = self.stamps[rows]
        steps = np.diff(stamps)
        if len(stalled := np.flatnonzero(steps < 1 / LARGEST_NUMBER)):
            at = stalled[0] + 1
            fault, remedy = "is repeated", "drop_repeats=True keeps the first of such rows"
            if steps[at - 1] < 0:
                fault, remedy = "goes backward", "time=False with dt= takes the rows as they stand"
            raise ValueError(
                f"{self.table.where(rows[at], self.column)}: the time {fault} ({stamps[at]:.15g} "
                f"after {stamps[at - 1]:.15g}); if another movement starts here give group=, "
                f"else {remedy}"
            )
        if self.unit not in TIMES and not any_unit and len(steps):
            step = np.median(steps)
            if self.unit or step > 0.9 or (step > 0.09 and len(steps) > 5000):
                raise ValueError(
                    f"{self.name} has steps of {step:g} {self.unit or 'units'}, which do not look "
                    f"like seconds; give time_unit= ({listing(TIMES)}), or time=False with dt="
                )
        factor = TIMES.get(self.unit or "s", 1.0)
        seconds = (stamps - stamps[0]) * factor
        even = np.linspace(0, seconds[-1], len(seconds))
        # A clock that counts from 1970 has few digits left for its steps.
        if np.abs(seconds - even).max() <= 2 * np.spacing(np.abs(stamps).max()) * factor:
            seconds = even
        return Times(rows, seconds, stamps[0] * factor)


def parse_date(text: str) -> datetime | None:
    """An ISO 8601 date with its time, or a time of day alone. UTC unless it states a zone."""
    if re.match(r"\d\d?:\d\d:\d\d", text):
        text = "1970-01-01T" + "0" * (text[1] == ":") + text
    try:
        date = datetime.fromisoformat(text)
    except ValueError:
        return None
    return date if date.tzinfo else date.replace(tzinfo=UTC)
