"""`read_measurement`: one trial's positions, from a file with its own clock and rate."""

from __future__ import annotations

import os
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from gar import _checks, signals
from gar._checks import Array
from gar._files import PathLike
from gar.io import _sampling
from gar.io._alignment import start_of_commands
from gar.io._clock import Times, parse_date
from gar.io._columns import Column
from gar.io._log import (
    COMMAND_WORD,
    choose_positions,
    command_values,
    evident_commands,
    open_raw,
    state_command_unit,
)
from gar.io._recordings import Reader

if TYPE_CHECKING:
    from numpy.typing import ArrayLike

_LONGEST_GAP = 4.5  # in samples or steps, whichever are longer
_ONSET = 0.02  # of its size: how far a movement has gone when it is said to begin
_LONGEST_DELAY = 0.1  # of the trial
_LATEST_PLANNED_ONSET = 1 / 3  # of the trial, where the movement is not known
_WAYS_TO_TELL = (
    "give that time with start=, a column that rises then with trigger=, or the logged commands "
    "with commands="
)


def read_measurement(
    path: PathLike,
    steps: int,
    dt: float,
    *,
    positions: Column | Sequence[Column] | None = None,
    start: float | str | None = None,
    trigger: Column | None = None,
    commands: Column | Sequence[Column] | None = None,
    sent: ArrayLike | None = None,
    expected: ArrayLike | None = None,
    command_unit: str | None = None,
    **options: Any,
) -> Array:
    """Read the positions that one trial produced, at the times of its steps.

    The file may be of any format of `read_tasks`, at any rate, with samples before and after the
    trial. One of `start`, `trigger` and `commands` says when the trial began. Without them it
    began where columns named `trigger` or like `cmd` say, at the first sample if the file is as
    long as the trial, or else at time zero. The onset of movement is never taken for the beginning,
    because machines have delays; but one that comes far too late has the file refused.

    Parameters
    ----------
    path : path
        The file.
    steps : int
        The number of commands in the trial.
    dt : float
        Seconds between them. Rows without times are taken to be this far apart.
    positions : names or positions (from 0), optional
        The measured columns, in rad or m unless they or `unit` say otherwise.
    start : float or str, optional
        When the first command took effect: seconds on the file's clock, or an ISO 8601 time.
    trigger : name or position, optional
        A column that rises from zero, or turns TRUE, on the trial's first sample.
    commands : names or positions, optional
        Columns in which the commands were logged, to be matched against `sent`.
    sent : (steps, m) array, optional
        The trial's commands.
    expected : (steps + 1, n) array, optional
        The movement that they should make, which tells when the machine should first move.
    command_unit : str, optional
        As in `read_log`.
    **options
        The other parameters of `read_tasks`, such as `time`, `unit` and `joint_names`.

    Returns
    -------
    (steps + 1, n) array
        Row 0 is the start. If the file ends early the trial was aborted, and the rest is NaN.
    """
    name = os.fsdecode(path)
    steps, dt = _checks.count("steps", steps, most=_checks.MAX_STEPS), _checks.time_step(dt)
    if sum(way is not None for way in (start, trigger, commands)) > 1:
        raise ValueError("give one of start=, trigger= and commands= to say when the trial began")
    if commands is not None and sent is None:
        raise ValueError("commands= are matched against sent=, the commands of the trial")
    reader = open_raw(name, {"group": []} | options, positions, trigger, commands)
    table = reader.table
    flags = table.named("trigger") if trigger is None else [table.index(trigger, "trigger")]
    logged = evident_commands(reader, COMMAND_WORD)
    if commands is not None:
        logged = table.indices(commands, "commands")
    choose_positions(reader, positions, [*flags, *logged])
    if len(runs := reader.movements()) > 1:
        raise ValueError(f"{name} holds {len(runs)} movements, but a trial is one")
    times = reader.times(next(iter(runs.values())), dt)
    seconds = times.seconds
    period = float(np.median(np.diff(seconds))) if len(seconds) > 1 else dt
    surplus = seconds[-1] - steps * dt
    from_zero = abs(times.zero) < 0.999 * period
    told = trigger is not None or commands is not None

    if start is not None:
        begin = _clock_reading(reader, start) - times.zero
    elif not told and times.zero < -1e-3 * period and times.zero + seconds[-1] >= 0:
        begin = -times.zero
    elif flags and commands is None:
        begin = seconds[_rising_edge(reader, flags[0], times.rows)]
    elif not told and abs(surplus) < 1.001 * period and from_zero:
        begin = -times.zero
    elif not told and abs(surplus) < 0.999 * period:
        begin = 0.0
    elif logged and sent is not None:
        state_command_unit(reader, logged, command_unit)
        values = command_values(reader, reader.in_joint_order(logged), times.rows)
        begin = start_of_commands(name, seconds, values, _checked_sent(sent, steps), dt)
    elif -period < times.zero < 1.001 * period and (surplus < 0 or not table.counts_from_first_row):
        begin = -times.zero
        _refuse_late_onset(reader, times, steps * dt, dt, expected)
    else:
        raise ValueError(
            f"{name} runs from {times.zero:.13g} to {times.zero + seconds[-1]:.13g} s and the "
            f"trial lasts {steps * dt:g} s, so when it began is in doubt; {_WAYS_TO_TELL}"
        )
    return _on_trial_grid(reader, times, begin + np.arange(steps + 1) * dt, period)


