"""The description of a serial chain. Masses and poses may have a leading axis of rollouts."""

from __future__ import annotations

import dataclasses
from collections.abc import Sequence

import numpy as np

from gar._checks import Array

MAX_JOINTS = 32  # as in _core/layout.pxd


@dataclasses.dataclass(frozen=True)
class Body:
    """Mass (kg), first moment (kg m) and inertia tensor (kg m^2) about a frame's origin."""

    mass: float | Array = 0.0
    moment: Array = dataclasses.field(default_factory=lambda: np.zeros(3))
    inertia: Array = dataclasses.field(default_factory=lambda: np.zeros((3, 3)))

    def __add__(self, other: Body) -> Body:
        return Body(
            self.mass + other.mass, self.moment + other.moment, self.inertia + other.inertia
        )

    def placed(self, pose: Array) -> Body:
        """The same body, seen from a frame in which its own has this 4 x 4 pose."""
        rotation, offset = pose[..., :3, :3], pose[..., :3, 3]
        moment = (rotation @ self.moment[..., None])[..., 0]
        shift = np.asarray(self.mass)[..., None] * offset
        spread = offset[..., None] * (moment + 0.5 * shift)[..., None, :]
        spread = spread + spread.swapaxes(-1, -2)
        trace = np.trace(spread, axis1=-2, axis2=-1)[..., None, None]
        inertia = rotation @ self.inertia @ rotation.swapaxes(-1, -2) + trace * np.eye(3) - spread
        return Body(self.mass, moment + shift, inertia)


@dataclasses.dataclass(frozen=True)
class Mimic:
    """Ties a joint to another of the chain: ``position = multiplier * joint + offset``."""

    joint: str
    multiplier: float = 1.0
    offset: float = 0.0


@dataclasses.dataclass(frozen=True)
class Link:
    """A moving joint with everything that is rigidly attached beyond it.

    One that has a `mimic` is not a coordinate. Its damping and friction act on the joint that it
    follows, and its limits are unused.
    """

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
    mimic: Mimic | None = None


def translation(offset: Sequence[float] | Array) -> Array:
    pose = np.tile(np.eye(4), (*np.shape(offset)[:-1], 1, 1))
    pose[..., :3, 3] = offset
    return pose
