# Functions of one state, over (rollout, sample, value) arrays.

from libc.math cimport sqrt

from gar._core.chain cimport (
    Chain, Frame, aim_at, chain_mass, parent_of, place_links, stage_by_link, tip_frame, tip_point,
)
from gar._core.integrator cimport (
    Arm, State, accelerate, actuate, command_count, divide_interval, joint_count, mass_and_bias,
    rate_count, refresh_turns,
)
from gar._core.lanes cimport real
from gar._core.layout cimport FRICTION, MAX_JOINTS, MUSCLE_COUNT, STOPS
from gar._core.muscles cimport Fibre, contract
from gar._core.pullbacks cimport pull_interval, state_size
from gar._core.regressor cimport fill_regressor
from gar._core.series cimport Turn, turn_of
from gar._core.simd cimport (
    WIDTH, clear, copy, fma, if_less, lanes_of, larger, magnitude, sign, splat, vec,
)
from gar._core.tiles cimport TILE, Block, View, gather, scatter
from gar._core.triangle cimport add_product, entry, expand
from gar._core.two_link cimport TwoLink
from gar._core.vectors cimport Axes, Vector, add_scaled, combine
from gar._core.workspace cimport (
    Workspace, allocate, claim, claim_arms, count_work, load_parameters,
)

cdef enum Quantity:
    TIP
    JACOBIAN
    POSE
    SKELETON
    ACCELERATION
    TORQUE
    MASS_MATRIX
    TENSION
    DECAY_RATE
    STEP_JACOBIAN
    REGRESSOR

cdef enum:
    POWER_ITERATIONS = 12


cdef struct Query:
    Quantity quantity
    Py_ssize_t first
    Py_ssize_t last
    Py_ssize_t samples
    double dt
    Py_ssize_t most_substeps
    View q
    View v
    View activations
    View given  # commands, or accelerations
    View frames  # for the regressor, each link's own frame in the kernel's
    View out


cdef inline void _locate_two_link(
    const TwoLink* arm, const vec* q, Quantity quantity, vec* out
) noexcept nogil:
    cdef Turn upper = turn_of(q[0]), lower = turn_of(q[0] + q[1])
    cdef vec x = arm.p.lengths.lower * lower.cos, y = arm.p.lengths.lower * lower.sin
    cdef vec elbow_x = arm.p.lengths.upper * upper.cos, elbow_y = arm.p.lengths.upper * upper.sin
    if quantity == JACOBIAN:
        out[0] = -(elbow_y + y)
        out[1] = -y
        out[2] = elbow_x + x
        out[3] = x
        return
    if quantity == SKELETON:
        clear(out, 2)
        out[2] = elbow_x
        out[3] = elbow_y
        out += 4
    out[0] = elbow_x + x
    out[1] = elbow_y + y


cdef inline void _quaternion(Axes r, vec* out) noexcept nogil:
    # (x, y, z, w), with w >= 0. Each row of 4 q q' is a multiple of q; the largest rounds least.
    cdef vec table[10]
    cdef vec one = splat(1), best, size = one
    cdef Py_ssize_t i, j
    table[0] = one + r.x.x - r.y.y - r.z.z
    table[1] = r.x.y + r.y.x
    table[2] = one - r.x.x + r.y.y - r.z.z
    table[3] = r.x.z + r.z.x
    table[4] = r.y.z + r.z.y
    table[5] = one - r.x.x - r.y.y + r.z.z
    table[6] = r.y.z - r.z.y
    table[7] = r.z.x - r.x.z
    table[8] = r.x.y - r.y.x
    table[9] = one + r.x.x + r.y.y + r.z.z
    copy(out, table + 6, 4)
    best = table[9]
    for i in range(3):
        for j in range(4):
            out[j] = if_less(best, entry(table, i, i), entry(table, i, j), out[j])
        best = larger(best, entry(table, i, i))
    for i in range(WIDTH):
        lanes_of(&size)[i] = <real>(0.5 / sqrt(lanes_of(&best)[i]))
    size = if_less(out[3], splat(0), -size, size)
    for j in range(4):
        out[j] *= size


