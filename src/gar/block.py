"""The trials and teaching of some consecutive training tasks, none of which depends on another."""

from __future__ import annotations

import dataclasses
import threading
from typing import Any

import numpy as np

from gar import teaching
from gar._checks import Array
from gar.library import Library
from gar.plants.protocol import Runner
from gar.plants.rigid.simulated import SimulatedArm
from gar.solvers.problem import Options, Problem
from gar.solvers.run import Run
from gar.tasks import DEFAULT_TOLERANCE, Tasks


@dataclasses.dataclass(frozen=True, eq=False)
class History:
    """One entry for each task that a learner has seen, in order.

    Attributes
    ----------
    rmse : the error that the library reached unaided
    taught : whether the task went on to be taught
    admitted : whether teaching succeeded, so that its sequence entered the library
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
    """Gathers, by task, the coefficients that were used and the sequences that were taught."""

    def __init__(
        self, runner: Runner, tasks: Tasks, indices: Array, options: Options, first_number: int
    ) -> None:
        self.runner, self.tasks, self.indices, self.options = runner, tasks, indices, options
        self._numbers = first_number + np.arange(len(tasks))
        self.history = History.blank(len(tasks))
        self.usage: dict[int, Array] = {}
        self.lessons: dict[int, tuple[Array, Array, Array, Array | None]] = {}
        self.stop = threading.Event()
        self.free_places = 0  # this many of the first tasks are taught even if solved

    def seed(self, library: Library) -> None:
        task = Problem.of(self.tasks[0], self.runner.plant)
        probes = teaching.probe(self.runner, self.indices[:1], task, self.options)
        library.add(probes.torques, probes.movements, task.dt)
        library.steps = task.shape[1]
        self.history.trials[0] += probes.trials

    def attempt(self, rows: Array, library: Library) -> None:
        """Try these equally long tasks with the library, and teach those that need it."""
        runner, options, indices = self.runner, self.options, self.indices[rows]
        problem = Problem.of(self.tasks[rows], runner.plant)
        run, solved = None, np.zeros(len(rows), bool)
        if len(library):
            run = Run(problem, library, options).finish_on(runner, indices, self.stop)
            best = run.solver.best
            self.history.rmse[rows] = best.rmse
            self.history.trials[rows] += best.trials
            solved = best.rmse <= options.tol
            self.usage.update(zip(rows[solved], np.abs(best.coefficients[solved]), strict=True))
        if self.stop.is_set():
            return
        aim = min(options.tol, teaching.TOLERANCE[self.tasks.space])
        wanted = ~solved | (rows < self.free_places)
        if run is None or isinstance(runner.plant, SimulatedArm):
            if (picked := np.flatnonzero(wanted)).size:
                arm, part = runner.select(indices[picked]), problem[picked]
                lesson = teaching.feedback_error_learning(arm, part, aim, limit=options.limit)
                self._keep(rows[picked], part, lesson, arm)
            return
        if (picked := np.flatnonzero(~solved)).size:
            aiming = dataclasses.replace(options, tol=aim)
            lesson = teaching.open_loop_learning(runner, indices, run, picked, library, aiming)
            self._keep(rows[picked], problem[picked], lesson)
        if (picked := np.flatnonzero(wanted & solved)).size:
            seeds = self._numbers[rows[picked]]
            lesson = teaching.variation(runner, indices, run, picked, seeds, library)
            self._keep(rows[picked], problem[picked], lesson)

    def _keep(
        self, rows: Array, part: Problem, lesson: teaching.Lesson, arm: SimulatedArm | None = None
    ) -> None:
        history = self.history
        history.taught[rows] = True
        history.trials[rows] += lesson.trials
        history.admitted[rows] = good = lesson.rmse <= DEFAULT_TOLERANCE[self.tasks.space]
        responses: Any = [None] * len(rows)
        if arm is not None and arm.gravity == "none" and arm.feedback is None:
            responses = _responses_from_home(arm, lesson, good, part.dt)
            history.trials[rows] += 1
        for k in np.flatnonzero(good):
            self.lessons[rows[k]] = lesson.torques[k], lesson.movements[k], part.v0[k], responses[k]


def _responses_from_home(
    arm: SimulatedArm, lesson: teaching.Lesson, good: Array, dt: float
) -> Array:
    """Each sequence's displacement from the arm's home posture, or its own if that diverges."""
    torques = np.where(good[:, None, None], lesson.torques, 0)
    q = arm.rollout(arm.home, torques, dt, workers=1)
    q = np.where(np.isfinite(q).all(axis=(1, 2), keepdims=True), q, lesson.movements)
    return q[:, 1:] - q[:, :1]
