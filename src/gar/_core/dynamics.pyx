"""Batched rollouts and steps, their gradients, and functions of one state.

Arrays are passed by name. They broadcast and may have any strides, so a shared input costs no
copy. Outputs are contiguous. A call does some of the rollouts, without the GIL.

The methods named `small_` take users' arguments as they come, where checking them in Python would
cost as much as the work. They return None for any that are not ready arrays of matching shapes.
"""

cimport cython
cimport numpy as cnp
from cpython.pycapsule cimport PyCapsule_New
from libc.math cimport isfinite
from libc.string cimport memset

from gar._core cimport pointwise, xla
from gar._core.arrays cimport Shape, length_of, look_at, new_output, rank_of, require_view, then
from gar._core.chain cimport Chain, ChainParameters, Frame
from gar._core.integrator cimport substep_count
from gar._core.job cimport (
    MEMORY_HEAD, Job, Signals, delay_in_steps, open_job, point_at, rows_in, size_signals, slot_of,
    start_job,
)
from gar._core.lanes cimport real
from gar._core.layout cimport (
    ANY_TWIST, BRANCH, CARRIES_MASS, CARRIES_TIP, FIELD, FORK, FRICTION, JOINT_SLIDES, MAX_JOINTS,
    MIMIC, MUSCLE_COUNT, MUSCLES, OFFSET_X, QUARTER_TWIST, SLIDES, SPRING, STOPS, SWIVEL, TIP_FORCE,
    TREE, UNEVEN_FIELD, Layout, Sparsity,
)
from gar._core.pointwise cimport Query
from gar._core.programs cimport (
    COTANGENT, MAX_BUFFERS, MISFIT, Buffer, Program, execute, run_program,
)
from gar._core.simd cimport out_of_line, vec
from gar._core.tiles cimport View
from gar._core.triangle cimport depth
from gar._core.two_link cimport TwoLink, TwoLinkParameters
from gar._core.vectors cimport Spring
from gar._core.workspace cimport Workspace, open_workspace, release

import numpy as np

cnp.import_array()

cdef extern from "Python.h":
    object allocate_tuple "PyType_GenericAlloc"(type kind, Py_ssize_t length)
    void fill_tuple "PyTuple_SET_ITEM"(object items, Py_ssize_t index, object stolen)
    void keep "Py_INCREF"(object)

cdef object REAL = np.dtype(np.float32 if sizeof(real) == 4 else np.float64)
cdef dict SLOTS = {
    name: slot
    for slot, name in enumerate("""
        commands tip_force gains nominal applied reference positions velocities activations
        memory0 memory q0 v0 a0 counter0 q v a counter tip tip_velocity
        muscle_lengths muscle_velocities muscle_forces parameters kp kd lower upper added_inertia
    """.split())
}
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
    "regressor": pointwise.REGRESSOR,
}

cdef enum:
    SMALL = 1024  # states, up to which each takes a lane of its own

xla_handler = PyCapsule_New(<void*>xla.handle, NULL, NULL)


def run(bytes program, list addresses, list sizes, Py_ssize_t part, Py_ssize_t parts):
    """Run one of `parts` shares of a `Model.program`. Returns how many rollouts diverged."""
    cdef Buffer buffers[MAX_BUFFERS]
    cdef const char* code = program
    cdef int i, count = min(len(addresses), MAX_BUFFERS)
    cdef Py_ssize_t outcome, length = len(program)
    for i in range(count):
        buffers[i] = Buffer(<char*><size_t>addresses[i], sizes[i])
    with nogil:
        outcome = run_program(code, length, buffers, count, part, parts, True)
    if outcome == MISFIT:
        raise ValueError("a kernel was given an array of the wrong shape or type")
    return _checked(outcome)


cdef Py_ssize_t _checked(Py_ssize_t outcome) except -1:
    # An outcome of -1 comes with its exception set.
    return outcome


cdef int _evaluate(Workspace* w, const Query* query) except -1 nogil:
    if w.layout.is_chain:
        return pointwise.evaluate(w, query, <Chain*>NULL)
    return pointwise.evaluate(w, query, <TwoLink*>NULL)


ctypedef int (*Evaluator)(Workspace*, const Query*) noexcept nogil  # as `Executor` is


