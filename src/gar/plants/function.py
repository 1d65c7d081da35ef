"""A plant from a function that runs one rollout."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import numpy as np

from gar import _checks
from gar._checks import Array
from gar.plants.protocol import checked_rollout_arguments, keywords

if TYPE_CHECKING:
    from numpy.typing import ArrayLike


class FunctionPlant:
    """Adapts ``function(q0, torques, dt)``, which runs one rollout, to batches.

    The function gets an (n,) start and (T, n) torques. It returns (T + 1, n) positions with the
    start as row 0, or the (T, n) positions after each step. It needs a `v0` keyword only for
    moving starts, and is never called from two threads at once.

    Examples
    --------
    >>> def slide(q0, torques, dt):
    ...     return q0 + dt**2 * torques.cumsum(0).cumsum(0)
    >>> FunctionPlant(slide).rollout(np.zeros((3, 1)), np.ones((3, 50, 1)), 0.01).shape
    (3, 51, 1)
    """

    def __init__(
        self, function: Callable[..., Any], *, torque_limit: ArrayLike | None = None
    ) -> None:
        if not callable(function):
            raise TypeError(f"function must be callable, got {type(function).__name__}")
        self.function = function
        self.torque_limit = torque_limit

    def rollout(
        self, q0: ArrayLike, torques: ArrayLike, dt: float, *, v0: ArrayLike | None = None
    ) -> Array:
        """(B, T + 1, n) positions, or (T + 1, n) if no input is a batch."""
        q0, torques, dt, v0, batched = checked_rollout_arguments(None, q0, torques, dt, v0)
        if v0 is not None and not keywords(self.function) & {"v0", "**"}:
            raise TypeError("a moving start needs a v0= keyword on the plant's function")
        batch, steps, n = torques.shape
        q = np.empty((batch, steps + 1, n))
        q[:, 0] = q0
        for b in range(batch):
            options = {} if v0 is None else {"v0": v0[b].copy()}
            returned = self.function(q0[b].copy(), torques[b].copy(), dt, **options)
            path = _checks.real_array("what the function returned", returned)
            if path.shape not in ((steps, n), (steps + 1, n)):
                raise ValueError(
                    f"the function must return shape {(steps + 1, n)} or {(steps, n)}, "
                    f"got {path.shape}"
                )
            q[b, -len(path) :] = path
        return q if batched else q[0]
