"""Time `read_tasks` on robot logs of three sizes, beside `numpy.loadtxt`."""

import tempfile
import timeit
from functools import partial
from pathlib import Path

import numpy as np

from gar.io import read_tasks


def main():
    print("| Log | `read_tasks` | `numpy.loadtxt` (parsing only) |\n|---|---|---|")
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / "log.csv"
        for rows in (2_000, 56_000, 560_000):
            t = np.arange(rows) / 1000
            log = np.column_stack([t, np.sin(np.outer(t, np.arange(1, 7)))])
            header = "time,pos1,pos2,vel1,vel2,tau1,tau2"
            np.savetxt(path, log, delimiter=",", header=header, comments="")
            readers = (
                partial(read_tasks, path, columns=["pos1", "pos2"], unit="rad"),
                partial(np.loadtxt, path, delimiter=",", skiprows=1, usecols=(0, 1, 2)),
            )
            ours, numpy = (min(timeit.repeat(read, number=1, repeat=2)) for read in readers)
            print(f"| {path.stat().st_size / 1e6:.3g} MB | {ours:.2g} s | {numpy:.2g} s |")


if __name__ == "__main__":
    main()
