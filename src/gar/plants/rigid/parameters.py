"""Checks of arms' parameters, each of which may have a leading axis of rollouts."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from gar import _checks
from gar._checks import Array


def parameter(name: str, value: Any, shape: tuple[int, ...], *, signed: bool = False) -> Array:
    """A read-only array of this `shape`, or of (B, *shape) if each rollout has its own."""
    array = _checks.finite_array(name, value)
    rollouts = array.shape[:1] if array.ndim > len(shape) else ()
    try:
        array = np.broadcast_to(array, (*rollouts, *shape))
    except ValueError:
        array = np.empty(0)
    if not array.size:
        each = ", ".join(map(str, ("rollouts", *shape)))
        hint = "; one number for each rollout is (rollouts, 1)" if len(shape) == 1 else ""
        raise ValueError(f"{name} must have shape {shape} or ({each}), got {np.shape(value)}{hint}")
    if not signed and array.min() < 0:
        raise ValueError(f"{name} must not be negative, but holds {array.min():g}")
    return _checks.frozen(array[0] if rollouts == (1,) else array)


def is_matrix(value: Array, n: int) -> bool:
    """Whether joint gains are full matrices. An (n, n) array is one, and not n rollouts' gains."""
    return value.ndim > 2 or value.shape == (n, n)


def matrix(name: str, value: Any, n: int, *, signed: bool = False) -> Array:
    """An (n, n) or (B, n, n) array, from itself or from its diagonal."""
    array = _checks.finite_array(name, value)
    if not is_matrix(array, n):
        return _checks.frozen(parameter(name, array, (n,), signed=signed)[..., None] * np.eye(n))
    if array.shape[-2:] != (n, n):
        raise ValueError(
            f"{name} must have shape ({n}, {n}) or (rollouts, {n}, {n}), got {array.shape}"
        )
    array = parameter(name, array, (n, n), signed=True)
    parameter(f"the diagonal of {name}", array.diagonal(0, -2, -1), (n,), signed=signed)
    return array


def gains(name: str, value: Any, n: int) -> Array:
    """(R, 2, n) or (R, 2, n * n) gains from a pair (kp, kd), where R is 1 if they are shared."""
    if (
        not isinstance(value, tuple | list | np.ndarray)
        or not np.iterable(value)
        or len(value) != 2
    ):
        raise ValueError(f"{name} must be a pair (kp, kd), got {value!r}")
    pair = [_checks.finite_array(name, part) for part in value]
    if any(is_matrix(part, n) for part in pair):
        pair = [matrix(name, part, n).reshape(-1, n * n) for part in pair]
    else:
        pair = [parameter(name, part, (n,)).reshape(-1, n) for part in pair]
    batch_size({"kp": len(pair[0]), "kd": len(pair[1])})
    return _checks.frozen(np.stack(np.broadcast_arrays(*pair), axis=1))


def joint_range(name: str, value: Any, n: int) -> Array:
    """A (2, n) array of lower and upper limits, which may be infinite."""
    limits = _checks.real_array(name, value)
    if limits.shape not in ((2,), (2, n)) or not np.all(limits[0] < limits[1]):
        raise ValueError(
            f"{name} must be True, False, or (lower, upper) of shape (2, {n}) with each lower "
            f"limit below its upper; got {value!r}"
        )
    return _checks.frozen(np.broadcast_to(limits.reshape(2, -1), (2, n)))


def activations(name: str, levels: Array) -> Array:
    outside = np.abs(levels - 0.5) > 0.5 + 1e-4  # room for rounding, and for finite differences
    if outside.any():
        raise ValueError(f"{name} must lie between 0 and 1, but holds {levels[outside][0]:g}")
    return levels


def spatial_columns(value: Array) -> Array:
    """The (R, 3, 3) columns of a matrix that acts on a tip, as the kernel has them."""
    spare = (0, 3 - value.shape[-1])
    return np.pad(by_rollout(value, 2).swapaxes(1, 2), [(0, 0), spare, spare])


def by_rollout(value: Array | float, rank: int) -> Array:
    """A parameter of this many axes when shared, with a leading axis of 1 or B."""
    array = np.asarray(value)
    return array[None] if array.ndim == rank else array


def batch_size(sizes: Mapping[str, int]) -> int:
    """The one size, other than 1, that the named things have."""
    distinct = set(sizes.values()) - {1}
    if len(distinct) > 1:
        found = ", ".join(f"{name} has {size}" for name, size in sizes.items() if size != 1)
        raise ValueError(f"batch sizes differ: {found}")
    return distinct.pop() if distinct else 1
