"""A file's times, in seconds."""

import re
from datetime import UTC, datetime
from typing import NamedTuple

import numpy as np

from gar._checks import Array
from gar.errors import InputError
from gar.io._columns import LARGEST_NUMBER, Columns, listing
from gar.io._options import Options
from gar.io._units import TIMES


class Times(NamedTuple):
    """The table's `rows` were sampled `seconds` after the earliest, when its clock read `zero`."""

    rows: Array
    seconds: Array
    zero: float = 0.0


class Clock:
    """A column of times. Dates and times of day count from the first row."""

    def __init__(self, table: Columns, column: int, options: Options) -> None:
        self.table, self.column, self.chosen = table, column, options.time is not None
        stated, said = table.units[column], options.time_unit
        self.stamps, self.unit = table.floats(column), said or stated
        self.first_date: datetime | None = None
        if np.isnan(self.stamps).all():
            self._read_dates(table.cells(column))
        elif stated in TIMES and said and stated != said:
            raise table.error(None, column, f"it is in {stated}", "leave out {time_unit}")
        self.known = np.abs(self.stamps) < LARGEST_NUMBER
        if not self.known.any():
            advice = "write dates like 2026-01-31T12:00:00.5, or give {time:False} and {dt}"
            raise table.fault(0, column, advice)
        table.check_blank(column, bad := np.flatnonzero(~self.known))
        if len(bad) and not (options.raw or options.max_gap):
            raise table.fault(bad[0], column, "{max_gap} bridges such rows")

    def _read_dates(self, cells: list[str]) -> None:
        # Within one day it does not matter how the date is spelled.
        day = re.match(r".* (?=\d\d?:\d\d:\d\d)", cells[0])
        if day and not _parse_date(cells[0]):
            cells = [cell.removeprefix(day[0]) for cell in cells]
        dates = list(map(_parse_date, cells))
        if first := next(filter(None, dates), None):
            self.first_date, self.unit = first, "s"
            self.stamps = np.array([(d - first).total_seconds() if d else np.nan for d in dates])

    def times(self, rows: Array, any_unit: bool = False) -> Times:
        """With `any_unit` the times will be rescaled, so they may count frames."""
        if not self.known[rows].any():
            raise self.table.fault(rows[0], self.column)
        stamps = self.stamps[rows := rows[self.known[rows]]]
        if self.unit not in TIMES and not any_unit and len(steps := np.diff(np.unique(stamps))):
            step = np.median(steps)
            if self.unit or step > 0.9 or (step > 0.09 and len(steps) > 5000):
                cause = f"its steps of {step:g} {self.unit or 'units'} do not look like seconds"
                advice = f"give {{time_unit}} ({listing(TIMES)}), or {{time:False}} with {{dt}}"
                raise self.table.error(None, self.column, cause, advice)
        factor = TIMES.get(self.unit or "s", 1.0)
        seconds = (stamps - stamps.min()) * factor
        even = np.linspace(0, seconds[-1], len(seconds))
        # A clock that counts from 1970 has few digits left for its steps.
        if np.abs(seconds - even).max() <= 2 * np.spacing(np.abs(stamps).max()) * factor:
            seconds = even
        return Times(rows, seconds, float(stamps.min() * factor))

    def reading(self, start: float | str) -> float | str:
        """What this clock reads at a date or a ROS time. Any other `start` is left as it is."""
        first, epoch, end = self.first_date, self.table.epoch, np.nanmax(self.stamps)
        if first and (date := _parse_date(str(start))):
            if date.year == 1970 or first.year == 1970:  # one is a time of day
                date = date.replace(first.year, first.month, first.day, tzinfo=first.tzinfo)
            return (date - first).total_seconds()
        if self.chosen or not epoch or not -1e-6 <= float(start) - epoch <= end:
            return start
        if float(start) <= end:
            advice = "give {time:'stamp'} if it is a ROS time, else {time:'time'}"
            raise InputError(self.table.path, f"begins at {epoch:g} s: {start} is in doubt", advice)
        return float(start) - epoch


def _parse_date(text: str) -> datetime | None:
    """An ISO 8601 date with its time, or a time of day alone. UTC unless it states a zone."""
    if re.match(r"\d\d?:\d\d:\d\d", text):
        text = "1970-01-01T" + "0" * (text[1] == ":") + text
    try:
        date = datetime.fromisoformat(text)
    except ValueError:
        return None
    return date if date.tzinfo else date.replace(tzinfo=UTC)
