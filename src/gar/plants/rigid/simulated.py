"""What the arms that are driven by joint torques have in common."""

from __future__ import annotations

from collections.abc import Iterable
from typing import TYPE_CHECKING, Any

import numpy as np

from gar import _checks
from gar._checks import FLOAT32, FLOAT64, Array
from gar.plants.rigid import parameters
from gar.plants.rigid.calls import CHUNK_WORK
from gar.plants.rigid.stepping import SteppingArm

if TYPE_CHECKING:
    from numpy.typing import ArrayLike

    from gar.plants.rigid.gradients import Pullback

# Within a step, damping resists a push as this share of dt * damping would in inertia.
DAMPING_AS_INERTIA = 0.4
_STRONG_DAMPING = 2.78  # time constants in a step, past which a controller must allow for that


class SimulatedArm(SteppingArm):
    """Base of `TwoLinkArm` and `Robot`."""

    damping: Array
    torque_limit: Array | None = None

    def _set_feedback(self, gains: Any, delay: float) -> None:
        delay = _checks.positive("feedback_delay", delay, zero=True)
        if gains is None or gains is False:
            if delay:
                raise ValueError("feedback_delay= needs joint feedback (feedback=)")
            return
        self._parameters["feedback"] = parameters.gains("feedback", gains, self.n_joints)
        self._set(feedback_delay=delay, _has_feedback=True)
        self._count_rollouts()

    @property
    def feedback(self) -> Array | None:
        """(kp, kd) as a (2, n) or (2, n, n) array, or (2, B, n, n) if rollouts have their own."""
        gains, n = self._parameters.get("feedback"), self.n_joints
        if gains is None:
            return None
        if gains.shape[-1] > n:
            gains = gains.reshape(-1, 2, n, n)
        elif len(gains) > 1:
            gains = gains[..., None] * np.eye(n)
        return _checks.frozen(gains[0] if len(gains) == 1 else gains.swapaxes(0, 1))

    def _sizes(self) -> dict[str, int]:
        rows = len(self.__dict__.get("_parameters", {}).get("feedback", [None]))
        return super()._sizes() | ({"feedback": rows} if rows > 1 else {})

    def _joint_damping(self) -> Array:
        """(R, n) damping of each joint on its own."""
        return parameters.by_rollout(self.damping, 1)

    def _options(self) -> dict[str, Any]:
        return super()._options() | {
            "feedback": self.feedback,
            "feedback_delay": self.feedback_delay,
        }

    def rollout(
        self,
        q0: ArrayLike,
        torques: ArrayLike,
        dt: float,
        *,
        v0: ArrayLike | None = None,
        reference: ArrayLike | None = None,
        tip_force: ArrayLike | None = None,
        gains: ArrayLike | None = None,
        nominal: ArrayLike | None = None,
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
        gains : (T, m, states) or (B, T, m, states) array, optional
            Adds ``gains[t] @ (nominal[t] - state)`` to each command, where the state is (q, v).
        nominal : (T, states) or (B, T, states) array, optional
            The states that go with `gains`. A further last row is allowed, and unused.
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
        plain = reference is None and tip_force is None and gains is None and nominal is None
        if plain and type(dt) is float and workers in (None, 1) and not self.batch_size:
            single = getattr(torques, "dtype", None) is FLOAT32
            result = (self._model(FLOAT32) if single else self._double).small_rollout(
                q0, torques, dt, v0, velocities, CHUNK_WORK // self._step_work
            )
            if result is not None:
                return result
        optional = {"v0": v0, "reference": reference, "tip_force": tip_force}
        optional |= {"gains": gains, "nominal": nominal}
        call, batched = self._call(q0, torques, dt, optional, "torques")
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
        gains: ArrayLike | None = None,
        nominal: ArrayLike | None = None,
        seed: Any = None,
        velocities: bool = False,
        parameters: Iterable[str] = (),
        workers: int | None = None,
    ) -> tuple[Any, Pullback]:
        """What `rollout` returns, and its pullback, which is exact for the discrete steps.

        Parameters
        ----------
        q0, commands, dt, v0, reference, tip_force, gains, nominal, seed, velocities, workers
            As for `rollout`. The draws of the noise are taken as constants.
        parameters : sequence of str
            The arm's parameters in which gradients are wanted too, such as "masses".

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
        given = {"q0": q0, "commands": commands, "v0": v0, "reference": reference}
        given |= {"tip_force": tip_force, "gains": gains, "nominal": nominal}
        outputs = ("positions", "velocities") if velocities else ("positions",)
        return self._rollout_vjp(given, dt, outputs, seed, parameters, workers)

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
        feedforward = _checks.real_array("feedforward", feedforward, FLOAT64)
        call, _ = self._call(reference[..., 0, :], feedforward, dt, {"v0": v0}, "feedforward")
        call.arrays.update(self._shape.arranged({"reference": reference}, call.steps))
        table = parameters.gains("gains", gains, self.n_joints)
        lower, upper = np.asarray(limits, FLOAT64)
        strong = self._parameters["decay_rate"][:, None] * call.dt > _STRONG_DAMPING
        added = strong * (DAMPING_AS_INERTIA * call.dt * self._joint_damping())
        call.arrays.update(kp=table[:, 0], kd=table[:, 1], lower=lower, upper=upper)
        if by_inertia:
            call.arrays["added_inertia"] = added
        self._run(call, ("positions", "applied"), False, 1)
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
        found = self._double.small_evaluation("acceleration", q, v, torques)
        if found is None:
            states = self._states(q, v, "torques", torques)
            return self._evaluate("acceleration", states, (self.n_joints,))
        return found

    def inverse_dynamics(self, q: ArrayLike, v: ArrayLike, a: ArrayLike) -> Array:
        """The torques that give accelerations `a`. A joint that stays still needs no friction.

        Parameters
        ----------
        q, v, a : (..., n) arrays
        """
        found = self._double.small_evaluation("torque", q, v, a)
        if found is None:
            return self._evaluate("torque", self._states(q, v, "a", a), (self.n_joints,))
        return found

    def mass_matrix(self, q: ArrayLike) -> Array:
        """The (..., n, n) joint-space inertia, with any armature and payload.

        Parameters
        ----------
        q : (..., n) array
        """
        found = self._double.small_evaluation("mass_matrix", q)
        if found is None:
            return self._evaluate("mass_matrix", {"q": self._state("q", q)}, (self.n_joints,) * 2)
        return found
