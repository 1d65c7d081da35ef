# Rigid-body dynamics of a serial chain: Newton-Euler for the bias, composite bodies for the mass
# matrix, then LDL. All vectors are in world axes, so nothing is rotated on the way back. Each
# body is described about its own joint, whose axis is the body's z.

from gar._core.friction cimport direction
from gar._core.lanes cimport LANES, MAX_JOINTS, Joint, Stage, mad, real
from gar._core.vectors cimport (
    Axes, Tensor, Vector, Vectors, add, add_cross, add_scaled, apply, cross, dot, get, put, scale,
    shift_inertia, tensor_to_world, to_world,
)


cdef struct Link:
    Axes axes  # at zero position, in the parent's frame
    Vector origin
    real prismatic
    real mass
    Vector moment  # mass times the centre of mass
    Tensor inertia
    real armature
    real damping
    real friction
    real friction_speed


cdef struct ChainConstants:
    Vector base_acceleration  # minus the gravity that acts on the robot
    Vector payload_acceleration  # minus the further gravity that acts on a payload alone
    Vector tip
    Link links[MAX_JOINTS]


cdef struct Frame:
    # The body that the outward pass has reached.
    Vectors x
    Vectors y
    Vectors z
    Vectors origin
    Vectors spin
    Vectors spin_rate
    Vectors acceleration


cdef struct Body:
    # Inertia, and the wrench that its motion needs, about a joint's origin.
    Vectors moment
    Vectors diagonal
    Vectors off
    Vectors force
    Vectors torque


cdef struct PlacedLink:
    Vectors axis
    Vectors origin
    Vectors offset  # from the parent's origin
    Body body


cdef struct Row:
    real at[LANES]


cdef struct Chain:
    real payload[LANES]
    Row bias[MAX_JOINTS]
    Row mass[MAX_JOINTS * (MAX_JOINTS + 1) >> 1]  # the lower triangle, by rows
    PlacedLink links[MAX_JOINTS]
    const ChainConstants* constants  # last, to keep the rows aligned
    Py_ssize_t n
    Py_ssize_t substeps


