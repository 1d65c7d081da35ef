"""What the arms simulated by gar's own kernels have in common."""

from __future__ import annotations

import copy
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, Self

import numpy as np

from gar import _checks, _core, _parallel
from gar._checks import FLOAT32, FLOAT64, Array
from gar.plants.protocol import rollout_arguments

if TYPE_CHECKING:
    from numpy.typing import ArrayLike

MAX_SUBSTEPS = 300

_NO_PAYLOAD = np.zeros(1)
_CHUNK_WORK = 200_000  # two-link steps: most of a millisecond, which repays starting a thread


class SimulatedArm:
    """Base of `TwoLinkArm` and `Robot`. Arms are immutable, so they are safe to share."""

    joint_names: tuple[str, ...]
    joint_types: tuple[str, ...]
    gravity: str
    payload: float | Array
    home: Array
    damping: Array
    dt: float
    feedback: Array | None = None
    torque_limit: Array | None = None
    thread_safe = True

    batch_size: int | None  # the number of payloads, if there is one per rollout

    _constants: Array
    _payloads: Array
    _in_float32: list[Array]
    _step_work = 1
    _block = 64  # rollouts that fill the lanes
    _stable_step = np.inf

    def __setattr__(self, name: str, value: object) -> None:
        raise AttributeError(f"{name} is read-only: build a new arm, or use with_payload()")

    def _set(self, **attributes: object) -> None:
        self.__dict__.update(attributes)

    def _set_payload(self, payload: ArrayLike) -> None:
        masses = _checks.finite_array("payload", payload)
        if masses.ndim > 1 or not masses.size or (masses < 0).any():
            raise ValueError(f"payload must be a mass in kg, or one per rollout; got {masses}")
        self._set(
            payload=_checks.frozen(masses) if masses.ndim else float(masses),
            batch_size=masses.size if masses.size > 1 else None,
            _payloads=_checks.frozen(masses.reshape(-1)),
            _in_float32=_narrow(self._constants, masses.reshape(-1)),
        )

    @property
    def n_joints(self) -> int:
        return len(self.joint_names)

    def with_payload(self, payload: ArrayLike) -> Self:
        """The same arm with another point mass at its tip (kg; a scalar or one per rollout)."""
        arm = copy.copy(self)
        arm._set_payload(payload)
        return arm

    def select(self, indices: Any) -> Self:
        """The arm that these rollouts of a batch see."""
        return self if self.batch_size is None else self.with_payload(self._payloads[indices])

    def rollout(
        self,
        q0: ArrayLike,
        torques: ArrayLike,
        dt: float,
        *,
        v0: ArrayLike | None = None,
        reference: ArrayLike | None = None,
        velocities: bool = False,
        workers: int | None = None,
    ) -> Any:
        """Simulate a batch by RK4, holding each torque for `dt` seconds.

        Parameters
        ----------
        q0, v0 : (B, n) or (n,) arrays
            Starting positions and velocities (default: rest).
        torques : (B, T, n) or (T, n) array
            float32 torques select float32 arithmetic.
        reference : (B, T + 1, n) or (T + 1, n) array, optional
            For an arm with joint feedback, the path that it pulls toward (default: `q0`).
        velocities : bool
            Return ``(positions, velocities)``.
        workers : int, optional
            Threads. The default is every usable core, once the batch is large enough to gain.

        Returns
        -------
        (B, T + 1, n) array whose row 0 is the start, or (T + 1, n) if no input is a batch.
        A rollout that diverges is NaN from there on.
        """
        real = FLOAT32 if getattr(torques, "dtype", None) == FLOAT32 else FLOAT64
        q0, torques, dt, v0, batched = rollout_arguments(
            len(self.joint_names), q0, torques, dt, v0, real, self.batch_size
        )
        batch, steps, n = torques.shape
        positions = np.empty((batch, steps + 1, n), real)
        speeds = np.empty_like(positions) if velocities else None
        control = None
        if self.feedback is not None:
            path = q0[:, None] if reference is None else reference
            path = _checks.finite("reference", _checks.real_array("reference", path, real))
            gains = np.vstack([self.feedback, np.full(n, np.inf)]).astype(real)
            control = _checks.broadcast("reference", path, positions.shape), gains, None, False
            _checks.finite("torques", torques)
        elif reference is not None:
            raise ValueError("reference= needs an arm with joint feedback (feedback=)")
        if self._simulate(q0, v0, torques, dt, positions, speeds, control, workers):
            # Bad input always looks like divergence, so only then is it worth a pass to find it.
            for name, values in ("q0", q0), ("v0", v0), ("torques", torques):
                if values is not None and not np.isfinite([values.min(), values.max()]).all():
                    _checks.finite(name, values)
        if speeds is not None:
            return (positions, speeds) if batched else (positions[0], speeds[0])
        return positions if batched else positions[0]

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

        `gains` are (kp, kd) and replace the arm's own. Totals stay within the (2, n) `limits`.
        """
        reference = _checks.finite_array("reference", reference)
        q0, feedforward, dt, v0, _ = rollout_arguments(
            self.n_joints, reference[..., 0, :], feedforward, dt, v0, FLOAT64, self.batch_size
        )
        batch, steps, n = feedforward.shape
        positions, applied = np.empty((batch, steps + 1, n)), np.empty((batch, steps, n))
        reference = _checks.broadcast("reference", reference, positions.shape)
        # Within a step, strong damping resists a push as inertia does.
        drag = 0.4 * dt * self.damping if dt > self._stable_step else np.zeros(n)
        table = np.array(np.broadcast_arrays(*gains, np.abs(limits).min(axis=0), drag), float)
        control = reference, table, applied, by_inertia
        self._simulate(q0, v0, feedforward, dt, positions, None, control, 1)
        return positions, applied

    def _simulate(
        self,
        q0: Array,
        v0: Array | None,
        torques: Array,
        dt: float,
        positions: Array,
        speeds: Array | None,
        control: tuple[Array, Array, Array | None, bool] | None,
        workers: int | None,
    ) -> int:
        """Run the kernel over the batch in chunks, and count the rollouts that diverged."""
        if positions.itemsize == 8:
            kernel, constants, payloads = _core.dynamics64, self._constants, self._payloads
        else:
            kernel, (constants, payloads) = _core.dynamics32, self._in_float32
        batch, steps, _ = torques.shape
        substeps = 1 if dt <= self._stable_step else self._substeps(dt)
        each = steps * substeps * self._step_work
        if batch * each <= _CHUNK_WORK:
            if workers is not None and workers != 1:
                _parallel.worker_count(workers)
            feedback = control and kernel.Feedback(*control)
            return kernel.rollout(
                constants, payloads, q0, v0, torques, dt, positions, speeds, feedback, substeps
            )
        diverged = []

        def run(part: slice) -> None:
            def cut(array: Any) -> Any:
                return None if array is None else array[part]

            feedback = control and kernel.Feedback(
                control[0][part], control[1], cut(control[2]), control[3]
            )
            masses = payloads[part] if self.batch_size else payloads
            arrays = q0[part], cut(v0), torques[part], dt, positions[part], cut(speeds)
            diverged.append(kernel.rollout(constants, masses, *arrays, feedback, substeps))

        threads = _parallel.worker_count(workers)
        # Threads that start in one huge page of the output would wait on each other's fault.
        work = min(max(batch * each // (8 * threads), _CHUNK_WORK // 2), 2**23)
        size = max(work // (each * self._block), 1) * self._block
        _parallel.for_each(run, (slice(i, i + size) for i in range(0, batch, size)), threads)
        return sum(diverged)

    def _substeps(self, dt: float) -> int:
        """RK4 steps for each torque, where one would be unstable."""
        count = int(np.ceil(1.4 * dt / self._stable_step))
        if count > MAX_SUBSTEPS:
            raise ValueError(
                f"the damping is so stiff for the lightest joint's inertia that each step of "
                f"{dt:g} s needs {count} substeps, past the limit of {MAX_SUBSTEPS}; give the "
                "motors' inertia with armature= (such as 0.01), or lower damping="
            )
        return count

    def forward_dynamics(self, q: ArrayLike, v: ArrayLike, torques: ArrayLike) -> Array:
        """Joint accelerations, for arrays of shape (..., n). Joint feedback is left out."""
        return self._evaluate({"q": q, "v": v, "torques": torques}, inverse=False)

    def inverse_dynamics(self, q: ArrayLike, v: ArrayLike, a: ArrayLike) -> Array:
        """The torques that give accelerations `a`, for arrays of shape (..., n)."""
        return self._evaluate({"q": q, "v": v, "a": a}, inverse=True)

    def mass_matrix(self, q: ArrayLike) -> Array:
        """The (..., n, n) joint-space inertia, with any armature and payload."""
        q = _checks.coordinates("q", q, self.n_joints)
        if self.batch_size and q.ndim == 1:
            q = q[None]
        q, rest = q[..., None, :], np.zeros(self.n_joints)
        pushed = self.inverse_dynamics(q, rest, np.eye(self.n_joints))
        return pushed - self.inverse_dynamics(q, rest, rest)

    def _evaluate(self, named: dict[str, ArrayLike], *, inverse: bool) -> Array:
        n = self.n_joints
        arrays = [_checks.finite(k, _checks.coordinates(k, x, n)) for k, x in named.items()]
        depth = max(2, *(array.ndim for array in arrays))
        masses = self._payloads.reshape(-1, *[1] * (depth - 1) if self.batch_size else [])
        try:
            shape = np.broadcast_shapes(masses.shape, *(array.shape for array in arrays))
        except ValueError:
            shapes = ", ".join(f"{k} {a.shape}" for k, a in zip(named, arrays, strict=True))
            raise ValueError(f"shapes do not match: {shapes}, payload {masses.shape}") from None
        _checks.size_within_limit("the result", shape)
        masses = np.broadcast_to(masses, (*shape[:-1], 1)).reshape(-1)
        q, v, given = (np.broadcast_to(array, shape).reshape(-1, n) for array in arrays)
        out = np.empty(q.shape)
        self._in_chunks(
            len(q),
            lambda part: _core.dynamics64.evaluate(
                self._constants, masses[part], q[part], v[part], given[part], out[part], inverse
            ),
        )
        return out.reshape(shape)

    def _tip(self, q: Array, constants: Array, dimensions: int) -> Array:
        rows = q.reshape(-1, q.shape[-1])
        out = np.empty((len(rows), dimensions))
        self._in_chunks(
            len(rows),
            lambda part: _core.dynamics64.tip(constants, _NO_PAYLOAD, rows[part], out[part]),
        )
        return out.reshape(*q.shape[:-1], dimensions)

    def _in_chunks(self, rows: int, work: Callable[[slice], object]) -> None:
        """Return to the interpreter now and then, so that Ctrl-C is seen."""
        size = 20 * _CHUNK_WORK // self._step_work
        for first in range(0, rows, size):
            work(slice(first, first + size))


def _narrow(*arrays: Array) -> list[Array]:
    with np.errstate(over="ignore"):
        return [array.astype(FLOAT32) for array in arrays]
