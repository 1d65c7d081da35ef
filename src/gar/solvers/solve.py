"""`solve`: feeds a plant's rollouts to a solver, in cache-sized chunks."""

from __future__ import annotations

import dataclasses
import math
import threading
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import numpy as np

from gar import _checks, _parallel
from gar._checks import Array
from gar._matching import matched
from gar.library import Library
from gar.limits import Limits
from gar.plants.protocol import Plant, Runner
from gar.solvers.assembly import Assembly, as_slice, keeping_trials
from gar.solvers.options import Options, check_options
from gar.solvers.problem import Problem
from gar.solvers.rehearsal import rehearse
from gar.solvers.result import Result
from gar.solvers.run import Run
from gar.tasks import Tasks

if TYPE_CHECKING:
    from numpy.typing import ArrayLike

_CHUNK_VALUES = 50_000  # commands in one trial of a chunk


def solve(
    plant: Plant,
    tasks: Tasks,
    library: Library,
    *,
    method: str = "newton",
    tol: ArrayLike | None = None,
    peak: ArrayLike | None = None,
    max_trials: int | None = None,
    limits: Limits | None = None,
    torque_limit: ArrayLike | None = None,
    max_primitives: int | None = None,
    effort: float = 0.0,
    co_contraction: float = 0.0,
    first_commands: ArrayLike | None = None,
    model: Plant | None = None,
    seed: int = 0,
    workers: int | None = None,
    progress: Callable[[int], object] | None = None,
) -> Result:
    """Find commands that make `plant` follow each task, all at once and each by itself.

    It never changes the library. `Learner.solve` learns from every trial, and needs none. Unless
    the plant states `simulated`, the first tasks go one at a time, to check the library. If the
    plant raises an error or Ctrl-C is pressed, the exception's `result` holds the trials so far.

    Parameters
    ----------
    plant : Plant
    tasks : Tasks
    library : Library
    method : "newton", "additive" or "policy-gradient"
    tol : float or (n,) array, optional
        The RMSE at which a task is solved: of all outputs together, or of each. The default is
        0.01 rad or 2 mm for each, and at most a twentieth of the movement.
    peak : float or (n,) array, optional
        The largest error that any sample with a weight may have.
    max_trials : int, optional
        For each task. The methods' defaults are 20, 1500 and 5000.
    limits : Limits, optional
        Each one that is given replaces the plant's own.
    torque_limit : float or (n,) array, optional
        The short form of symmetric command limits.
    max_primitives : int, optional
        Send only combinations of at most this many primitives, chosen greedily.
    effort : float
        Weight of squared commands in the cost. If positive, the search ends when the cost settles.
    co_contraction : float
        With more commands than joints, the share of their range that they keep nearest to.
    first_commands : (B, T, m) or (T, m) array, optional
        What to send in the first trial.
    model : plant, optional
        An approximation of the plant. Its rollouts are not trials.
    seed : int
        For the perturbations of policy gradient.
    workers : int, optional
        Threads; the results do not depend on it. The default is every usable core for plants
        with ``thread_safe = True``, and one otherwise.
    progress : callable, optional
        Called with the number of tasks just finished.

    Examples
    --------
    >>> import gar
    >>> arm = gar.TwoLinkArm()
    >>> library = gar.Learner(arm).fit(gar.random_tasks(arm, 100, seed=0)).library
    >>> result = solve(arm.with_payload(0.5), gar.random_tasks(arm, 10, seed=1), library)
    >>> bool(result.converged.all())
    True
    """
    runner, tasks = connect(plant, tasks, library)
    options = check_options(
        tasks,
        library,
        runner.description,
        runner.limits_under(Limits.given(limits, torque_limit)),
        plant,
        method=method,
        rest_command=runner.rest_command,
        tol=tol,
        peak=peak,
        max_trials=max_trials,
        max_primitives=max_primitives,
        effort=effort,
        co_contraction=co_contraction,
        seed=seed,
    )
    library = library.copy()
    first = checked_commands(first_commands, tasks, options)
    stand_in = model_runner(model, tasks, options)
    threads = thread_count(workers, runner, stand_in)
    stop, whole = threading.Event(), Assembly(tasks, library, options)
    size = chunk_size(tasks, options.plant.n_commands, threads)
    require_feasible(tasks, plant, options, size)

    def solve_chunk(indices: Array, options: Options = options) -> Run:
        problem = problem_of(tasks[as_slice(indices)], runner, options)
        given = None if first is None else first[indices, : problem.steps]
        run = Run(problem, library, options, given)
        try:
            if stand_in is not None:
                rehearse(run, stand_in, indices, stop)
            run.finish_on(runner, indices, stop)
        finally:
            whole.fill(indices, run.result())
        if progress is not None:
            progress(len(indices))
        return run

    with _parallel.single_threaded_blas(), keeping_trials(whole):
        # The library may be of another load, so tasks go carefully until one goes as it expects.
        # What they teach serves the rest.
        checked, unchecked = 0, not (options.plant.simulated or options.combines_primitives)
        while unchecked and library.log and checked < len(tasks):
            run = solve_chunk(
                np.array([checked]), dataclasses.replace(options, learning=True, cautious=True)
            )
            learned, unchecked, checked = run.taught(library.copy()), run.surprised, checked + 1
            if unchecked or checked > 1:
                library = learned
            library.scatter, library.wander, library.repeats = (
                learned.scatter,
                learned.wander,
                learned.repeats,
            )
        if options.combines_primitives and not (
            options.plant.simulated or options.plant.closed_loop
        ):
            options = dataclasses.replace(options, cautious=True)
        chunks = (indices[indices >= checked] for indices in tasks.chunks(size))
        _parallel.for_each(lambda x: solve_chunk(x, options), filter(len, chunks), threads, stop)
    return whole.result()


