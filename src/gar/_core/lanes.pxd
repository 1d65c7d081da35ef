# The precision of a kernel. The build compiles each source once per precision and instruction set.

from libc.math cimport fma, fmaf

cdef extern from *:
    """
    #if defined(__FAST_MATH__) || __FINITE_MATH_ONLY__ || defined(__ASSOCIATIVE_MATH__)
    #error "gar's kernels need IEEE arithmetic: build without -ffast-math and -Ofast"
    #endif
    """
    ctypedef double real "GAR_REAL"
    enum:
        HAS_FMA "GAR_FMA"


cdef inline real mad(real a, real b, real c) noexcept nogil:
    # a * b + c. The compiler fuses nothing by itself, so a result's bits are the same in
    # scalar and in vector code, whatever its place in a batch.
    if not HAS_FMA:
        return a * b + c
    return fmaf(a, b, c) if sizeof(real) == 4 else fma(a, b, c)
