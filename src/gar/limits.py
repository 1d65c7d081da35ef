"""What a machine may be sent, and where it may go."""

from __future__ import annotations

import dataclasses
import functools
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from gar import _checks, _core
from gar._checks import Array
from gar.errors import TargetError

if TYPE_CHECKING:
    from numpy.typing import ArrayLike

_ROUNDING = 1e-9  # the share by which a target may pass a limit


@dataclasses.dataclass(frozen=True, eq=False)
class Limits:
    """Bounds on every trial. Each is a number or one for each coordinate, and may be infinite.

    Parameters
    ----------
    command : (low, high), optional
        Of each command. Under joint feedback they also bind the total that the controller makes.
    command_rate : float or (m,) array, optional
        The most that a command may change in a second.
    position : (low, high), optional
        Of each joint. They also bind position commands.
    velocity : float or (n,) array, optional
        The greatest speed of each joint. It also binds velocity commands.
    stray : float or (n,) array, optional
        How far a trial may leave the box around its wanted path. The default is the size of the
        movement, and at least 20 times the tolerance. Setpoints keep within it too.
    command_acceleration : float or (m,) array, optional
        The greatest second difference of a command, over ``dt**2``.

    Examples
    --------
    >>> Limits(command=(0, 6e5), command_rate=2e6).command
    (0, 600000.0)
    """

    command: tuple[ArrayLike, ArrayLike] | Array | None = None
    command_rate: ArrayLike | None = None
    position: tuple[ArrayLike, ArrayLike] | Array | None = None
    velocity: ArrayLike | None = None
    stray: ArrayLike | None = None
    command_acceleration: ArrayLike | None = None

    def __post_init__(self) -> None:
        for name, value in self.stated().items():
            _checked(name, value)

    @classmethod
    def given(cls, limits: Limits | None, torque_limit: ArrayLike | None) -> Limits:
        """The limits that a `limits=` and a `torque_limit=` argument amount to."""
        if limits is not None and not isinstance(limits, Limits):
            raise TypeError(f"limits must be a gar.Limits, got {type(limits).__name__}")
        if torque_limit is None:
            return limits or NO_LIMITS
        if limits is not None and limits.command is not None:
            raise ValueError("give torque_limit or limits with command=, not both")
        most = _checks.real_array("torque_limit", torque_limit)
        if not (most >= 0).all():
            raise ValueError(f"torque_limit must not be negative or NaN, got {torque_limit}")
        return dataclasses.replace(limits or NO_LIMITS, command=(-most, most))

    def stated(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if value is not None}

    def over(self, others: Limits) -> Limits:
        """These limits, and those of `others` wherever these state none."""
        return Limits(**others.stated() | self.stated()) if self.stated() else others

    def command_count(self) -> int:
        """The number of commands, if the limits list one for each; otherwise zero."""
        sizes = [_checked(k, x).shape[-1] for k, x in self.stated().items() if "command" in k]
        return max([size for size in sizes if size > 1], default=0)


NO_LIMITS = Limits()


def _checked(name: str, value: Any) -> Array:
    """A (2, k) pair of bounds, or (k,) sizes."""
    if name not in ("command", "position"):
        sizes = np.atleast_1d(_checks.real_array(f"the {name} limit", value))
        if sizes.ndim > 1 or not (sizes > 0).all():
            raise ValueError(f"the {name} limit must be positive, got {value}")
        return sizes
    if not isinstance(value, tuple | list | np.ndarray) or np.isscalar(value) or len(value) != 2:
        raise ValueError(f"the {name} limits must be a pair (low, high), got {value!r}")
    sides = [np.atleast_1d(_checks.real_array(f"the {name} limits", side)) for side in value]
    try:
        pair = np.array(np.broadcast_arrays(*sides))
    except ValueError:
        raise ValueError(f"the low and high {name} limits differ in length: {value}") from None
    if pair.ndim > 2 or not (pair[0] <= pair[1]).all():
        raise ValueError(f"the {name} limits must be (low, high) with low <= high, got {value}")
    return pair


