# Rigid-body dynamics of a serial chain, M(q) a + bias(q, v) = torque, each link in its own frame:
# Newton-Euler for the bias, composite bodies for the mass matrix, then its factors.

from gar._core.layout cimport (
    ANY_TWIST, FIELD, FRICTION, MAX_JOINTS, MIMIC, OFFSET_X, OFFSET_Y, OFFSET_Z, QUARTER_TWIST,
    SLIDES, TIP_FORCE, Layout,
)
from gar._core.series cimport Turn, turn_of
from gar._core.simd cimport clear, copy, fma, fnma, if_less, out_of_line, splat, vec
from gar._core.spatial cimport (
    Crossing, Inertia, Link, Spatial, add_body, add_z_cross, along_joint, axes_outward,
    inertia_inward, total, wrench_inward,
)
from gar._core.stiction cimport Grip, choose_grips, time_reversal
from gar._core.triangle cimport eliminate, entry, factorise, solve, triangle
from gar._core.vectors cimport (
    Axes, Vector, add, add_cross, add_scaled, combine, cross, dot, scale, subtract, zero,
)

cdef enum:
    ROOM = MAX_JOINTS + 7  # rows of a power of two would compete for the same cache sets


cdef struct ChainStage:
    vec q[ROOM]
    vec v[ROOM]
    vec a[ROOM]
    vec sin[ROOM]
    vec cos[ROOM]


cdef struct Frame:
    Axes axes
    Vector origin


cdef struct ChainParameters:
    vec longest_step
    vec noise
    Vector lift  # minus gravity, in the base's axes
    Vector weight  # a constant force on the tip, in the world's axes
    Axes field
    Frame base  # in the world
    Frame tip  # in the last link
    vec armature[MAX_JOINTS]
    vec damping[MAX_JOINTS]
    vec friction[MAX_JOINTS]
    Link links[MAX_JOINTS]


cdef struct Placed:
    # A link's joint, in the world.
    Vector axis
    Vector origin
    Vector column  # of the tip's Jacobian


cdef struct Chain:
    ChainParameters p
    ChainStage stage[4]
    ChainStage expanded  # a stage by link, where some mimic others
    vec command[MAX_JOINTS]
    vec command_bar[MAX_JOINTS]
    Vector force
    Vector force_bar
    vec h
    vec half_h
    vec sixth_h
    vec pace  # 1 / h
    vec substeps
    Grip grips[MAX_JOINTS]
    vec first_guess[MAX_JOINTS]  # stage 0's acceleration, if no friction reversed
    vec friction_bar[MAX_JOINTS]
    Placed placed[MAX_JOINTS]
    vec* factors[4]  # of each stage's mass matrix; all one, unless a pullback will need them
    vec* scratch  # two squares
    const Layout* layout


cdef inline Crossing crossing(
    const Chain* chain, const ChainStage* s, Py_ssize_t j
) noexcept nogil:
    return Crossing(&chain.p.links[j], chain.layout.shape[j], &s.sin[j], &s.cos[j], &s.q[j])


cdef inline vec link_angle(const Chain* chain, Py_ssize_t link, vec position) noexcept nogil:
    if chain.layout.shape[link] & SLIDES:
        return chain.p.links[link].phase
    return chain.p.links[link].phase + position


cdef inline void spread(const Chain* chain, vec* by_link, const vec* by_joint) noexcept nogil:
    cdef Py_ssize_t j
    for j in range(chain.layout.links):
        by_link[j] = chain.p.links[j].multiplier * by_joint[chain.layout.joint_of[j]]


cdef inline void collect(const Chain* chain, vec* by_joint, const vec* by_link) noexcept nogil:
    cdef Py_ssize_t j, joint
    clear(by_joint, chain.layout.joints)
    for j in range(chain.layout.links):
        joint = chain.layout.joint_of[j]
        by_joint[joint] = fma(chain.p.links[j].multiplier, by_link[j], by_joint[joint])


cdef inline const ChainStage* stage_by_link(Chain* chain, int k) noexcept nogil:
    if not chain.layout.features & MIMIC:
        return &chain.stage[k]
    cdef ChainStage* s = &chain.expanded
    cdef Py_ssize_t j
    cdef Turn turn
    spread(chain, s.q, chain.stage[k].q)
    spread(chain, s.v, chain.stage[k].v)
    for j in range(chain.layout.links):
        turn = turn_of(link_angle(chain, j, s.q[j]))
        s.sin[j] = turn.sin
        s.cos[j] = turn.cos
    return s


