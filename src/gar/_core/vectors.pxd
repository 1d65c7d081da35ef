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


cdef struct Spring:
    # Puts the force stiffness (anchor - tip) on a tip.
    Axes stiffness
    Vector anchor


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


cdef inline Vector pull_spring(
    const Spring* spring, Spring* spring_bar, Vector tip, Vector force_bar
) noexcept nogil:
    # Returns the tip's cotangent, and adds to the spring's unless that is null.
    cdef Vector gap = subtract(spring.anchor, tip), gap_bar = project(spring.stiffness, force_bar)
    if spring_bar:
        spring_bar.anchor = add(spring_bar.anchor, gap_bar)
        spring_bar.stiffness.x = add_scaled(spring_bar.stiffness.x, gap.x, force_bar)
        spring_bar.stiffness.y = add_scaled(spring_bar.stiffness.y, gap.y, force_bar)
        spring_bar.stiffness.z = add_scaled(spring_bar.stiffness.z, gap.z, force_bar)
    return scale(splat(-1), gap_bar)
