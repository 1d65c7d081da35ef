"""Least squares with bounds or with few columns, and linear responses: one problem at a time.

SciPy's solvers cost many times the work of problems this small, of which there are thousands.
"""

cimport cython
from libc.math cimport INFINITY, sqrt
from libc.string cimport memcpy, memset

from gar._core.dense cimport eliminate
from gar._core.lanes cimport mad

import numpy as np

cdef enum:
    MOST_ITERATIONS = 40

cdef double GIVE = 1e-7  # bounds are soft, with a quadratic penalty of weight 1 / GIVE


cdef inline void _add_row(
    double* band, double* moment, const double* row, Py_ssize_t width, double weight, double pull
) noexcept nogil:
    # band[i, k] is the normal matrix's entry (i, i + k).
    cdef Py_ssize_t i, k
    cdef double value
    for i in range(width):
        moment[i] = mad(pull, row[i], moment[i])
        value = weight * row[i]
        for k in range(width - i):
            band[i * width + k] = mad(value, row[i + k], band[i * width + k])


cdef void _solve_banded(double* band, double* x, Py_ssize_t size, Py_ssize_t width) noexcept nogil:
    # L D L' in place. Both arrays have `width` spare rows at the end.
    cdef Py_ssize_t i, j, k
    cdef double factor
    cdef double* row
    for i in range(size):
        row = band + i * width
        row[0] = 1 / row[0] if row[0] > 0 else 0
        for j in range(1, width):
            factor = -row[j] * row[0]
            x[i + j] = mad(factor, x[i], x[i + j])
            for k in range(width - j):
                row[j * width + k] = mad(factor, row[j + k], row[j * width + k])
    for j in range(width):
        x[size + j] = 0
    for i in range(size - 1, -1, -1):
        factor = x[i]
        for j in range(width - 1, 0, -1):
            factor = mad(-band[i * width + j], x[i + j], factor)
        x[i] = factor * band[i * width]


cdef inline double _apply(const double* row, const double* x, Py_ssize_t width) noexcept nogil:
    cdef double total = 0
    cdef Py_ssize_t k
    for k in range(width):
        total = mad(row[k], x[k], total)
    return total


