"""Checking where a command will write, before it does any long work."""

from __future__ import annotations

import argparse
import os
from collections.abc import Iterable, Sequence
from pathlib import Path


def check_outputs(
    arguments: argparse.Namespace,
    outputs: Iterable[tuple[str | None, Sequence[str]]],
    inputs: Iterable[str | None] = (),
) -> None:
    """Refuse a path that cannot be written, lacks one of its suffixes, or is already in use."""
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
        written.append(path)


def _same_file(one: str, other: str) -> bool:
    if os.path.exists(one) and os.path.exists(other):
        return os.path.samefile(one, other)
    return os.path.realpath(one) == os.path.realpath(other)
