"""Validation of users' arguments. Each check returns the converted value."""

import math
import numbers
from typing import Any

import numpy as np

type Array = np.ndarray[Any, np.dtype[Any]]

FLOAT32, FLOAT64 = np.dtype(np.float32), np.dtype(np.float64)
MAX_STEPS = 1_000_000
MAX_VALUES = 2**31
MAX_MAGNITUDE = 1e12


def real_array(name: str, value: Any, dtype: Any = FLOAT64) -> Array:
    """Convert to an aligned floating-point array, without a copy where possible."""
    if type(value) is np.ndarray and value.dtype is dtype and value.flags.aligned:
        return value
    if hasattr(value, "filled") and np.ma.is_masked(value):
        raise ValueError(f"{name} has masked entries; fill them in first")
    try:
        array = np.asarray(value)
        if array.dtype.kind not in "fiubO":
            raise TypeError(f"its type is {array.dtype}")
        size_within_limit(name, array.shape)
        return np.require(array, dtype, "A")
    except (TypeError, ValueError, OverflowError) as error:
        raise ValueError(f"{name} must be an array of real numbers: {error}") from None


def finite(name: str, array: Array) -> Array:
    """Refuse NaN and infinity, naming the first place that holds one."""
    good = np.isfinite(array)
    if not good.all():
        place = tuple(int(i) for i in np.unravel_index(good.argmin(), array.shape))
        where = f" at index {place}" if place else ""
        raise ValueError(f"{name} must be finite, but holds {array[place]} (NaN or inf){where}")
    return array


def finite_array(name: str, value: Any) -> Array:
    """Finite values, small enough that their products stay so."""
    array = real_array(name, value)
    size_within_limit(name, array.shape)
    if array.size and not -MAX_MAGNITUDE <= array.min() <= array.max() <= MAX_MAGNITUDE:
        largest = np.abs(finite(name, array)).max()
        raise ValueError(f"{name} holds {largest:.3g}, past the limit of {MAX_MAGNITUDE:g}")
    return array


def coordinates(name: str, value: Any, width: int) -> Array:
    """An array of any leading shape whose last axis has `width` entries."""
    array = real_array(name, value)
    if array.shape[-1:] != (width,):
        raise ValueError(f"{name} must have shape (..., {width}), got {array.shape}")
    size_within_limit(name, array.shape)
    return array


def broadcast(name: str, array: Array, shape: tuple[int, ...]) -> Array:
    if array.shape == shape:
        return array
    try:
        return np.broadcast_to(array, shape)
    except ValueError:
        raise ValueError(f"{name} must have shape {shape}, got {array.shape}") from None


def per_joint(name: str, value: Any, n_joints: int, *, infinite: bool = False) -> Array:
    """One non-negative number for each joint, from a scalar or a sequence."""
    array = broadcast(name, real_array(name, value), (n_joints,))
    if not (array >= 0).all():
        raise ValueError(f"{name} must not be negative or NaN, got {value}")
    return frozen(array if infinite else finite_array(name, array))


def gains(name: str, value: Any, n_joints: int) -> Array:
    """A (2, n) array of PD gains."""
    if not isinstance(value, tuple | list | np.ndarray) or len(value) != 2:
        raise ValueError(f"{name} must be a pair (kp, kd), got {value!r}")
    return frozen(np.array([per_joint(name, row, n_joints) for row in value]))


def positive(name: str, value: Any, *, zero: bool = False) -> float:
    if type(value) is not float:
        if isinstance(value, np.ndarray) and value.ndim == 0:
            value = value.item()
        if isinstance(value, bool) or not isinstance(value, numbers.Real):
            raise TypeError(f"{name} must be a number, got {value!r}")
    if not (0 < value < math.inf or (zero and value == 0)):
        bound = "at least zero" if zero else "positive"
        raise ValueError(f"{name} must be {bound} and finite, got {value}")
    return float(value)


def time_step(value: Any) -> float:
    dt = positive("dt", value)
    if not 1e-9 <= dt <= 1e6:
        raise ValueError(f"dt must be in seconds, from 1e-9 to 1e6; got {dt:g}")
    return dt


def count(name: str, value: Any, least: int = 1, most: int = MAX_VALUES) -> int:
    if type(value) is not int and (
        isinstance(value, bool) or not isinstance(value, numbers.Integral)
    ):
        raise TypeError(f"{name} must be a whole number, got {value!r}")
    if not least <= int(value) <= most:
        raise ValueError(f"{name} must be at least {least} and at most {most}, got {value}")
    return int(value)


def choice(name: str, value: Any, options: Any) -> str:
    if not isinstance(value, str) or value not in options:
        raise ValueError(f"{name} must be one of {', '.join(map(repr, options))}; got {value!r}")
    return value


def size_within_limit(name: str, shape: tuple[int, ...]) -> None:
    """Refuse an array past the stated limit before it is allocated."""
    if math.prod(shape) > MAX_VALUES:
        raise ValueError(
            f"{name} of shape {shape} is past the limit of {MAX_VALUES} values; split the batch"
        )


def frozen(array: Array) -> Array:
    """A private read-only copy, so that nothing derived from it goes stale."""
    copy = np.array(array, order="C")
    copy.flags.writeable = False
    return copy
