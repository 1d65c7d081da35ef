"""The experiments of Chhabra and Jacobs (2008), as seeded, independent jobs."""

import numpy as np

from gar._checks import Array
from gar.experiments.jobs import Row
from gar.experiments.papers.spring_mass import EFFORT, SpringMass
from gar.learning import Learner
from gar.library import Library
from gar.paper.pca import pca_library
from gar.plants import TwoLinkArm
from gar.plants.description import describe
from gar.sampling import random_tasks
from gar.solvers import solve
from gar.solvers.options import check_options
from gar.solvers.problem import Problem
from gar.solvers.run import Run
from gar.tasks import Tasks

TRAINING_TASKS, TEST_TASKS, BLOCK = 3000, 100, 50
CAPACITY, CAPACITIES = 100, (50, 100, 200)
PAYLOADS = (0.0, 0.25, 0.5, 1.0)
ARM_COMPONENTS = 12  # the best of 6 to 100 for the PCA systems, on tasks that no experiment uses
CHAIN_COMPONENTS = 30
CHAIN_THRESHOLD = 1.1  # times the optimal cost

DEFAULT, PAPER = "gar default", "GAR+AR"
# Each system's library and method.
SYSTEMS = {
    PAPER: ("GAR", "additive"),
    "PCA+AR": ("PCA", "additive"),
    "GAR+PG": ("GAR", "policy-gradient"),
    "PCA+PG": ("PCA", "policy-gradient"),
    DEFAULT: ("default", "newton"),
}
CHAIN_SYSTEMS = SYSTEMS | {
    DEFAULT: ("GAR", "newton"),
    "gar default, PCA library": ("PCA", "newton"),
    "gar default, taught library": ("default", "newton"),
}
LEARNERS = {f"capacity {size}": (size, "additive") for size in CAPACITIES} | {
    DEFAULT: (CAPACITY, "newton")
}
_CHECKPOINTS = np.unique(np.geomspace(1, 5000, 40).round().astype(int)).tolist()
_ARM = TwoLinkArm()


def systems_job(seed: int, space: str = "joint", payloads: tuple[float, ...] = (0.0,)) -> list[Row]:
    """Run each system to its end, with libraries learned without a payload.

    `equal_rmse` is the error after as many trials as the paper's system spent on that task.
    `trials_to_match` counts until it is as good as that system ends up, or else stops.
    """
    training, test = _arm_tasks(seed, space)
    libraries = {
        "GAR": _learn(training, f"capacity {CAPACITY}").library,
        "PCA": pca_library(_ARM, training, ARM_COMPONENTS),
        "default": _learn(training, DEFAULT).library,
    }
    rows = []
    for payload in payloads:
        arm = _ARM.with_payload(payload)
        results = {
            system: solve(arm, test, libraries[kind], method=method, tol=0, seed=seed, workers=1)
            for system, (kind, method) in SYSTEMS.items()
        }
        for system, result in results.items():
            best = np.fmin.accumulate(result.errors, axis=1)
            equal = best[np.arange(len(test)), np.minimum(results[PAPER].trials, result.trials) - 1]
            labels = {"system": system, "payload": payload, "seed": seed}
            behind = np.sum(best > results[PAPER].rmse[:, None], axis=1)
            totals = _means(
                rmse=result.rmse,
                equal_rmse=equal,
                trials=result.trials,
                trials_to_match=np.minimum(1 + behind, result.trials),
            )
            rows.append(labels | totals)
            rows += _curve(labels, "rmse", best)
    return rows


def teaching_job(learner: str, seed: int) -> list[Row]:
    """The percentage of each block of training tasks that had to be taught."""
    taught = _learn(_arm_tasks(seed)[0], learner).history.taught.reshape(-1, BLOCK)
    return [
        {"learner": learner, "seed": seed, "tasks_seen": BLOCK * k, **_means(taught=100 * block)}
        for k, block in enumerate(taught, 1)
    ]


def activation_job(learner: str, seed: int) -> list[Row]:
    """Each rank's share of activation, how many sequences a task uses, and how many would do."""
    training, test = _arm_tasks(seed)
    library = _learn(training, learner).library
    result = solve(_ARM, test, library, method=LEARNERS[learner][1], tol=0, workers=1)
    power = np.linalg.svd(library.torques.reshape(len(library), -1), compute_uv=False) ** 2
    labels = {"learner": learner, "seed": seed}
    totals = _means(
        sequences=len(library),
        dimensions=1 + np.sum(power.cumsum() < 0.999 * power.sum()),
        used=100 * (result.coefficients != 0),
    )
    activation = np.pad(library.activation, (0, LEARNERS[learner][0] - len(library)))
    shares = 100 * np.sort(activation)[::-1] / activation.sum()
    return [
        labels | totals,
        *(
            {"table": "ranks", **labels, "rank": rank, "share": share}
            for rank, share in enumerate(shares.tolist(), 1)
        ),
    ]


