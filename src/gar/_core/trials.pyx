"""Scoring of trials, and the steps of greedy additive regression.

`active` lists the unfinished tasks. Arrays of one trial have a row for each of them, and all
others a row for every task. Each task is handled alone, so its bits do not depend on its batch.
"""

cimport cython
from libc.math cimport INFINITY, fabs, fmaf, isfinite, sqrt
from libc.string cimport memcpy

from gar._core.lanes cimport HAS_FMA
from gar._core.sums cimport dot, gap_product

import numpy as np


cdef inline void _copy(double* target, const double* source, Py_ssize_t size) noexcept nogil:
    memcpy(target, source, size * sizeof(double))


@cython.final
cdef class Scoreboard:
    """The best trial of each task so far. `best` is an object that holds the arrays."""

    cdef const double[:, :, ::1] targets
    cdef double[:, :, ::1] commands, trajectories, points
    cdef double[:, ::1] coefficients
    cdef double[::1] cost, rmse
    cdef Py_ssize_t[::1] trials
    cdef signed char[::1] halted
    cdef double effort
    cdef Py_ssize_t size, command_size, path_size
    cdef bint cartesian

    def __init__(self, targets, best, double effort, bint cartesian):
        self.targets = targets
        self.commands = best.commands
        self.trajectories = best.trajectories
        self.points = best.points if cartesian else best.trajectories
        self.coefficients = best.coefficients
        self.cost = best.cost
        self.rmse = best.rmse
        self.trials = best.trials
        self.halted = best.halted
        self.effort = effort
        self.cartesian = cartesian
        self.size = (self.targets.shape[1] - 1) * self.targets.shape[2]
        self.command_size = self.commands.shape[1] * self.commands.shape[2]
        self.path_size = self.trajectories.shape[1] * self.trajectories.shape[2]

    def score(
        self, const Py_ssize_t[::1] active, const double[:, :, ::1] commands,
        const double[:, :, ::1] points, double[:, ::1] scores,
    ):
        """Fill the rows of `scores` with costs and RMSEs, which are infinite if a trial failed."""
        cdef Py_ssize_t i
        cdef double squares, work = 0
        cdef const double* reached
        with nogil:
            for i in range(active.shape[0]):
                reached = &points[i, 1, 0]
                squares = gap_product(reached, reached, &self.targets[active[i], 1, 0], self.size)
                if self.effort:
                    work = self.effort * dot(
                        &commands[i, 0, 0], &commands[i, 0, 0], self.command_size
                    )
                if not isfinite(squares + work):
                    squares, work = INFINITY, 0
                scores[0, i] = (squares + work) / self.size
                scores[1, i] = sqrt(squares / self.size)

    def record(
        self, const Py_ssize_t[::1] active, const double[:, :, ::1] commands,
        const double[:, ::1] coefficients, const double[:, :, ::1] positions,
        const double[:, :, ::1] points, const double[:, ::1] scores,
        const double[::1] tol, Py_ssize_t[::1] remaining,
    ):
        """Keep the trials that are the best yet. Lists and counts the tasks that go on."""
        cdef Py_ssize_t i, b, count = 0
        with nogil:
            for i in range(active.shape[0]):
                b = active[i]
                if scores[0, i] < self.cost[b] or self.trials[b] == 0:
                    self.cost[b] = scores[0, i]
                    self.rmse[b] = scores[1, i]
                    _copy(&self.commands[b, 0, 0], &commands[i, 0, 0], self.command_size)
                    if coefficients is not None:
                        _copy(&self.coefficients[b, 0], &coefficients[i, 0], coefficients.shape[1])
                    _copy(&self.trajectories[b, 0, 0], &positions[i, 0, 0], self.path_size)
                    if self.cartesian:
                        _copy(&self.points[b, 0, 0], &points[i, 0, 0], self.size + points.shape[2])
                self.trials[b] += 1
                if not (self.halted[b] or self.rmse[b] <= tol[b]):
                    remaining[count] = b
                    count += 1
        return count


def worst_misses(const double[:, :, ::1] points, const double[:, :, ::1] targets):
    """The (B, d) largest error of each coordinate after the start, or NaN if the trial failed."""
    cdef Py_ssize_t b, t, j, last = points.shape[1] - 1
    result = np.empty((points.shape[0], points.shape[2]))
    cdef double[:, ::1] out = result
    cdef double worst
    with nogil:
        for b in range(points.shape[0]):
            for j in range(points.shape[2]):
                worst = fabs(points[b, last, j] - targets[b, last, j])
                for t in range(1, last):
                    worst = max(worst, fabs(points[b, t, j] - targets[b, t, j]))
                out[b, j] = worst
    return result


