# A program is a job as bytes: the whole arm, then which arrays come in which order. It holds no
# pointer, so a framework can compile it in, cache it, and run it without Python.

from libc.string cimport memcpy

from gar._core.chain cimport Chain
from gar._core.job cimport (
    Job, Signals, open_job, point_at, rows_in, size_signals, slot_of, start_job,
)
from gar._core.lanes cimport real
from gar._core.layout cimport Layout
from gar._core.pullbacks cimport pull
from gar._core.rollouts cimport roll
from gar._core.simd cimport out_of_line
from gar._core.tiles cimport View
from gar._core.two_link cimport TwoLink
from gar._core.workspace cimport Workspace, release

cdef enum:
    MAX_BUFFERS = 64
    COTANGENT = 64  # added to a slot


cdef struct Program:
    # The table of parameters follows.
    Layout layout
    double dt
    Py_ssize_t steps
    Py_ssize_t memory_rows
    Py_ssize_t table_rows
    Py_ssize_t threads  # at most
    Py_ssize_t share  # values of the last output that repay starting a thread
    int count
    unsigned char slots[MAX_BUFFERS]  # the last is an output


cdef struct Buffer:
    char* data
    Py_ssize_t size  # in values, which are contiguous


# Each is compiled on its own, so that the compiler gives it all its registers.

cdef inline Py_ssize_t _roll_chain(Workspace* w, const Job* job, const Signals* _) except -1 nogil:
    return roll(w, job, <Chain*>NULL)


cdef inline Py_ssize_t _roll_planar(Workspace* w, const Job* job, const Signals* _) except -1 nogil:
    return roll(w, job, <TwoLink*>NULL)


cdef inline Py_ssize_t _pull_chain(Workspace* w, const Job* job, const Signals* c) except -1 nogil:
    return pull(w, job, c, <Chain*>NULL)


cdef inline Py_ssize_t _pull_planar(Workspace* w, const Job* job, const Signals* c) except -1 nogil:
    return pull(w, job, c, <TwoLink*>NULL)


# Unchecked, so that -1 comes back as it is, with the exception set.
ctypedef Py_ssize_t (*Executor)(Workspace*, const Job*, const Signals*) noexcept nogil


cdef inline Py_ssize_t execute(Workspace* w, const Job* job, const Signals* c) noexcept nogil:
    # The rollouts or, given cotangents, their pullbacks. Returns how many diverged, or -1.
    cdef void* work = <void*>_roll_chain if w.layout.is_chain else <void*>_roll_planar
    if c:
        work = <void*>_pull_chain if w.layout.is_chain else <void*>_pull_planar
    cdef Py_ssize_t diverged = (<Executor>out_of_line(work))(w, job, c)
    release(w)
    return diverged


cdef enum:
    MISFIT = -2


cdef inline Py_ssize_t parts_of(const char* code, size_t length, Py_ssize_t size) noexcept nogil:
    # How many threads should run a program whose last output has this size.
    cdef Program p
    if length < sizeof(Program):
        return 1
    memcpy(&p, code, sizeof(Program))
    return max(min(p.threads, size // p.share), 1)


cdef inline Py_ssize_t run_program(
    const char* code, size_t length, const Buffer* buffers, int count, Py_ssize_t part,
    Py_ssize_t parts, bint interruptible,
) noexcept nogil:
    # One of `parts` equal shares of the rollouts. These may be several times as many as the
    # table's rows, which then repeat. Returns as `execute` does, or MISFIT.
    cdef Program p
    cdef Job job
    cdef Workspace w
    cdef Signals cotangents
    cdef Signals* s
    cdef View* views[MAX_BUFFERS]
    cdef Py_ssize_t each[MAX_BUFFERS]
    cdef Py_ssize_t i, rows, first, last, period, base, done, diverged = 0
    if length < sizeof(Program):
        return MISFIT
    memcpy(&p, code, sizeof(Program))
    length -= p.table_rows * (p.layout.parameters + 2 * p.layout.gains) * sizeof(real)
    if count != p.count or length != sizeof(Program):
        return MISFIT
    job.steps, job.memory_rows, job.dt = p.steps, p.memory_rows, p.dt
    start_job(&job, &p.layout, <const real*>(code + sizeof(Program)), p.table_rows)
    size_signals(&cotangents, &p.layout)
    for i in range(count):
        s = &cotangents if p.slots[i] & COTANGENT else &job.values
        views[i] = slot_of(s, p.slots[i] & ~COTANGENT)
        each[i] = max(rows_in(&job, s, views[i]), 1) * views[i].width
    rows = buffers[count - 1].size // each[count - 1]
    for i in range(count):
        if buffers[i].size != rows * each[i] or rows % p.table_rows:
            return MISFIT
    first, last = rows * part // parts, rows * (part + 1) // parts
    period = p.table_rows if p.table_rows > 1 else rows
    while first < last:
        base = first - first % period
        for i in range(count):
            point_at(views[i], buffers[i].data + base * each[i] * sizeof(real), each[i])
        job.first, job.last = first - base, min(last - base, period)
        open_job(&w, &job, &p.layout)
        w.interruptible = interruptible
        done = execute(&w, &job, &cotangents if p.slots[count - 1] & COTANGENT else NULL)
        if done < 0:
            return done
        diverged += done
        first = base + period
    return diverged