cdef inline Frame place_links(Chain* chain, const ChainStage* s) noexcept nogil:
    # Fills `placed`, and returns the last link's axes with the tip as their origin.
    cdef Vector x = chain.p.base.axes.x, y = chain.p.base.axes.y, z = chain.p.base.axes.z
    cdef Vector origin = chain.p.base.origin, old
    cdef const Link* link
    cdef Placed* placed
    cdef Py_ssize_t j
    cdef int shape
    for j in range(chain.layout.links):
        link, shape = &chain.p.links[j], chain.layout.shape[j]
        if shape & OFFSET_X:
            origin = add_scaled(origin, link.offset.x, x)
        if shape & OFFSET_Y:
            origin = add_scaled(origin, link.offset.y, y)
        if shape & OFFSET_Z:
            origin = add_scaled(origin, link.offset.z, z)
        old = y
        if shape & QUARTER_TWIST:
            y = z
            z = Vector(-old.x, -old.y, -old.z)
        elif shape & ANY_TWIST:
            y = add_scaled(scale(link.twist.cos, y), link.twist.sin, z)
            z = add_scaled(scale(link.twist.cos, z), -link.twist.sin, old)
        old = x
        x = add_scaled(scale(s.cos[j], x), s.sin[j], y)
        y = add_scaled(scale(s.cos[j], y), -s.sin[j], old)
        if shape & SLIDES:
            origin = add_scaled(origin, s.q[j], z)
        chain.placed[j].axis = z
        chain.placed[j].origin = origin
    origin = add(origin, combine(Axes(x, y, z), chain.p.tip.origin))
    for j in range(chain.layout.links):
        placed = &chain.placed[j]
        if chain.layout.shape[j] & SLIDES:
            placed.column = placed.axis
        else:
            placed.column = cross(placed.axis, subtract(origin, placed.origin))
    return Frame(Axes(x, y, z), origin)


cdef inline Vector tip_velocity(const Chain* chain, const vec* rates) noexcept nogil:
    cdef Vector velocity = zero()
    cdef Py_ssize_t j
    for j in range(chain.layout.links):
        velocity = add_scaled(velocity, rates[j], chain.placed[j].column)
    return velocity


cdef inline Vector tip_load(const Chain* chain, const ChainStage* s) noexcept nogil:
    return add(add(chain.force, chain.p.weight), combine(chain.p.field, tip_velocity(chain, s.v)))


cdef inline Vector _acceleration_at(Crossing at, Vector origin, Axes gradient) noexcept nogil:
    if at.shape & OFFSET_X:
        origin = add_scaled(origin, at.link.offset.x, gradient.x)
    if at.shape & OFFSET_Y:
        origin = add_scaled(origin, at.link.offset.y, gradient.y)
    if at.shape & OFFSET_Z:
        origin = add_scaled(origin, at.link.offset.z, gradient.z)
    return origin


cdef inline Axes _acceleration_gradient(Vector w, Vector rate) noexcept nogil:
    # The matrix that takes a point r of a body to rate x r + w x (w x r).
    cdef vec xx = -w.x * w.x, yy = -w.y * w.y, zz = -w.z * w.z
    cdef vec yz = w.y * w.z, zx = w.z * w.x, xy = w.x * w.y
    return Axes(
        Vector(yy + zz, xy + rate.z, zx - rate.y),
        Vector(xy - rate.z, zz + xx, yz + rate.x),
        Vector(zx + rate.y, yz - rate.x, xx + yy),
    )


cdef inline Spatial _needed_wrench(
    Crossing at, Vector w, Vector rate, Vector acceleration, Axes g
) noexcept nogil:
    # Newton's and Euler's equations, in the products that the gradient `g` already holds.
    cdef const Inertia* b = &at.link.body
    cdef vec hx = b.moment.x, hy = b.moment.y, yz = w.y * w.z, zx = w.z * w.x, xy = w.x * w.y
    cdef Vector force = add_scaled(scale(hx, g.x), hy, g.y)
    cdef Vector torque = Vector(
        fma(b.xx, rate.x, fma(b.zz, yz, fnma(b.xy, g.x.z, b.zx * g.x.y))),
        fma(b.xx - b.zz, zx, fnma(b.yz, g.y.x, b.xy * g.y.z)),
        fma(b.zz, rate.z, fnma(b.xx, xy, fnma(b.zx, g.z.y, b.yz * g.z.x))),
    )
    torque = Vector(
        fma(hy, acceleration.z, fma(b.yz, g.y.y - g.z.z, torque.x)),
        fnma(hx, acceleration.z, fma(b.zx, g.z.z - g.x.x, torque.y)),
        fma(hx, acceleration.y, fnma(hy, acceleration.x, fma(b.xy, g.x.x - g.y.y, torque.z))),
    )
    if at.shape & SLIDES:
        force = add_scaled(add_scaled(force, b.moment.z, g.z), b.mass, acceleration)
        torque = add_scaled(
            add_z_cross(torque, b.moment.z, acceleration), b.yy, Vector(-yz, rate.y, xy)
        )
    return Spatial(torque, force)


