"""The demo's picture: each movement, and under it each method's error by trial."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator, NullFormatter, StrMethodFormatter

from gar._checks import Array
from gar.plants import Robot
from gar.plot import _style
from gar.tasks import Tasks

_LOOKS = ((_style.ACCENT, "o-", 4), (_style.JOINTS[0], "s--", 3), (_style.MUTED, ".-", 2))


def draw(arm: Robot, tasks: Tasks, curves: Mapping[str, Array], tol: float) -> Figure:
    """`curves` holds each method's (B, trials) RMSE in rad, under its caption."""
    figure = Figure(figsize=(10, 4.7), dpi=120, layout="constrained")
    scenes, panels = figure.subplots(
        2, len(tasks), sharex="row", sharey="row", height_ratios=[2, 5]
    )
    for scene, path in zip(scenes, tasks.targets, strict=True):
        for posture, alpha in (path[0], 0.25), (path[-1], 1.0):
            skeleton = arm.joint_positions(posture).T
            scene.plot(*skeleton, "o-", color=_style.ARM, alpha=alpha, lw=3, ms=4, mfc="white")
        scene.plot(*arm.tip(path).T, color=_style.INK, linewidth=1)
        scene.set_aspect("equal")
        scene.set_axis_off()
    _draw_errors(figure, panels, curves, tol)
    title = "A simulated position-commanded arm learns new movements in turn, from nothing"
    _style.headline(figure, title, 12)
    return figure


def draw_transmission(
    tasks: Tasks, scenes: Mapping[str, tuple[int, Array]], curves: Mapping[str, Array], tol: float
) -> Figure:
    """`scenes` holds a task's number and one of its measured movements, under a title."""
    figure = Figure(figsize=(10, 6.4), dpi=120, layout="constrained")
    grid = figure.add_gridspec(2, 1)
    times = tasks.dt * np.arange(tasks.targets.shape[1])
    panels: Any = grid[0].subgridspec(1, len(scenes)).subplots(sharey=True)
    for ax, (title, (task, moved)) in zip(panels, scenes.items(), strict=True):
        wanted = tasks.targets[task]
        lines = ax.plot(times, wanted, **_style.WANTED) + ax.plot(times, moved, **_style.ACHIEVED)
        rmse = 1000 * np.sqrt(np.mean((moved - wanted)[1:] ** 2))
        unit = "angle (rad)" if ax is panels[0] else ""
        _style.dress(ax, f"{title}\nRMSE {rmse:.{0 if rmse > 10 else 2}f} mrad", "time (s)", unit)
    _style.legend(panels[1], lines, ["wanted", "measured"])
    panels = grid[1].subgridspec(1, len(tasks)).subplots(sharex=True, sharey=True)
    _draw_errors(figure, panels, curves, tol)
    _style.headline(
        figure, "A flexible transmission learns six movements in turn, from nothing", 12
    )
    return figure


def _draw_errors(figure: Figure, panels: Any, curves: Mapping[str, Array], tol: float) -> None:
    for k, ax in enumerate(panels):
        lines = []
        for errors, (colour, line, order) in zip(curves.values(), _LOOKS, strict=False):
            trials = np.arange(1, errors.shape[1] + 1)
            lines += ax.plot(trials, 1000 * errors[k], line, color=colour, ms=5, zorder=order)
        lines.append(ax.axhline(1000 * tol, color=_style.MUTED, linestyle=":", linewidth=1.2))
        _style.dress(ax, f"Movement {k + 1}", "trial", "" if k else "RMSE (mrad)")
    first, most = panels[0], max(np.isfinite(e).sum(axis=1).max() for e in curves.values())
    first.set(yscale="log", xlim=(0.5 - 0.03 * most, most + 0.5))
    first.xaxis.set_major_locator(MaxNLocator(5, integer=True, min_n_ticks=1))
    first.yaxis.set_major_formatter(StrMethodFormatter("{x:g}"))
    first.yaxis.set_minor_formatter(NullFormatter())
    names = [*curves, "Tolerance"]
    figure.legend(lines, names, loc="outside lower left", frameon=False, labelcolor=_style.INK)
