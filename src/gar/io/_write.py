"""Exporting a result with all that is needed to replay it."""

import dataclasses
import os
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import numpy as np

from gar._checks import Array
from gar._extras import require
from gar._files import SIGNATURE, PathLike, atomic_write
from gar._labels import Channels, Labels, has_own_tolerances, rmse_by_output, with_unit
from gar._matching import matched
from gar.errors import InputError
from gar.io._csv import csv_text, write_numbers, write_table
from gar.io._units import ANGLES, POSITIONS, known_unit
from gar.plants.kinematics import LEVER
from gar.solvers import Result
from gar.tasks import Tasks
from gar.trials import Trial

RESULT_FORMATS = (".csv", ".npz", ".mat", ".yaml", ".yml", ".sto", ".mot")
TRIAL_FORMATS = (".csv", ".yaml", ".yml")

_NO_SIGNALS = "is a JointTrajectory, which has no field for signals, nor for spare commands"
_POSE_ERRORS = [*"xyz", "turn x", "turn y", "turn z"]
_MOST_MAT_BYTES = 2**31  # for each variable


def write_result(path: PathLike, result: Result, tasks: Tasks, plant: Any = None) -> None:
    """Write the commands and the movements that they produced, whole or not at all.

    Parameters
    ----------
    path : path
        Ends in `.csv`, `.npz`, `.mat`, `.yaml` (a ROS `JointTrajectory` for each task), or for one
        task in OpenSim's `.sto` (the controls) or `.mot` (the motion).
    result : Result
        What was found.
    tasks : Tasks
        Those that were solved.
    plant : optional
        Gives the joints' names, order and units, and whether torques exclude its own weight.
    """
    tasks = matched(tasks, plant, result)
    labels = Labels.of_result(result, tasks, plant)
    suffix = check_result_path(path, tasks, result.command)
    if suffix == ".csv":
        _write_samples(path, result, tasks, labels)
    elif suffix in (".sto", ".mot"):
        _write_storage(path, result, labels, controls=suffix == ".sto")
    elif suffix in (".mat", ".npz"):
        _write_arrays(path, _arrays(result, tasks, plant, labels), matlab=suffix == ".mat")
    else:
        paths = result.trajectories if result.reference is None else result.reference
        moves = [(paths[k, : n + 1], result.commands[k, :n]) for k, n in enumerate(result.steps)]
        _write_trajectories(path, labels, result.dt, moves)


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
    name, suffix = os.fspath(path), checked_suffix(path, RESULT_FORMATS)
    if suffix in (".sto", ".mot") and len(tasks) > 1:
        advice = "solve one at a time, as tasks[0] or with --pick, or write another format"
        raise InputError(name, f"can hold one movement, not {len(tasks)}", advice)
    if suffix in (".yaml", ".yml") and command == "signal":
        raise InputError(name, _NO_SIGNALS, "write .csv")
    return suffix


