"""Time `read_tasks` on robot logs of three sizes, beside `numpy.loadtxt`."""

import tempfile
import timeit
from functools import partial
from pathlib import Path

import numpy as np

from gar.io import read_tasks


def main():
    print(f"{'rows':>8} {'MB':>7} {'read_tasks s':>13} {'loadtxt s':>10}")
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
            print(f"{rows:8} {path.stat().st_size / 1e6:7.1f} {ours:13.3f} {numpy:10.3f}")


if __name__ == "__main__":
    main()
