"""Feedback-error learning, the paper's teacher. It needs one of gar's own arms."""

import dataclasses
from typing import Any

import numpy as np

from gar._checks import Array
from gar.plants.rigid.simulated import SimulatedArm
from gar.solvers.problem import Problem

# Per step and per unit of inertia. Deadbeat would be 1 and 1.5.
_STIFFNESS, _DAMPING = 0.15, 0.75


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
    tol: Array | float,
    *,
    limits: Array | None = None,
    gains: tuple[Any, Any] | None = None,
    feedforward: Array | None = None,
    max_runs: int = 30,
) -> Lesson:
    """Run feedforward plus PD feedback, add the feedback to the feedforward, and repeat.

    The feedback of step t + 1 is credited to step t, where the error arose. The sequence kept is
    a run's total torque, which replayed without feedback makes exactly the same movement. By
    default the gains are scaled by the arm's mass matrix and the time step.
    """
    batch, n = problem.v0.shape
    shape, tols = (batch, problem.steps, n), np.broadcast_to(tol, batch)
    control: dict[str, Any] = {
        "gains": gains or (_STIFFNESS / problem.dt**2, _DAMPING / problem.dt),
        "limits": np.outer([-np.inf, np.inf], np.ones(n)) if limits is None else limits,
        "by_inertia": gains is None,
    }
    feedforward = np.zeros(shape) if feedforward is None else feedforward
    best = Lesson(
        np.zeros(shape),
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
        going = rmse > tols[active]
        if not going.any():
            break
        active, feedback = active[going], (applied - feedforward)[going]
        feedforward = feedforward[going]
        feedforward[:, :-1] += feedback[:, 1:]
        feedforward[:, -1] += feedback[:, -1]
    return best
