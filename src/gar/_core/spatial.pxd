# Motions, wrenches and inertias, and their passage across a joint (Featherstone's spatial algebra).
#
# A link's frame follows from its parent's by an offset, a twist about x, and the joint's own turn
# about z or slide along it. Most offsets of a real arm are zero and most twists are right angles,
# so each step is skipped or shortened as the link's shape allows. Skipping changes no bit.
# Where a tree branches, a swivel about the parent's z comes between the offset and the twist.

from gar._core.layout cimport (
    ANY_TWIST, CARRIES_MASS, OFFSET_X, OFFSET_Y, OFFSET_Z, QUARTER_TWIST, SLIDES, SWIVEL,
)
from gar._core.series cimport Turn
from gar._core.simd cimport fma, fnma, vec
from gar._core.stops cimport Stop
from gar._core.vectors cimport Axes, Vector, add, add_cross, add_scaled, cross, dot


cdef struct Spatial:
    # Spin and velocity, or torque and force.
    Vector angular
    Vector linear


cdef struct Inertia:
    # About the frame's origin.
    vec mass
    Vector moment  # mass times the centre of mass
    vec xx
    vec yy
    vec zz
    vec yz
    vec zx
    vec xy


cdef struct Link:
    Vector offset
    Turn twist
    # On a link that turns, mass, moment.z and yy are zero: they have been moved to its parent.
    Inertia body
    vec phase  # the turn about z at zero position
    vec anchor  # where on z the joint is drawn
    vec multiplier  # of its joint's position
    Turn swivel
    # These belong to the joint of the same number, whichever link that moves.
    vec armature
    vec damping
    vec friction
    Stop stop


cdef struct Crossing:
    # One link, at its present position.
    const Link* link
    int shape
    const vec* sin
    const vec* cos
    const vec* slide


cdef inline Vector _about_z(Vector v, vec sin, vec cos) noexcept nogil:
    return Vector(fnma(sin, v.y, cos * v.x), fma(sin, v.x, cos * v.y), v.z)


cdef inline Vector unswivelled(Crossing at, Vector v) noexcept nogil:
    return _about_z(v, -at.link.swivel.sin, at.link.swivel.cos)


cdef inline Vector axes_outward(Crossing at, Vector v) noexcept nogil:
    cdef const Turn* twist = &at.link.twist
    if at.shape & SWIVEL:
        v = unswivelled(at, v)
    if at.shape & QUARTER_TWIST:
        v = Vector(v.x, v.z, -v.y)
    elif at.shape & ANY_TWIST:
        v = Vector(
            v.x, fma(twist.sin, v.z, twist.cos * v.y), fnma(twist.sin, v.y, twist.cos * v.z)
        )
    return Vector(fma(at.sin[0], v.y, at.cos[0] * v.x), fnma(at.sin[0], v.x, at.cos[0] * v.y), v.z)


cdef inline Vector _unturn(Crossing at, Vector v) noexcept nogil:
    return _about_z(v, at.sin[0], at.cos[0])


cdef inline Vector _untwist(Crossing at, Vector v) noexcept nogil:
    cdef const Turn* twist = &at.link.twist
    if at.shape & QUARTER_TWIST:
        return Vector(v.x, -v.z, v.y)
    if at.shape & ANY_TWIST:
        return Vector(
            v.x, fnma(twist.sin, v.z, twist.cos * v.y), fma(twist.sin, v.y, twist.cos * v.z)
        )
    return v


cdef inline Vector add_z_cross(Vector c, vec z, Vector v) noexcept nogil:
    return Vector(fnma(z, v.y, c.x), fma(z, v.x, c.y), c.z)


cdef inline Vector _add_offset_cross(Crossing at, Vector c, Vector v) noexcept nogil:
    cdef const Vector* p = &at.link.offset
    if at.shape & OFFSET_X:
        c = Vector(c.x, fnma(p.x, v.z, c.y), fma(p.x, v.y, c.z))
    if at.shape & OFFSET_Y:
        c = Vector(fma(p.y, v.z, c.x), c.y, fnma(p.y, v.x, c.z))
    if at.shape & OFFSET_Z:
        c = add_z_cross(c, p.z, v)
    return c


cdef inline Spatial motion_outward(Crossing at, Spatial m) noexcept nogil:
    cdef Vector spin = axes_outward(at, m.angular)
    cdef Vector back = Vector(-m.angular.x, -m.angular.y, -m.angular.z)
    cdef Vector velocity = axes_outward(at, _add_offset_cross(at, m.linear, back))
    if at.shape & SLIDES:
        velocity = add_z_cross(velocity, -at.slide[0], spin)
    return Spatial(spin, velocity)


