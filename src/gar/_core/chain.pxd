# Rigid-body dynamics of a chain or a tree of them, M(q) a + bias(q, v) = torque, each link in its
# own frame: Newton-Euler for the bias, composite bodies for the mass matrix, then its factors.
#
# `tree` is passed down as a constant, so that a plain limb's code has nothing of branches in it.

from gar._core.layout cimport (
    ANY_TWIST, BRANCH, CARRIES_TIP, FIELD, FORK, FRICTION, MAX_JOINTS, MIMIC, OFFSET_X, OFFSET_Y,
    OFFSET_Z, QUARTER_TWIST, SLIDES, SPRING, STOPS, SWIVEL, TIP_FORCE, TREE, Layout, Sparsity,
)
from gar._core.series cimport Turn, turn_of
from gar._core.simd cimport clear, fma, fnma, if_less, out_of_line, rarely, splat, vec
from gar._core.spatial cimport (
    Crossing, Inertia, Link, Spatial, acceleration_gradient, add_body, add_z_cross, along_joint,
    axes_outward, both, inertia_inward, total, unswivelled, wrench_inward,
)
from gar._core.stiction cimport Grip, choose_grips, time_reversal
from gar._core.stops cimport stop_torque
from gar._core.triangle cimport (
    depth, diagonal, eliminate, eliminate_in_tree, factorise, is_plain, solve, triangle,
)
from gar._core.vectors cimport (
    Axes, Spring, Vector, add, add_cross, add_scaled, combine, cross, dot, scale, subtract, zero,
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
    Vector weight  # a constant force on the first tip, in the world's axes
    Axes field
    Spring spring
    Frame base  # in the world
    Link links[MAX_JOINTS]
    Frame room[MAX_JOINTS]  # for the tips' frames in their links, which follow the last link


cdef struct Placed:
    # A link's frame in the world. Its x and y are kept only where they will be needed.
    Frame frame
    Vector column  # of a tip's Jacobian


cdef struct Fork:
    # What a pass keeps at a link that has several children.
    Spatial first
    Spatial second
    Spatial third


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
    Vector point  # the tip whose Jacobian `placed` holds
    Py_ssize_t outermost  # its link
    ChainParameters* p_bar  # if wanted
    Fork* forks
    vec* factors[4]  # of each stage's mass matrix; all one, unless a pullback will need them
    vec* scratch  # two squares
    const Layout* layout


cdef inline Crossing crossing(
    const Chain* chain, const ChainStage* s, Py_ssize_t j, bint tree
) noexcept nogil:
    cdef int shape = chain.layout.shape[j] & (~0 if tree else ~(BRANCH | FORK | SWIVEL))
    return Crossing(&chain.p.links[j], shape, &s.sin[j], &s.cos[j], &s.q[j])


cdef inline Py_ssize_t parent_of(const Chain* chain, Py_ssize_t link) noexcept nogil:
    # A test that is foreseen costs less than waiting for each parent's number in turn.
    if rarely(chain.layout.shape[link] & BRANCH):
        return chain.layout.by_link.parent[link]
    return link - 1


cdef inline const Frame* tip_frame(const Chain* chain, Py_ssize_t tip) noexcept nogil:
    return <const Frame*>(&chain.p.links[0] + chain.layout.links) + tip


cdef inline vec link_angle(const Chain* chain, Py_ssize_t link, vec position) noexcept nogil:
    if chain.layout.shape[link] & SLIDES:
        return chain.p.links[link].phase
    return chain.p.links[link].phase + position


cdef inline void spread(const Chain* chain, vec* by_link, const vec* by_joint) noexcept nogil:
    cdef Py_ssize_t j
    for j in range(chain.layout.links):
        by_link[j] = chain.p.links[j].multiplier * by_joint[chain.layout.joint_of[j]]


cdef inline void collect(const Chain* chain, vec* by_joint, const vec* by_link) noexcept nogil:
    # Adds to `by_joint`.
    cdef Py_ssize_t j, joint
    for j in range(chain.layout.links):
        joint = chain.layout.joint_of[j]
        by_joint[joint] = fma(chain.p.links[j].multiplier, by_link[j], by_joint[joint])


cdef inline const ChainStage* stage_by_link(Chain* chain, int k) noexcept nogil:
    if not chain.layout.features & MIMIC:
        return &chain.stage[k]
    cdef ChainStage* s = &chain.expanded
    cdef Py_ssize_t j, joint
    cdef Turn turn
    spread(chain, s.q, chain.stage[k].q)
    spread(chain, s.v, chain.stage[k].v)
    for j in range(chain.layout.links):
        joint = chain.layout.joint_of[j]
        turn = Turn(chain.stage[k].sin[joint], chain.stage[k].cos[joint])
        if chain.layout.link_of[joint] != j:
            turn = turn_of(link_angle(chain, j, s.q[j]))
        s.sin[j] = turn.sin
        s.cos[j] = turn.cos
    return s


cdef inline void place_links(Chain* chain, const ChainStage* s, bint whole) noexcept nogil:
    # Fills the frames of `placed`; if `whole`, with all their axes.
    cdef Vector x = chain.p.base.axes.x, y = chain.p.base.axes.y, z = chain.p.base.axes.z
    cdef Vector origin = chain.p.base.origin, old
    cdef const Link* link
    cdef Frame* frame
    cdef Py_ssize_t j
    cdef int shape
    for j in range(chain.layout.links):
        link, shape = &chain.p.links[j], chain.layout.shape[j]
        if shape & BRANCH:
            frame = &chain.p.base
            if parent_of(chain, j) >= 0:
                frame = &chain.placed[parent_of(chain, j)].frame
            x = frame.axes.x
            y = frame.axes.y
            z = frame.axes.z
            origin = frame.origin
        if shape & OFFSET_X:
            origin = add_scaled(origin, link.offset.x, x)
        if shape & OFFSET_Y:
            origin = add_scaled(origin, link.offset.y, y)
        if shape & OFFSET_Z:
            origin = add_scaled(origin, link.offset.z, z)
        if shape & SWIVEL:
            old = x
            x = add_scaled(scale(link.swivel.cos, x), link.swivel.sin, y)
            y = add_scaled(scale(link.swivel.cos, y), -link.swivel.sin, old)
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
        frame = &chain.placed[j].frame
        frame.axes.z = z
        frame.origin = origin
        if whole or shape & (FORK | CARRIES_TIP):
            frame.axes.x = x
            frame.axes.y = y


cdef inline Vector tip_point(const Chain* chain, Py_ssize_t tip) noexcept nogil:
    cdef const Frame* frame = &chain.placed[chain.layout.tip_link[tip]].frame
    return add(frame.origin, combine(frame.axes, tip_frame(chain, tip).origin))


cdef inline Vector column_at(const Chain* chain, Py_ssize_t link, Vector point) noexcept nogil:
    # The velocity of a point beyond a placed link, at a unit rate of that link's joint.
    cdef const Frame* frame = &chain.placed[link].frame
    if chain.layout.shape[link] & SLIDES:
        return frame.axes.z
    return cross(frame.axes.z, subtract(point, frame.origin))


cdef inline void aim_at(Chain* chain, Py_ssize_t tip) noexcept nogil:
    # Fills the columns of the placed links that carry this tip.
    cdef Py_ssize_t j = chain.layout.tip_link[tip]
    cdef Vector point = tip_point(chain, tip)
    chain.point = point
    chain.outermost = j
    while j >= 0:
        chain.placed[j].column = column_at(chain, j, point)
        j = parent_of(chain, j)


cdef inline Vector tip_velocity(const Chain* chain, const vec* rates) noexcept nogil:
    cdef Vector velocity = zero()
    cdef Py_ssize_t j = chain.outermost
    while j >= 0:
        velocity = add_scaled(velocity, rates[j], chain.placed[j].column)
        j = parent_of(chain, j)
    return velocity


cdef inline void add_tip_torques(const Chain* chain, vec* torques, Vector force) noexcept nogil:
    cdef Py_ssize_t j = chain.outermost
    while j >= 0:
        torques[j] += dot(chain.placed[j].column, force)
        j = parent_of(chain, j)


cdef inline Vector tip_load(const Chain* chain, const ChainStage* s) noexcept nogil:
    cdef Vector load = add(chain.force, chain.p.weight)
    if chain.layout.features & FIELD:
        load = add(load, combine(chain.p.field, tip_velocity(chain, s.v)))
    if chain.layout.features & SPRING:
        load = add(
            load, combine(chain.p.spring.stiffness, subtract(chain.p.spring.anchor, chain.point))
        )
    return load


cdef inline Vector _acceleration_at(Crossing at, Vector origin, Axes gradient) noexcept nogil:
    if at.shape & OFFSET_X:
        origin = add_scaled(origin, at.link.offset.x, gradient.x)
    if at.shape & OFFSET_Y:
        origin = add_scaled(origin, at.link.offset.y, gradient.y)
    if at.shape & OFFSET_Z:
        origin = add_scaled(origin, at.link.offset.z, gradient.z)
    return origin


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
    const Chain* chain, const ChainStage* s, vec* net, vec* mass, Py_ssize_t root,
    Py_ssize_t last, bint tree,
) noexcept nogil:
    # Takes one limb's bias from `net`. A `mass` matrix, if given, is factored on the way, a row at
    # each link. On its own that would take a fifth of the time, nearly all waiting for divisions.
    cdef Py_ssize_t j, parent, first = root, rows = last + 1 - root if mass else 0
    cdef vec* own = mass + chain.layout.by_joint.row[root] if root and mass else mass
    cdef Spatial wrenches[MAX_JOINTS]
    cdef Vector spin = zero(), rate = zero(), acceleration = chain.p.lift, slid
    cdef Crossing at = crossing(chain, s, root, True)
    cdef Axes gradient
    cdef Fork* fork
    if root and not tree and at.shape & SWIVEL:
        acceleration = unswivelled(at, acceleration)
    at = crossing(chain, s, root, tree)
    if last > root and not at.shape & (SLIDES | FORK):
        # A first link that turns has a fixed axis, and only gravity's torque about it counts.
        first += 1
        spin.z = s.v[root]
        acceleration = axes_outward(at, acceleration)
        wrenches[root] = Spatial(zero(), zero())
        wrenches[root].angular.z = cross(at.link.body.moment, acceleration).z
        gradient = Axes(zero(), zero(), zero())
        gradient.x.x = -spin.z * spin.z
        gradient.y.y = gradient.x.x
        acceleration = _acceleration_at(crossing(chain, s, first, tree), acceleration, gradient)
    for j in range(first, last + 1):
        if rows:
            rows -= 1
            if tree:
                eliminate_in_tree(mass, &chain.layout.by_joint, root, root + rows)
            else:
                eliminate(own, own + triangle(rows), rows)
        at = crossing(chain, s, j, tree)
        if at.shape & BRANCH and j > root:
            fork = &chain.forks[parent_of(chain, j)]
            spin = fork.first.angular
            rate = fork.second.angular
            gradient = acceleration_gradient(spin, rate)
            acceleration = _acceleration_at(at, fork.second.linear, gradient)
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
        gradient = acceleration_gradient(spin, rate)
        wrenches[j] = _needed_wrench(at, spin, rate, acceleration, gradient)
        if at.shape & FORK:
            chain.forks[j].first.angular = spin
            chain.forks[j].second = Spatial(rate, acceleration)
        if j < last:
            at = crossing(chain, s, j + 1, tree)
            acceleration = _acceleration_at(at, acceleration, gradient)
    if rows:
        eliminate(own, own, 0)
    cdef Spatial beyond = wrenches[last]
    for j in range(last, root, -1):
        at = crossing(chain, s, j, tree)
        net[j] -= along_joint(at.shape, beyond)
        beyond = wrench_inward(at, beyond)
        if at.shape & BRANCH:
            parent = parent_of(chain, j)
            wrenches[parent] = total(beyond, wrenches[parent])
            beyond = wrenches[j - 1]
        else:
            beyond = total(beyond, wrenches[j - 1])
    net[root] -= along_joint(chain.layout.shape[root], beyond)


