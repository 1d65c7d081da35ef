# One batch of rollouts, or of steps, as the kernels are told of it.

from libc.math cimport fabs, floor
from libc.string cimport memset

from gar._core.lanes cimport real
from gar._core.layout cimport TIP_FORCE, Layout
from gar._core.tiles cimport View
from gar._core.workspace cimport Workspace, open_workspace

cdef enum:
    # A counter holds a 66-bit key of the noise, then the steps so far, in digits that float32
    # holds exactly. A state is then all of one type.
    COUNTER_DIGITS = 5
    KEY_DIGITS = 3
    DIGIT_BITS = 22
    # A controller's memory has a row for the posture that it holds and one for its last
    # reference, then its past torques, newest first.
    MEMORY_HEAD = 2


cdef struct Signals:
    # The arrays of a job, or their cotangents. Any may be absent. `SLOTS` in dynamics.pyx names
    # them in this order. These have a row for each step:
    View commands
    View tip_force
    View gains
    View nominal
    View applied  # the commands, after feedback and noise
    # These have one more:
    View reference
    View positions
    View velocities
    View activations
    # The state at the start, and at the end:
    View memory0
    View memory
    View q0
    View v0
    View a0
    View counter0
    View q
    View v
    View a
    View counter
    View tip
    View tip_velocity
    View muscle_lengths
    View muscle_velocities
    View muscle_forces
    # The arm, and its joint controller:
    View parameters
    View kp
    View kd
    View lower  # limits on the total torque
    View upper
    # If given, the feedback is an acceleration. The mass matrix, with this added to its diagonal,
    # turns it into a torque.
    View added_inertia


cdef struct Job:
    Py_ssize_t first  # the rollouts to do
    Py_ssize_t last
    Py_ssize_t steps
    Py_ssize_t memory_rows
    double dt
    Py_ssize_t delay  # of the feedback, in steps
    double lag  # the part of a step beyond that, by which two of them are blended
    bint noisy
    Signals values


cdef inline View* slot_of(Signals* s, int slot) noexcept nogil:
    return <View*>s + slot


cdef inline Py_ssize_t rows_in(const Job* job, const Signals* s, const View* view) noexcept nogil:
    # Of one rollout's part of an array, or zero if that has only one axis.
    if view < &s.reference:
        return job.steps
    if view < &s.memory0:
        return job.steps + 1
    return job.memory_rows if view < &s.q0 else 0


cdef inline void size_signals(Signals* s, const Layout* layout) noexcept nogil:
    cdef Py_ssize_t n = layout.joints, muscles = layout.muscles
    memset(s, 0, sizeof(Signals))
    s.commands.width = s.applied.width = layout.commands
    s.tip_force.width = layout.dimensions
    s.nominal.width = 2 * n + muscles
    s.gains.width = layout.commands * s.nominal.width
    s.reference.width = s.positions.width = s.velocities.width = n
    s.memory0.width = s.memory.width = s.q0.width = s.v0.width = s.q.width = s.v.width = n
    s.activations.width = s.a0.width = s.a.width = muscles
    s.muscle_lengths.width = s.muscle_velocities.width = s.muscle_forces.width = muscles
    s.counter0.width = s.counter.width = COUNTER_DIGITS
    s.tip.width = s.tip_velocity.width = layout.tips * layout.dimensions
    s.parameters.width = layout.parameters
    s.kp.width = s.kd.width = layout.gains
    s.lower.width = s.upper.width = s.added_inertia.width = n


cdef inline void point_at(View* view, const void* data, Py_ssize_t between) noexcept nogil:
    # At contiguous values, of which each rollout's begin `between` after the last's.
    view.data = <char*>data
    view.strides[0] = between * sizeof(real)
    view.strides[1] = view.width * sizeof(real)
    view.strides[2] = sizeof(real)


cdef inline double delay_in_steps(const Layout* layout, double dt) noexcept nogil:
    cdef double delay = layout.delay / dt, whole = floor(delay + 0.5)
    return whole if fabs(delay - whole) < 1e-9 else delay


cdef inline void start_job(
    Job* job, const Layout* layout, const real* table, Py_ssize_t table_rows
) noexcept nogil:
    # Once its steps, memory and dt are set.
    cdef Signals* s = &job.values
    cdef Py_ssize_t between = layout.parameters + 2 * layout.gains if table_rows > 1 else 0
    cdef double delay = min(delay_in_steps(layout, job.dt), <double>(job.steps + job.memory_rows))
    job.delay = <Py_ssize_t>delay
    job.lag = delay - job.delay
    size_signals(s, layout)
    point_at(&s.parameters, table, between)
    if layout.gains:
        point_at(&s.kp, table + layout.parameters, between)
        point_at(&s.kd, table + layout.parameters + layout.gains, between)


cdef inline void open_job(Workspace* w, Job* job, const Layout* layout) noexcept nogil:
    # Once its arrays are set.
    open_workspace(w, layout, job.values.parameters)
    job.noisy = layout.noisy and job.values.counter0.data
    if job.values.tip_force.data:
        w.layout.features |= TIP_FORCE
