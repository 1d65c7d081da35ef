# The pullback of a chain's acceleration. A name ending in _bar is that value's cotangent.
#
# With M rates = a_bar, the torque's cotangent is `rates`, and those of q and v are minus the
# gradient of rates . inverse_dynamics(q, v, a): the power of the links' wrenches, were the joints
# to move at those rates. One pass outward and one inward give it.

from gar._core.chain cimport (
    Chain, ChainStage, collect, crossing, place_links, spread, stage_by_link, tip_load,
    tip_velocity,
)
from gar._core.layout cimport FIELD, FRICTION, MAX_JOINTS, MIMIC, SLIDES, TIP_FORCE
from gar._core.simd cimport any_less, clear, copy, fma, fnma, magnitude, out_of_line, splat, vec
from gar._core.spatial cimport (
    Crossing, Spatial, add_cross_wrench, add_z_cross, along_joint, cross_motion, momentum,
    motion_outward, total, wrench_inward,
)
from gar._core.stiction cimport pull_reversal
from gar._core.triangle cimport solve
from gar._core.vectors cimport Vector, add, add_cross, add_scaled, cross, dot, project, zero


cdef inline Spatial _add_joint(int shape, Spatial m, vec rate) noexcept nogil:
    if shape & SLIDES:
        m.linear.z += rate
    else:
        m.angular.z += rate
    return m


cdef inline vec _turned_power(int shape, Spatial m, Spatial w) noexcept nogil:
    # w . (m x the joint's axis): how their power changes as the joint carries the motion along.
    if shape & SLIDES:
        return cross(w.linear, m.angular).z
    return add_cross(cross(w.angular, m.angular), w.linear, m.linear).z


cdef inline Spatial _add_drift(int shape, Spatial a, Spatial v, vec rate) noexcept nogil:
    # a + v x (the joint's axis times its rate)
    if shape & SLIDES:
        return Spatial(a.angular, add_z_cross(a.linear, -rate, v.angular))
    return Spatial(add_z_cross(a.angular, -rate, v.angular), add_z_cross(a.linear, -rate, v.linear))


cdef inline void _pull_bodies(
    const Chain* chain, const ChainStage* s, const vec* a, const vec* rates, vec* q_bar, vec* v_bar
) noexcept nogil:
    cdef Spatial velocities[MAX_JOINTS]
    cdef Spatial carried[MAX_JOINTS]  # the parent's acceleration
    cdef Spatial virtual[MAX_JOINTS]
    cdef Spatial rest = Spatial(zero(), zero())
    cdef Spatial v = rest, w = rest, acceleration = Spatial(zero(), chain.p.lift)
    cdef Py_ssize_t j
    cdef Crossing at
    for j in range(chain.layout.links):
        at = crossing(chain, s, j)
        v = _add_joint(at.shape, motion_outward(at, v), s.v[j])
        velocities[j] = v
        acceleration = motion_outward(at, acceleration)
        carried[j] = acceleration
        acceleration = _add_drift(at.shape, _add_joint(at.shape, acceleration, a[j]), v, s.v[j])
        w = _add_joint(at.shape, motion_outward(at, w), -rates[j])
        virtual[j] = w

    cdef Spatial wrench = rest, pushed = rest, dragged = rest  # the power's gradients in w, a, -v
    cdef Spatial h
    cdef vec turned
    for j in range(chain.layout.links - 1, -1, -1):
        at = crossing(chain, s, j)
        acceleration = _add_joint(at.shape, carried[j], a[j])
        acceleration = _add_drift(at.shape, acceleration, velocities[j], s.v[j])
        h = momentum(at, velocities[j])
        wrench = add_cross_wrench(total(wrench, momentum(at, acceleration)), velocities[j], h)
        turned = _turned_power(at.shape, virtual[j], wrench)
        wrench = wrench_inward(at, wrench)

        dragged = add_cross_wrench(dragged, virtual[j], h)
        dragged = total(dragged, momentum(at, cross_motion(velocities[j], virtual[j])))
        pushed = total(pushed, momentum(at, virtual[j]))
        if at.shape & SLIDES:
            dragged.angular = add_z_cross(dragged.angular, -s.v[j], pushed.linear)
        else:
            dragged = _add_drift(at.shape, dragged, pushed, s.v[j])
        v_bar[j] = _turned_power(at.shape, velocities[j], pushed) - along_joint(at.shape, dragged)
        q_bar[j] = turned + (
            _turned_power(at.shape, carried[j], pushed)
            - _turned_power(at.shape, velocities[j], dragged)
        )
        pushed = wrench_inward(at, pushed)
        dragged = wrench_inward(at, dragged)


