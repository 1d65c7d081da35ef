"""`read_tasks`: from files to a batch of movements."""

from __future__ import annotations

import os
from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from gar import _checks
from gar._checks import Array
from gar._files import PathLike
from gar.io import _sampling
from gar.io._batch import Batch
from gar.io._columns import Column, as_list, listing
from gar.io._options import Options, optional_positive
from gar.io._recordings import Reader, checked_window
from gar.io._sampling import Recording
from gar.tasks import DEFAULT_TOLERANCE, Tasks, step_count

if TYPE_CHECKING:
    from numpy.typing import ArrayLike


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
    skip_unreadable: bool = False,
    **options: Any,
) -> Tasks:
    """Read the movements in one file or several, in SI units and on one even time grid.

    The formats are delimited text, spreadsheets, NumPy, MATLAB, HDF5, Parquet, OpenSim, TRC, C3D
    and ROS bags. Where a file leaves something in doubt, a ValueError names the option that
    settles it.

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
        Such as "rad", "deg", "m" or "mm". Needed unless the file states it; a list overrules that.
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
        The `JointState` topic of a bag that has several.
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
    batch = Batch(
        Options(**options),
        [] if columns is None else as_list(columns),
        space,
        checked_window(window),
        dt,
        duration,
        skip_unreadable,
    )
    first = batch.read(files)
    space = _space(space, first.units, first.angles)
    if space == "joint" and (centre is not None or scale is not None):
        raise ValueError("centre= and scale= are for Cartesian movements, not joint positions")

    recordings, dt = _schedule(batch.recordings, dt, duration, steps, batch.timed)
    grids = _sampling.grids(recordings, dt)
    if smooth is not None:
        recordings = [_sampling.low_pass(recording, smooth) for recording in recordings]
    recordings = [_sampling.without_aliases(recording, dt) for recording in recordings]
    targets = list(map(_sampling.resample, recordings, grids))
    if centre is not None or scale is not None:
        targets = [_place(path, centre, scale or 1.0) for path in targets]
    slopes, clear = zip(*map(_sampling.initial_velocity, recordings), strict=True)
    moving = np.array(clear) if initial == "auto" else np.full(len(clear), initial == "moving")
    stated: dict[str, Any] = {"moving": moving}
    if space == "joint":
        stated = {"v0": np.array(slopes) * moving[:, None], "joint_names": first.names}
    return Tasks(targets, dt, space=space, start=start, names=batch.names, **stated)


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
    wanted = [] if columns is None else as_list(columns)
    reader = Reader(os.fsdecode(path), Options(**options), wanted, raw=False)
    reader.choose(wanted, "columns")
    return reader.joint_types


def _space(space: str | None, units: list[str], angles: Array) -> str:
    if space is None:
        space = "pose" if "" in units else "joint" if angles.any() else "cartesian"
    if _checks.choice("space", space, DEFAULT_TOLERANCE) != "joint":
        if angles.any():
            raise ValueError(f"space='{space}' needs lengths, but unit= is {listing(units[:3])}")
        if space == "cartesian" and len(units) > 3:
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
    path, turn = np.split(path, [3], axis=1)
    middle = (path.min(axis=0) + path.max(axis=0)) / 2
    target = middle if centre is None else _checks.finite_array("centre", centre)
    if target.shape != middle.shape:
        raise ValueError(f"centre= must have {len(middle)} coordinates, got shape {target.shape}")
    return np.hstack([(path - middle) * scale + target, turn])
