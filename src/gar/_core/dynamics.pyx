"""Batched rollouts and dynamics: moves users' arrays into lanes and back.

Callers have checked every shape. Inputs may have any strides, so a broadcast input costs no copy.
"""

cimport cython
from cpython.exc cimport PyErr_CheckSignals
from cpython.mem cimport PyMem_RawFree, PyMem_RawMalloc
from libc.math cimport NAN, isfinite
from libc.string cimport memcpy

from gar._core.chain cimport Chain, ChainConstants, Link, chain_tip
from gar._core.integrator cimport (
    Model, accelerate, inverse_dynamics, joint_count, load_payload, refresh_sincos, step,
)
from gar._core.lanes cimport LANES, WIDTH, Joint, real
from gar._core.two_link cimport TwoLink, TwoLinkConstants, two_link_tip
from gar._core.vectors cimport Vectors

cdef extern from *:
    void prefetch "__builtin_prefetch"(const void*, int, int) noexcept nogil

cdef enum:
    TILE = 20  # steps moved in or out of lanes at a time
    CACHE_LINE = 64


cdef struct Workspace:
    Joint* joints
    real* tile
    TwoLink* arm  # one of these two is null
    Chain* chain


@cython.final
cdef class _Scratch:
    """One call's aligned workspace, holding the model that `constants` describes."""

    cdef void* memory
    cdef Workspace work

    def __dealloc__(self):
        PyMem_RawFree(self.memory)


cdef _Scratch _prepare(const real[::1] constants):
    cdef _Scratch scratch = _Scratch.__new__(_Scratch)
    cdef Workspace* work = &scratch.work
    cdef size_t size = constants.shape[0] * sizeof(real)
    cdef bint chain = size != sizeof(TwoLinkConstants)
    cdef size_t n = (size - 9 * sizeof(real)) // sizeof(Link) if chain else 2
    cdef size_t tile = TILE * LANES * n
    scratch.memory = PyMem_RawMalloc(
        CACHE_LINE + n * sizeof(Joint) + tile * sizeof(real)
        + (sizeof(Chain) if chain else sizeof(TwoLink))
    )
    if not scratch.memory:
        raise MemoryError
    work.joints = <Joint*>(<char*>scratch.memory + CACHE_LINE - <size_t>scratch.memory % CACHE_LINE)
    work.tile = <real*>(work.joints + n)
    if chain:
        work.chain = <Chain*>(work.tile + tile)
        work.chain.constants = <const ChainConstants*>&constants[0]
        work.chain.n = n
    else:
        work.arm = <TwoLink*>(work.tile + tile)
        work.arm.constants = <const TwoLinkConstants*>&constants[0]
    return scratch


cdef struct Block:
    Py_ssize_t first
    Py_ssize_t count
    Py_ssize_t lanes


cdef inline Block _block(Model* model, Py_ssize_t first, Py_ssize_t total) noexcept nogil:
    # The two-link arm needs many vectors in flight to hide latency; a chain must fit in cache.
    cdef Py_ssize_t most = (512 if Model is TwoLink else 128) // sizeof(real)
    cdef Py_ssize_t count = min(most, total - first)
    return Block(first, count, (count + WIDTH - 1) & -<Py_ssize_t>WIDTH)


cdef inline real* _cell(real* tile, Py_ssize_t t, Py_ssize_t lane, Py_ssize_t n) noexcept nogil:
    return tile + (t * LANES + lane) * n


cdef inline void _load_state(
    Model* model, Joint* joints, Block block, const real[:] payload, const real[:, :] q,
    const real[:, :] v,
) noexcept nogil:
    # Spare lanes repeat the last rollout's start, so that they too hold ordinary numbers.
    cdef Py_ssize_t i, j, row
    for i in range(block.lanes):
        row = block.first + min(i, block.count - 1)
        load_payload(model, joints, i, payload[row if payload.shape[0] > 1 else 0])
        for j in range(joint_count(model)):
            joints[j].stage[0].q[i] = q[row, j]
            joints[j].stage[0].v[i] = 0 if v is None else v[row, j]


