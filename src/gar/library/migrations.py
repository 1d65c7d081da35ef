"""A library's arrays, from each released format to the next."""

import json
from typing import Any

import numpy as np

from gar._checks import Array
from gar._files import section
from gar.plants.description import Description
from gar.trials import Role


def upgraded(arrays: dict[str, Array], version: int) -> dict[str, Array]:
    for migrate in (from_format_1, from_format_2)[max(version, 1) - 1 :]:
        arrays = migrate(arrays)
    return arrays


def plant_from_format_2(text: Array) -> Array:
    """Only gar's own arms were called simulated, and their controllers run once a step."""
    fields = json.loads(str(text))
    return np.array(json.dumps(fields | {"sampled_feedback": fields["simulated"]}))


def from_format_2(old: dict[str, Array]) -> dict[str, Array]:
    """Format 2 knew no roles and no references, and did not tell wander from a sensor's noise."""
    facts = [{"role": Role.RECORDED if recorded else Role.STEP} for recorded in old["recorded"]]
    return old | {
        "plant": plant_from_format_2(old["plant"]),
        "facts": np.array(json.dumps(facts)),
        "references": old["movements"][:0],
        "feedforwards": old["commands"][:0],
        "wander": old["scatter"],
        "repeats": np.array(3),
        "model_version": np.array(1),
    }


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
