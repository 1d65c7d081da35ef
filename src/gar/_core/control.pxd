# What happens to a command once a step, before the arm gets it: feedback, limits and noise.
#
# The joint controller adds kp (reference - q) + kd (reference' - v), as it was `delay + lag` steps
# before. Time-varying gains add gains[t] (nominal[t] - state).

from libc.math cimport M_PI, sqrt
from libc.stdint cimport int32_t, int64_t, uint64_t
from libc.string cimport memcpy

from gar._core.integrator cimport Arm, State, command_count, joint_count, mass_and_bias
from gar._core.job cimport COUNTER_DIGITS, DIGIT_BITS, KEY_DIGITS, MEMORY_HEAD, Job, Signals
from gar._core.lanes cimport real
from gar._core.layout cimport MAX_JOINTS
from gar._core.series cimport Turn, turn_of
from gar._core.simd cimport WIDTH, clamp, clear, copy, fma, fnma, if_less, lanes_of, splat, vec
from gar._core.tiles cimport Block, gather, scatter
from gar._core.triangle cimport add_product
from gar._core.workspace cimport Workspace, claim


cdef struct Controller:
    # One vector's copy of the feedback, and its memory. In a pullback, that holds cotangents.
    vec* kp
    vec* kd
    vec* lower
    vec* upper
    vec* added_inertia
    vec* mass
    vec* gains
    vec* nominal
    vec* memory  # as a state has it
    vec* history  # a ring of torques
    Py_ssize_t ring  # its length, a power of two
    vec begun  # positive if steps came before this job's
    uint64_t keys[WIDTH]  # of the noise, moved on past those steps
    uint64_t counts[WIDTH]  # of those steps


cdef inline void claim_controller(Workspace* w, const Job* job, Controller* c) noexcept nogil:
    cdef const Signals* s = &job.values
    cdef Py_ssize_t n = w.layout.joints
    if s.gains.data:
        c.gains, c.nominal = claim(w, s.gains.width), claim(w, s.nominal.width)
    if not s.kp.data:
        return
    c.ring = 2
    while c.ring < max(job.delay + 2, job.memory_rows):
        c.ring *= 2
    c.kp, c.kd = claim(w, s.kp.width), claim(w, s.kp.width)
    c.lower, c.upper, c.added_inertia = claim(w, n), claim(w, n), claim(w, n)
    c.mass, c.history = claim(w, w.layout.by_joint.row[n]), claim(w, c.ring * n)
    c.memory = claim(w, (MEMORY_HEAD + job.memory_rows) * n)


cdef inline vec* _remembered(const Controller* c, Py_ssize_t t, Py_ssize_t n) noexcept nogil:
    return c.history + (t & (c.ring - 1)) * n


cdef inline void recall(
    Controller* c, const Job* job, const Signals* s, Block block, bint at_end
) noexcept nogil:
    # Reads the memory in `s` from before the job's first step, or after its last.
    cdef Py_ssize_t k, n = s.memory.width, t = job.steps if at_end else 0
    clear(c.history, c.ring * n)
    clear(c.memory, MEMORY_HEAD * n)
    gather(c.memory, &s.memory if at_end else &s.memory0, block, 0, job.memory_rows)
    for k in range(job.memory_rows - MEMORY_HEAD):
        copy(_remembered(c, t - 1 - k, n), c.memory + (MEMORY_HEAD + k) * n, n)


cdef inline void memorise(
    Controller* c, const Job* job, const Signals* s, Block block, bint at_end
) noexcept nogil:
    cdef Py_ssize_t k, n = s.memory.width, t = job.steps if at_end else 0
    for k in range(job.memory_rows - MEMORY_HEAD):
        copy(c.memory + (MEMORY_HEAD + k) * n, _remembered(c, t - 1 - k, n), n)
    scatter(c.memory, &s.memory if at_end else &s.memory0, block, 0, job.memory_rows)


cdef inline void start_controller(Controller* c, const Job* job, Block block) noexcept nogil:
    cdef const Signals* s = &job.values
    c.begun = splat(0)
    if s.counter0.data:
        _read_counter(c, s, block)
    if s.kp.data:
        gather(c.kp, &s.kp, block, 0, 1)
        gather(c.kd, &s.kd, block, 0, 1)
    if s.lower.data:
        gather(c.lower, &s.lower, block, 0, 1)
        gather(c.upper, &s.upper, block, 0, 1)
        gather(c.added_inertia, &s.added_inertia, block, 0, 1)


