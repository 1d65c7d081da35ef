from libc.math cimport sqrt

from gar._core.lanes cimport real


cdef inline real direction(real v, real corner) noexcept nogil:
    # The sign of a velocity, smoothed over speeds of about `corner`.
    return v / <real>sqrt(v * v + corner * corner)


cdef inline real fitted_direction(real v) noexcept nogil:
    # The same for a plant whose corner is unknown.
    return direction(v, 0.02)
