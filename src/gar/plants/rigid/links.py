"""The description of a serial chain, and its packing for the kernels."""

from __future__ import annotations

import dataclasses
from collections.abc import Sequence

import numpy as np

from gar._checks import Array

MAX_JOINTS = 32  # as in _core/lanes.pxd


@dataclasses.dataclass(frozen=True)
class Body:
    """Mass (kg), first moment (kg m) and inertia tensor (kg m^2) about a frame's origin."""

    mass: float = 0.0
    moment: Array = dataclasses.field(default_factory=lambda: np.zeros(3))
    inertia: Array = dataclasses.field(default_factory=lambda: np.zeros((3, 3)))

    def __add__(self, other: Body) -> Body:
        return Body(
            self.mass + other.mass, self.moment + other.moment, self.inertia + other.inertia
        )

    def placed(self, pose: Array) -> Body:
        """The same body, seen from a frame in which its own has this 4 x 4 pose."""
        rotation, offset = pose[:3, :3], pose[:3, 3]
        moment = rotation @ self.moment
        spread = np.outer(offset, moment + 0.5 * self.mass * offset)
        spread += spread.T
        inertia = rotation @ self.inertia @ rotation.T + np.trace(spread) * np.eye(3) - spread
        return Body(self.mass, moment + self.mass * offset, inertia)


@dataclasses.dataclass(frozen=True)
class Link:
    """A moving joint with everything that is rigidly attached beyond it."""

    name: str
    joint_name: str
    joint_type: str  # "revolute" or "prismatic"
    pose: Array  # 4 x 4, at zero position, in the previous link's frame
    axis: Array
    body: Body
    limits: tuple[float, float] = (-np.inf, np.inf)
    effort: float = np.inf
    velocity: float = np.inf
    damping: float = 0.0
    friction: float = 0.0


def translation(offset: Sequence[float] | Array) -> Array:
    pose = np.eye(4)
    pose[:3, 3] = offset
    return pose


def pack(links: Sequence[Link], tip: Array, gravities: Array, drives: Array) -> Array:
    """The `ChainConstants` of _core/chain.pxd, in frames whose z is each joint's axis.

    `gravities` holds what acts on the robot, and what more acts on a payload. `drives` has a row
    of armature, damping, friction and friction speed for each joint.
    """
    rows = []
    previous = np.eye(4)
    for link, drive in zip(links, drives, strict=True):
        frame = _frame_along(link.axis)
        pose = previous.T @ link.pose @ frame
        body = link.body.placed(frame.T)
        tensor = body.inertia[[0, 1, 2, 1, 2, 0], [0, 1, 2, 2, 0, 1]]
        prismatic = link.joint_type == "prismatic"
        rows += [pose[:3].T.ravel(), [prismatic, body.mass], body.moment, tensor, drive]
        previous = frame
    return np.concatenate([-gravities.ravel(), previous[:3, :3].T @ tip, *rows])


def _frame_along(axis: Array) -> Array:
    z = axis / np.linalg.norm(axis)
    y = np.cross(z, np.eye(3)[np.abs(z).argmin()])
    y /= np.linalg.norm(y)
    frame = np.eye(4)
    frame[:3, :3] = np.column_stack([np.cross(y, z), y, z])
    return frame
