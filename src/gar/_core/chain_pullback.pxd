# The pullback of a chain's acceleration. A name ending in _bar is that value's cotangent.
#
# With M rates = a_bar, the torque's cotangent is `rates`, and those of q and v are minus the
# gradient of rates . inverse_dynamics(q, v, a): the power of the links' wrenches, were the joints
# to move at those rates. One pass outward and one inward give it, and the same power is
# linear in the links' parameters.

from gar._core.chain cimport (
    Chain, ChainStage, Fork, Placed, add_tip_torques, aim_at, collect, crossing, parent_of,
    place_links, spread, stage_by_link, tip_load, tip_velocity,
)
from gar._core.layout cimport (
    BRANCH, FIELD, FORK, FRICTION, MAX_JOINTS, MIMIC, SLIDES, SPRING, STOPS, TIP_FORCE, TREE,
)
from gar._core.simd cimport any_less, clear, copy, fma, fnma, magnitude, out_of_line, splat, vec
from gar._core.spatial cimport (
    Crossing, Inertia, Link, Spatial, acceleration_gradient, add_cross_wrench, add_drift,
    add_joint, add_z_cross, along_joint, both, cross_motion, momentum, motion_outward,
    power_by_parameter, total, wrench_inward,
)
from gar._core.stiction cimport Grip, pull_reversal
from gar._core.stops cimport pull_stop
from gar._core.triangle cimport solve
from gar._core.vectors cimport (
    Vector, add, add_cross, add_scaled, cross, dot, project, pull_spring, zero,
)


cdef inline vec _turned_power(int shape, Spatial m, Spatial w) noexcept nogil:
    # w . (m x the joint's axis): how their power changes as the joint carries the motion along.
    if shape & SLIDES:
        return cross(w.linear, m.angular).z
    return add_cross(cross(w.angular, m.angular), w.linear, m.linear).z


cdef inline void _pull_body(Inertia* body_bar, Spatial w, Spatial v, Spatial a) noexcept nogil:
    body_bar[0] = both(body_bar[0], power_by_parameter(
        w, v.angular, a.angular, add_cross(a.linear, v.angular, v.linear),
        acceleration_gradient(v.angular, a.angular),
    ))


cdef inline void _pull_bodies(
    const Chain* chain, const ChainStage* s, const vec* a, const vec* rates, vec* q_bar, vec* v_bar,
    bint tree,
) noexcept nogil:
    cdef Spatial velocities[MAX_JOINTS]
    cdef Spatial carried[MAX_JOINTS]  # the parent's acceleration
    cdef Spatial virtual[MAX_JOINTS]
    cdef Spatial rest = Spatial(zero(), zero())
    cdef Spatial v = rest, w = rest, acceleration = Spatial(zero(), chain.p.lift)
    cdef Py_ssize_t j, parent
    cdef Crossing at
    cdef Fork* fork
    for j in range(chain.layout.links):
        at = crossing(chain, s, j, tree)
        if at.shape & BRANCH:
            parent = parent_of(chain, j)
            v = rest
            w = rest
            acceleration = Spatial(zero(), chain.p.lift)
            if parent >= 0:
                v = velocities[parent]
                w = virtual[parent]
                acceleration = add_joint(chain.layout.shape[parent], carried[parent], a[parent])
                acceleration = add_drift(chain.layout.shape[parent], acceleration, v, s.v[parent])
        if at.shape & FORK:
            chain.forks[j] = Fork(rest, rest, rest)
        v = add_joint(at.shape, motion_outward(at, v), s.v[j])
        velocities[j] = v
        acceleration = motion_outward(at, acceleration)
        carried[j] = acceleration
        acceleration = add_drift(at.shape, add_joint(at.shape, acceleration, a[j]), v, s.v[j])
        w = add_joint(at.shape, motion_outward(at, w), -rates[j])
        virtual[j] = w
        if chain.p_bar:
            _pull_body(&chain.p_bar.links[j].body, w, v, acceleration)

    cdef Spatial wrench = rest, pushed = rest, dragged = rest  # the power's gradients in w, a, -v
    cdef Spatial h
    cdef vec turned
    for j in range(chain.layout.links - 1, -1, -1):
        at = crossing(chain, s, j, tree)
        if at.shape & FORK:
            wrench = total(wrench, chain.forks[j].first)
            pushed = total(pushed, chain.forks[j].second)
            dragged = total(dragged, chain.forks[j].third)
        acceleration = add_joint(at.shape, carried[j], a[j])
        acceleration = add_drift(at.shape, acceleration, velocities[j], s.v[j])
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
            dragged = add_drift(at.shape, dragged, pushed, s.v[j])
        v_bar[j] = _turned_power(at.shape, velocities[j], pushed) - along_joint(at.shape, dragged)
        q_bar[j] = turned + (
            _turned_power(at.shape, carried[j], pushed)
            - _turned_power(at.shape, velocities[j], dragged)
        )
        pushed = wrench_inward(at, pushed)
        dragged = wrench_inward(at, dragged)
        if at.shape & BRANCH:
            if parent_of(chain, j) >= 0:
                fork = &chain.forks[parent_of(chain, j)]
                fork.first = total(fork.first, wrench)
                fork.second = total(fork.second, pushed)
                fork.third = total(fork.third, dragged)
            wrench = rest
            pushed = rest
            dragged = rest