def write_summary(path: PathLike, result: Result, tasks: Tasks, plant: Any = None) -> None:
    """Write a CSV file with a row for each task: its name, errors, trials and why it stopped.

    Parameters
    ----------
    path, result, tasks, plant
        As in `write_result`.
    """
    tasks = matched(tasks, plant, result)
    labels = Labels.of_result(result, tasks, plant)
    names, units, errors = labels.coordinates, labels.coordinate_units, result.max_error
    if tasks.space == "pose":
        names, units = _POSE_ERRORS, ["m"] * 3 + ["rad"] * 3
        errors = errors / np.repeat([1, LEVER], 3)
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
    if has_own_tolerances(result):
        for quantity, values in ("rmse", rmse_by_output(result, tasks)), ("tol", result.tolerances):
            verdict |= dict(zip(_headings(names, quantity, units), values.T.tolist(), strict=True))
    rows = zip(*columns.values(), *errors.T.tolist(), *verdict.values(), strict=True)
    write_table(path, [*columns, *_headings(names, "max error", units), *verdict], rows)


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
        Gives the joints' types, and names in place of the trial's own.
    unit : str, optional
        Such as "mm" or "deg", for the positions and velocities of a CSV file. The default is SI.
    """
    name, suffix = os.fspath(path), checked_suffix(path, TRIAL_FORMATS)
    if len(trial.indices) > 1:
        raise InputError(name, f"can hold the trial of one task, not of {len(trial.indices)}")
    commands, expected = trial.commands[0], np.vstack([trial.q0, trial.expected[0, 1:]])
    reference = None if trial.reference is None else trial.reference[0]
    n, m = expected.shape[1], commands.shape[1]
    joints = trial.joint_names
    channels = Channels.of(plant, trial.command, n, m, reference is not None, names=joints)
    if channels.joints != list(joints) and {*channels.joints} == {*joints}:
        cause = f"would swap joints: the trial has {joints}, the plant {channels.joints}"
        advice = "give the plant to the search as kinematics=, or leave it out here"
        raise InputError(name, cause, advice)
    if suffix != ".csv":
        move = expected if reference is None else reference, commands
        return _write_trajectories(path, channels, trial.dt, [move])
    units, sizes = _in_unit(channels.position_units, unit)
    speeds = [unit and f"{unit}/s" for unit in units]
    setpoints = {"position": units, "velocity": speeds}.get(trial.command)
    if setpoints and m != n:
        if unit:
            raise InputError(name, "has setpoints of unknown joints", "leave out {command_unit}")
        setpoints = None
    header = _headings(channels.commands, channels.meaning, setpoints or channels.command_units)
    columns = [np.vstack([commands, commands[-1:]]) / (sizes if setpoints else 1)]
    v0 = np.broadcast_to(trial.v0, expected.shape) if trial.v0.any() else None
    for quantity, values in ("reference", reference), ("v0", v0), ("expected", expected):
        if values is not None:
            header += _headings(channels.joints, quantity, speeds if quantity == "v0" else units)
            columns.append(values / sizes)
    rows = np.column_stack([np.arange(len(expected)) * trial.dt, *columns])
    return write_numbers(path, csv_text([["time [s]", *header]]), [("", rows)])


def checked_suffix(path: PathLike, formats: tuple[str, ...]) -> str:
    suffix = Path(path).suffix.lower()
    if suffix not in formats:
        raise InputError(os.fspath(path), f"must end in one of {', '.join(formats)}")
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
    if tasks.weights is not None:
        names = _POSE_ERRORS if tasks.space == "pose" else labels.coordinates
        series.append(([f"{name} weight" for name in names], tasks.weights))

    def rows(task: int, steps: int) -> Array:
        at = np.arange(steps + 1)
        held = at.clip(max=steps - 1)  # commands have a row less, so their last is repeated
        own = (x[task, at if x.shape[1] > result.commands.shape[1] else held] for _, x in series)
        return np.column_stack([at * tasks.dt, *own])

    header = ["task", "time [s]", *(name for names, _ in series for name in names)]
    blocks = ((f"{task},", rows(task, steps)) for task, steps in enumerate(result.steps))
    write_numbers(path, csv_text([header]), blocks)


def _held(commands: Array, dt: float) -> tuple[Array, Array]:
    """Times in ns and commands, for a program that ramps between them where gar holds.

    Each command comes at its step's start and again 1 ns before its end, and the last at the end.
    """
    edges = np.round(np.arange(len(commands) + 1) * dt * 1e9).astype(np.int64)
    return np.c_[edges - 1, edges].ravel()[1:], np.vstack([commands.repeat(2, 0), commands[-1:]])


def _write_storage(path: PathLike, result: Result, labels: Labels, controls: bool) -> None:
    """OpenSim refuses a file of controls that has any column but its actuators'."""
    names, values = labels.joints, result.trajectories[0]
    times = np.arange(len(values)) * result.dt
    if controls:
        # As its inverse dynamics names them. It has no joint feedback to add the rest.
        names = labels.commands
        if labels.kind == "torque":
            units = zip(names, labels.command_units, strict=True)
            names = [name + ("_force" if unit == "N" else "_moment") for name, unit in units]
        sent = result.commands if result.total_commands is None else result.total_commands
        nanoseconds, values = _held(sent[0], result.dt)
        times = nanoseconds / 1e9
    title = f"{SIGNATURE}: {labels.total_meaning if controls else 'positions'}"
    head = f"{title}\nversion=1\nnRows={len(times)}\nnColumns={len(names) + 1}\ninDegrees=no\n"
    columns = "\t".join(["time", *("_".join(name.split()) for name in names)])
    write_numbers(path, f"{head}endheader\n{columns}\n", [("", np.c_[times, values])], "\t")