cdef class Feedback:
    """A controller that runs once a step, adding PD terms to the feedforward torque.

    `gains` holds kp, kd and the torque limit of each joint. With `by_inertia`, the PD terms are
    accelerations, which the mass matrix turns into torques, with a fourth row of `gains` added to
    its diagonal. Totals are written to `applied`.
    """

    cdef const real[:, :, :] reference
    cdef const real[:, ::1] gains
    cdef real[:, :, ::1] applied
    cdef bint by_inertia

    def __init__(self, reference, gains, applied, by_inertia):
        self.reference = reference
        self.gains = gains
        self.applied = applied
        self.by_inertia = by_inertia


cdef void _add_feedback(
    Model* model, Joint* joints, const real* feedforward, Block block, Feedback feedback,
    Py_ssize_t t, real dt,
) noexcept nogil:
    cdef Py_ssize_t i, j, row, n = joint_count(model)
    cdef real wanted, speed, total, limit, rate = <real>0.5 / dt
    for j in range(n):
        for i in range(block.lanes):
            row = block.first + min(i, block.count - 1)
            wanted = feedback.reference[row, t, j]
            speed = joints[j].stage[0].v[i]  # the reference is taken to start as the plant does
            if t:
                speed = rate * (
                    feedback.reference[row, t + 1, j] - feedback.reference[row, t - 1, j]
                )
            joints[j].torque[i] = joints[j].stage[0].a[i] = (
                feedback.gains[0, j] * (wanted - joints[j].stage[0].q[i])
                + feedback.gains[1, j] * (speed - joints[j].stage[0].v[i])
            )
    if feedback.by_inertia:
        inverse_dynamics(model, joints, block.lanes, False)
        for j in range(n):
            for i in range(block.lanes):
                joints[j].torque[i] += feedback.gains[3, j] * joints[j].stage[0].a[i]
    for j in range(n):
        limit = feedback.gains[2, j]
        for i in range(block.lanes):
            total = joints[j].torque[i] + feedforward[i * n + j]
            joints[j].torque[i] = limit if total > limit else -limit if total < -limit else total
        if feedback.applied is not None:
            for i in range(block.count):
                feedback.applied[block.first + i, t, j] = joints[j].torque[i]


cdef inline void _gather(
    real* tile, Block block, const real[:, :, :] torques, Py_ssize_t start, Py_ssize_t steps,
    Py_ssize_t n,
) noexcept nogil:
    cdef Py_ssize_t i, t, j, row
    for i in range(block.lanes):
        row = block.first + min(i, block.count - 1)
        if torques.strides[2] == sizeof(real):
            for t in range(steps):
                memcpy(_cell(tile, t, i, n), &torques[row, start + t, 0], n * sizeof(real))
        else:
            for t in range(steps):
                for j in range(n):
                    _cell(tile, t, i, n)[j] = torques[row, start + t, j]


cdef inline void _scatter(
    real* tile, Block block, real[:, :, ::1] out, Py_ssize_t start, Py_ssize_t steps, Py_ssize_t n
) noexcept nogil:
    cdef Py_ssize_t i, t
    cdef real* row
    for i in range(block.count):
        row = &out[block.first + i, start, 0]
        for t in range(steps):
            memcpy(row + t * n, _cell(tile, t, i, n), n * sizeof(real))


