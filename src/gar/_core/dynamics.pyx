"""Batched rollouts, their gradients, and functions of one state.

Arrays are passed by name. They broadcast and may have any strides, so a shared input costs no
copy. Outputs are contiguous. A call does some of the rollouts, without the GIL.
"""

cimport cython
from cpython.buffer cimport (
    PyBUF_C_CONTIGUOUS, PyBUF_STRIDES, PyBuffer_Release, PyObject_GetBuffer,
)
from libc.math cimport floor
from libc.stdint cimport uint64_t
from libc.string cimport memset

from gar._core cimport pointwise, rollouts
from gar._core.chain cimport Chain, ChainParameters
from gar._core.integrator cimport substep_count
from gar._core.lanes cimport real
from gar._core.layout cimport (
    ANY_TWIST, CARRIES_MASS, FIELD, FRICTION, MAX_JOINTS, MIMIC, MUSCLE_COUNT, MUSCLES, OFFSET_X,
    QUARTER_TWIST, SLIDES, TIP_FORCE, UNEVEN_FIELD, Layout,
)
from gar._core.pointwise cimport Query
from gar._core.rollouts cimport Job, Signals
from gar._core.simd cimport vec
from gar._core.tiles cimport View, view_of
from gar._core.two_link cimport TwoLink, TwoLinkParameters
from gar._core.workspace cimport Workspace, release

import numpy as np

cdef object empty = np.empty, ndarray = np.ndarray
cdef object REAL = np.dtype(np.float32 if sizeof(real) == 4 else np.float64)
cdef dict QUANTITIES = {
    "tip": pointwise.TIP,
    "jacobian": pointwise.JACOBIAN,
    "pose": pointwise.POSE,
    "skeleton": pointwise.SKELETON,
    "acceleration": pointwise.ACCELERATION,
    "torque": pointwise.TORQUE,
    "mass_matrix": pointwise.MASS_MATRIX,
    "tension": pointwise.TENSION,
    "decay_rate": pointwise.DECAY_RATE,
    "step_jacobian": pointwise.STEP_JACOBIAN,
}


cdef View _view(array, Py_ssize_t rows, Py_ssize_t steps, Py_ssize_t width) except *:
    return view_of(array, rows, steps, width)


cdef int _ready_view(array, View* view, Py_ssize_t* shape, bint timed) except -1:
    # The rank of an aligned array of this precision, whose (rows, steps, width) go in `shape`.
    # Anything else has rank 0.
    cdef Py_buffer buffer
    cdef int axis, place, rank
    shape[0] = shape[1] = shape[2] = 1
    if type(array) is not ndarray or array.dtype is not REAL:
        return 0
    PyObject_GetBuffer(array, &buffer, PyBUF_STRIDES)
    cdef size_t addresses = <size_t>buffer.buf
    rank = buffer.ndim if buffer.ndim <= 2 + timed else 0
    for axis in range(rank):
        place = 3 - rank + axis
        if place == 1 and not timed:
            place = 0
        shape[place], view.strides[place] = buffer.shape[axis], buffer.strides[axis]
        addresses |= buffer.strides[axis]
    view.data, view.width = <char*>buffer.buf, shape[2]
    PyBuffer_Release(&buffer)
    return 0 if addresses % sizeof(real) else rank


cdef bint _is_state(array, View* view, int rank, Py_ssize_t rows, Py_ssize_t n) except -1:
    cdef Py_ssize_t shape[3]
    return _ready_view(array, view, shape, False) == rank and shape[0] == rows and shape[2] == n


