"""What gar asks of a plant, and the one place that calls a user's."""

import copy
from collections.abc import Callable
from typing import Any, Protocol

import numpy as np

from gar import _checks
from gar._checks import Array
from gar.limits import Limits
from gar.plants.description import describe, is_built_in, keywords, takes


class Plant(Protocol):
    """Anything that turns commands into movements. Only `rollout` is required.

    Optional members, each used only when a task or option needs it:

    - ``command``: "torque" (the default), "position", "velocity" or "signal";
    - ``command_limits`` (2, m) or ``torque_limit``, ``joint_limits`` (2, n), ``velocity_limit``
      (n,), or a whole ``limits``;
    - ``n_joints``, ``joint_names``, ``joint_types`` and ``gravity``;
    - a ``reference=`` keyword on `rollout`, if it has a controller of its own. ``feedback``, the
      (kp, kd) of that controller, and its ``feedback_delay`` in seconds are hints;
    - ``rest_command``, the (m,) command that it is being sent while it waits at `q0`, or a function
      of `q0` that gives it;
    - ``simulated = True``, if it cannot break, and ``repeatable = True``, if it has no noise;
    - a ``v0=`` keyword on `rollout`, for moving starts;
    - ``tip(q)`` and ``inverse_kinematics(points)``, for Cartesian tasks;
    - ``select(indices)``, if the plant has parameters for each task;
    - ``thread_safe = True``, if `rollout` may run in several threads at once.
    """

    def rollout(self, q0: Any, commands: Any, dt: float, /) -> Any:
        """Map (B, n) starts and (B, T, m) commands to (B, T + 1, n) joint positions.

        Parameters
        ----------
        q0 : (B, n) array
            The starting positions.
        commands : (B, T, m) array
        dt : float
            The time for which each command is held (s).
        """


def rollout_arguments(
    n: int,
    q0: Any,
    torques: Any,
    dt: Any,
    v0: Any,
    real: Any = _checks.FLOAT64,
    batch_size: int | None = None,
) -> tuple[Array, Array, float, Array | None, bool]:
    """Arguments of `rollout` in batched shapes, and whether any was given as a batch."""
    if type(dt) is not float or not 0 < dt < 1e300:
        dt = _checks.positive("dt", dt)
    torques = _checks.real_array("torques", torques, real)
    q0 = _checks.real_array("q0", q0, real)
    shape = torques.shape
    if not 2 <= len(shape) <= 3 or shape[-1] != n or not shape[-2]:
        raise ValueError(
            f"torques must have shape (batch, steps, {n}) or (steps, {n}) with at least one step, "
            f"got {shape}"
        )
    if shape[-2] > _checks.MAX_STEPS:
        raise ValueError(f"{shape[-2]} steps is past the limit of {_checks.MAX_STEPS}")
    if torques.size > _checks.MAX_VALUES:
        _checks.size_within_limit("torques", shape)
    batched = len(shape) == 3
    if v0 is None and batch_size is None and q0.shape == ((shape[0], n) if batched else (n,)):
        return (
            (q0, torques, dt, None, True) if batched else (q0[None], torques[None], dt, v0, False)
        )

    states = {"q0": q0} if v0 is None else {"q0": q0, "v0": _checks.real_array("v0", v0, real)}
    sizes = {"torques": shape[0]} if batched else {}
    for name, state in states.items():
        if state.ndim > 2 or state.shape[-1:] != (n,):
            raise ValueError(f"{name} must have shape (batch, {n}) or ({n},), got {state.shape}")
        if state.ndim == 2:
            sizes[name] = len(state)
    if batch_size is not None:
        sizes["payload"] = batch_size
    distinct = set(sizes.values()) - {1}
    if len(distinct) > 1:
        found = ", ".join(f"{name} has {size}" for name, size in sizes.items())
        raise ValueError(f"batch sizes differ: {found} (torques {shape}, q0 {q0.shape})")
    batch = distinct.pop() if distinct else 1
    _checks.size_within_limit("the rollout", (batch, *shape[-2:]))
    q0, *rest = (_checks.broadcast(name, state, (batch, n)) for name, state in states.items())
    torques = _checks.broadcast("torques", torques, (batch, *shape[-2:]))
    return q0, torques, dt, rest[0] if rest else None, bool(sizes)