def _refuse_late_onset(
    reader: Reader, times: Times, duration: float, dt: float, expected: ArrayLike | None
) -> None:
    """A clock's zero is only the logger's if the machine waits, and the file lasts that longer."""
    positions = reader.positions(times.rows) * reader.factors
    whole = ~np.isnan(positions).any(axis=1)
    seconds, positions = times.zero + times.seconds[whole], positions[whole]
    if len(seconds) < 2:
        return
    travel = np.abs(positions - positions[0]).max(axis=1)
    plan = None if expected is None else _checks.finite_array("expected", expected)
    planned = travel if plan is None else np.abs(plan - plan[0]).max(axis=1)
    noise = signals.noise_level(positions[None]).max()
    level = max(_ONSET * min(travel.max(), planned.max()), 8 * noise)
    if min(travel.max(), planned.max()) <= level:
        return
    due = _LATEST_PLANNED_ONSET * duration if plan is None else dt * (planned > level).argmax()
    onset = seconds[(travel > level).argmax()]
    if min(onset - due, seconds[-1] - duration) > _LONGEST_DELAY * duration:
        raise ValueError(
            f"{reader.table.path}: nothing moves until {onset:.3g} s, and the file runs "
            f"{seconds[-1] - duration:.3g} s longer than the trial, so that seems to have begun "
            f"after time zero; {_WAYS_TO_TELL}. If the machine was only slow to start, give start=0"
        )


def _clock_reading(reader: Reader, start: float | str) -> float:
    first = reader.clock and reader.clock.first_date
    if first and (date := parse_date(str(start))):
        if date.year == 1970 or first.year == 1970:  # one is a time of day
            date = date.replace(first.year, first.month, first.day, tzinfo=first.tzinfo)
        return (date - first).total_seconds()
    try:
        if np.isfinite(seconds := float(start)):
            return seconds
    except ValueError:
        pass
    raise ValueError(f"start= must be a time as {reader.table.path} gives them, got {start!r}")


def _checked_sent(sent: ArrayLike, steps: int) -> Array:
    array = _checks.finite_array("sent", sent)
    if array.ndim != 2 or len(array) != steps:
        raise ValueError(f"sent must have shape ({steps}, commands), got {array.shape}")
    return array


def _rising_edge(reader: Reader, column: int, rows: Array) -> int:
    table = reader.table
    level = np.nan_to_num(reader.values([column], rows)[:, 0])
    words = np.char.lower(np.array(table.cells(column))[rows])
    # An analogue channel is never quite zero, but a counter of steps is on from its first.
    threshold = 0 if (level == level.round()).all() else level.max() / 2
    on = (level > threshold) | np.isin(words, ("true", "on", "high"))
    edges = np.flatnonzero(on & ~np.r_[False, on[:-1]])
    if len(edges) != 1:
        raise ValueError(
            f"{table.path}: column {table.label(column)} rises {len(edges)} times, not once; "
            "check trigger=, or give the trial's beginning with start="
        )
    return int(edges[0])


def _on_trial_grid(reader: Reader, times: Times, grid: Array, period: float) -> Array:
    """Point samples, as the machine's own would be, and NaN once the positions have ended."""
    name, (rows, seconds, zero) = reader.table.path, times
    whole = np.flatnonzero(~np.isnan(reader.positions(rows)).any(axis=1))
    if not len(whole):
        reader.recording(name, times)  # names the first cell at fault
    if not seconds[whole[0]] - period <= grid[0] <= seconds[whole[-1]]:
        raise ValueError(
            f"{name} has positions from {zero + seconds[whole[0]]:.13g} to "
            f"{zero + seconds[whole[-1]]:.13g} s, but the trial began at {zero + grid[0]:.13g} s"
        )
    # A logger that stops with the trial may do so up to a sample before its last step.
    complete = grid[-1] - seconds[whole[-1]] < 0.999 * min(period, 2 * (grid[1] - grid[0]))
    covered = grid if complete else grid[grid <= seconds[whole[-1]] + 1e-3 * period]
    first, last = np.searchsorted(seconds[whole], covered[[0, -1]])
    low, high = whole[max(first - 1, 0)], whole[min(last, len(whole) - 1)]
    if seconds[whole[first]] <= grid[0] + 1e-3 * period:
        low = whole[first]  # what came before may be another run
    result = np.full((len(grid), len(reader.chosen)), np.nan)
    if low == high:
        result[0] = reader.positions(rows)[low] * reader.factors
        return result
    if reader.options.max_gap is None:
        reader.options.max_gap = _LONGEST_GAP * max(period, grid[1] - grid[0])
    part = slice(low, high + 1)
    recording = reader.recording(name, Times(rows[part], seconds[part] - seconds[low], zero))
    result[: len(covered)] = _sampling.resample(recording, grid - seconds[low])[: len(covered)]
    return result
