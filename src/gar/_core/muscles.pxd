# A Hill-type muscle on a rigid tendon, with the curves and activation dynamics of Thelen (2003).
# gar/plants/muscles.py gives the equations. Lengths are in optimal fibre lengths.

from libc.math cimport M_LOG2E

from gar._core.layout cimport MUSCLE_COUNT
from gar._core.series cimport exp2
from gar._core.simd cimport (
    any_less, clamp, fma, fnma, if_less, larger, out_of_line, smaller, splat, vec,
)


cdef struct Muscle:
    # The fibre's stretch past its optimal length is
    # slack + shoulder * q1 + (elbow + curve * q2) * q2.
    vec slack
    vec shoulder
    vec elbow
    vec curve
    vec strength  # the greatest isometric force, times the optimal length
    vec optimal  # that length, m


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


# The muscles come in pairs: of the shoulder, of the elbow, and of both.

cdef inline bint _crosses_shoulder(int muscle) noexcept nogil:
    return muscle < 2 or muscle >= 4


cdef inline bint _crosses_elbow(int muscle) noexcept nogil:
    return muscle >= 2


cdef inline void contract(
    Fibre* fibres, const Muscle* muscles, const vec* q, const vec* v, const vec* activations
) noexcept nogil:
    # All the muscles, in short passes that the processor can overlap.
    cdef Fibre* f
    cdef vec mean_elbow
    cdef int i
    for i in range(MUSCLE_COUNT):
        f = &fibres[i]
        f.stretch = muscles[i].slack
        if _crosses_shoulder(i):
            f.stretch = fma(muscles[i].shoulder, q[0], f.stretch)
        if _crosses_elbow(i):
            mean_elbow = fma(muscles[i].curve, q[1], muscles[i].elbow)
            f.elbow = fma(muscles[i].curve, q[1], mean_elbow)
            f.stretch = fma(mean_elbow, q[1], f.stretch)
            f.speed = f.elbow * v[1]
            if _crosses_shoulder(i):
                f.speed = fma(muscles[i].shoulder, v[0], f.speed)
        else:
            f.elbow = splat(0)
            f.speed = muscles[i].shoulder * v[0]
        f.length_gain = larger(splat(-100), splat(-M_LOG2E / 0.45) * f.stretch * f.stretch)
    for i in range(MUSCLE_COUNT):
        f = &fibres[i]
        f.top_speed = fma(splat(7.5), activations[i], splat(2.5))
        f.speed_gain = larger(
            splat(0), fma(if_less(splat(0), f.speed, splat(35), splat(1)), f.speed, f.top_speed)
        ) / fma(if_less(splat(0), f.speed, splat(25), splat(-4)), f.speed, f.top_speed)
    for i in range(MUSCLE_COUNT):
        fibres[i].length_gain = exp2(fibres[i].length_gain)
    for i in range(MUSCLE_COUNT):
        f = &fibres[i]
        f.passive = splat(0)
        if any_less(splat(0), f.stretch):
            # The exponent holds the logarithm of the scale.
            f.passive = fma(splat(M_LOG2E * 5 / 0.6), f.stretch, splat(-7.203721504741347))
            f.passive = exp2(smaller(splat(100), f.passive)) - _passive_scale()
            f.passive = if_less(splat(0), f.stretch, f.passive, splat(0))
    for i in range(MUSCLE_COUNT):
        f = &fibres[i]
        f.tension = fma(activations[i] * f.speed_gain, f.length_gain, f.passive)


cdef inline vec _excitation(vec command) noexcept nogil:
    return clamp(command, splat(0), splat(1))


cdef inline vec _quickness(vec gap, vec activation) noexcept nogil:
    # One over the time constant: 15 ms up and 50 ms down, at an activation of a third.
    cdef vec falling = fma(splat(1.5 / 0.05), activation, splat(0.5 / 0.05))
    return if_less(splat(0), gap, splat(1 / (0.015 * 0.05)) / falling, falling)


cdef inline vec _activation_rate(vec command, vec activation) noexcept nogil:
    cdef vec gap = _excitation(command) - activation
    return gap * _quickness(gap, activation)


cdef inline vec _pull_activation(
    vec command, vec activation, vec rate_bar, vec* command_bar
) noexcept nogil:
    # Returns the activation's cotangent. At 0 and 1, a command's is the one from within the range.
    cdef vec gap = _excitation(command) - activation
    cdef vec gap_bar = rate_bar * _quickness(gap, activation)
    cdef vec slope = gap / (activation + splat(1 / 3.0))
    command_bar[0] += if_less(command * (splat(1) - command), splat(0), splat(0), gap_bar)
    return gap_bar * (if_less(splat(0), gap, -slope, slope) - splat(1))


