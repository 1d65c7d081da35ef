"""Digests of gar's own code, so that a stored job is reused only by the code that made it."""

import functools
import hashlib
import inspect
from collections.abc import Iterable
from importlib.machinery import EXTENSION_SUFFIXES
from pathlib import Path

import gar
from gar import _core

SOURCES = Path(gar.__file__).parent
# An editable install keeps the compiled kernels apart from their sources.
KERNELS = Path(inspect.getfile(inspect.getmodule(_core.instruction_sets) or _core)).parent
_SOURCE_SUFFIXES = {".py", ".pyx", ".pxd", ".pxi", ".h"}


@functools.cache
def code_version() -> str:
    """The version, and a digest of the Python and Cython source. Workers must have the same."""
    files = (path for path in SOURCES.rglob("*") if path.suffix in _SOURCE_SUFFIXES)
    return f"{gar.__version__}+{_digest(SOURCES, files)}"


@functools.cache
def build_version() -> str:
    """A digest of the compiled kernels, which a compiler or its flags can change too."""
    return _digest(KERNELS, KERNELS.glob(f"*{EXTENSION_SUFFIXES[0]}"))


def _digest(root: Path, files: Iterable[Path]) -> str:
    total = hashlib.sha256()
    for path in sorted(files):
        total.update(path.relative_to(root).as_posix().encode())
        total.update(hashlib.sha256(path.read_bytes()).digest())
    return total.hexdigest()[:12]
