"""One block of training: try each task with the library, and teach those that it misses."""

import dataclasses
import threading
from typing import Any

import numpy as np

from gar._checks import Array
from gar.library import Library
from gar.paper.feedback import Lesson, feedback_error_learning
from gar.paper.primitives import project
from gar.plants.protocol import Runner
from gar.plants.rigid.simulated import SimulatedArm
from gar.settings import SETTINGS
from gar.solvers.objective import default_tolerances
from gar.solvers.options import Options
from gar.solvers.problem import Problem
from gar.solvers.run import Run
from gar.solvers.solve import problem_of
from gar.tasks import Tasks
from gar.trials import Record

_PAPER_THRESHOLD = {"joint": 5.0, "cartesian": 10.0, "pose": 10.0}  # in default tolerances
_TEACHING_TRIALS, _FIRST_TEACHING_TRIALS = 12, 24  # with a library, and from nothing


@dataclasses.dataclass(frozen=True, eq=False)
class History:
    """One entry for each task that a learner has seen, in order.

    Attributes
    ----------
    rmse : the error that the library reached unaided; for `Learner.solve`, in the first trial
    taught : whether the task went on to be taught
    admitted : whether teaching succeeded, so that its sequence became a primitive
    trials : all rollouts spent on the task, with teaching and probes
    """

    rmse: Array
    taught: Array
    admitted: Array
    trials: Array

    @classmethod
    def blank(cls, count: int) -> History:
        flags = np.zeros((2, count), bool)
        return cls(np.full(count, np.inf), flags[0], flags[1], np.zeros(count, int))

    def __len__(self) -> int:
        return len(self.rmse)


