"""Measure sweeps: memory up to a million tasks, two Dask workers against one, and job overhead."""

import argparse
import csv
import multiprocessing
import os
import resource
import sys
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from contextlib import contextmanager, nullcontext
from unittest.mock import patch

from gar.experiments import Study, dask_cluster, local_cores, sweep

# Dask has its workers return freed memory at once, which halves NumPy's speed on these jobs.
KEEP_FREED_MEMORY = dict.fromkeys(["MALLOC_TRIM_THRESHOLD_", "MALLOC_MMAP_THRESHOLD_"], "33554432")


def timed_sweep(study, executor=None):
    """Seconds for a fresh sweep, and the tasks that it solved."""
    with tempfile.TemporaryDirectory() as out:
        start = time.perf_counter()
        done = sweep(study, out, executor)
        seconds = time.perf_counter() - start
        if done.failed:
            raise RuntimeError(done.first_error)
        with open(done.table, newline="") as table:
            return seconds, sum(int(row["solved"]) for row in csv.DictReader(table))


def grid_of(jobs, tasks, train_tasks=300):
    return Study(payload=0.5, seed={"count": jobs}, train_tasks=train_tasks, test_tasks=tasks)


def peak_memory(jobs, tasks):
    seconds, solved = timed_sweep(grid_of(jobs, tasks))
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    return solved, seconds, peak / (2**20 if sys.platform == "darwin" else 2**10)


@contextmanager
def dask_workers(count):
    from distributed import LocalCluster

    with (
        patch.dict(os.environ, KEEP_FREED_MEMORY),
        LocalCluster(
            n_workers=count,
            threads_per_worker=1,
            host="127.0.0.1",
            dashboard_address=None,
            scheduler_kwargs={"dashboard_address": "127.0.0.1:0", "dashboard": False},
        ) as cluster,
        dask_cluster(cluster.scheduler_address) as (executor, _),
    ):
        yield executor


def memory():
    print(f"{'jobs':>6} {'tasks each':>11} {'solved':>9} {'s':>6} {'peak MiB':>9}")
    for jobs, tasks in (1, 10_000), (100, 10_000), (1, 1_000_000):
        with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as fresh:
            solved, seconds, peak = fresh.submit(peak_memory, jobs, tasks).result()
        print(f"{jobs:6} {tasks:11} {solved:9} {seconds:6.1f} {peak:9.0f}")


def scaling():
    seconds = []
    for count in 1, 2:
        with dask_workers(count) as executor:
            timed_sweep(grid_of(4, 100), executor)
            seconds.append(timed_sweep(grid_of(12, 10_000), executor)[0])
    one, two = seconds
    print(f"12 jobs of 10,000 tasks: {one:.1f} s on one Dask worker, {two:.1f} s on two")
    print(f"speed-up {one / two:.2f}")


def overhead(jobs=500):
    """With the work replaced by an empty row, what is left is the machinery's own time."""
    places = {"this process": nullcontext(), "2 local": local_cores(2), "2 Dask": dask_workers(2)}
    for name, place in places.items():
        with place as executor, patch("gar.experiments.sweeps.run.learn_and_solve", no_work):
            timed_sweep(grid_of(20, 1), executor)
            seconds, _ = timed_sweep(grid_of(jobs, 1), executor)
        print(f"{name:>12}: {1000 * seconds / jobs:.2f} ms a job")


def no_work(**_):
    return [{"solved": 0}]


def main(argv=()):
    parts = {part.__name__: part for part in (memory, scaling, overhead)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", choices=parts)
    only = parser.parse_args(argv).only
    for name in [only] if only else parts:
        parts[name]()


if __name__ == "__main__":
    main(sys.argv[1:])
