# Elementary functions of whole vectors.

from gar._core.lanes cimport real
from gar._core.simd cimport (
    SCALES_FINELY, WIDTH, any_less, fma, fnma, if_less, lanes_of, scale_by_bits, scale_finely,
    splat, vec,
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


cdef inline vec _largest_square(bint short) noexcept nogil:
    return splat(1 / 256.0 if short else 1 / 64.0)


cdef inline Turn turn_further(Turn start, vec x, bint short) noexcept nogil:
    # For |x| <= 1/8, or 1/16 if `short`, at under half the cost of `turn_of`. The polynomials are
    # minimax fits. A short turn errs by up to 2e-14 in float64, and so is never carried on.
    cdef vec z = x * x, s, c
    if sizeof(real) == 4:
        s = splat(-0.16663837803104656 if short else -0.16655354122617713)
        c = splat(-0.4998651805217831)
        if not short:
            c = fma(z, splat(0.04163646126668243), splat(-0.49999985399126456))
    elif short:
        s = fma(z, splat(0.008332179593382368), splat(-0.1666666651081193))
        c = _quadratic(z, -0.4999999999997288, 0.04166666624532085, splat(-0.001388702804741914))
    else:
        s = _quadratic(z, -0.1666666666639573, 0.008333332441535031, splat(-0.00019832390886467745))
        c = _quadratic(z, -0.5, 1 / 24.0, fma(z, splat(1 / 40320.0), splat(-1 / 720.0)))
    s = fma(x * z, s, x)
    c = fma(z, c, splat(1))
    return Turn(fma(start.sin, c, start.cos * s), fnma(start.sin, s, start.cos * c))


cdef inline bint is_large_turn(vec x, bint short) noexcept nogil:
    return any_less(_largest_square(short), x * x)


cdef inline Turn mend_large_turn(Turn carried, Turn fresh, vec x, bint short) noexcept nogil:
    return Turn(
        if_less(_largest_square(short), x * x, fresh.sin, carried.sin),
        if_less(_largest_square(short), x * x, fresh.cos, carried.cos),
    )


cdef inline vec _quadratic(vec x, double c0, double c1, vec c2) noexcept nogil:
    return fma(x, fma(x, c2, splat(c1)), splat(c0))


cdef inline vec _exp2_by_table(vec x) noexcept nogil:
    # A table of sixteenths fits in two registers, and halves the polynomial.
    cdef vec shift = splat(6755399441055744.0 / 16), low = x + shift, n = low - shift, r = x - n
    return scale_finely(_quadratic(r, 1, 0.6931471805599453, _quadratic(
        r, 0.2402265069131911, 0.05550410866173471,
        fma(r, splat(0.001333372444114388), splat(0.009618317143279282)),
    )), n, low)


cdef inline vec exp2(vec x) noexcept nogil:
    # For |x| <= 100. The polynomials are Chebyshev fits, to 3e-14 in float64.
    if SCALES_FINELY:
        return _exp2_by_table(x)
    cdef vec shift = splat(12582912.0 if sizeof(real) == 4 else 6755399441055744.0)
    cdef vec whole = x + shift
    cdef vec r = x - (whole - shift), z = r * r, even, odd
    if sizeof(real) == 4:
        even = _quadratic(z, 1, 0.2402234903802036, splat(0.009666368515385448))
        odd = _quadratic(z, 0.6931471805599453, 0.05550381013796457, splat(0.0013381302537320797))
    else:
        even = _quadratic(z, 1, 0.2402265069581299, _quadratic(
            z, 0.009618129159402558, 0.00015403455852453838, splat(1.3255224878668817e-06)
        ))
        odd = _quadratic(z, 0.6931471805599453, 0.055504108664760424, _quadratic(
            z, 0.0013333558179043112, 1.525268684626772e-05, splat(1.0203121063391729e-07)
        ))
    return scale_by_bits(fma(r, odd, even), whole)
