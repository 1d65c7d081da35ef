"""A robot in the frames and parameters that make its dynamics cheapest.

Each link gets a modified Denavit-Hartenberg frame: z is its joint's axis, and x is square to that
and its first child's. A link then follows from its parent by an offset, a twist about x and a turn
about z, and on a real arm most offsets are zero and most twists are right angles. A later child
needs a swivel about its parent's z too. Arrays here have a leading axis of 1 or of rollouts.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from gar._checks import Array
from gar.plants.rigid.links import Body, Link, joint_motion, translation

_ROUNDING = 1e-14  # a sine, or a share of the chain's size, that is zero but for rounding
_SKEW = 0.3  # the least sine between two axes whose common normal lies near the arm
_TENSOR = [0, 1, 2, 1, 2, 0], [0, 1, 2, 2, 0, 1]  # the kernel's order of an inertia's entries


class Structure(NamedTuple):
    """What is joined to what. Links are in depth-first order, and a parent of -1 is the base."""

    parents: tuple[int, ...]
    slides: tuple[bool, ...]
    joint_of: tuple[int, ...]  # the joint that moves each link
    joint_parents: tuple[int, ...]  # a joint couples with its ancestors in this tree, and no other
    tips: tuple[int, ...]  # the link of each

    @classmethod
    def of(cls, links: Sequence[Link], joint_of: Sequence[int], tips: Sequence[int]) -> Structure:
        parents = [j - 1 if link.parent is None else link.parent for j, link in enumerate(links)]
        coupled: list[set[int]] = [set() for _ in range(max(joint_of) + 1)]
        path = [-1]
        for j, parent in enumerate(parents):
            if parent not in path:
                raise ValueError(
                    f"link {links[j].name!r} is out of order: list each link after its parent, "
                    "and finish one branch before the next"
                )
            path = [*path[: path.index(parent) + 1], j]
            for i in path[1:]:
                lower, upper = sorted((joint_of[i], joint_of[j]))
                coupled[upper] |= {lower} - {upper}
        # A mimic joint couples its branch with its leader's, and factoring spreads that inward.
        joint_parents = [-1] * len(coupled)
        for j in reversed(range(len(coupled))):
            if coupled[j]:
                joint_parents[j] = nearest = max(coupled[j])
                coupled[nearest] |= coupled[j] - {nearest}
        slides = tuple(link.joint_type == "prismatic" for link in links)
        return cls(tuple(parents), slides, tuple(joint_of), tuple(joint_parents), tuple(tips))


class Frames:
    """The kernel's frames for `links`, whose joints lie at (R, links, 3) `origins`."""

    def __init__(
        self, links: Sequence[Link], structure: Structure, origins: Array, tips: Array
    ) -> None:
        self._structure, parents = structure, structure.parents
        own = np.empty((len(origins), len(links), 4, 4))
        for j, link in enumerate(links):
            pose = np.tile(link.pose.reshape(-1, 4, 4)[0], (len(origins), 1, 1))
            pose[:, :3, 3] = origins[:, j]
            if link.mimic:
                pose = pose @ joint_motion(link.joint_type, link.axis, link.mimic.offset)
            own[:, j] = pose if parents[j] < 0 else own[:, parents[j]] @ pose
        axes = _unit(np.array([link.axis for link in links], float))
        points = own[..., :3, 3]
        size = np.abs(points).max(axis=(1, 2))[:, None]
        frames = _aligned(points, (own[..., :3, :3] @ axes[..., None])[..., 0], parents, size)

        self._to_frame = _inverse(frames) @ own
        # The base's frame is the first link's, at zero.
        self._in_parent = _inverse(frames[:, np.maximum(parents, 0)]) @ frames
        self._tips = self._to_frame[:, list(structure.tips)] @ tips
        self.base_rotation = frames[:, 0, :3, :3]
        x, y, z = np.moveaxis(self._in_parent[..., :3, :3], -2, 0)
        branches = np.not_equal(parents, np.arange(len(links)) - 1)
        swivel = _snapped(np.stack([x[..., 2], -y[..., 2]], axis=-1), 1.0)
        swivel = _unit(np.where((branches & swivel.any(axis=-1))[..., None], swivel, [0, 1]))
        sin, cos = swivel[..., :1], swivel[..., 1:]
        x, y = cos * x + sin * y, cos * y - sin * x
        self.geometry = {
            "base": _columns(frames[:, 0]),
            "tips": _columns(self._tips),
            "own": _columns(self._to_frame),
            "offset": _snapped(self._in_parent[..., :3, 3], size[..., None]),
            "swivel": swivel,
            "twist": _unit(_snapped(np.stack([-y[..., 2], z[..., 2]], axis=-1), 1.0)),
            "phase": np.arctan2(-x[..., 1], x[..., 0]),
            "drawn_at": self._to_frame[..., 2, 3],
        }

    def bodies(self, own: Body) -> dict[str, Array]:
        """The parameters of (R, links) bodies, each given in its link's own frame."""
        return self._regrouped(own.placed(self._to_frame))

    def kilogram_at_tip(self) -> dict[str, Array]:
        """What each kilogram of payload adds to those parameters."""
        carrier = np.eye(len(self._structure.parents))[None, self._structure.tips[0]]
        return self._regrouped(Body(carrier).placed(translation(self._tips[:, :1, :3, 3])))

    def _regrouped(self, body: Body) -> dict[str, Array]:
        # Whatever is symmetric about a turning joint's axis may as well belong to the parent
        # (Gautier and Khalil 1990), which leaves three of the link's ten parameters zero.
        moment, inertia = np.array(body.moment), np.array(body.inertia)
        mass = np.array(np.broadcast_to(body.mass, moment.shape[:-1]))
        for j, parent in reversed(list(enumerate(self._structure.parents))):
            if self._structure.slides[j]:
                continue
            symmetric = Body(
                mass[:, j].copy(),
                moment[:, j] * [0, 0, 1],
                inertia[:, j, 1, 1, None, None] * np.diag([1, 1, 0]),
            )
            mass[:, j] = moment[:, j, 2] = 0
            inertia[:, j] -= symmetric.inertia
            if parent >= 0:
                moved = symmetric.placed(self._in_parent[:, j])
                mass[:, parent] += moved.mass
                moment[:, parent] += moved.moment
                inertia[:, parent] += moved.inertia
        return {"mass": mass, "moment": moment, "inertia": inertia[..., *_TENSOR]}


