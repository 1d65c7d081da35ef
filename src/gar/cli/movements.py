"""The options that turn files into tasks for a plant, which several commands share."""

import argparse
import contextlib
import fnmatch
import functools
import math
import re
from collections.abc import Iterator
from typing import Any

import numpy as np

import gar
from gar import Robot, Tasks
from gar.cli.messages import note
from gar.cli.values import TABLE_OPTIONS, add_table_arguments, given, names, numbers
from gar.errors import UnreachableError
from gar.tasks import DEFAULT_TOLERANCE, step_count

TIMING = ("dt", "duration", "steps")
# Those that `read_log` and `read_measurement` share with `read_tasks`.
FORMAT_OPTIONS = (
    *("time", "unit", "time_unit", "group", "unwrap", "max_gap", "large_values", "keep_leaps"),
    *("drop_repeats", "variable", "transpose", "axes", "topic", *TABLE_OPTIONS),
)
FILE_OPTIONS = (
    *FORMAT_OPTIONS,
    *("columns", "window", "smooth", "initial", "centre", "scale", "start", "skip_unreadable"),
    *("weights", "periodic"),
)
# gar's default gains and the integrator's stability both have this much to spare.
_LONGEST_STEP = 1.25


def add_format_arguments(group: Any) -> None:
    """The flags of `FORMAT_OPTIONS`."""
    add, either_way = group.add_argument, argparse.BooleanOptionalAction
    switch = functools.partial(add, action="store_true", default=None)
    add("--unit", type=_units, help="such as rad, deg, m or mm; or one for each column")
    add("--time", metavar="COLUMN", help="the column of times")
    add("--no-time", dest="time", action="store_const", const=False, help="ignore the times")
    add("--time-unit", metavar="UNIT", help="s, ms, us, ns or min")
    add("--group", type=names, metavar="A,B", help="the columns that tell movements apart")
    add("--no-group", dest="group", action="store_const", const=[], help="read one movement")
    add("--unwrap", action=either_way, help="remove or keep jumps of 2 pi")
    add("--max-gap", type=float, metavar="S", help="the longest dropout to bridge")
    switch("--large-values", help="accept what looks too large")
    switch("--keep-leaps", help="a leap to 0 or -999 is real, not a dropout")
    switch("--drop-repeats", help="keep the first of rows with the same time")
    add("--variable", metavar="NAME", help="the array in an .npz, .mat or HDF5 file")
    add("--transpose", action=either_way, help="whether an array is (columns, samples)")
    add("--axes", metavar="A,B,C", help="of an array, as in time,column,movement")
    add("--topic", metavar="NAME", help="the topic of a bag")
    add_table_arguments(group)


def add_movement_arguments(parser: argparse.ArgumentParser) -> None:
    group = parser.add_argument_group("reading movements", "Columns go by name, or from 0.")
    add = group.add_argument
    add("--columns", type=names, metavar="A,B", help="the joint positions or tip coordinates")
    add("--space", choices=list(DEFAULT_TOLERANCE), help="default: cartesian for lengths")
    add("--weights", type=names, metavar="A,B", help="one column for all errors, or one for each")
    add("--no-weights", dest="weights", action="store_const", const=[], help="ignore the file's")
    add("--periodic", action="store_true", default=None, help="a cycle, ending on its first row")
    add("--pick", type=names, metavar="A,B", help="movements by name, pattern or range, as 0:4")
    add("--window", type=_window, metavar="FROM,TO", help="seconds to keep; an end may be empty")
    add("--duration", type=float, metavar="S", help="how long each movement is to take")
    add("--dt", type=float, metavar="S", help="the time step")
    add("--steps", type=int, metavar="N", help="the number of steps")
    add("--smooth", type=float, metavar="HZ", help="cut-off of a low-pass filter")
    add("--initial", choices=("auto", "rest", "moving"), help="whether it starts in motion")
    add("--skip-unreadable", action="store_true", default=None, help="go on without a bad file")
    add_format_arguments(group)
    add = parser.add_argument_group("placing a Cartesian path").add_argument
    add(
        "--centre",
        "--center",
        type=lambda text: text if text == "home" else numbers(text),
        metavar="home|X,Y",
        help="move its middle to the tip at the home posture, or to this point (m)",
    )
    add("--scale", type=float, metavar="FACTOR", help="enlarge it about its middle")
    add("--plane", choices=("xy", "xz", "yz"), help="where a flat path lies, for a 3-D robot")
    add("--start", type=numbers, metavar="Q,Q", help="starting posture (default: by kinematics)")


def _units(text: str) -> str | list[str]:
    """A list, which a trailing comma makes of one unit too."""
    return names(text.rstrip(",")) if "," in text else text


def _window(text: str) -> tuple[float | None, ...]:
    with contextlib.suppress(ValueError):
        start, stop = (float(end) if end.strip() else None for end in re.split("[,:]", text))
        return start, stop
    raise argparse.ArgumentTypeError(f"expected two times such as 2,4; got {text!r}")


