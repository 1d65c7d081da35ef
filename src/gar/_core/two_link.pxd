# The planar two-link arm in closed form, driven by torques or by muscles.
#
# In the links' absolute angles, with spins w = (v1, v1 + v2), the mass matrix is
# [[upper, g], [g, lower]], where g = coupling * cos q2. Damping and a field together give the
# torques `viscosity` times w. A name ending in _bar is that value's cotangent.

from gar._core.layout cimport (
    FIELD, MUSCLE_COUNT, MUSCLES, SPRING, STOPS, TIP_FORCE, UNEVEN_FIELD, Layout,
)
from gar._core.muscles cimport Muscle, drive, pull_drive
from gar._core.series cimport Turn, turn_of
from gar._core.simd cimport copy, fma, fnma, larger, splat, vec
from gar._core.stops cimport Stop, is_pressed, pull_stop, stop_torque
from gar._core.vectors cimport Spring, Vector, add, combine, pull_spring, subtract


cdef struct Pair:
    vec upper
    vec lower


cdef struct Square:
    # By rows.
    Pair upper
    Pair lower


cdef struct Field:
    # With C = cross * cos(2 q1 + q2 + phase) and S likewise, a field adds to the viscosity
    #   [[own.upper (C cos q2 + S sin q2),  even cos q2 - curl sin q2 + C  ],
    #    [even cos q2 + curl sin q2 + C,    own.lower (C cos q2 - S sin q2)]].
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
    Stop stops[2]
    Spring spring
    Muscle muscles[MUSCLE_COUNT]


cdef struct TwoLinkStage:
    vec q[2]
    vec sin[3]  # of q1; of q2, times the coupling; and the field's S
    vec cos[3]
    vec v[2 + MUSCLE_COUNT]  # the velocities, then the activations
    vec a[2 + MUSCLE_COUNT]


cdef struct TwoLink:
    TwoLinkParameters p
    vec product  # of the inertias
    vec inverse_lower
    vec inverse_coupling
    TwoLinkStage stage[4]
    vec command[MUSCLE_COUNT]
    vec command_bar[MUSCLE_COUNT]
    Vector force
    Vector force_bar
    vec h
    vec half_h
    vec sixth_h
    vec pace
    vec substeps
    const Layout* layout
    TwoLinkParameters* p_bar  # if wanted


cdef inline void prepare_two_link(TwoLink* arm, int features) noexcept nogil:
    # Once its parameters are loaded. The elbow's sine and cosine are carried times the coupling,
    # which saves a tenth of the work. The terms that need them bare divide by it.
    cdef Field* field = &arm.p.field
    arm.product = arm.p.inertia.upper * arm.p.inertia.lower
    arm.inverse_lower = splat(1) / arm.p.inertia.lower
    arm.p.coupling = larger(arm.p.coupling, splat(1e-18) * arm.p.inertia.lower)
    arm.inverse_coupling = splat(1) / arm.p.coupling
    if features & FIELD:
        field.even *= arm.inverse_coupling
        field.curl *= arm.inverse_coupling
        field.own.upper *= arm.inverse_coupling
        field.own.lower *= arm.inverse_coupling


cdef inline Turn two_link_turn(const TwoLink* arm, Py_ssize_t j, const vec* q) noexcept nogil:
    cdef vec angle = q[0], radius = splat(1)
    if j == 1:
        angle = q[1]
        radius = arm.p.coupling
    elif j == 2:
        angle = q[0] + q[0] + q[1] + arm.p.field.phase
        radius = arm.p.field.cross
    cdef Turn turn = turn_of(angle)
    return Turn(radius * turn.sin, radius * turn.cos)


cdef inline Turn _forearm_turn(const TwoLink* arm, const TwoLinkStage* s) noexcept nogil:
    return Turn(
        arm.inverse_coupling * fma(s.sin[0], s.cos[1], s.cos[0] * s.sin[1]),
        arm.inverse_coupling * fnma(s.sin[0], s.sin[1], s.cos[0] * s.cos[1]),
    )


cdef struct Reach:
    # Each link, from its joint to its far end.
    Vector upper
    Vector lower


cdef inline Reach reach_of(const TwoLink* arm, Turn upper, Turn lower) noexcept nogil:
    return Reach(
        Vector(arm.p.lengths.upper * upper.cos, arm.p.lengths.upper * upper.sin, splat(0)),
        Vector(arm.p.lengths.lower * lower.cos, arm.p.lengths.lower * lower.sin, splat(0)),
    )


cdef inline vec moment_of(Vector link, Vector force) noexcept nogil:
    return fnma(link.y, force.x, link.x * force.y)


cdef inline Vector swept(Reach r, vec upper, vec lower) noexcept nogil:
    # The tip's velocity, at these spins of the links.
    return Vector(
        -fma(r.upper.y, upper, r.lower.y * lower), fma(r.upper.x, upper, r.lower.x * lower),
        splat(0),
    )


cdef inline void pull_tip(Reach r, Vector tip_bar, vec* q_bar) noexcept nogil:
    cdef vec outer = moment_of(r.lower, tip_bar)
    q_bar[0] += moment_of(r.upper, tip_bar) + outer
    q_bar[1] += outer


