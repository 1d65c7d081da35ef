"""Filters along the time axis of (B, T, n) signals."""

from libc.math cimport INFINITY, floor, sqrt
from libc.string cimport memcpy

from gar._core.lanes cimport mad
from gar._core.sums cimport dot

import numpy as np


def smooth(const double[:, :, ::1] values, const double[:] widths):
    """A nearly Gaussian filter, with a deviation of `widths[b]` samples, that keeps both ends.

    Three-point passes reach further and further, so the cost grows as the width's logarithm.
    """
    cdef Py_ssize_t b, t, j, gap, passes, rows = values.shape[1], n = values.shape[2]
    cdef Py_ssize_t size = rows * n, reach
    result = np.array(values)
    cdef double[:, :, ::1] out = result
    cdef double[::1] scratch = np.empty(3 * size)
    cdef double* padded = &scratch[size]
    cdef double* x
    cdef double variance, side
    with nogil:
        for b in range(values.shape[0]):
            x, variance, gap, passes = &out[b, 0, 0], widths[b] * widths[b], 1, 0
            while variance > 1e-9 and gap < rows:
                side, reach = min(0.25, 0.5 * variance / (gap * gap)), gap * n
                memcpy(padded, x, size * sizeof(double))
                for t in range(1, gap + 1):
                    for j in range(n):
                        padded[j - t * n] = 2 * x[j] - x[j + t * n]
                        padded[size + j + (t - 1) * n] = (
                            2 * x[size - n + j] - x[size + j - (t + 1) * n]
                        )
                for t in range(size):
                    x[t] += side * ((padded[t - reach] - x[t]) + (padded[t + reach] - x[t]))
                variance -= 2 * side * gap * gap
                passes += 1
                if passes % 3 == 0:
                    gap *= 2
    return result


def difference_powers(const double[:, :, ::1] values, Py_ssize_t most):
    """The (B, most) mean squares of the second, fourth and further even differences."""
    cdef Py_ssize_t b, k, t, size, n = values.shape[2]
    result = np.zeros((values.shape[0], most))
    cdef double[:, ::1] out = result
    cdef double[:, ::1] scratch = np.empty((2, values.shape[1] * n))
    cdef const double* x
    cdef double* y
    with nogil:
        for b in range(values.shape[0]):
            x, size = &values[b, 0, 0], values.shape[1] * n
            for k in range(min(most, (values.shape[1] - 1) // 2)):
                y, size = &scratch[k % 2, 0], size - 2 * n
                for t in range(size):
                    y[t] = (x[t + 2 * n] - x[t + n]) - (x[t + n] - x[t])
                out[b, k], x = dot(y, y, size) / size, y
    return result


def ranges(const double[:, :, ::1] values):
    """The (2, B, n) least and greatest values, passing over NaN."""
    cdef Py_ssize_t b, t, j
    result = np.empty((2, values.shape[0], values.shape[2]))
    cdef double[:, :, ::1] out = result
    cdef double low, high, x
    with nogil:
        for b in range(values.shape[0]):
            for j in range(values.shape[2]):
                low = high = values[b, 0, j]
                for t in range(values.shape[1]):
                    x = values[b, t, j]
                    low, high = x if x < low else low, x if x > high else high
                out[0, b, j], out[1, b, j] = low, high
    return result


def limit(
    double[:, :, ::1] commands, const double[:, ::1] bounds, const double[::1] change,
    const double[::1] bend, const double[:, :] before, const double[:, :] slope,
):
    """Bring commands within (2, m) `bounds` and limits on their two differences, in place.

    `before` is the command in force at the start, and `slope` its last change; NaN in `before`
    leaves the first command free. A command that is not finite repeats the last.
    """
    cdef Py_ssize_t b, t, j
    cdef double x, last, low, high, most, step
    with nogil:
        for b in range(commands.shape[0]):
            for j in range(commands.shape[2]):
                last, low, high, most = before[b, j], bounds[0, j], bounds[1, j], change[j]
                step = slope[b, j]
                for t in range(commands.shape[1]):
                    x = commands[b, t, j]
                    if x - x != 0:
                        x = last if last == last else 0
                    if bend[j] < INFINITY and last == last:
                        x = min(x, last + _can_stop(high - last, bend[j]))
                        x = max(x, last - _can_stop(last - low, bend[j]))
                        x = min(max(x, last + step - bend[j]), last + step + bend[j])
                    if x > last + most:
                        x = last + most
                    elif x < last - most:
                        x = last - most
                    x = low if x < low else high if x > high else x
                    step = x - last if last == last else 0
                    commands[b, t, j] = last = x


cdef inline double _can_stop(double room, double bend) noexcept nogil:
    # The largest step after which steps that each shrink by `bend` end within `room`.
    if room == INFINITY:
        return room
    cdef double count = floor(0.5 + sqrt(0.25 + 2 * max(room, 0) / bend))
    return room / count + 0.5 * bend * (count - 1)


def linger(const double[:, :, ::1] commands, double kept):
    """Commands that rise at once, but keep the share `kept` of any fall for a step."""
    result = np.array(commands)
    cdef double[:, :, ::1] out = result
    cdef Py_ssize_t b, t, j
    with nogil:
        for b in range(out.shape[0]):
            for t in range(1, out.shape[1]):
                for j in range(out.shape[2]):
                    out[b, t, j] += kept * max(out[b, t - 1, j] - out[b, t, j], 0)
    return result


def add_lagged(
    const double[:, :, :, :] coefficients, const Py_ssize_t[::1] lags,
    const double[:, :, ::1] values, double[:, :, ::1] out, bint periodic,
):
    """``out[t, i] += sum(coefficients[t, i, l, j] * values[t - lags[l], j])``, in order of time.

    Values are (S, c, K), for K signals at once. They are zero before the start, unless periodic.
    With `out` as the values, and no lag of zero, this solves a difference equation.
    """
    cdef Py_ssize_t t, i, lag, j, k, then, steps = out.shape[0], count = out.shape[2]
    cdef double weight
    cdef double* total
    cdef const double* row
    with nogil:
        for t in range(steps):
            for i in range(out.shape[1]):
                total = &out[t, i, 0]
                for lag in range(lags.shape[0]):
                    then = t - lags[lag]
                    if then < 0 and periodic:
                        then = (then % steps + steps) % steps
                    for j in range(values.shape[1] if then >= 0 else 0):
                        weight, row = coefficients[t, i, lag, j], &values[then, j, 0]
                        if weight:
                            for k in range(count):
                                total[k] = mad(weight, row[k], total[k])
