"""Movements in `.npy`, `.npz` and `.mat` files."""

from __future__ import annotations

import os
import re
import subprocess
import sys
import tempfile
from collections.abc import Iterable, Sequence
from pathlib import Path

import numpy as np

from gar import _files
from gar._checks import Array
from gar.io import _text
from gar.io._columns import Column, Columns, listing
from gar.io._units import fold, is_time, split_name

_MAT_SECONDS = 120
_MAT_MEMORY = 4 * 2**30
_MOST_USUAL_COLUMNS = 12

Variables = dict[str, list[Array]]


class Arrays(Columns):
    """One (samples, columns) array a movement, end to end. `dt` is the file's, if it has one."""

    def __init__(self, path: str, names: Sequence[str], paths: Sequence[Array]) -> None:
        super().__init__(path, names)
        with np.errstate(all="ignore"):
            self._values = np.concatenate(paths, dtype=float, casting="unsafe")
        self.bounds = np.cumsum([0, *map(len, paths)])
        self.dt: float | None = None

    def __len__(self) -> int:
        return len(self._values)

    def place(self, row: int) -> str:
        movement = np.searchsorted(self.bounds, row, "right") - 1
        sample = f"row {row - self.bounds[movement]} (from 0)"
        return f"movement {movement}, {sample}" if len(self.bounds) > 2 else sample

    def cells(self, column: Column) -> list[str]:
        return [f"{value:.17g}" for value in self.numbers([column])[:, 0].tolist()]

    def numbers(self, columns: Iterable[Column], rows: Array | None = None) -> Array:
        chosen = [self.index(column) for column in columns]
        picked = np.arange(len(self)) if rows is None else rows
        values = self._values[picked[:, None], chosen]
        if len(bad := np.argwhere(~np.isfinite(values))):
            row, at = bad[0]
            where = self.where(picked[row], chosen[at])
            raise ValueError(f"{where}: {values[row, at]} is not a finite number")
        return values


def read_arrays(
    path: str,
    variable: str | None,
    time: Column | None,
    columns: Sequence[Column],
    transpose: bool | None,
) -> Arrays:
    """A file's movement array, with its vector of times as one more column."""
    variables = _load(path)
    if not variables:
        raise ValueError(f"{path} holds no arrays of real numbers")
    clock = None
    if isinstance(time, str):
        clock = _find(variables, time)
    elif time is None:
        clocks = [name for name in variables if is_time(split_name(name.split(".")[-1])[0])]
        if len(clocks) > 1:
            raise ValueError(f"{path} holds the times {listing(clocks)}; choose one with time=")
        clock = clocks[0] if clocks else None
    others = {name: arrays for name, arrays in variables.items() if name != clock}
    vectors = [name for name, arrays in others.items() if all(map(_is_vector, arrays))]
    by_name = bool(columns) and all(_find(vectors, str(column)) for column in columns)
    if variable is None and by_name:
        first = variables[_find(vectors, str(columns[0])) or ""]
        names = [name for name in vectors if _sizes(variables[name]) == _sizes(first)]
        pieces = zip(*(variables[name] for name in names), strict=True)
        paths = [np.column_stack([vector.ravel() for vector in piece]) for piece in pieces]
    else:
        name = _choose(path, others, vectors, variable)
        paths = [part for array in variables[name] for part in _movements(path, name, array)]
        samples = variables[clock][0].size if clock else None
        paths = _orient(path, paths, samples, transpose)
        names = [""] * paths[0].shape[1]
    if clock:
        paths = _with_times(path, paths, clock, variables[clock])
        names.append(clock)
    table = Arrays(path, names, paths)
    if clock:
        table.stems[-1], table.units[-1] = split_name(clock.split(".")[-1])
    if not names[0]:
        unit = split_name(name)[1]
        table.units = [own if names[at] else unit for at, own in enumerate(table.units)]
    if time is None and (step := variables.get("dt")) and step[0].size == 1:
        table.dt = float(step[0].item())
    return table


def _load(path: str) -> Variables:
    size = _text.checked_size(path)
    if path.lower().endswith(".mat"):
        stored = _read_mat(path, size)
    elif path.lower().endswith(".npz"):
        stored = _files.read_npz(path)
    else:
        with open(path, "rb") as file:
            try:
                stored = {"array": _files.read_npy(file, size)}
            except Exception as error:  # NumPy's header parser raises many kinds
                raise ValueError(
                    f"{path} is truncated, damaged or not an .npy file of numbers: {error}"
                ) from None
    variables: Variables = {}
    for key, array in stored.items():
        for name, values in [(f, array[f]) for f in array.dtype.names or ()] or [(key, array)]:
            if values.dtype.kind in "fiu" and values.size:
                variables.setdefault(re.sub(r"\{\d+\}", "", name), []).append(values)
    return variables


