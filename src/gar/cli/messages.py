"""Putting the library's messages and results in the command line's terms."""

from __future__ import annotations

import argparse
import json
import math
import os
import re
import sys
from collections.abc import Iterable, Sequence
from typing import Any

_QUOTED = r"(?<![\w=])'[^']*'"
_OPTION = (
    r"(?<![\w/.-])(?P<name>[a-z][a-z0-9_]*)"
    r"(?:(?P<equals>=)(?P<value>True|False|\[\]|(?=[\w'.-]*[\w']))?|(?![\w/-]|\.\w))"
)


def note(message: str) -> None:
    print(f"gar: {message}", file=sys.stderr)


def describe_error(error: Exception) -> str:
    if isinstance(error, OSError) and error.filename and error.strerror:
        return f"{error.filename}: {error.strerror.lower()}"
    if isinstance(error, MemoryError):
        return "out of memory; use fewer or shorter movements"
    return str(error)


def with_flags(message: str, arguments: argparse.Namespace) -> str:
    """Rewrite the Python options in a message that the running command has as flags."""
    flags = getattr(arguments, "flags", ())

    def rewrite(match: re.Match[str]) -> str:
        name, value = match["name"], match["value"]
        if name is None:
            return match[0]
        flag = ("--no-" if value in ("False", "[]") else "--") + name.replace("_", "-")
        is_subject = match.start() == 0 and message[match.end() :].startswith(" must ")
        # A bare word is an option only if it cannot be prose.
        if flag not in flags or not (match["equals"] or "_" in name or name == "tol" or is_subject):
            return match[0]
        return flag + " " * (value == "")

    message = message.replace(
        "set tasks.joint_names = None (--any-joint-names)", "give --any-joint-names"
    )
    if "--window" in flags:
        message = re.sub(r"window=\((\S+), (\S+)\)", r"--window \1,\2", message)
    if "--learn" in flags:
        message = message.replace("Learner.partial_fit (gar solve --learn)", "--learn")
    # The user's own words, such as a file named dt=0.01.csv, are left alone.
    typed = [word for value in vars(arguments).values() for word in _words(value) if "=" in word]
    return re.sub("|".join([*map(re.escape, typed), _QUOTED, _OPTION]), rewrite, message)


def _words(value: Any) -> list[str]:
    values = value if isinstance(value, list) else [value]
    return [os.fspath(word) for word in values if isinstance(word, str | os.PathLike)]


def strict_json(record: dict[str, Any]) -> str:
    """JSON in which NaN and infinity, which the standard lacks, are null."""
    return json.dumps(_plain(record), allow_nan=False)


def _plain(value: Any) -> Any:
    if hasattr(value, "tolist"):
        value = value.tolist()
    if isinstance(value, float):
        return value if math.isfinite(value) else None
    if isinstance(value, dict):
        return {key: _plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return list(map(_plain, value))
    return os.fspath(value) if isinstance(value, os.PathLike) else value


def aligned(rows: Iterable[Sequence[Any]]) -> str:
    """Rows as a table of left-aligned columns."""
    cells = [[" ".join(str(cell).split()) for cell in row] for row in rows]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    return "\n".join("  ".join(map(str.ljust, row, widths)).rstrip() for row in cells)


def counted(count: float, noun: str) -> str:
    return f"{count:.15g} {noun}{'s' * int(count != 1)}"