cdef inline void pull_swept(Reach r, vec upper, vec lower, Vector bar, vec* q_bar) noexcept nogil:
    cdef vec outer = lower * fma(r.lower.x, bar.x, r.lower.y * bar.y)
    q_bar[0] -= fma(upper, fma(r.upper.x, bar.x, r.upper.y * bar.y), outer)
    q_bar[1] -= outer


cdef inline Vector _tip_load(const TwoLink* arm, Reach r, int features) noexcept nogil:
    if not features & SPRING:
        return arm.force
    cdef Vector gap = subtract(arm.p.spring.anchor, add(r.upper, r.lower))
    return add(arm.force, combine(arm.p.spring.stiffness, gap))


cdef inline Square _viscosity(
    const TwoLink* arm, const TwoLinkStage* s, int features
) noexcept nogil:
    cdef Square b = arm.p.viscosity
    if not features & FIELD:
        return b
    cdef const Field* field = &arm.p.field
    cdef vec shared = field.even * s.cos[1], curl = field.curl * s.sin[1], cosines, sines
    if features & UNEVEN_FIELD:
        shared = fma(field.even, s.cos[1], s.cos[2])
        cosines = s.cos[2] * s.cos[1]
        sines = s.sin[2] * s.sin[1]
        b.upper.upper = fma(field.own.upper, cosines + sines, b.upper.upper)
        b.lower.lower = fma(field.own.lower, cosines - sines, b.lower.lower)
    b.upper.lower += shared - curl
    b.lower.upper += shared + curl
    return b


cdef inline Pair _link_torques(
    const TwoLink* arm, const TwoLinkStage* s, vec shoulder, vec elbow, int features
) noexcept nogil:
    # All that accelerates each link, under these joint torques.
    cdef Square b = _viscosity(arm, s, features)
    cdef vec w1 = s.v[0], w2 = s.v[0] + s.v[1], swing = s.sin[1]
    if features & STOPS and (
        is_pressed(&arm.p.stops[0], s.q[0]) | is_pressed(&arm.p.stops[1], s.q[1])
    ):
        shoulder += stop_torque(&arm.p.stops[0], s.q[0], s.v[0])
        elbow += stop_torque(&arm.p.stops[1], s.q[1], s.v[1])
    cdef Pair f = Pair(shoulder - elbow, elbow)
    cdef Reach r
    cdef Vector load
    if features & TIP_FORCE:
        r = reach_of(arm, Turn(s.sin[0], s.cos[0]), _forearm_turn(arm, s))
        load = _tip_load(arm, r, features)
        f = Pair(
            fma(r.upper.x, load.y, fnma(r.upper.y, load.x, f.upper)),
            fma(r.lower.x, load.y, fnma(r.lower.y, load.x, f.lower)),
        )
    return Pair(
        fma(fma(swing, w2, b.upper.lower), w2, fma(b.upper.upper, w1, f.upper)),
        fma(fnma(swing, w1, b.lower.upper), w1, fma(b.lower.lower, w2, f.lower)),
    )


cdef inline Pair _divide_by_mass(const TwoLink* arm, const TwoLinkStage* s, Pair f) noexcept nogil:
    # The links' accelerations; the forearm's is relative to the upper arm's.
    cdef vec g = s.cos[1]
    cdef vec inverse = splat(1) / fnma(g, g, arm.product)
    cdef vec first = fnma(g, f.lower, arm.p.inertia.lower * f.upper) * inverse
    return Pair(first, fma(fnma(g, first, f.lower), arm.inverse_lower, -first))


cdef inline void drive_muscles(TwoLink* arm, int k) noexcept nogil:
    # Leaves the muscles' torques where `accelerate_two_link` will put the accelerations.
    drive()(arm.p.muscles, arm.stage[k].q, arm.stage[k].v, arm.command, arm.stage[k].a)


cdef inline void accelerate_two_link(TwoLink* arm, int k, int features) noexcept nogil:
    cdef TwoLinkStage* s = &arm.stage[k]
    cdef const vec* torques = &s.a[0] if features & MUSCLES else &arm.command[0]
    cdef Pair a = _divide_by_mass(arm, s, _link_torques(arm, s, torques[0], torques[1], features))
    s.a[0] = a.upper
    s.a[1] = a.lower


cdef inline void two_link_mass_and_bias(
    const TwoLink* arm, vec* mass, vec* bias, int features
) noexcept nogil:
    cdef const TwoLinkStage* s = &arm.stage[0]
    cdef vec g = s.cos[1]
    cdef Pair f = _link_torques(arm, s, splat(0), splat(0), features)
    mass[2] = arm.p.inertia.lower
    mass[1] = mass[2] + g
    mass[0] = mass[1] + (arm.p.inertia.upper + g)
    bias[0] = -(f.upper + f.lower)
    bias[1] = -f.lower


