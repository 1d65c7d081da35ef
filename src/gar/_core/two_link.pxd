# The planar two-link arm in closed form, driven by torques or by muscles.
#
# In the links' absolute angles, with spins w = (v1, v1 + v2), the mass matrix is
# [[upper, g], [g, lower]], where g = coupling * cos q2. Damping and a field together give the
# torques `viscosity` times w. A name ending in _bar is that value's cotangent.

from gar._core.layout cimport FIELD, MUSCLE_COUNT, MUSCLES, TIP_FORCE, Layout
from gar._core.muscles cimport (
    Fibre, Muscle, activation_rate, contract, pull_activation, pull_muscle,
)
from gar._core.series cimport Turn
from gar._core.simd cimport fma, fnma, splat, vec
from gar._core.vectors cimport Vector


cdef struct Pair:
    vec upper
    vec lower


cdef struct Square:
    # By rows.
    Pair upper
    Pair lower


cdef struct Field:
    # With b = 2 q1 + q2 + phase, a field adds to the viscosity
    #   [[upper cos(b - q2),                        even cos q2 - curl sin q2 + cross cos b],
    #    [even cos q2 + curl sin q2 + cross cos b,  lower cos(b + q2)                      ]].
    vec even
    vec curl
    vec cross
    Pair own
    vec phase


cdef struct TwoLinkParameters:
    vec longest_step
    vec noise
    Pair lengths
    Pair inertia
    vec coupling
    Square viscosity
    Field field
    Muscle muscles[MUSCLE_COUNT]


cdef struct TwoLinkStage:
    vec q[2]
    vec sin[3]  # of q1, q2 and the field's angle b
    vec cos[3]
    vec v[2 + MUSCLE_COUNT]  # the velocities, then the activations
    vec a[2 + MUSCLE_COUNT]


cdef struct TwoLink:
    TwoLinkParameters p
    vec product  # of the inertias
    vec inverse_lower
    TwoLinkStage stage[4]
    vec command[MUSCLE_COUNT]
    vec command_bar[MUSCLE_COUNT]
    Vector force
    Vector force_bar
    vec h
    vec pace
    vec substeps
    const Layout* layout


cdef inline Turn forearm_turn(const TwoLinkStage* s) noexcept nogil:
    return Turn(
        fma(s.sin[0], s.cos[1], s.cos[0] * s.sin[1]), fnma(s.sin[0], s.sin[1], s.cos[0] * s.cos[1])
    )


cdef inline Square _viscosity(
    const TwoLink* arm, const TwoLinkStage* s, int features
) noexcept nogil:
    cdef Square b = arm.p.viscosity
    if not features & FIELD:
        return b
    cdef const Field* field = &arm.p.field
    cdef vec cosines = s.cos[2] * s.cos[1], sines = s.sin[2] * s.sin[1]
    cdef vec shared = fma(field.even, s.cos[1], field.cross * s.cos[2])
    cdef vec curl = field.curl * s.sin[1]
    return Square(
        Pair(fma(field.own.upper, cosines + sines, b.upper.upper), b.upper.lower - curl + shared),
        Pair(b.lower.upper + curl + shared, fma(field.own.lower, cosines - sines, b.lower.lower)),
    )


cdef inline Pair _link_torques(
    const TwoLink* arm, const TwoLinkStage* s, vec shoulder, vec elbow, int features
) noexcept nogil:
    # All that accelerates each link, under these joint torques.
    cdef Square b = _viscosity(arm, s, features)
    cdef vec w1 = s.v[0], w2 = s.v[0] + s.v[1], swing = arm.p.coupling * s.sin[1]
    cdef Pair f = Pair(shoulder - elbow, elbow)
    cdef Turn forearm
    if features & TIP_FORCE:
        forearm = forearm_turn(s)
        f = Pair(
            fma(arm.p.lengths.upper, fnma(s.sin[0], arm.force.x, s.cos[0] * arm.force.y), f.upper),
            fma(arm.p.lengths.lower, fnma(forearm.sin, arm.force.x, forearm.cos * arm.force.y),
                f.lower),
        )
    return Pair(
        fma(fma(swing, w2, b.upper.lower), w2, fma(b.upper.upper, w1, f.upper)),
        fma(fnma(swing, w1, b.lower.upper), w1, fma(b.lower.lower, w2, f.lower)),
    )


cdef inline Pair _divide_by_mass(const TwoLink* arm, const TwoLinkStage* s, Pair f) noexcept nogil:
    # The links' accelerations; the forearm's is relative to the upper arm's.
    cdef vec g = arm.p.coupling * s.cos[1]
    cdef vec inverse = splat(1) / fnma(g, g, arm.product)
    cdef vec first = fnma(g, f.lower, arm.p.inertia.lower * f.upper) * inverse
    return Pair(first, fma(fnma(g, first, f.lower), arm.inverse_lower, -first))


