# Classical RK4 for any arm, with the command held over each step, and its exact pullback.
#
# A stage holds positions q, and first-order states v with their rates a: the joints' velocities,
# then any activations. Stage 0 is the state itself. Sines and cosines are carried from stage to
# stage by small turns. They are computed afresh after a large one, and by the caller every few
# steps, so that rounding cannot build up.
#
# `features` is passed down by value, so that a constant there compiles the unused terms away.

from libc.math cimport NAN, ceil

from gar._core.chain cimport Chain, accelerate_chain, chain_mass, link_angle, net_torques
from gar._core.chain_pullback cimport pull_chain
from gar._core.lanes cimport real
from gar._core.layout cimport (
    FRICTION, JOINT_SLIDES, MAX_JOINTS, MUSCLE_COUNT, MUSCLES, STOPS, TIP_FORCE, UNEVEN_FIELD,
)
from gar._core.series cimport Turn, is_large_turn, mend_large_turn, turn_further, turn_of
from gar._core.simd cimport (
    WIDTH, any_less, clear, copy, fma, if_less, lanes_of, magnitude, rarely, splat, vec,
)
from gar._core.two_link cimport (
    TwoLink, accelerate_two_link, drive_muscles, pull_two_link, two_link_mass_and_bias,
    two_link_turn,
)

ctypedef fused Arm:
    TwoLink
    Chain


cdef struct State:
    vec q[MAX_JOINTS]
    vec v[MAX_JOINTS]


cdef inline Py_ssize_t joint_count(const Arm* arm) noexcept nogil:
    if Arm is TwoLink:
        return 2
    else:
        return arm.layout.joints


cdef inline Py_ssize_t rate_count(const Arm* arm, int features) noexcept nogil:
    # The first-order states.
    if Arm is TwoLink:
        return 2 + MUSCLE_COUNT if features & MUSCLES else 2
    else:
        return arm.layout.joints


cdef inline Py_ssize_t command_count(const Arm* arm, int features) noexcept nogil:
    if Arm is TwoLink:
        return MUSCLE_COUNT if features & MUSCLES else 2
    else:
        return arm.layout.joints


cdef inline Turn _fresh_turn(const Arm* arm, Py_ssize_t j, const vec* q) noexcept nogil:
    if Arm is TwoLink:
        return two_link_turn(arm, j, q)
    else:
        return turn_of(link_angle(arm, arm.layout.link_of[j], q[j]))


cdef inline void _set_turn(Arm* arm, int k, Py_ssize_t j, Turn turn) noexcept nogil:
    arm.stage[k].sin[j] = turn.sin
    arm.stage[k].cos[j] = turn.cos


cdef inline void refresh_turns(Arm* arm, int features) noexcept nogil:
    cdef Py_ssize_t j
    if Arm is TwoLink:
        for j in range(0 if features & TIP_FORCE else 1, 3 if features & UNEVEN_FIELD else 2):
            _set_turn(arm, 0, j, _fresh_turn(arm, j, arm.stage[0].q))
    else:
        for j in range(joint_count(arm)):
            _set_turn(arm, 0, j, _fresh_turn(arm, j, arm.stage[0].q))


cdef inline vec _stride(const Arm* arm, int k) noexcept nogil:
    # Of the Euler step to stage k.
    return arm.h if k == 3 else arm.half_h


cdef inline vec _travel(const Arm* arm, int k, Py_ssize_t j) noexcept nogil:
    # How far a position moves to stage k or, for stage 0, over the whole step.
    if k:
        return _stride(arm, k) * arm.stage[k - 1].v[j]
    cdef vec rates = arm.stage[0].a[j] + arm.stage[1].a[j] + arm.stage[2].a[j]
    return arm.h * fma(arm.sixth_h, rates, arm.stage[0].v[j])


cdef inline void _carry_turn(Arm* arm, int k, Py_ssize_t j, vec travel) noexcept nogil:
    cdef bint short = k == 1 or k == 2
    cdef Turn turn = turn_further(Turn(arm.stage[0].sin[j], arm.stage[0].cos[j]), travel, short)
    if rarely(is_large_turn(travel, short)):
        if Arm is TwoLink and k:
            arm.stage[k].q[0] = arm.stage[0].q[0] + _travel(arm, k, 0)
            arm.stage[k].q[1] = arm.stage[0].q[1] + _travel(arm, k, 1)
        turn = mend_large_turn(turn, _fresh_turn(arm, j, arm.stage[k].q), travel, short)
    _set_turn(arm, k, j, turn)


cdef inline void _move_to_stage(Arm* arm, int k, int features) noexcept nogil:
    cdef vec first, second, middle, v
    cdef Py_ssize_t j
    if Arm is TwoLink:
        first = _travel(arm, k, 0)
        second = _travel(arm, k, 1)
        if k == 0 or features & (MUSCLES | STOPS):  # all else needs only sines and cosines
            arm.stage[k].q[0] = arm.stage[0].q[0] + first
            arm.stage[k].q[1] = arm.stage[0].q[1] + second
        _carry_turn(arm, k, 1, second)
        if features & TIP_FORCE:
            _carry_turn(arm, k, 0, first)
        if features & UNEVEN_FIELD:
            _carry_turn(arm, k, 2, first + first + second)
    else:
        for j in range(joint_count(arm)):
            first = _travel(arm, k, j)
            arm.stage[k].q[j] = arm.stage[0].q[j] + first
            if arm.layout.shape[j] & JOINT_SLIDES:
                first = splat(0)
            _carry_turn(arm, k, j, first)

    for j in range(rate_count(arm, features)):
        if k:
            arm.stage[k].v[j] = fma(_stride(arm, k), arm.stage[k - 1].a[j], arm.stage[0].v[j])
            continue
        middle = arm.stage[1].a[j] + arm.stage[2].a[j]
        v = fma(
            arm.sixth_h, arm.stage[3].a[j] + (arm.stage[0].a[j] + middle + middle),
            arm.stage[0].v[j],
        )
        if Arm is Chain:
            if features & FRICTION:  # a held joint is at rest, and not merely so to rounding
                v = if_less(splat(0), arm.h * arm.grips[j].lock, splat(0), v)
        arm.stage[0].v[j] = v
        if j < joint_count(arm):
            # Beyond 100,000 rad/s a rollout has diverged, though its numbers may still be finite.
            arm.stage[0].q[j] = if_less(magnitude(v), splat(1e5), arm.stage[0].q[j], splat(NAN))


