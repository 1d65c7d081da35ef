"""`read_log`: a machine's commands and positions, as a logger recorded them."""

from __future__ import annotations

import os
import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from gar import _checks
from gar._checks import Array
from gar._files import PathLike
from gar.io import _sampling
from gar.io._clock import Times
from gar.io._columns import LARGEST_NUMBER, Column, as_list, listing
from gar.io._options import Options, optional_positive
from gar.io._recordings import Reader, checked_window
from gar.io._units import POSITIONS, known_unit

if TYPE_CHECKING:
    from numpy.typing import ArrayLike

COMMAND_WORD = re.compile(r"cmd|command|set ?point|action|ctrl|^u\d*$")
_TORQUE_WORD = re.compile(r"tau|torque|effort|moment|force")


@dataclass(frozen=True, eq=False)
class Log:
    """One continuous run, evenly sampled, as `Library.add` takes it.

    Attributes
    ----------
    commands : (T, m) array
        Each is held from its row of `positions` to the next.
    positions : (T + 1, n) array
        In rad or m.
    dt : float
        Seconds between rows.
    joint_names : tuple of str or None
        The names of the positions' columns, if the file has any.
    joint_types : tuple of str
        "revolute" or "prismatic" for each, or empty if their units were not stated.
    command : str or None
        "torque" if the commands' names say so.
    """

    commands: Array
    positions: Array
    dt: float
    joint_names: tuple[str, ...] | None
    joint_types: tuple[str, ...]
    command: str | None


def read_log(
    path: PathLike,
    *,
    commands: Column | Sequence[Column] | None = None,
    positions: Column | Sequence[Column] | None = None,
    dt: float | None = None,
    window: tuple[float | None, float | None] | None = None,
    command_unit: str | None = None,
    command_scale: ArrayLike = 1.0,
    episode: str | int | None = None,
    **options: Any,
) -> Log:
    """Read a whole log, in any format of `read_tasks`, and put it on an even time grid.

    A repeated time, a last line that is cut short and dropouts of up to ten samples are passed
    over. Positions that state no unit are in rad or m. Nothing is smoothed.

    Parameters
    ----------
    path : path
        The file.
    commands : names or positions (from 0), optional
        The columns or variables that the machine was sent; a row's holds until the next row. The
        default is those named like `cmd`, else like `tau`. An empty list reads positions alone.
    positions : names or positions, optional
        What was measured. The default is those named after `joint_names`, or like `pos`.
    dt : float, optional
        The step of the result, by default the log's own. For a log without times, its spacing.
    window : (start, stop), optional
        The part to keep, in seconds on the file's clock. None leaves an end open.
    command_unit : str, optional
        That of setpoints whose columns state none, such as "deg". They are converted to rad or m.
    command_scale : float or (m,) array
        Multiplies the commands, as a motor's constant turns current into torque.
    episode : str or int, optional
        Which one, if the file holds several runs.
    **options
        The other parameters of `read_tasks`, such as `time`, `unit` and `max_gap`.
    """
    name, dt = os.fsdecode(path), optional_positive("dt", dt)
    reader = open_raw(name, options, commands, positions)
    table = reader.table
    if commands is not None:
        sent = table.indices(commands, "commands")
    else:
        sent = evident_commands(reader, COMMAND_WORD) or table.roles.get("commands") or []
        if not (sent := sent or evident_commands(reader, _TORQUE_WORD)):
            raise ValueError(f"{name}: choose what was sent with commands=; {table.describe()}")
    choose_positions(reader, positions, sent)
    sent = reader.in_joint_order(sent)
    state_command_unit(reader, sent, command_unit)
    runs = reader.movements()
    key = next(iter(runs)) if episode is None and len(runs) == 1 else str(episode)
    if key not in runs:
        raise ValueError(f"{name} holds the runs {listing(runs)}; choose one with episode=")
    times = reader.times(runs[key], dt)
    recording = reader.recording(name, times, checked_window(window))
    recording = recording if dt else _sampling.trim(recording)
    dt = dt or _sampling.natural_step([recording])
    [grid] = _sampling.grids([recording], dt)
    held = _mean_over_steps(reader, times, sent, grid)
    scale = _checks.finite_array("command_scale", command_scale)
    return Log(
        held * _checks.broadcast("command_scale", scale, (len(sent),)),
        _sampling.resample(_sampling.without_aliases(recording, dt), grid),
        dt,
        None if reader.names is None else tuple(reader.names),
        reader.joint_types,
        "torque" if sent and set(sent) <= set(evident_commands(reader, _TORQUE_WORD)) else None,
    )


def open_raw(path: str, options: dict[str, Any], *columns: Any) -> Reader:
    wanted = [name for given in columns if given is not None for name in as_list(given)]
    return Reader(path, Options(**options), wanted, raw=True)


def evident_commands(reader: Reader, word: re.Pattern[str]) -> list[int]:
    return [at for at, stem in enumerate(reader.table.stems) if word.search(stem)]


def choose_positions(reader: Reader, positions: Any, others: Sequence[int]) -> None:
    """Choose the positions, in the order of the joints' names if those were given."""
    reader.choose([] if positions is None else as_list(positions), "positions", others)
    ordered = reader.in_joint_order(reader.chosen)
    reader.reorder([reader.chosen.index(column) for column in ordered])


def state_command_unit(reader: Reader, columns: Sequence[int], unit: str | None) -> None:
    for at in columns if unit is not None else ():
        reader.table.units[at] = reader.table.units[at] or known_unit(
            "command_unit", unit, POSITIONS
        )


def command_values(reader: Reader, columns: Sequence[int], rows: Array) -> Array:
    values = reader.values(columns, rows)
    values[np.abs(values) > LARGEST_NUMBER] = np.nan
    return values * [POSITIONS.get(reader.table.units[at] or "", 1.0) for at in columns]


def _mean_over_steps(reader: Reader, times: Times, columns: list[int], grid: Array) -> Array:
    """The mean over each step of commands that are held from one sample to the next."""
    rows, seconds, _ = times
    step = np.median(np.diff(seconds))
    first = max(np.searchsorted(seconds, grid[0] + 1e-3 * step, "right") - 1, 0)
    part = slice(first, np.searchsorted(seconds, grid[-1] - 1e-3 * step) + 1)
    rows, seconds = rows[part], seconds[part]
    means = np.empty((len(grid) - 1, len(columns)))
    for at, values in enumerate(command_values(reader, columns, rows).T):
        seen = ~np.isnan(values)
        if not seen[:-1].any():
            raise ValueError(f"{reader.table.fault(rows[0], columns[at])}; check commands=")
        reader.table.check_blank(columns[at], rows[:-1][~seen[:-1]])
        bounded = np.r_[True, seen[1:-1], True]
        reader.check_gaps(columns[at], rows, seconds, bounded, step)
        held = values[seen][np.maximum(np.cumsum(seen) - 1, 0)][:-1]
        if _sampling.on_grid(seconds, grid):
            means[:, at] = held
        else:
            # Clipped, because the grid may overshoot the last sample by a rounding error.
            edges = np.clip(grid, seconds[0], seconds[-1])
            integral = np.r_[0, np.cumsum((held - held[0]) * np.diff(seconds))]
            means[:, at] = held[0] + np.diff(np.interp(edges, seconds, integral)) / np.diff(edges)
    return means