cdef inline void _pull_field(
    const TwoLink* arm, const TwoLinkStage* s, Pair f_bar, vec* q_bar, int features
) noexcept nogil:
    cdef const Field* field = &arm.p.field
    cdef vec w1 = s.v[0], w2 = s.v[0] + s.v[1]
    cdef vec above = f_bar.upper * w2, below = f_bar.lower * w1
    q_bar[1] += fnma(field.even * s.sin[1], above + below, field.curl * s.cos[1] * (below - above))
    if not features & UNEVEN_FIELD:
        return
    cdef vec first = s.sin[2] * s.cos[1], second = s.cos[2] * s.sin[1]
    cdef vec upper = field.own.upper * f_bar.upper * w1 * (first - second)
    cdef vec lower = field.own.lower * f_bar.lower * w2 * (first + second)
    cdef vec angle_bar = -fma(s.sin[2], above + below, upper + lower)
    q_bar[0] += angle_bar + angle_bar
    q_bar[1] += angle_bar + (upper - lower)


cdef inline void _pull_tip_load(
    TwoLink* arm, const TwoLinkStage* s, Pair f_bar, vec* q_bar, int features
) noexcept nogil:
    cdef Reach r = reach_of(arm, Turn(s.sin[0], s.cos[0]), _forearm_turn(arm, s))
    cdef Vector load_bar = swept(r, f_bar.upper, f_bar.lower)
    pull_swept(r, f_bar.upper, f_bar.lower, _tip_load(arm, r, features), q_bar)
    arm.force_bar = add(arm.force_bar, load_bar)
    if features & SPRING:
        pull_tip(r, pull_spring(
            &arm.p.spring, &arm.p_bar.spring if arm.p_bar else NULL, add(r.upper, r.lower), load_bar
        ), q_bar)


cdef inline void _pull_skeleton(TwoLink* arm, const TwoLinkStage* s, Pair f_bar) noexcept nogil:
    cdef TwoLinkParameters* bar = arm.p_bar
    cdef vec w1 = s.v[0], w2 = s.v[0] + s.v[1], a1 = s.a[0], a2 = s.a[0] + s.a[1]
    bar.inertia.upper -= f_bar.upper * a1
    bar.inertia.lower -= f_bar.lower * a2
    bar.coupling += arm.inverse_coupling * (
        f_bar.upper * fnma(s.cos[1], a2, s.sin[1] * w2 * w2)
        - f_bar.lower * fma(s.cos[1], a1, s.sin[1] * w1 * w1)
    )
    bar.viscosity.upper.upper += f_bar.upper * w1
    bar.viscosity.upper.lower += f_bar.upper * w2
    bar.viscosity.lower.upper += f_bar.lower * w1
    bar.viscosity.lower.lower += f_bar.lower * w2


cdef inline void pull_two_link(
    TwoLink* arm, int k, const vec* a_bar, vec* q_bar, vec* v_bar, int features
) noexcept nogil:
    cdef const TwoLinkStage* s = &arm.stage[k]
    cdef Pair rates = _divide_by_mass(arm, s, Pair(a_bar[0] - a_bar[1], a_bar[1]))
    cdef Pair f_bar = Pair(rates.upper, rates.upper + rates.lower)
    cdef Square b = _viscosity(arm, s, features)
    cdef vec w1 = s.v[0], w2 = s.v[0] + s.v[1], swing = s.sin[1]
    v_bar[1] = fma(f_bar.upper, fma(swing, w2 + w2, b.upper.lower), f_bar.lower * b.lower.lower)
    v_bar[0] = fma(
        f_bar.lower, fnma(swing, w1 + w1, b.lower.upper), fma(f_bar.upper, b.upper.upper, v_bar[1])
    )
    q_bar[0] = splat(0)
    q_bar[1] = fma(
        s.cos[1], fnma(f_bar.lower, w1 * w1, f_bar.upper * w2 * w2),
        swing * fma(f_bar.upper, s.a[0] + s.a[1], f_bar.lower * s.a[0]),
    )
    if features & FIELD:
        _pull_field(arm, s, f_bar, q_bar, features)
    if features & TIP_FORCE:
        _pull_tip_load(arm, s, f_bar, q_bar, features)
    if features & STOPS:
        pull_stop(&arm.p.stops[0], s.q[0], s.v[0], rates.upper, &q_bar[0], &v_bar[0])
        pull_stop(&arm.p.stops[1], s.q[1], s.v[1], rates.lower, &q_bar[1], &v_bar[1])
    if arm.p_bar:
        _pull_skeleton(arm, s, f_bar)
    if not features & MUSCLES:
        arm.command_bar[0] += rates.upper
        arm.command_bar[1] += rates.lower
        return
    cdef vec rates_bar[2 + MUSCLE_COUNT]
    copy(rates_bar, a_bar, 2 + MUSCLE_COUNT)
    rates_bar[0] = rates.upper
    rates_bar[1] = rates.lower
    pull_drive()(
        arm.p.muscles, s.q, s.v, arm.command, rates_bar, q_bar, v_bar, arm.command_bar,
        &arm.p_bar.muscles[0] if arm.p_bar else NULL,
    )
