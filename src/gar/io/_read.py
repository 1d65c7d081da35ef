"""`read_tasks`: from files to a batch of movements."""

import contextlib
import os
import warnings
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from gar import _checks
from gar._checks import Array
from gar._files import PathLike
from gar.errors import InputError
from gar.io import _roles, _sampling
from gar.io._columns import Column, as_list, listing
from gar.io._options import WHOLE, Options, checked_window, optional_positive
from gar.io._reader import Reader
from gar.io._sampling import Recording
from gar.io._units import ANGLES, LENGTHS
from gar.tasks import DEFAULT_TOLERANCE, Tasks, step_count


def read_tasks(
    paths: PathLike | Iterable[PathLike],
    *,
    columns: Column | Sequence[Column] | None = None,
    space: str | None = None,
    window: tuple[float | None, float | None] | None = None,
    dt: float | None = None,
    duration: float | None = None,
    steps: int | None = None,
    smooth: float | None = None,
    initial: str = "auto",
    centre: ArrayLike | None = None,
    scale: float | None = None,
    start: ArrayLike | None = None,
    weights: Column | Sequence[Column] | None = None,
    periodic: bool = False,
    skip_unreadable: bool = False,
    **options: Any,
) -> Tasks:
    """Read the movements in one file or several, in SI units and on one even time grid.

    Where a file leaves something in doubt, an `InputError` names the option that settles it.

    Parameters
    ----------
    paths : path or paths
        The files.
    columns : names or positions (from 0), optional
        The coordinates. The name of a marker, an array or a column of lists stands for its parts.
    space : "joint", "cartesian" or "pose", optional
        The default is a pose if there are columns like `x` and `qx`, and Cartesian if every unit
        is a length.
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
    initial : "auto", "rest" or "moving"
        Whether a movement starts in motion: by default, if it clearly does.
    centre : (d,) array, optional
        Where to put the centre of each Cartesian movement's bounding box, in metres.
    scale : float, optional
        Enlarge each Cartesian movement about that centre.
    start : (n,) or (B, n) array, optional
        The starting joint positions of Cartesian movements, as in `Tasks`.
    weights : names or positions, optional
        One column for all coordinates, or one for each. The default is `weight` or `NAME weight`.
    periodic : bool
        Whether each movement is a cycle, whose last row repeats its first.
    skip_unreadable : bool
        Leave out, with a warning, each file or movement that cannot be read.
    **options
        Those below, which `read_log` and `read_measurement` take too.

    Other Parameters
    ----------------
    time : name or position, optional
        The column or variable of times. The default is one named like `time` or `t`;
        False ignores it.
    joint_names : sequence of str, optional
        A plant's joints. Without `columns`, the columns named after them are taken, in this order.
    joint_types : sequence of str, optional
        If all are "prismatic", a log's or measurement's positions without a unit are in m.
    unit : str, or one for each column
        As "deg", "mm" or "raw". Needed unless the file states it; a list overrules that.
    time_unit : "s", "ms", "us", "ns" or "min", optional
        The default is what the file states, else seconds if the steps look like seconds.
    group : names or positions, optional
        The columns that tell movements apart. The default is `task`, or LeRobot's episode.
    unwrap : bool, optional
        Remove (True) or keep (False) jumps of 2 pi. By default they are refused.
    max_gap : float, optional
        The longest time without samples to bridge, or to trim from an end. By default blank cells
        are refused, and absent rows are bridged for ten steps or 0.25 s.
    large_values : bool
        Accept angles beyond a turn and lengths beyond 50 m, which suggest a wrong unit.
    keep_leaps : bool
        Take a leap to 0, -999 or the like as real, and not as a dropout.
    drop_repeats : bool
        Of rows with the same time, keep the first.
    variable : str, optional
        The array in a file of several: `struct.field`, `group/dataset`, or a pattern with `*`.
    transpose : bool, optional
        Whether an array is stored as (columns, samples).
    axes : str, optional
        The order of an array's three axes, as in "time,column,movement".
    topic : str, optional
        The topic of a bag that has several.
    header, footer, decimal, sheet
        As in `read_table`.
    """
    files = [os.fsdecode(path) for path in as_list(paths)]
    if not files:
        raise ValueError("no files were given")
    dt, duration = optional_positive("dt", dt), optional_positive("duration", duration)
    smooth, scale = optional_positive("smooth", smooth), optional_positive("scale", scale)
    steps = None if steps is None else _checks.count("steps", steps, most=_checks.MAX_STEPS)
    _checks.choice("initial", initial, ("auto", "rest", "moving"))
    settings, span = Options(False, **options), checked_window(window)
    columns = as_list(columns)
    stems = [Path(path.removesuffix(".gz")).stem for path in files]
    recordings, names, first, timed = [], [], None, False
    for path, label in zip(files, stems if len(set(stems)) == len(stems) else files, strict=True):
        with _skipping(skip_unreadable, len(files) > 1):
            reader = _opened(path, settings, columns, space, first, weights)
            if span != WHOLE and duration is not None and not reader.timed:
                raise InputError(path, "has no times for a window", "give {dt}, not {duration}")
            for name, rows in (movements := reader.movements()).items():
                with _skipping(skip_unreadable, len(movements) > 1 == len(files)):
                    times = reader.times(rows, dt, duration if span == WHOLE else None)
                    origin = f"{path}, movement {name}" if name else path
                    recording = reader.recording(origin, times, span)
                    if not reader.timed and (reader.keys or settings.group is None):
                        _check_single(reader, rows)
                    recordings.append(recording)
                    names.append(":".join(filter(None, [label * (len(files) > 1), name])) or label)
                    first, timed = first or reader, timed or reader.timed
    if first is None:
        raise ValueError(f"no movement could be read from {listing(files)}")
    space, placed = _space(space, first), centre is not None or scale is not None
    if space == "joint" and placed:
        raise InputError(files[0], "holds joint positions", "{centre} and {scale} are for the tip")

    recordings, dt = _schedule(recordings, dt, duration, steps, timed)
    grids = _sampling.grids(recordings, dt)
    stated: dict[str, Any] = {"weights": _weights(recordings, grids), "periodic": periodic}
    targets, slopes, moving = [], [], []
    for recording, grid in zip(recordings, grids, strict=True):
        recording = _sampling.looped(recording, dt) if periodic else recording
        recording = _sampling.low_pass(recording, smooth) if smooth else recording
        recording = _sampling.without_aliases(recording, dt)
        target = _sampling.resample(recording, grid, waypoints=True)
        target = _place(target, centre, scale or 1.0) if placed else target
        targets.append(np.vstack([target[:-1], target[:1]]) if periodic else target)
        slope, clear = _sampling.initial_velocity(recording)
        moving.append(not periodic and (clear if initial == "auto" else initial == "moving"))
        slopes.append(slope * moving[-1])
    in_joints = {"v0": slopes, "joint_names": first.names}
    stated |= in_joints if space == "joint" else {"moving": moving}
    return Tasks(targets, dt, space=space, start=start, names=names, **stated)


