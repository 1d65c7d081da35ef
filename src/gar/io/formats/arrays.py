"""Files of named arrays: NumPy's, MATLAB's and HDF5."""

import fnmatch
import os
import re
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from gar import _checks, _files
from gar._checks import Array
from gar._extras import require
from gar.errors import InputError
from gar.io import _text
from gar.io._columns import Column, Columns, as_list, columns_of, listing
from gar.io._options import Options
from gar.io._units import fold, is_time, split_name
from gar.io.formats._guarded import converted, reading

HDF5 = (".h5", ".hdf5", ".hdf")
SUFFIXES = (".npy", ".npz", ".mat", *HDF5)

_AXES = ("movement", "time", "column")
_WEIGHTS = ("weight", "weights")
_MOST_USUAL_COLUMNS = 12

# Each name has an array for each cell or element of a struct array. HDF5's are read when chosen.
Variables = dict[str, list[Any]]


def read(path: str, options: Options, wanted: Sequence[Column]) -> Columns:
    """The variables among `wanted` side by side, or else the file's one matrix, with its times."""
    suffix = path[path.rfind(".") :].lower()
    if suffix in HDF5:
        h5py = require("h5py", extra="hdf5")
        with reading(path, "an HDF5 file"):
            file, names = h5py.File(path, "r"), []  # type: ignore[var-annotated]
            file.visit(names.append)
        with file:
            sets = {name: file[name] for name in names if isinstance(file[name], h5py.Dataset)}
            return _columns(path, sets, options, wanted)
    if suffix == ".mat":
        with open(path, "rb") as file:
            if file.read(10) == b"MATLAB 7.3":
                require("pymatreader", extra="hdf5")
        return _columns(path, converted(path), options, wanted)
    if suffix == ".npz":
        return _columns(path, _files.read_npz(path, skip_objects=True), options, wanted)
    with reading(path, "an .npy file"), open(path, "rb") as file:
        array = _files.read_npy(file, os.path.getsize(path))
    return _columns(path, {} if array is None else {"array": array}, options, wanted)


def _columns(
    path: str, stored: Mapping[str, Any], options: Options, wanted: Sequence[Column]
) -> Columns:
    variables: Variables = {}
    for key, array in stored.items():
        for name, values in [(f, array[f]) for f in array.dtype.names or ()] or [(key, array)]:
            if values.dtype.kind in "fiub" and values.size:
                variables.setdefault(re.sub(r"\{\d+\}", "", name), []).append(values)
    if not variables:
        raise InputError(path, "holds no arrays of real numbers; pickled objects are not read")
    clock = _clock(path, variables, options.time)
    chosen = [name for name in map(str, wanted) if _find(variables, name) and name != clock]
    main, all_found = None, 0 < len(chosen) == len(wanted)
    chosen += [n for n, x in variables.items() if fold(n) in _WEIGHTS and x[0].size > 1]
    if options.variable is not None or not all_found:
        others = {name: x for name, x in variables.items() if name not in (clock, *chosen)}
        main = _main_variable(path, others, options.variable)
    times = _find(variables, clock) if clock else []
    samples = max(times[0].shape, default=1) if times else None
    own = "targets" in variables and "q0" in variables  # one of gar's results
    blocks: dict[str, list[Array]] = {}
    for name in dict.fromkeys(filter(None, [main, *chosen])):
        split = (_movements(path, name, x, samples, options, own) for x in _find(variables, name))
        blocks[name] = [movement for movements in split for movement in movements]
    lengths = [max(map(len, parts)) for parts in zip(*blocks.values(), strict=False)]
    if clock:
        shared = len(times) == 1 and times[0].size == samples
        parts = times * len(lengths) if shared else times if times[1:] else np.asarray(times[0])
        blocks[clock] = [np.reshape(part, (-1, 1)) for part in parts]
    columns = []
    for name, movements in blocks.items():
        block = _joined(path, name, movements, lengths, name == clock)
        for at, vector in enumerate(block.T):
            label = "" if name == main else f"{name}.{at}" if block.shape[1] > 1 else name
            columns.append((label, vector, name))
    table = columns_of(path, columns)
    table.splits = np.cumsum(lengths)[:-1].tolist()
    table.units = [split_name(family)[1] for family in table.families]
    for role, variable in ("columns", main), ("time", clock):
        table.roles[role] = [at for at, family in enumerate(table.families) if family == variable]
    if options.time is None and (step := variables.get("dt")) and step[0].size == 1:
        table.dt = float(np.asarray(step[0]).item())
    return table


def _find(variables: Variables, wanted: str) -> list[Any]:
    """The arrays called `wanted`, in any case, or all that a pattern such as demo_*/q matches."""
    if wanted in variables:
        return variables[wanted]
    alike = [name for name in variables if fold(name) == fold(wanted).lstrip("/")]
    if len(alike) != 1:
        alike = fnmatch.filter(variables, wanted)
    alike.sort(key=lambda name: [int(number) for number in re.findall(r"\d{1,18}", name)])
    return [array for name in alike for array in variables[name]]


