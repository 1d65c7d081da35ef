"""Learning a library: solve each task, else teach it; admit; evict."""

from __future__ import annotations

import dataclasses
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import numpy as np

from gar import _checks, _parallel, teaching
from gar._matching import matched
from gar.block import Block, History
from gar.library import Library
from gar.plants.protocol import Plant, Runner
from gar.plants.rigid.simulated import SimulatedArm
from gar.solvers.problem import DEFAULT_TRIALS, Options, check_options
from gar.solvers.solve import chunk_size, thread_count
from gar.tasks import Tasks

if TYPE_CHECKING:
    from numpy.typing import ArrayLike

_LARGEST_BLOCK = 256
_PAPER_THRESHOLD = {"joint": 0.05, "cartesian": 0.02}
_NEWTON_TRIALS = 2


class Learner:
    """Builds a library by trying each task with it, and teaching those that it misses.

    gar's own arms are taught by feedback-error learning, and any other plant by open-loop trials.

    Parameters
    ----------
    capacity : int, optional
        The default is that of `library`, or else 50 primitives for each joint.
    library : Library, optional
        To start from. It is copied, so the learned one is ``learner.library``.
    method, max_trials, torque_limit, workers
        As in `solve`. The newton method gets two trials by default.
    threshold : float, optional
        The RMSE above which a task is taught. By default the newton method teaches every task
        until the library is full, and then those above 0.001 rad or 0.2 mm. The other methods
        teach above 0.05 rad or 2 cm.

    Examples
    --------
    >>> import gar
    >>> arm = gar.TwoLinkArm()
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
        method: str = "newton",
        threshold: float | None = None,
        max_trials: int | None = None,
        torque_limit: ArrayLike | None = None,
        workers: int | None = None,
    ) -> None:
        if library is not None and not isinstance(library, Library):
            raise TypeError(f"library must be a gar.Library, got {type(library).__name__}")
        Runner(plant, getattr(plant, "batch_size", None) or 1, moving_start=False)
        self.plant = plant
        self.capacity = None if capacity is None else _checks.count("capacity", capacity)
        self.method = _checks.choice("method", method, DEFAULT_TRIALS)
        self.threshold = None if threshold is None else _checks.positive("threshold", threshold)
        self.max_trials = max_trials
        self.torque_limit = torque_limit
        self.workers = workers
        self._initial = Library.for_plant(plant) if library is None else library.copy()
        self.library = self._initial.copy()
        self._blocks = [History.blank(0)]

    @property
    def history(self) -> History:
        columns = zip(*(vars(block).values() for block in self._blocks), strict=True)
        return History(*map(np.concatenate, columns))

    def fit(self, tasks: Tasks, *, progress: Callable[[int], object] | None = None) -> Learner:
        """Start afresh, from `library` if one was given, and learn from the tasks in order."""
        self._options(matched(tasks, self.plant, self._initial), self.plant)
        self.library, self._blocks = self._initial.copy(), [History.blank(0)]
        return self.partial_fit(tasks, progress=progress)

    def partial_fit(
        self,
        tasks: Tasks,
        plant: Plant | None = None,
        *,
        progress: Callable[[int], object] | None = None,
    ) -> Learner:
        """Learn from more tasks. A `plant` given here replaces the learner's, for this call only.

        `progress` is called with the number of tasks just finished.
        """
        plant = self.plant if plant is None else plant
        tasks = matched(tasks, plant, self.library)
        options = self._options(tasks, plant)
        runner = Runner(plant, len(tasks), moving_start=tasks.v0 is not None)
        threads = thread_count(self.workers, runner)
        first = 0
        with _parallel.single_threaded_blas():
            while first < len(tasks):
                seen = self.library.tasks_seen
                indices = np.arange(first, min(first + _block_end(seen) - seen, len(tasks)))
                self._learn_block(Block(runner, tasks[indices], indices, options, seen), threads)
                first += len(indices)
                if progress is not None:
                    progress(len(indices))
        return self

    def _options(self, tasks: Tasks, plant: Any) -> Options:
        newton = self.method == "newton"
        options = check_options(
            tasks,
            self.library,
            plant,
            method=self.method,
            tol=self.threshold,
            max_trials=_NEWTON_TRIALS if newton and self.max_trials is None else self.max_trials,
            torque_limit=self.torque_limit,
        )
        default = (teaching.TOLERANCE if newton else _PAPER_THRESHOLD)[tasks.space]
        return dataclasses.replace(options, tol=self.threshold or default)

    def _learn_block(self, block: Block, threads: int) -> None:
        """Tasks of a block all meet the library as it stood when the block began.

        Blocks follow the task counter, so the outcome does not depend on how tasks are split
        between calls. The library changes only once the work is done, so Ctrl-C leaves it whole.
        """
        library, n = self.library.copy(), len(block.options.limit)
        library.capacity = self.capacity or library.capacity or max(50 * n, len(library))
        if not len(library) and not isinstance(block.runner.plant, SimulatedArm):
            block.seed(library)
        before = library.copy() if library.block_start is None else library.block_start
        # Newton steps solve most tasks with very few primitives, too few to span real movements.
        if self.method == "newton" and self.threshold is None:
            begun = library.tasks_seen - before.tasks_seen
            block.free_places = library.capacity - len(before) - begun
        _parallel.for_each(
            lambda rows: block.attempt(rows, before),
            block.tasks.chunks(chunk_size(block.tasks, n, threads)),
            threads,
            block.stop,
        )
        serials = np.array([primitive.serial for primitive in before.primitives], int)
        places = None
        for row in range(len(block.tasks)):
            if row in block.lessons:
                torques, movement, v0, response = block.lessons[row]
                library.add(torques, movement, block.tasks.dt, v0=v0, responses=response)
                places = None
            elif row in block.usage:
                if places is None:
                    now = [primitive.serial for primitive in library.primitives]
                    places = np.intersect1d(now, serials, True, return_indices=True)[1:]
                library.activation[places[0]] += block.usage[row][places[1]]
        end = _block_end(library.tasks_seen)
        library.tasks_seen += len(block.tasks)
        library.block_start = before if library.tasks_seen < end else None
        library.keep_most_active(library.capacity)
        self.library.__dict__.update(vars(library))
        self._blocks.append(block.history)


def _block_end(seen: int) -> int:
    """Where the block that holds task number `seen` ends. Blocks grow as the library settles."""
    size = min(1 << max(seen.bit_length() - 3, 0), _LARGEST_BLOCK)
    return (seen // size + 1) * size
