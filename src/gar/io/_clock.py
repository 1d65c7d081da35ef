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

    def __init__(self, table: Columns, column: int, options: Options, raw: bool) -> None:
        self.table, self.column = table, column
        self.drop_repeats = raw or options.drop_repeats
        stated, said = table.units[column], options.time_unit
        self.name = f"{table.path}: column {table.label(column)}"
        self.stamps, self.unit = table.floats(column), said or stated
        self.first_date: datetime | None = None
        if np.isnan(self.stamps).all():
            self._read_dates(table.cells(column))
        elif stated in TIMES and said and stated != said:
            raise ValueError(f"{self.name} is in {stated}, not {said}; leave out time_unit=")
        self.known = np.abs(self.stamps) < LARGEST_NUMBER
        if len(bad := np.flatnonzero(~self.known)):
            if not self.known.any():
                raise ValueError(
                    f"{table.fault(0, column)}, nor a time like 2026-01-31T12:00:00.5; time=False "
                    "with dt= does without times"
                )
            table.check_blank(column, bad)
            if not (raw or options.max_gap):
                raise ValueError(f"{table.fault(bad[0], column)}; max_gap= bridges such rows")

    def _read_dates(self, cells: list[str]) -> None:
        # Within one day it does not matter how the date is spelled.
        day = re.match(r".* (?=\d\d?:\d\d:\d\d)", cells[0])
        if day and not parse_date(cells[0]):
            cells = [cell.removeprefix(day[0]) for cell in cells]
        dates = list(map(parse_date, cells))
        if first := next(filter(None, dates), None):
            self.first_date, self.unit = first, "s"
            self.table.counts_from_first_row = True
            self.stamps = np.array([(d - first).total_seconds() if d else np.nan for d in dates])

    def times(self, rows: Array, any_unit: bool = False) -> Times:
        """With `any_unit` the times will be rescaled, so they may count frames."""
        if not self.known[rows].any():
            raise ValueError(self.table.fault(rows[0], self.column))
        rows = rows[self.known[rows]]
        if self.drop_repeats:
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
