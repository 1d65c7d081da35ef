"""The six-muscle arm by Numba, and MotorNet's own.

Each rollout starts at rest and relaxed, and returns the (batch, T, 2) angles after each step.
"""

import functools
import math

import numpy as np
from peers.two_link import _make_sincos

L1, M2, S2 = 0.309, 1.43, 0.165
I1, I2 = 0.051 + 1.82 * 0.135**2, 0.057 + M2 * S2**2
UPPER, COUPLING = I1 + M2 * L1**2, M2 * L1 * S2
OPTIMAL = np.array([0.134, 0.140, 0.092, 0.093, 0.137, 0.127])
SHOULDER = np.array([-0.03, 0.03, 0, 0, -0.03, 0.03])
FIBRE = np.array([0.112, 0.1662, 0.1139, 0.0485, 0.1289, 0.0819]) - SHOULDER * np.pi / 2
ELBOW = np.array([0, 0, -0.014, 0.025, -0.016, 0.03])
CURVE = np.array([0, 0, -0.004, -0.0022, -0.0057, -0.0032])
FORCE = np.array([838, 1207, 1422, 1549, 414, 603])
TABLE = np.column_stack([FIBRE - OPTIMAL, SHOULDER, ELBOW, CURVE, FORCE * OPTIMAL**2])
TABLE /= OPTIMAL[:, None]
SUBSTEPS = 4


@functools.cache
def _numba_kernel(lanes=64):
    import numba
    from numba.extending import intrinsic

    jit = functools.partial(numba.njit, fastmath=True, error_model="numpy")
    inline = jit(forceinline=True)
    sincos = inline(_make_sincos(np.float64, np.rint))
    series = tuple(1 / math.factorial(k) for k in range(13))

    @intrinsic
    def as_float(_, bits):
        def generate(context, builder, signature, arguments):
            return builder.bitcast(arguments[0], context.get_value_type(numba.float64))

        return numba.float64(numba.int64), generate

    @inline
    def exp(x):
        """A polynomial, which LLVM vectorises where it would not a call to libm."""
        k = np.rint(x * 1.4426950408889634)
        r = x - k * 0.6931471805599453
        total = series[12]
        for i in range(12):
            total = total * r + series[11 - i]
        return total * as_float((np.int64(np.int32(k)) + 1023) << 52)

    @jit
    def kernel(q0, commands, dt, out):
        # One flat scratch array with constant offsets lets LLVM rule out aliasing.
        w = np.zeros(48 * lanes)
        x, y, rate, after = 0, 10 * lanes, 20 * lanes, 30 * lanes
        u, t1, t2 = 40 * lanes, 46 * lanes, 47 * lanes
        h = dt / SUBSTEPS
        for lo in range(0, len(q0), lanes):
            n = min(lanes, len(q0) - lo)
            w[:] = 0
            for i in range(n):
                w[x + i], w[x + lanes + i] = q0[lo + i, 0], q0[lo + i, 1]
            for t in range(commands.shape[1]):
                for i in range(n):
                    for m in range(6):
                        w[u + m * lanes + i] = min(max(commands[lo + i, t, m], 0.0), 1.0)
                for _ in range(SUBSTEPS):
                    for i in range(10 * lanes):
                        w[y + i] = w[after + i] = w[x + i]
                    for k in range(4):
                        for i in range(2 * lanes):
                            w[t1 + i] = 0
                        for m in range(6):
                            slack, shoulder, elbow, curve, strength = TABLE[m]
                            own = w[(14 + m) * lanes :]
                            for i in range(lanes):
                                q2, a = w[y + lanes + i], own[i]
                                arm = elbow + 2 * curve * q2
                                stretch = slack + shoulder * w[y + i] + (elbow + curve * q2) * q2
                                s = shoulder * w[y + 2 * lanes + i] + arm * w[y + 3 * lanes + i]
                                top = 2.5 + 7.5 * a
                                speed = max(top + (35 if s > 0 else 1) * s, 0.0) / (
                                    top + (25 if s > 0 else -4) * s
                                )
                                passive = max(exp(5 / 0.6 * stretch) - 1, 0.0) / math.expm1(5.0)
                                pull = a * exp(-(stretch**2) / 0.45) * speed + passive
                                w[t1 + i] -= shoulder * strength * pull
                                w[t2 + i] -= arm * strength * pull
                            for i in range(lanes):
                                gap, slow = own[26 * lanes + i] - own[i], 0.5 + 1.5 * own[i]
                                own[10 * lanes + i] = gap * (
                                    1 / (0.015 * slow) if gap > 0 else slow / 0.05
                                )
                        for i in range(lanes):
                            sin, cos = sincos(w[y + lanes + i])
                            v1, v2 = w[y + 2 * lanes + i], w[y + 3 * lanes + i]
                            g, swing = COUPLING * cos, COUPLING * sin
                            f1 = w[t1 + i] - w[t2 + i] + swing * (v1 + v2) ** 2
                            f2 = w[t2 + i] - swing * v1**2
                            inverse = 1 / (UPPER * I2 - g * g)
                            first = (I2 * f1 - g * f2) * inverse
                            w[rate + i], w[rate + lanes + i] = v1, v2
                            w[rate + 2 * lanes + i] = first
                            w[rate + 3 * lanes + i] = (UPPER * f2 - g * f1) * inverse - first
                        lead, weight = h if k == 2 else h / 2, h / 3 if 0 < k < 3 else h / 6
                        for i in range(10 * lanes):
                            w[y + i] = w[x + i] + lead * w[rate + i]
                            w[after + i] += weight * w[rate + i]
                    for i in range(10 * lanes):
                        w[x + i] = w[after + i]
                for i in range(n):
                    out[lo + i, t, 0], out[lo + i, t, 1] = w[x + i], w[x + lanes + i]

    return kernel


def numba_rollout(q0, commands, dt):
    """The same model and RK4 steps as gar's, with the batch innermost and polynomial functions."""
    out = np.empty((*commands.shape[:2], 2))
    _numba_kernel()(q0, commands, dt, out)
    return out


def motornet_rollout(dt, method):
    """MotorNet's arm of the same muscles, in its float32, by one step of `method` a command."""
    import motornet
    import torch

    torch.set_num_threads(1)
    muscle = motornet.muscle.RigidTendonHillMuscleThelen()
    arm = motornet.effector.RigidTendonArm26(muscle, timestep=dt, integration_method=method)

    @torch.inference_mode()
    def run(q0, commands, _):
        start = torch.tensor(np.hstack([q0, 0 * q0]), dtype=torch.float32)
        arm.reset(options={"joint_state": start})
        path = []
        for action in torch.tensor(commands, dtype=torch.float32).unbind(1):
            arm.step(action)
            path.append(arm.states["joint"][:, :2])
        return torch.stack(path, 1).numpy()

    return run
