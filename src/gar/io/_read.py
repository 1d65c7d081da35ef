"""`read_tasks`: from files to a batch of movements."""

from __future__ import annotations

import math
import os
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from gar import _checks
from gar._checks import Array
from gar._files import PathLike
from gar.io import _sampling
from gar.io._arrays import read_arrays
from gar.io._columns import Column, Columns, as_list, listing
from gar.io._meaning import known_unit
from gar.io._opensim import read_markers, read_motion
from gar.io._recordings import Reader, Recording, Request
from gar.io._table import read_table
from gar.io._units import TIMES
from gar.tasks import DEFAULT_TOLERANCE, Tasks, step_count

if TYPE_CHECKING:
    from numpy.typing import ArrayLike


def read_tasks(
    paths: PathLike | Iterable[PathLike],
    *,
    time: Column | None = None,
    columns: Column | Sequence[Column] | None = None,
    joint_names: Sequence[str] = (),
    unit: str | Sequence[str] | None = None,
    time_unit: str | None = None,
    space: str | None = None,
    group: Column | Sequence[Column] | None = None,
    window: tuple[float | None, float | None] | None = None,
    dt: float | None = None,
    duration: float | None = None,
    steps: int | None = None,
    smooth: float | None = None,
    unwrap: bool | None = None,
    initial: str = "auto",
    centre: ArrayLike | None = None,
    scale: float | None = None,
    start: ArrayLike | None = None,
    variable: str | None = None,
    transpose: bool | None = None,
    header: int | None = None,
    decimal: str | None = None,
    max_gap: float | None = None,
    large_values: bool = False,
) -> Tasks:
    """Read the movements in one file or several, in SI units and on one even time grid.

    The formats are delimited text (also `.gz`), `.npy`, `.npz`, `.mat`, `.mot`, `.sto` and
    `.trc`. Where a file leaves something in doubt, a ValueError names the option that settles it.

    Parameters
    ----------
    time : name or position, optional
        The column or variable of times. The default is one named like `time` or `t`;
        False ignores it.
    columns : names or positions (from 0), optional
        The coordinates. A `.trc` marker's name stands for its three.
    joint_names : sequence of str, optional
        A plant's joints. Without `columns`, columns named after them are put in this order.
    unit : "rad", "deg", "m", "cm" or "mm", or one for each column
        Needed unless the file states it.
    time_unit : "s", "ms", "us", "ns" or "min", optional
        The default is what the file states, else seconds if the steps look like seconds.
    space : "joint" or "cartesian", optional
        The default is Cartesian if every unit is a length.
    group : names or positions, optional
        The columns that tell movements apart. The default is one named `task`.
    window : (start, stop), optional
        The part to keep, in seconds on the file's clock. None leaves an end open.
    dt : float, optional
        The step of the result. Timed samples are resampled to it; untimed ones are taken to
        be this far apart, unless `duration` is given.
    duration : float, optional
        Seconds that each movement is to take, whatever it took in the file.
    steps : int, optional
        Resample each movement to this many steps.
    smooth : float, optional
        The cut-off, in Hz, of a low-pass filter without lag.
    unwrap : bool, optional
        Remove (True) or keep (False) jumps of 2 pi. By default they are refused.
    initial : "auto", "rest" or "moving"
        Whether `v0` is estimated: "auto" does so for joints that clearly start in motion.
    centre : (d,) array, optional
        Where to put the centre of each Cartesian movement's bounding box, in metres.
    scale : float, optional
        Enlarge each Cartesian movement about that centre.
    start : (n,) or (B, n) array, optional
        The starting joint positions of Cartesian movements, as in `Tasks`.
    variable : str, optional
        The array in an `.npz` or `.mat` file; `struct.field` for a field.
    transpose : bool, optional
        Whether an array is stored as (columns, samples).
    header, decimal
        As in `read_table`.
    max_gap : float, optional
        The longest time without samples to bridge. The default is ten steps or 0.25 s.
    large_values : bool
        Accept angles beyond a turn and lengths beyond 50 m, which suggest a wrong unit.
    """
    files = [os.fsdecode(path) for path in as_list(paths)]
    if not files:
        raise ValueError("no files were given")
    dt, duration = _positive("dt", dt), _positive("duration", duration)
    smooth, scale = _positive("smooth", smooth), _positive("scale", scale)
    steps = None if steps is None else _checks.count("steps", steps, most=_checks.MAX_STEPS)
    _checks.choice("initial", initial, ("auto", "rest", "moving"))
    request = Request(
        time=time,
        columns=[] if columns is None else as_list(columns),
        joint_names=list(map(str, as_list(joint_names))),
        unit=unit,
        time_unit=None if time_unit is None else known_unit("time_unit", time_unit, TIMES),
        group=group,
        window=None if window is None else _window(window),
        dt=dt,
        duration=duration,
        unwrap=unwrap,
        max_gap=_positive("max_gap", max_gap),
        large_values=large_values,
    )
    recordings: list[Recording] = []
    names: list[str] = []
    first, timed = None, False
    for path, label in zip(files, _labels(files), strict=True):
        reader = Reader(_open(path, request, variable, transpose, header, decimal), request)
        first = first or reader
        _check_alike(first, reader)
        timed |= reader.timed
        for recording in reader.recordings():
            recordings.append(recording)
            parts = [label] if files[1:] or not recording.name else []
            names.append(":".join([*parts, recording.name]).removesuffix(":"))
    assert first is not None
    space = _space(space, first.units, first.angles)
    if space == "joint" and (centre is not None or scale is not None):
        raise ValueError("centre= and scale= are for Cartesian movements, not joint positions")
    if space == "cartesian" and initial == "moving":
        raise ValueError("initial='moving' needs joint positions; Cartesian ones start at rest")

    recordings, dt = _schedule(recordings, dt, duration, steps, timed)
    grids = _sampling.grids(recordings, dt)
    if smooth is not None:
        recordings = [_sampling.low_pass(recording, smooth) for recording in recordings]
    targets = list(map(_sampling.resample, recordings, grids))
    if centre is not None or scale is not None:
        targets = [_place(path, centre, scale or 1.0) for path in targets]
    v0 = None
    if space == "joint" and initial != "rest":
        estimates = map(_sampling.initial_velocity, recordings)
        v0 = [v if clear or initial == "moving" else np.zeros_like(v) for v, clear in estimates]
    return Tasks(targets, dt, space=space, v0=v0, start=start, names=names)


