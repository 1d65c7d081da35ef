# Three-vectors and symmetric tensors, passed by value so that they live in registers.

from gar._core.lanes cimport LANES, mad, real


cdef struct Vector:
    real x
    real y
    real z


cdef struct Axes:
    # The columns of a rotation matrix.
    Vector x
    Vector y
    Vector z


cdef struct Tensor:
    Vector diagonal
    Vector off  # yz, zx, xy


cdef struct Vectors:
    real x[LANES]
    real y[LANES]
    real z[LANES]


cdef inline Vector get(const Vectors* row, Py_ssize_t i) noexcept nogil:
    return Vector(row.x[i], row.y[i], row.z[i])


cdef inline void put(Vectors* row, Py_ssize_t i, Vector v) noexcept nogil:
    row.x[i] = v.x
    row.y[i] = v.y
    row.z[i] = v.z


cdef inline Vector add(Vector a, Vector b) noexcept nogil:
    return Vector(a.x + b.x, a.y + b.y, a.z + b.z)


cdef inline Vector scale(real s, Vector a) noexcept nogil:
    return Vector(s * a.x, s * a.y, s * a.z)


cdef inline Vector add_scaled(Vector a, real s, Vector b) noexcept nogil:
    return Vector(mad(s, b.x, a.x), mad(s, b.y, a.y), mad(s, b.z, a.z))


cdef inline real dot(Vector a, Vector b) noexcept nogil:
    return mad(a.x, b.x, mad(a.y, b.y, a.z * b.z))


cdef inline Vector cross(Vector a, Vector b) noexcept nogil:
    return Vector(
        mad(-a.z, b.y, a.y * b.z), mad(-a.x, b.z, a.z * b.x), mad(-a.y, b.x, a.x * b.y)
    )


cdef inline Vector add_cross(Vector c, Vector a, Vector b) noexcept nogil:
    return Vector(
        mad(a.y, b.z, mad(-a.z, b.y, c.x)),
        mad(a.z, b.x, mad(-a.x, b.z, c.y)),
        mad(a.x, b.y, mad(-a.y, b.x, c.z)),
    )


cdef inline Vector to_world(Axes axes, Vector v) noexcept nogil:
    return add_scaled(add_scaled(scale(v.x, axes.x), v.y, axes.y), v.z, axes.z)


cdef inline Vector apply(Tensor t, Vector v) noexcept nogil:
    return Vector(
        dot(Vector(t.diagonal.x, t.off.z, t.off.y), v),
        dot(Vector(t.off.z, t.diagonal.y, t.off.x), v),
        dot(Vector(t.off.y, t.off.x, t.diagonal.z), v),
    )


cdef inline Tensor tensor_to_world(Axes axes, Tensor t) noexcept nogil:
    cdef Vector x = Vector(axes.x.x, axes.y.x, axes.z.x)
    cdef Vector y = Vector(axes.x.y, axes.y.y, axes.z.y)
    cdef Vector z = Vector(axes.x.z, axes.y.z, axes.z.z)
    cdef Vector tx = apply(t, x)
    cdef Vector ty = apply(t, y)
    cdef real xx = dot(x, tx)
    cdef real yy = dot(y, ty)
    cdef real trace = t.diagonal.x + t.diagonal.y + t.diagonal.z
    return Tensor(Vector(xx, yy, trace - xx - yy), Vector(dot(z, ty), dot(z, tx), dot(y, tx)))


cdef inline Tensor shift_inertia(Tensor t, real mass, Vector moment, Vector r) noexcept nogil:
    # Inertia about a new origin from which the old one, with this first moment, lies at r.
    cdef Vector h = add_scaled(moment, mass, r)
    cdef Vector d = Vector(r.x * (h.x + moment.x), r.y * (h.y + moment.y), r.z * (h.z + moment.z))
    return Tensor(
        add(t.diagonal, Vector(d.y + d.z, d.z + d.x, d.x + d.y)),
        Vector(
            mad(-r.y, h.z, mad(-moment.y, r.z, t.off.x)),
            mad(-r.z, h.x, mad(-moment.z, r.x, t.off.y)),
            mad(-r.x, h.y, mad(-moment.x, r.y, t.off.z)),
        ),
    )
