# Motions, wrenches and inertias, and their passage across a joint (Featherstone's spatial algebra).
#
# A link's frame follows from its parent's by an offset, a twist about x, and the joint's own turn
# about z or slide along it. Most offsets of a real arm are zero and most twists are right angles,
# so each step is skipped or shortened as the link's shape allows. Skipping changes no bit.

from gar._core.layout cimport (
    ANY_TWIST, CARRIES_MASS, OFFSET_X, OFFSET_Y, OFFSET_Z, QUARTER_TWIST, SLIDES,
)
from gar._core.series cimport Turn
from gar._core.simd cimport fma, fnma, vec
from gar._core.vectors cimport Vector, add, add_cross, add_scaled, cross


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


cdef struct Crossing:
    # One link, at its present position.
    const Link* link
    int shape
    const vec* sin
    const vec* cos
    const vec* slide


cdef inline Vector axes_outward(Crossing at, Vector v) noexcept nogil:
    cdef const Turn* twist = &at.link.twist
    if at.shape & QUARTER_TWIST:
        v = Vector(v.x, v.z, -v.y)
    elif at.shape & ANY_TWIST:
        v = Vector(
            v.x, fma(twist.sin, v.z, twist.cos * v.y), fnma(twist.sin, v.y, twist.cos * v.z)
        )
    return Vector(fma(at.sin[0], v.y, at.cos[0] * v.x), fnma(at.sin[0], v.x, at.cos[0] * v.y), v.z)


cdef inline Vector _unturn(Crossing at, Vector v) noexcept nogil:
    return Vector(fnma(at.sin[0], v.y, at.cos[0] * v.x), fma(at.sin[0], v.x, at.cos[0] * v.y), v.z)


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


cdef inline Inertia inertia_inward(Crossing at, Inertia b) noexcept nogil:
    cdef bint has_mass = at.shape & CARRIES_MASS
    if at.shape & SLIDES:
        b = _shift_z(b, at.slide[0], True)

    cdef vec sin = at.sin[0], cos = at.cos[0], gap = b.xx - b.yy, twice = b.xy + b.xy
    cdef vec moved = sin * fma(sin, gap, cos * twice)
    cdef Vector products = _unturn(at, Vector(b.zx, b.yz, b.zz))
    b = Inertia(
        b.mass, _untwist(at, _unturn(at, b.moment)), b.xx - moved, b.yy + moved, b.zz,
        products.y, products.x, fma(sin, fnma(sin, twice, cos * gap), b.xy),
    )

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
