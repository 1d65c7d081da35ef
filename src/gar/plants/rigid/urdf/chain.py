"""The serial chain from a tree's root to a tip."""

from __future__ import annotations

import dataclasses

import numpy as np

from gar._checks import Array
from gar.plants.rigid.links import Body, Link, Mimic
from gar.plants.rigid.urdf import elements
from gar.plants.rigid.urdf.document import URDFError
from gar.plants.rigid.urdf.tree import Drive, Tree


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
        pose = poses[tree.parent[name]] @ elements.joint_pose(joint)
        poses = tree.poses(name, following)
        parts = (elements.link_body(tree.links[part]).placed(at) for part, at in poses.items())
        links.append(elements.moving_link(name, joint, pose, sum(parts, Body())))
    return Chain(_coupled(tree, links), poses[tip], to_root[:3, 2])


def _coupled(tree: Tree, links: list[Link]) -> list[Link]:
    """Tie mimic joints to their leaders. The first follower stands in for one off the chain."""
    drives = {link.joint_name: tree.drive(tree.joints[link.joint_name]) for link in links}
    coordinate = {name: name for name, drive in drives.items() if drive.leader == name}
    coupled = []
    for link in links:
        own = drives[link.joint_name]
        name = coordinate.setdefault(own.leader, link.joint_name)
        if name != link.joint_name:
            ratio = own.multiplier / drives[name].multiplier
            mimic = Mimic(name, ratio, own.offset - ratio * drives[name].offset)
            link = dataclasses.replace(link, mimic=mimic)
        elif name != own.leader:
            link = _with_leaders_limits(tree, link, own)
        coupled.append(link)
    return coupled


def _with_leaders_limits(tree: Tree, link: Link, drive: Drive) -> Link:
    joint = tree.joints.get(drive.leader)
    if joint is None or joint.get("type") not in elements.MOVING:
        raise URDFError(
            f"joint {link.joint_name!r} mimics {drive.leader!r}, which is not a revolute or "
            f"prismatic joint of the robot; hold it with lock={{{link.joint_name!r}: 0}}"
        )
    leader = elements.moving_link(link.name, joint, link.pose, link.body)
    lower, upper = sorted(drive.multiplier * end + drive.offset for end in leader.limits)
    gear = abs(drive.multiplier)
    return dataclasses.replace(
        link, limits=(lower, upper), effort=leader.effort / gear, velocity=leader.velocity * gear
    )
