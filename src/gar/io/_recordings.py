"""From one file's columns to movements in SI units, with whatever looks wrong refused."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from gar._checks import Array
from gar.io import _meaning
from gar.io._arrays import Arrays
from gar.io._columns import LARGEST_NUMBER, Column, Columns, listing
from gar.io._units import ANGLES, POSITIONS, TIMES

# A little over one turn, and far more than any arm's reach.
_LARGEST_USUAL = {"rad": 2.1 * math.pi, "m": 50.0}


@dataclass(frozen=True)
class Recording:
    """Samples (n, d) at `times` (n,), of which the `span` from start to stop is wanted."""

    name: str
    origin: str
    times: Array
    values: Array
    span: tuple[float, float]


@dataclass(frozen=True)
class Request:
    """The options of `read_tasks` that apply to each file by itself."""

    time: Column | None
    columns: Sequence[Column]
    joint_names: Sequence[str]
    unit: Any
    time_unit: str | None
    group: Column | Sequence[Column] | None
    window: tuple[float, float] | None
    dt: float | None
    duration: float | None
    unwrap: bool | None
    max_gap: float | None
    large_values: bool


class Reader:
    """Takes the movements that a `Request` describes from one table."""

    def __init__(self, table: Columns, request: Request) -> None:
        self.table, self.request = table, request
        self.clock = _meaning.time_column(table, request.time)
        self.keys = _meaning.key_columns(table, request.group)
        self.taken = self.keys + ([] if self.clock is None else [self.clock])
        self.chosen = _meaning.position_columns(
            table, request.columns, self.taken, request.joint_names
        )
        self.units = _meaning.position_units(table, self.chosen, request.unit)
        self.angles = np.array([unit in ANGLES for unit in self.units])
        self.stated_dt = table.dt if isinstance(table, Arrays) else None
        self.timed = self.clock is not None or self.stated_dt is not None

    def recordings(self) -> list[Recording]:
        table = self.table
        stamps = None if self.clock is None else table.times(self.clock)
        cuts = []
        for name, rows in _meaning.split_movements(table, self.keys).items():
            origin = f"{table.path}, movement {name}" if name else table.path
            if len(rows) < 2:
                raise ValueError(f"{origin} has one sample, {table.place(rows[0])}; it needs two")
            times, zero = self._count(len(rows)) if stamps is None else self._times(stamps, rows)
            kept, span = self._cut(origin, times, zero)
            cuts.append((name, origin, rows[kept], times[kept], span))
        # Only the rows in the window are judged, so a marker may be lost elsewhere.
        every_row = np.concatenate([cut[2] for cut in cuts])
        values = table.measurements(self.chosen, every_row)
        self._check_size(values, every_row)
        values *= [POSITIONS[unit] for unit in self.units]
        parts = np.split(values, np.cumsum([len(cut[2]) for cut in cuts])[:-1])
        found = []
        for (name, origin, rows, times, span), part in zip(cuts, parts, strict=True):
            self._unwrap(part, rows)
            if stamps is None:
                self._check_single(part, rows)
            else:
                self._check_gaps(times, rows)
            found.append(Recording(name, origin, times, part, span))
        return found

    def _count(self, samples: int) -> tuple[Array, float]:
        """Times for samples that have none."""
        request, path = self.request, self.table.path
        if self.stated_dt is not None:
            if not 1 / LARGEST_NUMBER < self.stated_dt < LARGEST_NUMBER:
                raise ValueError(f"{path}: its dt of {self.stated_dt} is not a time step")
            step = self.stated_dt * TIMES[request.time_unit or "s"]
        elif request.duration is not None:
            if request.window:
                raise ValueError(f"{path} has no times for window=; give dt=, not duration=")
            step = request.duration / (samples - 1)
        elif request.dt is not None:
            step = request.dt
        else:
            raise ValueError(
                f"{path} has no known times: name their column with time=, or give the time "
                "step with dt= or the whole movement's with duration="
            )
        return np.arange(samples) * step, 0.0

    def _times(self, stamps: Array, rows: Array) -> tuple[Array, float]:
        """Seconds since the first of `rows`, and the file's time then."""
        assert self.clock is not None
        table, request = self.table, self.request
        stamps = stamps[rows]
        steps = np.diff(stamps)
        if len(stalled := np.flatnonzero(steps < 1 / LARGEST_NUMBER)):
            at = stalled[0] + 1
            fault = "goes backward" if steps[at - 1] < 0 else "is repeated"
            raise ValueError(
                f"{table.where(rows[at], self.clock)}: the time {fault} ({stamps[at]:.15g} after "
                f"{stamps[at - 1]:.15g}); if another movement starts here, give group="
            )
        name = f"{table.path}: column {table.label(self.clock)}"
        stated, said = table.units[self.clock], request.time_unit
        if stated and said and stated != said:
            raise ValueError(f"{name} is in {stated}, not {said}; leave out time_unit=")
        unit = stated or said
        if unit not in TIMES and (request.duration is None or request.window):
            step = np.median(steps)
            if unit or step > 0.9 or (step > 0.09 and len(steps) > 5000):
                raise ValueError(
                    f"{name} has steps of {step:g} {unit or 'units'}, which do not look like "
                    f"seconds; give time_unit= ({listing(TIMES)}), or duration= if it counts frames"
                )
        factor = TIMES.get(unit or "s", 1.0)
        times = (stamps - stamps[0]) * factor
        even = np.linspace(0, times[-1], len(times))
        # A clock that counts from 1970 has few digits left for its steps.
        if np.abs(times - even).max() <= 2 * np.spacing(np.abs(stamps).max()) * factor:
            times = even
        return times, stamps[0] * factor

    def _cut(self, origin: str, times: Array, zero: float) -> tuple[slice, tuple[float, float]]:
        """The samples that cover the window, and its ends in `times`."""
        if self.request.window is None:
            return slice(None), (0.0, times[-1])
        asked = np.array(self.request.window) - zero
        start, stop = ends = np.clip(asked, 0, times[-1])
        step = np.median(np.diff(times))
        excess = np.abs(asked - ends)[np.isfinite(asked)].max(initial=0)
        first = np.searchsorted(times, start + 1e-3 * step, "right") - 1
        last = np.searchsorted(times, stop - 1e-3 * step)
        if excess > step + 0.01 * (stop - start) or stop - start < 0.99 * step or last <= first:
            raise ValueError(
                f"{origin} runs from {zero:.13g} to {zero + times[-1]:.13g} s; window= must lie "
                f"within that and span a step of {step:.3g} s, got {self.request.window}"
            )
        return slice(first, last + 1), (start, stop)

    def _check_size(self, values: Array, rows: Array) -> None:
        for at, unit in enumerate(self.units):
            row = np.abs(values[:, at]).argmax()
            value = values[row, at]
            if abs(value) > _LARGEST_USUAL.get(unit, math.inf) and not self.request.large_values:
                like, other = ("degrees", "deg") if unit == "rad" else ("millimetres", "mm")
                raise ValueError(
                    f"{self.table.where(rows[row], self.chosen[at])}: {value:g} {unit} looks like "
                    f"{like}; give unit='{other}', or large_values=True if it is right"
                )

    def _unwrap(self, values: Array, rows: Array) -> None:
        if self.request.unwrap:
            values[:, self.angles] = np.unwrap(values[:, self.angles], axis=0)
        elif self.request.unwrap is None:
            steps = np.diff(values, axis=0)
            if len(jumps := np.argwhere((np.abs(steps) > math.pi + 1e-3) & self.angles)):
                row, at = jumps[0]
                raise ValueError(
                    f"{self.table.where(rows[row + 1], self.chosen[at])}: the angle jumps by "
                    f"{steps[row, at]:.3g} rad, as if it wrapped by 2 pi; give unwrap=True to "
                    "remove such jumps, or unwrap=False to keep them"
                )

    def _check_gaps(self, times: Array, rows: Array) -> None:
        steps = np.diff(times)
        if steps.max() > (self.request.max_gap or max(10 * np.median(steps), 0.25)):
            raise ValueError(
                f"{self.table.path}, {self.table.place(rows[steps.argmax() + 1])}: no samples for "
                f"{steps.max():.4g} s; avoid the gap with window=, or bridge it with max_gap="
            )

    def _check_single(self, values: Array, rows: Array) -> None:
        """Without times, only a leap where some label changes shows that a new movement began."""
        table = self.table
        if self.request.group is not None and not self.keys:
            return
        steps = np.linalg.norm(np.diff(values, axis=0), axis=1)
        around = np.maximum(steps[:-2], steps[2:])
        extent = np.linalg.norm(np.ptp(values, axis=0))
        leaps = np.flatnonzero(steps[1:-1] > np.maximum(4 * around, extent / 4))
        if not len(leaps):
            return
        near = rows[leaps[0] : leaps[0] + 4]
        for column in sorted(set(range(len(table.names))) - {*self.taken, *self.chosen}):
            cells = table.cells(column)
            if cells[near[0]] == cells[near[1]] != cells[near[2]] == cells[near[3]]:
                raise ValueError(
                    f"{table.where(near[2], column)}: another movement seems to start here; list "
                    "the columns that tell movements apart in group=, or give group=[] if it is one"
                )
