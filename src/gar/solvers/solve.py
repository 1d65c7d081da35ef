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
from gar.plants.protocol import Plant, Runner
from gar.solvers.problem import Problem, check_options
from gar.solvers.result import Result
from gar.solvers.run import Run
from gar.tasks import Tasks

if TYPE_CHECKING:
    from numpy.typing import ArrayLike

_CHUNK_VALUES = 100_000  # torques in one trial of a chunk


def solve(
    plant: Plant,
    tasks: Tasks,
    library: Library,
    *,
    method: str = "newton",
    tol: float | None = None,
    max_trials: int | None = None,
    torque_limit: ArrayLike | None = None,
    max_primitives: int | None = None,
    effort: float = 0.0,
    model: Plant | None = None,
    seed: int = 0,
    workers: int | None = None,
    progress: Callable[[int], object] | None = None,
) -> Result:
    """Find torques that make `plant` follow each task, by open-loop trials.

    Parameters
    ----------
    method : "newton", "additive" or "policy-gradient"
    tol : float, optional
        The RMSE at which a task is solved. The default is 0.01 rad, or 0.002 m.
    max_trials : int, optional
        For each task. The methods' defaults are 20, 1500 and 5000.
    torque_limit : float or (n,) array, optional
        No trial exceeds it. The default is the plant's own, if it states one.
    max_primitives : int, optional
        Combine at most this many, chosen greedily.
    effort : float
        Weight of squared torque in the cost. If positive, the search ends when the cost settles.
    model : plant, optional
        An approximation of the plant. Its rollouts are not trials.
    seed : int
        For the perturbations of policy gradient. The other methods draw nothing.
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
    tasks = matched(tasks, plant, library)
    options = check_options(
        tasks,
        library,
        plant,
        method=method,
        tol=tol,
        max_trials=max_trials,
        torque_limit=torque_limit,
        max_primitives=max_primitives,
        effort=effort,
        seed=seed,
    )
    runner = Runner(plant, len(tasks), moving_start=tasks.v0 is not None)
    stand_in = model_runner(model, tasks, library)
    threads = thread_count(workers, runner, stand_in)
    stop = threading.Event()

    def solve_chunk(indices: Array | None) -> Result:
        part = tasks if indices is None else tasks[_as_slice(indices)]
        indices = np.arange(len(tasks)) if indices is None else indices
        run = Run(Problem.of(part, plant), library, options)
        if stand_in is not None:
            run.rehearse_on(stand_in, indices, stop)
        result = run.finish_on(runner, indices, stop).result()
        if progress is not None:
            progress(len(indices))
        return result

    size = chunk_size(tasks, len(options.limit), threads)
    with _parallel.single_threaded_blas():
        if len(tasks) <= size and tasks.steps.min() == tasks.steps.max():
            return solve_chunk(None)
        whole = _Assembly(tasks, len(options.limit), len(library), options.feedback is not None)
        _parallel.for_each(
            lambda indices: whole.fill(indices, solve_chunk(indices)),
            tasks.chunks(size),
            threads,
            stop,
        )
    return whole.result()


def model_runner(model: Any, tasks: Tasks, library: Library) -> Runner | None:
    if model is None:
        return None
    library.require_joints(getattr(model, "n_joints", library.n_joints), "the model has", model)
    return Runner(model, len(tasks), moving_start=tasks.v0 is not None, role="model")


def thread_count(workers: int | None, *runners: Runner | None) -> int:
    """A plant that does not say that it is thread-safe gets threads only on request."""
    if workers is None and not all(runner.thread_safe for runner in runners if runner):
        return 1
    return _parallel.worker_count(workers)


def chunk_size(tasks: Tasks, n_joints: int, threads: int) -> int:
    """Tasks in a chunk: enough to hide Python's overhead, and few enough to stay in cache."""
    most = max(_CHUNK_VALUES // (tasks.targets.shape[1] * n_joints), 1)
    parts = math.ceil(len(tasks) / most)
    if len(tasks) > 0.6 * most:
        # Smaller chunks would spend their time passing the GIL back and forth.
        parts = min(math.ceil(parts / threads) * threads, math.ceil(2 * len(tasks) / most))
    return math.ceil(len(tasks) / parts)


def _as_slice(indices: Array) -> Array | slice:
    """Ascending indices as a slice if they have no gap, which spares copies and the GIL."""
    first, last = indices[0], indices[-1]
    return slice(first, last + 1) if last - first + 1 == len(indices) else indices


class _Assembly:
    """Collects the results of chunks into one."""

    def __init__(self, tasks: Tasks, n: int, primitives: int, feedback: bool) -> None:
        batch, rows, width = tasks.targets.shape
        _checks.size_within_limit("the coefficients", (batch, primitives))
        self._errors: list[tuple[Array, Array]] = []
        self._whole = Result(
            torques=np.empty((batch, rows - 1, n)),
            trajectories=np.empty((batch, rows, n)),
            coefficients=np.empty((batch, primitives)),
            rmse=np.empty(batch),
            max_error=np.empty((batch, width)),
            cost=np.empty(batch),
            trials=np.empty(batch, np.intp),
            converged=np.empty(batch, bool),
            reason=np.empty(batch, object),
            steps=np.empty(batch, int),
            errors=np.empty((batch, 0)),
            reference=np.empty((batch, rows, n)) if feedback else None,
            dt=tasks.dt,
            space=tasks.space,
        )

    def fill(self, indices: Array, part: Result) -> None:
        self._errors.append((indices, part.errors))
        rows = _as_slice(indices)
        for name, values in vars(part).items():
            if not isinstance(values, np.ndarray) or name == "errors":
                continue
            whole = getattr(self._whole, name)
            if values.ndim == 3:
                whole[rows, values.shape[1] :] = np.nan
                whole = whole[:, : values.shape[1]]
            whole[rows] = values

    def result(self) -> Result:
        errors = np.full((len(self._whole), self._whole.trials.max()), np.nan)
        for indices, part in self._errors:
            errors[indices, : part.shape[1]] = part
        return dataclasses.replace(self._whole, errors=errors)
