# Moves users' (rollout, time, value) arrays into lanes and back, a tile of steps at a time.

from gar._core.lanes cimport real
from gar._core.simd cimport (
    WIDTH, clear, lanes_of, load, out_of_line, splat, store, transpose, vec,
)

cdef extern from *:
    void prefetch "__builtin_prefetch"(const void*, int, int) noexcept nogil

cdef enum:
    TILE = 16  # steps, which then fill whole vectors of any width
    CACHE_LINE = 64


cdef struct View:
    char* data  # null for an array that was not given
    Py_ssize_t width
    Py_ssize_t strides[3]


cdef struct Block:
    # The rollouts in one vector. Spare lanes repeat the last, so they too hold ordinary numbers.
    Py_ssize_t first
    Py_ssize_t count


cdef inline void _move(
    vec* tile, const View* view, Block block, Py_ssize_t start, Py_ssize_t steps, bint inward
) noexcept nogil:
    cdef Py_ssize_t i, j, t, width = view.width, size = steps * width, squares = 0
    cdef Py_ssize_t between = view.strides[0], pace = view.strides[1], gap = view.strides[2]
    cdef char* origin = view.data + block.first * between + start * pace
    cdef char* row
    cdef real* value
    cdef vec square[WIDTH]
    if gap == sizeof(real) and (steps == 1 or pace == width * gap):
        if inward and (block.count == 1 or not between):
            for j in range(size):
                tile[j] = splat((<real*>origin)[j])
            return
        squares = size // WIDTH
        if block.count == WIDTH or inward:
            for _ in range(squares):
                if inward:
                    for i in range(WIDTH):
                        square[i] = load(<real*>(origin + min(i, block.count - 1) * between))
                    transpose(square)
                    for i in range(WIDTH):
                        tile[i] = square[i]
                else:
                    for i in range(WIDTH):
                        square[i] = tile[i]
                    transpose(square)
                    for i in range(WIDTH):
                        store(<real*>(origin + i * between), square[i])
                tile += WIDTH
                origin += sizeof(vec)
            size -= squares * WIDTH
        steps, width = 1, size
    for t in range(steps):
        for j in range(width):
            row = origin + t * pace + j * gap
            value = lanes_of(tile + t * width + j)
            if not inward:
                for i in range(block.count):
                    (<real*>(row + i * between))[0] = value[i]
            elif block.count == 1 or not between:
                tile[t * width + j] = splat((<real*>row)[0])
            else:
                for i in range(WIDTH):
                    value[i] = (<real*>(row + min(i, block.count - 1) * between))[0]


cdef inline void _gather(
    vec* tile, const View* view, Block block, Py_ssize_t start, Py_ssize_t steps
) noexcept nogil:
    if view.data:
        _move(tile, view, block, start, steps, True)
    else:
        clear(tile, steps * view.width)


cdef inline void _scatter(
    vec* tile, const View* view, Block block, Py_ssize_t start, Py_ssize_t steps
) noexcept nogil:
    _move(tile, view, block, start, steps, False)


ctypedef void (*Mover)(vec*, const View*, Block, Py_ssize_t, Py_ssize_t) noexcept nogil


cdef inline void gather(
    vec* tile, const View* view, Block block, Py_ssize_t start, Py_ssize_t steps
) noexcept nogil:
    # An array that was not given reads as zeros.
    if view.width and steps:
        (<Mover>out_of_line(<void*>_gather))(tile, view, block, start, steps)


cdef inline void scatter(
    vec* tile, const View* view, Block block, Py_ssize_t start, Py_ssize_t steps
) noexcept nogil:
    if view.data:
        (<Mover>out_of_line(<void*>_scatter))(tile, view, block, start, steps)


cdef inline void fetch_share(
    const View* view, Py_ssize_t row, Py_ssize_t t, Py_ssize_t vectors
) noexcept nogil:
    # Lanes read too many streams for the hardware to foresee, so each step fetches its share of
    # the rollouts that start at `row`. A prefetch never faults.
    cdef Py_ssize_t line, size = vectors * view.width * sizeof(vec)
    cdef const char* share = view.data + row * view.strides[0] + t * size
    for line in range((size + CACHE_LINE - 1) // CACHE_LINE):
        prefetch(share + line * CACHE_LINE, 0, 2)