def checked_rollout_arguments(
    n: int | None, q0: Any, torques: Any, dt: Any, v0: Any
) -> tuple[Array, Array, float, Array | None, bool]:
    """`rollout_arguments` for plants whose own work dwarfs a pass over the input."""
    if n is None:
        n = np.atleast_1d(_checks.real_array("q0", q0)).shape[-1]
    q0, torques, dt, v0, batched = rollout_arguments(n, q0, torques, dt, v0)
    v0 = None if v0 is None else _checks.finite("v0", v0)
    return _checks.finite("q0", q0), _checks.finite("torques", torques), dt, v0, batched


def blank_after(positions: Array, bad: Any) -> Array:
    """Make each rollout NaN from its first `bad` (B, T + 1) sample on."""
    positions[np.logical_or.accumulate(bad, axis=1)] = np.nan
    return positions


class Runner:
    """Runs trials on a plant, after checking that it has what the tasks need."""

    def __init__(
        self, plant: Any, n_tasks: int, *, moving_start: bool, role: str = "plant"
    ) -> None:
        if not callable(getattr(plant, "rollout", None)):
            raise TypeError(
                f"the {role} needs a rollout(q0, commands, dt) method, which "
                f"{type(plant).__name__} lacks; wrap a plain function in gar.FunctionPlant"
            )
        if moving_start and not takes(plant.rollout, "v0"):
            raise TypeError(
                f"a moving start needs a v0= keyword on the {role}'s rollout; if the machine "
                'starts at rest, read the movements with initial="rest"'
            )
        if getattr(plant, "batch_size", None) not in (None, n_tasks):
            raise ValueError(
                f"the {role} has parameters for {plant.batch_size} rollouts, but there are "
                f"{n_tasks} tasks"
            )
        self.plant, self.role, self._n_tasks = plant, role, n_tasks
        self.description, self.limits = describe(plant)
        self.rest_command = getattr(plant, "rest_command", None)
        self._ours = is_built_in(plant)
        self.thread_safe = bool(getattr(plant, "thread_safe", False))
        # Its callers already spread a thread-safe plant's work over the cores.
        self._options: dict[str, Any] = (
            {"workers": 1} if self.thread_safe and "workers" in keywords(plant.rollout) else {}
        )

    def limits_under(self, given: Limits) -> Limits:
        """The given limits, and the plant's own wherever those state none."""
        description, own = self.description, self.limits.command
        if given.command is None and own is not None and description.command == "torque":
            # Robot files write zero for an effort that they do not know.
            for j in np.flatnonzero(np.equal(own[0], 0) & np.equal(own[1], 0)).tolist():
                name = description.joint_names[j] if description.joint_names[j:] else j
                raise ValueError(
                    f"the plant states an effort limit of zero for joint {name!r}; pass "
                    "torque_limit="
                )
        return given.over(self.limits)

    def select(self, indices: Array) -> Any:
        return self.plant.select(indices) if hasattr(self.plant, "select") else self.plant

    def bind(
        self, indices: Array, q0: Array, dt: float, v0: Array | None = None
    ) -> Callable[[Array, Array | None], Array]:
        """The function that runs commands, and any reference, on these tasks from these starts."""
        rollout = self.select(indices).rollout
        options = self._options if v0 is None else self._options | {"v0": v0}

        def trial(commands: Array, reference: Array | None) -> Array:
            given = options if reference is None else options | {"reference": reference}
            if self._ours:
                return rollout(q0, commands, dt, **given)
            try:
                # A user's plant may change its arguments in place, and reuse what it returns.
                returned = rollout(q0.copy(), commands.copy(), dt, **copy.deepcopy(given))
                name = f"what the {self.role}'s rollout returned"
                return movements(name, returned, (*commands.shape[:2], q0.shape[1])).copy()
            except ValueError as error:
                if len(indices) == self._n_tasks or hasattr(self.plant, "select"):
                    raise
                raise ValueError(
                    f"{error}. The {self.role} was given {len(indices)} of the {self._n_tasks} "
                    "tasks; if it has parameters for each, it needs a select(indices) method"
                ) from error

        return trial


def movements(name: str, value: Any, shape: tuple[int, ...]) -> Array:
    """The positions of (batch, steps, joints) trials, as a contiguous batch."""
    batch, steps, n = shape
    array = _checks.real_array(name, value)
    if batch == 1 and array.ndim == 2:
        array = array[None]
    if array.shape != (batch, steps + 1, n):
        raise ValueError(
            f"{name} must have shape {(batch, steps + 1, n)}, with the start as row 0; "
            f"got {np.shape(value)}"
        )
    return np.ascontiguousarray(array)
