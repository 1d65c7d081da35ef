# The joint torques' derivative in each link's mass, first moment and inertia, in its own frame
# (Atkeson, An and Hollerbach 1986). The links' motions are found in the world's axes.

from gar._core.chain cimport (
    Chain, ChainStage, Frame, column_at, parent_of, place_links, spread, stage_by_link,
)
from gar._core.layout cimport MAX_JOINTS, SLIDES
from gar._core.simd cimport clear, fma, vec
from gar._core.spatial cimport Inertia, Spatial, acceleration_gradient, power_by_parameter
from gar._core.vectors cimport (
    Axes, Vector, add, add_cross, add_scaled, combine, cross, project, scale, subtract, zero,
)


cdef struct Motion:
    Vector spin
    Vector rate
    Vector acceleration  # of the point `origin`, less gravity
    Vector origin


cdef inline Motion _moved_to(Motion m, Vector point) noexcept nogil:
    cdef Vector r = subtract(point, m.origin)
    return Motion(
        m.spin, m.rate, add_cross(add_cross(m.acceleration, m.rate, r), m.spin, cross(m.spin, r)),
        point,
    )


cdef inline void _add_columns(vec* out, vec gear, Inertia y) noexcept nogil:
    # In Pinocchio's order.
    out[0] = fma(gear, y.mass, out[0])
    out[1] = fma(gear, y.moment.x, out[1])
    out[2] = fma(gear, y.moment.y, out[2])
    out[3] = fma(gear, y.moment.z, out[3])
    out[4] = fma(gear, y.xx, out[4])
    out[5] = fma(gear, y.xy, out[5])
    out[6] = fma(gear, y.yy, out[6])
    out[7] = fma(gear, y.zx, out[7])
    out[8] = fma(gear, y.yz, out[8])
    out[9] = fma(gear, y.zz, out[9])


cdef inline void fill_regressor(Chain* chain, const Frame* own, vec* out) noexcept nogil:
    # (joints, links, 10), at the accelerations in the chain's `command`.
    cdef const ChainStage* s = stage_by_link(chain, 0)
    cdef Py_ssize_t i, j, links = chain.layout.links
    cdef Motion motions[MAX_JOINTS]
    cdef vec a[MAX_JOINTS]
    cdef const Frame* frame
    cdef Motion m
    cdef Axes axes, gradient
    cdef Vector z
    cdef Spatial virtual
    place_links(chain, s, True)
    spread(chain, a, chain.command)
    clear(out, chain.layout.joints * links * 10)
    for j in range(links):
        frame = &chain.placed[j].frame
        z = frame.axes.z
        m = Motion(zero(), zero(), combine(chain.p.base.axes, chain.p.lift), frame.origin)
        if parent_of(chain, j) >= 0:
            m = _moved_to(motions[parent_of(chain, j)], frame.origin)
        if chain.layout.shape[j] & SLIDES:
            m.acceleration = add_scaled(m.acceleration, a[j], z)
            m.acceleration = add_cross(m.acceleration, m.spin, scale(s.v[j] + s.v[j], z))
        else:
            m.rate = add_cross(add_scaled(m.rate, a[j], z), m.spin, scale(s.v[j], z))
            m.spin = add_scaled(m.spin, s.v[j], z)
        motions[j] = m

        m = _moved_to(m, add(frame.origin, combine(frame.axes, own[j].origin)))
        axes = Axes(
            combine(frame.axes, own[j].axes.x), combine(frame.axes, own[j].axes.y),
            combine(frame.axes, own[j].axes.z),
        )
        m = Motion(
            project(axes, m.spin), project(axes, m.rate), project(axes, m.acceleration), m.origin
        )
        gradient = acceleration_gradient(m.spin, m.rate)
        i = j
        while i >= 0:
            virtual = Spatial(zero(), project(axes, column_at(chain, i, m.origin)))
            if not chain.layout.shape[i] & SLIDES:
                virtual.angular = project(axes, chain.placed[i].frame.axes.z)
            _add_columns(
                out + (chain.layout.joint_of[i] * links + j) * 10, chain.p.links[i].multiplier,
                power_by_parameter(virtual, m.spin, m.rate, m.acceleration, gradient),
            )
            i = parent_of(chain, i)