cdef int _set_sparsity(Sparsity* tree, parents) except -1:
    cdef int j
    for j in range(len(parents)):
        if not -1 <= parents[j] < j:
            raise ValueError("a kernel was given a link before its parent")
        tree.parent[j] = parents[j]
        tree.row[j + 1] = tree.row[j] + (depth(tree, parents[j]) + 2 if parents[j] >= 0 else 1)
    starts = [j for j in range(len(parents)) if not any([0 <= x < j for x in parents[j:]])]
    tree.limbs, tree.limb[len(starts)] = len(starts), len(parents)
    for limb, root in enumerate(starts):
        j = root + 1
        while j < len(parents) and parents[j] == j - 1:
            j += 1
        tree.limb[limb], tree.trunk[limb] = root, j - root
    return 0


cdef bint _all_finite(const View* view, Py_ssize_t rows) noexcept:
    cdef Py_ssize_t i, j
    cdef real total = 0
    for i in range(rows if view.data else 0):
        for j in range(view.width):
            total += (<real*>(view.data + i * view.strides[0] + j * view.strides[2]))[0]
    return isfinite(total)


@cython.final
cdef class Model:
    """An arm of one `kind`: "two-link", "muscles" or "chain".

    Each of its named `parameters` has a leading axis of 1 or `rows`. A chain's `structure` is a
    `gar.plants.rigid.frames.Structure`. `delay` is that of its joint feedback.
    """

    cdef Layout layout
    cdef object table
    cdef const real* data
    cdef readonly Py_ssize_t rows
    cdef readonly dict columns  # of each parameter in the table, in its own shape
    cdef const vec* origin

    def __init__(
        self, str kind, dict parameters, Py_ssize_t rows, int dimensions, structure, double delay
    ):
        cdef Layout* layout = &self.layout
        self.rows, self.columns = rows, {}
        layout.dimensions, layout.delay, layout.noisy = dimensions, delay, parameters["noise"].any()
        layout.gains = parameters["feedback"].shape[2] if "feedback" in parameters else 0
        layout.features = (
            (STOPS if "stops" in parameters else 0)
            | (SPRING | TIP_FORCE if "stiffness" in parameters else 0)
        )
        layout.is_chain = kind == "chain"
        if layout.is_chain:
            self._shape_chain(parameters, structure)
            self._pack_chain(parameters)
        elif kind in ("two-link", "muscles"):
            self._pack_two_link(parameters, kind == "muscles")
        else:
            raise ValueError(f"unknown kind of model: {kind!r}")
        if layout.gains:
            self._put(self.origin + layout.parameters, parameters, "feedback")
        layout.shortest_step = self.table[:, 0].min()

    @property
    def shortest_step(self):
        return self.layout.shortest_step

    @property
    def parameter_count(self):
        return self.layout.parameters

    cdef _begin(self, const void* origin, const void* end):
        self.origin = <const vec*>origin
        self.layout.parameters = <const vec*>end - self.origin
        self.table = np.zeros((self.rows, self.layout.parameters + 2 * self.layout.gains), REAL)
        self.data = <const real*>cnp.PyArray_DATA(self.table)

    cdef _put(self, const void* field, dict given, str name, size_t spacing=0):
        # Fills a field of the parameters or, given their `spacing`, that field of every element.
        if name not in given:
            return
        value = given[name]
        shape = value.shape[1:]
        columns = np.arange(value[0].size).reshape(shape[0] if spacing else 1, -1)
        columns = columns[0] + spacing // sizeof(vec) * np.arange(len(columns))[:, None]
        self.columns[name] = columns = (<const vec*>field - self.origin + columns).reshape(shape)
        self.table[:, columns] = value

    cdef _put_spring(self, const Spring* spring, dict given):
        self._put(&spring.stiffness, given, "stiffness")
        self._put(&spring.anchor, given, "anchor")

    cdef _pack_two_link(self, dict given, bint muscles):
        cdef TwoLinkParameters p
        cdef Layout* layout = &self.layout
        cdef const void* end = &p.field
        layout.joints = layout.links = 2
        layout.tips, layout.muscles = 1, MUSCLE_COUNT if muscles else 0
        layout.commands = MUSCLE_COUNT if muscles else 2
        _set_sparsity(&layout.by_joint, (-1, 0))
        if "field_even" in given:
            layout.features |= FIELD | (UNEVEN_FIELD if given["field_cross"].any() else 0)
            end = p.stops
        if layout.features & (STOPS | SPRING):
            end = p.muscles
        if muscles:
            layout.features |= MUSCLES
            end = &p + 1
        self._begin(&p, end)
        self._put(&p.longest_step, given, "longest_step")
        self._put(&p.noise, given, "noise")
        self._put(&p.lengths, given, "lengths")
        self._put(&p.inertia, given, "inertia")
        self._put(&p.coupling, given, "coupling")
        self._put(&p.viscosity, given, "viscosity")
        self._put(&p.field.even, given, "field_even")
        self._put(&p.field.curl, given, "field_curl")
        self._put(&p.field.cross, given, "field_cross")
        self._put(&p.field.own, given, "field_own")
        self._put(&p.field.phase, given, "field_phase")
        self._put(p.stops, given, "stops")
        self._put_spring(&p.spring, given)
        self._put(&p.muscles[0].slack, given, "slack", sizeof(p.muscles[0]))
        self._put(&p.muscles[0].shoulder, given, "shoulder", sizeof(p.muscles[0]))
        self._put(&p.muscles[0].elbow, given, "elbow", sizeof(p.muscles[0]))
        self._put(&p.muscles[0].curve, given, "curve", sizeof(p.muscles[0]))
        self._put(&p.muscles[0].strength, given, "strength", sizeof(p.muscles[0]))
        self._put(&p.muscles[0].optimal, given, "optimal", sizeof(p.muscles[0]))

    cdef _shape_chain(self, dict given, structure):
        cdef Layout* layout = &self.layout
        cdef int j, axis, parent, links = len(structure.parents)
        cdef short* shape = layout.shape
        if max(links, len(structure.tips)) > MAX_JOINTS:
            raise ValueError("a kernel was given too many links or tips")
        layout.links, layout.tips = links, len(structure.tips)
        layout.joints = layout.commands = len(structure.joint_parents)
        _set_sparsity(&layout.by_link, structure.parents)
        _set_sparsity(&layout.by_joint, structure.joint_parents)
        layout.features |= (
            (FIELD if given["field"].any() else 0)
            | (TIP_FORCE if given["weight"].any() else 0)
            | (FRICTION if given["friction"].any() else 0)
            | (MIMIC if layout.joints < links else 0)
        )
        offsets = given["offset"].any(axis=0).tolist()
        quarter = (given["twist"] == (1, 0)).all(axis=(0, 2)).tolist()
        straight = (given["twist"] == (0, 1)).all(axis=(0, 2)).tolist()
        square = (given["swivel"] == (0, 1)).all(axis=(0, 2)).tolist()
        for j in reversed(range(links)):
            layout.joint_of[j], parent = structure.joint_of[j], structure.parents[j]
            if given["multiplier"][0, j] == 1:
                layout.link_of[layout.joint_of[j]] = j
            shape[j] |= (
                (SLIDES | CARRIES_MASS if structure.slides[j] else 0)
                | (QUARTER_TWIST if quarter[j] else 0 if straight[j] else ANY_TWIST)
            )
            for axis in range(3):
                shape[j] |= OFFSET_X << axis if offsets[j][axis] else 0
            if parent != j - 1:
                shape[j] |= BRANCH | (0 if square[j] else SWIVEL)
                layout.features |= TREE
            if parent >= 0:
                shape[parent] |= shape[j] & CARRIES_MASS | (FORK if parent != j - 1 else 0)
        for j in range(layout.joints):
            shape[j] |= JOINT_SLIDES if shape[layout.link_of[j]] & SLIDES else 0
        for j in range(layout.tips):
            layout.tip_link[j] = structure.tips[j]
            shape[layout.tip_link[j]] |= CARRIES_TIP

    cdef _pack_chain(self, dict given):
        cdef ChainParameters p
        cdef Frame* tips = <Frame*>(p.links + self.layout.links)
        cdef size_t link = sizeof(p.links[0])
        self._begin(&p, tips + self.layout.tips)
        self._put(&p.longest_step, given, "longest_step")
        self._put(&p.noise, given, "noise")
        self._put(&p.lift, given, "lift")
        self._put(&p.weight, given, "weight")
        self._put(&p.field, given, "field")
        self._put_spring(&p.spring, given)
        self._put(&p.base, given, "base")
        self._put(tips, given, "tips")
        self._put(&p.links[0].offset, given, "offset", link)
        self._put(&p.links[0].twist, given, "twist", link)
        self._put(&p.links[0].body.mass, given, "mass", link)
        self._put(&p.links[0].body.moment, given, "moment", link)
        self._put(&p.links[0].body.xx, given, "inertia", link)
        self._put(&p.links[0].phase, given, "phase", link)
        self._put(&p.links[0].anchor, given, "drawn_at", link)
        self._put(&p.links[0].multiplier, given, "multiplier", link)
        self._put(&p.links[0].swivel, given, "swivel", link)
        self._put(&p.links[0].armature, given, "armature", link)
        self._put(&p.links[0].damping, given, "damping", link)
        self._put(&p.links[0].friction, given, "friction", link)
        self._put(&p.links[0].stop, given, "stops", link)

    cpdef double substeps(self, double dt) noexcept:
        """The most RK4 steps that any rollout takes for a command held this long."""
        return substep_count(dt, self.layout.shortest_step)

    cpdef Py_ssize_t memory_rows(self, double dt) noexcept:
        """The fewest rows of memory that a state needs for steps this long."""
        if not self.layout.gains:
            return 0
        return MEMORY_HEAD + 1 + <Py_ssize_t>min(delay_in_steps(&self.layout, dt), 1e15)

    cdef int _require_rows(self, Py_ssize_t rows, Py_ssize_t first, Py_ssize_t last) except -1:
        if (self.rows != 1 and self.rows != rows) or not 0 <= first <= last <= rows:
            raise ValueError("a kernel was given the wrong number of rollouts")
        return 0

    cdef int _read(self, const Job* job, Signals* s, dict arrays, Py_ssize_t rows) except -1:
        cdef View* view
        for name, array in arrays.items():
            view = slot_of(s, SLOTS[name])
            require_view(view, array, rows, rows_in(job, s, view))
        return 0

    cdef int _read_job(self, Job* job, call, Py_ssize_t first, Py_ssize_t last) except -1:
        cdef dict arrays
        rows, job.steps, job.dt, arrays = call
        self._require_rows(rows, first, last)
        job.first, job.last, job.memory_rows = first, last, 0
        start_job(job, &self.layout, self.data, self.rows)
        if "kp" in arrays:  # in place of the arm's own controller
            job.values.kp.width = job.values.kd.width = arrays["kp"].shape[1]
            job.delay, job.lag = 0, 0
        return self._read(job, &job.values, arrays, rows)

    cdef Py_ssize_t _execute(self, Job* job, const Signals* cotangents, int features) except -1:
        cdef Workspace w
        cdef Py_ssize_t outcome
        open_job(&w, job, &self.layout)
        w.layout.features |= features
        with nogil:
            outcome = execute(&w, job, cotangents)
        return outcome

    def rollout(self, call, Py_ssize_t first, Py_ssize_t last):
        """Fill the outputs of rollouts `first` to `last`. Returns how many diverged."""
        cdef Job job
        self._read_job(&job, call, first, last)
        return self._execute(&job, NULL, 0)

    def pull(self, call, dict cotangents, names, Py_ssize_t first, Py_ssize_t last):
        """From the cotangents of a recorded rollout's outputs, fill those of its inputs.

        Terms that are zero are skipped, unless they are among the parameters' `names`.
        """
        cdef Job job
        cdef Signals bars
        self._read_job(&job, call, first, last)
        size_signals(&bars, &self.layout)
        self._read(&job, &bars, cotangents, call.rows)
        self._execute(
            &job, &bars,
            (FRICTION if "friction" in names else 0) | (TIP_FORCE if "weight" in names else 0),
        )

    def program(
        self, double dt, Py_ssize_t steps, Py_ssize_t memory_rows, names, Py_ssize_t threads,
        Py_ssize_t share,
    ):
        """The bytes that `run` and `xla_handler` take, for arrays of these names in this order.

        A cotangent's name ends in _bar. If the last does, the program is a pullback. Under XLA,
        up to this many `threads` each fill at least a `share` of the last array's values.
        """
        cdef Program p
        cdef int i
        memset(&p, 0, sizeof(p))
        p.layout = self.layout
        p.dt, p.steps, p.memory_rows, p.table_rows = dt, steps, memory_rows, self.rows
        p.threads, p.share = threads, max(share, 1)
        p.count = min(len(names), MAX_BUFFERS)
        for i in range(p.count):
            p.slots[i] = SLOTS[names[i].removesuffix("_bar")]
            p.slots[i] += COTANGENT if names[i].endswith("_bar") else 0
        return (<char*>&p)[: sizeof(p)] + self.table.tobytes()

    cdef bint _lead(self, Shape* lead, array, int own_axes) noexcept:
        # Whether the array is ready, with an axis of rollouts that suits the model, or none.
        lead.rank = rank_of(array) - own_axes
        if not 0 <= lead.rank <= 1:
            return False
        lead.lengths[0] = length_of(array, 0) if lead.rank else 1
        return lead.lengths[0] > 0 and (self.rows == 1 or self.rows == lead.lengths[0])

    cdef Shape _by_tip(self, Shape lead) noexcept:
        return then(lead, self.layout.tips) if self.layout.tips > 1 else lead

    def small_rollout(self, q0, commands, double dt, v0, bint velocities, Py_ssize_t most_steps):
        """A whole rollout, of up to `most_steps` in all. None too if any rollout diverges."""
        cdef Job job
        cdef Signals* s = &job.values
        cdef Shape lead
        if not self._lead(&lead, commands, 2) or self.layout.noisy:
            return None
        job.first, job.last, job.memory_rows = 0, lead.lengths[0], 0
        job.steps, job.dt = length_of(commands, lead.rank), dt
        if not (0 < job.last * job.steps <= most_steps and 1e-30 < dt <= self.layout.shortest_step):
            return None
        start_job(&job, &self.layout, self.data, self.rows)
        if not (
            look_at(&s.commands, commands, job.last, job.steps)
            and rank_of(q0) <= lead.rank + 1 and look_at(&s.q0, q0, job.last, 0)
            and (v0 is None or rank_of(v0) <= lead.rank + 1 and look_at(&s.v0, v0, job.last, 0))
        ):
            return None
        lead = then(then(lead, job.steps + 1), self.layout.joints)
        result = new_output(&s.positions, lead, job.steps + 1)
        if velocities:
            result = result, new_output(&s.velocities, lead, job.steps + 1)
        return None if self._execute(&job, NULL, 0) else result

    def small_step(
        self, type kind, state, commands, double dt, reference, tip_force, double most_substeps,
        diverged,
    ):
        """The next state, a named tuple of this `kind` as in gar.plants.rigid.states.

        With no commands, it is the same state with all that it shows made afresh. If any rollout
        diverges, `diverged` is called with the inputs.
        """
        cdef Job job
        cdef Signals* s = &job.values
        cdef Shape lead, tips
        cdef Py_ssize_t rows, n = self.layout.joints, muscles = self.layout.muscles
        if type(state) is not kind or not dt > 1e-30 or self.substeps(dt) > most_substeps:
            return None
        cdef tuple fields = <tuple>state
        q, v, counter, held = fields[0], fields[1], fields[4], fields[5]
        if not self._lead(&lead, q, 1):
            return None
        job.first = job.memory_rows = 0
        job.last = rows = lead.lengths[0]
        job.steps, job.dt = commands is not None, dt
        if self.layout.gains and job.steps:
            job.memory_rows = length_of(held, lead.rank) if rank_of(held) == lead.rank + 2 else 0
            if job.memory_rows < self.memory_rows(dt):
                return None
        cdef bint counts = job.steps and (self.layout.gains or self.layout.noisy)
        start_job(&job, &self.layout, self.data, self.rows)
        if not (
            look_at(&s.q0, q, rows, 0) and self._each(&s.v0, v, lead)
            and (commands is None or self._each(&s.commands, commands, lead))
            and (tip_force is None or self._each(&s.tip_force, tip_force, lead))
            and (not muscles or self._each(&s.a0, held, lead))
            and (not counts or self._each(&s.counter0, counter, lead))
            and (not job.memory_rows or look_at(&s.memory0, held, rows, job.memory_rows))
            and (
                reference is None
                or self.layout.gains and rank_of(reference) <= lead.rank + 2
                and look_at(&s.reference, reference, rows, 2)
            )
        ):
            return None
        if counts:
            counter = new_output(&s.counter, then(lead, s.counter.width), 1)
        if job.memory_rows:
            held = new_output(&s.memory, then(then(lead, job.memory_rows), n), job.memory_rows)
        elif muscles:
            held = new_output(&s.a, then(lead, muscles), 1)
        tips = then(self._by_tip(lead), self.layout.dimensions)
        fields = (
            new_output(&s.q, then(lead, n), 1), new_output(&s.v, then(lead, n), 1),
            new_output(&s.tip, tips, 1), new_output(&s.tip_velocity, tips, 1), counter, held,
        )
        if muscles:
            lead = then(lead, muscles)
            fields += (
                new_output(&s.muscle_lengths, lead, 1), new_output(&s.muscle_velocities, lead, 1),
                new_output(&s.muscle_forces, lead, 1),
            )
        if self._execute(&job, NULL, 0):
            diverged(state, commands, reference, tip_force)
        result = allocate_tuple(kind, len(fields))
        for n in range(len(fields)):
            keep(fields[n])
            fill_tuple(result, n, fields[n])
        return result

    cdef bint _each(self, View* view, array, Shape lead) noexcept:
        return rank_of(array) <= lead.rank + 1 and look_at(view, array, lead.lengths[0], 0)

    cdef void _start_query(self, Query* query, int quantity) noexcept:
        memset(query, 0, sizeof(Query))
        query.quantity = <pointwise.Quantity>quantity
        query.q.width = query.v.width = self.layout.joints
        query.activations.width, query.given.width = self.layout.muscles, self.layout.commands

    cdef int _answer(self, const Query* query) except -1:
        cdef Workspace w
        cdef View parameters
        parameters.width = self.layout.parameters
        point_at(&parameters, self.data, length_of(self.table, 1) if self.rows > 1 else 0)
        open_workspace(&w, &self.layout, parameters)
        cdef Evaluator evaluate = <Evaluator>out_of_line(<void*>_evaluate)
        cdef int outcome
        if query.last * query.samples == 1 and query.quantity != pointwise.STEP_JACOBIAN:
            outcome = evaluate(&w, query)  # sooner than the GIL can be handed over and back
        else:
            with nogil:
                outcome = evaluate(&w, query)
        release(&w)
        return outcome

    def evaluate(
        self, str quantity, dict arrays, out, double dt, Py_ssize_t first, Py_ssize_t last
    ):
        """Fill (rollout, sample, value) `out` with a quantity of the states in `arrays`."""
        cdef Query query
        cdef Py_ssize_t rows
        self._start_query(&query, QUANTITIES[quantity])
        rows, query.samples, query.out.width = out.shape
        self._require_rows(rows, first, last)
        query.dt, query.first, query.last = dt, first, last
        query.most_substeps = <Py_ssize_t>self.substeps(dt)
        require_view(&query.q, arrays["q"], rows, query.samples)
        require_view(&query.v, arrays.get("v"), rows, query.samples)
        require_view(&query.activations, arrays.get("activations"), rows, query.samples)
        require_view(&query.given, arrays.get("given"), rows, query.samples)
        require_view(&query.out, out, rows, query.samples)
        if query.quantity == pointwise.REGRESSOR:
            query.frames.width = self.layout.links * sizeof(Frame) // sizeof(vec)
            require_view(&query.frames, arrays["frames"], rows, 0)
        self._answer(&query)

    def small_evaluation(self, str quantity, *states):
        """A quantity at a few states: q alone, or q, v and the torques or accelerations."""
        cdef Query query
        cdef Shape shape
        cdef Py_ssize_t i, n = self.layout.joints
        if self.rows > 1 or not self._lead(&shape, states[0], 1) or shape.lengths[0] > SMALL:
            return None
        self._start_query(&query, QUANTITIES[quantity])
        query.samples, query.last = 1, shape.lengths[0]
        cdef View* views[3]
        views[0], views[1], views[2] = &query.q, &query.v, &query.given
        for i in range(min(len(states), 3)):
            if not self._each(views[i], states[i], shape) or not _all_finite(views[i], query.last):
                return None
        cdef int lead = shape.rank
        if query.quantity == pointwise.POSE:
            shape = then(self._by_tip(shape), 7)
        elif query.quantity <= pointwise.JACOBIAN:
            shape = then(self._by_tip(shape), self.layout.dimensions)
        else:
            shape = then(shape, n)
        if query.quantity == pointwise.JACOBIAN or query.quantity == pointwise.MASS_MATRIX:
            shape = then(shape, n)
        query.out.width = 1
        for i in range(lead, shape.rank):
            query.out.width *= shape.lengths[i]
        out = new_output(&query.out, shape, 1)
        self._answer(&query)
        return out
