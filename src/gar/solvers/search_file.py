"""A saved search: its problem, its settings and its log of trials. No solver's state is in it."""

from __future__ import annotations

import dataclasses
from typing import Any

import numpy as np

from gar import _checks
from gar._checks import Array
from gar._files import section
from gar.library import Library
from gar.library.file import from_format_1 as library_from_format_1
from gar.limits import Limits
from gar.plants.description import Description, gain_matrices
from gar.solvers.base import Proposal
from gar.solvers.options import Options, check_options
from gar.solvers.problem import Problem
from gar.solvers.result import Status
from gar.solvers.run import Inherited, Round
from gar.tasks import Tasks

FORMAT_VERSION = 2
_SETTINGS = (
    "method",
    "tol",
    "max_trials",
    "max_primitives",
    "effort",
    "seed",
    "co_contraction",
    "cautious",
    "trusting",
)
_STOPS_1 = {2: Status.SETTLED, 4: Status.STALLED, 5: Status.STALLED}  # format 1's codes


@dataclasses.dataclass
class Saved:
    problem: Problem
    options: Options
    library: Library
    first_commands: Array | None
    rehearsal: Round | None = None  # on a model of the plant
    inherited: Inherited | None = None
    rounds: list[Round] = dataclasses.field(default_factory=list)
    pending: tuple[Array, Proposal] | None = None

    def to_arrays(self) -> dict[str, Any]:
        problem, options = self.problem, self.options
        arrays = {name: getattr(problem, name) for name in ("wanted", "path", "v0", "dt", "space")}
        arrays |= {"plant": options.plant.to_text(), "first_commands": self.first_commands}
        arrays |= {f"options.{name}": getattr(options, name) for name in _SETTINGS}
        for field in dataclasses.fields(options.bounds):
            arrays[f"limits.{field.name}"] = getattr(options.bounds, field.name)
        arrays |= {f"library.{name}": value for name, value in self.library.to_arrays().items()}
        trials: dict[str, Any] = {f"round{k}": trial for k, trial in enumerate(self.rounds)}
        trials |= {"rehearsal": self.rehearsal, "pending": self.pending and (*self.pending, None)}
        if self.inherited is not None:
            trials["inherited"], arrays["errors"], arrays["statuses"] = self.inherited
        for label, trial in trials.items():
            if trial is not None:
                parts = {"tasks": trial[0], **trial[1]._asdict(), "positions": trial[2]}
                arrays |= {f"{label}.{name}": value for name, value in parts.items()}
        return {name: value for name, value in arrays.items() if value is not None}

    @classmethod
    def from_arrays(cls, arrays: dict[str, Array], kinematics: Any) -> Saved:
        path = Tasks(arrays["path"], float(arrays["dt"]), v0=arrays["v0"])
        problem, space = Problem.of(path, None), str(arrays["space"])
        if space != "joint":
            wanted = Tasks(arrays["wanted"], path.dt, space=space, start=path.start)
            problem = dataclasses.replace(
                problem, wanted=wanted.targets, space=space, kinematics=kinematics
            )
            _checks.broadcast("the targets", problem.points(problem.path), problem.targets.shape)
        library = Library.from_arrays(section(arrays, "library."))
        limits = {
            name: x for name, x in section(arrays, "limits.").items() if not np.isnan(x).all()
        }
        settings = {name: value.item() for name, value in section(arrays, "options.").items()}
        plant = Description.from_text(str(arrays["plant"]))
        options = check_options(
            path, library, plant, Limits(**limits), None, learning=True, **settings
        )
        first = arrays.get("first_commands")
        if first is not None:
            shape = len(path), problem.steps, plant.n_commands
            first = _checks.broadcast(
                "first_commands", _checks.finite("first_commands", first), shape
            )
        saved = cls(problem, options, library, first)

        def trial(label: str) -> Any:
            parts = section(arrays, f"{label}.")
            return _checked_round(parts, saved) if parts else None

        saved.rehearsal = trial("rehearsal")
        while found := trial(f"round{len(saved.rounds)}"):
            saved.rounds.append(found)
        saved.pending = (pending := trial("pending")) and pending[:2]
        if best := trial("inherited"):
            errors, statuses = arrays["errors"], arrays["statuses"]
            if errors.ndim != 2 or not len(errors) == len(statuses) == len(best.tasks) == len(path):
                raise ValueError("the earlier trials do not fit the search")
            saved.inherited = Inherited(best, errors, statuses)
        return saved


def _checked_round(parts: dict[str, Array], saved: Saved) -> Round:
    """The kernels take shapes and indices on trust."""
    tasks = np.arange(len(saved.problem))[parts.pop("tasks")]
    plant, steps = saved.options.plant, parts["commands"].shape[1]
    if not (len(tasks) and (np.diff(tasks) > 0).all() and 0 < steps <= saved.problem.steps):
        raise ValueError("a trial does not fit the search")
    shapes = {"commands": (steps, plant.n_commands), "coefficients": (len(saved.library),)}
    for name, values in parts.items():
        if values.shape != (len(tasks), *shapes.get(name, (steps + 1, plant.n_joints))):
            raise ValueError(f"the {name} of a trial do not fit the search")
        parts[name] = np.ascontiguousarray(values, float)
    positions = parts.pop("positions", np.empty(0))
    return Round(tasks, Proposal(**parts), positions)


def from_format_1(old: dict[str, Array]) -> dict[str, Array]:
    """Format 1 held a solver's state, and no log. The best trials and all RMSEs carry over."""
    library = library_from_format_1(section(old, "library."))
    (batch, _, n), limit = old["path"].shape, old["options.limit"]
    gains = gain_matrices(old.get("options.feedback"), n)
    plant = dataclasses.replace(Description.from_text(str(library["plant"])), feedback=gains)
    arrays = {name: old[name] for name in ("path", "v0", "dt", "errors")}
    arrays |= {f"options.{k}": x for k, x in section(old, "options.").items() if k in _SETTINGS}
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
