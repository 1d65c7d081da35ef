"""`read_log`: a machine's commands and positions, as a logger recorded them."""

import os
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from gar import _checks
from gar._checks import Array
from gar._files import PathLike
from gar._joint_names import joint_order
from gar.errors import InputError
from gar.io import _roles, _sampling
from gar.io._clock import Times
from gar.io._columns import Column, listing
from gar.io._options import Options, checked_window, optional_positive
from gar.io._reader import Reader, covering
from gar.io._units import POSITIONS, RAW, known_unit, size_of
from gar.plants.description import COMMANDS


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
        The commands' kind, if it was given or the file says.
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
    command: str | None = None,
    command_unit: str | None = None,
    command_scale: ArrayLike | None = None,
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
    commands, positions : names or positions (from 0), optional
        What was sent, which holds until the next row, and what was measured. They are needed
        unless the format or plain names such as `q1,tau1` tell. `commands=[]` reads none.
    command : "torque", "position", "velocity" or "signal", optional
        The commands' kind. Setpoints and speeds share their positions' unit. All but signals are
        paired with the joints by name.
    dt : float, optional
        The step of the result, by default the log's own. For a log without times, its spacing.
    window : (start, stop), optional
        The part to keep, in seconds on the file's clock. None leaves an end open.
    command_unit : str, optional
        That of commands whose columns state none, such as "deg". "raw" keeps them as they are.
    command_scale : float or (m,) array, optional
        Takes the commands to SI units, as a motor's constant turns current into torque.
    episode : str or int, optional
        Which one, if the file holds several runs.
    **options
        The other parameters of `read_tasks`, such as `time`, `unit` and `max_gap`.
    """
    name, dt = os.fsdecode(path), optional_positive("dt", dt)
    command = command and _checks.choice("command", command, COMMANDS)
    reader = Reader(name, Options(True, **options), commands, positions)
    table = reader.table
    reader.choose(positions, table.indices(commands, "commands"))
    sent, units = choose_commands(reader, commands, command, command_unit)
    named = _roles.kind_of(table, sent)
    if named and command not in (None, named, "signal"):
        raise InputError(name, f"has {named} commands, not {command} commands", "check {commands}")
    command = command or named
    if command_scale is None and not all(units) and command not in ("torque", "signal"):
        units = _shared_units(reader, sent, units, command)
    runs = reader.movements()
    key = next(iter(runs)) if episode is None and len(runs) == 1 else str(episode)
    if key not in runs:
        raise InputError(name, f"holds the runs {listing(runs)}", "choose one with {episode}")
    reader.report(commands=dict(zip(sent, units, strict=True)))
    times = reader.times(runs[key], dt)
    recording = reader.recording(name, times, checked_window(window))
    recording = recording if dt else _sampling.trim(recording)
    dt = dt or _sampling.natural_step([recording])
    [grid] = _sampling.grids([recording], dt)
    scale = _checks.finite_array("command_scale", 1 if command_scale is None else command_scale)
    scale = _checks.broadcast("command_scale", scale, (len(sent),))
    held = np.empty((len(grid) - 1, len(sent)))
    for k, (column, unit) in enumerate(zip(sent, units, strict=True)):
        held[:, k] = _mean_over_steps(reader, times, column, grid) * scale[k] * size_of(unit or "")
    measured = _sampling.resample(_sampling.without_aliases(recording, dt), grid)
    return Log(held, measured, dt, reader.names, reader.joint_types, command)


def choose_commands(
    reader: Reader, given: Any, kind: str | None, unit: str | None
) -> tuple[list[int], list[str | None]]:
    """The commands' columns in the joints' order, and the units that they or `unit` state."""
    table, joints, listed = reader.table, reader.chosen, reader.listed
    sent = table.indices(given, "commands")
    if given is None:
        sent = _roles.commands(table, joints, kind, bool(reader.spare))
    elif kind != "signal" and table.meanings:
        sent = _roles.paired(table, sent, joints) or sent
    elif kind != "signal" and len(sent) == len(listed or joints):
        # Two lists that the user wrote go side by side, unless the joints' names say otherwise.
        order = joint_order(table.bare_of(sent), table.bare_of(joints))
        order = order or [listed.index(at) for at in joints if listed]
        own = [sent[k] for k in order] or _roles.paired(table, sent, joints)
        if not own and joints != sorted(joints):
            advice = "list the joints beside them, as in {positions}"
            example = table.keys(sorted(joints))
            raise table.doubt("does not name each command's joint", advice, positions=example)
        sent = own or sent
    for at in set(sent) & {*joints, *reader.taken}:
        raise table.error(None, at, "it is used twice", "check {commands} and {positions}")
    unit = unit and known_unit("command_unit", unit.removesuffix("/s"), POSITIONS | RAW)
    return sent, [table.units[at] or unit for at in sent]


def _shared_units(
    reader: Reader, sent: list[int], units: list[str | None], kind: str | None
) -> list[str | None]:
    """Setpoints and speeds that state no unit have that of their joints."""
    own = reader.units if len(sent) == len(reader.units) else [*set(reader.units)] * len(sent)
    if kind and len(own) == len(sent):
        per = "/s" * (kind == "velocity")
        return [unit or joint + per for unit, joint in zip(units, own, strict=True)]
    if (reader.factors != 1).any():
        cause = f"it states no unit, and the positions are in {listing(dict.fromkeys(own))}"
        advice = "give its kind, as in {command:'position'}, or {command_unit}"
        raise reader.table.error(None, sent[units.index(None)], cause, advice)
    return units


def _mean_over_steps(reader: Reader, times: Times, column: int, grid: Array) -> Array:
    """The mean over each step of a command that is held from one sample to the next."""
    (rows, seconds, zero), table, dt = times, reader.table, grid[1] - grid[0]
    logged_in = np.r_[rows[1:], rows[-1]] if table.commands_precede else rows
    [values] = reader.values([column], logged_in).T
    table.check_blank(column, rows[np.isnan(values) & (grid[0] <= seconds) & (seconds < grid[-1])])
    at = reader.samples(times, column, values)
    step = np.median(np.diff(seconds[at])) if len(at) > 1 else dt
    at = covering(seconds, at, grid[0], grid[-1], step)
    reader.check_gaps(column, times, at, step)
    first, last = seconds[at[[0, -1]]]
    if max(first - grid[0], grid[-1] - last) > (reader.options.max_gap or 10 * step):
        cause = f"its commands span only {zero + first:.13g} to {zero + last:.13g} s"
        raise table.error(None, column, cause, "keep that with {window}, or hold them by {max_gap}")
    if _sampling.on_grid(seconds[at], grid):
        return values[at[:-1]]
    edges = np.r_[min(grid[0], first), seconds[at[1:]], max(grid[-1], last) + dt]
    integral = np.r_[0, np.cumsum((values[at] - values[at[0]]) * np.diff(edges))]
    return values[at[0]] + np.diff(np.interp(grid, edges, integral)) / np.diff(grid)
