"""A saved search: its problem, its settings, its log of trials and its verdicts."""

import dataclasses
import json
from typing import Any, NamedTuple

import numpy as np

from gar import _checks
from gar._checks import Array
from gar._files import section
from gar.library import Library
from gar.limits import Limits
from gar.plants.description import Description
from gar.solvers.log import Proposal, Round
from gar.solvers.objective import PASSED_LIMIT
from gar.solvers.options import Options, check_options
from gar.solvers.problem import Problem
from gar.solvers.result import STATUSES, Status
from gar.solvers.run import Run
from gar.tasks import Tasks
from gar.trials import Role

FORMAT_VERSION = 3
_DERIVED = "plant", "bounds", "learning"  # the options that are not stored as they are


class Inherited(NamedTuple):
    """All that is known of the trials of a search that kept no log."""

    best: Round
    errors: Array  # (B, trials): every RMSE, and NaN after a task's last
    statuses: Array  # (B,) names: "running", or why a task would have stopped if unsolved


@dataclasses.dataclass
class Saved:
    problem: Problem
    options: Options
    library: Library
    first_commands: Array | None
    rehearsal: Round | None = None  # on a model of the plant
    inherited: Inherited | None = None
    rounds: list[Round] = dataclasses.field(default_factory=list)
    verdicts: dict[str, Array] = dataclasses.field(default_factory=dict)  # after the last round
    pending: tuple[Array, Proposal] | None = None

    def note(self, run: Run) -> None:
        verdict = run.verdict
        names = STATUSES[verdict.status].astype(str)
        self.verdicts = {
            "status": names,
            "due": verdict.due.copy(),
            "culprit": verdict.culprit.copy(),
        }

    def resume(self) -> Run:
        """The search as its log has it. The default method fits no model for that."""
        run = Run(self.problem, self.library, self.options, self.first_commands)
        verdict, method = run.verdict, run.method
        if self.rehearsal is not None:
            method.prime(self.rehearsal)
        if (past := self.inherited) is not None:
            run.enter(past.best)
            run.errors = [(np.flatnonzero(~np.isnan(e)), e[~np.isnan(e)]) for e in past.errors.T]
            run.best.trials[:] = (~np.isnan(past.errors)).sum(axis=1)
            verdict.status[:] = [Status(name).code for name in past.statuses]
        trials = [trial[:2] for trial in self.rounds] + [self.pending] * (self.pending is not None)
        for k, (tasks, proposal) in enumerate(trials):  # type: ignore[misc]
            repeat = proposal.has(Role.REPEAT) & (k < len(self.rounds))
            silent = repeat & (verdict.status[tasks] == Status.NO_RESPONSE.code)  # it still is
            verdict.status[tasks[~silent]] = Status.RUNNING.code
            if method.stateful and not proposal.has(Role.REPEAT).any():
                method.propose(tasks)
            if k < len(self.rounds):
                run.enter(self.rounds[k])
        if self.verdicts:
            verdict.status[:] = [Status(name).code for name in self.verdicts["status"]]
            verdict.due[:], verdict.culprit[:] = self.verdicts["due"], self.verdicts["culprit"]
        else:
            self._infer_verdicts(run)
        run.refresh()
        return run

    def _infer_verdicts(self, run: Run) -> None:
        """Of a format that stored none. A task that passed, or was left behind, had ended."""
        verdict, best = run.verdict, run.best
        last = self.pending or (self.rounds[-1][:2] if self.rounds else None)
        ended = np.zeros(len(self.problem), bool)
        if last is not None and not last[1].has(Role.REPEAT).any():
            ended = ~np.isin(np.arange(len(ended)), last[0])
        for task in np.flatnonzero(ended & (verdict.status == Status.RUNNING.code)).tolist():
            verdict.status[task] = verdict.final(task)
        passed = (best.rmse <= run.objective.tol) & (best.scores[PASSED_LIMIT] == 0)
        passed &= (verdict.status != Status.RUNNING.code) | (not self.options.effort)
        if self.pending is not None:
            passed[self.pending[0]] = False
        verdict.status[passed] = Status.SOLVED.code
        verdict.due &= verdict.status == Status.RUNNING.code
        self.note(run)

    def to_arrays(self) -> dict[str, Any]:
        problem, options = self.problem, self.options
        arrays = {name: value for name, value in _fields(problem).items() if name != "kinematics"}
        arrays |= {"plant": options.plant.to_text(), "first_commands": self.first_commands}
        sections = {
            "options": {k: x for k, x in _fields(options).items() if k not in _DERIVED},
            "limits": _fields(options.bounds),
            "library": self.library.to_arrays(),
            "verdicts": self.verdicts,
        }
        trials: dict[str, Any] = {f"round{k}": trial for k, trial in enumerate(self.rounds)}
        trials |= {
            "rehearsal": self.rehearsal,
            "pending": self.pending and Round(*self.pending, None),  # type: ignore[arg-type]
        }
        if self.inherited is not None:
            trials["inherited"], arrays["errors"], arrays["statuses"] = self.inherited
        for label, trial in trials.items():
            if trial is not None:
                parts = trial._asdict() | trial.proposal._asdict()
                sections[label] = parts | {"proposal": None, "misses": json.dumps(trial.misses)}
        arrays |= {f"{label}.{k}": x for label, parts in sections.items() for k, x in parts.items()}
        return {name: value for name, value in arrays.items() if value is not None}

    @classmethod
    def from_arrays(cls, arrays: dict[str, Array], kinematics: Any) -> Saved:
        path, space = (
            Tasks(arrays["path"], float(arrays["dt"]), v0=arrays["v0"]),
            str(arrays["space"]),
        )
        tasks = Tasks(
            arrays["wanted"],
            path.dt,
            space=space,
            start=None if space == "joint" else path.start,
            joint_names=arrays.get("joint_names", np.empty(0)).tolist() or None,
            weights=arrays.get("weights"),
            periodic=bool(arrays.get("periodic")),
        )
        library = Library.from_arrays(section(arrays, "library."))
        limits = {k: x for k, x in section(arrays, "limits.").items() if not np.isnan(x).all()}
        settings = {name: value.tolist() for name, value in section(arrays, "options.").items()}
        plant = Description.from_text(str(arrays["plant"]))
        options = check_options(
            tasks, library, plant, Limits(**limits), kinematics, learning=True, **settings
        )
        first, rest, m = arrays.get("first_commands"), arrays.get("rest"), plant.n_commands
        problem = dataclasses.replace(
            Problem.of(path, None),
            wanted=tasks.targets,
            space=space,
            kinematics=None if space == "joint" else kinematics,
            weights=tasks.weights,
            periodic=tasks.periodic,
            rest=None
            if rest is None
            else _checks.broadcast("rest", _checks.finite_array("rest", rest), (len(path), m)),
            joint_names=tasks.joint_names or (),
        )
        _checks.broadcast("the targets", problem.points(problem.path), problem.targets.shape)
        if first is not None:
            shape = len(path), problem.steps, m
            first = _checks.broadcast(
                "first_commands", _checks.finite("first_commands", first), shape
            )
        saved = cls(problem, options, library, first, verdicts=section(arrays, "verdicts."))

        def trial(label: str) -> Any:
            parts = section(arrays, f"{label}.")
            return _checked_round(parts, saved, label == "rehearsal") if parts else None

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


