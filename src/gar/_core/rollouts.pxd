# Rollouts of a batch, and their pullbacks.

from libc.math cimport INFINITY, NAN, isfinite
from libc.stdint cimport uint64_t

from gar._core.control cimport (
    Controller, Feedback, add_feedback, pull_feedback, scale_by_noise, start_controller,
    start_noise,
)
from gar._core.integrator cimport (
    Arm, State, begin_substep, command_count, divide_interval, joint_count, pull_step, rate_count,
    refresh_turns, step,
)
from gar._core.lanes cimport real
from gar._core.layout cimport FIELD, MUSCLES, TIP_FORCE, UNEVEN_FIELD
from gar._core.simd cimport WIDTH, any_less, clear, copy, if_less, magnitude, splat, vec
from gar._core.tiles cimport TILE, Block, View, fetch_share, gather, scatter
from gar._core.triangle cimport triangle
from gar._core.two_link cimport TwoLink
from gar._core.vectors cimport zero
from gar._core.workspace cimport (
    Workspace, allocate, claim, claim_arms, count_work, load_parameters,
)

cdef enum:
    VECTORS = 4  # of two-link arms that advance together


cdef struct Signals:
    # The arrays of a rollout, or their cotangents.
    View q0
    View v0
    View a0
    View commands
    View tip_force
    View positions
    View velocities
    View activations


cdef struct Job:
    Py_ssize_t first  # the rollouts to do
    Py_ssize_t last
    Py_ssize_t steps
    double dt
    Signals values
    Signals cotangents
    View applied  # the commands, after feedback and noise
    View reference
    Feedback feedback
    const uint64_t* seeds


cdef struct Tiles:
    vec* commands
    vec* tip_force
    vec* positions
    vec* velocities
    vec* activations


cdef struct Lanes:
    # What one vector needs beside its arm.
    Block block
    Tiles values
    Tiles cotangents
    vec* reference
    Controller controller


cdef inline vec* _claim_tile(Workspace* w, const View* view) noexcept nogil:
    return claim(w, TILE * view.width if view.data else 0)


cdef inline Tiles _claim_tiles(Workspace* w, const Signals* s) noexcept nogil:
    return Tiles(
        claim(w, TILE * w.layout.commands), _claim_tile(w, &s.tip_force),
        _claim_tile(w, &s.positions), _claim_tile(w, &s.velocities), _claim_tile(w, &s.activations),
    )


cdef inline void _claim_lanes(Workspace* w, const Job* job, Lanes* lanes) noexcept nogil:
    cdef Py_ssize_t n = w.layout.joints if job.feedback.kp.data else 0
    cdef Controller* c = &lanes.controller
    lanes.values = _claim_tiles(w, &job.values)
    lanes.reference = claim(w, (TILE + 2) * n)
    c.kp, c.kd = claim(w, job.feedback.kp.width), claim(w, job.feedback.kp.width)
    c.lower, c.upper, c.added_inertia = claim(w, n), claim(w, n), claim(w, n)
    c.mass, c.history = claim(w, triangle(n)), claim(w, (job.feedback.delay + 2) * n)


cdef inline void _start_control(const Job* job, Lanes* lanes, Py_ssize_t n) noexcept nogil:
    if job.feedback.kp.data:
        start_controller(&lanes.controller, &job.feedback, lanes.block, n)
    if job.seeds:
        start_noise(&lanes.controller, job.seeds, lanes.block)


cdef inline void _read_inputs(
    Arm* arm, const Job* job, const Tiles* tiles, Py_ssize_t t, int features
) noexcept nogil:
    cdef Py_ssize_t m = command_count(arm, features), d = job.values.tip_force.width
    copy(arm.command, tiles.commands + t * m, m)
    if features & TIP_FORCE and job.values.tip_force.data:
        copy(<vec*>&arm.force, tiles.tip_force + t * d, d)


cdef inline Py_ssize_t _blank_divergence(
    const Signals* s, Block block, Py_ssize_t steps
) noexcept nogil:
    # Makes a rollout all NaN from its first bad sample on. A joint that has gone NaN stays so.
    cdef const View* outputs[3]
    cdef const View* out
    cdef Py_ssize_t row, t, j, k, diverged = 0
    cdef real total
    outputs[0], outputs[1], outputs[2] = &s.positions, &s.velocities, &s.activations
    for row in range(block.first, block.first + block.count):
        for t in range(steps, -1, -1):
            total = 0
            for j in range(s.positions.width):
                total += _sample(&s.positions, row, t)[j]
            if isfinite(total):
                break
            diverged += t == steps
            for k in range(3):
                out = outputs[k]
                for j in range(out.width if out.data else 0):
                    _sample(out, row, t)[j] = NAN
    return diverged