def connect(plant: Plant, tasks: Tasks, library: Library) -> tuple[Runner, Tasks]:
    """The plant's runner, and the tasks with their joints in the plant's order."""
    if not isinstance(tasks, Tasks):
        raise TypeError(f"tasks must be gar.Tasks(targets, dt), got {type(tasks).__name__}")
    tasks = matched(tasks, plant, library)
    return Runner(plant, len(tasks), moving_start=tasks.v0 is not None), tasks


def problem_of(tasks: Tasks, runner: Runner, options: Options) -> Problem:
    return Problem.of(tasks, runner.plant, runner.rest_command, options.plant.n_commands)


def require_feasible(tasks: Tasks, kinematics: Any, options: Options, size: int) -> None:
    """Refuse every task before any trial, if one of them passes a limit."""
    for indices in tasks.chunks(size) if options.bounds.binds_motion else ():
        path = Problem.of(tasks[as_slice(indices)], kinematics).path
        options.bounds.require_feasible(path, tasks.dt, indices, options.plant.joint_names)


def checked_commands(commands: ArrayLike | None, tasks: Tasks, options: Options) -> Array | None:
    if commands is None:
        return None
    shape = len(tasks), tasks.targets.shape[1] - 1, options.plant.n_commands
    return _checks.broadcast(
        "first_commands", _checks.finite_array("first_commands", commands), shape
    )


def model_runner(model: Any, tasks: Tasks, options: Options) -> Runner | None:
    if model is None:
        return None
    runner = Runner(model, len(tasks), moving_start=tasks.v0 is not None, role="model")
    if runner.description.n_joints not in (0, options.plant.n_joints):
        raise ValueError(
            f"the model has {runner.description.n_joints} joints, but the plant has "
            f"{options.plant.n_joints}"
        )
    return runner


def thread_count(workers: int | None, *runners: Runner | None) -> int:
    """A plant that does not say that it is thread-safe gets threads only on request."""
    if workers is None and not all(runner.thread_safe for runner in runners if runner):
        return 1
    return _parallel.worker_count(workers)


def chunk_size(tasks: Tasks, width: int, threads: int) -> int:
    """Tasks in a chunk: enough to hide Python's overhead, and few enough to stay in cache."""
    most = max(_CHUNK_VALUES // (tasks.targets.shape[1] * width), 1)
    parts = math.ceil(len(tasks) / most)
    if len(tasks) > 0.6 * most:
        # Smaller chunks would spend their time passing the GIL back and forth.
        parts = min(math.ceil(parts / threads) * threads, math.ceil(2 * len(tasks) / most))
    return math.ceil(len(tasks) / parts)