@cython.final
cdef class _Bounded:
    """A primal-dual interior point method (Nocedal and Wright 2006, section 16.6)."""

    cdef const double[:, :, :] rows
    cdef const Py_ssize_t[::1] offsets
    cdef double[:, :, ::1] bands
    cdef double[:, ::1] vectors, room, slack, force, slack_step, force_step
    cdef Py_ssize_t size, width

    cdef void solve(self, Py_ssize_t b, double* x, double accuracy) noexcept nogil:
        # Bound r is sides[s] * row . x <= room[r, s]; `bands[0]` and `vectors[0]` are the cost.
        cdef Py_ssize_t r, s, count = 0, size = self.size, width = self.width
        cdef Py_ssize_t rows = self.rows.shape[1]
        cdef double value, centre, gap, weight, pull, stiffness, side, shrink, length = 0
        cdef double left = 1
        cdef double* new = &self.vectors[1, 0]
        cdef bint broken = False
        self._reset()
        _solve_banded(&self.bands[1, 0, 0], new, size, width)
        for r in range(rows):
            value = _apply(&self.rows[b, r, 0], new + self.offsets[r], width)
            for s in range(2):
                self.slack[r, s] = self.room[r, s] - (1 - 2 * s) * value
                broken |= self.slack[r, s] < 0
                count += self.room[r, s] < INFINITY
        memcpy(x, new, size * sizeof(double))
        if not broken:
            return
        for r in range(rows):
            for s in range(2):
                self.slack[r, s] = max(self.slack[r, s], 0.1)
                self.force[r, s] = 1 / (self.slack[r, s] * count)
        for _ in range(MOST_ITERATIONS):
            gap = 0
            for r in range(rows):
                for s in range(2):
                    if self.room[r, s] < INFINITY:
                        gap += self.slack[r, s] * self.force[r, s]
            if gap < accuracy and left < accuracy:
                break
            centre = (0.05 if length > 0.7 else 0.2) * gap / count
            self._reset()
            for r in range(rows):
                weight = pull = 0
                for s in range(2):
                    if self.room[r, s] < INFINITY:
                        # The new force is force_step + stiffness * side * (row . new x).
                        value = self.force[r, s]
                        stiffness = 1 / (self.slack[r, s] + GIVE * value)
                        self.force_step[r, s] = stiffness * (
                            centre + value * (self.slack[r, s] - self.room[r, s])
                        )
                        self.slack_step[r, s] = stiffness * value
                        weight += stiffness * value
                        pull -= (1 - 2 * s) * self.force_step[r, s]
                if weight:
                    _add_row(
                        &self.bands[1, self.offsets[r], 0], new + self.offsets[r],
                        &self.rows[b, r, 0], width, weight, pull,
                    )
            _solve_banded(&self.bands[1, 0, 0], new, size, width)
            shrink = 0.99
            for r in range(rows):
                value = _apply(&self.rows[b, r, 0], new + self.offsets[r], width)
                for s in range(2):
                    if self.room[r, s] < INFINITY:
                        side = (1 - 2 * s) * value
                        pull = mad(self.slack_step[r, s], side, self.force_step[r, s])
                        self.force_step[r, s] = pull - self.force[r, s]
                        self.slack_step[r, s] = (
                            self.room[r, s] + GIVE * pull - side - self.slack[r, s]
                        )
                        if -self.force_step[r, s] > shrink * self.force[r, s]:
                            shrink = -self.force_step[r, s] / self.force[r, s]
                        if -self.slack_step[r, s] > shrink * self.slack[r, s]:
                            shrink = -self.slack_step[r, s] / self.slack[r, s]
            length = 0.99 / shrink
            left *= 1 - length
            for r in range(size):
                x[r] += length * (new[r] - x[r])
            for r in range(rows):
                for s in range(2):
                    if self.room[r, s] < INFINITY:
                        self.slack[r, s] += length * self.slack_step[r, s]
                        self.force[r, s] += length * self.force_step[r, s]

    cdef void _reset(self) noexcept nogil:
        cdef Py_ssize_t length = self.size + self.width
        memcpy(&self.bands[1, 0, 0], &self.bands[0, 0, 0], length * self.width * sizeof(double))
        memcpy(&self.vectors[1, 0], &self.vectors[0, 0], length * sizeof(double))


def bounded_least_squares(
    const double[:, :, :] rows, const Py_ssize_t[::1] offsets, const double[:, :] weights,
    const double[:, :] targets, const double[:, :] low, const double[:, :] high, Py_ssize_t size,
    double accuracy,
):
    """The (B, size) x that minimise sum(weights * (A x - targets)**2) with low <= A x <= high.

    Row r of A is the contiguous `rows[b, r]`, from column `offsets[r]` on, and zero past `size`.
    Bounded rows and the cost should be of order one; the cost is met to within `accuracy`.
    """
    cdef _Bounded method = _Bounded()
    cdef Py_ssize_t b, r, width = rows.shape[2]
    method.rows, method.offsets, method.size, method.width = rows, offsets, size, width
    method.bands = np.empty((2, size + width, width))
    method.vectors = np.empty((2, size + width))
    method.room, method.slack, method.force, method.slack_step, method.force_step = np.empty(
        (5, rows.shape[1], 2)
    )
    result = np.empty((rows.shape[0], size))
    cdef double[:, ::1] out = result
    with nogil:
        for b in range(rows.shape[0]):
            memset(&method.bands[0, 0, 0], 0, (size + width) * width * sizeof(double))
            memset(&method.vectors[0, 0], 0, (size + width) * sizeof(double))
            for r in range(rows.shape[1]):
                method.room[r, 0], method.room[r, 1] = high[b, r], -low[b, r]
                if weights[b, r]:
                    _add_row(
                        &method.bands[0, offsets[r], 0], &method.vectors[0, offsets[r]],
                        &rows[b, r, 0], width, weights[b, r], weights[b, r] * targets[b, r],
                    )
            method.solve(b, &out[b, 0], accuracy)
    return result


