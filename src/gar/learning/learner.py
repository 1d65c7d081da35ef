"""`Learner`: follows movements in turn, and keeps what their trials teach."""

from __future__ import annotations

import dataclasses
import threading
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import numpy as np

from gar import _checks, _parallel
from gar.learning.training import Block, History
from gar.library import Library
from gar.limits import Limits
from gar.plants.description import describe, is_built_in
from gar.plants.protocol import Plant, Runner
from gar.solvers.assembly import Assembly, keeping_trials
from gar.solvers.options import DEFAULT_TRIALS, Options, check_options
from gar.solvers.rehearsal import rehearse
from gar.solvers.result import Result
from gar.solvers.run import Run
from gar.solvers.solve import (
    checked_commands,
    chunk_size,
    connect,
    model_runner,
    problem_of,
    require_feasible,
    thread_count,
)
from gar.tasks import Tasks
from gar.trials import Record

if TYPE_CHECKING:
    from numpy.typing import ArrayLike

TEACHERS = ("auto", "feedback", "trials")
_UNAIDED_TRIALS = 2  # of the default method, before a training task counts as missed
_PRIMITIVES_PER_JOINT = 50
_SINGLE_TASKS = 16  # the first tasks of a real machine, each of whose trials refits the model
_PAPER_BLOCK, _NEWTON_BLOCK = 256, 1024  # the largest blocks


