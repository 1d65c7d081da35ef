# Symmetric matrices, stored as the rows of their lower triangle, and their factors L' D L.

from gar._core.simd cimport copy, fnma, out_of_line, splat, vec


cdef inline Py_ssize_t triangle(Py_ssize_t rows) noexcept nogil:
    # The entries in that many rows, and so where the next begins.
    return rows * (rows + 1) >> 1


cdef inline vec entry(const vec* matrix, Py_ssize_t i, Py_ssize_t j) noexcept nogil:
    return matrix[triangle(max(i, j)) + min(i, j)]


cdef inline void _eliminate(vec* matrix, Py_ssize_t j) noexcept nogil:
    cdef vec* row = matrix + triangle(j)
    cdef vec factor, inverse = splat(1) / row[j]
    cdef Py_ssize_t m, k
    row[j] = inverse
    for m in range(j - 1, -1, -1):
        factor = row[m] * inverse
        for k in range(m + 1):
            matrix[triangle(m) + k] = fnma(factor, row[k], matrix[triangle(m) + k])
        row[m] = factor


cdef inline void eliminate(vec* matrix, Py_ssize_t j) noexcept nogil:
    # Factors row j, once all below it are done. Its diagonal is left holding the inverse of D.
    # With the row known, the loops unroll.
    if j == 0:
        _eliminate(matrix, 0)
    elif j == 1:
        _eliminate(matrix, 1)
    elif j == 2:
        _eliminate(matrix, 2)
    elif j == 3:
        _eliminate(matrix, 3)
    elif j == 4:
        _eliminate(matrix, 4)
    elif j == 5:
        _eliminate(matrix, 5)
    elif j == 6:
        _eliminate(matrix, 6)
    else:
        _eliminate(matrix, j)


cdef inline void _factorise(vec* matrix, Py_ssize_t n) noexcept nogil:
    cdef Py_ssize_t j
    for j in range(n - 1, -1, -1):
        eliminate(matrix, j)


cdef inline void _solve(const vec* factors, vec* x, Py_ssize_t n) noexcept nogil:
    cdef Py_ssize_t j, m
    cdef vec value
    for j in range(n - 1, -1, -1):
        value = x[j]
        for m in range(n - 1, j, -1):
            value = fnma(factors[triangle(m) + j], x[m], value)
        x[j] = value
    for j in range(n):
        value = x[j] * factors[triangle(j) + j]
        for m in range(j):
            value = fnma(factors[triangle(j) + m], x[m], value)
        x[j] = value


cdef inline void _solve_sized(const vec* factors, vec* x, Py_ssize_t n) noexcept nogil:
    cdef vec local[7]
    copy(local, x, n)
    _solve(factors, local, n)
    copy(x, local, n)


cdef inline void _solve_any(const vec* factors, vec* x, Py_ssize_t n) noexcept nogil:
    # With the size known, x stays in registers. Most arms have six or seven joints.
    if n == 7:
        _solve_sized(factors, x, 7)
    elif n == 6:
        _solve_sized(factors, x, 6)
    else:
        _solve(factors, x, n)


ctypedef void (*Factoriser)(vec*, Py_ssize_t) noexcept nogil
ctypedef void (*Solver)(const vec*, vec*, Py_ssize_t) noexcept nogil


cdef inline void factorise(vec* matrix, Py_ssize_t n) noexcept nogil:
    (<Factoriser>out_of_line(<void*>_factorise))(matrix, n)


cdef inline void solve(const vec* factors, vec* x, Py_ssize_t n) noexcept nogil:
    (<Solver>out_of_line(<void*>_solve_any))(factors, x, n)