class Block:
    """Consecutive tasks, none of which depends on another. It gathers what each used and taught."""

    def __init__(
        self,
        runner: Runner,
        tasks: Tasks,
        indices: Array,
        options: Options,
        teacher: str,
        alone: bool,
    ) -> None:
        self.runner, self.tasks, self.indices = runner, tasks, indices
        self.options, self.teacher, self.alone = options, teacher, alone
        self.history = History.blank(len(tasks))
        self.usage: dict[int, Array] = {}
        self.lessons: dict[int, list[Record]] = {}
        self.stop = threading.Event()
        self.surprised = False  # by a library that had not been checked against the plant
        self.free_places = 0  # this many of the first tasks are taught even if solved

    def attempt(self, rows: Array, library: Library) -> None:
        """Try these equally long tasks with the library, and teach those that need it."""
        runner, options, history = self.runner, self.options, self.history
        problem = problem_of(self.tasks[rows], runner, options)
        usable = default_tolerances(problem, options.plant).max(axis=1)
        share = (
            SETTINGS.teaching_aim if options.method == "newton" else _PAPER_THRESHOLD[problem.space]
        )
        threshold = share * usable if options.tol is None else np.full(len(rows), options.tol)
        aim = np.minimum(threshold, SETTINGS.teaching_aim * usable)
        if self.teacher == "trials" and options.method == "newton":
            errors = self._teach_by_trials(rows, problem, library, aim, usable, threshold)
            unaided = errors[:, : options.max_trials]
            history.rmse[rows] = np.fmin.reduce(unaided, axis=1, initial=np.inf)
            return
        solved = np.zeros(len(rows), bool)
        if len(library):
            run = Run(problem, library, options, tol=threshold)
            best = run.finish_on(runner, self.indices[rows], self.stop).best
            history.rmse[rows], history.trials[rows] = best.rmse, best.trials
            solved = best.rmse <= threshold
            self._credit(rows, run, solved)
        picked = np.flatnonzero(~solved | (rows < self.free_places))
        if picked.size and not self.stop.is_set():
            teach = self._teach_by_trials if self.teacher == "trials" else self._teach_by_feedback
            teach(rows[picked], problem[picked], library, aim[picked], usable[picked])

    def teach(self, library: Library, before: Library) -> None:
        """Give `library` each task's lessons, and credit for the primitives of `before` it used."""
        serials = [primitive.serial for primitive in before.primitives]
        places: Array | None = None  # of the primitives that both have: in `library`, and before
        for row in range(len(self.tasks)):
            if row in self.usage and not self.history.admitted[row]:
                if places is None:
                    now = [primitive.serial for primitive in library.primitives]
                    places = np.array(np.intersect1d(now, serials, True, return_indices=True)[1:])
                library.activation[places[0]] += self.usage[row][places[1]]
            if self.lessons.get(row):
                library.extend(self.lessons[row], library.tasks_seen + row)
                places = None

    def _credit(self, rows: Array, run: Run, solved: Array) -> None:
        library = run.library
        if solved.any() and len(library):
            weights = run.best.coefficients[solved]
            if not run.options.combines_primitives:
                weights = project(library, run.best_totals()[solved], run.problem.dt)
            self.usage.update(zip(rows[solved], np.abs(weights), strict=True))

    def _teach_by_trials(
        self,
        rows: Array,
        problem: Problem,
        library: Library,
        aim: Array,
        usable: Array,
        threshold: Array | None = None,
    ) -> Array:
        """Teach by the default method, and return its errors. Single tasks refit the model.

        With a `threshold`, the first trials also serve as the library's unaided attempt.
        """
        history, unaided_trials = self.history, self.options.max_trials
        trials, tol = _TEACHING_TRIALS if len(library) else _FIRST_TEACHING_TRIALS, aim
        if threshold is not None:
            trials = max(trials, unaided_trials)
            tol = np.where(rows < self.free_places, aim, threshold)
        options = dataclasses.replace(
            self.options,
            method="newton",
            max_trials=trials,
            learning=self.alone or not library.lessons,
        )
        run = Run(problem, library, options, tol=tol, usable=usable)
        try:
            run.finish_on(self.runner, self.indices[rows], self.stop)
        finally:  # an error, here or in another thread, leaves tasks unfinished
            result, taught = run.result(), np.ones(len(rows), bool)
            if threshold is not None:
                unaided: Any = (threshold >= result.errors[:, :unaided_trials].T).any(axis=0)
                self._credit(rows, run, unaided)
                taught = ~unaided | (rows < self.free_places)
            history.taught[rows], history.admitted[rows] = taught, taught & (result.rmse <= usable)
            history.trials[rows] += result.trials
            for k, row in enumerate(rows):
                self.lessons[row] = run.lessons(k, history.admitted[row])
            self.surprised = options.cautious and run.surprised
        if (result.status == "no_response").all() and not len(library):
            raise ValueError(
                f"probing failed: {result.reason[0]}; or start from recordings with Library.add"
            )
        return result.errors

    def _teach_by_feedback(
        self, rows: Array, problem: Problem, library: Library, aim: Array, usable: Array
    ) -> None:
        arm, history = self.runner.select(self.indices[rows]), self.history
        lesson = feedback_error_learning(arm, problem, aim, limits=self.options.bounds.command)
        history.taught[rows] = True
        history.trials[rows] += lesson.trials
        history.admitted[rows] = good = lesson.rmse <= usable
        paths = lesson.movements
        if arm.gravity == "none" and arm.feedback is None:
            paths = _paths_from_home(arm, lesson, good, problem.dt)
            history.trials[rows] += 1
        for k in np.flatnonzero(good):
            trial = lesson.torques[k], lesson.movements[k], problem.v0[k], problem.dt
            self.lessons[rows[k]] = [Record(*trial, response=paths[k, 1:] - paths[k, 0])]


def _paths_from_home(arm: SimulatedArm, lesson: Lesson, good: Array, dt: float) -> Array:
    """What each sequence does from the arm's home posture, or its own movement if that diverges."""
    q = arm.rollout(arm.home, np.where(good[:, None, None], lesson.torques, 0), dt, workers=1)
    return np.where(np.isfinite(q).all(axis=(1, 2), keepdims=True), q, lesson.movements)