cdef inline void _newton_euler(
    const Chain* chain, const ChainStage* s, vec* bias, vec* mass
) noexcept nogil:
    # A `mass` matrix, if given, is factored on the way, a row at each link. On its own that would
    # take a fifth of the time, nearly all of it waiting for divisions.
    cdef Py_ssize_t rows = chain.layout.joints if mass else 0
    cdef Spatial wrenches[MAX_JOINTS]
    cdef Py_ssize_t j, first = 0, last = chain.layout.links - 1
    cdef Vector spin = zero(), rate = zero(), acceleration = chain.p.lift, slid
    cdef Crossing at = crossing(chain, s, 0)
    cdef Axes gradient
    if last and not at.shape & SLIDES:
        # A first link that turns has a fixed axis, and only gravity's torque about it counts.
        first = 1
        spin.z = s.v[0]
        acceleration = axes_outward(at, acceleration)
        wrenches[0] = Spatial(zero(), zero())
        wrenches[0].angular.z = cross(at.link.body.moment, acceleration).z
        gradient = Axes(zero(), zero(), zero())
        gradient.x.x = -spin.z * spin.z
        gradient.y.y = gradient.x.x
        acceleration = _acceleration_at(crossing(chain, s, 1), acceleration, gradient)
    for j in range(first, last + 1):
        if rows:
            rows -= 1
            eliminate(mass, rows)
        at = crossing(chain, s, j)
        spin = axes_outward(at, spin)
        rate = axes_outward(at, rate)
        acceleration = axes_outward(at, acceleration)
        if at.shape & SLIDES:
            slid = Vector(splat(0), splat(0), s.q[j])
            acceleration = add_cross(add_cross(acceleration, rate, slid), spin, cross(spin, slid))
            acceleration = add_z_cross(acceleration, -(s.v[j] + s.v[j]), spin)
        else:
            rate = add_z_cross(rate, -s.v[j], spin)
            spin.z += s.v[j]
        gradient = _acceleration_gradient(spin, rate)
        wrenches[j] = _needed_wrench(at, spin, rate, acceleration, gradient)
        if j < last:
            acceleration = _acceleration_at(crossing(chain, s, j + 1), acceleration, gradient)
    if rows:
        eliminate(mass, 0)
    cdef Spatial beyond = wrenches[last]
    for j in range(last, 0, -1):
        at = crossing(chain, s, j)
        bias[j] = along_joint(at.shape, beyond)
        beyond = total(wrench_inward(at, beyond), wrenches[j - 1])
    bias[0] = along_joint(chain.layout.shape[0], beyond)


cdef inline void _composite_bodies(
    const Chain* chain, const ChainStage* s, vec* mass
) noexcept nogil:
    cdef Py_ssize_t j, m, last = chain.layout.links - 1
    cdef Inertia beyond = chain.p.links[last].body
    cdef Vector h
    cdef Spatial push  # the wrench that a unit acceleration of joint j needs
    cdef vec* row
    for j in range(last, -1, -1):
        h = beyond.moment
        if chain.layout.shape[j] & SLIDES:
            push = Spatial(Vector(h.y, -h.x, splat(0)), Vector(splat(0), splat(0), beyond.mass))
        else:
            push = Spatial(Vector(beyond.zx, beyond.yz, beyond.zz), Vector(-h.y, h.x, splat(0)))
        row = mass + triangle(j)
        row[j] = along_joint(chain.layout.shape[j], push)
        if not j:
            break
        if j == 1 and not chain.layout.shape[0] & SLIDES:
            mass[0] = inertia_inward(crossing(chain, s, 1), beyond).zz + chain.p.links[0].body.zz
            row[0] = wrench_inward(crossing(chain, s, 1), push).angular.z
            break
        beyond = add_body(inertia_inward(crossing(chain, s, j), beyond), crossing(chain, s, j - 1))
        for m in range(j, 1, -1):
            push = wrench_inward(crossing(chain, s, m), push)
            row[m - 1] = along_joint(chain.layout.shape[m - 1], push)
        # The last crossing stands apart, so that the compiler drops the parts that go unused.
        row[0] = along_joint(chain.layout.shape[0], wrench_inward(crossing(chain, s, 1), push))


