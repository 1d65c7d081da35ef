"""Calling other libraries' readers so that a damaged file gives an error that names it."""

import contextlib
import os
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

from gar import _files
from gar._checks import Array
from gar.errors import InputError

_SECONDS = 120
_MEMORY = 4 * 2**30


@contextlib.contextmanager
def reading(path: str, kind: str) -> Iterator[None]:
    """Around a library's calls, which raise whichever exception the damage leads to."""
    try:
        yield
    except InputError:
        raise
    except Exception as error:
        said = " ".join(str(error).split())[:200]
        raise InputError(path, f"is truncated, damaged or not {kind}: {said}") from None


def converted(path: str) -> dict[str, Array]:
    """The arrays of a MATLAB or C3D file, read in a process of its own."""
    # Compression gains at most 1032 to 1, so a small file that asks for more is damaged.
    memory = min(_MEMORY, 2**29 + 4 * 1032 * os.path.getsize(path))
    script = Path(__file__).with_name("_convert.py")
    settings = {"PYTHONPATH": os.pathsep.join(map(str, sys.path)), "OPENBLAS_NUM_THREADS": "1"}
    with tempfile.TemporaryDirectory() as folder:
        copy = os.path.join(folder, "arrays.npz")
        try:
            child = subprocess.run(
                [sys.executable, "-P", str(script), path, copy, str(memory)],
                env=os.environ | settings,
                stdin=subprocess.DEVNULL,
                capture_output=True,
                timeout=_SECONDS,
            )
        except subprocess.TimeoutExpired:
            raise InputError(path, f"is damaged: it was not read in {_SECONDS} s") from None
        if child.returncode:
            said = child.stderr.decode(errors="replace").splitlines()
            reason = said[-1] if said and child.returncode == 1 else "it is damaged"
            raise InputError(path, f"cannot be read: {reason}")
        return _files.read_npz(copy)
