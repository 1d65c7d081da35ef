"""The arrays of a library's file."""

from __future__ import annotations

import contextlib
import dataclasses
import json
from typing import TYPE_CHECKING, Any

import numpy as np

from gar import _checks
from gar._checks import Array
from gar._files import section
from gar.models.inverse import InverseModel
from gar.plants.description import Description
from gar.trials import Record, Role

if TYPE_CHECKING:
    from gar.library.library import Library

FORMAT_VERSION = 3
MODEL_VERSION = 1  # of the stored fit, which is only a cache
_FACTS = "role", "verdict", "periodic", "start", "rest", "misses"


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
        "wander": library.wander,
        "repeats": library.repeats,
        "model_version": MODEL_VERSION,
        "serials": np.array([record.serial for record in log], np.int64),
        "tasks": np.array([record.task for record in log], np.int64),
        "retries": np.array([record.retry for record in log], bool),
        "facts": json.dumps([_facts(record) for record in log], default=np.ndarray.tolist),
        "lengths": np.array([len(record.commands) for record in log], np.int64),
        "time_steps": np.array([record.dt for record in log], float),
        "commands": joined("commands", library.plant.n_commands),
        "movements": joined("movement", n),
        "responses": joined("response", n),
        "references": joined("reference", n),
        "feedforwards": joined("feedforward", library.plant.n_commands),
        "v0": joined("v0", n),
        "primitives": np.array([record.serial for record in library.primitives], np.int64),
        "activation": library.activation,
        "evictions": np.array(sorted(library.evictions.items()), np.int64).reshape(-1, 2),
    } | (
        {}
        if model is None
        else {f"model.{f.name}": getattr(model, f.name) for f in dataclasses.fields(model)}
    )


def _facts(record: Record) -> dict[str, Any]:
    return {name: getattr(record, name) for name in _FACTS} | {
        "reference": record.reference is not None
    }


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
    )
    facts = json.loads(read("facts"))
    guided = [size for size, fact in zip(lengths, facts, strict=True) if fact.get("reference")]
    references = iter(split("references", [size + 1 for size in guided], n))
    feedforwards = iter(split("feedforwards", guided, m))

    def record(fact: dict[str, Any], *fields: Any) -> Record:
        known = {name: fact[name] for name in _FACTS if name in fact} | {"role": Role(fact["role"])}
        for name, size in ("start", n), ("rest", m):
            if known.get(name) is not None:
                known[name] = _checks.broadcast(
                    name, _checks.finite_array(name, known[name]), (size,)
                )
        if fact.get("reference"):
            known |= {"reference": next(references), "feedforward": next(feedforwards)}
        return Record(*fields, **known)  # type: ignore[arg-type]

    library.log = tuple(record(*fields) for fields in zip(facts, *columns, strict=True))
    library.primitives = tuple(record for record in library.log if record.serial in chosen)
    library.activation = floats("activation", len(library)).copy()
    library.capacity = _checks.count("capacity", read("capacity"), 0) or None
    library.dt = _checks.time_step(read("dt")) if read("dt") else None
    library.steps = _checks.count("steps", read("steps"), min(len(library), 1), _checks.MAX_STEPS)
    library.tasks_seen = _checks.count("tasks_seen", read("tasks_seen"), 0, 2**62)
    library.scatter, library.wander = float(arrays["scatter"]), float(arrays["wander"])
    library.repeats = _checks.count("repeats", read("repeats"), 0)
    if arrays.get("model_version") == MODEL_VERSION:
        with contextlib.suppress(TypeError, ValueError):  # then it is fitted afresh, when needed
            library.derived(
                "model", lambda: InverseModel.from_arrays(section(arrays, "model."), n, m)
            )
    return library
