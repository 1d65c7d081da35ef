# Sums with a fixed number of partial totals: they vectorise, and round the same way everywhere.

from gar._core.lanes cimport mad

cdef enum:
    PARTS = 8


cdef inline double total_of(const double* parts) noexcept nogil:
    return ((parts[0] + parts[4]) + (parts[2] + parts[6])) + (
        (parts[1] + parts[5]) + (parts[3] + parts[7])
    )


cdef inline double dot(const double* a, const double* b, Py_ssize_t size) noexcept nogil:
    cdef double parts[PARTS]
    cdef Py_ssize_t block, i, whole = size // PARTS
    for i in range(PARTS):
        parts[i] = 0
    for block in range(whole):
        for i in range(PARTS):
            parts[i] = mad(a[block * PARTS + i], b[block * PARTS + i], parts[i])
    cdef double total = total_of(parts)
    for i in range(whole * PARTS, size):
        total = mad(a[i], b[i], total)
    return total


cdef inline double gap_product(
    const double* a, const double* b, const double* origin, Py_ssize_t size
) noexcept nogil:
    # (a - origin) . (b - origin)
    cdef double parts[PARTS]
    cdef Py_ssize_t block, i, k, whole = size // PARTS
    for i in range(PARTS):
        parts[i] = 0
    for block in range(whole):
        for i in range(PARTS):
            k = block * PARTS + i
            parts[i] = mad(a[k] - origin[k], b[k] - origin[k], parts[i])
    cdef double total = total_of(parts)
    for k in range(whole * PARTS, size):
        total = mad(a[k] - origin[k], b[k] - origin[k], total)
    return total
