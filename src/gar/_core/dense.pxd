# Small dense systems. At these sizes LAPACK's cost for each call is several times the work.

from libc.math cimport fabs

from gar._core.lanes cimport mad


cdef inline void eliminate(double* system, Py_ssize_t size, Py_ssize_t width) noexcept nogil:
    # Gauss-Jordan with row pivots: [A | B], of `size` rows and `width` columns, becomes [. | X].
    cdef Py_ssize_t f, g, j, pivot
    cdef double factor
    cdef double* row
    cdef double* other
    for f in range(size):
        pivot, row = f, system + f * width
        for g in range(f + 1, size):
            if fabs(system[g * width + f]) > fabs(system[pivot * width + f]):
                pivot = g
        if pivot != f:
            other = system + pivot * width
            for j in range(f, width):
                row[j], other[j] = other[j], row[j]
        factor = 1 / row[f] if row[f] else 0
        for j in range(f + 1, width):
            row[j] *= factor
        for g in range(size):
            if g != f:
                other = system + g * width
                factor = -other[f]
                for j in range(f + 1, width):
                    other[j] = mad(factor, row[j], other[j])
