# Runs a program when XLA calls, through its typed foreign function interface.
#
# That interface is a versioned C ABI whose structures only ever grow at their ends. These
# declarations give the leading fields of the few that gar reads, so the build needs no JAX.

from cpython.exc cimport PyErr_Clear
from libc.stdint cimport int64_t, uint32_t

from gar._core.lanes cimport real
from gar._core.programs cimport MAX_BUFFERS, MISFIT, Buffer, parts_of, run_program

cdef extern from "<pthread.h>" nogil:
    ctypedef struct pthread_t:
        pass
    int pthread_create(pthread_t*, const void*, void* (*)(void*) noexcept nogil, void*)
    int pthread_join(pthread_t, void**)

cdef enum:
    ABI_MAJOR = 0
    ABI_MINOR = 1  # the oldest with all that is used here
    ASKS_FOR_METADATA = 1
    STAGE_EXECUTE = 3
    STRING_ATTRIBUTE = 4
    FLOAT32 = 11
    FLOAT64 = 12
    INVALID_ARGUMENT = 3
    RESOURCE_EXHAUSTED = 8
    MAX_THREADS = 256


cdef struct Head:
    size_t size
    void* extension


cdef struct Version:
    Head head
    int major
    int minor


cdef struct Metadata:
    size_t size
    Version version
    uint32_t traits


cdef struct Extension:
    size_t size
    int kind
    Extension* following
    Metadata* metadata


cdef struct Failure:
    Head head
    const char* message
    int code


cdef struct Api:
    Head head
    Version version
    void* internal
    void* (*create_error)(Failure*) noexcept nogil


cdef struct Operand:
    Head head
    int dtype
    char* data
    int64_t rank
    int64_t* shape


cdef struct Operands:
    Head head
    int64_t count
    int* kinds
    Operand** items


cdef struct Bytes:
    const char* data
    size_t length


cdef struct Attributes:
    Head head
    int64_t count
    int* kinds
    Bytes** names
    Bytes** items


cdef struct CallFrame:
    Head head
    Api* api
    void* context
    int stage
    Operands arguments
    Operands results
    Attributes attributes


cdef inline void* _fail(const CallFrame* call, const char* message, int code) noexcept nogil:
    cdef Failure failure = Failure(Head(sizeof(Failure), NULL), message, code)
    return call.api.create_error(&failure)


cdef inline bint _read(const Operands* operands, Buffer* buffers) noexcept nogil:
    cdef const Operand* operand
    cdef int64_t i, axis
    for i in range(operands.count):
        operand = operands.items[i]
        if operand.dtype != (FLOAT32 if sizeof(real) == 4 else FLOAT64):
            return False
        buffers[i] = Buffer(operand.data, 1)
        for axis in range(operand.rank):
            buffers[i].size *= operand.shape[axis]
    return True


cdef struct Part:
    # Python's threads would need the GIL to start, so these are the system's.
    const Bytes* program
    const Buffer* buffers
    int count
    Py_ssize_t index
    Py_ssize_t parts
    Py_ssize_t outcome
    pthread_t thread
    bint apart


cdef inline void* _run_part(void* address) noexcept nogil:
    cdef Part* part = <Part*>address
    part.outcome = run_program(
        part.program.data, part.program.length, part.buffers, part.count, part.index, part.parts,
        False,
    )
    return NULL


cdef inline Py_ssize_t _run(const Bytes* program, const Buffer* buffers, int count) noexcept nogil:
    # Returns the worst outcome.
    cdef Part parts[MAX_THREADS]
    cdef Part* part
    cdef Py_ssize_t i, outcome = 0
    cdef Py_ssize_t total = parts_of(program.data, program.length, buffers[count - 1].size)
    total = min(total, <Py_ssize_t>MAX_THREADS)
    for i in range(total):
        part = &parts[i]
        part.program, part.buffers, part.count = program, buffers, count
        part.index, part.parts = i, total
        part.apart = i > 0 and pthread_create(&part.thread, NULL, _run_part, part) == 0
    for i in range(total):
        if parts[i].apart:
            pthread_join(parts[i].thread, NULL)
        else:
            _run_part(&parts[i])
        outcome = min(outcome, parts[i].outcome)
    return outcome


cdef inline void* handle(CallFrame* call) noexcept nogil:
    # The call's one attribute is the program. Returns an error, or null.
    cdef Extension* extension = <Extension*>call.head.extension
    if extension and extension.kind == ASKS_FOR_METADATA:
        extension.metadata.version = Version(Head(sizeof(Version), NULL), ABI_MAJOR, ABI_MINOR)
        extension.metadata.traits = 0
        return NULL
    cdef Buffer buffers[MAX_BUFFERS]
    cdef int64_t count = call.arguments.count + call.results.count
    cdef Py_ssize_t outcome = MISFIT
    if (
        call.stage == STAGE_EXECUTE and 0 < count <= MAX_BUFFERS
        and call.attributes.count == 1 and call.attributes.kinds[0] == STRING_ATTRIBUTE
        and _read(&call.arguments, buffers) and _read(&call.results, buffers + call.arguments.count)
    ):
        outcome = _run(call.attributes.items[0], buffers, count)
    if outcome == MISFIT:
        return _fail(call, "gar's kernel was given the wrong arrays", INVALID_ARGUMENT)
    if outcome < 0:
        with gil:
            PyErr_Clear()
        return _fail(call, "gar's kernel ran out of memory", RESOURCE_EXHAUSTED)
    return NULL