def _read_mat(path: str, size: int) -> dict[str, Array]:
    # Compression gains at most 1032 to 1, so a small file that asks for more is damaged.
    memory = min(_MAT_MEMORY, 2**29 + 4 * 1032 * size)
    script = Path(__file__).with_name("_mat_to_npz.py")
    settings = {"PYTHONPATH": os.pathsep.join(map(str, sys.path)), "OPENBLAS_NUM_THREADS": "1"}
    with tempfile.TemporaryDirectory() as folder:
        copy = os.path.join(folder, "arrays.npz")
        try:
            child = subprocess.run(
                [sys.executable, "-P", str(script), path, copy, str(memory)],
                env=os.environ | settings,
                stdin=subprocess.DEVNULL,
                capture_output=True,
                timeout=_MAT_SECONDS,
            )
        except subprocess.TimeoutExpired:
            raise ValueError(f"{path} is damaged: it was not read in {_MAT_SECONDS} s") from None
        if child.returncode:
            said = child.stderr.decode(errors="replace").splitlines()
            reason = said[-1] if said and child.returncode == 1 else "it is damaged"
            raise ValueError(f"cannot read {path}: {reason}")
        return _files.read_npz(copy)


def _find(names: Iterable[str], wanted: str) -> str | None:
    """The variable called `wanted`, in any case if that leaves no doubt."""
    alike = [name for name in names if fold(name) == fold(wanted)]
    return wanted if wanted in alike else alike[0] if len(alike) == 1 else None


def _is_vector(array: Array) -> bool:
    return array.size > 1 and array.size in array.shape


def _sizes(arrays: Sequence[Array]) -> list[int]:
    return [array.size for array in arrays]


def _choose(path: str, variables: Variables, vectors: list[str], wanted: str | None) -> str:
    if wanted is None:
        matrices = [
            name
            for name, arrays in variables.items()
            if name not in vectors and max(_sizes(arrays)) > 1
        ]
        if len(candidates := matrices or vectors) == 1:
            return candidates[0]
    elif name := _find(variables, str(wanted)):
        return name
    held = listing(f"{name!r} {arrays[0].shape}" for name, arrays in variables.items())
    lack = "" if wanted is None else f" has no variable {wanted!r}; it"
    raise ValueError(
        f"{path}{lack} holds {held or 'only times'}: "
        "name the movement with variable=, or its vectors with columns="
    )


def _movements(path: str, name: str, array: Array) -> list[Array]:
    if not 1 <= array.ndim <= 3:
        raise ValueError(
            f"{path}: {name!r} must have shape (samples, columns) or "
            f"(movements, samples, columns), got {array.shape}"
        )
    if array.ndim == 3:
        _text.within_limit(path, len(array) * array.shape[1], _text.MAX_ROWS, "rows")
        return list(array)
    return [array.reshape(-1, 1) if array.size in array.shape else array]


def _orient(
    path: str, paths: list[Array], samples: int | None, transpose: bool | None
) -> list[Array]:
    """The paths with time down their rows, given the number of times if there are any."""
    rows, width = paths[0].shape
    if transpose is None:
        transpose = width == samples != rows
        if samples not in (rows, width) and width > max(rows, _MOST_USUAL_COLUMNS):
            raise ValueError(
                f"{path} has {rows} rows of {width} columns; give transpose=True if time runs "
                "along its rows, else transpose=False"
            )
    paths = [part.T for part in paths] if transpose else paths
    if len(widths := {part.shape[1] for part in paths}) > 1:
        raise ValueError(f"{path}: its movements differ in their columns: {sorted(widths)}")
    _text.within_limit(path, widths.pop(), _text.MAX_COLUMNS, "columns")
    return paths


def _with_times(path: str, paths: list[Array], clock: str, times: list[Array]) -> list[Array]:
    if len(times) == 1:
        shared = _is_vector(times[0])
        times = times * len(paths) if shared else list(np.atleast_1d(times[0]))
    if _sizes(times) != [len(part) for part in paths]:
        raise ValueError(
            f"{path}: {clock!r} has {sum(_sizes(times))} times for {sum(map(len, paths))} "
            "samples; name the right variable with time=, or ignore it with time=False"
        )
    return [np.column_stack([part, t.ravel()]) for part, t in zip(paths, times, strict=True)]
