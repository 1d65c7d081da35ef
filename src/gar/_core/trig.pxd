# Branch-free sine and cosine, which vectorise where calls to the C library do not.

from gar._core.lanes cimport mad, real


cdef struct Angle:
    real sin
    real cos


cdef inline real nearest_integer(real x) noexcept nogil:
    cdef real shift = 12582912.0 if sizeof(real) == 4 else 6755399441055744.0
    return (x + shift) - shift


cdef inline real cubic(real z, real c0, real c1, real c2, real c3) noexcept nogil:
    return mad(z, mad(z, mad(z, c3, c2), c1), c0)


cdef inline Angle sincos(real x) noexcept nogil:
    # Taylor's series after taking out half turns. Accurate to rounding for |x| up to about 1e6
    # (float64) or 1e4 (float32).
    cdef real pi_head = 3.140625 if sizeof(real) == 4 else 3.1415926534682512
    cdef real pi_tail = 9.67653589793e-4 if sizeof(real) == 4 else 1.2154201013012384e-10
    cdef real half_turns = nearest_integer(x * <real>0.3183098861837907)
    cdef real odd = mad(-2, nearest_integer(<real>0.5 * half_turns), half_turns)
    cdef real sign = mad(-2 * odd, odd, 1)
    cdef real r = mad(-half_turns, pi_tail, mad(-half_turns, pi_head, x))
    cdef real z = r * r
    cdef real s = 1 / 6227020800.0
    cdef real c = 1 / 479001600.0
    if sizeof(real) == 8:
        s = mad(z, cubic(z, -1 / 1307674368000.0, 1 / 355687428096000.0,
                         -1 / 121645100408832000.0, 1 / 51090942171709440000.0), s)
        c = mad(z, cubic(z, -1 / 87178291200.0, 1 / 20922789888000.0,
                         -1 / 6402373705728000.0, 1 / 2432902008176640000.0), c)
    s = cubic(z, 1.0, -1 / 6.0, 1 / 120.0, cubic(z, -1 / 5040.0, 1 / 362880.0, -1 / 39916800.0, s))
    c = cubic(z, 1.0, -0.5, 1 / 24.0, cubic(z, -1 / 720.0, 1 / 40320.0, -1 / 3628800.0, c))
    return Angle(sign * r * s, sign * c)
