"""MATLAB files."""

from __future__ import annotations

from typing import Any

import numpy as np

from gar._checks import Array
from gar._extras import require
from gar._files import PathLike, atomic_write
from gar.io import _text
from gar.io.formats._guarded import converted

_MOST_BYTES = 2**31  # for each variable


def read_mat(path: str) -> dict[str, Array]:
    _text.checked_size(path)
    with open(path, "rb") as file:
        if file.read(10) == b"MATLAB 7.3":
            require("pymatreader", extra="hdf5")
    return converted(path)


def write_mat(path: PathLike, arrays: dict[str, Any]) -> None:
    from scipy.io import savemat

    for name, array in arrays.items():
        if isinstance(array, np.ndarray) and array.nbytes >= _MOST_BYTES:
            raise ValueError(f"{name} is past the 2 GiB that a .mat file holds; write .npz")
        # As cell arrays, strings are not padded to one length.
        if isinstance(array, np.ndarray) and array.dtype.kind == "U":
            arrays[name] = array.astype(object)
    with atomic_write(path) as file:
        savemat(file, arrays, oned_as="column")
