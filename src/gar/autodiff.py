"""Rollouts that JAX and PyTorch can differentiate, in reverse mode and to first order."""

from __future__ import annotations

import functools
import math
from typing import Any

import numpy as np

from gar._extras import require
from gar.plants.rigid.batched import BatchedArm

__all__ = ["jax_rollout", "torch_rollout"]

# The inputs that have gradients, and how many axes each has without the batch's.
_RANKS = {"q0": 1, "commands": 2, "v0": 1, "a0": 1, "tip_force": 2, "reference": 2}


def jax_rollout(arm: Any, q0: Any, commands: Any, dt: float, **options: Any) -> Any:
    """``arm.rollout`` on JAX arrays, under `jax.grad`, `jax.jit` and `jax.vmap`.

    It runs on the host, in the precision of `commands`.

    Parameters
    ----------
    arm : TwoLinkArm, Robot or MuscleArm
    q0, commands, dt, **options
        As for its `rollout`. Gradients reach `q0`, `commands`, `v0`, `a0`, `tip_force` and
        `reference`. The rest must be concrete values, and a noisy arm needs a whole `seed`.
    """
    jax = require("jax", extra="jax")
    jnp = jax.numpy
    given, options = _split(arm, q0, commands, options)
    noisy = bool(np.any(arm.noise))
    if noisy and np.asarray(options.get("seed")).dtype.kind not in "iu":
        raise ValueError("a noisy arm needs a whole seed=, since JAX may repeat or cache the call")
    real = jnp.result_type(jnp.asarray(commands), jnp.float32)
    arrays = {name: jnp.asarray(value, real) for name, value in given.items()}
    if arrays["commands"].ndim < 2:
        raise ValueError(
            f"commands must have shape (..., steps, m), got {arrays['commands'].shape}"
        )
    for name in arrays.keys() & {"tip_force", "reference"}:
        arrays[name] = jnp.atleast_2d(arrays[name])
    leads = [array.shape[: -_RANKS[name]] for name, array in arrays.items()]
    lead = jnp.broadcast_shapes(*leads, (arm.batch_size,) if arm.batch_size else ())
    arrays = {k: jnp.broadcast_to(x, (*lead, *x.shape[-_RANKS[k] :])) for k, x in arrays.items()}
    steps, m = arrays["commands"].shape[-2:]
    widths = [arm.n_joints] * (1 + bool(options.get("velocities")))
    widths += [m] * bool(options.get("activations"))
    shapes = tuple(jax.ShapeDtypeStruct((*lead, steps + 1, width), real) for width in widths)
    # Mapped axes join the batch, unless a rollout's place in it selects its parameters or noise.
    callback = functools.partial(
        jax.pure_callback, vmap_method="sequential" if arm.batch_size or noisy else "broadcast_all"
    )

    def flat(array: Any, rank: int) -> Any:
        return np.asarray(array).reshape(math.prod(array.shape[:-rank]), *array.shape[-rank:])

    def forward(arrays: dict[str, Any]) -> tuple:
        inputs = {name: flat(array, _RANKS[name]) for name, array in arrays.items()}
        results = arm.rollout(inputs.pop("q0"), inputs.pop("commands"), dt, **inputs, **options)
        return tuple(x.reshape(*arrays["q0"].shape[:-1], *x.shape[1:]) for x in _tuple(results))

    def backward(arrays: dict[str, Any], cotangents: tuple) -> dict[str, Any]:
        inputs = {name: flat(array, _RANKS[name]) for name, array in arrays.items()}
        pullback = arm.rollout_vjp(dt=dt, **inputs, **options)[1]
        gradients = pullback(_alone(tuple(flat(cotangent, 2) for cotangent in cotangents)))
        return {name: getattr(gradients, name).reshape(x.shape) for name, x in arrays.items()}

    rollout = jax.custom_vjp(lambda arrays: callback(forward, shapes, arrays))
    rollout.defvjp(
        lambda arrays: (rollout(arrays), arrays),
        lambda arrays, cotangents: (callback(backward, arrays, arrays, cotangents),),
    )
    return _alone(rollout(arrays))


def torch_rollout(arm: Any, q0: Any, commands: Any, dt: float, **options: Any) -> Any:
    """``arm.rollout`` on PyTorch tensors, under autograd.

    It runs on the CPU, in the precision of `commands`, and returns tensors on their device.

    Parameters
    ----------
    arm : TwoLinkArm, Robot or MuscleArm
    q0, commands, dt, **options
        As for its `rollout`. Gradients reach `q0`, `commands`, `v0`, `a0`, `tip_force` and
        `reference`.
    """
    torch = require("torch", extra="torch")
    given, options = _split(arm, q0, commands, options)
    tensors = [
        x if torch.is_tensor(x) else torch.tensor(np.array(x, float)) for x in given.values()
    ]
    return _alone(_torch_function().apply(arm, dt, options, tuple(given), *tensors))


@functools.cache
def _torch_function() -> Any:
    torch = require("torch", extra="torch")

    class Rollout(torch.autograd.Function):  # type: ignore[name-defined]
        @staticmethod
        def forward(ctx: Any, arm: Any, dt: float, options: dict, names: tuple, *given: Any) -> Any:
            inputs = {name: x.numpy(force=True) for name, x in zip(names, given, strict=True)}
            ctx.devices = {name: x.device for name, x in zip(names, given, strict=True)}
            if any(ctx.needs_input_grad):
                results, ctx.pullback = arm.rollout_vjp(dt=dt, **inputs, **options)
            else:
                q0, commands = inputs.pop("q0"), inputs.pop("commands")
                results = arm.rollout(q0, commands, dt, **inputs, **options)
            return tuple(torch.from_numpy(x).to(ctx.devices["commands"]) for x in _tuple(results))

        @staticmethod
        @torch.autograd.function.once_differentiable
        def backward(ctx: Any, *cotangents: Any) -> Any:
            gradients = ctx.pullback(_alone(tuple(x.numpy(force=True) for x in cotangents)))
            each = (torch.from_numpy(getattr(gradients, k)).to(on) for k, on in ctx.devices.items())
            return None, None, None, None, *each

    return Rollout


def _split(arm: Any, q0: Any, commands: Any, options: dict[str, Any]) -> tuple[dict, dict]:
    """The inputs that have gradients, and the other options."""
    if not isinstance(arm, BatchedArm):
        raise TypeError(
            f"gradients need a TwoLinkArm, Robot or MuscleArm, got {type(arm).__name__}"
        )
    given = {name: x for name, x in options.items() if name in _RANKS and x is not None}
    rest = {name: x for name, x in options.items() if name not in _RANKS}
    return {"q0": q0, "commands": commands} | given, rest


def _tuple(results: Any) -> tuple:
    return results if isinstance(results, tuple) else (results,)


def _alone(results: tuple) -> Any:
    return results[0] if len(results) == 1 else results
