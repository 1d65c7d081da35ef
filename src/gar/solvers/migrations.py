"""A saved search's arrays, from each released format to the next."""

import dataclasses
import itertools

import numpy as np

from gar import signals
from gar._checks import Array
from gar._files import section
from gar.library import migrations as of_library
from gar.plants.description import Description, gain_matrices
from gar.solvers.result import Status
from gar.trials import Role

_STOPS_1 = {2: Status.SETTLED, 4: Status.STALLED, 5: Status.STALLED}  # format 1's codes
_OPTIONS_1 = "method", "tol", "max_trials", "max_primitives", "effort", "seed", "cautious"


def upgraded(arrays: dict[str, Array]) -> dict[str, Array]:
    for migrate in (from_format_1, from_format_2)[max(int(arrays["format_version"]), 1) - 1 :]:
        arrays = migrate(arrays)
    return arrays


def from_format_2(old: dict[str, Array]) -> dict[str, Array]:
    """Format 2 stored no roles, which the trials show, and no verdicts: see `Saved.resume`."""
    arrays = old | {"plant": of_library.plant_from_format_2(old["plant"])}
    library = of_library.from_format_2(section(old, "library."))
    arrays |= {f"library.{name}": value for name, value in library.items()}
    path = old["path"]
    finished: set[tuple[int, bytes]] = set()
    rounds = itertools.takewhile(
        lambda x: f"{x}.tasks" in old, map("round{}".format, itertools.count())
    )
    for label in [*rounds, *["pending"] * ("pending.tasks" in old)]:
        trial = section(old, f"{label}.")
        keys = [(k, x.tobytes()) for k, x in zip(trial["tasks"], trial["commands"], strict=True)]
        roles = np.full(len(keys), Role.STEP, "U8")
        if (goal := trial.get("goal")) is not None:
            wanted = path[trial["tasks"], : goal.shape[1]]
            arrays[f"{label}.shortfall"] = signals.rms(goal - wanted, (1, 2))
            if goal.shape[1] < path.shape[1]:
                roles[:] = np.where(np.ptp(goal, axis=1).any(axis=1), Role.PARTIAL, Role.PROBE)
        if finished.issuperset(keys):
            roles[:] = Role.REPEAT
        arrays[f"{label}.roles"] = roles
        if "positions" in trial and trial["positions"].shape[1] == path.shape[1]:
            finished.update(itertools.compress(keys, np.isfinite(trial["positions"][:, -1, 0])))
    return arrays


def from_format_1(old: dict[str, Array]) -> dict[str, Array]:
    """Format 1 held a solver's state, and no log. The best trials and all RMSEs carry over."""
    library = of_library.from_format_1(section(old, "library."))
    (batch, _, n), limit = old["path"].shape, old["options.limit"]
    gains = gain_matrices(old.get("options.feedback"), n)
    plant = dataclasses.replace(Description.from_text(str(library["plant"])), feedback=gains)
    arrays = {name: old[name] for name in ("path", "v0", "dt", "errors")}
    arrays |= {f"options.{k}": x for k, x in section(old, "options.").items() if k in _OPTIONS_1}
    arrays |= {f"library.{name}": value for name, value in library.items()}
    statuses = np.array([_STOPS_1.get(code, Status.OUT_OF_TRIALS) for code in old["best.halted"]])
    statuses[old["active"]] = Status.RUNNING
    arrays |= {
        "statuses": statuses,
        "wanted": old["targets"],
        "space": np.array("cartesian" if old["cartesian"] else "joint"),
        "plant": np.array(plant.to_text()),
        "limits.command": np.array([-limit, limit]),
    }
    pure = old["options.method"] != "newton" or "options.max_primitives" in old
    for label, source, tasks in (
        ("inherited", "best", np.arange(batch)),
        ("pending", "pending", old["active"]),
    ):
        parts = section(old, f"{source}.")
        if parts and (label == "pending" or old["errors"].size):
            trial = {
                "tasks": tasks,
                "commands": parts["torques"],
                "coefficients": parts["coefficients"] if pure else None,
                "reference": parts.get("reference"),
                "positions": parts.get("trajectories"),
            }
            if old["options.method"] == "newton":
                trial["goal"] = old["state.expected"][tasks] if label == "pending" else old["path"]
            arrays |= {f"{label}.{k}": x for k, x in trial.items() if x is not None}
    return arrays
