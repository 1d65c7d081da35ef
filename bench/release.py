"""Solving and training on one core, against an earlier gar.

    python bench/release.py FOLDER

FOLDER holds that gar, as `pip install --target FOLDER` leaves it. Each runs in its own process.
"""

import json
import subprocess
import sys
from functools import partial

import numpy as np
from peers import robot
from timing import race, table


def microseconds_a_task(gar):
    arm, draw = gar.TwoLinkArm(), gar.random_tasks
    library = gar.Learner(arm).fit(draw(arm, 1000, seed=0)).library
    tasks, lengths = draw(arm, 2000, seed=1), np.random.default_rng(0).integers(70, 130, 500)
    paths = [draw(arm, 1, seed=k, steps=int(n), dt=0.007).targets[0] for k, n in enumerate(lengths)]
    solves = {f"Batch, {mass:g} kg": (mass, tasks, {}) for mass in (0, 0.5, 1)} | {
        "One task alone, 0.5 kg": (0.5, tasks[0], {}),
        "`torque_limit=6`": (0.5, tasks[:200], {"torque_limit": 6.0}),
        "`effort=1e-4`": (0.5, tasks[:200], {"effort": 1e-4}),
        "`max_primitives=20`": (0.5, tasks[:200], {"max_primitives": 20}),
        "Tasks of 60 lengths": (0.5, gar.Tasks(paths, 0.007), {}),
    }
    times = {}
    for name, (mass, some, options) in solves.items():
        call = partial(gar.solve, arm.with_payload(mass), some, library, workers=1, **options)
        times[name] = 1e6 * race(call)[0] / len(some)
    file, tip = robot.ARMS["Panda"]
    options = {"armature": 0.1, "damping": 1.0, "gravity": "compensated"}
    panda = gar.Robot.from_urdf(robot.urdf_path(file), tip, **options)
    train = partial(gar.Learner(panda, workers=1).fit, draw(panda, 1000, seed=0))
    return times | {"Training the Panda on 1000 tasks": 1e3 * race(train, rounds=2)[0]}


def main(folder):
    ours, theirs = (
        json.loads(subprocess.check_output([sys.executable, __file__, "--time", *place]))
        for place in ([], [folder])
    )
    row = table("Against the release", "Job", "gar, µs a task", "The release's time over gar's")
    for name, time in ours.items():
        row(name, time, theirs[name] / time)


if __name__ == "__main__":
    if len(sys.argv) < 2:
        raise SystemExit(__doc__)
    if sys.argv[1] != "--time":
        main(sys.argv[1])
    else:
        if sys.argv[2:]:  # ahead of any editable install
            sys.meta_path[:] = [finder for finder in sys.meta_path if isinstance(finder, type)]
            sys.path.insert(0, sys.argv[2])
        print(json.dumps(microseconds_a_task(__import__("gar"))))
