# What happens to a command once a step, before the arm gets it: feedback, limits and noise.

from libc.math cimport M_PI, sqrt
from libc.stdint cimport int32_t, uint64_t
from libc.string cimport memcpy

from gar._core.integrator cimport Arm, command_count, joint_count, mass_and_bias
from gar._core.lanes cimport real
from gar._core.layout cimport MAX_JOINTS
from gar._core.series cimport Turn, turn_of
from gar._core.simd cimport WIDTH, clamp, clear, fma, fnma, lanes_of, splat, vec
from gar._core.tiles cimport Block, View, gather
from gar._core.triangle cimport entry


cdef struct Feedback:
    # Adds kp (reference - q) + kd (reference' - v), as it was `delay + lag` steps before.
    View kp  # rows of n gains, or of n by n
    View kd
    Py_ssize_t delay
    double lag  # the part of a step, by which two of them are blended
    View lower  # limits on the total, if any
    View upper
    # If given, the feedback is an acceleration. The mass matrix, with this added to its diagonal,
    # turns it into a torque.
    View added_inertia


cdef struct Controller:
    # One vector's copy of the feedback, and its memory.
    vec* kp
    vec* kd
    vec* lower
    vec* upper
    vec* added_inertia
    vec* mass
    vec* history  # a ring of delay + 2 steps
    uint64_t keys[WIDTH]  # of the noise


cdef inline void start_controller(
    Controller* c, const Feedback* feedback, Block block, Py_ssize_t n
) noexcept nogil:
    gather(c.kp, &feedback.kp, block, 0, 1)
    gather(c.kd, &feedback.kd, block, 0, 1)
    gather(c.lower, &feedback.lower, block, 0, 1)
    gather(c.upper, &feedback.upper, block, 0, 1)
    gather(c.added_inertia, &feedback.added_inertia, block, 0, 1)
    clear(c.history, (feedback.delay + 2) * n)


cdef inline vec* _remembered(
    const Controller* c, const Feedback* feedback, Py_ssize_t t, Py_ssize_t n
) noexcept nogil:
    if not feedback.delay:
        return c.history + (t & 1) * n
    return c.history + (t + feedback.delay + 2) % (feedback.delay + 2) * n


cdef inline void add_feedback(
    Arm* arm, const Controller* c, const Feedback* feedback, const vec* reference, Py_ssize_t t,
    double dt, int features,
) noexcept nogil:
    # `reference` points at step t's row, between its neighbours.
    cdef Py_ssize_t i, j, n = joint_count(arm)
    cdef vec* now = _remembered(c, feedback, t, n)
    cdef vec error[MAX_JOINTS]
    cdef vec lateness[MAX_JOINTS]
    cdef vec torque
    for j in range(n):
        error[j] = reference[j] - arm.stage[0].q[j]
        lateness[j] = splat(0)  # the reference is taken to start as the plant does
        if t:
            lateness[j] = fma(
                splat(0.5 / dt), reference[j + n] - reference[j - n], -arm.stage[0].v[j]
            )
    for i in range(n):
        if feedback.kp.width == n:
            torque = fma(c.kp[i], error[i], c.kd[i] * lateness[i])
        else:
            torque = splat(0)
            for j in range(n):
                torque += fma(c.kp[i * n + j], error[j], c.kd[i * n + j] * lateness[j])
        now[i] = torque

    if feedback.added_inertia.data:
        mass_and_bias(arm, c.mass, lateness, features)
        for j in range(n):
            error[j] = now[j]
        for i in range(n):
            torque = c.added_inertia[i] * error[i]
            for j in range(n):
                torque = fma(entry(c.mass, i, j), error[j], torque)
            now[i] = torque

    cdef const vec* newer = _remembered(c, feedback, t - feedback.delay, n)
    cdef const vec* older = _remembered(c, feedback, t - feedback.delay - 1, n)
    for j in range(n):
        torque = arm.command[j] + fma(splat(feedback.lag), older[j] - newer[j], newer[j])
        if feedback.lower.data:
            torque = clamp(torque, c.lower[j], c.upper[j])
        arm.command[j] = torque


cdef inline void pull_feedback(
    const Controller* c, const Feedback* feedback, const vec* command_bar, Py_ssize_t t,
    Py_ssize_t n, vec* q_bar, vec* v_bar,
) noexcept nogil:
    # For steps in falling order, of feedback that has neither limits nor added inertia.
    cdef Py_ssize_t i, j, gain
    cdef vec* now = _remembered(c, feedback, t, n)
    cdef const vec* sooner = _remembered(c, feedback, t + feedback.delay, n)
    cdef const vec* later = _remembered(c, feedback, t + feedback.delay + 1, n)
    cdef bint diagonal = feedback.kp.width == n
    cdef vec torque_bar
    for i in range(n):
        now[i] = command_bar[i]
        torque_bar = fma(splat(feedback.lag), later[i] - sooner[i], sooner[i])
        for j in range(i if diagonal else 0, i + 1 if diagonal else n):
            gain = i if diagonal else i * n + j
            q_bar[j] = fnma(c.kp[gain], torque_bar, q_bar[j])
            if t:
                v_bar[j] = fnma(c.kd[gain], torque_bar, v_bar[j])


cdef inline uint64_t _mix(uint64_t x) noexcept nogil:
    # The output function of SplitMix64.
    x = (x ^ x >> 30) * 0xbf58476d1ce4e5b9ULL
    x = (x ^ x >> 27) * 0x94d049bb133111ebULL
    return x ^ x >> 31


cdef inline void start_noise(Controller* c, const uint64_t* seeds, Block block) noexcept nogil:
    cdef Py_ssize_t i
    for i in range(WIDTH):
        c.keys[i] = _mix(_mix(seeds[block.first + min(i, block.count - 1)]) + 1)


cdef inline double _log(double x) noexcept nogil:
    # To 1e-9, in a form that vectorises: x = 2^e m, with m near 1, and log m = 2 atanh s.
    cdef uint64_t bits
    memcpy(&bits, &x, 8)
    cdef int32_t e = <int32_t>((bits + 0x00095f6200000000ULL) >> 52) - 1023
    bits -= <uint64_t>e << 52
    memcpy(&x, &bits, 8)
    cdef double s = (x - 1) / (x + 1), z = s * s
    return e * 0.6931471805599453 + s * (
        2 + z * (2 / 3.0 + z * (2 / 5.0 + z * (2 / 7.0 + z * (2 / 9.0))))
    )


cdef inline void scale_by_noise(
    const Arm* arm, const Controller* c, vec* values, Py_ssize_t t, int features
) noexcept nogil:
    # Each is multiplied by 1 + noise * a standard normal number, which follows by Box and
    # Muller's method from the rollout's key, the step and the command alone.
    cdef Py_ssize_t i, pair, m = command_count(arm, features)
    cdef uint64_t bits, count
    cdef vec radius = splat(0), angle = splat(0)
    cdef Turn turn
    for pair in range((m + 1) // 2):
        count = <uint64_t>(t * m + pair) * 0x9e3779b97f4a7c15ULL
        for i in range(WIDTH):
            bits = _mix(c.keys[i] + count)
            lanes_of(&radius)[i] = <real>sqrt(-2 * _log((<int32_t>(bits >> 33) + 0.5) / 2.0**31))
            lanes_of(&angle)[i] = <real>(<int32_t>bits * (M_PI / 2.0**31))
        turn = turn_of(angle)
        radius = radius * arm.p.noise
        values[2 * pair] *= fma(radius, turn.cos, splat(1))
        if 2 * pair + 1 < m:
            values[2 * pair + 1] *= fma(radius, turn.sin, splat(1))
