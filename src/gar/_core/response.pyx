"""Kernels of the fitted plant model: its terms along a movement, and its linear response.

A term is a product of variables. Variable 0 is the constant 1, and variable 1 + kind * n + j is
that kind of function of joint j. Rows of `factors` list a term's variables, padded with zeros.
"""

from libc.math cimport sqrt

from gar._core.friction cimport fitted_direction
from gar._core.lanes cimport mad
from gar._core.sums cimport dot
from gar._core.trig cimport Angle, sincos

import numpy as np

cpdef enum Kind:
    COS
    SIN
    POSITION
    TRAVEL  # since the start
    VELOCITY
    ACCELERATION
    DIRECTION  # of the velocity, smoothed
    KINDS

cdef enum:
    RUN = 128  # samples evaluated at a time


cdef void _load_variables(
    double[:, ::1] table, const double[:, :, :, :] states, const double[:, :] q0, Py_ssize_t b,
    Py_ssize_t first, Py_ssize_t count, const unsigned char* used,
) noexcept nogil:
    cdef Py_ssize_t j, t, n = states.shape[3]
    cdef double* row[<int>KINDS]
    cdef double start
    cdef Angle angle
    cdef int kind
    for t in range(count):
        table[0, t] = 1
    for j in range(n):
        for kind in range(KINDS):
            row[kind] = &table[1 + kind * n + j, 0]
        for t in range(count):
            row[<int>POSITION][t] = states[0, b, first + t, j]
            row[<int>VELOCITY][t] = states[1, b, first + t, j]
            row[<int>ACCELERATION][t] = states[2, b, first + t, j]
        start = q0[b, j]
        if used[1 + <int>COS * n + j] or used[1 + <int>SIN * n + j]:
            for t in range(count):
                angle = sincos(row[<int>POSITION][t])
                row[<int>COS][t] = angle.cos
                row[<int>SIN][t] = angle.sin
        for t in range(count):
            row[<int>TRAVEL][t] = row[<int>POSITION][t] - start
        if used[1 + <int>DIRECTION * n + j]:
            for t in range(count):
                row[<int>DIRECTION][t] = fitted_direction(row[<int>VELOCITY][t])


cdef bytearray _variables_used(const int[:, ::1] factors, Py_ssize_t n):
    cdef bytearray used = bytearray(1 + <int>KINDS * n)
    cdef Py_ssize_t f, d
    for f in range(factors.shape[0]):
        for d in range(factors.shape[1]):
            used[factors[f, d]] = 1
    return used


cdef inline void _multiply(
    double* term, const double* table, const int* factors, Py_ssize_t depth, Py_ssize_t count
) noexcept nogil:
    cdef Py_ssize_t d, t
    cdef const double* row = table + factors[0] * RUN
    for t in range(count):
        term[t] = row[t]
    for d in range(1, depth):
        if not factors[d]:
            break
        row = table + factors[d] * RUN
        for t in range(count):
            term[t] *= row[t]


