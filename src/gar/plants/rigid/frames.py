"""A chain in the frames and parameters that make its dynamics cheapest.

Each link gets a modified Denavit-Hartenberg frame: z is its joint's axis, and x is square to that
and the next. A link then follows from its parent by an offset, a twist about x and a turn about
z, and on a real arm most offsets are zero and most twists are right angles. Arrays here have a
leading axis of rollouts, which may be 1.
"""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from gar._checks import Array
from gar.plants.rigid.links import Body, Link, translation

_ROUNDING = 1e-14  # a sine, or a share of the chain's size, that is zero but for rounding
_SKEW = 0.3  # the least sine between two axes whose common normal lies near the arm


class Frames:
    """The kernel's frames for `links`, whose joints lie at (R, links, 3) `origins`."""

    def __init__(self, links: Sequence[Link], origins: Array, tip: Array) -> None:
        self._slides = [link.joint_type == "prismatic" for link in links]
        own = np.empty((len(origins), len(links), 4, 4))
        world = np.eye(4)
        for j, link in enumerate(links):
            pose = np.array(np.broadcast_to(link.pose, (len(origins), 4, 4)))
            pose[:, :3, 3] = origins[:, j]
            own[:, j] = world = world @ pose @ _moved(link, link.mimic.offset if link.mimic else 0)
        axes = _unit(np.array([link.axis for link in links], float))
        points = own[..., :3, 3]
        size = np.abs(points).max(axis=(1, 2))[:, None]
        frames = _aligned(points, (own[..., :3, :3] @ axes[..., None])[..., 0], size)

        self._to_frame = _inverse(frames) @ own
        self._in_parent = _inverse(np.concatenate([frames[:, :1], frames[:, :-1]], axis=1)) @ frames
        self._tip = self._to_frame[:, -1] @ tip
        self.base_rotation = frames[:, 0, :3, :3]
        step = self._in_parent
        twist = _snapped(np.stack([-step[..., 1, 2], step[..., 2, 2]], axis=-1), 1.0)
        self.geometry = {
            "base": frames[:, 0, :3].swapaxes(-1, -2),
            "tip": self._tip[:, :3].swapaxes(-1, -2),
            "offset": _snapped(step[..., :3, 3], size[..., None]),
            "twist": _unit(twist),
            "phase": np.arctan2(-step[..., 0, 1], step[..., 0, 0]),
            "anchor": self._to_frame[..., 2, 3],
        }

    def bodies(self, own: Body) -> dict[str, Array]:
        """The parameters of (R, links) bodies, each given in its link's own frame."""
        return self._regrouped(own.placed(self._to_frame))

    def kilogram_at_tip(self) -> dict[str, Array]:
        """What each kilogram of payload adds to those parameters."""
        last = np.eye(len(self._slides))[-1:]
        return self._regrouped(Body(last).placed(translation(self._tip[:, None, :3, 3])))

    def _regrouped(self, body: Body) -> dict[str, Array]:
        # Whatever is symmetric about a turning joint's axis may as well belong to the parent
        # (Gautier and Khalil 1990), which leaves three of the link's ten parameters zero.
        moment, inertia = np.array(body.moment), np.array(body.inertia)
        mass = np.array(np.broadcast_to(body.mass, moment.shape[:-1]))
        for j in reversed(range(len(self._slides))):
            if self._slides[j]:
                continue
            symmetric = Body(
                mass[:, j].copy(),
                moment[:, j] * [0, 0, 1],
                inertia[:, j, 1, 1, None, None] * np.diag([1, 1, 0]),
            )
            mass[:, j] = moment[:, j, 2] = 0
            inertia[:, j] -= symmetric.inertia
            if j:
                moved = symmetric.placed(self._in_parent[:, j])
                mass[:, j - 1] += moved.mass
                moment[:, j - 1] += moved.moment
                inertia[:, j - 1] += moved.inertia
        tensor = inertia[..., [0, 1, 2, 1, 2, 0], [0, 1, 2, 2, 0, 1]]
        return {"mass": mass, "moment": moment, "inertia": tensor}


def _aligned(points: Array, z: Array, size: Array) -> Array:
    """(R, links, 4, 4) frames in the world, for axes `z` through `points`."""
    frames = np.tile(np.eye(4), (*points.shape[:2], 1, 1))
    x = np.cross(z[:, 0], np.eye(3)[np.abs(z[:, 0]).argmin(axis=-1)])
    origin = points[:, 0]
    for j in range(points.shape[1]):
        axis, following = z[:, j], min(j + 1, points.shape[1] - 1)
        normal, gap = np.cross(axis, z[:, following]), points[:, following] - points[:, j]
        sine = np.sqrt(_dot(normal, normal))
        across = gap - _dot(gap, axis) * axis
        x = np.where(np.sqrt(_dot(across, across)) > _ROUNDING * size, across, x)
        x = np.where(sine > _ROUNDING, normal, x)
        for _ in range(2):  # a short normal is only roughly square to the axis
            x = _unit(x - _dot(x, axis) * axis)
        foot = _dot(np.cross(gap, z[:, following]), normal) / np.maximum(sine, _SKEW) ** 2
        origin = points[:, j] + axis * np.where(
            sine > _SKEW, foot, _dot(origin - points[:, j], axis)
        )
        frames[:, j, :3] = np.stack([x, np.cross(axis, x), axis, origin], axis=-1)
    return frames


def _moved(link: Link, position: float) -> Array:
    """The pose that this position of its joint gives a link."""
    axis = _unit(np.asarray(link.axis, float))
    if link.joint_type == "prismatic":
        return translation(position * axis)
    pose, cross = np.eye(4), np.cross(np.eye(3), axis)
    pose[:3, :3] += np.sin(position) * cross + (1 - np.cos(position)) * cross @ cross
    return pose


def _inverse(pose: Array) -> Array:
    rotation = pose[..., :3, :3].swapaxes(-1, -2)
    inverse = translation(-(rotation @ pose[..., :3, 3:])[..., 0])
    inverse[..., :3, :3] = rotation
    return inverse


def _dot(a: Array, b: Array) -> Array:
    return (a * b).sum(axis=-1, keepdims=True)


def _unit(vectors: Array) -> Array:
    return vectors / np.sqrt(_dot(vectors, vectors))


def _snapped(values: Array, size: Array | float) -> Array:
    return np.where(np.abs(values) > _ROUNDING * size, values, 0.0)