cdef inline Row* mass_row(Chain* chain, Py_ssize_t j) noexcept nogil:
    return &chain.mass[j * (j + 1) // 2]


cdef inline Axes axes_of(const Frame* frame, Py_ssize_t i) noexcept nogil:
    return Axes(get(&frame.x, i), get(&frame.y, i), get(&frame.z, i))


cdef inline Vector acceleration_at(const Frame* frame, Py_ssize_t i, Vector r) noexcept nogil:
    cdef Vector spin = get(&frame.spin, i)
    return add_cross(
        add_cross(get(&frame.acceleration, i), get(&frame.spin_rate, i), r), spin, cross(spin, r)
    )


cdef inline void start_at_base(Frame* frame, Vector upward, Py_ssize_t lanes) noexcept nogil:
    cdef Py_ssize_t i
    for i in range(lanes):
        put(&frame.x, i, Vector(1, 0, 0))
        put(&frame.y, i, Vector(0, 1, 0))
        put(&frame.z, i, Vector(0, 0, 1))
        put(&frame.origin, i, Vector(0, 0, 0))
        put(&frame.spin, i, Vector(0, 0, 0))
        put(&frame.spin_rate, i, Vector(0, 0, 0))
        put(&frame.acceleration, i, upward)


cdef inline void cross_joint(
    Frame* frame, PlacedLink* placed, const Link* link, const Stage* state, Py_ssize_t lanes,
    bint prismatic,
) noexcept nogil:
    cdef Py_ssize_t i
    cdef Axes parent
    cdef Vector x, y, z, offset, rate, spin, acceleration
    cdef real s, c
    for i in range(lanes):
        parent = axes_of(frame, i)
        x = to_world(parent, link.axes.x)
        z = to_world(parent, link.axes.z)
        y = cross(z, x)
        offset = to_world(parent, link.origin)
        if prismatic:
            offset = add_scaled(offset, state.q[i], z)
            s, c = 0, 1
        else:
            s, c = state.sin[i], state.cos[i]
        rate = scale(state.v[i], z)
        spin = get(&frame.spin, i)
        acceleration = acceleration_at(frame, i, offset)
        if prismatic:
            acceleration = add_cross(acceleration, scale(2, spin), rate)
        else:
            put(&frame.spin_rate, i, add_cross(get(&frame.spin_rate, i), spin, rate))
            put(&frame.spin, i, add(spin, rate))
        put(&frame.acceleration, i, acceleration)
        put(&frame.x, i, add_scaled(scale(c, x), s, y))
        put(&frame.y, i, add_scaled(scale(c, y), -s, x))
        put(&frame.z, i, z)
        put(&frame.origin, i, add(get(&frame.origin, i), offset))
        put(&placed.offset, i, offset)


cdef inline void place_body(
    const Frame* frame, PlacedLink* placed, const Link* link, Py_ssize_t lanes
) noexcept nogil:
    cdef Py_ssize_t i
    cdef Vector moment, spin, spin_rate, acceleration
    cdef Tensor inertia
    for i in range(lanes):
        moment = to_world(axes_of(frame, i), link.moment)
        inertia = tensor_to_world(axes_of(frame, i), link.inertia)
        spin = get(&frame.spin, i)
        spin_rate = get(&frame.spin_rate, i)
        acceleration = get(&frame.acceleration, i)
        put(&placed.axis, i, get(&frame.z, i))
        put(&placed.origin, i, get(&frame.origin, i))
        put(&placed.body.moment, i, moment)
        put(&placed.body.diagonal, i, inertia.diagonal)
        put(&placed.body.off, i, inertia.off)
        put(&placed.body.force, i, add_cross(
            add_cross(scale(link.mass, acceleration), spin_rate, moment), spin, cross(spin, moment)
        ))
        put(&placed.body.torque, i, add_cross(
            add_cross(apply(inertia, spin_rate), spin, apply(inertia, spin)), moment, acceleration
        ))


cdef inline void pass_outward(
    Chain* chain, Frame* frame, Joint* joints, int k, Py_ssize_t lanes
) noexcept nogil:
    cdef Py_ssize_t j
    cdef Link link
    start_at_base(frame, chain.constants.base_acceleration, lanes)
    for j in range(chain.n):
        link = chain.constants.links[j]
        if link.prismatic:
            cross_joint(frame, &chain.links[j], &link, &joints[j].stage[k], lanes, True)
        else:
            cross_joint(frame, &chain.links[j], &link, &joints[j].stage[k], lanes, False)
        place_body(frame, &chain.links[j], &link, lanes)


cdef struct Composite:
    # Everything beyond the joint that the inward pass has reached.
    Body body
    real mass[LANES]
    # The wrench that a unit acceleration of that joint needs, about the joint's origin.
    Vectors force
    Vectors torque
    Vectors origin


cdef inline void start_at_payload(
    Composite* beyond, const Chain* chain, const Frame* frame, Py_ssize_t lanes
) noexcept nogil:
    cdef Py_ssize_t i
    cdef Vector tip = chain.constants.tip
    cdef Vector extra = chain.constants.payload_acceleration
    cdef Vector zero = Vector(0, 0, 0)
    cdef Vector r, force
    cdef Tensor inertia
    for i in range(lanes):
        r = to_world(axes_of(frame, i), tip)
        force = scale(chain.payload[i], add(acceleration_at(frame, i, r), extra))
        inertia = shift_inertia(Tensor(zero, zero), chain.payload[i], zero, r)
        beyond.mass[i] = chain.payload[i]
        put(&beyond.body.moment, i, scale(chain.payload[i], r))
        put(&beyond.body.diagonal, i, inertia.diagonal)
        put(&beyond.body.off, i, inertia.off)
        put(&beyond.body.force, i, force)
        put(&beyond.body.torque, i, cross(r, force))


cdef inline void absorb_link(
    Composite* beyond, Row* bias, const PlacedLink* placed, real link_mass, Py_ssize_t lanes,
    bint prismatic,
) noexcept nogil:
    # Adds the link, reads off its joint's share, and moves the origin to the parent's.
    cdef Py_ssize_t i
    cdef real mass
    cdef Vector axis, offset, moment, force, torque
    cdef Tensor inertia
    for i in range(lanes):
        axis = get(&placed.axis, i)
        offset = get(&placed.offset, i)
        mass = beyond.mass[i] + link_mass
        moment = add(get(&beyond.body.moment, i), get(&placed.body.moment, i))
        force = add(get(&beyond.body.force, i), get(&placed.body.force, i))
        torque = add(get(&beyond.body.torque, i), get(&placed.body.torque, i))
        inertia = Tensor(
            add(get(&beyond.body.diagonal, i), get(&placed.body.diagonal, i)),
            add(get(&beyond.body.off, i), get(&placed.body.off, i)),
        )
        put(&beyond.origin, i, get(&placed.origin, i))
        if prismatic:
            put(&beyond.force, i, scale(mass, axis))
            put(&beyond.torque, i, cross(moment, axis))
        else:
            put(&beyond.force, i, cross(axis, moment))
            put(&beyond.torque, i, apply(inertia, axis))
        inertia = shift_inertia(inertia, mass, moment, offset)
        beyond.mass[i] = mass
        put(&beyond.body.moment, i, add_scaled(moment, mass, offset))
        put(&beyond.body.diagonal, i, inertia.diagonal)
        put(&beyond.body.off, i, inertia.off)
        put(&beyond.body.force, i, force)
        put(&beyond.body.torque, i, add_cross(torque, offset, force))
        bias.at[i] = dot(axis, force) if prismatic else dot(axis, torque)


cdef inline void fill_mass_row(
    Chain* chain, const Composite* beyond, Py_ssize_t j, Py_ssize_t lanes
) noexcept nogil:
    cdef Py_ssize_t i, m
    cdef Row* row = mass_row(chain, j)
    cdef const PlacedLink* other
    cdef Vector arm
    for m in range(j + 1):
        other = &chain.links[m]
        if chain.constants.links[m].prismatic:
            for i in range(lanes):
                row[m].at[i] = dot(get(&other.axis, i), get(&beyond.force, i))
        else:
            for i in range(lanes):
                arm = add_scaled(get(&beyond.origin, i), -1, get(&other.origin, i))
                row[m].at[i] = dot(
                    get(&other.axis, i),
                    add_cross(get(&beyond.torque, i), arm, get(&beyond.force, i)),
                )


cdef inline void add_drive(
    Row* diagonal, Row* bias, const Link* link, const Stage* state, Py_ssize_t lanes
) noexcept nogil:
    cdef Py_ssize_t i
    for i in range(lanes):
        diagonal.at[i] += link.armature
        bias.at[i] += link.damping * state.v[i]
    if link.friction:
        for i in range(lanes):
            bias.at[i] += link.friction * direction(state.v[i], link.friction_speed)


cdef inline void mass_and_bias(
    Chain* chain, Joint* joints, int k, Py_ssize_t lanes
) noexcept nogil:
    # The two running records are locals, which tells the compiler that nothing aliases them.
    cdef Frame frame
    cdef Composite beyond
    cdef Link link
    cdef Py_ssize_t j
    pass_outward(chain, &frame, joints, k, lanes)
    start_at_payload(&beyond, chain, &frame, lanes)
    for j in range(chain.n - 1, -1, -1):
        link = chain.constants.links[j]
        if link.prismatic:
            absorb_link(&beyond, &chain.bias[j], &chain.links[j], link.mass, lanes, True)
        else:
            absorb_link(&beyond, &chain.bias[j], &chain.links[j], link.mass, lanes, False)
        fill_mass_row(chain, &beyond, j, lanes)
        add_drive(&mass_row(chain, j)[j], &chain.bias[j], &link, &joints[j].stage[k], lanes)


cdef inline void subtract_product(
    Row* target, const Row* a, const Row* b, Py_ssize_t lanes
) noexcept nogil:
    cdef Py_ssize_t i
    for i in range(lanes):
        target.at[i] = mad(-a.at[i], b.at[i], target.at[i])


cdef inline void solve_in_place(Chain* chain, Row* x, Py_ssize_t lanes) noexcept nogil:
    # Symmetric elimination from the tip inward, then substitution outward.
    cdef Py_ssize_t i, j, m, k
    cdef Row inverse, factor
    cdef Row* row
    for j in range(chain.n - 1, -1, -1):
        row = mass_row(chain, j)
        for i in range(lanes):
            inverse.at[i] = <real>1 / row[j].at[i]
        for m in range(j - 1, -1, -1):
            for i in range(lanes):
                factor.at[i] = row[m].at[i] * inverse.at[i]
            for k in range(m + 1):
                subtract_product(&mass_row(chain, m)[k], &factor, &row[k], lanes)
            subtract_product(&x[m], &factor, &x[j], lanes)
            for i in range(lanes):
                row[m].at[i] = factor.at[i]
        for i in range(lanes):
            x[j].at[i] *= inverse.at[i]
    for j in range(1, chain.n):
        for m in range(j):
            subtract_product(&x[j], &mass_row(chain, j)[m], &x[m], lanes)


cdef inline void accelerate_chain(
    Chain* chain, Joint* joints, int k, Py_ssize_t lanes
) noexcept nogil:
    cdef Row x[MAX_JOINTS]
    cdef Py_ssize_t i, j
    mass_and_bias(chain, joints, k, lanes)
    for j in range(chain.n):
        for i in range(lanes):
            x[j].at[i] = joints[j].torque[i] - chain.bias[j].at[i]
    solve_in_place(chain, x, lanes)
    for j in range(chain.n):
        for i in range(lanes):
            joints[j].stage[k].a[i] = x[j].at[i]


cdef inline void chain_inverse_dynamics(
    Chain* chain, Joint* joints, Py_ssize_t lanes, bint with_bias
) noexcept nogil:
    cdef Py_ssize_t i, j, m
    cdef const Row* entry
    mass_and_bias(chain, joints, 0, lanes)
    for j in range(chain.n):
        for i in range(lanes):
            joints[j].torque[i] = chain.bias[j].at[i] if with_bias else 0
        for m in range(chain.n):
            entry = &mass_row(chain, max(j, m))[min(j, m)]
            for i in range(lanes):
                joints[j].torque[i] += entry.at[i] * joints[m].stage[0].a[i]


cdef inline void chain_tip(
    Chain* chain, Joint* joints, Vectors* tip, Py_ssize_t lanes
) noexcept nogil:
    cdef Frame frame
    cdef Py_ssize_t i
    pass_outward(chain, &frame, joints, 0, lanes)
    for i in range(lanes):
        put(tip, i, add(get(&frame.origin, i), to_world(axes_of(&frame, i), chain.constants.tip)))
