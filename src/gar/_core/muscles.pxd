# A Hill-type muscle on a rigid tendon, with the curves and activation dynamics of Thelen (2003).
# gar/plants/muscles.py gives the equations. Lengths are in optimal fibre lengths.

from gar._core.series cimport exp
from gar._core.simd cimport any_less, clamp, fma, fnma, if_less, larger, splat, vec


cdef struct Muscle:
    # The fibre's stretch past its optimal length is
    # slack + shoulder * q1 + (elbow + curve * q2) * q2.
    vec slack
    vec shoulder
    vec elbow
    vec curve
    vec strength  # the greatest isometric force, times the optimal length


cdef struct Fibre:
    vec elbow  # the stretch's derivative in q2
    vec stretch
    vec speed
    vec top_speed
    vec length_gain
    vec speed_gain
    vec passive
    vec tension  # as a share of the greatest isometric force


cdef inline vec _passive_scale() noexcept nogil:
    return splat(0.006783654906304231)  # 1 / (exp(5) - 1)


cdef inline Fibre contract(
    const Muscle* muscle, const vec* q, const vec* v, vec activation
) noexcept nogil:
    cdef Fibre f
    cdef vec mean_elbow = fma(muscle.curve, q[1], muscle.elbow)
    f.elbow = fma(muscle.curve, q[1], mean_elbow)
    f.stretch = fma(mean_elbow, q[1], fma(muscle.shoulder, q[0], muscle.slack))
    f.speed = fma(muscle.shoulder, v[0], f.elbow * v[1])
    f.top_speed = fma(splat(7.5), activation, splat(2.5))
    f.length_gain = exp(splat(-1 / 0.45) * f.stretch * f.stretch)
    f.speed_gain = larger(
        splat(0), fma(if_less(splat(0), f.speed, splat(35), splat(1)), f.speed, f.top_speed)
    ) / fma(if_less(splat(0), f.speed, splat(25), splat(-4)), f.speed, f.top_speed)
    f.passive = splat(0)
    if any_less(splat(0), f.stretch):
        f.passive = _passive_scale() * (exp(splat(5 / 0.6) * f.stretch) - splat(1))
        f.passive = if_less(splat(0), f.stretch, f.passive, splat(0))
    f.tension = fma(activation * f.length_gain, f.speed_gain, f.passive)
    return f


cdef inline vec _excitation(vec command) noexcept nogil:
    return clamp(command, splat(0), splat(1))


cdef inline vec _quickness(vec gap, vec activation) noexcept nogil:
    # One over the time constant: 15 ms up and 50 ms down, at an activation of a third.
    cdef vec factor = fma(splat(1.5), activation, splat(0.5))
    return if_less(splat(0), gap, splat(1 / 0.015) / factor, splat(1 / 0.05) * factor)


cdef inline vec activation_rate(vec command, vec activation) noexcept nogil:
    cdef vec gap = _excitation(command) - activation
    return gap * _quickness(gap, activation)


cdef inline vec pull_activation(
    vec command, vec activation, vec rate_bar, vec* command_bar
) noexcept nogil:
    # Returns the activation's cotangent. At 0 and 1, a command's is the one from within the range.
    cdef vec gap = _excitation(command) - activation
    cdef vec gap_bar = rate_bar * _quickness(gap, activation)
    cdef vec slope = gap / (activation + splat(1 / 3.0))
    command_bar[0] += if_less(command * (splat(1) - command), splat(0), splat(0), gap_bar)
    return gap_bar * (if_less(splat(0), gap, -slope, slope) - splat(1))


cdef inline vec pull_muscle(
    const Muscle* muscle, const vec* q, const vec* v, vec activation, const vec* torque_bar,
    vec* q_bar, vec* v_bar,
) noexcept nogil:
    # Adds to the cotangents of q and v, and returns the activation's.
    cdef Fibre f = contract(muscle, q, v, activation)
    cdef vec tension_bar = -muscle.strength * fma(
        muscle.shoulder, torque_bar[0], f.elbow * torque_bar[1]
    )
    cdef vec below = fma(if_less(splat(0), f.speed, splat(25), splat(-4)), f.speed, f.top_speed)
    cdef vec slope = if_less(splat(0), f.speed, splat(10), splat(5)) / (below * below)
    slope = if_less(splat(0), f.speed_gain, slope * tension_bar * activation * f.length_gain,
                    splat(0))
    cdef vec speed_bar = slope * f.top_speed
    cdef vec active_bar = tension_bar * f.length_gain * f.speed_gain
    cdef vec stretch_bar = fma(
        splat(-2 / 0.45) * f.stretch, active_bar * activation,
        if_less(splat(0), f.stretch, tension_bar * splat(5 / 0.6) * (f.passive + _passive_scale()),
                splat(0)),
    )
    cdef vec elbow_bar = fnma(muscle.strength * f.tension, torque_bar[1], speed_bar * v[1])
    q_bar[0] = fma(muscle.shoulder, stretch_bar, q_bar[0])
    q_bar[1] = fma(f.elbow, stretch_bar, fma(muscle.curve + muscle.curve, elbow_bar, q_bar[1]))
    v_bar[0] = fma(muscle.shoulder, speed_bar, v_bar[0])
    v_bar[1] = fma(f.elbow, speed_bar, v_bar[1])
    return fnma(splat(7.5) * slope, f.speed, active_bar)
