"""Checking where a command will write, before it does any long work."""

import argparse
import contextlib
import hashlib
import os
import re
import zipfile
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path

from gar._files import SIGNATURE

# The header rows of a result, of its summary, of `gar classify`, of a trial and of a prefilter.
_OWN_HEADER = re.compile(
    rb'task,time \[s\],.* target|task,name,solved,trials,duration \[s\],|(.*,)?predicted,"?p\('
    rb'|time \[s\],.* expected( \[\w+\])?"?\n|tap,samples ahead,dt \[s\],'
)
_END_BYTES = 2**16


def check_outputs(
    arguments: argparse.Namespace,
    outputs: Iterable[tuple[str | None, Sequence[str]]],
    inputs: Iterable[str | None] = (),
    expendable: Callable[[str], bool] = lambda path: False,
) -> None:
    """Refuse a path that cannot be written, lacks one of its suffixes, or holds someone's work.

    An output with no suffixes is a library, or another file that `--in-place` updates.
    `expendable` knows further files that may be replaced.
    """
    read = [path for path in (*inputs, *arguments.option_files) if path]
    written: list[str] = []
    for path, suffixes in outputs:
        if path is None:
            continue
        if any(_same_file(path, other) for other in read):
            library = not suffixes and "--in-place" in arguments.flags
            remedy = ", or give --in-place to update the library" if library else ""
            raise ValueError(f"{path} is an input; write to another file{remedy}")
        if any(_same_file(path, other) for other in written):
            raise ValueError(f"{path} is named for two outputs")
        target = Path(os.path.realpath(path))
        if path.endswith(os.sep) or (target.exists() and not target.is_file()):
            raise ValueError(f"cannot write {path!r}: it is not a regular file")
        if suffixes and Path(path).suffix.lower() not in suffixes:
            raise ValueError(f"{path} must end in {' or '.join(suffixes)}")
        if not target.parent.is_dir():
            raise ValueError(f"cannot write {path}: there is no folder {target.parent}")
        if not all(os.access(p, os.W_OK) for p in (target.parent, target) if p.exists()):
            raise ValueError(f"cannot write {path}: permission denied")
        asked = vars(arguments)
        allowed = asked.get("force") or (asked.get("in_place") and not suffixes)
        if target.exists() and not (allowed or expendable(path) or _is_expendable(target)):
            raise ValueError(
                f"{path} exists and is not one of gar's results; write to another file, or give "
                "--force to replace it"
            )
        written.append(path)


def _is_expendable(path: Path) -> bool:
    """Whether a file is empty, or is a result or a picture that gar wrote."""
    if zipfile.is_zipfile(path):
        with contextlib.suppress(zipfile.BadZipFile), zipfile.ZipFile(path) as archive:
            return "written_by_gar.npy" in archive.namelist()
    with open(path, "rb") as file:
        head = file.read(_END_BYTES)
        file.seek(max(path.stat().st_size - _END_BYTES, 0))
        tail = file.read()
    if path.suffix.lower() == ".csv":
        return not head or bool(_OWN_HEADER.match(head))
    return not head or SIGNATURE.encode() in head + tail


def digest(path: str) -> str:
    """A fingerprint of a file, or of the files in a bag's folder."""
    parts = filter(Path.is_file, sorted(Path(path).iterdir())) if os.path.isdir(path) else [path]
    whole = hashlib.sha256()
    for part in parts:
        with open(part, "rb") as file:
            whole.update(hashlib.file_digest(file, "sha256").digest())
    return whole.hexdigest()


def _same_file(one: str, other: str) -> bool:
    if os.path.exists(one) and os.path.exists(other):
        return os.path.samefile(one, other)
    return os.path.realpath(one) == os.path.realpath(other)