cdef inline Spatial _push(int shape, Inertia beyond) noexcept nogil:
    # The wrench that a unit acceleration of a joint needs.
    cdef Vector h = beyond.moment
    if shape & SLIDES:
        return Spatial(Vector(h.y, -h.x, splat(0)), Vector(splat(0), splat(0), beyond.mass))
    return Spatial(Vector(beyond.zx, beyond.yz, beyond.zz), Vector(-h.y, h.x, splat(0)))


cdef inline void _composite_chain(
    const Chain* chain, const ChainStage* s, vec* mass, Py_ssize_t root, Py_ssize_t last
) noexcept nogil:
    # `mass` is the limb's own triangle.
    cdef Py_ssize_t j, m
    cdef const short* shape = &chain.layout.shape[0]
    cdef Inertia beyond = chain.p.links[last].body
    cdef Spatial push
    cdef Crossing at
    cdef vec* row
    for j in range(last, root - 1, -1):
        at = crossing(chain, s, j, False)
        push = _push(at.shape, beyond)
        row = mass + triangle(j - root) - root
        row[j] = along_joint(at.shape, push)
        if j == root:
            break
        if j == root + 1 and not shape[root] & SLIDES:
            mass[0] = inertia_inward(at, beyond).zz + chain.p.links[root].body.zz
            row[root] = wrench_inward(at, push).angular.z
            break
        beyond = add_body(inertia_inward(at, beyond), crossing(chain, s, j - 1, False))
        for m in range(j, root + 1, -1):
            push = wrench_inward(crossing(chain, s, m, False), push)
            row[m - 1] = along_joint(shape[m - 1], push)
        # The last crossing stands apart, so that the compiler drops the parts that go unused.
        push = wrench_inward(crossing(chain, s, root + 1, False), push)
        row[root] = along_joint(shape[root], push)


