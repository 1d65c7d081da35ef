"""The pullback of a recorded rollout."""

from __future__ import annotations

import dataclasses
from typing import TYPE_CHECKING, Any

import numpy as np

from gar import _checks
from gar._checks import Array
from gar.plants.rigid.calls import Call, in_chunks

if TYPE_CHECKING:
    from gar.plants.rigid.batched import BatchedArm


@dataclasses.dataclass(frozen=True)
class Gradients:
    """The gradient of ``sum(cotangent * positions)`` in each input of a rollout.

    Each has its input's shape, so an input that the batch shared gets the sum over the batch. A
    rollout that diverged has a gradient of NaN.

    Attributes
    ----------
    q0, v0, commands : arrays
        If `v0` was not given, its gradient has the shape of `q0`.
    tip_force, reference, gains, nominal : array or None
        None, unless they were given.
    a0 : array or None
        For the starting activations of a `MuscleArm`.
    parameters : dict of arrays
        For the arm's parameters that were asked for, each shaped as its attribute is.
    """

    q0: Array
    v0: Array
    commands: Array
    tip_force: Array | None = None
    reference: Array | None = None
    a0: Array | None = None
    gains: Array | None = None
    nominal: Array | None = None
    parameters: dict[str, Array] = dataclasses.field(default_factory=dict)


@dataclasses.dataclass(frozen=True)
class Pullback:
    """Maps the cotangents of a rollout's outputs to `Gradients`. It may be called many times."""

    arm: BatchedArm
    call: Call
    outputs: tuple[str, ...]
    shapes: dict[str, tuple[int, ...]]  # of the inputs, as they were given
    parameters: tuple[str, ...]
    batched: bool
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
        arm, tails = self.arm, self.arm._shape.of_inputs(call.steps)
        model = arm._model(real)
        wanted = {name: np.empty((call.rows, *tails[name]), real) for name in self.shapes}
        if self.parameters:
            wanted["parameters"] = np.empty((call.rows, model.parameter_count), real)
        terms = arm._terms_of(self.parameters)
        in_chunks(
            lambda first, last: model.pull(call, arrays | wanted, terms, first, last),
            call.rows,
            3 * call.steps * arm._work(model, call.dt),
            self.workers,
        )
        diverged = np.isnan(call.arrays["positions"][:, -1, 0])
        for gradient in wanted.values():
            gradient[diverged] = np.nan
        found = {name: _as_given(name, wanted[name], shape) for name, shape in self.shapes.items()}
        return Gradients(**found, parameters=self._in_parameters(wanted.get("parameters")))

    def _in_parameters(self, table: Array | None) -> dict[str, Array]:
        if table is None:
            return {}
        arm, real = self.arm, table.dtype
        if not arm.batch_size:
            table = table.sum(axis=0, keepdims=True)
        columns = arm._model(real).columns
        found = arm._pull_parameters(
            {name: table[:, at] for name, at in columns.items() if name != "feedback"}
        )
        return {
            name: _summed(found[name], np.shape(getattr(arm, name))).astype(real)
            for name in self.parameters
        }


def _as_given(name: str, gradient: Array, shape: tuple[int, ...]) -> Array:
    if name == "gains":
        gradient = gradient.reshape(*gradient.shape[:2], *shape[-2:])
    elif name == "nominal" and shape[-2:-1] == (gradient.shape[1] + 1,):
        gradient = np.pad(gradient, [(0, 0), (0, 1), (0, 0)])
    return _summed(gradient, shape)


def _summed(gradient: Array, shape: tuple[int, ...]) -> Array:
    padded = (1,) * (gradient.ndim - len(shape)) + shape
    axes = tuple(i for i, size in enumerate(padded) if size != gradient.shape[i])
    return (gradient.sum(axis=axes) if axes else gradient).reshape(shape)
