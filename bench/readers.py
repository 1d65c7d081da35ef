"""Time the readers and the CSV writer on inputs of three sizes, beside NumPy's."""

import tempfile
import time
import timeit
from functools import partial
from pathlib import Path

import numpy as np

import gar
from gar.io import read_log, read_tasks, write_result


def report(path, *jobs):
    seconds = [min(timeit.repeat(job, timer=time.process_time, number=1, repeat=2)) for job in jobs]
    print(f"| {path.stat().st_size / 1e6:.3g} MB |", *(f"{s:.2g} s |" for s in seconds))


def reading(path):
    print("| Log | `read_tasks` | `read_log` | `numpy.loadtxt` (parsing only) |\n|---|---|---|---|")
    for rows in (2_000, 56_000, 560_000):
        t = np.arange(rows) / 1000
        log = np.column_stack([t, np.sin(np.outer(t, np.arange(1, 7)))])
        header = "time,pos1,pos2,vel1,vel2,tau1,tau2"
        np.savetxt(path, log, delimiter=",", header=header, comments="")
        numpy = partial(np.loadtxt, path, delimiter=",", skiprows=1, usecols=(0, 1, 2))
        report(path, partial(read_tasks, path, unit="rad"), partial(read_log, path), numpy)


def writing(path):
    print("\n| Result | `write_result` | `numpy.savetxt` |\n|---|---|---|")
    arm = gar.TwoLinkArm()
    library = gar.Learner(arm).fit(gar.random_tasks(arm, 100, seed=0)).library
    for count in (50, 500, 5000):
        tasks = gar.random_tasks(arm, count, seed=1)
        write = partial(write_result, path, gar.solve(arm, tasks, library), tasks, arm)
        write()
        rows = np.loadtxt(path, delimiter=",", skiprows=1)
        report(path, write, partial(np.savetxt, path.with_suffix(".txt"), rows, "%.17g", ","))


def main():
    with tempfile.TemporaryDirectory() as folder:
        reading(Path(folder) / "log.csv")
        writing(Path(folder) / "result.csv")


if __name__ == "__main__":
    main()
