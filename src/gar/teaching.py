"""Finding a torque sequence for a task that the library could not solve."""

from __future__ import annotations

import dataclasses
from typing import Any

import numpy as np

from gar._checks import Array
from gar.library import Library
from gar.plants.protocol import Runner
from gar.plants.rigid.simulated import SimulatedArm
from gar.solvers.basis import Basis
from gar.solvers.newton import with_feedback
from gar.solvers.problem import Options, Problem
from gar.solvers.run import Run

TOLERANCE = {"joint": 0.001, "cartesian": 0.0002}  # what teaching aims for

# Per step and per unit of inertia. Deadbeat would be 1 and 1.5.
_STIFFNESS, _DAMPING = 0.15, 0.75
_OPEN_LOOP_TRIALS = 12
_RIPPLE = 0.03  # of the typical torque
_PROBE_SIZE, _FALL = 0.1, 0.5  # rad or m


@dataclasses.dataclass(frozen=True)
class Lesson:
    """The best sequence found for each task, the movement it made, and what it cost."""

    torques: Array
    movements: Array
    rmse: Array
    trials: Array


def feedback_error_learning(
    arm: SimulatedArm,
    problem: Problem,
    tol: float,
    *,
    limit: Array | float = np.inf,
    gains: tuple[Any, Any] | None = None,
    feedforward: Array | None = None,
    max_runs: int = 30,
) -> Lesson:
    """Run feedforward plus PD feedback, add the feedback to the feedforward, and repeat.

    The feedback of step t + 1 is credited to step t, where the error arose. The sequence kept is
    a run's total torque, which replayed without feedback makes exactly the same movement. By
    default the gains are scaled by the arm's mass matrix and the time step.
    """
    batch, _, n = problem.shape
    control: dict[str, Any] = {
        "gains": gains or (_STIFFNESS / problem.dt**2, _DAMPING / problem.dt),
        "limits": np.outer([-1, 1], np.broadcast_to(limit, n)),
        "by_inertia": gains is None,
    }
    feedforward = np.zeros(problem.shape) if feedforward is None else feedforward
    best = Lesson(
        np.zeros(problem.shape),
        np.full(problem.path.shape, np.nan),
        np.full(batch, np.inf),
        np.zeros(batch, int),
    )
    active = np.arange(batch)
    for _ in range(max_runs):
        part = problem[active]
        q, applied = arm.select(active).track(
            part.path, feedforward, part.dt, v0=part.v0, **control
        )
        rmse = part.rmse(q)
        better = rmse < best.rmse[active]
        rows = active[better]
        best.torques[rows], best.movements[rows] = applied[better], q[better]
        best.rmse[rows] = rmse[better]
        best.trials[active] += 1
        going = rmse > tol
        if not going.any():
            break
        active, feedback = active[going], (applied - feedforward)[going]
        feedforward = feedforward[going]
        feedforward[:, :-1] += feedback[:, 1:]
        feedforward[:, -1] += feedback[:, -1]
    return best


def open_loop_learning(
    runner: Runner, indices: Array, attempt: Run, rows: Array, library: Library, options: Options
) -> Lesson:
    """Carry on from `rows` of an attempt by Newton steps, over splines instead of the library."""
    options = dataclasses.replace(
        options, method="newton", teaching=True, max_trials=_OPEN_LOOP_TRIALS
    )
    run = Run(attempt.problem[rows], library, options)
    run.solver.prime(attempt.solver.best, rows)
    best = run.finish_on(runner, indices[rows], None).solver.best
    reference = getattr(best, "reference", None)
    torques = with_feedback(best.torques, best.trajectories, reference, run.problem, options)
    return Lesson(torques, best.trajectories, best.rmse, best.trials)


def variation(
    runner: Runner, indices: Array, attempt: Run, rows: Array, seeds: Array, library: Library
) -> Lesson:
    """One trial of each solved task in `rows`, with a faint random ripple on its torques.

    The solution itself is already in the library's span. With the ripple it adds a direction.
    """
    problem, options, best = attempt.problem[rows], attempt.options, attempt.solver.best
    basis = Basis.of(library, problem.shape[1], problem.dt, teaching=True)
    sizes = np.minimum(options.tol / basis.gains, _RIPPLE) / np.sqrt(len(basis.gains))
    draws = np.array([np.random.default_rng(seed).normal(size=(1, len(sizes))) for seed in seeds])
    ripple = (draws * sizes @ basis.sequences).reshape(problem.shape)
    torques = np.clip(best.torques[rows] + ripple, -options.limit, options.limit)
    v0 = problem.v0 if problem.v0.any() else None
    q = runner.bind(indices[rows], problem.path[:, 0], problem.dt, v0)(torques, problem.path).copy()
    applied = with_feedback(torques, q, problem.path, problem, options)
    return Lesson(applied, q, problem.rmse(q), np.ones(len(rows), int))


def probe(runner: Runner, index: Array, task: Problem, options: Options) -> Lesson:
    """Small, smooth torques and what they did, from the start of one task, to seed a library.

    Each joint's amplitude starts tiny and grows until the joint clearly moves.
    """
    _, steps, n = task.shape
    trial, trials = runner.bind(index, task.path[:, 0], task.dt), 0
    at_rest = dataclasses.replace(task, v0=np.zeros_like(task.v0))

    def run(torques: Array) -> tuple[Array, Array]:
        nonlocal trials
        trials += 1
        torques = np.clip(torques, -options.limit, options.limit)[None]
        still = np.repeat(task.path[:, :1], torques.shape[1] + 1, axis=1)
        q = trial(torques, still)
        return with_feedback(torques, q, still, at_rest, options)[0], q[0]

    unforced = run(np.zeros((steps, n)))[1]
    # A plant that falls by itself is probed only briefly, before its fall swamps the probes.
    fallen = ~(np.abs(unforced - unforced[0]).max(axis=1) < _FALL)
    if fallen.any():
        steps = max(int(fallen.argmax()), min(steps, 8))
    unforced, phase = unforced[: steps + 1], (np.arange(steps) + 0.5) / steps
    amplitudes = np.minimum(1e-3, options.limit)
    for j in range(n):
        for _ in range(16):
            q = run(np.outer(np.sin(2 * np.pi * phase), amplitudes * np.eye(n)[j]))[1]
            moved = np.ptp(np.abs(q - unforced), axis=0).max()
            if not moved < 0.5 * _PROBE_SIZE or amplitudes[j] >= options.limit[j]:
                break
            amplitudes[j] *= min(4.0, _PROBE_SIZE / (moved + 1e-300))
    rng = np.random.default_rng(0)
    # The quicker waves barely move the plant, but they show any delay in its actuators.
    harmonics = np.arange(2, max(8, min(steps // 4, 25)))
    waves = np.sin(np.pi * np.outer(phase, harmonics)) * np.minimum(harmonics, 5)
    waves /= 2 * np.sqrt(len(harmonics))
    runs = [run(waves @ rng.normal(size=(len(harmonics), n)) * amplitudes) for _ in range(4 * n)]
    torques, movements = map(np.array, zip(*runs, strict=True))
    sound = np.isfinite(movements).all(axis=(1, 2))
    if not sound.any() or not np.abs(movements[sound] - unforced).max() > 0:
        raise ValueError(
            "probing found no torque within the limit that moves the plant without diverging; "
            "check its rollout and time step, or start from recordings with Library.add"
        )
    return Lesson(torques[sound], movements[sound], np.zeros(sound.sum()), np.array(trials))
