"""Kernels of the inverse model: its terms along a path, their sum, and its derivatives.

A term is a product of variables. Variable 0 is the constant 1, and variable 1 + k is described by
row k of `variables`: its kind, its joint, a size and an offset. Rows of `factors` list a term's
variables, padded with zeros. Paths are (B, T + 1, n), and terms are found at their first T rows.
"""

cimport cython
from libc.math cimport exp, fabs, floor, sqrt

from gar._core.lanes cimport mad
from gar._core.trig cimport sincos

import numpy as np

cpdef enum Kind:
    COS  # of size * (q - offset)
    SIN
    POSITION  # q - offset
    TRAVEL  # since the start
    VELOCITY
    ACCELERATION
    SPEED
    DIRECTION  # of the velocity `offset` seconds later, smoothed over speeds of about `size`
    HYSTERESIS  # Dahl's friction state, which reverses over a travel of about `size`
    MEMORY  # the velocity through a lag of `size` seconds
    WINDOW  # the mean acceleration over `size` seconds, `offset` later, less the present one

cdef enum:
    RUN = 128  # samples summed at a time


@cython.final
cdef class _Table:
    """The variables of one path at a time, a row for each."""

    cdef const double[:, ::1] variables
    cdef double[:, ::1] values
    cdef double[:, :, ::1] motion  # q, v, a, and the velocity over the step before
    cdef Py_ssize_t steps, pitch
    cdef double dt

    def __init__(self, variables, const double[:, :, ::1] paths, double dt):
        self.variables, self.steps, self.dt = variables, paths.shape[1] - 1, dt
        self.pitch = (self.steps + RUN - 1) // RUN * RUN + 8
        self.values = np.ones((1 + len(variables), self.pitch))
        self.motion = np.empty((paths.shape[2], 4, self.steps + 1))

    cdef void load(self, const double* path, const double* v0) noexcept nogil:
        cdef Py_ssize_t j, k, t, steps = self.steps, n = self.motion.shape[0]
        cdef double rate = 1 / self.dt
        cdef double* q
        cdef double* v
        cdef double* a
        cdef double* before
        for j in range(n):
            q, v = &self.motion[j, 0, 0], &self.motion[j, 1, 0]
            a, before = &self.motion[j, 2, 0], &self.motion[j, 3, 0]
            for t in range(steps + 1):
                q[t] = path[t * n + j]
            for t in range(steps):
                before[t + 1] = rate * (q[t + 1] - q[t])
            # Mirrored, so that the first acceleration is that of the whole first step.
            before[0] = 2 * v0[j] - before[1]
            for t in range(steps):
                v[t] = 0.5 * (before[t + 1] + before[t])
                a[t] = rate * (before[t + 1] - before[t])
            before[0] = v0[j]
        for k in range(self.variables.shape[0]):
            self._fill(&self.values[1 + k, 0], &self.variables[k, 0])

    cdef void _fill(self, double* row, const double* variable) noexcept nogil:
        cdef Py_ssize_t t, steps = self.steps, j = <Py_ssize_t>variable[1]
        cdef int kind = <int>variable[0]
        cdef double size = variable[2], offset = variable[3], state = 0, share
        cdef const double* q = &self.motion[j, 0, 0]
        cdef const double* v = &self.motion[j, 1, 0]
        cdef const double* a = &self.motion[j, 2, 0]
        cdef const double* before = &self.motion[j, 3, 0]
        if kind == COS:
            for t in range(steps):
                row[t] = sincos(size * (q[t] - offset)).cos
        elif kind == SIN:
            for t in range(steps):
                row[t] = sincos(size * (q[t] - offset)).sin
        elif kind == POSITION or kind == TRAVEL:
            offset = q[0] if kind == TRAVEL else offset
            for t in range(steps):
                row[t] = q[t] - offset
        elif kind == VELOCITY or kind == ACCELERATION:
            q = v if kind == VELOCITY else a
            for t in range(steps):
                row[t] = q[t]
        elif kind == SPEED:
            for t in range(steps):
                row[t] = fabs(v[t])
        elif kind == DIRECTION:
            for t in range(steps):
                row[t] = 0
            self._add_velocity(row, j, offset, 1)
            for t in range(steps):
                row[t] /= sqrt(mad(row[t], row[t], size * size))
        elif kind == HYSTERESIS:
            for t in range(steps):
                share = before[t] * (self.dt / size)
                state = (state + share) * (1 / (1 + fabs(share)))
                row[t] = state
        elif kind == MEMORY:
            state, share = v[0], exp(-self.dt / size)
            for t in range(steps):
                state = mad(share, state, (1 - share) * before[t])
                row[t] = state
        else:
            for t in range(steps):
                row[t] = -a[t]
            self._add_velocity(row, j, offset + 0.5 * size, 1 / size)
            self._add_velocity(row, j, offset - 0.5 * size, -1 / size)
            self._fold_start(row, j, offset + 0.5 * size, 1 / size)
            self._fold_start(row, j, offset - 0.5 * size, -1 / size)

    cdef void _fold_start(
        self, double* row, Py_ssize_t j, double later, double weight
    ) noexcept nogil:
        # What a window would ask for before the start is mirrored into the first steps. Without
        # that impulse, an error in the first velocity could never be corrected.
        cdef const double* before = &self.motion[j, 3, 0]
        cdef double place = max(min(later / self.dt + 0.5, self.steps - 1), -1)
        cdef Py_ssize_t t, shift = <Py_ssize_t>floor(place)
        for t in range(shift + 1):
            row[t] += weight * mad(
                place - shift, before[shift - t + 1] - before[shift - t],
                before[shift - t] - before[0],
            )

    cdef void _add_velocity(
        self, double* row, Py_ssize_t j, double later, double weight
    ) noexcept nogil:
        # The path keeps its first velocity before its start, and its late acceleration after.
        cdef Py_ssize_t t, steps = self.steps
        cdef double place = max(min(later / self.dt + 0.5, 1e9), -1e9)
        cdef Py_ssize_t shift = <Py_ssize_t>floor(place)
        cdef double far = weight * (place - shift), near = weight - far
        cdef const double* before = &self.motion[j, 3, 0]
        cdef Py_ssize_t back = min(steps, 4)
        cdef double slope = (before[steps] - before[steps - back]) / back
        cdef Py_ssize_t first = min(max(-shift, 0), steps)
        cdef Py_ssize_t last = min(max(steps - shift, first), steps)
        for t in range(first):
            row[t] += weight * before[0]
        for t in range(first, last):
            row[t] += mad(near, before[t + shift], far * before[t + shift + 1])
        for t in range(last, steps):
            row[t] += weight * mad(slope, t + place - steps, before[steps])

    cdef inline void multiply(
        self, double* term, const int* factors, Py_ssize_t depth, Py_ssize_t first,
        Py_ssize_t count, Py_ssize_t skipped,
    ) noexcept nogil:
        cdef Py_ssize_t d, t
        cdef const double* row = &self.values[factors[0] if skipped else 0, first]
        for t in range(count):
            term[t] = row[t]
        for d in range(1, depth):
            if not factors[d]:
                break
            if d != skipped:
                row = &self.values[factors[d], first]
                for t in range(count):
                    term[t] *= row[t]