cdef inline void actuate(Arm* arm, int k, int features) noexcept nogil:
    if Arm is TwoLink and features & MUSCLES:
        drive_muscles(arm, k)


cdef inline void accelerate(Arm* arm, int k, int features) noexcept nogil:
    # Once it is actuated.
    if Arm is TwoLink:
        accelerate_two_link(arm, k, features)
    else:
        accelerate_chain(arm, k)


cdef inline void mass_and_bias(Arm* arm, vec* mass, vec* bias, int features) noexcept nogil:
    # Of the state, without muscles or Coulomb friction. The matrix is a triangle.
    cdef Py_ssize_t j
    if Arm is TwoLink:
        two_link_mass_and_bias(arm, mass, bias, features)
    else:
        chain_mass(arm, 0, mass)
        clear(bias, joint_count(arm))
        net_torques(arm, 0, bias, bias, NULL)
        for j in range(joint_count(arm)):
            bias[j] = -bias[j]


cdef inline void _stage(Arm* arms, int count, int k, int features, bint finish) noexcept nogil:
    cdef int i
    for i in range(count):
        actuate(&arms[i], k, features)
    for i in range(count):
        accelerate(&arms[i], k, features)
        if k < 3 or finish:
            _move_to_stage(&arms[i], (k + 1) & 3, features)


cdef inline void step(Arm* arms, int count, int features, bint finish) noexcept nogil:
    # The vectors take turns at each stage, which hides the latency of a small arm's dynamics.
    # Unless it is to `finish`, the step leaves the state as it was, ready for `pull_step`.
    cdef int k
    if Arm is TwoLink:
        _stage(arms, count, 0, features, finish)
        _stage(arms, count, 1, features, finish)
        _stage(arms, count, 2, features, finish)
        _stage(arms, count, 3, features, finish)
    else:
        for k in range(4):
            _stage(arms, count, k, features, finish)


cdef inline void pull_step(Arm* arm, State* bar, int features) noexcept nogil:
    # Takes the state's cotangent from the end of a step to its start, and adds to the command's.
    cdef State end, stage
    cdef vec a_bar[MAX_JOINTS]
    cdef vec carried[MAX_JOINTS]
    cdef vec weight, lead
    cdef Py_ssize_t j, n = joint_count(arm), rates = rate_count(arm, features)
    cdef int k
    copy(end.q, bar.q, n)
    copy(end.v, bar.v, rates)
    for k in range(3, -1, -1):
        weight = arm.sixth_h + arm.sixth_h if k == 1 or k == 2 else arm.sixth_h
        lead = _stride(arm, k + 1)
        for j in range(rates):
            a_bar[j] = weight * end.v[j]
            if k < 3:
                a_bar[j] = fma(lead, stage.v[j], a_bar[j])
        for j in range(n):
            carried[j] = weight * end.q[j]
            if k < 3:
                carried[j] = fma(lead, stage.q[j], carried[j])
        if Arm is TwoLink:
            pull_two_link(arm, k, a_bar, stage.q, stage.v, features)
        else:
            pull_chain(arm, k, a_bar, stage.q, stage.v)
        for j in range(n):
            stage.v[j] += carried[j]
            bar.q[j] += stage.q[j]
        for j in range(rates):
            bar.v[j] += stage.v[j]


cdef inline void _set_step(Arm* arm, vec h) noexcept nogil:
    arm.h = h
    arm.half_h = h * splat(0.5)
    arm.sixth_h = h * splat(1 / 6.0)


cdef inline double substep_count(double dt, double longest_step) noexcept nogil:
    # A command that is held for long can build up speed unchecked, so it gets short steps.
    cdef double forgiving = dt * (1 - 1e-6)
    if forgiving > 0.02:
        longest_step = min(longest_step, 0.005)
    return ceil(forgiving / longest_step) if forgiving > longest_step else 1


cdef inline Py_ssize_t divide_interval(Arm* arm, double dt) noexcept nogil:
    # Gives each lane the equal steps that its own parameters need, and returns the most.
    cdef Py_ssize_t i
    cdef double count, most = 1
    arm.substeps = splat(1)
    if any_less(arm.p.longest_step, splat(dt)):
        for i in range(WIDTH):
            count = substep_count(dt, lanes_of(&arm.p.longest_step)[i])
            lanes_of(&arm.substeps)[i] = <real>count
            most = max(most, count)
    _set_step(arm, splat(dt) / arm.substeps)
    arm.pace = arm.substeps * splat(1 / dt)
    return <Py_ssize_t>most


cdef inline void begin_substep(Arm* arm, Py_ssize_t index, double dt) noexcept nogil:
    # A lane that has taken all its steps waits, by steps of no length.
    _set_step(arm, if_less(splat(index), arm.substeps, splat(dt) / arm.substeps, splat(0)))