def _clock(path: str, variables: Variables, time: Column | None) -> str | None:
    if time is not None:
        return time if isinstance(time, str) and _find(variables, time) else None
    clocks = [n for n in variables if is_time(fold(split_name(re.split("[./]", n)[-1])[0]))]
    if len(clocks) > 1:
        raise InputError(path, f"holds the times {listing(clocks)}", "choose one with {time}")
    return clocks[0] if clocks else None


def _main_variable(path: str, variables: Variables, wanted: str | None) -> str:
    if wanted is None:
        series = [name for name, [first, *_] in variables.items() if first.size > 1]
        matrices = [n for n in series if variables[n][0].size not in variables[n][0].shape]
        if len(candidates := matrices or series) == 1:
            return candidates[0]
    elif _find(variables, str(wanted)):
        return str(wanted)
    held = listing(f"{name!r} {arrays[0].shape}" for name, arrays in variables.items())
    lack = "" if wanted is None else f"has no variable {wanted!r} of numbers; it "
    advice = "name the movement with {variable}, or its vectors as the columns to read"
    raise InputError(path, f"{lack}holds {held or 'nothing else'}", advice)


def _movements(
    path: str, name: str, stored: Any, samples: int | None, options: Options, own: bool
) -> list[Array]:
    """A variable as one (samples, columns) array for each movement."""
    if not 1 <= stored.ndim <= 3:
        raise InputError(path, f"has {name!r} of shape {stored.shape}, not of one to three axes")
    _checks.size_within_limit(f"{path}: {name!r}", stored.shape)
    with reading(path, "a file of arrays"):
        array = np.asarray(stored)
    if array.ndim == 3:
        axes = _AXES if own else _axes(path, name, array, samples, options)
        array = array.transpose([axes.index(axis) for axis in _AXES])
        _text.within_limit(path, len(array) * array.shape[1], _text.MAX_ROWS, "rows")
        return list(array)
    if array.size in array.shape:
        return [array.reshape(-1, 1)]
    (rows, width), transpose = array.shape, options.transpose
    if transpose is None:
        transpose = width == samples != rows
        if samples not in (rows, width) and width > max(rows, _MOST_USUAL_COLUMNS):
            advice = "give {transpose:True} if time runs along its rows, else {transpose:False}"
            raise InputError(path, f"has {rows} rows of {width} columns", advice)
    return [array.T if transpose else array]


def _axes(
    path: str, name: str, array: Array, samples: int | None, options: Options
) -> Sequence[str]:
    """What three axes stand for. NumPy's habit puts the movements first, and MATLAB's last."""
    if options.axes is not None:
        given = re.split(r"[, ]+", ",".join(as_list(options.axes)).strip())
        if sorted(axes := [axis.removesuffix("s") for axis in given]) != sorted(_AXES):
            raise InputError(None, f"got {given}", f"{{axes}} must order {listing(_AXES)}")
        return axes
    if options.transpose is not None:
        return ("movement", "column", "time") if options.transpose else _AXES
    shape, matlab = array.shape, path.lower().endswith(".mat")
    if samples in shape:
        time = 1 if shape[1] == samples else shape.index(samples)
    else:
        # There may be more movements than samples, but only along time are the values smooth.
        with np.errstate(all="ignore"):
            first, second = (np.nansum(np.diff(array[:50] * 1.0, n, axis=1) ** 2) for n in (1, 2))
        smooth = shape[1] > _MOST_USUAL_COLUMNS and second < first
        time = 1 if smooth or shape[1] == max(shape) else int(np.argmax(shape))
    # MATLAB's users also store (column, time, movement).
    if time == 1 and not (matlab and 1 < shape[0] <= shape[2]):
        return _AXES
    if time == 0 and matlab:
        return "time", "column", "movement"
    advice = "order them, as in {axes:'time,column,movement'} or {axes:'movement,time,column'}"
    raise InputError(path, f"has {name!r} with axes of lengths {shape}", advice)


def _joined(path: str, name: str, parts: list[Array], lengths: list[int], clock: bool) -> Array:
    """A variable's movements end to end. Commands may lack the last sample of the positions."""
    if len(widths := {part.shape[1] for part in parts}) > 1:
        raise InputError(path, f"has movements of {sorted(widths)} columns in {name!r}")
    _text.within_limit(path, widths.pop(), _text.MAX_COLUMNS, "columns")
    spare = [length - len(part) for length, part in zip(lengths, parts, strict=False)]
    if len(parts) != len(lengths) or not set(spare) <= {0, 0 if clock else 1}:
        cause = f"has {sum(map(len, parts))} samples in {name!r}, not {sum(lengths)}"
        advice = "name the right one with {time}, or give {time:False}"
        raise InputError(path, cause, advice * clock)
    return np.vstack([np.vstack([p, p[len(p) - n :]]) for p, n in zip(parts, spare, strict=True)])