cdef inline Spatial wrench_inward(Crossing at, Spatial w) noexcept nogil:
    if at.shape & SLIDES:
        w.angular = add_z_cross(w.angular, at.slide[0], w.linear)
    cdef Vector torque = _unturn(at, w.angular)
    cdef Vector force = _unturn(at, w.linear)
    torque = _untwist(at, torque)
    force = _untwist(at, force)
    if at.shape & SWIVEL:
        torque = _about_z(torque, at.link.swivel.sin, at.link.swivel.cos)
        force = _about_z(force, at.link.swivel.sin, at.link.swivel.cos)
    return Spatial(_add_offset_cross(at, torque, force), force)


cdef inline Inertia _relabel(Inertia b) noexcept nogil:
    # The same body in the axes (y, z, x).
    return Inertia(
        b.mass, Vector(b.moment.y, b.moment.z, b.moment.x), b.yy, b.zz, b.xx, b.zx, b.xy, b.yz
    )


cdef inline Inertia _shift_z(Inertia b, vec distance, bint has_mass) noexcept nogil:
    cdef vec before = b.moment.z
    if has_mass:
        b.moment.z = fma(b.mass, distance, before)
    b.xx = fma(distance, before + b.moment.z, b.xx)
    b.yy = fma(distance, before + b.moment.z, b.yy)
    b.yz = fnma(distance, b.moment.y, b.yz)
    b.zx = fnma(distance, b.moment.x, b.zx)
    return b


cdef inline Inertia _inertia_about_z(Inertia b, vec sin, vec cos) noexcept nogil:
    cdef vec gap = b.xx - b.yy, twice = b.xy + b.xy
    cdef vec moved = sin * fma(sin, gap, cos * twice)
    cdef Vector products = _about_z(Vector(b.zx, b.yz, b.zz), sin, cos)
    return Inertia(
        b.mass, _about_z(b.moment, sin, cos), b.xx - moved, b.yy + moved, b.zz,
        products.y, products.x, fma(sin, fnma(sin, twice, cos * gap), b.xy),
    )


cdef inline Inertia inertia_inward(Crossing at, Inertia b) noexcept nogil:
    cdef bint has_mass = at.shape & CARRIES_MASS
    if at.shape & SLIDES:
        b = _shift_z(b, at.slide[0], True)
    b = _inertia_about_z(b, at.sin[0], at.cos[0])
    b.moment = _untwist(at, b.moment)

    cdef Vector x, y, z
    if at.shape & (QUARTER_TWIST | ANY_TWIST):
        x = _untwist(at, Vector(b.xx, b.xy, b.zx))
        y = _untwist(at, Vector(b.xy, b.yy, b.yz))
        z = _untwist(at, Vector(b.zx, b.yz, b.zz))
        b.xy = x.y
        b.zx = x.z
        b.zz = _untwist(at, Vector(x.z, y.z, z.z)).z
        y = _untwist(at, Vector(x.y, y.y, z.y))
        b.yy = y.y
        b.yz = y.z
    if at.shape & SWIVEL:
        b = _inertia_about_z(b, at.link.swivel.sin, at.link.swivel.cos)

    if at.shape & OFFSET_X:
        b = _relabel(_relabel(_shift_z(_relabel(b), at.link.offset.x, has_mass)))
    if at.shape & OFFSET_Y:
        b = _relabel(_shift_z(_relabel(_relabel(b)), at.link.offset.y, has_mass))
    if at.shape & OFFSET_Z:
        b = _shift_z(b, at.link.offset.z, has_mass)
    return b


cdef inline Inertia add_body(Inertia b, Crossing at) noexcept nogil:
    cdef const Inertia* own = &at.link.body
    if at.shape & SLIDES:
        b.mass += own.mass
        b.moment.z += own.moment.z
        b.yy += own.yy
    return Inertia(
        b.mass, Vector(b.moment.x + own.moment.x, b.moment.y + own.moment.y, b.moment.z),
        b.xx + own.xx, b.yy, b.zz + own.zz, b.yz + own.yz, b.zx + own.zx, b.xy + own.xy,
    )