def read_movements(arguments: argparse.Namespace, plant: Any) -> Tasks:
    """`plant` is a model, or for a machine without one just a record of its joints."""
    options = given(arguments, (*FILE_OPTIONS, *TIMING, "space"))
    if not hasattr(plant, "tip"):
        options["space"] = "joint"
    options["joint_names"] = plant.joint_names
    if options.keys() & TIMING == {"duration"} and hasattr(plant, "dt"):
        options["steps"] = step_count(arguments.duration, plant.dt)
    # The path is moved only once it is known to have the tip's dimensions.
    if (centre := options.pop("centre", None)) is not None:
        options.setdefault("scale", 1.0)
    tasks = gar.read_tasks(arguments.files, **options)
    coarse = isinstance(plant, Robot) and tasks.dt > _LONGEST_STEP * plant.dt
    if coarse and not options.keys() & TIMING:
        dt = tasks.dt / math.ceil(tasks.dt / plant.dt - 1e-6)
        note(f"resampled from {tasks.dt:.4g} s to {dt:.4g} s for this robot; --dt sets the step")
        tasks = gar.read_tasks(arguments.files, dt=dt, **options)
    if arguments.pick:
        tasks = tasks[_picked(tasks, arguments.pick)]
    if tasks.space != "joint":
        return _placed(tasks, plant, centre, arguments.plane)
    if arguments.plane:
        raise ValueError("--plane is for Cartesian movements, not joint positions")
    try:
        tasks = tasks.for_joints(plant.joint_names or None)
    except gar.InputError as error:
        if not getattr(arguments, "any_joint_names", False):
            error.advice = "name each after its joint, or keep their order with {any_joint_names}"
            raise
        tasks.joint_names = None
    if tasks.targets.shape[2] != plant.n_joints:
        raise ValueError(
            f"the movements have {tasks.targets.shape[2]} joints, but the plant has "
            f"{plant.n_joints}; choose them with --columns"
        )
    return tasks


def _picked(tasks: Tasks, wanted: list[str]) -> list[int]:
    known = np.asarray(tasks.names).tolist()
    picked: list[int] = []
    for word in wanted:
        if word in known:
            found = [known.index(word)]
        elif ends := re.fullmatch(r"(\d*):(\d*)", word):
            found = list(range(len(known))[int(ends[1] or 0) : int(ends[2] or len(known))])
        else:
            found = [at for at, name in enumerate(known) if fnmatch.fnmatchcase(name, word)]
        if not found:
            listed = ", ".join(map(repr, known[:8])) + ", ..." * (len(known) > 8)
            raise ValueError(
                f"--pick {word!r} matches none of the {len(known)} movements: {listed}"
            )
        picked += found
    return list(dict.fromkeys(picked))


def _placed(tasks: Tasks, plant: Any, centre: Any, plane: str | None) -> Tasks:
    home = plant.tip(plant.home)
    paths, turns = np.split(tasks.targets, [3], axis=2)
    width, weights = paths.shape[2], tasks.weights
    if plane and (width, len(home)) != (2, 3):
        raise ValueError("--plane is for a path of two coordinates on a robot whose tip has three")
    if plane:
        axes = np.eye(3)[["xyz".index(axis) for axis in plane]]
        paths = paths @ axes
        if weights is not None:  # leaving the plane counts wherever the path does
            weights = weights @ axes + weights.max(axis=2, keepdims=True) * (1 - axes.sum(axis=0))
        centre = "home" if centre is None else centre
    elif width != len(home):
        spans = ", ".join(f"{span:.3g}" for span in np.ptp(paths, axis=1).max(axis=0))
        flat = ", or lay it in a plane with --plane" if width == 2 else ""
        raise ValueError(
            f"the path has {width} coordinates, which span {spans} m, but the arm's tip has "
            f"{len(home)}; choose {len(home)} with --columns{flat}"
        )
    if centre is None:
        return tasks
    point = home if centre == "home" else np.array(centre)
    if point.shape != home.shape or not np.isfinite(point).all():
        raise ValueError(f"--centre must be home or {len(home)} finite numbers, got {centre}")
    paths = paths + point - (paths.min(axis=1) + paths.max(axis=1))[:, None] / 2
    paths = np.concatenate([paths, turns], axis=2)
    moved = [path[: steps + 1] for path, steps in zip(paths, tasks.steps, strict=True)]
    labels = np.asarray(tasks.names).tolist()
    moving = False if tasks.moving is None else tasks.moving
    return Tasks(
        moved,
        tasks.dt,
        space=tasks.space,
        start=tasks.start,
        names=labels,
        moving=moving,
        weights=weights,
        periodic=tasks.periodic,
    )


@contextlib.contextmanager
def placement_advice(arguments: argparse.Namespace, plant: Any) -> Iterator[None]:
    """Add to the error for an unreachable path how to bring it within reach."""
    try:
        yield
    except UnreachableError as error:
        home = ",".join(f"{x:.3g}" for x in plant.tip(plant.home).round(3) + 0.0)
        if arguments.centre == "home":
            move = f"Move it from {home} with --centre" + " or --home" * isinstance(plant, Robot)
        else:
            move = f"Move it into the workspace with --centre home (that is, --centre {home})"
        raise ValueError(f"{error}. {move}, or shrink it with --scale") from None
