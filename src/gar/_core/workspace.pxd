# One call's memory, and the arms in it.

from cpython.exc cimport PyErr_CheckSignals
from cpython.mem cimport PyMem_RawFree, PyMem_RawMalloc

from gar._core.chain cimport Fork
from gar._core.integrator cimport Arm
from gar._core.layout cimport TREE, Layout
from gar._core.simd cimport vec
from gar._core.tiles cimport CACHE_LINE, Block, View, gather
from gar._core.two_link cimport TwoLink, prepare_two_link
from gar._core.vectors cimport zero

cdef enum:
    WORK_BETWEEN_SIGNALS = 100000  # RK4 steps of one link: well under a second


cdef struct Workspace:
    # Space is claimed twice: first with no memory, which only counts it.
    void* memory
    size_t next
    Py_ssize_t work
    bint interruptible
    Layout layout
    View parameters  # one row, or one for each rollout


cdef inline void open_workspace(
    Workspace* w, const Layout* layout, View parameters
) noexcept nogil:
    w.memory, w.next, w.work, w.interruptible = NULL, 0, 0, True
    w.layout = layout[0]
    w.parameters = parameters


cdef inline vec* claim(Workspace* w, size_t vectors) noexcept nogil:
    w.next += vectors * sizeof(vec)
    return <vec*>(w.next - vectors * sizeof(vec))


cdef inline int allocate(Workspace* w) except -1 nogil:
    w.memory = PyMem_RawMalloc(w.next + CACHE_LINE)
    if not w.memory:
        with gil:
            raise MemoryError
    w.next = (<size_t>w.memory + CACHE_LINE) & ~<size_t>(CACHE_LINE - 1)
    return 0


cdef inline void release(Workspace* w) noexcept nogil:
    PyMem_RawFree(w.memory)


cdef inline int count_work(Workspace* w, Py_ssize_t steps) except -1 nogil:
    # Lets Ctrl-C through now and then.
    w.work += steps * w.layout.links
    if w.work > WORK_BETWEEN_SIGNALS and w.interruptible:
        w.work = 0
        with gil:
            PyErr_CheckSignals()
    return 0


cdef inline Arm* claim_arms(Workspace* w, Arm* kind, int count, bint for_pullback) noexcept nogil:
    # `kind` only selects the type.
    cdef Arm* arms = <Arm*>claim(w, count * sizeof(kind[0]) // sizeof(vec))
    cdef Py_ssize_t links = w.layout.links, size = w.layout.by_joint.row[w.layout.joints]
    cdef Py_ssize_t forks = links * sizeof(Fork) // sizeof(vec) if w.layout.features & TREE else 0
    cdef vec* matrices = NULL
    cdef int i, k
    for i in range(count):
        if Arm is not TwoLink:
            matrices = claim(w, 4 * size + forks + 2 * links * links + links)
        if not w.memory:
            continue
        arms[i].layout = &w.layout
        arms[i].force = zero()
        arms[i].p_bar = NULL
        if Arm is not TwoLink:
            for k in range(4):
                arms[i].factors[k] = matrices + (k * size if for_pullback else 0)
            arms[i].forks = <Fork*>(matrices + 4 * size)
            arms[i].scratch = matrices + 4 * size + forks
    return arms


cdef inline void load_parameters(const Workspace* w, Arm* arm, Block block) noexcept nogil:
    gather(<vec*>&arm.p, &w.parameters, block, 0, 1)
    if Arm is TwoLink:
        prepare_two_link(arm, w.layout.features)
