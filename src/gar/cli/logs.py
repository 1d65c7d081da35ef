"""`gar train --log`: a library from what a machine was sent and what it did."""

from __future__ import annotations

import argparse
import dataclasses
from typing import TYPE_CHECKING, Any

import numpy as np

import gar
from gar import Library
from gar._checks import Array
from gar.cli.info import library_record
from gar.cli.messages import aligned, counted, note
from gar.cli.movements import FORMAT_OPTIONS
from gar.cli.outcome import Outcome
from gar.cli.plant import PLANT_OPTIONS, Setup
from gar.cli.values import given, names, numbers
from gar.plants.description import COMMANDS, Description

if TYPE_CHECKING:
    from gar.io import Log

LOG_OPTIONS = ("command", "commands", "positions", "command_scale", "command_unit", "episode")
_HELD_OUT = (0.6, 0.8)  # as shares of each log's activity
_FEWEST_STEPS = 40
_POOR = 0.8  # an error of 1 is no better than a constant


def add_log_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument_group("learning from a machine's logs").add_argument
    add("--log", nargs="+", action="extend", metavar="FILE", help="commands and positions")
    add("--command", choices=COMMANDS, help="the kind of the logged commands")
    add("--commands", type=names, metavar="A,B", help="their columns; under feedback, the total")
    add("--positions", type=names, metavar="A,B", help="the measured columns")
    add("--command-scale", type=numbers, metavar="X", help="a factor, such as a motor's constant")
    add("--command-unit", metavar="UNIT", help="of setpoints, such as deg")
    add("--episode", metavar="NAME", help="the run to take from a file of several")


def train_on_logs(arguments: argparse.Namespace, path: str) -> Outcome:
    library = _starting_library(arguments)
    options = given(arguments, (*FORMAT_OPTIONS, *LOG_OPTIONS, "dt", "window"))
    options.setdefault("positions", arguments.columns)
    logs = []
    for file in arguments.log:
        if library is not None:
            options |= {"joint_names": library.joint_names, "joint_types": library.joint_types}
            options.setdefault("command", library.command)
        log = gar.io.read_log(file, **options)
        if len(log.commands) < _FEWEST_STEPS:
            raise ValueError(f"{file} has {len(log.commands)} steps; a log needs {_FEWEST_STEPS}")
        if (kind := log.command) is None:
            raise ValueError(f"say what {file} sent with --command ({', '.join(COMMANDS)})")
        n, m, types = log.positions.shape[1], log.commands.shape[1], log.joint_types or ()
        if library is None:
            library = Library(joint_names=log.joint_names or (), joint_types=types, command=kind)
        stated = Description(kind, n, m, joint_types=types, controlled=library.plant.controlled)
        library.plant.require_fit(stated, file)
        library.plant = library.plant.sized(n, m)
        logs.append(log)
    assert library is not None
    if library.capacity is not None:
        library.capacity = max(library.capacity, len(library) + len(logs))

    tested, parts = library.copy(), list(map(_held_out, logs))
    for log, (first, last) in zip(logs, parts, strict=True):
        speed = (log.positions[last + 2] - log.positions[last - 2]) / (4 * log.dt)
        tested.add(*_between(log, 0, first))
        tested.add(*_between(log, last, len(log.commands)), v0=speed)
        library.add(log.commands, log.positions, log.dt)
    rows: list[dict[str, Any]] = [
        {
            "file": file,
            "duration": len(log.commands) * log.dt,
            "dt": log.dt,
            "held_out": np.multiply(part, log.dt),
            "error": tested.prediction_error(log.commands, log.positions, log.dt, slice(*part)),
        }
        for file, log, part in zip(arguments.log, logs, parts, strict=True)
    ]
    # Whatever model came with it, the library now holds a real machine's trials.
    library.plant = dataclasses.replace(library.plant, simulated=False, repeatable=False)
    library.save(path)
    if any((row["error"] > _POOR).any() for row in rows):
        note(
            "the model predicts some commands little better than a constant would; check "
            "--commands, --positions and their order, or log livelier movements"
        )
    record = {"library": library_record(library), "logs": rows, "written": [path]}
    return Outcome(_text(rows, library, path), record)


def _starting_library(arguments: argparse.Namespace) -> Library | None:
    """A log needs no model of its machine, but a library that has one can be simulated."""
    if not given(arguments, PLANT_OPTIONS):
        return None if arguments.resume is None else Library.load(arguments.resume)
    setup = Setup.asked(arguments, arguments.resume)
    return setup.recipe.stamp(
        Library.for_plant(setup.plant) if setup.library is None else setup.library
    )


def _held_out(log: Log) -> tuple[int, int]:
    """The steps between which a log is tested. Idle or coasting parts would test nothing."""
    steps = len(log.commands)
    stride = max(steps // 200, 1)
    moved, changed = (
        np.linalg.norm(np.diff(values[:steps:stride], axis=0), axis=1)
        for values in (log.positions, log.commands)
    )
    activity = np.sqrt(moved * changed).cumsum()
    first, last = stride * np.searchsorted(activity, np.multiply(_HELD_OUT, activity[-1]))
    least = _FEWEST_STEPS // 4
    first = np.clip(first, least, steps - 2 * least)
    return int(first), int(np.clip(last, first + least, steps - least))


def _between(log: Log, first: int, last: int) -> tuple[Array, Array, float]:
    return log.commands[first:last], log.positions[first : last + 1], log.dt


def _text(rows: list[dict[str, Any]], library: Library, path: str) -> str:
    joints = library.joint_names or [f"joint{j + 1}" for j in range(library.n_joints)]
    if (m := len(rows[0]["error"])) != len(joints) or library.command == "signal":
        joints = [f"u{k + 1}" for k in range(m)]
    table = [
        [row["file"], "{:.4g} to {:.4g}".format(*row["held_out"])]
        + [f"{error:.2g}" for error in row["error"]]
        for row in rows
    ]
    return (
        f"RMS error of the predicted {library.command} commands, over their spread in the log "
        "(0 is exact, 1 is no better than a constant):\n"
        f"{aligned([['log', 'held out (s)', *joints], *table])}\n"
        f"Wrote {path}, with all of {counted(len(rows), 'log')}"
    )