def read_joint_types(
    path: PathLike, *, columns: Column | Sequence[Column] | None = None, **options: Any
) -> tuple[str, ...]:
    """Whether each joint of a movement's file is "revolute" or "prismatic", as its unit says.

    Parameters
    ----------
    path : path
        The file.
    columns, **options
        As in `read_tasks`.
    """
    settings = Options(False, **options)
    return _opened(os.fsdecode(path), settings, as_list(columns), "joint").joint_types


def _opened(
    path: str, options: Options, columns: Any, space: Any, first: Any = None, weights: Any = None
) -> Reader:
    """With its coordinates chosen, which must be those of the `first` file and get their order."""
    reader = Reader(path, options, columns, weights if columns else None)
    table = reader.table
    pose = _roles.pose_columns(table, columns) if space in (None, "pose") else None
    if space == "pose" and not pose:
        pose = table.indices(columns or table.roles.get("columns"), "columns")
        if len(pose) != 7:
            raise table.doubt("has no plain pose", "choose x, y, z, qx, qy, qz, qw with {columns}")
    others = table.indices(weights, "weights")
    reader.choose(pose[:3] if pose else columns, others, pose[3:] if pose else ())
    first = first or reader
    ours, theirs = ([r.table.stems[at] for at in r.chosen] for r in (first, reader))
    if alike := sorted(ours) == sorted(theirs) == sorted(set(ours)):
        reader.reorder([theirs.index(stem) for stem in ours])
    renamed = not (alike or columns) and all(ours) and all(theirs)
    if renamed or [u in ANGLES for u in first.units] != [u in ANGLES for u in reader.units]:
        held = (
            f"{listing(map(r.table.label, r.chosen))} in {listing(r.units)}"
            for r in (reader, first)
        )
        cause = f"has {next(held)}, but {first.table.path} has {next(held)}"
        raise InputError(path, cause, "choose the same ones with {columns}")
    reader.weights = _roles.weights(table, weights, reader.chosen[: 6 if pose else None])
    reader.report(weights=dict.fromkeys(reader.weights))
    return reader


