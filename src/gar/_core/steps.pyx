"""The learning step: what a task's own trials add to the model's command for its goal.

With r_h the residual of trial h (what was sent, less the model's command for the path y_h that
followed), the addition is  C(goal) + sum_h w_h(t) (r_h - C(y_h)).  C is a small ridge regression
of the residuals, for this task alone, and w are Anderson's weights. Each task is handled by
itself, so its bits do not depend on its batch.

C's 5 n + 1 features are the joints' accelerations, velocities, travels and directions, the
model's own commands (which a payload scales nearly in proportion) and a constant.
"""

cimport cython
from libc.math cimport sqrt
from libc.string cimport memset

from gar._core.dense cimport eliminate
from gar._core.lanes cimport mad
from gar._core.sums cimport dot, gap_product

import numpy as np


@cython.final
cdef class Steps:
    """Reads the arrays of an `Evidence`, whose slot h holds a trial of `valid[h, task]` steps."""

    cdef const double[:, :, :, ::1] paths, residuals, modelled
    cdef const Py_ssize_t[:, ::1] valid
    cdef const double[:, ::1] v0, bumps, spread
    cdef const Py_ssize_t[:, ::1] supports
    cdef const double[::1] scale, ridge
    cdef double[:, :, ::1] tables, rows, grams
    cdef double[:, ::1] system, mixed, shares, in_time
    cdef double[::1] small
    cdef Py_ssize_t n, steps, size, windows, lead
    cdef double dt, usual, doubt, trusted, forgetting, corner, damping, curvature, give_up

    def __init__(self, evidence, v0, double dt, bumps, model, settings):
        self.paths, self.residuals = evidence.paths, evidence.residuals
        self.modelled, self.valid, self.v0, self.dt = evidence.modelled, evidence.valid, v0, dt
        slots, _, self.steps, self.n = evidence.residuals.shape
        self.bumps, self.spread, self.supports = bumps
        self.windows, self.size = self.bumps.shape[0], 5 * self.n + 1
        self.lead = min(round((model.delay + model.lag) / dt), self.steps - 1)
        self.scale, self.doubt = model.feature_scale, model.doubt
        self.ridge = 1 / np.repeat(settings.correction_priors, [self.n] * 5 + [1])
        self.usual = settings.usual_residual * model.error
        self.trusted, self.forgetting = settings.trusted_gap / self.doubt, settings.forgetting
        self.corner, self.damping = settings.friction_corner, settings.mixing_ridge
        self.curvature = settings.curvature + settings.doubtful_curvature * self.doubt**2
        self.give_up = settings.model_precision * self.doubt**2
        width = self.size + self.n
        self.tables = np.empty((slots, width, self.steps))
        self.mixed = np.empty((width, self.steps))
        self.rows = np.empty((3, self.windows, width))
        self.system = np.empty((self.size, width))
        self.grams = np.empty((self.windows, slots, slots))
        self.shares = np.empty((self.windows, slots))
        self.in_time = np.empty((slots, self.steps))
        self.small = np.empty(slots * (slots + 1))

    def take(
        self, const Py_ssize_t[::1] tasks, const Py_ssize_t[:, ::1] order,
        const double[:, :, ::1] goals, const double[:, :, ::1] modelled, const double[::1] sizes,
        const unsigned char[::1] causal, const unsigned char[::1] unstable,
    ):
        """The (A, T, n) additions, and the (A, 5 n + 1, n) weights of each task's correction.

        `order` lists each task's slots from the oldest, and `modelled` is the model's command for
        the goal. `sizes` are those of the movements.
        """
        added = np.empty((tasks.shape[0], self.steps, self.n))
        fitted = np.empty((tasks.shape[0], self.size, self.n))
        cdef double[:, :, ::1] out = added, weights = fitted
        cdef Py_ssize_t[::1] slots = np.empty(order.shape[1], np.intp)
        cdef Py_ssize_t i, b, h, count
        with nogil:
            for i in range(tasks.shape[0]):
                b, count = tasks[i], 0
                for h in range(order.shape[1]):
                    if self.valid[order[i, h], b]:
                        slots[count] = order[i, h]
                        self._load(count, slots[count], b)
                        count += 1
                self._compare(b, &slots[0], count, &goals[i, 0, 0], sizes[i])
                self._correct(b, &slots[0], count, &weights[i, 0, 0])
                self._weigh(b, &slots[0], count, causal[i], unstable[i])
                self._features(&self.mixed[0, 0], &goals[i, 0, 0], &modelled[i, 0, 0], b)
                self._combine(count, &weights[i, 0, 0], &out[i, 0, 0])
        return added, fitted

    cdef void _features(
        self, double* table, const double* path, const double* modelled, Py_ssize_t b
    ) noexcept nogil:
        # At the middle of the step in which each command takes effect.
        cdef Py_ssize_t j, t, n = self.n, steps = self.steps, lead = self.lead
        cdef Py_ssize_t known = steps - lead
        cdef double rate = 1 / self.dt, corner, before
        cdef double* a
        cdef double* v
        cdef double* row
        for j in range(n):
            a, v, row = table + j * steps, table + (n + j) * steps, table + (2 * n + j) * steps
            for t in range(known):
                row[t] = path[(t + lead) * n + j] - path[j]
                v[t] = rate * (path[(t + lead + 1) * n + j] - path[(t + lead) * n + j])
            before = 2 * self.v0[b, j] - v[0]
            if lead:
                before = rate * (path[lead * n + j] - path[(lead - 1) * n + j])
            a[0] = 0.5 * rate * (v[min(1, known - 1)] - before)
            for t in range(1, known - 1):
                a[t] = 0.5 * rate * (v[t + 1] - v[t - 1])
            for t in range(max(known - 1, 1), steps):
                a[t] = a[t - 1]
            for t in range(known, steps):
                row[t], v[t] = row[t - 1], v[t - 1]
            row, corner = table + (3 * n + j) * steps, self.corner * self.scale[n + j]
            for t in range(steps):
                row[t] = v[t] / sqrt(mad(v[t], v[t], corner * corner))
            row = table + (4 * n + j) * steps
            for t in range(steps):
                row[t] = modelled[t * n + j]
        for t in range(steps):
            table[5 * n * steps + t] = 1

    cdef void _load(self, Py_ssize_t k, Py_ssize_t h, Py_ssize_t b) noexcept nogil:
        cdef Py_ssize_t j, t
        cdef double* table = &self.tables[k, 0, 0]
        self._features(table, &self.paths[h, b, 0, 0], &self.modelled[h, b, 0, 0], b)
        for j in range(self.n):
            for t in range(self.steps):
                self.tables[k, self.size + j, t] = self.residuals[h, b, t, j]

    cdef void _compare(
        self, Py_ssize_t b, const Py_ssize_t* slots, Py_ssize_t count, const double* goal,
        double size,
    ) noexcept nogil:
        # Mean products of the trials' errors, in each window's own share of the time.
        cdef Py_ssize_t w, h, k, first, last, n = self.n
        for w in range(self.windows):
            first = (1 + w * self.steps // self.windows) * n
            last = (1 + (w + 1) * self.steps // self.windows) * n
            for h in range(count):
                for k in range(h + 1):
                    self.grams[w, h, k] = self.grams[w, k, h] = gap_product(
                        &self.paths[slots[h], b, 0, 0] + first,
                        &self.paths[slots[k], b, 0, 0] + first, goal + first, last - first,
                    ) / (self.steps * size * size)

    cdef void _correct(
        self, Py_ssize_t b, const Py_ssize_t* slots, Py_ssize_t count, double* weights
    ) noexcept nogil:
        # Rows are means over windows, since measured accelerations are mostly noise until they
        # are averaged. Windows fade once a trial has strayed from where the model holds.
        cdef Py_ssize_t size = self.size, n = self.n, width = size + n, h, w, f, j, first
        cdef double strayed, trust, mean, seen = 0, usual = 0
        cdef bint known
        cdef double* system = &self.system[0, 0]
        memset(system, 0, size * width * sizeof(double))
        for w in range(self.windows):
            self.rows[2, w, size - 1] = 0
        for h in range(count):
            strayed = 0
            for w in range(self.windows):
                strayed = max(strayed, self.grams[w, h, h] * self.windows / self.trusted**2)
                first, known = self.supports[w, 0], self.rows[2, w, size - 1] != 0
                trust = (self.supports[w, 1] <= self.valid[slots[h], b]) / (1 + strayed * strayed)
                for f in range(width):
                    mean = dot(
                        &self.tables[h, f, first], &self.bumps[w, first],
                        self.supports[w, 1] - first,
                    ) / (self.scale[f] if f < size else 1)
                    self.rows[0, w, f] = trust * mean
                    self.rows[1, w, f] = trust * (mean - self.rows[2, w, f]) if known else 0
                    self.rows[2, w, f] = mean if trust > 0.5 else 0
            for f in range(size * width):
                system[f] *= self.forgetting
            self._add_rows(&self.rows[0, 0, 0], 1e-2)
            if h:
                # Between trials the unexplained part cancels, so their difference says more.
                self._add_rows(&self.rows[1, 0, 0], 1e-4)
        for f in range(size):
            self.system[f, f] += self.ridge[f]
        eliminate(system, size, width)
        # A residual not much larger than the model's own error is no sign of a changed plant.
        for w in range(self.windows):
            if self.rows[2, w, size - 1]:
                for j in range(n):
                    mean = self.rows[2, w, size + j] / self.scale[4 * n + j]
                    seen, usual = seen + mean * mean, usual + self.usual * self.usual
        trust = seen / (seen + usual) if usual else 1
        for f in range(size):
            for j in range(n):
                weights[f * n + j] = trust * self.system[f, size + j] / self.scale[f]

    cdef void _add_rows(self, const double* rows, double floor) noexcept nogil:
        # Scaled so that each trial has the same say, however far it moved.
        cdef Py_ssize_t w, f, g, size = self.size, width = size + self.n
        cdef double weight, power = floor * self.windows
        cdef double* system = &self.system[0, 0]
        for w in range(self.windows):
            power += dot(rows + w * width, rows + w * width, size) / size
        power = 1 / power
        for w in range(self.windows):
            for f in range(size):
                weight = rows[w * width + f] * power
                for g in range(width):
                    system[f * width + g] = mad(weight, rows[w * width + g], system[f * width + g])

    cdef void _weigh(
        self, Py_ssize_t b, const Py_ssize_t* slots, Py_ssize_t count, bint causal, bint unstable
    ) noexcept nogil:
        # Causal weights are chosen from the errors up to each moment. On an unstable plant a
        # trial holds for a while and then falls, so the solved part grows from the start. Where
        # every trial has strayed they sum to less than one, and the rest is left to the model.
        cdef Py_ssize_t w, h, k, t, last = self.windows - 1
        cdef double* system = &self.small[0]
        cdef double total, share
        cdef bint ran
        for w in range(1, self.windows):
            for h in range(count):
                for k in range(count):
                    self.grams[w, h, k] += self.grams[w - 1, h, k]
        for w in range(0 if causal else last, self.windows):
            for h in range(count):
                for k in range(count):
                    system[h * (count + 1) + k] = self.grams[w, h, k]
                # A mix is only as good as the plant is linear between the trials, so each weight
                # is held back in proportion to its trial's error, and more when that is large.
                share = self.grams[w, h, h]
                ran = self.valid[slots[h], b] * (2 * self.windows) > 2 * w * self.steps
                system[h * (count + 2)] += (
                    share * (self.damping + self.curvature * share) + (1e-30 if ran else 1e30)
                )
                system[h * (count + 1) + count] = ran
            eliminate(system, count, count + 1)
            total = self.give_up if unstable else 1e-300
            for h in range(count):
                total += system[h * (count + 1) + count]
            for h in range(count):
                self.shares[w, h] = system[h * (count + 1) + count] / total
        for h in range(count):
            for t in range(self.steps):
                self.in_time[h, t] = 0 if causal else self.shares[last, h]
            for w in range(self.windows if causal else 0):
                for t in range(self.steps):
                    self.in_time[h, t] += self.shares[w, h] * self.spread[w, t]
            for t in range(self.valid[slots[h], b], self.steps):
                self.in_time[h, t] = 0

    cdef void _combine(self, Py_ssize_t count, const double* weights, double* out) noexcept nogil:
        cdef Py_ssize_t h, f, j, t, n = self.n, steps = self.steps
        cdef double* total
        cdef double* row
        cdef const double* seen
        cdef const double* share
        cdef double weight
        memset(&self.mixed[self.size, 0], 0, n * steps * sizeof(double))
        for h in range(count):
            share = &self.in_time[h, 0]
            for f in range(self.size + n):
                row, seen = &self.mixed[f, 0], &self.tables[h, f, 0]
                for t in range(steps):
                    row[t] = mad(-share[t], seen[t], row[t])
        for j in range(n):
            total = &self.mixed[self.size + j, 0]
            for f in range(self.size):
                weight, seen = -weights[f * n + j], &self.mixed[f, 0]
                for t in range(steps):
                    total[t] = mad(weight, seen[t], total[t])
            for t in range(steps):
                out[t * n + j] = -total[t]