cdef inline real* _sample(const View* view, Py_ssize_t row, Py_ssize_t t) noexcept nogil:
    return <real*>(view.data + row * view.strides[0] + t * view.strides[1])


cdef inline bint _any_diverged(const Arm* arm) noexcept nogil:
    cdef vec total = splat(0)
    cdef Py_ssize_t j
    for j in range(joint_count(arm)):
        total += magnitude(arm.stage[0].q[j])
    return any_less(splat(0), if_less(total, splat(INFINITY), splat(0), splat(1)))


cdef inline int _roll_tile(
    Workspace* w, const Job* job, Arm* arms, Lanes* lanes, int count, Py_ssize_t start,
    Py_ssize_t length, Py_ssize_t substeps, int features, bint controlled,
) except -1 nogil:
    cdef Py_ssize_t t, index, n = joint_count(arms), m = command_count(arms, features)
    cdef Py_ssize_t following = lanes[0].block.first + count * WIDTH
    cdef Tiles* tiles
    cdef Arm* arm
    cdef int i
    for t in range(length):
        for i in range(count):
            arm, tiles = &arms[i], &lanes[i].values
            _read_inputs(arm, job, tiles, t, features)
            if controlled:
                if job.feedback.kp.data:
                    add_feedback(
                        arm, &lanes[i].controller, &job.feedback, lanes[i].reference + (t + 1) * n,
                        start + t, job.dt, features,
                    )
                if job.seeds:
                    scale_by_noise(arm, &lanes[i].controller, arm.command, start + t, features)
                copy(tiles.commands + t * m, arm.command, m)
        if following < job.last:
            fetch_share(&job.values.commands, following, start + t, count)
            fetch_share(&job.values.positions, following, start + t, count)
        for index in range(substeps):
            if substeps > 1:
                count_work(w, count)
                for i in range(count):
                    begin_substep(&arms[i], index, job.dt)
            step(arms, count, features, True)
        for i in range(count):
            arm, tiles = &arms[i], &lanes[i].values
            copy(tiles.positions + t * n, arm.stage[0].q, n)
            if job.values.velocities.data:
                copy(tiles.velocities + t * n, arm.stage[0].v, n)
            if features & MUSCLES and job.values.activations.data:
                copy(tiles.activations + t * m, arm.stage[0].v + n, m)
    return count_work(w, length * count)


cdef inline int _roll_any_tile(
    Workspace* w, const Job* job, Arm* arms, Lanes* lanes, int count, Py_ssize_t start,
    Py_ssize_t length, Py_ssize_t substeps,
) except -1 nogil:
    # The commonest two-link rollouts get code of their own, with nothing else in it.
    cdef int features = w.layout.features, uneven = FIELD | UNEVEN_FIELD
    cdef bint controlled = job.feedback.kp.data or job.seeds
    if Arm is TwoLink:
        if substeps == 1 and not controlled:
            if features == 0 and count == 1:
                return _roll_tile(w, job, arms, lanes, 1, start, length, 1, 0, False)
            if features == 0:
                return _roll_tile(w, job, arms, lanes, count, start, length, 1, 0, False)
            if features == FIELD:
                return _roll_tile(w, job, arms, lanes, count, start, length, 1, FIELD, False)
            if features == uneven:
                return _roll_tile(w, job, arms, lanes, count, start, length, 1, uneven, False)
        if features == 0:
            return _roll_tile(w, job, arms, lanes, count, start, length, substeps, 0, controlled)
        if features == MUSCLES:
            return _roll_tile(
                w, job, arms, lanes, count, start, length, substeps, MUSCLES, controlled
            )
    return _roll_tile(w, job, arms, lanes, count, start, length, substeps, features, controlled)


