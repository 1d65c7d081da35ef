"""The kernel as the PyTorch operator gar::run, with its pullback."""

import functools
import inspect
from typing import Any

import numpy as np

from gar import _parallel
from gar._extras import require
from gar.autodiff._calls import (
    RECORD,
    Framework,
    Names,
    Program,
    counters,
    output_shapes,
    program,
    pullback_names,
)
from gar.plants.rigid.batched import ARMS
from gar.plants.rigid.stepping import SteppingArm

torch = require("torch", extra="torch")

_LIBRARY = torch.library.Library("gar", "DEF")
_LIBRARY.define(
    "run(Tensor[] arrays, str arm, float dt, str inputs, str outputs, int workers) -> Tensor[]"
)
_OPERATOR = torch.ops.gar.run.default


@functools.lru_cache(maxsize=32)
def _program(
    arm: str, real: Any, dt: float, inputs: str, shapes: tuple, outputs: str, workers: int
) -> Program:
    names = tuple(inputs.split()), tuple(outputs.split())
    return program(
        ARMS[arm], real is torch.float32, dt, names[0], shapes, names[1], workers or None
    )


def _compute(arrays: list, arm: str, dt: float, inputs: str, outputs: str, workers: int) -> list:
    real, device = arrays[0].dtype, arrays[0].device
    made = _program(arm, real, dt, inputs, tuple([x.shape for x in arrays]), outputs, workers)
    results = [torch.empty(shape, dtype=real, device="cpu") for shape in made.shapes]
    buffers = [
        (x if x.is_cpu and x.dtype is real else x.to("cpu", real)).contiguous() for x in arrays
    ] + results
    addresses, sizes = [x.data_ptr() for x in buffers], [x.numel() for x in buffers]
    if made.threads <= 1:
        made.kernel.run(made.code, addresses, sizes, 0, 1)
    else:
        parts = made.threads
        _parallel.for_each(
            lambda part: made.kernel.run(made.code, addresses, sizes, part, parts),
            range(parts),
            parts,
        )
    return results if device.type == "cpu" else [x.to(device) for x in results]


def _shapes(arrays: list, arm: str, dt: float, inputs: str, outputs: str, workers: int) -> list:
    given = {name: tuple(x.shape) for name, x in zip(inputs.split(), arrays, strict=True)}
    shapes = output_shapes(ARMS[arm], given, tuple(outputs.split()))
    return [arrays[0].new_empty(shape) for shape in shapes]


def _mapped(info: Any, axes: tuple, arrays: list, *settings: Any) -> tuple:
    """A mapped axis joins the batch."""
    moved = [
        x.expand(info.batch_size, *x.shape) if axis is None else x.movedim(axis, 0)
        for x, axis in zip(arrays, axes[0], strict=True)
    ]
    results = _OPERATOR(moved, *settings)
    return results, [0] * len(results)


_LIBRARY.impl("run", _compute, "CompositeExplicitAutograd")
torch.library.register_fake("gar::run", _shapes, lib=_LIBRARY)
torch.library.register_vmap("gar::run", _mapped, lib=_LIBRARY)


class _Settings:
    """One argument of a Function, which PyTorch does not look into."""

    def __init__(
        self, arm: SteppingArm, dt: float, inputs: Names, outputs: Names, workers: int | None
    ) -> None:
        self.arm, self.dt, self.workers = arm, dt, workers or 0
        self.inputs, self.outputs = inputs, outputs

    def run(self, arrays: tuple) -> tuple:
        names = " ".join(self.inputs), " ".join(self.outputs)
        return tuple(_OPERATOR(list(arrays), self.arm._key, self.dt, *names, self.workers))


# An operator's own derivative would not work under torch.func, and would be zero in forward mode.
class _Call(torch.autograd.Function):  # type: ignore[name-defined]
    generate_vmap_rule = True

    @staticmethod
    def forward(call: _Settings, *arrays: Any) -> tuple:
        return call.run(arrays)


# Each `apply` asks for this, and working it out takes longer than a small step does.
_Call.forward.__signature__ = inspect.signature(_Call.forward)  # type: ignore[attr-defined]


class _Forward(_Call):
    @staticmethod
    def setup_context(ctx: Any, given: tuple, results: tuple) -> None:
        ctx.call = call = given[0]
        kept = [x for name, x in zip(call.outputs, results, strict=True) if name in RECORD]
        ctx.save_for_backward(*given[1:], *kept)
        ctx.set_materialize_grads(False)

    @staticmethod
    def backward(ctx: Any, *cotangents: Any) -> tuple:
        call, given = ctx.call, [x is not None for x in cotangents]
        bars, needed = pullback_names(call.inputs, call.outputs, given, ctx.needs_input_grad[1:])
        if not needed:
            return (None,) * (1 + len(call.inputs))
        names = (*call.inputs, *[name for name in call.outputs if name in RECORD], *bars)
        arrays = (*ctx.saved_tensors, *[cotangents[call.outputs.index(x[:-4])] for x in bars])
        pull = _Settings(call.arm, call.dt, names, needed, call.workers)
        watched = torch.is_grad_enabled() or any(map(_has_tangent, arrays))
        results = _Backward.apply(pull, *arrays) if watched else pull.run(arrays)
        found = dict(zip(needed, results, strict=True))
        return None, *[found.get(name + "_bar") for name in call.inputs]


def _has_tangent(array: Any) -> bool:
    return torch.autograd.forward_ad.unpack_dual(array).tangent is not None


class _Backward(_Call):
    """The pullback, where something might differentiate it."""

    @staticmethod
    def setup_context(ctx: Any, given: tuple, results: tuple) -> None:
        pass

    @staticmethod
    def backward(ctx: Any, *cotangents: Any) -> tuple:
        raise NotImplementedError(
            "gar's arms have first derivatives in reverse mode only: no jvp, hvp or hessian. For "
            "a step's Jacobians, use torch.func.jacrev or arm.linearise"
        )


@torch.compiler.allow_in_graph
def _apply(arm: str, dt: float, inputs: Names, outputs: Names, workers: Any, *arrays: Any) -> tuple:
    return _Forward.apply(_Settings(ARMS[arm], dt, inputs, outputs, workers), *arrays)


def _run(
    arm: SteppingArm, dt: float, arrays: dict[str, Any], wanted: Names, record: Names, workers: Any
) -> Any:
    results = _apply(arm._key, dt, tuple(arrays), record, workers, *arrays.values())
    return [results[record.index(name)] for name in wanted]


def _leading(value: Any) -> Any:
    array = value if isinstance(value, torch.Tensor) else torch.from_numpy(np.array(value))
    return array if array.dtype in (torch.float32, torch.float64) else array.double()


def _like(value: Any, like: Any) -> Any:
    if (
        isinstance(value, torch.Tensor)
        and value.dtype == like.dtype
        and value.device == like.device
    ):
        return value
    return _leading(value).to(like.device, like.dtype)


TORCH = Framework(_leading, _like, torch.broadcast_to, _run, torch.compiler.disable(counters))
