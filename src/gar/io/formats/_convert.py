"""A script that copies the arrays of a MATLAB or C3D file into an `.npz` file.

Their compiled readers can crash or hang on a damaged file, so they get a process of their own.
Arguments: source, destination, and the bytes of memory allowed.
"""

import contextlib
import importlib
import resource
import sys
import zipfile
from collections.abc import Iterator
from typing import Any

import numpy as np


def flatten(name: str, value: Any) -> Iterator[tuple[str, Any]]:
    """Arrays, named `struct.field`, with `{i}` for elements of cell and struct arrays."""
    if isinstance(value, dict):
        for field, element in value.items():
            yield from flatten(f"{name}.{field}", element)
    elif isinstance(value, list):
        for at, element in enumerate(value):
            yield from flatten(f"{name}{{{at}}}", element)
    elif (value := np.asarray(value)).dtype.kind in "fiuU":
        yield name, value
    elif value.dtype.names:
        for at, record in enumerate(value.ravel("F")):
            for field in value.dtype.names:
                yield from flatten(f"{name}{{{at}}}.{field}", record[field])
    elif value.dtype.kind == "O" and value.ndim:
        for at, element in enumerate(value.ravel("F")):
            yield from flatten(f"{name}{{{at}}}", element)


def load_matlab(source: str) -> dict[str, Any]:
    from scipy.io import loadmat

    try:
        return loadmat(source, appendmat=False)
    except NotImplementedError:  # version 7.3
        from pymatreader import read_mat

        return read_mat(source)


def load_c3d(source: str) -> dict[str, Any]:
    from ezc3d import c3d

    content = c3d(source)
    point, header = content["parameters"]["POINT"], content["header"]["points"]

    def listed(name: str) -> list[str]:
        """Past 255 points, a list goes on in LABELS2 and so forth."""
        parts = sorted(key for key in point if key.rstrip("0123456789") == name)
        return [text.strip() for key in parts for text in point[key]["value"]]

    # A model's outputs are stored as points too, and each kind has its own unit.
    kinds = "ANGLE", "FORCE", "MOMENT", "POWER", "SCALAR"
    own = {label: listed(f"{kind}_UNITS") for kind in kinds for label in listed(f"{kind}S")}
    units = ["".join(own.get(label, listed("UNITS"))[:1]) for label in listed("LABELS")]
    return {
        "points": content["data"]["points"][:3],
        "labels": np.array(listed("LABELS"), str),
        "units": np.array(units, str),
        "rate": np.array(header["frame_rate"]),
        "first_frame": np.array(header["first_frame"]),
    }


def main(source: str, destination: str, memory: str) -> None:
    is_c3d = source.lower().endswith(".c3d")
    # Imported before the limit on memory is set.
    importlib.import_module("ezc3d" if is_c3d else "scipy.io")
    # Not every system has these limits; the parent's deadline holds on all.
    with contextlib.suppress(ValueError, OSError):
        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
        # On top of what is already mapped, which grows with the number of cores.
        with open("/proc/self/statm") as pages:
            limit = int(pages.read().split()[5]) * resource.getpagesize() + int(memory)
        resource.setrlimit(resource.RLIMIT_DATA, (limit, limit))
    try:
        variables = load_c3d(source) if is_c3d else load_matlab(source)
    except MemoryError:
        sys.exit("it is damaged, or its arrays are past the limit on memory")
    except Exception as error:  # the readers raise whichever kind the damage leads to
        sys.exit(f"it is truncated, damaged or of another format ({str(error)[:100]!r})")
    with zipfile.ZipFile(destination, "w") as archive:
        for variable, value in variables.items():
            for name, array in () if variable.startswith("__") else flatten(variable, value):
                with archive.open(f"{name}.npy", "w", force_zip64=True) as member:
                    np.save(member, array)


if __name__ == "__main__":
    main(*sys.argv[1:])