cdef inline void accelerate_two_link(TwoLink* arm, int k, int features) noexcept nogil:
    cdef TwoLinkStage* s = &arm.stage[k]
    cdef vec shoulder = arm.command[0], elbow = arm.command[1], pull
    cdef const Muscle* muscle
    cdef Fibre fibre
    cdef int i
    if features & MUSCLES:
        shoulder = splat(0)
        elbow = splat(0)
        for i in range(MUSCLE_COUNT):
            muscle = &arm.p.muscles[i]
            fibre = contract(muscle, s.q, s.v, s.v[2 + i])
            pull = muscle.strength * fibre.tension
            shoulder = fnma(muscle.shoulder, pull, shoulder)
            elbow = fnma(fibre.elbow, pull, elbow)
            s.a[2 + i] = activation_rate(arm.command[i], s.v[2 + i])
    cdef Pair a = _divide_by_mass(arm, s, _link_torques(arm, s, shoulder, elbow, features))
    s.a[0] = a.upper
    s.a[1] = a.lower


cdef inline void two_link_mass_and_bias(
    const TwoLink* arm, vec* mass, vec* bias, int features
) noexcept nogil:
    cdef const TwoLinkStage* s = &arm.stage[0]
    cdef vec g = arm.p.coupling * s.cos[1]
    cdef Pair f = _link_torques(arm, s, splat(0), splat(0), features)
    mass[2] = arm.p.inertia.lower
    mass[1] = mass[2] + g
    mass[0] = mass[1] + (arm.p.inertia.upper + g)
    bias[0] = -(f.upper + f.lower)
    bias[1] = -f.lower


cdef inline void _pull_field(
    const TwoLink* arm, const TwoLinkStage* s, Pair f_bar, vec* q_bar
) noexcept nogil:
    cdef const Field* field = &arm.p.field
    cdef vec w1 = s.v[0], w2 = s.v[0] + s.v[1]
    cdef vec above = f_bar.upper * w2, below = f_bar.lower * w1
    cdef vec upper = field.own.upper * f_bar.upper * w1 * fnma(
        s.cos[2], s.sin[1], s.sin[2] * s.cos[1]
    )
    cdef vec lower = field.own.lower * f_bar.lower * w2 * fma(
        s.cos[2], s.sin[1], s.sin[2] * s.cos[1]
    )
    cdef vec angle_bar = -fma(field.cross * s.sin[2], above + below, upper + lower)
    q_bar[0] += angle_bar + angle_bar
    q_bar[1] += angle_bar + (upper - lower) + fnma(
        field.even * s.sin[1], above + below, field.curl * s.cos[1] * (below - above)
    )


cdef inline void _pull_tip_force(
    TwoLink* arm, const TwoLinkStage* s, Pair f_bar, vec* q_bar
) noexcept nogil:
    cdef Turn forearm = forearm_turn(s)
    cdef vec upper = arm.p.lengths.upper * f_bar.upper, lower = arm.p.lengths.lower * f_bar.lower
    cdef vec outer = lower * fma(forearm.cos, arm.force.x, forearm.sin * arm.force.y)
    q_bar[0] -= fma(upper, fma(s.cos[0], arm.force.x, s.sin[0] * arm.force.y), outer)
    q_bar[1] -= outer
    arm.force_bar.x -= fma(upper, s.sin[0], lower * forearm.sin)
    arm.force_bar.y += fma(upper, s.cos[0], lower * forearm.cos)


cdef inline void pull_two_link(
    TwoLink* arm, int k, const vec* a_bar, vec* q_bar, vec* v_bar, int features
) noexcept nogil:
    cdef const TwoLinkStage* s = &arm.stage[k]
    cdef Pair rates = _divide_by_mass(arm, s, Pair(a_bar[0] - a_bar[1], a_bar[1]))
    cdef Pair f_bar = Pair(rates.upper, rates.upper + rates.lower)
    cdef Square b = _viscosity(arm, s, features)
    cdef vec w1 = s.v[0], w2 = s.v[0] + s.v[1], swing = arm.p.coupling * s.sin[1]
    v_bar[1] = fma(f_bar.upper, fma(swing, w2 + w2, b.upper.lower), f_bar.lower * b.lower.lower)
    v_bar[0] = fma(
        f_bar.lower, fnma(swing, w1 + w1, b.lower.upper), fma(f_bar.upper, b.upper.upper, v_bar[1])
    )
    q_bar[0] = splat(0)
    q_bar[1] = fma(
        arm.p.coupling * s.cos[1], fnma(f_bar.lower, w1 * w1, f_bar.upper * w2 * w2),
        swing * fma(f_bar.upper, s.a[0] + s.a[1], f_bar.lower * s.a[0]),
    )
    if features & FIELD:
        _pull_field(arm, s, f_bar, q_bar)
    if features & TIP_FORCE:
        _pull_tip_force(arm, s, f_bar, q_bar)
    if not features & MUSCLES:
        arm.command_bar[0] += rates.upper
        arm.command_bar[1] += rates.lower
        return
    cdef vec torque_bar[2]
    cdef int i
    torque_bar[0] = rates.upper
    torque_bar[1] = rates.lower
    for i in range(MUSCLE_COUNT):
        v_bar[2 + i] = pull_muscle(
            &arm.p.muscles[i], s.q, s.v, s.v[2 + i], torque_bar, q_bar, v_bar
        ) + pull_activation(arm.command[i], s.v[2 + i], a_bar[2 + i], &arm.command_bar[i])
