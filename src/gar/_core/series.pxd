# Elementary functions of whole vectors, accurate to rounding.

from gar._core.lanes cimport real
from gar._core.simd cimport (
    WIDTH, any_less, clamp, fma, fnma, if_less, lanes_of, scale_by_bits, splat, vec,
)
from gar._core.trig cimport Angle, sincos


cdef struct Turn:
    vec sin
    vec cos


cdef inline Turn turn_of(vec angle) noexcept nogil:
    cdef vec sin = angle, cos = angle
    cdef Angle one
    cdef int i
    for i in range(WIDTH):
        one = sincos(lanes_of(&angle)[i])
        lanes_of(&sin)[i] = one.sin
        lanes_of(&cos)[i] = one.cos
    return Turn(sin, cos)


cdef inline Turn turn_further(Turn start, vec x) noexcept nogil:
    # For |x| <= 1/8, at half the cost of `turn_of`. The sine is fitted on that range.
    cdef vec z = x * x
    cdef vec s = splat(0.008333332441535031)
    cdef vec c = splat(1 / 24.0)
    if sizeof(real) == 8:
        s = fma(z, splat(-0.00019832390886467745), s)
        c = fma(z, fma(z, splat(1 / 40320.0), splat(-1 / 720.0)), c)
    s = fma(x * z, fma(z, s, splat(-0.1666666666639573)), x)
    c = fma(z, fma(z, c, splat(-0.5)), splat(1))
    return Turn(fma(start.sin, c, start.cos * s), fnma(start.sin, s, start.cos * c))


cdef inline bint is_large_turn(vec x) noexcept nogil:
    return any_less(splat(1 / 64.0), x * x)


cdef inline Turn mend_large_turn(Turn carried, vec x, vec angle) noexcept nogil:
    cdef Turn fresh = turn_of(angle)
    return Turn(
        if_less(splat(1 / 64.0), x * x, fresh.sin, carried.sin),
        if_less(splat(1 / 64.0), x * x, fresh.cos, carried.cos),
    )


cdef inline vec _quadratic(vec x, double c0, double c1, vec c2) noexcept nogil:
    return fma(x, fma(x, c2, splat(c1)), splat(c0))


cdef inline vec exp(vec x) noexcept nogil:
    # Taylor's series after taking out powers of two. The argument is held within +-80.
    cdef vec shift = splat(12582912.0 if sizeof(real) == 4 else 6755399441055744.0)
    x = clamp(x, splat(-80), splat(80))
    cdef vec twos = fma(x, splat(1.4426950408889634), shift)
    cdef vec r = fnma(twos - shift, splat(0.6931471805599453), x)
    cdef vec tail = splat(1 / 720.0)
    if sizeof(real) == 8:
        tail = _quadratic(r, 1 / 3628800.0, 1 / 39916800.0, splat(1 / 479001600.0))
        tail = _quadratic(r, 1 / 720.0, 1 / 5040.0, _quadratic(r, 1 / 40320.0, 1 / 362880.0, tail))
    tail = _quadratic(r, 0.5, 1 / 6.0, _quadratic(r, 1 / 24.0, 1 / 120.0, tail))
    return scale_by_bits(_quadratic(r, 1, 1, tail), twos)
