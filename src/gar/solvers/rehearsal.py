"""Trials on an approximation of the plant, which cost nothing."""

import dataclasses
import threading

import numpy as np

from gar._checks import Array
from gar.paper import feedback
from gar.plants.description import is_built_in
from gar.plants.protocol import Runner
from gar.settings import SETTINGS
from gar.solvers.log import Proposal, Round
from gar.solvers.problem import Problem
from gar.solvers.run import Run

_NEIGHBOURS = 48  # movements around the tasks, from which a model learns how errors are mended
_SPREAD = 0.2  # of a movement's size, by which each departs from its task


def rehearse(run: Run, model: Runner, indices: Array, stop: threading.Event | None = None) -> Round:
    """Solve a run's tasks on a model, and give its method those trials to start from."""
    if run.options.method != "newton":
        raise ValueError("model= works only with the newton method")
    arm = is_built_in(model.plant) and hasattr(model.plant, "track")
    if arm and run.options.plant.command == "torque" and not run.method.stateful:
        tasks, commands, movements = _around(run, model, indices)
    else:
        tasks, commands, movements = _solved(run, model, indices, stop)
    reference = movements if run.options.plant.controlled else None
    run.method.prime(rehearsal := Round(tasks, Proposal(commands, None, reference), movements))
    return rehearsal


def _around(run: Run, arm: Runner, indices: Array) -> tuple[Array, Array, Array]:
    """One of gar's own arms can be held to any path, however unstable, by feedback."""
    problem, rng = run.problem, np.random.default_rng(run.options.seed)
    tasks = np.arange(max(_NEIGHBOURS, len(problem))) % len(problem)
    paths = problem.path[tasks]
    waves = np.cos(np.outer(np.linspace(0, np.pi, paths.shape[1]), np.arange(8))) / np.arange(
        8
    ).clip(2)
    sizes = (
        _SPREAD * run.objective.sizes[tasks, None] * (np.arange(len(tasks)) > tasks)[:, None, None]
    )
    paths += sizes * (waves @ rng.normal(size=(len(tasks), 8, paths.shape[2])))
    near = Problem(paths, paths, problem.v0[tasks], problem.dt)
    aim = SETTINGS.teaching_aim * run.objective.precision.min()
    lesson = feedback.feedback_error_learning(arm.select(indices[tasks]), near, aim)
    return tasks, lesson.torques, lesson.movements


def _solved(
    run: Run, model: Runner, indices: Array, stop: threading.Event | None
) -> tuple[Array, Array, Array]:
    """Each task's best trial and, for a method that fits them, all its other whole ones."""
    options = dataclasses.replace(
        run.options,
        plant=dataclasses.replace(run.options.plant, simulated=True, repeatable=True),
        max_trials=SETTINGS.rehearsal_trials,
        cautious=False,
        learning=not run.library.founded and run.options.learning,
    )
    free = Run(run.problem, run.library, options, tol=SETTINGS.teaching_aim * run.objective.tol)
    free.finish_on(model, indices, stop)
    trials = [(run.active, free.best_totals(), free.best.trajectories)]
    for task in run.active if not run.method.stateful else ():
        for x in free.log.records(int(task)):
            if len(x.commands) == run.problem.steps:
                trials.insert(-1, (task[None], x.commands[None], x.movement[None]))
    tasks, commands, movements = map(np.concatenate, zip(*trials, strict=True))
    return tasks, commands, movements
