# Rollouts of a batch. A step is a rollout of one command that starts from, and ends in, a state.

from libc.math cimport INFINITY, NAN, isfinite

from gar._core.control cimport (
    Controller, add_feedback, add_gains, claim_controller, hold_start, memorise, read_gains, recall,
    scale_by_noise, start_controller, write_counter,
)
from gar._core.integrator cimport (
    Arm, begin_substep, command_count, divide_interval, joint_count, refresh_turns, step,
)
from gar._core.job cimport Job, Signals
from gar._core.lanes cimport real
from gar._core.layout cimport FIELD, MUSCLES, STOPS, TIP_FORCE, UNEVEN_FIELD
from gar._core.observation cimport observe
from gar._core.simd cimport WIDTH, any_less, copy, if_less, magnitude, splat, vec
from gar._core.tiles cimport TILE, Block, View, fetch_share, gather, scatter
from gar._core.two_link cimport TwoLink
from gar._core.workspace cimport (
    Workspace, allocate, claim, claim_arms, count_work, load_parameters,
)

cdef enum:
    VECTORS = 4  # of two-link arms that advance together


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
    vec* reference
    Controller controller


cdef inline vec* _claim_tile(Workspace* w, const View* view) noexcept nogil:
    return claim(w, TILE * view.width if view.data else 0)


cdef inline Tiles claim_tiles(Workspace* w, const Signals* s) noexcept nogil:
    return Tiles(
        claim(w, TILE * w.layout.commands), _claim_tile(w, &s.tip_force),
        claim(w, TILE * w.layout.joints), claim(w, TILE * w.layout.joints),
        claim(w, TILE * w.layout.muscles),
    )


cdef inline void claim_lanes(Workspace* w, const Job* job, Lanes* lanes) noexcept nogil:
    lanes.values = claim_tiles(w, &job.values)
    lanes.reference = claim(w, (TILE + 1) * w.layout.joints if job.values.kp.data else 0)
    claim_controller(w, job, &lanes.controller)


cdef inline void read_inputs(
    Arm* arm, const Job* job, const Tiles* tiles, Py_ssize_t t, int features
) noexcept nogil:
    cdef Py_ssize_t m = command_count(arm, features), d = job.values.tip_force.width
    copy(arm.command, tiles.commands + t * m, m)
    if features & TIP_FORCE and job.values.tip_force.data:
        copy(<vec*>&arm.force, tiles.tip_force + t * d, d)


cdef inline void _blank_divergence(const Signals* s, Block block, Py_ssize_t steps) noexcept nogil:
    # Makes a rollout all NaN from its first bad sample on. A joint that has gone NaN stays so.
    cdef const View* outputs[3]
    cdef const View* out
    cdef Py_ssize_t row, t, j, k
    cdef real total
    outputs[0], outputs[1], outputs[2] = &s.positions, &s.velocities, &s.activations
    for row in range(block.first, block.first + block.count):
        for t in range(steps, -1, -1):
            total = 0
            for j in range(s.positions.width):
                total += _sample(&s.positions, row, t)[j]
            if isfinite(total):
                break
            for k in range(3):
                out = outputs[k]
                for j in range(out.width if out.data else 0):
                    _sample(out, row, t)[j] = NAN


cdef inline real* _sample(const View* view, Py_ssize_t row, Py_ssize_t t) noexcept nogil:
    return <real*>(view.data + row * view.strides[0] + t * view.strides[1])


cdef inline Py_ssize_t _finish(
    Arm* arm, const Job* job, Lanes* lanes, vec* scratch
) noexcept nogil:
    # Writes the state at the end. Returns how many rollouts diverged, and are all NaN there.
    cdef const Signals* s = &job.values
    cdef vec total = splat(0)
    cdef Py_ssize_t j, n = joint_count(arm), diverged = 0
    for j in range(n):
        total += magnitude(arm.stage[0].q[j])
    total = if_less(total, splat(INFINITY), splat(0), splat(1))
    if any_less(splat(0), total):
        for j in range(lanes.block.count):
            diverged += (<real*>&total)[j] > 0
        for j in range(n):
            arm.stage[0].q[j] = if_less(splat(0), total, splat(NAN), arm.stage[0].q[j])
        for j in range(n + s.a.width):
            arm.stage[0].v[j] = if_less(splat(0), total, splat(NAN), arm.stage[0].v[j])
        if s.positions.data:
            _blank_divergence(s, lanes.block, job.steps)
    if s.tip.data:
        observe(arm, s, lanes.block, scratch)
    if s.memory.data:
        memorise(&lanes.controller, job, s, lanes.block, True)
    if s.counter.data:
        write_counter(&lanes.controller, job, lanes.block)
    return diverged


