"""Peer implementations of batched two-link arm rollouts.

Every ``*_rollout(q0[batch, 2], torques[batch, T, 2], dt)`` starts at rest, takes T
classical RK4 steps with the torque held over each step, and returns the joint angles
after each step as a NumPy array ``[batch, T, 2]``.  float32 torques select float32
arithmetic (except in MuJoCo, which is float64 only).

The model is M(q) q'' + C(q, q') + B q' = tau, planar and without gravity.  Numba, JAX
and MuJoCo are imported on first use.
"""

import functools
import math
import os

import numpy as np

M1, M2, L1, L2, S1, S2 = 1.4, 1.0, 0.30, 0.33, 0.11, 0.16
I1, I2 = 0.025, 0.045  # about the joints
A1, A2, A3 = I1 + I2 + M2 * L1**2, M2 * L1 * S2, I2
B_DIAG, B_OFF = 0.05, 0.025
# Compiles the whole scan as one function rather than dispatching each operation.
# XLA reads this once, so it has no effect if JAX has already run something.
XLA_FLAGS = "--xla_backend_extra_options=xla_cpu_small_while_loop_byte_threshold=100000000"


def _make_sincos(real, rint):
    """Branch-free sin and cos that a compiler can vectorise, unlike calls to libm.

    Reduces by pi to |r| <= pi/2, then sums the Taylor series.  Meant for joint angles:
    the absolute error is about (1 + |x|) machine epsilons.
    """
    terms = 10 if real is np.float64 else 6
    sin_c = tuple(real((-1) ** k / math.factorial(2 * k + 1)) for k in range(terms))
    cos_c = tuple(real((-1) ** k / math.factorial(2 * k)) for k in range(terms + 1))
    pi, inv_pi = real(math.pi), real(1 / math.pi)
    half, one, four = real(0.5), real(1), real(4)

    def sincos(x):
        k = rint(x * inv_pi)
        r = x - k * pi
        sign = one - four * abs(half * k - rint(half * k))
        z = r * r
        s, c = sin_c[terms - 1], cos_c[terms]
        for i in range(terms - 1):
            s = s * z + sin_c[terms - 2 - i]
        for i in range(terms):
            c = c * z + cos_c[terms - 1 - i]
        return sign * r * s, sign * c

    return sincos


def _make_accel(real, sincos):
    """Forward dynamics, in plain arithmetic that works on scalars, arrays and tracers."""
    a2, a3, a13 = real(A2), real(A3), real(A1 - A3)
    bd, bo, det0, one = real(B_DIAG), real(B_OFF), real((A1 - A3) * A3), real(1)

    def accel(q2, v1, v2, u1, u2):
        s, c = sincos(q2)
        h, g, w = a2 * s, a2 * c, v1 + v2
        # In absolute link angles the mass matrix is [[a1 - a3, g], [g, a3]].
        t2 = u2 - bo * v1 - bd * v2
        f1 = u1 - bd * v1 - bo * v2 - t2 + h * w * w
        f2 = t2 - h * v1 * v1
        inv = one / (det0 - g * g)
        first = (a3 * f1 - g * f2) * inv
        return first, (a13 * f2 - g * f1) * inv - first

    return accel


def _make_step(real, sincos, inline=lambda f: f):
    """One RK4 step on separate state components."""
    accel = inline(_make_accel(real, sincos))
    half, sixth, two = real(0.5), real(1 / 6), real(2)

    @inline
    def step(q1, q2, v1, v2, u1, u2, dt):
        h, w = half * dt, sixth * dt
        a1_, a2_ = accel(q2, v1, v2, u1, u2)
        vb1, vb2 = v1 + h * a1_, v2 + h * a2_
        b1, b2 = accel(q2 + h * v2, vb1, vb2, u1, u2)
        vc1, vc2 = v1 + h * b1, v2 + h * b2
        c1, c2 = accel(q2 + h * vb2, vc1, vc2, u1, u2)
        vd1, vd2 = v1 + dt * c1, v2 + dt * c2
        d1, d2 = accel(q2 + dt * vc2, vd1, vd2, u1, u2)
        return (
            q1 + w * (v1 + two * (vb1 + vc1) + vd1),
            q2 + w * (v2 + two * (vb2 + vc2) + vd2),
            v1 + w * (a1_ + two * (b1 + c1) + d1),
            v2 + w * (a2_ + two * (b2 + c2) + d2),
        )

    return step