def primitives_job(learner: str, seed: int) -> list[Row]:
    """How much of new tasks' joint travel three sequences span, and for seed 0, their tip paths."""
    training, test = _arm_tasks(seed)
    library = _learn(training, learner).library
    travel = (test.targets - test.targets[:, :1]).reshape(len(test), -1)
    responses = _ARM.rollout(_ARM.home, library.torques, test.dt, workers=1) - _ARM.home

    def spanned(chosen: Array) -> float:
        axes = np.linalg.qr(responses[chosen].reshape(len(chosen), -1).T)[0]
        return 100 * np.sum((travel @ axes) ** 2) / np.sum(travel**2)

    top, rng = np.argsort(-library.activation)[:3], np.random.default_rng(seed)
    others = [spanned(rng.choice(len(library), 3, replace=False)) for _ in range(100)]
    labels = {"learner": learner, "seed": seed}
    rows = [labels | _means(spanned=spanned(top), spanned_at_random=others)]
    for sign in () if seed else (1, -1):
        paths = _ARM.tip(_ARM.rollout(_ARM.home, sign * library.torques[top], test.dt))
        rows += [
            {"table": "paths", **labels, "rank": rank, "sign": sign, "step": step, "x": x, "y": y}
            for rank, path in enumerate(paths.tolist(), 1)
            for step, (x, y) in enumerate(path)
        ]
    return rows


def spring_mass_job(seed: int) -> list[Row]:
    """Each system's cost, as a percentage above the exact optimum, and the calls that it made.

    `calls_to_match` counts until it is as cheap as the paper's system ends up, or else stops.
    """
    chain = SpringMass()
    training = chain.random_tasks(TRAINING_TASKS, [seed, 0])
    test = chain.random_tasks(TEST_TASKS, [seed, 1])
    forces, least = chain.optimum(training)
    libraries = {
        "GAR": _chain_library(chain, training, forces, least),
        "PCA": pca_library(chain, forces, CHAIN_COMPONENTS, dt=chain.dt),
        "default": Learner(chain, workers=1).fit(training[:300]).library,
    }
    optimal = chain.optimum(test)[1][:, None]
    runs = {
        system: _costs_by_trial(chain, test, libraries[kind], method, seed)
        for system, (kind, method) in CHAIN_SYSTEMS.items()
    }
    rows = []
    for system, (costs, calls) in runs.items():
        excess = 100 * (costs / optimal - 1)
        to_match = np.minimum(1 + np.sum(costs > runs[PAPER][0][:, -1:], axis=1), calls)
        labels = {"system": system, "seed": seed}
        totals = _means(
            excess=excess[:, -1],
            worst_excess_in_ten=excess[:, :10].min(axis=1).max(),
            calls=calls,
            calls_to_match=to_match,
        )
        rows += [labels | totals, *_curve(labels, "excess", excess)]
    return rows


def _arm_tasks(seed: int, space: str = "joint") -> tuple[Tasks, Tasks]:
    return (
        random_tasks(_ARM, TRAINING_TASKS, [seed, 0], space=space),
        random_tasks(_ARM, TEST_TASKS, [seed, 1], space=space),
    )


def _learn(tasks: Tasks, learner: str) -> Learner:
    capacity, method = LEARNERS[learner]
    return Learner(_ARM, capacity, method=method, workers=1).fit(tasks)


def _chain_library(chain: SpringMass, tasks: Tasks, forces: Array, least: Array) -> Library:
    """The paper's loop, with the optimal forces as the teacher, a block of tasks at a time."""
    library = Library.for_plant(chain, CHAIN_COMPONENTS)
    movements = chain.rollout(tasks.targets[:, 0], forces, tasks.dt)
    responses = chain.rollout(np.zeros(chain.n_joints), forces, tasks.dt)[:, 1:]
    for block in tasks.chunks(BLOCK):
        if len(library):
            result = solve(
                chain, tasks[block], library, method="additive", effort=EFFORT, workers=1
            )
            solved = result.cost <= CHAIN_THRESHOLD * least[block]
            library.activation += np.abs(result.coefficients[solved]).sum(axis=0)
            block = block[~solved]
        if len(block):
            library.add(forces[block], movements[block], tasks.dt, responses=responses[block])
    return library


def _costs_by_trial(
    chain: SpringMass, tasks: Tasks, library: Library, method: str, seed: int
) -> tuple[Array, Array]:
    """The (B, trials) least cost so far, which a `Result` does not keep, and each task's calls."""
    settings: Row = {"method": method, "effort": EFFORT, "seed": seed}
    options = check_options(tasks, library, *describe(chain), chain, **settings)
    run, costs = Run(Problem.of(tasks, chain), library, options), []
    while len(run.active):
        rows, trial = run.propose()
        moved = chain.rollout(tasks.targets[rows, 0], trial.commands, tasks.dt)
        run.enter(run.assess(rows, trial, moved))
        costs.append(run.best.cost.copy())
    return np.transpose(costs), run.best.trials


def _means(**values: object) -> Row:
    return {name: float(np.asarray(value).mean()) for name, value in values.items()}


def _curve(labels: Row, measure: str, best: Array) -> list[Row]:
    """The mean over tasks of their best so far, which stays level once a search has stopped."""
    means = best.mean(axis=0)
    return [
        {"table": "curves", **labels, "trial": k, measure: float(means[min(k, len(means)) - 1])}
        for k in _CHECKPOINTS
    ]
