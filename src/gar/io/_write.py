"""Exporting a result with all that is needed to replay it."""

from __future__ import annotations

import dataclasses
import os
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from gar._checks import Array
from gar._files import SIGNATURE, PathLike, atomic_write
from gar._labels import Channels, Labels, with_unit
from gar._matching import matched
from gar.io._csv import write_table
from gar.io._units import ANGLES, POSITIONS, known_unit
from gar.io.formats.matlab import write_mat
from gar.io.formats.opensim import write_storage
from gar.io.formats.ros import write_trajectories
from gar.plants.kinematics import LEVER
from gar.solvers import Result
from gar.tasks import Tasks
from gar.trials import Trial

RESULT_FORMATS = (".csv", ".npz", ".mat", ".yaml", ".yml", ".sto")
TRIAL_FORMATS = (".csv", ".yaml", ".yml")

_NO_SIGNALS = "a JointTrajectory has no field for signals, nor for spare commands; write .csv"


def write_result(path: PathLike, result: Result, tasks: Tasks, plant: Any = None) -> None:
    """Write the commands and the movements that they produced, whole or not at all.

    In text formats a row's command is held until the next row, so a task's last row only repeats
    the command before.

    Parameters
    ----------
    path : path
        Ends in `.csv`, `.npz`, `.mat`, `.yaml` (a ROS `JointTrajectory` for each task) or `.sto`
        (OpenSim; one task).
    result : Result
        What was found.
    tasks : Tasks
        Those that were solved.
    plant : optional
        Gives the joints' names, order and units, and whether torques exclude its own weight.
    """
    tasks = matched(tasks, plant)
    labels = Labels.of_result(result, tasks, plant)
    suffix = check_result_path(path, tasks, result.command)
    if suffix == ".csv":
        _write_samples(path, result, tasks, labels)
    elif suffix == ".sto":
        _write_storage(path, result, labels)
    elif suffix == ".mat":
        write_mat(path, _arrays(result, tasks, plant, labels))
    elif suffix == ".npz":
        with atomic_write(path) as file:
            np.savez(file, **_arrays(result, tasks, plant, labels))
    else:
        write_trajectories(path, labels.joints, result.dt, _trajectories(result, labels))


def check_result_path(path: PathLike, tasks: Tasks, command: str = "torque") -> str:
    """The suffix of a path, if `write_result` can write these tasks there. Ask before solving.

    Parameters
    ----------
    path : path
        The file to be written.
    tasks : Tasks
        Those to be solved.
    command : str
        The kind of the plant's commands.
    """
    name, suffix = os.fspath(path), _suffix(path, RESULT_FORMATS)
    if suffix == ".sto" and len(tasks) > 1:
        raise ValueError(
            f"{name} can hold one movement, not {len(tasks)}; solve one at a time, as tasks[0] "
            "or with --pick, or write another format"
        )
    if suffix in (".yaml", ".yml") and command == "signal":
        raise ValueError(f"{name}: {_NO_SIGNALS}")
    return suffix


def write_summary(path: PathLike, result: Result, tasks: Tasks, plant: Any = None) -> None:
    """Write a CSV file with a row for each task: its name, errors, trials and why it stopped.

    Parameters
    ----------
    path, result, tasks, plant
        As in `write_result`.
    """
    labels = Labels.of_result(result, matched(tasks, plant), plant)
    names, units, errors = labels.coordinates, labels.coordinate_units, result.max_error
    if tasks.space == "pose":
        names, units = [*"xyz", "turn x", "turn y", "turn z"], ["m"] * 3 + ["rad"] * 3
        errors = errors / np.repeat([1, LEVER], 3)
    worst = _headings(names, "max error", units)
    columns: dict[str, Any] = {
        "task": range(len(result)),
        "name": labels.tasks,
        "solved": result.converged.astype(int).tolist(),
        "trials": result.trials.tolist(),
        "duration [s]": tasks.durations.tolist(),
        with_unit("rmse", labels.error_unit): result.rmse.tolist(),
    }
    floors = [None if np.isnan(floor) else floor for floor in result.noise_floor.tolist()]
    verdict: dict[str, Any] = {
        "reason": result.reason,
        "status": list(map(str, result.status)),
        with_unit("tol", labels.error_unit): result.tol.tolist(),
        with_unit("noise floor", labels.error_unit): floors,
    }
    rows = zip(*columns.values(), *errors.T.tolist(), *verdict.values(), strict=True)
    write_table(path, [*columns, *worst, *verdict], rows)