cdef inline void _composite_tree(
    const Chain* chain, const ChainStage* s, vec* mass, Py_ssize_t root, Py_ssize_t last
) noexcept nogil:
    cdef const Sparsity* tree = &chain.layout.by_link
    cdef Py_ssize_t i, j, k
    cdef Inertia beyond = chain.p.links[last].body
    cdef Inertia* kept
    cdef Spatial push
    cdef Crossing at
    for j in range(root, last):
        if chain.layout.shape[j] & FORK:
            clear(<vec*>&chain.forks[j], sizeof(Inertia) // sizeof(vec))
    for j in range(last, root - 1, -1):
        at = crossing(chain, s, j, True)
        if at.shape & FORK:
            beyond = both(beyond, (<Inertia*>&chain.forks[j])[0])
        push = _push(at.shape, beyond)
        mass[tree.row[j + 1] - 1] = along_joint(at.shape, push)
        if j == root:
            break
        beyond = inertia_inward(at, beyond)
        if at.shape & BRANCH:
            kept = <Inertia*>&chain.forks[tree.parent[j]]
            kept[0] = both(kept[0], beyond)
            beyond = chain.p.links[j - 1].body
        else:
            beyond = add_body(beyond, crossing(chain, s, j - 1, True))
        i = j
        for k in range(tree.row[j + 1] - 2, tree.row[j], -1):
            push = wrench_inward(crossing(chain, s, i, True), push)
            i = tree.parent[i]
            mass[k] = along_joint(chain.layout.shape[i], push)
        push = wrench_inward(crossing(chain, s, i, True), push)
        mass[tree.row[j]] = along_joint(chain.layout.shape[root], push)


cdef inline void _collect_matrix(const Chain* chain, vec* mass, const vec* by_link) noexcept nogil:
    cdef const Link* links = &chain.p.links[0]
    cdef const Sparsity* tree = &chain.layout.by_link
    cdef const Sparsity* joints = &chain.layout.by_joint
    cdef Py_ssize_t i, j, k, a, b
    cdef vec value
    clear(mass, joints.row[chain.layout.joints])
    for j in range(chain.layout.links):
        i = j
        for k in range(tree.row[j + 1] - 1, tree.row[j] - 1, -1):
            a, b = chain.layout.joint_of[i], chain.layout.joint_of[j]
            value = links[i].multiplier * links[j].multiplier * by_link[k]
            if a == b and i != j:
                value += value
            mass[joints.row[max(a, b)] + depth(joints, min(a, b))] += value
            i = tree.parent[i]


cdef inline void _composite_limbs(
    const Chain* chain, const ChainStage* s, vec* mass
) noexcept nogil:
    cdef const Sparsity* tree = &chain.layout.by_link
    cdef Py_ssize_t limb, root
    for limb in range(tree.limbs):
        root = tree.limb[limb]
        if is_plain(tree, limb):
            _composite_chain(chain, s, mass + tree.row[root], root, tree.limb[limb + 1] - 1)
        else:
            _composite_tree(chain, s, mass, root, tree.limb[limb + 1] - 1)


cdef inline void _newton_euler_limbs(
    const Chain* chain, const ChainStage* s, vec* net, vec* mass
) noexcept nogil:
    cdef const Sparsity* tree = &chain.layout.by_link
    cdef Py_ssize_t limb
    for limb in range(tree.limbs):
        if is_plain(tree, limb):
            _newton_euler(chain, s, net, mass, tree.limb[limb], tree.limb[limb + 1] - 1, False)
        else:
            _newton_euler(chain, s, net, mass, tree.limb[limb], tree.limb[limb + 1] - 1, True)


ctypedef void (*LimbMasses)(const Chain*, const ChainStage*, vec*) noexcept nogil
ctypedef void (*LimbBiases)(const Chain*, const ChainStage*, vec*, vec*) noexcept nogil


cdef inline void _mass(Chain* chain, int k, vec* mass) noexcept nogil:
    cdef bint mimic = chain.layout.features & MIMIC
    cdef const ChainStage* s = stage_by_link(chain, k)
    cdef vec* by_link = chain.scratch if mimic else mass
    cdef Py_ssize_t j
    if chain.layout.features & TREE:
        (<LimbMasses>out_of_line(<void*>_composite_limbs))(chain, s, by_link)
    else:
        _composite_chain(chain, s, by_link, 0, chain.layout.links - 1)
    if mimic:
        _collect_matrix(chain, mass, by_link)
    for j in range(chain.layout.joints):
        mass[diagonal(chain.layout, j)] += chain.p.links[j].armature


cdef inline void _net(Chain* chain, int k, const vec* torques, vec* net, vec* mass) noexcept nogil:
    cdef const ChainStage* s = &chain.stage[k]
    cdef bint mimic = chain.layout.features & MIMIC
    cdef vec* by_link = &chain.expanded.a[0] if mimic else net
    cdef Py_ssize_t j
    for j in range(chain.layout.joints):
        net[j] = fnma(chain.p.links[j].damping, s.v[j], torques[j])
    for j in range(chain.layout.joints if chain.layout.features & STOPS else 0):
        net[j] += stop_torque(&chain.p.links[j].stop, s.q[j], s.v[j])
    s = stage_by_link(chain, k)
    if mimic:
        clear(by_link, chain.layout.links)
        if mass:
            factorise(mass, chain.layout)
            mass = NULL
    if chain.layout.features & (FIELD | TIP_FORCE):
        place_links(chain, s, False)
        aim_at(chain, 0)
        add_tip_torques(chain, by_link, tip_load(chain, s))
    if chain.layout.features & TREE:
        (<LimbBiases>out_of_line(<void*>_newton_euler_limbs))(chain, s, by_link, mass)
    else:
        _newton_euler(chain, s, by_link, mass, 0, chain.layout.links - 1, False)
    if mimic:
        collect(chain, net, by_link)


ctypedef void (*MassTerm)(Chain*, int, vec*) noexcept nogil
ctypedef void (*NetTerm)(Chain*, int, const vec*, vec*, vec*) noexcept nogil


cdef inline void chain_mass(Chain* chain, int k, vec* mass) noexcept nogil:
    (<MassTerm>out_of_line(<void*>_mass))(chain, k, mass)


cdef inline void net_torques(
    Chain* chain, int k, const vec* torques, vec* net, vec* mass
) noexcept nogil:
    # The torques less the bias, which is all but Coulomb friction. Factors any `mass` too.
    (<NetTerm>out_of_line(<void*>_net))(chain, k, torques, net, mass)


cdef inline void _solve_gripped(const Chain* chain, int k, const vec* net, vec* a) noexcept nogil:
    cdef const Grip* grips = &chain.grips[0]
    cdef Py_ssize_t j, n = chain.layout.joints
    for j in range(n):
        a[j] = fma(grips[j].lock, grips[j].stopping, net[j] + grips[j].force)
    solve(chain.factors[k], a, chain.layout)
    for j in range(n):
        a[j] = if_less(splat(0), grips[j].lock, grips[j].stopping, a[j])


cdef inline void _accelerate_with_friction(Chain* chain, int k) noexcept nogil:
    cdef ChainStage* s = &chain.stage[k]
    cdef vec* mass = chain.factors[k]
    cdef Py_ssize_t j, n = chain.layout.joints
    cdef vec net[MAX_JOINTS]
    cdef vec limit[MAX_JOINTS]
    for j in range(n):
        net[j] = s.a[j]
        limit[j] = chain.p.links[j].friction
    if k == 0:
        choose_grips(chain.grips, limit, mass, net, s.v, chain.pace, chain.layout, chain.scratch)
    for j in range(n):
        mass[diagonal(chain.layout, j)] += chain.grips[j].lock
    factorise(mass, chain.layout)
    if k == 0:
        _solve_gripped(chain, 0, net, chain.first_guess)
        for j in range(n):
            time_reversal(&chain.grips[j], chain.first_guess[j])
    _solve_gripped(chain, k, net, s.a)


cdef inline void accelerate_chain(Chain* chain, int k) noexcept nogil:
    cdef vec* a = chain.stage[k].a
    cdef vec* mass = chain.factors[k]
    chain_mass(chain, k, mass)
    net_torques(chain, k, chain.command, a, NULL if chain.layout.features & FRICTION else mass)
    if chain.layout.features & FRICTION:
        _accelerate_with_friction(chain, k)
    else:
        solve(chain.factors[k], a, chain.layout)