cdef inline void _collect_matrix(const Chain* chain, vec* mass, const vec* by_link) noexcept nogil:
    cdef const Link* links = &chain.p.links[0]
    cdef const int* joint_of = &chain.layout.joint_of[0]
    cdef Py_ssize_t i, j
    clear(mass, triangle(chain.layout.joints))
    for i in range(chain.layout.links):
        for j in range(chain.layout.links):
            if joint_of[j] <= joint_of[i]:
                mass[triangle(joint_of[i]) + joint_of[j]] += (
                    links[i].multiplier * links[j].multiplier * entry(by_link, i, j)
                )


cdef inline void _mass(Chain* chain, int k, vec* mass) noexcept nogil:
    cdef bint mimic = chain.layout.features & MIMIC
    cdef Py_ssize_t j
    _composite_bodies(chain, stage_by_link(chain, k), chain.scratch if mimic else mass)
    if mimic:
        _collect_matrix(chain, mass, chain.scratch)
    for j in range(chain.layout.joints):
        mass[triangle(j) + j] += chain.p.armature[j]


cdef inline void _bias(Chain* chain, int k, vec* bias, vec* mass) noexcept nogil:
    cdef const ChainStage* s = stage_by_link(chain, k)
    cdef bint mimic = chain.layout.features & MIMIC
    cdef vec* link_bias = &chain.expanded.a[0] if mimic else bias
    cdef Py_ssize_t j
    cdef Vector load
    _newton_euler(chain, s, link_bias, mass)
    if chain.layout.features & (FIELD | TIP_FORCE):
        place_links(chain, s)
        load = tip_load(chain, s)
        for j in range(chain.layout.links):
            link_bias[j] -= dot(chain.placed[j].column, load)
    if mimic:
        collect(chain, bias, link_bias)
    for j in range(chain.layout.joints):
        bias[j] = fma(chain.p.damping[j], chain.stage[k].v[j], bias[j])


ctypedef void (*MassTerm)(Chain*, int, vec*) noexcept nogil
ctypedef void (*BiasTerm)(Chain*, int, vec*, vec*) noexcept nogil


cdef inline void chain_mass(Chain* chain, int k, vec* mass) noexcept nogil:
    (<MassTerm>out_of_line(<void*>_mass))(chain, k, mass)


cdef inline void chain_bias(Chain* chain, int k, vec* bias, vec* mass) noexcept nogil:
    # All but Coulomb friction. Factors `mass` too, unless it is null.
    (<BiasTerm>out_of_line(<void*>_bias))(chain, k, bias, mass)


cdef inline void _solve_gripped(const Chain* chain, int k, const vec* net, vec* a) noexcept nogil:
    cdef const Grip* grips = &chain.grips[0]
    cdef Py_ssize_t j, n = chain.layout.joints
    for j in range(n):
        a[j] = fma(grips[j].lock, grips[j].stopping, net[j] + grips[j].force)
    solve(chain.factors[k], a, n)
    for j in range(n):
        a[j] = if_less(splat(0), grips[j].lock, grips[j].stopping, a[j])


cdef inline void _accelerate_with_friction(Chain* chain, int k) noexcept nogil:
    cdef ChainStage* s = &chain.stage[k]
    cdef vec* mass = chain.factors[k]
    cdef Py_ssize_t j, n = chain.layout.joints
    cdef vec net[MAX_JOINTS]
    copy(net, s.a, n)
    if k == 0:
        choose_grips(chain.grips, chain.p.friction, mass, net, s.v, chain.pace, n, chain.scratch)
    for j in range(n):
        mass[triangle(j) + j] += chain.grips[j].lock
    factorise(mass, n)
    if k == 0:
        _solve_gripped(chain, 0, net, chain.first_guess)
        for j in range(n):
            time_reversal(&chain.grips[j], chain.first_guess[j])
    _solve_gripped(chain, k, net, s.a)


cdef inline void accelerate_chain(Chain* chain, int k) noexcept nogil:
    cdef vec* a = chain.stage[k].a
    cdef Py_ssize_t j, n = chain.layout.joints
    chain_mass(chain, k, chain.factors[k])
    chain_bias(chain, k, a, NULL if chain.layout.features & FRICTION else chain.factors[k])
    for j in range(n):
        a[j] = chain.command[j] - a[j]
    if chain.layout.features & FRICTION:
        _accelerate_with_friction(chain, k)
    else:
        solve(chain.factors[k], a, n)
