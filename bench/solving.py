"""Time to solve and to train, against Numba."""

import tracemalloc
from functools import partial

import numpy as np
from peers import additive, two_link
from timing import race, require_agreement, table

import gar

ARM = gar.TwoLinkArm()
TRAINING = gar.random_tasks(ARM, 3000, seed=0)


def additive_regression():
    row = table(
        "Additive regression, one core",
        "Job",
        "gar, ms",
        "Plain Numba, ms",
        "Ratio",
        "Outcome, gar / Numba",
    )
    learner = gar.Learner(ARM, method="additive", workers=1)
    ours = partial(learner.fit, TRAINING)
    theirs = partial(additive.train, TRAINING.targets, TRAINING.dt, 100, 0.05)
    shares = ours().history.taught[-500:].mean(), theirs()[-500:].mean()
    require_agreement("Numba's share of teaching", abs(shares[0] - shares[1]), 0.03)
    own, peer = race(ours, theirs)
    row(
        "Train on 3000 tasks",
        own * 1e3,
        peer * 1e3,
        peer / own,
        "{:.1%} / {:.1%} of the last 500 taught".format(*shares),
    )

    library = learner.library
    sequences = library.torques.reshape(len(library), -1)
    responses = np.array([primitive.response.ravel() for primitive in library.primitives])
    for count in 100, 1000:
        tasks = gar.random_tasks(ARM, count, seed=1)
        ours = partial(gar.solve, ARM, tasks, library, method="additive", tol=1e-9, workers=1)
        theirs = partial(additive.solve, tasks.targets, tasks.dt, sequences, responses, 1e-9, 1500)
        errors = ours().rmse.mean(), theirs()[0].mean()
        require_agreement("Numba's mean RMSE", abs(errors[0] - errors[1]), 1e-3)
        own, peer = race(ours, theirs)
        row(
            f"Solve {count} tasks to the end",
            own * 1e3,
            peer * 1e3,
            peer / own,
            "{:.4f} / {:.4f} rad".format(*errors),
        )


def newton():
    library = gar.Learner(ARM).fit(TRAINING).library
    q0, torques = two_link.make_inputs(4096)
    unit = partial(two_link.numba_rollout, q0, torques, 0.007)
    unit()
    row = table(
        "Newton steps; a rollout is the vectorised Numba peer's, at batch 4096",
        "Payload, kg",
        "In a batch, µs a task (rollouts)",
        "Alone, µs (rollouts)",
        "Two workers",
    )
    tasks = gar.random_tasks(ARM, 10_000, seed=1)
    singles = [tasks[i] for i in range(50)]
    for payload in 0.0, 0.5, 1.0:
        solve = partial(gar.solve, ARM.with_payload(payload), library=library)
        one, two = (partial(solve, tasks, workers=workers) for workers in (1, 2))
        require_agreement("Two workers", np.abs(one().torques - two().torques).max(), 0)
        first, second, alone, peer = race(
            one, two, lambda s=solve: [*map(s, singles)], unit, seconds=2
        )
        times = np.array([first / len(tasks), alone / len(singles)])
        cells = (f"{time * 1e6:.0f} ({time / (peer / 4096):.0f})" for time in times)
        row(f"{payload:g}", *cells, f"{first / second:.2f}x")

    tasks = gar.random_tasks(ARM, 100_000, seed=2)
    tracemalloc.start()
    result = gar.solve(ARM.with_payload(0.5), tasks, library)
    kept, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    print(f"\n{len(result):,} tasks: {(peak - kept) / 1e6:.0f} MB beyond the inputs and results")


def main():
    additive_regression()
    newton()


if __name__ == "__main__":
    main()