def forward_selection(
    const double[:, :, :] gram, const double[:, :, :] moment, Py_ssize_t most, Py_ssize_t forced,
    double independent,
):
    """The (B, most) columns that in turn lower the squared error most, and by how much.

    `gram` is (B, P, P) and `moment` (B, P, outputs). The first `forced` columns are taken in order,
    and the share `independent` of a column's power must be new. This is a Cholesky factorisation
    that pivots on the gain.
    """
    cdef Py_ssize_t b, k, p, o, step, best, size = gram.shape[1], outputs = moment.shape[2]
    most = min(most, size)
    columns, drops = np.zeros((gram.shape[0], most), np.intp), np.zeros((gram.shape[0], most))
    cdef Py_ssize_t[:, ::1] chosen = columns
    cdef double[:, ::1] gains = drops, factor = np.empty((most, size))
    cdef double[:, ::1] left = np.empty((outputs, size))
    cdef double[::1] spare = np.empty(size), gain = np.empty(size), least = np.empty(size)
    cdef double value
    cdef double* column
    cdef const double* earlier
    with nogil:
        for b in range(gram.shape[0]):
            for p in range(size):
                spare[p] = gram[b, p, p]
                least[p] = independent * spare[p]
                for o in range(outputs):
                    left[o, p] = moment[b, p, o]
            for step in range(most):
                for p in range(size):
                    gain[p] = 0
                for o in range(outputs):
                    for p in range(size):
                        gain[p] = mad(left[o, p], left[o, p], gain[p])
                for p in range(size):
                    gain[p] = gain[p] / spare[p] if spare[p] > least[p] else 0
                best = step if step < forced else 0
                for p in range(0 if step < forced else size):
                    best = p if gain[p] > gain[best] else best
                chosen[b, step], gains[b, step], column = best, gain[best], &factor[step, 0]
                for p in range(size):
                    column[p] = gram[b, best, p]
                for k in range(step):
                    value, earlier = -factor[k, best], &factor[k, 0]
                    for p in range(size):
                        column[p] = mad(value, earlier[p], column[p])
                value = 1 / sqrt(spare[best]) if spare[best] > least[best] else 0
                for p in range(size):
                    column[p] *= value
                    spare[p] -= column[p] * column[p]
                spare[best] = 0
                for o in range(outputs):
                    gain[0] = -value * left[o, best]
                    for p in range(size):
                        left[o, p] = mad(gain[0], column[p], left[o, p])
    return columns, drops


def respond(const double[:, :, :, :, :] impedance, const double[:, :, :, :] inputs, double dt):
    """The (B, S, n, K) displacements after each of S steps that (B, S, n, K) inputs cause.

    The equation is mass x'' + damping x' + stiffness x = input, with (B, S, 3, n, n) matrices. Its
    steps are implicit, which damps the fast modes that a fitted model gets wrong.
    """
    cdef Py_ssize_t b, t, i, j, k, n = inputs.shape[2], count = inputs.shape[3], width = 4 * n
    result = np.zeros((inputs.shape[0], inputs.shape[1] + 2, n, count))
    cdef double[:, :, :, ::1] out = result
    cdef double[:, ::1] system = np.empty((n, width))
    cdef double[:, ::1] push = np.empty((n, count))
    cdef double mass, drag, first, second, third
    cdef double* x
    cdef const double* now
    cdef const double* before
    with nogil:
        for b in range(inputs.shape[0]):
            for t in range(inputs.shape[1]):
                for i in range(n):
                    for j in range(n):
                        mass = impedance[b, t, 2, i, j] / (dt * dt)
                        drag = impedance[b, t, 1, i, j] / dt
                        system[i, j] = mass + drag + impedance[b, t, 0, i, j]
                        system[i, n + j], system[i, 2 * n + j] = 2 * mass + drag, -mass
                        system[i, 3 * n + j] = i == j
                    for k in range(count):
                        push[i, k] = inputs[b, t, i, k]
                eliminate(&system[0, 0], n, width)
                for i in range(n):
                    x = &out[b, t + 2, i, 0]
                    for j in range(n):
                        first, second = system[i, n + j], system[i, 2 * n + j]
                        third = system[i, 3 * n + j]
                        now, before = &out[b, t + 1, j, 0], &out[b, t, j, 0]
                        for k in range(count):
                            x[k] += mad(first, now[k], mad(second, before[k], third * push[j, k]))
    return result[:, 2:]
