"""From one file's columns to recordings in SI units, with whatever looks wrong refused."""

from __future__ import annotations

import math
import re
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from gar._checks import Array
from gar._joint_names import joint_order
from gar.io import _meaning
from gar.io._clock import Clock, Times
from gar.io._columns import LARGEST_NUMBER, as_list
from gar.io._dropouts import placeholders
from gar.io._options import Options
from gar.io._sampling import Recording, interpolate
from gar.io._table import CutShort, Table
from gar.io._units import ANGLES, POSITIONS, TIMES
from gar.io.formats import open_columns

# A little over one turn, and far more than any arm's reach.
_LARGEST_USUAL = {"rad": 2.1 * math.pi, "m": 50.0}

Window = tuple[float, float]
WHOLE = (-math.inf, math.inf)


class Reader:
    """Takes recordings of the chosen positions from one file.

    A `raw` file is as a logger left it: it may end in mid-line, repeat a time or miss a few
    samples, and is in SI units unless it says otherwise.
    """

    def __init__(self, path: str, options: Options, wanted: Sequence[Any], raw: bool) -> None:
        self.options, self.raw = replace(options), raw
        try:
            self.table = open_columns(path, self.options, wanted)
        except CutShort:
            if not raw:
                raise
            self.options.footer += 1
            self.table = open_columns(path, self.options, wanted)
        table = self.table
        column = _meaning.time_column(table, options.time)
        self.clock = None if column is None else Clock(table, column, options, raw)
        self.keys = _meaning.key_columns(table, options.group)
        self.taken = self.keys + ([] if column is None else [column])
        self.timed = column is not None or table.dt is not None
        self._end = len(table)
        self._floats: dict[int, Array] = {}

    def _check_end(self) -> None:
        table = self.table
        if isinstance(table, Table) and len(table.names) - 1 in (*self.chosen, *self.taken):
            try:
                table.check_last_cell()
            except CutShort:
                if not self.raw:
                    raise
                self._end = len(table) - 1

    def choose(self, columns: Any, option: str, others: Sequence[int] = ()) -> None:
        """Settle which columns are the positions. By default they are none of the `others`."""
        table, options = self.table, self.options
        taken = self.taken if columns else [*self.taken, *others]
        joints = options.joint_names
        self.chosen = _meaning.position_columns(table, columns, option, taken, joints, self.raw)
        si = "m" if set(options.joint_types) == {"prismatic"} else "rad"
        default = si if self.raw and not table.unit_doubt else None
        self.units = _meaning.position_units(table, self.chosen, options.unit, default)
        self._check_end()

    def choose_pose(self, columns: Any) -> None:
        """Choose three lengths, and a quaternion, whose unit is ""."""
        stated = columns or self.table.roles.get("columns", [])
        chosen = _meaning.pose_columns(self.table, columns) or self.table.indices(stated, "columns")
        if len(chosen) != 7:
            raise ValueError(
                f"{self.table.path}: choose x, y, z and the quaternion's x, y, z, w with columns=; "
                f"{self.table.describe()}"
            )
        self.choose(chosen[:3], "columns")
        self.chosen, self.units = chosen, [*self.units, "", "", "", ""]
        self._check_end()

    def reorder(self, order: list[int]) -> None:
        self.chosen, self.units = (
            [self.chosen[at] for at in order],
            [self.units[at] for at in order],
        )

    def in_joint_order(self, columns: list[int]) -> list[int]:
        """Columns in the order of the plant's joints, if they are named after them."""
        order = joint_order([self.table.stems[at] for at in columns], self.options.joint_names)
        return [columns[at] for at in order] if order else columns

    @property
    def angles(self) -> Array:
        return np.array([unit in ANGLES for unit in self.units])

    @property
    def joint_types(self) -> tuple[str, ...]:
        """Empty unless the file or `unit=` gives every unit."""
        if not (self.options.unit or all(self.table.units[at] for at in self.chosen)):
            return ()
        return tuple("revolute" if angle else "prismatic" for angle in self.angles)

    @property
    def factors(self) -> Array:
        return np.array([POSITIONS.get(unit, 1.0) for unit in self.units])

    @property
    def names(self) -> list[str] | None:
        """The chosen columns' names without their units, if all have one."""
        names = [self.table.names[at] for at in self.chosen]
        return [re.sub(r"\s*[\[(]\D*[\])]$", "", name) for name in names] if all(names) else None

    def movements(self) -> dict[str, Array]:
        found = _meaning.split_movements(self.table, self.keys)
        return {name: rows[rows < self._end] for name, rows in found.items() if rows[0] < self._end}

    def times(self, rows: Array, dt: float | None, duration: float | None = None) -> Times:
        """The file's own times, or else even ones that take `duration` or are `dt` apart."""
        table = self.table
        if self.clock is not None:
            return self.clock.times(rows, any_unit=duration is not None)
        if table.dt is not None:
            if not 1 / LARGEST_NUMBER < table.dt < LARGEST_NUMBER:
                raise ValueError(f"{table.path}: its dt of {table.dt} is not a time step")
            dt = table.dt * TIMES[self.options.time_unit or "s"]
        elif duration is not None:
            dt = duration / max(len(rows) - 1, 1)
        elif dt is None:
            raise ValueError(
                f"{table.path} has no known times: name their column with time=, or give the time "
                "step with dt=" + " or the whole movement's with duration=" * (not self.raw)
            )
        return Times(rows, np.arange(len(rows)) * dt)

    def values(self, columns: Sequence[int], rows: Array) -> Array:
        """The (rows, columns) numbers, with NaN for each cell that holds none."""
        values = np.empty((len(rows), len(columns)))
        for at, column in enumerate(columns):
            if column not in self._floats:
                self._floats[column] = self.table.floats(column)
            values[:, at] = self._floats[column][rows]
        return np.where(np.isfinite(values), values, np.nan)

    def positions(self, rows: Array) -> Array:
        """The chosen columns in the file's units, with NaN for each dropout."""
        values = self.values(self.chosen, rows)
        values[np.abs(values) > LARGEST_NUMBER] = np.nan
        place, turn = np.split(values, [sum(map(bool, self.units))], axis=1)
        if not self.options.keep_leaps:
            place[placeholders(place)] = np.nan
        if turn.size:
            # A quaternion and its negative are one orientation, but no curve may join them.
            seen = ~np.isnan(values).any(axis=1) & turn.any(axis=1)
            flips = np.copysign(1, (turn[seen][1:] * turn[seen][:-1]).sum(axis=1, keepdims=True))
            turn[np.flatnonzero(seen)[1:]] *= flips.cumprod(axis=0)
            turn[~seen] = np.nan
        return values

    def recording(self, origin: str, times: Times, window: Window = WHOLE) -> Recording:
        """The positions that cover a window on the file's clock. Only those are judged."""
        rows, seconds, zero = times
        values = self.positions(rows)
        whole = np.flatnonzero(~np.isnan(values).any(axis=1))
        if len(rows) < 2:
            raise ValueError(f"{origin} has one sample, {self.table.place(rows[0])}; it needs two")
        if len(whole) < 2:
            self._refuse_dropout(rows, values, "there are not two complete samples")
        start, stop = _clip(origin, times, window)
        step = np.median(np.diff(seconds))
        wanted = (start <= seconds) & (seconds <= stop)
        for column, missing in zip(self.chosen, np.isnan(values).T, strict=True):
            self.table.check_blank(column, rows[missing & wanted])
        # Samples before the first complete one or after the last cannot be bridged, only left out.
        begins, ends = seconds[whole[[0, -1]]]
        padded = bool(self.table.splits) and np.isnan(values[whole[-1] + 1 :]).all()
        lost = max(begins - start, 0 if padded else stop - ends)
        if lost > (self.options.max_gap or 1e-3 * step) and not self.raw:
            part = slice(whole[0]) if lost == begins - start else slice(whole[-1], None)
            kept = f"window=({zero + begins:.13g}, {zero + ends:.13g})"
            self._refuse_dropout(rows[part], values[part], f"leave it out with {kept} or max_gap=")
        start, stop = max(start, begins), min(stop, ends)
        first = whole[np.searchsorted(seconds[whole], start + 1e-3 * step, "right") - 1]
        last = whole[min(np.searchsorted(seconds[whole], stop - 1e-3 * step), len(whole) - 1)]
        if last <= first:
            raise ValueError(f"{origin} has no complete samples within window=")
        rows, seconds, values = (part[first : last + 1] for part in (rows, seconds, values))
        self._check_size(values, rows)
        values = values * self.factors
        for at in range(values.shape[1]):
            seen = ~np.isnan(values[:, at])
            self.check_gaps(self.chosen[at], rows, seconds, seen, step)
            if self.angles[at]:
                values[seen, at] = self._unwrap(values[seen, at], rows[seen], self.chosen[at])
            if not seen.all():
                values[~seen, at] = interpolate(seconds[seen], values[seen, at], seconds[~seen])
        return Recording(origin, seconds, values, (start, stop))

    def check_gaps(
        self, column: int, rows: Array, seconds: Array, seen: Array, step: float
    ) -> None:
        """Refuse to bridge more than `max_gap`."""
        table, allowed = self.table, self.options.max_gap
        kept = np.flatnonzero(seen)
        gaps, blank = np.diff(seconds[kept]), np.diff(kept) > 1
        usual = 10 * step if self.raw else np.where(blank, 0, max(10 * step, 0.25))
        if len(long := np.flatnonzero(gaps > (allowed or usual) + 1e-3 * step)):
            row, gap = rows[kept[long[0]] + 1], gaps[long[0]]
            cause = self._dropout(row, column) if blank[long[0]] else table.where(row, column)
            raise ValueError(
                f"{cause}: no samples for {gap:.4g} s; bridge the gap with max_gap=, or avoid it "
                "with window="
            )

    def _dropout(self, row: int, column: int) -> str:
        if np.isfinite(value := self._floats[column][row]):
            return (
                f"{self.table.where(row, column)}: the leap to {value:g} looks like a dropout "
                "(keep_leaps=True if it is real)"
            )
        return self.table.fault(row, column)

    def _refuse_dropout(self, rows: Array, values: Array, advice: str) -> None:
        row, at = np.argwhere(np.isnan(values))[0]
        raise ValueError(f"{self._dropout(rows[row], self.chosen[at])}; {advice}")

    def _check_size(self, values: Array, rows: Array) -> None:
        for at, unit in enumerate(self.units):
            row = np.nanargmax(np.abs(values[:, at]))
            value = values[row, at]
            if abs(value) > _LARGEST_USUAL.get(unit, math.inf) and not self.options.large_values:
                like, other = ("degrees", "deg") if unit == "rad" else ("millimetres", "mm")
                doubt = self.raw and unit == "rad" and set(self.options.joint_types) != {"revolute"}
                lengths = " (or 'mm')" * doubt
                raise ValueError(
                    f"{self.table.where(rows[row], self.chosen[at])}: {value:g} {unit} looks like "
                    f"{like}; give unit='{other}'{lengths}, or large_values=True if it is right"
                )

    def _unwrap(self, angles: Array, rows: Array, column: int) -> Array:
        jumps = np.flatnonzero(np.abs(np.diff(angles)) > math.pi + 1e-3)
        if len(jumps) and self.options.unwrap is None:
            raise ValueError(
                f"{self.table.where(rows[jumps[0] + 1], column)}: the angle jumps by "
                f"{np.diff(angles)[jumps[0]]:.3g} rad, as if it wrapped by 2 pi; give unwrap=True "
                "to remove such jumps, or unwrap=False to keep them"
            )
        return np.unwrap(angles) if self.options.unwrap else angles


def checked_window(window: Any) -> Window:
    if window is None:
        return WHOLE
    try:
        start, stop = (
            open_end if end is None else float(end)
            for end, open_end in zip(as_list(window), WHOLE, strict=True)
        )
        if start < stop:
            return start, stop
    except (TypeError, ValueError):
        pass
    raise ValueError(f"window= must be a start and a later stop in seconds, got {window!r}")


def _clip(origin: str, times: Times, window: Window) -> Window:
    """A window on the file's clock, in seconds since the first sample."""
    asked, end = np.array(window) - times.zero, times.seconds[-1]
    start, stop = ends = np.clip(asked, 0, end)
    step = np.median(np.diff(times.seconds))
    excess = np.abs(asked - ends)[np.isfinite(asked)].max(initial=0)
    if excess > step + 0.01 * (stop - start) or stop - start < 0.99 * step:
        raise ValueError(
            f"{origin} runs from {times.zero:.13g} to {times.zero + end:.13g} s; window= must lie "
            f"within that and span a step of {step:.3g} s, got {window}"
        )
    return start, stop