@contextlib.contextmanager
def _skipping(skip: bool, one_of_several: bool) -> Iterator[None]:
    """Skip what cannot be read, or say that it could be skipped."""
    try:
        yield
    except (ValueError, OSError) as error:
        if skip:
            return warnings.warn(f"skipped: {error}", stacklevel=4)
        if one_of_several and isinstance(error, InputError):
            error.advice += ". " * bool(error.advice) + "{skip_unreadable:True} goes on without it"
        raise


def _check_single(reader: Reader, rows: Array) -> None:
    """Without times, only a leap where some label changes shows that a new movement began."""
    table = reader.table
    if not (labels := sorted(set(range(len(table.names))) - {*reader.taken, *reader.chosen})):
        return
    values = reader.positions(rows)
    steps = np.linalg.norm(np.diff(values, axis=0), axis=1)
    around = np.maximum(steps[:-2], steps[2:])
    extent = np.linalg.norm(np.nanmax(values, axis=0) - np.nanmin(values, axis=0))
    for leap in np.flatnonzero(steps[1:-1] > np.maximum(4 * around, extent / 4))[:1]:
        near = rows[leap : leap + 4]
        for column in labels:
            cells = table.cells(column)
            if cells[near[0]] == cells[near[1]] != cells[near[2]] == cells[near[3]]:
                advice = "list the columns that tell movements apart in {group}, or give {group:[]}"
                raise table.error(near[2], column, "another movement seems to start here", advice)


def _weights(recordings: list[Recording], grids: list[Array]) -> Array | None:
    """(B, T + 1, 1 or d), with ones for a movement whose file has none."""
    own = {k: r.weights for k, r in enumerate(recordings) if r.weights is not None}
    if not own:
        return None
    weights = np.ones((len(grids), max(map(len, grids)), max(w.shape[1] for w in own.values())))
    for k, values in own.items():
        resampled = _sampling.resample_weights(recordings[k].times, values, grids[k])
        weights[k, : len(resampled)] = resampled
    return weights


def _space(space: str | None, reader: Reader) -> str:
    units, path = reader.units, reader.table.path
    lengths = set(units) <= {*LENGTHS, ""}
    space = space or ("pose" if "" in units else "cartesian" if lengths else "joint")
    if _checks.choice("space", space, DEFAULT_TOLERANCE) != "joint" and not lengths:
        raise InputError(path, f"is in {listing(units[:3])}", "{space} needs lengths", space=space)
    if space == "cartesian" and len(units) > 3:
        advice = "choose at most 3 with {columns}, or give {space:'joint'} for prismatic joints"
        raise InputError(path, f"has {len(units)} lengths, too many for a point", advice)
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
                advice = f"{{duration}} and {{dt}} make {count} steps, not {steps}"
                raise InputError(None, "", advice)
            duration = count * dt
        recordings = [_sampling.rescale(recording, duration) for recording in recordings]
    if steps is None or (duration and dt):
        return recordings, dt or _sampling.natural_step(recordings)
    if dt is not None and timed:
        raise InputError(None, "", "give {dt} or {steps}, not both; {duration} changes the speed")
    spans = [recording.duration for recording in recordings]
    if max(spans) - min(spans) > 1e-3 * min(spans) / steps:
        cause = f"the movements last from {min(spans):g} to {max(spans):g} s"
        raise InputError(None, cause, "with {steps} give {duration} too, or use {dt} instead")
    return recordings, _sampling.tidy(min(spans) / steps)


def _place(path: Array, centre: ArrayLike | None, scale: float) -> Array:
    path, turn = np.split(path, [3], axis=1)
    middle = (path.min(axis=0) + path.max(axis=0)) / 2
    target = middle if centre is None else _checks.finite_array("centre", centre)
    if target.shape != middle.shape:
        raise InputError(None, f"got {target}", f"{{centre}} must have {len(middle)} coordinates")
    return np.hstack([(path - middle) * scale + target, turn])