def _write_trajectories(
    path: PathLike, channels: Channels, dt: float, moves: Iterable[tuple[Array, Array]]
) -> None:
    """A `JointTrajectory` document for each (T + 1, n) path with its (T, n) commands."""
    if channels.kind == "signal" or channels.commands != channels.joints:
        raise InputError(os.fspath(path), _NO_SIGNALS, "write .csv")
    yaml = require("yaml", extra="io")

    def message(task: int, move: tuple[Array, Array]) -> dict[str, Any]:
        if not all(np.isfinite(values).all() for values in move):
            raise ValueError(f"task {task} has no complete trial to send to a controller")
        times, fields = _points(channels.kind, *move, dt)
        stamps = (divmod(time, 10**9) for time in times.tolist())
        fields["time_from_start"] = [{"sec": sec, "nanosec": rest} for sec, rest in stamps]
        points = [dict(zip(fields, row, strict=True)) for row in zip(*fields.values(), strict=True)]
        return {"joint_names": channels.joints, "points": points}

    style = {"encoding": "utf-8", "default_flow_style": None, "sort_keys": False}
    with atomic_write(path) as file:
        file.write(f"# {SIGNATURE}\n".encode())
        dumper = getattr(yaml, "CSafeDumper", yaml.SafeDumper)
        yaml.dump_all((message(*pair) for pair in enumerate(moves)), file, dumper, **style)


def _points(kind: str, path: Array, commands: Array, dt: float) -> tuple[Array, dict[str, Any]]:
    """Times in ns and fields, such that `joint_trajectory_controller` sends these commands."""
    times, held = _held(commands, dt)
    if kind == "position":
        # Steps would jolt a servo. A ramp through their middles has no lag against them.
        middles = (times[:-1:2] + times[2::2]) // 2
        return np.r_[0, middles], {"positions": np.vstack([path[:1], commands]).tolist()}
    if kind == "velocity":
        path, fields = np.vstack([path[:1], commands * dt]).cumsum(0), {"velocities": held}
    else:
        fields = {"velocities": np.gradient(path, dt, axis=0).repeat(2, 0)[1:], "effort": held}
    fields["velocities"][-1] = 0  # or the controller rejects the trajectory
    positions = path.repeat(2, 0)[1:]
    positions[1::2] -= 1e-9 * fields["velocities"][1::2]
    return times, {name: x.tolist() for name, x in ({"positions": positions} | fields).items()}


def _write_arrays(path: PathLike, arrays: dict[str, Any], matlab: bool) -> None:
    with atomic_write(path) as file:
        if not matlab:
            return np.savez(file, **arrays)
        from scipy.io import savemat

        for name, array in arrays.items():
            if np.asarray(array).nbytes >= _MOST_MAT_BYTES:
                raise ValueError(f"{name} is past the 2 GiB that a .mat file holds; write .npz")
            if isinstance(array, np.ndarray) and array.dtype.kind == "U":
                arrays[name] = array.astype(object)  # as cells, strings are not padded
        return savemat(file, arrays, oned_as="column")


def _arrays(result: Result, tasks: Tasks, plant: Any, labels: Labels) -> dict[str, Any]:
    q0 = result.trajectories[:, 0]
    stored = [field.name for field in dataclasses.fields(result) if field.name[0] != "_"]
    arrays = {name: getattr(result, name) for name in (*stored, "coefficients", "converged")} | {
        "status": result.status.astype(str),
        "reason": result.reason.astype(str),
        "targets": tasks.targets,
        "weights": tasks.weights,
        "periodic": tasks.periodic,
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
