"""From one file's columns to recordings in SI units, with whatever looks wrong refused."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from gar._checks import Array
from gar._joint_names import joint_order
from gar.errors import InputError
from gar.io import _roles
from gar.io._clock import Clock, Times
from gar.io._columns import LARGEST_NUMBER, as_list, listing
from gar.io._dropouts import placeholders
from gar.io._options import WHOLE, Options, Window
from gar.io._sampling import Recording, interpolate
from gar.io._table import Table
from gar.io._units import ANGLES, POSITIONS, RAW, TIMES, known_unit
from gar.io.formats import open_columns

# A little over one turn, and far more than any arm's reach.
_LARGEST_USUAL = {"rad": (2.1 * math.pi, "degrees", "deg"), "m": (50.0, "millimetres", "mm")}
_MISSED = 1.5  # in a signal's own steps: a longer gap has lost a sample


class Reader:
    """Takes recordings of the chosen positions from one file."""

    def __init__(self, path: str, options: Options, *wanted: Any) -> None:
        table = open_columns(path, options, [name for given in wanted for name in as_list(given)])
        self.table, self.options, self.raw, self._end = table, options, options.raw, len(table)
        column = _roles.time_column(table, options.time, options.joint_names)
        self.clock = None if column is None else Clock(table, column, options)
        self.keys = table.roles.get("group") or table.named("task")
        if options.group is not None:
            self.keys = table.indices(options.group, "group")
        self.taken = self.keys + as_list(column)
        self.weights: list[int] = []
        self.timed = column is not None or table.dt is not None

    def choose(self, columns: Any, others: Sequence[int] = (), turn: Sequence[int] = ()) -> None:
        """Settle the positions, by default none of the `others`. A pose's `turn` follows."""
        table, joints = self.table, self.options.joint_names
        option = "positions" if self.raw else "columns"
        self.listed = chosen = table.indices(columns, option)
        self.spare: list[int] = []
        if twice := [at for at in chosen if at in self.taken or chosen.count(at) > 1]:
            advice = f"check {{time}}, {{group}} and {{{option}}}, which count from 0"
            raise table.error(None, twice[0], "it is used twice", advice)
        if not chosen:
            chosen, self.spare = _roles.positions(table, [*self.taken, *others], joints, self.raw)
        self.chosen, self.units = [*chosen, *turn], self._units(chosen) + [""] * len(turn)
        by_name = self.listed and (self.raw or table.meanings)
        if by_name and (order := joint_order(table.bare_of(chosen), joints)):
            self.reorder(order)
        if isinstance(table, Table) and len(table.names) - 1 in (*self.chosen, *self.taken):
            self._end = table.check_last_cell()

    def _units(self, chosen: list[int]) -> list[str]:
        """One `unit` serves the columns that state none; a list overrules them all."""
        table, unit = self.table, self.options.unit
        given = [known_unit("unit", text, POSITIONS | RAW) for text in as_list(unit)]
        if len(given) == len(chosen) and not isinstance(unit, str):
            return given
        if len(given) > 1:
            raise InputError(table.path, f"has {len(chosen)} positions", "give each one {unit}")
        said = given[0] if given else None
        si = "m" if set(self.options.joint_types) == {"prismatic"} else "rad"
        default = said or table.usual_unit or (si if self.raw and not table.unit_doubt else None)
        serves_some = any(table.units[at] in (None, said) for at in chosen)
        units = []
        for at in chosen:
            stated = table.units[at] if said != "raw" or table.units[at] in POSITIONS else None
            # A file that mixes degrees with radians is OpenSim's, and says which are which.
            alike = (stated in ANGLES) == (said in ANGLES) and not table.unit_doubt
            contradicted = said not in (None, stated, "raw") and (alike or not serves_some)
            if stated and (stated not in POSITIONS or contradicted):
                advice = "list a unit for each column in {unit}, with 'raw' to keep one as it is"
                raise table.error(None, at, f"it is in {stated}, not {said or si}", advice)
            if not (known := stated or default):
                advice = f"give {{unit}} ({listing(POSITIONS)})"
                raise table.error(None, at, table.unit_doubt or "it states no unit", advice)
            units.append(known)
        return units

    def reorder(self, order: list[int]) -> None:
        self.chosen, self.units = [self.chosen[k] for k in order], [self.units[k] for k in order]

    def report(self, **others: dict[int, str | None]) -> None:
        """The `others` are further roles, with their columns' units."""
        time: Any = {self.clock.column: self.clock.unit or "s"} if self.clock else {}
        positions = dict(zip(self.chosen, self.units, strict=True))
        roles = {"time": time, "group": dict.fromkeys(self.keys), "positions": positions}
        self.table.report(roles | others)

    @property
    def joint_types(self) -> tuple[str, ...]:
        """Empty unless the file or `unit=` gives every unit."""
        stated = self.options.unit or all(self.table.units[at] for at in self.chosen)
        types = tuple("revolute" if unit in ANGLES else "prismatic" for unit in self.units)
        return types if stated and "raw" not in self.units else ()

    @property
    def factors(self) -> Array:
        return np.array([POSITIONS.get(unit, 1.0) for unit in self.units])

    @property
    def names(self) -> tuple[str, ...] | None:
        names = tuple(self.table.bare_of(self.chosen))
        return names if all(names) else None

    def movements(self) -> dict[str, Array]:
        """The rows of each movement, by name, in order of first appearance."""
        table, end = self.table, self._end
        if not self.keys:
            parts = np.split(np.arange(end), table.splits)
            return {str(at) if parts[1:] else "": rows for at, rows in enumerate(parts)}
        cells = [[" ".join(cell.split()) for cell in table.cells(key)[:end]] for key in self.keys]
        for key, column in zip(self.keys, cells, strict=True):
            if "" in column:
                raise table.fault(column.index(""), key, "fill it in, or check {group}")
        codes: dict[tuple[str, ...], int] = {}
        member = np.array([codes.setdefault(key, len(codes)) for key in zip(*cells, strict=True)])
        parts = np.split(np.argsort(member, kind="stable"), np.cumsum(np.bincount(member))[:-1])
        names = {"/".join(key): None for key in codes}
        return dict(zip(names if len(names) == len(codes) else map(str, codes), parts, strict=True))

    def times(self, rows: Array, dt: float | None, duration: float | None = None) -> Times:
        """The file's own times, or else even ones that take `duration` or are `dt` apart."""
        table = self.table
        if self.clock is not None:
            return self.clock.times(rows, any_unit=duration is not None)
        if table.dt is not None:
            if not 1 / LARGEST_NUMBER < table.dt < LARGEST_NUMBER:
                raise InputError(table.path, f"has a dt of {table.dt}, which is no time step")
            dt = table.dt * TIMES[self.options.time_unit or "s"]
        elif duration is not None:
            dt = duration / max(len(rows) - 1, 1)
        elif dt is None:
            ways = "{dt}" if self.raw else "{dt} or {duration}"
            advice = "name their column with {time}, or give " + ways
            raise InputError(table.path, "has no known times", advice)
        return Times(rows, np.arange(len(rows)) * dt)

    def values(self, columns: Sequence[int], rows: Array) -> Array:
        """The (rows, columns) numbers, with NaN for each cell that holds none."""
        values = np.array([self.table.floats(at)[rows] for at in columns]).reshape(-1, len(rows)).T
        return np.where(np.abs(values) <= LARGEST_NUMBER, values, np.nan)

    def positions(self, rows: Array) -> Array:
        """The chosen columns in the file's units, with NaN for each dropout."""
        values = self.values(self.chosen, rows)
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

    def samples(self, times: Times, column: int, values: Array) -> Array:
        """Where among `times` a column has its samples. Signals may take turns in the rows."""
        at = np.flatnonzero(~np.isnan(values))
        if not len(at):
            raise self._dropout(times.rows[0], column, "the column has no sample")
        if self.raw or self.options.drop_repeats:
            at = at[np.r_[True, np.diff(times.seconds[at]) != 0]]
        for k in np.flatnonzero(np.diff(times.seconds[at]) < 1 / LARGEST_NUMBER):
            assert self.clock is not None
            before, now = self.clock.stamps[times.rows[at[k : k + 2]]]
            fault, remedy = "is repeated", "{drop_repeats:True} keeps the first of such rows"
            if now < before:
                fault, remedy = "goes backward", "{time:False} with {dt} takes the rows as they are"
            advice = f"if another movement starts here give {{group}}, else {remedy}"
            if self.table.sparse and now < before:
                advice = "cut the bag there, or use the recorder's clock with {time:'received'}"
            cause = f"the time {fault} ({now:.15g} after {before:.15g})"
            raise self.table.error(times.rows[at[k + 1]], self.clock.column, cause, advice)
        return at

    def recording(self, origin: str, times: Times, window: Window = WHOLE) -> Recording:
        """The positions that cover a window on the file's clock. Only those are judged."""
        (rows, seconds, zero), values = times, self.positions(times.rows)
        # Columns without a blank share their samples, which are then checked just once.
        width, blank = len(self.chosen), np.isnan(values).any()
        parts = [slice(k, k + 1) for k in range(width)] if blank else [slice(0, width)]
        columns = [self.chosen[part.start] for part in parts]
        signals = [self.samples(times, *pair) for pair in zip(columns, values.T, strict=False)]
        if len(few := min(signals, key=len)) < 2:
            raise InputError(origin, f"has one sample, {self.table.place(rows[few[0]])}, not two")
        steps = [float(np.median(np.diff(seconds[at]))) for at in signals]
        start, stop = _clip(origin, times, window, min(steps))
        begins, ends = max(seconds[at[0]] for at in signals), min(seconds[at[-1]] for at in signals)
        for k, (column, at) in enumerate(zip(columns, signals, strict=True) if blank else ()):
            wanted = (start <= seconds) & (seconds <= stop)
            self.table.check_blank(column, rows[np.isnan(values[:, k]) & wanted])
            # What is missing before the first sample or after the last can only be left out.
            padded = bool(self.table.splits) and np.isnan(values[at[-1] + 1 :]).all()
            early, late = seconds[at[0]] - start, 0 if padded else stop - seconds[at[-1]]
            slack = 3 * max(steps) if self.table.sparse else 0.999 * steps[k]
            if max(early, late) > (self.options.max_gap or slack) and not self.raw:
                kept = tuple(float(f"{zero + end:.13g}") for end in (begins, ends))
                row = rows[0] if early > late else rows[min(at[-1] + 1, len(rows) - 1)]
                advice = "leave it out with {window} or {max_gap}"
                raise self._dropout(row, column, advice, window=kept)
        start, stop = max(start, begins), min(stop, ends)
        if stop - start < 1e-3 * min(steps):
            raise InputError(origin, "has no time at which all positions are known")
        signals = [covering(seconds, at, start, stop, min(steps)) for at in signals]
        # The times are those of the densest signal, with the rows in which it drops out.
        grid = seconds[signals[lead := max(range(len(parts)), key=lambda k: len(signals[k]))]]
        if blank:
            inner = seconds[(grid[0] < seconds) & (seconds < grid[-1])]
            gaps = np.diff(grid)[np.searchsorted(grid, inner) - 1]
            grid = np.union1d(grid, inner[gaps > _MISSED * steps[lead]])
        known = np.empty((len(grid), width))
        for part, column, at, step in zip(parts, columns, signals, steps, strict=True):
            self.check_gaps(column, times, at, step)
            own = np.hstack([self._in_si(k, rows[at], values[at, k]) for k in range(width)[part]])
            known[:, part] = interpolate(seconds[at], own, grid) if blank else own
        weights = None
        if self.weights:
            order = np.argsort(seconds, kind="stable")
            own = rows[order[np.searchsorted(seconds[order], grid)]]
            weights = self.values(self.weights, own)
            for row, k in np.argwhere(~(weights >= 0)):
                raise self.table.error(own[row], self.weights[k], "a weight must be 0 or more")
        return Recording(origin, grid, known, (start, stop), weights)

    def check_gaps(self, column: int, times: Times, at: Array, step: float) -> None:
        """Refuse to bridge more than `max_gap` between the samples `at` these places."""
        gaps, repeated = np.diff(times.seconds[at]), np.diff(times.seconds)[at[:-1]] == 0
        blank = (np.diff(at) > 1) & ~repeated & (not self.table.sparse)
        # A few rows cannot show that blank cells are just another signal's turn.
        turns = _MISSED * step * (len(at) > 8)
        usual = 10 * step if self.raw else np.where(blank, turns, max(10 * step, 0.25))
        for k in np.flatnonzero(gaps > (self.options.max_gap or usual) + 1e-3 * step):
            advice = f"bridge the {gaps[k]:.4g} s with {{max_gap}}, or avoid them with {{window}}"
            if blank[k]:
                raise self._dropout(times.rows[at[k] + 1], column, advice)
            raise self.table.error(times.rows[at[k + 1]], column, "samples are missing", advice)

    def _dropout(self, row: int, column: int, advice: str, **values: Any) -> InputError:
        if not np.isfinite(value := self.table.floats(column)[row]):
            return self.table.fault(row, column, advice, **values)
        cause = f"the leap to {value:g} looks like a dropout"
        advice += ", or give {keep_leaps:True} if it is real"
        return self.table.error(row, column, cause, advice, **values)

    def _in_si(self, k: int, rows: Array, values: Array) -> Array:
        """The k-th position as a column, unless its size or a jump suggests a mistake."""
        table, options, column, unit = self.table, self.options, self.chosen[k], self.units[k]
        largest, like, other = _LARGEST_USUAL.get(unit, (math.inf, "", ""))
        if abs(values[at := np.abs(values).argmax()]) > largest and not options.large_values:
            doubt = self.raw and unit == "rad" and set(options.joint_types) != {"revolute"}
            also = " (or 'mm')" if doubt else ""
            advice = "give {unit}" + also + ", or {large_values:True} if it is right"
            cause = f"{values[at]:g} {unit} looks like {like}"
            raise table.error(rows[at], column, cause, advice, unit=other)
        values = values[:, None] * POSITIONS.get(unit, 1.0)
        if unit not in ANGLES or options.unwrap is not None:
            return np.unwrap(values, axis=0) if unit in ANGLES and options.unwrap else values
        for at in np.flatnonzero(np.abs(jumps := np.diff(values[:, 0])) > math.pi + 1e-3):
            cause = f"the angle jumps by {jumps[at]:.3g} rad, as if it wrapped by 2 pi"
            advice = "give {unwrap:True} to remove such jumps, or {unwrap:False} to keep them"
            raise table.error(rows[at + 1], column, cause, advice)
        return values


def covering(seconds: Array, at: Array, start: float, stop: float, step: float) -> Array:
    """The fewest of the samples `at` these places that reach from `start` to `stop`."""
    first = max(np.searchsorted(seconds[at], start + 1e-3 * step, "right") - 1, 0)
    return at[first : np.searchsorted(seconds[at], stop - 1e-3 * step) + 1]


def _clip(origin: str, times: Times, window: Window, step: float) -> Window:
    """A window on the file's clock, in seconds since the first sample."""
    asked, end = np.array(window) - times.zero, times.seconds.max()
    start, stop = ends = np.clip(asked, 0, end)
    excess = np.abs(asked - ends)[np.isfinite(asked)].max(initial=0)
    if excess > step + 0.01 * (stop - start) or stop - start < 0.99 * step:
        cause = f"runs from {times.zero:.13g} to {times.zero + end:.13g} s, in steps of {step:.3g}"
        raise InputError(origin, cause, "{window} must lie within that, and span a step")
    return start, stop