cdef inline void hold_start(Controller* c, const vec* q, Py_ssize_t n) noexcept nogil:
    cdef Py_ssize_t j
    for j in range(n):
        c.memory[j] = if_less(splat(0), c.begun, c.memory[j], q[j])


cdef inline void add_feedback(
    Arm* arm, const Controller* c, const Job* job, const vec* reference, Py_ssize_t t, int features
) noexcept nogil:
    # `reference` points at step t's row, with the next after it.
    cdef const Signals* s = &job.values
    cdef Py_ssize_t i, j, n = joint_count(arm), following = n
    cdef vec* now = _remembered(c, t, n)
    cdef vec* before = c.memory + n
    cdef vec error[MAX_JOINTS]
    cdef vec lateness[MAX_JOINTS]
    cdef vec torque
    if not s.reference.data:
        reference, following = c.memory, 0
    for j in range(n):
        error[j] = reference[j] - arm.stage[0].q[j]
        lateness[j] = fma(
            splat(0.5 / job.dt), reference[j + following] - before[j], -arm.stage[0].v[j]
        )
        if not t:  # the reference is taken to start as the plant does
            lateness[j] = if_less(splat(0), c.begun, lateness[j], splat(0))
        before[j] = reference[j]
    for i in range(n):
        if s.kp.width == n:
            torque = fma(c.kp[i], error[i], c.kd[i] * lateness[i])
        else:
            torque = splat(0)
            for j in range(n):
                torque += fma(c.kp[i * n + j], error[j], c.kd[i * n + j] * lateness[j])
        now[i] = torque

    if s.added_inertia.data:
        mass_and_bias(arm, c.mass, lateness, features)
        for j in range(n):
            error[j] = now[j]
            now[j] *= c.added_inertia[j]
        add_product(now, c.mass, error, arm.layout)

    cdef const vec* newer = _remembered(c, t - job.delay, n)
    cdef const vec* older = _remembered(c, t - job.delay - 1, n)
    for j in range(n):
        torque = arm.command[j] + fma(splat(job.lag), older[j] - newer[j], newer[j])
        if s.lower.data:
            torque = clamp(torque, c.lower[j], c.upper[j])
        arm.command[j] = torque


cdef inline void pull_feedback(
    const Controller* c, const Job* job, const vec* command_bar, Py_ssize_t t, Py_ssize_t n,
    State* bar, vec* ahead_bar,
) noexcept nogil:
    # For steps in falling order, of feedback that has neither limits nor added inertia. Adds to
    # the cotangent of the reference's row t + 1, and puts that of row t just before it.
    cdef Py_ssize_t i, j, gain
    cdef vec* now = _remembered(c, t, n)
    cdef vec* newer = _remembered(c, t - job.delay, n)
    cdef vec* older = _remembered(c, t - job.delay - 1, n)
    cdef vec* before = c.memory + n
    cdef bint diagonal = job.values.kp.width == n
    cdef vec error_bar, lateness_bar
    for i in range(n):
        newer[i] = fma(splat(1 - job.lag), command_bar[i], newer[i])
        older[i] = fma(splat(job.lag), command_bar[i], older[i])
    for j in range(n):
        error_bar = splat(0)
        lateness_bar = splat(0)
        for i in range(j if diagonal else 0, j + 1 if diagonal else n):
            gain = i if diagonal else i * n + j
            error_bar = fma(c.kp[gain], now[i], error_bar)
            lateness_bar = fma(c.kd[gain], now[i], lateness_bar)
        if not t:
            lateness_bar = if_less(splat(0), c.begun, lateness_bar, splat(0))
        bar.q[j] -= error_bar
        bar.v[j] -= lateness_bar
        ahead_bar[j] = fma(splat(0.5 / job.dt), lateness_bar, ahead_bar[j])
        ahead_bar[j - n] = before[j] + error_bar
        before[j] = splat(-0.5 / job.dt) * lateness_bar
    clear(now, n)


