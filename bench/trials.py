"""Trials to reach a tolerance, counted at the plant, beside other ways of finding the torques."""

import contextlib
import time

import cma
import numpy as np
from peers import robot
from scipy.optimize import least_squares
from timing import table

import gar
from gar.paper.feedback import feedback_error_learning
from gar.solvers.problem import Problem

ARM = gar.TwoLinkArm()
TOL = 0.01
PAYLOADS = 0.0, 0.5, 1.0


class Counter:
    """A plant that shows only `rollout`, and counts the rollouts of each task."""

    def __init__(self, plant, tasks, noise=0.0):
        self.plant, self.noise = plant, noise
        self.task_at = {start.tobytes(): i for i, start in enumerate(tasks.start)}
        self.trials = np.zeros(len(tasks), int)
        self.rng = np.random.default_rng(0)

    def count(self, q0):
        np.add.at(self.trials, [self.task_at[start.tobytes()] for start in np.atleast_2d(q0)], 1)

    def rollout(self, q0, torques, dt):
        self.count(q0)
        q = self.plant.rollout(q0, torques, dt)
        return q + self.rng.normal(0, self.noise, q.shape) if self.noise else q


class ClosedLoopCounter(Counter):
    def select(self, indices):
        return self

    def track(self, reference, *arguments, **options):
        self.count(reference[:, 0])
        return self.plant.track(reference, *arguments, **options)


def rmse(q, targets):
    return np.sqrt(np.mean((q - targets)[..., 1:, :] ** 2, axis=(-2, -1)))


def with_gar(library, **options):
    def method(plant, tasks):
        counter = Counter(plant, tasks)
        return gar.solve(counter, tasks, library, **options).converged, counter.trials

    return method


def with_feedback(library=None):
    def method(plant, tasks):
        counter, start = ClosedLoopCounter(plant, tasks), None
        if library is not None:
            distances = rmse(library.movements[None], tasks.targets[:, None])
            start = library.torques[distances.argmin(axis=1)]
        lesson = feedback_error_learning(
            counter, Problem.of(tasks, None), TOL, gains=(5.0, 1.5), feedforward=start, max_runs=100
        )
        return lesson.rmse <= TOL, counter.trials

    return method


def inverse(q, dt, arm=ARM):
    middle, v = (q[:, 1:] + q[:, :-1]) / 2, np.diff(q, axis=1) / dt
    return arm.inverse_dynamics(middle, v, np.gradient(v, dt, axis=1))


def fixed_gain(sent, made, wanted, dt):
    return inverse(wanted, dt) - inverse(made, dt)


def fitted_gain(sent, made, wanted, dt):
    """Through a 2 x 2 gain from the model's torques to the plant's, fitted to the last trial."""
    return fixed_gain(sent, made, wanted, dt) @ (np.linalg.pinv(inverse(made, dt)) @ sent)


def fitted_payload(sent, made, wanted, dt):
    """It is told that the only unknown is a mass at the tip, and estimates that."""

    def per_kilogram(q):
        return inverse(q, dt, ARM.with_payload(1.0)) - inverse(q, dt)

    unit, left = per_kilogram(made), sent - inverse(made, dt)
    mass = (unit * left).sum(axis=(1, 2)) / np.square(unit).sum(axis=(1, 2))
    return fixed_gain(sent, made, wanted, dt) + mass[:, None, None] * (per_kilogram(wanted) - unit)


def model_based(step):
    """Learning control through the exact inverse dynamics of the arm without payload."""

    def method(plant, tasks):
        counter, active = Counter(plant, tasks), np.arange(len(tasks))
        torques = inverse(tasks.targets, tasks.dt)
        for _ in range(100):
            q = counter.rollout(tasks.start[active], torques[active], tasks.dt)
            going = rmse(q, tasks.targets[active]) > TOL
            active = active[going]
            if not active.size:
                break
            torques[active] += step(torques[active], q[going], tasks.targets[active], tasks.dt)
        return ~np.isin(np.arange(len(tasks)), active), counter.trials

    return method


def black_box(library, optimise, count=20, budget=20_000):
    """A general optimiser on 24 combinations of primitives whose responses are orthonormal."""
    responses = np.array([primitive.response.ravel() for primitive in library.primitives])
    left, _, _ = np.linalg.svd(library.torques.reshape(len(library), -1), full_matrices=False)
    turn, gains, _ = np.linalg.svd(left[:, :24].T @ responses, full_matrices=False)
    shapes = np.tensordot((left[:, :24] @ turn / gains).T, library.torques, 1)

    def method(plant, tasks):
        tasks = tasks[:count]
        counter, solved = Counter(plant, tasks), np.zeros(count, bool)
        for i, target in enumerate(tasks.targets):

            def residuals(weights, i=i, target=target):
                q = counter.rollout(target[0], np.tensordot(weights, shapes, 1), tasks.dt)
                solved[i] = rmse(q, target) <= TOL
                if solved[i] or counter.trials[i] >= budget:
                    raise TimeoutError
                return np.nan_to_num(q - target, nan=1e3).ravel()

            with contextlib.suppress(TimeoutError):
                optimise(residuals, np.zeros(len(shapes)))
        return solved, counter.trials

    return method