@cython.final
cdef class Model:
    """An arm of one `kind`: "two-link", "muscles" or "chain".

    Each of its named `parameters` has a leading axis of 1 or `rows`. A chain's `slides` and
    `joint_of` say, for each link, whether it slides and which joint moves it.
    """

    cdef bint is_chain
    cdef Layout layout
    cdef View parameters
    cdef object table
    cdef readonly Py_ssize_t rows
    cdef const vec* origin
    cdef readonly double shortest_step

    def __init__(
        self, str kind, dict parameters, Py_ssize_t rows, int dimensions, slides=(), joint_of=()
    ):
        self.rows = rows
        self.layout.dimensions = dimensions
        self.is_chain = kind == "chain"
        if self.is_chain:
            self._pack_chain(parameters, slides, joint_of)
        elif kind in ("two-link", "muscles"):
            self._pack_two_link(parameters, kind == "muscles")
        else:
            raise ValueError(f"unknown kind of model: {kind!r}")
        self.parameters = _view(self.table, rows, 0, self.table.shape[1])
        self.shortest_step = self.table[:, 0].min()

    cdef _begin(self, const void* origin, const void* end):
        self.origin = <const vec*>origin
        self.table = np.zeros((self.rows, <const vec*>end - self.origin), REAL)

    cdef _put(self, const void* field, value, size_t spacing=0):
        # Fills a field of the parameters or, given their `spacing`, that field of every element.
        cdef Py_ssize_t start = <const vec*>field - self.origin, gap = spacing // sizeof(vec), i
        if not gap:
            value = value.reshape(len(value), -1)
            self.table[:, start : start + value.shape[1]] = value
            return
        value = value.reshape(len(value), value.shape[1], -1)
        for i in range(value.shape[2]):
            self.table[:, start + i : start + i + gap * value.shape[1] : gap] = value[:, :, i]

    cdef _pack_two_link(self, dict given, bint muscles):
        cdef TwoLinkParameters p
        cdef bint field = "field_even" in given
        self.layout.joints = self.layout.links = 2
        self.layout.commands = MUSCLE_COUNT if muscles else 2
        self.layout.features = (MUSCLES if muscles else 0) | (FIELD if field else 0)
        self._begin(&p, <void*>(&p + 1) if muscles else <void*>p.muscles if field else &p.field)
        self._put(&p.longest_step, given["longest_step"])
        self._put(&p.noise, given["noise"])
        self._put(&p.lengths, given["lengths"])
        self._put(&p.inertia, given["inertia"])
        self._put(&p.coupling, given["coupling"])
        self._put(&p.viscosity, given["viscosity"])
        if field:
            self.layout.features |= UNEVEN_FIELD if given["field_cross"].any() else 0
            self._put(&p.field.even, given["field_even"])
            self._put(&p.field.curl, given["field_curl"])
            self._put(&p.field.cross, given["field_cross"])
            self._put(&p.field.own, given["field_own"])
            self._put(&p.field.phase, given["field_phase"])
        if muscles:
            self._put(&p.muscles[0].slack, given["slack"], sizeof(p.muscles[0]))
            self._put(&p.muscles[0].shoulder, given["shoulder"], sizeof(p.muscles[0]))
            self._put(&p.muscles[0].elbow, given["elbow"], sizeof(p.muscles[0]))
            self._put(&p.muscles[0].curve, given["curve"], sizeof(p.muscles[0]))
            self._put(&p.muscles[0].strength, given["strength"], sizeof(p.muscles[0]))

    cdef _pack_chain(self, dict given, slides, joint_of):
        cdef ChainParameters p
        cdef Layout* layout = &self.layout
        cdef int j, axis, links = len(slides)
        if not 0 < links <= MAX_JOINTS or not 0 <= min(joint_of) <= max(joint_of) < links:
            raise ValueError("a chain's links and joints do not match")
        layout.links = links
        layout.joints = layout.commands = max(joint_of) + 1
        layout.features = (
            (FIELD if given["field"].any() or given["weight"].any() else 0)
            | (FRICTION if given["friction"].any() else 0)
            | (MIMIC if layout.joints < links else 0)
        )
        offsets = given["offset"].any(axis=0).tolist()
        quarter = (given["twist"] == (1, 0)).all(axis=(0, 2)).tolist()
        straight = (given["twist"] == (0, 1)).all(axis=(0, 2)).tolist()
        for j in range(links):
            layout.joint_of[j] = joint_of[j]
            layout.shape[j] = (
                (SLIDES if slides[j] else 0)
                | (CARRIES_MASS if True in slides[j:] else 0)
                | (QUARTER_TWIST if quarter[j] else 0 if straight[j] else ANY_TWIST)
            )
            for axis in range(3):
                layout.shape[j] |= OFFSET_X << axis if offsets[j][axis] else 0

        self._begin(&p, p.links + links)
        self._put(&p.longest_step, given["longest_step"])
        self._put(&p.noise, given["noise"])
        self._put(&p.lift, given["lift"])
        self._put(&p.weight, given["weight"])
        self._put(&p.field, given["field"])
        self._put(&p.base, given["base"])
        self._put(&p.tip, given["tip"])
        self._put(p.armature, given["armature"])
        self._put(p.damping, given["damping"])
        self._put(p.friction, given["friction"])
        self._put(&p.links[0].offset, given["offset"], sizeof(p.links[0]))
        self._put(&p.links[0].twist, given["twist"], sizeof(p.links[0]))
        self._put(&p.links[0].body.mass, given["mass"], sizeof(p.links[0]))
        self._put(&p.links[0].body.moment, given["moment"], sizeof(p.links[0]))
        self._put(&p.links[0].body.xx, given["inertia"], sizeof(p.links[0]))
        self._put(&p.links[0].phase, given["phase"], sizeof(p.links[0]))
        self._put(&p.links[0].anchor, given["anchor"], sizeof(p.links[0]))
        self._put(&p.links[0].multiplier, given["multiplier"], sizeof(p.links[0]))

    cdef int _open(
        self, Workspace* w, Py_ssize_t rows, Py_ssize_t first, Py_ssize_t last
    ) except -1:
        if (self.rows != 1 and self.rows != rows) or not 0 <= first <= last <= rows:
            raise ValueError("a kernel was given the wrong number of rollouts")
        w.memory, w.next, w.work = NULL, 0, 0
        w.layout = self.layout
        w.parameters = self.parameters
        return 0

    cpdef double substeps(self, double dt) noexcept:
        """The most RK4 steps that any rollout takes for a command held this long."""
        return substep_count(dt, self.shortest_step)

    cdef int _read_signals(
        self, Signals* s, dict arrays, Py_ssize_t rows, Py_ssize_t steps
    ) except -1:
        cdef Py_ssize_t n = self.layout.joints, m = self.layout.commands
        cdef Py_ssize_t muscles = m if self.layout.features & MUSCLES else 0
        s.q0 = _view(arrays.get("q0"), rows, 0, n)
        s.v0 = _view(arrays.get("v0"), rows, 0, n)
        s.a0 = _view(arrays.get("a0"), rows, 0, muscles)
        s.commands = _view(arrays.get("commands"), rows, steps, m)
        s.tip_force = _view(arrays.get("tip_force"), rows, steps, self.layout.dimensions)
        s.positions = _view(arrays.get("positions"), rows, steps + 1, n)
        s.velocities = _view(arrays.get("velocities"), rows, steps + 1, n)
        s.activations = _view(arrays.get("activations"), rows, steps + 1, muscles)
        return 0

    cdef int _read_job(
        self, Workspace* w, Job* job, call, Py_ssize_t first, Py_ssize_t last
    ) except -1:
        cdef dict arrays
        cdef Py_ssize_t rows, gains, n = self.layout.joints
        cdef Py_buffer seeds
        cdef double delay
        rows, job.steps, job.dt, arrays, feedback = call
        job.first, job.last = first, last
        self._open(w, rows, first, last)
        self._read_signals(&job.values, arrays, rows, job.steps)
        if job.values.tip_force.data:
            w.layout.features |= TIP_FORCE
        job.applied = _view(arrays.get("applied"), rows, job.steps, self.layout.commands)
        job.seeds = NULL
        if "seeds" in arrays:
            PyObject_GetBuffer(arrays["seeds"], &seeds, PyBUF_C_CONTIGUOUS)
            job.seeds = <const uint64_t*>seeds.buf if seeds.len == 8 * rows else NULL
            PyBuffer_Release(&seeds)
            if not job.seeds:
                raise ValueError("a kernel was given the wrong number of seeds")
        job.feedback.kp.data, job.feedback.kp.width, job.feedback.delay = NULL, 0, 0
        if feedback is not None:
            job.reference = job.values.q0  # at every step, unless another is given
            if "reference" in arrays:
                job.reference = _view(arrays["reference"], rows, job.steps + 1, n)
            gains = n if feedback.kp.shape[1] == n else n * n
            job.feedback.kp = _view(feedback.kp, rows, 0, gains)
            job.feedback.kd = _view(feedback.kd, rows, 0, gains)
            job.feedback.lower = _view(feedback.lower, rows, 0, n)
            job.feedback.upper = _view(feedback.upper, rows, 0, n)
            job.feedback.added_inertia = _view(feedback.added_inertia, rows, 0, n)
            delay = min(<double>feedback.delay, <double>job.steps)
            job.feedback.delay = <Py_ssize_t>delay
            job.feedback.lag = delay - floor(delay)
        return 0

    def rollout(self, call, Py_ssize_t first, Py_ssize_t last):
        """Fill the outputs of rollouts `first` to `last`. Returns how many diverged."""
        cdef Workspace w
        cdef Job job
        self._read_job(&w, &job, call, first, last)
        return self._roll(&w, &job)

    cdef Py_ssize_t _roll(self, Workspace* w, const Job* job) except -1:
        try:
            with nogil:
                if self.is_chain:
                    return rollouts.roll(w, job, <Chain*>NULL)
                return rollouts.roll(w, job, <TwoLink*>NULL)
        finally:
            release(w)

    def small_rollout(self, q0, commands, double dt, v0, bint velocities, Py_ssize_t most_steps):
        """A whole rollout of ready arrays, where checking them in Python would cost as much.

        Returns None for anything else, such as a call of over `most_steps` in all, and if any
        rollout diverges. The model must have no feedback or noise, and only one row.
        """
        cdef Workspace w
        cdef Job job
        cdef Signals* s = &job.values
        cdef Py_ssize_t shape[3]
        cdef Py_ssize_t n = self.layout.joints
        memset(&job, 0, sizeof(job))
        cdef int rank = _ready_view(commands, &s.commands, shape, True)
        job.last, job.steps, job.dt = shape[0], shape[1], dt
        if rank < 2 or shape[2] != n or not 0 < job.last * job.steps <= most_steps:
            return None
        if not 1e-30 < dt <= self.shortest_step:
            return None
        s.v0.width = n
        if not _is_state(q0, &s.q0, rank - 1, job.last, n):
            return None
        if v0 is not None and not _is_state(v0, &s.v0, rank - 1, job.last, n):
            return None
        cdef tuple size = (job.last, job.steps + 1, n)
        size = size[3 - rank :]
        positions, speeds = empty(size, REAL), empty(size, REAL) if velocities else None
        s.positions = _view(positions, job.last, job.steps + 1, n)
        s.velocities = _view(speeds, job.last, job.steps + 1, n)
        self._open(&w, job.last, 0, job.last)
        if self._roll(&w, &job):
            return None
        return (positions, speeds) if velocities else positions

    def pull(self, call, dict cotangents, Py_ssize_t first, Py_ssize_t last):
        """From the cotangents of a recorded rollout's outputs, fill those of its inputs."""
        cdef Workspace w
        cdef Job job
        self._read_job(&w, &job, call, first, last)
        self._read_signals(&job.cotangents, cotangents, call.rows, job.steps)
        cdef Py_ssize_t most = <Py_ssize_t>self.substeps(job.dt)
        try:
            with nogil:
                if self.is_chain:
                    rollouts.pull(&w, &job, <Chain*>NULL, most)
                else:
                    rollouts.pull(&w, &job, <TwoLink*>NULL, most)
        finally:
            release(&w)

    def evaluate(
        self, str quantity, dict arrays, out, double dt, Py_ssize_t first, Py_ssize_t last
    ):
        """Fill (rollout, sample, value) `out` with a quantity of the states in `arrays`."""
        cdef Workspace w
        cdef Query query
        cdef Py_ssize_t rows, n = self.layout.joints, m = self.layout.commands
        cdef Py_ssize_t muscles = m if self.layout.features & MUSCLES else 0
        rows, query.samples, width = out.shape
        self._open(&w, rows, first, last)
        query.quantity, query.dt, query.first, query.last = QUANTITIES[quantity], dt, first, last
        query.most_substeps = <Py_ssize_t>self.substeps(dt)
        query.q = _view(arrays["q"], rows, query.samples, n)
        query.v = _view(arrays.get("v"), rows, query.samples, n)
        query.activations = _view(arrays.get("activations"), rows, query.samples, muscles)
        query.given = _view(arrays.get("given"), rows, query.samples, m)
        query.out = _view(out, rows, query.samples, width)
        try:
            with nogil:
                if self.is_chain:
                    pointwise.evaluate(&w, &query, <Chain*>NULL)
                else:
                    pointwise.evaluate(&w, &query, <TwoLink*>NULL)
        finally:
            release(&w)