cdef inline void read_gains(
    const Arm* arm, const Controller* c, const Signals* s, Block block, Py_ssize_t t
) noexcept nogil:
    # Leaves the state's error in `nominal`.
    cdef Py_ssize_t j, n = joint_count(arm)
    gather(c.gains, &s.gains, block, t, 1)
    gather(c.nominal, &s.nominal, block, t, 1)
    for j in range(s.nominal.width):
        c.nominal[j] -= arm.stage[0].q[j] if j < n else arm.stage[0].v[j - n]


cdef inline void add_gains(vec* command, const Controller* c, const Signals* s) noexcept nogil:
    cdef Py_ssize_t i, j, states = s.nominal.width
    for i in range(s.commands.width):
        for j in range(states):
            command[i] = fma(c.gains[i * states + j], c.nominal[j], command[i])


cdef inline void pull_gains(
    const vec* command_bar, const Controller* c, const Signals* s, State* bar
) noexcept nogil:
    # Replaces the gains and the error by their cotangents.
    cdef Py_ssize_t i, j, n = s.q0.width, states = s.nominal.width
    cdef vec error_bar
    for j in range(states):
        error_bar = splat(0)
        for i in range(s.commands.width):
            error_bar = fma(c.gains[i * states + j], command_bar[i], error_bar)
            c.gains[i * states + j] = command_bar[i] * c.nominal[j]
        c.nominal[j] = error_bar
        (&bar.q[j] if j < n else &bar.v[j - n])[0] -= error_bar


cdef inline uint64_t _mix(uint64_t x) noexcept nogil:
    # The output function of SplitMix64.
    x = (x ^ x >> 30) * 0xbf58476d1ce4e5b9ULL
    x = (x ^ x >> 27) * 0x94d049bb133111ebULL
    return x ^ x >> 31


cdef inline uint64_t _advance(uint64_t draws) noexcept nogil:
    return draws * 0x9e3779b97f4a7c15ULL


cdef inline uint64_t _number(const vec* digits, int count, Py_ssize_t lane) noexcept nogil:
    cdef uint64_t number = 0
    cdef int k
    for k in range(count):
        number += <uint64_t><int64_t>(lanes_of(&digits[k])[lane] + 0.5) << k * DIGIT_BITS
    return number


cdef inline void _read_counter(Controller* c, const Signals* s, Block block) noexcept nogil:
    cdef vec digits[COUNTER_DIGITS]
    cdef Py_ssize_t i
    gather(digits, &s.counter0, block, 0, 1)
    c.begun = digits[KEY_DIGITS] + digits[KEY_DIGITS + 1] - splat(0.5)
    for i in range(WIDTH):
        c.counts[i] = _number(digits + KEY_DIGITS, 2, i)
        c.keys[i] = _mix(_mix(_number(digits, KEY_DIGITS, i)) + 1)
        c.keys[i] += _advance(c.counts[i] * s.commands.width)


cdef inline void write_counter(const Controller* c, const Job* job, Block block) noexcept nogil:
    cdef vec digits[COUNTER_DIGITS]
    cdef Py_ssize_t i
    cdef int64_t count
    gather(digits, &job.values.counter0, block, 0, 1)
    for i in range(WIDTH):
        count = c.counts[i] + job.steps
        lanes_of(&digits[KEY_DIGITS])[i] = <real>(count & ((1 << DIGIT_BITS) - 1))
        lanes_of(&digits[KEY_DIGITS + 1])[i] = <real>(count >> DIGIT_BITS)
    scatter(digits, &job.values.counter, block, 0, 1)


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
        count = _advance(t * m + pair)
        for i in range(WIDTH):
            bits = _mix(c.keys[i] + count)
            lanes_of(&radius)[i] = <real>sqrt(-2 * _log((<int32_t>(bits >> 33) + 0.5) / 2.0**31))
            lanes_of(&angle)[i] = <real>(<int32_t>bits * (M_PI / 2.0**31))
        turn = turn_of(angle)
        radius = radius * arm.p.noise
        values[2 * pair] *= fma(radius, turn.cos, splat(1))
        if 2 * pair + 1 < m:
            values[2 * pair + 1] *= fma(radius, turn.sin, splat(1))
