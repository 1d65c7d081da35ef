"""What a search found, and why it stopped."""

from __future__ import annotations

import dataclasses
import enum

import numpy as np

from gar._checks import Array


class Stop(enum.IntEnum):
    RUNNING = 0
    SOLVED = 1
    SETTLED = 2
    OUT_OF_TRIALS = 3
    STALLED = 4
    SPAN = 5
    SPARSITY = 6
    TORQUE_LIMIT = 7
    UNSTABLE = 8
    DIVERGED = 9


REASONS = np.array(
    [
        "still searching",
        "solved",
        "the cost stopped falling",
        "ran out of trials; raise max_trials, or teach the library on this plant",
        "no primitive lowers the error further: by this method the library cannot span the "
        "movement; use the newton method, or teach it with Learner.partial_fit (gar solve --learn)",
        "the library cannot span this movement to within tol; teach it with Learner.partial_fit "
        "(gar solve --learn), or raise tol if the measurements are noisier than that",
        "max_primitives is too few to span this movement to within tol",
        "the movement needs more than the torque limit allows; slow it down or raise torque_limit",
        "the plant is unstable along this movement, so small torque errors grow; add joint "
        "feedback or damping, compensate gravity, or shorten the movement",
        "every trial diverged or was aborted; try a shorter time step or a gentler movement",
    ],
    object,
)


@dataclasses.dataclass(frozen=True, eq=False)
class Result:
    """The best real trial of each task. Arrays are NaN past the end of a shorter task.

    Attributes
    ----------
    torques : (B, T, n)
        What the plant was sent. Under compensated gravity they exclude the robot's own weight.
    trajectories : (B, T + 1, n)
        The joint positions that they produced.
    coefficients : (B, K)
        Weights of ``library.sequences(T, dt)``. The sum is the torque, apart from any holding
        torque and any clipping at the limit.
    rmse : (B,)
        In rad, or m for Cartesian tasks; infinite if every trial failed.
    max_error : (B, d)
        The worst moment of each coordinate.
    cost : (B,)
        ``(sum(error**2) + effort * sum(torque**2)) / (T * d)``.
    trials, converged, reason, steps : (B,)
    errors : (B, trials.max())
        The RMSE of each trial in turn; NaN after a task's last.
    reference : (B, T + 1, n) or None
        For a plant with joint feedback, the path that its controller was given.
    """

    torques: Array
    trajectories: Array
    coefficients: Array
    rmse: Array
    max_error: Array
    cost: Array
    trials: Array
    converged: Array
    reason: Array
    steps: Array
    errors: Array
    reference: Array | None
    dt: float
    space: str

    def __len__(self) -> int:
        return len(self.rmse)

    def __repr__(self) -> str:
        unit = "m" if self.space == "cartesian" else "rad"
        return (
            f"<Result: {self.converged.sum()} of {len(self)} solved, median "
            f"{np.median(self.trials):g} trials, median RMSE {np.median(self.rmse):.2g} {unit}>"
        )