def write_trial(
    path: PathLike, trial: Trial, plant: Any = None, *, unit: str | None = None
) -> None:
    """Write one task's trial for a controller to play, whole or not at all.

    A CSV file has the time, the commands, any `reference` and `v0`, and the expected positions,
    whose first row is the start. Its last row ends the trial, and repeats the command before.

    Parameters
    ----------
    path : path
        Ends in `.csv`, or in `.yaml` for a ROS `JointTrajectory`.
    trial : Trial
        From `Search.ask`.
    plant : optional
        Gives the joints' names and types.
    unit : str, optional
        Such as "mm" or "deg", for the positions and velocities of a CSV file. The default is SI.
    """
    name, suffix = os.fspath(path), _suffix(path, TRIAL_FORMATS)
    if len(trial.indices) > 1:
        raise ValueError(f"{name} can hold the trial of one task, not of {len(trial.indices)}")
    commands, expected = trial.commands[0], np.vstack([trial.q0, trial.expected[0, 1:]])
    reference = None if trial.reference is None else trial.reference[0]
    n, m = expected.shape[1], commands.shape[1]
    channels = Channels.of(plant, trial.command, n, m, reference is not None)
    if suffix != ".csv":
        fields = _points(channels, expected if reference is None else reference, commands, trial.dt)
        write_trajectories(path, channels.joints, trial.dt, [fields])
        return
    units, sizes = _in_unit(channels.position_units, unit)
    speeds = [unit and f"{unit}/s" for unit in units]
    setpoints = {"position": units, "velocity": speeds}.get(trial.command)
    header = _headings(channels.commands, channels.meaning, setpoints or channels.command_units)
    columns = [np.vstack([commands, commands[-1:]]) / (sizes if setpoints else 1)]
    v0 = np.broadcast_to(trial.v0, expected.shape) if trial.v0.any() else None
    for quantity, values in ("reference", reference), ("v0", v0), ("expected", expected):
        if values is not None:
            header += _headings(channels.joints, quantity, speeds if quantity == "v0" else units)
            columns.append(values / sizes)
    times = np.arange(len(expected)) * trial.dt
    write_table(path, ["time [s]", *header], np.column_stack([times, *columns]).tolist())


def _suffix(path: PathLike, formats: tuple[str, ...]) -> str:
    suffix = Path(path).suffix.lower()
    if suffix not in formats:
        raise ValueError(f"{os.fspath(path)} must end in one of {', '.join(formats)}")
    return suffix


def _in_unit(units: list[str], wanted: str | None) -> tuple[list[str], Array]:
    """The joints' units with `wanted` for those of its kind, and the size of each in SI."""
    if wanted is None:
        return units, np.ones(len(units))
    wanted = known_unit("command_unit", wanted, POSITIONS)
    replaced = "rad" if wanted in ANGLES else "m"
    if replaced not in units:
        raise ValueError(f"no joint moves in {replaced}, so none can be written in {wanted}")
    units = [wanted if unit == replaced else unit for unit in units]
    return units, np.array([POSITIONS[unit] for unit in units])


def _headings(names: list[str], quantity: str, units: list[str]) -> list[str]:
    return [with_unit(f"{name} {quantity}", unit) for name, unit in zip(names, units, strict=True)]


def _samples(series: Array, result: Result, task: int) -> Array:
    """A task's T + 1 rows of positions, or of commands with the last one repeated."""
    steps = result.steps[task]
    is_command = series.shape[1] < result.trajectories.shape[1]
    return series[task, np.minimum(np.arange(steps + 1), steps - is_command)]