def _prepare(q0, torques):
    real = np.float32 if torques.dtype == np.float32 else np.float64
    return real, np.ascontiguousarray(q0, real), np.ascontiguousarray(torques, real)


def numpy_rollout(q0, torques, dt, *, chunk=8192):
    """Vectorised over the batch, in chunks whose temporaries stay in cache."""
    real, q0, torques = _prepare(q0, torques)
    step = _make_step(real, lambda x: (np.sin(x), np.cos(x)))
    out = np.empty_like(torques)
    for lo in range(0, len(q0), chunk):
        part = slice(lo, lo + chunk)
        q1, q2 = q0[part].T
        state = q1, q2, np.zeros_like(q1), np.zeros_like(q1)
        for t in range(torques.shape[1]):
            u1, u2 = torques[part, t].T.copy()
            state = step(*state, u1, u2, real(dt))
            out[part, t, 0], out[part, t, 1] = state[:2]
    return out


@functools.cache
def _numba_kernels(real, polynomial=True, lanes=64):
    import numba

    jit = functools.partial(numba.njit, fastmath=True, error_model="numpy")
    inline = jit(forceinline=True)
    if polynomial:
        sincos = inline(_make_sincos(real, np.rint))
    else:
        sincos = inline(lambda x: (np.sin(x), np.cos(x)))
    step = _make_step(real, sincos, inline)

    @jit
    def per_rollout(q0, torques, dt, out):
        for b in range(torques.shape[0]):
            q1, q2, v1, v2 = q0[b, 0], q0[b, 1], real(0), real(0)
            for t in range(torques.shape[1]):
                u1, u2 = torques[b, t, 0], torques[b, t, 1]
                q1, q2, v1, v2 = step(q1, q2, v1, v2, u1, u2, dt)
                out[b, t, 0], out[b, t, 1] = q1, q2

    @jit
    def batch_inner(q0, torques, dt, out):
        # One flat scratch array with constant offsets lets LLVM rule out aliasing.
        x = np.empty(6 * lanes, real)
        q1, q2, v1, v2, u1, u2 = 0, lanes, 2 * lanes, 3 * lanes, 4 * lanes, 5 * lanes
        for lo in range(0, torques.shape[0], lanes):
            n = min(lanes, torques.shape[0] - lo)
            u, q = torques[lo : lo + n], out[lo : lo + n]
            x[:] = 0
            for i in range(n):
                x[q1 + i], x[q2 + i] = q0[lo + i, 0], q0[lo + i, 1]
            for t in range(torques.shape[1]):
                for i in range(n):
                    x[u1 + i], x[u2 + i] = u[i, t, 0], u[i, t, 1]
                for i in range(n):
                    x[q1 + i], x[q2 + i], x[v1 + i], x[v2 + i] = step(
                        x[q1 + i], x[q2 + i], x[v1 + i], x[v2 + i], x[u1 + i], x[u2 + i], dt
                    )
                for i in range(n):
                    q[i, t, 0], q[i, t, 1] = x[q1 + i], x[q2 + i]

    return per_rollout, batch_inner


def numba_rollout(q0, torques, dt):
    """Batch innermost, with a polynomial sincos so that LLVM vectorises the step."""
    real, q0, torques = _prepare(q0, torques)
    per_rollout, batch_inner = _numba_kernels(real)
    out = np.empty_like(torques)
    (per_rollout if len(q0) == 1 else batch_inner)(q0, torques, real(dt), out)
    return out


