"""Scoring of trials, and the steps of greedy additive regression.

`active` lists the unfinished tasks. Arrays of one trial have a row for each of them, and all
others a row for every task. Each task is handled alone, so its bits do not depend on its batch.
"""

cimport cython
from libc.math cimport INFINITY, fabs, fmaf, isfinite, sqrt
from libc.string cimport memcpy

from gar._core.lanes cimport HAS_FMA
from gar._core.sums cimport PARTS, dot, gap_product

import numpy as np


cdef inline void _copy(double* target, const double* source, Py_ssize_t size) noexcept nogil:
    memcpy(target, source, size * sizeof(double))


cdef enum:
    # Rows of the scores of a trial.
    COST
    RMSE
    EXCESS  # the largest ratio of an error to its bound, so that at most 1 passes
    PASSED_LIMIT  # not zero if the trial passed a limit


@cython.final
cdef class Scorer:
    """The norm of an `Objective`, whose arrays it reads."""

    cdef const double[:, :, ::1] targets, weights
    cdef const double[:, ::1] tolerances, emphasis, totals
    cdef const double[::1] peak
    cdef double effort
    cdef bint pooled

    def __init__(self, objective):
        self.targets, self.weights = objective.targets, objective.weights
        self.tolerances, self.emphasis = objective.tolerances, objective.emphasis
        self.totals, self.peak = objective.totals, objective.peak
        self.effort, self.pooled = objective.effort, objective.pooled

    def score(
        self, const Py_ssize_t[::1] tasks, const double[:, :, ::1] commands,
        const double[:, :, ::1] points,
    ):
        """The (4, A) scores of trials, which are infinite if a trial did not run to its end."""
        result = np.zeros((4, tasks.shape[0]))
        cdef double[:, ::1] out = result
        cdef Py_ssize_t i, b, j, d = points.shape[2], size = (points.shape[1] - 1) * d
        cdef double[::1] sums = np.empty(PARTS * d)
        cdef double squares, cost, total, excess
        with nogil:
            for i in range(tasks.shape[0]):
                b, squares, cost, total = tasks[i], 0, 0, 0
                excess = self._sum(b, &points[i, 1, 0], size, d, &sums[0])
                for j in range(d):
                    squares, total = squares + sums[j], total + self.totals[b, j]
                    cost += self.emphasis[b, j] * sums[j]
                    if sums[j] and not self.pooled:
                        excess = max(
                            excess, sqrt(sums[j] / self.totals[b, j]) / self.tolerances[b, j]
                        )
                cost, squares = cost / total, sqrt(squares / total)
                if self.pooled and squares:
                    excess = max(excess, squares / self.tolerances[b, 0])
                if self.effort:
                    cost += self.effort / size * dot(
                        &commands[i, 0, 0], &commands[i, 0, 0],
                        commands.shape[1] * commands.shape[2],
                    )
                if not isfinite(cost):
                    cost = squares = excess = INFINITY
                out[COST, i], out[RMSE, i], out[EXCESS, i] = cost, squares, excess
        return result

    cdef double _sum(
        self, Py_ssize_t b, const double* points, Py_ssize_t size, Py_ssize_t d, double* sums
    ) noexcept nogil:
        # Leaves each output's weighted squares in `sums`, and returns the worst error over `peak`.
        cdef const double* targets = &self.targets[b, 1, 0]
        cdef const double* weights = NULL
        cdef Py_ssize_t k, first = 0, block = PARTS * d
        cdef double gap, worst = 0
        if self.weights is not None:
            weights = &self.weights[b, 1, 0]
        for k in range(block):
            sums[k] = 0
        while first < size:
            for k in range(min(block, size - first)):
                gap = points[first + k] - targets[first + k]
                sums[k] += gap * gap * (weights[first + k] if weights else 1)
            first += block
        for k in range(d, block):
            sums[k % d] += sums[k]
        for k in range(size if self.peak is not None else 0):
            if weights == NULL or weights[k]:
                worst = max(worst, fabs(points[k] - targets[k]) / self.peak[k % d])
        return worst


@cython.final
cdef class Scoreboard:
    """The best trial of each task so far. `best` is an object that holds the arrays.

    Where `by_cost` is false, trials within the limits rank first, and then those that pass.
    """

    cdef const double[:, :, ::1] targets
    cdef double[:, :, ::1] commands, trajectories, points, reference
    cdef double[:, ::1] coefficients, scores
    cdef double[::1] cost
    cdef Py_ssize_t[::1] trials
    cdef unsigned char[::1] exhausted
    cdef double effort
    cdef Py_ssize_t size, command_size, path_size
    cdef bint cartesian, by_cost

    def __init__(self, targets, best, double effort, bint by_cost):
        self.targets, self.commands, self.reference = targets, best.commands, best.reference
        self.trajectories, self.points = best.trajectories, best.points
        self.coefficients, self.scores, self.cost = best.coefficients, best.scores, best.cost
        self.trials, self.exhausted = best.trials, best.exhausted.view(np.uint8)
        self.effort, self.by_cost = effort, by_cost
        self.cartesian = best.points is not best.trajectories
        self.size = (self.targets.shape[1] - 1) * self.targets.shape[2]
        self.command_size = self.commands.shape[1] * self.commands.shape[2]
        self.path_size = self.trajectories.shape[1] * self.trajectories.shape[2]

    cdef int _rank(self, double cost, double excess, double passed_limit) noexcept nogil:
        if self.by_cost:
            return 0
        if cost == INFINITY:
            return 3
        return 2 if passed_limit else excess > 1 and not self.effort

    def record(
        self, const Py_ssize_t[::1] tasks, const double[:, :, ::1] commands,
        const double[:, ::1] coefficients, const double[:, :, ::1] reference,
        const double[:, :, ::1] positions, const double[:, :, ::1] points,
        const double[:, ::1] scores,
    ):
        """Count these trials, and keep those that are the best yet."""
        cdef Py_ssize_t i, b, k
        cdef int lead
        with nogil:
            for i in range(tasks.shape[0]):
                b = tasks[i]
                lead = self._rank(
                    self.cost[b], self.scores[EXCESS, b], self.scores[PASSED_LIMIT, b]
                ) - self._rank(scores[COST, i], scores[EXCESS, i], scores[PASSED_LIMIT, i])
                if lead > 0 or (not lead and scores[COST, i] < self.cost[b]) or not self.trials[b]:
                    for k in range(4):
                        self.scores[k, b] = scores[k, i]
                    _copy(&self.commands[b, 0, 0], &commands[i, 0, 0], self.command_size)
                    if coefficients is not None:
                        _copy(&self.coefficients[b, 0], &coefficients[i, 0], coefficients.shape[1])
                    if reference is not None:
                        _copy(&self.reference[b, 0, 0], &reference[i, 0, 0], self.path_size)
                    _copy(&self.trajectories[b, 0, 0], &positions[i, 0, 0], self.path_size)
                    if self.cartesian:
                        _copy(&self.points[b, 0, 0], &points[i, 0, 0], self.size + points.shape[2])
                self.trials[b] += 1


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

    def __init__(
        self, Scoreboard best, atoms, lines, correlations, scratch, most, patience, least_gain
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
                        self.best.exhausted[b] = True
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
            self.best.exhausted[b] = True
            return
        line[PRIMITIVE] = chosen
        line[STEP] = line[REACH] * scores[chosen] / self.norms[chosen]
        line[REFINING] = 0
        scores[chosen] = 0
