# Classical RK4 for any model, with the torque held over each step.
#
# Sines and cosines are carried from step to step and rotated by each small increment, which
# costs half of computing them afresh. They are computed afresh for large increments, and by the
# caller every few steps, so that rounding cannot build up.

from libc.math cimport NAN, fabs

from gar._core.chain cimport Chain, accelerate_chain, chain_inverse_dynamics
from gar._core.lanes cimport Joint, Stage, mad, mask, real
from gar._core.trig cimport Angle, Series, rotate, sincos, small_angle_series
from gar._core.two_link cimport (
    TwoLink, accelerate_two_link, load_two_link, two_link_inverse_dynamics,
)

ctypedef fused Model:
    TwoLink
    Chain


cdef inline Py_ssize_t joint_count(Model* model) noexcept nogil:
    if Model is TwoLink:
        return 2
    else:
        return model.n


cdef inline bint needs_sincos(Model* model, Py_ssize_t j) noexcept nogil:
    if Model is TwoLink:
        return j == 1
    else:
        return not model.constants.links[j].prismatic


cdef inline void load_payload(
    Model* model, Joint* joints, Py_ssize_t lane, real payload
) noexcept nogil:
    cdef Py_ssize_t j
    if Model is TwoLink:
        load_two_link(model, joints, lane, payload)
    else:
        model.payload[lane] = payload
        for j in range(model.n):
            joints[j].radius[lane] = 1


cdef inline void accelerate(Model* model, Joint* joints, int k, Py_ssize_t lanes) noexcept nogil:
    if Model is TwoLink:
        accelerate_two_link(model, joints, k, lanes)
    else:
        accelerate_chain(model, joints, k, lanes)


cdef inline void inverse_dynamics(
    Model* model, Joint* joints, Py_ssize_t lanes, bint with_bias
) noexcept nogil:
    # The torque that gives stage 0 its acceleration; without the bias, mass times acceleration.
    if Model is TwoLink:
        two_link_inverse_dynamics(model, joints, lanes, with_bias)
    else:
        chain_inverse_dynamics(model, joints, lanes, with_bias)


cdef inline void refresh_sincos(Model* model, Joint* joints, Py_ssize_t lanes) noexcept nogil:
    cdef Py_ssize_t i, j
    cdef Angle angle
    for j in range(joint_count(model)):
        if needs_sincos(model, j):
            for i in range(lanes):
                angle = sincos(joints[j].stage[0].q[i])
                joints[j].stage[0].sin[i] = joints[j].radius[i] * angle.sin
                joints[j].stage[0].cos[i] = joints[j].radius[i] * angle.cos


cdef inline void repair_large_turns(
    Joint* joint, int k, real h, real limit, Py_ssize_t lanes
) noexcept nogil:
    cdef Stage* s = joint.stage
    cdef Py_ssize_t i
    cdef Angle angle
    cdef real v, sin, cos
    for i in range(lanes):
        v = s[k - 1 if k else 3].v[i]
        angle = sincos(mad(h, v, s[0].q[i]) if k else s[0].q[i])
        sin, cos = s[k].sin[i], s[k].cos[i]
        s[k].sin[i] = joint.radius[i] * angle.sin if v * v > limit else sin
        s[k].cos[i] = joint.radius[i] * angle.cos if v * v > limit else cos


cdef inline void move_to_stage(
    Joint* joint, int k, real h, Py_ssize_t lanes, bint angular, bint positional
) noexcept nogil:
    # Stages 1 to 3 are Euler steps of size h; stage 0 is the end of a whole step of size h.
    cdef Stage* s = joint.stage
    cdef Series series = small_angle_series(h)
    cdef Py_ssize_t i
    cdef real speed, v, q, middle, sixth = h * <real>(1.0 / 6)
    cdef Angle angle
    cdef mask large = 0
    for i in range(lanes):
        if k:
            speed = s[k - 1].v[i]
            s[k].v[i] = mad(h, s[k - 1].a[i], s[0].v[i])
            if positional:
                s[k].q[i] = mad(h, speed, s[0].q[i])
        else:
            middle = s[1].a[i] + s[2].a[i]
            speed = mad(sixth, s[0].a[i] + middle, s[0].v[i])
            v = mad(sixth, s[3].a[i] + (s[0].a[i] + middle + middle), s[0].v[i])
            q = mad(h, speed, s[0].q[i])
            s[0].v[i] = v
            # Beyond 100,000 rad/s a rollout has diverged, though its numbers may still be finite.
            s[0].q[i] = q if <real>fabs(v) < <real>1e5 else <real>NAN
            if angular:
                s[3].v[i] = speed
        if angular:
            angle = rotate(s[0].sin[i], s[0].cos[i], speed, &series)
            s[k].sin[i] = angle.sin
            s[k].cos[i] = angle.cos
            large |= speed * speed > series.limit
    if large:
        repair_large_turns(joint, k, h, series.limit, lanes)


cdef inline void advance(
    Model* model, Joint* joints, int k, real h, Py_ssize_t lanes
) noexcept nogil:
    cdef Py_ssize_t j
    for j in range(joint_count(model)):
        if needs_sincos(model, j):
            move_to_stage(&joints[j], k, h, lanes, True, False)
        else:
            move_to_stage(&joints[j], k, h, lanes, False, Model is Chain)


cdef inline void stage(
    Model* model, Joint* joints, int k, real dt, Py_ssize_t lanes
) noexcept nogil:
    accelerate(model, joints, k, lanes)
    if k < 3:
        advance(model, joints, k + 1, dt if k == 2 else <real>0.5 * dt, lanes)
    else:
        advance(model, joints, 0, dt, lanes)


cdef inline void step(Model* model, Joint* joints, real dt, Py_ssize_t lanes) noexcept nogil:
    cdef int k
    if Model is TwoLink:
        stage(model, joints, 0, dt, lanes)
        stage(model, joints, 1, dt, lanes)
        stage(model, joints, 2, dt, lanes)
        stage(model, joints, 3, dt, lanes)
    else:
        # Four copies of a chain's dynamics would overflow the instruction cache.
        for k in range(4):
            stage(model, joints, k, dt, lanes)
