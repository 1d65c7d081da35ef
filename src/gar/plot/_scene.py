"""One movement in the arm's workspace, in two dimensions or three."""

from typing import Any

import numpy as np

from gar import _checks
from gar._checks import Array
from gar.plants.kinematics import tips
from gar.plot import _style
from gar.solvers import Result
from gar.tasks import Tasks


def chosen_task(result: Result, task: int | None) -> int:
    """The task asked for, or else the one with the largest error."""
    if task is None:
        return int(np.argmax(result.rmse))
    return _checks.count("task", task, least=0, most=len(result) - 1)


def through_finite(function: Any, q: Array) -> Array:
    """`function` of each posture, and NaN for those after a divergence."""
    good: Any = np.isfinite(q).all(axis=1)
    values = np.array(function(np.where(good[:, None], q, 0)), np.float64)
    values[~good] = np.nan
    return values


def tip_paths(result: Result, tasks: Tasks, plant: Any, task: int) -> tuple[Array, Array]:
    """The wanted and the achieved path of the tip, each in at least two dimensions."""
    rows = result.steps[task] + 1
    wanted = tasks.targets[task, :rows]
    if tasks.space == "joint":
        wanted = tips(plant, wanted)
    wanted = wanted[:, :3]
    achieved = through_finite(lambda q: tips(plant, q), result.trajectories[task, :rows])
    padding = (0, 0), (0, max(2 - wanted.shape[1], 0))
    return np.pad(wanted, padding), np.pad(achieved, padding)


class Scene:
    """Axes that hold the wanted path and fit the arm throughout its movement."""

    def __init__(
        self, figure: Any, place: Any, result: Result, tasks: Tasks, plant: Any, task: int
    ) -> None:
        wanted, self.achieved = tip_paths(result, tasks, plant, task)
        self.skeletons = through_finite(
            plant.joint_positions, result.trajectories[task, : len(wanted)]
        )
        width = wanted.shape[1]
        self.ax = figure.add_subplot(place, projection="3d" if width == 3 else None)
        self.ax.plot(*wanted.T, **_style.WANTED)
        self.ax.plot(*self.skeletons[0, :1].T, "s", color=_style.INK, markersize=13, zorder=1)
        points = np.vstack([wanted, self.skeletons.reshape(-1, width)])
        low, high = np.nanmin(points, axis=0), np.nanmax(points, axis=0)
        size = np.max(high - low) or 1.0
        half = np.maximum(high - low, 0.5 * size) / 2 + 0.06 * size
        corners = (low + high) / 2 + np.outer([-1, 1], half)
        if width == 3:
            self.ax.set(xlim=corners[:, 0], ylim=corners[:, 1], zlim=corners[:, 2])
            self.ax.set_box_aspect(half, zoom=0.88)
            # Looking across the arm's reach keeps its links from hiding each other.
            x, y, _ = wanted.mean(axis=0) - self.skeletons[0, 0]
            self.ax.view_init(elev=22, azim=np.degrees(np.arctan2(y, x)) - 55)
        else:
            self.ax.update_datalim(corners)
            self.ax.margins(0)
            self.ax.set_aspect("equal", "datalim")
        self.axis_labels = [f"{axis} (m)" for axis in "xyz"[:width]]

    def arm(self, sample: int, alpha: float = 1.0) -> Any:
        """Draw the arm as it is at one sample, and return its line."""
        return self.ax.plot(
            *self.skeletons[sample].T,
            "o-",
            color=_style.ARM,
            alpha=alpha,
            linewidth=6,
            solid_capstyle="round",
            markersize=8,
            markerfacecolor="white",
            markeredgewidth=1.8,
        )[0]

    def trace(self) -> Any:
        """Draw the achieved path, and return its line."""
        return self.ax.plot(*self.achieved.T, **_style.ACHIEVED)[0]