def _write_samples(path: PathLike, result: Result, tasks: Tasks, labels: Labels) -> None:
    joints, units = labels.joints, labels.position_units
    series: list[tuple[list[str], Array]] = [
        (_headings(labels.commands, labels.meaning, labels.command_units), result.commands),
        (_headings(joints, "position", units), result.trajectories),
        (_headings(labels.coordinates, "target", labels.coordinate_units), tasks.targets),
    ]
    if result.reference is not None:
        series.append((_headings(joints, "reference", units), result.reference))
    if tasks.v0 is not None:
        v0 = np.broadcast_to(tasks.v0[:, None], result.trajectories.shape)
        series.append((_headings(joints, "v0", [unit and f"{unit}/s" for unit in units]), v0))
    if result.total_commands is not None:
        totals = _headings(labels.commands, labels.total_meaning, labels.command_units)
        series.append((totals, result.total_commands))

    def rows() -> Iterator[list[float]]:
        for task in range(len(tasks)):
            table = np.hstack([_samples(values, result, task) for _, values in series])
            for step, row in enumerate(table):
                yield [task, step * tasks.dt, *row.tolist()]

    write_table(path, ["task", "time [s]", *(n for names, _ in series for n in names)], rows())


def _write_storage(path: PathLike, result: Result, labels: Labels) -> None:
    """Coordinates, and commands. Torques are named as OpenSim's inverse dynamics names them."""
    endings = {"N": "force", "N m": "moment", "": "moment"} if labels.kind == "torque" else {}
    names = [
        f"{name}_{endings.get(unit, 'command')}"
        for name, unit in zip(labels.commands, labels.command_units, strict=True)
    ]
    series = [result.trajectories, result.commands]
    if result.total_commands is not None:
        names += [f"{name}_total" for name in names]
        series.append(result.total_commands)
    table = np.hstack([_samples(values, result, 0) for values in series])
    write_storage(path, [*labels.joints, *names], result.dt, table, labels.meaning)


def _trajectories(result: Result, labels: Labels) -> Iterator[dict[str, Array]]:
    path = result.trajectories if result.reference is None else result.reference
    for task, (name, steps) in enumerate(zip(labels.tasks, result.steps, strict=True)):
        fields = _points(labels, path[task, : steps + 1], result.commands[task, :steps], result.dt)
        if not all(np.isfinite(values).all() for values in fields.values()):
            raise ValueError(f"task {name} has no complete trial to send to a controller")
        yield fields


def _points(channels: Channels, path: Array, commands: Array, dt: float) -> dict[str, Array]:
    """The fields of a `JointTrajectory` that sends (T, n) commands along a (T + 1, n) path."""
    if channels.kind == "signal" or channels.commands != channels.joints:
        raise ValueError(_NO_SIGNALS)
    held = np.vstack([commands, commands[-1:]])
    if channels.kind == "position":  # a setpoint is where its step is to end
        return {"positions": np.vstack([path[:1], commands])}
    if channels.kind == "velocity":
        return {"positions": np.vstack([path[:1], commands * dt]).cumsum(0), "velocities": held}
    return {"positions": path, "velocities": np.gradient(path, dt, axis=0), "effort": held}


def _arrays(result: Result, tasks: Tasks, plant: Any, labels: Labels) -> dict[str, Any]:
    q0 = result.trajectories[:, 0]
    stored = [field.name for field in dataclasses.fields(result) if field.name[0] != "_"]
    arrays = {name: getattr(result, name) for name in (*stored, "coefficients", "converged")} | {
        "status": result.status.astype(str),
        "reason": result.reason.astype(str),
        "targets": tasks.targets,
        "q0": q0,
        "v0": np.zeros_like(q0) if tasks.v0 is None else tasks.v0,
        "names": np.array(labels.tasks),
        "joint_names": np.array(labels.joints),
        "command_names": np.array(labels.commands),
        "position_units": np.array(labels.position_units),
        "command_units": np.array(labels.command_units),
        "target_units": np.array(labels.coordinate_units),
        "command_meaning": labels.meaning,
        "gravity": str(getattr(plant, "gravity", "unknown")),
        "written_by_gar": SIGNATURE,
    }
    if result.command == "torque":
        arrays |= {f"torque{end}": arrays[f"command{end}"] for end in ("s", "_units", "_meaning")}
    return {name: value for name, value in arrays.items() if value is not None}
