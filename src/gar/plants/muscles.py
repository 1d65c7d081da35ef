"""A planar arm that is moved by six Hill-type muscles."""

from __future__ import annotations

from collections.abc import Iterable
from typing import TYPE_CHECKING, Any

import numpy as np

from gar import _checks
from gar._checks import Array
from gar.plants.rigid.parameters import activations as require_activations
from gar.plants.rigid.parameters import by_rollout, parameter
from gar.plants.rigid.planar import HUMAN_RANGE, TwoLinkSkeleton
from gar.plants.rigid.states import MuscleState
from gar.plants.rigid.untraced import untraced

if TYPE_CHECKING:
    from numpy.typing import ArrayLike

    from gar.plants.rigid.gradients import Pullback

# In m. A muscle and its tendon span PATH + SHOULDER (q1 - pi / 2) + ELBOW q2 + CURVE q2^2.
_PATH = np.array([0.151, 0.2322, 0.2859, 0.2355, 0.3329, 0.2989])
_SHOULDER = np.array([-0.03, 0.03, 0, 0, -0.03, 0.03])
_ELBOW = np.array([0, 0, -0.014, 0.025, -0.016, 0.03])
_CURVE = np.array([0, 0, -0.004, -0.0022, -0.0057, -0.0032])
_TENDON = np.array([0.039, 0.066, 0.172, 0.187, 0.204, 0.217])
_OPTIMAL = np.array([0.134, 0.140, 0.092, 0.093, 0.137, 0.127])
_NUDGE = 1e-11  # to one side of a kink: far above rounding, and far below any curvature


