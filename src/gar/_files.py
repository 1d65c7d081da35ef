"""Writing files whole or not at all, and reading gar's own archives safely."""

import contextlib
import io
import math
import os
from collections.abc import Iterator, Mapping
from typing import IO, Any

import numpy as np

from gar._checks import Array

type PathLike = str | os.PathLike[str]

MAX_ARCHIVE_BYTES = 8 * 2**30
# Marks a picture or an export as one that a later run may replace.
SIGNATURE = "Written by gar"


@contextlib.contextmanager
def atomic_write(path: PathLike) -> Iterator[IO[bytes]]:
    """Open a binary file that replaces `path` only once it is complete and on disk."""
    target = os.path.realpath(path)
    if os.path.exists(target) and not os.path.isfile(target):
        raise OSError(f"cannot write {os.fspath(path)}: it is not a regular file")
    draft = os.path.join(os.path.dirname(target), f".gar-{os.urandom(6).hex()}.tmp")
    try:
        with open(draft, "xb") as file:
            if os.path.exists(target):
                os.chmod(draft, os.stat(target).st_mode)
            yield file
            file.flush()
            os.fsync(file.fileno())
        os.replace(draft, target)
    except OSError as error:
        if error.errno is None:
            raise
        raise OSError(error.errno, error.strerror, os.fspath(path)) from None
    finally:
        with contextlib.suppress(OSError):
            os.remove(draft)


@contextlib.contextmanager
def exclusive(path: PathLike) -> Iterator[None]:
    """Wait for one's turn to read a file and replace it, so that no writer undoes another."""
    import fcntl

    while True:
        with open(path, "r+b") as file:
            fcntl.flock(file, fcntl.LOCK_EX)
            # Whoever had the last turn may have put a new file in its place.
            if os.path.samestat(os.fstat(file.fileno()), os.stat(path)):
                yield
                return


def write_archive(path: PathLike, kind: str, version: int, arrays: Mapping[str, Any]) -> None:
    # Packed in memory first: on a full disk NumPy 1 leaves its archive open, to fail again later.
    packed = io.BytesIO()
    np.savez(packed, kind=f"gar {kind}", format_version=version, **arrays)
    with atomic_write(path) as file:
        file.write(packed.getbuffer())


def read_npz(path: PathLike, *, skip_objects: bool = False) -> dict[str, Array]:
    """Every array of an `.npz` file. Sizes are checked first, and nothing is unpickled."""
    import zipfile

    with open(path, "rb") as file:
        try:
            with zipfile.ZipFile(file) as archive:
                members = archive.infolist()
                if sum(member.file_size for member in members) > MAX_ARCHIVE_BYTES:
                    raise ValueError(f"it unpacks to more than {MAX_ARCHIVE_BYTES >> 30} GiB")
                arrays = {
                    member.filename[:-4]: read_npy(archive.open(member), member.file_size)
                    for member in members
                    if member.filename.endswith(".npy")
                }
                found = {name: array for name, array in arrays.items() if array is not None}
                if len(found) < len(arrays) and not skip_objects:
                    raise ValueError("it holds a pickled object")
                return found
        except Exception as error:  # zipfile, zlib and NumPy each raise their own kinds
            raise ValueError(
                f"{os.fspath(path)} is truncated, damaged or not an .npz file: {error}"
            ) from None


def read_npy(file: IO[bytes], size: int) -> Array | None:
    """The array in an open `.npy` file of `size` bytes, or None if it is pickled."""
    npy = np.lib.format
    wide = npy.read_magic(file) != (1, 0)
    shape, _, dtype = (npy.read_array_header_2_0 if wide else npy.read_array_header_1_0)(file)
    if dtype.hasobject:
        return None
    if math.prod(shape) * dtype.itemsize > size:
        raise ValueError(f"an array of shape {shape} does not fit in its {size} bytes")
    file.seek(0)
    return npy.read_array(file, allow_pickle=False)


@contextlib.contextmanager
def read_archive(path: PathLike, kind: str, version: int) -> Iterator[dict[str, Array]]:
    """The arrays of one of gar's files. Faults found in them are reported with its name."""
    name = os.fspath(path)
    arrays = read_npz(path)
    if str(arrays.get("kind")) != f"gar {kind}":
        raise ValueError(f"{name} is not a gar {kind} file")
    try:
        found = int(arrays["format_version"])
        if found <= version:
            yield arrays
    except KeyError as error:
        raise ValueError(f"{name} is damaged: it lacks {error}") from None
    except (TypeError, ValueError, IndexError) as error:
        raise ValueError(f"{name} is damaged: {error}") from None
    if found > version:
        raise ValueError(
            f"{name} has format version {found}, newer than the {version} that this gar reads; "
            "upgrade gar"
        )


def section(arrays: Mapping[str, Array], prefix: str) -> dict[str, Array]:
    """The arrays whose names start with `prefix`, without it."""
    return {k.removeprefix(prefix): x for k, x in arrays.items() if k.startswith(prefix)}
