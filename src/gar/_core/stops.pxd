# Joint stops: past a limit, a spring and damper push the joint back. They never pull, and never
# push with over four times the spring's force, so the torque is continuous at the limit.

from gar._core.simd cimport any_less, clamp, fma, fnma, if_less, larger, smaller, splat, vec


cdef struct Stop:
    vec lower
    vec upper
    vec stiffness
    vec damping


cdef inline vec _spring(const Stop* stop, vec q) noexcept nogil:
    return stop.stiffness * (clamp(q, stop.lower, stop.upper) - q)


cdef inline bint is_pressed(const Stop* stop, vec q) noexcept nogil:
    return any_less(q, stop.lower) | any_less(stop.upper, q)


cdef inline vec stop_torque(const Stop* stop, vec q, vec v) noexcept nogil:
    cdef vec spring = _spring(stop, q), most = splat(4) * spring
    return clamp(fnma(stop.damping, v, spring), smaller(splat(0), most), larger(splat(0), most))


cdef inline void pull_stop(
    const Stop* stop, vec q, vec v, vec torque_bar, vec* q_bar, vec* v_bar
) noexcept nogil:
    cdef vec spring = _spring(stop, q), one = splat(1), none = splat(0)
    cdef vec wanted = fnma(stop.damping, v, spring) * spring, most = splat(4) * spring * spring
    torque_bar = if_less(none, wanted, torque_bar, none)
    q_bar[0] = fnma(stop.stiffness * if_less(wanted, most, one, splat(4)), torque_bar, q_bar[0])
    v_bar[0] = fma(if_less(wanted, most, -stop.damping, none), torque_bar, v_bar[0])