@dataclasses.dataclass(frozen=True, eq=False)
class Bounds:
    """`Limits` as full arrays: infinite where none is stated, and NaN for the default stray."""

    command: Array
    command_rate: Array
    position: Array
    velocity: Array
    stray: Array
    command_acceleration: Array

    @classmethod
    def of(cls, limits: Limits, command: str, n: int, m: int) -> Bounds:
        def full(name: str, size: int, default: Any) -> Array:
            value = getattr(limits, name)
            array = np.asarray(default) if value is None else _checked(name, value)
            if array.shape[-1] not in (1, size):
                raise ValueError(
                    f"the {name} limits must list {size} values, got {array.shape[-1]}"
                )
            return np.repeat(array, size // array.shape[-1], axis=-1)

        free = [[-np.inf], [np.inf]]
        commands, position = full("command", m, free), full("position", n, free)
        velocity = full("velocity", n, [np.inf])
        if command in ("position", "velocity"):
            low, high = position if command == "position" else (-velocity, velocity)
            commands = np.clip(commands, low, high)
        if (commands[0] == commands[1]).all():
            raise ValueError("the command limits leave no room: every low equals its high")
        rate, stray = full("command_rate", m, [np.inf]), full("stray", n, [np.nan])
        bend = full("command_acceleration", m, [np.inf])
        return cls(commands, rate, position, velocity, stray, bend)

    @classmethod
    def free(cls, n: int, m: int) -> Bounds:
        return cls.of(NO_LIMITS, "signal", n, m)

    @functools.cached_property
    def binds_commands(self) -> bool:
        return bool(np.isfinite(self.command).any() or self.binds_changes)

    @functools.cached_property
    def binds_changes(self) -> bool:
        return bool(np.isfinite([self.command_rate, self.command_acceleration]).any())

    @functools.cached_property
    def binds_motion(self) -> bool:
        return bool(np.isfinite(self.position).any() or np.isfinite(self.velocity).any())

    def enforce(self, commands: Array, dt: float, before: Array) -> None:
        """Make (B, T, m) commands finite and within the limits, in place.

        Every command of every trial passes through here. `before` holds the (B, 2, m) two commands
        before the trial's first, or NaN where they are not known.
        """
        # The margin keeps a rate that is worked out from the commands from rounding past the limit.
        dt *= 1 - 1e-7
        changes = self.command_rate * dt, self.command_acceleration * dt**2
        slope = before[:, 1] - before[:, 0]
        _core.filters.limit(commands, self.command, *changes, before[:, 1], slope)

    def exceeded(self, commands: Array, dt: float, before: Array) -> Array:
        """(B,): whether `enforce` would change each task's commands."""
        allowed = commands.copy()
        self.enforce(allowed, dt, before)
        return (allowed != commands).reshape(len(commands), -1).any(axis=1)

    def require_feasible(
        self, paths: Array, dt: float, tasks: Array, names: Sequence[str] = ()
    ) -> None:
        """Refuse (B, T + 1, n) paths, of the tasks numbered `tasks`, that pass a limit."""
        if not self.binds_motion:
            return
        speeds = np.abs(np.diff(paths, axis=1)) / dt
        for limit, values, (low, high) in (
            ("position", paths, self.position),
            ("velocity", speeds, (-self.velocity, self.velocity)),
        ):
            past = (values < low - _ROUNDING * np.abs(low)) | (
                values > high + _ROUNDING * np.abs(high)
            )
            if past.any():
                task, row, joint = (int(i) for i in np.unravel_index(past.argmax(), past.shape))
                worst = values[
                    task, np.abs(values - values.clip(low, high))[task, :, joint].argmax()
                ]
                remedy = "slow it down" if limit == "velocity" else "move it, or check its unit"
                raise TargetError(
                    f"task {tasks[task]} takes joint {names[joint] if names else joint!r} past its "
                    f"{limit} limits ({low[joint]:.4g} to {high[joint]:.4g}) at {row * dt:.4g} s, "
                    f"as far as {worst[joint]:.4g}; {remedy}",
                    limit,
                    int(tasks[task]),
                    joint,
                    row * dt,
                )
