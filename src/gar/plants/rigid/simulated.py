"""What the arms that are driven by joint torques have in common."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np

from gar import _checks
from gar._checks import FLOAT64, Array
from gar.plants.rigid import parameters
from gar.plants.rigid.batched import BatchedArm
from gar.plants.rigid.calls import CHUNK_WORK, Call, Feedback

if TYPE_CHECKING:
    from numpy.typing import ArrayLike

    from gar.plants.rigid.gradients import Pullback

# Within a step, damping resists a push as this share of dt * damping would in inertia.
DAMPING_AS_INERTIA = 0.4
_STRONG_DAMPING = 2.78  # time constants in a step, past which a controller must allow for that


class SimulatedArm(BatchedArm):
    """Base of `TwoLinkArm` and `Robot`."""

    damping: Array
    feedback_delay: float = 0.0
    torque_limit: Array | None = None

    def _set_feedback(self, gains: Any, delay: float) -> None:
        delay = _checks.positive("feedback_delay", delay, zero=True)
        if gains is None or gains is False:
            if delay:
                raise ValueError("feedback_delay= needs joint feedback (feedback=)")
            return
        self._parameters["gains"] = parameters.gains("feedback", gains, self.n_joints)
        self._set(feedback_delay=delay)
        self._count_rollouts()

    @property
    def feedback(self) -> Array | None:
        """(kp, kd) as a (2, n) or (2, n, n) array, or (2, B, n, n) if rollouts have their own."""
        gains, n = self._parameters.get("gains"), self.n_joints
        if gains is None:
            return None
        if gains.shape[-1] > n:
            gains = gains.reshape(-1, 2, n, n)
        elif len(gains) > 1:
            gains = gains[..., None] * np.eye(n)
        return _checks.frozen(gains[0] if len(gains) == 1 else gains.swapaxes(0, 1))

    def _sizes(self) -> dict[str, int]:
        rows = len(self.__dict__.get("_parameters", {}).get("gains", [None]))
        return super()._sizes() | ({"feedback": rows} if rows > 1 else {})

    def _joint_damping(self) -> Array:
        """(R, n) damping of each joint on its own."""
        return parameters.by_rollout(self.damping, 1)

    def _torque_call(
        self, q0: Any, torques: Any, dt: float, v0: Any, reference: Any, tip_force: Any, name: str
    ) -> tuple[Call, bool]:
        optional = {}
        if v0 is not None:
            optional["v0"] = v0
        if reference is not None:
            optional["reference"] = reference
        if tip_force is not None:
            optional["tip_force"] = tip_force
        call, batched = self._call(q0, torques, dt, optional, name)
        gains = self._parameters.get("gains")
        if gains is None:
            if reference is not None:
                raise ValueError("reference= needs an arm with joint feedback (feedback=)")
            return call, batched
        delay = min(self.feedback_delay / call.dt, call.steps)
        delay = round(delay) if abs(delay - round(delay)) < 1e-9 else delay
        gains = gains.astype(call.arrays["q0"].dtype, copy=False)
        return call._replace(feedback=Feedback(gains[:, 0], gains[:, 1], delay)), batched

    def rollout(
        self,
        q0: ArrayLike,
        torques: ArrayLike,
        dt: float,
        *,
        v0: ArrayLike | None = None,
        reference: ArrayLike | None = None,
        tip_force: ArrayLike | None = None,
        seed: Any = None,
        velocities: bool = False,
        workers: int | None = None,
    ) -> Any:
        """Simulate a batch by RK4. Torques are never clipped.

        Parameters
        ----------
        q0, v0 : (B, n) or (n,) arrays
            Starting positions and velocities (default: rest).
        torques : (B, T, n) or (T, n) array
            float32 torques select float32 arithmetic.
        dt : float
            The time for which each torque is held (s). A long one is divided into substeps.
        reference : (B, T + 1, n) or (T + 1, n) array, optional
            For an arm with joint feedback, the path that it pulls toward (default: `q0`).
        tip_force : (B, T, d), (T, d) or (d,) array, optional
            A force on the tip (N), in the base's axes, held over each step.
        seed : int, Generator or (B,) integers, optional
            Of the arm's `noise`, for the batch or for each rollout. The default is fresh noise.
        velocities : bool
            Return ``(positions, velocities)``.
        workers : int, optional
            Threads. The default is every usable core, once the batch is large enough to gain.

        Returns
        -------
        (B, T + 1, n) array whose row 0 is the start, or (T + 1, n) if no input is a batch.
        A rollout that diverges is NaN from there on, as is a row of a batch that starts as NaN.
        """
        if reference is None and tip_force is None and type(dt) is float and workers in (None, 1):
            model = self._plain_models.get(getattr(torques, "dtype", None))
            if model is not None:
                most = CHUNK_WORK // self._step_work
                result = model.small_rollout(q0, torques, dt, v0, velocities, most)
                if result is not None:
                    return result
        call, batched = self._torque_call(q0, torques, dt, v0, reference, tip_force, "torques")
        outputs = ("positions", "velocities") if velocities else ("positions",)
        return self._rollout(call, batched, outputs, seed, workers)

    def rollout_vjp(
        self,
        q0: ArrayLike,
        commands: ArrayLike,
        dt: float,
        *,
        v0: ArrayLike | None = None,
        reference: ArrayLike | None = None,
        tip_force: ArrayLike | None = None,
        seed: Any = None,
        velocities: bool = False,
        workers: int | None = None,
    ) -> tuple[Any, Pullback]:
        """What `rollout` returns, and its pullback, which is exact for the discrete steps.

        Parameters
        ----------
        q0, commands, dt, v0, reference, tip_force, seed, velocities, workers
            As for `rollout`. The draws of the noise are taken as constants.

        Returns
        -------
        positions : array, or with `velocities` a pair
        pullback : callable
            Takes a loss's gradient in those, shaped as they are, to its `Gradients` in the inputs.

        Examples
        --------
        >>> import gar
        >>> q, pullback = gar.TwoLinkArm().rollout_vjp([0.5, 1.0], np.zeros((50, 2)), 0.01)
        >>> pullback(2 * (q - [1.0, 1.0])).commands.shape  # of the squared distance from a goal
        (50, 2)
        """
        call, batched = self._torque_call(q0, commands, dt, v0, reference, tip_force, "commands")
        outputs = ("positions", "velocities") if velocities else ("positions",)
        return self._rollout_vjp(call, batched, outputs, seed, workers)

    def linearise(
        self,
        q: ArrayLike,
        v: ArrayLike,
        commands: ArrayLike,
        dt: float,
        *,
        workers: int | None = None,
    ) -> tuple[Array, Array]:
        """The exact derivatives of one step, without joint feedback or noise.

        Parameters
        ----------
        q, v, commands : (..., n) arrays
        dt, workers
            As for `rollout`.

        Returns
        -------
        A : (..., 2n, 2n) array
            Of the next state (q, v) in the present one.
        B : (..., 2n, n) array
            Of the next state in the commands.
        """
        return self._linearise(self._states(q, v, "commands", commands), dt, workers)

    def track(
        self,
        reference: Array,
        feedforward: Array,
        dt: float,
        *,
        v0: Array | None,
        gains: tuple[ArrayLike, ArrayLike],
        limits: Array,
        by_inertia: bool,
    ) -> tuple[Array, Array]:
        """One closed-loop run for feedback-error learning: positions, and the total torques.

        Parameters
        ----------
        reference, feedforward, dt, v0
            The (B, T + 1, n) path, from whose first row the run starts, and the rest as for
            `rollout`. The run has no noise.
        gains : (kp, kd)
            These replace the arm's own, and have no delay.
        limits : (2, n) array
            Totals stay between these lower and upper limits.
        by_inertia : bool
            The gains give accelerations, which the mass matrix turns into torques.
        """
        reference = _checks.finite_array("reference", reference)
        optional = {"reference": reference} | ({} if v0 is None else {"v0": v0})
        feedforward = _checks.real_array("feedforward", feedforward, FLOAT64)
        call, _ = self._call(reference[..., 0, :], feedforward, dt, optional, "feedforward")
        table = parameters.gains("gains", gains, self.n_joints)
        lower, upper = np.asarray(limits, FLOAT64)
        strong = self._parameters["decay_rate"][:, None] * call.dt > _STRONG_DAMPING
        added = strong * (DAMPING_AS_INERTIA * call.dt * self._joint_damping())
        feedback = Feedback(
            table[:, 0], table[:, 1], 0, lower, upper, added if by_inertia else None
        )
        self._run(call._replace(feedback=feedback), ("positions", "applied"), False, 1)
        return call.arrays["positions"], call.arrays["applied"]

    def _states(self, q: ArrayLike, v: ArrayLike, name: str, given: ArrayLike) -> dict[str, Array]:
        return {
            "q": self._state("q", q),
            "v": self._state("v", v),
            "given": self._state(name, given),
        }

    def forward_dynamics(self, q: ArrayLike, v: ArrayLike, torques: ArrayLike) -> Array:
        """Joint accelerations, with any field and friction, but without joint feedback.

        Parameters
        ----------
        q, v, torques : (..., n) arrays
        """
        states = self._states(q, v, "torques", torques)
        return self._evaluate("acceleration", states, (self.n_joints,))

    def inverse_dynamics(self, q: ArrayLike, v: ArrayLike, a: ArrayLike) -> Array:
        """The torques that give accelerations `a`. A joint that stays still needs no friction.

        Parameters
        ----------
        q, v, a : (..., n) arrays
        """
        return self._evaluate("torque", self._states(q, v, "a", a), (self.n_joints,))

    def mass_matrix(self, q: ArrayLike) -> Array:
        """The (..., n, n) joint-space inertia, with any armature and payload.

        Parameters
        ----------
        q : (..., n) array
        """
        return self._evaluate("mass_matrix", {"q": self._state("q", q)}, (self.n_joints,) * 2)