cdef enum:
    # Columns of a line search's state.
    PRIMITIVE
    STEP  # its coefficient in the coming trial, over that in the best one
    REFINING  # whether the coming trial is the second on this line
    COST_BEFORE
    STALLS
    REACH  # the share of a predicted step that is dared
    COLUMNS

cdef enum:
    SPAN = 64  # primitives correlated at a time, in registers

LINE_COLUMNS = COLUMNS
REACH_COLUMN = REACH
CORRELATION_SPAN = SPAN


cdef inline void _correlate(
    float* scores, const float* table, Py_ssize_t count, const double* signal, Py_ssize_t size,
    double weight,
) noexcept nogil:
    # scores += weight * signal @ table. Single precision is enough to rank, at half the traffic.
    cdef float totals[SPAN]
    cdef float value
    cdef const float* row = table
    cdef Py_ssize_t block, t, k
    for block in range(count // SPAN):
        for k in range(SPAN):
            totals[k] = 0
        for t in range(size):
            value = <float>signal[t]
            for k in range(SPAN):
                totals[k] = (
                    fmaf(value, row[k], totals[k]) if HAS_FMA else value * row[k] + totals[k]
                )
            row += SPAN
        for k in range(SPAN):
            scores[block * SPAN + k] += <float>weight * totals[k]


cdef inline Py_ssize_t _largest_magnitude(const float* values, Py_ssize_t count) noexcept nogil:
    # Magnitudes order as their bits do, and an integer maximum vectorises.
    cdef int bits
    cdef long long key, best = 0
    cdef Py_ssize_t k
    for k in range(count):
        memcpy(&bits, &values[k], sizeof(float))
        key = <long long>(bits & 0x7fffffff) << 32 | (count - k)
        best = max(best, key)
    return count - (best & 0x7fffffff)


@cython.final
cdef class LineSearches:
    """Greedy additive regression, whose aggregate is each task's best trial."""

    cdef Scoreboard best
    cdef const double[:, :, ::1] sequences
    cdef const float[:, :, ::1] response_table, sequence_table
    cdef const double[::1] norms
    cdef double[:, ::1] lines
    cdef double[::1] scratch
    cdef float[:, ::1] correlations
    cdef Py_ssize_t most, patience
    cdef double least_gain
    cdef signed char stalled

    def __init__(
        self, Scoreboard best, atoms, lines, correlations, scratch, most, patience, least_gain,
        stalled,
    ):
        self.best = best
        self.sequences = atoms.sequences
        self.response_table = atoms.response_table
        self.sequence_table = atoms.sequence_table
        self.norms = atoms.norms
        self.lines = lines
        self.correlations = correlations
        self.scratch = scratch
        self.most = most
        self.patience = patience
        self.least_gain = least_gain
        self.stalled = stalled

    def propose(
        self, const Py_ssize_t[::1] active, double[:, :, ::1] commands, double[:, ::1] coefficients
    ):
        cdef Py_ssize_t i, b, k, t
        cdef double step
        cdef const double* aggregate
        cdef const double* sequence
        cdef double* out
        with nogil:
            for i in range(active.shape[0]):
                b = active[i]
                k, step = <Py_ssize_t>self.lines[b, PRIMITIVE], self.lines[b, STEP]
                aggregate, sequence = &self.best.commands[b, 0, 0], &self.sequences[k, 0, 0]
                out = &commands[i, 0, 0]
                for t in range(self.best.command_size):
                    out[t] = aggregate[t] + step * sequence[t]
                _copy(&coefficients[i, 0], &self.best.coefficients[b, 0], coefficients.shape[1])
                coefficients[i, k] += step

    def observe(
        self, const Py_ssize_t[::1] active, const double[:, :, ::1] commands,
        const double[:, ::1] coefficients, const double[:, :, ::1] points,
        const double[:, ::1] scores, const double[:, :, :, ::1] pullback,
    ):
        """Choose each task's next step. Call it before the trial is recorded."""
        cdef Py_ssize_t i, b
        cdef double* line
        cdef double cost
        cdef bint better
        with nogil:
            for i in range(active.shape[0]):
                b, cost = active[i], scores[0, i]
                line = &self.lines[b, 0]
                better = cost < self.best.cost[b]
                if not isfinite(cost):
                    line[STEP] *= 0.5
                    if not isfinite(self.best.cost[b]):
                        self.best.halted[b] = self.stalled
                    continue
                if self.best.trials[b] and not line[REFINING] and self._refine(
                    b, &commands[i, 0, 0], &points[i, 1, 0], cost
                ):
                    continue
                cost = min(cost, self.best.cost[b])
                if not self.best.trials[b] or cost < (1 - self.least_gain) * line[COST_BEFORE]:
                    line[STALLS] = 0
                    self._rank(
                        b, &commands[i, 0, 0] if better else &self.best.commands[b, 0, 0],
                        &points[i, 1, 0] if better else &self.best.points[b, 1, 0], pullback,
                    )
                else:
                    line[STALLS] += 1
                line[COST_BEFORE] = cost
                self._take_next(b, &coefficients[i, 0] if better else &self.best.coefficients[b, 0])

    cdef bint _refine(
        self, Py_ssize_t b, const double* commands, const double* points, double cost
    ) noexcept nogil:
        # The secant through the aggregate and this trial gives the best step along the line.
        cdef const double* before = &self.best.points[b, 1, 0]
        cdef const double* aggregate = &self.best.commands[b, 0, 0]
        cdef double* line = &self.lines[b, 0]
        cdef Py_ssize_t size = self.best.size
        cdef double curve = gap_product(points, points, before, size)
        if self.best.effort:
            curve += self.best.effort * gap_product(
                commands, commands, aggregate, self.best.command_size
            )
        if not curve > 0:
            return False
        cdef double ratio = 0.5 + 0.5 * size * (self.best.cost[b] - cost) / curve
        ratio = max(min(ratio, 4.0), -4.0)
        if cost < self.best.cost[b]:
            ratio -= 1
        line[REACH] = min(2 * line[REACH], 1.0)
        if ratio * ratio * curve < 0.25 * self.least_gain * size * min(cost, self.best.cost[b]):
            return False
        line[STEP] *= ratio
        line[REFINING] = 1
        return True

    cdef void _rank(
        self, Py_ssize_t b, const double* commands, const double* points,
        const double[:, :, :, ::1] pullback,
    ) noexcept nogil:
        # Correlates every primitive with the descent direction of the cost.
        cdef Py_ssize_t k, t, j, d, count = self.correlations.shape[1]
        cdef Py_ssize_t n = self.best.trajectories.shape[2], size = self.best.path_size - n
        cdef Py_ssize_t width = self.best.targets.shape[2]
        cdef const double* target = &self.best.targets[b, 1, 0]
        cdef double* descent = &self.scratch[0]
        cdef float* scores = &self.correlations[b, 0]
        if pullback is None:
            for t in range(size):
                descent[t] = target[t] - points[t]
        else:
            for t in range(pullback.shape[1]):
                for j in range(n):
                    descent[t * n + j] = 0
                    for d in range(width):
                        descent[t * n + j] += pullback[b, t, d, j] * (
                            target[t * width + d] - points[t * width + d]
                        )
        for k in range(count):
            scores[k] = 0
        _correlate(scores, &self.response_table[0, 0, 0], count, descent, size, 1)
        if self.best.effort:
            _correlate(
                scores, &self.sequence_table[0, 0, 0], count, commands, self.best.command_size,
                -self.best.effort,
            )

    cdef void _take_next(self, Py_ssize_t b, const double* coefficients) noexcept nogil:
        cdef double* line = &self.lines[b, 0]
        cdef float* scores = &self.correlations[b, 0]
        cdef Py_ssize_t k, chosen = 0, used = 0, count = self.norms.shape[0]
        cdef double strongest = 0
        if self.most < count:
            for k in range(count):
                used += coefficients[k] != 0
        if used < self.most:
            chosen = _largest_magnitude(scores, count)
            strongest = fabs(scores[chosen])
        else:
            for k in range(count):
                if coefficients[k] != 0 and fabs(scores[k]) > strongest:
                    chosen, strongest = k, fabs(scores[k])
        if line[STALLS] >= self.patience or not 0 < strongest < INFINITY:
            self.best.halted[b] = self.stalled
            return
        line[PRIMITIVE] = chosen
        line[STEP] = line[REACH] * scores[chosen] / self.norms[chosen]
        line[REFINING] = 0
        scores[chosen] = 0
