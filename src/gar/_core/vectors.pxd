# Three-vectors, passed by value so that they live in registers.

from gar._core.simd cimport fma, fnma, splat, vec


cdef struct Vector:
    vec x
    vec y
    vec z


cdef struct Axes:
    # The columns of a matrix.
    Vector x
    Vector y
    Vector z


cdef inline Vector zero() noexcept nogil:
    return Vector(splat(0), splat(0), splat(0))


cdef inline Vector add(Vector a, Vector b) noexcept nogil:
    return Vector(a.x + b.x, a.y + b.y, a.z + b.z)


cdef inline Vector subtract(Vector a, Vector b) noexcept nogil:
    return Vector(a.x - b.x, a.y - b.y, a.z - b.z)


cdef inline Vector scale(vec s, Vector a) noexcept nogil:
    return Vector(s * a.x, s * a.y, s * a.z)


cdef inline Vector add_scaled(Vector a, vec s, Vector b) noexcept nogil:
    return Vector(fma(s, b.x, a.x), fma(s, b.y, a.y), fma(s, b.z, a.z))


cdef inline vec dot(Vector a, Vector b) noexcept nogil:
    return fma(a.x, b.x, fma(a.y, b.y, a.z * b.z))


cdef inline Vector cross(Vector a, Vector b) noexcept nogil:
    return Vector(
        fnma(a.z, b.y, a.y * b.z), fnma(a.x, b.z, a.z * b.x), fnma(a.y, b.x, a.x * b.y)
    )


cdef inline Vector add_cross(Vector c, Vector a, Vector b) noexcept nogil:
    return Vector(
        fma(a.y, b.z, fnma(a.z, b.y, c.x)),
        fma(a.z, b.x, fnma(a.x, b.z, c.y)),
        fma(a.x, b.y, fnma(a.y, b.x, c.z)),
    )


cdef inline Vector combine(Axes axes, Vector v) noexcept nogil:
    return add_scaled(add_scaled(scale(v.x, axes.x), v.y, axes.y), v.z, axes.z)


cdef inline Vector project(Axes axes, Vector v) noexcept nogil:
    return Vector(dot(axes.x, v), dot(axes.y, v), dot(axes.z, v))
