# The layout that every dynamics kernel shares. A block of rollouts advances together, one to a
# lane, and each stage of the work is a short loop over lanes that the compiler vectorises.

from libc.math cimport fma, fmaf

cdef extern from *:
    # Set by the build, which compiles this source once per precision and instruction set.
    ctypedef double real "GAR_REAL"
    ctypedef long mask "GAR_MASK"  # an integer as wide as `real`
    enum:
        HAS_FMA "GAR_FMA"
        LANES "GAR_LANES"  # an odd number of cache lines, which spreads rows over the cache
        WIDTH "GAR_WIDTH"  # lanes in one vector

cdef enum:
    MAX_JOINTS = 32


cdef struct Stage:
    # One joint at one of the four RK4 stages. Stage 0 is the state itself.
    real q[LANES]
    real v[LANES]
    real a[LANES]
    real sin[LANES]
    real cos[LANES]


cdef struct Joint:
    Stage stage[4]
    real torque[LANES]
    real radius[LANES]  # a factor that the model wants on every sine and cosine


cdef inline real mad(real a, real b, real c) noexcept nogil:
    # a * b + c. The compiler fuses nothing by itself, so a rollout's bits are the same in
    # scalar and in vector code, whatever its place in a batch.
    if not HAS_FMA:
        return a * b + c
    return fmaf(a, b, c) if sizeof(real) == 4 else fma(a, b, c)
