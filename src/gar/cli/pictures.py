"""The pictures that `solve` and `demo` draw of a result."""

import argparse
from collections.abc import Sequence
from typing import Any

import numpy as np

import gar
from gar import Result, Tasks, _checks


def add_picture_arguments(group: Any, plot: str | None = None) -> None:
    default = f" (default: {plot})" if plot else ""
    flags = ("-o", "--plot") if plot else ("--plot",)
    add = group.add_argument
    add(*flags, default=plot, metavar="FILE", help=f"a picture: .png, .pdf, .svg or .jpg{default}")
    add("--animate", metavar="FILE", help="the arm following the movement, as a .gif")
    add("--speed", type=float, default=1.0, help="of the animation (default: 1, real time)")


def picture_outputs(arguments: argparse.Namespace) -> list[tuple[str | None, Sequence[str]]]:
    """The pictures asked for, with their suffixes. A missing Matplotlib shows here, early."""
    if arguments.plot is None and arguments.animate is None:
        return []
    _checks.positive("speed", arguments.speed)
    return [(arguments.plot, gar.plot.PICTURE_FORMATS), (arguments.animate, [".gif"])]


def shown_task(tasks: Tasks, name: str | None) -> int | None:
    known = np.asarray(tasks.names).tolist()
    if name is not None and name not in known:
        raise ValueError(f"--show {name!r} is not one of the movements, such as {known[0]!r}")
    return None if name is None else known.index(name)


def write_pictures(
    arguments: argparse.Namespace, result: Result, tasks: Tasks, plant: Any, task: int | None = None
) -> list[str]:
    if arguments.plot:
        gar.plot.save_figure(arguments.plot, gar.plot.plot_result(result, tasks, plant, task=task))
    if arguments.animate:
        gar.plot.animate(arguments.animate, result, tasks, plant, task=task, speed=arguments.speed)
    return [path for path in (arguments.plot, arguments.animate) if path]