cdef inline Inertia both(Inertia a, Inertia b) noexcept nogil:
    return Inertia(
        a.mass + b.mass, add(a.moment, b.moment), a.xx + b.xx, a.yy + b.yy, a.zz + b.zz,
        a.yz + b.yz, a.zx + b.zx, a.xy + b.xy,
    )


cdef inline Spatial momentum(Crossing at, Spatial m) noexcept nogil:
    # The link's own inertia times a motion.
    cdef const Inertia* b = &at.link.body
    cdef Vector w = m.angular, v = m.linear
    cdef vec hx = b.moment.x, hy = b.moment.y
    cdef Vector angular = Vector(
        fma(b.xx, w.x, fma(b.xy, w.y, fma(b.zx, w.z, hy * v.z))),
        fma(b.xy, w.x, fnma(hx, v.z, b.yz * w.z)),
        fma(b.zx, w.x, fma(b.yz, w.y, fma(b.zz, w.z, fnma(hy, v.x, hx * v.y)))),
    )
    cdef Vector linear = Vector(-hy * w.z, hx * w.z, fnma(hx, w.y, hy * w.x))
    if at.shape & SLIDES:
        angular = add_z_cross(angular, b.moment.z, v)
        angular.y = fma(b.yy, w.y, angular.y)
        linear = add_z_cross(add_scaled(linear, b.mass, v), -b.moment.z, w)
    return Spatial(angular, linear)


cdef inline Spatial total(Spatial a, Spatial b) noexcept nogil:
    return Spatial(add(a.angular, b.angular), add(a.linear, b.linear))


cdef inline Spatial cross_motion(Spatial a, Spatial b) noexcept nogil:
    return Spatial(
        cross(a.angular, b.angular), add_cross(cross(a.angular, b.linear), a.linear, b.angular)
    )


cdef inline Spatial add_cross_wrench(Spatial c, Spatial m, Spatial w) noexcept nogil:
    return Spatial(
        add_cross(add_cross(c.angular, m.angular, w.angular), m.linear, w.linear),
        add_cross(c.linear, m.angular, w.linear),
    )


cdef inline vec along_joint(int shape, Spatial w) noexcept nogil:
    if shape & SLIDES:
        return w.linear.z
    return w.angular.z


cdef inline Spatial add_joint(int shape, Spatial m, vec rate) noexcept nogil:
    if shape & SLIDES:
        m.linear.z += rate
    else:
        m.angular.z += rate
    return m


cdef inline Spatial add_drift(int shape, Spatial a, Spatial v, vec rate) noexcept nogil:
    # a + v x (the joint's axis times its rate)
    if shape & SLIDES:
        return Spatial(a.angular, add_z_cross(a.linear, -rate, v.angular))
    return Spatial(add_z_cross(a.angular, -rate, v.angular), add_z_cross(a.linear, -rate, v.linear))


cdef inline Axes acceleration_gradient(Vector w, Vector rate) noexcept nogil:
    # The matrix that takes a point r of a body to rate x r + w x (w x r).
    cdef vec xx = -w.x * w.x, yy = -w.y * w.y, zz = -w.z * w.z
    cdef vec yz = w.y * w.z, zx = w.z * w.x, xy = w.x * w.y
    return Axes(
        Vector(yy + zz, xy + rate.z, zx - rate.y),
        Vector(xy - rate.z, zz + xx, yz + rate.x),
        Vector(zx + rate.y, yz - rate.x, xx + yy),
    )


cdef inline Inertia power_by_parameter(
    Spatial virtual, Vector spin, Vector rate, Vector acceleration, Axes g
) noexcept nogil:
    # The derivative, in each of a body's ten parameters, of the power that the wrench which moves
    # it would have at the `virtual` velocity. `acceleration` is the origin's, and `g` its gradient.
    cdef Vector w = virtual.angular, v = virtual.linear, c = cross(w, spin)
    return Inertia(
        dot(v, acceleration),
        add_cross(Vector(dot(v, g.x), dot(v, g.y), dot(v, g.z)), acceleration, w),
        fma(w.x, rate.x, c.x * spin.x),
        fma(w.y, rate.y, c.y * spin.y),
        fma(w.z, rate.z, c.z * spin.z),
        fma(w.y, rate.z, fma(w.z, rate.y, fma(c.y, spin.z, c.z * spin.y))),
        fma(w.z, rate.x, fma(w.x, rate.z, fma(c.z, spin.x, c.x * spin.z))),
        fma(w.x, rate.y, fma(w.y, rate.x, fma(c.x, spin.y, c.y * spin.x))),
    )