def terms(
    const double[:, :, :, :] states, const double[:, :] q0, const int[:, ::1] factors,
    double[:, :, :] out,
):
    """Fill (B, F, S) `out` with each term, at (3, B, S, n) positions, speeds and accelerations.

    The last axis of `out` must be contiguous.
    """
    cdef Py_ssize_t b, f, run, count, samples = states.shape[2]
    cdef double[:, ::1] table = np.empty((1 + <int>KINDS * states.shape[3], RUN))
    cdef bytearray marks = _variables_used(factors, states.shape[3])
    cdef const unsigned char* used = marks
    with nogil:
        for b in range(states.shape[1]):
            for run in range((samples + RUN - 1) // RUN):
                count = min(<Py_ssize_t>RUN, samples - run * RUN)
                _load_variables(table, states, q0, b, run * RUN, count, used)
                for f in range(factors.shape[0]):
                    _multiply(
                        &out[b, f, run * RUN], &table[0, 0], &factors[f, 0], factors.shape[1], count
                    )


def torques(
    const double[:, :, :, :] states, const double[:, :] q0, const int[:, ::1] factors,
    const double[:, ::1] weights,
):
    """The (B, S, n) sum of the terms under (F, n) weights."""
    cdef Py_ssize_t b, f, j, t, run, count, samples = states.shape[2], n = states.shape[3]
    result = np.empty((states.shape[1], samples, n))
    cdef double[:, :, ::1] out = result
    cdef double[:, ::1] table = np.empty((1 + (<int>KINDS + 1) * n, RUN))
    cdef double* sums = &table[1 + <int>KINDS * n, 0]
    cdef double term[RUN]
    cdef double weight
    cdef bytearray marks = _variables_used(factors, states.shape[3])
    cdef const unsigned char* used = marks
    with nogil:
        for b in range(states.shape[1]):
            for run in range((samples + RUN - 1) // RUN):
                count = min(<Py_ssize_t>RUN, samples - run * RUN)
                _load_variables(table, states, q0, b, run * RUN, count, used)
                for t in range(n * RUN):
                    sums[t] = 0
                for f in range(factors.shape[0]):
                    _multiply(term, &table[0, 0], &factors[f, 0], factors.shape[1], count)
                    for j in range(n):
                        weight = weights[f, j]
                        for t in range(count):
                            sums[j * RUN + t] = mad(weight, term[t], sums[j * RUN + t])
                for j in range(n):
                    for t in range(count):
                        out[b, run * RUN + t, j] = sums[j * RUN + t]
    return result


def differentiate(const double[:, :, ::1] q, const double[:, :] v0, double dt):
    """The (3, B, T, n) positions, velocities and accelerations at the start of each step."""
    cdef Py_ssize_t b, j, t, n = q.shape[2], size = (q.shape[1] - 1) * n
    result = np.empty((3, q.shape[0], q.shape[1] - 1, n))
    cdef double[:, :, :, ::1] out = result
    cdef double rate = 1 / dt
    cdef const double* path
    cdef double* v
    cdef double* a
    with nogil:
        for b in range(q.shape[0]):
            path, v, a = &q[b, 0, 0], &out[0, b, 0, 0], &out[2, b, 0, 0]
            for t in range(size):
                v[t] = path[t]
            v = &out[1, b, 0, 0]
            for j in range(n):
                v[j] = v0[b, j]
                a[j] = 2 * rate * (rate * (path[n + j] - path[j]) - v[j])
            for t in range(n, size):
                v[t] = 0.5 * rate * (path[t + n] - path[t - n])
                a[t] = rate * rate * ((path[t + n] - path[t]) - (path[t] - path[t - n]))
    return result


def respond(
    const double[:, :, :, ::1] nodes, const double[:, :, ::1] shared, const double[:, :, :] own
):
    """The (B, T, n, K + 1) displacements that (T, n, K) `shared` and (B, T, n) `own` inputs cause.

    With `nodes[b, i]` = [A, B, C], evenly spread over the steps and interpolated between them,
    x[t + 1] = A x[t] + B x[t - 1] + C u[t]. The first input acts for half a step.
    """
    cdef Py_ssize_t steps = shared.shape[0], n = shared.shape[1], count = shared.shape[2]
    result = np.empty((nodes.shape[0], steps, n, count + 1))
    cdef double[:, :, :, ::1] out = result
    cdef double[::1] gain = np.empty(3 * n)
    cdef Py_ssize_t b, t, j, m, k, below, above, last = nodes.shape[1] - 1
    cdef double place, first, second, third
    cdef double* x
    cdef const double* now
    cdef const double* before
    cdef const double* push
    with nogil:
        for b in range(nodes.shape[0]):
            for t in range(steps):
                place = t * last / <double>max(steps - 1, 1)
                below = <Py_ssize_t>place
                above = min(below + 1, last)
                for j in range(n):
                    for m in range(3 * n):
                        gain[m] = nodes[b, below, j, m] + (place - below) * (
                            nodes[b, above, j, m] - nodes[b, below, j, m]
                        )
                    x = &out[b, t, j, 0]
                    for k in range(count + 1):
                        x[k] = 0
                    for m in range(n):
                        third = gain[2 * n + m] if t else 0.5 * gain[2 * n + m]
                        push = &shared[t, m, 0]
                        for k in range(count):
                            x[k] = mad(third, push[k], x[k])
                        x[count] = mad(third, own[b, t, m], x[count])
                        if t:
                            first, second = gain[m], gain[n + m] if t > 1 else 0
                            now, before = &out[b, t - 1, m, 0], &out[b, max(t - 2, 0), m, 0]
                            for k in range(count + 1):
                                x[k] = mad(first, now[k], mad(second, before[k], x[k]))
    return result


def denoise(const double[:, :, ::1] measured, const double[:, :, ::1] goal, double dt):
    """Measured movements, with their departure from `goal` smoothed as far as its noise demands.

    Noise cancels out of the model's linear terms, but leaves a bias of the order of
    (noise / dt) ** 2 in its products. Row 0 becomes the goal's.
    """
    cdef Py_ssize_t b, t, passes, n = goal.shape[2], size = goal.shape[1] * n
    result = np.empty((goal.shape[0], goal.shape[1], n))
    cdef double[:, :, ::1] out = result
    cdef double[::1] scratch = np.empty(size)
    cdef double* spare = &scratch[0]
    cdef double* gap
    cdef const double* wanted
    cdef const double* seen
    cdef double variance
    with nogil:
        for b in range(goal.shape[0]):
            gap, wanted, seen = &out[b, 0, 0], &goal[b, 0, 0], &measured[b, 0, 0]
            for t in range(size):
                gap[t] = seen[t] - wanted[t] if t >= n else 0
            passes = 0
            if size > 16 * n:
                # A fourth difference leaves little of a movement, and 70 variances of white noise.
                for t in range(size - 4 * n):
                    spare[t] = (gap[t] + gap[t + 4 * n] + 6 * gap[t + 2 * n]) - 4 * (
                        gap[t + n] + gap[t + 3 * n]
                    )
                variance = dot(spare, spare, size - 4 * n) / (70 * (size - 4 * n))
                passes = <Py_ssize_t>min(20 * sqrt(variance) / dt, goal.shape[1] / 8.0, 200.0)
            for _ in range(passes):
                for t in range(n, size - n):
                    spare[t] = 0.25 * (gap[t - n] + gap[t + n]) + 0.5 * gap[t]
                for t in range(n, size - n):
                    gap[t] = spare[t]
            for t in range(size):
                gap[t] += wanted[t]
    return result


def drift_power(const double[:, :, ::1] torques, const double[:, ::1] mobility):
    """The mean squared displacement that each (T, n) sequence of knot torques gives a free mass."""
    cdef Py_ssize_t b, t, j, m, steps = torques.shape[1], n = torques.shape[2]
    result = np.zeros(torques.shape[0])
    cdef double[::1] out = result
    cdef double[:, ::1] sums = np.empty((n + 1, steps))
    cdef double speed, place
    cdef double* moved = &sums[n, 0]
    with nogil:
        for b in range(torques.shape[0]):
            for j in range(n):
                speed, place = -0.5 * torques[b, 0, j], 0
                for t in range(steps):
                    speed += torques[b, t, j]
                    place += speed
                    sums[j, t] = place
            for j in range(n):
                for t in range(steps):
                    moved[t] = 0
                for m in range(n):
                    for t in range(steps):
                        moved[t] = mad(mobility[j, m], sums[m, t], moved[t])
                out[b] += dot(moved, moved, steps) / (steps * n)
    return result


def blend(
    const double[:, :, :, :, ::1] evidence, const Py_ssize_t[::1] tasks,
    const double[:, :, :] weights, const double[:, :, :, ::1] goal,
):
    """The (4, A, T, n) sum of (H, 4, B, T, n) evidence under (A, H, T) weights, for some tasks.

    The first three parts are summed as departures from the (3, A, T, n) `goal`.
    """
    cdef Py_ssize_t i, h, k, t, j, steps = goal.shape[2], n = goal.shape[3]
    result = np.zeros((4, tasks.shape[0], steps, n))
    cdef double[:, :, :, ::1] out = result
    cdef double[:, ::1] scratch = np.zeros((2, steps * n))
    cdef double* weight = &scratch[0, 0]
    cdef double* total
    cdef const double* seen
    cdef const double* origin
    with nogil:
        for i in range(tasks.shape[0]):
            for h in range(evidence.shape[0]):
                for j in range(n):
                    for t in range(steps):
                        weight[t * n + j] = weights[i, h, t]
                for k in range(4):
                    total, seen = &out[k, i, 0, 0], &evidence[h, k, tasks[i], 0, 0]
                    origin = &goal[k, i, 0, 0] if k < 3 else &scratch[1, 0]
                    for t in range(steps * n):
                        total[t] = mad(weight[t], seen[t] - origin[t], total[t])
    return result


def knot_torques(const double[:, :, ::1] held, double delay, double keep):
    """Means of adjacent torques, after a `delay` in steps and a lag that leaves `keep` a step."""
    cdef Py_ssize_t b, t, n = held.shape[2], size = held.shape[1] * n
    cdef Py_ssize_t shift = n * <Py_ssize_t>min(delay, <double>held.shape[1])
    cdef double late = delay % 1
    result = np.empty((held.shape[0], held.shape[1], n))
    cdef double[:, :, ::1] out = result
    cdef double[::1] filtered = np.zeros(size)
    cdef const double* u
    cdef double* knots
    with nogil:
        for b in range(held.shape[0]):
            u, knots = &held[b, 0, 0], &out[b, 0, 0]
            if delay or keep:
                for t in range(shift, size):
                    filtered[t] = (1 - keep) * (1 - late) * u[t - shift]
                    if t >= shift + n:
                        filtered[t] += (1 - keep) * late * u[t - shift - n] + keep * filtered[t - n]
                u = &filtered[0]
            for t in range(n):
                knots[t] = u[t]
            for t in range(n, size):
                knots[t] = 0.5 * (u[t] + u[t - n])
    return result