cdef inline int _roll_tile(
    Workspace* w, const Job* job, Arm* arms, Lanes* lanes, int count, Py_ssize_t start,
    Py_ssize_t length, Py_ssize_t substeps, int features, bint controlled,
) except -1 nogil:
    cdef Py_ssize_t t, index, n = joint_count(arms), m = command_count(arms, features)
    cdef Py_ssize_t following = lanes[0].block.first + count * WIDTH
    cdef Tiles* tiles
    cdef Controller* c
    cdef Arm* arm
    cdef int i
    for t in range(length):
        for i in range(count):
            arm, tiles = &arms[i], &lanes[i].values
            read_inputs(arm, job, tiles, t, features)
            if controlled:
                c = &lanes[i].controller
                if job.values.gains.data:
                    read_gains(arm, c, &job.values, lanes[i].block, start + t)
                    add_gains(arm.command, c, &job.values)
                if job.values.kp.data:
                    add_feedback(arm, c, job, lanes[i].reference + t * n, start + t, features)
                if job.noisy:
                    scale_by_noise(arm, c, arm.command, start + t, features)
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
    cdef bint controlled = job.values.kp.data or job.values.gains.data or job.noisy
    if Arm is TwoLink:
        if substeps == 1 and not controlled:
            if features == 0 and count == 1:
                return _roll_tile(w, job, arms, lanes, 1, start, length, 1, 0, False)
            if features == 0 and count == VECTORS:
                return _roll_tile(w, job, arms, lanes, VECTORS, start, length, 1, 0, False)
            if features == 0:
                return _roll_tile(w, job, arms, lanes, count, start, length, 1, 0, False)
            if features == FIELD:
                return _roll_tile(w, job, arms, lanes, count, start, length, 1, FIELD, False)
            if features == TIP_FORCE:
                return _roll_tile(w, job, arms, lanes, count, start, length, 1, TIP_FORCE, False)
            if features == uneven:
                return _roll_tile(w, job, arms, lanes, count, start, length, 1, uneven, False)
        if features == 0:
            return _roll_tile(w, job, arms, lanes, count, start, length, substeps, 0, controlled)
        if features | STOPS == MUSCLES | STOPS:
            features = MUSCLES | (features & STOPS)
            return _roll_tile(
                w, job, arms, lanes, count, start, length, substeps, features, controlled
            )
    return _roll_tile(w, job, arms, lanes, count, start, length, substeps, features, controlled)


cdef inline Py_ssize_t roll(Workspace* w, const Job* job, Arm* arms) except -1 nogil:
    # Returns how many rollouts diverged.
    cdef const Signals* s = &job.values
    cdef Lanes lanes[VECTORS]
    cdef Py_ssize_t n = w.layout.joints, first = job.first, diverged = 0, substeps = 1
    cdef Py_ssize_t tile, start, length
    cdef int i, most = VECTORS if Arm is TwoLink else 1
    cdef int count = min((job.last - first + WIDTH - 1) // WIDTH, most)
    cdef Block block
    cdef Arm* arm
    cdef vec* scratch = NULL
    for _ in range(2):
        arms = claim_arms(w, arms, count, False)
        for i in range(count):
            claim_lanes(w, job, &lanes[i])
        scratch = claim(w, 2 * s.tip.width)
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
            start_controller(&lanes[i].controller, job, block)
            gather(arm.stage[0].q, &s.q0, block, 0, 1)
            gather(arm.stage[0].v, &s.v0, block, 0, 1)
            gather(arm.stage[0].v + n, &s.a0, block, 0, 1)
            scatter(arm.stage[0].q, &s.positions, block, 0, 1)
            scatter(arm.stage[0].v, &s.velocities, block, 0, 1)
            scatter(arm.stage[0].v + n, &s.activations, block, 0, 1)
            if s.kp.data:
                recall(&lanes[i].controller, job, s, block, False)
                hold_start(&lanes[i].controller, arm.stage[0].q, n)

        for tile in range((job.steps + TILE - 1) // TILE):
            start = tile * TILE
            length = min(<Py_ssize_t>TILE, job.steps - start)
            for i in range(count):
                block = lanes[i].block
                gather(lanes[i].values.commands, &s.commands, block, start, length)
                if s.tip_force.data:
                    gather(lanes[i].values.tip_force, &s.tip_force, block, start, length)
                if s.kp.data and s.reference.data:
                    gather(lanes[i].reference, &s.reference, block, start, length + 1)
                if tile % 2 == 0:
                    refresh_turns(&arms[i], w.layout.features)
            _roll_any_tile(w, job, arms, lanes, count, start, length, substeps)
            for i in range(count):
                block = lanes[i].block
                scatter(lanes[i].values.commands, &s.applied, block, start, length)
                scatter(lanes[i].values.positions, &s.positions, block, start + 1, length)
                scatter(lanes[i].values.velocities, &s.velocities, block, start + 1, length)
                scatter(lanes[i].values.activations, &s.activations, block, start + 1, length)

        for i in range(count):
            diverged += _finish(&arms[i], job, &lanes[i], scratch)
        first += count * WIDTH
    return diverged
