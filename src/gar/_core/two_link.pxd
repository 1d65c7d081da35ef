# Dynamics of the planar two-link arm, in closed form.

from gar._core.lanes cimport LANES, Joint, mad, real
from gar._core.trig cimport Angle, sincos
from gar._core.vectors cimport Vector, Vectors, put


cdef struct TwoLinkConstants:
    # In absolute link angles the mass matrix is [[upper, g], [g, lower]], g = coupling * cos q2.
    real upper
    real coupling
    real lower
    real l1
    real l2
    real damping[4]


cdef struct TwoLink:
    real upper[LANES]
    real lower[LANES]
    real product[LANES]
    real inverse_lower[LANES]
    const TwoLinkConstants* constants  # last, to keep the rows aligned


cdef inline void load_two_link(
    TwoLink* arm, Joint* joints, Py_ssize_t lane, real payload
) noexcept nogil:
    cdef const TwoLinkConstants* c = arm.constants
    arm.upper[lane] = c.upper + payload * c.l1 * c.l1
    joints[1].radius[lane] = c.coupling + payload * c.l1 * c.l2
    arm.lower[lane] = c.lower + payload * c.l2 * c.l2
    arm.product[lane] = arm.upper[lane] * arm.lower[lane]
    arm.inverse_lower[lane] = 1 / arm.lower[lane]


cdef struct Pair:
    real first
    real second


cdef inline Pair spare_torque(
    const TwoLinkConstants* c, real swing, real v1, real v2, real u1, real u2
) noexcept nogil:
    # What friction and centrifugal forces leave of the joint torques, on each link.
    cdef real elbow = mad(-c.damping[3], v2, mad(-c.damping[2], v1, u2))
    cdef real shoulder = mad(-c.damping[1], v2, mad(-c.damping[0], v1, u1))
    cdef real w = v1 + v2
    return Pair(mad(swing, w * w, shoulder - elbow), mad(-swing, v1 * v1, elbow))


cdef inline void accelerate_two_link(
    TwoLink* arm, Joint* joints, int k, Py_ssize_t lanes
) noexcept nogil:
    cdef TwoLinkConstants c = arm.constants[0]
    cdef Py_ssize_t i
    cdef real g, inverse, first
    cdef Pair f
    for i in range(lanes):
        g = joints[1].stage[k].cos[i]
        inverse = <real>1 / mad(-g, g, arm.product[i])
        f = spare_torque(
            &c, joints[1].stage[k].sin[i],
            joints[0].stage[k].v[i], joints[1].stage[k].v[i],
            joints[0].torque[i], joints[1].torque[i],
        )
        first = mad(-g, f.second, arm.lower[i] * f.first) * inverse
        joints[0].stage[k].a[i] = first
        joints[1].stage[k].a[i] = mad(mad(-g, first, f.second), arm.inverse_lower[i], -first)


cdef inline void two_link_inverse_dynamics(
    TwoLink* arm, Joint* joints, Py_ssize_t lanes, bint with_bias
) noexcept nogil:
    cdef TwoLinkConstants c = arm.constants[0]
    cdef Py_ssize_t i
    cdef real g, a1, a2, elbow
    cdef Pair f = Pair(0, 0)
    for i in range(lanes):
        g = joints[1].stage[0].cos[i]
        if with_bias:
            f = spare_torque(
                &c, joints[1].stage[0].sin[i],
                joints[0].stage[0].v[i], joints[1].stage[0].v[i], 0, 0,
            )
        a1 = joints[0].stage[0].a[i]
        a2 = a1 + joints[1].stage[0].a[i]
        elbow = g * a1 + arm.lower[i] * a2 - f.second
        joints[0].torque[i] = arm.upper[i] * a1 + g * a2 - f.first + elbow
        joints[1].torque[i] = elbow


cdef inline void two_link_tip(
    TwoLink* arm, Joint* joints, Vectors* tip, Py_ssize_t lanes
) noexcept nogil:
    cdef real l1 = arm.constants.l1, l2 = arm.constants.l2
    cdef Py_ssize_t i
    cdef Angle upper, lower
    for i in range(lanes):
        upper = sincos(joints[0].stage[0].q[i])
        lower = sincos(joints[0].stage[0].q[i] + joints[1].stage[0].q[i])
        put(tip, i, Vector(l1 * upper.cos + l2 * lower.cos, l1 * upper.sin + l2 * lower.sin, 0))