class MuscleArm(TwoLinkSkeleton):
    """A shoulder and an elbow in a horizontal plane, moved by six muscles on rigid tendons.

    The skeleton and muscle paths are those of Nijhof and Kouwenhoven (2000), and the muscles those
    of Thelen (2003), both as MotorNet 0.3 has them in ``RigidTendonArm26``. A muscle pulls with::

        max_force * (a * exp(-(l - 1)^2 / 0.45) * f(s) + passive(l))
        passive(l) = max(0, exp(5 (l - 1) / 0.6) - 1) / (exp(5) - 1)
        f(s) = max(0, 1 + s) / (1 - 4 s) if s <= 0, else (1 + 35 s) / (1 + 25 s)

    Here l is the fibre's length over its optimal length, and s is l' / (2.5 + 7.5 a). The
    activation a follows the command u by ``a' = (u - a) / tau``, where tau is 15 ms times
    (0.5 + 1.5 a) as it rises, and 50 ms over that as it falls.

    Every parameter but `stops` may have a leading axis, which gives each rollout its own.

    Parameters
    ----------
    payload : float
        Point mass at the tip (kg).
    max_forces : (6,) array
        The greatest isometric force of each of `muscle_names` (N).
    lengths, masses, centres, inertias, damping, field, stiffness, anchor, stops
        As for `TwoLinkArm`. Inertias are about the joints. Beyond the default stops, the muscles'
        paths mean little.
    noise : float
        The standard deviation of each step's command, as a share of its size.

    Examples
    --------
    >>> arm = MuscleArm()
    >>> commands = np.zeros((20, 6))
    >>> commands[:, arm.muscle_names.index("brachioradialis")] = 0.1
    >>> bool(arm.rollout(arm.home, commands, arm.dt)[-1, 1] > arm.home[1])  # the elbow bends
    True
    """

    muscle_names = (
        "pectoralis",
        "deltoid",
        "brachioradialis",
        "lateral triceps",
        "biceps",
        "long triceps",
    )
    command = "signal"
    command_limits = _checks.frozen(np.outer([0.0, 1.0], np.ones(6)))
    joint_limits = HUMAN_RANGE
    dt = 0.01
    max_forces: Array

    _RANKS = TwoLinkSkeleton._RANKS | {"max_forces": 1}
    _DIFFERENTIABLE = (*TwoLinkSkeleton._DIFFERENTIABLE, "max_forces")
    _STATE = MuscleState
    _LONGEST_STEP = 0.0025  # an activation can rise with a time constant of 2 ms
    _kind = "muscles"
    _muscles = 6
    _step_work = 10

    @untraced
    def __init__(
        self,
        payload: ArrayLike = 0.0,
        *,
        max_forces: ArrayLike = (838, 1207, 1422, 1549, 414, 603),
        lengths: ArrayLike = (0.309, 0.333),
        masses: ArrayLike = (1.82, 1.43),
        centres: ArrayLike = (0.135, 0.165),
        inertias: ArrayLike = (0.051 + 1.82 * 0.135**2, 0.057 + 1.43 * 0.165**2),
        damping: ArrayLike = 0.0,
        field: ArrayLike | None = None,
        stiffness: ArrayLike | None = None,
        anchor: ArrayLike | None = None,
        stops: bool | ArrayLike = True,
        noise: ArrayLike = 0.0,
    ) -> None:
        self._set(max_forces=parameter("max_forces", max_forces, (6,)))
        muscles = {
            "slack": (_PATH - _SHOULDER * np.pi / 2 - _TENDON)[None] / _OPTIMAL - 1,
            "shoulder": _SHOULDER[None] / _OPTIMAL,
            "elbow": _ELBOW[None] / _OPTIMAL,
            "curve": _CURVE[None] / _OPTIMAL,
            "strength": by_rollout(self.max_forces, 1) * _OPTIMAL,
            "optimal": _OPTIMAL[None],
        }
        links = {"lengths": lengths, "masses": masses, "centres": centres, "inertias": inertias}
        self._set_skeleton(links, damping, (field, stiffness, anchor, noise), stops, muscles)
        self._set_payload(payload)

    def _build(self, options: dict[str, Any]) -> None:
        MuscleArm.__init__(self, **options)

    def _pull_parameters(self, bars: dict[str, Array]) -> dict[str, Array]:
        return super()._pull_parameters(bars) | {"max_forces": bars["strength"] * _OPTIMAL}

    def rollout(
        self,
        q0: ArrayLike,
        commands: ArrayLike,
        dt: float,
        *,
        v0: ArrayLike | None = None,
        a0: ArrayLike | None = None,
        tip_force: ArrayLike | None = None,
        gains: ArrayLike | None = None,
        nominal: ArrayLike | None = None,
        seed: Any = None,
        velocities: bool = False,
        activations: bool = False,
        workers: int | None = None,
    ) -> Any:
        """Simulate a batch by RK4, in substeps of at most 2.5 ms.

        Parameters
        ----------
        q0, dt, v0, tip_force, gains, nominal, seed, workers
            As for `TwoLinkArm.rollout`. The state that `gains` act on is (q, v, activations).
        commands : (B, T, 6) or (T, 6) array
            Each muscle's excitation, which saturates at 0 and 1.
        a0 : (B, 6) or (6,) array, optional
            Starting activations (default: relaxed).
        velocities, activations : bool
            Return these too, in a tuple after the positions.

        Returns
        -------
        (B, T + 1, 2) array whose row 0 is the start, or (T + 1, 2) if no input is a batch.
        """
        given = {"v0": v0, "a0": a0, "tip_force": tip_force, "gains": gains, "nominal": nominal}
        call, batched = self._call(q0, commands, dt, given, "commands")
        return self._rollout(call, batched, _outputs(velocities, activations), seed, workers)

    def rollout_vjp(
        self,
        q0: ArrayLike,
        commands: ArrayLike,
        dt: float,
        *,
        v0: ArrayLike | None = None,
        a0: ArrayLike | None = None,
        tip_force: ArrayLike | None = None,
        gains: ArrayLike | None = None,
        nominal: ArrayLike | None = None,
        seed: Any = None,
        velocities: bool = False,
        activations: bool = False,
        parameters: Iterable[str] = (),
        workers: int | None = None,
    ) -> tuple[Any, Pullback]:
        """What `rollout` returns, and its pullback, as `TwoLinkArm.rollout_vjp` describes.

        Parameters
        ----------
        q0, commands, dt, v0, a0, tip_force, gains, nominal, seed, velocities, activations, workers
            As for `rollout`.
        parameters : sequence of str
            The arm's parameters in which gradients are wanted too, such as "max_forces".
        """
        given = {"q0": q0, "commands": commands, "v0": v0, "a0": a0, "tip_force": tip_force}
        given |= {"gains": gains, "nominal": nominal}
        outputs = _outputs(velocities, activations)
        return self._rollout_vjp(given, dt, outputs, seed, parameters, workers)

    def linearise(
        self,
        q: ArrayLike,
        v: ArrayLike,
        commands: ArrayLike,
        dt: float,
        *,
        activations: ArrayLike | None = None,
        workers: int | None = None,
    ) -> tuple[Array, Array]:
        """The exact derivatives A (..., 10, 10) and B (..., 10, 6) of one step, without noise.

        The state is (q, v, activations). The model has kinks where a muscle is still, and where
        its activation equals its command. There each column is the slope as its variable rises,
        or as it falls if it is a command or an activation at 1.

        Parameters
        ----------
        q, v : (..., 2) arrays
        commands : (..., 6) array
        dt, workers
            As for `rollout`.
        activations : (..., 6) array, optional
            The default is to have settled at the commands.
        """
        given = self._state("commands", commands, 6)
        states = self._states(q, v, np.clip(given, 0, 1) if activations is None else activations)
        states["given"] = given
        kinked = (states["activations"] == np.clip(given, 0, 1)).any() or not states["v"].all()
        if not kinked:
            return self._linearise(states, dt, workers)
        # Column i comes from a point that is nudged in variable i alone.
        nudges = np.split(_NUDGE * np.eye(16), [2, 4, 10], axis=1)
        for (name, x), nudge in zip(states.items(), nudges, strict=True):
            x = x[..., None, :] if x.ndim > 1 or not self.batch_size else x[None, None]
            states[name] = x + (nudge if name in ("q", "v") else np.where(x == 1, -nudge, nudge))
        A, B = self._linearise(states, dt, workers)
        return A[..., :10, :, :].diagonal(0, -3, -1).copy(), B[..., 10:, :, :].diagonal(
            0, -3, -1
        ).copy()

    def _states(self, q: ArrayLike, v: ArrayLike, activations: ArrayLike) -> dict[str, Array]:
        levels = require_activations("activations", self._state("activations", activations, 6))
        return {"q": self._state("q", q), "v": self._state("v", v), "activations": levels}

    def forward_dynamics(self, q: ArrayLike, v: ArrayLike, activations: ArrayLike) -> Array:
        """The (..., 2) joint accelerations.

        Parameters
        ----------
        q, v : (..., 2) arrays
        activations : (..., 6) array
        """
        return self._evaluate("acceleration", self._states(q, v, activations), (2,))

    def muscle_forces(self, q: ArrayLike, v: ArrayLike, activations: ArrayLike) -> Array:
        """The (..., 6) force of each muscle, active and passive (N).

        Parameters
        ----------
        q, v : (..., 2) arrays
        activations : (..., 6) array
        """
        tension = self._evaluate("tension", self._states(q, v, activations), (6,))
        if self.max_forces.ndim == 1:
            return tension * self.max_forces
        return tension * self.max_forces.reshape(-1, *[1] * (tension.ndim - 2), 6)

    def moment_arms(self, q: ArrayLike) -> Array:
        """The (..., 2, 6) joint torque for each newton of each muscle (m).

        Parameters
        ----------
        q : (..., 2) array
        """
        elbow = _ELBOW + 2 * _CURVE * _checks.coordinates("q", q, 2)[..., 1:]
        return -np.stack(np.broadcast_arrays(_SHOULDER, elbow), axis=-2)

    def __repr__(self) -> str:
        if self.batch_size:
            return f"<MuscleArm: parameters for each of {self.batch_size} rollouts>"
        return f"<MuscleArm: six muscles, payload {self.payload} kg>"


def _outputs(velocities: bool, activations: bool) -> tuple[str, ...]:
    wanted = {"positions": True, "velocities": velocities, "activations": activations}
    return tuple(name for name in wanted if wanted[name])
