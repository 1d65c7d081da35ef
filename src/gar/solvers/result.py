"""What a search found, and why it stopped."""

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
    SATURATED = enum.auto()
    DRIFT = enum.auto()
    NO_SAFE_START = enum.auto()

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
    Status.OUT_OF_TRIALS: "ran out of trials while still gaining; raise max_trials",
    Status.STALLED: "the error stopped falling above tol: no step that the library offers lowers "
    "it; raise tol, slow the movement, or teach the library with Learner.solve (gar solve --learn)",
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
    Status.NO_RESPONSE: "no {command} within the limits moved {joint}; check that it is switched "
    "on, the limits, the time step and that the commands arrive",
    Status.ABORTED: "trials did not run to the end, as they diverged, strayed or tripped; try a "
    "gentler movement, or a shorter time step",
    Status.SATURATED: "{joint} is saturated: it is at a cap of its own on speed or force, and "
    "pushing harder gains nothing; slow the movement down",
    Status.DRIFT: "the machine drifts from trial to trial by about as much as tol, so these are "
    "the latest good commands; let it warm up, or raise tol",
    Status.NO_SAFE_START: "the machine does not stay near its start for long enough to be probed "
    "safely; give it a controller, or state rest_command",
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
        In `unit`, and weighted; infinite if no trial ran to the end. Of repeated trials it is the
        median one's.
    max_error : (B, d)
        The worst moment of each coordinate, among those that have weight.
    cost : (B,)
        ``(sum(error**2) + effort * sum(command**2)) / (T * d)``.
    trials, steps : (B,)
    tol, tolerances : (B,) and (B, d)
        The tolerance of all outputs together, and that of each.
    status : (B,) of Status
    culprit : (B,)
        The joint that is saturated or did not respond, or -1.
    errors : (B, trials.max())
        The RMSE of each trial in turn: infinite if it did not run to the end, NaN after the last.
    noise_floor : (B,)
        The RMSE that chance alone would leave, or NaN if no trial was repeated.
    reference : (B, T + 1, n) or None
        For a plant with joint feedback, the path that its controller was given.
    total_commands : (B, T, m) or None
        For such a plant, the commands plus what its controller added.
    dt, space, command, unit, joint_names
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
    tolerances: Array
    culprit: Array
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

        @functools.cache
        def sentence(status: Status, j: int) -> str:
            joint = f"joint {self.joint_names[j]!r}" if self.joint_names else f"joint {j}"
            return _REASONS[status].format(command=name, joint=joint if j >= 0 else "every joint")

        return np.array([*map(sentence, self.status, self.culprit.tolist(), strict=False)], object)

    def __len__(self) -> int:
        return len(self.rmse)

    def __repr__(self) -> str:
        error = f"{np.median(self.rmse):.2g} {self.unit}".strip()
        return (
            f"<Result: {self.converged.sum()} of {len(self)} solved, median "
            f"{np.median(self.trials):g} trials, median RMSE {error}>"
        )