class Learner:
    """Learns a plant from its trials, and keeps what it learned in `library`.

    Parameters
    ----------
    plant : Plant
    capacity : int, optional
        Primitives to keep. The default is that of `library`, or else 50 for each joint.
    library : Library, optional
        To start from. It is copied, so the learned one is ``learner.library``.
    limits, torque_limit, workers
        As in `gar.solve`.
    method, max_trials
        With which `fit` tries each task before teaching it. The newton method gets two trials.
    threshold : float, optional
        The RMSE above which `fit` teaches a task. By default the newton method teaches every task
        until the library is full, and then those above a tenth of the default tolerance. The other
        methods teach above 0.05 rad or 2 cm.
    teacher : "auto", "feedback" or "trials"
        How `fit` teaches: by feedback-error learning, as in the paper, or by trials of the newton
        method. "auto" takes the first for gar's own arms, unless their `rollout` is overridden.
    block : int, optional
        Tasks that `fit` takes together, all with the library as it stood before them. With 1,
        `history` is a true learning curve. By default blocks grow as the library settles.
    model : plant, optional
        An approximation of the plant, such as `gar.identify` gives. `solve` rehearses each task on
        it for free, and what that teaches competes with the learned models.

    Examples
    --------
    >>> import gar
    >>> arm = gar.TwoLinkArm()
    >>> learner = Learner(arm)
    >>> bool(learner.solve(gar.random_tasks(arm, 3, seed=0)).converged.all())
    True
    >>> learner = Learner(arm, capacity=20).fit(gar.random_tasks(arm, 100, seed=0))
    >>> len(learner.library), len(learner.history)
    (20, 100)
    """

    def __init__(
        self,
        plant: Plant,
        capacity: int | None = None,
        *,
        library: Library | None = None,
        limits: Limits | None = None,
        torque_limit: ArrayLike | None = None,
        method: str = "newton",
        threshold: float | None = None,
        max_trials: int | None = None,
        teacher: str = "auto",
        block: int | None = None,
        workers: int | None = None,
        model: Plant | None = None,
    ) -> None:
        if library is not None and not isinstance(library, Library):
            raise TypeError(f"library must be a gar.Library, got {type(library).__name__}")
        Runner(plant, getattr(plant, "batch_size", None) or 1, moving_start=False)
        self.plant, self.limits = plant, Limits.given(limits, torque_limit)
        self.capacity = None if capacity is None else _checks.count("capacity", capacity)
        self.method = _checks.choice("method", method, DEFAULT_TRIALS)
        self.threshold = None if threshold is None else _checks.positive("threshold", threshold)
        self.teacher = _checks.choice("teacher", teacher, TEACHERS)
        self.block = None if block is None else _checks.count("block", block)
        self.max_trials, self.workers = max_trials, workers
        self._initial = Library.for_plant(plant) if library is None else library.copy()
        self.library = self._initial.copy()
        self._histories = [History.blank(0)]
        self.model, self._lock, self._checked_until = model, _Lock(), 0
        self._checked: tuple[Any, tuple[Record, ...]] = None, ()

    @property
    def history(self) -> History:
        """What happened to each task so far."""
        columns = zip(*(vars(part).values() for part in self._histories), strict=True)
        return History(*map(np.concatenate, columns))

    def solve(
        self,
        tasks: Tasks,
        *,
        tol: ArrayLike | None = None,
        peak: ArrayLike | None = None,
        max_trials: int | None = None,
        effort: float = 0.0,
        co_contraction: float = 0.0,
        first_commands: ArrayLike | None = None,
        seed: int = 0,
        progress: Callable[[int], object] | None = None,
    ) -> Result:
        """Follow the tasks in order, learning from every trial. The library may be empty.

        If the plant raises an error or Ctrl-C is pressed, the trials so far stay in the library,
        and are the exception's `result`.

        Parameters
        ----------
        tasks : Tasks
        tol, peak, max_trials, effort, co_contraction, first_commands, progress
            As in `gar.solve`. Probes count toward `max_trials`.
        seed : int
            For the probes of a plant that has no controller of its own.
        """
        runner, tasks = connect(self.plant, tasks, self.library)
        settings = {
            "tol": tol,
            "peak": peak,
            "max_trials": max_trials,
            "effort": effort,
            "seed": seed,
        }
        with self._lock, _parallel.single_threaded_blas():
            options = self._options(
                runner, tasks, learning=True, co_contraction=co_contraction, **settings
            )
            first = checked_commands(first_commands, tasks, options)
            require_feasible(tasks, self.plant, options, len(tasks))
            stand_in = model_runner(self.model, tasks, options)
            whole = Assembly(tasks, self.library, options)
            with keeping_trials(whole):
                for index in np.arange(len(tasks))[:, None]:
                    problem = problem_of(tasks[index], runner, options)
                    options = dataclasses.replace(options, cautious=self._unchecked(self.plant))
                    given = None if first is None else first[index, : problem.steps]
                    run = Run(problem, self.library.copy(), options, given)
                    try:
                        if stand_in is not None:
                            rehearse(run, stand_in, index)
                        run.finish_on(runner, index)
                    finally:
                        self._keep(run, options)
                        whole.fill(index, run.result())
                    if progress is not None:
                        progress(1)
        return whole.result()

    def _keep(self, run: Run, options: Options) -> None:
        result = run.result()
        if result.trials.any():
            self._become(run.taught(self._resized(self.library.copy(), options)))
            if not (options.cautious and run.surprised):
                self._checked = self.plant, self.library.log[-1:]
            taught = result.trials > 1
            self._histories.append(
                History(result.errors[:, 0], taught, result.converged, result.trials)
            )

    def _unchecked(self, plant: Plant) -> bool:
        """Whether the library holds trials that this learner has not seen this plant bear out."""
        known = self._checked[0] is plant and self._checked[1] == self.library.log[-1:]
        return bool(self.library.log) and not (known or describe(plant)[0].simulated)

    def _resized(self, library: Library, options: Options) -> Library:
        default = max(_PRIMITIVES_PER_JOINT * options.plant.n_joints, len(library))
        library.capacity = self.capacity or library.capacity or default
        return library

    def _become(self, library: Library) -> None:
        """Change the library all at once, so that Ctrl-C leaves it whole."""
        self.library.__dict__.update(vars(library))

    def _options(self, runner: Runner, tasks: Tasks, **settings: Any) -> Options:
        limits = runner.limits_under(self.limits)
        return check_options(
            tasks,
            self.library,
            runner.description,
            limits,
            runner.plant,
            rest_command=runner.rest_command,
            **settings,
        )

    def fit(self, tasks: Tasks, *, progress: Callable[[int], object] | None = None) -> Learner:
        """Start afresh, from `library` if one was given, and train as `partial_fit` does.

        Parameters
        ----------
        tasks, progress
            As in `partial_fit`.
        """
        with self._lock:
            self._training(self.plant, tasks)
            self._checked_until = 0
            self.library, self._histories = self._initial.copy(), [History.blank(0)]
            return self.partial_fit(tasks, progress=progress)

    def partial_fit(
        self,
        tasks: Tasks,
        plant: Plant | None = None,
        *,
        progress: Callable[[int], object] | None = None,
    ) -> Learner:
        """Train on more tasks: try each with the library, and teach those that it misses.

        Parameters
        ----------
        tasks : Tasks
        plant : Plant, optional
            Replaces the learner's, for this call only.
        progress : callable, optional
            Called with the number of tasks just finished.
        """
        with self._lock, _parallel.single_threaded_blas():
            plant = self.plant if plant is None else plant
            runner, tasks, options, teacher = self._training(plant, tasks)
            threads, first = thread_count(self.workers, runner), 0
            while first < len(tasks):
                seen = self.library.tasks_seen
                start, end = self._block_around(seen, teacher, options.plant.simulated)
                if unchecked := self._unchecked(plant):
                    end, self._checked_until = seen + 1, seen + 1
                start = max(
                    start, min(self._checked_until, seen)
                )  # a block must use what those taught
                options = dataclasses.replace(
                    options, cautious=unchecked and self.method == "newton"
                )
                indices = np.arange(first, min(first + end - seen, len(tasks)))
                alone = end - start == 1
                block = Block(runner, tasks[indices], indices, options, teacher, alone)
                self._train(block, start, end, threads)
                if not (unchecked and block.surprised):
                    self._checked = plant, self.library.log[-1:]
                first += len(indices)
                if progress is not None:
                    progress(len(indices))
            if self.method == "newton":
                _ = self.library.model
        return self

    def _training(self, plant: Plant, tasks: Tasks) -> tuple[Runner, Tasks, Options, str]:
        runner, tasks = connect(plant, tasks, self.library)
        trials = self.max_trials
        if trials is None and self.method == "newton":
            trials = _UNAIDED_TRIALS
        options = self._options(
            runner, tasks, method=self.method, tol=self.threshold, max_trials=trials
        )
        require_feasible(tasks, plant, options, len(tasks))
        able = (
            is_built_in(plant)
            and hasattr(plant, "track")
            and not (options.bounds.binds_changes or tasks.periodic)
        )
        if self.teacher == "feedback" and not able:
            raise ValueError(
                "feedback-error learning needs one of gar's own arms, with its own rollout and no "
                "limit on the command's rate; use teacher='trials'"
            )
        return runner, tasks, options, "feedback" if able and self.teacher != "trials" else "trials"

    def _block_around(self, seen: int, teacher: str, simulated: bool) -> tuple[int, int]:
        """Where the block that holds task number `seen` starts and ends.

        Blocks follow the task counter, so the outcome does not depend on how tasks are split
        between calls.
        """
        if self.block is not None:
            size = self.block
        elif teacher == "trials" and seen < _SINGLE_TASKS and not simulated:
            size = 1
        elif self.method != "newton":  # at most a quarter of the tasks so far
            size = min(1 << max(seen.bit_length() - 3, 0), _PAPER_BLOCK)
        elif seen < _NEWTON_BLOCK:  # each block costs a fit of the model, so they grow fast
            start, end = 0, 1
            while end <= seen:
                start, end = end, end * (32 if teacher != "trials" else 4 if simulated else 2)
            return start, min(end, _NEWTON_BLOCK)
        else:
            size = _NEWTON_BLOCK
        return seen // size * size, (seen // size + 1) * size

    def _train(self, block: Block, start: int, end: int, threads: int) -> None:
        library, options = self._resized(self.library.copy(), block.options), block.options
        library.plant = options.plant.filled_from(library.plant)
        before, seen = library.before(start), library.tasks_seen
        # The newton method solves most tasks unaided, yet other methods need their primitives.
        if self.method == "newton" and self.threshold is None:
            block.free_places = (library.capacity or 0) - len(before) - (seen - start)
        chunks = block.tasks.chunks(chunk_size(block.tasks, options.plant.n_commands, threads))
        try:
            _parallel.for_each(
                lambda rows: block.attempt(rows, before), chunks, threads, block.stop
            )
        except BaseException:
            # A real machine's trials are dear, so they are kept though their tasks are not done.
            if block.teacher == "trials":
                for records in list(block.lessons.values()):
                    library.extend(dataclasses.replace(record, response=None) for record in records)
                self._become(library)
            raise
        block.teach(library, before)
        library.tasks_seen += len(block.tasks)
        library.keep_most_active(library.capacity or 0, library.tasks_seen - 1)
        if library.tasks_seen == end:
            library.trim()
        self._become(library)
        self._histories.append(block.history)


class _Lock:
    """Lets one thread learn at a time. A copy or a pickle gets a lock of its own."""

    def __init__(self) -> None:
        self._lock = threading.RLock()

    def __enter__(self) -> None:
        self._lock.acquire()

    def __exit__(self, *error: object) -> None:
        self._lock.release()

    def __reduce__(self) -> tuple[type, tuple[()]]:
        return _Lock, ()
