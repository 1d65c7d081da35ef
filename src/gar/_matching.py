"""Putting tasks in a plant's own terms, before they are solved, exported or drawn."""

import copy
from typing import Any

import numpy as np

from gar import _checks
from gar.plants.kinematics import joint_path, start_for_poses
from gar.tasks import Tasks


def matched(tasks: Tasks, plant: Any, library: Any = None) -> Tasks:
    """The tasks with joints in the plant's order, and with `v0` where a tip starts in motion.

    The library's names serve if the plant has none. What is wrong with an argument's type, or
    missing from the plant, is left for the caller's own checks to name.
    """
    if not isinstance(tasks, Tasks):
        return tasks
    names = getattr(plant, "joint_names", None)
    tasks = tasks.for_joints(getattr(library, "joint_names", None) if names is None else names)
    needed = "tip" if tasks.start is not None else "inverse_kinematics"
    if tasks.moving is None or not hasattr(plant, "pose" if tasks.space == "pose" else needed):
        return tasks
    points = tasks.targets[:, :3]
    start = tasks.start
    if start is None and tasks.space == "pose":
        start = start_for_poses(plant, tasks.targets)
    elif start is None:
        start = np.reshape(plant.inverse_kinematics(points[:, 0]), (len(tasks), -1))
    q = joint_path(plant, np.ascontiguousarray(points), start)
    slope = (q[:, 1] - q[:, 0]) / tasks.dt
    if q.shape[1] > 2:
        bend = (q[:, 2] - 2 * q[:, 1] + q[:, 0]) / tasks.dt
        slope -= bend / 2 * (tasks.steps[:, None] > 1)
    v0 = slope * tasks.moving[:, None]
    tasks = copy.copy(tasks)
    tasks.v0, tasks.moving = _checks.frozen(v0), None
    return tasks