def _fields(record: Any) -> dict[str, Any]:
    return {field.name: getattr(record, field.name) for field in dataclasses.fields(record)}


def _checked_round(parts: dict[str, Array], saved: Saved, rehearsed: bool) -> Round:
    """The kernels take shapes and indices on trust."""
    tasks = np.arange(len(saved.problem))[parts.pop("tasks")]
    plant, steps = saved.options.plant, parts["commands"].shape[1]
    ordered = (np.diff(tasks) > 0).all() or (rehearsed and not saved.options.combines_primitives)
    if not (len(tasks) and ordered and 0 < steps <= saved.problem.steps):
        raise ValueError("a trial does not fit the search")
    misses = tuple(json.loads(str(parts.pop("misses", "[]"))))
    shapes: dict[str, tuple[int, ...]] = dict.fromkeys(
        ["roles", "models", "shortfall", "growth", "doubted"], ()
    )
    shapes |= {"start": (plant.n_joints,), "rest": (plant.n_commands,)}
    shapes |= {"commands": (steps, plant.n_commands), "coefficients": (len(saved.library),)}
    for name, values in parts.items():
        if values.shape != (len(tasks), *shapes.get(name, (steps + 1, plant.n_joints))):
            raise ValueError(f"the {name} of a trial do not fit the search")
        parts[name] = np.ascontiguousarray(
            values, {"roles": str, "models": str, "doubted": bool}.get(name, float)
        )
    positions, doubted = parts.pop("positions", np.empty(0)), parts.pop("doubted", None)
    return Round(tasks, Proposal(**parts), positions, doubted, misses)