cdef inline Py_ssize_t roll(Workspace* w, const Job* job, Arm* arms) except -1 nogil:
    # Returns how many rollouts diverged.
    cdef const Signals* s = &job.values
    cdef Lanes lanes[VECTORS]
    cdef Py_ssize_t n = w.layout.joints, first = job.first, diverged = 0, substeps = 1
    cdef Py_ssize_t tile, start, length, earlier
    cdef int i, most = VECTORS if Arm is TwoLink else 1
    cdef int count = min((job.last - first + WIDTH - 1) // WIDTH, most)
    cdef Block block
    cdef Arm* arm
    for _ in range(2):
        arms = claim_arms(w, arms, count, False)
        for i in range(count):
            _claim_lanes(w, job, &lanes[i])
        if not w.memory:
            allocate(w)

    while first < job.last:
        count = min(count, (job.last - first + WIDTH - 1) // WIDTH)
        if w.parameters.strides[0]:
            substeps = 1
        for i in range(count):
            arm = &arms[i]
            block = Block(first + i * WIDTH, min(<Py_ssize_t>WIDTH, job.last - first - i * WIDTH))
            lanes[i].block = block
            if first == job.first or w.parameters.strides[0]:
                load_parameters(w, arm, block)
                substeps = max(substeps, divide_interval(arm, job.dt))
            _start_control(job, &lanes[i], n)
            gather(arm.stage[0].q, &s.q0, block, 0, 1)
            gather(arm.stage[0].v, &s.v0, block, 0, 1)
            gather(arm.stage[0].v + n, &s.a0, block, 0, 1)
            scatter(arm.stage[0].q, &s.positions, block, 0, 1)
            scatter(arm.stage[0].v, &s.velocities, block, 0, 1)
            scatter(arm.stage[0].v + n, &s.activations, block, 0, 1)

        for tile in range((job.steps + TILE - 1) // TILE):
            start = tile * TILE
            length = min(<Py_ssize_t>TILE, job.steps - start)
            for i in range(count):
                block = lanes[i].block
                gather(lanes[i].values.commands, &s.commands, block, start, length)
                if s.tip_force.data:
                    gather(lanes[i].values.tip_force, &s.tip_force, block, start, length)
                if job.feedback.kp.data:
                    earlier = 1 if start else 0
                    gather(
                        lanes[i].reference + (1 - earlier) * n, &job.reference, block,
                        start - earlier, length + 1 + earlier,
                    )
                if tile % 2 == 0:
                    refresh_turns(&arms[i], w.layout.features)
            _roll_any_tile(w, job, arms, lanes, count, start, length, substeps)
            for i in range(count):
                block = lanes[i].block
                scatter(lanes[i].values.commands, &job.applied, block, start, length)
                scatter(lanes[i].values.positions, &s.positions, block, start + 1, length)
                scatter(lanes[i].values.velocities, &s.velocities, block, start + 1, length)
                scatter(lanes[i].values.activations, &s.activations, block, start + 1, length)

        for i in range(count):
            if _any_diverged(&arms[i]):
                diverged += _blank_divergence(s, lanes[i].block, job.steps)
        first += count * WIDTH
    return diverged


cdef inline Py_ssize_t state_size(const Workspace* w) noexcept nogil:
    return 2 * w.layout.joints + (w.layout.commands if w.layout.features & MUSCLES else 0)


cdef inline int pull_interval(
    Workspace* w, Arm* arm, State* bars, vec* command_bars, Py_ssize_t count, vec* trail,
    Py_ssize_t substeps, double dt, int features,
) except -1 nogil:
    # Pulls `count` cotangents back over one command, from the arm's state at its start.
    # `trail` has room for the state at each substep.
    cdef Py_ssize_t n = joint_count(arm), rates = rate_count(arm, features)
    cdef Py_ssize_t i, turn, index, m = command_count(arm, features)
    cdef vec* kept
    clear(command_bars, count * m)
    arm.force_bar = zero()
    # Forward to the last substep, then back over each.
    for turn in range(2 * substeps - 1):
        index = min(turn, 2 * substeps - 2 - turn)
        if substeps > 1:
            begin_substep(arm, index, dt)
            kept = trail + index * (n + rates)
            if turn < substeps:
                copy(kept, arm.stage[0].q, n)
                copy(kept + n, arm.stage[0].v, rates)
            else:
                copy(arm.stage[0].q, kept, n)
                copy(arm.stage[0].v, kept + n, rates)
        refresh_turns(arm, features)
        step(arm, 1, features, turn < substeps - 1)
        if turn >= substeps - 1:
            for i in range(count):
                copy(arm.command_bar, command_bars + i * m, m)
                pull_step(arm, &bars[i], features)
                copy(command_bars + i * m, arm.command_bar, m)
        count_work(w, 2 * count)
    return 0


cdef inline void _add_row(
    vec* total, const vec* tile, const View* view, Py_ssize_t t
) noexcept nogil:
    cdef Py_ssize_t j
    for j in range(view.width if view.data else 0):
        total[j] += tile[t * view.width + j]


cdef inline void _gather_outputs(
    const Tiles* tiles, const Signals* s, Block block, Py_ssize_t start, Py_ssize_t length
) noexcept nogil:
    if s.positions.data:
        gather(tiles.positions, &s.positions, block, start, length)
    if s.velocities.data:
        gather(tiles.velocities, &s.velocities, block, start, length)
    if s.activations.data:
        gather(tiles.activations, &s.activations, block, start, length)


cdef inline int _pull_block(
    Workspace* w, const Job* job, Arm* arm, Lanes* lanes, vec* trail, Py_ssize_t substeps,
    int features,
) except -1 nogil:
    cdef const Signals* s = &job.values
    cdef const Signals* c = &job.cotangents
    cdef const Tiles* values = &lanes.values
    cdef const Tiles* cotangents = &lanes.cotangents
    cdef Py_ssize_t n = joint_count(arm), m = command_count(arm, features), d = s.tip_force.width
    cdef Py_ssize_t tile, start, length, t
    cdef Block block = lanes.block
    cdef vec* command_bar
    cdef State bar
    gather(bar.q, &c.positions, block, job.steps, 1)
    gather(bar.v, &c.velocities, block, job.steps, 1)
    gather(bar.v + n, &c.activations, block, job.steps, 1)
    for tile in range((job.steps - 1) // TILE, -1, -1):
        start = tile * TILE
        length = min(<Py_ssize_t>TILE, job.steps - start)
        _gather_outputs(values, s, block, start, length)
        _gather_outputs(cotangents, c, block, start, length)
        gather(values.commands, &job.applied, block, start, length)
        if s.tip_force.data:
            gather(values.tip_force, &s.tip_force, block, start, length)
        for t in range(length - 1, -1, -1):
            _read_inputs(arm, job, values, t, features)
            copy(arm.stage[0].q, values.positions + t * n, n)
            copy(arm.stage[0].v, values.velocities + t * n, n)
            if features & MUSCLES:
                copy(arm.stage[0].v + n, values.activations + t * m, m)
            command_bar = cotangents.commands + t * m
            pull_interval(w, arm, &bar, command_bar, 1, trail, substeps, job.dt, features)
            if job.seeds:
                scale_by_noise(arm, &lanes.controller, command_bar, start + t, features)
            if job.feedback.kp.data:
                pull_feedback(
                    &lanes.controller, &job.feedback, command_bar, start + t, n, bar.q, bar.v
                )
            if c.tip_force.data:
                copy(cotangents.tip_force + t * d, <vec*>&arm.force_bar, d)
            _add_row(bar.q, cotangents.positions, &c.positions, t)
            _add_row(bar.v, cotangents.velocities, &c.velocities, t)
            _add_row(bar.v + n, cotangents.activations, &c.activations, t)
        scatter(cotangents.commands, &c.commands, block, start, length)
        scatter(cotangents.tip_force, &c.tip_force, block, start, length)
    scatter(bar.q, &c.q0, block, 0, 1)
    scatter(bar.v, &c.v0, block, 0, 1)
    scatter(bar.v + n, &c.a0, block, 0, 1)
    return 0


cdef inline int pull(
    Workspace* w, const Job* job, Arm* arm, Py_ssize_t most_substeps
) except -1 nogil:
    # Each step is taken again from the state that the rollout recorded.
    cdef Lanes lanes
    cdef vec* trail = NULL
    cdef Py_ssize_t first = job.first, substeps = 1
    for _ in range(2):
        arm = claim_arms(w, arm, 1, True)
        _claim_lanes(w, job, &lanes)
        lanes.cotangents = _claim_tiles(w, &job.cotangents)
        trail = claim(w, most_substeps * state_size(w))
        if not w.memory:
            allocate(w)
    while first < job.last:
        lanes.block = Block(first, min(<Py_ssize_t>WIDTH, job.last - first))
        if first == job.first or w.parameters.strides[0]:
            load_parameters(w, arm, lanes.block)
            substeps = divide_interval(arm, job.dt)
        _start_control(job, &lanes, w.layout.joints)
        if Arm is TwoLink and not w.layout.features:
            _pull_block(w, job, arm, &lanes, trail, substeps, 0)
        else:
            _pull_block(w, job, arm, &lanes, trail, substeps, w.layout.features)
        first += WIDTH
    return 0
