"""`read_measurement`: one trial's positions, from a file with its own clock and rate."""

import contextlib
import os
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from gar import _checks
from gar._checks import Array
from gar._files import PathLike
from gar.errors import InputError
from gar.io import _roles, _sampling
from gar.io._alignment import start_of_commands
from gar.io._clock import Times
from gar.io._columns import Column
from gar.io._log import choose_commands
from gar.io._options import Options
from gar.io._reader import Reader
from gar.io._units import size_of

_LONGEST_GAP = 4.5  # in samples or steps, whichever are longer
_ECHO = 1e-3  # of the movement's size: how near a logged setpoint is to the one that was sent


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

    A file that is longer than the trial must say when that began: by `start`, `trigger` or
    `commands`, by columns with those roles, or by a clock that starts below zero. The onset of
    movement cannot tell, because machines have delays.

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
        When the first command took effect: on the file's clock, or as an ISO 8601 or ROS time.
    trigger : name or position, optional
        A column that rises from zero, or turns TRUE, on the trial's first sample.
    commands : names or positions, optional
        Columns in which the commands were logged, to be matched against `sent`.
    sent : (steps, m) array, optional
        The trial's commands.
    expected : (steps + 1, n) array, optional
        The movement that they should make. Columns that just repeat it are not chosen unasked.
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
        raise InputError(None, "", "give just one of {start}, {trigger} and {commands}")
    if sent is not None or commands is not None:
        sent = _checks.finite_array("sent", [] if sent is None else sent)
        if sent.ndim != 2 or len(sent) != steps:
            raise ValueError(f"sent must have shape ({steps}, commands), got {sent.shape}")
    options.setdefault("group", [])
    reader = Reader(name, Options(True, **options), positions, trigger, commands)
    table = reader.table
    flags = table.named("trigger") if trigger is None else [table.index(trigger, "trigger")]
    reader.choose(positions, [*flags, *table.indices(commands, "commands")])
    if len(runs := reader.movements()) > 1:
        raise InputError(name, f"holds {len(runs)} movements, but a trial is one")
    _, seconds, zero = times = reader.times(next(iter(runs.values())), dt)
    columns = zip(reader.chosen, reader.positions(times.rows).T, strict=True)
    own = [seconds[reader.samples(times, *column)] for column in columns]
    period = max(float(np.median(np.diff(t))) if len(t) > 1 else dt for t in own)
    surplus, told = seconds.max() - steps * dt, trigger is not None or commands is not None
    logged: dict[int, str | None] = {}
    with contextlib.suppress(*[InputError] * (commands is None)):  # a file need not have any
        logged.update(zip(*choose_commands(reader, commands, None, command_unit), strict=True))

    timed_by = {}
    if start is not None:
        try:
            begin = float(reader.clock.reading(start) if reader.clock else start) - zero
        except InputError:
            raise
        except ValueError:
            raise InputError(name, f"has no time like {start!r}", "check {start}") from None
    elif not told and zero < -1e-3 * period and zero + seconds.max() >= 0:
        begin = -zero
    elif flags and commands is None:
        begin = seconds[_rising_edge(reader, flags[0], times.rows)]
        timed_by["trigger"] = dict.fromkeys(flags[:1])
    elif not told and abs(surplus) < 0.999 * period:
        begin = -zero if abs(zero) < 0.999 * period else 0.0
    elif not told and -1.001 * period < surplus < 0 and abs(zero) < 1.001 * period:
        begin = -zero
    elif logged and sent is not None:
        begin, timed_by["commands"] = _match(reader, times, logged, np.asarray(sent), dt), logged
    elif surplus < 0 and abs(zero) < 1.001 * period:
        begin = -zero
    else:
        cause = f"runs from {zero:.13g} to {zero + seconds.max():.13g} s, so when the trial of "
        advice = "give that time with {start}, a rising {trigger}, or the logged {commands}"
        raise InputError(name, f"{cause}{steps * dt:g} s began is in doubt", advice)
    reader.report(**timed_by)
    measured = _on_trial_grid(reader, times, begin + np.arange(steps + 1) * dt, own, period)
    echoes = [np.asarray(echo) for echo in (sent, expected) if echo is not None]
    if reader.spare and any(_repeats(measured, echo) for echo in echoes):
        cause = "repeats what was sent or wanted under the joints' names, which is no measurement"
        raise _roles.positions_in_doubt(table, reader.spare, True, cause)
    return measured


