"""The inverse model's linear response along a batch of movements."""

from typing import NamedTuple

import numpy as np

from gar import _core, signals
from gar._checks import Array
from gar.models.inverse.model import InverseModel
from gar.settings import SETTINGS

_HUGE = 1e60


class Response(NamedTuple):
    """``mass x'' + damping x' + stiffness x = change of effort``, at a few even nodes."""

    impedance: Array  # (A, S, 3, n, n), at the start of each of S steps
    dt: float

    @classmethod
    def about(
        cls,
        model: InverseModel,
        goal: Array,
        v0: Array,
        dt: float,
        correction: Array | None = None,
        most: int = SETTINGS.batch_nodes,
    ) -> Response:
        (batch, rows, n), nodes = goal.shape, min(goal.shape[1] - 1, most)
        stride = (rows - 1) / nodes
        coarse = signals.resample(signals.smooth(goal, 0.5 * stride), nodes)
        impedance = model.impedance(coarse, v0, dt * stride)
        if correction is not None:
            gains = correction[:, :-1].reshape(batch, 5, n, n).swapaxes(2, 3)[:, None]
            impedance = impedance + gains[:, :, 4:] @ impedance + gains[:, :, 2::-1]
        impedance = np.nan_to_num(impedance, copy=False).clip(-_HUGE, _HUGE)
        # A plant with no mass or no damping is fitted a trace of either sign. The wrong sign would
        # be an instability far quicker than any that a machine could be tried with.
        brief = SETTINGS.quickest_instability * dt * (rows - 1)
        for order, lower, time in (2, 1, brief), (1, 0, brief), (2, 0, brief / 5):
            top, below = (
                np.diagonal(impedance[:, :, k], 0, 2, 3).mean(axis=1) for k in (order, lower)
            )
            spurious = (top * below < 0) & (np.abs(top) < np.abs(below) * time ** (order - lower))
            if spurious.any():
                impedance[:, :, order] *= ~spurious[:, None, :, None] & ~spurious[:, None, None]
        return cls(impedance, dt * stride)

    def respond(self, efforts: Array, feedback: Array | None = None) -> Array:
        """The (A, S, n, K) displacements that (A or 1, T, n, K) efforts cause."""
        batch, nodes, _, n, _ = self.impedance.shape
        flat = signals.resample_held(efforts.reshape(*efforts.shape[:2], -1), nodes)
        inputs = np.broadcast_to(
            flat.reshape(len(flat), nodes, n, -1), (batch, nodes, *efforts.shape[2:])
        )
        impedance = self.impedance
        if feedback is not None:
            impedance = impedance + np.append(feedback, 0 * feedback[:1], axis=0)
        moved = _core.planning.respond(impedance, inputs, self.dt)
        if np.abs(moved[:, -1]).max() < _HUGE:
            return moved
        return np.nan_to_num(moved, nan=_HUGE).clip(-_HUGE, _HUGE)

    def growth(self) -> Array:
        """(A,): the response to a steady push at the end, over that in the middle."""
        n = self.impedance.shape[3]
        moved = signals.rms(self.respond(np.eye(n)[None, None]), (2, 3))
        return moved[:, -1] / (moved[:, moved.shape[1] // 2] + 1e-300)
