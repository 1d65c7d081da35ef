# Mass matrices, stored as the rows of their lower triangle, and their factors L' D L. A tree's rows
# hold only each joint's ancestors, which factoring never fills in (Featherstone 2005).

from gar._core.layout cimport TREE, Layout, Sparsity
from gar._core.simd cimport clear, copy, fma, fnma, out_of_line, splat, vec


cdef inline Py_ssize_t triangle(Py_ssize_t rows) noexcept nogil:
    # The entries in that many rows, and so where the next begins.
    return rows * (rows + 1) >> 1


cdef inline vec entry(const vec* matrix, Py_ssize_t i, Py_ssize_t j) noexcept nogil:
    return matrix[triangle(max(i, j)) + min(i, j)]


cdef inline Py_ssize_t depth(const Sparsity* tree, Py_ssize_t j) noexcept nogil:
    return tree.row[j + 1] - tree.row[j] - 1


cdef inline bint is_plain(const Sparsity* tree, Py_ssize_t limb) noexcept nogil:
    return tree.limb[limb] + tree.trunk[limb] == tree.limb[limb + 1]


cdef inline Py_ssize_t diagonal(const Layout* layout, Py_ssize_t j) noexcept nogil:
    return layout.by_joint.row[j + 1] - 1


cdef inline void add_product(
    vec* total, const vec* matrix, const vec* x, const Layout* layout
) noexcept nogil:
    cdef const Sparsity* tree = &layout.by_joint
    cdef Py_ssize_t i, j, k
    for j in range(layout.joints):
        i = j
        for k in range(tree.row[j + 1] - 1, tree.row[j] - 1, -1):
            total[j] = fma(matrix[k], x[i], total[j])
            if i != j:
                total[i] = fma(matrix[k], x[j], total[i])
            i = tree.parent[i]


cdef inline void expand(vec* square, const vec* matrix, const Layout* layout) noexcept nogil:
    cdef const Sparsity* tree = &layout.by_joint
    cdef Py_ssize_t i, j, k, n = layout.joints
    clear(square, n * n if layout.features & TREE else 0)
    for j in range(n):
        i = j
        for k in range(tree.row[j + 1] - 1, tree.row[j] - 1, -1):
            square[i * n + j] = matrix[k]
            square[j * n + i] = matrix[k]
            i = tree.parent[i]


cdef inline void _eliminate(vec* matrix, vec* row, Py_ssize_t j) noexcept nogil:
    cdef vec factor, inverse = splat(1) / row[j]
    cdef Py_ssize_t m, k
    row[j] = inverse
    for m in range(j - 1, -1, -1):
        factor = row[m] * inverse
        for k in range(m + 1):
            matrix[triangle(m) + k] = fnma(factor, row[k], matrix[triangle(m) + k])
        row[m] = factor


cdef inline void eliminate(vec* matrix, vec* row, Py_ssize_t j) noexcept nogil:
    # Factors a row whose ancestors are the first j of a whole triangle, once all below it are
    # done. Its diagonal is left holding the inverse of D. With j known, the loops unroll.
    if j == 0:
        _eliminate(matrix, row, 0)
    elif j == 1:
        _eliminate(matrix, row, 1)
    elif j == 2:
        _eliminate(matrix, row, 2)
    elif j == 3:
        _eliminate(matrix, row, 3)
    elif j == 4:
        _eliminate(matrix, row, 4)
    elif j == 5:
        _eliminate(matrix, row, 5)
    elif j == 6:
        _eliminate(matrix, row, 6)
    else:
        _eliminate(matrix, row, j)


cdef inline void eliminate_in_tree(
    vec* matrix, const Sparsity* tree, Py_ssize_t root, Py_ssize_t j
) noexcept nogil:
    cdef Py_ssize_t m, k, i = j, last = depth(tree, j)
    cdef vec* row = matrix + tree.row[j]
    if not last or tree.row[tree.parent[j] + 1] - tree.row[root] == triangle(last):
        if last == 7:  # a finger on an arm
            _eliminate(matrix + tree.row[root], row, 7)
        else:
            eliminate(matrix + tree.row[root], row, last)
        return
    cdef vec* above
    cdef vec factor, inverse = splat(1) / row[last]
    row[last] = inverse
    for m in range(last - 1, -1, -1):
        i = tree.parent[i]
        above = matrix + tree.row[i]
        factor = row[m] * inverse
        for k in range(m + 1):
            above[k] = fnma(factor, row[k], above[k])
        row[m] = factor


cdef inline void _factorise(vec* matrix, const Layout* layout) noexcept nogil:
    cdef const Sparsity* tree = &layout.by_joint
    cdef Py_ssize_t j, limb
    for limb in range(tree.limbs):
        for j in range(tree.limb[limb + 1] - 1, tree.limb[limb] - 1, -1):
            eliminate_in_tree(matrix, tree, tree.limb[limb], j)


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


cdef inline void _solve_plain(const vec* factors, vec* x, Py_ssize_t n) noexcept nogil:
    # With the size known, x stays in registers. Arms have six or seven joints, and legs and
    # fingers three or four.
    if n == 7:
        _solve_sized(factors, x, 7)
    elif n == 6:
        _solve_sized(factors, x, 6)
    elif n == 4:
        _solve_sized(factors, x, 4)
    elif n == 3:
        _solve_sized(factors, x, 3)
    else:
        _solve(factors, x, n)


ctypedef void (*Factoriser)(vec*, const Layout*) noexcept nogil
ctypedef void (*Solver)(const vec*, vec*, Py_ssize_t) noexcept nogil
ctypedef void (*TreeSolver)(const vec*, vec*, const Sparsity*) noexcept nogil


cdef inline void factorise(vec* matrix, const Layout* layout) noexcept nogil:
    (<Factoriser>out_of_line(<void*>_factorise))(matrix, layout)


cdef inline void _solve_limbs(const vec* factors, vec* x, const Sparsity* tree) noexcept nogil:
    # A limb's trunk is a whole triangle. The rest is solved inward before it, and outward after.
    cdef Py_ssize_t i, j, k, limb, root, rest, end
    cdef vec value
    for limb in range(tree.limbs):
        root, end = tree.limb[limb], tree.limb[limb + 1]
        rest = root + min(tree.trunk[limb], 7)
        for j in range(end - 1, rest - 1, -1):
            i = j
            value = x[j]
            for k in range(tree.row[j + 1] - 2, tree.row[j] - 1, -1):
                i = tree.parent[i]
                x[i] = fnma(factors[k], value, x[i])
        _solve_plain(factors + tree.row[root], x + root, rest - root)
        for j in range(rest, end):
            i = j
            value = x[j] * factors[tree.row[j + 1] - 1]
            for k in range(tree.row[j + 1] - 2, tree.row[j] - 1, -1):
                i = tree.parent[i]
                value = fnma(factors[k], x[i], value)
            x[j] = value


cdef inline void solve(const vec* factors, vec* x, const Layout* layout) noexcept nogil:
    if layout.features & TREE:
        (<TreeSolver>out_of_line(<void*>_solve_limbs))(factors, x, &layout.by_joint)
    else:
        (<Solver>out_of_line(<void*>_solve_plain))(factors, x, layout.joints)
