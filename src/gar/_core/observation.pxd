# What a state shows beside its joints: its tips, and its muscles' lengths, speeds and forces.

from gar._core.chain cimport (
    Chain, ChainStage, add_tip_torques, aim_at, collect, place_links, stage_by_link, tip_velocity,
)
from gar._core.chain_pullback cimport pull_jacobian
from gar._core.integrator cimport Arm, State, joint_count, refresh_turns
from gar._core.job cimport Signals
from gar._core.layout cimport MUSCLE_COUNT
from gar._core.muscles cimport Fibre, FibreBar, Muscle, contract, pull_fibre
from gar._core.series cimport turn_of
from gar._core.simd cimport clear, copy, fma, splat, vec
from gar._core.tiles cimport Block, gather, scatter
from gar._core.two_link cimport Reach, TwoLink, pull_swept, pull_tip, reach_of, swept
from gar._core.vectors cimport Vector, add, zero


cdef inline Reach _reach(const TwoLink* arm) noexcept nogil:
    cdef const vec* q = &arm.stage[0].q[0]
    return reach_of(arm, turn_of(q[0]), turn_of(q[0] + q[1]))


cdef inline const ChainStage* _place(Chain* chain) noexcept nogil:
    refresh_turns(chain, chain.layout.features)
    cdef const ChainStage* s = stage_by_link(chain, 0)
    place_links(chain, s, False)
    return s


cdef inline void _observe_muscles(const TwoLink* arm, const Signals* s, Block block) noexcept nogil:
    cdef Fibre fibres[MUSCLE_COUNT]
    cdef vec shown[3][MUSCLE_COUNT]
    cdef const Muscle* muscles = &arm.p.muscles[0]
    cdef int i
    contract(fibres, muscles, arm.stage[0].q, arm.stage[0].v, arm.stage[0].v + 2)
    for i in range(MUSCLE_COUNT):
        shown[0][i] = fma(muscles[i].optimal, fibres[i].stretch, muscles[i].optimal)
        shown[1][i] = muscles[i].optimal * fibres[i].speed
        shown[2][i] = muscles[i].strength / muscles[i].optimal * fibres[i].tension
    scatter(shown[0], &s.muscle_lengths, block, 0, 1)
    scatter(shown[1], &s.muscle_velocities, block, 0, 1)
    scatter(shown[2], &s.muscle_forces, block, 0, 1)


cdef inline void observe(Arm* arm, const Signals* s, Block block, vec* tips) noexcept nogil:
    # `tips` has room for their positions and their velocities.
    cdef vec* v = arm.stage[0].v
    cdef vec* speeds = tips + s.tip.width
    cdef Py_ssize_t tip, d = arm.layout.dimensions
    cdef const ChainStage* by_link
    cdef Vector point, speed
    cdef Reach r
    if Arm is TwoLink:
        r = _reach(arm)
        point = add(r.upper, r.lower)
        speed = swept(r, v[0], v[0] + v[1])
        copy(tips, <vec*>&point, 2)
        copy(speeds, <vec*>&speed, 2)
        if s.a.width:
            _observe_muscles(arm, s, block)
    else:
        by_link = _place(arm)
        for tip in range(arm.layout.tips):
            aim_at(arm, tip)
            speed = tip_velocity(arm, by_link.v)
            copy(tips + tip * d, <vec*>&arm.point, d)
            copy(speeds + tip * d, <vec*>&speed, d)
    scatter(arm.stage[0].q, &s.q, block, 0, 1)
    scatter(v, &s.v, block, 0, 1)
    scatter(v + joint_count(arm), &s.a, block, 0, 1)
    scatter(tips, &s.tip, block, 0, 1)
    scatter(speeds, &s.tip_velocity, block, 0, 1)


cdef inline void _pull_muscles(
    const TwoLink* arm, const Signals* c, Block block, State* bar
) noexcept nogil:
    cdef Fibre fibres[MUSCLE_COUNT]
    cdef vec shown[3][MUSCLE_COUNT]
    cdef const vec* v = &arm.stage[0].v[0]
    cdef const Muscle* muscle
    cdef FibreBar fibre_bar
    cdef int i
    contract(fibres, arm.p.muscles, arm.stage[0].q, v, v + 2)
    gather(shown[0], &c.muscle_lengths, block, 0, 1)
    gather(shown[1], &c.muscle_velocities, block, 0, 1)
    gather(shown[2], &c.muscle_forces, block, 0, 1)
    for i in range(MUSCLE_COUNT):
        muscle = &arm.p.muscles[i]
        fibre_bar = FibreBar(
            muscle.strength / muscle.optimal * shown[2][i], muscle.optimal * shown[0][i],
            muscle.optimal * shown[1][i], splat(0),
        )
        bar.v[2 + i] += pull_fibre(muscle, &fibres[i], fibre_bar, v, v[2 + i], bar.q, bar.v)


cdef inline Vector _vector(const vec* values, Py_ssize_t count) noexcept nogil:
    cdef Vector vector = zero()
    copy(<vec*>&vector, values, count)
    return vector


cdef inline void _pull_tips(
    Chain* chain, const vec* tips_bar, const vec* speeds_bar, State* bar
) noexcept nogil:
    cdef const ChainStage* s = _place(chain)
    cdef Py_ssize_t tip, d = chain.layout.dimensions
    cdef State by_link
    clear(by_link.q, chain.layout.links)
    clear(by_link.v, chain.layout.links)
    for tip in range(chain.layout.tips):
        aim_at(chain, tip)
        add_tip_torques(chain, by_link.q, _vector(tips_bar + tip * d, d))
        add_tip_torques(chain, by_link.v, _vector(speeds_bar + tip * d, d))
        pull_jacobian(chain, s.v, _vector(speeds_bar + tip * d, d), by_link.q)
    collect(chain, bar.q, by_link.q)
    collect(chain, bar.v, by_link.v)


cdef inline void pull_observation(
    Arm* arm, const Signals* s, const Signals* c, Block block, State* bar, vec* tips_bar
) noexcept nogil:
    # The cotangent of the end state's joints and activations, from those of all that it shows.
    cdef Py_ssize_t n = joint_count(arm)
    cdef vec* v = arm.stage[0].v
    cdef vec* speeds_bar = tips_bar + c.tip.width
    cdef Reach r
    gather(arm.stage[0].q, &s.q, block, 0, 1)
    gather(v, &s.v, block, 0, 1)
    gather(v + n, &s.a, block, 0, 1)
    gather(bar.q, &c.q, block, 0, 1)
    gather(bar.v, &c.v, block, 0, 1)
    gather(bar.v + n, &c.a, block, 0, 1)
    if c.tip.data or c.tip_velocity.data:
        gather(tips_bar, &c.tip, block, 0, 1)
        gather(speeds_bar, &c.tip_velocity, block, 0, 1)
        if Arm is TwoLink:
            r = _reach(arm)
            pull_tip(r, _vector(tips_bar, 2), bar.q)
            pull_tip(r, _vector(speeds_bar, 2), bar.v)
            pull_swept(r, v[0], v[0] + v[1], _vector(speeds_bar, 2), bar.q)
        else:
            _pull_tips(arm, tips_bar, speeds_bar, bar)
    if Arm is TwoLink:
        if c.muscle_lengths.data or c.muscle_velocities.data or c.muscle_forces.data:
            _pull_muscles(arm, c, block, bar)
