"""Kernels of each task's own correction to the fitted model: a small ridge regression.

Its F = 5 n + 1 features are the joints' accelerations, velocities, travels and directions, a
constant, and the model's torques. `tasks` picks the rows of `equations` and `latest`.
"""

from gar._core.friction cimport fitted_direction
from gar._core.lanes cimport mad
from gar._core.sums cimport dot

import numpy as np


cdef void _load_features(
    double[:, ::1] table, const double[:, :, :, :] states, const double[:, :] q0,
    const double[:, :, :] modelled, Py_ssize_t i,
) noexcept nogil:
    cdef Py_ssize_t j, t, samples = states.shape[2], n = states.shape[3]
    for j in range(n):
        for t in range(samples):
            table[j, t] = states[2, i, t, j]
            table[n + j, t] = states[1, i, t, j]
            table[2 * n + j, t] = states[0, i, t, j] - q0[i, j]
            table[4 * n + 1 + j, t] = modelled[i, t, j]
        for t in range(samples):
            table[3 * n + j, t] = fitted_direction(table[n + j, t])
    for t in range(samples):
        table[4 * n, t] = 1


cdef void _add_rows(
    double* equations, const double* rows, Py_ssize_t size, Py_ssize_t width, Py_ssize_t windows,
    double floor,
) noexcept nogil:
    # Scaled so that each trial has the same say, however far it moved.
    cdef Py_ssize_t w, f, g
    cdef double weight, power = floor * windows
    for w in range(windows):
        power += dot(rows + w * width, rows + w * width, size) / size
    for w in range(windows):
        for f in range(size):
            weight = rows[w * width + f] / power
            for g in range(width):
                equations[f * width + g] = mad(
                    weight, rows[w * width + g], equations[f * width + g]
                )


def update(
    double[:, :, ::1] equations, double[:, :, ::1] latest, const Py_ssize_t[::1] tasks,
    const double[:, :, :, :] evidence, const double[:, :, :] modelled, const double[:, :, :] path,
    const double[:, ::1] bumps, const double[::1] scale, double trusted, double forgetting,
):
    """Add a trial, as means under (W, T) `bumps`. Windows past `trusted` from the path fade."""
    cdef Py_ssize_t steps = evidence.shape[2], n = evidence.shape[3], windows = bumps.shape[0]
    cdef Py_ssize_t size = scale.shape[0], width = size + n, i, b, j, t, w, f
    cdef double[:, ::1] table = np.empty((width + 1, steps))
    cdef double[:, :, ::1] rows = np.empty((2, windows, width))
    cdef const double[:, :] q0 = evidence[0, :, 0]
    cdef double strayed, trust, mean
    cdef bint known
    with nogil:
        for i in range(tasks.shape[0]):
            b = tasks[i]
            _load_features(table, evidence, q0, modelled, i)
            for t in range(steps):
                table[width, t] = 0
                for j in range(n):
                    table[size + j, t] = evidence[3, i, t, j]
                    mean = evidence[0, i, t, j] - path[i, t, j]
                    table[width, t] += mean * mean
            strayed = 0
            for w in range(windows):
                strayed = max(strayed, dot(&table[width, 0], &bumps[w, 0], steps) / trusted**2)
                trust = 1 / (1 + strayed * strayed)
                known = latest[b, w, 4 * n] != 0
                for f in range(width):
                    mean = dot(&table[f, 0], &bumps[w, 0], steps) / (scale[f] if f < size else 1)
                    rows[0, w, f] = trust * mean
                    rows[1, w, f] = trust * (mean - latest[b, w, f]) if known else 0
                    latest[b, w, f] = mean if trust > 0.5 else 0
            for f in range(size):
                for j in range(width):
                    equations[b, f, j] *= forgetting
            _add_rows(&equations[b, 0, 0], &rows[0, 0, 0], size, width, windows, 1e-2)
            # Between trials the unexplained part cancels, so their difference says more.
            _add_rows(&equations[b, 0, 0], &rows[1, 0, 0], size, width, windows, 1e-4)


def weights(
    const double[:, :, ::1] equations, const double[:, :, ::1] latest,
    const Py_ssize_t[::1] tasks, const double[::1] ridge, const double[::1] scale, double usual,
):
    """The (A, F, n) torque of each feature. It fades if the relative residual is only `usual`."""
    cdef Py_ssize_t size = scale.shape[0], width = equations.shape[2], n = width - size
    cdef Py_ssize_t i, b, f, g, j, w
    result = np.empty((tasks.shape[0], size, n))
    cdef double[:, :, ::1] out = result
    cdef double[:, ::1] work = np.empty((size, width))
    cdef double factor, seen, expected
    with nogil:
        for i in range(tasks.shape[0]):
            b = tasks[i]
            for f in range(size):
                for g in range(width):
                    work[f, g] = equations[b, f, g]
                work[f, f] += ridge[f]
            # Elimination needs no pivots on a positive definite system. LAPACK's cost for each
            # call is several times the work at this size.
            for f in range(size):
                for g in range(size):
                    if g != f:
                        factor = -work[g, f] / work[f, f]
                        for j in range(f + 1, width):
                            work[g, j] = mad(factor, work[f, j], work[g, j])
            seen = expected = 0
            for w in range(latest.shape[1]):
                if latest[b, w, 4 * n]:
                    for j in range(n):
                        factor = latest[b, w, size + j] / scale[size - n + j]
                        seen += factor * factor
                        expected += usual * usual
            factor = seen / (seen + expected) if expected else 1
            for f in range(size):
                for j in range(n):
                    out[i, f, j] = factor * work[f, size + j] / (work[f, f] * scale[f])
    return result


def torques(
    const double[:, :, ::1] weights, const double[:, :, :, :] states, const double[:, :] q0,
    const double[:, :, :] modelled,
):
    """The (A, S, n) correction at these states, where the model gives `modelled`."""
    cdef Py_ssize_t samples = states.shape[2], n = states.shape[3], size = weights.shape[1]
    cdef Py_ssize_t i, j, f, t
    result = np.empty((weights.shape[0], samples, n))
    cdef double[:, :, ::1] out = result
    cdef double[:, ::1] table = np.empty((size + 1, samples))
    cdef double* total = &table[size, 0]
    cdef const double* feature
    cdef double weight
    with nogil:
        for i in range(weights.shape[0]):
            _load_features(table, states, q0, modelled, i)
            for j in range(n):
                for t in range(samples):
                    total[t] = 0
                for f in range(size):
                    weight, feature = weights[i, f, j], &table[f, 0]
                    for t in range(samples):
                        total[t] = mad(weight, feature[t], total[t])
                for t in range(samples):
                    out[i, t, j] = total[t]
    return result
