"""The description of a tree of links. Masses and poses may have a leading axis of rollouts."""

import dataclasses
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from gar._checks import Array

MAX_JOINTS = 64  # as in _core/layout.pxd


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

    def parameters(self) -> Array:
        """(..., 10): the mass, the moment, then the lower triangle of the inertia by rows."""
        mass = np.broadcast_to(self.mass, self.moment.shape[:-1])[..., None]
        parts = mass, self.moment, self.inertia[..., *np.tril_indices(3)]
        lead = self.inertia.shape[:-2]
        return np.concatenate([np.broadcast_to(x, (*lead, x.shape[-1])) for x in parts], axis=-1)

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
    """Ties a joint to another of the robot: ``position = multiplier * joint + offset``."""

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
    pose: Array  # 4 x 4, at zero position, in the parent's frame
    axis: Array
    body: Body
    limits: tuple[float, float] = (-np.inf, np.inf)
    effort: float = np.inf
    velocity: float = np.inf
    damping: float = 0.0
    friction: float = 0.0
    mimic: Mimic | None = None
    parent: int | None = None  # an earlier link's number, or -1 for the base; None is the last
    armature: float = 0.0


class Tips(NamedTuple):
    """Named frames on a robot's links."""

    names: tuple[str, ...]
    links: tuple[int, ...]
    frames: Array  # (tips, 4, 4), each in its link's frame
    dimensions: int = 3


def depth_first(paths: Sequence[Sequence[Any]]) -> list[Any]:
    """Each node of these paths from the base once, with every branch finished before the next."""
    rank = {node: i for i, node in enumerate(dict.fromkeys(x for path in paths for x in path))}
    ordered = sorted(paths, key=lambda path: [rank[node] for node in path])
    return list(dict.fromkeys(node for path in ordered for node in path))


def joint_motion(joint_type: str, axis: Array, position: float) -> Array:
    """The 4 x 4 pose that this position of its joint gives a link."""
    axis = np.asarray(axis, float) / np.linalg.norm(axis)
    if joint_type == "prismatic":
        return translation(position * axis)
    pose, cross = np.eye(4), np.cross(np.eye(3), axis)
    pose[:3, :3] += np.sin(position) * cross + (1 - np.cos(position)) * cross @ cross
    return pose


def translation(offset: Sequence[float] | Array) -> Array:
    pose = np.tile(np.eye(4), (*np.shape(offset)[:-1], 1, 1))
    pose[..., :3, 3] = offset
    return pose
