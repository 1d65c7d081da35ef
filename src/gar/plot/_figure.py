"""The picture of a result: paths, joint positions, commands and the error by trial."""

import os
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib.collections import LineCollection
from matplotlib.figure import Figure
from matplotlib.ticker import LogLocator, MaxNLocator, NullFormatter, StrMethodFormatter

from gar._files import SIGNATURE, PathLike, atomic_write
from gar._labels import Labels, either, with_unit
from gar._matching import matched
from gar.plot import _captions, _style
from gar.plot._scene import Scene, chosen_task, tip_paths
from gar.solvers import Result
from gar.tasks import Tasks

PICTURE_FORMATS = (".png", ".pdf", ".svg", ".jpg", ".jpeg")

_MOST_CURVES = 300
_MOST_MARKED_TRIALS = 30


def plot_result(
    result: Result, tasks: Tasks, plant: Any = None, *, task: int | None = None
) -> Figure:
    """Draw one task's wanted and achieved movement and its commands, and all tasks' errors.

    Parameters
    ----------
    result : Result
    tasks : Tasks
        Those that were solved.
    plant : optional
        Gives the joints' names. With `tip` its path is drawn, and with `joint_positions` the arm.
    task : int, optional
        The position of the task to show. The default is the one with the largest error.
    """
    tasks = matched(tasks, plant)
    labels, shown = Labels.of_result(result, tasks, plant), chosen_task(result, task)
    has_tip = _locates_tip(plant, result.trajectories.shape[2])
    has_arm = has_tip and hasattr(plant, "joint_positions")
    figure = Figure(figsize=(12.5 if has_arm else 9, 6.2), dpi=120, layout="constrained")
    grid = figure.add_gridspec(2, 2 + has_arm, width_ratios=[1.25, 1, 1][not has_arm :])
    if has_arm:
        scene = Scene(figure, grid[:, 0], result, tasks, plant, shown)
        for share, alpha in (0, 0.14), (0.5, 0.3), (1, 1.0):
            scene.arm(round(share * result.steps[shown]), alpha)
        scene.trace()
        _style.dress(scene.ax, "Arm", *scene.axis_labels)
    if has_tip:
        _draw_tip(figure.add_subplot(grid[0, -2]), *tip_paths(result, tasks, plant, shown))
    _draw_errors(figure.add_subplot(grid[0, -1] if has_tip else grid[0, :]), result, shown, labels)
    positions, commands = figure.add_subplot(grid[1, -2]), figure.add_subplot(grid[1, -1])
    _draw_joints(positions, commands, result, tasks, shown, labels)
    _style.headline(figure, _captions.title(result, labels, shown), 12)
    return figure


def save_figure(path: PathLike, figure: Figure) -> None:
    """Write a `.png`, `.pdf`, `.svg` or `.jpg` file, whole or not at all.

    Parameters
    ----------
    path : str or path
    figure : matplotlib.figure.Figure
    """
    suffix = Path(path).suffix.lower()
    if suffix not in PICTURE_FORMATS:
        raise ValueError(f"{os.fspath(path)} must end in one of {', '.join(PICTURE_FORMATS)}")
    signed: dict[str, Any] = {"metadata": {"Creator": SIGNATURE}}
    if suffix in (".jpg", ".jpeg"):
        signed = {"pil_kwargs": {"comment": SIGNATURE}}
    with atomic_write(path) as file:
        figure.savefig(file, format=suffix[1:], **signed)


def _locates_tip(plant: Any, n: int) -> bool:
    try:
        plant.tip(np.zeros((1, n)))
    except AttributeError, ValueError:  # a MuJoCo plant that was given no tip refuses
        return False
    return True


