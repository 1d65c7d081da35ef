"""An arm's rollouts, one command at a time."""

from __future__ import annotations

import math
from typing import TYPE_CHECKING, Any, ClassVar

import numpy as np

from gar import _checks
from gar._checks import FLOAT32, FLOAT64
from gar.plants.rigid import calls, parameters
from gar.plants.rigid.batched import MAX_STIFF_SUBSTEPS, MAX_SUBSTEPS, BatchedArm
from gar.plants.rigid.states import FINEST_DEFAULT_STEP, State, blame_step
from gar.plants.rigid.untraced import untraced

if TYPE_CHECKING:
    from numpy.typing import ArrayLike

    from gar._core.dynamics import Model


class SteppingArm(BatchedArm):
    """Base of the arms, with what a closed loop needs."""

    _STATE: ClassVar[type[Any]] = State

    @untraced
    def initial_state(
        self, q0: ArrayLike, v0: ArrayLike | None = None, seed: Any = None, *, dt: Any = None
    ) -> Any:
        """The state from which `step` starts: a named tuple of arrays. Muscles are relaxed.

        Parameters
        ----------
        q0, v0 : (B, n) or (n,) arrays
            Positions and velocities (default: rest). float32 positions give a float32 state.
        seed : int, Generator or (B,) integers, optional
            Of the arm's `noise`, as for `rollout`. The default is fresh noise.
        dt : float, optional
            The steps' length. With a `feedback_delay`, it is needed for steps under 1 ms.
        """
        real = FLOAT32 if str(getattr(q0, "dtype", "")).endswith("float32") else FLOAT64
        n, given = self.n_joints, {"q0": q0} | ({} if v0 is None else {"v0": v0})
        given = {k: _checks.finite(k, _checks.real_array(k, x, real)) for k, x in given.items()}
        sizes = {k: len(x) for k, x in self._shape.arranged(given, 1).items() if x.ndim == 2}
        sizes |= self._sizes() if self.batch_size else {}
        lead = (_checks.count("the batch size", parameters.batch_size(sizes)),) if sizes else ()
        q, v = (np.broadcast_to(given.get(name, real.type(0)), (*lead, n)) for name in ("q0", "v0"))
        counter = calls.counters(seed if self._noisy else 0, math.prod(lead), real)
        dt = min(FINEST_DEFAULT_STEP, self.dt) if dt is None else _checks.time_step(dt)
        held = (self._muscles,) if self._muscles else (self._model(real).memory_rows(dt), n)
        _checks.size_within_limit("the controller's memory", (*lead, *held))
        fields = [q, v, None, None, counter.reshape(*lead, -1), np.zeros((*lead, *held), real)]
        state = self._STATE(*fields, *[None] * (len(self._STATE._fields) - len(fields)))
        return self._step(state, None, 1e-9, None, None)

    def step(
        self,
        state: Any,
        commands: ArrayLike,
        dt: float,
        reference: ArrayLike | None = None,
        tip_force: ArrayLike | None = None,
    ) -> Any:
        """The state after one command. Steps equal one `rollout`, with any feedback and noise.

        Parameters
        ----------
        state : named tuple
            From `initial_state` or `step`. It is left as it is, and sets the precision.
        commands : (B, m) or (m,) array
        dt : float
            The time for which they are held (s).
        reference : (B, 2, n) or (2, n) array, optional
            For an arm with joint feedback, its path at the step's start and end. The default is
            to hold the first posture.
        tip_force : (B, d) or (d,) array, optional
            As for `rollout`.

        Examples
        --------
        >>> import gar
        >>> arm = gar.TwoLinkArm()
        >>> state = arm.initial_state(arm.home)
        >>> for _ in range(300):
        ...     state = arm.step(state, 10 * ([1.0, 1.0] - state.q) - 2 * state.v, 0.01)
        >>> state.q.round(3)
        array([1., 1.])
        """
        if type(state) is self._STATE and type(dt) is float and commands is not None:
            single = getattr(state[0], "dtype", None) is FLOAT32
            after = (self._model(FLOAT32) if single else self._double).small_step(
                self._STATE,
                state,
                commands,
                dt,
                reference,
                tip_force,
                MAX_STIFF_SUBSTEPS,
                blame_step,
            )
            if after is not None:
                return after
        self._require_state(state)
        real = FLOAT32 if getattr(state.q, "dtype", None) == FLOAT32 else FLOAT64
        state = state._make(_checks.real_array("the state", x, real) for x in state)
        given = {"commands": commands, "reference": reference, "tip_force": tip_force}
        given = {
            name: _checks.real_array(name, x, real)
            for name, x in given.items()
            if x is not None or name == "commands"
        }
        dt = _checks.time_step(dt)
        self._step_inputs(state, given, 1)
        return self._step(
            state, given["commands"], dt, given.get("reference"), given.get("tip_force")
        )

    def _step(self, state: Any, commands: Any, dt: float, reference: Any, tip_force: Any) -> Any:
        model = self._model(state.q.dtype)
        self._work(model, dt)
        if commands is not None and self._has_feedback:
            self._require_memory(model, state.memory.shape[-2], dt)
        after = model.small_step(
            self._STATE, state, commands, dt, reference, tip_force, MAX_SUBSTEPS, blame_step
        )
        if after is None:
            raise ValueError(f"a state needs at least one rollout, but q has shape {state.q.shape}")
        return after

    def _require_state(self, state: Any) -> None:
        if type(state) is not self._STATE:
            raise TypeError(
                f"state must come from this arm's initial_state or step, got {type(state).__name__}"
            )

    def _require_memory(self, model: Model, rows: int, dt: float) -> None:
        if rows < model.memory_rows(dt):
            raise ValueError(
                f"this state remembers too few steps of {dt:g} s for the arm's feedback, whose "
                f"delay is {self.feedback_delay:g} s; make it with initial_state(..., dt={dt:g})"
            )

    def _step_inputs(
        self, state: Any, given: dict[str, Any], batch_axes: int
    ) -> dict[str, tuple[Any, tuple[int, ...]]]:
        """A step's inputs, of any array library, each checked and with one rollout's shape."""
        self._require_controller(given.get("reference"))
        n, m, muscles, d = self._shape
        lead = tuple(state.q.shape[:-1])
        if len(lead) > batch_axes or (self.batch_size and lead[-1:] != (self.batch_size,)):
            rows = self.batch_size or "batch"
            raise ValueError(f"the state's q must have shape ({rows}, {n}), got {(*lead, n)}")
        inputs: dict[str, tuple[Any, tuple[int, ...]]] = {
            "q0": (state.q, (n,)),
            "v0": (state.v, (n,)),
        }
        if muscles:
            inputs["a0"] = state.activations, (muscles,)
        if self._has_feedback:
            inputs["memory0"] = state.memory, (*state.memory.shape[-2:-1], n)
        if self._has_feedback or self._noisy:
            inputs["counter0"] = state.counter, (calls.COUNTER_DIGITS,)
        tails = {"commands": (m,), "reference": (2, n), "tip_force": (d,)}
        inputs |= {name: (array, tails[name]) for name, array in given.items()}
        for name, (array, tail) in inputs.items():
            shape = tuple(array.shape)
            if shape != (*lead, *tail) and shape != tail and shape != (*[1] * len(lead), *tail):
                what = name if name in given else f"the state's {name[:-1]}"
                either = f"{(*lead, *tail)} or " if lead else ""
                raise ValueError(f"{what} must have shape {either}{tail}, got {shape}")
        return inputs