cdef inline void pull_jacobian(
    const Chain* chain, const vec* rates, Vector load, vec* q_bar
) noexcept nogil:
    # Adds the gradient of load . (J(q) rates).
    cdef Vector spin = zero(), beyond = zero(), change
    cdef const Placed* placed
    cdef Py_ssize_t j = chain.outermost
    while j >= 0:
        if not chain.layout.shape[j] & SLIDES:
            spin = add_scaled(spin, rates[j], chain.placed[j].frame.axes.z)
        j = parent_of(chain, j)
    j = chain.outermost
    while j >= 0:
        placed = &chain.placed[j]
        change = zero()
        beyond = add_scaled(beyond, rates[j], placed.column)
        if not chain.layout.shape[j] & SLIDES:
            spin = add_scaled(spin, -rates[j], placed.frame.axes.z)
            change = cross(placed.frame.axes.z, beyond)
        q_bar[j] += dot(load, add_cross(change, spin, placed.column))
        j = parent_of(chain, j)


cdef inline void _pull_tip_load(
    Chain* chain, const ChainStage* s, const vec* rates, vec* q_bar, vec* v_bar
) noexcept nogil:
    place_links(chain, s, False)
    aim_at(chain, 0)
    cdef Vector load_bar = tip_velocity(chain, rates), velocity_bar
    chain.force_bar = add(chain.force_bar, load_bar)
    pull_jacobian(chain, rates, tip_load(chain, s), q_bar)
    if chain.layout.features & FIELD:
        velocity_bar = project(chain.p.field, load_bar)
        pull_jacobian(chain, s.v, velocity_bar, q_bar)
        add_tip_torques(chain, v_bar, velocity_bar)
    if chain.layout.features & SPRING:
        add_tip_torques(chain, q_bar, pull_spring(
            &chain.p.spring, &chain.p_bar.spring if chain.p_bar else NULL, chain.point, load_bar
        ))
    if chain.p_bar:
        chain.p_bar.weight = add(chain.p_bar.weight, load_bar)


cdef inline void _pull_solution(
    Chain* chain, int k, const vec* a, vec* rates, vec* q_bar, vec* v_bar
) noexcept nogil:
    # `rates` comes in as the cotangent of the acceleration `a`.
    cdef const ChainStage* s = stage_by_link(chain, k)
    cdef bint mimic = chain.layout.features & MIMIC
    cdef Py_ssize_t j, links = chain.layout.links
    cdef const vec* link_a = a
    cdef Link* link_bar
    cdef vec* link_rates = rates
    cdef vec* link_q_bar = chain.scratch if mimic else q_bar
    cdef vec* link_v_bar = chain.scratch + links if mimic else v_bar
    solve(chain.factors[k], rates, chain.layout)
    if mimic:
        link_rates = chain.scratch + 2 * links
        spread(chain, link_rates, rates)
        spread(chain, chain.expanded.a, a)
        link_a = chain.expanded.a
    if chain.layout.features & TREE:
        _pull_bodies(chain, s, link_a, link_rates, link_q_bar, link_v_bar, True)
    else:
        _pull_bodies(chain, s, link_a, link_rates, link_q_bar, link_v_bar, False)
    if chain.layout.features & (FIELD | TIP_FORCE):
        _pull_tip_load(chain, s, link_rates, link_q_bar, link_v_bar)
    if mimic:
        clear(q_bar, chain.layout.joints)
        clear(v_bar, chain.layout.joints)
        collect(chain, q_bar, link_q_bar)
        collect(chain, v_bar, link_v_bar)
    s = &chain.stage[k]
    for j in range(chain.layout.joints):
        v_bar[j] = fnma(chain.p.links[j].damping, rates[j], v_bar[j])
        chain.command_bar[j] += rates[j]
        if chain.layout.features & STOPS:
            pull_stop(&chain.p.links[j].stop, s.q[j], s.v[j], rates[j], &q_bar[j], &v_bar[j])
        if chain.p_bar:
            link_bar = &chain.p_bar.links[j]
            link_bar.damping = fnma(s.v[j], rates[j], link_bar.damping)
            link_bar.armature = fnma(a[j], rates[j], link_bar.armature)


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
    cdef const Grip* grip
    for j in range(n):
        stopping_bar = pull_reversal(&chain.grips[j], chain.first_guess[j], chain.friction_bar[j])
        rates[j] = -chain.grips[j].share * stopping_bar
        reverses |= any_less(splat(0), magnitude(stopping_bar)) != 0
        stopping_bar = fma(chain.grips[j].lock, chain.friction_bar[j], stopping_bar)
        v_bar[j] = fnma(chain.pace, stopping_bar, v_bar[j])
        if chain.p_bar:
            grip = &chain.grips[j]
            chain.p_bar.links[j].friction += chain.friction_bar[j] * fnma(
                splat(1) - grip.share, grip.turn, grip.heading
            )
    if reverses:
        pull(chain, 0, chain.first_guess, rates, more_q_bar, more_v_bar)
        for j in range(n):
            q_bar[j] += more_q_bar[j]
            v_bar[j] += fnma(chain.pace, chain.grips[j].lock * rates[j], more_v_bar[j])
            if chain.p_bar:
                chain.p_bar.links[j].friction += rates[j] * chain.grips[j].heading