cdef inline void _locate_chain(Chain* chain, Quantity quantity, vec* out) noexcept nogil:
    cdef Py_ssize_t i, j, tip, n = chain.layout.joints, d = chain.layout.dimensions
    cdef const Frame* frame
    cdef const Axes* own
    cdef Vector point
    place_links(chain, stage_by_link(chain, 0), False)
    for j in range(chain.layout.links if quantity == SKELETON else 0):
        frame = &chain.placed[j].frame
        point = add_scaled(frame.origin, chain.p.links[j].anchor, frame.axes.z)
        copy(out, <vec*>&point, d)
        out += d
    for tip in range(1 if quantity == SKELETON else chain.layout.tips):
        j = chain.layout.tip_link[tip]
        if quantity == JACOBIAN:
            aim_at(chain, tip)
            clear(out, d * n)
            while j >= 0:
                for i in range(d):
                    out[i * n + chain.layout.joint_of[j]] += (
                        chain.p.links[j].multiplier * (<vec*>&chain.placed[j].column)[i]
                    )
                j = parent_of(chain, j)
            out += d * n
            continue
        point = tip_point(chain, tip)
        copy(out, <vec*>&point, 3 if quantity == POSE else d)
        if quantity == POSE:
            frame, own = &chain.placed[j].frame, &tip_frame(chain, tip).axes
            _quaternion(Axes(
                combine(frame.axes, own.x), combine(frame.axes, own.y), combine(frame.axes, own.z)
            ), out + 3)
        out += 7 if quantity == POSE else d


cdef inline void _inverse_dynamics(
    Arm* arm, Quantity quantity, vec* mass, vec* out, int features
) noexcept nogil:
    cdef Py_ssize_t i
    cdef vec v, heading
    if quantity == MASS_MATRIX:
        if Arm is Chain:
            chain_mass(arm, 0, mass)
        else:
            mass_and_bias(arm, mass, out, features)
        expand(out, mass, arm.layout)
        return
    mass_and_bias(arm, mass, out, features)
    add_product(out, mass, arm.command, arm.layout)
    if Arm is Chain:
        for i in range(joint_count(arm)):
            v = arm.stage[0].v[i]
            heading = sign(if_less(splat(0), magnitude(v), v, arm.command[i]))
            out[i] = fma(arm.p.links[i].friction, heading, out[i])


cdef inline vec _decay_rate(Arm* arm, int features) noexcept nogil:
    # The spectral radius of the acceleration's derivative in v at rest, by power iteration.
    cdef Py_ssize_t i, j, iteration, n = joint_count(arm)
    cdef vec at_rest[MAX_JOINTS]
    cdef vec* v = arm.stage[0].v
    cdef vec growth = splat(1), size, nudge = splat(1e-4)
    for iteration in range(POWER_ITERATIONS + 1):
        actuate(arm, 0, features)
        accelerate(arm, 0, features)
        if not iteration:
            copy(at_rest, arm.stage[0].a, n)
            for j in range(n):
                v[j] = nudge * splat(1 if j % 2 else -0.7)
            continue
        size = splat(1e-30)
        for j in range(n):
            v[j] = arm.stage[0].a[j] - at_rest[j]
            size = larger(size, magnitude(v[j]))
        for j in range(n):
            v[j] *= nudge / size
        if iteration > POWER_ITERATIONS - 4:
            growth *= size / nudge
    # The mean of the last four, since a field's eigenvalues may be complex.
    for i in range(WIDTH):
        lanes_of(&growth)[i] = <real>sqrt(sqrt(lanes_of(&growth)[i]))
    return growth


cdef struct Scratch:
    vec* mass
    vec* frames
    vec* trail
    vec* command_bars
    State* bars


cdef inline int _step_jacobian(
    Workspace* w, Arm* arm, const Scratch* scratch, Py_ssize_t substeps, double dt, vec* out
) except -1 nogil:
    # [A B], one row from each pullback.
    cdef int features = w.layout.features
    cdef Py_ssize_t i, n = joint_count(arm), rates = rate_count(arm, features)
    cdef Py_ssize_t m = command_count(arm, features)
    cdef State* bars = scratch.bars
    for i in range(n + rates):
        clear(bars[i].q, n)
        clear(bars[i].v, rates)
        (&bars[i].q[i] if i < n else &bars[i].v[i - n])[0] = splat(1)
    pull_interval(
        w, arm, bars, scratch.command_bars, n + rates, scratch.trail, substeps, dt, features
    )
    for i in range(n + rates):
        copy(out, bars[i].q, n)
        copy(out + n, bars[i].v, rates)
        copy(out + n + rates, scratch.command_bars + i * m, m)
        out += n + rates + m
    return 0


