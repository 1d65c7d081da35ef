"""A plant from a function that runs one rollout."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import numpy as np

from gar import _checks
from gar._checks import Array
from gar.limits import Limits
from gar.plants.description import COMMANDS, keywords, takes

if TYPE_CHECKING:
    from numpy.typing import ArrayLike


class FunctionPlant:
    """Adapts ``function(q0, commands, dt)``, which runs one rollout, to batches.

    Parameters
    ----------
    function : callable
        It gets an (n,) start and (T, m) commands. It returns (T + 1, n) positions with the start
        as row 0, or the (T, n) positions after each step. It needs a `v0` keyword only for moving
        starts, and is never called from two threads at once.
    command : "torque", "position", "velocity" or "signal"
    limits : Limits, optional
        Command limits with a value for each command also tell how many there are.
    torque_limit : float or (n,) array, optional
        The short form of symmetric command limits.
    rest_command : (m,) array or callable, optional
        The command that the plant is being sent while it waits at `q0`, or a function of `q0`.
    feedback : (kp, kd), optional
        The gains of the plant's own controller, if they are known. A function with a `reference`
        keyword has such a controller, and is given the (T + 1, n) path for it to follow.
    simulated : bool
        Whether it cannot break, so that trials may be whole and bold.
    repeatable : bool
        Whether it has no noise, so that no trial need be repeated.

    Examples
    --------
    >>> def slide(q0, torques, dt):
    ...     return q0 + dt**2 * torques.cumsum(0).cumsum(0)
    >>> FunctionPlant(slide).rollout(np.zeros((3, 1)), np.ones((3, 50, 1)), 0.01).shape
    (3, 51, 1)
    """

    def __init__(
        self,
        function: Callable[..., Any],
        *,
        command: str = "torque",
        limits: Limits | None = None,
        torque_limit: ArrayLike | None = None,
        rest_command: ArrayLike | Callable[[Array], ArrayLike] | None = None,
        feedback: tuple[ArrayLike, ArrayLike] | None = None,
        simulated: bool = False,
        repeatable: bool = False,
    ) -> None:
        if not callable(function):
            raise TypeError(f"function must be callable, got {type(function).__name__}")
        self.function, self.command = function, _checks.choice("command", command, COMMANDS)
        self.limits, self.torque_limit = Limits.given(limits, torque_limit), torque_limit
        if self.limits.position is not None:
            self.joint_limits = self.limits.position
        if self.limits.velocity is not None:
            self.velocity_limit = self.limits.velocity
        self.rest_command, self.simulated, self.repeatable = rest_command, simulated, repeatable
        if feedback is not None and not takes(function, "reference"):
            raise TypeError("feedback= needs a reference= keyword on the plant's function")
        self.feedback: Any = feedback
        # A plant's own `rollout` may take a reference, and that plant yet state no controller.
        stated = getattr(getattr(function, "__self__", None), "feedback", True)
        if feedback is None and stated is not None and "reference" in keywords(function):
            self.feedback = True  # of unknown gains
        self._logs_after_steps = False

    def rollout(
        self,
        q0: ArrayLike,
        commands: ArrayLike,
        dt: float,
        *,
        v0: ArrayLike | None = None,
        reference: ArrayLike | None = None,
    ) -> Array:
        """(B, T + 1, n) positions, or (T + 1, n) if no input is a batch.

        Parameters
        ----------
        q0 : (B, n) array
            The starting positions.
        commands : (B, T, m) array
        dt : float
            The time for which each command is held (s).
        v0 : (B, n) array, optional
            The starting velocities. The default is rest.
        reference : (B, T + 1, n) array, optional
            The path for the plant's own controller. The default is to stay at `q0`.
        """
        starts, sent = (
            np.atleast_1d(_checks.finite_array("q0", q0)),
            _checks.real_array("commands", commands),
        )
        dt = _checks.positive("dt", dt)
        if starts.ndim > 2 or sent.ndim not in (2, 3) or not sent.size:
            raise ValueError(
                "q0 must have shape (batch, joints) and commands (batch, steps, commands), or both "
                f"without the batch; got {starts.shape} and {sent.shape}"
            )
        if v0 is not None and not takes(self.function, "v0"):
            raise TypeError("a moving start needs a v0= keyword on the plant's function")
        batched, n, steps = starts.ndim == 2 or sent.ndim == 3, starts.shape[-1], sent.shape[-2]
        batch = max(len(np.atleast_2d(starts)), len(sent) if sent.ndim == 3 else 1)
        starts = _checks.broadcast("q0", starts, (batch, n))
        sent = _checks.broadcast(
            "commands", _checks.finite("commands", sent), (batch, *sent.shape[-2:])
        )
        q = np.empty((batch, steps + 1, n))
        q[:, 0] = starts
        if reference is None and self.feedback is not None:
            reference = starts[:, None]
        extras = {
            name: _checks.broadcast(name, _checks.finite_array(name, value), shape)
            for name, value, shape in (("v0", v0, (batch, n)), ("reference", reference, q.shape))
            if value is not None
        }
        for b in range(batch):
            options = {name: values[b].copy() for name, values in extras.items()}
            returned = self.function(starts[b].copy(), sent[b].copy(), dt, **options)
            path = _checks.real_array("what the function returned", returned)
            if path.shape not in ((steps, n), (steps + 1, n)):
                raise ValueError(
                    f"the function must return shape {(steps + 1, n)} or {(steps, n)}, "
                    f"got {path.shape}"
                )
            if len(path) == steps:
                self._require_logs_after_steps(path, starts[b], sent[b])
            q[b, -len(path) :] = path
        return q if batched else q[0]

    def _require_logs_after_steps(self, path: Array, q0: Array, commands: Array) -> None:
        """T rows that begin exactly at the start may be those before each step, and not after."""
        self._logs_after_steps |= bool((path[0] != q0).any())
        pushed = (commands[0] != (q0 if self.command == "position" else 0)).any()
        if not self._logs_after_steps and pushed and len(path) > 1 and (path[1] != q0).any():
            raise ValueError(
                f"the function returned {len(path)} rows of which the first is the start, so it "
                "seems to log before each step; return the position after the last step too, "
                f"{len(path) + 1} rows in all"
            )
