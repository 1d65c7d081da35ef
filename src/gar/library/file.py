"""The arrays of a library's file, and the migration of earlier formats."""

from __future__ import annotations

import dataclasses
from typing import TYPE_CHECKING, Any

import numpy as np

from gar import _checks
from gar._checks import Array
from gar._files import section
from gar.models import InverseModel
from gar.plants.description import Description
from gar.trials import Record

if TYPE_CHECKING:
    from gar.library.library import Library

FORMAT_VERSION = 2


def to_arrays(library: Library) -> dict[str, Any]:
    """Records of any lengths are joined end to end."""
    log, n, model = library.log, library.n_joints, library.model

    def joined(field: str, width: int) -> Array:
        parts = (getattr(record, field) for record in log)
        return np.vstack([np.empty((0, width)), *(part for part in parts if part is not None)])

    return {
        "plant": library.plant.to_text(),
        "capacity": library.capacity or 0,
        "dt": library.dt or 0.0,
        "steps": library.steps,
        "tasks_seen": library.tasks_seen,
        "scatter": library.scatter,
        "serials": np.array([record.serial for record in log], np.int64),
        "tasks": np.array([record.task for record in log], np.int64),
        "retries": np.array([record.retry for record in log], bool),
        "recorded": np.array([record.recorded for record in log], bool),
        "lengths": np.array([len(record.commands) for record in log], np.int64),
        "time_steps": np.array([record.dt for record in log], float),
        "commands": joined("commands", library.plant.n_commands),
        "movements": joined("movement", n),
        "responses": joined("response", n),
        "v0": joined("v0", n),
        "primitives": np.array([record.serial for record in library.primitives], np.int64),
        "activation": library.activation,
        "evictions": np.array(sorted(library.evictions.items()), np.int64).reshape(-1, 2),
    } | (
        {}
        if model is None
        else {f"model.{f.name}": getattr(model, f.name) for f in dataclasses.fields(model)}
    )


def fill(library: Library, arrays: dict[str, Array]) -> Library:
    def read(name: str) -> Any:
        return arrays[name].tolist()

    def floats(name: str, *shape: int) -> Array:
        array = _checks.finite_array(name, arrays[name])
        if array.shape != shape:
            raise ValueError(f"{name} has shape {array.shape}, not {shape}")
        return _checks.frozen(array)

    def split(name: str, lengths: list[int], width: int) -> list[Array]:
        return np.split(floats(name, sum(lengths), width), np.cumsum(lengths, dtype=int))[:-1]

    library.plant = plant = Description.from_text(read("plant"))
    n, m = plant.n_joints, plant.n_commands
    lengths = [_checks.count("lengths", k, most=_checks.MAX_STEPS) for k in read("lengths")]
    serials = [_checks.count("serials", serial, 0, 2**62) for serial in read("serials")]
    library.evictions = dict(read("evictions"))
    chosen = set(read("primitives"))
    taught = {
        k: size
        for k, size in zip(serials, lengths, strict=True)
        if k in chosen or k in library.evictions
    }
    responses = dict(zip(taught, split("responses", list(taught.values()), n), strict=True))
    columns: tuple[Any, ...] = (
        split("commands", lengths, m),
        split("movements", [length + 1 for length in lengths], n),
        floats("v0", len(lengths), n),
        [_checks.time_step(dt) for dt in read("time_steps")],
        map(bool, read("retries")),
        map(responses.get, serials),
        serials,
        [_checks.count("tasks", task, -1, 2**62) for task in read("tasks")],
        [plant.command] * len(lengths),
        map(bool, read("recorded")),
    )
    library.log = tuple(Record(*fields) for fields in zip(*columns, strict=True))
    library.primitives = tuple(record for record in library.log if record.serial in chosen)
    library.activation = floats("activation", len(library)).copy()
    library.capacity = _checks.count("capacity", read("capacity"), 0) or None
    library.dt = _checks.time_step(read("dt")) if read("dt") else None
    library.steps = _checks.count("steps", read("steps"), min(len(library), 1), _checks.MAX_STEPS)
    library.tasks_seen = _checks.count("tasks_seen", read("tasks_seen"), 0, 2**62)
    library.scatter = float(arrays["scatter"])
    if stored := section(arrays, "model."):
        library.derived("model", lambda: InverseModel.from_arrays(stored, n, m))
    return library


def from_format_1(old: dict[str, Array]) -> dict[str, Array]:
    """Format 1 held only primitives, and those from before an unfinished block of training."""
    n, task = old["v0"].shape[1], int(old["tasks_seen"]) - 1
    earlier = section(old, "block_start.") or old
    records: dict[int, tuple[Any, ...]] = {}
    for source in earlier, old:
        ends = np.cumsum(source["lengths"])
        for k, (serial, end) in enumerate(zip(source["serials"].tolist(), ends, strict=True)):
            rows = slice(end - source["lengths"][k], end)
            path = source["movements"][rows.start + k : end + k + 1]
            fields = source["torques"][rows], path, source["responses"][rows], source["v0"][k]
            records[serial] = *fields, source["time_steps"][k]
    serials = np.array(sorted(records), np.int64)
    names, types = (tuple(old[name].tolist()) for name in ("joint_names", "joint_types"))
    plant = Description("torque", n, n if records else 0, names, types, str(old["gravity"]))
    kept = "capacity", "dt", "steps", "tasks_seen", "activation"
    evicted = np.setdiff1d(serials, old["serials"])
    return (
        {name: old[name] for name in kept}
        | {
            name: np.vstack(
                [np.empty((0, n if records or k else 0)), *(records[s][k] for s in serials)]
            )
            for k, name in enumerate(("commands", "movements", "responses", "v0"))
        }
        | {
            "plant": np.array(plant.to_text()),
            "scatter": np.array(np.nan),
            "serials": serials,
            "tasks": np.where(np.isin(serials, earlier["serials"]), -1, task),
            "retries": np.zeros(len(serials), bool),
            "recorded": np.full(len(serials), task < 0),
            "lengths": np.array([len(records[serial][0]) for serial in serials], np.int64),
            "time_steps": np.array([records[serial][4] for serial in serials], float),
            "primitives": old["serials"],
            "evictions": np.column_stack([evicted, np.full(len(evicted), task)]),
        }
    )
