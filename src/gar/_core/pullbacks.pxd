# The pullbacks of a batch of rollouts. Each step is taken again from the state that was recorded.

from gar._core.chain cimport ChainParameters
from gar._core.control cimport (
    Controller, memorise, pull_feedback, pull_gains, read_gains, recall, scale_by_noise,
    start_controller,
)
from gar._core.integrator cimport (
    Arm, State, begin_substep, command_count, divide_interval, joint_count, pull_step, rate_count,
    refresh_turns, step, substep_count,
)
from gar._core.job cimport Job, Signals
from gar._core.layout cimport MUSCLES
from gar._core.observation cimport pull_observation
from gar._core.rollouts cimport Lanes, Tiles, claim_lanes, claim_tiles, read_inputs
from gar._core.simd cimport WIDTH, clear, copy, if_less, splat, vec
from gar._core.tiles cimport TILE, Block, View, gather, scatter
from gar._core.two_link cimport TwoLink, TwoLinkParameters
from gar._core.vectors cimport zero
from gar._core.workspace cimport (
    Workspace, allocate, claim, claim_arms, count_work, load_parameters,
)


cdef inline Py_ssize_t state_size(const Workspace* w) noexcept nogil:
    return 2 * w.layout.joints + w.layout.muscles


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


cdef struct Pull:
    # What one vector needs beside its arm and its lanes.
    const Signals* cotangents
    Tiles tiles
    vec* trail
    vec* scratch
    Py_ssize_t substeps


cdef inline void _pull_control(
    Arm* arm, const Job* job, const Signals* c, Lanes* lanes, vec* command_bar, State* bar,
    Py_ssize_t start, Py_ssize_t t, int features,
) noexcept nogil:
    cdef const Signals* s = &job.values
    cdef Controller* controller = &lanes.controller
    cdef Py_ssize_t j, n = joint_count(arm)
    cdef vec* ahead_bar = lanes.reference + (t + 1) * n
    if job.noisy:
        scale_by_noise(arm, controller, command_bar, start + t, features)
    if s.kp.data:
        pull_feedback(controller, job, command_bar, start + t, n, bar, ahead_bar)
        for j in range(0 if s.reference.data else n):
            controller.memory[j] += ahead_bar[j]
    if s.gains.data:
        read_gains(arm, controller, s, lanes.block, start + t)
        pull_gains(command_bar, controller, s, bar)
        scatter(controller.gains, &c.gains, lanes.block, start + t, 1)
        scatter(controller.nominal, &c.nominal, lanes.block, start + t, 1)


cdef inline void _pull_memory(
    const Job* job, const Signals* c, Lanes* lanes, State* bar
) noexcept nogil:
    # Without a reference, the controller holds the posture from which its first step began.
    cdef Controller* controller = &lanes.controller
    cdef Py_ssize_t j
    cdef vec held_bar
    scatter(lanes.reference, &c.reference, lanes.block, 0, 1)
    for j in range(c.q0.width):
        held_bar = controller.memory[j]
        if not job.values.reference.data:
            held_bar += lanes.reference[j]
        bar.q[j] += if_less(splat(0), controller.begun, splat(0), held_bar)
        controller.memory[j] = if_less(splat(0), controller.begun, held_bar, splat(0))
    memorise(controller, job, c, lanes.block, False)


cdef inline int _pull_tile(
    Workspace* w, const Job* job, const Pull* pull, Arm* arm, Lanes* lanes, State* bar,
    Py_ssize_t start, Py_ssize_t length, int features,
) except -1 nogil:
    cdef const Signals* c = pull.cotangents
    cdef const Tiles* values = &lanes.values
    cdef Py_ssize_t t, n = joint_count(arm), m = command_count(arm, features), d = c.tip_force.width
    cdef vec* command_bar
    for t in range(length - 1, -1, -1):
        read_inputs(arm, job, values, t, features)
        copy(arm.stage[0].q, values.positions + t * n, n)
        copy(arm.stage[0].v, values.velocities + t * n, n)
        if features & MUSCLES:
            copy(arm.stage[0].v + n, values.activations + t * m, m)
        command_bar = pull.tiles.commands + t * m
        pull_interval(w, arm, bar, command_bar, 1, pull.trail, pull.substeps, job.dt, features)
        _pull_control(arm, job, c, lanes, command_bar, bar, start, t, features)
        if c.tip_force.data:
            copy(pull.tiles.tip_force + t * d, <vec*>&arm.force_bar, d)
        _add_row(bar.q, pull.tiles.positions, &c.positions, t)
        _add_row(bar.v, pull.tiles.velocities, &c.velocities, t)
        _add_row(bar.v + n, pull.tiles.activations, &c.activations, t)
    return 0


