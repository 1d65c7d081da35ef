"""Putting the library's messages and results in the command line's terms."""

import argparse
import contextlib
import csv
import io
import json
import logging
import math
import os
import shlex
import sys
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

from gar.errors import InputError

# The flags that bear on each status, since a result's reason names Python's options.
_REMEDIES = {
    "settled": ("--effort", "--tol"),
    "out_of_trials": ("--max-trials",),
    "stalled": ("--tol", "--duration", "--learn"),
    "sparsity": ("--max-primitives",),
    "noise": ("--tol",),
    "rough_target": ("--smooth",),
    "command_limit": ("--duration", "--command-limits", "--command-rate", "--command-acceleration"),
    "motion_limit": ("--position-limits", "--velocity-limit"),
    "unstable": ("--feedback", "--kp", "--gravity"),
    "no_response": ("--command-limits", "--dt"),
    "aborted": ("--duration", "--stray", "--dt"),
    "saturated": ("--duration",),
    "drift": ("--tol",),
    "no_safe_start": ("--rest-command", "--feedback", "--kp"),
}


def note(message: str) -> None:
    print(f"gar: {message}", file=sys.stderr)


def describe_error(error: Exception) -> str:
    if isinstance(error, InputError):
        return error.worded(as_flag)
    if isinstance(error, OSError) and error.filename and error.strerror:
        return f"{error.filename}: {error.strerror.lower()}"
    if isinstance(error, MemoryError):
        return "out of memory; use fewer or shorter movements"
    return str(error)


def as_flag(option: str, value: Any) -> str:
    """A Python option, with any value, as it is typed in a shell."""
    flag = option.replace("_", "-")
    if value is False or value == []:
        return f"--no-{flag}"
    if value is None or value is True:
        return f"--{flag}"
    if isinstance(value, dict):
        value = [f"{key}={item}" for key, item in value.items()]
    csv.writer(line := io.StringIO()).writerow(
        value if isinstance(value, list | tuple) else [value]
    )
    text = value if isinstance(value, str) else line.getvalue().strip()
    typed = (
        f"'{text}'" if isinstance(value, str) and shlex.quote(text) == text else shlex.quote(text)
    )
    return f"--{flag} {typed}"


def reason_with_flags(status: str, reason: str, arguments: argparse.Namespace) -> str:
    flags = [flag for flag in _REMEDIES.get(status, ()) if flag in arguments.flags]
    return reason + f" (see {', '.join(flags)})" * bool(flags)


@contextlib.contextmanager
def noting_readings() -> Iterator[dict[str, Any]]:
    """Print what the readers take for what, once for files that are alike, and collect it."""
    readings: dict[str, Any] = {}

    class Notes(logging.Handler):
        def emit(self, record: Any) -> None:
            path, roles = record.args
            if roles not in readings.values():
                parts = (f"{role} {', '.join(map(_column, own))}" for role, own in roles.items())
                note(f"read {path}: {'; '.join(parts)}")
            readings[path] = roles

    logger, handler = logging.getLogger("gar.io"), Notes()
    level = logger.level
    logger.setLevel(logging.INFO)
    logger.addHandler(handler)
    try:
        yield readings
    finally:
        logger.removeHandler(handler)
        logger.setLevel(level)


def _column(read: dict[str, Any]) -> str:
    return repr(read["column"]) + f" in {read['unit']}" * bool(read["unit"])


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
    return "\n".join("  ".join(map(str.ljust, row, widths, strict=True)).rstrip() for row in cells)


def counted(count: float, noun: str) -> str:
    return f"{count:.15g} {noun}{'s' * int(count != 1)}"


def listed(values: Iterable[float], unit: str = "", digits: int = 3) -> str:
    """A value for each output, or the one that they share."""
    texts = [f"{value:.{digits}g}" for value in values]
    return f"{', '.join(texts[:1] if len(set(texts)) == 1 else texts)} {unit}".strip()