def terms(
    const double[:, :, ::1] paths, const double[:, ::1] v0, double dt, variables,
    const int[:, ::1] factors, const double[::1] window, Py_ssize_t first, Py_ssize_t stride,
    double[:, :, :] out,
):
    """Fill (F, B, R) `out` with each term's sums under a `window` that moves on by `stride`."""
    cdef _Table table = _Table(variables, paths, dt)
    cdef double[::1] term = np.empty(table.steps)
    cdef Py_ssize_t b, f, r, t, count = (out.shape[2] - 1) * stride + window.shape[0]
    cdef double total
    if first + count > table.steps:
        raise ValueError("the windows pass the end of the path")
    with nogil:
        for b in range(paths.shape[0]):
            table.load(&paths[b, 0, 0], &v0[b, 0])
            for f in range(factors.shape[0]):
                table.multiply(&term[0], &factors[f, 0], factors.shape[1], first, count, -1)
                for r in range(out.shape[2]):
                    total = 0
                    for t in range(window.shape[0]):
                        total = mad(window[t], term[r * stride + t], total)
                    out[f, b, r] = total


def commands(
    const double[:, :, ::1] paths, const double[:, ::1] v0, double dt, variables,
    const int[:, ::1] factors, const double[:, ::1] weights, double delay, double keep,
):
    """The (B, T, m) held commands whose effect is the sum of the terms under (F, m) weights.

    They act `delay` steps late, through a lag that leaves the share `keep` after each step.
    """
    cdef _Table table = _Table(variables, paths, dt)
    cdef Py_ssize_t b, f, j, t, run, first, count, steps = table.steps, m = weights.shape[1]
    result = np.empty((paths.shape[0], steps, m))
    cdef double[:, :, ::1] out = result
    cdef double[:, ::1] sums = np.empty((m + 1, table.pitch))
    cdef double term[RUN]
    cdef double weight
    cdef double* total
    with nogil:
        for b in range(paths.shape[0]):
            table.load(&paths[b, 0, 0], &v0[b, 0])
            for run in range((steps + RUN - 1) // RUN):
                first = run * RUN
                count = min(<Py_ssize_t>RUN, (steps - first + 7) & -8)
                for j in range(m):
                    for t in range(count):
                        sums[j, 1 + first + t] = 0
                for f in range(factors.shape[0]):
                    table.multiply(term, &factors[f, 0], factors.shape[1], first, count, -1)
                    for j in range(m):
                        weight, total = weights[f, j], &sums[j, 1 + first]
                        if weight:
                            for t in range(count):
                                total[t] = mad(weight, term[t], total[t])
            for j in range(m):
                _hold(&sums[j, 1], &sums[m, 0], steps)
                _lead(&sums[m, 0], &out[b, 0, j], steps, m, delay, keep)
    return result


cdef inline void _hold(double* knots, double* held, Py_ssize_t steps) noexcept nogil:
    # A second difference of positions reflects the mean of the two commands held around it. This
    # undoes that mean to second order, and the mirror at the start keeps the total impulse.
    cdef Py_ssize_t t
    cdef double slope = knots[steps - 1] - knots[max(steps - 2, 0)]
    knots[steps], knots[steps + 1] = knots[steps - 1] + slope, knots[steps - 1] + 2 * slope
    (knots - 1)[0] = knots[1]
    for t in range(steps):
        held[t] = 0.625 * (knots[t] + knots[t + 1]) - 0.125 * (knots[t - 1] + knots[t + 2])


cdef inline void _lead(
    double* held, double* out, Py_ssize_t steps, Py_ssize_t m, double delay, double keep
) noexcept nogil:
    cdef Py_ssize_t t, now, shift = <Py_ssize_t>min(delay, <double>steps)
    if not (delay or keep):
        for t in range(steps):
            out[t * m] = held[t]
        return
    for t in range(steps - 1, 0, -1):
        held[t] = (held[t] - keep * held[t - 1]) / (1 - keep)
    for t in range(steps):
        now = min(t + shift, steps - 1)
        out[t * m] = mad(delay % 1, held[min(now + 1, steps - 1)] - held[now], held[now])


def effects(const double[:, :, ::1] held, double delay, double keep):
    """What (B, T, m) held commands amount to at the start of each step: `commands` in reverse.

    The first command is taken to have been held since long before.
    """
    cdef Py_ssize_t b, j, t, steps = held.shape[1], shift = <Py_ssize_t>min(delay, <double>steps)
    result = np.empty((held.shape[0], steps, held.shape[2]))
    cdef double[:, :, ::1] out = result
    cdef double before, now, late = delay % 1
    with nogil:
        for b in range(held.shape[0]):
            for j in range(held.shape[2]):
                before = held[b, 0, j]
                for t in range(steps):
                    now = (1 - late) * held[b, max(t - shift, 0), j]
                    now += late * held[b, max(t - shift - 1, 0), j]
                    now = mad(keep, before - now, now)
                    out[b, t, j], before = 0.5 * (before + now), now
    return result


def impedance(
    const double[:, :, ::1] paths, const double[:, ::1] v0, double dt, variables,
    const int[:, ::1] factors, const double[:, ::1] weights,
):
    """The (B, T, 3, m, n) stiffness, damping and mass: the sum's derivatives by q, v and a."""
    cdef _Table table = _Table(variables, paths, dt)
    cdef Py_ssize_t b, f, d, i, j, t, steps = table.steps, m = weights.shape[1]
    result = np.zeros((paths.shape[0], 3, m, paths.shape[2], steps))
    cdef double[:, :, :, :, ::1] out = result
    cdef double[:, ::1] slopes = np.ones((table.variables.shape[0], steps))
    cdef double[::1] term = np.empty(steps)
    cdef const double* variable
    cdef double* total
    cdef double size, offset, weight
    cdef int kind
    with nogil:
        for b in range(paths.shape[0]):
            table.load(&paths[b, 0, 0], &v0[b, 0])
            for f in range(slopes.shape[0]):
                variable = &table.variables[f, 0]
                kind, j = <int>variable[0], <Py_ssize_t>variable[1]
                size, offset = variable[2], variable[3]
                if kind == COS:
                    for t in range(steps):
                        slopes[f, t] = -size * sincos(size * (table.motion[j, 0, t] - offset)).sin
                elif kind == SIN:
                    for t in range(steps):
                        slopes[f, t] = size * sincos(size * (table.motion[j, 0, t] - offset)).cos
            for f in range(factors.shape[0]):
                for d in range(factors.shape[1]):
                    if not factors[f, d]:
                        break
                    variable = &table.variables[factors[f, d] - 1, 0]
                    kind, j = <int>variable[0], <Py_ssize_t>variable[1]
                    if kind > ACCELERATION:
                        continue
                    table.multiply(&term[0], &factors[f, 0], factors.shape[1], 0, steps, d)
                    for t in range(steps):
                        term[t] *= slopes[factors[f, d] - 1, t]
                    for i in range(m):
                        weight, total = weights[f, i], &out[b, max(kind - TRAVEL, 0), i, j, 0]
                        for t in range(steps):
                            total[t] = mad(weight, term[t], total[t])
    return result.transpose(0, 4, 1, 2, 3)
