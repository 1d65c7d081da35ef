"""The kernel as a custom call of XLA, with its pullback."""

import functools
from typing import Any

import numpy as np

from gar import _core
from gar._extras import require
from gar.autodiff._calls import RECORD, Framework, Names, counters, program, pullback_names
from gar.plants.rigid.stepping import SteppingArm

jax = require("jax", extra="jax")
jnp = jax.numpy

jax.ffi.register_ffi_target("gar_float32", _core.dynamics32.xla_handler, platform="cpu")
jax.ffi.register_ffi_target("gar_float64", _core.dynamics64.xla_handler, platform="cpu")


def _call(
    arm: SteppingArm, dt: float, arrays: dict[str, Any], outputs: Names, workers: Any
) -> dict[str, Any]:
    real, shapes = arrays["q0"].dtype, tuple(x.shape for x in arrays.values())
    made = program(arm, real == jnp.float32, dt, tuple(arrays), shapes, outputs, workers)
    kinds = [jax.ShapeDtypeStruct(shape, real) for shape in made.shapes]
    call = jax.ffi.ffi_call(f"gar_{real.name}", kinds, vmap_method="broadcast_all")
    return dict(zip(outputs, call(*arrays.values(), program=made.code), strict=True))


@functools.lru_cache(maxsize=32)
def _function(
    arm: SteppingArm, dt: float, inputs: Names, wanted: Names, record: Names, workers: Any
) -> Any:
    @jax.custom_vjp
    def run(*arrays: Any) -> tuple:
        named = dict(zip(inputs, arrays, strict=True))
        return tuple(_call(arm, dt, named, wanted, workers).values())

    def forward(*primals: Any) -> tuple:
        arrays = {name: x.value for name, x in zip(inputs, primals, strict=True)}
        results = _call(arm, dt, arrays, record, workers)
        kept = arrays | {name: x for name, x in results.items() if name in RECORD}
        # Which inputs vary is kept in the residuals' structure, where it stays concrete.
        varying = [() if x.perturbed else None for x in primals]
        return tuple(results[name] for name in wanted), (kept, varying)

    def backward(residuals: tuple, cotangents: tuple) -> tuple:
        kept, varying = residuals
        given = [not isinstance(x, jax.custom_derivatives.SymbolicZero) for x in cotangents]
        bars, needed = pullback_names(inputs, wanted, given, [x is not None for x in varying])
        arrays = kept | {name: cotangents[wanted.index(name[:-4])] for name in bars}
        found = _call(arm, dt, arrays, needed, workers) if needed else {}
        return tuple(found.get(name + "_bar") for name in inputs)

    run.defvjp(forward, backward, symbolic_zeros=True)
    return run


def _run(
    arm: SteppingArm, dt: float, arrays: dict[str, Any], wanted: Names, record: Names, workers: Any
) -> Any:
    return _function(arm, dt, tuple(arrays), wanted, record, workers)(*arrays.values())


def _leading(value: Any) -> Any:
    array = jnp.asarray(value)
    return array.astype(jnp.result_type(array.dtype, jnp.float32))


def _counters(seed: Any, lead: tuple[int, ...]) -> Any:
    if np.asarray(seed).dtype.kind not in "iu":
        raise ValueError("a noisy arm needs a whole seed=, since JAX may repeat or cache the call")
    return counters(seed, lead)


JAX = Framework(
    _leading, lambda x, like: jnp.asarray(x, like.dtype), jnp.broadcast_to, _run, _counters
)