cdef inline int _pull_block(
    Workspace* w, const Job* job, const Pull* pull, Arm* arm, Lanes* lanes
) except -1 nogil:
    cdef const Signals* s = &job.values
    cdef const Signals* c = pull.cotangents
    cdef Py_ssize_t tile, start, length, n = joint_count(arm)
    cdef Block block = lanes.block
    cdef State bar
    if s.q.data:
        pull_observation(arm, s, c, block, &bar, pull.scratch)
    else:
        gather(bar.q, &c.positions, block, job.steps, 1)
        gather(bar.v, &c.velocities, block, job.steps, 1)
        gather(bar.v + n, &c.activations, block, job.steps, 1)
    if s.kp.data:
        recall(&lanes.controller, job, c, block, True)
        clear(lanes.reference, n)
    for tile in range((job.steps + TILE - 1) // TILE - 1, -1, -1):
        start = tile * TILE
        length = min(<Py_ssize_t>TILE, job.steps - start)
        if s.positions.data:
            _gather_outputs(&lanes.values, s, block, start, length)
            _gather_outputs(&pull.tiles, c, block, start, length)
        else:  # one step, whose record is its start
            gather(lanes.values.positions, &s.q0, block, 0, 1)
            gather(lanes.values.velocities, &s.v0, block, 0, 1)
            gather(lanes.values.activations, &s.a0, block, 0, 1)
        gather(
            lanes.values.commands, &s.applied if s.applied.data else &s.commands, block, start,
            length,
        )
        if s.tip_force.data:
            gather(lanes.values.tip_force, &s.tip_force, block, start, length)
        if s.kp.data:  # the later tile's first row is this one's last
            copy(lanes.reference + length * n, lanes.reference, n)
        if Arm is TwoLink and not w.layout.features:
            _pull_tile(w, job, pull, arm, lanes, &bar, start, length, 0)
        else:
            _pull_tile(w, job, pull, arm, lanes, &bar, start, length, w.layout.features)
        scatter(pull.tiles.commands, &c.commands, block, start, length)
        scatter(pull.tiles.tip_force, &c.tip_force, block, start, length)
        scatter(lanes.reference + n, &c.reference, block, start + 1, length)
    if s.kp.data:
        _pull_memory(job, c, lanes, &bar)
    scatter(bar.q, &c.q0, block, 0, 1)
    scatter(bar.v, &c.v0, block, 0, 1)
    scatter(bar.v + n, &c.a0, block, 0, 1)
    return 0


cdef inline int pull(Workspace* w, const Job* job, const Signals* c, Arm* arm) except -1 nogil:
    # From the cotangents of the outputs in `c`, fills those of the inputs.
    cdef Lanes lanes
    cdef Pull shared
    cdef vec* parameters_bar = NULL
    cdef Py_ssize_t first = job.first, wanted = c.parameters.width if c.parameters.data else 0
    cdef Py_ssize_t most = <Py_ssize_t>substep_count(job.dt, w.layout.shortest_step)
    shared.cotangents, shared.substeps = c, 1
    for _ in range(2):
        arm = claim_arms(w, arm, 1, True)
        claim_lanes(w, job, &lanes)
        shared.tiles = claim_tiles(w, c)
        shared.trail, shared.scratch = claim(w, most * state_size(w)), claim(w, 2 * c.tip.width)
        parameters_bar = claim(w, wanted)
        if not w.memory:
            allocate(w)
    if wanted:
        if Arm is TwoLink:
            arm.p_bar = <TwoLinkParameters*>parameters_bar
        else:
            arm.p_bar = <ChainParameters*>parameters_bar
    while first < job.last:
        lanes.block = Block(first, min(<Py_ssize_t>WIDTH, job.last - first))
        if first == job.first or w.parameters.strides[0]:
            load_parameters(w, arm, lanes.block)
            shared.substeps = divide_interval(arm, job.dt)
        start_controller(&lanes.controller, job, lanes.block)
        clear(parameters_bar, wanted)
        _pull_block(w, job, &shared, arm, &lanes)
        scatter(parameters_bar, &c.parameters, lanes.block, 0, 1)
        first += WIDTH
    return 0
