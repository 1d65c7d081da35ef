"""Python threads over GIL-free kernels."""

import contextlib
import functools
import os
import threading
from collections.abc import Callable, Iterable, Iterator
from typing import Any, TypeVar

from gar import _checks

Job = TypeVar("Job")


def worker_count(workers: int | None) -> int:
    """`workers`, or by default the cores that this process may use."""
    if workers is not None:
        return _checks.count("workers", workers, most=4096)
    if hasattr(os, "sched_getaffinity"):
        return len(os.sched_getaffinity(0))
    return os.cpu_count() or 1


def for_each[Job](
    work: Callable[[Job], object],
    jobs: Iterable[Job],
    workers: int,
    stop: threading.Event | None = None,
) -> None:
    """Run `work` on every job. The caller is one of the workers, so Ctrl-C reaches it.

    The first error sets `stop`, which long jobs should poll, and is raised here.
    """
    queue = list(jobs)[::-1]
    stop = stop or threading.Event()
    errors: list[BaseException] = []

    def drain() -> None:
        try:
            while not stop.is_set():
                try:
                    job = queue.pop()
                except IndexError:
                    return
                work(job)
        except BaseException as error:
            errors.append(error)
            stop.set()

    helpers = [
        threading.Thread(target=drain, daemon=True) for _ in range(min(workers, len(queue)) - 1)
    ]
    try:
        for helper in helpers:
            helper.start()
        drain()
        for helper in helpers:
            helper.join(0.2 if errors else None)
    except BaseException:
        stop.set()
        raise
    if errors:
        raise errors[0]


@functools.cache
def _blas_pools() -> list[Any]:
    import threadpoolctl

    return threadpoolctl.ThreadpoolController().select(user_api="blas").lib_controllers


class _BlasLimit:
    """Keeps BLAS on one thread while any caller is inside, then restores it.

    gar's matrices are small and its threads are its own. One BLAS thread also makes the rounding
    independent of the number of cores.
    """

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._users = 0
        self._before: list[int] = []

    @contextlib.contextmanager
    def __call__(self) -> Iterator[None]:
        with self._lock:
            if not self._users:
                self._before = [pool.num_threads for pool in _blas_pools()]
                for pool in _blas_pools():
                    pool.set_num_threads(1)
            self._users += 1
        try:
            yield
        finally:
            with self._lock:
                self._users -= 1
                if not self._users:
                    for pool, threads in zip(_blas_pools(), self._before, strict=True):
                        pool.set_num_threads(threads)


single_threaded_blas = _BlasLimit()
