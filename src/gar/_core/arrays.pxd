# NumPy's arrays as the kernels' views, through its C interface: a small call has time for no other.

cimport numpy as cnp

from gar._core.lanes cimport real
from gar._core.tiles cimport View


cdef inline int real_type() noexcept:
    return cnp.NPY_FLOAT32 if sizeof(real) == 4 else cnp.NPY_FLOAT64


cdef inline int rank_of(object array) noexcept:
    # That of an aligned array of this precision, or else -1.
    if not cnp.PyArray_CheckExact(array) or cnp.PyArray_TYPE(<cnp.ndarray>array) != real_type():
        return -1
    if not cnp.PyArray_ISBEHAVED_RO(<cnp.ndarray>array):
        return -1
    return cnp.PyArray_NDIM(<cnp.ndarray>array)


cdef inline Py_ssize_t length_of(object array, int axis) noexcept:
    return cnp.PyArray_DIM(<cnp.ndarray>array, axis)


cdef inline bint look_at(View* view, object array, Py_ssize_t rows, Py_ssize_t steps) noexcept:
    # Whether the array broadcasts to (rows, steps, width) or, with no steps, to (rows, width).
    # It must outlive its view.
    cdef int axis, place, rank = rank_of(array)
    cdef Py_ssize_t length
    if not 0 < rank <= (3 if steps else 2) or length_of(array, rank - 1) != view.width:
        return False
    view.data = cnp.PyArray_BYTES(<cnp.ndarray>array)
    view.strides[0] = view.strides[1] = 0
    view.strides[2] = sizeof(real)
    for axis in range(rank):
        length, place = length_of(array, axis), 3 - rank + axis
        if place == 1 and not steps:
            place = 0
        if length != 1:
            view.strides[place] = cnp.PyArray_STRIDE(<cnp.ndarray>array, axis)
            if place < 2 and length != (steps if place else rows):
                return False
    return True


cdef inline int require_view(View* view, object array, Py_ssize_t rows, Py_ssize_t steps) except -1:
    if array is not None and not look_at(view, array, rows, steps):
        raise ValueError("a kernel was given an array of the wrong shape or type")
    return 0


cdef struct Shape:
    int rank
    cnp.npy_intp lengths[5]


cdef inline Shape then(Shape shape, Py_ssize_t length) noexcept:
    shape.lengths[shape.rank] = length
    shape.rank += 1
    return shape


cdef inline object new_output(View* view, Shape shape, Py_ssize_t steps):
    # An array of this shape, in which each rollout has `steps` rows of the view's width.
    array = cnp.PyArray_SimpleNew(shape.rank, shape.lengths, real_type())
    view.data = cnp.PyArray_BYTES(<cnp.ndarray>array)
    view.strides[2] = sizeof(real)
    view.strides[1] = view.width * sizeof(real)
    view.strides[0] = steps * view.strides[1]
    return array