def pull_bodies(
    bars: dict[str, Array], own: Array, masses: Array | float, centres: Array
) -> tuple[Array, Array, Array]:
    """Gradients in bodies' masses, centres and central inertias, from those in the kernel's.

    The bodies are given in frames whose (..., 4, 3) columns in the kernel's are `own`. Regrouping
    changes no torque, so it has no part in this.
    """
    tensor = np.zeros((*bars["mass"].shape, 3, 3))
    tensor[..., *_TENSOR] = bars["inertia"]
    tensor = (tensor + tensor.swapaxes(-1, -2)) / 2
    back = own[..., :3, :]
    centre = (centres[..., None, :] @ back)[..., 0, :] + own[..., 3, :]
    trace = np.trace(tensor, axis1=-2, axis2=-1)[..., None]
    spread = trace * centre - (tensor @ centre[..., None])[..., 0]
    mass_bar = bars["mass"] + _dot(centre, bars["moment"] + spread)[..., 0]
    centre_bar = np.asarray(masses)[..., None] * (bars["moment"] + 2 * spread)
    return mass_bar, (back @ centre_bar[..., None])[..., 0], back @ tensor @ back.swapaxes(-1, -2)


def _aligned(points: Array, z: Array, parents: Sequence[int], size: Array) -> Array:
    """(R, links, 4, 4) frames in the world, for axes `z` through `points`."""
    frames = np.tile(np.eye(4), (*points.shape[:2], 1, 1))
    for j, parent in enumerate(parents):
        axis, following = z[:, j], j + (parents[j + 1 : j + 2] == (j,))
        x, origin = np.cross(axis, np.eye(3)[np.abs(axis).argmin(axis=-1)]), points[:, j]
        if parent == j - 1 >= 0:  # the parent's x is then square to this axis too
            x, origin = frames[:, parent, :3, 0], frames[:, parent, :3, 3]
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


def _columns(pose: Array) -> Array:
    return pose[..., :3, :].swapaxes(-1, -2)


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