cdef inline int _answer(
    Workspace* w, const Query* query, Arm* arm, const Scratch* scratch, Py_ssize_t substeps,
    vec* out,
) except -1 nogil:
    cdef int features = w.layout.features
    cdef Quantity quantity = query.quantity
    cdef Fibre fibres[MUSCLE_COUNT]
    cdef Py_ssize_t i
    if quantity == STEP_JACOBIAN:
        return _step_jacobian(w, arm, scratch, substeps, query.dt, out)
    refresh_turns(arm, features)
    if quantity == ACCELERATION:
        arm.pace = splat(1e15)  # a step so short that friction holds only joints at rest
        actuate(arm, 0, features)
        accelerate(arm, 0, features)
        copy(out, arm.stage[0].a, joint_count(arm))
    elif quantity == TORQUE or quantity == MASS_MATRIX:
        _inverse_dynamics(arm, quantity, scratch.mass, out, features)
    elif quantity == DECAY_RATE:
        out[0] = _decay_rate(arm, features)
    elif Arm is Chain:
        if quantity == REGRESSOR:
            fill_regressor(arm, <Frame*>scratch.frames, out)
        else:
            _locate_chain(arm, quantity, out)
    else:
        contract(fibres, arm.p.muscles, arm.stage[0].q, arm.stage[0].v, arm.stage[0].v + 2)
        for i in range(MUSCLE_COUNT):
            out[i] = fibres[i].tension
    return 0


cdef inline int evaluate(Workspace* w, const Query* query, Arm* arm) except -1 nogil:
    cdef Py_ssize_t n = w.layout.joints, m = query.given.width, size = state_size(w)
    cdef Py_ssize_t muscles = query.activations.width, width = query.out.width
    cdef Py_ssize_t tile = min(query.samples, TILE if width < 4 * TILE else 1)
    cdef Py_ssize_t first = query.first, substeps = 1, start, length, t
    cdef bint linearising = query.quantity == STEP_JACOBIAN, moving = query.quantity > SKELETON
    cdef vec *q = NULL
    cdef vec *v = NULL
    cdef vec *activations = NULL
    cdef vec *given = NULL
    cdef vec *out = NULL
    cdef Scratch scratch = Scratch(NULL, NULL, NULL, NULL, NULL)
    cdef Block block
    if query.quantity == DECAY_RATE:
        w.layout.features &= ~(FRICTION | STOPS)
    for _ in range(2):
        arm = claim_arms(w, arm, 1, linearising)
        q, v, activations = claim(w, tile * n), claim(w, tile * n), claim(w, tile * muscles)
        given, out = claim(w, tile * m), claim(w, tile * width)
        scratch.mass = claim(w, w.layout.by_joint.row[n])
        scratch.frames = claim(w, query.frames.width)
        if linearising:
            scratch.trail = claim(w, query.most_substeps * size)
            scratch.command_bars = claim(w, size * m)
            scratch.bars = <State*>claim(w, size * sizeof(State) // sizeof(vec))
        if not w.memory:
            allocate(w)

    clear(arm.stage[0].v, n)
    while first < query.last:
        block = Block(first, min(<Py_ssize_t>WIDTH, query.last - first))
        if first == query.first or w.parameters.strides[0]:
            load_parameters(w, arm, block)
            gather(scratch.frames, &query.frames, block, 0, 1)
            if linearising:
                substeps = divide_interval(arm, query.dt)
        start = 0
        while start < query.samples:
            length = min(tile, query.samples - start)
            gather(q, &query.q, block, start, length)
            if moving:
                gather(v, &query.v, block, start, length)
                gather(activations, &query.activations, block, start, length)
                gather(given, &query.given, block, start, length)
            for t in range(length):
                if Arm is TwoLink and not moving:
                    _locate_two_link(arm, q + 2 * t, query.quantity, out + t * width)
                    continue
                copy(arm.stage[0].q, q + t * n, n)
                if moving:
                    copy(arm.stage[0].v, v + t * n, n)
                    copy(arm.stage[0].v + n, activations + t * muscles, muscles)
                    copy(arm.command, given + t * m, m)
                _answer(w, query, arm, &scratch, substeps, out + t * width)
            scatter(out, &query.out, block, start, length)
            count_work(w, length)
            start += length
        first += WIDTH
    return 0