def evolve(residuals, start):
    options = {"verbose": -9, "seed": 1}
    cma.CMAEvolutionStrategy(start, 0.5, options).optimize(lambda w: np.sum(residuals(w) ** 2))


def summary(solved, trials):
    median = np.median(np.where(solved, trials, np.inf))
    return f"{median:g} ({solved.mean():.1%})" if median < np.inf else f"- ({solved.mean():.1%})"


def rivals(library, training, tasks):
    paper = gar.Learner(ARM, method="additive").fit(training).library
    methods = {
        "gar, newton": with_gar(library),
        "gar, additive (the paper's)": with_gar(paper, method="additive"),
        "Feedback-error learning from zero (closed loop)": with_feedback(),
        "The same from the nearest stored task": with_feedback(library),
        "Learning control with the unloaded arm's exact model": model_based(fixed_gain),
        "The same with a gain fitted to each trial": model_based(fitted_gain),
        "The same, told to look for a payload": model_based(fitted_payload),
        "`scipy.optimize.least_squares` (20 tasks)": black_box(paper, least_squares),
        "CMA-ES (20 tasks)": black_box(paper, evolve),
    }
    row = table(
        "Median trials to 0.01 rad (share solved)", "Method", "No payload", "0.5 kg", "1 kg"
    )
    for name, method in methods.items():
        row(name, *(summary(*method(ARM.with_payload(mass), tasks)) for mass in PAYLOADS))


def conditions(library, tasks):
    row = table(
        "The newton method in other conditions", "Condition", "Median trials (solved in 20)"
    )
    heavy = ARM.with_payload(1.0)
    row("To 0.001 rad", summary(*with_gar(library, tol=0.001)(ARM, tasks)))
    adapted = gar.Learner(ARM, library=library).partial_fit(gar.random_tasks(ARM, 20, 2), heavy)
    row("1 kg, after `partial_fit` on 20 tasks", summary(*with_gar(adapted.library)(heavy, tasks)))
    noisy = Counter(ARM.with_payload(0.5), tasks, noise=1e-3)
    torques = gar.solve(noisy, tasks, library).torques
    true = rmse(noisy.plant.rollout(tasks.start, torques, tasks.dt), tasks.targets)
    row("0.5 kg and 1 mrad of noise, judged without the noise", summary(true <= TOL, noisy.trials))
    for factor in 0.5, 3:
        retimed = gar.random_tasks(ARM, len(tasks), seed=1, duration=0.7 * factor)
        row(f"{factor} times the library's duration", summary(*with_gar(library)(ARM, retimed)))
    sparse = with_gar(library, max_primitives=20, tol=0.02)
    row("`max_primitives=20`, to 0.02 rad", summary(*sparse(ARM, tasks)))


def robots():
    row = table(
        "URDF arms: a library from 1000 tasks, and 200 new ones",
        "Arm",
        "Plant",
        "Training, s",
        "Median trials (solved in 20)",
        "Solved in 10",
        "With an unknown 1 kg",
    )
    plants = {
        "armature 0.1, damping 1, gravity compensated": {
            "armature": 0.1,
            "damping": 1.0,
            "gravity": "compensated",
        },
        "gravity on, joint feedback": {"feedback": True},
        "gravity on, the file's values alone": {},
    }
    for name, (file, tip) in robot.ARMS.items():
        for label, options in plants.items():
            arm = gar.Robot.from_urdf(robot.urdf_path(file), tip, **options)
            start = time.perf_counter()
            library = gar.Learner(arm).fit(gar.random_tasks(arm, 1000, seed=0)).library
            seconds = time.perf_counter() - start
            tasks = gar.random_tasks(arm, 200, seed=1)
            bare, loaded = (gar.solve(arm.with_payload(mass), tasks, library) for mass in (0, 1))
            row(
                name,
                label,
                seconds,
                summary(bare.converged, bare.trials),
                f"{np.mean(bare.converged & (bare.trials <= 10)):.1%}",
                summary(loaded.converged, loaded.trials),
            )


def main():
    training, tasks = gar.random_tasks(ARM, 3000, seed=0), gar.random_tasks(ARM, 500, seed=1)
    library = gar.Learner(ARM).fit(training).library
    rivals(library, training, tasks)
    conditions(library, tasks)
    robots()


if __name__ == "__main__":
    main()
