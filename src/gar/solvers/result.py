"""What a search found, and why it stopped."""

from __future__ import annotations

import dataclasses
import enum
import functools
from collections.abc import Callable

import numpy as np

from gar._checks import Array
from gar.trials import as_torques


class Status(enum.StrEnum):
    """Why a task's search ended. Each equals its lower-case name, such as "solved"."""

    RUNNING = enum.auto()
    SOLVED = enum.auto()
    SETTLED = enum.auto()
    OUT_OF_TRIALS = enum.auto()
    STALLED = enum.auto()
    SPARSITY = enum.auto()
    COMMAND_LIMIT = enum.auto()
    MOTION_LIMIT = enum.auto()
    NOISE = enum.auto()
    ROUGH_TARGET = enum.auto()
    UNSTABLE = enum.auto()
    NO_RESPONSE = enum.auto()
    ABORTED = enum.auto()

    @property
    def code(self) -> int:
        """Its number in the solvers' arrays."""
        return _CODES[self]


STATUSES = np.array([None] * len(Status), object)
STATUSES[:] = list(Status)
_CODES = {status: code for code, status in enumerate(Status)}
_REASONS = {
    Status.RUNNING: "still searching",
    Status.SOLVED: "solved",
    Status.SETTLED: "the cost stopped falling with the error above tol; lower effort, or raise tol",
    Status.OUT_OF_TRIALS: "ran out of trials; raise max_trials, or teach the library on this plant",
    Status.STALLED: "no primitive lowers the error further: by this method the library cannot span "
    "the movement; use the newton method, or teach it with Learner.partial_fit (gar solve --learn)",
    Status.SPARSITY: "max_primitives is too few to span this movement to within tol",
    Status.COMMAND_LIMIT: "the movement needs more than the {command} limit allows; slow it down, "
    "or raise the limit",
    Status.MOTION_LIMIT: "the best trial passed a position or velocity limit; keep the movement "
    "further from it",
    Status.NOISE: "repeats of a trial differ by about as much as tol; raise tol above noise_floor",
    Status.ROUGH_TARGET: "the target jumps between two samples, which no machine can follow; mend "
    "it, or read it with smooth=",
    Status.UNSTABLE: "the plant is unstable along this movement, so small errors grow; add joint "
    "feedback or damping, compensate gravity, or shorten the movement",
    Status.NO_RESPONSE: "no {command} within the limits moved every joint; check the limits, the "
    "time step and that the commands arrive",
    Status.ABORTED: "no trial ran to the end, as they diverged, strayed or were aborted; try a "
    "gentler movement, a shorter time step or more trials",
}


@dataclasses.dataclass(frozen=True, eq=False)
class Result:
    """The best real trial of each task. Arrays are NaN past the end of a shorter task.

    Attributes
    ----------
    commands : (B, T, m)
        What the plant was sent. Under compensated gravity they exclude the robot's own weight.
    trajectories : (B, T + 1, n)
        The joint positions that they produced.
    rmse : (B,)
        In `unit`; infinite if no trial ran to the end. Of repeated trials it is the median one's.
    max_error : (B, d)
        The worst moment of each coordinate.
    cost : (B,)
        ``(sum(error**2) + effort * sum(command**2)) / (T * d)``.
    trials, steps, tol : (B,)
    status : (B,) of Status
    errors : (B, trials.max())
        The RMSE of each trial in turn: infinite if it did not run to the end, NaN after the last.
    noise_floor : (B,)
        The RMSE that chance alone would leave, or NaN if no trial was repeated.
    reference : (B, T + 1, n) or None
        For a plant with joint feedback, the path that its controller was given.
    total_commands : (B, T, m) or None
        For such a plant, the commands plus what its controller added.
    joint_names : tuple of str
        Those of the plant or its library, in the order of `trajectories`, if either has any.
    dt, space, command, unit
        `command` is the kind of the commands. `unit` is empty if the plant does not tell it.
    """

    commands: Array
    trajectories: Array
    rmse: Array
    max_error: Array
    cost: Array
    trials: Array
    status: Array
    steps: Array
    tol: Array
    errors: Array
    noise_floor: Array
    reference: Array | None
    total_commands: Array | None
    dt: float
    space: str
    command: str
    unit: str
    joint_names: tuple[str, ...]
    _coefficients: Array | Callable[[Result], Array]

    @property
    def torques(self) -> Array:
        """The commands, where they are torques."""
        return as_torques(self.commands, self.command)

    @functools.cached_property
    def coefficients(self) -> Array:
        """(B, K) weights of ``library.sequences(T, dt)``.

        With `max_primitives` and the paper's methods their sum is the command, apart from any
        holding command and any clipping. Otherwise it is the sum that comes nearest the command.
        """
        return self._coefficients(self) if callable(self._coefficients) else self._coefficients

    @functools.cached_property
    def converged(self) -> Array:
        """(B,): whether each task is solved."""
        return self.status == STATUSES[[Status.SOLVED.code]]

    @functools.cached_property
    def reason(self) -> Array:
        """(B,): each status as a sentence, with a remedy."""
        name = "torque" if self.command == "torque" else "command"
        sentences = {status: text.format(command=name) for status, text in _REASONS.items()}
        return np.array([sentences[status] for status in self.status], object)

    def __len__(self) -> int:
        return len(self.rmse)

    def __repr__(self) -> str:
        error = f"{np.median(self.rmse):.2g} {self.unit}".strip()
        return (
            f"<Result: {self.converged.sum()} of {len(self)} solved, median "
            f"{np.median(self.trials):g} trials, median RMSE {error}>"
        )