def _draw_tip(ax: Any, wanted: Any, achieved: Any) -> None:
    """The paths from close by, along the two axes in which the wanted one is largest."""
    plane = np.sort(np.argsort(-np.ptp(wanted, axis=0), kind="stable")[:2])
    lines = ax.plot(*wanted[:, plane].T, **_style.WANTED)
    lines += ax.plot(*achieved[:, plane].T, "o-", markevery=[0], markersize=5, **_style.ACHIEVED)
    ax.set_aspect("equal", "datalim")
    ax.locator_params(nbins=5)
    _style.dress(ax, "Tip", *(f"{'xyz'[axis]} (m)" for axis in plane))
    _legend_above(ax, lines, ["wanted", "achieved"])


def _legend_above(ax: Any, lines: list[Any], names: list[str]) -> None:
    place = {"loc": "lower right", "bbox_to_anchor": (1, 1), "borderaxespad": 0}
    _style.legend(ax, lines, names, ncols=2, columnspacing=1, handlelength=1.4, **place)


def _draw_errors(ax: Any, result: Result, shown: int, labels: Labels) -> None:
    errors = np.where(np.isfinite(result.errors) & (result.errors > 0), result.errors, np.nan)
    trials = np.arange(1, errors.shape[1] + 1)
    marker = "o" if len(trials) <= _MOST_MARKED_TRIALS else ""
    lines = ax.plot(trials, errors[shown], marker=marker, markersize=5, zorder=4, **_style.ACHIEVED)
    if len(result) > 1:
        sample = errors[:: -(-len(errors) // _MOST_CURVES)]
        points = np.stack(np.broadcast_arrays(trials, sample), axis=-1)
        faint: Any = {"color": _style.ARM, "alpha": float(np.clip(5 / len(sample), 0.08, 0.45))}
        ax.add_collection(LineCollection(list(points), linewidth=0.9, **faint))
        ax.plot(*points.reshape(-1, 2).T, linestyle="", marker=marker, markersize=2.5, **faint)
        lines += ax.plot([], [], color=_style.ARM, linewidth=0.9)
        others = "all tasks" if len(sample) == len(errors) else f"{len(sample)} tasks"
        _legend_above(ax, lines, ["shown", others])
    if not np.isnan(errors).all():
        low, high = np.nanmin(errors), np.nanmax(errors)
        ax.set(yscale="log", ylim=(low / 2, high * 2))
        ax.yaxis.set_major_locator(LogLocator(subs=(1, 2, 5) if high < 100 * low else (1,)))
        ax.yaxis.set_major_formatter(StrMethodFormatter("{x:g}"))
        ax.yaxis.set_minor_formatter(NullFormatter())
    ax.set_xlim(0.6, len(trials) + 0.4)
    ax.xaxis.set_major_locator(MaxNLocator(6, integer=True, min_n_ticks=1))
    _style.dress(ax, "Error", "trial", with_unit("RMSE", labels.error_unit, "()"))


def _draw_joints(
    positions: Any, commands: Any, result: Result, tasks: Tasks, shown: int, labels: Labels
) -> None:
    steps = result.steps[shown]
    times = np.arange(steps + 1) * result.dt
    if tasks.space == "joint":
        positions.plot(times, tasks.targets[shown, : steps + 1], **_style.WANTED)
    for ax in positions, commands:
        ax.set_prop_cycle(color=_style.JOINTS)
    paths = positions.plot(times, result.trajectories[shown, : steps + 1], linewidth=1.4)
    held = np.minimum(np.arange(steps + 1), steps - 1)
    lines = commands.plot(
        times, result.commands[shown, held], drawstyle="steps-post", linewidth=1.2
    )
    _style.dress(positions, "Joint positions", "time (s)", either(labels.position_units))
    _style.dress(
        commands,
        labels.meaning.capitalize().replace(" excluding", ",\nexcluding"),
        "time (s)",
        either(labels.command_units),
    )
    if len(lines) > len(_style.JOINTS):
        return
    if labels.commands != labels.joints:
        _legend_above(positions, paths, labels.joints)
    place = {"loc": "outside lower right", "ncols": len(lines)}
    _style.legend(commands.figure, lines, labels.commands, **place)
