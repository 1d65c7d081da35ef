"""The serial chain from a tree's root to a tip."""

from __future__ import annotations

import dataclasses

import numpy as np

from gar._checks import Array
from gar.plants.rigid.links import Body, Link
from gar.plants.rigid.urdf import elements
from gar.plants.rigid.urdf.document import URDFError
from gar.plants.rigid.urdf.tree import Tree


@dataclasses.dataclass(frozen=True)
class Chain:
    links: list[Link]
    tip: Array  # 4 x 4, in the last link's frame
    up: Array  # z of the file's top link, in the root's frame


def chain_to(tree: Tree, tip: str) -> Chain:
    tree.require_link("tip", tip)
    movers = tree.movers_to(tip)
    if not movers:
        root = "the root" if tree.root is None else f"root={tree.root!r}"
        raise URDFError(f"no moving joint leads from {root} out to tip={tip!r}")
    top = movers[0]
    while top in tree.parent:
        top = tree.parent[top]
    poses = tree.poses(top, movers[0])
    to_root = np.linalg.inv(poses[tree.root or top])
    poses = {name: to_root @ pose for name, pose in poses.items()}
    links = []
    for name, following in zip(movers, [*movers[1:], None], strict=True):
        joint = tree.joint_above[name]
        if joint.get("type") not in elements.MOVING:
            raise URDFError(
                f"joint {joint.get('name')!r} is a {joint.get('type')} joint, which gar cannot "
                f"drive; start beyond it with root={name!r}"
            )
        if tree.drive(joint).leader != joint.get("name"):
            raise URDFError(
                f"joint {joint.get('name')!r} is a mimic joint; hold it with "
                f"lock={{{joint.get('name')!r}: 0}}"
            )
        pose = poses[tree.parent[name]] @ elements.joint_pose(joint)
        poses = tree.poses(name, following)
        parts = (elements.link_body(tree.links[part]).placed(at) for part, at in poses.items())
        links.append(elements.moving_link(name, joint, pose, sum(parts, Body())))
    return Chain(links, poses[tip], to_root[:3, 2])
