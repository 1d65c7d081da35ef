"""Where jobs run: this machine's cores, or a Dask cluster."""

import contextlib
import multiprocessing
import os
import signal
import threading
from collections.abc import Iterator
from concurrent.futures import Executor, ProcessPoolExecutor
from multiprocessing.connection import Connection

from gar import _parallel
from gar._extras import require

_CONNECT_SECONDS = 10


@contextlib.contextmanager
def local_cores(workers: int | None = None) -> Iterator[Executor | None]:
    """A process for each usable core, or None if there is one. They end with the block, at once.

    The processes are spawned, so a script needs the ``if __name__ == "__main__":`` guard.

    Parameters
    ----------
    workers : int, optional
        How many processes, in place of one for each core.
    """
    count = _parallel.worker_count(workers)
    if count == 1:
        yield None
        return
    context = multiprocessing.get_context("spawn")
    lifeline, held = context.Pipe(duplex=False)
    with lifeline, ProcessPoolExecutor(count, context, _start_worker, (lifeline,)) as pool:
        try:
            yield pool
            pool.shutdown()
        finally:
            # First, because a pool that breaks while it holds cancelled jobs prints a traceback.
            pool.shutdown(wait=False, cancel_futures=True)
            held.close()


def _start_worker(lifeline: Connection) -> None:
    """Exit as soon as the parent lets go of the pipe, which it does even if it is killed."""
    import threadpoolctl

    def exit_when_released() -> None:
        with contextlib.suppress(OSError):
            lifeline.poll(None)
        os._exit(1)

    signal.signal(signal.SIGINT, signal.SIG_IGN)
    threading.Thread(target=exit_when_released, daemon=True).start()
    threadpoolctl.threadpool_limits(1)
    # For the libraries that jobs have yet to load.
    os.environ.update(OMP_NUM_THREADS="1", OPENBLAS_NUM_THREADS="1", MKL_NUM_THREADS="1")


@contextlib.contextmanager
def dask_cluster(address: str) -> Iterator[tuple[Executor, int]]:
    """An executor on the Dask scheduler at `address`, and the threads that it has now.

    Parameters
    ----------
    address : str
        Such as ``tcp://HOST:8786``.
    """
    distributed = require("distributed", extra="dask")
    if not address.strip():
        raise ValueError("the scheduler's address is empty; it looks like tcp://HOST:8786")
    try:
        client = distributed.Client(address, timeout=_CONNECT_SECONDS, set_as_default=False)
    except (OSError, ValueError) as error:
        raise ConnectionError(f"no Dask scheduler answers at {address}: {error}") from None
    with client:
        yield client.get_executor(pure=False), sum(client.nthreads().values())