cdef inline void _pull_jacobian(
    const Chain* chain, const vec* rates, Vector load, vec* q_bar
) noexcept nogil:
    # Adds the gradient of load . (J(q) rates).
    cdef Vector spin = zero(), beyond = tip_velocity(chain, rates), change
    cdef Py_ssize_t j
    for j in range(chain.layout.links):
        change = cross(spin, chain.placed[j].column)
        if not chain.layout.shape[j] & SLIDES:
            change = add_cross(change, chain.placed[j].axis, beyond)
            spin = add_scaled(spin, rates[j], chain.placed[j].axis)
        q_bar[j] += dot(load, change)
        beyond = add_scaled(beyond, -rates[j], chain.placed[j].column)


cdef inline void _pull_tip_load(
    Chain* chain, const ChainStage* s, const vec* rates, vec* q_bar, vec* v_bar
) noexcept nogil:
    place_links(chain, s)
    cdef Vector load_bar = tip_velocity(chain, rates)
    cdef Vector velocity_bar = project(chain.p.field, load_bar)
    cdef Py_ssize_t j
    chain.force_bar = add(chain.force_bar, load_bar)
    _pull_jacobian(chain, rates, tip_load(chain, s), q_bar)
    _pull_jacobian(chain, s.v, velocity_bar, q_bar)
    for j in range(chain.layout.links):
        v_bar[j] += dot(chain.placed[j].column, velocity_bar)


cdef inline void _pull_solution(
    Chain* chain, int k, const vec* a, vec* rates, vec* q_bar, vec* v_bar
) noexcept nogil:
    # `rates` comes in as the cotangent of the acceleration `a`.
    cdef const ChainStage* s = stage_by_link(chain, k)
    cdef bint mimic = chain.layout.features & MIMIC
    cdef Py_ssize_t j, links = chain.layout.links
    cdef vec* link_rates = rates
    cdef vec* link_q_bar = chain.scratch if mimic else q_bar
    cdef vec* link_v_bar = chain.scratch + links if mimic else v_bar
    solve(chain.factors[k], rates, chain.layout.joints)
    if mimic:
        link_rates = chain.scratch + 2 * links
        spread(chain, link_rates, rates)
        spread(chain, chain.expanded.a, a)
        a = chain.expanded.a
    _pull_bodies(chain, s, a, link_rates, link_q_bar, link_v_bar)
    if chain.layout.features & (FIELD | TIP_FORCE):
        _pull_tip_load(chain, s, link_rates, link_q_bar, link_v_bar)
    if mimic:
        collect(chain, q_bar, link_q_bar)
        collect(chain, v_bar, link_v_bar)
    for j in range(chain.layout.joints):
        v_bar[j] = fnma(chain.p.damping[j], rates[j], v_bar[j])
        chain.command_bar[j] += rates[j]


ctypedef void (*Pullback)(Chain*, int, const vec*, vec*, vec*, vec*) noexcept nogil


cdef inline void pull_chain(
    Chain* chain, int k, const vec* a_bar, vec* q_bar, vec* v_bar
) noexcept nogil:
    # Stages are pulled from 3 down to 0.
    cdef Pullback pull = <Pullback>out_of_line(<void*>_pull_solution)
    cdef Py_ssize_t j, n = chain.layout.joints
    cdef vec rates[MAX_JOINTS]
    copy(rates, a_bar, n)
    pull(chain, k, chain.stage[k].a, rates, q_bar, v_bar)
    if not chain.layout.features & FRICTION:
        return
    if k == 3:
        clear(chain.friction_bar, n)
    for j in range(n):
        chain.friction_bar[j] += rates[j]
    if k:
        return

    # Friction was settled at stage 0, for the whole step.
    cdef vec more_q_bar[MAX_JOINTS]
    cdef vec more_v_bar[MAX_JOINTS]
    cdef vec stopping_bar
    cdef bint reverses = False
    for j in range(n):
        stopping_bar = pull_reversal(&chain.grips[j], chain.first_guess[j], chain.friction_bar[j])
        rates[j] = -chain.grips[j].share * stopping_bar
        reverses |= any_less(splat(0), magnitude(stopping_bar)) != 0
        stopping_bar = fma(chain.grips[j].lock, chain.friction_bar[j], stopping_bar)
        v_bar[j] = fnma(chain.pace, stopping_bar, v_bar[j])
    if reverses:
        pull(chain, 0, chain.first_guess, rates, more_q_bar, more_v_bar)
        for j in range(n):
            q_bar[j] += more_q_bar[j]
            v_bar[j] += fnma(chain.pace, chain.grips[j].lock * rates[j], more_v_bar[j])
