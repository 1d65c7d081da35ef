"""Every motor feature at a small size, the usual one and ten times that; and start-up."""

import subprocess
import sys
import tempfile
import tracemalloc
from functools import partial

import numpy as np
from peers import robot
from timing import race, table

import gar
from gar.paper.feedback import feedback_error_learning
from gar.solvers.problem import Problem

ARM = gar.TwoLinkArm()
LOADED = ARM.with_payload(0.5)
draw = partial(gar.random_tasks, seed=1)


def learn(plant, count, **options):
    return gar.Learner(plant, **options).fit(gar.random_tasks(plant, count, seed=0)).library


def features():
    """Each feature's sizes, and a function from a size to the call that is timed."""
    library, paper = learn(ARM, 3000), learn(ARM, 3000, method="additive")
    file, tip = robot.ARMS["Panda"]
    panda = gar.Robot.from_urdf(
        robot.urdf_path(file), tip, armature=0.1, damping=1.0, gravity="compensated"
    )
    panda_library = learn(panda, 400)

    def solving(plant=LOADED, library=library, space="joint", **options):
        return lambda n: partial(gar.solve, plant, draw(plant, n, space=space), library, **options)

    def training(plant, **options):
        return lambda n: partial(gar.Learner(plant, **options).fit, draw(plant, n))

    def with_library(size):
        large = learn(ARM, size, capacity=size)
        return partial(gar.solve, LOADED, draw(ARM, 500), large)

    def first_use(size):
        arrays = {k: np.array(v) for k, v in learn(ARM, size, capacity=size).to_arrays().items()}
        return lambda: gar.solve(ARM, draw(ARM, 1), gar.Library.from_arrays(arrays))

    def from_nothing(steps):
        plant = gar.FunctionPlant(ARM.rollout, torque_limit=30.0)
        tasks = draw(ARM, 5, steps=steps, duration=1.0)
        return lambda: gar.Learner(plant).solve(tasks)

    def search_step(steps):
        """Each call is the next trial of a search from nothing, with its rollout."""
        servoed = gar.Robot.from_urdf(robot.urdf_path(file), tip, armature=0.1, feedback=True)
        task = draw(servoed, 1, steps=steps, dt=0.002)
        search = gar.Search(
            task, torque_limit=servoed.torque_limit, feedback=servoed.feedback, tol=0, max_trials=99
        )

        def step():
            trial = search.ask()
            search.tell(
                servoed.rollout(trial.q0, trial.commands, trial.dt, reference=trial.reference)
            )

        for _ in range(3):
            step()
        return step

    tasks, few, training_tasks = (1, 500, 5000), (1, 50, 500), (30, 3000, 30_000)
    return {
        "Draw tasks": (tasks, lambda n: partial(draw, ARM, n)),
        "Roll out": (tasks, lambda n: partial(ARM.rollout, ARM.home, np.ones((n, 100, 2)), 0.007)),
        "Teach by feedback": (
            tasks,
            lambda n: partial(feedback_error_learning, ARM, Problem.of(draw(ARM, n), None), 1e-3),
        ),
        "Solve, newton": (tasks, solving()),
        "Solve, Cartesian": (tasks, solving(space="cartesian")),
        "Solve, `max_primitives=20`": (tasks, solving(max_primitives=20)),
        "Solve, `effort=1e-4`": (tasks, solving(effort=1e-4)),
        "Solve, `torque_limit=6`": (few, solving(torque_limit=6.0)),
        "Solve, additive": (tasks, solving(library=paper, method="additive")),
        "Solve, policy gradient": (few, solving(library=paper, method="policy-gradient")),
        "Solve 50 tasks, by steps": (
            (20, 200, 2000),
            lambda n: partial(gar.solve, LOADED, draw(ARM, 50, steps=n, duration=2.0), library),
        ),
        "Solve 500 tasks, by primitives": ((20, 200, 2000), with_library),
        "First use of a library, by primitives": ((20, 200, 2000), first_use),
        "5 movements from nothing, by steps": ((100, 1000, 10_000), from_nothing),
        "Panda: an early trial of `Search`, by steps": ((100, 1000, 10_000), search_step),
        "Train, newton": (training_tasks, training(ARM)),
        "Train, additive": (training_tasks, training(ARM, method="additive")),
        "Panda: solve with 1 kg": (few, solving(panda.with_payload(1.0), panda_library)),
        "Panda: solve, Cartesian": (few, solving(panda, panda_library, "cartesian")),
        "Panda: train": ((30, 300, 3000), training(panda)),
    }


def measure(call):
    """Milliseconds, and peak megabytes."""
    tracemalloc.start()
    call()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return race(call, seconds=0.2, rounds=1)[0] * 1e3, peak / 1e6


def from_python():
    row = table(
        "From Python, default workers",
        "Feature",
        "Sizes",
        "Small, ms",
        "Usual, ms",
        "Tenfold, ms",
        "Usual, MB",
        "Tenfold, MB",
    )
    for name, (sizes, prepare) in features().items():
        times, memory = zip(*(measure(prepare(size)) for size in sizes), strict=True)
        row(name, " / ".join(map(str, sizes)), *times, *memory[1:])


def from_the_command_line(folder):
    def seconds(*words):
        command = [sys.executable, *map(str, words)]
        run = partial(subprocess.run, command, cwd=folder, check=True, capture_output=True)
        return race(run, seconds=0.6, rounds=2)[0]

    numpy, ours = seconds("-c", "import numpy"), seconds("-c", "import gar")
    print(f"\n`import gar` takes {(ours - numpy) * 1e3:.0f} ms more than `import numpy`.")
    row = table("From the command line", "Command", "Sizes", "Seconds")
    for command in "--help", "demo":
        row(f"`gar {command}`", "", seconds("-m", "gar", command))
    for count in 30, 3000, 30_000:
        row(
            "`gar train`",
            f"{count} tasks",
            seconds("-m", "gar", "train", "--tasks", count, "-o", f"{count}.npz", "--force"),
        )
    for count in 1, 500, 5000:
        np.save(f"{folder}/tasks.npy", draw(ARM, count).targets)
        words = "solve tasks.npy -l 3000.npz --unit rad --dt 0.007 --payload 0.5 -o out.csv"
        row("`gar solve` to CSV", f"{count} tasks", seconds("-m", "gar", *words.split()))
    for count in 100, 10_000, 100_000:
        rows = np.random.default_rng(0).normal(size=(count, 9))
        with open(f"{folder}/table.csv", "w") as file:
            print(*(f"x{k}" for k in range(9)), "label", sep=",", file=file)
            for i, values in enumerate(rows):
                print(*values, "ab"[int(values[0] > 0)] if i < 50 else "", sep=",", file=file)
        row(
            "`gar classify`",
            f"{count} rows",
            seconds("-m", "gar", "classify", "table.csv", "-o", "out.csv"),
        )


def main():
    from_python()
    with tempfile.TemporaryDirectory() as folder:
        from_the_command_line(folder)


if __name__ == "__main__":
    main()