def _positive(name: str, value: float | None) -> float | None:
    return None if value is None else _checks.positive(name, value)


def _window(window: Any) -> tuple[float, float]:
    try:
        start, stop = as_list(window)
        ends = (
            -math.inf if start is None else float(start),
            math.inf if stop is None else float(stop),
        )
        if ends[0] < ends[1]:
            return ends
    except (TypeError, ValueError):
        pass
    raise ValueError(f"window= must be a start and a later stop in seconds, got {window!r}")


def _labels(files: list[str]) -> list[str]:
    stems = [Path(path.removesuffix(".gz")).stem for path in files]
    return stems if len(set(stems)) == len(stems) else files


def _open(
    path: str,
    request: Request,
    variable: str | None,
    transpose: bool | None,
    header: int | None,
    decimal: str | None,
) -> Columns:
    if path.lower().endswith((".npy", ".npz", ".mat")):
        return read_arrays(path, variable, request.time, request.columns, transpose)
    if variable is not None or transpose:
        raise ValueError(f"variable= and transpose= are for arrays, but {path} is read as text")
    suffix = Path(path.lower().removesuffix(".gz")).suffix
    if suffix in (".mot", ".sto"):
        return read_motion(path, decimal)
    if suffix == ".trc":
        return read_markers(path, decimal)
    return read_table(path, header=header, decimal=decimal)


def _check_alike(first: Reader, other: Reader) -> None:
    """Refuse files whose coordinates are not the same ones in the same order."""
    ours, theirs = ([r.table.stems[at] for at in r.chosen] for r in (first, other))
    renamed = not first.request.columns and all(ours) and all(theirs) and ours != theirs
    if renamed or not np.array_equal(first.angles, other.angles):
        described = (
            f"{r.table.path} has {listing(map(r.table.label, r.chosen))} in {listing(r.units)}"
            for r in (first, other)
        )
        raise ValueError(f"{' but '.join(described)}; choose the same ones with columns=")


def _space(space: str | None, units: list[str], angles: Array) -> str:
    if space is None:
        space = "joint" if angles.any() else "cartesian"
    if _checks.choice("space", space, DEFAULT_TOLERANCE) == "cartesian":
        if angles.any():
            raise ValueError(f"space='cartesian' needs lengths, but unit= is {listing(units)}")
        if len(units) > 3:
            raise ValueError(
                f"{len(units)} lengths are too many for a point; choose at most 3 with columns=, "
                "or give space='joint' if they are prismatic joints"
            )
    return space


def _schedule(
    recordings: list[Recording],
    dt: float | None,
    duration: float | None,
    steps: int | None,
    timed: bool,
) -> tuple[list[Recording], float]:
    """The recordings at the speed asked for, and the step to sample them at."""
    if dt is None and steps is None:
        recordings = [_sampling.trim(recording) for recording in recordings]
    if duration is not None:
        if dt is not None:
            if steps not in (None, count := step_count(duration, dt)):
                raise ValueError(f"duration= and dt= make {count} steps, but steps= is {steps}")
            duration = count * dt
        recordings = [_sampling.rescale(recording, duration) for recording in recordings]
    if steps is None or (duration and dt):
        return recordings, dt or _sampling.natural_step(recordings)
    if dt is not None and timed:
        raise ValueError("give dt= or steps=, not both; duration= changes a movement's speed")
    spans = [_sampling.span_of(recording) for recording in recordings]
    if max(spans) - min(spans) > 1e-3 * min(spans) / steps:
        raise ValueError(
            f"the movements last from {min(spans):g} to {max(spans):g} s, so steps= gives them no "
            "common time step; add duration=, or use dt= instead"
        )
    return recordings, _sampling.tidy(min(spans) / steps)


def _place(path: Array, centre: ArrayLike | None, scale: float) -> Array:
    middle = (path.min(axis=0) + path.max(axis=0)) / 2
    target = middle if centre is None else _checks.finite_array("centre", centre)
    if target.shape != middle.shape:
        raise ValueError(f"centre= must have {len(middle)} coordinates, got shape {target.shape}")
    return (path - middle) * scale + target