cdef inline void _fetch_share(const real* block, Py_ssize_t t, Py_ssize_t values) noexcept nogil:
    # Lanes read too many streams for the hardware to foresee, so each step fetches its share of
    # the next block. A prefetch never faults.
    cdef Py_ssize_t line, size = values * sizeof(real)
    for line in range(size // CACHE_LINE):
        prefetch(<const char*>block + t * size + line * CACHE_LINE, 0, 2)


cdef bint _blank_divergence(
    real[:, :, ::1] positions, real[:, :, ::1] velocities, Py_ssize_t row
) noexcept nogil:
    # A joint that has gone NaN stays so, hence the last sample tells whether any did.
    cdef Py_ssize_t j, t = positions.shape[1], n = positions.shape[2]
    cdef real total
    while t:
        total = 0
        for j in range(n):
            total += positions[row, t - 1, j]
        if isfinite(total):
            break
        t -= 1
        for j in range(n):
            positions[row, t, j] = NAN
            if velocities is not None:
                velocities[row, t, j] = NAN
    return t < positions.shape[1]


cdef inline int _roll_block(
    Model* model, Joint* joints, real* tile, Block block, const real[:, :, :] torques, real dt,
    real[:, :, ::1] positions, real[:, :, ::1] velocities, Feedback feedback,
) except -1 nogil:
    cdef Py_ssize_t substeps = 1
    if Model is Chain:
        substeps = model.substeps
    cdef Py_ssize_t n = joint_count(model), steps = torques.shape[1]
    cdef Py_ssize_t index, start, length, i, j, t, following = block.first + block.count
    for index in range((steps + TILE - 1) // TILE):
        start = index * TILE
        length = min(<Py_ssize_t>TILE, steps - start)
        _gather(tile, block, torques, start, length, n)
        refresh_sincos(model, joints, block.lanes)
        for t in range(length):
            if feedback is None:
                for i in range(block.lanes):
                    for j in range(n):
                        joints[j].torque[i] = _cell(tile, t, i, n)[j]
            else:
                _add_feedback(model, joints, _cell(tile, t, 0, n), block, feedback, start + t, dt)
            if following < torques.shape[0]:
                _fetch_share(&torques[following, 0, 0], start + t, block.lanes * n)
                _fetch_share(&positions[following, 0, 0], start + t, block.lanes * n)
            for _ in range(substeps):
                step(model, joints, dt / substeps, block.lanes)
            for i in range(block.lanes):
                for j in range(n):
                    _cell(tile, t, i, n)[j] = joints[j].stage[0].q[i]
            if velocities is not None:
                for i in range(block.count):
                    for j in range(n):
                        velocities[block.first + i, start + t + 1, j] = joints[j].stage[0].v[i]
        _scatter(tile, block, positions, start + 1, length, n)
        if (index + 1) % (1 + 255 // substeps) == 0:
            with gil:
                PyErr_CheckSignals()
    return 0


cdef Py_ssize_t _roll(
    Model* model, Workspace* work, const real[:] payload, const real[:, :] q0,
    const real[:, :] v0, const real[:, :, :] torques, real dt, real[:, :, ::1] positions,
    real[:, :, ::1] velocities, Feedback feedback,
) except -1 nogil:
    cdef Py_ssize_t i, j, first = 0, diverged = 0
    cdef Joint* joints = work.joints
    cdef Block block
    while first < torques.shape[0]:
        block = _block(model, first, torques.shape[0])
        _load_state(model, joints, block, payload, q0, v0)
        for i in range(block.count):
            for j in range(joint_count(model)):
                positions[first + i, 0, j] = joints[j].stage[0].q[i]
                if velocities is not None:
                    velocities[first + i, 0, j] = joints[j].stage[0].v[i]
        if Model is TwoLink and block.count == 1:
            # With the lane count known, the compiler keeps the whole step in registers.
            block = Block(first, 1, 1)
            _roll_block(
                model, joints, work.tile, block, torques, dt, positions, velocities, feedback
            )
        else:
            _roll_block(
                model, joints, work.tile, block, torques, dt, positions, velocities, feedback
            )
        for i in range(block.count):
            diverged += _blank_divergence(positions, velocities, first + i)
        first += block.count
    return diverged


def rollout(
    const real[::1] constants, const real[:] payload, const real[:, :] q0, const real[:, :] v0,
    const real[:, :, :] torques, real dt, real[:, :, ::1] positions, real[:, :, ::1] velocities,
    Feedback feedback, Py_ssize_t substeps,
):
    """Fill `positions`, and `velocities` if given. Returns how many rollouts diverged.

    A chain takes `substeps` RK4 steps for each torque.
    """
    cdef _Scratch scratch = _prepare(constants)
    cdef Workspace* w = &scratch.work
    cdef Py_ssize_t diverged
    with nogil:
        if w.chain:
            w.chain.substeps = substeps
            diverged = _roll(
                w.chain, w, payload, q0, v0, torques, dt, positions, velocities, feedback
            )
        else:
            diverged = _roll(
                w.arm, w, payload, q0, v0, torques, dt, positions, velocities, feedback
            )
    return diverged


cdef void _evaluate(
    Model* model, Joint* joints, const real[:] payload, const real[:, :] q, const real[:, :] v,
    const real[:, :] given, real[:, ::1] out, bint inverse,
) noexcept nogil:
    cdef Py_ssize_t i, j, row, n = joint_count(model)
    cdef Block block = Block(0, 0, 0)
    while block.first + block.count < q.shape[0]:
        block = _block(model, block.first + block.count, q.shape[0])
        _load_state(model, joints, block, payload, q, v)
        refresh_sincos(model, joints, block.lanes)
        for i in range(block.lanes):
            row = block.first + min(i, block.count - 1)
            for j in range(n):
                joints[j].torque[i] = joints[j].stage[0].a[i] = given[row, j]
        if inverse:
            inverse_dynamics(model, joints, block.lanes, True)
        else:
            accelerate(model, joints, 0, block.lanes)
        for i in range(block.count):
            for j in range(n):
                out[block.first + i, j] = (
                    joints[j].torque[i] if inverse else joints[j].stage[0].a[i]
                )


def evaluate(
    const real[::1] constants, const real[:] payload, const real[:, :] q, const real[:, :] v,
    const real[:, :] given, real[:, ::1] out, bint inverse,
):
    """Fill `out` with the accelerations of given torques or, if `inverse`, the reverse."""
    cdef _Scratch scratch = _prepare(constants)
    cdef Workspace* w = &scratch.work
    with nogil:
        if w.chain:
            _evaluate(w.chain, w.joints, payload, q, v, given, out, inverse)
        else:
            _evaluate(w.arm, w.joints, payload, q, v, given, out, inverse)


cdef void _locate_tips(
    Model* model, Joint* joints, const real[:] payload, const real[:, :] q, const real[:, :] v,
    real[:, ::1] out,
) noexcept nogil:
    cdef Py_ssize_t i
    cdef Block block = Block(0, 0, 0)
    cdef Vectors tip
    while block.first + block.count < q.shape[0]:
        block = _block(model, block.first + block.count, q.shape[0])
        _load_state(model, joints, block, payload, q, v)
        if Model is TwoLink:
            two_link_tip(model, joints, &tip, block.lanes)
        else:
            refresh_sincos(model, joints, block.lanes)
            chain_tip(model, joints, &tip, block.lanes)
        for i in range(block.count):
            out[block.first + i, 0] = tip.x[i]
            out[block.first + i, 1] = tip.y[i]
            if out.shape[1] == 3:
                out[block.first + i, 2] = tip.z[i]


def tip(const real[::1] constants, const real[:] payload, const real[:, :] q, real[:, ::1] out):
    """Fill `out` with the tip's position, in two dimensions or three."""
    cdef _Scratch scratch = _prepare(constants)
    cdef Workspace* w = &scratch.work
    cdef const real[:, :] at_rest = None
    with nogil:
        if w.chain:
            _locate_tips(w.chain, w.joints, payload, q, at_rest, out)
        else:
            _locate_tips(w.arm, w.joints, payload, q, at_rest, out)
