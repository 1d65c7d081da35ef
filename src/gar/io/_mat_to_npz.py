"""A script that copies the numeric arrays of a MATLAB file into an `.npz` file.

SciPy's compiled reader can crash on a damaged file, so it gets a process of its own.
Arguments: source, destination, and the bytes of memory allowed.
"""

from __future__ import annotations

import contextlib
import sys
import zipfile
from collections.abc import Iterator
from typing import Any

import numpy as np


def flatten(name: str, value: Any) -> Iterator[tuple[str, Any]]:
    """Numeric arrays, named `struct.field`, with `{i}` for elements of cell and struct arrays."""
    if not isinstance(value, np.ndarray):
        return
    if value.dtype.kind in "fiu":
        yield name, value
    elif value.dtype.names:
        for at, record in enumerate(value.ravel("F")):
            for field in value.dtype.names:
                yield from flatten(f"{name}{{{at}}}.{field}", record[field])
    elif value.dtype.kind == "O":
        for at, element in enumerate(value.ravel("F")):
            yield from flatten(f"{name}{{{at}}}", element)


def main(source: str, destination: str, memory: str) -> None:
    from scipy.io import loadmat

    # Not every system has these limits; the parent's deadline holds on all.
    with contextlib.suppress(ImportError, ValueError, OSError):
        import resource

        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
        # On top of what is already mapped, which grows with the number of cores.
        with open("/proc/self/statm") as pages:
            limit = int(pages.read().split()[5]) * resource.getpagesize() + int(memory)
        resource.setrlimit(resource.RLIMIT_DATA, (limit, limit))
    try:
        variables = loadmat(source, appendmat=False)
    except NotImplementedError:
        sys.exit("it is a version 7.3 file; save it again with MATLAB's -v7 switch")
    except MemoryError:
        sys.exit("it is damaged, or its arrays are past the limit on memory")
    except Exception as error:  # SciPy raises whichever kind the damage leads to
        sys.exit(f"it is truncated, damaged or not a MATLAB file ({str(error)[:100]!r})")
    with zipfile.ZipFile(destination, "w") as archive:
        for variable, value in variables.items():
            for name, array in () if variable.startswith("__") else flatten(variable, value):
                with archive.open(f"{name}.npy", "w", force_zip64=True) as member:
                    np.save(member, array)


if __name__ == "__main__":
    main(*sys.argv[1:])