def configured_jax():
    os.environ.setdefault("XLA_FLAGS", XLA_FLAGS)
    import jax

    jax.config.update("jax_enable_x64", True)
    return jax


@functools.cache
def _jax_kernel(real, chunk=64):
    jax = configured_jax()
    jnp = jax.numpy
    accel = _make_accel(real, _make_sincos(real, jnp.rint))

    def rate(x, u):
        return jnp.stack([x[2], x[3], *accel(x[1], x[2], x[3], u[0], u[1])])

    def block(q0, torques, dt):
        # A stacked state is faster here than the separate components of _make_step.
        def body(x, u):
            a = rate(x, u)
            b = rate(x + dt / 2 * a, u)
            c = rate(x + dt / 2 * b, u)
            d = rate(x + dt * c, u)
            x = x + dt / 6 * (a + 2 * b + 2 * c + d)
            return x, x[:2]

        start = jnp.concatenate([q0.T, jnp.zeros_like(q0.T)])
        return jax.lax.scan(body, start, torques.transpose(1, 2, 0))[1].transpose(2, 0, 1)

    @jax.jit
    def kernel(q0, torques, dt):
        if len(q0) <= chunk or len(q0) % chunk:
            return block(q0, torques, dt)
        blocks = q0.reshape(-1, chunk, 2), torques.reshape(-1, chunk, *torques.shape[1:])
        return jax.lax.map(lambda x: block(*x, dt), blocks).reshape(torques.shape)

    return kernel


def jax_rollout(q0, torques, dt):
    """jit + scan, batch last, polynomial sincos; fastest for batches divisible by 64.

    Compiles once per shape.  Turns x64 on and sets XLA_FLAGS if it is unset.
    """
    real, q0, torques = _prepare(q0, torques)
    return np.asarray(_jax_kernel(real)(q0, torques, real(dt)))


@functools.cache
def _mujoco_model(dt):
    import mujoco

    c1, c2 = I1 - M1 * S1**2, I2 - M2 * S2**2  # about the centres of mass
    # A damped tendon of length q1 + q2 supplies the off-diagonal part of B.
    model = mujoco.MjModel.from_xml_string(f"""
    <mujoco>
      <option timestep="{dt}" integrator="RK4" gravity="0 0 0">
        <flag contact="disable" constraint="disable" gravity="disable"
              actuation="disable" sensor="disable"/>
      </option>
      <default><joint axis="0 0 1" damping="{B_DIAG - B_OFF}"/></default>
      <worldbody><body>
        <joint name="shoulder"/>
        <inertial pos="{S1} 0 0" mass="{M1}" diaginertia="{c1} {c1} {c1}"/>
        <body pos="{L1} 0 0">
          <joint name="elbow"/>
          <inertial pos="{S2} 0 0" mass="{M2}" diaginertia="{c2} {c2} {c2}"/>
        </body>
      </body></worldbody>
      <tendon><fixed damping="{B_OFF}">
        <joint joint="shoulder" coef="1"/><joint joint="elbow" coef="1"/>
      </fixed></tendon>
    </mujoco>""")
    return model, mujoco.MjData(model)


def mujoco_rollout(q0, torques, dt):
    """mujoco.rollout on one thread, with torques as applied generalised forces."""
    import mujoco
    from mujoco import rollout

    model, data = _mujoco_model(float(dt))
    start = np.zeros((len(q0), 5))  # time, qpos, qvel
    start[:, 1:3] = q0
    spec = mujoco.mjtState.mjSTATE_QFRC_APPLIED.value
    states, _ = rollout.rollout(model, data, start, torques, control_spec=spec)
    return np.ascontiguousarray(states[:, :, 1:3])


def make_inputs(batch, steps=100, seed=0):
    """Start angles in [0, 2) rad and white-noise torques of 2 N m standard deviation."""
    rng = np.random.default_rng(seed)
    return rng.uniform(0, 2, (batch, 2)), rng.normal(0, 2, (batch, steps, 2))
