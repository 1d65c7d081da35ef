"""Exporting a result with all that is needed to replay it."""

from __future__ import annotations

import os
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from gar._checks import Array
from gar._files import SIGNATURE, PathLike, atomic_write
from gar._labels import Labels
from gar._matching import matched
from gar.io._csv import write_table
from gar.io.formats.matlab import write_mat
from gar.io.formats.opensim import write_storage
from gar.io.formats.ros import write_trajectories
from gar.plants.kinematics import LEVER
from gar.solvers import Result
from gar.tasks import Tasks

RESULT_FORMATS = (".csv", ".npz", ".mat", ".yaml", ".yml", ".sto")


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
    labels = Labels.of(result, tasks, plant)
    suffix = check_result_path(path, tasks)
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


def check_result_path(path: PathLike, tasks: Tasks) -> str:
    """The suffix of a path, if `write_result` can write these tasks there. Ask before solving.

    Parameters
    ----------
    path : path
        The file to be written.
    tasks : Tasks
        Those to be solved.
    """
    name, suffix = os.fspath(path), Path(path).suffix.lower()
    if suffix not in RESULT_FORMATS:
        raise ValueError(f"{name} must end in one of {', '.join(RESULT_FORMATS)}")
    if suffix == ".sto" and len(tasks) > 1:
        raise ValueError(
            f"{name} can hold one movement, not {len(tasks)}; solve one at a time, as tasks[0] "
            "or with --pick, or write another format"
        )
    return suffix


def write_summary(path: PathLike, result: Result, tasks: Tasks, plant: Any = None) -> None:
    """Write a CSV file with a row for each task: its name, errors, trials and why it stopped.

    Parameters
    ----------
    path, result, tasks, plant
        As in `write_result`.
    """
    labels = Labels.of(result, matched(tasks, plant), plant)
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
        f"rmse [{labels.error_unit}]": result.rmse.tolist(),
    }
    rows = zip(*columns.values(), *errors.T.tolist(), result.reason, strict=True)
    write_table(path, [*columns, *worst, "reason"], rows)


def _headings(names: list[str], quantity: str, units: list[str]) -> list[str]:
    return [f"{name} {quantity} [{unit}]" for name, unit in zip(names, units, strict=True)]


def _samples(series: Array, result: Result, task: int) -> Array:
    """A task's T + 1 rows of positions, or of commands with the last one repeated."""
    steps = result.steps[task]
    is_command = series.shape[1] < result.trajectories.shape[1]
    return series[task, np.minimum(np.arange(steps + 1), steps - is_command)]


def _write_samples(path: PathLike, result: Result, tasks: Tasks, labels: Labels) -> None:
    joints, units = labels.joints, labels.position_units
    series: list[tuple[list[str], Array]] = [
        (_headings(joints, labels.torque, labels.torque_units), result.torques),
        (_headings(joints, "position", units), result.trajectories),
        (_headings(labels.coordinates, "target", labels.coordinate_units), tasks.targets),
    ]
    if result.reference is not None:
        series.append((_headings(joints, "reference", units), result.reference))
    if tasks.v0 is not None:
        v0 = np.broadcast_to(tasks.v0[:, None], result.trajectories.shape)
        series.append((_headings(joints, "v0", [f"{unit}/s" for unit in units]), v0))

    def rows() -> Iterator[list[float]]:
        for task in range(len(tasks)):
            table = np.hstack([_samples(values, result, task) for _, values in series])
            for step, row in enumerate(table):
                yield [task, step * tasks.dt, *row.tolist()]

    write_table(path, ["task", "time [s]", *(n for names, _ in series for n in names)], rows())


def _write_storage(path: PathLike, result: Result, labels: Labels) -> None:
    """Coordinates, and the generalised forces as OpenSim's inverse dynamics names them."""
    kinds = ["force" if unit == "m" else "moment" for unit in labels.position_units]
    commands = [f"{joint}_{kind}" for joint, kind in zip(labels.joints, kinds, strict=True)]
    table = np.hstack([_samples(s, result, 0) for s in (result.trajectories, result.torques)])
    write_storage(path, [*labels.joints, *commands], result.dt, table, labels.torque)


def _trajectories(result: Result, labels: Labels) -> Iterator[dict[str, Array]]:
    """The fields of each task's points: the path to give a controller, and the torques to add."""
    path = result.trajectories if result.reference is None else result.reference
    for task, name in enumerate(labels.tasks):
        positions = _samples(path, result, task)
        fields = {
            "positions": positions,
            "velocities": np.gradient(positions, result.dt, axis=0),
            "effort": _samples(result.torques, result, task),
        }
        if not all(np.isfinite(values).all() for values in fields.values()):
            raise ValueError(f"task {name} has no complete trial to send to a controller")
        yield fields


def _arrays(result: Result, tasks: Tasks, plant: Any, labels: Labels) -> dict[str, Any]:
    q0 = result.trajectories[:, 0]
    arrays = {name: value for name, value in vars(result).items() if value is not None}
    return arrays | {
        "reason": np.array(result.reason.tolist(), str),
        "targets": tasks.targets,
        "q0": q0,
        "v0": np.zeros_like(q0) if tasks.v0 is None else tasks.v0,
        "names": np.array(labels.tasks),
        "joint_names": np.array(labels.joints),
        "position_units": np.array(labels.position_units),
        "torque_units": np.array(labels.torque_units),
        "target_units": np.array(labels.coordinate_units),
        "torque_meaning": labels.torque,
        "gravity": str(getattr(plant, "gravity", "unknown")),
        "written_by_gar": SIGNATURE,
    }
