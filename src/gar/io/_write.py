"""Exporting a result with all that is needed to replay it."""

from __future__ import annotations

import os
from pathlib import Path
from typing import IO, Any

import numpy as np

from gar._checks import Array
from gar._files import PathLike, atomic_write
from gar._labels import Labels
from gar.io._csv import csv_text, write_table
from gar.solvers import Result
from gar.tasks import Tasks

RESULT_FORMATS = (".csv", ".npz", ".mat")

_MAT_BYTES = 2**31  # for each variable
_VALUES_AT_ONCE = 100_000


def write_result(path: PathLike, result: Result, tasks: Tasks, plant: Any = None) -> None:
    """Write torques, movements and targets as `.csv`, `.npz` or `.mat`, whole or not at all.

    A CSV file has one header row and then only numbers: a row for each sample of each task. A
    row's torque is held until the next row, so a task's last row only repeats the torque before.

    Parameters
    ----------
    tasks : Tasks
        Those that were solved.
    plant : optional
        Gives the joints' names and units, and whether the torques exclude its own weight.
    """
    labels = Labels.of(result, tasks, plant)
    suffix = Path(path).suffix.lower()
    if suffix not in RESULT_FORMATS:
        raise ValueError(f"{os.fspath(path)} must end in one of {', '.join(RESULT_FORMATS)}")
    with atomic_write(path) as file:
        if suffix == ".csv":
            _write_samples(file, result, tasks, labels)
        elif suffix == ".npz":
            np.savez(file, **_arrays(result, tasks, plant, labels))
        else:
            _write_mat(file, _arrays(result, tasks, plant, labels))


def write_summary(path: PathLike, result: Result, tasks: Tasks, plant: Any = None) -> None:
    """Write a CSV file with a row for each task: its name, errors, trials and why it stopped."""
    labels = Labels.of(result, tasks, plant)
    worst = _headings(labels.coordinates, "max error", labels.coordinate_units)
    columns: dict[str, Any] = {
        "task": range(len(result)),
        "name": labels.tasks,
        "solved": result.converged.astype(int).tolist(),
        "trials": result.trials.tolist(),
        "duration [s]": tasks.durations.tolist(),
        f"rmse [{labels.error_unit}]": result.rmse.tolist(),
    }
    rows = zip(*columns.values(), *result.max_error.T.tolist(), result.reason, strict=True)
    write_table(path, [*columns, *worst, "reason"], rows)


def _headings(names: list[str], quantity: str, units: list[str]) -> list[str]:
    return [f"{name} {quantity} [{unit}]" for name, unit in zip(names, units, strict=True)]


def _write_samples(file: IO[bytes], result: Result, tasks: Tasks, labels: Labels) -> None:
    joints, units = labels.joints, labels.position_units
    series: list[tuple[list[str], Array]] = [
        (_headings(joints, labels.torque, labels.torque_units), result.torques),
        (_headings(joints, "position", units), result.trajectories),
        (_headings(labels.coordinates, "target", labels.coordinate_units), tasks.targets),
    ]
    if result.reference is not None:
        series.append((_headings(joints, "reference", units), result.reference))
    header = ["task", "time [s]", *(name for names, _ in series for name in names)]
    width = len(header) - 2
    if tasks.v0 is not None:
        header += _headings(joints, "v0", [f"{unit}/s" for unit in units])
    file.write(csv_text([header]).encode(errors="backslashreplace"))

    # Turning floats into digits is nearly all the work, so what repeats is formatted once.
    lines = [b"%r" % (k * tasks.dt) + b",%r" * width for k in range(tasks.steps.max() + 1)]
    size = max(_VALUES_AT_ONCE // width, 1)
    for task, steps in enumerate(tasks.steps.tolist()):
        torques = result.torques[task, :steps]
        others = (values[task, : steps + 1] for _, values in series[1:])
        table = np.hstack([np.vstack([torques, torques[-1]]), *others])
        v0 = [] if tasks.v0 is None else tasks.v0[task].tolist()
        before, after = b"%d," % task, b"".join(b",%r" % v for v in v0) + b"\n"
        for first in range(0, len(table), size):
            rows = table[first : first + size]
            template = before + (after + before).join(lines[first : first + len(rows)]) + after
            file.write(template % tuple(rows.ravel().tolist()))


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
    }


def _write_mat(file: IO[bytes], arrays: dict[str, Any]) -> None:
    from scipy.io import savemat

    for name, array in arrays.items():
        if isinstance(array, np.ndarray) and array.nbytes >= _MAT_BYTES:
            raise ValueError(f"{name} is past the 2 GiB that a .mat file holds; write .npz")
        # As cell arrays, strings are not padded to one length.
        if isinstance(array, np.ndarray) and array.dtype.kind == "U":
            arrays[name] = array.astype(object)
    savemat(file, arrays, oned_as="column")