cdef struct FibreBar:
    # The cotangents of a fibre's values, from whatever used them directly.
    vec tension
    vec stretch
    vec speed
    vec elbow


cdef inline vec pull_fibre(
    const Muscle* muscle, const Fibre* f, FibreBar bar, const vec* v, vec activation, vec* q_bar,
    vec* v_bar,
) noexcept nogil:
    # Adds to the cotangents of q and v, and returns the activation's.
    cdef vec tension_bar = bar.tension
    cdef vec below = fma(if_less(splat(0), f.speed, splat(25), splat(-4)), f.speed, f.top_speed)
    cdef vec slope = if_less(splat(0), f.speed, splat(10), splat(5)) / (below * below)
    slope = if_less(splat(0), f.speed_gain, slope * tension_bar * activation * f.length_gain,
                    splat(0))
    cdef vec speed_bar = fma(slope, f.top_speed, bar.speed)
    cdef vec active_bar = tension_bar * f.length_gain * f.speed_gain
    cdef vec stretch_bar = bar.stretch + fma(
        splat(-2 / 0.45) * f.stretch, active_bar * activation,
        if_less(splat(0), f.stretch, tension_bar * splat(5 / 0.6) * (f.passive + _passive_scale()),
                splat(0)),
    )
    cdef vec elbow_bar = fma(speed_bar, v[1], bar.elbow)
    q_bar[0] = fma(muscle.shoulder, stretch_bar, q_bar[0])
    q_bar[1] = fma(f.elbow, stretch_bar, fma(muscle.curve + muscle.curve, elbow_bar, q_bar[1]))
    v_bar[0] = fma(muscle.shoulder, speed_bar, v_bar[0])
    v_bar[1] = fma(f.elbow, speed_bar, v_bar[1])
    return fnma(splat(7.5) * slope, f.speed, active_bar)


cdef inline void _drive(
    const Muscle* muscles, const vec* q, const vec* v, const vec* commands, vec* rates
) noexcept nogil:
    cdef Fibre fibres[MUSCLE_COUNT]
    cdef vec pull, shoulder = splat(0), elbow = splat(0)
    cdef int i
    contract(fibres, muscles, q, v, v + 2)
    for i in range(MUSCLE_COUNT):
        pull = muscles[i].strength * fibres[i].tension
        if _crosses_shoulder(i):
            shoulder = fnma(muscles[i].shoulder, pull, shoulder)
        if _crosses_elbow(i):
            elbow = fnma(fibres[i].elbow, pull, elbow)
        rates[2 + i] = _activation_rate(commands[i], v[2 + i])
    rates[0] = shoulder
    rates[1] = elbow


cdef inline void _pull_drive(
    const Muscle* muscles, const vec* q, const vec* v, const vec* commands, const vec* rates_bar,
    vec* q_bar, vec* v_bar, vec* commands_bar, Muscle* muscles_bar,
) noexcept nogil:
    cdef Fibre fibres[MUSCLE_COUNT]
    cdef const Fibre* f
    cdef FibreBar bar = FibreBar(splat(0), splat(0), splat(0), splat(0))
    cdef vec pull_bar
    cdef int i
    contract(fibres, muscles, q, v, v + 2)
    for i in range(MUSCLE_COUNT):
        f = &fibres[i]
        pull_bar = -fma(muscles[i].shoulder, rates_bar[0], f.elbow * rates_bar[1])
        bar.tension = muscles[i].strength * pull_bar
        bar.elbow = -muscles[i].strength * f.tension * rates_bar[1]
        if muscles_bar:
            muscles_bar[i].strength = fma(f.tension, pull_bar, muscles_bar[i].strength)
        v_bar[2 + i] = pull_fibre(&muscles[i], f, bar, v, v[2 + i], q_bar, v_bar)
        v_bar[2 + i] += _pull_activation(commands[i], v[2 + i], rates_bar[2 + i], &commands_bar[i])


ctypedef void (*Drive)(const Muscle*, const vec*, const vec*, const vec*, vec*) noexcept nogil
ctypedef void (*PullDrive)(
    const Muscle*, const vec*, const vec*, const vec*, const vec*, vec*, vec*, vec*, Muscle*
) noexcept nogil


cdef inline Drive drive() noexcept nogil:
    # Takes the velocities then the activations, and gives the torques then the activations' rates.
    return <Drive>out_of_line(<void*>_drive)


cdef inline PullDrive pull_drive() noexcept nogil:
    return <PullDrive>out_of_line(<void*>_pull_drive)
