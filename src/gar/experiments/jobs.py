"""Grids of seeded, independent jobs, and running them on any executor."""

import dataclasses
import itertools
import queue
from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping
from concurrent.futures import BrokenExecutor, Executor, Future
from typing import Any, NamedTuple, TypeVar

from gar import _checks, _parallel

Row = dict[str, Any]
Key = TypeVar("Key", bound=Hashable)

IN_FLIGHT = 64


class Finished(NamedTuple):
    """A job's rows, or what it raised."""

    rows: list[Row]
    error: str | None = None


@dataclasses.dataclass(frozen=True)
class Job:
    """A call that returns tidy rows, and depends on nothing but its arguments.

    Parameters
    ----------
    function : callable
        Returns a list of rows, each a dict. Other processes must be able to import it.
    arguments : mapping
        Passed to it by name.
    """

    function: Callable[..., list[Row]]
    arguments: Mapping[str, Any]


def grid(function: Callable[..., list[Row]], **axes: Iterable[Any]) -> Iterator[Job]:
    """A job for each combination of the axes' values. The last axis varies fastest.

    Parameters
    ----------
    function : callable
        Takes one value of each axis by name, and returns a list of rows, each a dict.
    **axes : iterables
        The values of each argument.
    """
    for values in itertools.product(*axes.values()):
        yield Job(function, dict(zip(axes, values, strict=True)))


def run_jobs[Key: Hashable](
    jobs: Iterable[tuple[Key, Job]], executor: Executor | None = None, in_flight: int = IN_FLIGHT
) -> Iterator[tuple[Key, Finished]]:
    """Yield each job's key and outcome as it finishes. With no executor they run here, in turn.

    Parameters
    ----------
    jobs : iterable of (key, Job)
        Any hashable value serves as a key.
    executor : concurrent.futures.Executor, optional
        Where they run.
    in_flight : int
        The most jobs that are drawn from `jobs` and unfinished at once, so memory is flat.
    """
    in_flight = _checks.count("in_flight", in_flight)
    if executor is None:
        yield from ((key, run_job(job)) for key, job in jobs)
        return
    waiting, running = iter(jobs), dict[Future[Finished], Key]()
    done = queue.SimpleQueue[Future[Finished]]()
    try:
        while True:
            for key, job in itertools.islice(waiting, in_flight - len(running)):
                future = executor.submit(run_job, job)
                running[future] = key
                future.add_done_callback(done.put)
            if not running:
                return
            future = done.get()
            yield running.pop(future), _collect(future)
    except BrokenExecutor as error:
        raise ChildProcessError(f"the workers were lost; run again ({error})") from None
    finally:
        for future in running:
            future.cancel()


def run_job(job: Job) -> Finished:
    try:
        with _parallel.single_threaded_blas():
            return Finished(job.function(**job.arguments))
    except Exception as error:
        return _failure(error)


def _collect(future: Future[Finished]) -> Finished:
    if future.cancelled():
        raise BrokenExecutor("the executor cancelled a job")
    error = future.exception()
    if isinstance(error, BrokenExecutor):
        raise error
    # Any other belongs to this job alone, as when Dask gives up on one that kills its workers.
    return future.result() if error is None else _failure(error)


def _failure(error: BaseException) -> Finished:
    return Finished([], " ".join(f"{type(error).__name__}: {error}".split()))