def _repeats(measured: Array, echo: Array) -> bool:
    if echo.shape[1:] != measured.shape[1:]:
        return False
    misses = np.nan_to_num([measured[: len(echo)] - echo, measured[-len(echo) :] - echo])
    return bool(np.abs(misses).max(axis=(1, 2)).min() < _ECHO * np.ptp(echo, axis=0).max())


def _match(
    reader: Reader, times: Times, logged: dict[int, str | None], sent: Array, dt: float
) -> float:
    values = reader.values(list(logged), times.rows) * [size_of(u or "") for u in logged.values()]
    at = reader.samples(times, next(iter(logged)), values.sum(axis=1))
    if not any(logged.values()) and len(logged) == len(reader.factors):
        # They are in their positions' unit or in SI, and the match that follows checks which.
        both = np.array([values * reader.factors, values])
        ratios = (np.abs(both[:, at]).max(axis=(1, 2)) + 1e-30) / (np.abs(sent).max() + 1e-30)
        values = both[np.abs(np.log(ratios)).argmin()]
    return start_of_commands(reader.table.path, times.seconds[at], values[at], sent, dt)


def _rising_edge(reader: Reader, column: int, rows: Array) -> int:
    table = reader.table
    words = np.char.lower(np.array(table.cells(column))[rows])
    own = np.flatnonzero(~np.isin(words, ("", "nan")))
    level, words = np.nan_to_num(reader.values([column], rows)[own, 0]), words[own]
    # An analogue channel is never quite zero, but a counter of steps is on from its first.
    threshold = 0 if (level == level.round()).all() else level.max() / 2
    on = (level > threshold) | np.isin(words, ("true", "on", "high"))
    edges = np.flatnonzero(on & ~np.r_[False, on[:-1]])
    if len(edges) != 1:
        advice = "check {trigger}, or give the trial's beginning with {start}"
        raise table.error(None, column, f"it rises {len(edges)} times, not once", advice)
    return int(own[edges[0]])


def _on_trial_grid(
    reader: Reader, times: Times, grid: Array, own: list[Array], period: float
) -> Array:
    """Point samples, as the machine's own would be, and NaN once any joint's `own` times end."""
    name, zero, dt = reader.table.path, times.zero, grid[1] - grid[0]
    begins, ends = max(t[0] for t in own), min(t[-1] for t in own)
    if not begins - period <= grid[0] <= ends:
        cause = f"has positions from {zero + begins:.13g} to {zero + ends:.13g} s"
        raise InputError(name, f"{cause}, but the trial began at {zero + grid[0]:.13g} s")
    # A logger that stops with the trial may do so up to a sample before its last step.
    complete = grid[-1] - ends < 0.999 * min(period, 2 * dt)
    covered = grid if complete else grid[grid <= ends + 1e-3 * period]
    result = np.full((len(grid), len(own)), np.nan)
    if ends - grid[0] < 1e-3 * period or begins == ends:
        result[0] = reader.positions(times.rows)[times.seconds == ends][0] * reader.factors
        return result
    reader.options.max_gap = reader.options.max_gap or _LONGEST_GAP * max(period, dt)
    window = zero + max(grid[0], 0), zero + min(max(covered[-1], grid[0] + period), ends)
    recording = reader.recording(name, times, window)
    result[: len(covered)] = _sampling.resample(recording, grid)[: len(covered)]
    return result
