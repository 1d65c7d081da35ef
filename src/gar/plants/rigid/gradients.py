"""The pullback of a recorded rollout."""

from __future__ import annotations

import dataclasses
from typing import TYPE_CHECKING, Any

import numpy as np

from gar import _checks
from gar._checks import Array
from gar.plants.rigid.calls import Call, Feedback, in_chunks

if TYPE_CHECKING:
    from gar._core.dynamics import Model


@dataclasses.dataclass(frozen=True)
class Gradients:
    """The gradient of ``sum(cotangent * positions)`` in each input of a rollout.

    Each has its input's shape, so an input that the batch shared gets the sum over the batch. A
    rollout that diverged has a gradient of NaN.

    Attributes
    ----------
    q0, v0, commands : arrays
        If `v0` was not given, its gradient has the shape of `q0`.
    tip_force, reference : array or None
        None, unless they were given.
    a0 : array or None
        For the starting activations of a `MuscleArm`.
    """

    q0: Array
    v0: Array
    commands: Array
    tip_force: Array | None = None
    reference: Array | None = None
    a0: Array | None = None


@dataclasses.dataclass(frozen=True)
class Pullback:
    """Maps the cotangents of a rollout's outputs to `Gradients`. It may be called many times."""

    model: Model
    call: Call
    outputs: tuple[str, ...]
    shapes: dict[str, tuple[int, ...]]  # of the inputs
    batched: bool
    work: int
    workers: int | None

    def __call__(self, cotangent: Any) -> Gradients:
        call = self.call
        real = call.arrays["positions"].dtype
        given = [cotangent] if len(self.outputs) == 1 else cotangent
        if not isinstance(given, tuple | list) or len(given) != len(self.outputs):
            raise ValueError(f"the cotangent must be a tuple for ({', '.join(self.outputs)})")
        arrays = {}
        for name, value in zip(self.outputs, given, strict=True):
            arrays[name] = _checks.real_array("the cotangent", value, real)
            shape = call.arrays[name].shape[0 if self.batched else 1 :]
            if arrays[name].shape != shape:
                raise ValueError(
                    f"the cotangent of {name} must have shape {shape}, got {arrays[name].shape}"
                )
        for name in self.shapes.keys() - {"reference"}:
            steps = (call.steps,) if name in ("commands", "tip_force") else ()
            arrays[name] = np.empty((call.rows, *steps, self.shapes[name][-1]), real)
        in_chunks(
            lambda first, last: self.model.pull(call, arrays, first, last),
            call.rows,
            self.work,
            self.workers,
        )
        if call.feedback is not None:
            arrays["reference"] = _pull_reference(arrays["commands"], call.feedback, call.dt)
            if "reference" not in self.shapes:  # the controller then holds the start
                arrays["q0"] += arrays["reference"].sum(axis=1)
        diverged = np.isnan(call.arrays["positions"][:, -1, 0])
        for name in self.shapes:
            arrays[name][diverged] = np.nan
        return Gradients(**{name: _summed(arrays[name], self.shapes[name]) for name in self.shapes})


def _pull_reference(commands: Array, feedback: Feedback, dt: float) -> Array:
    """The reference's gradient. It enters beside the commands, through the gains and the delay."""
    (rows, steps, n), (delay, lag) = commands.shape, divmod(feedback.delay, 1)
    later = np.pad(commands[:, int(delay) :], [(0, 0), (0, int(delay) + 1), (0, 0)])
    torque = (1 - lag) * later[:, :-1] + lag * later[:, 1:]
    position, speed = (
        torque * gain[:, None] if gain.shape[1] == n else torque @ gain.reshape(-1, n, n)
        for gain in (feedback.kp, feedback.kd)
    )
    gradient = np.zeros((rows, steps + 1, n), commands.dtype)
    gradient[:, :-1] = position
    gradient[:, 2:] += speed[:, 1:] / (2 * dt)
    gradient[:, :-2] -= speed[:, 1:] / (2 * dt)
    return gradient


def _summed(gradient: Array, shape: tuple[int, ...]) -> Array:
    padded = (1,) * (gradient.ndim - len(shape)) + shape
    axes = tuple(i for i, size in enumerate(padded) if size != gradient.shape[i])
    return (gradient.sum(axis=axes) if axes else gradient).reshape(shape)
